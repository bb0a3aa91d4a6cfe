"""Non-data rows, which are about the table: totals, units, a header twice or never.

Rows that stray quotation marks have swallowed are found here too.
"""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from dpreport.data.inference.column import ParsedColumn
from dpreport.data.inference.formats import NO_VALUE
from dpreport.data.sql.table import Table
from dpreport.errors import InputError, ReadingError
from dpreport.schema.roles import EMAIL

# Written so that Python and every engine read it alike.
_TOTAL = re.compile(
    "(?i)^ *((grand |sub-? ?)?totals?|totaal|totale|sum|summe|gesamt) *(:|[(].*[)])? *$"
)
_YEAR_OR_QUESTION = re.compile(r"(19|20)\d\d|\d{1,3}(\.\d)?")
# In a shorter column, one value may well be the sum of the others by chance.
_ENOUGH_TO_SUM = 10


class NonDataRows:
    """A search for non-data rows. It takes suspects from the counts, then looks at rows."""

    def __init__(self, table: Table) -> None:
        self.table = table
        # The columns that a line of the file has, without any that are joined or derived.
        self.width = len((table.source.parts or [table.source])[0].header)
        # Either setting says which rows are data.
        self.active = not (table.config.data.rows or table.config.data.all_rows)
        self.totals: list[str] = []
        self.dashes = False
        self.words: dict[int, list[str]] = {}
        self.names_itself: dict[int, str] = {}
        self.named_as_values: dict[str, bool] = {}

    def test(self, columns: Sequence[int]) -> str:
        """SQL for the rows in which one of these columns says "Total", or its own name."""
        table, dialect = self.table, self.table.source.dialect
        totals = (dialect.matches.format(f"c{i}", _TOTAL.pattern) for i in columns)
        names = (f"TRIM(c{i}) = {dialect.literal(table.source.header[i])}" for i in columns)
        return " OR ".join([*totals, *names])

    def inspect(self, position: int, column: ParsedColumn) -> None:
        if not self.active or position >= self.width:
            return
        name = self.table.source.header[position]
        if column.format.type == "category":
            suspects = column.spellings(np.flatnonzero(column.counts == 1))
            suspects += [x for x in column.texts if x.lstrip()[:3].lower() == "sub"]
            everything = column.texts
        else:
            self.named_as_values[name] = not np.isnan(column.format.numbers([name])[0])
            everything = column.spellings(-1)
            suspects = [x for x in everything if _is_word(x, column)]
            self.words[position] = suspects[:1000]
            self.dashes |= "-" in everything
        if totals := [*filter(_TOTAL.fullmatch, suspects), *_sum_of_the_rest(column)]:
            self.totals.append(self.table.among(position, totals))
        if own := [x for x in everything if x.strip(" \ufeff") == name]:
            self.names_itself[position] = self.table.among(position, own)

    def refuse(self, rows: int) -> None:
        """Refuse the table if it has such a line. It is known to have so many `rows` or more."""
        table, source = self.table, self.table.source
        # With a row for each line, no cell spans two.
        if rows != source.lines:
            self.refuse_swallowed()
        if not self.active:
            return
        if source.place and self._headless():
            raise ReadingError(
                f"{source.name} starts with data where the names of its columns should be. "
                "Add a header line, or lower data.skip.",
                "skip",
            )
        for what, test in self._suspects():
            if not (row := table.first_row(test)):
                continue
            where, internal = f"A row of {source.name}", ""
            if source.place:
                where = f"{source.name}, {source.place(row)}"
                span = f"[2, {table.size(source.numbered)}]" if row == 1 else f"[1, {row - 1}]"
                internal = f" (or, for the internal site alone, data.rows = {span})"
            raise InputError(
                f"{where} looks like {what}, not a person's row. Delete it, or leave it out with "
                f"data.where{internal}. If it is a person's, set data.all_rows = true."
            )

    def refuse_swallowed(self) -> None:
        """Two stray quotation marks make one valid cell, with a row's worth of separators."""
        table, source, data = self.table, self.table.source, self.table.config.data
        if data.multiline or not (source.quoted and source.place):
            return
        marks, newline = map(source.dialect.literal, (data.separator or ",;|\t", "\n"))
        tests = (
            f"CASE WHEN CONTAINS(c{i}, {newline}) THEN LENGTH(c{i}) "
            f"- LENGTH(TRANSLATE(c{i}, {marks}, '')) >= {self.width - 1} END"
            for i in range(self.width)
        )
        test = " OR ".join(tests)
        # Counting runs on every core, and numbering the rows on one.
        if table.size(f"({source.relation}) s WHERE {test}") and (row := table.first_row(test)):
            raise InputError(
                f"{source.name}, {source.place(row)} ends a cell of several lines that seems to "
                "have swallowed rows. Look there and above for a stray quotation mark. If cells "
                "are meant to span lines, set data.multiline = true."
            )

    def _suspects(self) -> Iterator[tuple[str, str]]:
        if len(self.names_itself) > max(1, self.width / 2):
            yield "the header again", " AND ".join(self.names_itself.values())
        blank = [f"TRIM(c{i}) IN ('', '-')" for i in range(self.width)]
        if self.dashes and len(blank) > 1:
            yield "a line of units", f"r = 1 AND {' AND '.join(blank)}"
        if worded := [self.table.among(i, x) for i, x in self.words.items() if x]:
            no_numbers = " AND ".join(
                f"({blank[i]} OR {self.table.among(i, x or [''])})" for i, x in self.words.items()
            )
            yield "a line of units", f"r = 1 AND ({' OR '.join(worded)}) AND {no_numbers}"
        if self.totals:
            # In a full row amid the others, "Total" is a label like any other.
            apart = blank
            if self.table.source.place:
                apart = ["r = 1", f"r > {self.table.size(self.table.filled) - 3}", *blank]
            yield "a line of totals", f"({' OR '.join(self.totals)}) AND ({' OR '.join(apart)})"

    def _headless(self) -> bool:
        """Whether the header is data. Years can name some columns, but no label names its own."""
        named, source = self.named_as_values, self.table.source
        if any(map(EMAIL.fullmatch, source.header)):
            return True
        if source.typed or not named or not all(named.values()):
            return False
        usual = all(map(_YEAR_OR_QUESTION.fullmatch, named))
        return not usual or bool(self.names_itself) or len(named) == self.width


def _is_word(text: str, column: ParsedColumn) -> bool:
    """Whether a text may be a unit. One that recurs is a code or a misread value."""
    (trimmed,) = column.format.trim([text])
    return column.unread[trimmed] == 1 and not NO_VALUE.fullmatch(trimmed)


def _sum_of_the_rest(column: ParsedColumn) -> list[str]:
    """The spellings of the largest number, if it is what all the others add up to."""
    points, counts = column.points, column.counts
    if column.format.type == "date" or len(points) < 2 or counts[-1] > 1:
        return []
    rest = points[:-1] @ counts[:-1]
    if counts[points > 0].sum() < _ENOUGH_TO_SUM or not np.isclose(rest, points[-1], 1e-9, 0):
        return []
    return column.spellings(len(points) - 1)
