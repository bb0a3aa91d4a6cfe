"""Partition selection: releasing an undeclared label only if its noisy count is high enough."""

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from dpreport.errors import InputError
from dpreport.model import RARE, Ints
from dpreport.privacy.additive import GEOMETRIC
from dpreport.privacy.budget import ROUNDED_UP, EpsilonBudget, PrivacyBudget, RhoBudget, Sensitivity
from dpreport.privacy.noise import Noise

# OpenDP's privacy map, which `Threshold.delta` is tested against, certifies no δ below this.
_LEAST_DELTA = 2**-53


@dataclass(frozen=True)
class Threshold:
    """Geometric noise on each label's votes, and the `height` that the noisy count must pass."""

    scale: float
    height: int

    @classmethod
    def within(cls, budget: PrivacyBudget) -> "Threshold":
        """The lowest that the budget allows, but never one that aims at fewer than RARE people."""
        if budget.delta < _LEAST_DELTA:
            raise InputError(
                "δ is too small for any threshold on undeclared categories. "
                "Raise policy.delta or public.delta, or declare the categories."
            )
        scale = budget.scale(Sensitivity.in_one_cell(1))

        def safe(height: int) -> bool:
            return cls(scale, height).delta <= budget.delta

        height = bisect_left(range(1 << 62), True, RARE - 1, key=safe)
        return cls(scale, height)

    @property
    def delta(self) -> float:
        """A bound on the chance that a label with one vote passes. A person has one vote."""
        return float(GEOMETRIC.below(np.asarray(1 - self.height), self.scale)) * ROUNDED_UP

    @property
    def budget(self) -> PrivacyBudget:
        """What it spends: ε on the labels that others hold too, and δ on the rest."""
        return EpsilonBudget(1 / self.scale, self.delta)

    def passing(self, counts: Mapping[str, int], noise: Noise) -> dict[str, int]:
        """The noisy counts that pass, in an order that says nothing of the rows."""
        labels = sorted(counts)
        noisy = self._noisy(np.array([counts[x] for x in labels], np.int64), noise).tolist()
        return {x: count for x, count in zip(labels, noisy, strict=True) if count > self.height}

    def _noisy(self, counts: Ints, noise: Noise) -> Ints:
        return noise.geometric(counts, self.scale)


class GaussianThreshold(Threshold):
    """Discrete Gaussian noise, where each person adds 1 to one label. It is δ-approximate zCDP."""

    @property
    def delta(self) -> float:
        """Its tail is within the normal one a step lower (Canonne, Kamath and Steinke 2020)."""
        return float(ndtr((1 - self.height) / self.scale)) * ROUNDED_UP

    @property
    def budget(self) -> PrivacyBudget:
        return RhoBudget(1 / (2 * self.scale**2), self.delta)

    def _noisy(self, counts: Ints, noise: Noise) -> Ints:
        return noise.discrete_gaussian(counts, self.scale)


def threshold_for(budget: PrivacyBudget) -> Threshold:
    """The lowest threshold on one vote a person, with the noise that this budget pays for."""
    return (Threshold if budget.power == 1 else GaussianThreshold).within(budget)
