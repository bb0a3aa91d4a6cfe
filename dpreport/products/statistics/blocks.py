"""The units that a budget is split among: a statistic alone, or a family that is reconciled."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dpreport.model import Floats
from dpreport.privacy.calibration import GaussianMechanism, NoiseMechanism, Sensitivity
from dpreport.privacy.noise import Noise
from dpreport.products.statistics.estimators import Sum
from dpreport.products.statistics.marginals import (
    Axes,
    Lattice,
    Strategy,
    balance,
    chosen,
    whole_residual,
)
from dpreport.products.statistics.statistic import Answers, Statistic
from dpreport.schema.queries import Axis, Query


class Block(ABC):
    """Its `margins` are those of each statistic's noise at a budget of 1."""

    statistics: Sequence[Statistic]
    law: NoiseMechanism

    @property
    @abstractmethod
    def queries(self) -> list[Query]: ...

    @property
    @abstractmethod
    def margins(self) -> Floats: ...

    @property
    @abstractmethod
    def blame(self) -> Floats:
        """The part of the block's budget that each statistic is responsible for."""

    @abstractmethod
    def tuned(self, tolerances: Floats) -> "Block":
        """With its own budget split to suit these. It asks the same queries."""

    @abstractmethod
    def measure(self, answers: Answers, budget: float, noise: Noise) -> list[Floats]:
        """Each statistic's noisy parts, for exactly this budget."""

    @abstractmethod
    def covariance_times(self, arrays: Sequence[Floats]) -> list[Floats]:
        """At a budget of 1, for totals. Each array has a row for each of a statistic's cells."""

    @property
    @abstractmethod
    def variances(self) -> Floats:
        """Of a cell of each statistic, at a budget of 1."""


@dataclass(frozen=True)
class Alone(Block):
    statistics: Sequence[Statistic]
    law: NoiseMechanism

    @property
    def queries(self) -> list[Query]:
        return self.statistics[0].queries

    @property
    def margins(self) -> Floats:
        return np.array([self._scale(1) * self.law.unit])

    @property
    def variances(self) -> Floats:
        return np.array([self._scale(1) ** 2 * self.law.variance])

    @property
    def blame(self) -> Floats:
        return np.ones(1)

    def tuned(self, tolerances: Floats) -> Block:
        return self

    def measure(self, answers: Answers, budget: float, noise: Noise) -> list[Floats]:
        return [self.law.measure(noise, self.statistics[0].parts(answers), self._scale(budget))]

    def covariance_times(self, arrays: Sequence[Floats]) -> list[Floats]:
        return [arrays[0] * self.variances[0]]

    def _scale(self, budget: float) -> float:
        return self.law.scale(self.statistics[0].sensitivity, budget)


