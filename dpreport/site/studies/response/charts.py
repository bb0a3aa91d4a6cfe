"""The explorer's charts. Each holds every step, and the page's controls pick one."""

from collections.abc import Sequence
from typing import Any

from dpreport.site import charts
from dpreport.site.charts import NOISY, SERIES, TRUE, Chart, Expr, Layer, chart, field, quantity
from dpreport.site.figures import banded, true_and_noisy
from dpreport.site.studies.response.panels import ColumnPanel, Panel, PanelFigure

UNCORRECTED = SERIES[1]
NOW = "datum.mechanism == mechanism && datum.step == step"
# The column picker's value for all of them, and the whole table's place on an axis.
ALL = -1
_CONTROLS = {"mechanism": 0, "step": 0, "column": ALL}
_PICKED = Expr("column < 0 || column == datum.place ? 1 : 0.25")


def _tip(form: str, title: str = "Column") -> list[charts.Spec]:
    figures = {"mean": "Mean over runs", "low": "From", "high": "To"}
    return charts.tooltip(label=title, **{name: (x, form) for name, x in figures.items()})


def _rows(panel: Panel, place: int, figures: Sequence[PanelFigure]) -> list[dict[str, Any]]:
    return [
        {"mechanism": panel.index, "step": step, "place": place}
        | {name: float(f"{x:.6g}") for name, x in figure._asdict().items()}
        for step, figure in enumerate(figures)
    ]


def _column_rows(panel: Panel, name: str) -> list[dict[str, Any]]:
    return [y for x in panel.lines for y in _rows(panel, x.column.index, x.figures.get(name, []))]


def _column_bars(rows: charts.Rows, x: charts.Spec, form: str) -> tuple[Layer, Layer]:
    """A bar for each column's mean, and a rule for its range. The picked column stands out."""
    label = "{0} < 0 ? 'Whole table' : labels[{0}]"
    y = charts.labelled("place", 0.3, labelExpr=label.format("datum.value"), labelLimit=120)
    bars = Layer("bars", rows).where(NOW).calculate(label=label.format("datum.place")).encode(y=y)
    rules = bars.mark("rule", color=charts.INK, strokeWidth=1.5, opacity=_PICKED)
    return (
        bars.mark("bar", color=NOISY, opacity=_PICKED).encode(x=x, tooltip=_tip(form)),
        rules.encode(x="low:Q", x2="high"),
    )


def by_column(panels: Sequence[Panel], name: str, title: str, form: str = ",.3~r") -> Chart:
    """A bar for each column, on an axis that stays still as the slider moves."""
    by_panel = [_column_rows(panel, name) for panel in panels]
    rows = [row for own in by_panel for row in own]
    # One fixed axis serves errors a hundred times apart, so the small ones get more of it.
    scale = charts.up_to("tops[mechanism]", type="sqrt")
    axis = {"tickCount": 6, "labelOverlap": "greedy", "labelSeparation": 8, "grid": False}
    ticks = ",.3~p" if form.endswith("p") else ",.3~r"
    x = quantity("mean", f"{title} (low end stretched)", ticks, scale, **axis)
    bars, rules = _column_bars(rows, x, form)
    figures = bars.mark("text", align="right", opacity=_PICKED)
    return chart(
        bars,
        rules,
        figures.encode(x={"value": "width"}, text=field("mean:Q", format=form), tooltip=None),
        height=24 * max(len({x["place"] for x in rows}), 2),
        labels=[x.column.name for x in panels[0].lines],
        tops=[1.6 * max((x["high"] for x in own), default=0) or 1 for own in by_panel],
        **_CONTROLS,
    )


def changed(panels: Sequence[Panel]) -> Chart:
    """Changed against unchanged, for the whole table and for each column."""
    rows = [
        row
        for x in panels
        for row in _rows(x, ALL, x.figures.get("changed", [])) + _column_rows(x, "changed")
    ]
    x = quantity("mean", "Share of cells changed", "%", {"domain": [0, 1]}, tickCount=4, grid=False)
    bars, rules = _column_bars(rows, x, ".1%")
    plain, end = bars.encode(tooltip=None), {"datum": 1}
    return chart(
        plain.style(color=TRUE).encode(x2=end),
        bars,
        rules,
        plain.mark("text", align="left", dx=6).encode(x=end, text=field("mean:Q", format=".0%")),
        height=26 * (len(panels[0].lines) + 1),
        labels=[x.column.name for x in panels[0].lines],
        **_CONTROLS,
    )


