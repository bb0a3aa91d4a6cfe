"""The page of a `values` experiment, and its weight slider for an attribute (Alkaabi 2024)."""

from collections.abc import Sequence
from typing import Any

import altair as alt
import numpy as np

from dpreport.metrics.columns import HYBRIDS
from dpreport.model import significant
from dpreport.results import Report
from dpreport.site.charts import (
    CHOSEN,
    MUTED,
    NOISY,
    PAPER,
    RAMP,
    TRUE,
    Chart,
    chart,
    epsilon_axis,
    named,
)
from dpreport.site.glossary import metric
from dpreport.site.view import View
from dpreport.studies.base import Sweep
from dpreport.studies.values.result import Optimum, ValuesResult, ValuesStudy, parabola, scores
from dpreport.wording import epsilon, number

_DAY = 86_400_000
_MOST_BOXES = 20


def _some(sweep: Sweep, most: int) -> list[int]:
    """Points spread evenly over the grid, both ends included."""
    return sorted(set(np.linspace(0, len(sweep.epsilon) - 1, most).round().astype(int).tolist()))


def _setting(sweep: Sweep, point: int) -> str:
    knob, guaranteed = sweep.epsilon[point], (sweep.guaranteed_epsilon or [])[point]
    return f"ε {number(knob)}" + ("" if knob == guaranteed else f" ({epsilon(guaranteed)})")


def across(titles: Sequence[str], sweeps: Sequence[Sweep], name: str) -> Chart:
    """One metric against the knob, with a line for each sweep."""
    rows = [
        {
            "title": title,
            "epsilon": x,
            "guaranteed": guaranteed,
            "mean": y,
            "low": low,
            "high": high,
        }
        for title, sweep in zip(titles, sweeps, strict=True)
        for band in [sweep.metrics[name]]
        for x, guaranteed, y, low, high in zip(
            sweep.epsilon,
            sweep.guaranteed_epsilon or [],
            band.mean,
            band.low,
            band.high,
            strict=True,
        )
    ]
    return _across(name).rows(points=rows).keyed(titles)


@chart
def _across(name: str) -> Any:
    about = metric(name)
    axis = alt.Axis(title=about.label, format=about.axis_format, tickCount=5)
    points = alt.Chart(named("points")).encode(
        epsilon_axis(title="ε setting (larger is less private)"),
        alt.Color("title:N", sort=None, legend=None),
    )
    tip = [
        alt.Tooltip("title:N", title="Attribute"),
        alt.Tooltip("epsilon:Q", title="ε setting"),
        alt.Tooltip("guaranteed:Q", title="Guaranteed ε"),
        alt.Tooltip("mean:Q", title="Mean", format=about.axis_format),
    ]
    return alt.layer(
        points.mark_area(opacity=0.15).encode(alt.Y("low:Q", axis=axis), y2="high:Q"),
        points.mark_line(point=True).encode(alt.Y("mean:Q", axis=axis), tooltip=tip),
        height=240,
    )


def boxes(sweep: Sweep, study: ValuesStudy) -> Chart:
    points = _some(sweep, _MOST_BOXES)
    labels = ["Before noise", *(_setting(sweep, point) for point in points)]
    dates = study.histogram.type == "date"
    rows = [
        {"label": label, "before": index == 0}
        | {key: x * _DAY if dates else x for key, x in study.boxes[index]}
        for label, index in zip(labels, [0, *(point + 1 for point in points)], strict=True)
    ]
    return _boxes(dates).properties(height=24 * len(rows)).rows(boxes=rows)


