"""What a snapshot says of the table. Only noisy counts and the config come in here."""

from collections.abc import Sequence

import numpy as np

from dpreport.attributes.attribute import Attribute
from dpreport.attributes.declared import Declared
from dpreport.attributes.domain import OTHER
from dpreport.attributes.profile import ColumnProfile, Profile, spread_of
from dpreport.attributes.snapshot import NoisyCounts, Snapshot
from dpreport.attributes.table import Marginals
from dpreport.metrics.histogram import project
from dpreport.model import Ints
from dpreport.notes import Note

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
