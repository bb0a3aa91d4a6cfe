"""The table generalised, perturbed, or as another tool protected it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from dpreport.config import column_key
from dpreport.errors import InputError, suggest
from dpreport.metrics.disclosure import NO_ITEM
from dpreport.model import Ints, round_up
from dpreport.privacy.noise import SimulatedNoise
from dpreport.privacy.randomized_response import Redraw
from dpreport.schema.labels import label_key
from dpreport.schema.table import Joint, thin
from dpreport.studies.base import Context, joint_guarantee
from dpreport.studies.disclosure.result import Origin, Version, figures
from dpreport.studies.disclosure.table import (
    Coded,
    CodedColumn,
    CodedTable,
    DisclosureStudy,
    Scores,
)


def version(
    study: DisclosureStudy, table: str, origin: Origin, runs: Sequence[Scores], **rest: Any
) -> Version:
    whole, *parts = map(figures, zip(*runs, strict=True))
    names = [x.attribute.name for x in study.columns[study.known :]]
    sensitive = dict(zip(names, parts, strict=True))
    return Version(table=table, origin=origin, metrics=whole, sensitive=sensitive, **rest)


def generalised(study: DisclosureStudy, levels: Mapping[str, int], context: Context) -> Version:
    known = {column_key(x.attribute.name): i for i, x in enumerate(study.columns[: study.known])}
    columns, parts = [study.coded(x) for x in study.columns], []
    where = f"experiments.{context.name}.levels"
    for name, level in levels.items():
        if (i := known.get(column_key(name))) is None:
            hint = suggest(name, (x.attribute.name for x in study.columns[: study.known]))
            raise InputError(f'{where}: "{name}" is not one of its quasi-identifiers. {hint}')
        column = study.columns[i]
        if level and not column.attribute.hierarchy:
            raise InputError(f"{where}: {name} has no hierarchy. Set attributes.{name}.hierarchy.")
        if level:
            people = study.counts / context.rows_per_person
            columns[i] = column.generalised(level, study.settings.suppressed, people)
        parts.append(f"{column.attribute.name} at level {level}")
    scores = study.measure(study.table(columns, study.counts, study.people))
    return version(study, ", ".join(parts), "levels", [scores])


def cuts(study: DisclosureStudy) -> Iterator[Version]:
    """The original with its times of day cut away, and then the days of those dates too."""
    if not (timed := [i for i, x in enumerate(study.columns) if "time" in x.dropped]):
        return
    units: dict[str, Literal["D", "M"]] = {"day": "D", "month": "M"}
    # A date is never the mark of a suppressed value, so the original has every entry.
    for name, unit in units.items():
        codes = [
            study.columns[i].cut(unit) if i in timed else own
            for i, own in enumerate(study.original.codes)
        ]
        table = replace(study.original, codes=codes, cells=None)
        yield version(study, f"cut to the {name}", "cut", [study.measure(table)])


def binned(study: DisclosureStudy) -> Iterator[Version]:
    """The table in the cells that randomized response works on, if those merge any values."""
    if any(len(np.unique(x.cells)) < len(x.held[1]) for x in study.columns):
        cells = [x.cells[x.codes] for x in study.columns]
        table = CodedTable(cells, study.counts, cells, study.people)
        yield version(study, "binned", "binned", [study.measure(table)])


def perturbed(
    study: DisclosureStudy, mechanism: Redraw, epsilon: float, context: Context
) -> Version:
    """The table with every column perturbed by itself at ε, so that the guarantees add up."""
    columns, attributes = study.columns, [x.attribute for x in study.columns]
    exact = mechanism.exact
    true = [x.codes if exact else x.cells[x.codes] for x in columns]
    spans = [len(x.values) if exact else x.attribute.domain.size for x in columns]
    rng = context.rng(mechanism.name, epsilon, *attributes)
    runs = []
    for _ in range(study.settings.trials):
        rows = np.repeat(
            np.arange(len(study.counts)), thin(study.counts, study.settings.sample, rng)
        )
        noisy = [
            mechanism.perturb(codes[rows], span, epsilon, SimulatedNoise(rng))
            for codes, span in zip(true, spans, strict=True)
        ]
        cells = [x.cells[y] if exact else y for x, y in zip(columns, noisy, strict=True)]
        people = None if study.people is None else study.people[rows]
        runs.append(
            study.measure(CodedTable(noisy, np.ones_like(rows), cells, people), (noisy, true))
        )

    details: dict[str, Any] = {"mechanism": mechanism.name, "epsilon": epsilon, "attacked": True}
    if (each := mechanism.guarantee(epsilon=epsilon)) is not None:
        total = each * len(columns) * context.rows_per_person
        details["guaranteed_epsilon"] = float(round_up(total))
        details["guarantee"] = joint_guarantee(attributes)
    if (total_rows := int(study.counts.sum())) > study.settings.sample:
        details["sampled_from"] = total_rows
    return version(study, mechanism.name, "mechanism", runs, **details)


def from_file(study: DisclosureStudy, path: Path, label: str, context: Context) -> Version:
    """The table as another tool protected it.

    A file of plain values may hold noise, so its guesses are scored on the true rows.
    One with generalised values cannot be matched to them, and is taken to be truthful.
    """
    assert context.rows
    names = [x.attribute.name for x in study.columns]
    joint = context.rows.protected(path, names, at_most=study.settings.sample)
    mark = study.settings.suppressed
    read = [_read(x, joint.values[x.attribute.name], mark) for x in study.columns]
    columns = [coded for coded, _ in read]
    kept = ~study.suppressed(columns)
    seen = [sources[coded.codes[kept]] for coded, sources in read]
    plain = all((codes != NO_ITEM).all() for codes in seen)
    against = (seen, [x.codes for x in study.columns]) if plain else None
    people = None if study.people is None else _owners(joint, mark, context)
    scores = study.measure(study.table(columns, joint.counts, people), against)
    return version(study, label, "file", [scores], sampled_from=joint.sampled_from, attacked=plain)


def _owners(joint: Joint, mark: str, context: Context) -> Ints | None:
    """Whose rows a protected file holds, if it says so of every one."""
    person = context.config.data.person or ""
    if (ids := joint.values.get(person)) is None or ids.isna().any() or (ids == mark).any():
        return None
    match_case = context.config.attribute(person).match_case
    return pd.factorize(ids.map(lambda x: label_key(x, match_case=match_case)))[0]


def _read(column: CodedColumn, cells: "pd.Series[Any]", mark: str) -> tuple[Coded, Ints]:
    """A protected column, and the true value behind each code: for a number, the nearest."""
    spelt, spellings = pd.factorize(cells.fillna(""))
    keys = column.keys(list(spellings))
    # Numbers rise and missing comes last, as in the true column: t-closeness needs the order.
    distinct = sorted(set(keys), key=lambda x: (isinstance(x, str), x == "", x))
    position = {key: i for i, key in enumerate(distinct)}
    codes = np.array([position[key] for key in keys])[spelt]

    own = {key: i for i, key in enumerate(column.own_keys)}
    own |= {"": len(own)} if column.blank.any() else {}
    sources = np.array([own.get(key, NO_ITEM) for key in distinct])
    under = dict(zip(column.keys(list(column.cell_under)), column.cell_under.values(), strict=True))
    coarse = [under.get(key, NO_ITEM) for key in distinct]
    items = np.where(sources == NO_ITEM, coarse, column.cells[sources])
    numbers = np.array([key for key in distinct if not isinstance(key, str)])
    if len(numbers) and column.own_keys:
        true = np.array(column.own_keys, dtype=np.float64)
        sources[: len(numbers)] = np.searchsorted((true[1:] + true[:-1]) / 2, numbers)
        items[: len(numbers)] = column.attribute.domain.cells(numbers)
    star = column.keys([mark])[0]
    starred = np.array([key == star for key in distinct])
    return Coded(codes, np.where(starred, NO_ITEM, items), starred), sources
