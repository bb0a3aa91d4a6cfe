"""What every engine offers: a header, and SQL over the table's cells as text."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from dpreport import limits
from dpreport.config import Config, column_key
from dpreport.errors import InputError, suggest
from dpreport.notes import Note

_CHUNK_CELLS = 500_000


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
    lower: str = "LOWER({})"
    md5: str = "MD5({})"
    fraction: str = "CAST({0} AS TEXT)"
    # Ends a subquery whose expressions must not be worked out again wherever they are used.
    fence: str = ""
    # Whether its text can hold a NUL.
    nul: bool = True
    # A whole number as a type whose sum cannot pass its limit.
    summand: str = "{}"

    def literal(self, text: str) -> str:
        """Users' text travels as hexadecimal, which no engine's escaping rules can touch."""
        return self.text_from_hex.format(text.encode().hex())

    def number(self, value: float) -> str:
        return f"CAST('{float(value)!r}' AS {self.double})"

    def fullmatch(self, cell: str, pattern: str) -> str:
        """The "#" is there because Java's $ also matches before a last line break."""
        return self.matches.format(f"({cell} || '#')", f"^{pattern}#$")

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
    """`relation` is a query whose columns c0, c1, … hold the cells under `header`.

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
    # Whether its last rows would go unseen if they were blank, as on a sheet.
    ragged: bool = False
    # The columns whose codes the file has words for.
    labelled: frozenset[str] = frozenset()
    # From a costly query to a cheap one with the same rows, where the engine can store them.
    # A query is stored once, however often it is asked for.
    store: Callable[[str], str] = str
    # The same table with a config's reading of its value labels, where it has any.
    under: Callable[[Config], "Source"] | None = None

    def read_by(self, config: Config) -> "Source":
        """With the cells that this config makes of the file's. It replaces this source."""
        if self.under is None:
            return self
        read = self.under(config)
        return replace(self, relation=read.relation, typed=read.typed)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {column_key(name): i for i, name in enumerate(self.header)}

    def find(self, name: str) -> int | None:
        return self._positions.get(column_key(name))

    def column(self, name: str, key: str) -> int:
        """The position of the column that the setting `key` names."""
        if (position := self.find(name)) is not None:
            return position
        raise InputError(f'{key}: {self.name} has no column "{name}". {suggest(name, self.header)}')


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def select_cells(cells: Sequence[str], table: str) -> str:
    return f"SELECT {', '.join(f'{cell} AS c{i}' for i, cell in enumerate(cells))} FROM {table}"


def checked_header(names: Sequence[str], where: str, remedy: str = "") -> list[str]:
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
        raise InputError(f"{where} has a name of over {limits.NAME_LENGTH:,} characters.{remedy}")
    uses = Counter(map(column_key, header))
    repeated = {column_key(x): x for x in reversed(header) if x and uses[column_key(x)] > 1}
    faults = [f'"{name}" names {uses[key]} columns' for key, name in repeated.items()]
    faults += [f"column {i} has no name" for i, name in enumerate(header, 1) if not name]
    if faults:
        raise InputError(
            f"{where}: {'; '.join(faults[:5])}. Give each column a name of its own.{remedy}"
        )
    return header


SKIP_HINT = " If a title stands above the header, set data.skip to the number of lines to pass."


@dataclass(frozen=True)
class Layout:
    """`header` names the cells of each row from `start` up to `stop`."""

    header: list[str]
    start: int
    stop: int
    notes: tuple[Note, ...]


def layout_of(cells: Sequence[str], where: str) -> Layout:
    """Blank cells after the last name are padding; the caller refuses a row that fills one."""
    names = [cell.strip() for cell in cells]
    stop = max((i for i, name in enumerate(names, 1) if name), default=len(names))
    # pandas and R write their row labels first, under no name.
    start = int(stop > 1 and not names[0])
    if len({name.casefold() for name in names[start:stop]} - {""}) < stop - start:
        start, stop = 0, len(names)
    notes = (Note("reading.row-labels"),) * start
    return Layout(checked_header(names[start:stop], where, SKIP_HINT), start, stop, notes)
