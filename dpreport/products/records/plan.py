"""The plans of an export of records: a local mechanism on each attribute, or a clustering."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from dpreport import limits
from dpreport.config import Config
from dpreport.config.studies import ValuesSettings
from dpreport.config.text import attribute_table
from dpreport.errors import InputError
from dpreport.model import Floats, Share
from dpreport.privacy.additive import ON_VALUES, Additive
from dpreport.privacy.budget import PrivacyBudget
from dpreport.privacy.loss import PrivacyLoss, together
from dpreport.privacy.noise import Noise
from dpreport.privacy.randomized_response import ON_ROWS, Redraw
from dpreport.products.base import Request
from dpreport.products.per_attribute.product import (
    Choice,
    EachAlone,
    Protection,
    check_labels,
    check_mechanism,
    choices,
    mechanism_for,
    predicted_by,
)
from dpreport.products.plan import ExportedColumn, Plan, Run, Tables
from dpreport.schema.attribute import Attribute
from dpreport.schema.declared import Declared
from dpreport.schema.domain import Domain
from dpreport.schema.table import Answers, Cells, Joint
from dpreport.studies.clustering.mechanisms import CLUSTERING, Clustering, publish
from dpreport.wording import number, percent, plural

# Redrawing takes about 2 / ε draws for each value.
LEAST_FOR_REDRAWING = 0.01
# The noise on a published number of rows grows as 1 / ε, and each of those rows gets written.
LEAST_FOR_CLUSTERING = 0.001
_PROJECT = (
    "For the accuracy that the report states, then take the same amount off every estimate, "
    "stopping at zero, until they add up to the number of rows."
)


@dataclass(frozen=True)
class LocalProtection(Protection):
    """Noise on each row's value. It hides the value, and not who took part."""

    @property
    def cost(self) -> PrivacyLoss:
        return PrivacyLoss.pure(self.epsilon, "values")

    @abstractmethod
    def perturb(self, values: NDArray[Any], noise: Noise) -> NDArray[Any]:
        """The noisy column, from what `encode` gives for the whole of it."""

    def encode(self, values: ArrayLike) -> NDArray[Any]:
        """Parsed values, each by itself, in the form that `perturb` takes."""
        return self.domain.cells(values).astype(np.min_scalar_type(self.domain.size))

    def decode(self, values: NDArray[Any]) -> "pd.Series[Any]":
        labels = pd.Index(self.domain.labels)
        return pd.Series(pd.Categorical.from_codes(values.astype(np.int32), labels))


@dataclass(frozen=True)
class NoisyValues(LocalProtection):
    """Noise added to each value, which can move from bound to bound. The domain has a fill."""

    mechanism: Additive
    clamp: bool = False

    @property
    def scale(self) -> float:
        low, high = self.domain.bounds
        sensitivity = self.rows_per_person * (high - low)
        return self.mechanism.scale(epsilon=self.epsilon, sensitivity=sensitivity)

    def expected(self) -> str:
        low, high = self.domain.bounds
        moved = min(self.mechanism.margin(self.scale, 0.5), high - low)
        return f"a typical value moves by {number(moved)}, of a range of {number(high - low)}"

    def encode(self, values: ArrayLike) -> Floats:
        return self.domain.clamp(values)

    def perturb(self, values: NDArray[Any], noise: Noise) -> Floats:
        bounds = self.domain.bounds
        return self.mechanism.perturb_within(values, self.scale, bounds, noise, clamp=self.clamp)

    def decode(self, values: NDArray[Any]) -> "pd.Series[Any]":
        return _as_column(values, self.domain, whole=self.mechanism.whole)

    def describe(self) -> dict[str, Any]:
        fate = "moved to the nearer bound" if self.clamp else "drawn again"
        return {
            "mechanism": self.mechanism.name,
            "scale": self.scale,
            "correction": (
                f"Noise of scale {self.scale:.6g} was added to each value, and a result outside "
                f"the bounds was {fate}. That pulls means towards the middle of the bounds and "
                "weakens correlations. No simple correction undoes it: fit a model of this noise."
            ),
        }


