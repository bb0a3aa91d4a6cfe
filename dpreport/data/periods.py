"""The periods in which a table has rows. This speaks to the steward alone."""

from collections import Counter
from dataclasses import replace
from datetime import date

import pandas as pd

from dpreport.config import Config
from dpreport.config.attribute import as_date
from dpreport.config.periods import CalendarPeriod, check_dated, period_of
from dpreport.data.declared.table import DeclaredTable
from dpreport.data.selection import open_source, open_table
from dpreport.errors import InputError

RowsByDay = dict[CalendarPeriod, Counter[date]]


def rows_by_day(config: Config, frame: pd.DataFrame | None) -> RowsByDay:
    """The rows of each day, for each period of `data.period` that holds any, oldest first."""
    assert config.data.period
    column, every = config.data.period.of, config.data.period.every
    dated = {column: config.attribute(column).model_copy(update={"type": "date"})}
    kept = {"data": config.data, "attributes": config.attributes | dated, "tables": config.tables}
    with open_table(Config().model_copy(update=kept), frame) as table:
        counted = DeclaredTable(replace(table, capped=False)).labels([column])[column]
    found: RowsByDay = {}
    for key, rows in counted.items():
        if key is not None and 1000 < (day := as_date(float(key))).year < 3000:
            found.setdefault(CalendarPeriod.holding(day, every), Counter())[day] += rows
    return {x: found[x] for x in sorted(found)}


def periods_with_rows(config: Config, frame: pd.DataFrame | None = None) -> RowsByDay:
    """The `rows_by_day` of the whole table, under no filter. It refuses to find none."""
    assert config.data.period
    column, at = config.data.period.of, config.at("data", "period")
    with open_source(config, frame) as source:
        if source.find(column) is None:
            raise InputError(source.lacks(column, at))
    check_dated(config)
    data = config.data.model_copy(update={"where": None, "drop_incomplete": False})
    if found := rows_by_day(config.model_copy(update={"data": data}), frame):
        return found
    raise InputError(f'{at}: no cell of "{column}" reads as a date. Set its `date_format`.')


def check_rows(config: Config, frame: pd.DataFrame | None = None) -> None:
    """Refuse a release of a period in which the table has no row."""
    if not (period := period_of(config)):
        return
    if period not in (held := [*periods_with_rows(config, frame)]):
        raise InputError(
            f"{config.at('data', 'period')}: the table has no row in {period.name}. Its rows run "
            f"from {held[0].name} to {held[-1].name}. Nothing was spent."
        )
