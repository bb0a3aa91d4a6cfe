"""What every engine offers: a header, and SQL over the table's cells as text."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from dpreport import limits
from dpreport.config import column_key
from dpreport.errors import InputError, ReadingError, suggest
from dpreport.notes import Note

_CHUNK_CELLS = 500_000
_SKIP_HINT = "If a title stands above the header, set data.skip to the number of lines to pass."


def chunk_rows(columns: int) -> int:
    return _CHUNK_CELLS // max(columns, 8)


@dataclass(frozen=True)
class Dialect:
    """The few expressions that the engines spell differently. Each `{}` is the argument."""

    text: str
    double: str
    text_from_hex: str
    integer_from_hex: str
    matches: str
    # An instant in ISO 8601 as the time of a clock in a zone, to the minute: text from two texts.
    local_time: str
    # The days from 1970 to a valid date in ISO 8601.
    days: str = "(CAST({} AS DATE) - DATE '1970-01-01')"
    lower: str = "LOWER({})"
    md5: str = "MD5({})"
    fraction: str = "CAST({0} AS TEXT)"
    # Ends a subquery whose expressions must not be worked out again wherever they are used.
    fence: str = ""
    # Whether its text can hold a NUL.
    nul: bool = True
    # A whole number as a type whose sum cannot pass its limit.
    summand: str = "{}"
    # A quick test that passes most filled cells, and no blank one.
    printable: str = "1 = 0"
    # A test of a whole cell. Without one, `fullmatch` builds it from `matches`.
    matches_whole: str | None = None
    # A hash of 60 bits that is quicker than MD5.
    own_hash: str | None = None

    def literal(self, text: str) -> str:
        """A text in SQL. It travels as hexadecimal, which no engine's escaping rules can touch."""
        return self.text_from_hex.format(text.encode().hex())

    def literals(self, texts: Iterable[str]) -> str:
        return ", ".join(map(self.literal, texts))

    def number(self, value: float) -> str:
        return f"CAST('{float(value)!r}' AS {self.double})"

    def fullmatch(self, cell: str, pattern: str) -> str:
        """A test of a whole cell. It adds "#" since Java's $ also matches before a line break."""
        if self.matches_whole:
            return self.matches_whole.format(cell, pattern)
        return self.matches.format(f"({cell} || '#')", f"^{pattern}#$")

    def as_number(self, cell: str, mark: str) -> str:
        """The value of a cell that is a plain number with this decimal mark."""
        text = cell if mark == "." else f"REPLACE({cell}, ',', '.')"
        return f"CAST({text} AS {self.double})"

    def digest(self, parts: Sequence[str]) -> str:
        """The MD5 of these texts in hexadecimal, which sorts as its number does."""
        # PostgreSQL passes at most 100 arguments to a function. CONCAT_WS is slow in DuckDB.
        bar = ", '|', "
        while len(parts) > 1:
            parts = [f"CONCAT({bar.join(parts[:50])})", *parts[50:]]
        return self.md5.format(parts[0])

    def hash(self, parts: Sequence[str], digits: int = 12) -> str:
        """A number of so many hexadecimal digits from these texts, the same on every engine."""
        return self.integer_from_hex.format(f"SUBSTR({self.digest(parts)}, 1, {digits})")

    def any_hash(self, parts: Sequence[str]) -> str:
        """A number of 60 bits that tells these texts apart. It may differ between engines."""
        return self.own_hash.format(", ".join(parts)) if self.own_hash else self.hash(parts, 15)

    def cell(self, column: str, *, floating: bool = False) -> str:
        """A column as text that is never null. A whole float loses its ".0", as in a CSV."""
        text = f"CAST({column} AS {self.text})"
        if floating:
            text = (
                f"CASE WHEN ABS({column}) < 1e15 AND {column} = FLOOR({column}) "
                f"THEN CAST(CAST({column} AS BIGINT) AS {self.text}) "
                f"ELSE {self.fraction.format(column)} END"
            )
        elif self.nul:
            # Before 3.1 pandas compares text only up to a NUL, so one cell could relabel others.
            nul, space = map(self.literal, "\0 ")
            text = (
                f"CASE WHEN CONTAINS({text}, {nul}) THEN REPLACE({text}, {nul}, {space}) "
                f"ELSE {text} END"
            )
        return f"COALESCE({text}, '')"


