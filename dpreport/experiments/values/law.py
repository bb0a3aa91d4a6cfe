"""Where noise sends each value: exact chances from the mechanism's CDF, with no loop over rows."""

from dataclasses import dataclass

import numpy as np

from dpreport.attributes.attribute import Values
from dpreport.mechanisms.additive import Additive
from dpreport.model import Floats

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
class NoisyValues:
    """The distribution of each value after noise, held within the bounds."""

    values: Values
    bounds: tuple[float, float]
    mechanism: Additive
    scale: float
    clamp: bool

    def _kept(self) -> tuple[Floats, Floats]:
        """For each value, the noise's CDF at the lower and at the upper bound."""
        low, high = (bound - self.values.points[:, None] for bound in self.bounds)
        return self.mechanism.below(low, self.scale), self.mechanism.at_most(high, self.scale)

    def below(self, cuts: Floats) -> Floats:
        """Values × cuts: the chance of landing below each cut, which lies above the lower bound."""
        chances = self.mechanism.below(cuts - self.values.points[:, None], self.scale)
        if self.clamp:
            return chances
        start, end = self._kept()
        return np.clip((chances - start) / (end - start), 0, 1)

    def transitions(self, cuts: Floats) -> Floats:
        """Values × intervals: the chance of landing in each interval that the cuts make."""
        return np.maximum(np.diff(self.below(cuts), prepend=0, append=1), 0)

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
        start, end = self._kept()
        down, up = (np.maximum(beyond - cut, 0) / (end - start) for cut in (start, 1 - end))
        return steps, down, up

    def largest_move(self, chances: Floats) -> Floats:
        """Quantiles of max |x − y| over the rows, from P(max ≤ t) = Π P(|x − y| ≤ t)."""
        steps, down, up = self._tails()
        cdf = np.exp(self.values.counts @ np.log1p(-np.minimum(down + up, 1 - 1e-16)))
        distances = np.append((steps[1:] + steps[:-1]) / 2, steps[-1])
        if self.mechanism.whole:
            return np.asarray(np.floor(distances)[np.searchsorted(cdf, chances)])
        return np.asarray(np.interp(chances, [0, *cdf, 1], [0, *distances]))

    def move_variance(self) -> tuple[float, float]:
        """The mean of Var(x − y) over the rows, and its variance from run to run."""
        steps, down, up = self._tails()
        m1, m2, m3, m4 = ((up + (-1) ** k * down) @ np.diff(steps**k) for k in (1, 2, 3, 4))
        rows = self.values.counts.sum()
        weights = self.values.counts / rows
        shift = weights @ m1
        square = m2 - 2 * shift * m1 + shift**2
        fourth = m4 - 4 * shift * m3 + 6 * shift**2 * m2 - 4 * shift**3 * m1 + shift**4
        mean = weights @ square - weights @ (m2 - m1**2) / rows
        return float(mean), float(weights @ (fourth - square**2) / rows)
