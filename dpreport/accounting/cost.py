"""What one release promises."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from dpreport.accounting.concentrated import delta_of, epsilon_of, rho_of
from dpreport.model import Model, Neighbours, round_up

Amount = Annotated[float, Field(ge=0, le=1e300)]
Chance = Annotated[float, Field(ge=0, le=1)]


class Cost(Model):
    """(ε, δ)-DP between `neighbours`, and also ρ-zCDP where `rho` is given.

    An `epsilon` of None is a release with no guarantee.

    >>> Cost.pure(0.5).kind, Cost.within(1, 1e-6).kind, Cost(epsilon=1, delta=1e-6).kind
    ('pure', 'concentrated', 'approximate')
    """

    epsilon: Amount | None
    delta: Chance = 0
    rho: Amount | None = None
    neighbours: Neighbours = "presence"

    @classmethod
    def pure(cls, epsilon: float | None, neighbours: Neighbours = "presence") -> "Cost":
        return cls(epsilon=epsilon, neighbours=neighbours)

    @classmethod
    def concentrated(cls, rho: float, delta: float) -> "Cost":
        """ρ-zCDP, stated as the ε that it gives at this δ."""
        return cls(epsilon=float(round_up(epsilon_of(rho, delta), 9)), delta=delta, rho=rho)

    @classmethod
    def within(cls, epsilon: float, delta: float) -> "Cost":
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

    def times(self, steps: int) -> "Cost":
        """Between tables that many steps apart: k ε, k² ρ, and δ (1 + e^ε + … + e^((k − 1) ε))."""
        if self.epsilon is None or steps == 1:
            return self
        epsilon, rho = steps * self.epsilon, self.rho and steps**2 * self.rho
        # The sum is at most k times its last term, and for two steps it is taken as it is.
        last = math.exp(min((steps - 1) * self.epsilon, 600))
        delta = min(self.delta * (1 + (steps - 1) * last), 1)
        if self.delta and rho:
            # No smaller than before, so that the δ shown is never one that nobody chose.
            delta = min(delta, max(delta_of(rho, epsilon), self.delta))
        return Cost(epsilon=epsilon, delta=delta, rho=rho, neighbours=self.neighbours)

    def for_values(self) -> "Cost":
        """Changing a person's values is a removal and then an addition."""
        if self.neighbours == "values":
            return self
        return self.times(2).replace(neighbours="values")


def together(parts: Sequence[Cost]) -> Cost:
    """The parts of one release, as one cost. Its Gaussian parts share one δ."""
    (neighbours,) = {x.neighbours for x in parts}
    if any(x.epsilon is None for x in parts):
        return Cost.pure(None, neighbours)
    gaussian = [x for x in parts if x.kind == "concentrated"]
    stated = [(x.epsilon or 0, x.delta) for x in parts if x.kind != "concentrated"]
    if gaussian:
        delta, epsilon = max(x.delta for x in gaussian), sum(x.epsilon or 0 for x in gaussian)
        if len(gaussian) > 1:
            epsilon = max(epsilon, epsilon_of(math.fsum(x.as_rho for x in gaussian), delta))
        stated.append((epsilon, delta))
    rho = math.fsum(x.as_rho for x in parts)
    return Cost(
        epsilon=float(round_up(math.fsum(x for x, _ in stated), 9)),
        delta=min(math.fsum(x for _, x in stated), 1),
        rho=rho if math.isfinite(rho) else None,
        neighbours=neighbours,
    )
