"""The stages before a plan's own, which settle the labels, bounds and cap that are left open."""

import datetime
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from dpreport.config import Config, column_key
from dpreport.config.attribute import AttributeSettings, as_number
from dpreport.config.fields import as_label
from dpreport.config.studies import SyntheticSettings
from dpreport.errors import InputError
from dpreport.privacy.budget import PrivacyBudget, RhoBudget
from dpreport.privacy.calibration import GaussianMechanism, LaplaceMechanism
from dpreport.privacy.filter import Filter
from dpreport.privacy.loss import PrivacyLoss
from dpreport.privacy.magnitudes import SPARE
from dpreport.privacy.noise import NoNoise
from dpreport.products.base import Request
from dpreport.products.cap import CapPilot, with_cap
from dpreport.products.domains import Finder, check_periods, in_order, threshold_delta, unseen
from dpreport.products.plan import ExportedColumn, Findings, Plan, Run, Tables, shown_bounds
from dpreport.schema.attribute import Attribute
from dpreport.schema.declared import Declared, declared_attributes
from dpreport.schema.domain import OTHER, Domain
from dpreport.schema.labels import Spellings
from dpreport.schema.table import Answers
from dpreport.wording import listed

FOUND = (
    "Labels and bounds that the config leaves open were found with noise, within this ε: see "
    f'details.found. A label that too few people hold counts as "{OTHER}".'
)
# The bounds that stand in for those that are still to be found.
_LARGEST = 1e15
_DAYS = datetime.date(1850, 1, 1), datetime.date(2149, 12, 31)


@dataclass(frozen=True)
class Discovery:
    """The stage that declares the open attributes, which share its `budget` by their `weights`."""

    config: Config
    attributes: Sequence[Declared]
    budget: PrivacyBudget
    weights: Mapping[str, float]
    named: Mapping[str, Sequence[Any]] = field(default_factory=dict)

    def finder(self, answers: Answers, filter: Filter) -> Finder:
        # Only its sampler is used, and that has neither a confidence nor a δ.
        mechanism = LaplaceMechanism(0) if self.budget.power == 1 else GaussianMechanism(0, 0)
        return Finder(self.config, answers, mechanism, filter, {}, self.weights, self.named)

    def usual(self, answers: Answers) -> list[Declared]:
        """The attributes with the bounds of a usual run. Refuses any that it could not find."""
        numbers = [x.name for x in self.attributes if x.domain.numeric and x.name in self.weights]
        if not numbers:
            return list(self.attributes)
        share = sum(self.weights[x] for x in numbers) / sum(self.weights.values())
        filter = Filter(NoNoise(), self.budget * share / SPARE**self.budget.power)
        domains = self.finder(answers, filter).domains(numbers)
        if few := [x for x in numbers if unseen(domains[x])]:
            raise InputError(
                f"{self.config.at('attributes', few[0])}: too few people have a value of "
                f"{listed(few)} to find bounds privately at this ε. Nothing was spent. Raise ε, "
                'or set `bounds` from what you know without the data, or role = "ignore".'
            )
        check_periods(self.config, domains)
        return self._with(domains)

    def run(self, run: Run) -> list[Declared]:
        if not self.weights:
            return list(self.attributes)
        run.progress("Finding labels and bounds")
        return self.found_by(run.answers, run.filter.stage(self.budget))

    def found_by(self, answers: Answers, filter: Filter) -> list[Declared]:
        open_ = list(self.weights)
        return self._with(self.finder(answers, filter).domains(open_) if open_ else {})

    def found(self, attributes: Sequence[Declared], cost: str) -> dict[str, dict[str, Any]]:
        """For the manifest: the cells and bounds of those that it declared, and each one's cost."""
        return {
            x.name: {"cells": x.domain.labels, "bounds": shown_bounds(x.domain)}
            | {cost: self.weights[x.name]}
            for x in attributes
            if x.name in self.weights
        }

    def _with(self, domains: Mapping[str, Domain]) -> list[Declared]:
        return [
            replace(x, domain=in_order(domains[x.name])) if x.name in domains else x
            for x in self.attributes
        ]


