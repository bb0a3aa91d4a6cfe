"""Mechanisms that add noise to a number: to a count, or to one record's value."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import lru_cache
from typing import ClassVar

import numpy as np
from scipy.optimize import brentq
from scipy.special import log_ndtr, ndtr, ndtri

from dpreport.model import Floats, Ints
from dpreport.privacy.budget import EpsilonBudget, PrivacyBudget, RhoBudget, Sensitivity
from dpreport.privacy.loss import PrivacyLoss
from dpreport.privacy.noise import Noise


class Additive(ABC):
    """Symmetric noise. Unless a subclass says otherwise, it is pure ε-DP at scale Δ / ε."""

    name: ClassVar[str]
    summary: ClassVar[str]
    paid_in: ClassVar[type[PrivacyBudget]] = EpsilonBudget
    whole: ClassVar[bool] = False
    uses_delta: ClassVar[bool] = False

    def scale(self, *, epsilon: float, sensitivity: float, delta: float = 0) -> float:
        """The scale of the noise for this nominal ε, rounded up."""
        return EpsilonBudget(epsilon).scale(Sensitivity.in_one_cell(sensitivity))

    def cost(self, *, epsilon: float, delta: float = 0) -> PrivacyLoss:
        """The privacy loss at that scale, where a person moves the input by the sensitivity."""
        return PrivacyLoss.pure(epsilon)

    def margin(self, scale: float, confidence: float) -> float:
        """The size that the noise stays within, with at least this chance."""
        return float(self.quantile(np.asarray((1 + confidence) / 2), scale))

    def guarantee(self, *, scale: float, sensitivity: float, delta: float = 0) -> float:
        """The ε that this noise gives, where one person can move the input by `sensitivity`."""
        return sensitivity / scale

    @abstractmethod
    def below(self, x: Floats, scale: float) -> Floats:
        """P(noise < x)."""

    def at_most(self, x: Floats, scale: float) -> Floats:
        """P(noise ≤ x)."""
        return self.below(np.floor(x) + 1 if self.whole else x, scale)

    @abstractmethod
    def quantile(self, chance: Floats, scale: float) -> Floats:
        """The inverse of `at_most`."""

    @abstractmethod
    def perturb(self, values: Floats, scale: float, noise: Noise) -> Floats:
        """Each value with its own draw of noise."""

    def perturb_within(
        self,
        values: Floats,
        scale: float,
        bounds: tuple[float, float],
        noise: Noise,
        *,
        clamp: bool,
    ) -> Floats:
        """Keep results within the bounds, by clamping or else by drawing again.

        Redrawing costs no more than (hi − lo) / scale, because the ratio of densities peaks
        between the two bounds, which lose equal mass (Holohan et al. 2020).
        """
        noisy = self.perturb(values, scale, noise)
        if clamp:
            return np.clip(noisy, *bounds)
        outside = np.arange(len(values))
        while len(outside := outside[(noisy[outside] < bounds[0]) | (noisy[outside] > bounds[1])]):
            noisy[outside] = self.perturb(values[outside], scale, noise)
        return noisy


class Geometric(Additive):
    """Two-sided geometric noise, the Laplace mechanism on whole numbers.

    With α = exp(−1 / scale), P(z) ∝ α^|z|, and each tail is P(z ≥ k) = αᵏ / (1 + α).
    """

    name = "geometric"
    summary = "Adds whole-number noise; small changes are likelier than large ones."
    whole = True

    def below(self, x: Floats, scale: float) -> Floats:
        k = np.ceil(x)
        tail = np.exp(-np.where(k > 0, k, 1 - k) / scale) / (1 + math.exp(-1 / scale))
        return np.where(k > 0, 1 - tail, tail)

    def quantile(self, chance: Floats, scale: float) -> Floats:
        tail = np.minimum(chance, 1 - chance) * (1 + math.exp(-1 / scale))
        return np.asarray(np.copysign(np.floor(-scale * np.log(tail)), chance - 0.5))

    def perturb(self, values: Floats, scale: float, noise: Noise) -> Floats:
        return noise.geometric(values.round().astype(np.int64), scale).astype(np.float64)


class Laplace(Additive):
    """Laplace noise, with density ∝ exp(−|z| / scale)."""

    name = "laplace"
    summary = "Adds noise that can be any fraction; small changes are likelier than large ones."

    def below(self, x: Floats, scale: float) -> Floats:
        tail = np.exp(-np.abs(x) / scale) / 2
        return np.where(x < 0, tail, 1 - tail)

    def quantile(self, chance: Floats, scale: float) -> Floats:
        return np.asarray(np.copysign(scale * np.log(1 - np.abs(2 * chance - 1)), chance - 0.5))

    def perturb(self, values: Floats, scale: float, noise: Noise) -> Floats:
        return noise.laplace(values, scale)


def least_delta(epsilon: float, sigma: float) -> float:
    """The exact δ of noise with deviation `sigma`, at L2 sensitivity 1."""
    near, far = 1 / (2 * sigma) - epsilon * sigma, -1 / (2 * sigma) - epsilon * sigma
    return float(ndtr(near)) - math.exp(min(epsilon + float(log_ndtr(far)), 0))


def _least(delta_at: Callable[[float], float], delta: float) -> float:
    """The least argument at which a falling δ is small enough, rounded to the safe side."""
    if delta_at(math.exp(-30)) <= delta:
        return math.exp(-30)
    root = brentq(lambda x: delta_at(math.exp(x)) - delta, -30, 90, xtol=1e-13)
    return math.exp(root + 1e-12)


@lru_cache(maxsize=1 << 15)
def _sigma(epsilon: float, delta: float) -> float:
    return _least(lambda sigma: least_delta(epsilon, sigma), delta)


@lru_cache(maxsize=1 << 15)
def _epsilon(sigma: float, delta: float) -> float:
    return _least(lambda epsilon: least_delta(epsilon, sigma), delta)


class Gaussian(Additive):
    """Normal noise, calibrated by the analytic Gaussian bound (Balle and Wang 2018)."""

    name = "gaussian"
    summary = "Adds bell-shaped noise. Its promise can fail with a small chance, δ."
    paid_in = RhoBudget
    uses_delta = True

    def scale(self, *, epsilon: float, sensitivity: float, delta: float = 0) -> float:
        return sensitivity * _sigma(epsilon, delta)

    def cost(self, *, epsilon: float, delta: float = 0) -> PrivacyLoss:
        return PrivacyLoss(epsilon=epsilon, delta=delta, rho=1 / (2 * _sigma(epsilon, delta) ** 2))

    def guarantee(self, *, scale: float, sensitivity: float, delta: float = 0) -> float:
        return _epsilon(scale / sensitivity, delta)

    def below(self, x: Floats, scale: float) -> Floats:
        return np.asarray(ndtr(x / scale))

    def quantile(self, chance: Floats, scale: float) -> Floats:
        return np.asarray(scale * ndtri(chance))

    def perturb(self, values: Floats, scale: float, noise: Noise) -> Floats:
        return noise.gaussian(values, scale)


class DiscreteGaussian:
    """Gaussian noise in whole numbers, for counts that are paid for in ρ alone."""

    paid_in: ClassVar[type[PrivacyBudget]] = RhoBudget

    def perturb(self, values: Ints, scale: float, noise: Noise) -> Floats:
        return noise.discrete_gaussian(values, scale).astype(np.float64)


GEOMETRIC, DISCRETE_GAUSSIAN = Geometric(), DiscreteGaussian()
ADDITIVE: dict[str, Additive] = {x.name: x for x in (GEOMETRIC, Laplace(), Gaussian())}

# Redrawing out-of-range values is only known to be safe for the pure mechanisms.
ON_VALUES = {name: x for name, x in ADDITIVE.items() if not x.uses_delta}
