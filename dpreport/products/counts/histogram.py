"""One attribute's noisy histogram, and how its ε is shared with the stages before it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpreport.config import Config
from dpreport.model import Ints
from dpreport.privacy.additive import Additive
from dpreport.privacy.budget import EpsilonBudget, PrivacyBudget, Sensitivity
from dpreport.privacy.filter import Filter, Measurement
from dpreport.privacy.loss import PrivacyLoss
from dpreport.products.cap import CapPilot
from dpreport.products.per_attribute.product import Protection
from dpreport.schema.domain import Domain
from dpreport.schema.table import HistogramQuery
from dpreport.studies.counts import PILOT_SHARE
from dpreport.wording import number, percent

# The shares of an open attribute's ε that go to finding its labels, or its bounds.
FINDING_LABELS, FINDING_BOUNDS = 0.5, 0.3


@dataclass(frozen=True)
class NoisyHistogram(Protection):
    """Noise on the count of each of one attribute's cells."""

    mechanism: Additive
    delta: float = 0
    confidence: float = 0.95

    @property
    def cost(self) -> PrivacyLoss:
        return self.mechanism.cost(epsilon=self.epsilon, delta=self.delta)

    @property
    def scale(self) -> float:
        rows = self.rows_per_person
        return self.mechanism.scale(epsilon=self.epsilon, sensitivity=rows, delta=self.delta)

    @property
    def margin(self) -> float:
        return self.mechanism.margin(self.scale, self.confidence)

    @property
    def mean_noise(self) -> float:
        """The mean size of the noise on a count, which is what misplaces rows."""
        return self.scale * (math.sqrt(2 / math.pi) if self.mechanism.uses_delta else 1)

    def expected(self, unit: str = "") -> str:
        margin, chance = number(self.margin) + unit, percent(self.confidence, 4)
        return f"each count is within ±{margin} of the truth, with chance {chance}"

    def measure(self, column: str, counts: Ints, filter: Filter) -> Measurement:
        query, budget = HistogramQuery(column, self.domain), PrivacyBudget.of(self.cost)
        sensitivity = Sensitivity.in_one_cell(self.rows_per_person)
        return filter.measure(query, counts, self.mechanism, sensitivity, budget)

    def describe(self) -> dict[str, Any]:
        return {
            "mechanism": self.mechanism.name,
            "delta": self.delta,
            "margin": self.margin,
            "scale": self.scale,
            "cells": self.domain.labels,
            "correction": (
                "The noise is unbiased, so a count may be negative. Add counts up as they "
                "are. For shares, set negative counts to zero and divide by the sum."
            ),
        }


def counts_pilot(config: Config, epsilons: Sequence[float], spent: float) -> CapPilot | None:
    """The pilot for histograms at these ε, out of what is `spent` on them, if there is a person."""
    noise = math.sqrt(2) / float(np.mean(epsilons))
    return (
        CapPilot(config, EpsilonBudget(PILOT_SHARE * spent), noise) if config.data.person else None
    )


def finding_share(domain: Domain) -> float:
    """The share of an attribute's ε, less any pilot's, that goes to finding its cells."""
    return 0 if domain.declared else FINDING_BOUNDS if domain.numeric else FINDING_LABELS
