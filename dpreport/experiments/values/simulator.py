"""Runs of noise on one attribute's values, drawn a group of rows at a time."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dpreport.attributes.attribute import Attribute, Values
from dpreport.experiments.simulator import affordable
from dpreport.experiments.values.law import NoisyValues, coarsen
from dpreport.mechanisms.additive import Additive
from dpreport.metrics import histogram
from dpreport.metrics.values import conditional_entropy, interval_width, nmi
from dpreport.model import Floats, Guarantee, Ints

# Neighbouring values are drawn together, in about this many groups.
_POOLS = 100
# From this many rows a bin's count is close to normal, which is far quicker to draw.
_MANY_ROWS = 500
_BINNED = (*histogram.HISTOGRAM_METRICS, "sse", "avg_sse", "rss")


@dataclass(frozen=True)
class ValuesSimulator:
    """`sensitivity` is the one that the knob goes with, or None for the true one."""

    attribute: Attribute
    law: Additive
    rows_per_person: int
    sensitivity: float | None = None
    clamp: bool = False
    nmi_bins: int = 10
    delta: float = 0
    metrics: Collection[str] = (*_BINNED, "variance_ratio")

    @property
    def mechanism(self) -> str:
        return self.law.name

    @property
    def guarantee(self) -> Guarantee:
        """Noise leaves a blank blank, and so tells who has one."""
        blanks = self.attribute.counts[self.attribute.domain.regular :].any()
        return "conditional" if blanks else self.attribute.guarantee

    @property
    def span(self) -> float:
        low, high = self.attribute.domain.bounds
        return high - low

    @property
    def true_sensitivity(self) -> float:
        return self.rows_per_person * self.span

    def knob(self, epsilon: float) -> float:
        return epsilon * (self.sensitivity or self.true_sensitivity) / self.true_sensitivity

    def guaranteed(self, knob: float) -> float:
        return knob / self.knob(1)

    def on(self, attribute: Attribute) -> "ValuesSimulator":
        return replace(self, attribute=attribute)

    @cached_property
    def _bin_cuts(self) -> Floats:
        return np.array(self.attribute.domain.edges[1:-1])

    @cached_property
    def _nmi_cuts(self) -> Floats:
        return np.linspace(*self.attribute.domain.bounds, self.nmi_bins + 1)[1:-1]

    @cached_property
    def _cuts(self) -> Floats:
        return np.union1d(self._bin_cuts, self._nmi_cuts)

    @cached_property
    def values(self) -> Values:
        domain = self.attribute.domain
        assert self.attribute.values is not None
        return coarsen(self.attribute.values, self._cuts, domain.bounds, whole=domain.whole)

    def noisy(self, epsilon: float) -> NoisyValues:
        # Far past the span, more noise changes nothing but the rounding error.
        scale = min(self.true_sensitivity / epsilon, 1e7 * self.span)
        return NoisyValues(self.values, self.attribute.domain.bounds, self.law, scale, self.clamp)

    def _draw(
        self, transitions: Floats, trials: int, rng: np.random.Generator
    ) -> tuple[Floats, Ints]:
        """Runs × groups × intervals of rows, and the index of each group's first value."""
        points, counts = self.values.points, self.values.counts
        rank = np.arange(len(points)) * min(_POOLS / len(points), 1) // 1
        _, starts = np.unique(rank + _index(self._cuts, points), return_index=True)
        rows = np.add.reduceat(counts, starts)
        chances = np.add.reduceat(transitions * counts[:, None], starts)
        chances /= chances.sum(axis=1, keepdims=True)
        runs = affordable(trials, max(chances.size // 4, 1))
        return rng.multinomial(rows, chances, (runs, len(rows))).astype(np.float64), starts

    def _with_blanks(self, bins: Floats) -> Floats:
        blanks = self.attribute.counts[self.attribute.domain.regular :]
        return np.hstack([bins, np.tile(blanks, (len(bins), 1))])

    def histograms(self, epsilon: float, trials: int, rng: np.random.Generator) -> Floats:
        transitions = self.noisy(epsilon).transitions(self._bin_cuts)
        if self.values.counts.sum() < _MANY_ROWS:
            return self._with_blanks(self._draw(transitions, trials, rng)[0].sum(axis=1))
        mean = self.values.counts @ transitions
        covariance = np.diag(mean) - transitions.T * self.values.counts @ transitions
        size = affordable(trials, len(mean))
        bins = rng.multivariate_normal(mean, covariance, size, check_valid="ignore", method="eigh")
        return self._with_blanks(np.maximum(bins.round(), 0))

    def errors(
        self, epsilon: float, metrics: Collection[str], trials: int, rng: np.random.Generator
    ) -> dict[str, Floats]:
        noisy = self.histograms(epsilon, trials, rng)
        errors = self._binned_errors(noisy, metrics)
        if "variance_ratio" in metrics:
            errors["variance_ratio"] = self._variance_ratio(epsilon, len(noisy), rng)
        return errors

    def wrong_rows(self, epsilon: float) -> float:
        transitions = self.noisy(epsilon).transitions(self._bin_cuts)
        home = _index(self._bin_cuts, self.values.points)
        leaves = 1 - transitions[np.arange(len(home)), home]
        return float(self.values.counts @ leaves / self.attribute.rows)

    def study(
        self, epsilon: float, trials: int, rng: np.random.Generator
    ) -> tuple[dict[str, Floats], Floats]:
        """Every metric in each run, and the runs' histograms."""
        noisy = self.noisy(epsilon)
        draws, starts = self._draw(noisy.transitions(self._cuts), trials, rng)
        intervals = np.append(-np.inf, self._cuts)
        histograms = self._with_blanks(draws.sum(axis=1) @ _members(self._bin_cuts, intervals))
        joint = _members(self._nmi_cuts, self.values.points[starts]).T @ draws
        joint = joint @ _members(self._nmi_cuts, intervals)
        metrics = {
            **self._binned_errors(histograms, _BINNED),
            "privacy_gain": noisy.largest_move((np.arange(1000) + 0.5) / 1000) / self.span,
            "nmi": nmi(joint),
            "interval_width": np.array([interval_width(noisy.scale, self.span)]),
            "conditional_entropy": conditional_entropy(joint, self.span / self.nmi_bins),
            "variance_ratio": self._variance_ratio(epsilon, 4000, rng),
        }
        return metrics, histograms

    def _binned_errors(self, noisy: Floats, metrics: Collection[str]) -> dict[str, Floats]:
        true = self.attribute.counts.astype(np.float64)
        sse = histogram.sse(true, noisy)
        squared = {"sse": sse, "avg_sse": sse / self.attribute.domain.regular, "rss": np.sqrt(sse)}
        return {
            name: squared[name]
            if name in squared
            else histogram.HISTOGRAM_METRICS[name](true, noisy)
            for name in metrics
            if name in _BINNED
        }

    def _variance_ratio(self, epsilon: float, trials: int, rng: np.random.Generator) -> Floats:
        mean, variance = self.noisy(epsilon).move_variance()
        original = float(np.cov(self.values.points, fweights=self.values.counts, ddof=0))
        if mean <= 0 or variance <= 0:
            return np.full(trials, max(mean, 0) / original)
        return rng.gamma(mean**2 / variance, variance / mean, trials) / original


def _index(cuts: Floats, points: Floats) -> Ints:
    return np.searchsorted(cuts, points, side="right")


def _members(cuts: Floats, points: Floats) -> Floats:
    """Points × intervals: 1 where the point lies in the interval."""
    return np.eye(len(cuts) + 1)[_index(cuts, points)]
