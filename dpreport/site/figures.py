"""The charts, and the parts of charts, that several pages share."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from dpreport.products.proposal import Recommendation
from dpreport.schema.attribute import Histogram
from dpreport.schema.profile import ColumnProfile
from dpreport.site import charts
from dpreport.site.charts import Chart, Expr, Layer, Spec, chart, field, quantity, tooltip
from dpreport.site.glossary import metric
from dpreport.studies.base import Band, Preview, Sweep
from dpreport.wording import against, epsilon, exact

# A bar is tall enough for its name. Ranges come in order, so past this many some go unnamed.
_BAR = 16
_MOST_NAMED_RANGES = 54
# Standard normal quantiles, to the three decimals that published sample sizes use.
Z = {0.95: 1.960, 0.99: 2.576}
MARGINS = (0.05, 0.03, 0.01, 0.005, 0.003)


def band_rows(band: Band, **columns: Sequence[Any]) -> list[dict[str, Any]]:
    """A row for each point of a band, with that point's value of each of `columns`."""
    columns |= {"mean": band.mean, "low": band.low, "high": band.high}
    return [dict(zip(columns, x, strict=True)) for x in zip(*columns.values(), strict=True)]


def banded(points: Layer, tip: list[Spec]) -> tuple[Layer, Layer, Layer]:
    """The band from "low" to "high", and the line and dots of the mean, which `points` encodes."""
    return (
        points.mark("area", opacity=0.18).encode(y=field("low:Q", stack=None), y2="high"),
        points.mark("line"),
        points.mark("circle", opacity=1, size=30).encode(tooltip=tip),
    )


class Level(NamedTuple):
    """A yardstick across a chart. Its text stands at one `side`, and `drop` pixels lower."""

    y: float
    text: str
    colour: str = charts.MUTED
    side: str = "right"
    drop: int = -7


def levels(lines: Sequence[Level]) -> tuple[Layer, Layer]:
    """Dashed horizontal rules, and their texts."""
    rows, colour = Layer("levels", [x._asdict() for x in lines]), Expr("datum.colour")
    x = Expr("datum.side == 'right' ? width : 4")
    texts = rows.mark("text", color=colour, x=x, align=Expr("datum.side"), dy=Expr("datum.drop"))
    return (
        rows.mark("rule", color=colour, strokeDash=charts.DASHED, strokeWidth=1.25).encode(y="y:Q"),
        texts.encode(y="y:Q", text="text:N"),
    )


def epsilon_marks(needed: float | None, ceiling: float | None, shown: bool) -> tuple[Layer, Layer]:
    """Vertical rules at the recommended ε and, if `shown`, at the ceiling, and their texts."""
    marks = [(needed, f"Needs ε {against(needed, ceiling, epsilon)}", True)]
    marks += [(ceiling, f"Ceiling {exact(ceiling)}", False)] * shown
    rows = [{"epsilon": x, "text": text, "chosen": chosen} for x, text, chosen in marks if x]
    rules = Layer("marks", rows).encode(x="epsilon:Q")
    colour = Expr(f"datum.chosen ? '{charts.CHOSEN}' : '{charts.INK}'")
    texts = beside(rules, "scale('x', datum.epsilon) > width - (datum.chosen ? 95 : 60)", 5)
    return (
        rules.mark("rule", color=colour, strokeWidth=Expr("datum.chosen ? 2 : 0.75")),
        texts.style(color=colour, y=0, dy=Expr("datum.chosen ? 8 : 40"), fontWeight=600),
    )


def beside(points: Layer, near_the_edge: str, gap: int) -> Layer:
    """Each point's "text" to its right, or to its left where the expression holds."""
    align, dx = (Expr(f"{near_the_edge} ? {x}") for x in ("'right' : 'left'", f"-{gap} : {gap}"))
    return points.mark("text", align=align, dx=dx).encode(text="text:N")


def target_curves(row: Recommendation) -> dict[str, Chart]:
    """By metric, the curve on which each of a recommendation's targets is met."""
    return {
        name: error_curve(row.curve, name, target, row.guaranteed_epsilon, row.ceiling)
        for name, target in row.targets.items()
        if row.curve and name in row.curve.metrics
    }


