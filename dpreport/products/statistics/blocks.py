"""The units that a budget is split among: a statistic alone, or a marginal workload."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dpreport.model import Floats
from dpreport.privacy.budget import Sensitivity
from dpreport.privacy.calibration import GaussianMechanism, NoiseMechanism
from dpreport.privacy.filter import Filter
from dpreport.products.statistics.estimators import Sum
from dpreport.products.statistics.marginals import (
    Axes,
    Lattice,
    Strategy,
    balance,
    chosen,
    whole_residual,
)
from dpreport.products.statistics.statistic import Statistic
from dpreport.schema.queries import Axis, PersonQuery, Query
from dpreport.schema.table import Answers


@dataclass(frozen=True)
class Block:
    """Statistics that are measured together. A plain block holds one, or its several quantiles."""

    statistics: Sequence[Statistic]
    mechanism: NoiseMechanism

    @property
    def queries(self) -> Sequence[Query | PersonQuery]:
        return self.statistics[0].queries

    @property
    def margins(self) -> Floats:
        """The margin of each statistic's noise, at a budget of 1."""
        return np.full(len(self.statistics), self._scale * self.mechanism.unit)

    @property
    def variances(self) -> Floats:
        """The variance of a cell of each statistic, at a budget of 1."""
        return np.full(len(self.statistics), self._scale**2 * self.mechanism.variance)

    @property
    def dual_weights(self) -> Floats:
        """The part of the block's budget that each statistic is responsible for."""
        return np.full(len(self.statistics), 1 / len(self.statistics))

    def tuned(self, tolerances: Floats) -> "Block":
        """The block with its budget split to suit these tolerances. It asks the same queries."""
        return self

    def measure(self, answers: Answers, filter: Filter) -> list[Floats]:
        """Each statistic's noisy parts, for the filter's whole budget."""
        parts, _ = self.statistics[0].measure(answers, self.mechanism, filter, filter.budget)
        return [parts] * len(self.statistics)

    def covariance_times(self, arrays: Sequence[Floats]) -> list[Floats]:
        """The totals' covariance at a budget of 1, times arrays with a row for each cell."""
        return [arrays[0] * self.variances[0]]

    @cached_property
    def _scale(self) -> float:
        return self.mechanism.scale(self.statistics[0].sensitivity)


