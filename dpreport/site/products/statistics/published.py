"""A release's published tables: where each is shown, its digits, and its earlier releases."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dpreport.config import column_key
from dpreport.model import Floats
from dpreport.products.base import Published, PublishedTable
from dpreport.results import Report
from dpreport.site.products.statistics.figures import title

# The settings that say what a figure is of. The others only bear on how accurate it is.
_MEANING = {"statistic", "of", "q", "by", "where", "weighted_by", "unit"}
_MOST_DECIMALS = 15


def for_readers(report: Report) -> bool:
    """Whether its pages lead with published figures, and leave out the steward's advice."""
    return report.audience == "public" and bool(report.published)


@dataclass(frozen=True)
class ShownTable:
    """A published table. `number` counts a release's exports from 1, and a later export's table of
    the same name leaves this one `superseded`. Its page is in the release's `folder`, and
    `attributes` are the release's settings for each column, by `column_key`.
    """

    release: str
    number: int
    export: Published
    table: PublishedTable
    superseded: bool
    folder: str
    attributes: Mapping[str, Mapping[str, Any]]

    @property
    def title(self) -> str:
        return title(self.table.settings)

    @property
    def counted(self) -> str | None:
        """What a table of counts counts, where its title need not say."""
        settings = self.table.settings
        if settings.statistic != "count":
            return None
        if settings.unit == "people":
            return "Each figure counts people, and each only once."
        counts = "is a weighted count of" if settings.weighted_by else "counts"
        if self.export.unit == "person":
            return f"Each figure {counts} rows of the data, not people: a person can have several."
        return f"Each figure {counts} rows of the data, taking each row to be one person."

    @property
    def unmeasured_cap(self) -> int | None:
        """The cap on each person's rows, in a table from before intervals allowed for its loss."""
        older = self.export.unit == "person" and not self.table.se
        return self.export.rows_per_person if older else None

    @property
    def page(self) -> str:
        return f"{self.folder}/{f'{self.number}/' * self.superseded}{self.table.name}"

    @property
    def series(self) -> str:
        """The path in the site of its series' page and CSV file, less the ending."""
        return f"series/{self.table.name}"

    @property
    def file(self) -> str:
        """Its CSV file. The name synthetic.csv is kept for synthetic rows."""
        name = self.table.name + "~table" * (self.table.name.lower() == "synthetic")
        return self.as_exported if self.superseded else f"data/{name}.csv"

    @property
    def as_exported(self) -> str:
        """The CSV file that has every digit of the export."""
        return f"published/{f'{self.number}/' * (self.number > 1)}{self.table.name}.csv"

    @cached_property
    def codes(self) -> dict[str, list[str]]:
        """Each row's code. A table that was stored without them has those of its settings."""
        return self.table.coded(lambda name: self._setting(name, "labels")).codes

    @property
    def described(self) -> dict[str, str]:
        """What the names of its columns stand for, where the config or a code book says."""
        names = (x for _, x in self.table.settings.columns)
        return {x: text for x in names if (text := self._setting(x, "description"))}

    def _setting(self, column: str, key: str) -> Any:
        return self.attributes.get(column_key(column), {}).get(key)

    @cached_property
    def _figures(self) -> Floats:
        return np.array([self.table.estimate, self.table.low, self.table.high], float)

    def decimals(self, typical: int, finest: int) -> int:
        """The decimal places that give the median margin and the least one so many digits."""
        known = self._figures[:, ~np.isnan(self._figures).any(axis=0)]
        margins = (known[2] - known[1])[known[2] > known[1]] / 2
        wanted = ((np.median, typical), (np.min, finest))
        places = [n - 1 - math.floor(math.log10(of(margins))) for of, n in wanted if len(margins)]
        most = min(max(places, default=6), _MOST_DECIMALS)
        # Figures that were rounded already, such as whole counts, gain no zeros.
        return next((n for n in range(most) if (known.round(n) == known).all()), max(most, 0))

    def units(self, decimals: int) -> tuple[Floats, Floats, Floats]:
        """The estimates and ends in units of that decimal place. No interval shrinks."""
        estimate, low, high = (self._figures * 10.0**decimals).round(6)
        return np.rint(estimate) + 0.0, np.floor(low) + 0.0, np.ceil(high) + 0.0


def every(report: Report) -> list[ShownTable]:
    """Every published table, those of the newest export first."""
    folder = "statistics" if for_readers(report) else "published"
    attributes = {column_key(x): y for x, y in report.settings.get("attributes", {}).items()}
    newest = {x.name: n for n, export in enumerate(report.published, 1) for x in export.tables}
    return [
        ShownTable(report.release, n, export, x, n < newest[x.name], folder, attributes)
        for n, export in reversed(list(enumerate(report.published, 1)))
        for x in export.tables
    ]


def current(report: Report) -> list[ShownTable]:
    return [x for x in every(report) if not x.superseded]


def latest(report: Report, name: str) -> ShownTable | None:
    return next((x for x in current(report) if x.table.name == name), None)


def earlier(shown: ShownTable, releases: Sequence[Report]) -> list[ShownTable]:
    """The tables of its name in these releases that are of the same thing, the last first."""

    def meaning(x: ShownTable) -> object:
        return x.table.by, x.table.settings.model_dump(include=_MEANING)

    found = (latest(report, shown.table.name) for report in reversed(releases))
    return [x for x in found if x and meaning(x) == meaning(shown)]
