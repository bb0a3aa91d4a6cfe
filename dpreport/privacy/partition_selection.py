"""Partition selection: releasing an undeclared label only if its noisy count is high enough."""

import math
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from dpreport.errors import InputError
from dpreport.model import RARE
from dpreport.privacy.additive import GEOMETRIC
from dpreport.privacy.budget import ROUNDED_UP, EpsilonBudget, Sensitivity
from dpreport.privacy.noise import Noise

# OpenDP's privacy map, which `Threshold.delta` is tested against, certifies no δ below this.
_LEAST_DELTA = 2**-53


@dataclass(frozen=True)
class Threshold:
    """Geometric noise on each label's count, and the `height` that the noisy count must pass."""

    scale: float
    height: int
    rows_per_person: int = 1

    @classmethod
    def within(cls, budget: EpsilonBudget, rows_per_person: int) -> "Threshold":
        """The lowest that the budget allows, but never one that aims at fewer than RARE people."""
        if budget.delta < _LEAST_DELTA * rows_per_person:
            raise InputError(
                "public.delta is too small for any threshold on undeclared categories. "
                "Raise it, or declare the categories."
            )
        scale = budget.scale(Sensitivity.in_one_cell(rows_per_person))

        def safe(height: int) -> bool:
            return cls(scale, height, rows_per_person).delta <= budget.delta

        height = bisect_left(range(1 << 62), True, (RARE - 1) * rows_per_person, key=safe)
        return cls(scale, height, rows_per_person)

    @property
    def delta(self) -> float:
        """A bound on the chance that any label which one person alone holds will pass.

        They hold at most `rows_per_person` labels, each in at most that many rows.
        """
        rows = self.rows_per_person
        each = float(GEOMETRIC.below(np.asarray(rows - self.height), self.scale))
        return -math.expm1(rows * math.log1p(-each)) * ROUNDED_UP

    @property
    def budget(self) -> EpsilonBudget:
        """What it spends: ε on the labels that others hold too, and δ on the rest."""
        return EpsilonBudget(self.rows_per_person / self.scale, self.delta)

    def release(self, counts: Mapping[str, int], noise: Noise) -> list[str]:
        """The labels that pass, in an order that says nothing of the rows or of other labels."""
        labels = sorted(counts)
        noisy = noise.geometric(np.array([counts[x] for x in labels], np.int64), self.scale)
        return [x for x, count in zip(labels, noisy, strict=True) if count > self.height]
