"""Exporting records through a clustering mechanism, which protects all attributes at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dpreport import limits
from dpreport.attributes.attribute import Attribute
from dpreport.attributes.declared import Declared
from dpreport.attributes.domain import Domain
from dpreport.attributes.table import Joint
from dpreport.errors import InputError
from dpreport.mechanisms.clustering import CLUSTERING, Clustering, publish
from dpreport.model import Floats, Progress
from dpreport.reading.declared import DeclaredTable
from dpreport.release.noise import SecureNoise
from dpreport.release.protections import as_column, read_columns
from dpreport.release.request import Choice, Request, require_fill

# The noise on a published number of rows grows as 1 / ε, and each of those rows gets written.
LEAST_EPSILON = 0.001


@dataclass(frozen=True)
class WholeRecords:
    """These mechanisms split ε evenly, so every attribute has the same `choice`."""

    attributes: Sequence[Declared]
    law: Clustering
    choice: Choice
    clusters: int
    rows_per_person: int

    @classmethod
    def of(cls, request: Request) -> "WholeRecords":
        law, clusters = CLUSTERING[str(request.mechanism)], request.clusters
        if law.clusters and not 1 <= (clusters or 0) <= limits.CLUSTERS:
            raise InputError(f"{law.name} needs --clusters, from 1 to {limits.CLUSTERS:,}.")
        if clusters is not None and not law.clusters:
            raise InputError(f"{law.name} makes no clusters. Leave out --clusters.")
        for attribute in request.attributes:
            require_fill(attribute.name, attribute.domain)
        rows = request.config.data.max_rows_per_person
        choice, *others = {request.choice(x.name) for x in request.attributes}
        if others or choice.origin != "declared" or choice.epsilon < LEAST_EPSILON * rows:
            raise InputError(
                f"{law.name} gives every attribute the same ε, which no snapshot recommends. Give "
                f"an --epsilon of {LEAST_EPSILON * rows:g} or more, and no attribute another."
            )
        return cls(request.attributes, law, choice, clusters or 1, rows)

    @property
    def guaranteed(self) -> float | None:
        return None if self.law.flaw else self.choice.epsilon

    def describe(self) -> dict[str, Any]:
        advice = (
            "Each row stands for a group, so spreads are too narrow and rare values vanish."
            if self.law.clusters
            else "Means and shares are pulled towards the middle."
        )
        return {"mechanism": self.law.name, "correction": f"{self.law.summary} {advice}"}

    def protect(self, table: DeclaredTable, progress: Progress) -> pd.DataFrame:
        domains = {x.name: x.domain for x in self.attributes}
        encoders = {name: x.clamp if x.numeric else x.cells for name, x in domains.items()}
        rows = np.column_stack(list(read_columns(table, encoders).values()))
        distinct, copies = np.unique(rows, axis=0, return_counts=True)
        values = {name: _values(x, distinct[:, i]) for i, (name, x) in enumerate(domains.items())}
        progress(f"Running {self.law.name}")
        noise = SecureNoise()
        published = publish(
            Joint(pd.DataFrame(values), copies),
            [_without_counts(x) for x in self.attributes],
            self.law.name,
            epsilon=self.choice.epsilon * len(domains) / self.rows_per_person,
            clusters=self.clusters,
            noise=noise,
            rng=np.random.default_rng(),
        )
        records = pd.DataFrame({x: _column(y, published.values[x]) for x, y in domains.items()})
        order = np.repeat(np.arange(len(records)), published.counts)
        return records.iloc[order[noise.permutation(len(order))]].reset_index(drop=True)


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
