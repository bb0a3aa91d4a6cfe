"""The rows of a table of people as DuckDB keeps them, so that their file is read only once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from dpreport.data.engines.source import Source, names

_HASH_BYTES = 6


@dataclass(frozen=True)
class Kept:
    """Stored `rows` with some `columns`, and the parsed `numbers` of these names.

    Their `who` is the person's id as an integer, where it is one. `row_hash`, if there is one,
    is SQL over them for the `Table.row_hash` of the whole row.
    """

    rows: str
    columns: frozenset[int]
    numbers: frozenset[str]
    row_hash: str | None

    @classmethod
    def of(
        cls,
        source: Source,
        rows: str,
        person: int,
        columns: Sequence[int],
        numbers: Mapping[str, str],
        *,
        hashed: bool,
    ) -> Self:
        cells = [names(columns), *(f"{sql} AS {name}" for name, sql in numbers.items())]
        cells.append(f"TRY_CAST(c{person} AS BIGINT) AS who")
        row_hash = None
        if hashed:
            # An MD5 is far quicker as a number than as text, but its bytes then come in reverse.
            row = ", '|', ".join(["'0'", *(f"c{i}" for i in range(len(source.header)))])
            cells.append(f"CAST(md5_number(CONCAT({row})) & {256**_HASH_BYTES - 1} AS BIGINT) AS h")
            bytes_ = (f"((h >> {8 * i}) & 255)" for i in reversed(range(_HASH_BYTES)))
            row_hash = " + ".join(f"({x} << {8 * i})" for i, x in enumerate(bytes_))
        # These rows are only ever totalled, and are stored sooner in whatever order they come.
        source.fetch("SET preserve_insertion_order = false")
        try:
            stored = source.store(f"SELECT {', '.join(cells)} FROM {rows}")
        finally:
            source.fetch("RESET preserve_insertion_order")
        return cls(f"({stored}) s", frozenset(columns), frozenset(numbers), row_hash)
