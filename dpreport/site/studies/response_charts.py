"""The explorer's charts. Each holds every step, and the page's controls pick one."""

from collections.abc import Sequence
from typing import Any

import altair as alt

from dpreport.site.charts import (
    INK,
    MUTED,
    NOISY,
    PAPER,
    SERIES,
    TRUE,
    Chart,
    chart,
    epsilon_axis,
    named,
)
from dpreport.site.studies.response_panels import ColumnPanel, Panel, PanelFigure

UNCORRECTED = SERIES[1]
NOW = "datum.mechanism == mechanism && datum.step == step"
# The column picker's value for all of them, and the whole table's place on an axis.
ALL = -1


def _params(**more: Any) -> list[alt.Parameter]:
    values = {"mechanism": 0, "step": 0, "labels": [], **more}
    return [alt.param(name=name, value=value) for name, value in values.items()]


def _tip(form: str, title: str = "Column") -> list[alt.Tooltip]:
    figures = {"mean": "Mean over runs", "low": "From", "high": "To"}
    return [
        alt.Tooltip("label:N", title=title),
        *(alt.Tooltip(f"{name}:Q", title=text, format=form) for name, text in figures.items()),
    ]


def _names_axis(label: str = "labels[datum.value]") -> alt.Axis:
    return alt.Axis(title=None, labelExpr=label, labelLimit=120, labelOverlap=False, ticks=False)


def _row(panel: Panel, step: int, place: int, figure: PanelFigure) -> dict[str, float]:
    rounded = {name: float(f"{x:.6g}") for name, x in figure._asdict().items()}
    return {"mechanism": panel.index, "step": step, "place": place, **rounded}


def by_column(panels: Sequence[Panel], name: str, title: str, form: str = ",.3~r") -> Chart:
    """A bar for each column, on an axis that stays still as the slider moves."""
    rows = [
        _row(panel, step, line.column.index, figure)
        for panel in panels
        for line in panel.lines
        for step, figure in enumerate(line.figures.get(name, []))
    ]
    tops = [
        1.6 * max((x["high"] for x in rows if x["mechanism"] == panel.index), default=0) or 1
        for panel in panels
    ]
    return (
        _by_column(title, form)
        .params(labels=[x.column.name for x in panels[0].lines], tops=tops)
        .properties(height=24 * max(len({x["place"] for x in rows}), 2))
        .rows(bars=rows)
    )


def _column_bars() -> tuple[alt.Chart, alt.ExprRef]:
    label = "{0} < 0 ? 'Whole table' : labels[{0}]"
    y = alt.Y(
        "place:O", scale=alt.Scale(paddingInner=0.3), axis=_names_axis(label.format("datum.value"))
    )
    bars = alt.Chart(named("bars")).transform_filter(NOW)
    picked = alt.ExprRef("column < 0 || column == datum.place ? 1 : 0.25")
    return bars.transform_calculate(label=label.format("datum.place")).encode(y), picked


@chart
def _by_column(title: str, form: str) -> Any:
    bars, picked = _column_bars()
    # One fixed axis serves errors a hundred times apart, so the small ones get more of it.
    scale = alt.Scale(type="sqrt", domain=alt.ExprRef("[0, tops[mechanism]]"), nice=False)
    ticks = ",.3~p" if form.endswith("p") else ",.3~r"
    axis = alt.Axis(
        title=f"{title} (low end stretched)",
        format=ticks,
        tickCount=6,
        labelOverlap="greedy",
        labelSeparation=8,
        grid=False,
    )
    return alt.layer(
        bars.mark_bar(color=NOISY, opacity=picked).encode(
            alt.X("mean:Q", stack=None, scale=scale, axis=axis), tooltip=_tip(form)
        ),
        bars.mark_rule(color=INK, strokeWidth=1.5, opacity=picked).encode(x="low:Q", x2="high:Q"),
        bars.mark_text(align="right", opacity=picked).encode(
            x=alt.value("width"), text=alt.Text("mean:Q", format=form)
        ),
    ).add_params(*_params(column=ALL, tops=[]))