@dataclass(frozen=True)
class MarginalWorkload(Block):
    """Totals of the same thing over the same rows. `axes` are all of theirs that have a choice."""

    statistics: Sequence[Statistic]
    law: NoiseMechanism
    axes: Sequence[Axis]
    found: Strategy

    @classmethod
    def of(
        cls, statistics: Sequence[Statistic], law: NoiseMechanism, tolerances: Floats
    ) -> "MarginalWorkload":
        axes: list[Axis] = []
        for axis in (x for statistic in statistics for x in statistic.rows.axes if x.size > 1):
            axes += [axis] * (axis not in axes)
        sizes, tables = [x.size for x in axes], [tuple(sorted(_own(x, axes))) for x in statistics]
        limits = (tolerances / tolerances.max()) ** 2
        # Residuals are the best that Gaussian noise can do. Those of sums could pass 64 bits.
        if isinstance(law, GaussianMechanism) and statistics[0].estimator.reach == 1:
            parts = list(Lattice(sizes, tables, ()).parts)
            found = balance(Lattice(sizes, tables, parts, residuals=True), limits, law.power)
        else:
            found = chosen(sizes, tables, limits, law.power)
        return cls(statistics, law, axes, found)

    @property
    def lattice(self) -> Lattice:
        return self.found.lattice

    @property
    def queries(self) -> list[Query]:
        return [self._query(x) for x in dict.fromkeys(map(self._source, self.lattice.measured))]

    @cached_property
    def variances(self) -> Floats:
        return self.lattice.variances(self._precisions) * self._scale**2 * self.law.variance

    @cached_property
    def margins(self) -> Floats:
        if isinstance(self.law, GaussianMechanism):
            return np.asarray(np.sqrt(self.variances) * self.law.unit)
        terms = (self.lattice.terms(x, self._precisions) for x in self.lattice.tables)
        return np.array([self.law.margin(*x) * self._scale for x in terms])

    @property
    def blame(self) -> Floats:
        return self.found.blame

    def tuned(self, tolerances: Floats) -> Block:
        # A sum of many Laplace draws has a shorter tail than one, and can afford more variance.
        limits = self.variances * (tolerances / self.margins) ** 2
        found = balance(self.lattice, limits / limits.max(), self.law.power, self.found.shares)
        return replace(self, found=found)

    def measure(self, answers: Answers, budget: float, noise: Noise) -> list[Floats]:
        lattice, noisy = self.lattice, []
        for axes, share in zip(lattice.measured, self.found.shares.tolist(), strict=True):
            source, moved, cells = self._source(axes), self.statistics[0].sensitivity, 1
            true = answers(self._query(source))
            if lattice.residuals:
                true, cells = whole_residual(true, source, axes), lattice.cells(axes)
                # One row moves a centred axis of n cells by n − 1 in one and by 1 in the others.
                moved = Sensitivity(math.inf, moved.l2 * cells * math.sqrt(lattice.freedom(axes)))
            scale = self.law.scale(moved, budget * share)
            noisy.append(self.law.measure(noise, true, scale) / cells)
        return self._as_parts(lattice.reconciled(noisy, self._precisions))

    def covariance_times(self, arrays: Sequence[Floats]) -> list[Floats]:
        tables = []
        for statistic, array in zip(self.statistics, arrays, strict=True):
            own = _own(statistic, self.axes)
            shaped = array.reshape(*(self.axes[x].size for x in own), -1)
            tables.append(shaped.transpose(*np.argsort(own).tolist(), len(own)))
        found = self._as_parts(self.lattice.covariance_times(tables, self._precisions))
        return [x * self._scale**2 * self.law.variance for x in found]

    @property
    def _precisions(self) -> Floats:
        return np.asarray(self.found.shares ** (2 / self.law.power))

    @property
    def _scale(self) -> float:
        return self.law.scale(self.statistics[0].sensitivity, 1)

    def _source(self, measured: Axes) -> Axes:
        """The marginal that a measurement is worked out from."""
        if not self.lattice.residuals:
            return measured
        holders = (x for x in self.lattice.tables if set(measured) <= set(x))
        return min(holders, key=self.lattice.cells)

    def _query(self, axes: Axes) -> Query:
        return replace(self.statistics[0].queries[0], axes=tuple(self.axes[x] for x in axes))

    def _as_parts(self, tables: Sequence[Floats]) -> list[Floats]:
        """From the family's order of axes to each statistic's own."""
        found = []
        for statistic, table in zip(self.statistics, tables, strict=True):
            order = np.argsort(np.argsort(_own(statistic, self.axes))).tolist()
            table = table.transpose([*order, *range(len(order), table.ndim)])
            found.append(table.reshape(statistic.cells, -1))
        return found


def _own(statistic: Statistic, axes: Sequence[Axis]) -> list[int]:
    return [axes.index(x) for x in statistic.rows.axes if x.size > 1]


def adds_up(statistic: Statistic) -> bool:
    """People may be in several groups, and a mean of means is no mean."""
    return isinstance(statistic.estimator, Sum) and not statistic.rows.people


def blocks_of(statistics: Sequence[Statistic], law: NoiseMechanism) -> list[Block]:
    """What is measured is chosen here, from the config alone, so that one scan can fetch it."""
    families: list[list[Statistic]] = []
    for statistic in statistics:
        kin = (x for x in families if _kin(x[0], statistic))
        if (family := next(kin, None)) is None:
            families.append([statistic])
        else:
            family.append(statistic)
    return [
        MarginalWorkload.of(x, law, np.array([y.guessed(law) for y in x]))
        if x[1:]
        else Alone(x, law)
        for x in families
    ]


def _kin(one: Statistic, other: Statistic) -> bool:
    first, second = (replace(x.queries[0], axes=()) for x in (one, other))
    return adds_up(one) and adds_up(other) and first == second
