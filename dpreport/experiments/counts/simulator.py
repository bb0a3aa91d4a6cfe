"""Noisy counts at any ε, for the advice."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from dpreport.attributes.attribute import Attribute
from dpreport.experiments.simulator import affordable
from dpreport.mechanisms.additive import Additive
from dpreport.mechanisms.noise import SimulatedNoise
from dpreport.metrics.histogram import HISTOGRAM_METRICS
from dpreport.model import Floats, Guarantee


@dataclass(frozen=True)
class CountsSimulator:
    """`sensitivity` is the one that the knob goes with; the true one is `rows_per_person`."""

    attribute: Attribute
    law: Additive
    rows_per_person: int
    sensitivity: float
    delta: float = 0
    metrics: Collection[str] = tuple(HISTOGRAM_METRICS)

    @property
    def mechanism(self) -> str:
        return self.law.name

    @property
    def guarantee(self) -> Guarantee:
        return self.attribute.guarantee

    def _scale(self, epsilon: float) -> float:
        return self.law.scale(epsilon=epsilon, sensitivity=self.rows_per_person, delta=self.delta)

    def knob(self, epsilon: float) -> float:
        scale = self._scale(epsilon)
        return self.law.guarantee(scale=scale, sensitivity=self.sensitivity, delta=self.delta)

    def histograms(self, epsilon: float, trials: int, rng: np.random.Generator) -> Floats:
        counts = self.attribute.counts.astype(np.float64)
        runs = np.tile(counts, (affordable(trials, len(counts)), 1))
        return np.maximum(self.law.perturb(runs, self._scale(epsilon), SimulatedNoise(rng)), 0)

    def errors(
        self, epsilon: float, metrics: Collection[str], trials: int, rng: np.random.Generator
    ) -> dict[str, Floats]:
        true, noisy = (
            self.attribute.counts.astype(np.float64),
            self.histograms(epsilon, trials, rng),
        )
        return {metric: HISTOGRAM_METRICS[metric](true, noisy) for metric in metrics}

    def wrong_rows(self, epsilon: float) -> None:
        return None

    def on(self, attribute: Attribute) -> "CountsSimulator":
        return replace(self, attribute=attribute)
