"""The counts product: a noisy histogram of each attribute, which a snapshot also measures."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dpreport.config.studies import CountsSettings
from dpreport.model import Bools, Ints
from dpreport.privacy.additive import ADDITIVE, Additive
from dpreport.privacy.budget import EpsilonBudget, PrivacyBudget, Sensitivity
from dpreport.privacy.filter import Filter, Measurement
from dpreport.privacy.loss import PrivacyLoss
from dpreport.privacy.noise import Noise
from dpreport.privacy.partition_selection import Threshold
from dpreport.products.attack import DELTA, EPSILON, Attack
from dpreport.products.base import Request
from dpreport.products.per_attribute.product import (
    Choice,
    EachAlone,
    PerAttribute,
    Protection,
    check_labels,
    check_mechanism,
    mechanism_for,
    predicted_by,
)
from dpreport.products.plan import Plan, Run, Tables
from dpreport.schema.declared import Declared
from dpreport.schema.table import HistogramQuery
from dpreport.wording import number, percent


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

    def expected(self) -> str:
        chance = percent(self.confidence, 4)
        return f"each count is within ±{number(self.margin)} of the truth, with chance {chance}"

    def is_as_good_as(self, other: "NoisyHistogram") -> bool:
        """Whether it counts the same cells with the same kind of noise, and no more of it."""
        same = (self.domain, self.mechanism) == (other.domain, other.mechanism)
        return same and self.rows_per_person == other.rows_per_person and self.scale <= other.scale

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
                "Each count is unbiased as it stands, and may be negative. Add counts up as they "
                "are. For shares, set negative counts to zero and divide by the sum."
            ),
        }


class Histograms(EachAlone[NoisyHistogram]):
    """The plan of an export of counts."""

    @staticmethod
    def protect(request: Request, attribute: Declared, choice: Choice) -> NoisyHistogram:
        config, name = request.config, attribute.name
        additive = ADDITIVE[mechanism_for(request, name, choice, list(ADDITIVE))]
        settings = predicted_by(config, CountsSettings(), name, additive.name)
        delta = settings.delta if additive.uses_delta else 0
        rows, confidence = config.data.max_rows_per_person, config.policy.confidence
        return NoisyHistogram(attribute.domain, choice.epsilon, rows, additive, delta, confidence)

    def run(self, run: Run) -> Tables:
        counts, parts = run.histograms({x.name: x.domain for x in self.attributes}), []
        for column, protection in zip(self.columns, self.protections.values(), strict=True):
            run.progress(f"Adding noise: {column.name}")
            noisy = protection.measure(column.name, counts[column.name], run.filter).counts
            margin = protection.margin
            figures = {"count": noisy, "low": noisy - margin, "high": noisy + margin}
            parts.append(pd.DataFrame({"attribute": column.name, "value": column.cells, **figures}))
        frame = pd.concat(parts, ignore_index=True)
        whole = not (frame[list(figures)] % 1).any(axis=None)
        return {"counts": frame.astype(dict.fromkeys(figures, np.int64)) if whole else frame}

    @property
    def notes(self) -> list[str]:
        return ["Each true count lies from `low` to `high`, at the manifest's confidence."]


class Counts(PerAttribute):
    name = noun = "counts"
    gives = "How large each group is, one column at a time"
    good_for = "a profile of the table"
    rank = 1
    options = frozenset({"each", "split", "mechanism"})
    experiments = ("counts",)

    def loss(self, epsilon: float, delta: float) -> PrivacyLoss:
        return ADDITIVE["gaussian" if delta else "geometric"].cost(epsilon=epsilon, delta=delta)

    def plan(self, request: Request) -> Plan:
        attributes = self.attributes(request)
        check_mechanism(request, self.name, ADDITIVE)
        for attribute in attributes:
            check_labels(attribute)
        return Histograms.of(request, self.name, attributes)

    def attacks(self) -> Iterator[Attack]:
        for name, x in ADDITIVE.items():
            yield Attack.on_a_count(name, self.name, x, x.cost(epsilon=EPSILON, delta=DELTA))
        inputs = "A label whose count is at the threshold, and the same with one more person"
        yield Attack("threshold", self.name, inputs, _label_published)


def _label_published(which: int, runs: int, noise: Noise) -> Bools:
    """Whether a label passes the threshold. Each run is a label of its own."""
    threshold = Threshold.within(EpsilonBudget(EPSILON, 1e-6), rows_per_person=1)
    counts = {str(x): threshold.height + which for x in range(runs)}
    return np.isin(list(counts), threshold.release(counts, noise))