@dataclass(frozen=True)
class OpenRequest(Request):
    """A request whose attributes may lack labels or bounds, which a `Discovery` will find.

    Once that has run they are `settled`. `left` is then the privacy loss for the rest of the plan.
    """

    settled: Mapping[str, Declared] = field(default_factory=dict)
    left: PrivacyLoss | None = None

    @classmethod
    def of(cls, request: Request) -> Self:
        return cls(**{x.name: getattr(request, x.name) for x in fields(Request)})

    def attributes(self, wanted: Callable[[str], object] = bool) -> list[Declared]:
        config = self.config
        unbounded = {x: y for x in config.attributes if (y := _stand_in(config.attribute(x)))}
        filled = config.replace(attributes=config.attributes | unbounded)
        declared = declared_attributes(filled, "an export", wanted, self.header)
        found = (
            replace(x, domain=replace(x.domain, declared=False))
            if x.name in unbounded
            else self._with_released_categories(x)
            for x in declared
        )
        return [self.settled.get(column_key(x.name), x) for x in map(self._outlined, found)]

    def _outlined(self, attribute: Declared) -> Declared:
        """An open attribute with the labels that it will have, whichever others are found."""
        domain = attribute.domain
        if domain.declared or domain.numeric:
            return attribute
        named = attribute.with_released(_named(self.config, attribute)).domain
        return replace(attribute, domain=replace(named.with_other(OTHER), declared=False))

    def budget(self, loss: Callable[[float], PrivacyLoss]) -> PrivacyLoss | None:
        return self.left or super().budget(loss)


def _stand_in(settings: AttributeSettings) -> AttributeSettings | None:
    """The settings of a number or a date that has no bounds, with some that hold until found."""
    if settings.declared_type in (None, "category") or settings.declared_bounds:
        return None
    bounds = _DAYS if settings.declared_type == "date" else (-_LARGEST, _LARGEST)
    return settings.replace(bounds=bounds, bins="sturges" if settings.bins == "sturges" else "auto")


def _named(config: Config, attribute: Declared) -> list[Any]:
    """An attribute's `spikes`, or its labels in `never` or a `where`, which are all public."""
    numeric, key = attribute.domain.numeric, column_key(attribute.name)
    experiments = (x for x in config.experiments.values() if isinstance(x, SyntheticSettings))
    own = next(experiments, SyntheticSettings())
    filters = [*own.never, *(x.where for x in config.statistics.values())]
    tables: Sequence[Mapping[str, Sequence[Any]]] = [own.spikes] if numeric else filters
    terms = [x for y in tables for name in y if column_key(name) == key for x in y[name]]
    if numeric:
        return [*map(as_number, terms)]
    spelt, blanks = Spellings.of(config.attribute(attribute.name)), config.missing(attribute.name)
    return [str(spelt.label(x)) for x in map(as_label, terms) if x.strip() not in blanks]


def pooled(attribute: Attribute, config: Config, most: int) -> Attribute:
    """An attribute in at most so many cells, for a forecast, if an export would find its labels."""
    domain, settings = attribute.domain, config.attribute(attribute.name)
    if domain.declared or settings.declared_type != "category" or domain.size <= most:
        return attribute
    order = np.argsort(-attribute.counts[: domain.regular], kind="stable")
    order = order if attribute.hidden is None else order[~attribute.hidden[order]]
    cells = np.union1d(order[: most - 3], domain.cells(np.array([None])))
    kept = [domain.categories[x] for x in cells if x < domain.regular]
    fewer = replace(domain, categories=tuple(kept)).with_other(domain.other or OTHER)
    labels = np.array([*domain.categories, None][: domain.size], dtype=object)
    hidden = np.array(fewer.categories) == fewer.other
    counts = fewer.tally(labels, attribute.counts)
    return replace(attribute, domain=fewer, counts=counts, hidden=hidden)


# The shares of ρ that are spent first: for each open attribute, for all of them, and for the pilot.
_FINDING, _ALL_FINDING, _PILOT = 0.1, 0.3, 0.05


@dataclass(frozen=True)
class Stages:
    """How a `Prepared` plan spends its `cost`: on `finding`, on the `pilot`, and on the `rest`."""

    cost: PrivacyLoss
    finding: RhoBudget
    pilot: RhoBudget
    rest: PrivacyLoss

    @classmethod
    def of(cls, config: Config, loss: PrivacyLoss, domains: Iterable[Domain]) -> Self:
        """The stages at the ε of a `loss` of Gaussian noise."""
        open_, cost, delta = [x for x in domains if not x.declared], loss, 0.0
        if not all(x.numeric for x in open_):
            # Beside a threshold's δ, the noise no longer pools with other Gaussian noise.
            delta = threshold_delta(config, epsilon := loss.epsilon or 0)
            noise = GaussianMechanism(0, delta, selection=delta)
            loss, cost = noise.noise_loss(epsilon), noise.loss(epsilon)
        finding = loss.as_rho * min(_FINDING * len(open_), _ALL_FINDING)
        pilot = 0 if config.data.cap else loss.as_rho * _PILOT
        rest = loss.replace(rho=loss.as_rho - finding - pilot)
        return cls(cost, RhoBudget(finding, delta), RhoBudget(pilot), rest)

    @property
    def budget(self) -> RhoBudget:
        rho = self.finding.amount + self.pilot.amount + self.rest.as_rho
        return RhoBudget(self.cost.rho or rho, self.finding.delta)