@chart
def _boxes(dates: bool) -> Any:
    def x(field: str) -> alt.X:
        scale = alt.Scale(type="utc") if dates else alt.Scale(zero=False)
        axis = alt.Axis(title="Value", tickCount=5)
        return alt.X(f"{field}:{'T' if dates else 'Q'}", scale=scale, axis=axis)

    colour = alt.ExprRef(f"datum.before ? '{MUTED}' : '{NOISY}'")
    y = alt.Y("label:N", sort=None, axis=alt.Axis(title=None, ticks=False))
    rows = alt.Chart(named("boxes")).encode(y)
    return alt.layer(
        rows.mark_rule(color=colour, strokeWidth=1.5).encode(x("low"), x2="high"),
        rows.mark_bar(color=colour, stroke=colour, size=14).encode(x("first"), x2="third"),
        rows.mark_tick(color=PAPER, size=14, thickness=2, opacity=1).encode(x("median")),
    )


def overlaid(sweep: Sweep, study: ValuesStudy) -> Chart:
    """The true histogram, under the mean noisy one at a few values of ε."""
    counts = study.histogram.counts
    points = _some(sweep, len(RAMP))
    noisy = [
        {"line": line, "bar": bar, "rows": round(rows)}
        for line, point in enumerate(points)
        for bar, rows in enumerate(sweep.previews[point].band.mean)
    ]
    truth = {"bar": range(len(counts)), "rows": counts}
    return (
        _overlaid()
        .params(labels=study.histogram.labels)
        .rows(truth=truth, noisy=noisy)
        .keyed((_setting(sweep, x) for x in points), (f"ramp-{i + 1}" for i in range(len(RAMP))))
    )


@chart
def _overlaid() -> Any:
    labels = alt.Axis(
        title=None,
        labelExpr="labels[datum.value]",
        labelAngle=0,
        labelOverlap="greedy",
        labelSeparation=10,
        ticks=False,
    )
    position = (
        alt.X("bar:O", axis=labels),
        alt.Y("rows:Q", axis=alt.Axis(title="Rows", tickCount=5)),
    )
    colour = alt.Color("line:O", scale=alt.Scale(range=RAMP), legend=None)
    return alt.layer(
        alt.Chart(named("truth")).mark_bar(color=TRUE).encode(*position),
        alt.Chart(named("noisy")).mark_line(interpolate="step").encode(*position, colour),
        height=230,
    ).add_params(alt.param(name="labels", value=[]))


@chart
def score_chart(wide: bool) -> Any:
    """The score at each ε, its parabola and the best ε, for the controls "rule" and "weight"."""
    title = "ε setting (larger is less private)"
    x = epsilon_axis(title=title)
    if not wide:
        x = alt.X("epsilon:Q", scale=alt.Scale(zero=False, nice=False), axis=alt.Axis(title=title))
    y = alt.Y(
        "score:Q",
        scale=alt.Scale(zero=False),
        axis=alt.Axis(title="Score", tickCount=5, minExtent=45),
    )
    points, fits, bests = (
        alt.Chart(named(name)).transform_filter("datum.rule == rule && datum.weight == weight")
        for name in ("points", "fits", "bests")
    )
    tip = [
        alt.Tooltip("epsilon:Q", title="ε setting"),
        alt.Tooltip("guaranteed:Q", title="Guaranteed ε"),
        alt.Tooltip("score:Q", title="Score", format=".4~r"),
    ]
    return alt.layer(
        fits.mark_line(color=MUTED, strokeDash=[5, 4], strokeWidth=1.5).encode(x, y),
        bests.mark_rule(color=CHOSEN, strokeWidth=2.5).encode(x),
        points.mark_line(color=NOISY, point=True).encode(x, y, tooltip=tip),
        height=240,
    ).add_params(alt.param(name="rule", value="hybrid-nmi"), alt.param(name="weight", value=0))


QUESTION = "What does noise on each person’s number do?"

RULES = [("hybrid-pg", "Privacy gain"), ("hybrid-nmi", "Shared information")]


