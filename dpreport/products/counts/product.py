"""The counts product: a noisy histogram of each attribute."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from dpreport.config import Config
from dpreport.config.studies import CountsSettings
from dpreport.model import Bools, Floats, Ints
from dpreport.privacy.additive import ADDITIVE
from dpreport.privacy.budget import EpsilonBudget, PrivacyBudget
from dpreport.privacy.filter import Filter
from dpreport.privacy.loss import PrivacyLoss, together
from dpreport.privacy.noise import Noise, NoNoise
from dpreport.privacy.partition_selection import Threshold
from dpreport.products.attack import DELTA, EPSILON, Attack
from dpreport.products.base import Request
from dpreport.products.cap import CapPilot, ChosenCap, restored
from dpreport.products.counts.histogram import NoisyHistogram, counts_pilot, finding_share
from dpreport.products.counts.snapshot import estimate_counts, estimate_rows
from dpreport.products.discovery import FOUND, Discovery, open_attributes
from dpreport.products.domains import threshold_delta
from dpreport.products.per_attribute.product import (
    Choice,
    EachAlone,
    PerAttribute,
    check_labels,
    check_mechanism,
    mechanism_for,
    predicted_by,
)
from dpreport.products.plan import (
    CountTable,
    ExportedColumn,
    Findings,
    Plan,
    Run,
    Tables,
    budget_for,
)
from dpreport.schema.declared import Declared
from dpreport.schema.domain import Domain
from dpreport.schema.table import Answers
from dpreport.studies.counts import PILOT_SHARE
from dpreport.wording import number


def _shares(config: Config, domain: Domain) -> tuple[float, float]:
    """The shares of an attribute's ε for finding its cells, and for counting them."""
    rest = 1 - PILOT_SHARE if config.data.person else 1
    return rest * finding_share(domain), rest * (1 - finding_share(domain))


def whole_counts(histograms: Sequence[pd.DataFrame]) -> list[Ints]:
    """Exported histograms as a public site shows them: whole, not negative, and with one total."""
    sums = [x["count"].sum() for x in histograms]
    rows = estimate_rows(sums, [_variance(x).sum() for x in histograms])
    return [estimate_counts(x["count"], rows) for x in histograms]


def _variance(histogram: pd.DataFrame) -> Floats:
    """Of each count, whose interval's longer side is taken as two standard deviations."""
    low, count, high = (histogram[x].to_numpy(np.float64) for x in ("low", "count", "high"))
    return np.asarray((np.fmax(count - low, high - count).clip(1) / 2) ** 2)


