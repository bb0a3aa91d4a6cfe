"""Running SQL in DuckDB, and writing a table with it as CSV or Parquet."""

import glob
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import duckdb
import pandas as pd

from dpreport.data.engines.source import Dialect, chunk_rows
from dpreport.errors import InputError
from dpreport.spreadsheet import as_text

DUCKDB = Dialect(
    text="VARCHAR",
    double="DOUBLE",
    text_from_hex="decode(from_hex('{}'))",
    integer_from_hex="CAST('0x' || {} AS BIGINT)",
    matches="regexp_matches({}, '{}')",
)
_VECTOR_ROWS = 2048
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
