"""Quantiles, each read off a noisy histogram for its group."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from dpreport import limits
from dpreport.model import Bools, Floats
from dpreport.privacy.calibration import NoiseMechanism
from dpreport.products.statistics.estimators import Estimator, effective_rows, largest_product
from dpreport.products.statistics.figures import Figures, Margins, Removed, Target
from dpreport.schema.domain import Domain
from dpreport.schema.queries import Axis, ClampedValue, Query

# The bins are this part of the target wide, and stop narrowing at this part of the bounds.
GRID_FINENESS, GRID_FLOOR = 3, 1_000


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
        return largest_product(self.weights)

    @property
    def span(self) -> float:
        return float(np.ptp(self.grid.domain.bounds))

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

    def allowance(self, parts: Floats, removed: Removed) -> Margins:
        """The rows that were scaled away may all lie on one side, and an end bin may run on."""
        more, value = removed.part_of(self.sizes(parts)), self.values(parts)
        low, high = self._at_ranks(parts, -(1 - self.q) * more, self.q * more)
        least, most = removed.value.ends
        if removed.value.below:
            low = np.where(low <= self._spans[1][0], np.minimum(least, low), low)
        if removed.value.above:
            high = np.where(high >= self._spans[0][-1], np.maximum(most, high), high)
        return np.maximum(value - low, 0), np.maximum(high - value, 0)

    def sampling_error(self, parts: Floats, squares: Floats, spread: Floats) -> Floats:
        """From the quantiles two standard errors of a share away (Woodruff 1952)."""
        shift = 2 * np.sqrt(self.q * (1 - self.q) / effective_rows(self.sizes(parts), squares))
        low, high = self._at_ranks(parts, -shift, shift)
        return np.asarray(np.maximum(high - low, 0) / 4)

    def _at_ranks(self, parts: Floats, *shifts: Floats) -> list[Floats]:
        """The quantiles at q plus each of these."""
        excess, sizes = self._excess(parts), self.sizes(parts)
        return [self._crossing(excess - (x * sizes)[:, None]) for x in shifts]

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


def grid_edges(domain: Domain, target: Target) -> tuple[float, ...]:
    """Edges for a quantile's histogram. Zero, which is often a spike, has a bin to itself."""
    low, high = domain.bounds
    width, largest = float(target.size) / GRID_FINENESS, max(-low, high)
    if target.relative:
        least = max(low, -high, largest / GRID_FLOOR)
        number = min(math.ceil(math.log(largest / least) / math.log1p(width)), limits.BINS)
        away = np.append(np.linspace(0, least, 20), np.geomspace(least, largest, number + 1))
        edges = np.append(-away, away)
    else:
        edges = np.linspace(low, high, min(math.ceil((high - low) / width), limits.BINS) + 1)
    edges = np.append(edges, [0, 1e-30])
    edges = np.unique(np.ceil(edges) if domain.whole else edges)
    return (low, *(x + 0.0 for x in edges.tolist() if low < x < high + domain.whole), high)
