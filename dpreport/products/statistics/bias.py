"""What bounding and clamping cost, against the whole table. It is for the steward alone."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dpreport.errors import InputError
from dpreport.model import Bools, Floats, Ints, significant
from dpreport.products.proposal import Bias
from dpreport.products.statistics.figures import Figures, Target
from dpreport.products.statistics.quantiles import Quantile
from dpreport.products.statistics.ranges import ValueBins
from dpreport.products.statistics.statistic import Number, Statistic
from dpreport.schema.conditions import Condition
from dpreport.schema.queries import Query
from dpreport.schema.table import Answers
from dpreport.wording import number as worded

# An export is refused where more than this share of a table's figures would be off by so many times
# the larger of their margin and their target, or where any one would be off by so many times.
_MANY, _OFF, _FAR_OFF = 0.02, 1.5, 10
# Bounds that stand for none.
_ANY, _ANY_STEPS = 1e300, 2**62


def unclamped(statistic: Statistic, answers: Answers) -> Statistic:
    """The statistic with bounds that hold every value. A rank loses nothing to its bounds."""

    def widened(number: Number | None) -> Number | None:
        if number is None or (number is statistic.value and isinstance(estimator, Quantile)):
            return number
        low, high = number.domain.bounds
        least, most = ValueBins(number, statistic.where, statistic.many).extremes(answers)
        return number.within(min(low, least), max(high, most))

    estimator = statistic.estimator
    totals = statistic.totals and (-_ANY_STEPS, _ANY_STEPS)
    value, weight = widened(statistic.value), widened(statistic.weight)
    return replace(statistic, value=value, weight=weight, totals=totals)


def unscaled(statistic: Statistic, answers: Answers) -> Floats:
    """Each group's figure with no person scaled down, and then that of all groups together."""
    answers.fetch(statistic.queries)
    totals: list[Ints] = [
        answers(x) if isinstance(x, Query) else answers.by_person(x).scaled(None)
        for x in statistic.queries
    ]
    totals = [x.reshape(statistic.cells, -1) for x in totals]
    return statistic.estimator.exact([np.vstack([x, x.sum(axis=0)]) for x in totals])


def released(statistic: Statistic, answers: Answers) -> Floats:
    """The same figures as a release without noise would give them."""
    if not statistic.norm:
        return unscaled(statistic, answers)
    parts = statistic.parts(answers)
    return statistic.estimator.values(np.vstack([parts, parts.sum(axis=0)]))


def bias(found: Floats, wanted: Floats, target: Target, covered: Bools) -> Bias:
    """The bias of figures as `unscaled` gives them, in the groups that a target covers."""
    allowed = target.at(wanted[:-1])
    judged = covered & (allowed > 0)
    worst = np.max(np.abs(found - wanted)[:-1][judged] / allowed[judged], initial=0)
    overall = (found[-1] - wanted[-1]) / abs(wanted[-1]) if wanted[-1] else 0
    # Two digits say how much, and only roughly what any one outlier holds.
    overall, worst = significant(np.round([overall, worst], 5), 2).tolist()
    return Bias(overall=overall, worst=worst)


def clamp_queries(number: Number, where: Sequence[Condition]) -> list[Query]:
    """The rows that have a value in a column of numbers, and those within its bounds."""
    spans, kind = ((-_ANY, _ANY), number.domain.bounds), number.domain.type
    return [Query(where=(*where, Condition(number.column, kind, (x,)))) for x in spans]


def clamped_share(number: Number, where: Sequence[Condition], answers: Answers) -> float:
    values, within = (int(answers(x).sum()) for x in clamp_queries(number, where))
    return (values - within) / max(values, 1)


def too_far(off: Floats) -> bool:
    """Whether a table must be refused, if its figures miss by so many times their room."""
    return bool((off > _OFF).mean() > _MANY or off.max() > _FAR_OFF)


def check_bias(statistic: Statistic, usual: Figures, target: Target, answers: Answers) -> None:
    """Refuse a statistic whose `usual` figures are blank, or far from those of the whole table.

    No pilot can see a handful of people who are far beyond everyone else.
    """
    start = f"statistics.{statistic.name}: "
    if statistic.blank:
        raise InputError(
            f"{start}too few people are counted for this ε to find its bounds privately. Nothing "
            "was spent. Spend more, widen its `where`, or write `bounds` for its numbers and "
            "`max_total_per_person`."
        )
    whole = unscaled(unclamped(statistic, answers), answers)[:-1]
    room = np.maximum(usual.margin, target.at(usual.estimate))
    off = np.abs(usual.estimate - whole) / np.maximum(room, 1e-300)
    # A group with no rows has no mean to miss.
    off *= (whole != 0) | (statistic.estimator.sizes(statistic.parts(answers)) > 0)
    if not too_far(off):
        return
    worst = int(off.argmax())
    group = ", ".join(str(x[0]) for x in statistic.labels([worst]).values())
    raise InputError(
        f"{start}a few people lie so far beyond the rest that no interval can allow for them. "
        f"The figure{f' for {group}' if group else ''} would be about "
        f"{worded(usual.estimate[worst], 3)}, where the whole table gives "
        f"{worded(whole[worst], 3)}. Nothing was spent. Spend more, exclude those rows with "
        "`where`, write `bounds` or `max_total_per_person` that hold them, or add "
        "--allow-undeclared to publish the figures without them."
    )
