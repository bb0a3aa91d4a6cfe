"""The checks that refuse a table which a release would misread or leak, before anything is spent.

They see the true rows, so they speak to the steward alone and shape nothing that leaves.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from dpreport.config import column_key
from dpreport.config.formula import Operand
from dpreport.config.root import DerivedColumn
from dpreport.config.text import toml_key
from dpreport.data.cells import Format, declared_format
from dpreport.data.checks.columns import ColumnCheck
from dpreport.data.checks.links import checked_links
from dpreport.data.checks.non_data_rows import NonDataRows
from dpreport.data.checks.people import person_faults
from dpreport.data.checks.provenance import book_faults
from dpreport.data.declared.table import DeclaredTable
from dpreport.data.deriving import inputs
from dpreport.data.inference.column import ParsedColumn, read_column
from dpreport.data.inference.formats import UnclearMark, infer_format
from dpreport.data.sql.counting import Counted, Tally, repetitive, sampled_tallies, tallies
from dpreport.data.sql.table import GROUPED_AT_ONCE, Table
from dpreport.errors import InputError
from dpreport.notes import Note
from dpreport.schema.conditions import read_types


def preflight(
    declared: DeclaredTable, names: Collection[str], *, allow_undeclared: bool = False
) -> list[Note]:
    """Refuse to spend on these columns unless a release would read them as the table means them.

    The columns are counted in full, with any others that cost little in the same pass. Of the rest,
    a sample shows the non-data rows. Returns what the steward should know before going on.
    """
    table, data = replace(declared.table, capped=False), declared.table.config.data
    used = sorted({table.source.column(x, f"attributes.{x}") for x in names})
    inspection = Inspection(table, used)
    others = [i for i in table.columns if i not in used]
    cheap = repetitive(table, others)[: -len(used) % GROUPED_AT_ONCE]
    costly = [i for i in others if i not in cheap]
    sampled = sampled_tallies(table, costly, inspection.non_data_rows.test)
    found = chain(sampled, tallies(table, sorted([*used, *cheap])))
    try:
        for _ in inspection.read(found):
            pass
        inspection.refuse()
        if inspection.misread:
            raise InputError("\n".join(inspection.misread))
        for leak in chain(person_faults(table, inspection.counted), book_faults(table, names)):
            raise InputError(leak)
        if table.person is not None and not data.drop_unnamed and (rows := table.unnamed_rows):
            raise InputError(Note("reading.unnamed", person=data.person, rows=rows))
        if inspection.outside and not allow_undeclared:
            raise InputError(" ".join(inspection.outside))
    except InputError as error:
        raise InputError(f"{error} Nothing was spent.") from None
    unmatched = [x for x in inspection.unmatched if x.facts["rows"]]
    return unmatched + (table.contributions.loss if table.maximum and table.contributions else [])


class Inspection:
    """A reading of each column in the format that its cells show, compared with the config's.

    A build and a release share it, so that they judge a table in the same words. `faults` are wrong
    settings, which stop both. A build reads the `misread` cells of declared columns as a release
    would, and warns of them and of the declarations that much lies `outside`. `unmatched` says how
    each join went.
    """

    def __init__(self, table: Table, used: Collection[int]) -> None:
        self.table, self.used = table, used
        self.non_data_rows = NonDataRows(table)
        self.counted = Counted()
        self.faults: list[str] = []
        self.misread: dict[str, None] = {}
        self.outside: list[Note] = []
        self.unmatched: list[Note] = []
        types = (read_types(table.config, x) for x in table.source.header)
        self._kinds = {i: x[-1] for i, x in enumerate(types) if x}
        self._marks: set[str] = set()

    @property
    def decimal_mark(self) -> str | None:
        """The decimal mark that the columns read so far prove, if they agree."""
        return next(iter(self._marks)) if len(self._marks) == 1 else None

    def read(self, found: Iterable[Tally]) -> Iterator[tuple[Tally, ParsedColumn]]:
        """Each column in turn. At the end it refuses a table with no rows, or non-data rows."""
        waiting, empty = [], True
        self.unmatched = list(checked_links(self.table))
        for tally in found:
            empty = False
            self.counted.add(tally)
            try:
                form = self._format(tally, self.table.config.data.decimal)
            except UnclearMark:
                waiting.append(tally)
            else:
                yield tally, self._inspect(tally, form)
        for tally in waiting:
            yield tally, self._inspect(tally, self._format(tally, self.decimal_mark))
        if not empty:
            self.non_data_rows.refuse(self.counted.rows)
        self._check_filter()
        self._check_inputs()
        if empty:
            self.refuse()
            raise InputError("\n".join(self.misread) or _no_rows(self.table))

    def refuse(self) -> None:
        if self.faults:
            raise InputError("\n".join(dict.fromkeys(self.faults)))

    def _format(self, tally: Tally, mark: str | None) -> Format:
        table, position = self.table, tally.column
        name, given = table.source.header[position], declared_format(table, position)
        mark = "." if position in table.source.typed else mark
        settings, kind = table.config.attribute(name), self._kinds.get(position)
        try:
            form, shown = infer_format(name, tally.texts, tally.counts, given, settings, mark, kind)
        except InputError:
            if position in self.used:
                raise
            return replace(given, type="category")
        self._marks |= {shown} if shown else set()
        return form

    def _inspect(self, tally: Tally, form: Format) -> ParsedColumn:
        column = read_column(tally, form)
        if tally.column in self.used and tally.column in self._kinds:
            check = ColumnCheck(self.table, tally, column, self._kinds[tally.column])
            self.faults += check.faults()
            self.misread |= dict.fromkeys([*check.misread(), *check.sentinels()])
            self.outside += check.outside()
        self.non_data_rows.inspect(tally.column, column)
        return column

    def _check_filter(self) -> None:
        """Check the columns of `data.where` without it, since it drops a cell that it misreads."""
        table, data = self.table, self.table.config.data
        if not data.where:
            return
        whole = replace(table, tests=(), capped=False)
        columns = sorted({table.source.column(x, "data.where") for x in data.where})
        strict = Inspection(whole, columns)
        for tally in tallies(whole, columns):
            try:
                form = strict._format(tally, data.decimal)
            except UnclearMark:
                form = strict._format(tally, self.decimal_mark)
            check = ColumnCheck(whole, tally, read_column(tally, form), self._kinds[tally.column])
            self.faults += check.faults()
            self.misread |= dict.fromkeys(check.misread())

    def _check_inputs(self) -> None:
        """Check what the derived columns in use are made from: a misread cell leaves a gap."""
        config, source = self.table.config, self.table.source
        if not (source.joined and config.derived):
            return
        filtered = set(map(column_key, config.data.where or ())) & set(config.derived)
        used = {*filtered, *(column_key(source.header[i]) for i in self.used)}
        # A statistic's hours and weekdays are no attributes, so a build does not count them in use.
        used |= {key for key, x in config.derived.items() if x.keys[0] == "statistics"}
        stored = replace(source.joined, parts=source.parts)
        whole = Table(stored, config.underived, () if filtered else self.table.tests, capped=False)
        asked: dict[int, list[tuple[DerivedColumn, Operand]]] = {}
        for own in (x for key, x in config.derived.items() if key in used):
            for name, read in inputs(config, own):
                asked.setdefault(stored.column(name, "formula"), []).append((own, read))
        strict = Inspection(whole, asked)
        for tally in tallies(whole, sorted(asked)):
            for own, read in asked[tally.column]:
                strict._check_input(tally, own, read, config.data.decimal or self.decimal_mark)
        self.faults += strict.faults
        self.misread |= strict.misread

    def _check_input(
        self, tally: Tally, own: DerivedColumn, read: Operand, mark: str | None
    ) -> None:
        config, name = self.table.config, self.table.source.header[tally.column]
        if read != "either":
            self._kinds[tally.column] = "date" if read == "date" else "real"
        form, where = self._format(tally, mark), f'{config.at(*own.keys)}: "{name}"'
        packed = not np.isnan(replace(form, type="real").numbers(tally.texts[:100])).all()
        if read == "either" and (form.type == "category" or (form.type == "date" and packed)):
            self.faults.append(
                f"{where} holds neither plain numbers nor plain dates. Set its `type` under "
                f"[attributes.{toml_key(name)}]."
            )
        elif own.cycle == "hour" and np.isnan(form.hours(tally.texts)).all():
            self.faults.append(f"{where} has no time of day that can be read, so it has no hours.")
        else:
            check = ColumnCheck(self.table, tally, read_column(tally, form), form.type)
            self.faults += check.faults()
            self.misread |= dict.fromkeys([*check.misread(), *check.sentinels()])


def _no_rows(table: Table) -> str:
    name, data = table.source.name, table.config.data
    if table.person is not None and table.size(table.complete):
        return f'data.person: "{data.person}" is missing in every row of {name}.'
    if data.drop_incomplete and table.size(table.selected):
        return f"Every row of {name} has a missing cell. Set data.drop_incomplete = false."
    if data.where and table.size(table.filled):
        where = table.config.at("data", "where")
        return f"{where}: no row of {name} passes. Check its labels and ranges."
    return f"{name} has no rows{' within data.rows' if data.rows else ''}. Check data.path."
