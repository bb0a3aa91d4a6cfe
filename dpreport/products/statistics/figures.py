"""Figures with their intervals, the targets that they are held to, and what bounding removed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dpreport.model import Bools, Floats, Ints
from dpreport.schema.queries import ClampedValue

# An interval that was sized to just meet its target is not failed for a rounding error.
_GRACE = 1 + 1e-6

# How far each figure may be too high, and too low.
Margins = tuple[Floats, Floats]


@dataclass(frozen=True)
class Target:
    """How far each end of an interval may lie from its figure: so much, or such a part of it.

    A target that follows the sampling error has a `size` for each group.
    """

    size: float | Floats
    relative: bool = False

    def at(self, values: Floats) -> Floats:
        return self.size * (np.abs(values) if self.relative else np.ones_like(values, np.float64))

    def of(self, cells: Ints | Bools) -> "Target":
        return replace(self, size=self.size[cells]) if isinstance(self.size, np.ndarray) else self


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

    def widened(self, margins: Margins) -> "Figures":
        """With room for another error, which is independent of those already allowed for."""
        (down, up), value = margins, self.estimate
        low = np.where(down > 0, value - np.hypot(value - self.low, down), self.low)
        high = np.where(up > 0, value + np.hypot(self.high - value, up), self.high)
        return Figures(value, low, high)

    def without(self, blank: Bools) -> "Figures":
        return Figures(*(np.where(blank, np.nan, x) for x in (self.estimate, self.low, self.high)))

    def whole(self) -> "Figures":
        """With ends narrowed to whole numbers, which cover a whole truth just as often."""
        value = self.estimate
        return Figures(
            value, np.minimum(np.ceil(self.low), value), np.maximum(np.floor(self.high), value)
        )

    def shortened(self) -> "Figures":
        """Without the decimals that are under a thousandth of every margin. No interval shrinks."""
        finest = float(np.min(self.margin, where=self.margin > 0, initial=1e3))
        unit = 10.0 ** (3 - math.floor(math.log10(finest)))
        steps = ((np.rint, self.estimate), (np.floor, self.low), (np.ceil, self.high))
        return Figures(*(rounding(x * unit) / unit + 0.0 for rounding, x in steps))


@dataclass(frozen=True)
class Clamped:
    """What a noisy histogram tells of a column of numbers, once they are held within their bounds.

    The average row lost `below` and `above` to the bounds, and the column lost this `variance`.
    `lumps` are the root mean squares of what a row lost of its value, and of its squared deviation.
    `ends` are about the least and the greatest value. What is left has this `typical` size,
    `deviation` and `kurtosis`, in so many `rows`. It is `signed` if it lies on both sides of zero.
    `rounding` allows for taking each value in whole steps. It was `barely_seen` if a little more
    noise would have hidden a long stretch of its values.
    """

    below: float = 0
    above: float = 0
    variance: float = 0
    lumps: tuple[float, float] = (0, 0)
    ends: tuple[float, float] = (0, 0)
    typical: float = math.inf
    deviation: float = math.inf
    kurtosis: float = 3
    rows: float = 0
    signed: bool = False
    rounding: float = 0
    barely_seen: bool = False

    def allowance(self, rows: Floats, uneven: float | Floats = 1) -> Margins:
        """How far clamping may have moved the mean of a group of so many rows."""
        lumps = 2 * self.lumps[0] / np.sqrt(np.maximum(rows, 1)) / (self.below + self.above or 1)
        times = np.hypot(UNEVEN * uneven, lumps)
        return self.below * times + self.rounding, self.above * times + self.rounding


@dataclass(frozen=True)
class Removed:
    """What bounding took from a statistic, as the pilot measured it. Only totals are known.

    Scaling people down took this `share` of what it left, with a standard deviation of `error`, and
    took about a `lump` from each person whom it touched. `value` and `weight` are what clamping
    took. Where totals can cancel, each group is taken to hold the `least` given here. Those who
    are scaled down tend to share a few groups, so one group may lose a `cluster`.
    `lump`, `least` and `cluster` are in the steps of the totals that were bounded.
    """

    share: float = 0
    error: float = 0
    lump: float = 0
    least: float = 0
    cluster: float = 0
    value: Clamped = Clamped()
    weight: Clamped = Clamped()

    @property
    def barely_seen(self) -> bool:
        return self.value.barely_seen or self.weight.barely_seen

    def rows(self, sizes: Floats, factors: Sequence[ClampedValue]) -> Floats:
        """About how many rows make up these totals of a weight, where `factors` holds one."""
        weighted = bool(factors and self.weight.rows)
        return sizes * factors[0].step / self.weight.typical if weighted else sizes

    def part_of(self, sizes: Floats) -> Floats:
        """How much more each group of these sizes may hold than was kept, as a part of its size.

        A group can lose more than its share, and a small one loses in lumps.
        """
        lumps = self.share * self.lump / np.maximum(sizes, max(self.lump, 1))
        # Where little is removed, it is from a few people, who tend to be in the same groups.
        more = max(_UNEVEN_AMONG_MANY * self.share, min(UNEVEN * self.share, _CLUSTERED))
        scaled = np.sqrt(more**2 + 4 * (self.error**2 + lumps))
        scaled = np.hypot(scaled, np.minimum(self.cluster / np.maximum(sizes, 1), _CLUSTERED))
        clamped = UNEVEN * self.weight.above + self.weight.rounding
        return np.asarray(scaled + clamped / self.weight.typical)


# The intervals allow for a group that loses this many times its share of what was removed. The
# benchmark of coverage holds these to real tables.
UNEVEN, _UNEVEN_AMONG_MANY = 2.5, 1.2
# A cluster is at most this part of its group.
_CLUSTERED = 0.05
