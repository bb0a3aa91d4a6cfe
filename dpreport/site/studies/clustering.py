"""The page of a `clustering` experiment (Wang et al. 2024)."""

from typing import Any

from dpreport.results import Report
from dpreport.site import charts
from dpreport.site.charts import INK, SERIES, Chart, Expr, Layer, chart, field, quantity, tooltip
from dpreport.site.figures import Level, banded, levels
from dpreport.site.view import View
from dpreport.studies.clustering.experiment import ClusteringResult, Method, Series
from dpreport.studies.clustering.mechanisms import CLUSTERING

QUESTION = "What is lost, and what is hidden, when rows are replaced by their cluster?"

_TITLES = {"sse": "Information loss", "linkage": "Records linked (%)"}
_TIP = tooltip(
    mechanism="Method",
    epsilon=("ε setting", ".3~r"),
    sse=(_TITLES["sse"], ".3~r"),
    linkage=(_TITLES["linkage"], ".2~r"),
)
# A dot is filled where there is a guarantee, and hollow where there is none.
_DOT = {
    "stroke": Expr("datum.colour"),
    "fill": Expr(f"datum.private ? datum.colour : '{charts.PAPER}'"),
    "opacity": 1,
    "size": 40,
}


class _Setting:
    """One point of the grid."""

    def __init__(self, result: ClusteringResult, series: Series, point: int) -> None:
        self.series, self.point, self.clusters = series, point, series.clusters[point]
        self.method = next(x for x in result.methods if x.name == series.mechanism)
        self.sse, self.linkage = (series.metrics[x].mean[point] for x in ("sse", "linkage"))


def page(result: ClusteringResult, report: Report) -> View:
    context: dict[str, Any] = {"result": result}
    if result.series:
        tried = [[_Setting(result, x, i) for i in range(len(x.clusters))] for x in result.series]
        settings = [x for own in tried for x in own]
        best = tried[result.best.series][result.best.point] if result.best else None
        steps = sorted({x.epsilon for x in result.series})
        start = steps.index(best.series.epsilon) if best else 0
        flawed = [x for x in settings if x.method.flaw and x.series.epsilon == steps[start]]
        grid = sorted({x.clusters for x in settings if x.clusters})
        context |= {
            "settings": settings,
            "best": best,
            "rival": min(flawed, key=lambda x: x.sse, default=None),
            "steps": steps,
            "start": start,
            "key": [
                (f"series-{_colour(x) + 1}", x.name + (" (no guarantee)" if x.flaw else ""))
                for x in result.methods
            ],
            "curves": [_curves(x, settings, steps, grid, result) for x in _TITLES if grid],
            "frontier": _frontier([_row(x) | {"best": x == best} for x in settings]),
            "linkage_error": max(max(x.linkage_error) for x in result.series),
        }
    return View("studies/clustering.html", context)


def _colour(method: Method) -> int:
    """A method's place in `SERIES`. A stored release may name one that has since gone."""
    return [*CLUSTERING, method.name].index(method.name) % len(SERIES)


def _row(x: _Setting) -> dict[str, Any]:
    return {
        "mechanism": x.method.name,
        "colour": SERIES[_colour(x.method)],
        "private": x.method.flaw is None,
        "epsilon": x.series.epsilon,
        "clusters": x.clusters,
        "sse": x.sse,
        "linkage": x.linkage,
    }


def _curves(
    name: str, tried: list[_Setting], steps: list[float], grid: list[int], result: ClusteringResult
) -> Chart:
    """One metric against the number of clusters. A mechanism that makes none is a level line."""
    rows = [
        _row(x)
        | {"clusters": clusters, "step": steps.index(x.series.epsilon)}
        | {"low": band.low[x.point], "high": band.high[x.point]}
        for x in tried
        for band in [x.series.metrics[name]]
        for clusters in ([x.clusters] if x.clusters else grid)
    ]
    baseline = [Level(result.baseline, "One record for all")] if name == "sse" else []
    scale = {"type": "log", "nice": False, "padding": 8}
    ticks = grid[:: len(grid) // 8 + 1]
    points = Layer("points", rows).where("datum.step == step")
    points = points.encode(
        x=quantity("clusters", "Clusters asked for", ",d", scale, values=ticks),
        y=quantity(name, _TITLES[name], ".3~r", charts.up_to()),
    )
    lines = points.encode(color=field("colour:N", scale=None), detail="mechanism:N")
    (area, line, _), (rule, text) = banded(lines, _TIP), levels(baseline)
    return chart(
        area,
        # Here a dashed line is a method with no guarantee.
        rule.style(strokeDash=[]),
        text,
        line.where("datum.private"),
        line.where("!datum.private").style(strokeDash=charts.DASHED),
        points.mark("point", **_DOT).encode(tooltip=_TIP),
        height=280,
        step=0,
        top=1.05 * max(*(x["high"] for x in rows), *(x.y for x in baseline), 0) or 1,
    )


def _frontier(rows: list[dict[str, Any]]) -> Chart:
    """Loss against linkage. A line joins the private settings that no other beats on both."""
    edge: list[dict[str, Any]] = []
    for row in sorted(rows, key=lambda x: (x["linkage"], x["sse"])):
        if row["private"] and (not edge or row["sse"] < edge[-1]["sse"]):
            edge.append({"linkage": row["linkage"], "sse": row["sse"]})
    x, y = (quantity(name, _TITLES[name], ".3~r") for name in ("linkage", "sse"))
    points = Layer("points", rows).encode(x=x, y=y)
    best = points.where("datum.best")
    return chart(
        Layer("edge", edge).mark("line", color=INK, strokeWidth=1).encode(x=x, y=y),
        points.mark("point", **_DOT).encode(tooltip=_TIP + tooltip(clusters=("Clusters", ""))),
        best.mark("point", stroke=INK, filled=False, opacity=1, size=260, strokeWidth=2),
        best.mark("text", color=INK, dy=-17, fontWeight=600, text="Best"),
        height=320,
    )
