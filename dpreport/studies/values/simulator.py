"""Runs of noise on one attribute's values, drawn a group of rows at a time."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dpreport.metrics.columns import (
    HISTOGRAM_METRICS,
    conditional_entropy,
    interval_width,
    nmi,
    sse,
)
from dpreport.model import Floats, Guarantee, Ints
from dpreport.privacy.additive import Additive
from dpreport.schema.attribute import Values
from dpreport.studies.base import Simulator, affordable

FINE_GRID = 1_000
_STEPS = 400


def coarsen(values: Values, cuts: Floats, bounds: tuple[float, float], *, whole: bool) -> Values:
    """Group very many distinct values onto a fine grid whose cells straddle none of the cuts."""
    if len(values.points) <= FINE_GRID:
        return values
    # Rounded figures heap up on the cuts, and half of a heap crosses at the slightest noise.
    grid = np.unique([*np.linspace(*bounds, FINE_GRID), *cuts, *np.nextafter(cuts, np.inf)])
    _, starts = np.unique(np.searchsorted(grid, values.points, side="right"), return_index=True)
    counts = np.add.reduceat(values.counts, starts)
    means = np.add.reduceat(values.points * values.counts, starts) / counts
    means = np.clip(means, values.points[starts], np.maximum.reduceat(values.points, starts))
    return Values(means.round() if whole else means, counts)


@dataclass(frozen=True)
class NoiseDistribution:
    """The distribution of each value after noise, held within the bounds."""

    values: Values
    bounds: tuple[float, float]
    mechanism: Additive
    scale: float
    clamp: bool

    @cached_property
    def _kept(self) -> tuple[Floats, Floats]:
        """For each value, the noise's CDF at the lower and at the upper bound."""
        low, high = (bound - self.values.points[:, None] for bound in self.bounds)
        return self.mechanism.below(low, self.scale), self.mechanism.at_most(high, self.scale)

    def below(self, cuts: Floats) -> Floats:
        """Values × cuts: the chance of landing below each cut, which lies above the lower bound."""
        chances = self.mechanism.below(cuts - self.values.points[:, None], self.scale)
        if self.clamp:
            return chances
        start, end = self._kept
        return np.clip((chances - start) / (end - start), 0, 1)

    def transitions(self, cuts: Floats) -> Floats:
        """Values × intervals: the chance of landing in each interval that the cuts make."""
        return np.maximum(np.diff(self.below(cuts), prepend=0, append=1), 0)

    @cached_property
    def _tails(self) -> tuple[Floats, Floats, Floats]:
        """Rising distances, and each value's chance of moving down, and up, past each midpoint."""
        low, high = self.bounds
        reach = min(high - low, self.scale * (np.log(self.values.counts.sum()) + 15))
        steps = np.linspace(0, reach, _STEPS)
        if self.mechanism.whole:
            steps = np.unique(np.ceil(steps))
        middles = (steps[1:] + steps[:-1]) / 2
        beyond = self.mechanism.below(-middles, self.scale)
        x = self.values.points[:, None]
        if self.clamp:
            return steps, beyond * (x - low > middles), beyond * (high - x > middles)
        start, end = self._kept
        down, up = (np.maximum(beyond - cut, 0) / (end - start) for cut in (start, 1 - end))
        return steps, down, up

    def largest_move(self, chances: Floats) -> Floats:
        """Quantiles of max |x − y| over the rows, from P(max ≤ t) = Π P(|x − y| ≤ t)."""
        steps, down, up = self._tails
        cdf = np.exp(self.values.counts @ np.log1p(-np.minimum(down + up, 1 - 1e-16)))
        distances = np.append((steps[1:] + steps[:-1]) / 2, steps[-1])
        if self.mechanism.whole:
            return np.asarray(np.floor(distances)[np.searchsorted(cdf, chances)])
        return np.asarray(np.interp(chances, [0, *cdf, 1], [0, *distances]))

    def variance_ratio(self, trials: int, rng: np.random.Generator) -> Floats:
        """Var(x − y) / Var(x) in each run, from a gamma with its mean and run-to-run variance."""
        steps, down, up = self._tails
        m1, m2, m3, m4 = ((up + (-1) ** k * down) @ np.diff(steps**k) for k in (1, 2, 3, 4))
        rows = self.values.counts.sum()
        weights = self.values.counts / rows
        shift = weights @ m1
        square = m2 - 2 * shift * m1 + shift**2
        fourth = m4 - 4 * shift * m3 + 6 * shift**2 * m2 - 4 * shift**3 * m1 + shift**4
        mean = weights @ square - weights @ (m2 - m1**2) / rows
        variance = weights @ (fourth - square**2) / rows
        original = float(np.cov(self.values.points, fweights=self.values.counts, ddof=0))
        if mean <= 0 or variance <= 0:
            return np.full(trials, max(mean, 0) / original)
        return rng.gamma(mean**2 / variance, variance / mean, trials) / original


