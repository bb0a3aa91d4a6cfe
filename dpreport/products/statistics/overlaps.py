"""Where two tables count the same rows: in other bins, at another level or under another filter."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy import sparse
from scipy.linalg import pinvh
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, cg

from dpreport.model import Floats, Ints
from dpreport.products.statistics.blocks import adds_up
from dpreport.products.statistics.statistic import Statistic
from dpreport.schema.queries import Axis, Query, groups_of, probes, reading

# Up to this many equations, and this many times the cells, margins take credit for the equations.
DENSE_EQUATIONS, DENSE_ENTRIES = 1_000, 10_000_000


def common_groups(one: Query, other: Query) -> tuple[Ints, Ints]:
    """The finest sets of rows that both tables can total: the set of each cell, or −1 for none."""
    sets = [np.zeros(x.shape, np.int64) for x in (one, other)]
    inside = [np.ones(x.shape, np.bool_) for x in (one, other)]
    for column in dict.fromkeys(map(reading, [*one.keys, *other.keys])):
        keys = [[x for x in query.keys if reading(x) == column] for query in (one, other)]
        values = probes([*keys[0], *keys[1]])
        sizes = [next((x.size for x in own if isinstance(x, Axis)), 1) for own in keys]
        # Groups that share a value are joined. One that shares a value with no group of the other
        # table is joined to the last node, and is of no use.
        last, (left, right) = sum(sizes), (groups_of(x, values) for x in keys)
        ends = np.where(left < 0, last, left), np.where(right < 0, last, right + sizes[0])
        graph = sparse.coo_array((np.ones(len(values)), ends), shape=(last + 1, last + 1))
        number, joined = connected_components(graph, directed=False)
        for i, (query, own) in enumerate(
            zip((one, other), np.split(joined[:-1], sizes[:1]), strict=True)
        ):
            along = own.reshape([x.size if reading(x) == column else 1 for x in query.axes])
            sets[i], inside[i] = sets[i] * number + along, inside[i] & (along != joined[-1])
    left, right = (np.where(y, x, -1).ravel() for x, y in zip(sets, inside, strict=True))
    both = np.setdiff1d(np.intersect1d(left, right), [-1])
    left, right = (np.where(np.isin(x, both), np.searchsorted(both, x), -1) for x in (left, right))
    return left, right


def summing(sets: Ints) -> sparse.csr_array:
    """The matrix that adds up each set's cells."""
    cells = np.flatnonzero(sets >= 0)
    return sparse.csr_array(
        (np.ones(len(cells)), (sets[cells], cells)), (sets.max() + 1, len(sets))
    )


def comparable(one: Statistic, other: Statistic) -> bool:
    return adds_up(one) and adds_up(other) and one.totalled[0].factors == other.totalled[0].factors


def overlap(one: Statistic, other: Statistic) -> bool:
    if not comparable(one, other):
        return False
    return one.rows.where == other.rows.where or common_groups(one.rows, other.rows)[0].max() >= 0


def _marginals_of_one_cross(one: Query, other: Query) -> bool:
    same = (x == y for x in one.axes for y in other.axes if reading(x) == reading(y))
    return one.where == other.where and all(same)


def equations(statistics: Sequence[Statistic], *, beyond_workloads: bool) -> sparse.csr_array:
    """A matrix over all their cells, in order, that gives zeros where they agree."""
    starts = np.cumsum([0, *(x.cells for x in statistics)])
    # A group that a public table rules out is known to be empty.
    empty = [start + i for x, start in zip(statistics, starts, strict=False) for i in x.impossible]
    rows = [-sparse.eye_array(starts[-1], format="csr")[empty]]
    for (i, one), (j, other) in combinations(enumerate(statistics), 2):
        if not comparable(one, other):
            continue
        together = not one.many and one.numbers == other.numbers
        if beyond_workloads and together and _marginals_of_one_cross(one.rows, other.rows):
            continue
        left, right = map(summing, common_groups(one.rows, other.rows))
        placed = [sparse.eye_array(statistics[x].cells, starts[-1], k=starts[x]) for x in (i, j)]
        rows.append(sparse.csr_array(left @ placed[0] - right @ placed[1]))
    return sparse.csr_array(sparse.vstack(rows))


@dataclass(frozen=True)
class Adjustment:
    """The least-squares step that makes cells with this covariance meet these equations."""

    equations: sparse.csr_array
    covariance_times: Callable[[Floats], Floats]

    @cached_property
    def _dense(self) -> tuple[Floats, Floats] | None:
        """Each cell's covariance with each equation's error, and its gain from that error."""
        number, cells = self.equations.shape
        if number > DENSE_EQUATIONS or number * cells > DENSE_ENTRIES:
            return None
        covariance = self.covariance_times(self.equations.T.toarray())
        # Some equations follow from others, or hold already.
        return covariance, covariance @ pinvh(self.equations @ covariance, rtol=1e-13)

    @property
    def variance_removed(self) -> Floats:
        if self._dense is None:
            return np.zeros(self.equations.shape[1])
        return np.asarray(np.einsum("ij,ij->i", *self._dense))

    def applied(self, cells: Floats) -> Floats:
        # The second pass takes out what rounding left of the first.
        for _ in range(2):
            cells = cells - self._correction(cells)
        return cells

    def _correction(self, cells: Floats) -> Floats:
        errors = self.equations @ cells
        if self._dense:
            return np.asarray(self._dense[1] @ errors)

        def spread(amounts: Floats) -> Floats:
            return self.covariance_times((self.equations.T @ amounts).reshape(-1, 1)).ravel()

        shape = (len(errors), len(errors))
        system = LinearOperator(shape, lambda x: self.equations @ spread(x), dtype=np.float64)
        enough = 1e-14 * float(np.linalg.norm(abs(self.equations) @ np.abs(cells)))
        return spread(cg(system, errors, rtol=0, atol=enough, maxiter=5_000)[0])
