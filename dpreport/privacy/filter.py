"""The only two ways to look at the data, each paid for in zCDP's ρ."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dpreport.model import Floats, Ints
from dpreport.privacy.noise import Noise

# Every scale is raised by this much, which outweighs any rounding in the sums of ρ.
_MARGIN = 1 + 1e-9


@dataclass(frozen=True)
class Measurement:
    """Noisy counts, and the variance of each."""

    counts: Floats
    variance: Floats

    def pooled(self, other: "Measurement") -> "Measurement":
        variance = 1 / (1 / self.variance + 1 / other.variance)
        counts = variance * (self.counts / self.variance + other.counts / other.variance)
        return Measurement(counts, variance)


@dataclass
class Filter:
    """`left` is the ρ still unspent, and `reach` the most rows that one person has.

    What to spend may depend on earlier noisy answers: Rényi divergences still add up to no more
    than a total that was fixed beforehand (Feldman and Zrnic 2021).
    """

    noise: Noise
    left: float
    reach: int = 1

    def scale(self, rho: float) -> float:
        return self.reach / math.sqrt(2 * rho) * _MARGIN

    def measure(self, counts: Ints, rho: float) -> Measurement:
        """Each row must fall in at most one of the counts: a person then moves them by `reach`."""
        scale = self._pay(rho)
        noisy = self.noise.discrete_gaussian(counts, scale).astype(np.float64)
        return Measurement(noisy, np.full(counts.shape, scale**2))

    def select(self, scores: Floats, rho: float) -> int:
        """Each row must move any score by at most 1.

        This is the exponential mechanism at ε = 2 reach / scale, which is ε² / 8-zCDP (Cesar and
        Rogers 2021).
        """
        return int(self.noise.noisy_max(scores[None], self._pay(rho))[0])

    def _pay(self, rho: float) -> float:
        if not 0 < rho <= self.left * (1 + 1e-12):
            raise RuntimeError(f"A look at the data would cost ρ = {rho}, with {self.left} left.")
        self.left -= rho
        return self.scale(rho)


def shared(rho: float, sizes: Sequence[int]) -> list[float]:
    """Parts of ρ for marginals of these sizes. The power 2/3 makes their total L1 noise least."""
    weights = [size ** (2 / 3) for size in sizes]
    return [rho * x / sum(weights) for x in weights]
