"""The counting pass: every column's format, role, profile and attribute."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from dpreport import limits
from dpreport.config.attribute import AttributeSettings
from dpreport.config.periods import period_of
from dpreport.data.cells import Format, declared_format
from dpreport.data.checks.people import person_faults
from dpreport.data.checks.preflight import Inspection
from dpreport.data.checks.provenance import book_faults
from dpreport.data.inference.column import ParsedColumn, hints, read_coarsely
from dpreport.data.inference.formats import fitted_format
from dpreport.data.profiling.attributes import AttributeBuilder
from dpreport.data.sql.counting import Counting, Tally, tallies, too_varied
from dpreport.data.sql.table import Table
from dpreport.errors import InputError
from dpreport.model import Role
from dpreport.notes import Note
from dpreport.schema.attribute import Attribute
from dpreport.schema.labels import format_value, whole_key
from dpreport.schema.profile import ColumnProfile, Profile, Spread, spread_from, spread_of
from dpreport.schema.roles import LEFT_OUT, content_role, observed_role, stated_role
from dpreport.schema.table import Marginals


@dataclass(frozen=True)
class ProfiledColumn:
    """All that the profiler keeps of a column. `labels` are a category's usual spellings."""

    format: Format
    profile: ColumnProfile
    attribute: Attribute | None
    labels: list[str]

    def restated(self, cells: "pd.Series[str]") -> "pd.Series[str]":
        """Another tool's cells, with each value that this column could hold written our way.

        Any other text, such as a range or a star, stays as it is.
        """
        codes, distinct = pd.factorize(cells.fillna(""))
        plain = (self._labels if self.format.type == "category" else self._numbers)(list(distinct))
        return pd.Series([x or None for x in plain], dtype="str").iloc[codes].set_axis(cells.index)

    def _labels(self, texts: list[str]) -> list[str]:
        """1.0 is the label 1, and 501 is 00501, unless this column tells them apart."""
        wholes = Counter(map(whole_key, self.labels))
        own = {key: x for x in self.labels if (key := whole_key(x)) and wholes[key] == 1}
        return [own.get(whole_key(x), x) for x in self.format.labels(texts)]

    def _numbers(self, texts: list[str]) -> list[str]:
        held = self.attribute.values if self.attribute else None
        known = held.points if held and len(held.points) else np.array([np.nan])
        dated = self.format.type == "date"
        # Noise may have given a whole number a fraction.
        form = self.format if dated else replace(self.format, type="real")
        form = fitted_format(form, texts, known)
        return [
            text if np.isnan(x) else format_value(x, "date") if dated else repr(x)
            for text, x in zip(form.trim(texts), form.numbers(texts).tolist(), strict=True)
        ]


