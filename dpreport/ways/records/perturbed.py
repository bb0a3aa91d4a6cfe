"""Records whose values are each perturbed by themselves."""

from collections.abc import Sequence
from functools import partial

import pandas as pd

from dpreport.attributes.cells import Cells
from dpreport.attributes.declared import Declared
from dpreport.attributes.domain import Domain
from dpreport.config.experiments import ValuesSettings
from dpreport.config.writing import attribute_table
from dpreport.errors import InputError
from dpreport.mechanisms.additive import ON_VALUES
from dpreport.mechanisms.clustering import CLUSTERING
from dpreport.mechanisms.noise import Noise
from dpreport.mechanisms.plan import Plan, Tables
from dpreport.mechanisms.protections import (
    NoisyValues,
    Protection,
    RandomizedResponse,
    read_columns,
)
from dpreport.mechanisms.response import ON_ROWS
from dpreport.model import Progress, Share, silent
from dpreport.ways.per_attribute.choices import Choice
from dpreport.ways.per_attribute.plan import (
    EachAlone,
    check_labels,
    check_mechanism,
    mechanism_for,
    predicted_by,
)
from dpreport.ways.request import Request

# Redrawing takes about 2 / ε draws for each value.
LEAST_FOR_REDRAWING = 0.01


class Perturbed(EachAlone):
    def run(self, cells: Cells, noise: Noise, progress: Progress = silent) -> Tables:
        columns = read_columns(cells, {name: x.encode for name, x in self.protections.items()})
        # The source's order would tie each row to a person, however noisy its values.
        order = noise.permutation(len(next(iter(columns.values()))))
        noisy = {}
        for name, protection in self.protections.items():
            progress(f"Adding noise: {name}")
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


def require_fill(name: str, domain: Domain) -> None:
    if domain.numeric and domain.fill is None:
        raise InputError(
            f"attributes.{name} needs a `fill`, the value that stands for a blank: noise on a "
            f"number would leave a blank blank, and give it away.\n\n"
            + attribute_table(name, "fill = VALUE")
        )


def _suited(attribute: Declared) -> list[str]:
    domain = attribute.domain
    additive = (x for x in ON_VALUES.values() if domain.numeric and domain.whole >= x.whole)
    return [*ON_ROWS, *(x.name for x in additive)]


def _protection(request: Request, attribute: Declared, choice: Choice) -> Protection:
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
