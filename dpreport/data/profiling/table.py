"""Reading for the internal site, which may infer whatever the config leaves open."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd

from dpreport.config import Config
from dpreport.data.cells import Format, without_time
from dpreport.data.declared.table import DeclaredTable
from dpreport.data.profiling.joint import JointReader, Parser
from dpreport.data.profiling.profiler import Profiler
from dpreport.data.selection import open_table
from dpreport.data.sql.table import Table
from dpreport.errors import InputError
from dpreport.model import Bools, Progress, silent
from dpreport.schema.labels import label_key
from dpreport.schema.table import Joint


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
    """A table that has been counted, and stays open as `Rows`."""

    def __init__(self, table: Table) -> None:
        while True:
            self._table, self.profiler = table, Profiler(table)
            self.marginals = self.profiler.run()
            left_out = {i for i in table.shared if not self.profiler.columns[i].attribute}
            cap = self.marginals.profile.cap
            if not (cap and cap.rows_dropped) or left_out <= table.withheld:
                break
            # A newly found identifier had a say in which rows were kept, so count without it.
            table = replace(table, withheld=table.withheld | left_out)

    @cached_property
    def fingerprint(self) -> str:
        """The table's digest. It takes a pass over the table, so ask while that is open."""
        return self._table.fingerprint()

    def check_declared(self) -> None:
        """Refuse, as a release would, if the config misreads a column that it declares."""
        self.profiler.inspection.refuse()

    @property
    def cells(self) -> DeclaredTable:
        return DeclaredTable(self._table, {i: x.format for i, x in self.profiler.columns.items()})

    def joint(self, names: Sequence[str], *, at_most: int) -> Joint:
        return self._reader(names).joint(at_most)

    def held(self, names: Sequence[str], *, at_most: int, detailed: Sequence[str] = ()) -> Joint:
        reader, data = self._reader(names), self._table.config.data
        more: dict[str, tuple[int, Parser]] = {}
        for name in detailed:
            column = self.profiler.columns[at := reader.columns[name][0]]
            # No column's name starts with a space.
            more[f" {name}"] = at, partial(_details, column.format, set(column.labels))
        both = replace(reader, columns={**reader.columns, **more})
        joint = both.by_person(at_most) if data.max_rows_per_person > 1 else both.joint(at_most)
        dropped = joint.values[list(more)].set_axis([x[1:] for x in more], axis="columns")
        return replace(joint, values=joint.values[list(reader.columns)], details=dropped)

    def sample(self, names: Sequence[str], size: int) -> pd.DataFrame:
        return self._reader(names).sample(size)

    def protected(self, path: Path, names: Sequence[str], *, at_most: int) -> Joint:
        config = self._table.config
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
            return JointReader(table, columns, rows).joint(at_most)

    def _reader(self, names: Sequence[str]) -> JointReader:
        positions = {name: self._table.source.column(name, "attributes") for name in names}
        columns = {name: (i, self._parser(i)) for name, i in positions.items()}
        return JointReader(self._table, columns, self.marginals.profile.rows)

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
    with open_table(config, frame) as table:
        yield ProfiledTable(table)
