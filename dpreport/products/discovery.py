"""The stage before a plan's own, which settles the labels and bounds that are left open."""

import datetime
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from dpreport.config import Config, column_key
from dpreport.config.attribute import AttributeSettings, as_number
from dpreport.config.fields import as_label
from dpreport.config.studies import SyntheticSettings
from dpreport.errors import InputError
from dpreport.privacy.budget import PrivacyBudget
from dpreport.privacy.calibration import GaussianMechanism, LaplaceMechanism
from dpreport.privacy.filter import Filter
from dpreport.privacy.magnitudes import SPARE
from dpreport.privacy.noise import NoNoise
from dpreport.products.base import Request
from dpreport.products.domains import Finder, check_periods, in_order, unseen
from dpreport.products.plan import Run, shown_bounds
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


def open_attributes(request: Request, wanted: Callable[[str], object]) -> list[Declared]:
    """The wanted attributes, which may lack labels or bounds for a `Discovery` to find."""
    config = request.config
    unbounded = {x: y for x in config.attributes if (y := _stand_in(config.attribute(x)))}
    filled = config.replace(attributes=config.attributes | unbounded)
    return [
        replace(x, domain=replace(x.domain, declared=False))
        if x.name in unbounded
        else _outlined(config, request.with_released_categories(x))
        for x in declared_attributes(filled, "an export", wanted, request.header)
    ]


def _outlined(config: Config, attribute: Declared) -> Declared:
    """An open category with the labels that it will have, whichever others are found."""
    if attribute.domain.declared:
        return attribute
    named = attribute.with_released(named_values(config, attribute)).domain
    return replace(attribute, domain=replace(named.with_other(OTHER), declared=False))


def _stand_in(settings: AttributeSettings) -> AttributeSettings | None:
    """The settings of a number or a date that has no bounds, with some that hold until found."""
    if settings.declared_type in (None, "category") or settings.declared_bounds:
        return None
    bounds = _DAYS if settings.declared_type == "date" else (-_LARGEST, _LARGEST)
    return settings.replace(bounds=bounds, bins="sturges" if settings.bins == "sturges" else "auto")


def named_values(config: Config, attribute: Declared) -> list[Any]:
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
