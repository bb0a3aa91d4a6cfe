"""Randomized response: each row reports its cell, and chance may overrule it."""

import sys
from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from dpreport.mechanisms.noise import Noise
from dpreport.model import Bools, Floats, Ints, Model
from dpreport.notes import Note


class Correction(Model):
    """The unbiased estimator of a cell's count: (reported − `other` × rows) / (`own` − `other`).

    A row's report names its true cell with chance `own`, and any one other with chance `other`.
    """

    own: float
    other: float

    def estimate(self, reported: Floats, rows: int) -> Floats:
        return (reported - self.other * rows) / (self.own - self.other)

    @property
    def sentence(self) -> str:
        return (
            f"To estimate how many rows truly hold a value, count the rows that show it, subtract "
            f"{self.other:.10g} × the number of rows, and divide by {self.own - self.other:.10g}. "
            "Take means from the corrected counts, and correct a cross-tabulation along each "
            "of its columns in turn."
        )


class Response(ABC):
    """`epsilon` is always the knob for one row. `summary` is the law, for a lay reader."""

    name: ClassVar[str]
    summary: ClassVar[Note]
    gives_rows: ClassVar[bool]

    def guarantee(self, *, epsilon: float) -> float | None:
        """The ε that one row is promised, or None where there is no promise."""
        return epsilon

    def with_second_stage(self, *, p: float, q: float) -> "Response":
        """Only RAPPOR has one."""
        return self

    @abstractmethod
    def rates(self, counts: Ints, epsilon: float) -> tuple[Floats, Floats]:
        """For each cell, the chance that a report names it: from a row in it, and from another."""

    @abstractmethod
    def correction(self, cells: int, epsilon: float) -> Correction | None:
        """None where the reported counts are unbiased as they stand."""

    @abstractmethod
    def perturb(self, values: Ints, cells: int, epsilon: float, noise: Noise) -> Ints | Bools:
        """Each row's report, where `values` are cells numbered from 0 to `cells` − 1."""

    @abstractmethod
    def reported(
        self, counts: Ints, epsilon: float, trials: int, rng: np.random.Generator
    ) -> Floats:
        """Runs × cells: the reports that name each cell. The law of `perturb`, without rows."""

    def estimate(self, reported: Floats, rows: int, epsilon: float) -> Floats:
        """Unbiased counts, which may be negative."""
        correction = self.correction(reported.shape[-1], epsilon)
        return correction.estimate(reported, rows) if correction else reported

    def variance(self, counts: Ints, epsilon: float) -> Floats:
        """The variance of `estimate` in each cell, whose reports are a sum of two binomials."""
        own, other = self.rates(counts, epsilon)
        spread = counts * own * (1 - own) + (counts.sum() - counts) * other * (1 - other)
        correction = self.correction(len(counts), epsilon)
        return np.asarray(
            spread / (correction.own - correction.other) ** 2 if correction else spread
        )


class Redraw(Response):
    """A row keeps its value, or else draws a new one from a pool. The new one may be the same.

    An `exact` mechanism works on a column's distinct values, and the others on its cells.
    """

    gives_rows = True
    exact: ClassVar[bool] = False

    @abstractmethod
    def chance(self, cells: int, epsilon: float) -> float:
        """The chance that a row draws again."""

    @abstractmethod
    def pool(self, counts: Ints) -> Floats:
        """The chance of each cell in a new draw."""

    @abstractmethod
    def draw(self, values: Ints, cells: int, noise: Noise) -> Ints:
        """A draw from the pool for each row."""

    def rates(self, counts: Ints, epsilon: float) -> tuple[Floats, Floats]:
        chance = self.chance(len(counts), epsilon)
        other = chance * self.pool(counts)
        return 1 - chance + other, other

    def perturb(self, values: Ints, cells: int, epsilon: float, noise: Noise) -> Ints:
        if not len(values):
            return values
        redrawn = noise.bernoulli(_at_least(self.chance(cells, epsilon)), len(values))
        return np.where(redrawn, self.draw(values, cells, noise), values)

    def reported(
        self, counts: Ints, epsilon: float, trials: int, rng: np.random.Generator
    ) -> Floats:
        left = rng.binomial(counts, self.chance(len(counts), epsilon), (trials, len(counts)))
        arrived = rng.multinomial(left.sum(axis=1), self.pool(counts))
        return np.asarray(counts - left + arrived, dtype=np.float64)


class Bits(Response):
    """A row reports a bit for every cell, each flipped by itself. Only the totals are of use."""

    gives_rows = False

    @abstractmethod
    def flips(self, epsilon: float) -> tuple[float, float]:
        """The chance that the true cell's 1 is reported as 0, and that a 0 is reported as 1."""

    def correction(self, cells: int, epsilon: float) -> Correction:
        lost, gained = self.flips(epsilon)
        return Correction(own=1 - lost, other=gained)

    def rates(self, counts: Ints, epsilon: float) -> tuple[Floats, Floats]:
        lost, gained = self.flips(epsilon)
        return np.full(len(counts), 1 - lost), np.full(len(counts), gained)

    def perturb(self, values: Ints, cells: int, epsilon: float, noise: Noise) -> Bools:
        lost, gained = map(_at_least, self.flips(epsilon))
        rows = len(values)
        bits = noise.bernoulli(gained, rows * cells).reshape(rows, cells)
        bits[np.arange(rows), values] = ~noise.bernoulli(lost, rows)
        return bits

    def reported(
        self, counts: Ints, epsilon: float, trials: int, rng: np.random.Generator
    ) -> Floats:
        lost, gained = self.flips(epsilon)
        shape = (trials, len(counts))
        true, false = (
            rng.binomial(counts, 1 - lost, shape),
            rng.binomial(counts.sum() - counts, gained, shape),
        )
        return np.asarray(true + false, dtype=np.float64)


def _at_least(chance: float) -> float:
    """Cover the rounding in a computed chance of noise, which a large ε takes all the way to 0."""
    return min(max(chance * (1 + 4 * sys.float_info.epsilon), sys.float_info.min), 1.0)
