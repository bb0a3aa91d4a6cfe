"""Choosing a bound from a noisy histogram of how much people contribute. This is post-processing.

Bins widen by √2, so that one histogram covers every scale. The bins that stand clear of the noise
are taken as they are, alone or as a long run. The tail beyond them is too thin to see, and is taken
to fall away geometrically, at the rate that the noisy counts there make likely.
"""

import math
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy.special import ndtri, softmax

from dpreport.model import Bools, Floats

# The chance that noise passes for people: beside a bin that has some, anywhere in a histogram that
# shows no one else, and far from those whom it does show.
_BESIDE, _ANYWHERE, _FAR = 5e-3, 2e-4, 1e-7
# A check before a spend asks that the true counts stand clear of this many times the noise.
SPARE = 1.5
# What each bin of a tail may hold, as a part of the one before. At 1 / √2 it would have no mean.
_DECAY = np.append(0, np.linspace(0.002, 0.55, 200))
# The prior chance that there is no tail at all, and how many bins a tail is followed for.
_NO_TAIL, _TAIL = 0.03, 8
# A run of so many bins, none of them clear alone, is clear at so many deviations of their sum.
_NARROWEST, _WIDEST, _TOGETHER = 4, 24, 4.5
# On average its bins hold at least so many deviations, and one counts for at most so many.
_LEVEL, _WILD = 0.8, 3
# A bin's people are spread over this many points.
_POINTS = 4


def whole_edges(most: float) -> Floats:
    """The edges of bins for whole numbers from 1 to at least `most`. Each bin holds its upper edge.

    >>> whole_edges(20).tolist()
    [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0, 11.0, 16.0, 23.0]
    """
    steps = np.arange(math.ceil(2 * math.log2(most)) + 1)
    return np.union1d([0, 5], np.rint(2 ** (steps / 2)))


@dataclass(frozen=True)
class Magnitudes:
    """How many `people` have each of some positive `sizes`, and the `bounds` worth trying."""

    sizes: Floats = field(default_factory=lambda: np.zeros(0))
    people: Floats = field(default_factory=lambda: np.zeros(0))
    bounds: Floats = field(default_factory=lambda: np.zeros(0))

    @classmethod
    def estimated(
        cls,
        edges: Floats,
        counts: Floats,
        scale: float,
        power: int,
        *,
        whole: bool = False,
        expected: float = math.inf,
        heavy: float = 0.5,
        near: float = 0,
    ) -> Self:
        """From counts with Laplace (`power` 1) or Gaussian noise of this scale.

        The tail is as `heavy` as that quantile of its posterior. None is assumed past the
        `expected` bound, unless the counts there suggest one. Where no bin is clear, people may
        still be found spread over those from a size that is `near`.
        """
        people = np.where(clear_of_noise(counts / scale, power), counts, 0)
        if people.any() or near:
            seen = np.flatnonzero(people)
            start = seen[-1] + 1 if len(seen) else edges.searchsorted(near) - 1
            spread = _plateau(counts[start : start + _WIDEST] / scale, power) * scale
            people[start : start + len(spread)] = spread
        if not people.any():
            return cls()
        last = int(np.flatnonzero(people)[-1])
        after = slice(last + 1, last + 1 + _TAIL)
        people[after] = _tail(people[last], counts[after], scale, power, heavy)
        beyond = np.flatnonzero(edges[:-1] >= expected)
        if len(beyond) and last < beyond[0]:
            people[beyond] *= counts[beyond[:2]].sum() > 1.5 * scale * _threshold(_BESIDE, power)
        held = np.flatnonzero(people)
        low, high = edges[held, None], edges[held + 1, None]
        sizes = low + (high - low) * (np.arange(_POINTS) + 0.5) / _POINTS
        sizes = np.ceil(sizes) if whole else sizes
        return cls(sizes.ravel(), np.repeat(people[held] / _POINTS, _POINTS), high.ravel())

    def __bool__(self) -> bool:
        return bool(len(self.sizes))

    @property
    def largest(self) -> float:
        return float(self.bounds.max(initial=0))

    @property
    def total(self) -> float:
        return float(self.sizes @ self.people)

    def excess(self, bound: float) -> float:
        """All that holding people to this bound would remove."""
        return float(np.maximum(self.sizes - bound, 0) @ self.people)

    def over(self, bound: float) -> "Magnitudes":
        """The amounts by which people pass a bound."""
        past, bounds = self.sizes > bound, self.bounds[self.bounds > bound]
        return Magnitudes(self.sizes[past] - bound, self.people[past], bounds - bound)

    def best_bound(
        self, noise: float, loss: float, *, restored: bool = False, rows: bool = False
    ) -> float:
        """The bound at which (noise × bound)² + (loss × excess)² is least.

        Where what is removed is `restored` by scaling the figures up, their noise grows with them.
        Where sizes are numbers of `rows`, a loss falls on no more groups than its people have rows.
        """
        excess = np.array([self.excess(x) for x in self.bounds])
        gain = self.total / (self.total - excess) if restored else 1
        touched = (self.sizes > self.bounds[:, None]) @ (self.sizes * self.people)
        lost = excess * np.maximum(loss, rows / np.sqrt(np.maximum(touched, 1)))
        return float(self.bounds[np.hypot(noise * self.bounds * gain, lost).argmin()])


