"""A table on a Spark cluster. The executors do the counting."""

import logging
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from hashlib import sha256
from itertools import islice
from urllib.parse import urlsplit

import pandas as pd
from py4j.protocol import Py4JError
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import SparkSession

from dpreport.config.data import Data
from dpreport.data.engines.source import Dialect, Source, checked_header, chunk_rows, select_cells
from dpreport.errors import InputError

SPARK = Dialect(
    text="STRING",
    double="DOUBLE",
    text_from_hex="CAST(X'{}' AS STRING)",
    integer_from_hex="CAST(CONV({}, 16, 10) AS BIGINT)",
    matches="{} RLIKE '{}'",
    local_time=(
        "CAST(CONVERT_TIMEZONE('UTC', {1}, TIMESTAMPADD(MICROSECOND, "
        "UNIX_MICROS(CAST({0} AS TIMESTAMP)), TIMESTAMP_NTZ '1970-01-01')) AS STRING)"
    ),
    days="UNIX_DATE(CAST({} AS DATE))",
    summand="CAST({} AS DECIMAL(28, 0))",
    # Java writes 0.0005 as 5.0E-4, and 1e-05 as 1.0E-5.
    fraction=(
        "CASE WHEN ABS({0}) >= 1e-4 AND ABS({0}) < 1e15 THEN TRIM(TRAILING '0' FROM "
        "CAST(CAST(CAST({0} AS STRING) AS DECIMAL(38, 22)) AS STRING)) "
        "ELSE REGEXP_REPLACE(REPLACE(LOWER(CAST({0} AS STRING)), '.0e', 'e'), "
        "'e-([0-9])$', 'e-0$1') END"
    ),
)
# As the other engines write an instant, whatever time zone the caller's session has.
_IN_UTC = (
    "CAST(TIMESTAMPADD(MICROSECOND, UNIX_MICROS({}), TIMESTAMP_NTZ '1970-01-01') AS STRING) "
    "|| '+00'"
)

# Spark's log would quote cells. The rest of a session's settings come from SPARK_CONF_DIR.
_SETTINGS = {
    "spark.log.level": "OFF",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.session.timeZone": "UTC",
}
_FLOATS = ("float", "double")
_TYPED = (*_FLOATS, "byte", "short", "integer", "long", "decimal", "date", "timestamp")
_FAILURES = (Py4JError, PySparkException, OSError, EOFError)
_LOST = "Check that the cluster is up and that its workers can read the table, then try again."


@contextmanager
def open_spark(data: Data) -> Iterator[Callable[[str], Source]]:
    """A session, as a function that opens a table by its name."""
    with _session(url := str(data.url)) as spark, _watched(spark, url):
        yield partial(_source, spark)


def _source(spark: SparkSession, table: str) -> Source:
    name, view = f'the Spark table "{table}"', f"dpreport_{sha256(table.encode()).hexdigest()[:16]}"
    try:
        rows = spark.table(table)
        fields = rows.schema.fields
        header = checked_header([field.name for field in fields], name)
        # Renamed, so that no name of the user's meets Spark's ${…} substitution.
        rows.toDF(*(f"f{i}" for i in range(len(fields)))).createOrReplaceTempView(view)
    except AnalysisException as error:
        if "TYPE" in (error.getCondition() or ""):
            raise InputError(
                f"A column of {name} has a type that Spark cannot read, such as a UUID or a "
                "time of day. Store it as text."
            ) from None
        raise InputError(
            f'data.table: Spark cannot find "{table}". Name a table in its catalogue, or '
            "files that every worker can read, as in parquet.`/data/visits`."
        ) from None
    except _FAILURES:
        raise InputError(f"Spark could not open {name}. {_LOST}") from None

    def run(sql: str) -> Iterator[pd.DataFrame]:
        try:
            result = spark.sql(sql)
            found = result.toLocalIterator()
            while chunk := list(islice(found, chunk_rows(len(result.columns)))):
                yield pd.DataFrame(chunk, columns=result.columns)
        except _FAILURES:
            raise InputError(f"Spark stopped while reading {name}. {_LOST}") from None

    kinds = [field.dataType.typeName() for field in fields]
    cells = [_cell(f"f{i}", kind) for i, kind in enumerate(kinds)]
    typed = frozenset(i for i, kind in enumerate(kinds) if kind.startswith(_TYPED))
    return Source(name, header, select_cells(cells, view), SPARK, run, typed)


def _cell(column: str, kind: str) -> str:
    column = _IN_UTC.format(column) if kind == "timestamp" else column
    return SPARK.cell(column, floating=kind in _FLOATS)


@contextmanager
def _session(url: str) -> Iterator[SparkSession]:
    """A session that the caller has open already is used as it is, and left open."""
    if active := SparkSession.getActiveSession():
        if active.sparkContext.master != url:
            raise InputError("A Spark session is open on another master than data.url. Stop it.")
        yield active
        return
    if not _answers(url):
        raise InputError("No Spark master answers at data.url. Check the address and the cluster.")
    logging.getLogger("SQLQueryContextLogger").disabled = True
    try:
        spark = SparkSession.builder.master(url).appName("dpreport").config(map=_SETTINGS)
        session = spark.getOrCreate()
    except _FAILURES:
        raise InputError(
            "Spark did not start. It needs Java 17 or later, and pyspark of the cluster's version."
        ) from None
    try:
        yield session
    finally:
        with suppress(*_FAILURES):
            session.stop()


def _answers(url: str) -> bool:
    """Whether the URL's master or a standby answers. Spark itself would retry for a minute."""
    for address in url.removeprefix("spark://").split(","):
        with suppress(OSError, ValueError):
            master = urlsplit(f"//{address}")
            if master.hostname and master.port:
                socket.create_connection((master.hostname, master.port), timeout=5).close()
                return True
    return False


@contextmanager
def _watched(spark: SparkSession, url: str) -> Iterator[None]:
    """Cancel the jobs if the cluster goes, since they would wait for executors for ever."""
    done, driver = threading.Event(), spark.sparkContext._jsc.sc()

    def watch() -> None:
        with suppress(*_FAILURES):
            while not done.wait(2):
                if not driver.getExecutorIds().size() and not _answers(url):
                    driver.cancelAllJobs()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