@dataclass(frozen=True)
class Prepared(Plan):
    """A plan of Gaussian noise, after stages that find its labels, its bounds and its cap.

    `make` plans it again once they have. Until then the `outline` describes it, at a cap of one
    row.
    """

    config: Config
    request: OpenRequest
    make: Callable[[Request], Plan]
    outline: Plan
    attributes: Sequence[Declared]
    stages: Stages

    @classmethod
    def of(cls, given: Request, make: Callable[[Request], Plan]) -> Plan:
        """The plan that `make` gives, which is left as it is if the config settles everything."""
        config = given.config
        request = replace(OpenRequest.of(given), config=with_cap(config, config.data.cap or 1))
        whole = make(request)
        domains, loss = [x.domain for x in whole.attributes], whole.cost
        if config.data.cap and all(x.declared for x in domains):
            return whole

        def at(epsilon: float) -> Stages:
            return Stages.of(config, PrivacyLoss.within(epsilon, loss.delta), domains)

        stages = Stages.of(config, loss, domains)
        if stages.cost != loss:
            stages = at((given.budget(lambda x: at(x).cost) or loss).epsilon or 0)
        plan = cls(config, request, make, whole, whole.attributes, stages)
        return replace(plan, outline=plan._made(whole.attributes, 1))

    @property
    def cost(self) -> PrivacyLoss:
        return self.stages.cost

    @property
    def budget(self) -> PrivacyBudget:
        return self.stages.budget

    @property
    def discovery(self) -> Discovery:
        open_, budget = [x for x in self.attributes if not x.domain.declared], self.stages.finding
        weights = {x.name: budget.amount / self.budget.amount / len(open_) for x in open_}
        named = {x.name: _named(self.config, x) for x in open_}
        return Discovery(self.config, self.attributes, budget, weights, named)

    @property
    def _pilot(self) -> CapPilot | None:
        # About two measurements for each column share ρ.
        noise = math.sqrt(len(self.attributes) / self.stages.rest.as_rho)
        return None if self.config.data.cap else CapPilot(self.config, self.stages.pilot, noise)

    def _made(self, attributes: Iterable[Declared], cap: int) -> Plan:
        request = replace(
            self.request,
            config=with_cap(self.config, self.config.data.cap or cap),
            settled={column_key(x.name): x for x in attributes},
            left=self.stages.rest,
        )
        return self.make(request)

    def _discovered(self, run: Run) -> list[Declared]:
        """The attributes, in the cells that the rest of the plan will use."""
        return self.discovery.run(run)

    def check(self, answers: Answers, *, allow_outliers: bool = False) -> None:
        if pilot := self._pilot:
            pilot.check(answers.table, allow_outliers=allow_outliers)
        self._made(self.discovery.usual(answers), 1)

    def run(self, run: Run) -> Tables:
        attributes, cap, found = self._discovered(run), 1, dict[str, Any]()
        if settled := self.discovery.found(attributes, "budget_share"):
            found["attributes"] = settled
        if pilot := self._pilot:
            chosen = pilot.run(run)
            run, cap, found = run.capped(chosen.rows), chosen.rows, found | chosen.found
        plan = self._made(attributes, cap)
        tables = plan.run(run.stage(plan.budget))
        return Findings(tables, plan.found(tables) | found)

    @property
    def columns(self) -> list[ExportedColumn]:
        cost = self.cost
        return [x.replace(epsilon=cost.epsilon, delta=cost.delta) for x in self.outline.columns]

    def expected(self) -> list[str]:
        return [*self.outline.expected(), *self._per_row]

    def achieved(self, tables: Mapping[str, pd.DataFrame]) -> list[str]:
        return self.outline.achieved(tables)

    @property
    def notes(self) -> list[str]:
        found = [FOUND] if self.discovery.weights else []
        unlinked = ["Rows stand alone: nothing links the rows of one person."] * bool(self._pilot)
        return [*self.outline.notes, *self._per_row, *unlinked, *found]

    @property
    def _per_row(self) -> list[str]:
        line = "These limits on rows are for a cap of one row a person, and grow with the cap."
        return [line] if self._pilot else []

    @property
    def details(self) -> dict[str, Any]:
        return self.outline.details
