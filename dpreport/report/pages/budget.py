"""One person's total, and the best split of it beside the even one."""

from collections.abc import Mapping, Sequence
from typing import Any

import altair as alt

from dpreport.advice.model import Allocation
from dpreport.model import Share
from dpreport.odds import advantage
from dpreport.report.charts import NOISY, PAPER, SERIES, TARGET, TRUE, Chart, chart, named
from dpreport.report.decision import Decision
from dpreport.report.deployments import comparison
from dpreport.report.standing import Standing
from dpreport.report.view import Page, View
from dpreport.results import Report

# The chart shows the attributes that an even split treats worst; the table shows all.
MOST_CHARTED = 40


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
        "planned": [x for x in Decision(report).all if x.planned and x.alone and not x.done],
        "comparison": comparison(standing),
        "advantage": advantage(standing.total.epsilon, standing.total.delta),
        "splits": [(share, x, _split_chart(x[:MOST_CHARTED])) for share, x in pairs.items() if x],
    }
    return Page("budget.html", "Budget", View("pages/budget.html", context))


def _split_chart(pairs: Sequence[tuple[Allocation, Allocation]]) -> Chart:
    rows = [{"name": x.attribute, "even": x.strain, "best": y.strain} for x, y in pairs]
    return _splits().properties(height=24 * len(rows) + 8).rows(splits=rows)


@chart
def _splits() -> Any:
    axis = alt.Axis(title="Error as a multiple of its target", tickCount=6, format=",.3~r")
    rows = alt.Chart(named("splits")).encode(
        alt.Y("name:N", sort=None, axis=alt.Axis(title=None, ticks=False, labelLimit=130)),
        tooltip=[
            alt.Tooltip("name:N", title="Attribute"),
            alt.Tooltip("even:Q", title="Even split", format=".2f"),
            alt.Tooltip("best:Q", title="Best split", format=".2f"),
        ],
    )
    target = alt.Chart(alt.InlineData(values=[{}])).encode(x=alt.XDatum(1))
    return alt.layer(
        rows.mark_rule(color=TRUE, strokeWidth=2).encode(alt.X("even:Q", axis=axis), x2="best:Q"),
        target.mark_rule(color=TARGET, strokeDash=[5, 4], strokeWidth=1.5),
        rows.mark_point(color=SERIES[7], fill=PAPER, opacity=1, size=60).encode(x="even:Q"),
        rows.mark_circle(color=NOISY, opacity=1, size=90).encode(x="best:Q"),
    )
