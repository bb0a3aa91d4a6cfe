"""What each statistic measures, and how noisy measurements become a figure with an interval.

Each group has a row of `parts`: whole numbers to which noise is added. `noise` is the margin of
that noise, in the parts' own units, and `tolerance` is the most at which a target still holds.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from dpreport.model import Bools, Floats, Ints
from dpreport.privacy.calibration import NoiseMechanism, blend_margins
from dpreport.schema.conditions import Condition
from dpreport.schema.queries import Axis, ClampedValue, Query

# An interval that was sized to just meet its target is not failed for a rounding error.
_GRACE = 1 + 1e-6


@dataclass(frozen=True)
class Target:
    """How far each end of an interval may lie from its figure: so much, or such a part of it."""

    size: float
    relative: bool = False

    def at(self, values: Floats) -> Floats:
        return self.size * (np.abs(values) if self.relative else np.ones_like(values, np.float64))


@dataclass(frozen=True)
class Figures:
    estimate: Floats
    low: Floats
    high: Floats

    @property
    def margin(self) -> Floats:
        """The longer side of each interval."""
        return np.maximum(self.high - self.estimate, self.estimate - self.low)

    def meet(self, target: Target) -> Bools:
        return self.margin <= target.at(self.estimate) * _GRACE

    def shortened(self) -> "Figures":
        """Without the decimals that are under a thousandth of every margin. No interval shrinks."""
        finest = float(np.min(self.margin, where=self.margin > 0, initial=1e3))
        unit = 10.0 ** (3 - math.floor(math.log10(finest)))
        steps = ((np.rint, self.estimate), (np.floor, self.low), (np.ceil, self.high))
        return Figures(*(rounding(x * unit) / unit + 0.0 for rounding, x in steps))


class Estimator(ABC):
    @property
    def width(self) -> int:
        """The parts for each group."""
        return 1

    @property
    @abstractmethod
    def max_contribution(self) -> int:
        """The most that one row adds to a group's parts, as the sum of their sizes."""

    @abstractmethod
    def queries(self, rows: Query) -> list[Query]:
        """The totals that it needs. `rows` has the groups, the filter and any weight."""

    def parts(self, totals: Sequence[Ints]) -> Ints:
        return totals[0].reshape(-1, self.width)

    @abstractmethod
    def values(self, parts: Floats) -> Floats:
        """Each group's figure."""

    @abstractmethod
    def figures(self, parts: Floats, noise: Floats, mechanism: NoiseMechanism) -> Figures:
        """Each group's figure and interval, from noisy parts alone."""

    @abstractmethod
    def tolerance(self, parts: Floats, target: Target, mechanism: NoiseMechanism) -> Floats:
        """The noise at which each group's interval meets the target in nearly every run."""

    def rough_tolerance(self, parts: Floats, target: Target, mechanism: NoiseMechanism) -> Floats:
        """The tolerance from parts that are noisy or guessed. It is never nothing."""
        return self.tolerance(parts, target, mechanism)

    def near_zero(self, parts: Floats, noise: float) -> Bools:
        """The groups whose figure could be zero, if each part is off by so much."""
        return np.equal(self.values(parts), 0)

    @abstractmethod
    def typical(self) -> Floats:
        """A guess at one row's parts, from the bounds alone."""


def _most(factors: Sequence[ClampedValue]) -> int:
    return math.prod(max(map(abs, x.ends)) for x in factors)


@dataclass(frozen=True)
class Sum(Estimator):
    """A count or a sum. One that is `rounded` is published as whole numbers."""

    factors: tuple[ClampedValue, ...]
    rounded: bool = False

    @property
    def step(self) -> float:
        return math.prod(x.step for x in self.factors)

    @property
    def max_contribution(self) -> int:
        return _most(self.factors)

    def queries(self, rows: Query) -> list[Query]:
        return [replace(rows, factors=self.factors)]

    def values(self, parts: Floats) -> Floats:
        return parts[:, 0] * self.step

    def figures(self, parts: Floats, noise: Floats, mechanism: NoiseMechanism) -> Figures:
        value, margin = self.values(parts), noise * self.step
        if not self.rounded:
            return Figures(value, value - margin, value + margin)
        return whole_figures(np.floor(value + 0.5), value - margin, value + margin)

    def margins(self, noise: Floats) -> Floats:
        return np.ceil(noise - 0.5) + 0.0 if self.rounded else noise * self.step

    def tolerance(self, parts: Floats, target: Target, mechanism: NoiseMechanism) -> Floats:
        # A relative target is judged against an estimate that the noise may have lowered.
        margin = target.at(self.values(parts)) / (1 + target.size * target.relative) / self.step
        # Noise under k + ½ rounds to an error of at most k.
        return np.floor(margin) + 0.499 if self.rounded else margin

    def rough_tolerance(self, parts: Floats, target: Target, mechanism: NoiseMechanism) -> Floats:
        return self.tolerance(np.maximum(np.abs(parts), self.max_contribution), target, mechanism)

    def near_zero(self, parts: Floats, noise: float) -> Bools:
        return np.abs(parts[:, 0]) <= noise

    def typical(self) -> Floats:
        return np.array([self.max_contribution / 4 ** len(self.factors)])


