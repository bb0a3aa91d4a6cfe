"""The table generalised, perturbed, or as another tool protected it."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dpreport.config import column_key
from dpreport.errors import InputError, suggest
from dpreport.experiments.context import Context
from dpreport.experiments.disclosure.column import Coded, CodedColumn
from dpreport.experiments.disclosure.result import Origin, Version, figures
from dpreport.experiments.disclosure.table import Scores, Study, Table
from dpreport.experiments.thinning import thin
from dpreport.mechanisms.noise import SimulatedNoise
from dpreport.mechanisms.response import Redraw
from dpreport.metrics.rules import NO_ITEM
from dpreport.model import Ints, round_up


def version(
    study: Study, table: str, origin: Origin, runs: Sequence[Scores], **rest: Any
) -> Version:
    whole, *parts = map(figures, zip(*runs, strict=True))
    names = [x.attribute.name for x in study.columns[study.known :]]
    sensitive = dict(zip(names, parts, strict=True))
    return Version(table=table, origin=origin, metrics=whole, sensitive=sensitive, **rest)


def generalised(study: Study, levels: Mapping[str, int], context: Context) -> Version:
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
    scores = study.measure(study.table(columns, study.counts))
    return version(study, ", ".join(parts), "levels", [scores])


def binned(study: Study) -> Iterator[Version]:
    """The table in the cells that randomized response works on, if those merge any values."""
    if any(len(np.unique(x.cells)) < len(x.cells) for x in study.columns):
        cells = [x.cells[x.codes] for x in study.columns]
        yield version(study, "binned", "binned", [study.measure(Table(cells, study.counts, cells))])


def perturbed(study: Study, mechanism: Redraw, epsilon: float, context: Context) -> Version:
    """Every column of the study is perturbed by itself at ε, so the guarantees add up."""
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
        runs.append(study.measure(Table(noisy, np.ones_like(rows), cells), (noisy, true)))

    details: dict[str, Any] = {"mechanism": mechanism.name, "epsilon": epsilon, "attacked": True}
    if (each := mechanism.guarantee(epsilon=epsilon)) is not None:
        total = each * len(columns) * context.rows_per_person
        details["guaranteed_epsilon"] = float(round_up(total))
        details["guarantee"] = (
            "formal" if all(x.domain.declared for x in attributes) else "conditional"
        )
    if (total_rows := int(study.counts.sum())) > study.settings.sample:
        details["sampled_from"] = total_rows
    return version(study, mechanism.name, "mechanism", runs, **details)


def from_file(study: Study, path: Path, label: str, context: Context) -> Version:
    """A file of plain values may hold noise, so its guesses are scored on the true rows.

    One with generalised values cannot be matched to them, and is taken to be truthful.
    """
    assert context.rows
    names = [x.attribute.name for x in study.columns]
    joint = context.rows.protected(path, names, at_most=study.settings.sample)
    if not len(joint.counts):
        raise InputError(
            f"{path} has no rows. Remove it from experiments.{context.name}.protected."
        )
    mark, blanks = study.settings.suppressed, context.config.data.missing
    read = [_read(x, joint.values[x.attribute.name], mark, blanks) for x in study.columns]
    columns = [coded for coded, _ in read]
    kept = ~study.suppressed(columns)
    seen = [sources[coded.codes[kept]] for coded, sources in read]
    plain = all((codes != NO_ITEM).all() for codes in seen)
    against = (seen, [x.codes for x in study.columns]) if plain else None
    scores = study.measure(study.table(columns, joint.counts), against)
    return version(study, label, "file", [scores], sampled_from=joint.sampled_from, attacked=plain)


def _read(
    column: CodedColumn, cells: "pd.Series[Any]", mark: str, blanks: Sequence[str]
) -> tuple[Coded, Ints]:
    """A protected column, and the true value behind each code: for a number, the nearest."""
    spelt, spellings = pd.factorize(cells.fillna(""))
    keys = column.keys(["" if text in blanks and text != mark else text for text in spellings])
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
