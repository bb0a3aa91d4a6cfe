"""From a column's counts to its attribute: its cells, with what is rare folded away."""

import datetime
from collections import defaultdict
from dataclasses import replace
from itertools import compress, islice

import numpy as np

from dpreport.config import column_key
from dpreport.config.attribute import as_number
from dpreport.config.fields import PERIODS
from dpreport.data.cells import parse_numbers
from dpreport.data.inference.column import ParsedColumn, likeness
from dpreport.data.inference.formats import LARGEST
from dpreport.data.sql.table import Table
from dpreport.errors import InputError
from dpreport.model import RARE, Bools, Ints, Role
from dpreport.notes import Note
from dpreport.schema.attribute import Attribute, Values
from dpreport.schema.conditions import known_range
from dpreport.schema.domain import (
    MISSING,
    MISSING_OR_OTHER,
    OTHER,
    Domain,
    bin_edges,
    declared_domain,
    numeric_fill,
    round_outwards,
)
from dpreport.schema.labels import Hierarchy, fill_label, hierarchy_of, label_key
from dpreport.wording import plural

# The values in doubt whose holders are looked up. Any beyond are taken to be rare.
LOOKED_UP = 2_000
_CALENDAR = as_number(datetime.date.min), as_number(datetime.date.max)
# Equal bins fail a column where one holds half of it, and widening ones would hold this much less.
_CROWDED, _RELIEF = 0.5, 0.15


class Folding:
    """Which of a column's values too few people hold for a page to show them."""

    def __init__(self, table: Table, position: int, column: ParsedColumn) -> None:
        self.table, self.position, self.column = table, position, column
        # So many rows cannot belong to fewer than RARE people.
        self.enough_rows = RARE
        if found := table.contributions:
            sizes = np.sort(found.rows.repeat(np.minimum(found.people, RARE)))
            self.enough_rows = max(int(sizes[1 - RARE :].sum()) + 1, RARE)

    def rare_labels(self) -> Bools:
        counts = self.column.counts
        rare = counts < self.enough_rows
        doubtful = np.flatnonzero(rare & (counts >= RARE))[:LOOKED_UP]
        for value, people in self._holders(doubtful).items():
            rare[value] = len(people) < RARE
        return rare

    def inner_range(self) -> tuple[float, float] | None:
        """The range once the four most extreme people at each end are left out, if any is left."""
        rising = np.arange(len(self.column.points))
        ends = [(order, self._in_doubt(order)) for order in (rising, rising[::-1])]
        holders = self._holders(np.concatenate([order[:n][:LOOKED_UP] for order, n in ends]))
        low, high = (_first_safe(order, doubtful, holders) for order, doubtful in ends)
        if low is None or high is None or low > high:
            return None
        return float(self.column.points[low]), float(self.column.points[high])

    def _in_doubt(self, order: Ints) -> int:
        """How many values come before the one that brings enough rows."""
        return int(np.searchsorted(self.column.counts[order].cumsum(), self.enough_rows))

    def _holders(self, values: Ints) -> defaultdict[int, set[int]]:
        holders: defaultdict[int, set[int]] = defaultdict(set)
        if self.enough_rows == RARE:
            return holders
        spellings = np.flatnonzero(np.isin(self.column.codes, values))
        value_of = {self.column.texts[i]: int(self.column.codes[i]) for i in spellings}
        if value_of:
            found = self.table.holders(self.position, list(value_of))
            for text, person in zip(found["v"], found["p"], strict=True):
                holders[value_of[text]].add(person)
        return holders


def _first_safe(order: Ints, doubtful: int, holders: defaultdict[int, set[int]]) -> int | None:
    seen: set[int] = set()
    for value in order[:doubtful].tolist():
        seen |= holders[value]
        if len(seen) >= RARE:
            return int(value)
    return int(order[doubtful]) if doubtful < len(order) else None


