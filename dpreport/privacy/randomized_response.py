"""Randomized response: each row reports its cell, and chance may overrule it."""

import math
import sys
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from dpreport.model import Bools, Floats, Ints, Model
from dpreport.notes import Note
from dpreport.privacy.noise import Noise
from dpreport.wording import certainty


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
    """A local mechanism. `epsilon` is nominal, for one row; `summary` is in lay words."""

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
        """Runs × cells: the reports that name each cell. They follow `perturb`, without rows."""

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


class KAry(Redraw):
    """k-ary randomized response: keep with chance e^ε / (e^ε + k − 1), else name another cell.

    A report is e^ε times likelier from its own cell than from any other, so it is ε-DP. It is drawn
    here as a redraw from all k cells, with chance k / (e^ε + k − 1). Rounding that chance up can
    only bring the cells' odds closer together.
    """

    name = "k-ary"
    summary = Note("mechanisms.k-ary")

    def chance(self, cells: int, epsilon: float) -> float:
        odds = math.exp(-epsilon)
        return cells * odds / (1 + (cells - 1) * odds)

    def pool(self, counts: Ints) -> Floats:
        return np.full(len(counts), 1 / len(counts))

    def draw(self, values: Ints, cells: int, noise: Noise) -> Ints:
        return noise.integers(cells, len(values))

    def correction(self, cells: int, epsilon: float) -> Correction:
        own = 1 / (1 + (cells - 1) * math.exp(-epsilon))
        return Correction(own=own, other=own * math.exp(-epsilon))


class TwoCoin(Redraw):
    """The two-coin mechanism behind the figures of Dobrota (2021).

    With p = e^ε / (e^ε + 1), keep with chance p², else copy the value of a random row.
    There is no guarantee at any ε. A value that one person alone holds can appear if they hold
    it and never if they do not, so the ratio of the two chances is infinite.
    """

    name = "two-coin"
    summary = Note("mechanisms.two-coin")
    exact = True

    def guarantee(self, *, epsilon: float) -> None:
        return None

    def chance(self, cells: int, epsilon: float) -> float:
        return 1 - certainty(epsilon) ** 2

    def pool(self, counts: Ints) -> Floats:
        return counts / float(counts.sum())

    def draw(self, values: Ints, cells: int, noise: Noise) -> Ints:
        return values[noise.integers(len(values), len(values))]

    def correction(self, cells: int, epsilon: float) -> None:
        return None


class TwoCoinText(TwoCoin):
    """The same as the paper's text has it: keep with chance p + (1 − p)². It promises no more."""

    name = "two-coin-text"
    summary = Note("mechanisms.two-coin-text")

    def chance(self, cells: int, epsilon: float) -> float:
        p = certainty(epsilon)
        return (1 - p) * p


class Unary(Bits):
    """Optimised unary encoding (Wang, Blocki, Li and Jha 2017).

    The true bit is 1 with chance 1/2, and the others with q = 1 / (e^ε + 1).
    Two inputs differ in two bits, so the worst ratio is (1/2)(1 − q) / ((1/2) q) = e^ε.
    """

    name = "unary"
    summary = Note("mechanisms.unary")

    def flips(self, epsilon: float) -> tuple[float, float]:
        odds = math.exp(-epsilon)
        return 0.5, odds / (1 + odds)


@dataclass(frozen=True)
class Rappor(Bits):
    """Basic RAPPOR, with a bit for each cell (Erlingsson, Pihur and Korolova 2014).

    Each bit is replaced by a fair coin with chance f = 2 / (1 + e^(ε/2)).
    Two inputs differ in two bits, so that costs 2 ln((1 − f/2) / (f/2)) = ε however often it is
    reported. The second stage then reports a 0 as 1 with chance `p`, and a 1 with chance `q`.
    """

    name = "rappor"
    summary = Note("mechanisms.rappor")

    p: float = 0
    q: float = 1

    def with_second_stage(self, *, p: float, q: float) -> "Rappor":
        return Rappor(p, q)

    def flips(self, epsilon: float) -> tuple[float, float]:
        odds = math.exp(-epsilon / 2)
        moved = odds / (1 + odds) * (self.q - self.p)
        return 1 - self.q + moved, self.p + moved

    def guarantee(self, *, epsilon: float) -> float:
        """For one report. Reports repeated through the second stage add up to at most the knob."""
        lost, gained = self.flips(epsilon)
        if (self.p, self.q) == (0, 1) or not (lost and gained):
            return epsilon
        return math.log1p(-lost) - math.log(lost) + math.log1p(-gained) - math.log(gained)


RESPONSE: dict[str, Response] = {
    x.name: x for x in (KAry(), TwoCoin(), TwoCoinText(), Unary(), Rappor())
}

# The mechanisms whose output is a table of rows, and so can be exported as records.
ON_ROWS = {name: x for name, x in RESPONSE.items() if isinstance(x, Redraw)}
