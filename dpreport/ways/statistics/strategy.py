"""What to measure for a set of marginals, and with what part of the budget each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from dpreport.model import Floats
from dpreport.ways.statistics.marginals import Axes, Lattice

# A finer table than any asked for is tried up to this many cells, and so many of the smallest.
FINER_CELLS, FINER_TRIED = 5_000, 100
FINER_AXES = 6
# A measurement is dropped once it counts for less than this towards every residual.
IDLE = 0.01
_FLOOR = 1e-12


@dataclass(frozen=True)
class Balance:
    """The measurements' `shares` of a budget of 1, and the worst table's variance over its limit.

    `blame` is the part of the budget that each table's limit is responsible for.
    """

    lattice: Lattice
    shares: Floats
    strain: float
    blame: Floats


def balance(
    lattice: Lattice, limits: Floats, power: int, start: Floats | None = None, rounds: int = 300
) -> Balance:
    """The shares that make the worst table least bad.

    Each round moves blame to the tables that are worst, and budget to the measurements that the
    blamed tables lean on. For Gaussian noise the problem is convex, and this finds its optimum.
    """
    gains, losses = lattice.gains, lattice.losses / limits[:, None]
    shares = np.ones(len(lattice.measured)) if start is None else start
    blame = np.full(len(limits), 1 / len(limits))
    best = Balance(lattice, shares, np.inf, blame)
    for _ in range(rounds):
        shares = np.maximum(shares / shares.sum(), _FLOOR)
        precisions = shares ** (2 / power)
        variances = 1 / (gains @ precisions)
        strains = losses @ variances
        if (worst := float(strains.max())) < best.strain:
            best = Balance(lattice, shares / shares.sum(), worst, blame)
        blame = np.maximum(blame * strains / (blame @ strains), _FLOOR)
        leaned_on = (blame @ losses * variances**2) @ gains * precisions
        shares = shares * (leaned_on / shares) ** (power / (power + 2))
    return replace(best, blame=blame / blame.sum())


def chosen(sizes: Sequence[int], tables: Sequence[Axes], limits: Floats, power: int) -> Balance:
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
            best = tried if tried.strain < 0.995 * best.strain else best
    return best


def _pruned(found: Balance, limits: Floats, power: int) -> Balance:
    lattice = found.lattice
    weights = lattice.weights(found.shares ** (2 / power))
    kept = weights.max(axis=0) >= IDLE
    kept[weights.argmax(axis=1)] = True
    measured = [x for x, keep in zip(lattice.measured, kept, strict=True) if keep]
    return balance(replace(lattice, measured=measured), limits, power, found.shares[kept], 150)
