"""What a snapshot measures and costs, and the taking of it."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dpreport.config import Config
from dpreport.config.policy import ERROR_METRICS
from dpreport.data.declared.table import DeclaredTable
from dpreport.errors import InputError, PolicyError
from dpreport.metrics.columns import project
from dpreport.model import Ints
from dpreport.notes import Note
from dpreport.privacy.additive import ADDITIVE
from dpreport.privacy.loss import PrivacyLoss
from dpreport.privacy.partition_selection import Threshold
from dpreport.privacy.secure import SecureNoise
from dpreport.privacy.spend import Spend
from dpreport.schema.attribute import Attribute
from dpreport.schema.declared import Declared, declared_attributes
from dpreport.schema.domain import OTHER, Domain
from dpreport.schema.labels import label_key
from dpreport.schema.profile import ColumnProfile, Profile, spread_of
from dpreport.schema.snapshot import NoisyCounts, Snapshot
from dpreport.schema.table import Marginals

MECHANISM = ADDITIVE["geometric"]


def snapshot_cost(config: Config) -> PrivacyLoss:
    """What a public site would be charged, once its attributes are declared."""
    try:
        thresholded = any(not x.domain.declared for x in _attributes(config, tuple))
    except InputError:
        thresholded = False
    return PrivacyLoss(epsilon=config.public.epsilon, delta=_delta(config) if thresholded else 0)


def _attributes(config: Config, header: Callable[[], Iterable[str]]) -> list[Declared]:
    """Those with an accuracy target. A `plan` leaves the other ways out, so it needs none."""

    def wanted(name: str) -> bool:
        own = [getattr(config.attribute(name), key) for key in ERROR_METRICS]
        barred = all(x is False for x in own)
        return any(config.targets(name, x) for x in ERROR_METRICS) or bool(
            config.policy.plan and not barred
        )

    return declared_attributes(config, "a public site", wanted, header)


def _delta(config: Config) -> float:
    """Unless it is written down, it takes at most a tenth of a `policy.delta`."""
    public, policy = config.public, config.policy
    if policy.delta is None or "delta" in public.model_fields_set:
        return public.delta
    growth = 1 + math.exp(min(public.epsilon, 600)) if policy.protects == "values" else 1
    return min(public.delta, policy.delta / 10 / growth)


@dataclass(frozen=True)
class SnapshotPlan:
    """Settled before a row is read. ε is split evenly, and δ among the undeclared categories.

    `scale` is that of the noise on declared cells. The others have the `threshold`'s.
    """

    attributes: Sequence[Declared]
    epsilon: float
    delta: float
    scale: float
    threshold: Threshold | None

    @classmethod
    def of(cls, config: Config, header: Callable[[], Iterable[str]] = tuple) -> "SnapshotPlan":
        attributes = _attributes(config, header)
        epsilon, rows = config.public.epsilon, config.data.max_rows_per_person
        each = _part(epsilon, len(attributes))
        for name in (x.name for x in attributes if each > config.written_ceiling(x.name)):
            raise PolicyError(
                f"The snapshot would publish {name} at ε = {each:g}, over its ceiling "
                f"(max_epsilon) of {config.ceiling(name):g}. Nothing was spent. Lower "
                'public.epsilon, or leave it out with role = "ignore".'
            )
        scale = MECHANISM.scale(epsilon=each, sensitivity=rows)
        if not (undeclared := sum(not x.domain.declared for x in attributes)):
            return cls(attributes, epsilon, 0, scale, None)
        delta = _delta(config)
        threshold = Threshold.within(
            scale=MECHANISM.scale(epsilon=_part(each, 2), sensitivity=rows),
            delta=_part(delta, undeclared),
            rows_per_person=rows,
        )
        return cls(attributes, epsilon, delta, scale, threshold)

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
            mechanisms=[MECHANISM.name],
            attributes=self.names,
            date=date,
        )

    def take(self, table: DeclaredTable) -> Snapshot:
        """Nothing else of the table survives this call."""
        fixed = table.histograms({x.name: x.domain for x in self.attributes if x.domain.declared})
        labels = table.labels([x.name for x in self.attributes if not x.domain.declared])
        noisy = [
            self._noisy(x.name, x.domain, fixed[x.name])
            if x.domain.declared
            else self._thresholded(x, labels[x.name])
            for x in self.attributes
        ]
        return Snapshot(epsilon=self.epsilon, delta=self.delta, attributes=noisy)

    def _thresholded(self, attribute: Declared, labels: Mapping[str | None, int]) -> NoisyCounts:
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
        survivors = [x for x in self.threshold.release(others) if x != OTHER]
        domain = attribute.with_released(survivors).domain
        cells, named = domain.labels, sum(others.values())
        true = np.array([others.get(x, 0) for x in cells])
        true[-1] += named - true.sum()
        true[cells.index(attribute.domain.labels[0])] += sum(labels.values()) - named
        return self._noisy(attribute.name, domain, true, self.threshold)

    def _noisy(
        self, name: str, domain: Domain, true: Ints, threshold: Threshold | None = None
    ) -> NoisyCounts:
        scale = threshold.scale if threshold else self.scale
        undeclared = sum(not x.domain.declared for x in self.attributes)
        return NoisyCounts(
            attribute=name,
            labels=list(domain.labels),
            counts=SecureNoise().geometric(true, scale).tolist(),
            epsilon=self.epsilon / len(self.attributes),
            delta=self.delta / undeclared if threshold else 0,
            scale=scale,
            threshold=threshold.height if threshold else None,
            recounted=threshold is not None,
        )


def _part(whole: float, parts: int) -> float:
    """Rounded so that the parts cannot add up to more than the whole."""
    return whole if parts == 1 else math.nextafter(whole / parts, 0)


# Noise dominates once it is expected to misplace this share of the rows.
DROWNED = 0.25


def estimate_marginals(attributes: Sequence[Declared], snapshot: Snapshot) -> Marginals:
    rows = noisy_total(snapshot)
    pairs = zip(attributes, snapshot.attributes, strict=True)
    estimated = [_estimate(declared, noisy, rows) for declared, noisy in pairs]
    profile = Profile(rows=rows, columns=list(map(_profile, estimated, attributes)))
    return Marginals(profile, estimated, max(x.scale for x in snapshot.attributes))


def noisy_total(snapshot: Snapshot) -> int:
    """Each histogram's sum estimates the rows, and is weighted by the inverse of its variance."""
    weights = [1 / (len(x.counts) * x.scale**2) for x in snapshot.attributes]
    total = np.average([sum(x.counts) for x in snapshot.attributes], weights=weights)
    return max(round(float(total)), 0)


def _estimate(declared: Declared, noisy: NoisyCounts, rows: int) -> Attribute:
    counts = np.array(noisy.counts, dtype=np.float64)
    caveat = unusable = None
    # The mean size of Laplace noise is its scale, and each misplaced row is counted twice.
    if len(counts) * noisy.scale / 2 >= DROWNED * rows:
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
        _whole_rows(project(counts, rows)) if rows else np.zeros(len(counts), dtype=np.int64),
        hierarchy=declared.hierarchy,
        caveat=caveat,
        unusable=unusable,
    )


def _whole_rows(counts: np.typing.ArrayLike) -> Ints:
    """Rounding the running sum keeps the total."""
    return np.diff(np.cumsum(counts).round(), prepend=0).astype(np.int64)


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
