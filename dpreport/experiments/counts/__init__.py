"""Noise on each cell of a histogram, over a grid of ε and sensitivity (Rodrigues et al. 2025)."""

from typing import Literal

import numpy as np

from dpreport.config.experiments import CountsSettings, only
from dpreport.experiments.context import Context, runnable
from dpreport.experiments.counts.errors import count_errors
from dpreport.experiments.counts.simulator import CountsSimulator
from dpreport.experiments.simulator import Simulator
from dpreport.experiments.sweep import Band, Sweep, SweepResult
from dpreport.mechanisms.additive import ADDITIVE
from dpreport.model import round_up


class CountsResult(SweepResult):
    """Each sweep runs through every ε at one sensitivity, then at the next."""

    kind: Literal["counts"] = "counts"
    true_sensitivity: float
    delta: float


def run(settings: CountsSettings, context: Context) -> CountsResult:
    attributes, skipped = runnable(context.attributes(settings.attributes))
    true, delta = context.rows_per_person, settings.delta
    sensitivity, epsilon = (
        axis.ravel()
        for axis in np.meshgrid(settings.sensitivity or [true], settings.epsilon, indexing="ij")
    )
    sweeps = []
    for mechanism in context.mechanisms(settings.mechanisms, ADDITIVE):
        units = [mechanism.scale(epsilon=x, sensitivity=1, delta=delta) for x in settings.epsilon]
        scales = sensitivity * np.resize(units, len(epsilon))
        guaranteed = round_up(
            [mechanism.guarantee(scale=x, sensitivity=true, delta=delta) for x in scales.tolist()]
        )
        for attribute in attributes:
            context.progress(f"{context.name}: {attribute.name}")
            rng = context.rng(attribute, mechanism.name)
            errors = count_errors(attribute.counts, mechanism, scales, settings.trials, rng)
            sweeps.append(
                Sweep(
                    attribute=attribute.name,
                    mechanism=mechanism.name,
                    guarantee=attribute.guarantee,
                    epsilon=epsilon.tolist(),
                    sensitivity=sensitivity.tolist(),
                    guaranteed_epsilon=guaranteed.tolist(),
                    metrics={metric: Band.of(summary, 4) for metric, summary in errors.items()},
                )
            )
    return CountsResult(
        name=context.name,
        trials=settings.trials,
        sweeps=sweeps,
        skipped=skipped,
        true_sensitivity=true,
        delta=delta,
    )


def simulators(settings: CountsSettings, context: Context) -> list[Simulator]:
    attributes, _ = runnable(context.attributes(settings.attributes))
    true = context.rows_per_person
    stated = only(settings.sensitivity) or true
    return [
        CountsSimulator(attribute, law, true, stated, settings.delta if law.uses_delta else 0)
        for attribute in attributes
        for law in context.mechanisms(settings.mechanisms, ADDITIVE)
    ]
