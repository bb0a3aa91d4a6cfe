"""A statistic in words, rows and a chart, for its forecast and for its published figures."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from dpreport.config.fields import Where
from dpreport.config.statistics import StatisticSettings
from dpreport.site import charts
from dpreport.site.charts import BAD, NOISY, Chart, Expr, Layer, chart, quantity
from dpreport.wording import Show, apart, interval, listed, number, percent, ungrouped

Column = Sequence[float | None]
# The statistics that are a value of their column, and so may be a year.
LOCATIONS = ("mean", "median", "quantile")
# In pixels: an interval, and each line of the label above it. A phone has room for `_LETTERS`.
_ROW_HEIGHT, _LINE_HEIGHT, _LETTERS = 18, 14, 48
_NAMES = {"sum": "Total", "variance": "Variance of", "stdev": "Standard deviation of"}


def title(settings: StatisticSettings) -> str:
    """What a statistic is, in words.

    >>> title(StatisticSettings(statistic="mean", of="pay", by=["sex"], where={"age": [18, 64]}))
    'Mean pay by sex, where age is 18 to 64'
    """
    if settings.title:
        return settings.title
    kind, of = settings.statistic, settings.of
    if of is None:
        what = "Number of people" if settings.unit == "people" else "Count"
    elif not isinstance(of, str):
        what = f"Share for whom {_conditions(of)}{',' * bool(settings.by)}"
    elif kind == "quantile":
        each = [percent(x, 6) for x in settings.quantiles]
        what = f"The {listed(each, 9)} quantile{'s' * bool(each[1:])} of {of}"
    else:
        what = f"{_NAMES.get(kind, kind.capitalize())} {of}"
        what += " per person" * (settings.unit == "people")
    rest = [f"where {_conditions(settings.where)}"] * bool(settings.where)
    rest += [f"weighted by {settings.weighted_by}"] * bool(settings.weighted_by)
    rest += [f"for the {settings.top} largest groups"] * bool(settings.top)
    return ", ".join([what + f" by {listed(settings.by, 8)}" * bool(settings.by), *rest])


def _conditions(where: Where) -> str:
    def worded(terms: list[Any]) -> str:
        points = (not isinstance(x, str) or re.fullmatch(r"\d{4}-\d\d-\d\d", x) for x in terms)
        return (" to " if len(terms) == 2 and all(points) else " or ").join(
            str(x) or "blank" for x in terms
        )

    return " and ".join(f"{name} is {worded(terms)}" for name, terms in where.items())


def shown(settings: StatisticSettings) -> Show:
    """How its figures are written."""
    kind = settings.statistic
    return percent if kind == "share" else ungrouped if kind in LOCATIONS else number


@dataclass(frozen=True)
class Row:
    labels: Sequence[str]
    figures: Sequence[str] | None
    reliable: bool


def rows(
    settings: StatisticSettings,
    labels: Sequence[Sequence[str]],
    figures: tuple[Column, Column, Column],
    reliable: Sequence[bool],
) -> Iterator[Row]:
    """A table's rows. `figures` are the estimates, and the two ends of their intervals."""
    show = shown(settings)
    for own, estimate, low, high, meets in zip(labels, *figures, reliable, strict=False):
        texts = None
        if estimate is not None and low is not None and high is not None:
            texts = interval(estimate, low, high, show)
            # Ends that read alike would call a noisy figure exact.
            texts = apart([estimate, low, high], show) if texts[1] == texts[2] else texts
        yield Row(own or ["Overall"], texts, meets)


def intervals(
    settings: StatisticSettings,
    labels: Sequence[Sequence[str]],
    steps: Sequence[tuple[Column, Column, Column, Sequence[bool]]],
    true: Column = (),
) -> Chart:
    """Each group's estimate and interval, at the one of `steps` that a control "step" picks."""
    found: list[dict[str, Any]] = [
        {"step": step, "group": i, "value": value, "low": low, "high": high, "meets": meets}
        for step, columns in enumerate(steps)
        for i, (value, low, high, meets) in enumerate(zip(*columns, strict=True))
        if value is not None
    ]
    truth = [{"group": i, "value": x} for i, x in enumerate(true) if x is not None]
    # An interval that says nothing would otherwise set the scale.
    span = max((x["high"] for x in found), default=0) - min((x["low"] for x in found), default=0)
    telling = [x for x in found if x["meets"] or (not truth and x["high"] - x["low"] < span / 2)]
    values = [x[end] for x in telling or ([] if truth else found) for end in ("low", "high")]
    values = [*values, *(x["value"] for x in truth)] or [0]
    low, high = min(values), max(values)
    low = min(low, 0) if settings.statistic in ("count", "sum", "share") else low
    pad = 0.05 * ((high - low) or abs(high) or 1)
    share = settings.statistic == "share"
    comma = "," * (settings.statistic not in LOCATIONS or high >= 10_000)
    form = ".3~%" if share else f"{comma}.5~r"
    scale = {"domain": Expr("ends"), "nice": False, "clamp": True, "zero": False}
    x = quantity("value", None, "~%" if share else f"{comma}~r", scale, tickCount=4, orient="top")
    names = [" · ".join(x) or "Overall" for x in labels]
    # A label stands above its interval, where it has the chart's whole width and need not be cut.
    lines = [textwrap.wrap(x, _LETTERS) or [""] for x in names]
    texts = Layer("texts", {"group": range(len(lines)), "lines": lines})
    rise = Expr(f"3 - {_LINE_HEIGHT} * length(datum.lines)")
    texts = texts.mark("text", x=0, align="left", dy=rise, lineHeight=_LINE_HEIGHT)
    y = charts.labelled("group", labels=False, grid=True)
    # A group with no figure keeps its line.
    y["scale"] = {"domain": Expr("sequence(length(labels))"), "padding": 0.8}
    figures = Layer("figures", found).where("datum.step == step").encode(x=x, y=y)
    colour = Expr(f"datum.meets ? '{NOISY}' : '{BAD}'")
    rules = figures.mark("rule", color=colour, strokeWidth=2, opacity=Expr("datum.meets ? 1 : 0.4"))
    # A dot that is off the scale would be drawn at its end.
    dots = figures.where("inrange(datum.value, ends)").calculate(label="labels[datum.group]")
    tip = charts.tooltip(
        label="Group", value=("Estimate", form), low=("Low", form), high=("High", form)
    )
    ticks = Layer("truth", truth).mark("tick", color=charts.INK, thickness=1.5, size=13)
    return chart(
        rules.encode(x="low:Q", x2="high"),
        dots.mark("circle", color=colour, opacity=1, size=45).encode(tooltip=tip),
        ticks.encode(x=x, y=y),
        texts.encode(y=y, text="lines:N"),
        height=(_ROW_HEIGHT + _LINE_HEIGHT * max(map(len, lines), default=1)) * len(lines) + 10,
        step=0,
        labels=names,
        ends=[low - pad, high + pad],
    )
