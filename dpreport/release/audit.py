"""Evidence: attack each sampler that can be exported, and see how much ε the attack proves.

(ε, δ)-DP means P(S | one input) ≤ e^ε P(S | its neighbour) + δ for every set of outputs S. So
confidence bounds on those two chances, for any one S, bound ε from below (Ding et al. 2018).
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from dpreport.attributes.domain import Domain
from dpreport.config.experiments import CountsSettings
from dpreport.errors import PolicyError
from dpreport.mechanisms.additive import ADDITIVE, ON_VALUES
from dpreport.mechanisms.noise import Noise
from dpreport.mechanisms.response import ON_ROWS
from dpreport.model import Floats, Ints, Share
from dpreport.release.noise import SecureNoise
from dpreport.release.protections import NoisyHistogram, NoisyValues, Protection, RandomizedResponse
from dpreport.results.release import Audit

EPSILON = 1.0
# A false alarm stops a release, so it must be rare.
CONFIDENCE = 0.99999
# Per input. OpenDP's exact samplers are slow, and these keep the whole audit near a second.
SLOW_SAMPLES, FAST_SAMPLES = 1_500, 100_000

_NUMBERS = Domain("integer", True, None, edges=(0, 100), fill=0)
_CELLS = Domain("category", True, None, categories=("A", "B", "C", "D"), fill="A")


def lower_bound(
    one: Floats, other: Floats, *, delta: float = 0, confidence: float = CONFIDENCE
) -> float:
    """The ε proved by equally many outputs on two neighbouring inputs.

    A third of them choose the most telling test of the form "above t" or "at most t". The rest
    measure that one test, so the search does not weaken the confidence.
    """
    pilot = len(one) // 3
    cuts = np.quantile([one[:pilot], other[:pilot]], np.linspace(0, 1, 101), method="lower")

    def bounds(first: Floats, second: Floats) -> Floats:
        hits = [np.searchsorted(np.sort(x), cuts, side="right") for x in (first, second)]
        a, b = (np.concatenate([x, len(first) - x]) for x in hits)
        return _proved(np.append(a, b), np.append(b, a), len(first), delta, confidence)

    best = bounds(one[:pilot], other[:pilot]).argmax()
    return max(math.floor(1000 * bounds(one[pilot:], other[pilot:])[best]) / 1000, 0.0)


def _proved(often: Ints, seldom: Ints, size: int, delta: float, confidence: float) -> Floats:
    """From Clopper–Pearson bounds on both chances, each with half the room for error."""
    error = (1 - confidence) / 2

    def at_least(hits: Ints) -> Floats:
        return np.where(hits > 0, betaincinv(np.maximum(hits, 1), size - hits + 1, error), 0)

    return np.asarray(
        np.log(np.maximum(at_least(often) - delta, 1e-300) / (1 - at_least(size - seldom)))
    )


@dataclass(frozen=True)
class Attack:
    """`outputs` gives a number for each of so many runs, on one of the two `neighbours`."""

    share: Share
    protection: Protection
    inputs: str
    neighbours: tuple[int, int]
    samples: int
    outputs: Callable[[Protection, int, int, Noise], NDArray[Any]]

    def run(self, noise: Noise, confidence: float = CONFIDENCE) -> Audit:
        one, other = (
            self.outputs(self.protection, x, self.samples, noise).astype(np.float64)
            for x in self.neighbours
        )
        described = self.protection.describe()
        delta = described.get("delta", 0)
        return Audit(
            mechanism=described["mechanism"],
            share=self.share,
            inputs=self.inputs,
            guaranteed_epsilon=self.protection.guaranteed,
            lower_bound=lower_bound(one, other, delta=delta, confidence=confidence),
            confidence=confidence,
            samples=self.samples,
        )


def _each_alone(protection: Protection, value: int, runs: int, noise: Noise) -> NDArray[Any]:
    """These mechanisms treat each row or cell by itself, so one call makes many runs."""
    return protection.perturb(np.full(runs, value, dtype=np.float64), noise)


def _seen_at_all(protection: Protection, value: int, runs: int, noise: Noise) -> NDArray[Any]:
    column = np.array([value, 0, 0, 0])
    return np.array([protection.perturb(column, noise).max() for _ in range(runs)])


def attacks() -> Iterator[Attack]:
    """One for every mechanism that protects an attribute, on the inputs that lie furthest apart."""
    for law in ADDITIVE.values():
        delta = CountsSettings().delta if law.uses_delta else 0
        histogram = NoisyHistogram(_CELLS, EPSILON, 1, law, delta)
        inputs = "An empty cell, and the same cell with one person in it"
        yield Attack("counts", histogram, inputs, (0, 1), SLOW_SAMPLES, _each_alone)
    for law in ON_VALUES.values():
        values = NoisyValues(_NUMBERS, EPSILON, 1, law)
        inputs = "A value at the lower bound, and one at the upper"
        yield Attack("records", values, inputs, (0, 100), SLOW_SAMPLES, _each_alone)
    for redraw in ON_ROWS.values():
        response = RandomizedResponse(_CELLS, EPSILON, 1, redraw)
        if redraw.exact:
            inputs = "Four rows that agree, and the same with one row changed"
            yield Attack("records", response, inputs, (0, 1), SLOW_SAMPLES, _seen_at_all)
        else:
            inputs = "A value in the first of four cells, and one in the last"
            yield Attack("records", response, inputs, (0, 3), FAST_SAMPLES, _each_alone)


@cache
def evidence() -> tuple[Audit, ...]:
    """No input comes from the user's table, so this is safe to publish, and one run will do."""
    audits = tuple(attack.run(SecureNoise()) for attack in attacks())
    for audit in audits:
        if audit.guaranteed_epsilon is not None and audit.lower_bound > audit.guaranteed_epsilon:
            raise PolicyError(
                f"An attack on the {audit.mechanism} sampler measured ε ≥ {audit.lower_bound:g}, "
                f"above its guarantee of {audit.guaranteed_epsilon:g}. Nothing was spent. If this "
                "happens again, reinstall dpreport and OpenDP, and report it."
            )
    return audits
