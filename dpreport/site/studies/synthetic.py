"""The page of a `synthetic` experiment, and its section on each attribute's page."""

from typing import Any

import altair as alt

from dpreport.auditing.attacks.contest import FALSE_ALARMS
from dpreport.config.policy import ORDERS
from dpreport.metrics.fidelity import Fidelity
from dpreport.privacy.loss import PrivacyLoss
from dpreport.products.synthetic.result import Example, SyntheticResult
from dpreport.results import Report
from dpreport.schema.attribute import Histogram
from dpreport.site.audit_verdicts import ATTACKS
from dpreport.site.charts import (
    CHOSEN,
    HEAT,
    MUTED,
    SERIES,
    TARGET,
    Chart,
    chart,
    epsilon_axis,
    named,
)
from dpreport.site.figures import histograms
from dpreport.site.view import View
from dpreport.studies.base import Band, Preview
from dpreport.wording import epsilon, exact, percent

# In pixels: a cell of the map of pairs, and the room for its names.
_CELL, _NAMES = 22, 130


def errors(result: SyntheticResult, order: str) -> Chart:
    """One kind of error against ε, with the yardsticks, the target and the recommendation."""
    points: list[dict[str, Any]] = [
        {"mechanism": x.mechanism, "colour": colour, "epsilon": at, "mean": y, "low": a, "high": b}
        for x, colour in zip(result.curves, SERIES, strict=False)
        for band in [x.metrics[order]]
        for at, y, a, b in zip(x.epsilon, band.mean, band.low, band.high, strict=True)
    ]
    fresh, unrelated = (getattr(x, order) for x in (result.fresh, result.independent))
    levels = [{"y": fresh, "text": "Fresh sample", "colour": MUTED, "right": False}]
    if unrelated:
        levels.append({"y": unrelated, "text": "Unrelated columns", "colour": MUTED, "right": True})
    if target := result.targets.get(order):
        text = f"Target {exact(target, percent)}"
        levels.append({"y": target, "text": text, "colour": TARGET, "right": True})
    marks = [{"epsilon": x, "text": f"Needs ε {epsilon(x)}"} for x in [result.needed] if x]
    top = 1.1 * max(*(x["high"] for x in points), *(x["y"] for x in levels)) or 1
    return _errors().params(top=top).rows(points=points, levels=levels, marks=marks)


@chart
def _errors() -> Any:
    x = epsilon_axis()
    scale = alt.Scale(domain=alt.ExprRef("[0, top]"), nice=False)
    y = alt.Y("mean:Q", scale=scale, axis=alt.Axis(title="Error", format=".3~p", tickCount=5))
    colour = alt.Color("colour:N", scale=None)
    points = alt.Chart(named("points")).encode(x, colour, detail="mechanism:N")
    levels = alt.Chart(named("levels")).encode(colour, y="y:Q")
    marks = alt.Chart(named("marks")).encode(x)
    on_right = "scale('x', datum.epsilon) > width - 95"
    tip = [
        alt.Tooltip("mechanism:N", title="Method"),
        alt.Tooltip("epsilon:Q", title="ε", format=".3~r"),
        alt.Tooltip("mean:Q", title="Error", format=".2~p"),
    ]
    return alt.layer(
        points.mark_area(opacity=0.15).encode(alt.Y("low:Q", stack=None), y2="high:Q"),
        levels.mark_rule(strokeDash=[5, 4], strokeWidth=1.25),
        marks.mark_rule(color=CHOSEN, strokeWidth=2),
        points.mark_line().encode(y),
        points.mark_circle(opacity=1, size=30).encode(y, tooltip=tip),
        levels.mark_text(
            x=alt.ExprRef("datum.right ? width : 4"),
            align=alt.ExprRef("datum.right ? 'right' : 'left'"),
            dy=-7,
        ).encode(text="text:N"),
        marks.mark_text(
            color=CHOSEN,
            align=alt.ExprRef(f"{on_right} ? 'right' : 'left'"),
            dx=alt.ExprRef(f"{on_right} ? -5 : 5"),
            dy=-6,
            fontWeight=600,
        ).encode(y=alt.value(0), text="text:N"),
        height=260,
    ).add_params(alt.param(name="top", value=1))


def pair_map(score: Fidelity) -> Chart:
    width = len(score.names)
    cells = [{"a": i, "b": j, "error": score.by_pair[i][j]} for i in range(width) for j in range(i)]
    drawing = _pair_map().params(names=score.names).rows(cells=cells)
    height = max(_CELL * (width - 1), 80)
    return drawing.properties(height=height).on_canvas(least_width=14 * width + _NAMES)


