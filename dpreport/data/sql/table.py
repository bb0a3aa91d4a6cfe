"""The SQL that every engine runs. Cells are text, and blank where they are missing."""

import datetime
import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
import pandas as pd

from dpreport.config import Config
from dpreport.config.fields import missing_numbers, number_pattern
from dpreport.data.engines.source import Source, names
from dpreport.data.sql.contribution_bounding import Contributions, capped_rows
from dpreport.data.sql.kept import Kept
from dpreport.model import RARE
from dpreport.schema.conditions import read_types
from dpreport.schema.roles import is_left_out

# Spark groups by at most 64 columns at once, and DuckDB holds a hash table for each.
GROUPED_AT_ONCE = 32
HASH_RANGE = 16**12
_ALL_ROWS = 2**62
_PADDING = " \t\r\n\u00a0"


@dataclass(frozen=True)
class Table:
    """The rows of a source that the config means: in range, selected, complete and bounded.

    `tests` are `data.where` in SQL. Contribution bounding chooses among a person's rows by the
    columns `asked` for, or else by all but those that the config or `withheld` leaves out. It keeps
    `cap` rows a person, or else the config's limit. With neither, a release cannot read it.
    A profile, or a check that looks at every row of each person, takes it with `capped` off.
    """

    source: Source
    config: Config
    tests: tuple[str, ...] = ()
    asked: tuple[int, ...] | None = None
    withheld: frozenset[int] = frozenset()
    capped: bool = True
    cap: int | None = None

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
        """SQL for whose a row is. Spellings that may be one person are taken as one."""
        assert self.person is not None
        return self.key(self.person)

    def key(self, column: int) -> str:
        """SQL for an id without its padding and, unless that matters, its case."""
        dialect, cell = self.source.dialect, f"c{column}"
        key = f"TRIM(BOTH {dialect.literal(_PADDING)} FROM {cell})"
        # Most ids are printable ASCII with no space, and are spared the slow functions.
        odd = dialect.matches.format(cell, "[^!-~]")
        if self.config.attribute(self.source.header[column]).match_case:
            return f"CASE WHEN {odd} THEN {key} ELSE {cell} END"
        # The engines disagree on how to lower these letters.
        key = f"TRANSLATE({key}, {dialect.literals(('İΣς', 'iσσ'))})"
        return dialect.lower.format(f"CASE WHEN {odd} THEN {key} ELSE {cell} END")

    def decimal_mark(self, column: int) -> str:
        """The column's decimal mark. A stored number has a point, whatever the config says."""
        own = self.config.attribute(self.source.header[column]).decimal
        return "." if column in self.source.typed else own or self.config.data.decimal or "."

    def is_missing(self, column: int) -> str:
        name, dialect, cell = self.source.header[column], self.source.dialect, f"TRIM(c{column})"
        settings, marks = self.config.attribute(name), self.config.missing(name)
        tests, mark = [f"{cell} IN ({dialect.literals(sorted(marks))})"], self.decimal_mark(column)
        if numbers := missing_numbers(marks, mark):
            padded = settings.declared_type != "category" and settings.lists_values
            plain = dialect.fullmatch(cell, number_pattern(mark, padded=padded))
            # Under either mark, a comma may stand before zeros.
            value, values = dialect.as_number(cell, ","), ", ".join(map(dialect.number, numbers))
            tests.append(f"CASE WHEN {plain} THEN {value} IN ({values}) ELSE FALSE END")
        if days := _days(marks, settings.date_format or self.config.data.date_format):
            day = f"REGEXP_REPLACE({cell}, ',?[ T]+[0-9]{{1,2}}:[0-9].*$', '')"
            tests.append(f"{day} IN ({dialect.literals(days)})")
        return f"({' OR '.join(tests)})"

    def is_plain(self, column: int, mark: str, *, whole: bool) -> str:
        """Whether a cell is a number that every engine and Python round to the same double."""
        pattern = f"-?[0-9]{{1,15}}([{mark}]{'0' if whole else '[0-9]'}{{1,30}})?"
        plain = self.source.dialect.fullmatch(f"c{column}", pattern)
        # Only a mark with a digit can look like a number.
        coded = any(map(str.isdigit, "".join(self.config.missing(self.source.header[column]))))
        return f"{plain} AND NOT {self.is_missing(column)}" if coded else plain

    def number(self, column: int, mark: str, *, whole: bool) -> tuple[str, str]:
        """A name for a column's plain numbers, and SQL for them that is null in any other cell."""
        plain = self.is_plain(column, mark, whole=whole)
        value = self.source.dialect.as_number(f"c{column}", mark)
        return f"x{column}{'w' * whole}{'c' * (mark != '.')}", f"CASE WHEN {plain} THEN {value} END"

    @property
    def filled(self) -> str:
        """The rows in range, less blank ones. Alone in its row, a blank is a missing value."""
        rows, tests = f"({self.source.relation}) s", ["1 = 1"]
        if span := self.config.data.rows:
            rows, tests = self.source.numbered, [f"r BETWEEN {span[0]} AND {span[1]}"]
        if len(self.columns) > 1:
            first = " ".join(f"WHEN TRIM(c{i}) <> '' THEN 1" for i in self.columns)
            first = f"WHEN {self.source.dialect.printable.format('c0')} THEN 1 {first}"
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
        """The rows that name a person. Any other could be anyone's, so no bound would hold."""
        assert self.person is not None
        return f"(SELECT * FROM {self.complete} WHERE NOT {self.is_missing(self.person)}) s"

    @cached_property
    def kept(self) -> Kept | None:
        """The person's column and those of the statistics, so that one scan serves every query.

        There is none without a person, or in an engine that cannot store.
        """
        source, config = self.source, self.config
        if self.person is None or not source.can_store:
            return None
        named = {source.find(x) for own in config.statistics.values() for _, x in own.columns}
        columns = [i for i in self.columns if i in named or i == self.person]
        numbers = dict(
            self.number(i, self.decimal_mark(i), whole=kind == "integer")
            for i in columns
            for kind in read_types(config, source.header[i])
            if kind in ("integer", "real")
        )
        hashed = self.complete == self._fingerprinted and not source.parts
        return Kept.of(source, self.complete, self.person, columns, numbers, hashed=hashed)

    @property
    def ids(self) -> str:
        """The person's column alone: each text of the complete rows once, with its rows `n`."""
        cell, rows = f"c{self.person}", self.kept.rows if self.kept else self.complete
        counted = f"SELECT {cell}, COUNT(*) AS n FROM {rows} GROUP BY {cell}"
        return f"({self.source.store(counted)}) s"

    @property
    def people(self) -> str:
        """The `ids` that name a person, each with its `person_key` as `who`."""
        assert self.person is not None
        named = f"{self.ids} WHERE NOT {self.is_missing(self.person)}"
        keyed = f"SELECT c{self.person}, n, {self.person_key} AS who FROM {named}"
        return f"({self.source.store(keyed)}) s"

    @cached_property
    def unnamed_rows(self) -> int:
        """The number of complete rows whose person is missing."""
        assert self.person is not None
        sql = (
            f"SELECT COALESCE(SUM(n), 0) AS n FROM {self.ids} WHERE {self.is_missing(self.person)}"
        )
        return int(self.source.fetch(sql)["n"].iloc[0])

    @property
    def maximum(self) -> int | None:
        """The most rows that contribution bounding leaves a person, if anything limits them."""
        return self.cap or self.config.data.max_rows_per_person

    @cached_property
    def contributions(self) -> Contributions | None:
        """How the rows fall among people before bounding, where the config names the person."""
        if self.person is None:
            return None
        each = f"SELECT CAST(SUM(n) AS BIGINT) AS n FROM {self.people} GROUP BY who"
        found = self.source.fetch(f"SELECT n, COUNT(*) AS people FROM ({each}) s GROUP BY n")
        rows, people = found.to_numpy(np.int64).reshape(-1, 2).T
        return Contributions(rows, people, self.maximum or _ALL_ROWS)

    @cached_property
    def bounded(self) -> str:
        """The contribution-bounded rows, which are all that a figure is made from."""
        if self.person is None:
            return self.complete
        if self.asked is not None and self.capped and not self.maximum:
            raise RuntimeError("A plan must cap each person's rows before it reads them.")
        if not (self.capped and self.maximum):
            return self.named
        sample = partial(capped_rows, self.source, self.named, self.person_key, self.maximum)
        if self.asked is not None:
            return f"({sample(self.asked, ())}) s"
        shown = [i for i in self.shared if i not in self.withheld]
        # Copies differ only in other columns, which a profile reads and a release does not.
        rest = [i for i in self.columns if i not in shown]
        return f"({self.source.store(sample(shown, rest))}) s"

    def with_blanks(self, rows: str) -> str:
        """These rows for a query that ignores missing cells, with blank ones if that is quicker.

        The test for a blank row reads every column.
        """
        plain = rows == self.filled and not self.config.data.rows
        return f"({self.source.relation}) s" if plain else rows

    def row_hash(self, columns: Sequence[int] | None = None, salt: int = 0) -> str:
        """A number below HASH_RANGE that is the same on every engine."""
        cells = self.columns if columns is None else columns
        return self.source.dialect.hash([f"'{salt}'", *(f"c{i}" for i in cells)])

    def size(self, rows: str) -> int:
        return int(self.source.fetch(f"SELECT COUNT(*) AS n FROM {rows}")["n"].iloc[0])

    def counting(self, columns: Sequence[int], rows: str | None = None, blank: str = "''") -> str:
        """One pass that gives, for each column `i` and text `v`, the number of rows `n`."""
        which = " ".join(f"WHEN c{i} IS NOT NULL THEN {i}" for i in columns)
        sets = ", ".join(f"(c{i})" for i in columns)
        return (
            f"SELECT CASE {which} END AS i, COALESCE({names(columns)}, {blank}) AS v, "
            f"COUNT(*) AS n FROM {rows or self.holding(columns)} GROUP BY GROUPING SETS ({sets})"
        )

    def holding(self, columns: Iterable[int]) -> str:
        """The bounded rows with at least these columns. They are the kept ones, if those serve."""
        kept = self.kept if self.person is not None and self.bounded == self.named else None
        serves = kept and kept.columns.issuperset(columns) and not self.unnamed_rows
        return kept.rows if kept and serves else self.bounded

    def counts(self, columns: Sequence[int]) -> Iterator[pd.DataFrame]:
        """The result of `counting` in chunks, however long it is."""
        for start in range(0, len(columns), GROUPED_AT_ONCE):
            yield from self.source.run(self.counting(columns[start : start + GROUPED_AT_ONCE]))

    def stream(self, columns: Sequence[int]) -> Iterator[pd.DataFrame]:
        return self.source.run(f"SELECT {names(columns)} FROM {self.bounded}")

    def among(self, column: int, texts: Sequence[str]) -> str:
        return f"c{column} IN ({self.source.dialect.literals(texts)})"

    def holders(self, column: int, texts: Sequence[str]) -> pd.DataFrame:
        """Up to RARE holders of each of these texts: `v`, and a number `p` for the person."""
        pairs = (
            f"SELECT DISTINCT c{column} AS v, {self.person_key} AS who "
            f"FROM {self.bounded} WHERE {self.among(column, texts)}"
        )
        person = "DENSE_RANK() OVER (ORDER BY who)"
        place = "ROW_NUMBER() OVER (PARTITION BY v ORDER BY who)"
        first = f"(SELECT v, who, {place} AS k FROM ({pairs}) s) s WHERE k <= {RARE}"
        return self.source.fetch(f"SELECT v, {person} AS p FROM {first}")

    def holder_counts(self, column: int) -> Iterator[pd.DataFrame]:
        """Each text `v` that any row of the source holds, and the number `n` of people who do."""
        rows = f"({self.source.relation}) s"
        if self.person is not None:
            rows = f"(SELECT DISTINCT c{column}, {self.person_key} AS who FROM {rows}) s"
        return self.source.run(self.counting([column], rows))

    def first_row(self, test: str) -> int | None:
        """The number of the first row that passes a test."""
        rows = self.source.numbered
        found = self.source.fetch(f"SELECT r FROM {rows} WHERE {test} ORDER BY r LIMIT 1")
        return int(found["r"].iloc[0]) if len(found) else None

    def fingerprint(self) -> str:
        """A digest of the table, which is the same for the same rows in any order.

        Under `data.period` it is of the release's own rows, so the table may grow.
        """
        if not self.source.parts or self.config.data.period:
            return self._digest(self.kept)
        main, *others = self.source.parts
        own = Table(main, self.config)._digest()
        linked = "".join(Table(x, Config())._digest() for x in others)
        return hashlib.sha256((own + linked).encode()).hexdigest() if linked else own

    @property
    def _fingerprinted(self) -> str:
        return self.selected if self.config.data.period else self.filled

    def _digest(self, kept: Kept | None = None) -> str:
        dialect, each, rows = self.source.dialect, self.row_hash(), self._fingerprinted
        if kept and kept.row_hash:
            each, rows = kept.row_hash, kept.rows
        total = f"CAST(SUM({dialect.summand.format(each)}) AS {dialect.text})"
        found = self.source.fetch(f"SELECT {total} AS h FROM {rows}")["h"].iloc[0]
        return hashlib.sha256(json.dumps([self.source.header, str(found)]).encode()).hexdigest()


def _days(marks: frozenset[str], date_format: str | None) -> list[str]:
    """The marks that are dates, in both of the ways that the column may write one."""
    forms = ["%Y-%m-%d", (date_format or "%Y-%m-%d").split("%H")[0].split("%I")[0].strip(" T,")]
    found = set()
    for mark, form in ((x, y) for x in marks for y in forms):
        with suppress(ValueError):
            day = datetime.datetime.strptime(mark, form).date()
            found |= {mark, day.isoformat(), day.strftime(forms[1])}
    return sorted(found)