def recounted(attribute: Attribute, column: ParsedColumn) -> Attribute:
    """The attribute with the counts of this column, in the cells that it has."""
    domain = attribute.domain
    if not domain.numeric:
        return replace(attribute, counts=_tally(domain, column)[: domain.size])
    points = domain.clamp(np.append(column.points, np.nan))
    counts = np.append(column.counts, column.missing)
    points, counts = points[counts > 0], counts[counts > 0]
    known = ~np.isnan(points)
    distinct, inverse = np.unique(points[known], return_inverse=True)
    values = Values(distinct, np.bincount(inverse, counts[known]).astype(np.int64))
    return replace(attribute, counts=domain.tally(points, counts), values=values)


def _tally(domain: Domain, column: ParsedColumn) -> Ints:
    values = np.array([*column.labels, None], dtype=object)
    return domain.tally(values, np.append(column.counts, column.missing))


class AttributeBuilder:
    """The maker of one column's attribute. `notes` say what fitting it to its cells changed.

    `outside` counts the cells that a declaration has no place for.
    """

    def __init__(self, table: Table, position: int, column: ParsedColumn, role: Role) -> None:
        self.table, self.position, self.column, self.role = table, position, column, role
        self.name = table.source.header[position]
        self.settings = table.config.attribute(self.name)
        self.open, self.hierarchy = table.config.data.open, hierarchy_of(self.settings)
        self.rows = int(column.counts.sum()) + column.missing
        self.folding = Folding(table, position, column)
        self.notes: list[Note] = []
        self.outside = 0

    def build(self) -> Attribute:
        settings, column = self.settings, self.column
        kind, within = column.format.type, known_range(self.table.config, self.name)
        declared = declared_domain(self.name, settings, kind, self.hierarchy, self.rows, within)
        if kind != "category":
            return self._numeric(declared)
        if self.hierarchy:
            self._check_leaves(self.hierarchy)
        return self._listed(declared) if declared else self._observed_categories()

    def _attribute(self, domain: Domain, counts: Ints) -> Attribute:
        return Attribute(self.name, self.role, domain, counts, hierarchy=self.hierarchy)

    def _numeric(self, declared: Domain | None) -> Attribute:
        column = self.column
        span = None
        if not declared and len(column.points):
            span = tuple(column.points[[0, -1]]) if self.open else self.folding.inner_range()
        domain = declared or self._observed_bins(span or (0, 1))
        if self.settings.bins == "auto" and domain.type != "date" and (declared or span):
            domain = self._following_skew(domain)
        unusable = None if declared or span or not len(column.points) else Note("reading.too-few")
        low, high = domain.bounds
        outside = int(column.counts[(column.points < low) | (column.points > high)].sum())
        if outside and not unusable:
            self.notes.append(Note("reading.clamped", values=outside))
        if declared:
            self.outside = outside + column.unreadable
        return replace(recounted(self._attribute(domain, column.counts), column), unusable=unusable)

    def _following_skew(self, equal: Domain) -> Domain:
        """Widening bins for a skewed column. Declared bins may not depend on the rows, so stay."""
        edges = bin_edges("log", equal.bounds, whole=equal.whole, rows=0)
        widening = replace(equal, edges=tuple(edges))
        points, counts = self.column.points, self.column.counts
        share, better = (
            x.tally(points, counts).max() / max(counts.sum(), 1) for x in (equal, widening)
        )
        if share <= _CROWDED or better > share - _RELIEF:
            return equal
        if equal.declared:
            self.notes.append(Note("reading.skewed", share=share, better=better))
            return equal
        self.notes.append(Note("reading.widened"))
        return widening

    def _observed_bins(self, span: tuple[float, ...]) -> Domain:
        kind = self.column.format.type
        fill = numeric_fill(self.name, self.settings, kind)
        # Bins cannot be drawn finer than floating point resolves.
        ends = [float(f"{x:.15g}") if abs(x) > 1e-30 else 0.0 for x in span]
        ends += [] if fill is None else [fill]
        least, most = _CALENDAR if kind == "date" else (-LARGEST, LARGEST)
        low, high = np.clip([min(ends), max(ends)], least, most).tolist()
        if high - low < abs(low) * 1e-12:
            high = low
        low, high = round_outwards(min(low, most - 1), high, whole=kind != "real")
        bounds = (max(low, least), min(high, most)) if kind == "date" else (low, high)
        if self.settings.bins in PERIODS:
            bounds = (min(*ends, most - 1), min(max(*ends, min(ends) + 1), most))
        edges = bin_edges(self.settings.bins, bounds, whole=kind != "real", rows=self.rows)
        extra = MISSING if self.column.missing and fill is None else None
        points = self.column.points
        within = (points[0], points[-1]) if len(points) else bounds
        return Domain(kind, False, extra, tuple(edges), fill=fill, within=within)

    def _listed(self, declared: Domain) -> Attribute:
        counts = _tally(declared, self.column)
        listed = set(declared.generalised) or set(map(self._key, declared.categories))
        unlisted = [self._key(x) not in listed for x in self.column.labels]
        if others := int(self.column.counts[unlisted].sum()):
            self.outside = 0 if declared.other else others
            config = self.table.config
            written = config.written(self.name)
            # The keys that a public table lacks are in the note on its join.
            keyed = any(column_key(self.name) in x.keys for x in config.public_tables)
            if not keyed or (written and written.lists_values):
                self.notes.append(Note("reading.unlisted", cells=others))
                empty = [x for x, n in zip(declared.categories, counts, strict=False) if not n]
                held = set(self._meanings([*compress(self.column.labels, unlisted)]))
                missed = compress(empty, (x in held for x in self._meanings(empty)))
                self.notes += [Note("reading.near-miss", label=x) for x in islice(missed, 1)]
        return self._attribute(declared, counts)

    def _meanings(self, labels: list[str]) -> list[str | float]:
        """What each label is however it is written: its number, or else its likeness."""
        numbers, case = parse_numbers(labels, "."), self.settings.match_case
        return [
            likeness(x, case) if np.isnan(y) else y for x, y in zip(labels, numbers, strict=True)
        ]

    def _observed_categories(self) -> Attribute:
        column = self.column
        labels = column.labels[: self.settings.keep_commonest]
        hidden = np.zeros(len(labels), bool) if self.open else self.folding.rare_labels()
        hidden = hidden[: len(labels)]
        merged = int(column.counts[len(labels) :].sum())
        extra, fill = None, fill_label(self.settings)
        other = self.settings.other or (OTHER if merged and fill is not None else None)
        if fill is not None:
            keys = [*map(self._key, labels), self._key(fill)]
            cell = keys.index(keys[-1])
            if cell == len(labels):
                labels, hidden = [*labels, fill], np.append(hidden, 0)
            hidden[cell] = False
        elif column.missing or (merged and not other):
            extra = MISSING_OR_OTHER if merged else MISSING
        domain = Domain.of_labels(labels, self.settings, extra)
        domain = domain.with_other(other) if other else domain
        if other or fill is not None:
            counts = _tally(domain, column)
        else:
            counts = np.append(column.counts[: len(labels)], merged + column.missing)
        hidden = np.pad(hidden, (0, domain.regular - len(hidden))).astype(bool)
        return replace(self._attribute(domain, counts[: domain.size]), hidden=hidden)

    def _key(self, label: str) -> str:
        return label_key(label, match_case=self.settings.match_case)

    def _check_leaves(self, hierarchy: Hierarchy) -> None:
        listed = self.settings.declared_categories
        labels = listed or self.column.labels[: self.settings.keep_commonest]
        lacking = [i for i, x in enumerate(labels) if self._key(x) not in hierarchy.paths]
        if not lacking:
            return
        which, source = "", self.table.source
        if listed or self.open:
            which = f', such as "{labels[lacking[0]]}"'
        elif source.place:
            text = self.column.spellings(lacking[0])[:1]
            if row := self.table.first_row(self.table.among(self.position, text)):
                which = f", such as the one in {source.name}, {source.place(row)}"
        raise InputError(
            f'{hierarchy.path} lacks {plural(len(lacking), "value")} of "{self.name}"{which}. '
            "Add a line for each, or list it in data.missing."
        )