def error_curve(
    sweep: Sweep, name: str, target: float | None, needed: float | None, ceiling: float | None
) -> Chart:
    """One metric against the guaranteed ε (the nominal one, if there is none), with its band.

    A control called "step" moves a dot along it.
    """
    band, about = sweep.metrics[name], metric(name)
    xs = sweep.guaranteed_epsilon or sweep.epsilon
    errors = [against(x, target, about.show) for x in band.mean]
    rows = band_rows(band, epsilon=xs, at=[*map(epsilon, xs)], error=errors, step=range(len(xs)))
    points = Layer("points", rows).encode(
        x=charts.epsilon_axis("Guaranteed ε" if sweep.guaranteed_epsilon else "ε setting"),
        y=quantity("mean", about.axis_title, about.axis_format, charts.up_to()),
    )
    area, line, dots = banded(points, tooltip(at="ε", error="Mean"))
    limits = [Level(target, f"Target {exact(target, about.show)}", charts.TARGET)] if target else []
    fill = Expr(f"datum.mean > top ? '{charts.PAPER}' : '{charts.NOISY}'")
    now = points.where("datum.step == step").calculate(shown="min(datum.mean, top)")
    # Far to the left the error dwarfs the target, so the axis stops where the target can be seen.
    top = max(band.high) if target is None else min(max(*band.high, 1.25 * target), 6 * target)
    return chart(
        area.style(clip=True),
        line.style(clip=True),
        *levels(limits),
        *epsilon_marks(needed, ceiling, shown=min(xs) <= (ceiling or 0) <= max(xs)),
        dots.where("datum.mean <= top"),
        now.mark("point", stroke=charts.NOISY, fill=fill, opacity=1, size=110).encode(y="shown:Q"),
        height=250,
        step=-1,
        top=top or 1,
    )


def true_and_noisy(
    histogram: Histogram, noisy: Layer, names: Spec, rows: Spec, *, upright: bool = False
) -> tuple[Layer, Layer, Layer]:
    """The true bars, and at each "place" of `noisy` a rule from "low" to "high" and a dot.

    `names` and `rows` are properties of the two axes. The chart needs "labels" and "top".
    """
    across, along = ("x", "y") if upright else ("y", "x")
    channels = {
        across: charts.labelled("place", 0.15, **names),
        along: quantity("mean", "Rows", scale=charts.up_to(clamp=True), **rows),
    }
    truth = Layer("truth", {"place": range(len(histogram.counts)), "mean": histogram.counts})
    truth, noisy = (
        x.calculate(label="labels[datum.place]").encode(**channels) for x in (truth, noisy)
    )
    tip = tooltip(label="Group", mean=("Before noise", ","))
    return (
        truth.mark("bar", color=charts.TRUE).encode(tooltip=tip),
        noisy.mark("rule", color=charts.NOISY).encode(**{along: "low:Q", f"{along}2": "high"}),
        noisy.mark("point", color=charts.NOISY, filled=True, opacity=1, size=45),
    )


def histograms(histogram: Histogram, previews: Sequence[Preview] = ()) -> Chart:
    """The true bars, and over them the preview that a control called "step" picks."""
    bars = len(histogram.labels)
    noisy = {
        "step": [step for step in range(len(previews)) for _ in range(bars)],
        "place": [*range(bars)] * len(previews),
        "mean": [round(x) for preview in previews for x in preview.example],
        "low": [round(x) for preview in previews for x in preview.band.low],
        "high": [round(x) for preview in previews for x in preview.band.high],
    }
    named = bars if histogram.type == "category" else min(bars, _MOST_NAMED_RANGES)
    names = {"labelPadding": 7, "labelOverlap": named < bars and "greedy"}
    truth, rules, dots = true_and_noisy(
        histogram, Layer("noisy", noisy).where("datum.step == step"), names, {"tickCount": 4}
    )
    return chart(
        truth,
        rules.style(strokeWidth=2),
        dots.encode(tooltip=tooltip(label="Group", mean=("After noise", ","))),
        height=min(max(250, _BAR * named), 60 * named),
        step=0,
        top=1.2 * max(*histogram.counts, 1),
        labels=histogram.labels,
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
    lines = Layer("ranks", rows).encode(
        x=charts.logarithmic("rank", "Number of values, commonest first"),
        y=quantity("share", "Share of rows covered", "%"),
        tooltip=tooltip(column="Column", rank=("Values", ","), share=("Rows covered", ".1%")),
    )
    if len(shown) <= len(charts.SERIES):
        lines = lines.encode(color=field("column:N", legend=None, sort=None))
        return chart(lines.mark("line", point=True), height=260).keyed(x.name for x in shown)
    picked = lines.where("datum.column == column")
    return chart(
        lines.mark("line", color=charts.TRUE, strokeWidth=1.25).encode(detail="column:N"),
        picked.mark("line", color=charts.NOISY, strokeWidth=2.5),
        picked.mark("circle", color=charts.NOISY, opacity=1),
        height=260,
        column="",
    )


def sampling(rows: int) -> dict[str, Any]:
    """The `margin` of a table's own rows, and the rows `needed` for others at each confidence.

    That is Cochran's Z² p (1 − p) / e², at the share p = 1/2 that needs most.
    """
    return {
        "margin": min(Z[0.95] / 2 / math.sqrt(max(rows, 1)), 0.5),
        "needed": {e: [round(z**2 / 4 / e**2) for z in Z.values()] for e in MARGINS},
    }
