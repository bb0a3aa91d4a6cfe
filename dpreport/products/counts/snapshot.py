"""The snapshot: the noisy histograms behind a public site, and what is estimated from them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from dpreport.config import Config
from dpreport.config.policy import ERROR_METRICS
from dpreport.errors import InputError, PolicyError
from dpreport.metrics.columns import project
from dpreport.model import Ints
from dpreport.notes import Note
from dpreport.privacy.additive import GEOMETRIC
from dpreport.privacy.budget import EpsilonBudget
from dpreport.privacy.filter import Filter
from dpreport.privacy.loss import PrivacyLoss
from dpreport.privacy.noise import NoNoise
from dpreport.privacy.partition_selection import threshold_for
from dpreport.privacy.spend import Spend
from dpreport.products.cap import CapPilot, ChosenCap
from dpreport.products.counts.histogram import (
    FINDING_LABELS,
    NoisyHistogram,
    counts_pilot,
    finding_share,
)
from dpreport.products.discovery import Discovery
from dpreport.products.domains import in_order, threshold_delta, vote_delta
from dpreport.products.plan import Run, StagedPlan
from dpreport.schema.attribute import Attribute
from dpreport.schema.declared import Declared, declared_attributes
from dpreport.schema.domain import OTHER, Domain
from dpreport.schema.profile import ColumnProfile, Profile, spread_of
from dpreport.schema.snapshot import NoisyCounts, Snapshot
from dpreport.schema.table import Answers, Marginals
from dpreport.studies.counts import PILOT_SHARE

# Noise dominates once it is expected to misplace this share of the rows.
DROWNED = 0.25


def snapshot_cost(config: Config) -> PrivacyLoss:
    """What a public site would be charged, once its attributes are declared."""
    try:
        thresholded = any(not x.domain.declared for x in _attributes(config, tuple))
    except InputError:
        thresholded = False
    return PrivacyLoss(epsilon=config.public.epsilon, delta=_delta(config) if thresholded else 0)


def _attributes(config: Config, header: Callable[[], Iterable[str]]) -> list[Declared]:
    """The attributes with an accuracy target. With a `plan`, they need none."""

    def wanted(name: str) -> bool:
        targeted = any(config.targets(name, x) for x in ERROR_METRICS)
        barred = all(getattr(config.attribute(name), x) is False for x in ERROR_METRICS)
        return targeted or bool(config.policy.plan and not barred)

    return declared_attributes(config, "a public site", wanted, header)


def _delta(config: Config) -> float:
    """The snapshot's δ. Unless it is written down, it is at most a tenth of a `policy.delta`."""
    public, policy = config.public, config.policy
    if policy.delta is None or "delta" in public.model_fields_set:
        return public.delta
    return min(public.delta, threshold_delta(config, public.epsilon))


