"""A noisy histogram of each attribute."""

from functools import partial

import numpy as np
import pandas as pd

from dpreport.config.studies import CountsSettings
from dpreport.model import Progress, silent
from dpreport.privacy.additive import ADDITIVE
from dpreport.privacy.loss import PrivacyLoss
from dpreport.privacy.noise import Noise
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
from dpreport.products.per_attribute.protections import NoisyHistogram
from dpreport.products.plan import Plan, Tables
from dpreport.schema.declared import Declared
from dpreport.schema.table import Cells


class Counts(PerAttribute):
    name = noun = "counts"
    gives = "How large each group is, one column at a time"
    good_for = "a profile of the table"
    rank = 1
    options = frozenset({"each", "split", "mechanism"})
    experiments = ("counts",)

    def loss(self, epsilon: float, delta: float) -> PrivacyLoss:
        return ADDITIVE["gaussian" if delta else "geometric"].cost(epsilon=epsilon, delta=delta)

    def plan(self, request: Request) -> Plan:
        attributes = self.attributes(request)
        check_mechanism(request, self.name, ADDITIVE)
        for attribute in attributes:
            check_labels(attribute)
        return Histograms.of(request, self.name, attributes, partial(_protection, request))


class Histograms(EachAlone):
    def run(self, cells: Cells, noise: Noise, progress: Progress = silent) -> Tables:
        counts, parts = cells.histograms({x.name: x.domain for x in self.attributes}), []
        for column, protection in zip(self.columns, self.protections.values(), strict=True):
            progress(f"Adding noise: {column.name}")
            noisy, margin = protection.perturb(counts[column.name], noise), column.margin or 0
            figures = {"count": noisy, "low": noisy - margin, "high": noisy + margin}
            parts.append(pd.DataFrame({"attribute": column.name, "value": column.cells, **figures}))
        frame = pd.concat(parts, ignore_index=True)
        whole = not (frame[list(figures)] % 1).any(axis=None)
        return {"counts": frame.astype(dict.fromkeys(figures, np.int64)) if whole else frame}

    @property
    def notes(self) -> list[str]:
        return ["Each true count lies from `low` to `high`, at the manifest's confidence."]


def _protection(request: Request, attribute: Declared, choice: Choice) -> NoisyHistogram:
    config, name = request.config, attribute.name
    law = ADDITIVE[mechanism_for(request, name, choice, list(ADDITIVE))]
    delta = predicted_by(config, CountsSettings(), name, law.name).delta if law.uses_delta else 0
    rows, confidence = config.data.max_rows_per_person, config.policy.confidence
    return NoisyHistogram(attribute.domain, choice.epsilon, rows, law, delta, confidence)
