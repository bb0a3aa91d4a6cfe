"""Reading for the internal site, which may infer whatever the config leaves open."""

import copy
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd

from dpreport.config import Config
from dpreport.config.root import DEFAULT_EXPERIMENTS
from dpreport.data.cells import Format, without_time
from dpreport.data.declared.table import DeclaredTable
from dpreport.data.engines.source import names
from dpreport.data.inference.column import read_coarsely, read_column
from dpreport.data.profiling.attributes import recounted
from dpreport.data.profiling.profiler import Profiler
from dpreport.data.selection import open_table
from dpreport.data.sql.counting import combinations, tallies
from dpreport.data.sql.sampling import RowSampler, sampled_share
from dpreport.data.sql.table import Table
from dpreport.errors import InputError
from dpreport.model import Bools, Ints, Progress, silent
from dpreport.schema.labels import label_key
from dpreport.schema.table import Joint, Marginals, thin

# Up to this many combinations are fetched, and a sample is drawn from them here. It then depends
# on the values alone, and not on how a file spells them.
FETCHED = 100_000

Parser = Callable[["pd.Series[str]"], "pd.Series[float] | pd.Series[str]"]


@dataclass(frozen=True)
class JointReader:
    """A reader of columns together. `columns` gives each name its position and its parser."""

    sampler: RowSampler
    columns: Mapping[str, tuple[int, Parser]]
    rows: int

    def joint(self, at_most: int) -> Joint:
        exact = self._exact(max(at_most, FETCHED))
        if exact and len(exact.counts) <= at_most:
            return exact
        return self._draw(exact or self._hashed(at_most), at_most)

    def by_person(self, at_most: int) -> Joint:
        """Each person's combinations apart. Past `at_most`, those of a seeded sample of people."""
        table, cells, who = self.table, names(self._positions), len(self.table.columns)
        owned = f"(SELECT {cells}, {table.person_key} AS c{who} FROM {table.bounded}) s"
        luck = table.row_hash([who], table.config.seed)
        sql = (
            f"SELECT {cells}, c{who} AS p, {luck} AS h, COUNT(*) AS n FROM {owned} "
            f"GROUP BY {cells}, c{who} ORDER BY h, p LIMIT {at_most + 1}"
        )
        chunks = list(table.source.run(sql))
        values, counts = self._parsed(chunks)
        people = pd.factorize(pd.concat([x["p"] for x in chunks]))[0]
        sampled = len(counts) > at_most
        # The limit may have cut the last person short.
        kept = people < max(people[-1] + (not sampled), 1)
        # No column has a blank name.
        joint = _merged(values[kept].assign(**{"": people[kept]}), counts[kept])
        people = joint.values.pop("").to_numpy(np.int64)
        return Joint(joint.values, joint.counts, self.rows if sampled else None, people)

    def sample(self, size: int) -> pd.DataFrame:
        drawn = self._draw(self._exact(FETCHED) or self._hashed(size), size)
        order = self._rng().permutation(np.repeat(np.arange(len(drawn.counts)), drawn.counts))
        return drawn.values.iloc[order].reset_index(drop=True)

    @property
    def table(self) -> Table:
        return self.sampler.table

    @property
    def _positions(self) -> list[int]:
        return sorted({position for position, _ in self.columns.values()})

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(self.table.config.seed)

    def _exact(self, limit: int) -> Joint | None:
        table, columns = self.table, self._positions
        if self.rows <= FETCHED:
            return _merged(*self._parsed(table.stream(columns)))
        # If the first rows pass the limit already, that spares grouping all of them.
        head = f"(SELECT {names(columns)} FROM {table.bounded} LIMIT {2 * limit}) s"
        hashed = table.source.dialect.any_hash([f"c{i}" for i in columns])
        distinct = f"SELECT DISTINCT {hashed} AS h FROM {head}"
        if self.rows > limit and table.size(f"({table.source.store(distinct)}) s") > limit:
            return None
        values, counts = self._parsed(combinations(table, columns, limit))
        return _merged(values, counts) if len(counts) <= limit else None

    def _hashed(self, size: int) -> Joint:
        """A little more than `size` rows, drawn in the engine."""
        share = sampled_share(size, self.rows)
        expected = share * self.rows
        hashes: list[int] = []

        def drawn() -> Iterator[pd.DataFrame]:
            for chunk in self.sampler.rows(self._positions, share, int(2 * expected)):
                hashes.extend(chunk["h"])
                yield chunk

        values, counts = self._parsed(drawn())
        # Rows with many copies show as repeated hashes if taken, and as a shortfall if not.
        copies = np.unique(hashes, return_counts=True)[1]
        surplus = len(hashes) - expected
        if abs(surplus) > 6 * math.sqrt(expected) or copies @ copies > 1.5 * expected:
            values, counts = self._parsed(self.sampler.combinations(self._positions, share))
        return _merged(values, counts)

    def _draw(self, joint: Joint, size: int) -> Joint:
        counts = thin(joint.counts, size, self._rng())
        return Joint(joint.values[counts > 0].reset_index(drop=True), counts[counts > 0], self.rows)

    def _parsed(self, chunks: Iterable[pd.DataFrame]) -> tuple[pd.DataFrame, Ints]:
        frames, counts = [], [np.empty(0, np.int64)]
        for chunk in chunks:
            parsed = {name: parse(chunk[f"c{i}"]) for name, (i, parse) in self.columns.items()}
            frames.append(pd.DataFrame(parsed))
            counts.append(np.asarray(chunk.get("n", np.ones(len(chunk))), dtype=np.int64))
        values = pd.concat(frames or [pd.DataFrame(columns=list(self.columns))], ignore_index=True)
        return values, np.concatenate(counts)