def changed(panels: Sequence[Panel]) -> Chart:
    """Changed against unchanged, for the whole table and for each column."""
    rows = [
        _row(panel, step, place, figure)
        for panel in panels
        for place, figures in [(ALL, panel.figures), *enumerate(x.figures for x in panel.lines)]
        for step, figure in enumerate(figures.get("changed", []))
    ]
    names = [x.column.name for x in panels[0].lines]
    return _changed().params(labels=names).properties(height=26 * (len(names) + 1)).rows(bars=rows)


@chart
def _changed() -> Any:
    bars, picked = _column_bars()
    axis = alt.Axis(title="Share of cells changed", format="%", tickCount=4, grid=False)
    x = alt.X("mean:Q", stack=None, scale=alt.Scale(domain=[0, 1]), axis=axis)
    return alt.layer(
        bars.mark_bar(color=TRUE, opacity=picked).encode(x, x2=alt.X2Datum(1)),
        bars.mark_bar(color=NOISY, opacity=picked).encode(x, tooltip=_tip(".1%")),
        bars.mark_rule(color=INK, strokeWidth=1.5, opacity=picked).encode(x="low:Q", x2="high:Q"),
        bars.mark_text(align="left", dx=6).encode(
            x=alt.XDatum(1), text=alt.Text("mean:Q", format=".0%")
        ),
    ).add_params(*_params(column=ALL))


def distribution(panels: Sequence[Panel], column: ColumnPanel) -> Chart:
    """The true bars, and over them the rows as handed over and after correction."""
    histogram = column.histogram
    rows = [
        {
            **{"mechanism": panel.index, "step": step, "place": place, "raw": raw},
            **{name: round(x) for name, x in zip(PanelFigure._fields, figure, strict=True)},
        }
        for panel in panels
        for line in [panel.lines[column.index]]
        for raw, bands in enumerate((line.corrected, line.uncorrected))
        for step, band in enumerate(bands)
        for place, figure in enumerate(zip(band.mean, band.low, band.high, strict=True))
    ]
    bars, tallest = len(histogram.labels), max(histogram.counts)
    return (
        _distribution(column.numeric)
        .params(
            labels=histogram.labels,
            top=min(max(tallest, *(x["high"] for x in rows)), 1.6 * tallest),
        )
        .properties(height=140 if column.numeric else max(70, bars * (20 if bars <= 12 else 15)))
        .rows(truth={"place": range(bars), "mean": histogram.counts}, noisy=rows)
    )


@chart
def _distribution(upright: bool) -> Any:
    # A range is too long for a narrow bar, so the axis shows where it starts.
    across = alt.Axis(
        title=None,
        labelExpr="replace(labels[datum.value], regexp('(–| to ).*'), '')",
        labelAngle=0,
        labelOverlap="greedy",
        labelSeparation=14,
        ticks=False,
    )
    bar, length, name = (alt.X, alt.Y, "y") if upright else (alt.Y, alt.X, "x")
    place = bar(
        "place:O",
        scale=alt.Scale(paddingInner=0.12, domain=alt.ExprRef("sequence(length(labels))")),
        axis=across if upright else _names_axis(),
    )
    rows = length(
        "mean:Q",
        stack=None,
        scale=alt.Scale(domain=alt.ExprRef("[0, top]"), nice=False, clamp=True),
        axis=alt.Axis(title="Rows", tickCount=3, format=".3~s"),
    )
    label = "labels[datum.place]"
    truth = alt.Chart(named("truth")).transform_calculate(label=label).encode(place)
    noisy = alt.Chart(named("noisy")).transform_filter(NOW).transform_calculate(label=label)
    noisy = noisy.encode(place)
    colour = alt.ExprRef(f"datum.raw ? '{UNCORRECTED}' : '{NOISY}'")
    true_tip = [
        alt.Tooltip("label:N", title="Group"),
        alt.Tooltip("mean:Q", title="Rows", format=","),
    ]
    return alt.layer(
        truth.mark_bar(color=TRUE).encode(rows, tooltip=true_tip),
        # A chart is one image to a screen reader, and describing each mark only slows the slider.
        noisy.mark_rule(color=colour, strokeWidth=1.5, aria=False).encode(
            **{name: "low:Q", f"{name}2": "high:Q"}
        ),
        noisy.mark_point(
            color=colour,
            filled=True,
            opacity=1,
            size=34,
            aria=False,
            shape=alt.ExprRef("datum.raw ? 'diamond' : 'circle'"),
        ).encode(rows, tooltip=_tip(",", "Group")),
    ).add_params(*_params(top=1))


