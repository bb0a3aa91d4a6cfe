"""What each statistic measures, and how noisy measurements become a figure with an interval.

Each group has a row of `parts`: whole numbers to which noise is added. `noise` is the margin of
that noise, in the parts' own units, and `tolerance` is the most at which a target still holds.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dpreport.model import Bools, Floats, Ints
from dpreport.privacy.calibration import NoiseMechanism, blend_margins
from dpreport.products.statistics.figures import Figures, Margins, Removed, Target
from dpreport.schema.conditions import Condition
from dpreport.schema.queries import ClampedValue, Query


class Estimator(ABC):
    """One kind of statistic. Contribution bounding goes by the totals of its last query."""

    @property
    def width(self) -> int:
        """The parts for each group."""
        return 1

    @property
    @abstractmethod
    def max_contribution(self) -> int:
        """The most that one row adds to a group's parts, as the sum of their sizes."""

    @property
    def per_unit(self) -> int:
        """What one step of the last query adds to a group's parts."""
        return 1

    @property
    def span(self) -> float:
        """How far apart its figures can lie."""
        return math.inf

    def sizes(self, parts: Floats) -> Floats:
        """Each group's total of the last query, without its sign."""
        return np.asarray(np.abs(parts.sum(axis=1)) / self.per_unit)

    @abstractmethod
    def queries(self, rows: Query) -> list[Query]:
        """The totals that it needs. `rows` has the groups, the filter and any weight."""

    def parts(self, totals: Sequence[Ints]) -> Ints:
        return totals[0].reshape(-1, self.width)

    @abstractmethod
    def values(self, parts: Floats) -> Floats:
        """Each group's figure."""

    def exact(self, totals: Sequence[Ints]) -> Floats:
        """Each group's figure from exact totals, however wide the bounds."""
        return self.values(self.parts(totals).astype(np.float64))

    @abstractmethod
    def allowance(self, parts: Floats, removed: Removed) -> Margins:
        """The room that each interval needs for what bounding and clamping removed."""

    @abstractmethod
    def sampling_error(self, parts: Floats, squares: Floats, spread: Floats) -> Floats:
        """Each weighted figure's standard error.

        `squares` are the sums of squares of the last query's terms, in its steps. `spread` is the
        standard deviation of one row's influence, where the parts do not tell it.
        """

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


def largest_product(factors: Sequence[ClampedValue]) -> int:
    return math.prod(max(map(abs, x.ends)) for x in factors)


def effective_rows(sizes: Floats, squares: Floats) -> Floats:
    """Kish's effective sample size, from the sums of the weights and of their squares."""
    return np.asarray(np.maximum(sizes**2 / np.maximum(squares, 1), 1))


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
        return largest_product(self.factors)

    def queries(self, rows: Query) -> list[Query]:
        return [replace(rows, factors=self.factors)]

    def values(self, parts: Floats) -> Floats:
        return parts[:, 0] * self.step

    def figures(self, parts: Floats, noise: Floats, mechanism: NoiseMechanism) -> Figures:
        value, margin = self.values(parts), noise * self.step
        if not self.rounded:
            return Figures(value, value - margin, value + margin)
        return Figures(np.floor(value + 0.5), value - margin, value + margin).whole()

    def gain(self, removed: Removed) -> float:
        """What totals are multiplied by, to give each group back its share of what was removed."""
        return 1 if removed.value.signed else 1 + removed.share

    def allowance(self, parts: Floats, removed: Removed) -> Margins:
        value, gain = removed.value, self.gain(removed)
        kept = np.maximum(self.sizes(parts) / gain, removed.least)
        up = down = kept * removed.part_of(kept)
        if not value.signed:
            # The true total lies no nearer to zero than what was kept.
            inwards = np.minimum(up, kept * (gain - 1))
            down, up = np.where(parts[:, 0] < 0, (up, inwards), (inwards, up))
        if value.rows:
            # With the values taken out, the total is one of rows or of weights.
            weights = kept * gain * self.factors[-1].step / value.typical
            below, above = value.allowance(removed.rows(weights, self.factors[:-1]))
            unit = weights / self.factors[-1].step
            down, up = down + below * unit, up + above * unit
        return down * self.step, up * self.step

    def sampling_error(self, parts: Floats, squares: Floats, spread: Floats) -> Floats:
        return np.asarray(np.sqrt(squares) * self.step)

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