def _merged(values: pd.DataFrame, counts: Ints) -> Joint:
    """The combinations sorted by value, missing last, with the spellings of one made one."""
    groups = values.groupby(list(values), dropna=False).ngroup().to_numpy()
    first = values.iloc[np.unique(groups, return_index=True)[1]].reset_index(drop=True)
    return Joint(first, np.bincount(groups, counts).astype(np.int64))


def _details(form: Format, labels: Collection[str], cells: "pd.Series[str]") -> "pd.Series[float]":
    """0 where reading drops nothing, and else a hash of the text. `labels` are as usually spelt."""
    codes, distinct = pd.factorize(np.asarray(cells, dtype=object))
    texts = form.trim(distinct.tolist())
    # A float holds 52 bits exactly.
    hashes = 1.0 + (pd.util.hash_array(np.array(texts, dtype=object)) >> np.uint64(12))
    return pd.Series((hashes * _drops(form, texts, labels))[codes])


def _drops(form: Format, texts: Sequence[str], labels: Collection[str]) -> Bools:
    written = np.array([bool(x) for x in texts], dtype=bool)
    if form.type == "category":
        # A code book's word for a code is no other spelling of it.
        own = [label_key(x, match_case=form.match_case) for x in texts]
        same = zip(texts, own, form.keys(texts), strict=True)
        return np.array([x not in labels and key == read for x, key, read in same], dtype=bool)
    numbers = form.numbers(texts)
    if form.type != "date":
        return np.asarray(written & (numbers != replace(form, type="real").numbers(texts)))
    # A time can be written with no colon only where the format says so. Midnight adds nothing.
    bare = bool(re.search("%[HI](?!:)", form.date_format or ""))
    timed = [bare or bool(re.search("[1-9]", x[len(without_time(x)) :])) for x in texts]
    return np.asarray(written & (np.isnan(numbers) | np.array(timed, dtype=bool)))


