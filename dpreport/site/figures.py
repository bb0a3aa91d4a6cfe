"""The charts that several pages share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import altair as alt

from dpreport.products.proposal import Recommendation
from dpreport.schema.attribute import Histogram
from dpreport.schema.profile import ColumnProfile
from dpreport.site.charts import (
    CHOSEN,
    INK,
    NOISY,
    PAPER,
    SERIES,
    TARGET,
    TRUE,
    Chart,
    chart,
    epsilon_axis,
    log_axis,
    log_scale,
    named,
)
from dpreport.site.glossary import metric
from dpreport.studies.base import Preview, Sweep
from dpreport.wording import against, epsilon, exact

# A bar is tall enough for its name. Ranges come in order, so past this many some go unnamed.
_BAR = 16
_MOST_NAMED_RANGES = 54


def target_curves(row: Recommendation) -> dict[str, Chart]:
    """By metric, the curve on which each of a recommendation's targets is met."""
    return {
        name: error_curve(
            row.curve, name, target=target, recommended=row.guaranteed_epsilon, ceiling=row.ceiling
        )
        for name, target in row.targets.items()
        if row.curve and name in row.curve.metrics
    }


def error_curve(
    sweep: Sweep,
    name: str,
    *,
    target: float | None = None,
    recommended: float | None = None,
    ceiling: float | None = None,
) -> Chart:
    """One metric against the guaranteed ε (the knob, if there is none), with its band.

    A control called "step" moves a dot along it.
    """
    band, about = sweep.metrics[name], metric(name)
    xs = sweep.guaranteed_epsilon or sweep.epsilon
    points = {"epsilon": xs, "mean": band.mean, "low": band.low, "high": band.high}
    shown = {
        "at": [epsilon(x) for x in xs],
        "error": [against(x, target, about.show) for x in band.mean],
    }
    limits = [{"y": target, "text": f"Target {exact(target, about.show)}"}] if target else []
    marks = [
        {"epsilon": x, "text": text, "chosen": chosen}
        for x, text, chosen in (
            (recommended, f"Needs ε {against(recommended, ceiling, epsilon)}", True),
            (ceiling, f"Ceiling {exact(ceiling)}", False),
        )
        if x is not None and (chosen or min(xs) <= x <= max(xs))
    ]
    # Far to the left the error dwarfs the target, so the axis stops where the target can be seen.
    top = max(band.high) if target is None else min(max(*band.high, 1.25 * target), 6 * target)
    unit = " (%)" if about.unit == "percent" else ""
    knob = sweep.guaranteed_epsilon is None
    return (
        _curve(about.label + unit, about.axis_format, knob)
        .params(top=top or 1)
        .rows(points={**points, **shown, "step": range(len(xs))}, limits=limits, marks=marks)
    )


@chart
def _curve(title: str, form: str, knob: bool) -> Any:
    x = epsilon_axis(title=f"{'ε setting' if knob else 'Guaranteed ε'} (larger is less private)")
    scale = alt.Scale(domain=alt.ExprRef("[0, top]"), nice=False)
    axis = alt.Axis(title=title, format=form, tickCount=5)
    points = alt.Chart(named("points")).encode(x)
    mean = points.encode(alt.Y("mean:Q", scale=scale, axis=axis))
    tip = [alt.Tooltip("at:N", title="ε"), alt.Tooltip("error:N", title="Mean")]
    limits = alt.Chart(named("limits")).encode(y="y:Q")
    colour = alt.ExprRef(f"datum.chosen ? '{CHOSEN}' : '{INK}'")
    marks = alt.Chart(named("marks")).encode(x)
    on_right = "scale('x', datum.epsilon) > width - (datum.chosen ? 95 : 60)"
    return alt.layer(
        points.mark_area(color=NOISY, opacity=0.2, clip=True).encode(y="low:Q", y2="high:Q"),
        mean.mark_line(color=NOISY, clip=True),
        limits.mark_rule(color=TARGET, strokeDash=[5, 4], strokeWidth=1.5),
        marks.mark_rule(color=colour, strokeWidth=alt.ExprRef("datum.chosen ? 2 : 0.75")),
        limits.mark_text(color=TARGET, align="right", dy=-8).encode(
            x=alt.value("width"), text="text:N"
        ),
        marks.mark_text(
            color=colour,
            align=alt.ExprRef(f"{on_right} ? 'right' : 'left'"),
            dx=alt.ExprRef(f"{on_right} ? -5 : 5"),
            dy=alt.ExprRef("datum.chosen ? 8 : 40"),
            fontWeight=600,
        ).encode(y=alt.value(0), text="text:N"),
        mean.mark_circle(color=NOISY, opacity=1, size=22)
        .encode(tooltip=tip)
        .transform_filter("datum.mean <= top"),
        points.mark_point(
            stroke=NOISY,
            fill=alt.ExprRef(f"datum.mean > top ? '{PAPER}' : '{NOISY}'"),
            opacity=1,
            size=110,
        )
        .encode(y="shown:Q")
        .transform_filter("datum.step == step")
        .transform_calculate(shown="min(datum.mean, top)"),
        height=250,
    ).add_params(alt.param(name="step", value=-1), alt.param(name="top", value=1))


