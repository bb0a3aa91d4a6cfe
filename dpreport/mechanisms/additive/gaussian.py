"""Normal noise, calibrated by the analytic Gaussian bound (Balle and Wang 2018)."""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy.optimize import brentq
from scipy.special import log_ndtr, ndtr, ndtri

from dpreport.accounting import Cost
from dpreport.mechanisms.additive.base import Additive
from dpreport.mechanisms.noise import Noise
from dpreport.model import Floats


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
    name = "gaussian"
    summary = "Adds bell-shaped noise. Its promise can fail with a small chance, δ."
    norm = 2
    uses_delta = True

    def scale(self, *, epsilon: float, sensitivity: float, delta: float = 0) -> float:
        return sensitivity * _sigma(epsilon, delta)

    def cost(self, *, epsilon: float, delta: float = 0) -> Cost:
        return Cost(epsilon=epsilon, delta=delta, rho=1 / (2 * _sigma(epsilon, delta) ** 2))

    def guarantee(self, *, scale: float, sensitivity: float, delta: float = 0) -> float:
        return _epsilon(scale / sensitivity, delta)

    def below(self, x: Floats, scale: float) -> Floats:
        return np.asarray(ndtr(x / scale))

    def quantile(self, chance: Floats, scale: float) -> Floats:
        return np.asarray(scale * ndtri(chance))

    def perturb(self, values: Floats, scale: float, noise: Noise) -> Floats:
        return noise.gaussian(values, scale)
