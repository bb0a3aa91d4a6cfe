"""The table that an export writes, and the manifest that describes it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from dpreport.attributes.declared import Declared
from dpreport.attributes.labels import format_value
from dpreport.mechanisms.clustering import CLUSTERING
from dpreport.model import Progress, Share, round_up
from dpreport.reading.declared import DeclaredTable
from dpreport.release.manifest import ExportedColumn, Manifest, promise
from dpreport.release.noise import SecureNoise
from dpreport.release.protections import Protection, read_columns
from dpreport.release.request import Choice, Request
from dpreport.release.whole_records import WholeRecords


@dataclass(frozen=True)
class ExportPlan:
    """Settled before a row is read. `protect` reads the rows and draws the noise."""

    manifest: Manifest
    protect: Callable[[DeclaredTable, Progress], pd.DataFrame]


def plan_export(request: Request, date: str) -> ExportPlan:
    if request.share == "records" and request.mechanism in CLUSTERING:
        whole = WholeRecords.of(request)
        columns = [
            _describe(x, whole.choice, whole.guaranteed, **whole.describe())
            for x in whole.attributes
        ]
        return ExportPlan(_manifest(request, columns, whole.law.share, date), whole.protect)
    chosen = list(request.protections())
    columns = [_describe(x, choice, y.guaranteed, **y.describe()) for x, choice, y in chosen]
    protections = {attribute.name: protection for attribute, _, protection in chosen}
    protect = _noisy_counts if request.share == "counts" else _noisy_records
    return ExportPlan(
        _manifest(request, columns, request.share, date), partial(protect, protections)
    )


def _noisy_counts(
    protections: dict[str, Protection], table: DeclaredTable, progress: Progress
) -> pd.DataFrame:
    counts, parts = table.histograms({name: x.domain for name, x in protections.items()}), []
    for name, protection in protections.items():
        progress(f"Adding noise to {name}")
        domain = protection.domain
        noisy = protection.perturb(counts[name], SecureNoise())
        parts.append(pd.DataFrame({"attribute": name, "value": domain.labels, "count": noisy}))
    frame = pd.concat(parts, ignore_index=True)
    return frame if (frame["count"] % 1).any() else frame.astype({"count": np.int64})


def _noisy_records(
    protections: dict[str, Protection], table: DeclaredTable, progress: Progress
) -> pd.DataFrame:
    columns = read_columns(table, {name: x.encode for name, x in protections.items()})
    noise = SecureNoise()
    # The source's order would tie each row to a person, however noisy its values.
    order = noise.permutation(len(next(iter(columns.values()))))
    noisy = {}
    for name, protection in protections.items():
        progress(f"Adding noise to {name}")
        noisy[name] = protection.decode(protection.perturb(columns.pop(name)[order], noise))
    return pd.DataFrame(noisy, copy=False)


def _describe(
    attribute: Declared, choice: Choice, epsilon: float | None, **fields: Any
) -> ExportedColumn:
    domain = attribute.domain
    if domain.type == "date":
        fields["bounds"] = [format_value(x, "date") for x in domain.bounds]
    elif domain.numeric:
        fields["bounds"] = domain.bounds
    return ExportedColumn(
        name=attribute.name,
        type=domain.type,
        guarantee="none" if epsilon is None else "formal",
        epsilon=epsilon,
        epsilon_from=choice.origin,
        **fields,
    )


def _manifest(
    request: Request, columns: Sequence[ExportedColumn], charged_as: Share, date: str
) -> Manifest:
    config = request.config
    parts = [x.epsilon for x in columns if x.epsilon is not None]
    epsilon = float(round_up(math.fsum(parts), 9)) if len(parts) == len(columns) else None
    notes = [
        "Values outside the bounds were moved to the nearer bound. Blank and unlisted values went "
        "to the attribute's fill, or else to its last cell.",
        "In a CSV file, text that starts with =, +, - or @ has an apostrophe before it.",
        f"Each person was held to {config.data.max_rows_per_person:,} of their rows."
        if config.data.person
        else "The promise is for one row. Someone with k rows is promised k times the ε.",
    ]
    if any(x.epsilon_from == "declared" for x in columns):
        notes.append("If a declared ε was chosen by looking at the data, that is not covered.")
    return Manifest(
        version=version("dpreport"),
        title=config.title,
        release=request.release,
        date=date,
        share=request.share,
        charged_as=charged_as,
        model="central" if charged_as == "counts" else "local",
        guarantee="none" if epsilon is None else "formal",
        epsilon=epsilon,
        delta=min(math.fsum(x.delta for x in columns), 1),
        unit=config.data.unit,
        rows_per_person=config.data.max_rows_per_person,
        promise=promise(charged_as, epsilon, config.data.unit),
        attributes=list(columns),
        notes=notes,
    )
