"""Where a mechanism gets its randomness."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from dpreport.model import Bools, Floats, Ints


class Noise(Protocol):
    """Mechanisms draw through this, so the same code runs in a simulation and in an export."""

    def geometric(self, values: Ints, scale: float) -> Ints:
        """Add to each value an integer z, with P(z) ∝ exp(−|z| / scale)."""

    def laplace(self, values: Floats, scale: float) -> Floats:
        """Add Laplace noise to each value."""

    def gaussian(self, values: Floats, scale: float) -> Floats:
        """Add normal noise of this standard deviation to each value."""

    def discrete_gaussian(self, values: Ints, scale: float) -> Ints:
        """Add an integer z, with P(z) ∝ exp(−z² / (2 scale²)): ρ = Δ₂² / (2 scale²)."""

    def bernoulli(self, probability: float, size: int) -> Bools:
        """True with this probability, which may be rounded up but never down."""

    def integers(self, high: int, size: int) -> Ints:
        """Uniform on 0 to high − 1."""

    def noisy_max(self, scores: Floats, scale: float) -> Ints:
        """The exponential mechanism on each row: a column, with chance ∝ exp(score / scale)."""

    def permutation(self, size: int) -> Ints:
        """0 to size − 1, with every order equally likely."""


@dataclass(frozen=True)
class SimulatedNoise:
    """Seeded and fast. Never for release: floating-point noise can reveal what it was added to."""

    rng: np.random.Generator

    def geometric(self, values: Ints, scale: float) -> Ints:
        up, down = np.floor(self.rng.exponential(scale, (2, *values.shape))).astype(np.int64)
        return np.asarray(values + up - down)

    def laplace(self, values: Floats, scale: float) -> Floats:
        return self.rng.laplace(values, scale)

    def gaussian(self, values: Floats, scale: float) -> Floats:
        return self.rng.normal(values, scale)

    def discrete_gaussian(self, values: Ints, scale: float) -> Ints:
        """By rejection from geometric noise (Canonne, Kamath and Steinke 2020, Algorithm 3)."""
        wide = math.floor(scale) + 1
        noise, waiting = np.zeros(values.size, np.int64), np.arange(values.size)
        while len(waiting):
            noise[waiting] = drawn = self.geometric(np.zeros(len(waiting), np.int64), wide)
            cost = (np.abs(drawn) - scale**2 / wide) ** 2 / (2 * scale**2)
            waiting = waiting[self.rng.exponential(size=len(waiting)) < cost]
        return np.asarray(values + noise.reshape(values.shape))

    def bernoulli(self, probability: float, size: int) -> Bools:
        return self.rng.random(size) < probability

    def integers(self, high: int, size: int) -> Ints:
        return self.rng.integers(high, size=size)

    def noisy_max(self, scores: Floats, scale: float) -> Ints:
        return np.asarray(self.rng.gumbel(scores, scale).argmax(axis=-1))

    def permutation(self, size: int) -> Ints:
        return self.rng.permutation(size)


class NoNoise(SimulatedNoise):
    """Adds nothing to whole numbers, so that a plan's pilots take their usual course."""

    def __init__(self) -> None:
        super().__init__(np.random.default_rng(0))

    def geometric(self, values: Ints, scale: float) -> Ints:
        return values

    def discrete_gaussian(self, values: Ints, scale: float) -> Ints:
        return values
