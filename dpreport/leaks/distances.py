"""Gower's distance between rows, in blocks that fit the processor's cache.

Two numbers differ by their gap over the column's range, and two labels by 0 or 1. Sums are kept
in small whole numbers, which is several times as fast. Gaps are rounded up, so 0 means equal.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpreport.leaks.tables import ANY, Tables
from dpreport.model import Floats

Points = NDArray[np.float32]
Distances = NDArray[np.unsignedinteger[Any]]

_QUERIES, _CANDIDATES, _KEPT_LINES = 32, 4096, 12_000
# Places that lie further than 1 from any value. A query that is _FREE is near everything.
_MISSING, _SUPPRESSED, _FREE = -10, -20, -30


def place(tables: Tables, rows: Floats, *, free: bool = False) -> Points:
    """Rows on a scale of 1 for each column. With `free`, a suppressed cell fits any value."""
    starts = np.nan_to_num(np.fmin.reduce(tables.real, axis=1))
    points = np.empty(rows.shape, np.float32)
    for at, column in enumerate(rows):
        points[at] = (
            ((column - starts[at]) / tables.spans[at]).clip(-1, 2) if tables.numeric[at] else column
        )
        points[at, np.isnan(column)] = _MISSING
        points[at, column == ANY] = _FREE if free else _SUPPRESSED
    return points


@dataclass(frozen=True)
class Block:
    """The queries in `rows` against the candidates from `start` on.

    Each of `columns` is its gaps, with a line for each query or else the line that each takes.
    """

    rows: slice
    start: int
    columns: Sequence[tuple[Distances, NDArray[np.intp] | None]]

    def column(self, at: int) -> Distances:
        gaps, lines = self.columns[at]
        return gaps.copy() if lines is None else gaps.take(lines, axis=0)

    def over(self, columns: Iterable[int]) -> Distances:
        first, *rest = columns
        total = self.column(first)
        for at in rest:
            total += self.column(at)
        return total


def blocks(queries: Points, candidates: Points) -> Iterator[Block]:
    unit = max(1_000, (2**16 - 2) // len(queries))
    whole = np.min_scalar_type(unit * len(queries) + 1)

    def gaps(values: Points, column: Points) -> Distances:
        apart = values[:, None] - column
        np.minimum(np.abs(apart, out=apart), 1, out=apart)
        apart *= unit
        apart[values == _FREE] = 0
        return np.asarray(np.ceil(apart, out=apart), whole)

    # A column with few values has its gaps worked out once for all the queries.
    distinct = [np.unique(x, return_inverse=True) for x in queries]
    few = [len(values) <= _KEPT_LINES / max(len(queries), 24) for values, _ in distinct]
    for start in range(0, candidates.shape[1], _CANDIDATES):
        chunk = candidates[:, start : start + _CANDIDATES]
        kept = {at: gaps(distinct[at][0], chunk[at]) for at in np.flatnonzero(few).tolist()}
        for first in range(0, queries.shape[1], _QUERIES):
            rows = slice(first, first + _QUERIES)
            columns = [
                (kept[at], lines[rows]) if few[at] else (gaps(queries[at, rows], chunk[at]), None)
                for at, (_, lines) in enumerate(distinct)
            ]
            yield Block(rows, start, columns)


class Nearest:
    """Each query's nearest candidates so far, nearest first. Of equals, the earlier wins."""

    def __init__(self, queries: int, count: int = 1) -> None:
        self.index = np.zeros((queries, count), np.int64)
        self.distance = np.full((queries, count), np.inf)

    def offer(self, block: Block, distances: Distances) -> None:
        """`distances` is overwritten."""
        index, best = self.index[block.rows], self.distance[block.rows]
        queries = np.arange(len(distances))
        for _ in range(min(index.shape[1], distances.shape[1])):
            at = distances.argmin(axis=1)
            found = distances[queries, at]
            if not (better := found < best[:, -1]).any():
                return
            index[better, -1], best[better, -1] = block.start + at[better], found[better]
            if index.shape[1] > 1:
                order = queries[:, None], best.argsort(axis=1, kind="stable")
                index[:], best[:] = index[order], best[order]
                distances[queries, at] = np.iinfo(distances.dtype).max
