"""Descriptions that fit one shared row: how often do they fit exactly one real person?"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpreport.auditing.attacks.contest import CROWD, Contest, Matches, swapped
from dpreport.auditing.attacks.tables import ANY, Tables, kinds_of, one_of_each
from dpreport.model import Floats, Ints

Ranks = NDArray[np.unsignedinteger[Any]]

# The columns in a description. Where few rows stand out on so few, twice as many are tried.
WIDTH = 4
_BATCHES = 8
# With fewer lone values than this, a column's attack would only dilute the others' verdicts.
_ENOUGH = 10


def singling_out(tables: Tables, rng: np.random.Generator, tries: int) -> Iterator[Contest]:
    if len(tables.names) > 1:
        yield from by_combination(tables, rng, tries)
    for name, real, shared in zip(tables.names, tables.real, tables.shared, strict=True):
        values, counts = np.unique(shared[np.isfinite(shared)], return_counts=True)
        if len(lone := values[counts == 1]) >= _ENOUGH:
            held, kinds = kinds_of([real], [lone])
            matches = Matches(np.arange(len(lone)), kinds, np.ones(len(lone), np.int64), held)
            rates = swapped(tables, matches, alone=True)
            yield Contest("singling_out", "value", [name], len(lone), *rates)


def by_combination(tables: Tables, rng: np.random.Generator, tries: int) -> Iterator[Contest]:
    """Such as "aged 71 or more, a farmer, widowed, and on 20 hours or fewer"."""
    ranked = _Ranked.of(tables, one_of_each(tables.kinds[1]))
    found, width = ranked.lone(rng, WIDTH, tries), WIDTH
    while len(found) < tries / 4 and width < min(len(tables.names), 4 * WIDTH):
        width *= 2
        found = max(found, ranked.lone(rng, width, tries), key=len)
    if len(found):
        attempt, rows = fitting(found, ranked.real, CROWD * int(np.bincount(tables.people).max()))
        pairs = np.unique(np.column_stack([attempt, tables.people[rows]]), axis=0)
        matches = Matches(pairs[:, 0], pairs[:, 1], np.ones(len(found), np.int64), tables.people)
        rates = swapped(tables, matches, alone=True)
        yield Contest("singling_out", "combination", list(tables.names), len(found), *rates)


@dataclass(frozen=True)
class _Ranked:
    """Each cell as its value's rank, with ANY and then missing after the `tops`."""

    numeric: NDArray[np.bool_]
    real: Ranks
    shared: Ranks
    medians: Floats
    tops: Ints

    @classmethod
    def of(cls, tables: Tables, rows: Ints) -> "_Ranked":
        columns, medians, tops = [], [], []
        for real, shared in zip(tables.real, tables.shared, strict=True):
            both = np.concatenate([real, shared[rows], [ANY]])
            ranks = np.unique(both, return_inverse=True)[1]
            known = ranks[len(real) :][np.isfinite(both[len(real) :])]
            columns.append(ranks[:-1].astype(np.min_scalar_type(ranks.max())))
            medians.append(np.median(known) if len(known) else 0)
            tops.append(ranks[-1] - 1)
        real_ranks, shared_ranks = np.split(np.array(columns), [len(tables.people)], axis=1)
        return cls(tables.numeric, real_ranks, shared_ranks, np.array(medians), np.array(tops))

    def lone(self, rng: np.random.Generator, width: int, wanted: int) -> Ints:
        """Distinct descriptions, drawn at random from those that fit one shared row."""
        found = self._draw(rng, width, 0)
        for _ in range(_BATCHES):
            drawn = self._draw(rng, width, min(4 * wanted, 4 * self.shared.shape[1]))
            found = np.concatenate([found, drawn[fitting(drawn, self.shared, 1)[0]]])
            found = np.unique(found, axis=0)
            if len(found) >= wanted:
                break
        return rng.permutation(found)[:wanted]

    def _draw(self, rng: np.random.Generator, width: int, count: int) -> Ints:
        """A number is described as "this or further from the median", and a label as itself."""
        columns = np.sort(rng.random((count, len(self.tops))).argsort(axis=1)[:, :width], axis=1)
        ranks = self.shared[columns, rng.integers(self.shared.shape[1], size=(count, 1))]
        tops = self.tops[columns]
        ordered, upper = self.numeric[columns] & (ranks <= tops), ranks > self.medians[columns]
        low, high = np.where(ordered & ~upper, 0, ranks), np.where(ordered & upper, tops, ranks)
        return np.asarray(np.stack([columns, low, high], axis=2)[(ranks != tops + 1).all(axis=1)])


def fitting(descriptions: Ints, table: Ranks, most: int) -> tuple[Ints, Ints]:
    """Pairs of a description and a row that it fits, for those that fit at most `most` rows.

    A description is a list of (column, lowest rank, highest rank). Most are ruled out by the
    first few rows, so the rest of the table is read for few of them.
    """
    columns, low, high = descriptions.transpose(2, 1, 0)
    low, span = low.astype(table.dtype), (high - low).astype(table.dtype)
    counts = np.zeros(len(descriptions), np.int64)
    pairs, start = [np.empty((2, 0), np.int64)], 0
    while start < table.shape[1] and len(alive := np.flatnonzero(counts <= most)):
        chunk = table[:, start : start + max(64, min(start, 2**19 // len(alive)))]
        fits = np.ones((len(alive), chunk.shape[1]), bool)
        for column, least, width in zip(columns, low, span, strict=True):
            # A rank below the lowest wraps round, so one comparison tests both ends.
            cells = chunk[column[alive]]
            cells -= least[alive, None]
            fits &= cells <= width[alive, None]
        which, rows = np.divmod(np.flatnonzero(fits), chunk.shape[1])
        counts += np.bincount(alive[which], minlength=len(counts))
        pairs.append(np.stack([alive[which], start + rows])[:, counts[alive[which]] <= most])
        start += chunk.shape[1]
    which, rows = np.concatenate(pairs, axis=1)
    return which[counts[which] <= most], rows[counts[which] <= most]
