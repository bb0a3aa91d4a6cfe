"""Counts as whole numbers, none negative, that still add up. All of it is post-processing."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp, minimize

from dpreport.metrics.columns import project
from dpreport.model import Floats
from dpreport.products.statistics.figures import Figures
from dpreport.products.statistics.overlaps import equations, overlap
from dpreport.products.statistics.statistic import Statistic
from dpreport.schema.queries import Axis, Query, groups_of, probes, reading

# What it costs to round a cell past its neighbours, to go below zero, and to break an equation.
_FAR, _NEGATIVE, _BROKEN = 2, 1e3, 1e6
_SECONDS = 60


def whole_counts(statistics: Sequence[Statistic], figures: Sequence[Figures]) -> dict[int, Floats]:
    """For each count, by its place: whole numbers that agree wherever the estimates do."""
    found: dict[int, Floats] = {}
    for places in clusters(statistics):
        own = _together([statistics[i] for i in places], [figures[i] for i in places])
        found |= zip(places, own, strict=True)
    return found


def clusters(statistics: Sequence[Statistic]) -> list[list[int]]:
    """The places of counts that overlap, directly or through others. Small tables come first."""
    found: list[list[int]] = []
    for i in (i for i, x in enumerate(statistics) if x.is_count and not x.blank):
        joined = [x for x in found if any(overlap(statistics[i], statistics[j]) for j in x)]
        found = [x for x in found if x not in joined] + [[i, *(j for x in joined for j in x)]]
    return [sorted(x, key=lambda i: statistics[i].cells) for x in found]


def _together(statistics: Sequence[Statistic], figures: Sequence[Figures]) -> list[Floats]:
    estimates = [x.estimate for x in figures]
    if len(statistics) == 1:
        return [_rounded(estimates[0])]
    matrix = equations(statistics, beyond_workloads=False)
    starts = np.cumsum([0, *(x.cells for x in statistics)])
    guide = _without_negatives(matrix, estimates)
    counts = np.zeros(starts[-1])
    # Each table in turn is rounded so as to agree with those before it.
    for start, end in pairwise(starts):
        own = matrix[(abs(matrix[:, start:end]).sum(1) > 0) & (abs(matrix[:, end:]).sum(1) == 0)]
        counts[start:end] = _fitted(guide[start:end], own[:, start:end], -(own @ counts))
    tables = np.split(counts, starts[1:-1])
    for i, table in enumerate(tables):
        for cell in np.flatnonzero(table < 0).tolist():
            _add_rows([x.rows for x in statistics], tables, i, cell, max(-table[cell], 0))
    return tables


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


def _fitted(guide: Floats, matrix: sparse.csr_array, wanted: Floats) -> Floats:
    """The whole numbers nearest to the guide that meet these equations."""
    if not len(wanted):
        return _rounded(guide)
    floor, cells, slack = np.floor(guide), len(guide), sparse.eye_array(len(wanted))
    # A cell is its floor, plus one, plus more, less down to zero, less beyond it.
    system = sparse.hstack([matrix, matrix, -matrix, -matrix, slack, -slack])
    costs = [1 - 2 * (guide - floor), *(np.full(cells, x) for x in (_FAR, _FAR, _NEGATIVE))]
    most = [np.ones(cells), np.full(cells, np.inf), floor, np.full(cells + 2 * len(wanted), np.inf)]
    lacking = wanted - matrix @ floor
    steps = milp(
        np.concatenate([*costs, np.full(2 * len(wanted), _BROKEN)]),
        constraints=LinearConstraint(sparse.csr_array(system), lacking, lacking),
        integrality=[1],
        bounds=Bounds(0, np.concatenate(most)),
        options={"mip_rel_gap": 0.05, "time_limit": _SECONDS},
    ).x
    if steps is None:
        return _rounded(guide)
    return np.asarray(floor + [1, 1, -1, -1] @ np.rint(steps[: 4 * cells]).reshape(4, cells))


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
