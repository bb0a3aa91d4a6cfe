"""Evidence: attack each sampler that can be exported, and see how much ε the attack proves.

(ε, δ)-DP means P(S | one input) ≤ e^ε P(S | its neighbour) + δ for every set of outputs S. So
confidence bounds on those two chances, for any one S, bound ε from below (Ding et al. 2018).
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from dpreport.errors import PolicyError
from dpreport.model import Floats, Ints, Share
from dpreport.privacy.additive import ADDITIVE, ON_VALUES
from dpreport.privacy.calibration import (
    GaussianMechanism,
    LaplaceMechanism,
    NoiseMechanism,
    Sensitivity,
)
from dpreport.privacy.filter import Filter
from dpreport.privacy.loss import PrivacyLoss
from dpreport.privacy.noise import Noise
from dpreport.privacy.partition_selection import Threshold
from dpreport.privacy.randomized_response import ON_ROWS
from dpreport.privacy.secure import SecureNoise
from dpreport.products.per_attribute.protections import (
    NoisyHistogram,
    NoisyValues,
    Protection,
    RandomizedResponse,
)
from dpreport.results import Evidence
from dpreport.schema.attribute import Attribute
from dpreport.schema.domain import Domain
from dpreport.studies.clustering.base import Clustering, Grouping
from dpreport.studies.clustering.catalogue import CLUSTERING
from dpreport.studies.clustering.private_lloyd import noise_scale, noisy_tally
from dpreport.studies.clustering.space import Points, Space

EPSILON = 1.0
# Gaussian noise is set for this δ. A release's own is far too small for so few runs to test.
DELTA = 0.02
# Runs on each input. OpenDP's exact samplers are slow, and these keep it all to a second or so.
MANY, SOME, FEW = 100_000, 1_500, 120

_NUMBERS = Domain("integer", True, None, edges=(0, 100), fill=0)
_CELLS = Domain("category", True, None, categories=("A", "B"), fill="A")
_NUMBER, _CATEGORY = (
    Attribute(x.type, "quasi-identifier", x, np.zeros(x.size, np.int64)) for x in (_NUMBERS, _CELLS)
)

# From which of the two inputs (0 or 1) and a number of runs, to a telling number for each run.
Outputs = Callable[[int, int, Noise], NDArray[Any]]


@dataclass(frozen=True)
class Attack:
    mechanism: str
    share: Share
    inputs: str
    outputs: Outputs
    samples: int = SOME
    guaranteed: float | None = EPSILON
    delta: float = 0


def attacks() -> Iterator[Attack]:
    for name, law in ADDITIVE.items():
        delta = DELTA if law.uses_delta else 0
        outputs = partial(_each_alone, NoisyHistogram(_CELLS, EPSILON, 1, law, delta), 1)
        yield _on_a_count(name, "counts", outputs, delta)
    inputs = "A label whose count is at the threshold, and the same with one more person"
    yield Attack("threshold", "counts", inputs, _label_published)
    for kind, delta in ((LaplaceMechanism(0.95), 0), (GaussianMechanism(0.95, DELTA), DELTA)):
        yield _on_a_count(kind.name, "statistics", partial(_statistic, kind), delta)
    yield _on_a_count("gaussian", "synthetic", _marginal, DELTA)
    inputs = "Two marginals’ scores, and the same with one raised and one lowered by a person"
    yield Attack("selection", "synthetic", inputs, _marginal_selected)
    for name, law in ON_VALUES.items():
        outputs = partial(_each_alone, NoisyValues(_NUMBERS, EPSILON, 1, law), 100)
        yield Attack(name, "records", "A value at the lower bound, and one at the upper", outputs)
    for name, redraw in ON_ROWS.items():
        response = RandomizedResponse(_CELLS, EPSILON, 1, redraw)
        if redraw.exact:
            inputs = "Four rows that agree, and the same with one row changed"
            outputs, samples = partial(_seen_at_all, response), SOME
        else:
            inputs = "A value in one of two cells, and a value in the other"
            outputs, samples = partial(_each_alone, response, 1), MANY
        yield Attack(name, "records", inputs, outputs, samples, response.cost.epsilon)
    yield from map(_on_whole_records, CLUSTERING.values())
    yield Attack("shuffle", "records", "A row that comes first of four, and last", _place)


def _on_a_count(mechanism: str, share: Share, outputs: Outputs, delta: float) -> Attack:
    inputs = "An empty cell, and the same cell with one person in it"
    return Attack(
        mechanism, share, inputs + f", at δ = {delta}" * (delta > 0), outputs, delta=delta
    )


def _label_published(which: int, runs: int, noise: Noise) -> NDArray[Any]:
    """Each run is a label of its own. The threshold draws from OpenDP, and not through `noise`."""
    threshold = Threshold.within(scale=1 / EPSILON, delta=1e-6, rows_per_person=1)
    counts = {str(x): threshold.height + which for x in range(runs)}
    survivors = threshold.release(counts)
    return np.array([x in survivors for x in counts])


def _statistic(law: NoiseMechanism, which: int, runs: int, noise: Noise) -> Floats:
    scale = law.scale(Sensitivity(1, 1), law.budget(EPSILON))
    return law.measure(noise, np.full(runs, which), scale)


def _marginal(which: int, runs: int, noise: Noise) -> Floats:
    rho = PrivacyLoss.within(EPSILON, DELTA).as_rho
    return Filter(noise, rho).measure(np.full(runs, which), rho).counts


def _marginal_selected(which: int, runs: int, noise: Noise) -> NDArray[Any]:
    """The exponential mechanism is charged ρ = ε² / 8, and leaks most about an unlikely choice."""
    rho, scores = EPSILON**2 / 8, np.array([which, 3.0 - which])
    return np.array([Filter(noise, rho).select(scores, rho) for _ in range(runs)])


def _place(which: int, runs: int, noise: Noise) -> NDArray[Any]:
    return np.array([noise.permutation(4).tolist().index(3 * which) for _ in range(runs)])


def _each_alone(
    protection: Protection, high: int, which: int, runs: int, noise: Noise
) -> NDArray[Any]:
    """These mechanisms treat each row or cell by itself, so one call makes many runs."""
    return protection.perturb(np.full(runs, which * high, dtype=np.float64), noise)


def _seen_at_all(protection: Protection, which: int, runs: int, noise: Noise) -> NDArray[Any]:
    column = np.array([which, 0, 0, 0])
    return np.array([protection.perturb(column, noise).max() for _ in range(runs)])


def _on_whole_records(law: Clustering) -> Attack:
    if law.name == "private-lloyd":
        inputs = "One round's totals for an empty group, and for one with an extreme record"
        return Attack(law.name, "records", inputs, _one_round)
    guaranteed = law.guarantee(epsilon=EPSILON)
    if law.clusters:
        inputs, outputs = "A table of four rows, and the same with a fifth", _rows_published
        return Attack(law.name, "records", inputs, partial(outputs, law), FEW, guaranteed)
    inputs = "Records at opposite corners of a number and a category"
    return Attack(law.name, "records", inputs, partial(_corners, law), SOME, guaranteed)


def _corner(which: int) -> Points:
    return Points(np.array([[float(which)]]), np.array([[which]]))


def _one_round(which: int, runs: int, noise: Noise) -> Floats:
    """Each run is a group of its own. The number is the log of the likelihood ratio, rescaled."""
    space, groups = Space([_NUMBER, _CATEGORY]), np.arange(runs)
    grouping = Grouping(0 * groups, groups, np.full(runs, which))
    tally = noisy_tally(space, _corner(1), grouping, runs, noise_scale(space, EPSILON), noise)
    moved = (tally.sizes, 2 * tally.sums[:, 0], tally.counts[0][:, 1])
    return np.asarray(np.clip(moved, 0, 1).sum(axis=0))


def _corners(law: Clustering, which: int, runs: int, noise: Noise) -> Floats:
    space, rng = Space([_NUMBER, _CATEGORY]), np.random.default_rng()
    records = law.prepare(space, _corner(which), np.array([runs]), 1, rng)(EPSILON, noise).records
    return np.asarray(records.numbers[:, 0] + records.cells[:, 0])


def _rows_published(law: Clustering, which: int, runs: int, noise: Noise) -> NDArray[Any]:
    point, rng = Points(np.zeros((1, 1)), np.zeros((1, 0), np.int64)), np.random.default_rng()
    publish = law.prepare(Space([_NUMBER]), point, np.array([4 + which]), 1, rng)
    return np.array([publish(EPSILON, noise).copies.sum() for _ in range(runs)])


# A false alarm stops a release, so it must be rare.
CONFIDENCE = 0.99999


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
    """No input comes from the user's table, so this is safe to publish, and one run will do."""
    found = tuple(measure(attack, SecureNoise()) for attack in attacks())
    for x in found:
        if x.guaranteed_epsilon is not None and x.lower_bound > x.guaranteed_epsilon:
            raise PolicyError(
                f"An attack on the {x.mechanism} sampler measured ε ≥ {x.lower_bound:g} for "
                f"{x.share}, above its guarantee of {x.guaranteed_epsilon:g}. Nothing was spent. "
                "If this happens again, reinstall dpreport and OpenDP, and report it."
            )
    return found