def histograms(histogram: Histogram, previews: Sequence[Preview] = ()) -> Chart:
    """The true bars, and over them the preview that a control called "step" picks."""
    bars = range(len(histogram.labels))
    noisy = {
        "step": [step for step in range(len(previews)) for _ in bars],
        "bar": [*bars] * len(previews),
        "rows": [round(x) for preview in previews for x in preview.example],
        "low": [round(x) for preview in previews for x in preview.band.low],
        "high": [round(x) for preview in previews for x in preview.band.high],
    }
    all_named = histogram.type == "category" or len(bars) <= _MOST_NAMED_RANGES
    rows = len(bars) if all_named else _MOST_NAMED_RANGES
    return (
        _histograms(all_named)
        .params(labels=histogram.labels, top=1.2 * max(*histogram.counts, 1))
        .properties(height=min(max(250, _BAR * rows), 60 * rows))
        .rows(truth={"bar": bars, "rows": histogram.counts}, noisy=noisy)
    )


@chart
def _histograms(all_named: bool) -> Any:
    y = alt.Y(
        "bar:O",
        scale=alt.Scale(paddingInner=0.15),
        axis=alt.Axis(
            title=None,
            labelExpr="labels[datum.value]",
            labelLimit=175,
            labelPadding=7,
            labelOverlap=False if all_named else "greedy",
            ticks=False,
        ),
    )
    scale = alt.Scale(domain=alt.ExprRef("[0, top]"), nice=False, clamp=True)
    x = alt.X("rows:Q", stack=None, scale=scale, axis=alt.Axis(title="Rows", tickCount=4))
    label = {"label": "labels[datum.bar]"}
    truth = alt.Chart(named("truth")).transform_calculate(**label).encode(y)
    noisy = alt.Chart(named("noisy")).transform_filter("datum.step == step")
    noisy = noisy.transform_calculate(**label).encode(y)

    def tip(title: str) -> list[alt.Tooltip]:
        return [
            alt.Tooltip("label:N", title="Group"),
            alt.Tooltip("rows:Q", title=title, format=","),
        ]

    return alt.layer(
        truth.mark_bar(color=TRUE).encode(x, tooltip=tip("Before noise")),
        noisy.mark_rule(color=NOISY, strokeWidth=2).encode(x="low:Q", x2="high:Q"),
        noisy.mark_circle(color=NOISY, opacity=1, size=45).encode(x, tooltip=tip("After noise")),
    ).add_params(
        alt.param(name="step", value=0),
        alt.param(name="top", value=1),
        alt.param(name="labels", value=[]),
    )


def value_ranks(columns: Sequence[ColumnProfile]) -> Chart:
    """The share of rows that each column's commonest values cover (Rodrigues et al. 2025).

    Up to eight columns get a colour each. With more, a control called "column" picks one out.
    """
    shown = [column for column in columns if column.spread.ranks]
    rows = [
        {"column": column.name, "rank": rank, "share": share}
        for column in shown
        for rank, share in zip(column.spread.ranks, column.spread.shares, strict=True)
    ]
    coloured = len(shown) <= len(SERIES)
    return _value_ranks(coloured).rows(ranks=rows).keyed(x.name for x in shown if coloured)


@chart
def _value_ranks(coloured: bool) -> Any:
    lines = alt.Chart(named("ranks"), height=260).encode(
        alt.X("rank:Q", scale=log_scale(), axis=log_axis("Number of values, commonest first")),
        alt.Y("share:Q", axis=alt.Axis(title="Share of rows covered", format="%", tickCount=5)),
        tooltip=[
            alt.Tooltip("column:N", title="Column"),
            alt.Tooltip("rank:Q", title="Values", format=","),
            alt.Tooltip("share:Q", title="Rows covered", format=".1%"),
        ],
    )
    if coloured:
        return lines.mark_line(point=True).encode(alt.Color("column:N", legend=None, sort=None))
    picked = lines.transform_filter("datum.column == column")
    return alt.layer(
        lines.mark_line(color=TRUE, strokeWidth=1.25).encode(detail="column:N"),
        picked.mark_line(color=NOISY, strokeWidth=2.5),
        picked.mark_circle(color=NOISY, opacity=1),
    ).add_params(alt.param(name="column", value=""))


# Standard normal quantiles, to the three decimals that published sample sizes use.
Z = {0.95: 1.960, 0.99: 2.576}
MARGINS = (0.05, 0.03, 0.01, 0.005, 0.003)


@dataclass(frozen=True)
class Sampling:
    """The `margin` of a table's own rows, and the rows `needed` for others at each confidence."""

    margin: float
    needed: dict[float, list[int]]


def cochran(z: float, margin: float) -> int:
    """Z² p (1 − p) / e², at the share p = 1/2 that needs most."""
    return round(z**2 / 4 / margin**2)


def sampling(rows: int) -> Sampling:
    return Sampling(
        margin=min(Z[0.95] / 2 / math.sqrt(max(rows, 1)), 0.5),
        needed={margin: [cochran(z, margin) for z in Z.values()] for margin in MARGINS},
    )