def page(result: ValuesResult, report: Report) -> View:
    titles = _titles(result)
    panels = [
        {
            "title": title,
            "sweep": sweep,
            "study": study,
            "boxes": boxes(sweep, study),
            "histograms": overlaid(sweep, study),
        }
        for title, sweep, study in zip(titles, result.sweeps, result.studies, strict=True)
    ]
    columns: list[tuple[str, list[Optimum]]] = [
        (title, study.optima) for title, study in zip(titles, result.studies, strict=True)
    ]
    if len(result.sweeps) > len(result.overall):
        for x in result.overall:
            parts = [x.mechanism, x.sensitivity and f"sensitivity {number(x.sensitivity)}"]
            details = [str(part) for part in parts if part and len(result.overall) > 1]
            columns.append((", ".join(["All together", *details]), x.optima))
    context = {
        "result": result,
        "panels": panels,
        "rules": RULES,
        "rule": _rule(report),
        "columns": columns,
        "weakest": max(panels, key=_inflation, default=None),
        "blurred": max(panels, key=_error, default=None),
        "knob": any(sweep.epsilon != sweep.guaranteed_epsilon for sweep in result.sweeps),
        "across": {x: across(titles, result.sweeps, x) for x in (*HYBRIDS.values(), "misplaced")},
    }
    return View("experiments/values.html", context)


def attribute_section(result: ValuesResult, report: Report, attribute: str) -> View | None:
    """For the attribute's first sweep, which is the one that a hybrid rule goes by."""
    pairs = zip(result.sweeps, result.studies, strict=True)
    sweep, study = next((x for x in pairs if x[0].attribute == attribute), (None, None))
    if sweep is None or study is None or len(sweep.epsilon) < 2:
        return None
    weights = sorted({best.privacy_weight for best in study.optima})
    context = {
        "result": result,
        "sweep": sweep,
        "optima": [(weights.index(best.privacy_weight), best) for best in study.optima],
        "weights": weights,
        "start": int(np.argmin(np.abs(np.array(weights) - report.policy.privacy_weight))),
        "rules": RULES,
        "rule": _rule(report),
        "chart": _score_chart(sweep, study, weights),
    }
    return View("experiments/values-weights.html", context)


def _score_chart(sweep: Sweep, study: ValuesStudy, weights: list[float]) -> Chart:
    grid = np.array(sweep.epsilon)
    wide = bool(grid[-1] > 30 * grid[0])
    fine = significant((np.geomspace if wide else np.linspace)(grid[0], grid[-1], 25), 4)
    points, fits, bests = [], [], []
    for best in study.optima:
        key = {"rule": best.rule, "weight": weights.index(best.privacy_weight)}
        score = scores([sweep], best.rule, best.privacy_weight)
        points += [
            {**key, "epsilon": x, "guaranteed": guaranteed, "score": y}
            for x, guaranteed, y in zip(
                grid, sweep.guaranteed_epsilon or [], significant(score, 7), strict=True
            )
        ]
        if len(grid) > 2:
            fitted = significant(parabola(sweep.epsilon, score)(fine), 7)
            fits += [{**key, "epsilon": x, "score": y} for x, y in zip(fine, fitted, strict=True)]
        bests.append({**key, "epsilon": best.epsilon})
    return score_chart(wide).rows(points=points, fits=fits, bests=bests)


def _titles(result: ValuesResult) -> list[str]:
    """Each sweep's attribute, with whatever else tells it from the attribute's other sweeps."""
    titles = []
    for sweep in result.sweeps:
        siblings = [x for x in result.sweeps if x.attribute == sweep.attribute]
        parts = [sweep.attribute]
        if any(x.mechanism != sweep.mechanism for x in siblings):
            parts.append(sweep.mechanism)
        if sweep.sensitivity and any(x.sensitivity != sweep.sensitivity for x in siblings):
            parts.append(f"sensitivity {number(sweep.sensitivity[0])}")
        titles.append(", ".join(parts))
    return titles


def _inflation(panel: dict[str, Any]) -> float:
    return float(panel["sweep"].guaranteed_epsilon[0] / panel["sweep"].epsilon[0])


def _error(panel: dict[str, Any]) -> float:
    return float(panel["sweep"].metrics["misplaced"].mean[0])


def _rule(report: Report) -> str:
    return "hybrid-nmi" if report.policy.rule == "target" else report.policy.rule
