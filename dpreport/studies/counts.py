"""Noise on each cell of a histogram, over a grid of ε and sensitivity (Rodrigues et al. 2025)."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.special import gammaincinv, poch, rel_entr

from dpreport.config.studies import CountsSettings, only
from dpreport.metrics.columns import HISTOGRAM_METRICS
from dpreport.model import Floats, Ints, round_up
from dpreport.privacy.additive import ADDITIVE, Additive
from dpreport.privacy.noise import SimulatedNoise
from dpreport.studies.base import (
    Band,
    Context,
    Simulator,
    Sweep,
    SweepResult,
    affordable,
    runnable,
    summarise,
)

# Up to this many cells, runs are simulated. Past it their sum is smooth enough to integrate.
FEW_CELLS = 1_000
# Error depends on the noise scale alone, so this many scales stand for a whole grid.
KNOTS = 40
# With a person, this share of each attribute's ε pays for the pilot on their numbers of rows.
PILOT_SHARE = 0.1

Summaries = Callable[[float], list[Floats]]


def count_errors(
    counts: Ints, mechanism: Additive, scales: Floats, trials: int, rng: np.random.Generator
) -> dict[str, Floats]:
    """For each metric, its mean, 5th and 95th percentile (rows) at each scale (columns)."""
    if len(counts) <= FEW_CELLS:
        at = _by_trials(counts.astype(np.float64), mechanism, trials, rng)
    else:
        at = _by_quadrature(counts, mechanism)
    distinct, where = np.unique(scales, return_inverse=True)
    if len(distinct) <= KNOTS:
        errors = np.array([at(scale) for scale in distinct])
    else:
        knots = np.geomspace(distinct[0], distinct[-1], KNOTS)
        floor = 1e-15
        logs = np.log(np.array([at(scale) for scale in knots]) + floor)
        errors = np.exp(PchipInterpolator(np.log(knots), logs)(np.log(distinct)))
        errors[errors < 2 * floor] = 0
    return dict(zip(HISTOGRAM_METRICS, errors[where].transpose(1, 2, 0), strict=True))


def _by_trials(
    counts: Floats, mechanism: Additive, trials: int, rng: np.random.Generator
) -> Summaries:
    # Each cell's draws cover its distribution evenly (a Latin hypercube), which steadies the
    # means, and every scale reuses them, which keeps the curves smooth.
    strata = rng.permuted(np.tile(np.arange(trials), (len(counts), 1)), axis=1).T
    chances = (strata + rng.uniform(1e-9, 1 - 1e-9, strata.shape)) / trials

    def at(scale: float) -> list[Floats]:
        noisy = np.maximum(counts + mechanism.quantile(chances, scale), 0)
        runs = np.stack([metric(counts, noisy) for metric in HISTOGRAM_METRICS.values()], axis=1)
        return list(summarise(runs).T)

    return at


def _by_quadrature(counts: Ints, mechanism: Additive) -> Summaries:
    """The errors by integration. A metric sums over cells, so its moments sum over cell sizes.

    Shares divide by the noisy total S, which ties the cells together. To first order a cell's
    noise y then moves the metric by its own term plus y times the metric's slope in S.
    """
    sizes, cells = _group_sizes(counts)
    c, p = sizes[:, None], sizes[:, None] / counts.sum()
    per_row = np.divide(100 / cells[sizes > 0].sum(), c, out=np.zeros_like(c), where=c > 0)

    def at(scale: float) -> list[Floats]:
        noise, chances = _nodes(mechanism, scale)

        def mean(terms: Floats) -> float:
            return float(cells @ terms @ chances)

        def variance(terms: Floats) -> float:
            return float(cells @ np.square(terms - (terms @ chances)[:, None]) @ chances)

        y = np.maximum(c + noise, 0)
        total = mean(y)
        q = y / total

        # |p − q| has a kink, so swings in S add error whichever way they go: take S one mean
        # deviation to either side.
        swing = np.sqrt(2 / np.pi * variance(q))
        gap, under, over = (np.abs(p - q * k) / 2 for k in (1, 1 + swing, 1 - swing))
        centre, low, high = mean(gap), mean(under), mean(over)
        slope = (high - low) / (2 * swing) if swing else 0
        kink = (low + high) / 2 - centre
        misplaced = centre + kink, variance(gap + slope * q) + (np.pi / 2 - 1) * kink**2

        relative = np.abs(y - c) * per_row
        middle = (p + q) / 2
        noisy_side = rel_entr(q, middle) / 2
        js = rel_entr(p, middle) / 2 + noisy_side
        return [
            _gamma_summary(*misplaced),
            _gamma_summary(mean(relative), variance(relative)),
            _gamma_summary(mean(js), variance(js - mean(noisy_side) * q), power=0.5),
        ]

    return at


def _group_sizes(counts: Ints) -> tuple[Floats, Floats]:
    """The cell sizes, and how many cells have each. Large sizes within 3% are pooled."""
    sizes, cells = np.unique(counts, return_counts=True)
    _, pool = np.unique(np.floor(np.log1p(sizes) / 0.03), return_inverse=True)
    pooled = np.bincount(pool, cells).astype(np.float64)
    return np.bincount(pool, cells * sizes) / pooled, pooled


def _nodes(mechanism: Additive, scale: float) -> tuple[Floats, Floats]:
    """Points that stand for the noise, dense near zero, and the exact chance around each."""
    reach = -mechanism.quantile(np.exp(-np.square(np.linspace(0, 4, 65))) / 2, scale)
    if mechanism.whole:
        reach = np.union1d(np.abs(reach), [0, 1]) + 0.5
    edges = np.union1d(-reach, reach)
    chances = np.diff(mechanism.below(edges, scale))
    return (edges[1:] + edges[:-1]) / 2, chances / chances.sum()


def _gamma_summary(mean: float, variance: float, power: float = 1) -> Floats:
    """Mean and percentiles of a power of a sum of many small positive terms."""
    if mean <= 1e-30 or variance <= 0:
        return np.full(3, max(mean, 0) ** power)
    shape, spread = mean**2 / variance, variance / mean
    band = gammaincinv(shape, np.array([0.05, 0.95])) ** power
    return np.asarray(np.array([poch(shape, power), *band]) * spread**power)


@dataclass(frozen=True)
class CountsSimulator(Simulator):
    """Noise on each count of one attribute. The true sensitivity is `rows_per_person`.

    `pilot` is the share of ε that an export spends before it counts.
    """

    noise_mechanism: Additive
    pilot: float = 0

    def _scale(self, epsilon: float) -> float:
        true = self.rows_per_person
        return self.noise_mechanism.scale(epsilon=epsilon, sensitivity=true, delta=self.delta)

    def nominal(self, epsilon: float) -> float:
        scale, stated = self._scale(epsilon), self.sensitivity or self.rows_per_person
        return self.noise_mechanism.guarantee(scale=scale, sensitivity=stated, delta=self.delta)

    def histograms(self, epsilon: float, trials: int, rng: np.random.Generator) -> Floats:
        counts = self.attribute.counts.astype(np.float64)
        runs = np.tile(counts, (affordable(trials, len(counts)), 1))
        scale = self._scale(epsilon * (1 - self.pilot))
        noisy = self.noise_mechanism.perturb(runs, scale, SimulatedNoise(rng))
        return np.maximum(noisy, 0)


class CountsResult(SweepResult):
    """What the `counts` experiment finds. A sweep runs through every ε at each sensitivity."""

    kind: Literal["counts"] = "counts"
    true_sensitivity: float
    delta: float


def run(settings: CountsSettings, context: Context) -> CountsResult:
    attributes, skipped = runnable(context.attributes(settings.attributes))
    true, delta = context.rows_per_person, settings.delta
    sensitivity, epsilon = np.array([*product(settings.sensitivity or [true], settings.epsilon)]).T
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
    true, stated = context.rows_per_person, only(settings.sensitivity)
    pilot = PILOT_SHARE if context.config.data.person else 0
    return [
        CountsSimulator(attribute, x, true, stated, settings.delta if x.uses_delta else 0, pilot)
        for attribute in attributes
        for x in context.mechanisms(settings.mechanisms, ADDITIVE)
    ]
