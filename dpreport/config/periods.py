"""Periods of the calendar: the rows that a release is of, and the spends that a limit holds."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Self

import pandas as pd

from dpreport.config.fields import ANY, PERIODS, Period, column_key
from dpreport.config.root import Config
from dpreport.errors import InputError
from dpreport.privacy.accountant import Accountant, Total
from dpreport.privacy.spend import Spend, counted, total_of

# Each period as pandas names it, and the most days that it has, from the shortest up.
FREQUENCIES = {"day": "D", "week": "W-SUN", "month": "M", "quarter": "Q", "year": "Y"}
MOST_DAYS: dict[Period, int] = {"day": 1, "week": 7, "month": 31, "quarter": 92, "year": 366}
_NAME = re.compile(r"([12]\d{3})(?:-Q([1-4])|-W(\d\d)|-(\d\d)(?:-(\d\d))?)?", re.ASCII)
_MONTHS = {"year": 12, "quarter": 3, "month": 1}


def period_name(every: Period, day: date) -> str:
    """The name of the period that holds a day, such as 2026-Q1 or 2026-W09."""
    if every == "week":
        return "{:04}-W{:02}".format(*day.isocalendar())
    if every == "quarter":
        return f"{day.year:04}-Q{(day.month + 2) // 3}"
    return day.isoformat()[: {"year": 4, "month": 7, "day": 10}[every]]


@dataclass(frozen=True, order=True)
class CalendarPeriod:
    """A year, a quarter, a month, an ISO week or a day, from its `first` day to its `last`.

    >>> week = CalendarPeriod.named("2026-W01")
    >>> str(week.first), [x.name for x in week.overlapping("year")]
    ('2025-12-29', ['2025', '2026'])
    """

    first: date
    last: date
    every: Period

    @classmethod
    def holding(cls, day: date, every: Period) -> Self:
        found = pd.Period(day, FREQUENCIES[every])
        ends = found.asfreq("D", how="S"), found.asfreq("D", how="E")
        first, last = (date(x.year, x.month, x.day) for x in ends)
        return cls(first, last, every)

    @classmethod
    def named(cls, name: str) -> Self | None:
        """The period that has exactly this name, if any has."""
        if not (parts := _NAME.fullmatch(name)):
            return None
        year, quarter, week, month, day = (int(x or 0) for x in parts.groups())
        with suppress(ValueError):
            if week:
                return cls.holding(date.fromisocalendar(year, week, 1), "week")
            every: Period = "day" if day else "month" if month else "quarter" if quarter else "year"
            found = cls.holding(date(year, month or 3 * quarter or 1, day or 1), every)
            return found if found.name == name else None
        return None

    @property
    def name(self) -> str:
        return period_name(self.every, self.first)

    def shifted(self, *, back: bool = False) -> Self:
        """The next period, or the one before."""
        day = self.first - timedelta(1) if back else self.last + timedelta(1)
        return self.holding(day, self.every)

    def overlapping(self, every: Period) -> list[Self]:
        """The periods of another length that hold any of its days."""
        found = [self.holding(self.first, every)]
        while found[-1].last < self.last:
            found.append(found[-1].shifted())
        return found


def releases_per(every: Period, per: Period) -> int:
    """The most releases that can bear on one span. A week may reach into it from either side.

    >>> [releases_per(x, "year") for x in PERIODS]
    [1, 4, 12, 54, 366]
    """
    if every in _MONTHS:
        return _MONTHS[per] // _MONTHS[every]
    if every == "week" != per:
        return math.ceil((MOST_DAYS[per] - 1) / 7) + 1
    return MOST_DAYS[per] // MOST_DAYS[every]


def check_per(config: Config) -> None:
    per, period = config.policy.per, config.data.period
    if per and not (period and PERIODS.index(period.every) >= PERIODS.index(per)):
        raise InputError(
            f"{config.at('policy', 'per')}: a limit for each {per} needs releases of a {per} or "
            f'less. Under [data], write period = {{ of = "DATE COLUMN", every = "{per}" }}.'
        )


def check_dated(config: Config) -> None:
    """Refuse a `data.period` whose column is declared as something else than a date."""
    column = config.data.period.of if config.data.period else ""
    if (kind := config.attribute(column).declared_type) not in (None, "date"):
        at = config.at("data", "period")
        raise InputError(f'{at}: "{column}" is declared as {kind}, not as a date.')


def for_release(config: Config, name: str) -> Config:
    """The config of one release. Under `data.period`, it selects that period's rows alone."""
    if not (settings := config.data.period):
        return config
    check_dated(config)
    period, at = CalendarPeriod.named(name), config.at("data", "period")
    if not period or period.every != settings.every:
        meant = CalendarPeriod.named(name.upper())
        if not meant or meant.every != settings.every:
            meant = CalendarPeriod.holding(date.today(), settings.every).shifted(back=True)
        raise InputError(
            f'{at}: each release is named for its {settings.every}, as in "{meant.name}", and '
            f'"{name}" is no {settings.every}. Nothing was spent.'
        )
    where = config.data.where or {}
    if column_key(settings.of) in map(column_key, where):
        raise InputError(f'{at}: it selects by "{settings.of}", so take that out of data.where.')
    where = {**where, settings.of: [period.first, period.last]}
    return config.model_copy(update={"data": config.data.model_copy(update={"where": where})})


