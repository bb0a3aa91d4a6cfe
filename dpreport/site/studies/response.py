"""The randomized-response explorer: one slider, and six views of what the noise does.

Its figures are arranged by mechanism, column and step. Each chart holds every step, and the page's
controls pick one.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dpreport.results import Report
from dpreport.schema.attribute import Histogram
from dpreport.schema.labels import format_value
from dpreport.site import charts
from dpreport.site.charts import NOISY, SERIES, TRUE, Chart, Expr, Layer, chart, field, quantity
from dpreport.site.figures import banded, true_and_noisy
from dpreport.site.view import View
from dpreport.studies.base import Band, Sweep
from dpreport.studies.response.experiment import Original, Protected, ResponseResult
from dpreport.wording import interval, percent, ungrouped

QUESTION = "What does swapping each person’s value at random do?"

# The page holds a line for each step, mechanism and column. Past this many it skips steps.
MOST_LINES = 2_500
FEWEST_STEPS = 5
MOST_SPOKES = 24
SCORES = {
    "changed": "Cells changed",
    "misplaced": "Histogram error",
    "commonest_share": "Top five values still on top",
}
UNCORRECTED = SERIES[1]
NOW = "datum.mechanism == mechanism && datum.step == step"
# The column picker's value for all of them, and the whole table's place on an axis.
ALL = -1
_CONTROLS = {"mechanism": 0, "step": 0, "column": ALL}
_PICKED = Expr("column < 0 || column == datum.place ? 1 : 0.25")


class PanelFigure(NamedTuple):
    mean: float
    low: float
    high: float


# By name, a figure for each step of the slider.
Figures = dict[str, list[PanelFigure]]


class ColumnPanel:
    """One column as it was before any noise."""

    def __init__(self, index: int, original: Original, histogram: Histogram) -> None:
        self.index, self.original, self.histogram = index, original, histogram
        self.name, self.bars = histogram.name, len(histogram.labels)
        self.numeric = bool(original.statistics)

    def show(self, value: float, digits: int = 3) -> str:
        """A value of this column, with digits enough to show a hundredth of its spread."""
        if self.histogram.type == "date":
            # A word joiner keeps a line from breaking inside the date.
            return format_value(value, "date").replace("-", "-\u2060")
        size, spread = abs(self.original.statistics["mean"]), self.original.statistics["deviation"]
        return ungrouped(
            value, digits + (min(int(math.log10(size / spread)), 7) if size > spread > 0 else 0)
        )


class PanelLine:
    """One column under one mechanism. The histograms have a band for each step."""

    def __init__(
        self, column: ColumnPanel, sweep: Sweep, noisy: Protected, steps: list[int]
    ) -> None:
        self.column = column
        self.figures = _column_figures(column.original, sweep.metrics | noisy.statistics, steps)
        self.corrected = [sweep.previews[step].band for step in steps]
        self.uncorrected = [noisy.bars[step] for step in steps] if noisy.bars else []


class Panel:
    """One mechanism. `figures` are those of the whole table."""

    def __init__(
        self, index: int, result: ResponseResult, columns: Sequence[ColumnPanel], steps: list[int]
    ) -> None:
        overall, by_name = result.overall[index], {x.name: x for x in columns}
        self.index, self.overall, self.name = index, overall, overall.mechanism
        # Whether there are rows, and they mislead as they stand.
        self.needs_correction = overall.gives_rows and overall.corrected
        guaranteed = overall.guaranteed_epsilon
        self.guaranteed = guaranteed and [guaranteed[step] for step in steps]
        places = sum(x.original.commonest for x in columns) / len(columns)
        self.figures = _figures(overall.metrics, steps, places)
        self.lines = [
            PanelLine(by_name[sweep.attribute], sweep, protected, steps)
            for sweep, protected in zip(result.sweeps, result.protected, strict=True)
            if sweep.mechanism == overall.mechanism
        ]

    def across(self, name: str, step: int) -> tuple[float, float] | None:
        """The least and the greatest of the columns' means."""
        means = [x.figures[name][step].mean for x in self.lines if name in x.figures]
        return (min(means), max(means)) if means else None


def _divided(figures: list[PanelFigure], unit: float) -> list[PanelFigure]:
    return [PanelFigure(*(float(f"{x / unit:.5g}") for x in figure)) for figure in figures]


