"""Mechanisms that add noise to a number: to a count, or to one record's value."""

import math
from abc import ABC, abstractmethod
from fractions import Fraction
from typing import ClassVar, Literal

import numpy as np

from dpreport.accounting import Cost
from dpreport.mechanisms.noise import Noise
from dpreport.model import Floats


class Additive(ABC):
    """Symmetric noise. Unless a subclass says otherwise, it is pure ε-DP at scale Δ / ε."""

    name: ClassVar[str]
    summary: ClassVar[str]
    norm: ClassVar[Literal[1, 2]] = 1
    whole: ClassVar[bool] = False
    uses_delta: ClassVar[bool] = False

    def scale(self, *, epsilon: float, sensitivity: float, delta: float = 0) -> float:
        """The noise that the knob asks for, rounded up. `sensitivity` is in the norm `norm`."""
        scale = sensitivity / epsilon
        enough = Fraction(scale) * Fraction(epsilon) >= sensitivity
        return scale if enough else math.nextafter(scale, math.inf)

    def cost(self, *, epsilon: float, delta: float = 0) -> Cost:
        """Of noise at that scale, where adding a person moves the input by the sensitivity."""
        return Cost.pure(epsilon)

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