def period_of(config: Config) -> CalendarPeriod | None:
    """The period to which a config holds its rows, if it does."""
    settings = config.data.period
    days = (config.data.where or {}).get(settings.of) if settings else None
    if not (settings and days and isinstance(days[0], date)):
        return None
    period = CalendarPeriod.holding(days[0], settings.every)
    return period if days == [period.first, period.last] else None


def dating(config: Config) -> str | None:
    """The column of `data.period`, with any setting that could put a row in another day."""
    if not (period := config.data.period):
        return None
    own = config.attribute(period.of)
    # A column that takes any format still reads a doubtful date by the table's.
    shared = config.data.date_format if own.date_format in (None, ANY) else None
    settings = (config.data.timezone, own.date_format, shared, own.formula)
    return " | ".join([period.of, *filter(None, settings)])


def check_over(config: Config) -> None:
    """Refuse to fix a release of a period that can still gain rows."""
    if (period := period_of(config)) and period.last >= date.today():
        raise InputError(
            f"{period.name} is not over, and a release never changes. Nothing was spent. Make it "
            f"on {period.shifted().first} or later."
        )


def by_span(
    spends: Sequence[Spend],
    per: Period | None,
    dated: str | None,
    of: CalendarPeriod | None = None,
) -> dict[str | None, list[Spend]]:
    """The spends that bear on each span of `per`: those that `of` overlaps, or all that have any.

    A spend bears on a span unless its rows, by this same `dating`, lie wholly outside it. So
    one that was made of all rows bears on every span, and None stands for those with no other.
    """
    if not (per and dated):
        return {None: list(spends)}

    def spans(spend: Spend) -> list[CalendarPeriod]:
        (old, *how), (new, *now) = ((x or "").split(" | ") for x in (spend.period_of, dated))
        same = column_key(old) == column_key(new) and how == now
        period = CalendarPeriod.named(spend.release) if same else None
        return period.overlapping(per) if period else []

    own = [(x, spans(x)) for x in spends]
    wanted = of.overlapping(per) if of else sorted({y for _, x in own for y in x})
    found: dict[str | None, list[Spend]] = {
        span.name: [x for x, its in own if span in its or not its] for span in wanted
    }
    return found or {None: list(spends)}


def worst_span(
    accounts: Mapping[str | None, Sequence[Spend]], population: str | None, accountant: Accountant
) -> list[Spend]:
    """The spends of the span that fares worst, whose total is the one to hold to the limit."""
    each = (counted(x, population, accountant) for x in accounts.values())
    return max(each, key=lambda own: accountant.gravity(x.cost for x in own))


def overall(spends: Sequence[Spend], population: str | None, accountant: Accountant) -> Total:
    """A person's total over all periods, which no limit holds. It has the least δ that will do."""
    own = counted(spends, population, accountant)
    total = total_of(own, accountant)
    if not accountant.delta or "delta" not in accountant.broken(total):
        return total
    # Each span's thresholds had a δ of their own, and Gaussian noise needs one more beside them.
    thresholds = total_of((x for x in own if x.cost.kind == "approximate"), accountant).delta
    return total_of(own, accountant.replace(delta=thresholds + accountant.delta))
