"""Randomized response at any ε, for the advice."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from dpreport.attributes.attribute import Attribute
from dpreport.config.experiments import ResponseSettings
from dpreport.experiments.context import Context, runnable
from dpreport.experiments.response.column import ResponseColumn
from dpreport.experiments.response.runs import Runs, simulate
from dpreport.experiments.simulator import Simulator
from dpreport.mechanisms.response import RESPONSE, Response
from dpreport.metrics.histogram import HISTOGRAM_METRICS
from dpreport.model import Floats, Guarantee

NUMERIC_METRICS = ("mean_difference", "variance_difference", "euclidean")


@dataclass(frozen=True)
class ResponseSimulator:
    column: ResponseColumn
    response: Response
    rows_per_person: int
    delta: float = 0

    @property
    def attribute(self) -> Attribute:
        return self.column.attribute

    @property
    def mechanism(self) -> str:
        return self.response.name

    @property
    def guarantee(self) -> Guarantee:
        return self.attribute.guarantee

    @property
    def metrics(self) -> Collection[str]:
        return (*HISTOGRAM_METRICS, *(NUMERIC_METRICS if self.attribute.domain.numeric else ()))

    def knob(self, epsilon: float) -> float:
        return epsilon / self.rows_per_person

    def errors(
        self, epsilon: float, metrics: Collection[str], trials: int, rng: np.random.Generator
    ) -> dict[str, Floats]:
        runs = self._runs(epsilon, trials, rng)
        return {metric: runs.measure(metric) for metric in sorted(metrics)}

    def histograms(self, epsilon: float, trials: int, rng: np.random.Generator) -> Floats:
        return self._runs(epsilon, trials, rng).corrected

    def wrong_rows(self, epsilon: float) -> float:
        own, _ = self.response.rates(self.attribute.counts, self.knob(epsilon))
        return float((1 - own) @ self.attribute.counts / self.attribute.rows)

    def on(self, attribute: Attribute) -> "ResponseSimulator":
        return replace(self, column=ResponseColumn(attribute))

    def _runs(self, epsilon: float, trials: int, rng: np.random.Generator) -> Runs:
        return simulate(self.column, self.response, self.knob(epsilon), trials, rng)


def simulators(settings: ResponseSettings, context: Context) -> list[Simulator]:
    """One for each attribute and each mechanism that gives rows and has a guarantee."""
    attributes, _ = runnable(context.attributes(settings.attributes))
    mechanisms = [
        x
        for x in context.mechanisms(settings.mechanisms, RESPONSE)
        if x.gives_rows and x.guarantee(epsilon=1) is not None
    ]
    return [
        ResponseSimulator(column, mechanism, context.rows_per_person)
        for column in map(ResponseColumn, attributes)
        for mechanism in mechanisms
    ]
