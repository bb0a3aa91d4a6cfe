"""Bias and noise against a statistic's bound, for the internal site's chart."""

from dataclasses import replace
from typing import Any

import numpy as np

from dpreport.model import Bools, significant
from dpreport.privacy.calibration import NoiseMechanism
from dpreport.privacy.contribution_bounding import Norm
from dpreport.products.statistics.bias import released, unscaled
from dpreport.products.statistics.bounding import norm_is_written
from dpreport.products.statistics.estimators import Sum
from dpreport.products.statistics.needs import Truth
from dpreport.products.statistics.quantiles import Quantile
from dpreport.products.statistics.result import Tradeoff
from dpreport.products.statistics.statistic import Number, Statistic

# The bounds that are tried, as multiples of the one in use.
_MULTIPLES = 2 ** (np.arange(-6, 7) / 2)
_MOST_CELLS = 100_000


def tradeoff(
    truth: Truth, noise: float, mechanism: NoiseMechanism, shown: Bools
) -> Tradeoff | None:
    """The trade-off in the groups that are `shown`, where the bound in use has this `noise`."""
    statistic, value = truth.statistic, truth.statistic.value
    if statistic.cells > _MOST_CELLS or not shown.any():
        return None
    about: dict[str, Any]
    if norm := statistic.norm:
        norms = dict.fromkeys(Norm.covering(norm.power, norm.most * x) for x in _MULTIPLES)
        tried = {x.most * statistic.step: _scaled(truth, x) for x in norms}
        chosen, fixed = norm.most * statistic.step, norm_is_written(statistic)
        about = {"counted": _counted(statistic), "power": norm.power}
    elif value and not isinstance(statistic.estimator, Quantile):
        tried = _clamped(statistic, value)
        truth.answers.fetch(query for x in tried.values() for query in x.queries)
        chosen, fixed = max(map(abs, value.domain.bounds)), value.source == "written"
        about = {"column": value.column}
    else:
        return None
    errors = np.array([_errors(x, truth, noise, mechanism, shown) for x in tried.values()])
    figures = {"bounds": list(tried), "bias": errors[:, 0], "noise": errors[:, 1], "chosen": chosen}
    about |= {name: significant(np.array(x), 3).tolist() for name, x in figures.items()}
    return Tradeoff(fixed=fixed, **about)


def _clamped(statistic: Statistic, value: Number) -> dict[float, Statistic]:
    """The statistic with other bounds on its values, by the size of the larger."""
    low, high = value.domain.bounds
    most, found = max(-low, high), {}
    for end in (np.ceil if value.domain.whole else np.array)(most * _MULTIPLES).tolist():
        ends = (max(low, -end), end) if high == most else (-end, min(high, end))
        if ends[1] - ends[0] > 1e-4 * end:
            found[end] = replace(statistic, value=value.within(*ends))
    return found or {most: statistic}


def _scaled(truth: Truth, norm: Norm) -> Statistic:
    """The statistic under another norm, if what that removes were measured exactly."""
    kept = replace(truth.statistic, norm=norm, removed=replace(truth.statistic.removed, share=0))
    if not isinstance(kept.estimator, Sum):
        return kept
    whole, left = (x(kept, truth.answers)[-1] for x in (unscaled, released))
    share = max(whole / left - 1, 0) if left else 0
    return replace(kept, removed=replace(kept.removed, share=share))


def _errors(
    statistic: Statistic, truth: Truth, noise: float, mechanism: NoiseMechanism, shown: Bools
) -> list[float]:
    parts = statistic.parts(truth.answers)[shown]
    noise *= mechanism.scale(statistic.sensitivity) / mechanism.scale(truth.statistic.sensitivity)
    margins = statistic.estimator.figures(parts, np.full(len(parts), noise), mechanism).margin
    bias = (released(statistic, truth.answers) - truth.whole)[:-1][shown]
    deviations = margins / mechanism.unit * mechanism.variance**0.5
    return [float(np.sqrt(np.mean(x**2))) for x in (bias, deviations)]


def _counted(statistic: Statistic) -> str:
    """What the totals that are bounded are totals of."""
    if statistic.by_people:
        return "groups"
    summed = statistic.value if isinstance(statistic.estimator, Sum) else None
    return " × ".join(x.column for x in (statistic.weight, summed) if x) or "rows"
