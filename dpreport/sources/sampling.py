"""Columns counted together: exactly where the combinations are few, else from a sample."""

import math
from collections.abc import Iterator, Sequence

import pandas as pd

from dpreport.sources.table import HASH_RANGE, Table, names


def combinations(table: Table, columns: Sequence[int], limit: int) -> Iterator[pd.DataFrame]:
    """Distinct combinations with their rows `n`. It stops at one past the limit."""
    cells = names(columns)
    return table.source.run(
        f"SELECT {cells}, COUNT(*) AS n FROM {table.kept} GROUP BY {cells} LIMIT {limit + 1}"
    )


def plainly_more(table: Table, columns: Sequence[int], limit: int) -> bool:
    """Whether the first rows pass the limit already, which spares grouping all of them."""
    cells = names(columns)
    head = f"(SELECT {cells} FROM {table.kept} LIMIT {2 * limit}) s"
    return table.size(f"(SELECT DISTINCT {cells} FROM {head}) s") > limit


def hashed_sample(
    table: Table, columns: Sequence[int], share: float, seed: int, *, grouped: bool
) -> Iterator[pd.DataFrame]:
    """About this share of the rows, as combinations with their rows `n` and a hash `h`.

    Choosing by a hash of the whole row needs no memory, but takes a row's copies all or none.
    `grouped` counts each combination first, and rounds its share up or down by the hash instead.
    """
    cells = names(columns)
    if grouped:
        groups = f"(SELECT {cells}, COUNT(*) AS n FROM {table.kept} GROUP BY {cells}) s"
        hashed = f"(SELECT *, {table.row_hash(columns, seed)} AS h FROM {groups}) s"
        # In whole numbers, so that every engine rounds alike.
        part = f"(n * {math.ceil(share * 10**6)} + h % 1000000)"
        drawn = f"(SELECT {cells}, h, ({part} - {part} % 1000000) / 1000000 AS n FROM {hashed}) s"
        return table.source.run(
            f"SELECT {cells}, h, CAST(n AS BIGINT) AS n FROM {drawn} WHERE n > 0"
        )
    hashed = f"(SELECT {cells}, {table.row_hash(salt=seed)} AS h FROM {table.kept}) s"
    return table.source.run(
        f"SELECT {cells}, h, COUNT(*) AS n FROM {hashed} "
        f"WHERE h < {math.ceil(share * HASH_RANGE)} GROUP BY {cells}, h"
    )
