"""The two kinds of noise, each with its own sensitivity, budget and margins.

A budget is ε for Laplace noise and 2ρ for Gaussian noise. Either way budgets add up, and a
measurement's scale is its sensitivity over the `power`th root of its budget.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import ndtri

from dpreport.model import Floats, Ints
from dpreport.privacy.loss import PrivacyLoss, epsilon_of
from dpreport.privacy.noise import Noise

# Whole-number noise is drawn on a grid this much finer than its scale. Its margins are then those
# of the continuous law, and an interval covers as often as it says and no more.
FINE = 1_000
# Rounding in a split of the budget stays far below this, which goes towards more noise.
_SLACK = 1e-9
# The samplers work in 64 bits. Values within _ROOM leave them 128 times the _WIDEST scale to spare.
_ROOM, _WIDEST = 2**62, 2**55
# The midpoint rule for a characteristic function, in units of one over the standard deviation.
_STEP = 0.1
_FREQUENCIES = (np.arange(2_000) + 0.5) * _STEP


@dataclass(frozen=True)
class Sensitivity:
    """The most that one person can move a measurement: in all (L1), and as a length (L2)."""

    l1: float
    l2: float


@dataclass(frozen=True)
class NoiseMechanism(ABC):
    confidence: float

    name: ClassVar[str]
    power: ClassVar[int]
    # Of one draw at scale 1.
    variance: ClassVar[float]

    @abstractmethod
    def norm(self, sensitivity: Sensitivity) -> float: ...

    @abstractmethod
    def price(self, epsilon: float) -> PrivacyLoss:
        """The largest cost of this kind that can be stated as this ε."""

    @abstractmethod
    def budget_of(self, cost: PrivacyLoss) -> float: ...

    @abstractmethod
    def epsilon(self, budget: float) -> float: ...

    @abstractmethod
    def margin(self, scales: ArrayLike, copies: ArrayLike = 1) -> float:
        """What a sum of independent draws stays within, with so many copies of each scale."""

    @abstractmethod
    def _draw(self, noise: Noise, values: Ints, scale: float) -> Ints: ...

    @cached_property
    def unit(self) -> float:
        """The margin of one draw at scale 1."""
        return self.margin(1)

    def budget(self, epsilon: float) -> float:
        return self.budget_of(self.price(epsilon))

    def scale(self, sensitivity: Sensitivity, budget: float) -> float:
        return float(self.norm(sensitivity) / budget ** (1 / self.power) * (1 + _SLACK))

    def needs(self, sensitivity: Sensitivity, margin: float) -> float:
        """The budget at which one draw has this margin."""
        return (self.norm(sensitivity) * self.unit / margin) ** self.power

    def trial(self, like: Floats) -> Floats:
        """Draws with a margin of 1, the same each time. They are for forecasts alone."""
        rng = np.random.default_rng(0)
        return (rng.laplace if self.power == 1 else rng.normal)(size=like.shape) / self.unit

    def measure(self, noise: Noise, values: Ints, scale: float) -> Floats:
        """The values with noise of this scale, however far either goes beyond 64 bits."""
        whole, fine, coarse = np.ravel(values), math.ceil(FINE / scale), math.ceil(scale / _WIDEST)
        if max(-int(whole.min(initial=0)), int(whole.max(initial=0))) * fine >= _ROOM:
            whole = whole.astype(object)
        if coarse > 1:
            # Rounding at random to a coarser grid costs far less than the scale gains here.
            whole = (whole.astype(object) + noise.integers(coarse, whole.size)) // coarse
            scale *= (1 + 1 / FINE) / coarse
        whole = whole * fine
        # Noise is added, so what does not fit the sampler can be added afterwards, to the same end.
        held = np.clip(whole, -_ROOM, _ROOM)
        noisy = whole - held + self._draw(noise, held.astype(np.int64), scale * fine)
        return np.reshape(noisy.astype(np.float64) * coarse / fine, np.shape(values))


@dataclass(frozen=True)
class LaplaceMechanism(NoiseMechanism):
    name = "geometric"
    power = 1
    variance = 2

    def norm(self, sensitivity: Sensitivity) -> float:
        return sensitivity.l1

    def price(self, epsilon: float) -> PrivacyLoss:
        return PrivacyLoss.pure(epsilon)

    def budget_of(self, cost: PrivacyLoss) -> float:
        return cost.epsilon or 0

    def epsilon(self, budget: float) -> float:
        return budget

    def margin(self, scales: ArrayLike, copies: ArrayLike = 1) -> float:
        """By inverting the characteristic function, ∏ (1 + b²t²)^−copies.

        >>> round(LaplaceMechanism(0.95).margin(1), 3), round(math.log(20), 3)
        (2.996, 2.996)
        """
        squares, counts = np.broadcast_arrays(np.atleast_1d(np.square(scales)), copies)
        deviation = math.sqrt(2 * squares @ counts)
        logs = np.log1p(np.outer(_FREQUENCIES**2, squares / deviation**2)) @ counts
        weights = np.exp(-logs) / _FREQUENCIES * 2 * _STEP / math.pi
        within = brentq(lambda x: np.sin(x * _FREQUENCIES) @ weights - self.confidence, 0.1, 8)
        return float(within * deviation)

    def _draw(self, noise: Noise, values: Ints, scale: float) -> Ints:
        return noise.geometric(values, scale)


@dataclass(frozen=True)
class GaussianMechanism(NoiseMechanism):
    delta: float

    name = "gaussian"
    power = 2
    variance = 1

    def norm(self, sensitivity: Sensitivity) -> float:
        return sensitivity.l2

    def price(self, epsilon: float) -> PrivacyLoss:
        return PrivacyLoss.within(epsilon, self.delta)

    def budget_of(self, cost: PrivacyLoss) -> float:
        return 2 * cost.as_rho

    def epsilon(self, budget: float) -> float:
        return epsilon_of(budget / 2, self.delta) if math.isfinite(budget) else math.inf

    def margin(self, scales: ArrayLike, copies: ArrayLike = 1) -> float:
        deviation = math.sqrt(np.sum(np.square(scales) * np.asarray(copies)))
        return float(ndtri((1 + self.confidence) / 2) * deviation)

    def _draw(self, noise: Noise, values: Ints, scale: float) -> Ints:
        return noise.discrete_gaussian(values, scale)


@lru_cache(maxsize=64)
def blend_margins(law: NoiseMechanism) -> tuple[Floats, Floats]:
    """Weights p from 0 to 1, and the margin of (1 − p) X − p Y over that of one draw."""
    weights = np.linspace(0, 1, 21)
    return weights, np.array([law.margin([1 - p, p]) for p in weights]) / law.unit
