"""A table or view in PostgreSQL. The server does the counting."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import count

import pandas as pd
import psycopg
from psycopg.conninfo import conninfo_to_dict

from dpreport.config.data import Data
from dpreport.data.engines.source import (
    Dialect,
    Source,
    checked_header,
    chunk_rows,
    identifier,
    select_cells,
)
from dpreport.errors import InputError

POSTGRES = Dialect(
    text="TEXT",
    double="DOUBLE PRECISION",
    text_from_hex="CONVERT_FROM(DECODE('{}', 'hex'), 'UTF8')",
    integer_from_hex="CAST(CAST('x' || LPAD({}, 16, '0') AS BIT(64)) AS BIGINT)",
    matches="{} ~ '{}'",
    local_time="TO_CHAR(CAST({0} AS TIMESTAMPTZ) AT TIME ZONE {1}, 'YYYY-MM-DD HH24:MI:00')",
    lower='LOWER({} COLLATE "und-x-icu")',
    md5="""(MD5(CONVERT_TO({}, 'UTF8')) COLLATE "C")""",
    # A `real` would be written 1.2345675e+06, where the other engines write it out.
    fraction="CAST(CAST(CAST({0} AS TEXT) AS FLOAT8) AS TEXT)",
    fence=" OFFSET 0",
    nul=False,
)

# The URL may override these. Without them, a server that vanishes is awaited for hours.
_PATIENCE = {"connect_timeout": 10, "keepalives_idle": 30, "keepalives_interval": 10}
# How cells turn into text must not depend on the server's settings. The planner knows nothing of
# such text, so it would take a joined table for a few rows, and scan it for each of the other's.
_SESSION = (
    "SET LOCAL DateStyle = ISO; SET LOCAL TimeZone = UTC; SET LOCAL extra_float_digits = 1; "
    "SET LOCAL cursor_tuple_fraction = 1; SET LOCAL enable_nestloop = off"
)
_FLOATS = ("float4", "float8")
_TYPED = (*_FLOATS, "int2", "int4", "int8", "numeric", "date", "timestamp", "timestamptz")


@contextmanager
def open_postgres(data: Data) -> Iterator[Callable[[str], Source]]:
    """A connection, as a function that opens a table by its name."""
    with closing(_connect(str(data.url))) as connection:
        if data.person and connection.info.parameter_status("server_encoding") != "UTF8":
            raise InputError(
                "data.person needs a PostgreSQL database in UTF8, to match ids as other engines "
                "do. Copy the table to one, or to a file."
            )
        # One transaction, so that every query sees the same rows while others write.
        connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        connection.read_only = True
        yield partial(_source, connection, count())


def _source(connection: psycopg.Connection, cursors: Iterator[int], table: str) -> Source:
    name = f'the PostgreSQL table "{table}"'
    with _explained(name):
        connection.execute(_SESSION)
        target = _resolve(connection, table)
        columns = connection.execute(f"SELECT * FROM {target} LIMIT 0".encode()).description
    kinds = [(x.name, x.type_display.split("(")[0]) for x in columns or ()]
    cells = [POSTGRES.cell(identifier(x), floating=kind in _FLOATS) for x, kind in kinds]
    # Under a column's own collation Cote may equal Côte, and one row would respell others.
    cells = [f'{cell} COLLATE "C"' for cell in cells]

    def run(sql: str) -> Iterator[pd.DataFrame]:
        # A named cursor leaves the result on the server until it is asked for.
        with _explained(name), connection.cursor(f"dpreport_{next(cursors)}") as cursor:
            cursor.execute(sql.encode())
            names = [x.name for x in cursor.description or ()]
            while rows := cursor.fetchmany(chunk_rows(len(names))):
                yield pd.DataFrame(rows, columns=names)

    return Source(
        name,
        checked_header([column for column, _ in kinds], name),
        select_cells(cells, target),
        POSTGRES,
        run,
        typed=frozenset(i for i, (_, kind) in enumerate(kinds) if kind in _TYPED),
    )


def _connect(url: str) -> psycopg.Connection:
    try:
        settings = {**_PATIENCE, **conninfo_to_dict(url), "client_encoding": "utf8"}
    except (psycopg.Error, UnicodeError):
        raise InputError("data.url must look like postgresql://USER@HOST:5432/DATABASE.") from None
    try:
        return psycopg.connect(**settings)  # type: ignore[arg-type]
    except psycopg.Error as error:
        reason = str(error).splitlines()[0].rpartition("failed: ")[2].strip(" .")
        raise InputError(
            f"PostgreSQL at data.url gave no connection: {reason}. Check the address, that the "
            "server is up, and the password in the environment variable PGPASSWORD."
        ) from None


def _resolve(connection: psycopg.Connection, table: str) -> str:
    """The server parses the name as it would in SQL, and gives it back safely quoted."""
    found = connection.execute("SELECT CAST(to_regclass(%s) AS TEXT)", [table]).fetchone()
    if not found or not found[0]:
        raise InputError(
            f'data.table: PostgreSQL has no table "{table}". Write it as in SQL: schema.table, '
            "with double quotes around a name that has capitals or spaces."
        )
    return str(found[0])


@contextmanager
def _explained(name: str) -> Iterator[None]:
    """The server's own message may quote a cell, so only the kind of failure is passed on."""
    try:
        yield
    except psycopg.Error as error:
        if not error.sqlstate or error.sqlstate.startswith(("08", "57P")):
            raise InputError(
                f"The connection was lost while reading {name}. Try again once the server is up."
            ) from None
        raise InputError(
            f"The server refused to read {name}: {type(error).__name__} (SQLSTATE "
            f"{error.sqlstate}). Check data.table and this user's rights; its log has the details."
        ) from None
