"""A noisy first look, for a split that depends on how large the groups and their figures are."""

import math
from collections.abc import Sequence

import numpy as np

from dpreport.attributes.totals import Query
from dpreport.mechanisms.noise import Noise
from dpreport.model import Floats
from dpreport.ways.statistics.answers import Answers
from dpreport.ways.statistics.laws import Law, Sensitivity
from dpreport.ways.statistics.statistic import Statistic

# The look's part of the budget.
SHARE = 0.05


def looked_at(statistics: Sequence[Statistic], law: Law) -> list[Statistic]:
    """None where there is nothing to split, or where all targets are one multiple of a total."""
    first = statistics[0].rows
    alike = all(
        x.aims_at_average and not x.settings.needs and _same_rows(x.rows, first) for x in statistics
    )
    return [] if alike or not statistics[1:] else [x for x in statistics if not x.settled(law)]


def _same_rows(one: Query, other: Query) -> bool:
    return (one.where, one.factors) == (other.where, other.factors)


def look_queries(statistics: Sequence[Statistic]) -> list[Query]:
    return [x for statistic in statistics for x in (*statistic.queries, statistic.sizes)]


def look(
    statistics: Sequence[Statistic], answers: Answers, law: Law, budget: float, noise: Noise
) -> dict[str, float]:
    """The noise that each can bear, for exactly this budget."""
    return {
        x.name: _tolerance(x, answers, law, budget / len(statistics), noise) for x in statistics
    }


def _tolerance(
    statistic: Statistic, answers: Answers, law: Law, budget: float, noise: Noise
) -> float:
    """From the figure for all groups together, and the size of the smallest that is covered."""
    true = statistic.parts(answers).sum(axis=0)
    # A person's groups are added up here, so their L2 sensitivity is their L1.
    moved = Sensitivity(statistic.sensitivity.l1, statistic.sensitivity.l1)
    if statistic.aims_at_average:
        return statistic.tolerance(law.measure(noise, true, law.scale(moved, budget)), 1, 1, law)
    overall = law.measure(noise, true, law.scale(moved, budget / 2))
    scale = law.scale(statistic.size_sensitivity, budget / 2)
    sizes = law.measure(noise, answers(statistic.sizes).ravel(), scale)
    # Few empty groups reach this by chance.
    floor = scale * (law.power * math.log(50 * len(sizes))) ** (1 / law.power)
    rows = max(float(sizes.sum()), float(sizes[sizes > floor].sum()), 1)
    return statistic.tolerance(
        overall, rows, _smallest(sizes, statistic.least_group(rows), floor), law
    )


def _smallest(sizes: Floats, least: float, floor: float) -> float:
    seen = float(np.min(sizes[sizes >= max(least, floor)], initial=math.inf))
    # Where groups go down to the floor, they are taken to go on below it.
    return seen if 2 * floor <= seen < math.inf else least
