"""How far one table's marginals are from another's, in total variation distance."""

import math
from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from dpreport.model import Floats, Ints, Model, significant
from dpreport.schema.table import JointCounts

# Past this many triples of columns, their mean is that of a fixed random sample of them.
MOST_TRIPLES = 2_500
# A marginal with more cells than this is compared only where the real table has rows.
_DENSE = 1 << 18
# The most cells of a real table's marginals that are kept for the next comparison.
_REMEMBERED = 4_000_000

Marginal = tuple[int, ...]


class Fidelity(Model):
    """Mean distances over all marginals of one, two and three columns, from 0 to 1.

    A mean is None where there are too few columns. `by_pair` is symmetric, with each column's own
    distance on its diagonal.
    """

    names: list[str]
    singles: float
    pairs: float | None
    triples: float | None
    by_pair: list[list[float]]

    @property
    def by_column(self) -> list[float]:
        return [row[at] for at, row in enumerate(self.by_pair)]


class Reference:
    """A real table that others are compared with. It counts each of its marginals once."""

    def __init__(self, real: JointCounts) -> None:
        self._names = list(real.sizes)
        self._table = _Columns(real, self._names)
        self._known: dict[Marginal, tuple[Ints, Floats]] = {}
        self._room = _REMEMBERED

    def fidelity(self, made: JointCounts) -> Fidelity:
        """The distances over the real table's columns, which `made` must hold in the same cells.

        >>> sizes, cells = {"a": 2, "b": 2}, np.array([[0, 0], [1, 1]])
        >>> real = Reference(JointCounts(sizes, cells, np.array([5, 5])))
        >>> score = real.fidelity(JointCounts(sizes, cells, np.array([3, 1])))
        >>> score.singles, score.pairs, score.triples
        (0.25, 0.25, None)
        """
        return self._distances(_Columns(made, self._names).shares)

    def independence(self) -> Fidelity:
        """The yardstick for knowing each column exactly, and nothing of how they go together."""
        sizes = self._table.sizes
        singles = [self._table.shares((x,), np.arange(size)) for x, size in enumerate(sizes)]

        def product(marginal: Marginal, held: Ints) -> Floats:
            cells = zip(marginal, np.unravel_index(held, [sizes[x] for x in marginal]), strict=True)
            return np.asarray(np.prod([singles[x][at] for x, at in cells], axis=0))

        return self._distances(product)

    def _distances(self, other: Callable[[Marginal, Ints], Floats]) -> Fidelity:
        """The distances to a table that gives its shares of any marginal's cells."""

        def distance(marginal: Marginal) -> float:
            """Total variation is 1 − Σ min(p, q), which needs only the cells with real rows."""
            held, shares = self._known.get(marginal) or self._table.occupied(marginal)
            if marginal not in self._known and len(held) <= self._room:
                self._known[marginal] = held, shares
                self._room -= len(held)
            return 1 - float(np.minimum(shares, other(marginal, held)).sum())

        width = len(self._names)
        singles, pairs, triples = (
            np.array([distance(x) for x in _marginals(width, order)]).round(12).clip(0, 1)
            for order in (1, 2, 3)
        )
        by_pair = np.zeros((width, width))
        by_pair[np.triu_indices(width, 1)] = pairs
        return Fidelity(
            names=self._names,
            singles=float(significant(singles.mean())),
            pairs=float(significant(pairs.mean())) if len(pairs) else None,
            triples=float(significant(triples.mean())) if len(triples) else None,
            by_pair=significant(by_pair + by_pair.T + np.diag(singles), 4).tolist(),
        )


def fidelity(real: JointCounts, made: JointCounts) -> Fidelity:
    return Reference(real).fidelity(made)


def resample(real: JointCounts, rng: np.random.Generator, rows: int | None = None) -> JointCounts:
    """Rows drawn with replacement, as many as there are unless told.

    `fidelity(real, resample(real, rng))` is the yardstick for chance: how far a fresh sample of
    that size lies from the population that it was drawn from.
    """
    return recounted(real, rng.multinomial(rows or real.rows, real.counts / real.rows))


def recounted(table: JointCounts, counts: Ints) -> JointCounts:
    """The same combinations held by these rows, less those that have none."""
    return JointCounts(table.sizes, table.cells[counts > 0], counts[counts > 0])


class _Columns:
    """A table laid out for counting many marginals in turn."""

    def __init__(self, table: JointCounts, names: Sequence[str]) -> None:
        self.sizes, order = [table.sizes[x] for x in names], list(table.sizes)
        self.columns = [
            table.cells[:, order.index(x)].astype(_holding(table.sizes[x])) for x in names
        ]
        self._rows = max(table.rows, 1)
        self._weights = None if (table.counts == 1).all() else table.counts.astype(np.float64)
        self._last: tuple[Marginal, Ints] = ((), np.zeros(len(table.counts), np.int64))

    def size(self, marginal: Marginal) -> int:
        return math.prod(self.sizes[x] for x in marginal)

    def keys(self, marginal: Marginal) -> Ints:
        """Each combination's cell of the marginal. Successive ones mostly differ in one column."""
        start, last = marginal[:-1], marginal[-1]
        if not start:
            return self.columns[last]
        if self._last[0] != start:
            self._last = start, self.keys(start)
        keys = self._last[1].astype(_holding(self.size(marginal)))
        keys *= self.sizes[last]
        keys += self.columns[last]
        return keys

    def occupied(self, marginal: Marginal) -> tuple[Ints, Floats]:
        """The marginal's cells that have rows, rising, and their shares."""
        keys = self.keys(marginal)
        if self.size(marginal) > _DENSE:
            held, keys = np.unique(keys, return_inverse=True)
            return held, np.asarray(np.bincount(keys, self._weights) / self._rows)
        counts = np.bincount(keys, self._weights)
        return (held := np.flatnonzero(counts)), counts[held] / self._rows

    def shares(self, marginal: Marginal, cells: Ints) -> Floats:
        """The shares of these cells of the marginal, which are rising."""
        keys, size = self.keys(marginal), self.size(marginal)
        if size > _DENSE:
            at = np.searchsorted(cells, keys).clip(max=len(cells) - 1)
            keys, size = np.where(cells[at] == keys, at, len(cells)), len(cells)
            cells = np.arange(size)
        return np.asarray(np.bincount(keys, self._weights, size)[cells] / self._rows)


def _holding(cells: int) -> np.dtype[Any]:
    """The narrowest type that can number these cells, since arithmetic on it is the quickest."""
    return np.min_scalar_type(-cells - 1)


def _marginals(width: int, order: int) -> list[Marginal]:
    if order < 3 or math.comb(width, 3) <= MOST_TRIPLES:
        return list(combinations(range(width), order))
    rng = np.random.default_rng(0)
    drawn = (rng.choice(width, 3, replace=False) for _ in range(MOST_TRIPLES))
    return sorted(tuple(sorted(x.tolist())) for x in drawn)
