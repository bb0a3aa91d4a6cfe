"""The three tables of an audit as numbers, and Gower's distance between their rows.

Two numbers differ by their gap over the column's range, and two labels by 0 or 1. Sums are kept in
small whole numbers, which is several times as fast, and in blocks that fit the processor's cache.
Gaps are rounded up, so 0 means equal.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dpreport.model import Bools, Floats, Ints

# A cell of the shared table that was suppressed, and could be anything.
ANY = np.inf

Points = NDArray[np.float32]
Distances = NDArray[np.unsignedinteger[Any]]

_QUERIES, _CANDIDATES, _KEPT_LINES = 32, 4096, 12_000
# Places that lie further than 1 from any value. A query that is _FREE is near everything.
_MISSING, _SUPPRESSED, _FREE = -10, -20, -30


@dataclass(frozen=True)
class Identifier:
    """A column of names, addresses or numbers, coded as `Tables` codes labels.

    `guessable` is the share of the shared values that would still be real ones if their number
    were one more. It is `serial` if they count up as row numbers do, and `personal` if no two
    people can have one value, as with e-mail addresses.
    """

    real: Floats
    shared: Floats
    guessable: float = 0
    serial: bool = False
    personal: bool = False


@dataclass(frozen=True)
class Tables:
    """The tables to attack. `real` and `shared` have a line for each name, and a place per row.

    A cell is a number, a label's code from 0, NaN where it is missing, or ANY. `real` holds the
    original's `members` rows and then the holdout's. `people` numbers the person behind each of
    them, from 0. `identifiers` are kept apart, since new names must not disguise a copied row.
    """

    names: Sequence[str]
    numeric: Bools
    real: Floats
    members: int
    shared: Floats
    people: Ints
    identifiers: Mapping[str, Identifier] = field(default_factory=dict)

    @property
    def outsiders(self) -> int:
        """The holdout's rows."""
        return len(self.people) - self.members

    def without_holdout(self) -> "Tables":
        if not self.outsiders:
            return self
        kept = slice(self.members)
        named = {name: replace(x, real=x.real[kept]) for name, x in self.identifiers.items()}
        people = np.unique(self.people[kept], return_inverse=True)[1]
        return replace(self, real=self.real[:, kept], people=people, identifiers=named)

    @cached_property
    def is_member(self) -> Bools:
        """For each person, whether the original holds them."""
        return np.bincount(self.people[: self.members], minlength=self.people.max() + 1) > 0

    @cached_property
    def spans(self) -> Floats:
        """Each column's range among the real rows, and 1 where it has none."""
        spans = np.fmax.reduce(self.real, axis=1) - np.fmin.reduce(self.real, axis=1)
        return np.where(self.numeric & (spans > 0), spans, 1)

    @cached_property
    def kinds(self) -> tuple[Ints, Ints]:
        """A number for each real row and each shared one, the same wherever rows are equal."""
        return kinds_of(self.real, self.shared)


def kinds_of(first: Iterable[Floats], second: Iterable[Floats]) -> tuple[Ints, Ints]:
    """Number the distinct rows of two tables, given by column, in the order of a 64-bit hash."""
    hashes, rows = np.zeros(1, np.uint64), 0
    for ours, theirs in zip(first, second, strict=True):
        hashes, rows = pd.util.hash_array(hashes ^ hashed(ours, theirs)), len(ours)
    kinds = np.unique(hashes, return_inverse=True)[1]
    return kinds[:rows], kinds[rows:]


def hashed(*parts: Floats) -> NDArray[np.uint64]:
    """A hash of each cell, one part after another. All NaNs are one value, as are 0 and −0."""
    column = np.concatenate(parts) + 0.0
    return pd.util.hash_array(np.where(np.isnan(column), np.nan, column).view(np.uint64))


def one_of_each(kinds: Ints) -> Ints:
    """The first row of each kind, in the order of the kinds."""
    return np.unique(kinds, return_index=True)[1]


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
class DistanceBlock:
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


def blocks(queries: Points, candidates: Points) -> Iterator[DistanceBlock]:
    unit = max(1_000, (2**16 - 2) // len(queries))
    whole = np.min_scalar_type(unit * len(queries) + 1)

    def gaps(values: Points, column: Points) -> Distances:
        apart = values[:, None] - column
        # NumPy compares with a line of ones three times as fast as with the number.
        np.minimum(np.abs(apart, out=apart), np.ones_like(column), out=apart)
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
            yield DistanceBlock(rows, start, columns)


class Nearest:
    """Each query's nearest candidates so far, nearest first. Of equals, the earlier wins."""

    def __init__(self, queries: int, count: int = 1) -> None:
        self.index = np.zeros((queries, count), np.int64)
        self.distance = np.full((queries, count), np.inf)

    def offer(self, block: DistanceBlock, distances: Distances) -> None:
        """Keep any of a block's candidates that are nearer. `distances` is overwritten."""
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
