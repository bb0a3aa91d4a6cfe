"""Tables that are marginals of one cross, which is never built.

A table is a sum of orthogonal *residuals*, one for each subset of its axes: its marginal on those
axes, centred along each. Least squares then falls apart into a weighted mean of the measurements of
each residual (Xiao, He, Zhang and Kifer 2023; Mullins and others 2024).

Axes are numbers, a table's are rising, and an array may have further dimensions after them.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import TypeVar

import numpy as np

from dpreport.model import Floats, Ints

Axes = tuple[int, ...]
Array = TypeVar("Array", Floats, Ints)


def subsets(axes: Axes) -> Iterator[Axes]:
    return (x for size in range(len(axes) + 1) for x in combinations(axes, size))


def summed(array: Array, axes: Axes, kept: Axes) -> Array:
    return np.asarray(array.sum(axis=tuple(i for i, x in enumerate(axes) if x not in kept)))


def residual(array: Floats, axes: Axes, kept: Axes) -> Floats:
    array = summed(array, axes, kept)
    for i in range(len(kept)):
        array = array - array.mean(axis=i, keepdims=True)
    return array


def whole_residual(array: Ints, axes: Axes, kept: Axes) -> Ints:
    """The residual times its number of cells, which leaves no fractions."""
    array = summed(array, axes, kept)
    for i in range(len(kept)):
        array = array.shape[i] * array - array.sum(axis=i, keepdims=True)
    return array


@dataclass(frozen=True)
class Lattice:
    """Some tables, what is measured for them, and how precise that makes each.

    Each of `measured` is a marginal, or with `residuals` just the residual on those axes.
    """

    sizes: Sequence[int]
    tables: Sequence[Axes]
    measured: Sequence[Axes]
    residuals: bool = False

    def cells(self, axes: Axes) -> int:
        return math.prod(self.sizes[x] for x in axes)

    def freedom(self, axes: Axes) -> float:
        """The squared length of the residual of one row."""
        return math.prod(1 - 1 / self.sizes[x] for x in axes)

    @cached_property
    def parts(self) -> dict[Axes, int]:
        """The residuals that the tables are made of, numbered."""
        found = dict.fromkeys(x for table in self.tables for x in subsets(table))
        return {x: i for i, x in enumerate(found)}

    def informs(self, measured: Axes) -> list[Axes]:
        return [measured] if self.residuals else [x for x in subsets(measured) if x in self.parts]

    @cached_property
    def gains(self) -> Floats:
        """The precision that each residual gets from a measurement of unit cost."""
        gains = np.zeros((len(self.parts), len(self.measured)))
        for k, axes in enumerate(self.measured):
            for part in self.informs(axes):
                thinned = (
                    self.freedom(part) if self.residuals else self.cells(axes) / self.cells(part)
                )
                gains[self.parts[part], k] = 1 / thinned
        return gains

    @cached_property
    def losses(self) -> Floats:
        """The variance that a table's cell gets from each residual of unit precision."""
        losses = np.zeros((len(self.tables), len(self.parts)))
        for t, axes in enumerate(self.tables):
            for part in subsets(axes):
                spread = self.cells(axes) / self.cells(part)
                losses[t, self.parts[part]] = self.freedom(part) / spread**2
        return losses

    def variances(self, precisions: Floats) -> Floats:
        """The variance of a cell of each table."""
        return self.losses @ (1 / (self.gains @ precisions))

    def weights(self, precisions: Floats) -> Floats:
        """How much each measurement counts towards each residual."""
        gains = self.gains * precisions
        return np.asarray(gains / gains.sum(axis=1, keepdims=True))

    def reconciled(self, noisy: Sequence[Floats], precisions: Floats) -> list[Floats]:
        weights = self.weights(precisions)
        found: dict[Axes, Floats] = {}
        for k, (axes, array) in enumerate(zip(self.measured, noisy, strict=True)):
            for part in self.informs(axes):
                own = weights[self.parts[part], k] * residual(array, axes, part)
                found[part] = found.get(part, 0) + own
        return [self._assembled(found, x) for x in self.tables]

    def covariance_times(self, arrays: Sequence[Floats], precisions: Floats) -> list[Floats]:
        """The covariance of all the reconciled cells, applied to an array for each table."""
        precision = self.gains @ precisions
        found: dict[Axes, Floats] = {}
        for axes, array in zip(self.tables, arrays, strict=True):
            for part in subsets(axes):
                weight = self.cells(part) / self.cells(axes) / precision[self.parts[part]]
                found[part] = found.get(part, 0) + weight * residual(array, axes, part)
        return [self._assembled(found, x) for x in self.tables]

    def terms(self, table: Axes, precisions: Floats) -> tuple[Floats, Floats]:
        """A cell's error as a sum of independent draws: their scales, and the copies of each."""
        weights, scales, copies = self.weights(precisions), [], []
        for k, axes in enumerate(self.measured):
            # A draw counts by the axes on which its cell and this one agree.
            shared = [x for x in table if x in axes]
            rises = np.zeros((2,) * len(shared))
            for index in np.ndindex(rises.shape):
                part = tuple(x for x, within in zip(shared, index, strict=True) if within)
                rises[index] = weights[self.parts[part], k] * self.cells(part) / self.cells(table)
            counts = np.array(self.cells(axes) / self.cells(tuple(shared)))
            for size in (self.sizes[x] for x in shared):
                rises = np.tensordot(rises, [[1, 1], [-1 / size, 1 - 1 / size]], axes=(0, 0))
                counts = np.multiply.outer(counts, [size - 1, 1])
            scales.append(rises.ravel() / math.sqrt(precisions[k]))
            copies.append(counts.ravel())
        return np.concatenate(scales), np.concatenate(copies)

    def _assembled(self, found: Mapping[Axes, Floats], table: Axes) -> Floats:
        total = np.zeros_like(found[table])
        for part in subsets(table):
            others = tuple(i for i, x in enumerate(table) if x not in part)
            total += np.expand_dims(found[part], others) * self.cells(part) / self.cells(table)
        return total


