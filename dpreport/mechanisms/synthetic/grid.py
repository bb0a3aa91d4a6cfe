"""Ever finer cells within a column's bins, which depend on the config alone."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dpreport.attributes.domain import Domain
from dpreport.model import Floats, Ints

DEPTH = 3
# No level is begun from one with more cells than this. Each has about eleven times the last's.
_MOST_CELLS = 6_000


@dataclass(frozen=True)
class Grid:
    """Each level lists where its cells start, and splits those of the level before.

    The first has the bins. Later ones cut at round numbers and at powers of ten, and give each
    earlier cut's own value a cell, since that is where spikes lie.
    """

    domain: Domain
    levels: list[Floats]

    @classmethod
    def of(cls, domain: Domain, spans: Iterable[tuple[float, float]] = ()) -> "Grid":
        """No cell will straddle an end of any of these inclusive ranges."""
        (low, high), whole = domain.bounds, domain.whole
        opens, closes = np.array([*spans], np.float64).reshape(-1, 2).T

        def within(*parts: Floats) -> Floats:
            points = np.concatenate(parts)
            points = np.unique(np.ceil(points) if whole else points) + 0.0
            return np.asarray(points[(low <= points) & (points <= high)])

        cuts = within(np.array(domain.edges[:-1]), opens)
        levels = [within(cuts, _after(closes, whole))]
        while len(levels) <= DEPTH and len(levels[-1]) <= _MOST_CELLS:
            starts = _after(cuts, whole)
            finer = _round_numbers(np.append(cuts, high), whole)
            cuts = within(cuts, finer, _landmarks(low, high))
            if len(level := within(levels[-1], cuts, starts)) == len(levels[-1]):
                break
            levels.append(level)
        return cls(domain, levels)

    @cached_property
    def finest(self) -> Domain:
        return self.starting(self.levels[-1])

    def starting(self, starts: Floats) -> Domain:
        """The same column, in the cells that start at these values."""
        return replace(self.domain, edges=(*starts.tolist(), self.domain.bounds[1]))

    def ends(self, starts: Floats) -> Floats:
        """The first value past each cell."""
        return np.append(starts[1:], _after(np.array(self.domain.bounds[1:]), self.domain.whole))

    def gathered(self, finest: Ints, starts: Floats) -> Ints:
        """From counts in the finest cells to counts in these."""
        last = self.levels[-1]
        return np.add.reduceat(finest[: len(last)], np.searchsorted(last, starts))


def _after(values: Floats, whole: bool) -> Floats:
    return np.floor(values) + 1 if whole else np.nextafter(values, np.inf)


def _round_numbers(cuts: Floats, whole: bool) -> Floats:
    """Between each two cuts, up to ten multiples of a power of ten."""
    apart = np.diff(cuts) > 1e-12 * np.abs(cuts[1:])
    lows, highs = cuts[:-1][apart, None], cuts[1:][apart, None]
    power = np.ceil(np.log10(highs - lows) - 1.000001).clip(0 if whole else -20, None)
    # Dividing by an exact power gives the very number that its decimal digits are read as.
    up, down = 10 ** np.maximum(power, 0), 10 ** np.maximum(-power, 0)
    points = (np.floor(lows * down / up) + np.arange(1, 12)) * up / down
    return np.asarray(points[(lows < points) & (points < highs)])


def _landmarks(low: float, high: float) -> Floats:
    """Zero and powers of ten, for a long tail under a huge bound, and the bound, for top-coding."""
    top = math.ceil(math.log10(max(abs(low), abs(high)) or 1))
    powers = [float(f"1e{x}") for x in range(min(-2, top - 4), top + 1)]
    return np.array([0, high, *powers, *(-x for x in powers)])
