"""One version of the table, and its metrics."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dpreport.config.studies import DisclosureSettings
from dpreport.experiments.disclosure.column import Coded, CodedColumn
from dpreport.metrics.disclosure import (
    Crosstab,
    anonymity,
    attack,
    class_sizes,
    classify,
    diversity,
    exposure,
    weights,
)
from dpreport.metrics.rules import Rule, Strength, hiding_failure, mine, side_effects
from dpreport.model import Bools, Ints

# A table's own metrics, and then those of each sensitive attribute.
Scores = list[dict[str, float]]


@dataclass(frozen=True)
class Table:
    """The quasi-identifiers' codes, then the sensitive attributes', less any suppressed rows.

    `cells` is what rules are mined from, where they are wanted. `people` is the owner of each
    entry, where one person may have several rows and the table says whose they are.
    """

    codes: list[Ints]
    counts: Ints
    cells: list[Ints] | None = None
    people: Ints | None = None
    suppressed: int = 0

    def without(self, dropped: Bools) -> "Table":
        kept = ~dropped
        cells = self.cells and [x[kept] for x in self.cells]
        lost = int(self.counts[dropped].sum())
        people = None if self.people is None else self.people[kept]
        return Table([x[kept] for x in self.codes], self.counts[kept], cells, people, lost)


@dataclass(frozen=True)
class Study:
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

    def table(self, columns: list[Coded], counts: Ints, people: Ints | None) -> Table:
        cells = [x.cells[x.codes] for x in columns]
        whole = Table([x.codes for x in columns], counts, cells, people)
        return whole.without(self.suppressed(columns))

    @cached_property
    def original(self) -> Table:
        if self.compares:
            return self.table([self.coded(x) for x in self.columns], self.counts, self.people)
        marks = [x.starred(self.settings.suppressed)[x.codes] for x in self.columns[: self.known]]
        whole = Table([x.held[0] for x in self.columns], self.counts, people=self.people)
        return whole.without(np.all(marks, axis=0))

    @cached_property
    def rules(self) -> dict[Rule, Strength]:
        return self._mine(self.original)

    def _mine(self, table: Table) -> dict[Rule, Strength]:
        if table.cells is None or not len(table.counts):
            return {}
        return mine(
            table.cells,
            table.counts,
            support=self.settings.min_support,
            confidence=self.settings.min_confidence,
            conditions=self.settings.max_conditions,
        )

    def measure(self, table: Table, against: tuple[list[Ints], list[Ints]] | None = None) -> Scores:
        """`against` holds this table's columns and the true ones in the same codes.

        With it, the attacker's guesses are scored on the true rows.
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