def _column_figures(original: Original, bands: Mapping[str, Band], steps: list[int]) -> Figures:
    figures = _figures(bands, steps, original.commonest or 1)
    # Columns of different scale compare once each is put in units of its own spread.
    if spread := original.statistics.get("deviation"):
        units = {
            "mean_difference": spread,
            "variance_difference": spread**2,
            "uncorrected_mean_difference": spread,
            "uncorrected_variance_difference": spread**2,
            "euclidean": spread * math.sqrt(original.statistics["rows"]),
        }
        figures |= {
            f"scaled_{name}": _divided(figures[name], unit)
            for name, unit in units.items()
            if name in figures
        }
    return figures


def _figures(bands: Mapping[str, Band], steps: list[int], commonest: float) -> Figures:
    figures = {
        name: [PanelFigure(x.mean[step], x.low[step], x.high[step]) for step in steps]
        for name, x in bands.items()
    }
    # A column with under five values has fewer to keep, so a share reads better than a count.
    figures["commonest_share"] = _divided(figures["commonest_kept"], commonest)
    if "unchanged" in figures:
        figures["changed"] = [
            PanelFigure(1 - x.mean, 1 - x.high, 1 - x.low) for x in figures["unchanged"]
        ]
    return figures


def page(result: ResponseResult, report: Report) -> View:
    if not result.sweeps or result.sample is None:
        return View("studies/response/empty.html")
    grid = result.sweeps[0].epsilon
    most = max(MOST_LINES // len(result.sweeps), FEWEST_STEPS)
    steps = np.linspace(0, len(grid) - 1, min(most, len(grid))).round().astype(int).tolist()
    nominals = [grid[step] for step in steps]
    histograms = {x.name: x for x in report.histograms}
    columns = [ColumnPanel(i, x, histograms[x.attribute]) for i, x in enumerate(result.originals)]
    panels = [Panel(i, result, columns, steps) for i in range(len(result.overall))]
    # The page opens on a mechanism that could be recommended, if there is one.
    first = max(panels, key=lambda x: (bool(x.guaranteed), x.overall.gives_rows))
    context = {
        "result": result,
        "nominals": nominals,
        "steps": steps,
        "skipped_steps": len(grid) - len(steps),
        "start": min(range(len(nominals)), key=lambda i: abs(math.log(nominals[i]))),
        "first": first,
        "columns": columns,
        "numeric": [x for x in columns if x.numeric],
        "panels": panels,
        "by_name": {x.name: x for x in panels},
        "conditional": [x.name for x in columns if not x.histogram.declared],
        "sample_rows": len(result.sample.columns[0].original),
        "most_spokes": MOST_SPOKES,
        "charts": {x.__name__: x for x in (by_column, changed, distribution, radar, curves)},
        "scores": SCORES,
    }
    data = {
        "mostSpokes": MOST_SPOKES,
        # By mechanism; then for the whole table, and each column.
        "scores": [[_scores(x.figures), *(_scores(y.figures) for y in x.lines)] for x in panels],
        "columns": [
            {
                "name": sample.attribute,
                "numeric": column.numeric,
                "labels": sample.labels,
                "places": sample.places,
                "original": sample.original,
                "protected": [
                    {"kept": run.kept, "changed": [run.changed[step] for step in steps]}
                    if (run := sample.protected.get(panel.name))
                    else None
                    for panel in panels
                ],
            }
            for column, sample in zip(columns, result.sample.columns, strict=True)
        ],
    }
    return View(
        "studies/response/page.html",
        context,
        scripts=("studies/response/explorer.js",),
        styles=("studies/response/explorer.css",),
        data=data,
    )


def _scores(figures: Figures) -> dict[str, list[list[str]]]:
    """What each card reads at each step: its figure, and the ends of its range."""
    return {x: [interval(*step, percent) for step in figures[x]] for x in SCORES if x in figures}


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
    label = "{0} < 0 ? 'Whole table' : {1}[{0}]"
    y = charts.labelled("place", 0.3, labelExpr=label.format("datum.value", "names"))
    bars = Layer("bars", rows).where(NOW).encode(y=y)
    bars = bars.calculate(label=label.format("datum.place", "labels"))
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
        ranges if column.numeric else {},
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
