"""What bounds and the cap on a person's rows cost, apart from noise. For the internal site only."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dpreport.model import Floats, Ints, significant
from dpreport.products.proposal import Bias
from dpreport.products.statistics.estimators import Ratio
from dpreport.products.statistics.needs import Truth
from dpreport.products.statistics.statistic import Statistic
from dpreport.schema.conditions import Condition
from dpreport.schema.queries import ClampedValue, Query
from dpreport.schema.table import Answers

# Bounds this many times as wide stand in for none.
_WIDER = 1_000
_ANY = 1e300


def unclamped(statistic: Statistic) -> list[Query]:
    return [replace(x, factors=tuple(map(_widened, x.factors))) for x in statistic.queries]


def _widened(factor: ClampedValue) -> ClampedValue:
    reach = _WIDER * max(-factor.low, factor.high)
    return factor if factor == factor.presence else replace(factor, low=-reach, high=reach)


def clamp_queries(statistic: Statistic, column: str) -> list[Query]:
    """The rows that have a value in one of its columns of numbers, and those within its bounds."""
    x = next(x for x in (*statistic.rows.factors, statistic.of) if x and x.column == column)
    where = statistic.rows.where
    spans = ((-_ANY, _ANY), (x.low, x.high))
    return [Query(where=(*where, Condition(column, x.type, (span,)))) for span in spans]


def clamped_share(statistic: Statistic, column: str, answers: Answers) -> float:
    values, within = (int(answers(x).sum()) for x in clamp_queries(statistic, column))
    return (values - within) / max(values, 1)


def exact(statistic: Statistic, queries: Sequence[Query], answers: Answers) -> Floats:
    """Each group's figure from these versions of its queries, and then that of all together."""
    totals: list[Ints] = [answers(x).reshape(statistic.cells, -1) for x in queries]
    totals = [np.vstack([x, x.sum(axis=0)]) for x in totals]
    estimator = statistic.estimator
    if isinstance(estimator, Ratio) and statistic.of:
        # Its own way would hold the mean within the bounds.
        return np.ravel(totals[0] * statistic.of.step / np.maximum(totals[1], 1)).astype(float)
    return estimator.values(estimator.parts(totals).astype(np.float64))


def bias(truth: Truth, found: Floats, wanted: Floats) -> Bias:
    """The bias of figures as `exact` gives them, in the groups that the target covers."""
    allowed = truth.target.at(wanted[:-1])
    judged = truth.covered & (allowed > 0)
    worst = np.max(np.abs(found - wanted)[:-1][judged] / allowed[judged], initial=0)
    overall = (found[-1] - wanted[-1]) / abs(wanted[-1]) if wanted[-1] else 0
    # Two digits say how much, and only roughly what any one outlier holds.
    overall, worst = significant([overall, worst], 2).tolist()
    return Bias(overall=overall, worst=worst)
