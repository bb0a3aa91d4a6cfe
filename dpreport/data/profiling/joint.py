"""Columns read together, in bounded memory."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dpreport.data.engines.source import names
from dpreport.data.sql.counting import combinations
from dpreport.data.sql.table import HASH_RANGE, Table
from dpreport.model import Ints
from dpreport.schema.table import Joint, thin

# Up to this many combinations are fetched, and a sample is drawn from them here. It then depends
# on the values alone, and not on how a file spells them.
FETCHED = 100_000
_UNIT = 10**9
# DuckDB holds buffers for each column that it stores.
_STORED_COLUMNS = 40

Parser = Callable[["pd.Series[str]"], "pd.Series[float] | pd.Series[str]"]


@dataclass(frozen=True)
class JointReader:
    """A reader of columns together. `columns` gives each name its position and its parser."""

    table: Table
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
        distinct = f"(SELECT DISTINCT {table.row_hash(columns)} AS h FROM {head}) s"
        if self.rows > limit and table.size(distinct) > limit:
            return None
        values, counts = self._parsed(combinations(table, columns, limit))
        return _merged(values, counts) if len(counts) <= limit else None

    def _hashed(self, size: int) -> Joint:
        """A little more than `size` rows, so that chance all but never leaves too few."""
        wanted = max(size, 10_000)
        share = min(1, (wanted + 10 * math.sqrt(wanted)) / self.rows)
        expected = share * self.rows
        hashes: list[int] = []

        def drawn() -> Iterator[pd.DataFrame]:
            for chunk in self._sampled_rows(share, int(2 * expected)):
                hashes.extend(chunk["h"])
                yield chunk

        values, counts = self._parsed(drawn())
        # Rows with many copies show as repeated hashes if taken, and as a shortfall if not.
        copies = np.unique(hashes, return_counts=True)[1]
        surplus = len(hashes) - expected
        if abs(surplus) > 6 * math.sqrt(expected) or copies @ copies > 1.5 * expected:
            values, counts = self._parsed(self._sampled_combinations(share))
        return _merged(values, counts)

    def _sampled_rows(self, share: float, limit: int) -> Iterator[pd.DataFrame]:
        """About this share of the rows, chosen by a hash `h` of the whole row, and at most `limit`.

        That needs little memory, but it takes a row's copies all or none. Hashing every row is
        slow, so the sample is stored with the columns that another study may ask for.
        """
        table, columns = self.table, self._positions
        others = table.shared if len(table.shared) <= _STORED_COLUMNS else []
        cells, luck = names(sorted({*columns, *others})), table.row_hash(salt=table.config.seed)
        hashed = f"(SELECT {cells}, {luck} AS h FROM {table.bounded}) s"
        below = math.ceil(share * HASH_RANGE)
        drawn = table.source.store(f"SELECT * FROM {hashed} WHERE h < {below}")
        sql = f"SELECT {names(columns)}, h FROM ({drawn}) s ORDER BY h LIMIT {limit}"
        return table.source.run(sql)

    def _sampled_combinations(self, share: float) -> Iterator[pd.DataFrame]:
        """This share of each combination's rows `n`, rounded up or down as its hash decides."""
        table, cells = self.table, names(self._positions)
        groups = f"(SELECT {cells}, COUNT(*) AS n FROM {table.bounded} GROUP BY {cells}) s"
        # In whole billionths, so that every engine rounds alike.
        luck = f"{table.row_hash(self._positions, table.config.seed)} % {_UNIT}"
        parts = f"(SELECT {cells}, n * {math.ceil(share * _UNIT)} + {luck} AS k FROM {groups}) s"
        rows = f"CAST((k - k % {_UNIT}) / {_UNIT} AS BIGINT)"
        return table.source.run(f"SELECT {cells}, {rows} AS n FROM {parts} WHERE k >= {_UNIT}")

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
