"""Records from a clustering mechanism, which protects all attributes at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dpreport import limits
from dpreport.config.text import attribute_table
from dpreport.errors import InputError
from dpreport.model import Floats, Share
from dpreport.privacy.loss import PrivacyLoss, together
from dpreport.products.base import Request
from dpreport.products.per_attribute.plan import choices
from dpreport.products.plan import ExportedColumn, Plan, Run, Tables
from dpreport.products.records.protections import as_column, read_columns
from dpreport.schema.attribute import Attribute
from dpreport.schema.declared import Declared
from dpreport.schema.domain import Domain
from dpreport.schema.table import Joint
from dpreport.studies.clustering.base import Clustering
from dpreport.studies.clustering.catalogue import CLUSTERING, publish

# The noise on a published number of rows grows as 1 / ε, and each of those rows gets written.
LEAST_EPSILON = 0.001


@dataclass(frozen=True)
class Clustered(Plan):
    """The plan of a clustering, whose ε is `each` times the number of attributes."""

    attributes: Sequence[Declared]
    mechanism: Clustering
    each: float
    clusters: int
    rows_per_person: int

    @classmethod
    def of(cls, request: Request, share: Share, attributes: Sequence[Declared]) -> "Clustered":
        name, clusters = request.options["mechanism"], request.options.get("clusters")
        mechanism = CLUSTERING[name]
        if mechanism.clusters and not 1 <= (clusters or 0) <= limits.CLUSTERS:
            raise InputError(f"{name} needs --clusters, from 1 to {limits.CLUSTERS:,}.")
        if clusters is not None and not mechanism.clusters:
            raise InputError(f"{name} makes no clusters. Leave out --clusters.")
        for attribute in attributes:
            require_fill(attribute.name, attribute.domain)
        rows, names = request.config.data.max_rows_per_person, [x.name for x in attributes]
        chosen = choices(
            request, share, names, lambda x: _cost(mechanism, sum(y.epsilon for y in x.values()))
        )
        choice, *others = set(chosen.values())
        if others or choice.origin != "declared" or choice.epsilon < LEAST_EPSILON * rows:
            raise InputError(
                f"{name} gives every attribute the same ε, which no snapshot recommends. Give "
                f"an --epsilon of {LEAST_EPSILON * rows:g} or more, and no attribute another."
            )
        plan = cls(attributes, mechanism, choice.epsilon, clusters or 1, rows)
        for column in plan.columns:
            request.check_ceiling(column.name, column.epsilon or choice.epsilon)
        return plan

    @property
    def cost(self) -> PrivacyLoss:
        return _cost(self.mechanism, self.each * len(self.attributes))

    @property
    def columns(self) -> list[ExportedColumn]:
        # One attribute can pick a row's cluster, and so move the sums of all the others.
        epsilon = self.cost.epsilon if self.mechanism.clusters else self.each
        correction = f"{self.mechanism.summary} {self.expected()[0]}"
        return [
            ExportedColumn.of(x, epsilon, mechanism=self.mechanism.name, correction=correction)
            for x in self.attributes
        ]

    def expected(self) -> list[str]:
        return [
            "Each row stands for a group, so spreads are too narrow and rare values vanish."
            if self.mechanism.clusters
            else "Means and shares are pulled towards the middle."
        ]

    def run(self, run: Run) -> Tables:
        domains = {x.name: x.domain for x in self.attributes}
        encoders = {name: x.clamp if x.numeric else x.cells for name, x in domains.items()}
        rows = np.column_stack(list(read_columns(run.cells, encoders).values()))
        distinct, copies = np.unique(rows, axis=0, return_counts=True)
        values = {name: _values(x, distinct[:, i]) for i, (name, x) in enumerate(domains.items())}
        run.progress(f"Running {self.mechanism.name}")
        noise = run.filter.randomness(self.budget)
        published = publish(
            Joint(pd.DataFrame(values), copies),
            [_without_counts(x) for x in self.attributes],
            self.mechanism.name,
            epsilon=self.each * len(domains) / self.rows_per_person,
            clusters=self.clusters,
            noise=noise,
            rng=np.random.default_rng(noise.integers(1 << 62, 2)),
        )
        records = pd.DataFrame({x: _column(y, published.values[x]) for x, y in domains.items()})
        order = np.repeat(np.arange(len(records)), published.counts)
        order = order[noise.permutation(len(order))]
        return {"records": records.iloc[order].reset_index(drop=True)}


def require_fill(name: str, domain: Domain) -> None:
    if domain.numeric and domain.fill is None:
        raise InputError(
            f"attributes.{name} needs a `fill`, the value that stands for a blank: noise on a "
            f"number would leave a blank blank, and give it away.\n\n"
            + attribute_table(name, "fill = VALUE")
        )


def _cost(mechanism: Clustering, epsilon: float) -> PrivacyLoss:
    return together([PrivacyLoss.pure(mechanism.guarantee(epsilon=epsilon), mechanism.neighbours)])


def _without_counts(attribute: Declared) -> Attribute:
    empty = np.zeros(attribute.domain.size, dtype=np.int64)
    name, role, domain = attribute.name, attribute.role, attribute.domain
    return Attribute(name, role, domain, empty, hierarchy=attribute.hierarchy)


def _values(domain: Domain, encoded: Floats) -> Any:
    """For each cell a value that falls in it: at a hierarchy's level, one of its leaves."""
    if domain.numeric:
        return encoded.astype(np.float64)
    leaves = {label: leaf for leaf, label in domain.generalised.items()}
    members = np.array([*(leaves.get(x, x) for x in domain.categories), None], dtype=object)
    return members[encoded.astype(np.int64)]


def _column(domain: Domain, values: "pd.Series[Any]") -> "pd.Series[Any]":
    if domain.numeric:
        return as_column(values.to_numpy(np.float64), domain, whole=domain.whole)
    return values.fillna(domain.labels[-1]).astype("str").astype("category")