@dataclass(frozen=True)
class RandomizedResponse(LocalProtection):
    """Randomized response on each row by itself, at its part of the person's ε."""

    mechanism: Redraw

    @property
    def nominal(self) -> float:
        return self.epsilon / self.rows_per_person

    @property
    def cost(self) -> PrivacyLoss:
        promised = self.mechanism.guarantee(epsilon=self.nominal) is not None
        return PrivacyLoss.pure(self.epsilon if promised else None, "values")

    def expected(self) -> str:
        if correction := self.mechanism.correction(self.domain.size, self.nominal):
            return f"{percent(1 - correction.own)} of the rows show a wrong value"
        return "some rows show another row's value"

    @property
    def _keeps_numbers(self) -> bool:
        return self.mechanism.exact and self.domain.numeric

    def encode(self, values: ArrayLike) -> NDArray[Any]:
        return self.domain.clamp(values) if self._keeps_numbers else super().encode(values)

    def perturb(self, values: NDArray[Any], noise: Noise) -> NDArray[Any]:
        if self.mechanism.exact:
            rows = np.arange(len(values))
            return values[self.mechanism.perturb(rows, len(rows), self.nominal, noise)]
        cells, size = values.astype(np.int64), self.domain.size
        return self.mechanism.perturb(cells, size, self.nominal, noise).astype(values.dtype)

    def decode(self, values: NDArray[Any]) -> "pd.Series[Any]":
        if self._keeps_numbers:
            return _as_column(values, self.domain, whole=self.domain.whole)
        return super().decode(values)

    def describe(self) -> dict[str, Any]:
        correction = self.mechanism.correction(self.domain.size, self.nominal)
        return {
            "mechanism": self.mechanism.name,
            "cells": None if self._keeps_numbers else self.domain.labels,
            "keep": correction and correction.own,
            "swap": correction and correction.other,
            "correction": f"{correction.sentence} {_PROJECT}"
            if correction
            else "One column's counts are unbiased as they stand. Links between columns weaken.",
        }


class RecordsPlan(Plan):
    """A plan that hands over rows. Without a written cap, each person must have just one."""

    config: Config

    @property
    def cap(self) -> int:
        return self.config.data.cap or 1

    def check(self, answers: Answers, *, allow_outliers: bool = False) -> None:
        if self.config.data.cap:
            return
        rows, people = answers.table.contributions()
        if several := int(people[rows > 1].sum()):
            who = plural(several, "person has", "people have")
            raise InputError(
                f"{self.config.at('data', 'person')}: {who} several rows, so an export of records "
                "needs data.max_rows_per_person, the most to keep of each. Nothing was spent. Set "
                "it from what you know without the data."
            )


class Perturbed(RecordsPlan, EachAlone[LocalProtection]):
    """The plan of an export of records, with a local mechanism on each attribute."""

    @staticmethod
    def protect(request: Request, attribute: Declared, choice: Choice) -> LocalProtection:
        config, name = request.config, attribute.name
        mechanism = mechanism_for(request, name, choice, _suited(attribute))
        common = (attribute.domain, choice.epsilon, config.data.cap or 1)
        if mechanism in ON_ROWS:
            return RandomizedResponse(*common, ON_ROWS[mechanism])
        clamp = predicted_by(config, ValuesSettings(), name).out_of_range == "clamp"
        return NoisyValues(*common, ON_VALUES[mechanism], clamp)

    @classmethod
    def of(cls, request: Request, share: Share, attributes: Sequence[Declared]) -> Self:
        check_mechanism(request, share, [*(y for x in attributes for y in _suited(x)), *CLUSTERING])
        plan = super().of(request, share, attributes)
        for attribute in attributes:
            if isinstance(protection := plan.protections[attribute.name], NoisyValues):
                _check_noisy_values(attribute.name, protection)
            else:
                check_labels(attribute)
        return plan

    def run(self, run: Run) -> Tables:
        encoders = {name: x.encode for name, x in self.protections.items()}
        columns = _read_columns(run.cells.capped(self.cap), encoders)
        # The source's order would tie each row to a person, however noisy its values.
        order = run.filter.permutation(len(next(iter(columns.values()))))
        noisy = {}
        for name, protection in self.protections.items():
            run.progress(f"Adding noise: {name}")
            noise = run.filter.randomness(PrivacyBudget.of(protection.cost))
            noisy[name] = protection.decode(protection.perturb(columns.pop(name)[order], noise))
        return {"records": pd.DataFrame(noisy, copy=False)}


def _suited(attribute: Declared) -> list[str]:
    domain = attribute.domain
    additive = (x for x in ON_VALUES.values() if domain.numeric and domain.whole >= x.whole)
    return [*ON_ROWS, *(x.name for x in additive)]


