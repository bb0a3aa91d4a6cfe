"""Opening a source as the table that the config means, with `data.where` as SQL."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pandas as pd

from dpreport.config import Config
from dpreport.config.tables import read_public
from dpreport.data.cells import declared_format
from dpreport.data.deriving import day_cell, derived
from dpreport.data.engines.opening import open_engine
from dpreport.data.engines.source import Source, header_error
from dpreport.data.linking import joined, public_tables
from dpreport.data.sql.table import Table
from dpreport.schema.conditions import Condition, conditions

read_public.register(Config, public_tables)


@contextmanager
def open_source(config: Config, frame: pd.DataFrame | None = None) -> Iterator[Source]:
    """The table that `[data]` names, or `frame` in its place, with joined and derived columns."""
    with open_engine(config, local=frame is not None) as engine:
        main, linked = engine.open(config, frame), [*map(engine.linked, config.tables)]
        whole = joined(main, linked, config)
        wide = derived(whole, config)
        yield main if wide is main else replace(wide, parts=(main, *linked), joined=whole)


@contextmanager
def open_table(
    config: Config, frame: pd.DataFrame | None = None, name: str | None = None
) -> Iterator[Table]:
    """The config's table, or `frame` in its place. Messages call it by `name`, if one is given."""
    with open_source(config, frame) as source:
        yield _checked(replace(source, name=name or source.name), config)


def _checked(source: Source, config: Config) -> Table:
    """The table under a config. One that names what the header lacks is refused at once."""
    data = config.data
    named: list[tuple[str, tuple[str, ...]]]
    named = [(x, ("attributes", x)) for x in config.attributes if config.includes(x)]
    named += [(x, ("data", "columns")) for x in data.columns or ()]
    named += [(x, ("data", "where", x)) for x in data.where or ()]
    named += [(x, ("data", "person")) for x in [data.person] if x is not None]
    for name, statistic in config.statistics.items():
        named += [(x, ("statistics", name, key)) for key, x in statistic.columns]
    if lacking := [(name, keys) for name, keys in named if source.find(name) is None]:
        name, keys = lacking[0]
        titled = (source.quoted or source.ragged) and len(lacking) == len(named)
        raise header_error(source.lacks(name, config.at(*keys)), titled=titled)
    table = Table(source, config)
    tests = (_test(table, x) for x in conditions(config, data.where, "data", "where"))
    return replace(table, tests=tuple(tests))


def _test(table: Table, condition: Condition) -> str:
    """A condition as SQL. The engine judges plain numbers, and is given a list of other texts.

    Either way a cell's own text decides, read as a release reads it.
    """
    column, dialect = table.source.column(condition.column, "data.where"), table.source.dialect
    form = replace(declared_format(table, column), type=condition.type)
    cell, plain, within = f"c{column}", "1 = 0", "1 = 0"
    if form.type == "date":
        cell, form = day_cell(table, column, form)
    elif form.type != "category":
        plain = table.is_plain(column, form.decimal, whole=form.type == "integer")
        number = dialect.as_number(cell, form.decimal)
        ends = (map(dialect.number, x) for x in condition.spans)
        within = " OR ".join(f"{number} BETWEEN {low} AND {high}" for low, high in ends) or within
    passing: list[str] = []
    others = f"SELECT DISTINCT {cell} AS v FROM ({table.source.relation}) s WHERE NOT ({plain})"
    for chunk in table.source.run(others):
        passing += chunk["v"][condition.holds(np.asarray(form.parse(chunk["v"])))].tolist()
    listed = f"{cell} IN ({dialect.literals(passing)})" if passing else "1 = 0"
    return f"CASE WHEN {plain} THEN {within} ELSE {listed} END"
