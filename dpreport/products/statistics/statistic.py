"""One statistic, as the config settles it before any row is read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dpreport.config.statistics import StatisticSettings
from dpreport.model import RARE, Bools, Floats, Ints
from dpreport.privacy.budget import Sensitivity
from dpreport.privacy.calibration import LaplaceMechanism, NoiseMechanism
from dpreport.products.statistics.estimators import Estimator, Ratio, Sum, Target
from dpreport.schema.queries import ClampedValue, Query
from dpreport.schema.table import Answers

# With no `margin`: a count aims at this part of an average group, and any other at this of itself.
OF_AVERAGE, OF_ITSELF = 0.01, 0.05
# With no `min_group`, a target covers the groups that hold this part of an average one.
COVERED = 0.1
# The rows that a table is taken to have while nothing is known of it.
NOMINAL_ROWS = 50_000


@dataclass(frozen=True)
class Statistic:
    """One declared table of figures.

    `rows` holds its groups, its filter and any weight, and `of` its column of numbers, if it has
    one. `inferred` columns are not declared.
    """

    name: str
    settings: StatisticSettings
    rows: Query
    estimator: Estimator
    rows_per_person: int
    of: ClampedValue | None = None
    inferred: tuple[str, ...] = ()

    @property
    def cells(self) -> int:
        return math.prod(self.rows.shape)

    @property
    def regular(self) -> int:
        """The groups that an average is over: those for missing values are usually empty."""
        return math.prod(sum(i < x.domain.regular for i in x.shown) or 1 for x in self.rows.axes)

    @property
    def queries(self) -> list[Query]:
        return self.estimator.queries(self.rows)

    @property
    def sizes(self) -> Query:
        """The rows behind each group's figure."""
        return replace(self.rows, factors=() if self.of is None else (self.of.presence,))

    def parts(self, answers: Answers) -> Ints:
        return self.estimator.parts([answers(x) for x in self.queries])

    @property
    def columns(self) -> list[str]:
        parts = (x for query in self.queries for x in (*query.keys, *query.factors))
        return list(dict.fromkeys(x.column for x in parts))

    @property
    def sensitivity(self) -> Sensitivity:
        return self._moved(self.estimator.max_contribution)

    @property
    def size_sensitivity(self) -> Sensitivity:
        return self._moved(1)

    def _moved(self, max_contribution: int) -> Sensitivity:
        if self.rows.people:
            groups = min(self.rows_per_person, self.cells)
            return Sensitivity(groups, math.sqrt(groups))
        # All of a person's rows may fall in one group.
        return Sensitivity.in_one_cell(self.rows_per_person * max_contribution)

    @property
    def is_count(self) -> bool:
        return self.settings.statistic == "count"

    @property
    def aims_at_average(self) -> bool:
        return self.is_count and self.settings.margin is None

    def target(self, overall: Floats) -> Target:
        """Its accuracy target. Only a count's default needs `overall`, all the groups' parts."""
        if not self.aims_at_average:
            return stated_target(self.settings)
        total = float(self.estimator.values(overall[None])[0])
        return Target(OF_AVERAGE * max(total, 1) / self.regular)

    def least_group(self, rows: float) -> float:
        """The smallest group that the target covers, where so many rows count in all."""
        return self.settings.min_group or max(math.ceil(COVERED * rows / self.regular), RARE)

    def covered(self, parts: Floats, sizes: Ints) -> Bools:
        """The groups for which the target must hold. No interval is within a part of nothing."""
        target = self.target(parts.sum(axis=0))
        if isinstance(self.estimator, Sum) and not target.relative:
            return np.ones(self.cells, np.bool_)
        large = sizes >= self.least_group(sizes.sum())
        # Parts are whole numbers, so this is an exact zero but for floating-point residue.
        return large & ~(self.estimator.near_zero(parts, 0.1) & target.relative)

    def tolerance(
        self, overall: Floats, rows: float, smallest: float, mechanism: NoiseMechanism
    ) -> float:
        """The noise that a group of the `smallest` size can bear, if it is like the whole."""
        group = overall * smallest / max(rows, smallest)
        return float(
            self.estimator.rough_tolerance(group[None], self.target(overall), mechanism)[0]
        )

    def settled(self, mechanism: NoiseMechanism) -> float | None:
        """The noise that it can bear, where the config alone says."""
        settings, estimator = self.settings, self.estimator
        if settings.needs:
            return (
                self.sensitivity.l1 / settings.needs * LaplaceMechanism(mechanism.confidence).unit
            )
        if self.aims_at_average:
            return None
        target, weighted = stated_target(settings), bool(self.rows.factors)
        if isinstance(estimator, Sum) and not target.relative:
            return float(estimator.tolerance(np.zeros((1, 1)), target, mechanism)[0])
        if settings.min_group is None or weighted:
            return None
        if self.is_count:
            return float(
                estimator.tolerance(np.array([[settings.min_group]]), target, mechanism)[0]
            )
        if isinstance(estimator, Ratio) and not target.relative:
            # A figure at one end of its range is the hardest.
            hardest = np.array([[0, settings.min_group * estimator.max_contribution]], np.float64)
            return float(estimator.tolerance(hardest, target, mechanism)[0])
        return None

    def guessed(self, mechanism: NoiseMechanism) -> float:
        """The noise that it can bear, on a table of a nominal size where the config is silent."""
        overall, smallest = self.estimator.typical() * NOMINAL_ROWS, self.least_group(NOMINAL_ROWS)
        return self.settled(mechanism) or self.tolerance(overall, NOMINAL_ROWS, smallest, mechanism)

    def labels(self, cells: Sequence[int] | Ints | None = None) -> dict[str, np.ndarray]:
        """The `by` columns of these groups, or of all."""
        index = np.arange(self.cells) if cells is None else np.asarray(cells, np.int64)
        places = np.unravel_index(index, self.rows.shape) if self.rows.axes else ()
        return {
            x.heading or x.column: np.array(x.labels, dtype=object)[at]
            for x, at in zip(self.rows.axes, places, strict=True)
        }


def stated_target(settings: StatisticSettings) -> Target:
    if isinstance(settings.margin, str):
        return Target(float(settings.margin[:-1]) / 100, relative=True)
    return Target(settings.margin) if settings.margin else Target(OF_ITSELF, relative=True)