# Neighbouring values are drawn together, in about this many groups.
_POOLS = 100
# From this many rows a bin's count is close to normal, which is far quicker to draw.
_MANY_ROWS = 500
# From this many, so are the counts that move from one bin to another.
_VERY_MANY_ROWS = 250_000
_BINNED = (*HISTOGRAM_METRICS, "sse", "avg_sse", "rss")


@dataclass(frozen=True)
class ValuesSimulator(Simulator):
    """Noise on each record's number or date, held within the attribute's bounds."""

    noise_mechanism: Additive
    clamp: bool = False
    nmi_bins: int = 10

    @property
    def metrics(self) -> Collection[str]:
        return (*_BINNED, "variance_ratio")

    @property
    def guarantee(self) -> Guarantee:
        """The guarantee's status. Noise leaves a blank blank, and so tells who has one."""
        blanks = self.attribute.counts[self.attribute.domain.regular :].any()
        return "conditional" if blanks else self.attribute.guarantee

    @property
    def span(self) -> float:
        low, high = self.attribute.domain.bounds
        return high - low

    @property
    def true_sensitivity(self) -> float:
        return self.rows_per_person * self.span

    def nominal(self, epsilon: float) -> float:
        return epsilon * (self.sensitivity or self.true_sensitivity) / self.true_sensitivity

    def guaranteed(self, nominal: float) -> float:
        return nominal / self.nominal(1)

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

    def noisy(self, epsilon: float) -> NoiseDistribution:
        scale = self.noise_mechanism.scale(epsilon=epsilon, sensitivity=self.true_sensitivity)
        # Far past the span, more noise changes nothing but the rounding error.
        scale = min(scale, 1e7 * self.span)
        return NoiseDistribution(
            self.values, self.attribute.domain.bounds, self.noise_mechanism, scale, self.clamp
        )

    def _draw(
        self, transitions: Floats, trials: int, rng: np.random.Generator
    ) -> tuple[Floats, Ints]:
        """Runs × groups × intervals of rows, and the index of each group's first value."""
        points, counts = self.values.points, self.values.counts
        if counts.sum() >= _VERY_MANY_ROWS:
            _, starts = np.unique(_index(self._nmi_cuts, points), return_index=True)
            runs = affordable(trials, len(starts) * transitions.shape[1])
            groups = zip(*(np.split(x, starts[1:]) for x in (counts, transitions)), strict=True)
            return np.stack([_landed(x, y, runs, rng) for x, y in groups], axis=1), starts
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
        runs = affordable(trials, transitions.shape[1])
        return self._with_blanks(_landed(self.values.counts, transitions, runs, rng).round())

    def errors(
        self, epsilon: float, metrics: Collection[str], trials: int, rng: np.random.Generator
    ) -> dict[str, Floats]:
        noisy = self.histograms(epsilon, trials, rng)
        errors = self._binned_errors(noisy, metrics)
        if "variance_ratio" in metrics:
            errors["variance_ratio"] = self.noisy(epsilon).variance_ratio(len(noisy), rng)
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
        bins = draws.sum(axis=1) @ _members(self._bin_cuts, intervals)
        histograms = self._with_blanks(bins.round())
        joint = _members(self._nmi_cuts, self.values.points[starts]).T @ draws
        joint = joint @ _members(self._nmi_cuts, intervals)
        metrics = {
            **self._binned_errors(histograms, _BINNED),
            "privacy_gain": noisy.largest_move((np.arange(1000) + 0.5) / 1000) / self.span,
            "nmi": nmi(joint),
            "interval_width": np.array([interval_width(noisy.scale, self.span)]),
            "conditional_entropy": conditional_entropy(joint, self.span / self.nmi_bins),
            "variance_ratio": noisy.variance_ratio(4000, rng),
        }
        return metrics, histograms

    def _binned_errors(self, noisy: Floats, metrics: Collection[str]) -> dict[str, Floats]:
        true = self.attribute.counts.astype(np.float64)
        measures = HISTOGRAM_METRICS | {
            "sse": sse,
            "avg_sse": lambda *both: sse(*both) / self.attribute.domain.regular,
            "rss": lambda *both: np.sqrt(sse(*both)),
        }
        return {name: measures[name](true, noisy) for name in metrics if name in measures}


def _landed(rows: Ints, transitions: Floats, runs: int, rng: np.random.Generator) -> Floats:
    """Runs × intervals: where these rows land. Many are drawn from a normal with their moments."""
    mean = rows @ transitions
    if rows.sum() < _MANY_ROWS:
        return rng.multinomial(rows.sum(), mean / mean.sum(), runs).astype(np.float64)
    covariance = np.diag(mean) - transitions.T * rows @ transitions
    counts = rng.multivariate_normal(mean, covariance, runs, check_valid="ignore", method="eigh")
    return np.maximum(counts, 0)


def _index(cuts: Floats, points: Floats) -> Ints:
    return np.searchsorted(cuts, points, side="right")


def _members(cuts: Floats, points: Floats) -> Floats:
    """Points × intervals: 1 where the point lies in the interval."""
    return np.eye(len(cuts) + 1)[_index(cuts, points)]
