"""The snapshot: the noisy histograms behind a public site, and what is estimated from them."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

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
from dpreport.privacy.filter import Filter, Measurement
from dpreport.privacy.loss import PrivacyLoss
from dpreport.privacy.partition_selection import Threshold
from dpreport.privacy.spend import Spend
from dpreport.products.counts.product import Histograms, NoisyHistogram
from dpreport.products.plan import Run, StagedPlan
from dpreport.schema.attribute import Attribute
from dpreport.schema.declared import Declared, declared_attributes
from dpreport.schema.domain import OTHER, Domain
from dpreport.schema.labels import label_key
from dpreport.schema.profile import ColumnProfile, Profile, spread_of
from dpreport.schema.snapshot import NoisyCounts, Snapshot
from dpreport.schema.table import HistogramQuery, Marginals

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
    growth = 1 + math.exp(min(public.epsilon, 600)) if policy.protects == "values" else 1
    return min(public.delta, policy.delta / 10 / growth)


@dataclass(frozen=True)
class SnapshotPlan(StagedPlan[Snapshot]):
    """A histogram of each attribute. ε is split evenly, and δ among the undeclared categories.

    `each` is one attribute's ε. Those in `reused` are free: an earlier plan of the run measures
    them at least as well.
    """

    attributes: Sequence[Declared]
    epsilon: float
    delta: float
    each: EpsilonBudget
    rows_per_person: int
    threshold: Threshold | None
    reused: Mapping[str, NoisyHistogram] = field(default_factory=dict)

    @classmethod
    def of(cls, config: Config, header: Callable[[], Iterable[str]] = tuple) -> Self:
        attributes = _attributes(config, header)
        epsilon, rows = config.public.epsilon, config.data.max_rows_per_person
        each = EpsilonBudget(epsilon) / len(attributes)
        # Less floating-point residue, which must not break a ceiling that is just met.
        stated = round(each.amount, 12)
        for name in (x.name for x in attributes if stated > config.written_ceiling(x.name)):
            raise PolicyError(
                f"The snapshot would publish {name} at ε = {stated:g}, over its ceiling "
                f"(max_epsilon) of {config.ceiling(name):g}. Nothing was spent. Lower "
                'public.epsilon, or leave it out with role = "ignore".'
            )
        if not (undeclared := sum(not x.domain.declared for x in attributes)):
            return cls(attributes, epsilon, 0, each, rows, None)
        delta = _delta(config)
        selecting = EpsilonBudget(each.amount / 2, delta / undeclared)
        return cls(attributes, epsilon, delta, each, rows, Threshold.within(selecting, rows))

    def after(self, earlier: Sequence[StagedPlan[Any]]) -> Self:
        own = {x.name: self._histogram(x.domain, self.each) for x in self.attributes}
        reused = {
            name: x
            for plan in earlier
            if isinstance(plan, Histograms)
            for name, x in plan.protections.items()
            if name in own and own[name].domain.declared and x.is_as_good_as(own[name])
        }
        epsilon = self.epsilon * (1 - len(reused) / len(own))
        return replace(self, epsilon=epsilon, reused=reused)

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

    def run(self, run: Run) -> Snapshot:
        fixed = run.histograms({x.name: x.domain for x in self.attributes if x.domain.declared})
        labels = run.cells.labels([x.name for x in self.attributes if not x.domain.declared])
        noisy = [
            self._declared(x, fixed[x.name], run.filter)
            if x.domain.declared
            else self._undeclared(x, labels[x.name], run.filter)
            for x in self.attributes
        ]
        return Snapshot(epsilon=self.epsilon, delta=self.delta, attributes=noisy)

    def _declared(self, attribute: Declared, true: Ints, filter: Filter) -> NoisyCounts:
        name, domain = attribute.name, attribute.domain
        if name not in self.reused:
            noisy = self._histogram(domain, self.each).measure(name, true, filter)
        else:
            same = HistogramQuery(name, domain), GEOMETRIC
            held = (x for x in filter.measurements if (x.query, x.mechanism) == same)
            noisy = min(held, key=lambda x: x.scale)
        return self._stored(name, domain, noisy)

    def _undeclared(
        self, attribute: Declared, labels: Mapping[str | None, int], filter: Filter
    ) -> NoisyCounts:
        """Select labels with half of the attribute's ε, and count every row with the other half.

        The selection is (ε/2, δ)-DP, and only the labels that pass are kept from it. Given those,
        the cells are fixed and each row is in exactly one, the last taking all that did not pass.
        So fresh noise on them is (ε/2)-DP, and the two compose to (ε, δ).

        One ε could not serve both: a row under a label that fails moves that label's chance of
        failing and the last cell too. Fresh noise also leaves no count biased by its selection.
        """
        assert self.threshold
        fixed = label_key(attribute.domain.labels[0], match_case=attribute.domain.match_case)
        others = {key: rows for key, rows in labels.items() if key is not None and key != fixed}
        survivors = [x for x in filter.select_partitions(others, self.threshold) if x != OTHER]
        domain = attribute.with_released(survivors).domain
        cells, named = domain.labels, sum(others.values())
        true = np.array([others.get(x, 0) for x in cells])
        true[-1] += named - true.sum()
        true[cells.index(attribute.domain.labels[0])] += sum(labels.values()) - named
        noisy = self._histogram(domain, self.each / 2).measure(attribute.name, true, filter)
        delta = self.delta / sum(not x.domain.declared for x in self.attributes)
        stored = self._stored(attribute.name, domain, noisy)
        return stored.replace(delta=delta, threshold=self.threshold.height, recounted=True)

    def _histogram(self, domain: Domain, budget: EpsilonBudget) -> NoisyHistogram:
        return NoisyHistogram(domain, budget.amount, self.rows_per_person, GEOMETRIC)

    def _stored(self, name: str, domain: Domain, noisy: Measurement) -> NoisyCounts:
        paid = len(self.attributes) - len(self.reused)
        return NoisyCounts(
            attribute=name,
            labels=list(domain.labels),
            counts=noisy.counts.astype(np.int64).tolist(),
            epsilon=0 if name in self.reused else self.epsilon / paid,
            delta=0,
            scale=noisy.scale,
        )


def estimate_marginals(attributes: Sequence[Declared], snapshot: Snapshot) -> Marginals:
    """The table one column at a time, as far as the noisy counts tell."""
    # The number of rows is the mean of the histograms' sums, weighted by inverse variance.
    weights = [1 / (len(x.counts) * x.scale**2) for x in snapshot.attributes]
    total = np.average([sum(x.counts) for x in snapshot.attributes], weights=weights)
    rows = max(round(float(total)), 0)
    pairs = zip(attributes, snapshot.attributes, strict=True)
    estimated = [_estimate(declared, noisy, rows) for declared, noisy in pairs]
    profile = Profile(rows=rows, columns=list(map(_profile, estimated, attributes)))
    return Marginals(profile, estimated, max(x.scale for x in snapshot.attributes))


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