@chart
def _pair_map() -> Any:
    axis: dict[str, Any] = {
        "title": None,
        "labelExpr": "names[datum.value]",
        "labelLimit": _NAMES - 10,
        "labelOverlap": False,
        "ticks": False,
        "domain": False,
        "labelPadding": 5,
    }
    scale = alt.Scale(paddingInner=0.06)
    legend = alt.Legend(title=None, format=".2~p", gradientLength=200, gradientThickness=8)
    return (
        alt.Chart(named("cells"))
        .transform_calculate(pair="names[datum.b] + ' and ' + names[datum.a]")
        .mark_rect()
        .encode(
            alt.X("b:O", scale=scale, axis=alt.Axis(labelAngle=-90, **axis)),
            alt.Y("a:O", scale=scale, axis=alt.Axis(**axis)),
            alt.Color("error:Q", scale=alt.Scale(scheme=HEAT, zero=True), legend=legend),
            tooltip=[
                alt.Tooltip("pair:N", title="Columns"),
                alt.Tooltip("error:Q", title="Error", format=".2~p"),
            ],
        )
        .add_params(alt.param(name="names", value=[]))
    )


QUESTION = "How close can a table of made-up rows come to the real one?"

LABELS = {"singles": "Single columns", "pairs": "Pairs of columns", "triples": "Triples of columns"}
SUMMARIES = {
    "adaptive": "In rounds, it picks the pairs and triples of columns that its model gets most "
    "wrong, counts them with noise, and fits the model again. It follows AIM (McKenna and "
    "others, 2022).",
    "mst": "It picks one tree of strongly related pairs, and counts those with noise (McKenna, "
    "Miklau and Sheldon, 2021).",
    "independent": "It counts each column with noise, and keeps no relation between them.",
}


def page(result: SyntheticResult, report: Report) -> View:
    context: dict[str, Any] = {"result": result}
    if example := result.example:
        orders = ORDERS[: len(result.attributes)]
        found = {x.name: x for x in report.histograms}
        columns = zip(result.attributes, example.fidelity.by_column, strict=True)
        worst_first = sorted(columns, key=lambda x: -x[1])
        context |= {
            "example": example,
            "alone": report.policy.terms.total(
                [PrivacyLoss.within(example.epsilon, result.delta)]
            ).epsilon,
            "attacks": ATTACKS,
            "false_alarms": FALSE_ALARMS,
            "labels": LABELS,
            "summaries": SUMMARIES,
            "curves": {x: errors(result, x) for x in orders},
            "columns": [(x, error, _beside(found[x], example)) for x, error in worst_first],
            "crowded": [x for x in result.attributes if _crowded(found[x])],
            "pairs": _pairs(example.fidelity),
            "pair_map": pair_map(example.fidelity),
        }
    return View("experiments/synthetic.html", context)


def attribute_section(result: SyntheticResult, report: Report, attribute: str) -> View | None:
    if not (result.example and result.fresh and attribute in result.attributes):
        return None
    at, score = result.attributes.index(attribute), result.example.fidelity
    histogram = next(x for x in report.histograms if x.name == attribute)
    context = {
        "result": result,
        "error": score.by_column[at],
        "fresh": result.fresh.by_column[at],
        "pairs": [
            (b if a == attribute else a, error)
            for a, b, error in _pairs(score)
            if attribute in (a, b)
        ],
        "crowded": _crowded(histogram),
        "beside": _beside(histogram, result.example),
    }
    return View("experiments/synthetic-attribute.html", context)


def _crowded(histogram: Histogram) -> bool:
    """Whether one bin holds so many of the numbers that a score by bins says little of them."""
    return histogram.type != "category" and 3 * max(histogram.counts) > 2 * sum(histogram.counts)


def _pairs(score: Fidelity) -> list[tuple[str, str, float]]:
    """The worst first."""
    names = score.names
    pairs = [(names[j], a, score.by_pair[i][j]) for i, a in enumerate(names) for j in range(i)]
    return sorted(pairs, key=lambda x: -x[2])


def _beside(histogram: Histogram, example: Example) -> Chart:
    bars = example.bars[histogram.name]
    made = Preview(band=Band(mean=bars, low=bars, high=bars), example=bars)
    return histograms(histogram, [made])
