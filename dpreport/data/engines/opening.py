"""The engine that a config names, in which its tables are opened side by side."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import pandas as pd

from dpreport.config import Config
from dpreport.config.tables import OWN_KEYS
from dpreport.config.text import toml_key
from dpreport.data.engines.source import Source, checked_header
from dpreport.errors import InputError, missing_extra

_OWN_KEY = re.compile(rf"\bdata\.({'|'.join(OWN_KEYS)})\b")


@dataclass(frozen=True)
class Engine:
    """An open engine. It is `local` if it reads files, and else it is a database."""

    config: Config
    local: bool
    # From a config to the table that its `[data]` names, or to a frame in its place.
    open: Callable[[Config, pd.DataFrame | None], Source]

    def linked(self, name: str) -> Source:
        """The table of `[tables.<name>]`, with its columns renamed. Its errors name that table."""
        config, own = self.config, self.config.tables[name]
        if self.local != (own.path is not None):
            wanted = "a file, so give `path`" if self.local else "in a database, so give `table`"
            raise InputError(
                f"{config.at('tables', name, 'table' if self.local else 'path')}: tables are "
                f"joined where they lie. The main one is {wanted} here too."
            )
        with self._naming(name):
            source = self.open(config.replace(data=own.located(config.data), tables={}), None)

        def run(sql: str) -> Iterator[pd.DataFrame]:
            with self._naming(name):
                yield from source.run(sql)

        def store(sql: str) -> str:
            with self._naming(name):
                return source.store(sql)

        header, where = list(source.header), config.at("tables", name, "rename")
        for old, new in own.rename.items():
            header[source.column(old, where)] = new
        header = checked_header(header, where) if own.rename else header
        return replace(source, header=header, run=run, store=store)

    @contextmanager
    def _naming(self, name: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            message = _OWN_KEY.sub(lambda x: f"tables.{toml_key(name)}.{x[1]}", str(error))
            raise InputError(f"{self.config.at('tables', name)}: {message}") from None


@contextmanager
def open_engine(config: Config, *, local: bool = False) -> Iterator[Engine]:
    """The engine of the table that `[data]` names, or with `local` the one for a DataFrame."""
    data = config.data
    # Each engine is imported on first use: two are optional, and all are slow to load.
    if local or data.path:
        from dpreport.data.engines.local import open_local

        with open_local(data) as opened:
            yield Engine(config, True, opened)
        return
    if not data.url:
        raise InputError('No table is named. Set data.path, such as path = "table.csv".')
    extra = "spark" if data.url.startswith("spark:") else "postgres"
    try:
        if extra == "spark":
            from dpreport.data.engines.spark import open_spark as open_remote
        else:
            from dpreport.data.engines.postgres import open_postgres as open_remote
    except ImportError:
        raise missing_extra("This data.url", extra) from None
    with open_remote(data) as by_name:
        yield Engine(config, False, lambda own, _: by_name(str(own.data.table)))
