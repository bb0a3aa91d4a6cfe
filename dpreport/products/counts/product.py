"""The counts product: a noisy histogram of each attribute."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from dpreport.config.studies import CountsSettings
from dpreport.model import Bools
from dpreport.privacy.additive import ADDITIVE
from dpreport.privacy.budget import EpsilonBudget
from dpreport.privacy.loss import PrivacyLoss
from dpreport.privacy.noise import Noise
from dpreport.privacy.partition_selection import Threshold
from dpreport.products.attack import DELTA, EPSILON, Attack
from dpreport.products.base import Request
from dpreport.products.counts.plan import Histograms, NoisyHistogram
from dpreport.products.per_attribute.plan import (
    Choice,
    check_labels,
    check_mechanism,
    mechanism_for,
    predicted_by,
)
from dpreport.products.per_attribute.product import PerAttribute
from dpreport.products.plan import Plan
from dpreport.schema.declared import Declared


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

    def attacks(self) -> Iterator[Attack]:
        for name, x in ADDITIVE.items():
            yield Attack.on_a_count(name, self.name, x, x.cost(epsilon=EPSILON, delta=DELTA))
        inputs = "A label whose count is at the threshold, and the same with one more person"
        yield Attack("threshold", self.name, inputs, _label_published)


def _label_published(which: int, runs: int, noise: Noise) -> Bools:
    """Whether a label passes the threshold. Each run is a label of its own."""
    threshold = Threshold.within(EpsilonBudget(EPSILON, 1e-6), rows_per_person=1)
    counts = {str(x): threshold.height + which for x in range(runs)}
    return np.isin(list(counts), threshold.release(counts, noise))


def _protection(request: Request, attribute: Declared, choice: Choice) -> NoisyHistogram:
    config, name = request.config, attribute.name
    mechanism = ADDITIVE[mechanism_for(request, name, choice, list(ADDITIVE))]
    delta = (
        predicted_by(config, CountsSettings(), name, mechanism.name).delta
        if mechanism.uses_delta
        else 0
    )
    rows, confidence = config.data.max_rows_per_person, config.policy.confidence
    return NoisyHistogram(attribute.domain, choice.epsilon, rows, mechanism, delta, confidence)
