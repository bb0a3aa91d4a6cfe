"""Running SQL in DuckDB over a DataFrame or a typed file, and writing CSV or Parquet."""

import glob
import re
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from itertools import count
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd

from dpreport.data.engines.source import (
    Dialect,
    Source,
    checked_header,
    chunk_rows,
    identifier,
    select_cells,
)
from dpreport.errors import InputError
from dpreport.spreadsheet import as_text

DUCKDB = Dialect(
    text="VARCHAR",
    double="DOUBLE",
    text_from_hex="decode(from_hex('{}'))",
    integer_from_hex="CAST('0x' || {} AS BIGINT)",
    matches="regexp_matches({}, '{}')",
    matches_whole="regexp_full_match({}, '{}')",
    own_hash="CAST(hash({}) >> 4 AS BIGINT)",
    printable="{} BETWEEN '!' AND '~'",
    local_time="strftime(timezone({1}, CAST({0} AS TIMESTAMPTZ)), '%Y-%m-%d %H:%M:00')",
)
_VECTOR_ROWS = 2048
_FRAMES = count()
_NATIVE = re.compile(r"u?int\d+|float(32|64)|datetime64\[\w+\]", re.IGNORECASE)
_TYPED = re.compile(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|FLOAT|DOUBLE|DECIMAL.*|DATE|TIMESTAMP.*")
# The kinds of file that `write_table` writes.
SUFFIXES = (".csv", ".parquet")


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def file_literal(path: Path) -> str:
    """A path in SQL. DuckDB takes each as a pattern, in which data[1].csv would mean data1.csv."""
    return quoted(glob.escape(str(path.absolute())))


def runner(
    engine: duckdb.DuckDBPyConnection, explain: Callable[[str], InputError]
) -> Callable[[str], Iterator[pd.DataFrame]]:
    """A `Source.run`. DuckDB's messages quote the row at fault, so `explain` words new ones."""

    def run(sql: str) -> Iterator[pd.DataFrame]:
        try:
            result = engine.execute(sql)
            vectors = max(1, chunk_rows(len(result.description)) // _VECTOR_ROWS)
            while len(chunk := result.fetch_df_chunk(vectors)):
                yield chunk
        except RuntimeError as error:
            # This is how DuckDB passes on Ctrl-C.
            if "interrupted" in str(error):
                raise KeyboardInterrupt from None
            raise
        except duckdb.OutOfMemoryException:
            raise InputError(
                "Counting this table needs more memory or temporary space than there is. "
                "Raise data.memory_mb, or point TMPDIR at a larger disk."
            ) from None
        except duckdb.Error as error:
            raise explain(str(error)) from None

    return run


def frame_source(
    engine: duckdb.DuckDBPyConnection,
    frame: pd.DataFrame,
    name: str,
    mark: str = ".",
    zone: str | None = None,
) -> Source:
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"The table must be a pandas DataFrame, not a {type(frame).__name__}.")
    header = checked_header([_text(x, ".") if isinstance(x, str) else str(x) for x in frame], name)
    plain = {f"c{i}": _plain(frame.iloc[:, i], mark, zone) for i in range(len(header))}
    engine.register(view := f"frame{next(_FRAMES)}", pd.DataFrame(plain, copy=False))
    return typed_source(engine, view, name, header)


def _plain(column: "pd.Series[Any]", mark: str, zone: str | None) -> "pd.Series[Any]":
    """A column in a form that DuckDB takes as it is, where it would guess at any other."""
    column = column.reset_index(drop=True)
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        column = (column.dt.tz_convert(zone) if zone else column).dt.tz_localize(None)
    if not _NATIVE.fullmatch(str(column.dtype)):
        # `astype(str)` formats a column as a whole, so one blank could turn every 1 into 1.0.
        cells = zip(column.array, column.isna(), strict=True)
        column = pd.Series(["" if blank else _text(x, mark) for x, blank in cells], dtype=object)
    return column


def _text(cell: object, mark: str) -> str:
    """A stored number is written with the decimal mark that the text will be read by."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        return f"{cell:.0f}"
    if isinstance(cell, float | Decimal):
        return str(cell).replace(".", mark)
    # `str` refuses a very long integer, and DuckDB half of a surrogate pair.
    text = str(Decimal(cell) if type(cell) is int else cell)
    return text if text.isascii() else text.encode(errors="replace").decode()


def typed_source(
    engine: duckdb.DuckDBPyConnection, table: str, name: str, header: list[str] | None = None
) -> Source:
    """A table whose columns have types. `header` gives them other names than their own."""
    schema = [row[:2] for row in engine.execute(f"DESCRIBE SELECT * FROM {table}").fetchall()]
    cells = [DUCKDB.cell(identifier(x), floating=kind in ("FLOAT", "DOUBLE")) for x, kind in schema]
    return Source(
        name,
        header or checked_header([column for column, _ in schema], name),
        select_cells(cells, table),
        DUCKDB,
        runner(engine, lambda _: InputError(f"{name} cannot be read to its end. Write it again.")),
        typed=frozenset(i for i, (_, kind) in enumerate(schema) if _TYPED.fullmatch(kind)),
        place=lambda row: f"row {row:,}",
    )


def write_table(
    table: pd.DataFrame | Iterable[pd.DataFrame], path: Path, suffix: str, scratch: Path
) -> None:
    """Write a table, or raise OSError. Chunks wait in `scratch`, so that memory is bounded."""
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        try:
            if isinstance(table, pd.DataFrame):
                relation = _relation(connection, table, suffix)
            else:
                parts = []
                for number, chunk in enumerate(table):
                    parts.append(str(scratch.absolute() / f"{number}.parquet"))
                    _relation(connection, chunk, suffix).write_parquet(parts[-1])
                connection.execute("SET threads = 1")
                relation = connection.read_parquet(parts, hive_partitioning=False)
            if suffix == ".csv":
                relation.write_csv(str(path.absolute()), header=True, use_tmp_file=False)
            else:
                relation.write_parquet(str(path.absolute()), use_tmp_file=False)
        except duckdb.IOException:
            raise OSError("the disk is full or has failed") from None


def _relation(
    connection: duckdb.DuckDBPyConnection, table: pd.DataFrame, suffix: str
) -> duckdb.DuckDBPyRelation:
    dates = table.select_dtypes("datetime").columns
    if suffix == ".csv":
        words = table.select_dtypes(exclude=["number", "datetime", "bool"]).columns
        table = pd.DataFrame({x: y.map(as_text) if x in words else y for x, y in table.items()})
    columns = [
        duckdb.SQLExpression(f"#{place}{'::DATE' if name in dates else ''}").alias(
            as_text(name) if suffix == ".csv" else name
        )
        for place, name in enumerate(table.columns, 1)
    ]
    return connection.from_df(table).select(*columns)
