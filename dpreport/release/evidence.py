"""Evidence: attack each sampler that can be exported, and see how much ε the attack proves.

(ε, δ)-DP means P(S | one input) ≤ e^ε P(S | its neighbour) + δ for every set of outputs S. So
confidence bounds on those two chances, for any one S, bound ε from below (Ding et al. 2018).
"""

import math
from collections.abc import Iterator
from functools import cache

import numpy as np
from scipy.special import betaincinv

from dpreport.errors import PolicyError
from dpreport.model import Floats, Ints
from dpreport.privacy.noise import Noise
from dpreport.privacy.secure import SecureNoise
from dpreport.products.attack import Attack
from dpreport.products.catalogue import PRODUCTS
from dpreport.results import Evidence

# A false alarm stops a release, so it must be rare.
CONFIDENCE = 0.99999


def attacks() -> Iterator[Attack]:
    for product in PRODUCTS.values():
        yield from product.attacks()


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
    """The ε from Clopper–Pearson bounds on both chances, each with half the room for error."""
    error = (1 - confidence) / 2

    def at_least(hits: Ints) -> Floats:
        return np.where(hits > 0, betaincinv(np.maximum(hits, 1), size - hits + 1, error), 0)

    return np.asarray(
        np.log(np.maximum(at_least(often) - delta, 1e-300) / (1 - at_least(size - seldom)))
    )


def measure(attack: Attack, noise: Noise, confidence: float = CONFIDENCE) -> Evidence:
    one, other = (attack.outputs(x, attack.samples, noise).astype(np.float64) for x in (0, 1))
    return Evidence(
        mechanism=attack.mechanism,
        share=attack.share,
        inputs=attack.inputs,
        guaranteed_epsilon=attack.guaranteed,
        lower_bound=lower_bound(one, other, delta=attack.delta, confidence=confidence),
        confidence=confidence,
        samples=attack.samples,
    )


@cache
def evidence() -> tuple[Evidence, ...]:
    """Every attack on the secure noise. None uses the table, so all may be published."""
    found = tuple(measure(attack, SecureNoise()) for attack in attacks())
    for x in found:
        if x.guaranteed_epsilon is not None and x.lower_bound > x.guaranteed_epsilon:
            raise PolicyError(
                f"An attack on the {x.mechanism} sampler measured ε ≥ {x.lower_bound:g} for "
                f"{x.share}, above its guarantee of {x.guaranteed_epsilon:g}. Nothing was spent. "
                "If this happens again, reinstall dpreport and OpenDP, and report it."
            )
    return found
