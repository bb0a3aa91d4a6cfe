"""A sample of a table's rows, chosen by a hash so that every engine draws the same one."""

import math
from collections.abc import Iterator, Sequence

import pandas as pd

from dpreport.data.engines.source import names
from dpreport.data.sql.table import GROUPED_AT_ONCE, HASH_RANGE, Table

_UNIT = 10**9
# DuckDB holds buffers for each column that it stores.
_STORED_COLUMNS = 40
# A larger share of the rows costs more to set aside than a second pass would.
_MOST_ASIDE = 0.15


def sampled_share(size: int, rows: int) -> float:
    """The share that gives a little more than `size` rows, so that chance never leaves too few."""
    wanted = max(size, 10_000)
    return min(1, (wanted + 10 * math.sqrt(wanted)) / max(rows, 1))


class RowSampler:
    """Draws a table's samples. Told their `size` ahead, it spares a long CSV a second parsing."""

    def __init__(self, table: Table, size: int = 0) -> None:
        self.table, self._aside, source = table, "", table.source
        plain = table.bounded == table.filled and not (source.parts or table.config.data.rows)
        # A few of the lines may be blank, which raises the share.
        share = 1.02 * sampled_share(size, source.lines or 0)
        fits = share <= _MOST_ASIDE and len(table.columns) < GROUPED_AT_ONCE
        self._ahead = share if size and plain and fits else 0

    def counting(self, columns: Sequence[int]) -> str:
        """`Table.counting`, which may set the sample aside as the texts of one more column."""
        table, last = self.table, len(self.table.columns)
        if not self._ahead:
            return table.counting(columns)
        # A file has `lines` only if it is read in place, and so holds no carriage return.
        row = f"CONCAT_WS(CHR(13), {names(table.columns)})"
        drawn = f"CASE WHEN {self._below(self._ahead)} THEN {row} END AS c{last}"
        rows = f"(SELECT *, {drawn} FROM {table.bounded}) s"
        counted = table.source.store(table.counting([*columns, last], rows))
        copies = f"SELECT STRING_SPLIT(v, CHR(13)) AS d, UNNEST(RANGE(n)) FROM ({counted}) s"
        cells = ", ".join(f"d[{i + 1}] AS c{i}" for i in table.columns)
        self._aside = f"(SELECT {cells} FROM ({copies} WHERE i = {last}) s) s"
        return f"SELECT * FROM ({counted}) s WHERE i < {last}"

    def rows(self, columns: Sequence[int], share: float, limit: int) -> Iterator[pd.DataFrame]:
        """About this share of the rows, chosen by a hash `h` of the whole row, and at most `limit`.

        That needs little memory, but it takes a row's copies all or none. Hashing every row is
        slow, so the sample is stored with the columns that another study may ask for.
        """
        table = self.table
        others = table.shared if len(table.shared) <= _STORED_COLUMNS else []
        aside = self._aside if share <= self._ahead else ""
        rows = aside or f"{table.bounded} WHERE {self._below(share)}"
        cells, luck = names(sorted({*columns, *others})), table.row_hash(salt=table.config.seed)
        drawn = table.source.store(f"SELECT {cells}, {luck} AS h FROM {rows}")
        below = f"({drawn}) s WHERE h < {math.ceil(share * HASH_RANGE)}"
        return table.source.run(f"SELECT {names(columns)}, h FROM {below} ORDER BY h LIMIT {limit}")

    def combinations(self, columns: Sequence[int], share: float) -> Iterator[pd.DataFrame]:
        """This share of each combination's rows `n`, rounded up or down as its hash decides."""
        table, cells = self.table, names(columns)
        groups = f"(SELECT {cells}, COUNT(*) AS n FROM {table.bounded} GROUP BY {cells}) s"
        # In whole billionths, so that every engine rounds alike.
        luck = f"{table.row_hash(columns, table.config.seed)} % {_UNIT}"
        parts = f"(SELECT {cells}, n * {math.ceil(share * _UNIT)} + {luck} AS k FROM {groups}) s"
        rows = f"CAST((k - k % {_UNIT}) / {_UNIT} AS BIGINT)"
        return table.source.run(f"SELECT {cells}, {rows} AS n FROM {parts} WHERE k >= {_UNIT}")

    def _below(self, share: float) -> str:
        """A test that a row's hash is in this lowest share. Its digits are quicker to compare."""
        table, bound = self.table, math.ceil(share * HASH_RANGE)
        cells = [f"'{table.config.seed}'", *(f"c{i}" for i in table.columns)]
        return f"{table.source.dialect.digest(cells)} < '{bound:012x}'" if share < 1 else "1 = 1"