def radar() -> Chart:
    """The script supplies the rows: each has an `angle` and a `reach` of at most 1."""
    return _radar().rows(web=[], spokes=[], outlines=[], cells=[])


@chart
def _radar() -> Any:
    radius = "min(width * 0.27, height / 2 - 26)"

    def polar(name: str) -> alt.Chart:
        return (
            alt.Chart(named(name))
            .transform_calculate(
                x=f"width / 2 + {radius} * datum.reach * sin(datum.angle)",
                y=f"height / 2 - {radius} * datum.reach * cos(datum.angle)",
            )
            .encode(alt.X("x:Q", scale=None, axis=None), alt.Y("y:Q", scale=None, axis=None))
        )

    def lines(name: str, keep: str = "true") -> alt.Chart:
        return polar(name).transform_filter(keep).encode(detail="line:N", order="angle:Q")

    side = "sin(datum.angle)"
    closed: dict[str, Any] = {"interpolate": "linear-closed", "strokeJoin": "round"}
    return alt.layer(
        lines("web").mark_line(color="var(--rule)", strokeWidth=1, **closed),
        lines("outlines", "!datum.line").mark_line(
            stroke=MUTED, strokeWidth=1.5, fill=TRUE, fillOpacity=0.55, **closed
        ),
        lines("outlines", "datum.line").mark_line(color=NOISY, strokeDash=[5, 3], **closed),
        polar("cells")
        .mark_point(color=NOISY, stroke=PAPER, filled=True, opacity=1, size=110)
        .encode(tooltip=[alt.Tooltip("label:N", title="Changed")]),
        polar("spokes")
        .mark_text(
            align=alt.ExprRef(f"abs({side}) < 0.01 ? 'center' : {side} > 0 ? 'left' : 'right'"),
            dy=alt.ExprRef("-8 * pow(cos(datum.angle), 31)"),
            limit=alt.ExprRef(f"width / 2 - 14 - {radius} * 1.06 * abs({side})"),
            fontWeight=alt.ExprRef("datum.picked ? 700 : 400"),
            fontSize=11,
        )
        .encode(text="label:N"),
        height=340,
    )


def curves(panels: Sequence[Panel], knobs: Sequence[float], name: str, title: str) -> Chart:
    """A share of the whole table against the knob, with a line and a band for each mechanism."""
    rows = [
        {**_row(panel, step, ALL, figure), "epsilon": knobs[step], "label": panel.name}
        for panel in panels
        for step, figure in enumerate(panel.figures.get(name, []))
    ]
    dashed = [not panel.guaranteed for panel in panels]
    return _curves(title, len(panels)).params(dashed=dashed).rows(points=rows)


@chart
def _curves(title: str, mechanisms: int) -> Any:
    colours = alt.Scale(domain=list(range(mechanisms)), range=SERIES[:mechanisms])
    points = alt.Chart(named("points")).encode(
        epsilon_axis(title="ε setting (larger is less private)"),
        alt.Color("mechanism:N", scale=colours, legend=None),
    )
    mean = points.encode(alt.Y("mean:Q", axis=alt.Axis(title=title, format=".3~p", tickCount=5)))
    return alt.layer(
        points.mark_area(opacity=0.18).encode(y="low:Q", y2="high:Q"),
        mean.mark_line(
            strokeWidth=alt.ExprRef("datum.mechanism == mechanism ? 3 : 1.5"),
            strokeDash=alt.ExprRef("dashed[datum.mechanism] ? [5, 4] : [1, 0]"),
        ),
        mean.mark_circle(opacity=1, size=alt.ExprRef("datum.step == step ? 110 : 14")).encode(
            tooltip=_tip(".2p", "Mechanism")
        ),
        height=220,
    ).add_params(*_params(dashed=[]))
