"""Laplace noise: density ∝ exp(−|z| / scale)."""

import numpy as np

from dpreport.mechanisms.additive.base import Additive
from dpreport.mechanisms.noise import Noise
from dpreport.model import Floats


class Laplace(Additive):
    name = "laplace"
    summary = "Adds noise that can be any fraction; small changes are likelier than large ones."

    def below(self, x: Floats, scale: float) -> Floats:
        tail = np.exp(-np.abs(x) / scale) / 2
        return np.where(x < 0, tail, 1 - tail)

    def quantile(self, chance: Floats, scale: float) -> Floats:
        return np.asarray(np.copysign(scale * np.log(1 - np.abs(2 * chance - 1)), chance - 0.5))

    def perturb(self, values: Floats, scale: float, noise: Noise) -> Floats:
        return noise.laplace(values, scale)
