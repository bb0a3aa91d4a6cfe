"""The SQL that every engine runs. Cells are text, and blank where they are missing."""

import datetime
import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import pandas as pd

from dpreport.config import Config
from dpreport.config.fields import missing_numbers, number_pattern
from dpreport.data.engines.source import Source
from dpreport.schema.roles import is_left_out


def decimal_mark(source: Source, config: Config, column: int) -> str:
    """A stored number has a point, whatever the config says of text."""
    own = config.attribute(source.header[column]).decimal
    return "." if column in source.typed else own or config.data.decimal or "."


def is_missing(source: Source, config: Config, column: int) -> str:
    name, dialect, cell = source.header[column], source.dialect, f"TRIM(c{column})"
    settings, marks = config.attribute(name), config.missing(name)
    tests = [f"{cell} IN ({', '.join(map(dialect.literal, sorted(marks)))})"]
    mark = decimal_mark(source, config, column)
    if numbers := missing_numbers(marks, mark):
        padded = settings.declared_type != "category" and settings.lists_values
        plain = dialect.fullmatch(cell, number_pattern(mark, padded=padded))
        values = ", ".join(map(dialect.number, numbers))
        value = f"CAST(REPLACE({cell}, ',', '.') AS {dialect.double})"
        tests.append(f"CASE WHEN {plain} THEN {value} IN ({values}) ELSE FALSE END")
    if days := _days(marks, settings.date_format or config.data.date_format):
        day = f"REGEXP_REPLACE({cell}, ',?[ T]+[0-9]{{1,2}}:[0-9].*$', '')"
        tests.append(f"{day} IN ({', '.join(map(dialect.literal, days))})")
    return f"({' OR '.join(tests)})"


def _days(marks: frozenset[str], date_format: str | None) -> list[str]:
    """The marks that are dates, in both of the ways that the column may write one."""
    forms = ["%Y-%m-%d", (date_format or "%Y-%m-%d").split("%H")[0].split("%I")[0].strip(" T,")]
    found = set()
    for mark, form in ((x, y) for x in marks for y in forms):
        with suppress(ValueError):
            day = datetime.datetime.strptime(mark, form).date()
            found |= {mark, day.isoformat(), day.strftime(forms[1])}
    return sorted(found)


# Spark groups by at most 64 columns at once, and DuckDB holds a hash table for each.
GROUPED_AT_ONCE = 32
HASH_RANGE = 16**12
_PADDING = " \t\r\n\u00a0"


def names(columns: Sequence[int]) -> str:
    return ", ".join(f"c{i}" for i in columns)