def _threshold(chance: float, power: int) -> float:
    """What one draw of scale 1 passes with this chance."""
    return -math.log(2 * chance) if power == 1 else float(-ndtri(chance))


def clear_of_noise(counts: Floats, power: int) -> Bools:
    """The bins that stand clear of noise of scale 1: alone, in threes, or beside one that does."""
    near = _threshold(_BESIDE, power)

    def passing(chance: float) -> Bools:
        alone = _threshold(chance / len(counts), power)
        # Three Laplace draws have the tail of one, moved out by about 3.3.
        together = _in_threes(counts) > (alone + 3.3 if power == 1 else alone * math.sqrt(3))
        return (counts > alone) | (_in_threes(together) > 0) & (counts > near)

    seen = passing(_FAR) if passing(_FAR).any() else passing(_ANYWHERE)
    while (grown := seen | (_in_threes(seen) > 0) & (counts > near)).sum() > seen.sum():
        seen = grown
    return np.asarray(seen)


def _plateau(counts: Floats, power: int) -> Floats:
    """The people in as many of the first bins as stand clear of noise together, if any do."""
    deviation = math.sqrt(2) if power == 1 else 1
    # No one wild draw may carry a run.
    tamed = counts.clip(max=_WILD * deviation)
    # The run ends where its bins stop holding more than noise does, on the whole.
    width = int(np.append(0, tamed - _LEVEL * deviation).cumsum().argmax())
    if width < _NARROWEST or tamed[:width].sum() < _TOGETHER * deviation * math.sqrt(width):
        return np.zeros(0)
    own = counts[:width]
    return np.asarray(own.clip(0) * own.sum() / own.clip(0).sum())


def _in_threes(values: Floats | Bools) -> Floats:
    """The sum of each value and its two neighbours."""
    padded = np.pad(values.astype(np.float64), 1)
    return padded[:-2] + padded[1:-1] + padded[2:]


def _tail(last: float, counts: Floats, scale: float, power: int, heavy: float) -> Floats:
    """The people in the bins after the `last` that is clear, or zeros if none is likely."""
    tails = last * _DECAY[:, None] ** np.arange(1, len(counts) + 1)
    prior = np.append(_NO_TAIL, np.full(len(_DECAY) - 1, (1 - _NO_TAIL) / (len(_DECAY) - 1)))
    misfit = (np.abs((counts - tails) / scale) ** power).sum(axis=1) / power
    chances = softmax(np.log(prior) - misfit)
    return np.asarray(tails[np.searchsorted(chances.cumsum(), heavy)] * (chances[0] < 0.5))
