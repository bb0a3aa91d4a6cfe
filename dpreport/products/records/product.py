"""The records product: each real row, with its values perturbed."""

from collections.abc import Iterator, Sequence
from functools import partial

import pandas as pd

from dpreport.config import Config
from dpreport.config.studies import ValuesSettings
from dpreport.errors import InputError
from dpreport.model import Share
from dpreport.notes import Note
from dpreport.privacy.additive import ON_VALUES
from dpreport.privacy.budget import PrivacyBudget
from dpreport.privacy.loss import PrivacyLoss
from dpreport.privacy.randomized_response import ON_ROWS
from dpreport.products.attack import Attack
from dpreport.products.base import Request
from dpreport.products.per_attribute.plan import (
    Choice,
    EachAlone,
    check_labels,
    check_mechanism,
    mechanism_for,
    predicted_by,
)
from dpreport.products.per_attribute.product import PerAttribute
from dpreport.products.plan import Plan, Run, Tables
from dpreport.products.proposal import Proposal, Study
from dpreport.products.records.attacks import attacks
from dpreport.products.records.clustered import Clustered, require_fill
from dpreport.products.records.protections import (
    LocalProtection,
    NoisyValues,
    RandomizedResponse,
    read_columns,
)
from dpreport.schema.declared import Declared
from dpreport.studies.clustering.catalogue import CLUSTERING

# Redrawing takes about 2 / ε draws for each value.
LEAST_FOR_REDRAWING = 0.01


class Perturbed(EachAlone[LocalProtection]):
    """The plan of an export of records, with a local mechanism on each attribute."""

    def run(self, run: Run) -> Tables:
        encoders = {name: x.encode for name, x in self.protections.items()}
        columns = read_columns(run.cells, encoders)
        # The source's order would tie each row to a person, however noisy its values.
        order = run.filter.permutation(len(next(iter(columns.values()))))
        noisy = {}
        for name, protection in self.protections.items():
            run.progress(f"Adding noise: {name}")
            noise = run.filter.randomness(PrivacyBudget.of(protection.cost))
            noisy[name] = protection.decode(protection.perturb(columns.pop(name)[order], noise))
        return {"records": pd.DataFrame(noisy, copy=False)}


def perturbed(request: Request, share: Share, attributes: Sequence[Declared]) -> Plan:
    check_mechanism(request, share, [*(y for x in attributes for y in _suited(x)), *CLUSTERING])
    plan = Perturbed.of(request, share, attributes, partial(_protection, request))
    for attribute, protection in zip(attributes, plan.protections.values(), strict=True):
        if isinstance(protection, NoisyValues):
            _check_noisy_values(attribute.name, protection)
        else:
            check_labels(attribute)
    return plan


def _suited(attribute: Declared) -> list[str]:
    domain = attribute.domain
    additive = (x for x in ON_VALUES.values() if domain.numeric and domain.whole >= x.whole)
    return [*ON_ROWS, *(x.name for x in additive)]


def _protection(request: Request, attribute: Declared, choice: Choice) -> LocalProtection:
    config, name = request.config, attribute.name
    mechanism = mechanism_for(request, name, choice, _suited(attribute))
    common = (attribute.domain, choice.epsilon, config.data.max_rows_per_person)
    if mechanism in ON_ROWS:
        return RandomizedResponse(*common, ON_ROWS[mechanism])
    clamp = predicted_by(config, ValuesSettings(), name).out_of_range == "clamp"
    return NoisyValues(*common, ON_VALUES[mechanism], clamp)


def _check_noisy_values(name: str, protection: NoisyValues) -> None:
    require_fill(name, protection.domain)
    least = LEAST_FOR_REDRAWING * protection.rows_per_person
    if not protection.clamp and protection.epsilon < least:
        raise InputError(
            f"{name}: below ε = {least:g} nearly every noisy value falls outside the bounds and "
            'is drawn again. Use mechanism = "k-ary", or a `values` experiment with '
            'out_of_range = "clamp".'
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
        return attacks()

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
        return perturbed(request, self.name, self.attributes(request))
