"""From a source to the table that the config means, with `data.where` as SQL."""

from dataclasses import replace

import numpy as np

from dpreport.config import Config
from dpreport.data.cells import declared_format
from dpreport.data.engines.source import SKIP_HINT, Source
from dpreport.data.sql.counting import day_of
from dpreport.data.sql.table import Table
from dpreport.errors import InputError
from dpreport.schema.conditions import Condition, conditions


def checked_table(source: Source, config: Config) -> Table:
    """A config that names what the header lacks is refused before any row is read."""
    data = config.data
    named: list[tuple[str, tuple[str, ...]]]
    named = [(x, ("attributes", x)) for x in config.attributes if config.includes(x)]
    named += [(x, ("data", "columns")) for x in data.columns or ()]
    named += [(x, ("data", "where", x)) for x in data.where or ()]
    named += [(x, ("data", "person")) for x in [data.person] if x is not None]
    for name, statistic in config.statistics.items():
        named += [(x, ("statistics", name, key)) for key, x in statistic.columns]
    try:
        for name, keys in named:
            if source.find(name) is None:
                source.column(name, config.at(*keys))
    except InputError as error:
        titled = (source.quoted or source.ragged) and all(source.find(x) is None for x, _ in named)
        raise InputError(f"{error}{SKIP_HINT * titled}") from None
    table = Table(source.read_by(config), config)
    tests = (_test(table, x) for x in conditions(config, data.where, "data", "where"))
    return replace(table, tests=tuple(tests))


def _test(table: Table, condition: Condition) -> str:
    """The engine judges plain numbers. Any other text is judged here, once, and listed for it.

    Either way a cell's own text decides, read as a release reads it.
    """
    column, dialect = table.source.column(condition.column, "data.where"), table.source.dialect
    form = replace(declared_format(table, column), type=condition.type)
    cell, plain, within = f"c{column}", "1 = 0", "1 = 0"
    if form.type == "date":
        # A format may put the time first, and then it cannot be cut off.
        if not form.date_format or "%y" in str(form.by_day.date_format).lower():
            cell, form = day_of(column), form.by_day
    elif form.type != "category":
        fraction = "0*" if form.type == "integer" else "[0-9]{0,30}"
        pattern = f"^-?[0-9]{{1,15}}([{form.decimal}]{fraction})?$"
        plain = f"{dialect.matches.format(cell, pattern)} AND NOT {table.is_missing(column)}"
        number = f"CAST(REPLACE({cell}, ',', '.') AS {dialect.double})"
        ends = [[f"CAST('{x!r}' AS {dialect.double})" for x in span] for span in condition.spans]
        within = " OR ".join(f"{number} BETWEEN {low} AND {high}" for low, high in ends) or within
    passing: list[str] = []
    others = f"SELECT DISTINCT {cell} AS v FROM ({table.source.relation}) s WHERE NOT ({plain})"
    for chunk in table.source.run(others):
        passing += chunk["v"][condition.holds(np.asarray(form.parse(chunk["v"])))].tolist()
    listed = f"{cell} IN ({', '.join(map(dialect.literal, passing))})" if passing else "1 = 0"
    return f"CASE WHEN {plain} THEN {within} ELSE {listed} END"
