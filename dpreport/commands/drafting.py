"""The period that a draft is of. This speaks to the steward alone."""

from collections import Counter
from dataclasses import dataclass
from datetime import date
from typing import Self

import pandas as pd

from dpreport.config import Config, column_key
from dpreport.config.periods import CalendarPeriod
from dpreport.data.periods import periods_with_rows, rows_by_day
from dpreport.notes import Note
from dpreport.results import Report

# A sliver has under this part of the rows of the largest of so many periods before it.
_SLIVER, _BEFORE = 0.1, 12


@dataclass(frozen=True)
class DraftPeriod:
    """The latest `period` that is over and is no sliver, and each later sliver's rows by day."""

    config: Config
    period: CalendarPeriod
    slivers: dict[CalendarPeriod, Counter[date]]

    @classmethod
    def of(cls, config: Config, frame: pd.DataFrame | None) -> Self:
        held = periods_with_rows(config, frame)
        periods = [x for x in held if x.last < date.today()] or [*held][-1:]
        filtered = config.data.where or config.data.drop_incomplete
        days, slivers = rows_by_day(config, frame) if filtered else held, {}
        rows = [days.get(x, Counter()).total() for x in periods]
        while rows[-1] < _SLIVER * max(rows[-_BEFORE - 1 :]):
            last, _ = periods.pop(), rows.pop()
            slivers[last] = days.get(last, Counter())
        return cls(config, periods[-1], slivers)

    def noted(self, report: Report) -> Report:
        """The draft, with a note on the slivers that it passed over."""
        data, profile = self.config.data, report.profile
        if not (self.slivers and data.period):
            return report
        own = (x for x in profile.columns if column_key(x.name) == column_key(data.period.of))
        timed = any(y.code == "reading.timed" for x in own for y in x.notes)
        after = self.period.shifted()
        note = Note(
            "publishing.slivers",
            period=self.period.name,
            slivers=[x.name for x in sorted(self.slivers)],
            rows=sum(x.total() for x in self.slivers.values()),
            zoned=timed and not data.timezone and [*self.slivers.get(after, ())] == [after.first],
        )
        return report.replace(profile=profile.replace(notes=[*profile.notes, note]))
