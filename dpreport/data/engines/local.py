"""Files and DataFrames, through an embedded DuckDB."""

import os
import re
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from decimal import Decimal
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd

from dpreport.config import Config
from dpreport.config.codebook.labelled import is_package
from dpreport.data.engines.delimited import delimited_source
from dpreport.data.engines.embedded import DUCKDB, file_literal, runner
from dpreport.data.engines.labelled import read_rows
from dpreport.data.engines.source import Source, checked_header, identifier, select_cells
from dpreport.data.engines.workbook import read_sheet
from dpreport.errors import InputError

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")

_SETTINGS = {
    "threads": min(os.cpu_count() or 1, 4),
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}
_DESCRIPTOR = re.compile(rb'"(resources|fields)"\s*:\s*\[|^(resources|fields):', re.MULTILINE)
_NATIVE = re.compile(r"u?int\d+|float(32|64)|datetime64\[\w+\]", re.IGNORECASE)
_TYPED = re.compile(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|FLOAT|DOUBLE|DECIMAL.*|DATE|TIMESTAMP.*")


@contextmanager
def open_local(config: Config, frame: pd.DataFrame | None) -> Iterator[Source]:
    data = config.data
    # Past its memory limit DuckDB spills to the scratch folder, which only its owner can read.
    settings: dict[str, Any] = {**_SETTINGS, "memory_limit": f"{data.memory_mb}MB"}
    with (
        tempfile.TemporaryDirectory(prefix="dpreport-") as scratch,
        duckdb.connect(config={**settings, "temp_directory": scratch}) as engine,
    ):
        engine.execute("SET TimeZone = 'UTC'")
        # In Jupyter without ipywidgets DuckDB has no bar to show, and refuses even to turn it off.
        with suppress(duckdb.InvalidInputException):
            engine.execute("SET enable_progress_bar = false")
        if frame is not None:
            source = _frame_source(engine, frame, "the DataFrame", data.decimal or ".")
        else:
            source = _file_source(engine, config, Path(scratch))
        tables = count()

        @cache
        def store(query: str) -> str:
            name = f"stored{next(tables)}"
            list(source.run(f"CREATE TEMPORARY TABLE {name} AS {query}"))
            return f"SELECT * FROM {name}"

        yield replace(source, store=store)


def _file_source(engine: duckdb.DuckDBPyConnection, config: Config, scratch: Path) -> Source:
    data, path = config.data, Path(str(config.data.path))
    # Unlike `Path.is_file`, these answer for a name that is too long or out of reach.
    if os.path.isdir(path):  # noqa: PTH112
        raise InputError(f"{path} is a folder; name one file.")
    if not os.path.isfile(path):  # noqa: PTH113
        raise InputError(_absent(path))
    suffix = path.suffix.lower()
    if data.sheet and suffix not in WORKBOOKS:
        raise InputError(f"data.sheet is for a workbook, and {path} is not one. Remove it.")
    if suffix in PARQUET:
        return _parquet_source(engine, path)
    if is_package(path):
        package = read_rows(data, path)
        source = _frame_source(engine, package.cells(config), str(path), data.decimal or ".")
        return replace(source, labelled=package.labelled)
    if suffix not in WORKBOOKS:
        _refuse_descriptor(path)
        return delimited_source(engine, data, path, scratch)
    sheet = read_sheet(data, path)
    return replace(
        _frame_source(engine, sheet.cells, str(path)),
        typed=sheet.typed,
        place=lambda row: f"row {sheet.lines[row - 1]}",
        notes=sheet.notes,
        ragged=True,
    )


def _refuse_descriptor(path: Path) -> None:
    """A data package or a Table Schema describes a table, and would pass for a ragged one."""
    described, suffix = False, path.suffix.lower()
    with suppress(OSError, zipfile.BadZipFile):
        if suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                described = any(x.endswith("datapackage.json") for x in archive.namelist())
        elif suffix in (".json", ".yaml", ".yml"):
            with path.open("rb") as file:
                described = bool(_DESCRIPTOR.search(file.read(1 << 20)))
    if described:
        raise InputError(
            f"{path} is a data package or a Table Schema, and not a table. Name the table's own "
            "file, such as its CSV, and give the JSON that describes it as data.codebook "
            "(--codebook for `init`)."
        )


def _absent(path: Path) -> str:
    if re.search(r"(postgres(ql)?|spark):[/\\]", str(path)):
        # Not quoted, since it may hold a password.
        return "A database goes in a config, as data.url and data.table."
    return f"{path}: no such file. A path in a config starts from the config's folder."


def _parquet_source(engine: duckdb.DuckDBPyConnection, path: Path) -> Source:
    table = f"read_parquet({file_literal(path)}, hive_partitioning = false)"
    try:
        return _typed_source(engine, table, str(path), None)
    except duckdb.Error:
        raise InputError(f"{path} cannot be read as Parquet. Write it again.") from None


def _frame_source(
    engine: duckdb.DuckDBPyConnection, frame: pd.DataFrame, name: str, mark: str = "."
) -> Source:
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"The table must be a pandas DataFrame, not a {type(frame).__name__}.")
    header = checked_header([_text(x, ".") if isinstance(x, str) else str(x) for x in frame], name)
    plain = {f"c{i}": _plain(frame.iloc[:, i], mark) for i in range(len(header))}
    engine.register("frame", pd.DataFrame(plain, copy=False))
    return _typed_source(engine, "frame", name, header)


def _plain(column: "pd.Series[Any]", mark: str) -> "pd.Series[Any]":
    """A column in a form that DuckDB takes as it is, where it would guess at any other."""
    column = column.reset_index(drop=True)
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        column = column.dt.tz_localize(None)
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


def _typed_source(
    engine: duckdb.DuckDBPyConnection, table: str, name: str, header: list[str] | None
) -> Source:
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
