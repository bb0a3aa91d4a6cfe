"""The privacy loss of one release, as ε and δ and as zCDP's ρ.

ρ becomes (ε, δ) by the bound of Canonne, Kamath and Steinke (2020), as in OpenDP. The bound holds
at every Rényi order α, so a search that misses the best one only loses a little.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Annotated, Literal

from pydantic import Field
from scipy.optimize import minimize_scalar

from dpreport.model import Model, Neighbours, round_up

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


Amount = Annotated[float, Field(ge=0, le=1e300)]
Chance = Annotated[float, Field(ge=0, le=1)]


class PrivacyLoss(Model):
    """(ε, δ)-DP between `neighbours`, and also ρ-zCDP where `rho` is given.

    An `epsilon` of None is a release with no guarantee.

    >>> PrivacyLoss.pure(0.5).kind, PrivacyLoss.within(1, 1e-6).kind
    ('pure', 'concentrated')
    >>> PrivacyLoss(epsilon=1, delta=1e-6).kind
    'approximate'
    """

    epsilon: Amount | None
    delta: Chance = 0
    rho: Amount | None = None
    neighbours: Neighbours = "presence"

    @classmethod
    def pure(cls, epsilon: float | None, neighbours: Neighbours = "presence") -> "PrivacyLoss":
        return cls(epsilon=epsilon, neighbours=neighbours)

    @classmethod
    def concentrated(cls, rho: float, delta: float) -> "PrivacyLoss":
        """ρ-zCDP, stated as the ε that it gives at this δ."""
        return cls(epsilon=float(round_up(epsilon_of(rho, delta), 9)), delta=delta, rho=rho)

    @classmethod
    def within(cls, epsilon: float, delta: float) -> "PrivacyLoss":
        """The most zCDP that can still be stated as this ε and δ."""
        return cls(epsilon=epsilon, delta=delta, rho=rho_of(epsilon, delta))

    @property
    def kind(self) -> Literal["pure", "concentrated", "approximate"]:
        if not self.delta:
            return "pure"
        return "approximate" if self.rho is None else "concentrated"

    @property
    def as_rho(self) -> float:
        """Pure ε-DP is ε² / 2-zCDP (Bun and Steinke 2016)."""
        if self.rho is not None:
            return self.rho
        return math.inf if self.delta or self.epsilon is None else self.epsilon**2 / 2

    def times(self, steps: int) -> "PrivacyLoss":
        """The loss over k steps (group privacy): k ε, k² ρ, δ (1 + e^ε + … + e^((k − 1) ε))."""
        if self.epsilon is None or steps == 1:
            return self
        epsilon, rho = steps * self.epsilon, self.rho and steps**2 * self.rho
        # The sum is at most k times its last term, and for two steps it is taken as it is.
        last = math.exp(min((steps - 1) * self.epsilon, 600))
        delta = min(self.delta * (1 + (steps - 1) * last), 1)
        if self.delta and rho:
            # No smaller than before, so that the δ shown is never one that nobody chose.
            delta = min(delta, max(delta_of(rho, epsilon), self.delta))
        return PrivacyLoss(epsilon=epsilon, delta=delta, rho=rho, neighbours=self.neighbours)

    def for_values(self) -> "PrivacyLoss":
        """The loss when a person's values change, which is a removal and then an addition."""
        if self.neighbours == "values":
            return self
        return self.times(2).replace(neighbours="values")


def together(parts: Sequence[PrivacyLoss]) -> PrivacyLoss:
    """The parts of one release, as one cost. Its Gaussian parts share one δ."""
    (neighbours,) = {x.neighbours for x in parts}
    if any(x.epsilon is None for x in parts):
        return PrivacyLoss.pure(None, neighbours)
    gaussian = [x for x in parts if x.kind == "concentrated"]
    stated = [(x.epsilon or 0, x.delta) for x in parts if x.kind != "concentrated"]
    if gaussian:
        delta, epsilon = max(x.delta for x in gaussian), sum(x.epsilon or 0 for x in gaussian)
        if len(gaussian) > 1:
            epsilon = max(epsilon, epsilon_of(math.fsum(x.as_rho for x in gaussian), delta))
        stated.append((epsilon, delta))
    rho = math.fsum(x.as_rho for x in parts)
    return PrivacyLoss(
        epsilon=float(round_up(math.fsum(x for x, _ in stated), 9)),
        delta=min(math.fsum(x for _, x in stated), 1),
        rho=rho if math.isfinite(rho) else None,
        neighbours=neighbours,
    )