@dataclass(frozen=True)
class MarginalWorkload(Block):
    """Totals of the same thing over the same rows. `axes` are all of theirs that have a choice."""

    axes: Sequence[Axis]
    found: Strategy

    @classmethod
    def of(
        cls, statistics: Sequence[Statistic], mechanism: NoiseMechanism, tolerances: Floats
    ) -> "MarginalWorkload":
        axes: list[Axis] = []
        for axis in (x for statistic in statistics for x in statistic.rows.axes if x.size > 1):
            axes += [axis] * (axis not in axes)
        sizes, tables = [x.size for x in axes], [tuple(sorted(_own(x, axes))) for x in statistics]
        limits = (tolerances / tolerances.max()) ** 2
        # Residuals are the best that Gaussian noise can do. Those of sums could pass 64 bits.
        if isinstance(mechanism, GaussianMechanism) and not statistics[0].numbers:
            parts = list(Lattice(sizes, tables, ()).parts)
            found = balance(Lattice(sizes, tables, parts, residuals=True), limits, mechanism.power)
        else:
            found = chosen(sizes, tables, limits, mechanism.power)
        return cls(statistics, mechanism, axes, found)

    @property
    def lattice(self) -> Lattice:
        return self.found.lattice

    @property
    def queries(self) -> list[Query]:
        return [self._query(x) for x in dict.fromkeys(map(self._source, self.lattice.measured))]

    @cached_property
    def variances(self) -> Floats:
        return self.lattice.variances(self._precisions) * self._scale**2 * self.mechanism.variance

    @cached_property
    def margins(self) -> Floats:
        if isinstance(self.mechanism, GaussianMechanism):
            return np.asarray(np.sqrt(self.variances) * self.mechanism.unit)
        terms = (self.lattice.terms(x, self._precisions) for x in self.lattice.tables)
        return np.array([self.mechanism.margin(*x) * self._scale for x in terms])

    @property
    def dual_weights(self) -> Floats:
        return self.found.dual_weights

    def tuned(self, tolerances: Floats) -> Block:
        # A sum of many Laplace draws has a shorter tail than one, and can afford more variance.
        limits = self.variances * (tolerances / self.margins) ** 2
        found = balance(
            self.lattice, limits / limits.max(), self.mechanism.power, self.found.shares
        )
        return replace(self, found=found)

    def measure(self, answers: Answers, filter: Filter) -> list[Floats]:
        lattice, noisy = self.lattice, []
        budgets = filter.budget.split(self.found.shares.tolist())
        for axes, budget in zip(lattice.measured, budgets, strict=True):
            source, moved, cells = self._source(axes), self.statistics[0].sensitivity, 1
            true, query = answers(self._query(source)), self._query(axes)
            if lattice.residuals:
                true, cells = whole_residual(true, source, axes), lattice.cells(axes)
                # One row moves a centred axis of n cells by n − 1 in one and by 1 in the others.
                moved = Sensitivity(math.inf, moved.l2 * cells * math.sqrt(lattice.freedom(axes)))
            measured = ("residual", query) if lattice.residuals else query
            noisy.append(
                filter.measure(measured, true, self.mechanism, moved, budget).counts / cells
            )
        return self._as_parts(lattice.reconciled(noisy, self._precisions))

    def covariance_times(self, arrays: Sequence[Floats]) -> list[Floats]:
        tables = []
        for statistic, array in zip(self.statistics, arrays, strict=True):
            own = _own(statistic, self.axes)
            shaped = array.reshape(*(self.axes[x].size for x in own), -1)
            tables.append(shaped.transpose(*np.argsort(own).tolist(), len(own)))
        found = self._as_parts(self.lattice.covariance_times(tables, self._precisions))
        return [x * self._scale**2 * self.mechanism.variance for x in found]

    @property
    def _precisions(self) -> Floats:
        return np.asarray(self.found.shares ** (2 / self.mechanism.power))

    def _source(self, measured: Axes) -> Axes:
        """The marginal that a measurement is worked out from."""
        if not self.lattice.residuals:
            return measured
        holders = (x for x in self.lattice.tables if set(measured) <= set(x))
        return min(holders, key=self.lattice.cells)

    def _query(self, axes: Axes) -> Query:
        return replace(self.statistics[0].totalled[0], axes=tuple(self.axes[x] for x in axes))

    def _as_parts(self, tables: Sequence[Floats]) -> list[Floats]:
        """From the workload's order of axes to each statistic's own."""
        found = []
        for statistic, table in zip(self.statistics, tables, strict=True):
            order = np.argsort(np.argsort(_own(statistic, self.axes))).tolist()
            table = table.transpose([*order, *range(len(order), table.ndim)])
            found.append(table.reshape(statistic.cells, -1))
        return found


def _own(statistic: Statistic, axes: Sequence[Axis]) -> list[int]:
    return [axes.index(x) for x in statistic.rows.axes if x.size > 1]


def adds_up(statistic: Statistic) -> bool:
    """Whether its cells add up. People may be in several groups, and means do not add."""
    return isinstance(statistic.estimator, Sum) and not (statistic.by_people or statistic.blank)


def blocks_of(statistics: Sequence[Statistic], mechanism: NoiseMechanism) -> list[Block]:
    """The blocks to measure, chosen from the config alone so that one scan can fetch them."""
    workloads: list[list[Statistic]] = []
    for statistic in statistics:
        kin = (x for x in workloads if _kin(x[0], statistic))
        if (workload := next(kin, None)) is None:
            workloads.append([statistic])
        else:
            workload.append(statistic)
    return [
        MarginalWorkload.of(x, mechanism, np.array([y.guessed(mechanism) for y in x]))
        if x[1:] and adds_up(x[0])
        else Block(x, mechanism)
        for x in workloads
    ]


def _kin(one: Statistic, other: Statistic) -> bool:
    """Whether two can be measured together. Tables that each bound a person's rows cannot."""
    first, second = (replace(x.totalled[0], axes=()) for x in (one, other))
    alike = adds_up(one) and adds_up(other) and first == second and one.numbers == other.numbers
    return one.name == other.name or (alike and not one.many)
