"""The pages of a release, each a template with the figures that it needs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from dpreport.model import Share
from dpreport.products.proposal import Allocation, Recommendation
from dpreport.results import Report
from dpreport.schema.attribute import Histogram
from dpreport.schema.labels import format_value
from dpreport.schema.snapshot import Snapshot
from dpreport.site import charts, features
from dpreport.site.charts import NOISY, PAPER, SERIES, TARGET, TRUE, Chart, Layer, chart, tooltip
from dpreport.site.deployments import comparison
from dpreport.site.downloads import MethodsStatement, slider_files, snapshot_table, tables_of
from dpreport.site.figures import histograms, sampling, target_curves, value_ranks
from dpreport.site.history import Account, changes
from dpreport.site.products import synthetic
from dpreport.site.products.statistics.published import for_readers
from dpreport.site.reader import pages as reader
from dpreport.site.rendering import notes_html
from dpreport.site.standing import Standing
from dpreport.site.view import Headline, Page, View, slugs
from dpreport.studies.base import ExperimentResult
from dpreport.wording import advantage, apart, epsilon

# A page shows this many of an attribute's cells. The CSV file has them all.
MOST_SHOWN = 200
# The chart shows the attributes that an even split treats worst; the table shows all.
MOST_CHARTED = 40


def pages_of(
    report: Report, before: Sequence[Report], statement: MethodsStatement | None, account: Account
) -> list[Page]:
    """Every page of one release, its front page first. `before` are the releases before it."""
    headlines, own = (dict(features.gather(x, report)) for x in ("headline", "pages"))
    advice = [page for pages in own.values() for page in pages]
    figures = reader.pages(report, before, account) if report.published else []
    if for_readers(report):
        # The forecasts make way for the real tables, and their addresses lead to those.
        taken = {x.path for x in figures}
        aliases = {"published.html", "statistics.html", *(x.path for x in advice)} - taken
        front = replace(figures[0], aliases=tuple(sorted(aliases)))
        leading = [front, *figures[1:], reader.promise_page(report, account)]
    else:
        # For each product, the page to read after the summary, as `Links.page` takes it.
        onward = {x.share: "attributes" for x in report.recommendations}
        if result := synthetic.first(report):
            onward["synthetic"] = f"experiments/{result.name}"
        onward |= {share: x[0].path.removesuffix(".html") for share, x in own.items()}
        summary = summary_page(report, before[-1] if before else None, headlines, onward)
        leading = [summary, *advice, *figures, _budget_page(report, onward)]
    return [
        *leading,
        *([_snapshot_page(report, report.snapshot)] if report.snapshot else []),
        *(_working(report, headlines) if report.histograms or not for_readers(report) else []),
        Page("evidence.html", "Evidence", View("pages/evidence.html")),
        Page("methods.html", "Methods", View("pages/methods.html", {"statement": statement})),
    ]


def _working(report: Report, headlines: Mapping[str, Headline]) -> list[Page]:
    """The pages that rest on each column's counts."""
    experiments = {"headlines": headlines, "question": _question}
    return [
        Page("attributes.html", "Attributes", View("pages/attributes.html")),
        *_attribute_pages(report),
        Page("experiments.html", "Experiments", View("pages/experiments.html", experiments)),
        *(_experiment_page(result, report) for result in report.experiments),
        _profile_page(report),
    ]


def _snapshot_page(report: Report, snapshot: Snapshot) -> Page:
    table = snapshot_table(snapshot, report.policy.confidence)
    context = {
        "margin": int((table["count"] - table["low"]).max()),
        "tables": [
            (x, table[table["attribute"] == x.attribute][:MOST_SHOWN].to_dict("records"))
            for x in snapshot.attributes
        ],
    }
    return Page("snapshot.html", "Counts", View("pages/snapshot.html", context))


def _experiment_page(result: ExperimentResult, report: Report) -> Page:
    context = {"result": result, "files": list(tables_of(result)), "question": _question}
    view = View("pages/experiment.html", context)
    body = features.STUDIES[result.kind].page(result, report)
    return Page(f"experiments/{result.name}.html", f"Experiment: {result.name}", view, (body,))


def _question(result: ExperimentResult) -> str:
    return str(features.STUDIES[result.kind].QUESTION)


