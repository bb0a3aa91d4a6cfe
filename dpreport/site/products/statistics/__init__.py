"""The forecast of the statistics: all side by side, a page for each, and statistics.csv."""

import pandas as pd

from dpreport.products.statistics.result import StatisticsProposal
from dpreport.results import Report
from dpreport.site.products.statistics import published
from dpreport.site.products.statistics.figures import intervals, rows, shown, title
from dpreport.site.view import Page, View
from dpreport.wording import epsilon

COLUMNS = ["name", "statistic", "cells", "target", "margin", "budget_share", "verdict"]


def pages(proposal: StatisticsProposal, report: Report) -> list[Page]:
    if not proposal.statistics:
        return []
    view = View("products/statistics/all.html", {"proposal": proposal, "title": title})
    return [
        Page("statistics.html", "Statistics", view),
        *(_page(i, proposal, report) for i in range(len(proposal.statistics))),
    ]


def tables(proposal: StatisticsProposal, report: Report) -> dict[str, pd.DataFrame]:
    found = [
        (x.name, x.settings.statistic, x.cells, x.target, x.margin, x.budget_share, x.verdict)
        for x in proposal.statistics
    ]
    table = pd.DataFrame(found, columns=COLUMNS).assign(
        relative=[str(x.relative).lower() for x in proposal.statistics],
        epsilon_alone=pd.Series([x.epsilon for x in proposal.statistics], dtype=float),
    )
    return {"statistics.csv": table}


def attribute_section(proposal: StatisticsProposal, report: Report, attribute: str) -> View | None:
    using = [x for x in proposal.statistics if x.uses(attribute)]
    view = View("products/statistics/attribute.html", {"using": using, "title": title})
    return view if using else None


def _page(place: int, proposal: StatisticsProposal, report: Report) -> Page:
    result, names = proposal.statistics[place], [None, *(x.name for x in proposal.statistics), None]
    settings = result.settings
    steps = [(x.estimate, x.low, x.high, x.meets) for x in result.previews]
    context = {
        "proposal": proposal,
        "x": result,
        "before": names[place],
        "after": names[place + 2],
        "published": published.latest(report, result.name),
        "steps": [epsilon(x.epsilon) for x in result.previews],
        "tables": [list(rows(settings, result.labels, x[:3], x[3])) for x in steps],
        "exact": [shown(settings)(x, 3) for x in result.true],
        "chart": intervals(settings, result.labels, steps, result.true),
        "title": title,
    }
    view = View("products/statistics/one.html", context)
    return Page(f"statistics/{result.name}.html", result.name, view)
