"""Columns counted together: exactly where the combinations are few, else from a sample."""

import math
from collections.abc import Iterator, Sequence

import pandas as pd

from dpreport.sources.table import HASH_RANGE, Table, names

_UNIT = 10**9
# DuckDB holds buffers for each column that it stores.
_STORED_COLUMNS = 40


def combinations(
    table: Table, columns: Sequence[int], limit: int | None = None
) -> Iterator[pd.DataFrame]:
    """Distinct combinations with their rows `n`. It stops at one past the limit."""
    cells, stop = names(columns), "" if limit is None else f" LIMIT {limit + 1}"
    return table.source.run(
        f"SELECT {cells}, COUNT(*) AS n FROM {table.kept} GROUP BY {cells}{stop}"
    )


def by_person(table: Table, columns: Sequence[int], limit: int) -> Iterator[pd.DataFrame]:
    """As `combinations`, for each person `p`. People come one after another, in a seeded order."""
    cells, who = names(columns), len(table.columns)
    owned = f"(SELECT {cells}, {table.person_key} AS c{who} FROM {table.kept}) s"
    luck = table.row_hash([who], table.config.seed)
    return table.source.run(
        f"SELECT {cells}, c{who} AS p, {luck} AS h, COUNT(*) AS n FROM {owned} "
        f"GROUP BY {cells}, c{who} ORDER BY h, p LIMIT {limit + 1}"
    )


def plainly_more(table: Table, columns: Sequence[int], limit: int) -> bool:
    """Whether the first rows pass the limit already, which spares grouping all of them."""
    head = f"(SELECT {names(columns)} FROM {table.kept} LIMIT {2 * limit}) s"
    return table.size(f"(SELECT DISTINCT {table.row_hash(columns)} AS h FROM {head}) s") > limit


def sampled_rows(
    table: Table, columns: Sequence[int], share: float, limit: int
) -> Iterator[pd.DataFrame]:
    """About this share of the rows, chosen by a hash `h` of the whole row, and at most `limit`.

    That needs little memory, but it takes a row's copies all or none. Hashing every row is slow,
    so the sample is stored with the columns that another study may ask for.
    """
    others = table.shared if len(table.shared) <= _STORED_COLUMNS else []
    cells = names(sorted({*columns, *others}))
    hashed = f"SELECT {cells}, {table.row_hash(salt=table.config.seed)} AS h FROM {table.kept}"
    below = math.ceil(share * HASH_RANGE)
    drawn = table.source.store(f"SELECT * FROM ({hashed}) s WHERE h < {below}")
    return table.source.run(f"SELECT {names(columns)}, h FROM ({drawn}) s ORDER BY h LIMIT {limit}")


def sampled_combinations(
    table: Table, columns: Sequence[int], share: float
) -> Iterator[pd.DataFrame]:
    """This share of each combination's rows `n`, rounded up or down as its hash decides."""
    cells = names(columns)
    groups = f"(SELECT {cells}, COUNT(*) AS n FROM {table.kept} GROUP BY {cells}) s"
    # In whole billionths, so that every engine rounds alike.
    luck = f"{table.row_hash(columns, table.config.seed)} % {_UNIT}"
    parts = f"(SELECT {cells}, n * {math.ceil(share * _UNIT)} + {luck} AS k FROM {groups}) s"
    return table.source.run(
        f"SELECT {cells}, CAST((k - k % {_UNIT}) / {_UNIT} AS BIGINT) AS n "
        f"FROM {parts} WHERE k >= {_UNIT}"
    )
