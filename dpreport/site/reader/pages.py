"""The front page of a published release, a page for each table and series, and its promise."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from dpreport.results import Report
from dpreport.site.history import Account
from dpreport.site.products.statistics.published import (
    ShownTable,
    current,
    earlier,
    every,
    for_readers,
)
from dpreport.site.reader import files
from dpreport.site.reader.crosstab import CrossTable, Cube
from dpreport.site.rendering import notes_html
from dpreport.site.view import Page, View

# The front page shows a table of so many rows whole, and half as many of a longer one.
PREVIEW = 20
# A column with more labels is searched, and not chosen from.
MOST_IN_MENU = 400
_STYLES = ("reader/reader.css",)
_SCRIPTS = ("reader/cube.js", "reader/drawing.js", "reader/viewer.js")


def pages(report: Report, before: Sequence[Report], account: Account) -> list[Page]:
    """The list of a release's tables, and then a page for each. `before` is oldest first."""
    cubes = [Cube([x, *earlier(x, before)[:1]]) for x in every(report)]
    newest = [x for x in cubes if not x.shown.superseded]
    context = {
        "tables": [(x, _preview(x)) for x in newest],
        "superseded": [x.shown for x in cubes if x.shown.superseded],
        "synthetic": any(x.synthetic for x in report.published),
        "workbook": files.has_workbook(report),
        "files": files,
        "account": account,
        "notes": notes_html(report.notes) if report.notes else None,
    }
    front = View("reader/front.html", context, styles=_STYLES)
    section = "index" if for_readers(report) else "published"
    return [
        Page(f"{section}.html", "Figures", front),
        *(
            Page(f"{x.shown.page}.html", x.shown.title, _viewer(x, series=False), section=section)
            for x in cubes
        ),
    ]


def _preview(cube: Cube) -> CrossTable:
    grid = cube.table(PREVIEW)
    return grid if grid.height <= PREVIEW else replace(grid, rows=grid.rows[: PREVIEW // 2])


def promise_page(report: Report, account: Account) -> Page:
    view = View("reader/promise.html", {"account": account}, styles=_STYLES)
    return Page("budget.html", "Privacy", view)


def series(releases: Sequence[Report]) -> list[tuple[Report, Page, bytes]]:
    """For each name, the last release with such a table, and the series' page and CSV file."""
    last = {x.table.name: (i, x) for i, report in enumerate(releases) for x in current(report)}
    found = []
    for i, shown in last.values():
        tables: list[ShownTable] = [shown, *earlier(shown, releases[:i])]
        view = _viewer(Cube(tables), series=True)
        page = Page(f"{shown.series}.html", f"{shown.title}, over time", view, section="series")
        found.append((releases[i], page, files.series_file(tables)))
    return found


def _viewer(cube: Cube, *, series: bool) -> View:
    context: dict[str, Any] = {
        "cube": cube,
        "grid": cube.series() if series else cube.table(),
        "series": series,
        "most_in_menu": MOST_IN_MENU,
    }
    return View("reader/table.html", context, _SCRIPTS, _STYLES, cube.data | {"series": series})
