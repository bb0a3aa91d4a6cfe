"""A table out, as CSV or Parquet. It lives here because DuckDB does the writing."""

from pathlib import Path

import duckdb
import pandas as pd

from dpreport.spreadsheet import as_text

SUFFIXES = (".csv", ".parquet")


def write_table(table: pd.DataFrame, path: Path, suffix: str) -> None:
    """Raises OSError if the file cannot be written."""
    dates = table.select_dtypes("datetime").columns
    if suffix == ".csv":
        words = table.select_dtypes(exclude=["number", "datetime"]).columns
        table = pd.DataFrame({x: y.map(as_text) if x in words else y for x, y in table.items()})
    columns = [
        duckdb.SQLExpression(f"#{place}{'::DATE' if name in dates else ''}").alias(
            as_text(name) if suffix == ".csv" else name
        )
        for place, name in enumerate(table.columns, 1)
    ]
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        relation = connection.from_df(table).select(*columns)
        try:
            if suffix == ".csv":
                relation.write_csv(str(path.absolute()), header=True, use_tmp_file=False)
            else:
                relation.write_parquet(str(path.absolute()), use_tmp_file=False)
        except duckdb.IOException:
            raise OSError("the disk is full or has failed") from None
