"""The periods in which a table has rows. This speaks to the steward alone."""

from dataclasses import replace
from datetime import timedelta

import pandas as pd

from dpreport.config import Config
from dpreport.config.attribute import EPOCH
from dpreport.config.periods import CalendarPeriod, check_dated, period_of
from dpreport.data.declared.table import DeclaredTable
from dpreport.data.selection import open_source, open_table
from dpreport.errors import InputError


def periods_with_rows(config: Config, frame: pd.DataFrame | None = None) -> list[CalendarPeriod]:
    """The periods of `data.period` that hold any row, oldest first. It refuses to find none."""
    assert config.data.period
    column, every = config.data.period.of, config.data.period.every
    at, settings = config.at("data", "period"), config.attribute(column)
    with open_source(config, frame) as source:
        if source.find(column) is None:
            raise InputError(source.lacks(column, at))
    check_dated(config)
    data = config.data.model_copy(update={"where": None, "drop_incomplete": False})
    dated = config.attributes | {column: settings.model_copy(update={"type": "date"})}
    plain = Config().model_copy(update={"data": data, "attributes": dated, "tables": config.tables})
    with open_table(plain, frame) as table:
        days = DeclaredTable(replace(table, capped=False)).labels([column])[column]
    found = (EPOCH + timedelta(float(x)) for x in days if x is not None)
    if periods := {CalendarPeriod.holding(x, every) for x in found if 1000 < x.year < 3000}:
        return sorted(periods)
    raise InputError(f'{at}: no cell of "{column}" reads as a date. Set its `date_format`.')


def check_rows(config: Config, frame: pd.DataFrame | None = None) -> None:
    """Refuse a release of a period in which the table has no row."""
    if (period := period_of(config)) and period not in (held := periods_with_rows(config, frame)):
        raise InputError(
            f"{config.at('data', 'period')}: the table has no row in {period.name}. Its rows run "
            f"from {held[0].name} to {held[-1].name}. Nothing was spent."
        )
