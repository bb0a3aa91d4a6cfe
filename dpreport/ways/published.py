"""Exported figures that are stored with a release, for its site to show."""

from typing import Self

import pandas as pd

from dpreport.config.statistics import FIGURES, StatisticSettings
from dpreport.model import Model


class PublishedTable(Model):
    """A table as it was exported. `labels` has a list for each column of `by`."""

    name: str
    settings: StatisticSettings
    by: list[str]
    labels: list[list[str]]
    estimate: list[int] | list[float]
    low: list[int] | list[float]
    high: list[int] | list[float]
    reliable: list[bool]

    @classmethod
    def of(cls, name: str, settings: StatisticSettings, table: pd.DataFrame) -> Self:
        by = [str(x) for x in table.columns[: -len(FIGURES)]]
        figures = {x: table[x].tolist() for x in FIGURES}
        labels = [table[x].tolist() for x in by]
        return cls(name=name, settings=settings, by=by, labels=labels, **figures)

    @property
    def table(self) -> pd.DataFrame:
        figures = {x: getattr(self, x) for x in FIGURES}
        return pd.DataFrame(dict(zip(self.by, self.labels, strict=True)) | figures)


class Published(Model):
    """One export's figures, for the public site. It holds nothing that the export did not."""

    date: str
    epsilon: float | None
    delta: float
    confidence: float
    unit: str
    rows_per_person: int
    promise: str
    tables: list[PublishedTable]