class Histograms(EachAlone[NoisyHistogram]):
    """The plan of an export of counts.

    Each attribute's ε pays for its part of the pilot, for finding its cells, and for its counts.
    Until a run has chosen the cap, `protections` are those for one row.
    """

    @staticmethod
    def protect(request: Request, attribute: Declared, choice: Choice) -> NoisyHistogram:
        config, name = request.config, attribute.name
        additive = ADDITIVE[mechanism_for(request, name, choice, list(ADDITIVE))]
        settings = predicted_by(config, CountsSettings(), name, additive.name)
        delta = settings.delta if additive.uses_delta else 0
        rows, confidence = config.data.cap or 1, config.policy.confidence
        epsilon = choice.epsilon * _shares(config, attribute.domain)[1]
        return NoisyHistogram(attribute.domain, epsilon, rows, additive, delta, confidence)

    @property
    def _epsilon(self) -> float:
        return math.fsum(x.epsilon for x in self.chosen.values())

    @property
    def pilot(self) -> CapPilot | None:
        return counts_pilot(
            self.config, [x.epsilon for x in self.protections.values()], self._epsilon
        )

    @property
    def _finding_epsilons(self) -> dict[str, float]:
        parts = ((x.name, _shares(self.config, x.domain)[0]) for x in self.attributes)
        return {name: self.chosen[name].epsilon * share for name, share in parts if share}

    @property
    def _finding(self) -> PrivacyLoss:
        spent = together([PrivacyLoss.pure(x) for x in (0, *self._finding_epsilons.values())])
        if all(x.domain.declared or x.domain.numeric for x in self.attributes):
            return spent
        return PrivacyLoss(epsilon=spent.epsilon, delta=threshold_delta(self.config, self._epsilon))

    @property
    def discovery(self) -> Discovery:
        budget = PrivacyBudget.of(self._finding)
        return Discovery(self.config, self.attributes, budget, self._finding_epsilons)

    @property
    def _parts(self) -> list[PrivacyLoss]:
        piloting = PrivacyLoss.pure(self.pilot.budget.amount if self.pilot else 0)
        return [piloting, self._finding, *(x.cost for x in self.protections.values())]

    @property
    def cost(self) -> PrivacyLoss:
        return together(self._parts)

    @property
    def budget(self) -> PrivacyBudget:
        return budget_for(self.cost, [*map(PrivacyBudget.of, self._parts)])

    @property
    def columns(self) -> list[ExportedColumn]:
        unknown = {} if self.config.data.cap else {"scale": None, "margin": None}
        selecting = self._finding.delta
        return [
            x.replace(
                epsilon=self.chosen[x.name].epsilon,
                delta=x.delta + selecting * (x.type == "category" and x.cells is None),
                **unknown,
            )
            for x in super().columns
        ]

    def expected(self) -> list[str]:
        if self.config.data.cap:
            return super().expected()
        unit = " times the cap on a person's rows"
        return [f"{name}: {x.expected(unit)}" for name, x in self.protections.items()]

    def achieved(self, tables: Mapping[str, pd.DataFrame]) -> list[str]:
        if not self.pilot:
            return []
        counts = tables["counts"]
        below, above = counts["count"] - counts["low"], counts["high"] - counts["count"]
        top = "has no top" if above.isna().any() else f"reaches up to {number(above.max())} above"
        return [f"Each interval reaches up to {number(below.max())} below its count, and {top}."]

    def check(self, answers: Answers, *, allow_outliers: bool = False) -> None:
        if self.pilot:
            self.pilot.check(answers.table, allow_outliers=allow_outliers)
        self.discovery.usual(answers)
        if self.pilot and not allow_outliers:
            found = self.discovery.found_by(answers, Filter(NoNoise(), self.discovery.budget))
            margins = {name: x.margin / x.rows_per_person for name, x in self.protections.items()}
            self.pilot.check_counts(answers, {x.name: x.domain for x in found}, margins)

    def run(self, run: Run) -> Tables:
        attributes = self.discovery.run(run)
        cap = self.pilot.run(run) if self.pilot else ChosenCap(1)
        domains = {x.name: x.domain for x in attributes}
        counts, parts = run.cells.capped(cap.rows).histograms(domains), []
        settled = self.discovery.found(attributes, "epsilon")
        for name, domain in domains.items():
            run.progress(f"Adding noise: {name}")
            protection = replace(self.protections[name], domain=domain, rows_per_person=cap.rows)
            noisy = protection.measure(name, counts[name], run.filter).counts
            figures = restored(noisy, protection.margin, cap.removed)
            parts.append(pd.DataFrame({"attribute": name, "value": domain.labels, **figures}))
            if not self.config.data.cap:
                settled[name] = settled.get(name, {}) | {
                    "scale": protection.scale,
                    "margin": protection.margin,
                }
        for (name, domain), part, shown in zip(
            domains.items(), parts, whole_counts(parts), strict=True
        ):
            run.published.append(CountTable({name: domain}, shown.astype(float), _variance(part)))
        frame = pd.concat(parts, ignore_index=True)
        whole = {x: np.int64 for x in figures if (frame[x] % 1 == 0).all()}
        found = (cap.found if self.pilot else {}) | ({"attributes": settled} if settled else {})
        if self.pilot:
            found["scaled_by"] = 1 + (cap.removed.share if cap.removed else 0)
        return Findings({"counts": frame.astype(whole)}, found)

    @property
    def notes(self) -> list[str]:
        notes = ["Each true count lies from `low` to `high`, at the manifest's confidence."]
        if self.pilot:
            notes.append(
                "Each `count` is multiplied by details.found.scaled_by for the rows that the cap "
                "removed, going by a noisy count of people. `scale` and `margin` come before that. "
                "The interval allows for a cell that lost more or less than its share, and has no "
                "`high` if the people were too few to tell."
            )
        return notes + [FOUND] * bool(self.discovery.weights)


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
        attributes = open_attributes(request, lambda x: request.config.targets(x, self.name))
        check_mechanism(request, self.name, ADDITIVE)
        for attribute in (x for x in attributes if x.domain.declared):
            check_labels(attribute)
        return Histograms.of(request, self.name, attributes)

    def attacks(self) -> Iterator[Attack]:
        for name, x in ADDITIVE.items():
            yield Attack.on_a_count(name, self.name, x, x.cost(epsilon=EPSILON, delta=DELTA))
        inputs = "A label whose count is at the threshold, and the same with one more person"
        yield Attack("threshold", self.name, inputs, _label_published)


def _label_published(which: int, runs: int, noise: Noise) -> Bools:
    """Whether a label passes the threshold. Each run is a label of its own."""
    threshold = Threshold.within(EpsilonBudget(EPSILON, 1e-6))
    counts = {str(x): threshold.height + which for x in range(runs)}
    return np.isin(list(counts), [*threshold.passing(counts, noise)])