@dataclass(frozen=True)
class Source:
    """An open table in some engine. `relation` is a query whose columns c0, c1, … hold its cells.

    `run` gives a query's result in chunks. `typed` holds the columns that are stored as numbers or
    dates, whose text no setting describes. Only a local table has an order, and so a `place`: the
    words that lead a user to its nth row.
    """

    name: str
    header: list[str]
    relation: str
    dialect: Dialect
    run: Callable[[str], Iterator[pd.DataFrame]]
    typed: frozenset[int] = frozenset()
    place: Callable[[int], str] | None = None
    notes: tuple[Note, ...] = ()
    # Whether quotation marks decide where its cells end.
    quoted: bool = False
    # The lines below the header of a text file that is read in place.
    lines: int | None = None
    # Whether its last rows would go unseen if they were blank, as on a sheet.
    ragged: bool = False
    # Whether a cell that holds an error, such as #VALUE!, is read as a blank.
    blank_errors: bool = False
    # The columns whose codes the file has words for.
    labelled: frozenset[str] = frozenset()
    # From a costly query to a cheap one with the same rows, where the engine can store them.
    # A query is stored once, however often it is asked for.
    store: Callable[[str], str] = str
    # Where it was joined or has derived columns: the tables as they are stored, the main one first,
    # and those tables as one, before any time was made local or any column derived.
    parts: tuple["Source", ...] = ()
    joined: "Source | None" = None

    def fetch(self, sql: str) -> pd.DataFrame:
        """A query's result that is known to be small. With no rows it has no columns either."""
        chunks = list(self.run(sql))
        return pd.concat(chunks, ignore_index=True) if chunks else pd.DataFrame()

    @property
    def can_store(self) -> bool:
        return self.store is not str

    def origin(self, name: str) -> "Source":
        """The stored table that holds this column, or the whole one if the column is derived."""
        return next((x for x in self.parts if x.find(name) is not None), self)

    @property
    def numbered(self) -> str:
        """The rows with their numbers `r`, from 1. A database's have no order, and are all −1."""
        number = "ROW_NUMBER() OVER ()" if self.place else "-1"
        return f"(SELECT *, {number} AS r FROM ({self.relation}) s) s"

    def extended(self, cells: Sequence[str], rows: str) -> str:
        """A relation of these cells, from a join of `numbered`. It keeps the order of its rows."""
        order = " ORDER BY r" if self.place else self.dialect.fence
        return self.store(select_cells(cells, rows) + order)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {column_key(name): i for i, name in enumerate(self.header)}

    def find(self, name: str) -> int | None:
        return self._positions.get(column_key(name))

    def column(self, name: str, key: str) -> int:
        """The position of the column that the setting `key` names."""
        if (position := self.find(name)) is not None:
            return position
        raise InputError(self.lacks(name, key))

    def lacks(self, name: str, key: str) -> str:
        return f'{key}: {self.name} has no column "{name}". {suggest(name, self.header)}'


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def names(columns: Iterable[int]) -> str:
    return ", ".join(f"c{i}" for i in columns)


def select_cells(cells: Sequence[str], table: str) -> str:
    return f"SELECT {', '.join(f'{cell} AS c{i}' for i, cell in enumerate(cells))} FROM {table}"


def header_error(message: str, *keys: str, titled: bool = True) -> InputError:
    """A refusal that points to `data.skip` too, where the table may be `titled`."""
    if titled:
        return ReadingError(f"{message} {_SKIP_HINT}", *keys, "skip")
    return ReadingError(message, *keys) if keys else InputError(message)


def checked_header(names: Sequence[str], where: str, *, titled: bool = False) -> list[str]:
    """The columns' names without padding, once each is known to be there and to be its own."""
    header = [name.strip() for name in names]
    if not header:
        raise InputError(f"{where} has no columns.")
    if len(header) > limits.COLUMNS:
        raise InputError(
            f"{where} has {len(header):,} columns, and the limit is {limits.COLUMNS:,}. "
            "Keep those that you mean to share."
        )
    if max(map(len, header)) > limits.NAME_LENGTH:
        raise header_error(
            f"{where} has a name of over {limits.NAME_LENGTH:,} characters.", titled=titled
        )
    uses = Counter(map(column_key, header))
    repeated = {column_key(x): x for x in reversed(header) if x and uses[column_key(x)] > 1}
    faults = [f'"{name}" names {uses[key]} columns' for key, name in repeated.items()]
    faults += [f"column {i} has no name" for i, name in enumerate(header, 1) if not name]
    if faults:
        raise header_error(
            f"{where}: {'; '.join(faults[:5])}. Give each column a name of its own.", titled=titled
        )
    return header


@dataclass(frozen=True)
class Layout:
    """Where the table lies in a row: `header` names its cells from `start` up to `stop`."""

    header: list[str]
    start: int
    stop: int
    notes: tuple[Note, ...]


def layout_of(cells: Sequence[str], where: str) -> Layout:
    """The layout under a header. Blank cells after the last name are padding, and stay blank."""
    names = [cell.strip() for cell in cells]
    stop = max((i for i, name in enumerate(names, 1) if name), default=len(names))
    # pandas and R write their row labels first, under no name.
    start = int(stop > 1 and not names[0])
    if len({name.casefold() for name in names[start:stop]} - {""}) < stop - start:
        start, stop = 0, len(names)
    notes = (Note("reading.row-labels"),) * start
    return Layout(checked_header(names[start:stop], where, titled=True), start, stop, notes)
