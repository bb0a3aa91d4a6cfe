"""Whole counts, and no total that is negative by noise alone. They still add up.

All of it is post-processing.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp, minimize

from dpreport.metrics.columns import project
from dpreport.model import Bools, Floats
from dpreport.products.statistics.blocks import adds_up
from dpreport.products.statistics.figures import Figures
from dpreport.products.statistics.overlaps import equations, overlap
from dpreport.products.statistics.statistic import Statistic
from dpreport.schema.queries import Axis, Query, groups_of, probes, reading

# What it costs to round a cell past its neighbours, to go below zero, and to break an equation.
_FAR, _NEGATIVE, _BROKEN = 2, 1e3, 1e6
_SECONDS = 60
# A table of up to so many cells is rounded in one piece, and a larger one in at most so many.
_AT_ONCE, _MOST_PIECES = 200, 64
# Scaling takes so many rounds, and starts an empty cell at this, so that it can be filled.
_ROUNDS, _SEED = 15, 1e-3
# Even in a long table, a count is clear of zero at so many times its margin.
_CLEAR = 2
# Sums are lifted in whole powers of ten that are at most this part of a typical margin.
_UNIT = 0.01


def whole_counts(statistics: Sequence[Statistic], figures: Sequence[Figures]) -> dict[int, Floats]:
    """Each count, and each sum that needs lifting, by its place. They agree where estimates do."""
    found: dict[int, Floats] = {}
    for places in _clusters(statistics):
        own = [statistics[i] for i in places], [figures[i] for i in places]
        if own[0][0].is_count:
            found |= zip(places, _together(*own), strict=True)
        elif _negative_by_noise(*own):
            found |= zip(places, _lifted_sums(*own), strict=True)
    return found


def _negative_by_noise(statistics: Sequence[Statistic], figures: Sequence[Figures]) -> bool:
    """Whether some of these sums are below zero, with no sign that any value is."""
    clear = any((x.estimate < -_CLEAR * x.margin).any() for x in figures)
    unsigned = all(x.never_negative or not (clear or x.seen_negative) for x in statistics)
    return unsigned and any(x.estimate.min() < 0 for x in figures)


def _lifted_sums(statistics: Sequence[Statistic], figures: Sequence[Figures]) -> list[Floats]:
    """Sums with none below zero, by taking them as counts of a small unit."""
    margins = np.concatenate([x.margin for x in figures])
    power = math.floor(math.log10(_UNIT * np.median(margins[margins > 0])))
    units = [Figures(*np.array([x.estimate, x.low, x.high]) / 10.0**power) for x in figures]
    return [np.round(x * 10.0**power, max(-power, 0)) for x in _together(statistics, units)]


def _clusters(statistics: Sequence[Statistic]) -> list[list[int]]:
    """The places of totals that overlap, directly or through others. Small tables come first."""
    found: list[list[int]] = []
    for i in (i for i, x in enumerate(statistics) if adds_up(x) or (x.is_count and not x.blank)):
        joined = [x for x in found if any(overlap(statistics[i], statistics[j]) for j in x)]
        found = [x for x in found if x not in joined] + [[i, *(j for x in joined for j in x)]]
    return [sorted(x, key=lambda i: statistics[i].cells) for x in found]


def _together(statistics: Sequence[Statistic], figures: Sequence[Figures]) -> list[Floats]:
    estimates = [x.estimate for x in figures]
    if len(statistics) == 1:
        return [_rounded(_small_cells_lifted(figures[0]))]
    matrix = equations(statistics, beyond_workloads=False)
    starts = np.cumsum([0, *(x.cells for x in statistics)])
    guide = _without_negatives(matrix, estimates)
    counts = np.zeros(starts[-1])
    # Each table in turn is rounded so as to agree with those before it.
    for statistic, (start, end) in zip(statistics, pairwise(starts), strict=True):
        own = matrix[(abs(matrix[:, start:end]).sum(1) > 0) & (abs(matrix[:, end:]).sum(1) == 0)]
        # Its own cells have a minus sign, and those of earlier tables a plus.
        slices, sums = (*statistic.rows.shape, 1)[0], -own[:, start:end]
        counts[start:end] = _fitted(guide[start:end], sums, own @ counts, slices)
    tables = np.split(counts, starts[1:-1])
    for i, table in enumerate(tables):
        for cell in np.flatnonzero(table < 0).tolist():
            _add_rows([x.rows for x in statistics], tables, i, cell, max(-table[cell], 0))
    return tables


def _small_cells_lifted(figures: Figures) -> Floats:
    """The estimates with none below zero, at the cost of the small ones and not the large."""
    # Noise lifts about one empty cell in two tables past this many margins.
    clear = np.clip(np.log(len(figures.estimate)) / np.log(20), 1, _CLEAR)
    found, small = figures.estimate.copy(), figures.estimate < clear * figures.margin
    if small.any():
        total = found[small].sum()
        found[small] = project(found[small], total) if total > 0 else 0
    return found


def _rounded(estimates: Floats) -> Floats:
    """The nearest counts with the same total. The largest fractions are rounded up."""
    if (total := round(float(estimates.sum()))) <= 0:
        return np.zeros_like(estimates)
    guide = project(estimates, total)
    counts = np.floor(guide)
    counts[np.argsort(counts - guide, kind="stable")[: total - int(counts.sum())]] += 1
    return np.asarray(counts)


def _without_negatives(matrix: sparse.csr_array, estimates: Sequence[Floats]) -> Floats:
    """The nearest cells that meet the equations and keep each table's total, through the dual.

    Merely raising negative cells to zero would make every total too large. Each table counts
    alike, so that a large, sparse one does not drag the few cells of a small one.
    """
    totals = sparse.block_diag([sparse.csr_array(np.ones((1, len(x)))) for x in estimates])
    system, cells = sparse.csr_array(sparse.vstack([matrix, totals])), np.concatenate(estimates)
    wanted = np.append(np.zeros(matrix.shape[0]), [max(x.sum(), 0) for x in estimates])
    sizes = np.array([len(x) for x in estimates])
    give = np.repeat(sizes / sizes.max(), sizes)
    lengths = np.sqrt(abs(system) @ give)

    def nearest(duals: Floats) -> Floats:
        return np.asarray(np.maximum(cells - give * (system.T @ (duals / lengths)), 0))

    def dual(duals: Floats) -> tuple[float, Floats]:
        found = nearest(duals)
        value = (found - cells) / give @ (found + cells) / 2 + wanted @ (duals / lengths)
        return float(value), (wanted - system @ found) / lengths

    start, options = np.zeros(len(wanted)), {"maxiter": 500, "ftol": 0, "gtol": 1e-3}
    return nearest(minimize(dual, start, jac=True, method="L-BFGS-B", options=options).x)  # type: ignore[call-overload]


def _fitted(guide: Floats, matrix: sparse.csr_array, wanted: Floats, slices: int) -> Floats:
    """Whole numbers near the guide that meet these equations, each a sum of some cells.

    A large table is rounded a slice of its first axis at a time, since a slice alone is a flow
    problem and so is quick. The last slice takes up what the others left.
    """
    if not len(wanted):
        return _rounded(guide)
    # Several earlier tables give the same margin.
    _, distinct = np.unique(matrix @ np.random.default_rng(0).random(len(guide)), return_index=True)
    columns, wanted = sparse.csc_array(matrix[distinct]), wanted[distinct]
    pieces = min(slices, _MOST_PIECES) if len(guide) > _AT_ONCE else 1
    starts = np.linspace(0, slices, pieces + 1).astype(int) * (len(guide) // slices)
    counts, aim = np.zeros(len(guide)), guide + _SEED
    for start, end in pairwise(starts):
        left, rest = wanted - columns @ counts, columns[:, start:]
        if starts[2:].size:
            aim[start:] = _scaled(aim[start:], rest, left)
        unfinished = columns[:, end:].sum(axis=1) > 0
        counts[start:end] = _nearest(aim[start:end], columns[:, start:end], left, unfinished)
    # A cell below zero may trade with another slice.
    for start, end in pairwise(starts[-2::-1]):
        if counts.min() >= 0:
            break
        cells = np.r_[end:start, starts[-2] : starts[-1]]
        own = columns[:, cells]
        counts[cells] = _nearest(
            guide[cells], own, own @ counts[cells], np.zeros(len(wanted), bool)
        )
    return counts


def _scaled(cells: Floats, matrix: sparse.csc_array, wanted: Floats) -> Floats:
    """The cells after some rounds of iterative scaling towards these equations."""
    shared = np.maximum(matrix.sum(axis=0), 1)
    for _ in range(_ROUNDS):
        ratios = np.maximum(wanted, _SEED) / np.maximum(matrix @ cells, _SEED)
        cells = np.maximum(cells * np.exp(np.log(ratios) @ matrix / shared), _SEED / 100)
    return cells


def _nearest(guide: Floats, matrix: sparse.csc_array, wanted: Floats, at_most: Bools) -> Floats:
    """The nearest whole numbers whose sums are those `wanted`, or in some rows `at_most` those."""
    used = matrix.sum(axis=1) > 0
    matrix, wanted, at_most = matrix[used], wanted[used], at_most[used]
    floor, cells, slack = np.floor(guide), len(guide), sparse.eye_array(len(wanted), format="csc")
    # A cell is its floor, plus one, plus more, less down to zero, less beyond it.
    system = sparse.hstack([matrix, matrix, -matrix, -matrix, slack, -slack], format="csc")
    costs = [1 - 2 * (guide - floor), *(np.full(cells, x) for x in (_FAR, _FAR, _NEGATIVE))]
    costs += [np.where(at_most, x, _BROKEN) for x in (0, _NEGATIVE)]
    most = [np.ones(cells), np.full(cells, np.inf), floor, np.full(cells + 2 * len(wanted), np.inf)]
    lacking = wanted - matrix @ floor
    # The relaxed problem's answer is usually whole already.
    for whole in (0, 1):
        steps = milp(
            np.concatenate(costs),
            constraints=LinearConstraint(system, lacking, lacking),
            integrality=[whole],
            bounds=Bounds(0, np.concatenate(most)),
            options={"mip_rel_gap": 0.05, "time_limit": _SECONDS},
        ).x
        if steps is not None and np.allclose(steps, np.rint(steps), rtol=0, atol=1e-4):
            taken = np.rint(steps[: 4 * cells]).reshape(4, cells)
            return np.asarray(floor + [1, 1, -1, -1] @ taken)
    return _rounded(guide)


def _add_rows(
    queries: Sequence[Query], tables: Sequence[Floats], table: int, cell: int, rows: float
) -> None:
    """Raise one cell by adding made-up rows to every table, which keeps them in agreement."""
    query = queries[table]
    at = dict(zip(map(reading, query.axes), np.unravel_index(cell, query.shape), strict=True))
    row = {}
    for column in dict.fromkeys(reading(x) for other in queries for x in other.keys):
        values = probes([x for other in queries for x in other.keys if reading(x) == column])
        own = groups_of([x for x in query.keys if reading(x) == column], values)
        row[column] = values[own == at.get(column, 0)][:1]
    for other, counts in zip(queries, tables, strict=True):
        found = [(x, int(groups_of([x], row[reading(x)])[0])) for x in other.keys]
        if all(group >= 0 for _, group in found):
            index = tuple(group for x, group in found if isinstance(x, Axis))
            counts.reshape(other.shape)[index] += rows
