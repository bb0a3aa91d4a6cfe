"""An attack beside its control, and the interval on what it gains."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from scipy.special import betaincinv, ndtri

Measure = Literal["copies", "singling_out", "linkage", "inference"]
Attack = Literal["exact", "near", "identifier", "combination", "value", "halves", "nearest"]
Control = Literal["holdout", "original"]


@dataclass(frozen=True)
class Rate:
    """A share of successes. Where tries depend on each other, `tries` is what they are worth."""

    share: float
    tries: float

    def limits(self, tail: float) -> tuple[float, float]:
        """Clopper and Pearson's: the truth lies beyond each with a chance of at most `tail`."""
        hits = self.share * self.tries
        misses = self.tries - hits
        low = betaincinv(hits, misses + 1, tail) if hits > 0 else 0
        high = betaincinv(hits + 1, misses, 1 - tail) if misses > 0 else 1
        return float(low), float(high)


@dataclass(frozen=True)
class Contest:
    """How an attack fared on the original's people (`real`) and on its control (`chance`).

    `spread` is a floor under the standard deviation of the difference, where the tries share
    their targets. `examples` pairs a few shared rows with the real rows that they match.
    """

    measure: Measure
    attack: Attack
    columns: list[str]
    tries: int
    real: Rate
    chance: Rate
    spread: float = 0
    control: Control = "holdout"
    examples: tuple[tuple[int, int], ...] = ()

    def risk(self, tail: float) -> tuple[float, float, float]:
        """(real − chance) / (1 − chance), with its lower and upper limits. Any may be negative.

        It is 1 less the ratio of the failure rates, whose limits are recovered from each rate's
        own (Donner and Zou, 2012).
        """
        a, c = self.real.share, self.chance.share
        (a_low, a_high), (c_low, c_high) = self.real.limits(tail), self.chance.limits(tail)
        margin = float(ndtri(tail)) * self.spread
        c_low = max(0, min(c_low, c - _other_side(margin, a_high - a)))
        c_high = min(1, max(c_high, c + _other_side(margin, a - a_low)))
        least = _least_ratio(1 - a, 1 - a_high, 1 - c, 1 - c_low)
        inverse = _least_ratio(1 - c, 1 - c_high, 1 - a, 1 - a_low)
        value = (a - c) / (1 - c) if c < 1 else 0
        return value, 1 - 1 / inverse if inverse else -math.inf, 1 - least

    def can_tell(self, tail: float) -> bool:
        """Whether even an attack that never failed would stand out from the control."""
        return replace(self, real=Rate(1, self.real.tries)).risk(tail)[1] > 0


def _other_side(hypotenuse: float, side: float) -> float:
    return math.sqrt(max(hypotenuse**2 - side**2, 0))


def _least_ratio(top: float, top_low: float, bottom: float, bottom_high: float) -> float:
    """The lesser root R of (top − R bottom)² = (top − top_low)² + R² (bottom_high − bottom)²."""
    constant, square = top_low * (2 * top - top_low), bottom_high * (2 * bottom - bottom_high)
    root = top * bottom + math.sqrt(max((top * bottom) ** 2 - constant * square, 0))
    return constant / root if root else 0
