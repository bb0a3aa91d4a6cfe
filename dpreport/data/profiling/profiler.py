"""The counting pass: every column's format, role, profile and attribute."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from dpreport.data.cells import Format, declared_format
from dpreport.data.checks.people import person_faults
from dpreport.data.checks.preflight import Inspection
from dpreport.data.checks.provenance import book_faults
from dpreport.data.inference.column import ParsedColumn, check_length, read_coarsely, spread_from
from dpreport.data.inference.hints import hints
from dpreport.data.profiling.attributes import AttributeBuilder
from dpreport.data.sql.counting import Tally, tallies, too_varied
from dpreport.data.sql.table import Table
from dpreport.model import Ints, Role
from dpreport.notes import Note
from dpreport.schema.attribute import Attribute
from dpreport.schema.profile import Cap, ColumnProfile, Profile, Spread
from dpreport.schema.roles import LEFT_OUT, content_role, observed_role, stated_role
from dpreport.schema.table import Marginals


@dataclass(frozen=True)
class ProfiledColumn:
    """`labels` are a category's spellings, where its domain does not hold them all."""

    format: Format
    profile: ColumnProfile
    attribute: Attribute | None
    labels: list[str]


class Profiler:
    """Takes one column at a time, so that only its summary outlives its distinct texts."""

    def __init__(self, table: Table) -> None:
        self.table, self.data = table, table.config.data
        self.columns: dict[int, ProfiledColumn] = {}
        self.rows = 0
        self.inspection = Inspection(table, table.shared)

    def run(self) -> Marginals:
        for tally, column in self.inspection.read(tallies(self.table, self.table.columns)):
            self._add(tally, column)
        found = [self.columns[i] for i in self.table.columns]
        profile = self._profile([x.profile for x in found])
        return Marginals(profile, [x.attribute for x in found if x.attribute])

    def _add(self, tally: Tally, column: ParsedColumn) -> None:
        table, position = self.table, tally.column
        name = table.source.header[position]
        stated = stated_role(table.config, name)
        if position in table.shared:
            check_length(name, tally)
        spread = column.spread if tally.frequencies is None else spread_from(tally.frequencies)
        if tally.frequencies is None:
            present, self.rows = int(column.counts.sum()), int(tally.counts.sum())
        else:
            present = int(tally.frequencies.index.to_numpy() @ tally.frequencies.to_numpy())
            self.rows = self.rows or table.size(table.kept)
        measurement = self._is_measurement(name, column, spread.distinct)
        role, reason = stated or observed_role(
            name, spread, present, self._people, measurement=measurement
        )
        if not stated and role not in LEFT_OUT:
            role, reason = self._by_content(name, tally, column) or (role, reason)
        attribute, notes, outside, written = None, [], 0, 0
        if role not in LEFT_OUT:
            if tally.frequencies is not None:
                if column.format.type == "category":
                    raise too_varied(name)
                column = read_coarsely(table, position, column.format)
                present = int(column.counts.sum())
                column = replace(column, missing=self.rows - present)
                if column.format.type == "date":
                    spread = column.spread
                    role, reason = stated or observed_role(
                        name, spread, present, None, measurement=True
                    )
            builder = AttributeBuilder(table, position, column, role)
            attribute = builder.build()
            notes = [*column.notes, *builder.notes, *self._inferred(position, column.format)]
            enough = 2 if self.data.open else builder.folding.enough_rows
            notes += hints(name, builder.settings, column, enough)
            if attribute.domain.declared:
                outside, written = builder.outside, present + column.unreadable
            elif name in table.source.labelled and not self.data.codebook:
                notes.append(Note("reading.labelled"))
        profile = ColumnProfile(
            name=name,
            type=column.format.type,
            role=role,
            role_reason=reason,
            rows=self.rows,
            missing=self.rows - present,
            spread=spread,
            notes=notes,
            outside=outside,
            written=written,
            description=table.config.attribute(name).description,
        )
        labels = column.labels if attribute else []
        self.columns[position] = ProfiledColumn(column.format, profile, attribute, labels)

    @cached_property
    def _rows_per_person(self) -> tuple[Ints, Ints]:
        """Each number of rows before the cap, and how many people have it."""
        found = self.table.rows_per_person()
        return found["n"].to_numpy(np.int64), found["people"].to_numpy(np.int64)

    @cached_property
    def _people(self) -> Spread | None:
        if self.data.person is None:
            return None
        rows, people = self._rows_per_person
        kept = np.minimum(rows, self.data.max_rows_per_person)
        return spread_from(pd.Series(people).groupby(kept).sum())

    def _by_content(
        self, name: str, tally: Tally, column: ParsedColumn
    ) -> tuple[Role, Note] | None:
        if column.format.type == "category":
            return content_role(name, column.labels, column.counts)
        # A phone number that starts with + reads as a number too.
        signed = [x for x in tally.texts[:1000] if x.startswith("+")]
        dialled = 2 * len(signed) > len(tally.texts[:1000])
        return content_role(name, signed[:20], tally.counts) if dialled else None

    def _is_measurement(self, name: str, column: ParsedColumn, distinct: int) -> bool:
        """Whole numbers are serial numbers if they run on with few gaps, or are all one length."""
        if column.format.type != "integer":
            return column.format.type != "category"
        if self.table.config.attribute(name).type or not len(column.points):
            return True
        low, high = column.points[[0, -1]]
        serial = low >= 0 and high - low < 1.5 * distinct
        return not (serial or (low >= 1e7 and np.floor(np.log10(low)) == np.floor(np.log10(high))))

    def _inferred(self, position: int, form: Format) -> list[Note]:
        """A snapshot or an export infers nothing, so say what it would have to be told."""
        given = declared_format(self.table, position)
        if form.decimal != given.decimal:
            return [Note("reading.decimal-comma")]
        if form.date_format != given.date_format:
            return [Note("reading.date-format", format=form.date_format)]
        return []

    def _profile(self, columns: list[ColumnProfile]) -> Profile:
        notes, warnings, cap = list(self.table.source.notes), list[Note](), None
        if span := self.data.rows:
            notes.append(Note("reading.range", first=span[0], last=span[1]))
        if self.data.where:
            passed = self.table.size(self.table.selected)
            dropped = self.table.size(self.table.filled) - passed
            notes.append(Note("reading.where", rows=dropped))
        if self.data.person is not None:
            cap, warnings = self._cap()
        shared = [x.name for x in columns if x.role not in LEFT_OUT]
        warnings = [*warnings, *person_faults(self.table), *book_faults(self.table, shared)]
        if self.data.drop_incomplete:
            complete = self.table.size(self.table.complete) if cap else self.rows
            if dropped := self.table.size(self.table.selected) - complete:
                notes.append(Note("reading.incomplete", rows=dropped))
        warnings += [Note("reading.misread", fault=x) for x in self.inspection.misread]
        warnings += self.inspection.outside
        return Profile(rows=self.rows, columns=columns, cap=cap, notes=notes, warnings=warnings)

    def _cap(self) -> tuple[Cap, list[Note]]:
        rows, people = self._rows_per_person
        excess = np.maximum(rows - self.data.max_rows_per_person, 0)
        cap = Cap(
            people=int(people.sum()),
            people_capped=int(people[excess > 0].sum()),
            rows_dropped=int(excess @ people),
        )
        unnamed = self.table.size(self.table.complete) - int(rows @ people)
        code = "reading.unnamed-dropped" if self.data.drop_unnamed else "reading.unnamed"
        warning = Note(code, person=self.data.person, rows=unnamed)
        return cap, [warning] if unnamed else []


def profiled(table: Table) -> tuple[Profiler, Marginals]:
    """An identifier that only its values reveal has had a say in the cap, so then count again."""
    survey = Profiler(table)
    marginals = survey.run()
    left_out = {i for i in table.shared if not survey.columns[i].attribute}
    cap = marginals.profile.cap
    if cap and cap.rows_dropped and not left_out <= table.withheld:
        return profiled(replace(table, withheld=table.withheld | left_out))
    return survey, marginals
