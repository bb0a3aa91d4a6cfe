"""Privacy budgets, how they are split, and how much noise each one calls for."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import ClassVar, Self

from dpreport.privacy.loss import PrivacyLoss

# A scale that takes several roundings to work out is raised by this factor, which outweighs them.
ROUNDED_UP = 1 + 1e-9


@dataclass(frozen=True)
class Sensitivity:
    """The most that one person can move a measurement: in all (L1), and as a length (L2)."""

    l1: float
    l2: float

    @classmethod
    def in_one_cell(cls, most: float) -> Self:
        """The sensitivity where a person's whole contribution may fall in one cell."""
        return cls(most, most)


@dataclass(frozen=True)
class PrivacyBudget(ABC):
    """An amount of ε or of ρ, and any `delta` that is set aside for partition selection.

    An ε that is spent in parts comes to less ρ than ε² / 2. Where a loss says so, `rho` holds too.

    >>> (EpsilonBudget(1) / 4).scale(Sensitivity.in_one_cell(3))
    12.0
    >>> [round(x.amount, 9) for x in RhoBudget(2).split([1, 3])]
    [0.5, 1.5]
    """

    amount: float
    delta: float = 0
    rho: float | None = None

    # The scale of the noise falls as this root of the amount.
    power: ClassVar[int]
    # Of one draw at scale 1. Noise in whole numbers has slightly less.
    variance: ClassVar[float]

    @staticmethod
    def of(loss: PrivacyLoss) -> "PrivacyBudget":
        """The budget that a stated loss allows. It is endless where nothing is promised."""
        if loss.kind == "concentrated":
            return RhoBudget(loss.as_rho)
        epsilon = math.inf if loss.epsilon is None else loss.epsilon
        return EpsilonBudget(epsilon, loss.delta, loss.rho)

    @abstractmethod
    def scale(self, sensitivity: Sensitivity) -> float:
        """The scale of the noise that spends exactly this, rounded up."""

    def split(self, weights: Sequence[float]) -> list[Self]:
        """Parts in proportion to the weights. A filter takes any rounding out of the last."""
        total = sum(weights)
        return [self * weight / total for weight in weights]

    def __mul__(self, share: float) -> Self:
        return type(self)(self.amount * share, self.delta * share)

    def __truediv__(self, parts: float) -> Self:
        return type(self)(self.amount / parts, self.delta / parts)

    def __sub__(self, other: "PrivacyBudget") -> Self:
        rest = self._less(self.amount_for(other))
        return type(self)(max(rest, 0), max(self.delta - other.delta, 0))

    def _less(self, paid: float) -> float:
        return self.amount - paid

    def amount_for(self, other: "PrivacyBudget") -> float:
        """What another budget comes to in this one's unit. Pure ε-DP is ε² / 2-zCDP."""
        if other.power > self.power:
            raise TypeError("No pure ε pays for Gaussian noise.")
        return other.amount if other.power == self.power else other.rho or other.amount**2 / 2


class EpsilonBudget(PrivacyBudget):
    """The ε of differential privacy. It pays for Laplace noise of scale Δ₁ / ε."""

    power = 1
    variance = 2

    def scale(self, sensitivity: Sensitivity) -> float:
        scale = sensitivity.l1 / self.amount
        enough = Fraction(scale) * Fraction(self.amount) >= sensitivity.l1
        return scale if enough else math.nextafter(scale, math.inf)

    def _less(self, paid: float) -> float:
        """The difference rounded down, since these scales have nothing to spare."""
        if self.amount == math.inf:
            return self.amount
        rest = self.amount - paid
        return rest if math.fsum((self.amount, -paid, -rest)) >= 0 else math.nextafter(rest, 0)


class RhoBudget(PrivacyBudget):
    """The ρ of zCDP (Bun and Steinke 2016). It pays for Gaussian noise of scale Δ₂ / √(2ρ)."""

    power = 2
    variance = 1

    def scale(self, sensitivity: Sensitivity) -> float:
        return sensitivity.l2 / math.sqrt(2 * self.amount) * ROUNDED_UP
