"""The forecast of the statistics: all side by side, a page for each, and statistics.csv."""

from typing import Any

import numpy as np
import pandas as pd

from dpreport.products.statistics.result import StatisticsProposal, Tradeoff
from dpreport.results import Report
from dpreport.site import charts
from dpreport.site.charts import Chart, Layer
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
        bias=pd.Series([x.bias and x.bias.worst for x in proposal.statistics], dtype=float),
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
        "tradeoff": result.tradeoff and _tradeoff(result.tradeoff),
        "title": title,
    }
    view = View("products/statistics/one.html", context)
    return Page(f"statistics/{result.name}.html", result.name, view)


def _tradeoff(found: Tradeoff) -> Chart:
    """Bias, noise and both together against the bound, with the one in use marked."""
    total = np.hypot(found.bias, found.noise)
    at = int(np.abs(np.log(np.array(found.bounds) / found.chosen)).argmin())
    errors = {"bound": found.bounds, "bias": found.bias, "noise": found.noise, "total": total}
    x = charts.logarithmic("bound", f"Bound on {found.column or 'one person’s ' + found.counted}")
    top = charts.up_to(repr(float(max(3 * total.min(), 1.3 * total[at]) or 1)))
    tip = charts.tooltip(**{name: (name.capitalize(), ",.3~r") for name in errors})

    def line(name: str, colour: str, **style: Any) -> Layer:
        y = charts.quantity(name, "Typical error of a figure", ",.3~r", top)
        drawn = Layer("errors", errors).mark("line", color=colour, clip=True, **style)
        return drawn.encode(x=x, y=y, tooltip=tip)

    chosen = Layer("chosen", {"bound": [found.bounds[at]], "total": [total[at]]}).encode(x=x)
    return charts.chart(
        line("bias", charts.BAD, strokeDash=charts.DASHED),
        line("noise", charts.NOISY, strokeDash=charts.DASHED),
        line("total", charts.INK),
        chosen.mark("rule", color=charts.CHOSEN),
        chosen.mark("circle", color=charts.CHOSEN, size=90, opacity=1).encode(y="total:Q"),
        height=220,
    )
