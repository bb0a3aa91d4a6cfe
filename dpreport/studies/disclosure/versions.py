"""The table as it is and protected in each way, and the metrics of each such version."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from dpreport.config import column_key
from dpreport.config.studies import DisclosureSettings
from dpreport.errors import InputError, suggest
from dpreport.metrics.disclosure import (
    NO_ITEM,
    AssociationRule,
    Crosstab,
    Strength,
    anonymity,
    attack,
    class_sizes,
    classify,
    diversity,
    exposure,
    hiding_failure,
    mine,
    side_effects,
    weights,
)
from dpreport.model import Bools, Guarantee, Ints, Model, round_up
from dpreport.privacy.noise import SimulatedNoise
from dpreport.privacy.randomized_response import Redraw
from dpreport.schema.labels import label_key
from dpreport.schema.table import Joint, thin
from dpreport.studies.base import Context, Figure, joint_guarantee, summarise
from dpreport.studies.disclosure.columns import Coded, CodedColumn, read_protected

METRICS = (
    *("rows", "suppressed", "classes", "k", "unique", "l", "entropy_l", "t"),
    *("knowledge_gain", "accuracy_gain", "baseline"),
    *("hiding_failure", "lost_rules", "false_rules"),
    "people",
)
Origin = Literal["original", "cut", "levels", "binned", "mechanism", "file"]


def figures(runs: Sequence[Mapping[str, float]]) -> dict[str, Figure]:
    """Each metric over the runs in which it is defined."""
    found = {}
    for metric in METRICS:
        if values := [run[metric] for run in runs if metric in run]:
            mean, low, high = summarise(np.array(values, dtype=np.float64)).round(8) + 0.0
            found[metric] = Figure(mean=mean, low=low, high=high)
    return found


class Version(Model):
    """The table as it is, or protected in one way. A metric that is undefined is absent.

    `epsilon` is nominal, for one attribute of one row, and `guaranteed_epsilon` the total for one
    person's values. `attacked` means that guesses were learnt here and scored on the true rows.
    With the metric `people` its classes count people, and without it rows.
    """

    table: str
    origin: Origin
    mechanism: str | None = None
    epsilon: float | None = None
    guaranteed_epsilon: float | None = None
    guarantee: Guarantee = "none"
    sampled_from: int | None = None
    attacked: bool = False
    metrics: dict[str, Figure]
    sensitive: dict[str, dict[str, Figure]]


# A table's own metrics, and then those of each sensitive attribute.
Scores = list[dict[str, float]]


@dataclass(frozen=True)
class CodedTable:
    """A version of the table in codes, the quasi-identifiers first, less any suppressed rows.

    `cells` is what rules are mined from, where they are wanted. `people` is the owner of each
    entry, where one person may have several rows and the table says whose they are.
    """

    codes: list[Ints]
    counts: Ints
    cells: list[Ints] | None = None
    people: Ints | None = None
    suppressed: int = 0

    def without(self, dropped: Bools) -> "CodedTable":
        kept = ~dropped
        cells = self.cells and [x[kept] for x in self.cells]
        lost = int(self.counts[dropped].sum())
        people = None if self.people is None else self.people[kept]
        return CodedTable([x[kept] for x in self.codes], self.counts[kept], cells, people, lost)


@dataclass(frozen=True)
class DisclosureStudy:
    """The true table. Its first `known` columns are the quasi-identifiers."""

    settings: DisclosureSettings
    columns: list[CodedColumn]
    counts: Ints
    known: int
    people: Ints | None = None

    @property
    def compares(self) -> bool:
        """Whether there is a protected version. Without one, rules say nothing."""
        return bool(self.settings.levels or self.settings.protected or self.settings.noise[0])

    def coded(self, column: CodedColumn) -> Coded:
        codes, values = column.held
        return Coded(codes, column.cells[values], column.starred(self.settings.suppressed)[values])

    def suppressed(self, columns: list[Coded]) -> Bools:
        return np.asarray(np.all([x.starred[x.codes] for x in columns[: self.known]], axis=0))

    def table(self, columns: list[Coded], counts: Ints, people: Ints | None) -> CodedTable:
        cells = [x.cells[x.codes] for x in columns]
        whole = CodedTable([x.codes for x in columns], counts, cells, people)
        return whole.without(self.suppressed(columns))

    @cached_property
    def original(self) -> CodedTable:
        table = self.table([self.coded(x) for x in self.columns], self.counts, self.people)
        return table if self.compares else replace(table, cells=None)

    @cached_property
    def rules(self) -> dict[AssociationRule, Strength]:
        return self._mine(self.original)

    def _mine(self, table: CodedTable) -> dict[AssociationRule, Strength]:
        if table.cells is None or not len(table.counts):
            return {}
        return mine(
            table.cells,
            table.counts,
            support=self.settings.min_support,
            confidence=self.settings.min_confidence,
            conditions=self.settings.max_conditions,
        )

    def measure(
        self, table: CodedTable, against: tuple[list[Ints], list[Ints]] | None = None
    ) -> Scores:
        """The metrics of one version of the table.

        `against` holds its columns and the true ones in the same codes. With it, the attacker's
        guesses are scored on the true rows.
        """
        sensitive = range(self.known, len(self.columns))
        found = self.rules if table is self.original else self._mine(table)
        whole = {"rows": float(table.counts.sum()), "suppressed": table.suppressed}
        rules = {} if table.cells is None else self.rules
        whole |= side_effects(rules, found, sensitive)
        parts = [hiding_failure(rules, found, i) for i in sensitive]
        if not len(table.counts):
            return [whole, *parts]
        classes = classify(table.codes[: self.known], len(table.counts))
        whole |= anonymity(class_sizes(classes, table.counts, table.people))
        if table.people is not None:
            exposed = exposure(classes, table.counts, table.people)
            whole |= {"people": exposed.sum(), "unique": exposed[1]}
        shares = weights(table.counts, table.people)
        for i, part in zip(sensitive, parts, strict=True):
            crosstab = Crosstab(classes, table.codes[i], shares)
            part |= crosstab.metrics(ordered=self.columns[i].attribute.domain.numeric)
            if table.people is not None:
                part["l"] = diversity(classes, table.codes[i], table.people)
                part["entropy_l"] = min(part["entropy_l"], part["l"])
        if against and parts:
            seen, true = against
            # Classes are numbered as they first appear, so the protected table's come first.
            both = map(np.concatenate, zip(seen[: self.known], true, strict=False))
            entries = len(table.counts)
            classes = classify(both, entries + len(self.counts))
            true_shares = weights(self.counts, self.people)
            for i, part in zip(sensitive, parts, strict=True):
                crosstab = Crosstab(classes[:entries], seen[i], shares)
                part |= attack(crosstab, classes[entries:], true[i], true_shares)
        return [whole, *parts]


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
    entries, runs = np.arange(len(study.counts)), []
    for _ in range(study.settings.trials):
        rows = entries.repeat(thin(study.counts, study.settings.sample, rng))
        noisy = [
            mechanism.perturb(codes[rows], span, epsilon, SimulatedNoise(rng))
            for codes, span in zip(true, spans, strict=True)
        ]
        cells = [x.cells[y] if exact else y for x, y in zip(columns, noisy, strict=True)]
        people = None if study.people is None else study.people[rows]
        table = CodedTable(noisy, np.ones_like(rows), cells, people)
        runs.append(study.measure(table, against=(noisy, true)))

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
    read = [read_protected(x, joint.values[x.attribute.name], mark) for x in study.columns]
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
