"""The page and the CSV files of statistics that were published."""

from dataclasses import dataclass
from itertools import islice

import pandas as pd

from dpreport.products.base import Published, PublishedTable
from dpreport.results import Report
from dpreport.site.charts import Chart
from dpreport.site.products.statistics.figures import Row, intervals, rows, title
from dpreport.site.view import Page, View

# Longer tables are cut short on the page, and have no chart. The CSV file has every row.
MOST_ROWS, MOST_CHARTED = 500, 60


@dataclass(frozen=True)
class ShownTable:
    """A published table as its page shows it. `number` counts a release's exports from 1."""

    number: int
    export: Published
    table: PublishedTable

    @property
    def title(self) -> str:
        return title(self.table.settings)

    @property
    def file(self) -> str:
        return f"published/{f'{self.number}/' * (self.number > 1)}{self.table.name}.csv"

    @property
    def rows(self) -> list[Row]:
        x = self.table
        return list(rows(x.settings, self._labels, (x.estimate, x.low, x.high), x.reliable))

    @property
    def chart(self) -> Chart | None:
        x = self.table
        if not 1 < len(x.estimate) <= MOST_CHARTED:
            return None
        return intervals(x.settings, self._labels, [(x.estimate, x.low, x.high, x.reliable)])

    @property
    def _labels(self) -> list[tuple[str, ...]]:
        return list(islice(zip(*self.table.labels, strict=True), MOST_ROWS)) or [()]


def _all(report: Report) -> list[ShownTable]:
    """Every published table, those of the newest export first."""
    exports = reversed(list(enumerate(report.published, 1)))
    return [ShownTable(number, x, table) for number, x in exports for table in x.tables]


def latest(report: Report, name: str) -> ShownTable | None:
    return next((x for x in _all(report) if x.table.name == name), None)


def pages(report: Report) -> list[Page]:
    view = View("products/statistics/published.html", {"tables": _all(report)})
    return [Page("published.html", "Published figures", view)] if report.published else []


def tables(report: Report) -> dict[str, pd.DataFrame]:
    written = {True: "true", False: "false"}
    return {
        x.file: x.table.table.assign(reliable=[written[y] for y in x.table.reliable])
        for x in _all(report)
    }
