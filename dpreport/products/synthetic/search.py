"""The search for the least ε at which synthetic rows meet their target, from few fits."""

import math
from collections.abc import Callable, Mapping

from dpreport.limits import EPSILON_RANGE
from dpreport.model import round_up

# An ε is recommended once this many fresh runs all meet the target.
CONFIRMING = 2
# The search aims this far inside the target, since runs differ.
_AIM = 0.95

# The error of one more run at this ε, as a multiple of the target.
ErrorRatio = Callable[[float], float]


def crossing(ratios: Mapping[float, float]) -> float:
    """Where the curve first comes within the target, going by straight lines on log axes."""
    before = None
    for epsilon, ratio in sorted(ratios.items()):
        if ratio <= 1:
            if before is None or ratio > _AIM:
                return epsilon
            part = math.log(ratios[before] / _AIM) / math.log(ratios[before] / max(ratio, 1e-3))
            return float(before * (epsilon / before) ** part)
        before = epsilon
    return math.inf


def least_epsilon(
    ratio: ErrorRatio, known: Mapping[float, float], most: float, ceiling: float = math.inf
) -> float | None:
    """The least ε at which the target holds, from as few fits as will show it.

    It is None if `most` is not enough. `known` is the grid, which is extended as far as need be.
    No ε past the ceiling is given until a run at the ceiling has missed the target.
    """
    found = _least(ratio, known, most)
    return ceiling if (found or math.inf) > ceiling and _confirmed(ratio, ceiling) else found


def _confirmed(ratio: ErrorRatio, epsilon: float) -> bool:
    return all(ratio(epsilon) <= 1 for _ in range(CONFIRMING))


def _least(ratio: ErrorRatio, known: Mapping[float, float], most: float) -> float | None:
    ratios = dict(known)
    while ratios[low := min(ratios)] <= 1 and low / 5 >= 100 * EPSILON_RANGE[0]:
        lower = _tidy(low / (5 if ratios[low] > 0.5 else 25))
        ratios[lower] = ratio(lower)
    while min(ratios.values()) > 1 and (high := max(ratios)) < most:
        higher = min(_tidy(high * 3.3) if ratios[high] < 3 else most, most)
        ratios[higher] = ratio(higher)
    epsilon, top, rise = crossing(ratios), max(most, *ratios), 1.15
    while math.isfinite(epsilon):
        epsilon = min(_tidy(epsilon), top)
        if _confirmed(ratio, epsilon):
            return epsilon
        epsilon, rise = epsilon * rise if epsilon < top else math.inf, rise**1.5
    return None


def _tidy(epsilon: float) -> float:
    return float(round_up(epsilon, 2))
