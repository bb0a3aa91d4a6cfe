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


def fidelity(real: JointCounts, made: JointCounts) -> Fidelity:
    """The distances over `real`'s columns, which `made` must hold in the same cells.

    >>> sizes, cells = {"a": 2, "b": 2}, np.array([[0, 0], [1, 1]])
    >>> real = JointCounts(sizes, cells, np.array([5, 5]))
    >>> score = fidelity(real, JointCounts(sizes, cells, np.array([3, 1])))
    >>> score.singles, score.pairs, score.triples
    (0.25, 0.25, None)
    """
    order = [list(made.sizes).index(x) for x in real.sizes]
    ours, theirs = _Columns(real, range(len(order))), _Columns(made, order)

    def overlap(marginal: Marginal) -> float:
        keys, size = (ours.keys(marginal), theirs.keys(marginal)), ours.size(marginal)
        if size > _DENSE:
            held, own = np.unique(keys[0], return_inverse=True)
            at = np.searchsorted(held, keys[1]).clip(max=len(held) - 1)
            keys, size = (own, np.where(held[at] == keys[1], at, len(held))), len(held) + 1
        return float(np.minimum(ours.shares(keys[0], size), theirs.shares(keys[1], size)).sum())

    return _summarise(list(real.sizes), overlap)


def independence(real: JointCounts) -> Fidelity:
    """The yardstick for knowing each column exactly, and nothing of how they go together."""
    table = _Columns(real, range(len(real.sizes)))
    singles = [table.shares(x, size) for x, size in zip(table.columns, table.sizes, strict=True)]

    def overlap(marginal: Marginal) -> float:
        keys, size = table.keys(marginal), table.size(marginal)
        if size > _DENSE:
            held, own = np.unique(keys, return_inverse=True)
            shares = table.shares(own, len(held))
        else:
            shares = table.shares(keys, size)
            held = np.flatnonzero(shares)
            shares = shares[held]
        cells = np.unravel_index(held, [table.sizes[x] for x in marginal])
        product = np.prod([singles[x][at] for x, at in zip(marginal, cells, strict=True)], axis=0)
        return float(np.minimum(shares, product).sum())

    return _summarise(list(real.sizes), overlap)


def resample(real: JointCounts, rng: np.random.Generator, rows: int | None = None) -> JointCounts:
    """Rows drawn with replacement, as many as there are unless told.

    `fidelity(real, resample(real, rng))` is the yardstick for chance: how far a fresh sample of
    that size lies from the population that it was drawn from.
    """
    counts = rng.multinomial(real.rows if rows is None else rows, real.counts / real.rows)
    return JointCounts(real.sizes, real.cells[counts > 0], counts[counts > 0])


class _Columns:
    """A table laid out for counting many marginals in turn."""

    def __init__(self, table: JointCounts, order: Sequence[int]) -> None:
        sizes = list(table.sizes.values())
        self.sizes = [sizes[x] for x in order]
        self.columns = [table.cells[:, x].astype(_holding(sizes[x])) for x in order]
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
            keys = self.keys(start)
            self._last = start, keys
        keys = self._last[1].astype(_holding(self.size(marginal)))
        keys *= self.sizes[last]
        keys += self.columns[last]
        return keys

    def shares(self, keys: Ints, size: int) -> Floats:
        return np.asarray(np.bincount(keys, self._weights, size) / self._rows)


def _holding(cells: int) -> np.dtype[Any]:
    """The narrowest type that can number these cells, since arithmetic on it is the quickest."""
    return np.min_scalar_type(-cells - 1)


def _summarise(names: list[str], overlap: Callable[[Marginal], float]) -> Fidelity:
    """Total variation is 1 less the overlap, Σ min(p, q), which needs only the cells with rows."""

    def distances(marginals: Sequence[Marginal]) -> Floats:
        return np.array([1 - overlap(x) for x in marginals]).round(12).clip(0, 1)

    def mean(values: Floats) -> float | None:
        return float(significant(values.mean())) if len(values) else None

    width = len(names)
    singles = distances([(x,) for x in range(width)])
    pairs = distances(list(combinations(range(width), 2)))
    by_pair = np.zeros((width, width))
    by_pair[np.triu_indices(width, 1)] = pairs
    return Fidelity(
        names=names,
        singles=float(significant(singles.mean())),
        pairs=mean(pairs),
        triples=mean(distances(_triples(width))),
        by_pair=significant(by_pair + by_pair.T + np.diag(singles), 4).tolist(),
    )


def _triples(width: int) -> list[Marginal]:
    if math.comb(width, 3) <= MOST_TRIPLES:
        return list(combinations(range(width), 3))
    rng = np.random.default_rng(0)
    drawn = (rng.choice(width, 3, replace=False) for _ in range(MOST_TRIPLES))
    return sorted(tuple(sorted(x.tolist())) for x in drawn)
