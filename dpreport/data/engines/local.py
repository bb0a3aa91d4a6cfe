"""Files and DataFrames, through an embedded DuckDB."""

import os
import re
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd

from dpreport.config import Config
from dpreport.config.codebook.labelled import is_package
from dpreport.config.data import Data
from dpreport.data.engines.delimited import delimited_source
from dpreport.data.engines.embedded import file_literal, frame_source, typed_source
from dpreport.data.engines.labelled import package_source
from dpreport.data.engines.source import Source
from dpreport.data.engines.workbook import sheet_source
from dpreport.errors import InputError

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")

_SETTINGS = {
    "threads": min(os.cpu_count() or 1, 4),
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    # DuckDB takes any CSV for a few dozen rows, so would hash all of it to join a small table.
    # Each of our joins has its smaller side on the right.
    "disabled_optimizers": "join_order,build_side_probe_side",
    "python_enable_replacements": False,
}
_DESCRIPTOR = re.compile(rb'"(resources|fields)"\s*:\s*\[|^(resources|fields):', re.MULTILINE)


@contextmanager
def open_local(data: Data) -> Iterator[Callable[[Config, pd.DataFrame | None], Source]]:
    """An engine, as a function that opens a config's file in it, or a frame in its place."""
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
        tables = count()

        def opened(config: Config, frame: pd.DataFrame | None) -> Source:
            if frame is not None:
                source = frame_source(
                    engine, frame, "the DataFrame", data.decimal or ".", data.timezone
                )
            else:
                source = _file_source(engine, config, Path(tempfile.mkdtemp(dir=scratch)))

            @cache
            def store(query: str) -> str:
                name = f"stored{next(tables)}"
                list(source.run(f"CREATE TEMPORARY TABLE {name} AS {query}"))
                return f"SELECT * FROM {name}"

            return replace(source, store=store)

        yield opened


def _file_source(engine: duckdb.DuckDBPyConnection, config: Config, scratch: Path) -> Source:
    data, path = config.data, Path(str(config.data.path))
    # Unlike `Path.is_file`, these answer for a name that is too long or out of reach.
    if os.path.isdir(path):  # noqa: PTH112
        raise InputError(f"{path} is a folder; name one file.")
    if not os.path.isfile(path):  # noqa: PTH113
        if re.search(r"(postgres(ql)?|spark):[/\\]", str(path)):
            # Not quoted, since it may hold a password.
            raise InputError("A database goes in a config, as data.url and data.table.")
        raise InputError(
            f"{path}: no such file. A path in a config starts from the config's folder."
        )
    suffix = path.suffix.lower()
    if data.sheet and suffix not in WORKBOOKS:
        raise InputError(f"data.sheet is for a workbook, and {path} is not one. Remove it.")
    if suffix in PARQUET:
        table = f"read_parquet({file_literal(path)}, hive_partitioning = false)"
        try:
            return typed_source(engine, table, str(path))
        except duckdb.Error:
            raise InputError(f"{path} cannot be read as Parquet. Write it again.") from None
    if is_package(path):
        return package_source(engine, config, path)
    if suffix in WORKBOOKS:
        return sheet_source(engine, data, path)
    _refuse_descriptor(path)
    return delimited_source(engine, data, path, scratch)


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
