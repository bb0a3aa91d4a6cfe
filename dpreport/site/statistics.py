"""Statistics in words, rows and charts, for the advice and for figures that were published."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import altair as alt
import pandas as pd

from dpreport.config.fields import Where
from dpreport.config.statistics import StatisticSettings
from dpreport.products.base import Published, PublishedTable
from dpreport.results import Report
from dpreport.site.charts import BAD, INK, NOISY, Chart, chart, named
from dpreport.site.view import Page, View
from dpreport.wording import apart, interval, listed, number, percent

Show = Callable[..., str]
Column = Sequence[float | None]
_ROW_HEIGHT = 17


def title(settings: StatisticSettings) -> str:
    """
    >>> title(StatisticSettings(statistic="mean", of="pay", by=["sex"], where={"age": [18, 64]}))
    'Mean pay by sex, where age is 18 to 64'
    """
    kind, of = settings.statistic, settings.of
    if of is None:
        what = "Number of people" if settings.unit == "people" else "Count"
    elif not isinstance(of, str):
        what = f"Share for whom {_conditions(of)}{',' * bool(settings.by)}"
    elif kind == "quantile":
        what = f"The {percent(settings.q, 6)} quantile of {of}"
    else:
        what = f"{'Total' if kind == 'sum' else kind.capitalize()} {of}"
    rest = [f"where {_conditions(settings.where)}"] * bool(settings.where)
    rest += [f"weighted by {settings.weighted_by}"] * bool(settings.weighted_by)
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
    return percent if settings.statistic == "share" else number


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
    """`figures` are the estimates, and the low and high ends of their intervals."""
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
    return (
        _intervals(settings.statistic == "share")
        .params(
            labels=[" · ".join(x) or "Overall" for x in labels],
            groups=list(range(len(labels))),
            ends=[low - pad, high + pad],
        )
        .properties(height=max(_ROW_HEIGHT * len(labels), 40))
        .rows(figures=found, truth=truth)
    )


@chart
def _intervals(share: bool) -> Any:
    y = alt.Y(
        "group:O",
        scale=alt.Scale(domain=alt.ExprRef("groups")),
        axis=alt.Axis(
            title=None,
            labelExpr="labels[datum.value]",
            labelLimit=alt.ExprRef("max(130, width * 0.4)"),
            ticks=False,
            grid=True,
        ),
    )
    scale = alt.Scale(domain=alt.ExprRef("ends"), nice=False, clamp=True, zero=False)
    axis = alt.Axis(title=None, tickCount=4, format="~%" if share else ",~r", orient="top")
    form = ".3~%" if share else ",.5~r"
    figures = (
        alt.Chart(named("figures"))
        .transform_filter("datum.step == step")
        .transform_calculate(label="labels[datum.group]")
        .encode(y, color=alt.when("datum.meets").then(alt.value(NOISY)).otherwise(alt.value(BAD)))
    )
    tips = [alt.Tooltip("label:N", title="Group")] + [
        alt.Tooltip(f"{field}:Q", title=name, format=form)
        for field, name in (("value", "Estimate"), ("low", "Low"), ("high", "High"))
    ]
    x = alt.X("value:Q", scale=scale, axis=axis)
    return alt.layer(
        figures.mark_rule(strokeWidth=2).encode(
            alt.X("low:Q", scale=scale, axis=axis),
            x2="high:Q",
            opacity=alt.when("datum.meets").then(alt.value(1)).otherwise(alt.value(0.4)),
        ),
        # A dot that is off the scale would be drawn at its end.
        figures.transform_filter("inrange(datum.value, ends)")
        .mark_circle(opacity=1, size=45)
        .encode(x, tooltip=tips),
        alt.Chart(named("truth")).mark_tick(color=INK, thickness=1.5, size=13).encode(x, y),
    ).add_params(
        alt.param(name="step", value=0),
        alt.param(name="labels", value=[]),
        alt.param(name="groups", value=[]),
        alt.param(name="ends", value=[0, 1]),
    )


# Longer tables are cut short on the page, and have no chart. The CSV file has every row.
MOST_ROWS, MOST_CHARTED = 500, 60


@dataclass(frozen=True)
class ShownTable:
    """`number` counts a release's exports from 1."""

    number: int
    export: Published
    table: PublishedTable

    @property
    def title(self) -> str:
        return title(self.table.settings)

    @property
    def file(self) -> str:
        return f"published/{f'{self.number}/' * (self.number > 1)}{self.table.name}.csv"

    @property
    def rows(self) -> list[Row]:
        x = self.table
        return list(rows(x.settings, self._labels, (x.estimate, x.low, x.high), x.reliable))

    @property
    def chart(self) -> Chart | None:
        x = self.table
        if not 1 < len(x.estimate) <= MOST_CHARTED:
            return None
        return intervals(x.settings, self._labels, [(x.estimate, x.low, x.high, x.reliable)])

    @property
    def _labels(self) -> list[tuple[str, ...]]:
        return list(islice(zip(*self.table.labels, strict=True), MOST_ROWS)) or [()]


def _all(report: Report) -> list[ShownTable]:
    """The newest export comes first."""
    exports = reversed(list(enumerate(report.published, 1)))
    return [ShownTable(number, x, table) for number, x in exports for table in x.tables]


def latest(report: Report, name: str) -> ShownTable | None:
    return next((x for x in _all(report) if x.table.name == name), None)


def pages(report: Report) -> list[Page]:
    view = View("ways/statistics/published.html", {"tables": _all(report)})
    return [Page("published.html", "Published figures", view)] if report.published else []


def tables(report: Report) -> dict[str, pd.DataFrame]:
    written = {True: "true", False: "false"}
    return {
        x.file: x.table.table.assign(reliable=[written[y] for y in x.table.reliable])
        for x in _all(report)
    }
