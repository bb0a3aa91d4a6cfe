"""The privacy filter: the one way from exact figures to noisy ones."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from dpreport.model import Floats, Ints
from dpreport.privacy.budget import PrivacyBudget, RhoBudget, Sensitivity
from dpreport.privacy.noise import Noise
from dpreport.privacy.partition_selection import Threshold

# A request may pass what is left by this part of the whole, as rounding does. It gets what is left.
_RESIDUE = 1e-9


class Sampler(Protocol):
    """A mechanism that adds noise of a given scale, and the kind of budget that pays for it."""

    @property
    def paid_in(self) -> type[PrivacyBudget]: ...

    def perturb(self, values: NDArray[Any], scale: float, noise: Noise) -> Floats: ...


@dataclass(frozen=True)
class Measurement:
    """Noisy counts or totals, and the variance of each.

    One that a filter took also says what was measured (`query`), and with what noise.
    """

    counts: Floats
    variance: Floats
    query: object = None
    mechanism: Sampler | None = None
    scale: float = math.nan

    def pooled(self, other: "Measurement") -> "Measurement":
        """The inverse-variance mean of two measurements of one thing."""
        variance = 1 / (1 / self.variance + 1 / other.variance)
        counts = variance * (self.counts / self.variance + other.counts / other.variance)
        return Measurement(counts, variance)


class Filter:
    """A budget that cannot be overdrawn, and the measurements that it has paid for.

    What to spend may depend on earlier noisy answers: ε, or Rényi divergences, still add up to no
    more than a total that was fixed beforehand (Feldman and Zrnic 2021).
    """

    def __init__(self, noise: Noise, budget: PrivacyBudget) -> None:
        self._noise, self.budget, self.left = noise, budget, budget
        self.measurements: list[Measurement] = []
        self._rho = Filter(noise, RhoBudget(budget.rho, budget.delta)) if budget.rho else None

    def stage(self, budget: PrivacyBudget) -> "Filter":
        """A filter for one stage or one product, paid for now. The two share their measurements."""
        stage = Filter(self._noise, self._pay(budget))
        stage.measurements = self.measurements
        return stage

    def measure(
        self,
        query: object,
        values: NDArray[Any],
        mechanism: Sampler,
        sensitivity: Sensitivity,
        budget: PrivacyBudget,
    ) -> Measurement:
        """Add noise to the exact answers to a query, and keep the result."""
        if not isinstance(budget, mechanism.paid_in):
            raise TypeError(f"{budget} does not pay for {mechanism}.")
        scale = self._pay(budget).scale(sensitivity)
        noisy = mechanism.perturb(values, scale, self._noise)
        variance = np.full(noisy.shape, budget.variance * scale**2)
        self.measurements.append(Measurement(noisy, variance, query, mechanism, scale))
        return self.measurements[-1]

    def select(self, scores: Floats, sensitivity: float, budget: PrivacyBudget) -> int:
        """Choose a high score, where a person moves each by at most `sensitivity`.

        This is the exponential mechanism at ε = 2 sensitivity / scale, which is ε² / 8-zCDP (Cesar
        and Rogers 2021).
        """
        scale = self._pay(budget).scale(Sensitivity(2 * sensitivity, sensitivity))
        return int(self._noise.noisy_max(scores[None], scale)[0])

    def select_counts(self, counts: Mapping[str, int], threshold: Threshold) -> dict[str, int]:
        """The labels that enough people hold, with noisy counts, at the threshold's ε and δ."""
        self._pay(threshold.budget)
        return threshold.passing(counts, self._noise)

    def randomness(self, budget: PrivacyBudget) -> Noise:
        """Pay for a mechanism on rows that calibrates itself, and hand it the noise to draw."""
        self._pay(budget)
        return self._noise

    def permutation(self, size: int) -> Ints:
        """A random order, which is free."""
        return self._noise.permutation(size)

    def generator(self) -> np.random.Generator:
        """A fast generator for post-processing, which is free."""
        return np.random.default_rng(self._noise.integers(1 << 62, 4))

    def _pay(self, budget: PrivacyBudget) -> PrivacyBudget:
        """Take a budget out of what is left, or raise. Returns what was granted."""
        whole, left, amount = self.budget, self.left, self.left.amount_for(budget)
        fits = _fits(amount, left.amount, whole.amount)
        if not (fits and _fits(budget.delta, left.delta, whole.delta)):
            raise RuntimeError(f"{budget} would overdraw a filter that has {left} left.")
        if self._rho:
            self._rho._pay(budget)
        self.left = left - budget
        if amount <= left.amount:
            return budget
        return replace(budget, amount=left.amount * (budget.amount / amount))


def _fits(asked: float, left: float, whole: float) -> bool:
    return 0 <= asked <= (left + _RESIDUE * whole if left else 0)
