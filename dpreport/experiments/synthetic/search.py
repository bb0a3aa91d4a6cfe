"""The least ε at which a target holds, from as few fits as will show it."""

import math
from collections.abc import Callable, Mapping

from dpreport.limits import EPSILON_RANGE
from dpreport.model import round_up

# An ε is recommended once this many fresh runs all meet the target.
CONFIRMING = 2
# The search aims this far inside the target, since runs differ.
_AIM = 0.95

# The error of one more run at this ε, as a multiple of the target.
Strain = Callable[[float], float]


def crossing(strains: Mapping[float, float]) -> float:
    """Where the curve first comes within the target, going by straight lines on log axes."""
    before = None
    for epsilon, strain in sorted(strains.items()):
        if strain <= 1:
            if before is None or strain > _AIM:
                return epsilon
            part = math.log(strains[before] / _AIM) / math.log(strains[before] / max(strain, 1e-3))
            return float(before * (epsilon / before) ** part)
        before = epsilon
    return math.inf


def least_epsilon(
    strain: Strain, known: Mapping[float, float], most: float, ceiling: float = math.inf
) -> float | None:
    """None if `most` is not enough. `known` is the grid, which is extended as far as need be.

    No ε past the ceiling is given until a run at the ceiling has missed the target.
    """
    found = _least(strain, known, most)
    if (found or math.inf) > ceiling and _confirmed(strain, ceiling):
        return ceiling
    return found


def _confirmed(strain: Strain, epsilon: float) -> bool:
    return all(strain(epsilon) <= 1 for _ in range(CONFIRMING))


def _least(strain: Strain, known: Mapping[float, float], most: float) -> float | None:
    strains = dict(known)
    while strains[low := min(strains)] <= 1 and low / 5 >= 100 * EPSILON_RANGE[0]:
        lower = _tidy(low / (5 if strains[low] > 0.5 else 25))
        strains[lower] = strain(lower)
    while min(strains.values()) > 1 and (high := max(strains)) < most:
        higher = min(_tidy(high * 3.3) if strains[high] < 3 else most, most)
        strains[higher] = strain(higher)
    epsilon, top, rise = crossing(strains), max(most, *strains), 1.15
    while math.isfinite(epsilon):
        epsilon = min(_tidy(epsilon), top)
        if _confirmed(strain, epsilon):
            return epsilon
        epsilon, rise = epsilon * rise if epsilon < top else math.inf, rise**1.5
    return None


def _tidy(epsilon: float) -> float:
    return float(round_up(epsilon, 2))