class ProfiledTable:
    """A table that has been counted with all of each person's rows, and stays open as `Rows`.

    `sample` is the most rows that a study is expected to draw.
    """

    def __init__(self, table: Table, sample: int = 0) -> None:
        self._table = replace(table, capped=False)
        self._sampler = RowSampler(self._table, sample)
        self.profiler = Profiler(self._table)
        self.marginals = self.profiler.run(self._sampler.counting)
        self._rows, found = self.marginals.profile.rows, self._table.contributions
        self._most = int(found.rows.max()) if found else 1

    def capped(self, cap: int) -> tuple[Marginals, "ProfiledTable"]:
        """The counts and the rows under a cap. Cells and rare labels stay the whole table's."""
        found, columns = self._table.contributions, self.profiler.columns
        if not found or cap >= self._most:
            return self.marginals, self
        studied = {i: x.attribute for i, x in columns.items() if x.attribute}
        # An identifier has no say in which rows are kept.
        withheld = frozenset(columns) - set(studied)
        table = replace(self._table, capped=True, cap=cap, withheld=withheld)
        for tally in tallies(table, sorted(studied)):
            form = columns[tally.column].format
            varied = tally.frequencies is not None
            column = read_coarsely(table, tally, form) if varied else read_column(tally, form)
            studied[tally.column] = recounted(studied[tally.column], column)
        profile = self.marginals.profile.replace(cap=(lost := replace(found, maximum=cap).cap))
        bounded = copy.copy(self)
        bounded._table, bounded._rows, bounded._most = table, profile.rows - lost.rows_dropped, cap
        bounded._sampler = RowSampler(table)
        return Marginals(profile, [studied[i] for i in sorted(studied)]), bounded

    @cached_property
    def fingerprint(self) -> str:
        """The table's digest. It takes a pass over the table, so ask while that is open."""
        return self._table.fingerprint()

    def check_declared(self) -> None:
        """Refuse, as a release would, if the config misreads a column that it declares."""
        self.profiler.inspection.refuse()

    @property
    def cells(self) -> DeclaredTable:
        formats = {i: x.format for i, x in self.profiler.columns.items()}
        return DeclaredTable(replace(self._table, capped=True), formats)

    def joint(self, names: Sequence[str], *, at_most: int) -> Joint:
        return self._reader(names).joint(at_most)

    def held(self, names: Sequence[str], *, at_most: int, detailed: Sequence[str] = ()) -> Joint:
        reader = self._reader(names)
        more: dict[str, tuple[int, Parser]] = {}
        for name in detailed:
            column = self.profiler.columns[at := reader.columns[name][0]]
            # No column's name starts with a space.
            more[f" {name}"] = at, partial(_details, column.format, set(column.labels))
        both = replace(reader, columns={**reader.columns, **more})
        joint = both.by_person(at_most) if self._most > 1 else both.joint(at_most)
        dropped = joint.values[list(more)].set_axis([x[1:] for x in more], axis="columns")
        return replace(joint, values=joint.values[list(reader.columns)], details=dropped)

    def sample(self, names: Sequence[str], size: int) -> pd.DataFrame:
        return self._reader(names).sample(size)

    def protected(self, path: Path, names: Sequence[str], *, at_most: int) -> Joint:
        config, own = self._table.config, self._reader(names).columns
        person, missing = config.data.person, {"", *map(str.strip, config.data.missing)}

        def trimmed(cells: "pd.Series[str]") -> "pd.Series[str]":
            texts = cells.str.strip()
            return texts.mask(texts.isin(missing))

        with open_table(config.for_shared(path)) as table:
            if person and table.source.find(person) is not None:
                names = [*names, person]
            columns = {name: (table.source.column(name, "protected"), trimmed) for name in names}
            if not (rows := table.size(table.bounded)):
                raise InputError(f"{path} has no rows.")
            joint = JointReader(RowSampler(table), columns, rows).joint(at_most)
        plain = {x: self.profiler.columns[i].restated(joint.values[x]) for x, (i, _) in own.items()}
        merged = _merged(joint.values.assign(**plain), joint.counts)
        return replace(merged, sampled_from=joint.sampled_from)

    def _reader(self, names: Sequence[str]) -> JointReader:
        positions = {name: self._table.source.column(name, "attributes") for name in names}
        columns = {name: (i, self._parser(i)) for name, i in positions.items()}
        return JointReader(self._sampler, columns, self._rows)

    def _parser(self, position: int) -> Parser:
        column = self.profiler.columns[position]
        form = column.format
        if form.type != "category":
            return lambda cells: pd.Series(form.parse(cells), dtype=np.float64)
        # The config's spelling of a label comes before the table's.
        listed = self._table.config.attribute(column.profile.name).declared_categories
        spelling = {label_key(x, match_case=form.match_case): x for x in [*column.labels, *listed]}

        def labels(cells: "pd.Series[str]") -> "pd.Series[str]":
            keys = pd.Categorical(form.parse(cells))
            spelt = np.array([*(spelling.get(x, x) for x in keys.categories), None], dtype=object)
            return pd.Series(spelt[keys.codes], dtype="str")

        return labels


@contextmanager
def read_table(
    config: Config, frame: pd.DataFrame | None = None, progress: Progress = silent
) -> Iterator[ProfiledTable]:
    """Count the config's table, or `frame` in its place."""
    progress("Reading the table")
    experiments = (config.experiments or DEFAULT_EXPERIMENTS).values()
    with open_table(config, frame) as table:
        yield ProfiledTable(table, max(getattr(x, "sample", 0) for x in experiments))
