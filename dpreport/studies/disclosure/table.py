"""One version of the table, and its metrics."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dpreport.config.studies import DisclosureSettings
from dpreport.errors import InputError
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
from dpreport.model import RARE, Bools, Floats, Ints
from dpreport.schema.attribute import Attribute
from dpreport.schema.labels import format_value, label_key
from dpreport.schema.table import Joint
from dpreport.studies.disclosure.result import Detail


@dataclass(frozen=True)
class Coded:
    """A column of some version of the table. `codes` has an entry per combination.

    The others have an entry per code: the attribute's cell that holds it, and whether it is the
    mark of a suppressed value.
    """

    codes: Ints
    cells: Ints
    starred: Bools


@dataclass(frozen=True)
class CodedColumn:
    """A column of the true table.

    `values` are distinct and rising, with missing last if it occurs. `codes` index them.
    `details` has an entry per combination too: what reading dropped, as in `Joint`.
    """

    attribute: Attribute
    values: NDArray[Any]
    codes: Ints
    details: Floats | None = None

    @classmethod
    def of(cls, attribute: Attribute, joint: Joint) -> "CodedColumn":
        name = attribute.name
        codes, distinct = pd.factorize(joint.values[name], sort=True, use_na_sentinel=False)
        details = None if joint.details is None else joint.details.get(name)
        kept = details.to_numpy() if details is not None and details.any() else None
        return cls(attribute, np.asarray(distinct), codes, kept)

    @cached_property
    def dropped(self) -> list[Detail]:
        """What the file holds, and the parsed values do not."""
        if self.details is None:
            return []
        domain, blank = self.attribute.domain, self.blank[self.codes[self.details != 0]]
        if not domain.numeric:
            return ["spelling"]
        finer: Detail = "time" if domain.type == "date" else "fraction"
        found: dict[Detail, bool] = {finer: not blank.all(), "unreadable": bool(blank.any())}
        return [detail for detail, present in found.items() if present]

    @cached_property
    def held(self) -> tuple[Ints, Ints]:
        """Codes that tell apart all that the file does, and the index in `values` of each.

        Nobody is known by how their label is spelt, so spellings stay one.
        """
        if self.details is None or not self.attribute.domain.numeric:
            return self.codes, np.arange(len(self.values))
        codes = classify([self.codes, pd.factorize(self.details)[0]], len(self.codes))
        return codes, self.codes[np.unique(codes, return_index=True)[1]]

    def cut(self, unit: Literal["D", "M"]) -> Ints:
        """Codes for a date's day or month."""
        dates = np.where(self.blank, 0, self.values).astype(np.int64).astype("datetime64[D]")
        periods = np.where(self.blank, np.nan, dates.astype(f"datetime64[{unit}]").astype(np.int64))
        return pd.factorize(periods, use_na_sentinel=False)[0][self.codes]

    @cached_property
    def cells(self) -> Ints:
        return self.attribute.domain.cells(self.values)

    @cached_property
    def blank(self) -> Bools:
        return np.asarray(pd.isna(self.values))

    def starred(self, mark: str) -> Bools:
        if self.attribute.domain.numeric:
            return np.zeros(len(self.values), dtype=np.bool_)
        return np.asarray(self.values == mark)

    def keys(self, texts: list[str]) -> list[str | float]:
        """What makes two spellings one value: 39 and 39.0, or Male and male."""
        domain = self.attribute.domain
        labels = [label_key(text, match_case=domain.match_case) for text in texts]
        numbers = self._numbers(texts).tolist()
        return [x if np.isfinite(x) else label for x, label in zip(numbers, labels, strict=True)]

    def _numbers(self, texts: list[str]) -> Floats:
        kind, series = self.attribute.domain.type, pd.Series(texts, dtype=object)
        if kind == "category":
            return np.full(len(texts), np.nan)
        if kind == "date":
            dates = pd.to_datetime(series, format="%Y-%m-%d", errors="coerce")
            return np.asarray((dates - pd.Timestamp("1970-01-01")).dt.days, dtype=np.float64)
        return pd.to_numeric(series, errors="coerce").to_numpy(np.float64)

    @cached_property
    def own_keys(self) -> list[str | float]:
        """The key of each value but missing."""
        held = self.values[~self.blank].tolist()
        return held if self.attribute.domain.numeric else self.keys(held)

    @cached_property
    def _paths(self) -> dict[str | float, tuple[str, ...]]:
        paths = list(self.attribute.hierarchy.paths.values()) if self.attribute.hierarchy else []
        return dict(zip(self.keys([path[0] for path in paths]), paths, strict=True))

    @cached_property
    def cell_under(self) -> dict[str, int]:
        """The labels of the hierarchy whose values all lie in one cell, and that cell."""
        cells = defaultdict(set)
        for key, cell in zip(self.own_keys, self.cells.tolist(), strict=False):
            for label in self._paths.get(key, ())[1:]:
                cells[label].add(cell)
        return {label: min(found) for label, found in cells.items() if len(found) == 1}

    def generalised(self, level: int, mark: str, people: Floats) -> Coded:
        """Missing stays a value of its own, until a level at which all values are one.

        `people` is the fewest that each combination's rows could belong to.
        """
        hierarchy = self.attribute.hierarchy
        assert hierarchy
        nodes = set(hierarchy.at_level(level).values())
        if absent := [i for i, key in enumerate(self.own_keys) if key not in self._paths]:
            raise InputError(
                f"{hierarchy.path} has no line for {self._describe(absent, people)} of "
                f'"{self.attribute.name}". Add a line for every value.'
            )
        labels = [self._paths[key][level] for key in self.own_keys]
        labels += [min(nodes) if len(nodes) == 1 else ""] * int(self.blank.sum())
        codes, distinct = pd.factorize(np.array(labels, dtype=object))
        lowest, highest = np.full(len(distinct), self.cells.max()), np.full(len(distinct), 0)
        np.minimum.at(lowest, codes, self.cells)
        np.maximum.at(highest, codes, self.cells)
        starred = np.asarray(distinct == mark)
        single = (lowest == highest) & ~starred
        return Coded(codes[self.codes], np.where(single, lowest, NO_ITEM), starred)

    def _describe(self, absent: list[int], people: Floats) -> str:
        """Messages end up in logs, so a rare value is counted and not quoted."""
        holders = np.bincount(self.codes, people)[absent]
        many = f"{len(absent):,} {'value' if len(absent) == 1 else 'values'}"
        if holders.max() < RARE:
            return f"{many} that few people hold"
        value, domain = self.values[absent[holders.argmax()]], self.attribute.domain
        text = format_value(value, domain.type) if domain.numeric else value
        return f'the value "{text}"' if len(absent) == 1 else f'{many}, such as "{text}",'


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
        """Rules say nothing until there is a protected table to look for them in."""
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
        if self.compares:
            return self.table([self.coded(x) for x in self.columns], self.counts, self.people)
        marks = [x.starred(self.settings.suppressed)[x.codes] for x in self.columns[: self.known]]
        whole = CodedTable([x.held[0] for x in self.columns], self.counts, people=self.people)
        return whole.without(np.all(marks, axis=0))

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
            crosstab = Crosstab.of(classes, table.codes[i], shares)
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
                crosstab = Crosstab.of(classes[:entries], seen[i], shares)
                part |= attack(crosstab, classes[entries:], true[i], true_shares)
        return [whole, *parts]