def _check_noisy_values(name: str, protection: NoisyValues) -> None:
    _require_fill(name, protection.domain)
    least = LEAST_FOR_REDRAWING * protection.rows_per_person
    if not protection.clamp and protection.epsilon < least:
        raise InputError(
            f"{name}: below ε = {least:g} nearly every noisy value falls outside the bounds and "
            'is drawn again. Use mechanism = "k-ary", or a `values` experiment with '
            'out_of_range = "clamp".'
        )


def _require_fill(name: str, domain: Domain) -> None:
    if domain.numeric and domain.fill is None:
        raise InputError(
            f"attributes.{name} needs a `fill`, the value that stands for a blank: noise on a "
            f"number would leave a blank blank, and give it away.\n\n"
            + attribute_table(name, "fill = VALUE")
        )


def _read_columns(
    table: Cells, encoders: Mapping[str, Callable[[Any], NDArray[Any]]]
) -> dict[str, NDArray[Any]]:
    """Whole columns, encoded a chunk at a time so that a category costs about a byte a row."""
    chunks = {name: [encode([])] for name, encode in encoders.items()}
    for rows in table.rows(list(encoders)):
        for name, encode in encoders.items():
            chunks[name].append(encode(rows[name]))
    return {name: np.concatenate(chunks.pop(name)) for name in encoders}


def _as_column(numbers: Floats, domain: Domain, *, whole: bool) -> "pd.Series[Any]":
    """Numbers as a column of their type. Rounding a date down keeps it in its bin."""
    if domain.type == "date":
        return pd.Series(np.floor(numbers).astype("datetime64[D]"))
    return pd.Series(numbers.round()).astype("Int64") if whole else pd.Series(numbers)


@dataclass(frozen=True)
class Clustered(RecordsPlan):
    """The plan of a clustering, whose ε is `each` times the number of attributes."""

    config: Config
    attributes: Sequence[Declared]
    mechanism: Clustering
    each: float
    clusters: int

    @classmethod
    def of(cls, request: Request, share: Share, attributes: Sequence[Declared]) -> "Clustered":
        name, clusters = request.options["mechanism"], request.options.get("clusters")
        mechanism = CLUSTERING[name]
        if mechanism.clusters and not 1 <= (clusters or 0) <= limits.CLUSTERS:
            raise InputError(f"{name} needs --clusters, from 1 to {limits.CLUSTERS:,}.")
        if clusters is not None and not mechanism.clusters:
            raise InputError(f"{name} makes no clusters. Leave out --clusters.")
        for attribute in attributes:
            _require_fill(attribute.name, attribute.domain)
        rows, names = request.config.data.cap or 1, [x.name for x in attributes]
        chosen = choices(
            request, share, names, lambda x: _cost(mechanism, sum(y.epsilon for y in x.values()))
        )
        choice, *others = set(chosen.values())
        least = LEAST_FOR_CLUSTERING * rows
        if others or choice.origin != "declared" or choice.epsilon < least:
            raise InputError(
                f"{name} gives every attribute the same ε, which no snapshot recommends. Give "
                f"an --epsilon of {least:g} or more, and no attribute another."
            )
        plan = cls(request.config, attributes, mechanism, choice.epsilon, clusters or 1)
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
        rows = np.column_stack(list(_read_columns(run.cells.capped(self.cap), encoders).values()))
        distinct, copies = np.unique(rows, axis=0, return_counts=True)
        values = {name: _values(x, distinct[:, i]) for i, (name, x) in enumerate(domains.items())}
        run.progress(f"Running {self.mechanism.name}")
        published = publish(
            Joint(pd.DataFrame(values), copies),
            [without_counts(x) for x in self.attributes],
            self.mechanism.name,
            epsilon=self.each * len(domains) / self.cap,
            clusters=self.clusters,
            noise=run.filter.randomness(self.budget),
            rng=run.filter.generator(),
        )
        records = pd.DataFrame({x: _column(y, published.values[x]) for x, y in domains.items()})
        order = np.repeat(np.arange(len(records)), published.counts)
        order = order[run.filter.permutation(len(order))]
        return {"records": records.iloc[order].reset_index(drop=True)}


def _cost(mechanism: Clustering, epsilon: float) -> PrivacyLoss:
    return together([PrivacyLoss.pure(mechanism.guarantee(epsilon=epsilon), mechanism.neighbours)])


def without_counts(attribute: Declared) -> Attribute:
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
        return _as_column(values.to_numpy(np.float64), domain, whole=domain.whole)
    return values.fillna(domain.labels[-1]).astype("str").astype("category")
