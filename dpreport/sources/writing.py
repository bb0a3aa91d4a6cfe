"""A table out, as CSV or Parquet. It lives here because DuckDB does the writing."""

from collections.abc import Iterable
from pathlib import Path

import duckdb
import pandas as pd

from dpreport.spreadsheet import as_text

SUFFIXES = (".csv", ".parquet")


def write_table(
    table: pd.DataFrame | Iterable[pd.DataFrame], path: Path, suffix: str, scratch: Path
) -> None:
    """Chunks wait in the folder `scratch`, so memory is bounded. Raises OSError on a bad disk."""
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