def whole_figures(estimate: Floats, low: Floats, high: Floats) -> Figures:
    """Intervals narrowed to whole numbers, which cover a whole truth just as often."""
    return Figures(
        estimate, np.minimum(np.ceil(low), estimate), np.maximum(np.floor(high), estimate)
    )


@dataclass(frozen=True)
class Ratio(Estimator):
    """A mean, or a share of rows that meet `of`.

    A row splits the range between the bounds into the part below its value and the part above,
    and each is summed. Together they move by no more than the sum alone would, so a group's size
    comes free (Kulesza, Suresh and Wang 2024). A share is the mean of 0s and 1s.
    """

    of: ClampedValue | tuple[Condition, ...]
    weights: tuple[ClampedValue, ...]

    @property
    def width(self) -> int:
        return 2

    @cached_property
    def _ends(self) -> tuple[int, int]:
        return self.of.ends if isinstance(self.of, ClampedValue) else (0, 1)

    @cached_property
    def _range(self) -> tuple[float, float]:
        """The least value, and how far above it the greatest lies."""
        (low, high), step = self._ends, self.of.step if isinstance(self.of, ClampedValue) else 1
        return low * step, (high - low) * step

    @property
    def max_contribution(self) -> int:
        return (self._ends[1] - self._ends[0]) * _most(self.weights)

    def queries(self, rows: Query) -> list[Query]:
        if isinstance(self.of, ClampedValue):
            return [replace(rows, factors=(*self.weights, x)) for x in (self.of, self.of.presence)]
        return [replace(rows, where=(*rows.where, *self.of)), rows]

    def parts(self, totals: Sequence[Ints]) -> Ints:
        (sums, sizes), (low, high) = map(np.ravel, totals), self._ends
        sizes = sizes.astype(sums.dtype)
        return np.column_stack([sums - low * sizes, high * sizes - sums])

    def values(self, parts: Floats) -> Floats:
        return self._scaled(self._fraction(parts))

    def figures(self, parts: Floats, noise: Floats, mechanism: NoiseMechanism) -> Figures:
        """Every value that the noisy parts do not rule out, as in Fieller's interval."""
        # Taking a negative part as nothing only ever widens the interval.
        below, above = np.maximum(parts, 0).T
        low, high = (
            _least(below, above, noise, mechanism),
            1 - _least(above, below, noise, mechanism),
        )
        ends = self._scaled(low), self._scaled(high)
        return Figures(np.clip(self.values(parts), *ends), *ends)

    def tolerance(self, parts: Floats, target: Target, mechanism: NoiseMechanism) -> Floats:
        (start, span), fraction = self._range, self._fraction(parts)
        allowed = target.at(self.values(parts)) / span
        ends = (np.interp(fraction + x, *blend_margins(mechanism)) for x in (-allowed, allowed))
        # The room is a noisy size or a noisy sum, and must still do when the noise lowers it.
        doubt = target.size / span
        doubt *= math.hypot(start, start + span) if target.relative else math.sqrt(2)
        return np.asarray(np.abs(parts.sum(axis=1)) * allowed / (np.maximum(*ends) + doubt))

    def rough_tolerance(self, parts: Floats, target: Target, mechanism: NoiseMechanism) -> Floats:
        parts = np.maximum(parts, np.abs(parts).sum(axis=1, keepdims=True) / 1e4 + 1e-9)
        least = Target(target.size * self._range[1] / 1e4 if target.relative else target.size)
        return np.maximum(*(self.tolerance(parts, x, mechanism) for x in (target, least)))

    def near_zero(self, parts: Floats, noise: float) -> Bools:
        # This blend of the parts is the sum of the values, times the width of the bounds.
        low, high = self._ends
        blend = high * parts[:, 0] + low * parts[:, 1]
        return np.asarray(np.abs(blend) <= noise * math.hypot(low, high))

    def typical(self) -> Floats:
        return np.array([x * self.max_contribution / 4 ** len(self.weights) for x in (0.25, 0.75)])

    def _scaled(self, fraction: Floats) -> Floats:
        return self._range[0] + self._range[1] * fraction

    @staticmethod
    def _fraction(parts: Floats) -> Floats:
        below, above = np.maximum(parts, 0).T
        size = below + above
        return np.asarray(np.divide(below, size, out=np.full(len(size), 0.5), where=size > 0))


def _least(below: Floats, above: Floats, noise: Floats, mechanism: NoiseMechanism) -> Floats:
    """The least p at which (1 − p) below − p above is within its margin. That crosses just once."""
    low = np.zeros(len(below))
    for halving in range(1, 31):
        tried = low + 0.5**halving
        beyond = below - tried * (below + above) > noise * np.interp(
            tried, *blend_margins(mechanism)
        )
        low = np.where(beyond, tried, low)
    return low