def distribution(panels: Sequence[Panel], column: ColumnPanel) -> Chart:
    """The true bars, and over them the rows as handed over and after correction."""
    rows = [
        {"mechanism": panel.index, "step": step, "place": place, "raw": raw}
        | {"mean": round(mean), "low": round(low), "high": round(high)}
        for panel in panels
        for line in [panel.lines[column.index]]
        for raw, bands in enumerate((line.corrected, line.uncorrected))
        for step, band in enumerate(bands)
        for place, (mean, low, high) in enumerate(zip(band.mean, band.low, band.high, strict=True))
    ]
    # A range is too long for a narrow bar, so the axis shows where it starts.
    starts = "replace(labels[datum.value], regexp('(–| to ).*'), '')"
    ranges = {"labelExpr": starts, "labelAngle": 0, "labelOverlap": "greedy", "labelSeparation": 14}
    truth, rules, dots = true_and_noisy(
        column.histogram,
        Layer("noisy", rows).where(NOW),
        ranges if column.numeric else {"labelLimit": 120},
        {"tickCount": 3, "format": ".3~s"},
        upright=column.numeric,
    )
    colour = Expr(f"datum.raw ? '{UNCORRECTED}' : '{NOISY}'")
    shape = Expr("datum.raw ? 'diamond' : 'circle'")
    bars, tallest = column.bars, max(column.histogram.counts)
    return chart(
        truth,
        rules.style(color=colour, strokeWidth=1.5),
        dots.style(color=colour, size=34, shape=shape).encode(tooltip=_tip(",", "Group")),
        height=140 if column.numeric else max(70, bars * (20 if bars <= 12 else 15)),
        labels=column.histogram.labels,
        top=min(max(tallest, *(x["high"] for x in rows)), 1.6 * tallest),
        mechanism=0,
        step=0,
    )


def radar() -> Chart:
    """One row as a radar chart. The script gives each point an `angle`, and a `reach` up to 1."""
    radius, side = "min(width * 0.27, height / 2 - 26)", "sin(datum.angle)"

    def polar(name: str) -> Layer:
        x, y = (field(f"{channel}:Q", scale=None, axis=None) for channel in "xy")
        return (
            Layer(name, [])
            .calculate(x=f"width / 2 + {radius} * datum.reach * {side}")
            .calculate(y=f"height / 2 - {radius} * datum.reach * cos(datum.angle)")
            .encode(x=x, y=y)
        )

    def lines(name: str, **style: Any) -> Layer:
        closed = polar(name).mark("line", interpolate="linear-closed", strokeJoin="round", **style)
        return closed.encode(detail="line:N", order="angle:Q")

    truth = lines("outlines", stroke=charts.MUTED, strokeWidth=1.5, fill=TRUE, fillOpacity=0.55)
    cells = polar("cells").encode(tooltip=charts.tooltip(label="Changed"))
    names = polar("spokes").mark(
        "text",
        align=Expr(f"abs({side}) < 0.01 ? 'center' : {side} > 0 ? 'left' : 'right'"),
        dy=Expr("-8 * pow(cos(datum.angle), 31)"),
        limit=Expr(f"width / 2 - 14 - {radius} * 1.06 * abs({side})"),
        fontWeight=Expr("datum.picked ? 700 : 400"),
        fontSize=11,
    )
    return chart(
        lines("web", color="var(--rule)", strokeWidth=1),
        truth.where("!datum.line"),
        lines("outlines", color=NOISY, strokeDash=[5, 3]).where("datum.line"),
        cells.mark("point", color=NOISY, stroke=charts.PAPER, filled=True, opacity=1, size=110),
        names.encode(text="label:N"),
        height=340,
    )


def curves(panels: Sequence[Panel], nominals: Sequence[float], name: str, title: str) -> Chart:
    """A share of the whole table against the nominal ε, as a line and band for each mechanism."""
    rows = [
        row | {"epsilon": nominals[row["step"]], "label": panel.name}
        for panel in panels
        for row in _rows(panel, ALL, panel.figures.get(name, []))
    ]
    colours = {"domain": list(range(len(panels))), "range": SERIES[: len(panels)]}
    points = Layer("points", rows).encode(
        x=charts.epsilon_axis("ε setting"),
        y=quantity("mean", title, ".3~p"),
        color=field("mechanism:N", scale=colours, legend=None),
    )
    area, line, dots = banded(points, _tip(".2p", "Mechanism"))
    width = Expr("datum.mechanism == mechanism ? 3 : 1.5")
    return chart(
        area,
        line.style(strokeWidth=width, strokeDash=Expr("dashed[datum.mechanism] ? [5, 4] : [1, 0]")),
        dots.style(size=Expr("datum.step == step ? 110 : 14")),
        height=220,
        dashed=[not panel.guaranteed for panel in panels],
        mechanism=0,
        step=0,
    )
