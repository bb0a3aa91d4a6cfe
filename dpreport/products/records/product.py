"""The records product, which is each real row with its values perturbed, and attacks on it."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpreport.config import Config
from dpreport.errors import InputError
from dpreport.model import Floats
from dpreport.notes import Note
from dpreport.privacy.additive import ON_VALUES
from dpreport.privacy.loss import PrivacyLoss
from dpreport.privacy.noise import Noise
from dpreport.privacy.randomized_response import ON_ROWS
from dpreport.products.attack import EPSILON, FEW, MANY, SOME, Attack
from dpreport.products.base import Request
from dpreport.products.per_attribute.product import PerAttribute
from dpreport.products.plan import Plan
from dpreport.products.proposal import Proposal, Study
from dpreport.products.records.plan import (
    Clustered,
    LocalProtection,
    NoisyValues,
    Perturbed,
    RandomizedResponse,
    without_counts,
)
from dpreport.schema.declared import Declared
from dpreport.schema.domain import Domain
from dpreport.studies.clustering.mechanisms import CLUSTERING, Clustering
from dpreport.studies.clustering.private_lloyd import noise_scale, noisy_tally
from dpreport.studies.clustering.space import Assignment, Points, Space

_NUMBER, _CATEGORY = (
    without_counts(Declared(domain.type, "quasi-identifier", domain))
    for domain in (
        Domain("integer", True, None, edges=(0, 100), fill=0),
        Domain("category", True, None, categories=("A", "B"), fill="A"),
    )
)


class Records(PerAttribute):
    name = noun = "records"
    gives = "Every real row, with its values randomised"
    good_for = "a collector who is not trusted"
    product = "Dataset"
    hides = "values"
    rank = 2
    options = frozenset({"each", "split", "mechanism", "clusters"})
    experiments = ("values", "response")

    def loss(self, epsilon: float, delta: float) -> PrivacyLoss:
        return PrivacyLoss(epsilon=epsilon, delta=delta, neighbours="values")

    def by_default(self, config: Config) -> bool:
        return super().by_default(config) and not config.data.where

    def propose(self, study: Study) -> Proposal | None:
        found = super().propose(study)
        if found and study.config.data.where:
            return Proposal(share=self.name, cost=None, accuracy=Note("ways.filtered"))
        return found

    def attacks(self) -> Iterator[Attack]:
        for name, mechanism in ON_VALUES.items():
            inputs = "A value at the lower bound, and one at the upper"
            outputs = partial(_each_alone, NoisyValues(_NUMBER.domain, EPSILON, 1, mechanism), 100)
            yield Attack(name, self.name, inputs, outputs)
        for name, redraw in ON_ROWS.items():
            response = RandomizedResponse(_CATEGORY.domain, EPSILON, 1, redraw)
            if redraw.exact:
                inputs = "Four rows that agree, and the same with one row changed"
                outputs, samples = partial(_seen_at_all, response), SOME
            else:
                inputs = "A value in one of two cells, and a value in the other"
                outputs, samples = partial(_each_alone, response, 1), MANY
            yield Attack(name, self.name, inputs, outputs, samples, response.cost.epsilon)
        yield from map(_on_whole_records, CLUSTERING.values())
        yield Attack("shuffle", self.name, "A row that comes first of four, and last", _place)

    def plan(self, request: Request) -> Plan:
        for key in ("drop_incomplete", "where"):
            if getattr(request.config.data, key):
                raise InputError(
                    f"data.{key} cannot be set for an export of records: the exact number of rows "
                    "would give away whose values pass it. Remove it, or share in another way."
                )
        if request.options.get("mechanism") in CLUSTERING:
            return Clustered.of(request, self.name, self.attributes(request))
        if "clusters" in request.options:
            raise InputError("--clusters goes with a clustering --mechanism.")
        return Perturbed.of(request, self.name, self.attributes(request))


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
        inputs = "A table of four rows, and the same with a fifth"
        outputs = partial(_rows_published, mechanism)
        return Attack(mechanism.name, "records", inputs, outputs, FEW, guaranteed)
    inputs = "Records at opposite corners of a number and a category"
    return Attack(mechanism.name, "records", inputs, partial(_corners, mechanism), SOME, guaranteed)


def _corner(which: int) -> Points:
    return Points(np.array([[float(which)]]), np.array([[which]]))


def _one_round(which: int, runs: int, noise: Noise) -> Floats:
    """The log of the likelihood ratio, rescaled. Each run is a group of its own."""
    space, groups = Space([_NUMBER, _CATEGORY]), np.arange(runs)
    assignment = Assignment(0 * groups, groups, np.full(runs, which))
    tally = noisy_tally(space, _corner(1), assignment, runs, noise_scale(space, EPSILON), noise)
    moved = (tally.sizes, 2 * tally.sums[:, 0], tally.counts[0][:, 1])
    return np.asarray(np.clip(moved, 0, 1).sum(axis=0))


def _corners(mechanism: Clustering, which: int, runs: int, noise: Noise) -> Floats:
    space, rng = Space([_NUMBER, _CATEGORY]), np.random.default_rng()
    publish = mechanism.prepare(space, _corner(which), np.array([runs]), 1, rng)
    records = publish(EPSILON, noise).records
    return np.asarray(records.numbers[:, 0] + records.cells[:, 0])


def _rows_published(mechanism: Clustering, which: int, runs: int, noise: Noise) -> NDArray[Any]:
    point, rng = Points(np.zeros((1, 1)), np.zeros((1, 0), np.int64)), np.random.default_rng()
    publish = mechanism.prepare(Space([_NUMBER]), point, np.array([4 + which]), 1, rng)
    return np.array([publish(EPSILON, noise).copies.sum() for _ in range(runs)])
