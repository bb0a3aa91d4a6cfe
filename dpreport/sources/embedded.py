"""Running SQL in DuckDB."""

import glob
from collections.abc import Callable, Iterator
from pathlib import Path

import duckdb
import pandas as pd

from dpreport.errors import InputError
from dpreport.sources.source import Dialect, chunk_rows

DUCKDB = Dialect(
    text="VARCHAR",
    double="DOUBLE",
    text_from_hex="decode(from_hex('{}'))",
    integer_from_hex="CAST('0x' || {} AS BIGINT)",
    matches="regexp_matches({}, '{}')",
)
_VECTOR_ROWS = 2048


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def file_literal(path: Path) -> str:
    """DuckDB takes every path as a pattern, in which data[1].csv would mean data1.csv."""
    return quoted(glob.escape(str(path.absolute())))


def runner(
    engine: duckdb.DuckDBPyConnection, explain: Callable[[str], str]
) -> Callable[[str], Iterator[pd.DataFrame]]:
    """DuckDB's own messages quote the row at fault, so `explain` words a new one from each."""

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
            raise InputError(explain(str(error))) from None

    return run
