"""The attributes side by side, and a page for each."""

from dataclasses import dataclass

from dpreport.products.proposal import Recommendation
from dpreport.results import Report
from dpreport.schema.attribute import Histogram
from dpreport.schema.labels import format_value
from dpreport.site import features
from dpreport.site.charts import Chart
from dpreport.site.figures import histograms, target_curves
from dpreport.site.standing import Standing
from dpreport.site.tables import slider_files
from dpreport.site.view import Page, View, slugs
from dpreport.wording import apart, epsilon


@dataclass(frozen=True)
class Explorer:
    """A recommendation's charts, under a slider that starts at the step `chosen`."""

    steps: list[str]
    chosen: int
    curves: dict[str, Chart]
    histograms: Chart


def attributes_page(report: Report) -> Page:
    view = View("pages/attributes.html", {"standing": Standing(report)})
    return Page("attributes.html", "Attributes", view)


def attribute_pages(report: Report) -> list[Page]:
    names = slugs(histogram.name for histogram in report.histograms)
    neighbours = [None, *names, None]
    columns = {column.name: column for column in report.profile.columns}
    pages = []
    for i, histogram in enumerate(report.histograms):
        rows = [row for row in report.recommendations if row.attribute == histogram.name]
        context = {
            "histogram": histogram,
            "column": columns.get(histogram.name),
            "bounds": [format_value(x, histogram.type) for x in histogram.bounds or ()],
            "advice": [(row, _explorer(row, histogram)) for row in rows],
            "plain": None if any(row.curve for row in rows) else histograms(histogram),
            "files": slider_files(names[histogram.name]) if any(x.curve for x in rows) else [],
            "before": neighbours[i],
            "after": neighbours[i + 2],
        }
        view = View("pages/attribute.html", context)
        sections = tuple(x for _, x in features.gather("attribute_section", report, histogram.name))
        path = f"attributes/{names[histogram.name]}.html"
        pages.append(Page(path, histogram.name, view, sections))
    return pages


def _explorer(row: Recommendation, histogram: Histogram) -> Explorer | None:
    if row.curve is None or row.guaranteed_epsilon is None:
        return None
    needed, grid = row.guaranteed_epsilon, row.curve.guaranteed_epsilon or row.curve.epsilon
    return Explorer(
        steps=apart(grid, epsilon),
        chosen=min(range(len(grid)), key=lambda step: abs(grid[step] - needed)),
        curves=target_curves(row),
        histograms=histograms(histogram, row.curve.previews),
    )
