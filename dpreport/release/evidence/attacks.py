"""For each mechanism that can be exported: two neighbouring inputs, as far apart as can be."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpreport.accounting import Cost
from dpreport.attributes.attribute import Attribute
from dpreport.attributes.domain import Domain
from dpreport.mechanisms.additive import ADDITIVE, ON_VALUES
from dpreport.mechanisms.clustering import CLUSTERING, Clustering
from dpreport.mechanisms.clustering.base import Grouping
from dpreport.mechanisms.clustering.private_lloyd import noise_scale, noisy_tally
from dpreport.mechanisms.clustering.space import Points, Space
from dpreport.mechanisms.noise import Noise
from dpreport.mechanisms.protections import (
    NoisyHistogram,
    NoisyValues,
    Protection,
    RandomizedResponse,
)
from dpreport.mechanisms.response import ON_ROWS
from dpreport.mechanisms.synthetic.purse import Purse
from dpreport.model import Floats, Share
from dpreport.release.snapshot.threshold import Threshold
from dpreport.ways.statistics.laws import Gaussian, Laplace, Law, Sensitivity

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
    for kind, delta in ((Laplace(0.95), 0), (Gaussian(0.95, DELTA), DELTA)):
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


def _statistic(law: Law, which: int, runs: int, noise: Noise) -> Floats:
    scale = law.scale(Sensitivity(1, 1), law.budget(EPSILON))
    return law.measure(noise, np.full(runs, which), scale)


def _marginal(which: int, runs: int, noise: Noise) -> Floats:
    rho = Cost.within(EPSILON, DELTA).as_rho
    return Purse(noise, rho).measure(np.full(runs, which), rho).counts


def _marginal_selected(which: int, runs: int, noise: Noise) -> NDArray[Any]:
    """The exponential mechanism is charged ρ = ε² / 8, and leaks most about an unlikely choice."""
    rho, scores = EPSILON**2 / 8, np.array([which, 3.0 - which])
    return np.array([Purse(noise, rho).select(scores, rho) for _ in range(runs)])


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