@dataclass(frozen=True)
class SnapshotPlan(StagedPlan[Snapshot]):
    """A histogram of each attribute. ε is split evenly, and δ among the undeclared categories.

    `each` is one attribute's ε, less its part of any pilot.
    """

    config: Config
    attributes: Sequence[Declared]
    epsilon: float
    delta: float
    each: EpsilonBudget

    @classmethod
    def of(cls, config: Config, header: Callable[[], Iterable[str]] = tuple) -> Self:
        attributes = _attributes(config, header)
        epsilon = config.public.epsilon
        each = EpsilonBudget(epsilon) / len(attributes)
        # Less floating-point residue, which must not break a ceiling that is just met.
        stated = round(each.amount, 12)
        for name in (x.name for x in attributes if stated > config.written_ceiling(x.name)):
            raise PolicyError(
                f"The snapshot would publish {name} at ε = {stated:g}, over its ceiling "
                f"(max_epsilon) of {config.ceiling(name):g}. Nothing was spent. Lower "
                'public.epsilon, or leave it out with role = "ignore".'
            )
        delta = 0 if all(x.domain.declared for x in attributes) else _delta(config)
        if delta:
            # This refuses a δ that no threshold can meet.
            threshold_for(replace(each, delta=vote_delta(delta, len(attributes), 0)))
        each = each * (1 - PILOT_SHARE) if config.data.person else each
        return cls(config, attributes, epsilon, delta, each)

    @property
    def cost(self) -> PrivacyLoss:
        return PrivacyLoss(epsilon=self.epsilon, delta=self.delta)

    @property
    def names(self) -> list[str]:
        return [x.name for x in self.attributes]

    def spend(self, release: str, date: str, config: Config) -> Spend:
        return Spend(
            release=release,
            what="snapshot",
            share="counts",
            model="central",
            epsilon=self.epsilon,
            delta=self.delta,
            unit=config.data.unit,
            person=config.data.person,
            population=config.data.population,
            mechanisms=[GEOMETRIC.name],
            attributes=self.names,
            date=date,
        )

    @property
    def _pilot(self) -> CapPilot | None:
        return counts_pilot(self.config, [self.each.amount], self.epsilon)

    def check(self, answers: Answers, *, allow_outliers: bool = False) -> None:
        if not (pilot := self._pilot):
            return
        pilot.check(answers.table, allow_outliers=allow_outliers)
        if not allow_outliers:
            domains, _ = self._selected(answers, Filter(NoNoise(), self.budget))
            margins = {x.name: self._histogram(x, x.domain, 1).margin for x in self.attributes}
            pilot.check_counts(answers, domains, margins)

    def _histogram(self, attribute: Declared, domain: Domain, cap: int) -> NoisyHistogram:
        epsilon = self.each.amount * (1 - finding_share(attribute.domain))
        return NoisyHistogram(domain, epsilon, cap, GEOMETRIC)

    def run(self, run: Run) -> Snapshot:
        """Select open labels with part of their attribute's ε, and count every row with the rest.

        Given the labels that pass, the cells are fixed and each row is in exactly one. So fresh
        noise on them composes with the selection, and leaves no count biased by it.
        """
        domains, heights = self._selected(run.answers, run.filter)
        cap = self._pilot.run(run) if self._pilot else ChosenCap(1)
        counts, noisy = run.cells.capped(cap.rows).histograms(domains), []
        for attribute in self.attributes:
            name, domain = attribute.name, domains[attribute.name]
            histogram = self._histogram(attribute, domain, cap.rows)
            measured = histogram.measure(name, counts[name], run.filter)
            own = NoisyCounts(
                attribute=name,
                labels=domain.labels,
                counts=measured.counts.astype(np.int64).tolist(),
                epsilon=self.epsilon / len(self.attributes),
                delta=0,
                scale=measured.scale,
            )
            if name in heights:
                delta = self.delta / len(heights)
                own = own.replace(delta=delta, threshold=heights[name], recounted=True)
            noisy.append(own)
        return Snapshot(
            epsilon=self.epsilon,
            delta=self.delta,
            attributes=noisy,
            cap=cap.rows,
            removed=cap.removed,
        )

    def _selected(
        self, answers: Answers, filter: Filter
    ) -> tuple[dict[str, Domain], dict[str, int]]:
        """Each attribute's domain, and the height of the threshold for each that was open."""
        domains = {x.name: x.domain for x in self.attributes}
        if not (open_ := {x.name: x for x in self.attributes if not x.domain.declared}):
            return domains, {}
        budget = EpsilonBudget(self.each.amount * FINDING_LABELS * len(open_), self.delta)
        discovery = Discovery(self.config, self.attributes, budget, dict.fromkeys(open_, 1))
        finder = discovery.finder(answers, filter.stage(budget))
        for name, found in finder.domains(list(open_)).items():
            # A snapshot has one last cell, for blanks and for the labels that did not pass.
            domains[name] = open_[name].with_released(in_order(found).categories[:-1]).domain
        return domains, finder.heights


def estimate_marginals(attributes: Sequence[Declared], snapshot: Snapshot) -> Marginals:
    """The table one column at a time, as far as the noisy counts tell."""
    sums = [sum(x.counts) for x in snapshot.attributes]
    rows = estimate_rows(sums, [len(x.counts) * x.scale**2 for x in snapshot.attributes])
    pairs = zip(attributes, snapshot.attributes, strict=True)
    estimated = [_estimate(declared, noisy, rows) for declared, noisy in pairs]
    profile = Profile(rows=rows, columns=list(map(_profile, estimated, attributes)))
    return Marginals(profile, estimated, max(x.scale for x in snapshot.attributes), snapshot.cap)


def estimate_rows(sums: Sequence[float], variances: Sequence[float]) -> int:
    """The number of rows: the mean of the histograms' sums, weighted by inverse variance."""
    return max(round(float(np.average(sums, weights=1 / np.array(variances)))), 0)


def estimate_counts(noisy: ArrayLike, rows: int) -> Ints:
    """The nearest whole counts of so many rows. Rounding the running sum keeps the total."""
    counts = project(np.asarray(noisy, np.float64), rows) if rows else np.zeros_like(noisy)
    return np.diff(np.cumsum(counts).round(), prepend=0).astype(np.int64)


def _estimate(declared: Declared, noisy: NoisyCounts, rows: int) -> Attribute:
    caveat = unusable = None
    # The mean size of Laplace noise is its scale, and each misplaced row is counted twice.
    if len(noisy.counts) * noisy.scale / 2 >= DROWNED * rows:
        unusable = Note("snapshot.drowned")
    if noisy.threshold is not None:
        fixed = {*declared.domain.labels, OTHER}
        declared = declared.with_released(noisy.labels[:-1])
        if survivors := len(set(noisy.labels) - fixed):
            caveat = Note("snapshot.survivors", survivors=survivors)
        else:
            unusable = Note("snapshot.no-survivor")
    return Attribute(
        declared.name,
        declared.role,
        declared.domain,
        estimate_counts(noisy.counts, rows),
        hierarchy=declared.hierarchy,
        caveat=caveat,
        unusable=unusable,
    )


def _profile(attribute: Attribute, declared: Declared) -> ColumnProfile:
    regular = attribute.domain.regular
    return ColumnProfile(
        name=attribute.name,
        type=attribute.domain.type,
        role=attribute.role,
        role_reason="It is declared in the config.",
        rows=attribute.rows,
        missing=int(attribute.counts[regular:].sum()),
        spread=spread_of(attribute.counts[:regular]),
        estimated=True,
        description=declared.description,
    )
