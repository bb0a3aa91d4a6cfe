"""The noise mechanisms of statistics, and the margins of sums of their draws."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import ndtri

from dpreport.model import Floats, Ints
from dpreport.privacy.budget import ROUNDED_UP, EpsilonBudget, PrivacyBudget, RhoBudget, Sensitivity
from dpreport.privacy.loss import PrivacyLoss, epsilon_of
from dpreport.privacy.noise import Noise

# Whole-number noise is drawn on a grid this much finer than its scale. Its margins are then those
# of the continuous distribution, and an interval covers as often as it says and no more.
FINE = 1_000
# The samplers work in 64 bits. Values within _ROOM leave them 128 times the _WIDEST scale to spare.
_ROOM, _WIDEST = 2**62, 2**55
# The midpoint rule for a characteristic function, in units of one over the standard deviation.
_STEP = 0.1
_FREQUENCIES = (np.arange(2_000) + 0.5) * _STEP


@dataclass(frozen=True)
class NoiseMechanism(ABC):
    """Laplace or Gaussian noise on totals. A `budget` here is an amount of its own ε or ρ.

    `selection` is the δ that its plans set aside for thresholds on undeclared labels.
    """

    confidence: float
    selection: float = field(default=0, kw_only=True)

    name: ClassVar[str]
    paid_in: ClassVar[type[PrivacyBudget]]

    @abstractmethod
    def noise_loss(self, epsilon: float) -> PrivacyLoss:
        """The largest privacy loss of this kind that can be stated as this ε."""

    def loss(self, epsilon: float) -> PrivacyLoss:
        """That loss with any thresholds, whose δ is added and which leave no ρ to state."""
        own = self.noise_loss(epsilon)
        return (
            PrivacyLoss(epsilon=epsilon, delta=own.delta + self.selection)
            if self.selection
            else own
        )

    def allowance(self, epsilon: float) -> PrivacyBudget:
        """What a plan may spend for this ε."""
        return self.paid_in(self.budget(epsilon), self.selection)

    @abstractmethod
    def epsilon(self, budget: float) -> float:
        """The ε that a budget is stated as."""

    @abstractmethod
    def margin(self, scales: ArrayLike, copies: ArrayLike = 1) -> float:
        """What a sum of independent draws stays within, with so many copies of each scale."""

    @property
    def power(self) -> int:
        return self.paid_in.power

    @property
    def variance(self) -> float:
        return self.paid_in.variance

    @cached_property
    def unit(self) -> float:
        """The margin of one draw at scale 1."""
        return self.margin(1)

    def budget(self, epsilon: float) -> float:
        return PrivacyBudget.of(self.noise_loss(epsilon)).amount

    def scale(self, sensitivity: Sensitivity) -> float:
        """The scale of the noise at a budget of 1."""
        return self.paid_in(1).scale(sensitivity)

    def needs(self, sensitivity: Sensitivity, margin: float) -> float:
        """The budget at which one draw has this margin."""
        return (self.scale(sensitivity) * self.unit / margin) ** self.power

    def trial(self, like: Floats) -> Floats:
        """Draws with a margin of 1, the same each time. They are for forecasts alone."""
        rng = np.random.default_rng(0)
        return (rng.laplace if self.power == 1 else rng.normal)(size=like.shape) / self.unit

    def perturb(self, values: Ints, scale: float, noise: Noise) -> Floats:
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
        draw = noise.geometric if self.power == 1 else noise.discrete_gaussian
        noisy = whole - held + draw(held.astype(np.int64), scale * fine * ROUNDED_UP)
        return np.reshape(noisy.astype(np.float64) * coarse / fine, np.shape(values))


@dataclass(frozen=True)
class LaplaceMechanism(NoiseMechanism):
    name = "geometric"
    paid_in = EpsilonBudget

    def noise_loss(self, epsilon: float) -> PrivacyLoss:
        return PrivacyLoss.pure(epsilon)

    def epsilon(self, budget: float) -> float:
        return budget

    def margin(self, scales: ArrayLike, copies: ArrayLike = 1) -> float:
        """The margin, by inverting the characteristic function, ∏ (1 + b²t²)^−copies.

        >>> round(LaplaceMechanism(0.95).margin(1), 3), round(math.log(20), 3)
        (2.996, 2.996)
        """
        squares, counts = np.broadcast_arrays(np.atleast_1d(np.square(scales)), copies)
        deviation = math.sqrt(2 * squares @ counts)
        logs = np.log1p(np.outer(_FREQUENCIES**2, squares / deviation**2)) @ counts
        weights = np.exp(-logs) / _FREQUENCIES * 2 * _STEP / math.pi
        within = brentq(lambda x: np.sin(x * _FREQUENCIES) @ weights - self.confidence, 0.1, 8)
        return float(within * deviation)


@dataclass(frozen=True)
class GaussianMechanism(NoiseMechanism):
    delta: float

    name = "gaussian"
    paid_in = RhoBudget

    def noise_loss(self, epsilon: float) -> PrivacyLoss:
        return PrivacyLoss.within(epsilon, self.delta)

    def epsilon(self, budget: float) -> float:
        return epsilon_of(budget, self.delta) if math.isfinite(budget) else math.inf

    def margin(self, scales: ArrayLike, copies: ArrayLike = 1) -> float:
        deviation = math.sqrt(np.sum(np.square(scales) * np.asarray(copies)))
        return float(ndtri((1 + self.confidence) / 2) * deviation)


@lru_cache(maxsize=64)
def blend_margins(mechanism: NoiseMechanism) -> tuple[Floats, Floats]:
    """Weights p from 0 to 1, and the margin of (1 − p) X − p Y over that of one draw."""
    weights = np.linspace(0, 1, 21)
    return weights, np.array([mechanism.margin([1 - p, p]) for p in weights]) / mechanism.unit