@dataclass(frozen=True)
class Quantile(Estimator):
    """A quantile, read off a noisy histogram, whose bins are a fraction of the target wide."""

    q: float
    grid: Axis
    weights: tuple[ClampedValue, ...]

    # A tolerance is simulated in so many runs, for at most so many of the hardest groups.
    RUNS, HARDEST = 40, 12

    @property
    def width(self) -> int:
        return self.grid.size

    @property
    def max_contribution(self) -> int:
        return _most(self.weights)

    @cached_property
    def _spans(self) -> Floats:
        return np.array(self.grid.domain.spans, np.float64).T

    def queries(self, rows: Query) -> list[Query]:
        return [replace(rows, axes=(*rows.axes, self.grid))]

    def values(self, parts: Floats) -> Floats:
        return self._crossing(self._excess(parts))

    def figures(self, parts: Floats, noise: Floats, mechanism: NoiseMechanism) -> Figures:
        """The bins in which the excess could change sign, for all that the noise shows."""
        excess, margins = (
            self._excess(parts),
            noise[:, None] * _rank_margins(self.q, self.width, mechanism),
        )
        possible = (excess <= margins)[:, :-1] & (excess >= -margins)[:, 1:]
        # Where no bin is possible, both searches give an end, and nothing is ruled out.
        first, last = possible.argmax(axis=1), self.width - 1 - possible[:, ::-1].argmax(axis=1)
        low, high = self._spans[0][first], self._spans[1][last]
        return Figures(np.clip(self._crossing(excess), low, high), low, high)

    def tolerance(self, parts: Floats, target: Target, mechanism: NoiseMechanism) -> Floats:
        """The tolerance, simulated for the groups that seem hardest. The others have no limit."""
        rough = self.rough_tolerance(parts, target, mechanism)
        hardest = np.argsort(rough)[: self.HARDEST]
        true = np.repeat(parts[hardest], self.RUNS, axis=0)
        draws = mechanism.trial(true)

        def holds(noise: Floats) -> Bools:
            each = np.repeat(noise, self.RUNS)
            met = self.figures(true + each[:, None] * draws, each, mechanism).meet(target)
            return np.asarray(
                met.reshape(-1, self.RUNS).mean(axis=1) >= min(mechanism.confidence, 0.95)
            )

        found = floor = rough[hardest] / 2**8
        for halving in range(-3, 6):
            tried = found * 2 ** (0.5**halving)
            found = np.where(holds(tried), tried, found)
        tolerance = np.full(len(parts), math.inf)
        tolerance[hardest] = np.where(found > floor, found, 0)
        return tolerance

    def rough_tolerance(self, parts: Floats, target: Target, mechanism: NoiseMechanism) -> Floats:
        """A fifth of the rows that lie within the target of the quantile."""
        value = self.values(parts)[:, None]
        allowed = target.at(value)
        near = (self._spans[1] >= value - allowed) & (self._spans[0] <= value + allowed)
        held = np.maximum((parts * near).sum(axis=1), np.abs(parts.sum(axis=1)) / 1e3 + 1e-9)
        return np.asarray(held / 5 / _rank_margins(self.q, self.width, mechanism).mean())

    def typical(self) -> Floats:
        return np.full(self.width, self.max_contribution / 4 ** len(self.weights) / self.width)

    def _excess(self, parts: Floats) -> Floats:
        """At each edge: how much more than the part q of the group lies below it."""
        below = np.cumsum(np.pad(parts, ((0, 0), (1, 0))), axis=1)
        return np.asarray(below - self.q * below[:, -1:])

    def _crossing(self, excess: Floats) -> Floats:
        """Counting the edges that fall short takes the middle of several crossings."""
        bins = (excess[:, 1:-1] < 0).sum(axis=1)
        before, after = (np.take_along_axis(excess, bins[:, None] + i, 1)[:, 0] for i in (0, 1))
        rise = after - before
        part = np.clip(np.divide(-before, rise, out=np.full(len(rise), 0.5), where=rise > 0), 0, 1)
        start, end = self._spans[:, bins]
        value = start + part * (end - start)
        return np.asarray(np.rint(value) if self.grid.domain.whole else value)


@lru_cache(maxsize=256)
def _rank_margins(q: float, bins: int, mechanism: NoiseMechanism) -> Floats:
    """The margin of the excess at each edge, over that of one draw."""
    edges = np.arange(bins + 1)
    deviations = np.sqrt((1 - q) ** 2 * edges + q**2 * (bins - edges))
    # The margin is nearly in proportion to the deviation, so the ratio is worked out sparsely.
    some = np.unique(np.rint(np.geomspace(1, bins + 1, 8)).astype(int)) - 1
    some = np.union1d(some, bins - some)
    ratios = [mechanism.margin([1 - q, q], [i, bins - i]) / deviations[i] for i in some]
    return np.asarray(np.interp(edges, some, ratios) * deviations / mechanism.unit)