# A finer table than any asked for is tried up to this many cells, and so many of the smallest.
FINER_CELLS, FINER_TRIED = 5_000, 100
FINER_AXES = 6
# A measurement is dropped once it counts for less than this towards every residual.
IDLE = 0.01
_FLOOR = 1e-12


@dataclass(frozen=True)
class Strategy:
    """The measurements' `shares` of a budget of 1, and the worst table's variance over its limit.

    `dual_weights` are the part of the budget that each table's limit is responsible for.
    """

    lattice: Lattice
    shares: Floats
    error_ratio: float
    dual_weights: Floats


def balance(
    lattice: Lattice, limits: Floats, power: int, start: Floats | None = None, rounds: int = 300
) -> Strategy:
    """The shares that make the worst table least bad.

    Each round moves dual weight to the tables that are worst, and budget to the measurements that
    those lean on. For Gaussian noise the problem is convex, and this finds its optimum.
    """
    gains, losses = lattice.gains, lattice.losses / limits[:, None]
    shares = np.ones(len(lattice.measured)) if start is None else start
    duals = np.full(len(limits), 1 / len(limits))
    best = Strategy(lattice, shares, np.inf, duals)
    for _ in range(rounds):
        shares = np.maximum(shares / shares.sum(), _FLOOR)
        precisions = shares ** (2 / power)
        variances = 1 / (gains @ precisions)
        ratios = losses @ variances
        if (worst := float(ratios.max())) < best.error_ratio:
            best = Strategy(lattice, shares / shares.sum(), worst, duals)
        duals = np.maximum(duals * ratios / (duals @ ratios), _FLOOR)
        leaned_on = (duals @ losses * variances**2) @ gains * precisions
        shares = shares * (leaned_on / shares) ** (power / (power + 2))
    return replace(best, dual_weights=duals / duals.sum())


def chosen(sizes: Sequence[int], tables: Sequence[Axes], limits: Floats, power: int) -> Strategy:
    """Marginals to measure: some of the tables, or finer ones that serve several at once.

    Laplace noise rewards a few large shares, so that there are local optima. This starts from the
    tables, and keeps offering the unions of whatever has survived.
    """
    distinct = list(dict.fromkeys(tables))
    best = _pruned(balance(Lattice(sizes, tables, distinct), limits, power), limits, power)
    offered: list[Axes] = []
    for _ in range(3):
        pool = dict.fromkeys([*best.lattice.measured, *distinct])
        unions = {tuple(sorted({*x, *y})) for x, y in combinations(pool, 2)} - set(pool)
        cells = best.lattice.cells
        finer = [x for x in sorted(unions) if cells(x) <= FINER_CELLS and len(x) <= FINER_AXES]
        served = {x: sum(set(y) <= set(x) for y in distinct) for x in finer}
        finer = sorted(finer, key=lambda x: cells(x) / served[x] ** 4)[:FINER_TRIED]
        if not finer or finer == offered:
            break
        offered, lattice = finer, Lattice(sizes, tables, [*pool, *finer])
        rng = np.random.default_rng(0)
        for spread in (0, 1, 1):
            start = rng.lognormal(0, spread, len(lattice.measured))
            tried = _pruned(balance(lattice, limits, power, start, 100), limits, power)
            best = tried if tried.error_ratio < 0.995 * best.error_ratio else best
    return best


def _pruned(found: Strategy, limits: Floats, power: int) -> Strategy:
    lattice = found.lattice
    weights = lattice.weights(found.shares ** (2 / power))
    kept = weights.max(axis=0) >= IDLE
    kept[weights.argmax(axis=1)] = True
    measured = [x for x, keep in zip(lattice.measured, kept, strict=True) if keep]
    return balance(replace(lattice, measured=measured), limits, power, found.shares[kept], 150)
