"""The pilot measurement, for a split that depends on the sizes of the groups and figures."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dpreport.model import Floats
from dpreport.privacy.budget import Sensitivity
from dpreport.privacy.calibration import NoiseMechanism
from dpreport.privacy.contribution_bounding import WHOLE, Norm
from dpreport.privacy.filter import Filter
from dpreport.products.statistics.estimators import Ratio
from dpreport.products.statistics.quantiles import Quantile
from dpreport.products.statistics.statistic import Statistic
from dpreport.products.statistics.variance import Variance
from dpreport.schema.queries import PersonQuery, Query
from dpreport.schema.table import Answers

# The pilot's part of the budget.
SHARE = 0.12
# A count with no margin needs only its total, and gets this much of what another statistic does.
_EASY = 0.1
# The part of a statistic's pilot that goes on its groups' sizes, where its parts do not tell them.
_SIZES = 0.4
# An empty group is taken for a full one in about one pilot of so many.
_MISTAKEN = 40
# However alike groups seem, each may differ from the average by about this part of it.
_ALIKE = 0.5
# A figure is clear of zero where it is so many deviations of the pilot's noise away from it.
_CLEAR = 2.5
# Among default targets more uneven than this, the finest may be unattainable and starve the rest.
_UNEVEN = 10


class Seen(NamedTuple):
    """A statistic's tolerance: for the groups whose figures are `clear` of zero, and with the
    `faint` ones too. A relative margin on a faint one is either very dear or not asked at all."""

    clear: float
    faint: float


def piloted(statistics: Sequence[Statistic], mechanism: NoiseMechanism) -> list[Statistic]:
    """The statistics whose tolerances the pilot must find.

    There are none with one statistic, or where all targets are like multiples of one total.
    """
    first, groups = statistics[0].rows, [x.regular for x in statistics]
    alike = max(groups) <= _UNEVEN * min(groups) and all(
        x.aims_at_average and _same_rows(x.rows, first) for x in statistics
    )
    if alike or len({x.name for x in statistics}) == 1:
        return []
    return [x for x in statistics if not x.settled(mechanism)]


def _same_rows(one: Query, other: Query) -> bool:
    return (one.where, one.factors) == (other.where, other.factors)


def pilot_queries(statistics: Sequence[Statistic]) -> list[Query]:
    """What the pilot asks of a table of one row a person, so that one scan can fetch it all."""
    return [y for x in statistics if not x.many for y in (*x.totalled, x.sizes)]


def measure(
    statistics: Sequence[Statistic], answers: Answers, mechanism: NoiseMechanism, filter: Filter
) -> dict[str, Seen]:
    """The pilot stage: the noise that each statistic can bear, for the filter's whole budget."""
    budgets = filter.budget.split([_EASY if x.aims_at_average else 1 for x in statistics])
    return {
        x.key: _NormPilot(x, answers, mechanism, filter.stage(budget)).tolerance()
        for x, budget in zip(statistics, budgets, strict=True)
    }


@dataclass(frozen=True)
class _NormPilot:
    statistic: Statistic
    answers: Answers
    mechanism: NoiseMechanism
    filter: Filter

    def tolerance(self) -> Seen:
        """The tolerance of the hardest group that the target seems to cover."""
        statistic, mechanism = self.statistic, self.mechanism
        if statistic.aims_at_average:
            average = statistic.tolerance(self._overall(1)[0][0], 1, 1, mechanism)
            return Seen(average, average)
        parts, scale, sizes, blur = self._measured()
        floor = blur * (mechanism.power * math.log(_MISTAKEN * len(sizes) / 2)) ** (
            1 / mechanism.power
        )
        rows = max(float(sizes[sizes > floor].sum()), float(sizes.sum()), 1)
        least, overall = statistic.least_group(rows), parts.sum(axis=0)
        covered = sizes >= max(least - blur, floor)
        found: list[float] = []
        faint: list[float] = []
        if not covered.any() or (floor > least and covered.sum() < statistic.regular):
            # Some that the target covers may be too small to see.
            found.append(statistic.tolerance(overall, rows, max(least, floor / 2), mechanism))
        if covered.any():
            sizes = np.maximum(sizes[covered], least)
            if isinstance(statistic.estimator, Quantile | Variance):
                found.append(statistic.tolerance(overall, rows, float(sizes.min()), mechanism))
            else:
                estimator, deviation = statistic.estimator, scale * math.sqrt(mechanism.variance)
                own = _shrunk(parts[covered], sizes, deviation)
                target = statistic.target(overall, own)
                faint.extend(estimator.rough_tolerance(own, target, mechanism))
                if target.relative:
                    # A figure that may be zero is taken to be like the whole table's.
                    unclear = estimator.near_zero(parts[covered], _CLEAR * deviation)
                    like = np.outer(sizes, overall / rows)
                    own[unclear] = np.maximum(np.abs(like), 2 * deviation)[unclear]
                found.extend(estimator.rough_tolerance(own, target, mechanism))
        return Seen(float(min(found)), float(min(found + faint)))

    def _measured(self) -> tuple[Floats, float, Floats, float]:
        """The parts and the groups' sizes, each with the scale of its noise."""
        statistic, estimator = self.statistic, self.statistic.estimator
        if (statistic.is_count or isinstance(estimator, Ratio)) and not statistic.rows.factors:
            # Each row adds the same to the sum of these parts.
            parts, scale = self._by_group(1)
            blur = scale * math.sqrt(estimator.width) / estimator.max_contribution
            return parts, scale, parts.sum(axis=1) / estimator.max_contribution, blur
        # A histogram or a variance for each group would be all noise.
        parts_of = self._overall if isinstance(estimator, Quantile | Variance) else self._by_group
        parts, scale = parts_of(1 - _SIZES)
        return parts, scale, *self._sizes()

    def _by_group(self, share: float, *, overall: bool = False) -> tuple[Floats, float]:
        budget = self.filter.budget * share
        return self.statistic.measure(
            self.answers, self.mechanism, self.filter, budget, overall=overall
        )

    def _overall(self, share: float) -> tuple[Floats, float]:
        return self._by_group(share, overall=True)

    def _sizes(self) -> tuple[Floats, float]:
        """The groups' sizes, to which a person with many rows adds 1 in all."""
        query, person = self.statistic.sizes, WHOLE if self.statistic.many else 1
        if self.statistic.many:
            true = self.answers.by_person(PersonQuery(query, query, 1)).scaled(Norm(1, 1))
        else:
            true = self.answers(query)
        moved, budget = Sensitivity.in_one_cell(person), self.filter.budget * _SIZES
        found = self.filter.measure(query, true.ravel(), self.mechanism, moved, budget)
        return found.counts / person, found.scale / person


def _shrunk(parts: Floats, sizes: Floats, deviation: float) -> Floats:
    """Each group is drawn towards the average row, as far as noise explains its distance from it.

    The least of many noisy figures would otherwise be far too low.
    """
    expected = np.outer(sizes, parts.sum(axis=0) / sizes.sum())
    spread = ((parts - expected) ** 2 - deviation**2).sum(axis=0) / (sizes**2).sum()
    own = np.outer(sizes**2, np.maximum(spread, 0)) + (_ALIKE * expected) ** 2
    found = expected + own / (own + deviation**2) * (parts - expected)
    # The pilot cannot tell a smaller figure from nothing, for which no budget would be enough.
    return np.asarray(np.maximum(np.abs(found), 2 * deviation))
