"""The values that a column of numbers may take, and the finest bins that the model cuts."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from dpreport.model import Floats, Ints
from dpreport.schema.domain import Domain

DEPTH = 3
# No level is begun from one with more cells than this. Each has about eleven times the last's.
_MOST_CELLS = 6_000


@dataclass(frozen=True)
class Grid:
    """Ever finer cells for a column of numbers. Each level lists where its cells start.

    The first has the bins. Later ones cut at round numbers and at powers of ten, and give each
    earlier cut's own value a cell, since that is where spikes lie. Values are multiples of `step`.
    """

    domain: Domain
    levels: list[Floats]
    step: float | None = None

    @classmethod
    def of(cls, domain: Domain, spans: Iterable[tuple[float, float]] = ()) -> "Grid":
        """The grid in which no cell straddles an end of any of these inclusive ranges."""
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

    @property
    def unit(self) -> float | None:
        """What every value is a multiple of."""
        return self.step or (1 if self.domain.whole else None)

    def widths(self, starts: Floats) -> Floats:
        """The room in each cell, which is next to none if no multiple of the step lies there."""
        if not self.step:
            return self.ends(starts) - starts
        first, last = self.multiples(starts)
        return np.maximum(last - first + 1, 1e-9) * self.step

    def multiples(self, starts: Floats) -> tuple[Floats, Floats]:
        """In units: the first and last value in each cell."""
        return self._reaching(starts), self._reaching(self.ends(starts)) - 1

    def times(self, units: Floats) -> Floats:
        """These multiples, each as the very number that its decimal digits are read as."""
        unit = Fraction(str(self.unit))
        return units * unit.numerator / unit.denominator + 0.0

    def above(self, values: Floats, *, strict: bool = False) -> Floats:
        """The least value that it can take from each of these up, whatever its bounds."""
        if not self.unit:
            return values + strict * self._hair(values)
        return self.times(self._reaching(np.nextafter(values, np.inf) if strict else values))

    def below(self, values: Floats, *, strict: bool = False) -> Floats:
        return 0.0 - self.above(-values, strict=strict)

    @property
    def limits(self) -> tuple[float, float]:
        """The least and the most that it can take."""
        low, high = np.array(self.domain.bounds, np.float64)[:, None]
        return float(self.above(low)[0]), float(self.below(high)[0])

    def nearest(self, values: Floats) -> Floats:
        """The nearest value that it can take."""
        rounded = self.times(np.rint(values / self.unit)) if self.unit else values
        return np.clip(rounded, *self.limits)

    def _reaching(self, values: Floats) -> Floats:
        """In units: the first multiple that is no less than each value."""
        units = np.rint(values / (self.unit or 1))
        return units + (self.times(units) < values)

    def _hair(self, values: Floats) -> Floats:
        low, high = self.domain.bounds
        return np.maximum(10.0 ** math.floor(math.log10(high - low) - 6), np.spacing(abs(values)))

    def gathered(self, finest: Ints, starts: Floats) -> Ints:
        """From counts in the finest cells to counts in these."""
        last = self.levels[-1]
        return np.add.reduceat(finest[: len(last)], np.searchsorted(last, starts))

    def coarsest(self, finest: Ints) -> Ints:
        """From counts in the finest cells to those in the first level's, and then any blanks."""
        return np.append(self.gathered(finest, self.levels[0]), finest[len(self.levels[-1]) :])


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
