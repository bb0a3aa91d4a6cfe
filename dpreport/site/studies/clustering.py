"""The page of a `clustering` experiment (Wang et al. 2024)."""

from dataclasses import dataclass
from typing import Any

import altair as alt

from dpreport.results import Report
from dpreport.site.charts import INK, MUTED, PAPER, SERIES, Chart, chart, log_scale, named
from dpreport.site.view import View
from dpreport.studies.clustering.catalogue import CLUSTERING
from dpreport.studies.clustering.experiment import ClusteringResult, Method, Series

QUESTION = "What is lost, and what is hidden, when rows are replaced by their cluster?"

_LOSS = "Information loss"
_LINKAGE = "Records linked (%)"


@dataclass(frozen=True)
class _Setting:
    """One point of the grid."""

    method: Method
    series: Series
    point: int

    @property
    def clusters(self) -> int | None:
        return self.series.clusters[self.point]

    @property
    def sse(self) -> float:
        return self.series.metrics["sse"].mean[self.point]

    @property
    def linkage(self) -> float:
        return self.series.metrics["linkage"].mean[self.point]


def page(result: ClusteringResult, report: Report) -> View:
    context: dict[str, Any] = {"result": result}
    if result.series:
        methods = {x.name: x for x in result.methods}
        settings = [
            _Setting(methods[x.mechanism], x, i)
            for x in result.series
            for i in range(len(x.clusters))
        ]
        best = None
        if result.best:
            series = result.series[result.best.series]
            best = _Setting(methods[series.mechanism], series, result.best.point)
        steps = sorted({x.epsilon for x in result.series})
        start = steps.index(best.series.epsilon) if best else 0
        flawed = [x for x in settings if x.method.flaw and x.series.epsilon == steps[start]]
        rows = [_row(x, steps) | {"best": x == best} for x in settings]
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
            "curves": [_curves(x, rows, grid, result) for x in ("sse", "linkage") if grid],
            "frontier": _frontier().rows(points=rows, edge=_edge(rows)),
            "linkage_error": max(max(x.linkage_error) for x in result.series),
        }
    return View("experiments/clustering.html", context)


def _colour(method: Method) -> int:
    """The same on every page. A stored release may name a method that has since gone."""
    return [*CLUSTERING, method.name].index(method.name) % len(SERIES)


def _row(x: _Setting, steps: list[float]) -> dict[str, Any]:
    row = {
        "mechanism": x.method.name,
        "colour": SERIES[_colour(x.method)],
        "private": x.method.flaw is None,
        "step": steps.index(x.series.epsilon),
        "epsilon": x.series.epsilon,
        "clusters": x.clusters,
    }
    for name in ("sse", "linkage"):
        band = x.series.metrics[name]
        ends = {f"{name}_low": band.low[x.point], f"{name}_high": band.high[x.point]}
        row |= {name: band.mean[x.point], **ends}
    return row


def _edge(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The settings with a guarantee that no other such setting beats on both loss and linkage."""
    edge: list[dict[str, Any]] = []
    for row in sorted(rows, key=lambda x: (x["linkage"], x["sse"])):
        if row["private"] and (not edge or row["sse"] < edge[-1]["sse"]):
            edge.append({"linkage": row["linkage"], "sse": row["sse"]})
    return edge


def _curves(
    metric: str, rows: list[dict[str, Any]], grid: list[int], result: ClusteringResult
) -> Chart:
    """A mechanism that makes no clusters is a level line."""
    points = [
        row | {"clusters": clusters}
        for row in rows
        for clusters in ([row["clusters"]] if row["clusters"] else grid)
    ]
    marks = [{"sse": result.baseline}] if metric == "sse" else []
    top = max(*(row[f"{metric}_high"] for row in rows), result.baseline * len(marks))
    drawing = _curve(metric, tuple(grid[:: len(grid) // 8 + 1]))
    return drawing.params(top=1.05 * top or 1).rows(points=points, marks=marks)


def _tip() -> list[alt.Tooltip]:
    return [
        alt.Tooltip("mechanism:N", title="Method"),
        alt.Tooltip("epsilon:Q", title="ε setting", format=".3~r"),
        alt.Tooltip("sse:Q", title=_LOSS, format=".3~r"),
        alt.Tooltip("linkage:Q", title=_LINKAGE, format=".2~r"),
    ]


def _dots(points: Any, tip: list[alt.Tooltip]) -> Any:
    """Filled where there is a guarantee, and hollow where there is none."""
    return points.mark_point(
        stroke=alt.ExprRef("datum.colour"),
        fill=alt.ExprRef(f"datum.private ? datum.colour : '{PAPER}'"),
        opacity=1,
        size=40,
    ).encode(tooltip=tip)


@chart
def _curve(metric: str, ticks: tuple[int, ...]) -> Any:
    x = alt.X(
        "clusters:Q",
        scale=log_scale(padding=8),
        axis=alt.Axis(title="Clusters asked for", values=list(ticks), format=",d"),
    )
    y = alt.Y(
        f"{metric}:Q",
        scale=alt.Scale(domain=alt.ExprRef("[0, top]"), nice=False),
        axis=alt.Axis(title=_LOSS if metric == "sse" else _LINKAGE, tickCount=5, format=".3~r"),
    )
    points = alt.Chart(named("points")).transform_filter("datum.step == step").encode(x)
    lines = points.encode(alt.Color("colour:N", scale=None), detail="mechanism:N")
    marks = alt.Chart(named("marks")).encode(y)
    return alt.layer(
        lines.mark_area(opacity=0.15).encode(
            alt.Y(f"{metric}_low:Q", stack=None), y2=f"{metric}_high:Q"
        ),
        marks.mark_rule(color=MUTED),
        marks.mark_text(color=MUTED, align="right", x="width", dy=-7, text="One record for all"),
        lines.mark_line().encode(y).transform_filter("datum.private"),
        lines.mark_line(strokeDash=[5, 4]).encode(y).transform_filter("!datum.private"),
        _dots(points.encode(y), _tip()),
        height=280,
    ).add_params(alt.param(name="step", value=0), alt.param(name="top", value=1))


@chart
def _frontier() -> Any:
    x = alt.X("linkage:Q", axis=alt.Axis(title=_LINKAGE, tickCount=5, format=".3~r"))
    y = alt.Y("sse:Q", axis=alt.Axis(title=_LOSS, tickCount=5, format=".3~r"))
    points = alt.Chart(named("points")).encode(x, y)
    best = points.transform_filter("datum.best")
    return alt.layer(
        alt.Chart(named("edge")).mark_line(color=INK, strokeWidth=1).encode(x, y),
        _dots(points, [*_tip(), alt.Tooltip("clusters:Q", title="Clusters")]),
        best.mark_point(stroke=INK, filled=False, opacity=1, size=260, strokeWidth=2),
        best.mark_text(color=INK, dy=-17, fontWeight=600, text="Best"),
        height=320,
    )
