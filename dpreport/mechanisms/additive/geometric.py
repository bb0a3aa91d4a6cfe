"""Two-sided geometric noise, the Laplace mechanism on whole numbers: P(z) ∝ exp(−|z| / scale)."""

import math

import numpy as np

from dpreport.mechanisms.additive.base import Additive
from dpreport.mechanisms.noise import Noise
from dpreport.model import Floats


class Geometric(Additive):
    """With α = exp(−1 / scale), each tail is P(z ≥ k) = αᵏ / (1 + α)."""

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