@dataclass(frozen=True)
class Ratio(Estimator):
    """A mean, or a share of rows that meet `of`.

    A row splits the range between the bounds into the part below its value and the part above,
    and each is summed. Together they move by no more than the sum alone would, so a group's size
    comes free (Kulesza, Suresh and Wang 2024). A share is the mean of 0s and 1s. A mean for each
    person is of their totals, held between the two numbers of steps in `totals`.
    """

    of: ClampedValue | tuple[Condition, ...]
    weights: tuple[ClampedValue, ...]
    totals: tuple[int, int] | None = None

    @property
    def width(self) -> int:
        return 2

    @cached_property
    def _ends(self) -> tuple[int, int]:
        return self.totals or (self.of.ends if isinstance(self.of, ClampedValue) else (0, 1))

    @cached_property
    def _range(self) -> tuple[float, float]:
        """The least value, and how far above it the greatest lies."""
        return self._ends[0] * self._step, self.per_unit * self._step

    @property
    def span(self) -> float:
        return self._range[1]

    @property
    def _step(self) -> float:
        return self.of.step if isinstance(self.of, ClampedValue) else 1

    @property
    def per_unit(self) -> int:
        return self._ends[1] - self._ends[0]

    @property
    def max_contribution(self) -> int:
        return self.per_unit * largest_product(self.weights)

    def queries(self, rows: Query) -> list[Query]:
        if isinstance(self.of, ClampedValue):
            sums = replace(rows, factors=(*self.weights, self.of), per_person=self.totals)
            return [sums, replace(rows, factors=(*self.weights, self.of.presence))]
        return [replace(rows, where=(*rows.where, *self.of)), rows]

    def parts(self, totals: Sequence[Ints]) -> Ints:
        (sums, sizes), (low, high) = map(np.ravel, totals), self._ends
        sizes = sizes.astype(sums.dtype)
        return np.column_stack([sums - low * sizes, high * sizes - sums])

    def values(self, parts: Floats) -> Floats:
        return self._scaled(self._fraction(parts))

    def exact(self, totals: Sequence[Ints]) -> Floats:
        sums, sizes = map(np.ravel, totals)
        return np.asarray(sums / np.maximum(sizes, 1) * self._step, np.float64)

    def allowance(self, parts: Floats, removed: Removed) -> Margins:
        """The rows that were scaled away may lie at either bound, or two deviations off."""
        value, fraction = removed.value, self._fraction(parts)
        more = removed.part_of(self.sizes(parts))
        down, up = (
            more / (1 + more) * np.minimum(x * self._range[1], 2 * value.deviation)
            for x in (fraction, 1 - fraction)
        )
        # A group whose mean is further out has more of its values past the bounds.
        uneven = np.clip(np.abs(self.values(parts)) / value.typical, 1, 2) ** 2
        below, above = value.allowance(removed.rows(self.sizes(parts), self.weights), uneven)
        return down + below, up + above

    def sampling_error(self, parts: Floats, squares: Floats, spread: Floats) -> Floats:
        rows = effective_rows(self.sizes(parts), squares)
        if not isinstance(self.of, ClampedValue):
            # Agresti and Coull's (1998) share, which keeps a margin where few or all rows count.
            share = (self._fraction(parts) * rows + 2) / (rows + 4)
            spread = np.sqrt(share * (1 - share))
        return np.asarray(spread / np.sqrt(rows))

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
        lowered = target.size / span
        lowered *= math.hypot(start, start + span) if target.relative else math.sqrt(2)
        return np.asarray(np.abs(parts.sum(axis=1)) * allowed / (np.maximum(*ends) + lowered))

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