@dataclass(frozen=True)
class Table:
    """The rows of a source that the config keeps: in range, selected, complete, and within the cap.

    `tests` are `data.where` in SQL. The cap chooses among a person's rows by the columns `asked`
    for, or else by all but those that the config or `withheld` leaves out. A check that
    looks at every row of each person takes the table with `capped` off.
    """

    source: Source
    config: Config
    tests: tuple[str, ...] = ()
    asked: tuple[int, ...] | None = None
    withheld: frozenset[int] = frozenset()
    capped: bool = True

    def ranked_by(self, columns: Sequence[int]) -> Self:
        """The table for a release of these columns, on which no other has any say."""
        return replace(self, asked=tuple(sorted(set(columns))))

    @cached_property
    def shared(self) -> list[int]:
        """The columns that are no identifier, secret or ignored one by the config's word."""
        return [i for i, x in enumerate(self.source.header) if not is_left_out(self.config, x)]

    @property
    def columns(self) -> range:
        return range(len(self.source.header))

    @cached_property
    def person(self) -> int | None:
        name = self.config.data.person
        return None if name is None else self.source.column(name, "data.person")

    @property
    def person_key(self) -> str:
        """Spellings that may be one person are taken as one."""
        dialect = self.source.dialect
        key = f"TRIM(BOTH {dialect.literal(_PADDING)} FROM c{self.person})"
        if self.config.attribute(str(self.config.data.person)).match_case:
            return key
        # The engines disagree on how to lower these letters.
        letters = ", ".join(map(dialect.literal, ("İΣς", "iσσ")))
        return dialect.lower.format(f"TRANSLATE({key}, {letters})")

    def is_missing(self, column: int) -> str:
        return is_missing(self.source, self.config, column)

    @property
    def numbered(self) -> str:
        """The rows with their numbers `r`, from 1. A database's have no order, and are all −1."""
        number = "ROW_NUMBER() OVER ()" if self.source.place else "-1"
        return f"(SELECT *, {number} AS r FROM ({self.source.relation}) s) s"

    @property
    def filled(self) -> str:
        """The rows in range, less blank ones. Alone in its row, a blank is a missing value."""
        rows, tests = f"({self.source.relation}) s", ["1 = 1"]
        if span := self.config.data.rows:
            rows, tests = self.numbered, [f"r BETWEEN {span[0]} AND {span[1]}"]
        if len(self.columns) > 1:
            first = " ".join(f"WHEN TRIM(c{i}) <> '' THEN 1" for i in self.columns)
            tests.append(f"CASE {first} ELSE 0 END = 1")
        return f"(SELECT {names(self.columns)} FROM {rows} WHERE {' AND '.join(tests)}) s"

    @property
    def selected(self) -> str:
        tests = list(self.tests)
        if self.source.ragged and len(self.columns) == 1:
            # Were these counted, a sheet's last value would decide whether they exist.
            tests.append("TRIM(c0) <> ''")
        if not tests:
            return self.filled
        return f"(SELECT * FROM {self.filled} WHERE {' AND '.join(tests)}) s"

    @property
    def complete(self) -> str:
        if not (self.config.data.drop_incomplete and self.shared):
            return self.selected
        gaps = " ".join(f"WHEN {self.is_missing(i)} THEN 1" for i in self.shared)
        return f"(SELECT * FROM {self.selected} WHERE CASE {gaps} ELSE 0 END = 0) s"

    @property
    def named(self) -> str:
        """A row that names no person could be anyone's, so no cap would hold with it in."""
        assert self.person is not None
        return f"(SELECT * FROM {self.complete} WHERE NOT {self.is_missing(self.person)}) s"

    @cached_property
    def kept(self) -> str:
        """Each person's rows are sampled by their own text alone, never by their order.

        The hash takes in the person and numbers a row's copies. Without the first, everyone would
        keep the same value of a yes/no column; without the second, the rarer of their own.
        """
        if self.person is None:
            return self.complete
        if not self.capped:
            return self.named
        shown = [i for i in self.shared if i not in self.withheld]
        ranking = shown if self.asked is None else self.asked
        # Copies differ only in other columns, which a profile reads and a release does not.
        rest = [i for i in self.columns if i not in ranking] if self.asked is None else []
        own = self._hash([self.person_key, *(f"c{i}" for i in ranking)])
        hashed = f"(SELECT *, {self.person_key} AS who, {own} AS h FROM {self.named}) s"
        # Rows that differ can share a hash, and an engine breaks a tie by who else is in the table.
        copy = f"ROW_NUMBER() OVER (PARTITION BY who, h ORDER BY {names([*ranking, *rest]) or 'h'})"
        copies = f"(SELECT *, {copy} AS j FROM {hashed}) s"
        again = self._hash([f"CAST({x} AS {self.source.dialect.text})" for x in "hj"])
        luck = f"CASE WHEN j = 1 THEN h ELSE {again} END, h"
        order = f"ROW_NUMBER() OVER (PARTITION BY who ORDER BY {luck})"
        ranked = f"(SELECT *, {order} AS k FROM {copies}) s"
        cap = self.config.data.max_rows_per_person
        capped = f"SELECT {names(self.columns)} FROM {ranked} WHERE k <= {cap}"
        return f"({self.source.store(capped) if self.asked is None else capped}) s"

    @property
    def kept_or_blank(self) -> str:
        """For a query that ignores missing cells: the test for a blank row reads every column."""
        data = self.config.data
        plain = not (data.rows or data.person or data.drop_incomplete or self.tests)
        return f"({self.source.relation}) s" if plain else self.kept

    def row_hash(self, columns: Sequence[int] | None = None, salt: int = 0) -> str:
        """A number below HASH_RANGE that is the same on every engine."""
        cells = self.columns if columns is None else columns
        return self._hash([f"'{salt}'", *(f"c{i}" for i in cells)])

    def cell_hash(self, column: int) -> str:
        """The same for one cell, with 60 bits, so as to stand for its text."""
        return self._hash([f"c{column}"], digits=15)

    def _hash(self, parts: list[str], digits: int = 12) -> str:
        # PostgreSQL passes at most 100 arguments to a function.
        while len(parts) > 1:
            parts = [f"CONCAT_WS('|', {', '.join(parts[:99])})", *parts[99:]]
        dialect = self.source.dialect
        digest = dialect.md5.format(parts[0])
        return dialect.integer_from_hex.format(f"SUBSTR({digest}, 1, {digits})")

    def fetch(self, sql: str) -> pd.DataFrame:
        """A result that is known to be small. With no rows it has no columns either."""
        chunks = list(self.source.run(sql))
        return pd.concat(chunks, ignore_index=True) if chunks else pd.DataFrame()

    def size(self, rows: str) -> int:
        return int(self.fetch(f"SELECT COUNT(*) AS n FROM {rows}")["n"].iloc[0])

    def counting(self, columns: Sequence[int], rows: str | None = None, blank: str = "''") -> str:
        """One pass that gives, for each column `i` and text `v`, the number of rows `n`."""
        which = " ".join(f"WHEN c{i} IS NOT NULL THEN {i}" for i in columns)
        sets = ", ".join(f"(c{i})" for i in columns)
        return (
            f"SELECT CASE {which} END AS i, COALESCE({names(columns)}, {blank}) AS v, "
            f"COUNT(*) AS n FROM {rows or self.kept} GROUP BY GROUPING SETS ({sets})"
        )

    def counts(self, columns: Sequence[int]) -> Iterator[pd.DataFrame]:
        """The result of `counting` in chunks, however long it is."""
        for start in range(0, len(columns), GROUPED_AT_ONCE):
            yield from self.source.run(self.counting(columns[start : start + GROUPED_AT_ONCE]))

    def stream(self, columns: Sequence[int]) -> Iterator[pd.DataFrame]:
        return self.source.run(f"SELECT {names(columns)} FROM {self.kept}")

    def among(self, column: int, texts: Sequence[str]) -> str:
        return f"c{column} IN ({', '.join(map(self.source.dialect.literal, texts))})"

    def holders(self, column: int, texts: Sequence[str]) -> pd.DataFrame:
        """Who holds each of these texts: `v`, and a number `p` that stands for the person."""
        pairs = (
            f"SELECT DISTINCT c{column} AS v, {self.person_key} AS who "
            f"FROM {self.kept} WHERE {self.among(column, texts)}"
        )
        return self.fetch(f"SELECT v, DENSE_RANK() OVER (ORDER BY who) AS p FROM ({pairs}) s")

    def rows_per_person(self) -> pd.DataFrame:
        """Before the cap: how many `people` have `n` rows."""
        each = f"SELECT COUNT(*) AS n FROM {self.named} GROUP BY {self.person_key}"
        return self.fetch(f"SELECT n, COUNT(*) AS people FROM ({each}) s GROUP BY n")

    def first_row(self, test: str) -> int | None:
        """The number of the first row that passes a test."""
        found = self.fetch(f"SELECT r FROM {self.numbered} WHERE {test} ORDER BY r LIMIT 1")
        return int(found["r"].iloc[0]) if len(found) else None

    def fingerprint(self) -> str:
        """The same for the same rows in any order."""
        total = f"SUM(CAST({self.row_hash()} AS DECIMAL(38, 0)))"
        sql = f"SELECT CAST({total} AS {self.source.dialect.text}) AS h FROM {self.filled}"
        described = json.dumps([self.source.header, str(self.fetch(sql)["h"].iloc[0])])
        return hashlib.sha256(described.encode()).hexdigest()
