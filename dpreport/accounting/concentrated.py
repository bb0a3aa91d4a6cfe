"""Between zCDP's ρ and (ε, δ), by the bound of Canonne, Kamath and Steinke (2020), as in OpenDP.

The bound holds at every Rényi order α, so a search that misses the best one only loses a little.
"""

import math
from collections.abc import Callable
from functools import lru_cache

from scipy.optimize import minimize_scalar

# Rounding errors stay far below this, and it always goes towards the weaker promise.
_SLACK = 1e-12


def _best_excess(bound: Callable[[float], float]) -> float:
    """The α − 1 at which a bound is least, over every α above 1. `bound` is given α − 1."""
    best = minimize_scalar(lambda x: bound(math.exp(x)), bounds=(-20, 40), method="bounded")
    return math.exp(best.x)


def _least(bound: Callable[[float], float]) -> float:
    return bound(_best_excess(bound))


def _gap(excess: float, delta: float) -> float:
    """What ε must add to the Rényi divergence of order 1 + `excess`."""
    return -(math.log(delta) + math.log1p(excess)) / excess - math.log1p(1 / excess)


@lru_cache(maxsize=1 << 12)
def epsilon_of(rho: float, delta: float) -> float:
    """The least ε that ρ gives at this δ.

    >>> round(epsilon_of(0.02435, 1e-6), 3)
    1.0
    """
    return max(_least(lambda x: (1 + x) * rho + _gap(x, delta)), 0) * (1 + _SLACK)


def epsilon_at(order: float, divergence: float, delta: float) -> float:
    """The ε that a Rényi divergence of this order gives at this δ."""
    return divergence + _gap(order - 1, delta)


@lru_cache(maxsize=1 << 12)
def best_order(epsilon: float, delta: float) -> float:
    """The Rényi order at which (ε, δ) allows the most ρ."""
    # The ratio is nearly flat at high orders, which the arcsine stretches out for the search.
    return 1 + _best_excess(lambda x: math.asinh(1e30 * (_gap(x, delta) - epsilon) / (1 + x)))


def rho_of(epsilon: float, delta: float) -> float:
    """The most ρ that (ε, δ) allows."""
    order = best_order(epsilon, delta)
    return (epsilon - _gap(order - 1, delta)) / order * (1 - 1e3 * _SLACK)


def delta_of(rho: float, epsilon: float) -> float:
    log = _least(lambda x: x * ((1 + x) * rho - epsilon - math.log1p(1 / x)) - math.log1p(x))
    return min(math.exp(min(log, 0)) * (1 + _SLACK), 1)
