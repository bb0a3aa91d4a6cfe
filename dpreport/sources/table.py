"""The SQL that every engine runs. Cells are text, and blank where they are missing."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from dpreport.config import Config
from dpreport.sources.source import Source

# Spark groups by at most 64 columns at once, and DuckDB holds a hash table for each.
GROUPED_AT_ONCE = 32
HASH_RANGE = 16**12
_PADDING = " \t\r\n\u00a0"


def names(columns: Sequence[int]) -> str:
    return ", ".join(f"c{i}" for i in columns)


@dataclass(frozen=True)
class Table:
    """The rows of a source that the config keeps: in range, complete, and within the cap."""

    source: Source
    config: Config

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

    def is_missing(self, cell: str) -> str:
        marks = ["", *(x.strip() for x in self.config.data.missing)]
        return f"TRIM({cell}) IN ({', '.join(map(self.source.dialect.literal, marks))})"

    @property
    def numbered(self) -> str:
        """A local table's rows with their numbers `r`, from 1."""
        return f"(SELECT *, ROW_NUMBER() OVER () AS r FROM ({self.source.relation}) s) s"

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
    def complete(self) -> str:
        used = [i for i in self.columns if self._role(i) != "ignore"]
        if not (self.config.data.drop_incomplete and used):
            return self.filled
        gaps = " ".join(f"WHEN {self.is_missing(f'c{i}')} THEN 1" for i in used)
        return f"(SELECT * FROM {self.filled} WHERE CASE {gaps} ELSE 0 END = 0) s"

    @property
    def named(self) -> str:
        """A row that names no person could be anyone's, so no cap would hold with it in."""
        return f"(SELECT * FROM {self.complete} WHERE NOT {self.is_missing(f'c{self.person}')}) s"

    @cached_property
    def kept(self) -> str:
        """Which of a person's rows stay depends on those rows' text alone, never on their order."""
        if self.person is None:
            return self.complete
        order = f"ROW_NUMBER() OVER (PARTITION BY {self.person_key} ORDER BY {self.row_hash()})"
        ranked = f"(SELECT *, {order} AS k FROM {self.named}) s"
        cap = self.config.data.max_rows_per_person
        capped = f"SELECT {names(self.columns)} FROM {ranked} WHERE k <= {cap}"
        return f"({self.source.store(capped)}) s"

    @property
    def kept_or_blank(self) -> str:
        """For a query that ignores missing cells: the test for a blank row reads every column."""
        data = self.config.data
        plain = not (data.rows or data.person or data.drop_incomplete)
        return f"({self.source.relation}) s" if plain else self.kept

    def _role(self, column: int) -> str | None:
        return self.config.attribute(self.source.header[column]).role

    def row_hash(self, columns: Sequence[int] | None = None, salt: int = 0) -> str:
        """A number below HASH_RANGE that is the same on every engine."""
        cells = self.columns if columns is None else columns
        parts = [f"'{salt}'", *(f"c{i}" for i in cells)]
        # PostgreSQL passes at most 100 arguments to a function.
        while len(parts) > 1:
            parts = [f"CONCAT_WS('|', {', '.join(parts[:99])})", *parts[99:]]
        dialect = self.source.dialect
        return dialect.integer_from_hex.format(f"SUBSTR({dialect.md5.format(parts[0])}, 1, 12)")

    def fetch(self, sql: str) -> pd.DataFrame:
        """A result that is known to be small. With no rows it has no columns either."""
        chunks = list(self.source.run(sql))
        return pd.concat(chunks, ignore_index=True) if chunks else pd.DataFrame()

    def size(self, rows: str) -> int:
        return int(self.fetch(f"SELECT COUNT(*) AS n FROM {rows}")["n"].iloc[0])

    def counting(self, columns: Sequence[int], rows: str | None = None) -> str:
        """One pass that gives, for each column `i` and text `v`, the number of rows `n`."""
        which = " ".join(f"WHEN c{i} IS NOT NULL THEN {i}" for i in columns)
        sets = ", ".join(f"(c{i})" for i in columns)
        return (
            f"SELECT CASE {which} END AS i, COALESCE({names(columns)}, '') AS v, COUNT(*) AS n "
            f"FROM {rows or self.kept} GROUP BY GROUPING SETS ({sets})"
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
        """The number of a local table's first row that passes a test."""
        found = self.fetch(f"SELECT r FROM {self.numbered} WHERE {test} ORDER BY r LIMIT 1")
        return int(found["r"].iloc[0]) if len(found) else None

    def fingerprint(self) -> str:
        """The same for the same rows in any order."""
        total = f"SUM(CAST({self.row_hash()} AS DECIMAL(38, 0)))"
        sql = f"SELECT CAST({total} AS {self.source.dialect.text}) AS h FROM {self.filled}"
        described = json.dumps([self.source.header, str(self.fetch(sql)["h"].iloc[0])])
        return hashlib.sha256(described.encode()).hexdigest()


def checked_table(source: Source, config: Config) -> Table:
    """Refuse, before any row is read, a config that names what the header lacks."""
    for name in config.attributes:
        source.column(name, f"attributes.{name}")
    if config.data.person is not None:
        source.column(config.data.person, "data.person")
    return Table(source, config)