def summary_page(
    report: Report,
    previous: Report | None,
    headlines: Mapping[str, Headline],
    onward: Mapping[Share, str],
) -> Page:
    standing = Standing(report)
    shown = set(standing.planned)
    cautions: dict[str, list[str]] = {}
    for row in (x for x in report.recommendations if x.share in shown):
        for caution in row.cautions:
            cautions.setdefault(caution, []).append(f"{row.attribute} ({row.share})")
    context = {
        "onward": onward,
        "in_play": [x for x in standing.answered if x.share in shown],
        "by_attribute": bool(shown & set(standing.shares)),
        "sums": {
            share: sum(x.guaranteed_epsilon or 0 for x in standing.answered if x.share == share)
            for share in standing.shares
        },
        "columns": {
            share: {epsilon(x.guaranteed_epsilon) for x in standing.answered if x.share == share}
            for share in standing.shares
        },
        "headlines": headlines,
        "cautions": cautions,
        "comparison": comparison(standing),
        "previous": previous,
        "changes": changes(previous, report) if previous else [],
        "notes": notes_html(report.notes) if report.notes else None,
    }
    return Page("index.html", "Summary", View("pages/summary.html", context))


def _budget_page(report: Report, onward: Mapping[Share, str]) -> Page:
    standing = Standing(report)
    allocations = report.budget.allocations if report.budget else []
    best = {(x.attribute, x.share): x for x in allocations if x.split == "best"}
    even = sorted((x for x in allocations if x.split == "equal"), key=lambda x: -x.strain)
    pairs = {
        share: [(x, best[x.attribute, share]) for x in even if x.share == share]
        for share in standing.shares
    }
    context = {
        "onward": onward,
        "planned": [x for x in standing.options if x.product.name in standing.planned and x.alone],
        "comparison": comparison(standing),
        "advantage": advantage(standing.total.epsilon, standing.total.delta),
        "splits": [(share, x, _split_chart(x[:MOST_CHARTED])) for share, x in pairs.items() if x],
    }
    return Page("budget.html", "Budget", View("pages/budget.html", context))


def _split_chart(pairs: Sequence[tuple[Allocation, Allocation]]) -> Chart:
    rows = [{"i": i, "even": x.strain, "best": y.strain} for i, (x, y) in enumerate(pairs)]
    x = charts.quantity("even", "Error as a multiple of its target", ",.3~r", tickCount=6)
    splits = Layer("splits", rows).calculate(name="labels[datum.i]")
    splits = splits.encode(
        y=charts.labelled("i"),
        tooltip=tooltip(name="Attribute", even=("Even split", ".2f"), best=("Best split", ".2f")),
    )
    target = Layer("target", {"x": [1]}).encode(x="x:Q")
    return chart(
        splits.mark("rule", color=TRUE, strokeWidth=2).encode(x=x, x2="best"),
        target.mark("rule", color=TARGET, strokeDash=charts.DASHED, strokeWidth=1.5),
        splits.mark("point", color=SERIES[7], fill=PAPER, opacity=1, size=60).encode(x="even:Q"),
        splits.mark("circle", color=NOISY, opacity=1, size=90).encode(x="best:Q"),
        height=24 * len(rows) + 8,
        labels=[x.attribute for x, _ in pairs],
    )


def _profile_page(report: Report) -> Page:
    attributes = {histogram.name for histogram in report.histograms}
    ranked = [x for x in report.profile.columns if x.name in attributes and x.spread.ranks]
    context = {
        "attributes": attributes,
        "ranked": sorted(ranked, key=lambda x: -x.spread.distinct),
        "ranks": value_ranks(ranked),
        "sampling": sampling(report.profile.rows),
    }
    return Page("profile.html", "Profile", View("pages/profile.html", context))


def _attribute_pages(report: Report) -> list[Page]:
    names = slugs(histogram.name for histogram in report.histograms)
    neighbours = [None, *names, None]
    columns = {column.name: column for column in report.profile.columns}
    # A product's section is a forecast, which its published figures have overtaken.
    shown = report.model_copy(update={"proposals": []}) if for_readers(report) else report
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
        sections = tuple(x for _, x in features.gather("attribute_section", shown, histogram.name))
        path = f"attributes/{names[histogram.name]}.html"
        pages.append(Page(path, histogram.name, view, sections))
    return pages


def _explorer(row: Recommendation, histogram: Histogram) -> dict[str, Any] | None:
    """A recommendation's charts, under a slider that starts at the step `chosen`."""
    if row.curve is None or row.guaranteed_epsilon is None:
        return None
    needed, grid = row.guaranteed_epsilon, row.curve.guaranteed_epsilon or row.curve.epsilon
    return {
        "steps": apart(grid, epsilon),
        "chosen": min(range(len(grid)), key=lambda step: abs(grid[step] - needed)),
        "curves": target_curves(row),
        "histograms": histograms(histogram, row.curve.previews),
    }
