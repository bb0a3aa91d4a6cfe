"""The pages about the whole table: the summary, the budget and the profile."""

from collections.abc import Mapping, Sequence

from dpreport.model import Share
from dpreport.products.proposal import Allocation
from dpreport.results import Report
from dpreport.site import charts
from dpreport.site.charts import NOISY, PAPER, SERIES, TARGET, TRUE, Chart, Layer, chart, tooltip
from dpreport.site.deployments import comparison
from dpreport.site.figures import sampling, value_ranks
from dpreport.site.pages.history import changes
from dpreport.site.rendering import notes_html
from dpreport.site.standing import Standing
from dpreport.site.view import Headline, Page, View
from dpreport.wording import advantage, epsilon

# The chart shows the attributes that an even split treats worst; the table shows all.
MOST_CHARTED = 40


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
        "standing": standing,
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


def budget_page(report: Report, onward: Mapping[Share, str]) -> Page:
    standing = Standing(report)
    allocations = report.budget.allocations if report.budget else []
    best = {(x.attribute, x.share): x for x in allocations if x.split == "best"}
    even = sorted((x for x in allocations if x.split == "equal"), key=lambda x: -x.strain)
    pairs = {
        share: [(x, best[x.attribute, share]) for x in even if x.share == share]
        for share in standing.shares
    }
    context = {
        "standing": standing,
        "onward": onward,
        "planned": [x for x in standing.options if x.product.name in standing.planned and x.alone],
        "comparison": comparison(standing),
        "advantage": advantage(standing.total.epsilon, standing.total.delta),
        "splits": [(share, x, _split_chart(x[:MOST_CHARTED])) for share, x in pairs.items() if x],
    }
    return Page("budget.html", "Budget", View("pages/budget.html", context))


def _split_chart(pairs: Sequence[tuple[Allocation, Allocation]]) -> Chart:
    rows = [{"name": x.attribute, "even": x.strain, "best": y.strain} for x, y in pairs]
    x = charts.quantity("even", "Error as a multiple of its target", ",.3~r", tickCount=6)
    names = {"title": None, "ticks": False, "labelLimit": 130}
    splits = Layer("splits", rows).encode(
        y=charts.field("name:N", sort=None, axis=names),
        tooltip=tooltip(name="Attribute", even=("Even split", ".2f"), best=("Best split", ".2f")),
    )
    target = Layer("target", {"x": [1]}).encode(x="x:Q")
    return chart(
        splits.mark("rule", color=TRUE, strokeWidth=2).encode(x=x, x2="best"),
        target.mark("rule", color=TARGET, strokeDash=charts.DASHED, strokeWidth=1.5),
        splits.mark("point", color=SERIES[7], fill=PAPER, opacity=1, size=60).encode(x="even:Q"),
        splits.mark("circle", color=NOISY, opacity=1, size=90).encode(x="best:Q"),
        height=24 * len(rows) + 8,
    )


def profile_page(report: Report) -> Page:
    attributes = {histogram.name for histogram in report.histograms}
    ranked = [x for x in report.profile.columns if x.name in attributes and x.spread.ranks]
    context = {
        "attributes": attributes,
        "ranked": sorted(ranked, key=lambda x: -x.spread.distinct),
        "ranks": value_ranks(ranked),
        "sampling": sampling(report.profile.rows),
    }
    return Page("profile.html", "Profile", View("pages/profile.html", context))
