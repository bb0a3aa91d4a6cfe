"""Attacks on the samplers that records are exported with."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpreport.model import Floats
from dpreport.privacy.additive import ON_VALUES
from dpreport.privacy.noise import Noise
from dpreport.privacy.randomized_response import ON_ROWS
from dpreport.products.attack import EPSILON, FEW, MANY, SOME, Attack
from dpreport.products.records.protections import LocalProtection, NoisyValues, RandomizedResponse
from dpreport.schema.attribute import Attribute
from dpreport.schema.domain import Domain
from dpreport.studies.clustering.base import Clustering, Grouping
from dpreport.studies.clustering.catalogue import CLUSTERING
from dpreport.studies.clustering.private_lloyd import noise_scale, noisy_tally
from dpreport.studies.clustering.space import Points, Space

_NUMBERS = Domain("integer", True, None, edges=(0, 100), fill=0)
_CELLS = Domain("category", True, None, categories=("A", "B"), fill="A")
_NUMBER, _CATEGORY = (
    Attribute(x.type, "quasi-identifier", x, np.zeros(x.size, np.int64)) for x in (_NUMBERS, _CELLS)
)


def attacks() -> Iterator[Attack]:
    for name, mechanism in ON_VALUES.items():
        outputs = partial(_each_alone, NoisyValues(_NUMBERS, EPSILON, 1, mechanism), 100)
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


def _place(which: int, runs: int, noise: Noise) -> NDArray[Any]:
    return np.array([noise.permutation(4).tolist().index(3 * which) for _ in range(runs)])


def _each_alone(
    protection: LocalProtection, high: int, which: int, runs: int, noise: Noise
) -> NDArray[Any]:
    """Many runs in one call, since these mechanisms treat each row by itself."""
    return protection.perturb(np.full(runs, which * high, dtype=np.float64), noise)


def _seen_at_all(protection: LocalProtection, which: int, runs: int, noise: Noise) -> NDArray[Any]:
    column = np.array([which, 0, 0, 0])
    return np.array([protection.perturb(column, noise).max() for _ in range(runs)])


def _on_whole_records(mechanism: Clustering) -> Attack:
    if mechanism.name == "private-lloyd":
        inputs = "One round's totals for an empty group, and for one with an extreme record"
        return Attack(mechanism.name, "records", inputs, _one_round)
    guaranteed = mechanism.guarantee(epsilon=EPSILON)
    if mechanism.clusters:
        inputs, outputs = "A table of four rows, and the same with a fifth", _rows_published
        return Attack(
            mechanism.name, "records", inputs, partial(outputs, mechanism), FEW, guaranteed
        )
    inputs = "Records at opposite corners of a number and a category"
    return Attack(mechanism.name, "records", inputs, partial(_corners, mechanism), SOME, guaranteed)


def _corner(which: int) -> Points:
    return Points(np.array([[float(which)]]), np.array([[which]]))


def _one_round(which: int, runs: int, noise: Noise) -> Floats:
    """The log of the likelihood ratio, rescaled. Each run is a group of its own."""
    space, groups = Space([_NUMBER, _CATEGORY]), np.arange(runs)
    grouping = Grouping(0 * groups, groups, np.full(runs, which))
    tally = noisy_tally(space, _corner(1), grouping, runs, noise_scale(space, EPSILON), noise)
    moved = (tally.sizes, 2 * tally.sums[:, 0], tally.counts[0][:, 1])
    return np.asarray(np.clip(moved, 0, 1).sum(axis=0))


def _corners(mechanism: Clustering, which: int, runs: int, noise: Noise) -> Floats:
    space, rng = Space([_NUMBER, _CATEGORY]), np.random.default_rng()
    records = mechanism.prepare(space, _corner(which), np.array([runs]), 1, rng)(
        EPSILON, noise
    ).records
    return np.asarray(records.numbers[:, 0] + records.cells[:, 0])


def _rows_published(mechanism: Clustering, which: int, runs: int, noise: Noise) -> NDArray[Any]:
    point, rng = Points(np.zeros((1, 1)), np.zeros((1, 0), np.int64)), np.random.default_rng()
    publish = mechanism.prepare(Space([_NUMBER]), point, np.array([4 + which]), 1, rng)
    return np.array([publish(EPSILON, noise).copies.sum() for _ in range(runs)])