class Profiler:
    """The pass that profiles a table, a column at a time, so that no column's texts are held."""

    def __init__(self, table: Table) -> None:
        self.table, self.data = table, table.config.data
        self.columns: dict[int, ProfiledColumn] = {}
        self.inspection = Inspection(table, table.shared)

    def run(self, counting: Counting | None = None) -> Marginals:
        counted = tallies(self.table, self.table.columns, counting)
        for tally, column in self.inspection.read(counted):
            self._add(tally, column)
        found = [self.columns[i] for i in self.table.columns]
        profile = self._profile([x.profile for x in found])
        return Marginals(profile, [x.attribute for x in found if x.attribute])

    def _add(self, tally: Tally, column: ParsedColumn) -> None:
        table, position = self.table, tally.column
        name = table.source.header[position]
        settings, stated = table.config.attribute(name), stated_role(table.config, name)
        if position in table.shared and max(map(len, tally.texts)) > limits.CELL_LENGTH:
            raise InputError(
                f'The column "{name}" has a cell over the limit of {limits.CELL_LENGTH:,} '
                'characters. Look for a stray quotation mark, or set its role to "ignore".'
            )
        spread, present = spread_of(column.counts), int(column.counts.sum())
        if tally.frequencies:
            held = tally.frequencies.values
            spread, present = spread_from(held), int(held.index.to_numpy() @ held.to_numpy())
        measurement = _is_measurement(settings, column, spread.distinct)
        role, reason = stated or observed_role(
            name, spread, present, self._people, measurement=measurement
        )
        if not stated and role not in LEFT_OUT:
            role, reason = _role_by_content(name, tally, column) or (role, reason)
        attribute, notes, outside, written = None, [], 0, 0
        if role not in LEFT_OUT:
            if tally.frequencies:
                if column.format.type == "category":
                    raise too_varied(name)
                column = read_coarsely(table, tally, column.format)
                present = int(column.counts.sum())
                if column.format.type == "date":
                    spread = spread_of(column.counts)
                    role, reason = stated or observed_role(
                        name, spread, present, None, measurement=True
                    )
            builder = AttributeBuilder(table, position, column, role)
            attribute = builder.build()
            notes = [*column.notes, *builder.notes, *_inferred(table, position, column.format)]
            enough = 2 if self.data.open else builder.folding.enough_rows
            notes += hints(name, settings, column, enough)
            if attribute.domain.declared:
                outside, written = builder.outside, present + column.unreadable
            elif name in table.source.labelled and not self.data.codebook:
                notes.append(Note("reading.labelled"))
        profile = ColumnProfile(
            name=name,
            type=column.format.type,
            role=role,
            role_reason=reason,
            rows=tally.rows,
            missing=tally.rows - present,
            spread=spread,
            notes=notes,
            outside=outside,
            written=written,
            description=settings.description,
        )
        labels = column.labels if attribute else []
        self.columns[position] = ProfiledColumn(column.format, profile, attribute, labels)

    @cached_property
    def _people(self) -> Spread | None:
        """How the rows fall among people."""
        if not (found := self.table.contributions):
            return None
        return spread_from(pd.Series(found.people, found.rows).sort_index())

    def _profile(self, columns: list[ColumnProfile]) -> Profile:
        notes, warnings, cap = list(self.table.source.notes), list[Note](), None
        counted = self.inspection.counted
        notes += self.inspection.unmatched
        if span := self.data.rows:
            notes.append(Note("reading.range", first=span[0], last=span[1]))
        if self.data.where:
            passed = self.table.size(self.table.selected)
            dropped = self.table.size(self.table.filled) - passed
            period = period_of(self.table.config) if len(self.data.where) == 1 else None
            alone = period and Note("reading.period", name=period.name, rows=dropped)
            notes.append(alone or Note("reading.where", rows=dropped))
        if contributions := self.table.contributions:
            cap = contributions.cap
            if unnamed := self.table.size(self.table.complete) - contributions.total:
                code = "reading.unnamed-dropped" if self.data.drop_unnamed else "reading.unnamed"
                warnings.append(Note(code, person=self.data.person, rows=unnamed))
        shared = [x.name for x in columns if x.role not in LEFT_OUT]
        warnings += [*person_faults(self.table, counted), *book_faults(self.table, shared)]
        if self.data.drop_incomplete:
            complete = self.table.size(self.table.complete) if cap else counted.rows
            if dropped := self.table.size(self.table.selected) - complete:
                notes.append(Note("reading.incomplete", rows=dropped))
        warnings += [Note("reading.misread", fault=x) for x in self.inspection.misread]
        warnings += self.inspection.outside
        return Profile(rows=counted.rows, columns=columns, cap=cap, notes=notes, warnings=warnings)


def _role_by_content(name: str, tally: Tally, column: ParsedColumn) -> tuple[Role, Note] | None:
    if column.format.type == "category":
        return content_role(name, column.labels, column.counts)
    # A phone number that starts with + reads as a number too.
    signed = [x for x in tally.texts[:1000] if x.startswith("+")]
    dialled = 2 * len(signed) > len(tally.texts[:1000])
    return content_role(name, signed[:20], tally.counts) if dialled else None


def _is_measurement(settings: AttributeSettings, column: ParsedColumn, distinct: int) -> bool:
    """Whether it holds amounts. Serial numbers run on with few gaps, or are all one length."""
    if column.format.type != "integer" or settings.type or not len(column.points):
        return column.format.type != "category"
    low, high = column.points[[0, -1]]
    serial = low >= 0 and high - low < 1.5 * distinct
    return not (serial or (low >= 1e7 and np.floor(np.log10(low)) == np.floor(np.log10(high))))


def _inferred(table: Table, position: int, form: Format) -> Iterator[Note]:
    """A note of what a snapshot or an export, which infers nothing, would have to be told."""
    given = declared_format(table, position)
    if form.decimal != given.decimal:
        yield Note("reading.decimal-comma")
    elif form.date_format != given.date_format:
        yield Note("reading.date-format", format=form.date_format)
