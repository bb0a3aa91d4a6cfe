"""Charts, as Vega-Lite specifications with their rows.

    points = Layer("points", {"epsilon": [...], "mean": [...], "step": [...]})
    line = points.where("datum.step == step").mark("line", color=NOISY)
    chart(line.encode(x=epsilon_axis(), y=quantity("mean", "Error")), height=220, step=0)

Marks, channels and their properties are Vega-Lite's own, and a test holds every chart to its
schema. They are plain dictionaries, because Altair's copying took half the time of writing a site.

Field names are fixed, and users' names are only ever values. Users' text may go in an axis, legend
or chart title, never in an encoding's title. A chart fills its container; for small multiples put
several figures in `<div class="grid">`, which reflows on a phone.

The colours are CSS variables, so they follow dark mode and print. They cannot be interpolated: a
continuous scale takes `HEAT`. The rest of the theme is in templates/static/charts.js.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Any

import numpy as np

from dpreport.wording import shortened

# Each colour has one meaning on every page.
TRUE = "var(--true)"  # the data as it is
NOISY = "var(--noisy)"  # what the recipient gets
TARGET = "var(--target)"  # a limit or a target
CHOSEN = "var(--chosen)"  # the recommendation
BAD = "var(--bad)"  # a broken limit, or no guarantee
INK = "var(--ink)"
MUTED = "var(--muted)"
PAPER = "var(--paper)"
SERIES = [f"var(--series-{i})" for i in range(1, 9)]
RAMP = [f"var(--ramp-{i})" for i in range(1, 6)]  # a few steps of one quantity
HEAT = "viridis"
DASHED = [5, 4]
# The letters of a name that leave a phone room for the chart beside it.
NAME_LENGTH = 22

Spec = dict[str, Any]
# A dictionary of columns, or a list of rows.
Rows = Mapping[str, Iterable[Any]] | Sequence[Mapping[str, Any]]
_TYPES = {"Q": "quantitative", "O": "ordinal", "N": "nominal", "T": "temporal"}


class Expr(Spec):
    """A Vega expression, in place of a constant."""

    def __init__(self, text: str) -> None:
        super().__init__(expr=text)


class Layer:
    """One kind of mark, drawn from a named set of rows. Each method returns a new layer."""

    def __init__(self, name: str, rows: Rows, **spec: Any) -> None:
        self.name, self.rows, self.spec = name, rows, spec

    def mark(self, kind: str, **properties: Any) -> "Layer":
        return self._with(mark={"type": kind, **properties})

    def style(self, **properties: Any) -> "Layer":
        """Add to the properties of the mark."""
        return self._with(mark=self.spec["mark"] | properties)

    def encode(self, **channels: Any) -> "Layer":
        """Add channels. A string is short for `field` of it."""
        more = {name: field(x) if isinstance(x, str) else x for name, x in channels.items()}
        return self._with(encoding=self.spec.get("encoding", {}) | more)

    def transform(self, *steps: Spec) -> "Layer":
        return self._with(transform=[*self.spec.get("transform", []), *steps])

    def where(self, test: str) -> "Layer":
        return self.transform({"filter": test})

    def calculate(self, **fields: str) -> "Layer":
        return self.transform(*({"calculate": x, "as": name} for name, x in fields.items()))

    def _with(self, **changes: Any) -> "Layer":
        return Layer(self.name, self.rows, **self.spec | changes)


@dataclass(frozen=True)
class Chart:
    """A Vega-Lite specification with its rows, for `ui.figure` or `ui.chart`."""

    spec: Spec
    columns: Mapping[str, Mapping[str, list[Any]]]
    renderer: str = "svg"
    key: Sequence[tuple[str, str]] = ()
    least_width: int = 0

    def at_least(self, width: int) -> "Chart":
        """This many pixels wide. On a narrower screen it scrolls sideways."""
        return replace(self, least_width=width)

    def on_canvas(self, least_width: int) -> "Chart":
        """For thousands of marks, as in a heat map."""
        return replace(self.at_least(least_width), renderer="canvas")

    def keyed(self, names: Iterable[str], kinds: Iterable[str] = ()) -> "Chart":
        """With a legend in the page, which wraps where one in the chart would be cut off.

        The kinds are those of `ui.figure`, and by default the colours of `SERIES` in turn.
        """
        kinds = kinds or cycle(f"series-{i + 1}" for i in range(len(SERIES)))
        return replace(self, key=list(zip(kinds, names, strict=False)))


def chart(*layers: Layer, height: int, **parameters: Any) -> Chart:
    """The layers, lowest first. Expressions read a parameter, and a control of its name sets it.

    The parameter "labels" brings another, "names": the same, cut short enough for an axis.
    """
    if "labels" in parameters:
        parameters["names"] = shortened(parameters["labels"], NAME_LENGTH)
    spec = {
        "height": height,
        "layer": [{"data": {"name": x.name}, **x.spec} for x in layers],
        "params": [
            {"name": name, **(x if isinstance(x, Expr) else {"value": x})}
            for name, x in parameters.items()
        ],
    }
    datasets = {x.name: x.rows for x in layers}
    return Chart(spec, {name: _columns(rows) for name, rows in datasets.items()})


def field(shorthand: str, **properties: Any) -> Spec:
    """A channel that shows a field. The second end of a range, such as `x2`, takes no type.

    >>> field("low:Q", stack=None)
    {'field': 'low', 'type': 'quantitative', 'stack': None}
    """
    name, _, kind = shorthand.partition(":")
    return {"field": name, **({"type": _TYPES[kind]} if kind else {}), **properties}


def tooltip(**titles: str | tuple[str, str]) -> list[Spec]:
    """A line for each field, given its title, or for a figure its title and format."""
    return [
        field(f"{name}:N", title=x)
        if isinstance(x, str)
        else field(f"{name}:Q", title=x[0], format=x[1])
        for name, x in titles.items()
    ]


def quantity(
    name: str, title: str | None, form: str = "", scale: Spec | None = None, **axis: Any
) -> Spec:
    """A figure along an axis, never stacked."""
    axis = {"title": title, "tickCount": 5, **({"format": form} if form else {}), **axis}
    return field(f"{name}:Q", stack=None, scale=scale or {}, axis=axis)


def up_to(top: str = "top", **options: Any) -> Spec:
    """A scale from zero to an expression, which stays still while a slider moves."""
    return {"domain": Expr(f"[0, {top}]"), "nice": False, **options}


def labelled(name: str, gap: float | None = None, **axis: Any) -> Spec:
    """Places 0, 1, 2 … named by the parameter "labels". `gap` is the share left between bars."""
    plain = {"title": None, "labelExpr": "names[datum.value]", "labelLimit": 0, "ticks": False}
    return field(f"{name}:O", scale={"paddingInner": gap} if gap else {}, axis=plain | axis)


def logarithmic(name: str, title: str, form: str = ",~r", along: str = "x", **scale: Any) -> Spec:
    """A figure along a log axis, labelled at 1, 2 and 5 where there is room."""
    round_figure = "test(/^[125]e/, format(datum.value, '.0e'))"
    decade = "test(/^1e/, format(datum.value, '.0e'))"
    # Where 2 and 5 do not all fit, dropping only some would make the scale look uneven.
    decades = f"log(domain('{along}')[1] / domain('{along}')[0]) / LN10"
    roomy = f"abs(span(range('{along}'))) > {100 if along == 'x' else 60} * {decades}"
    axis = {
        "title": title,
        "labelExpr": f"({roomy} ? {round_figure} : {decade}) ? format(datum.value, '{form}') : ''",
        "labelOverlap": "greedy",
        "gridOpacity": Expr(f"{decade} ? 1 : 0"),
    }
    return field(f"{name}:Q", scale={"type": "log", "nice": False, **scale}, axis=axis)


def epsilon_axis(name: str = "ε") -> Spec:
    return logarithmic("epsilon", f"{name} (larger is less private)")


def _columns(rows: Rows) -> dict[str, list[Any]]:
    """The rows as columns, which are a third the size in JSON. NaN is not JSON, so it is null."""
    if isinstance(rows, Sequence):
        names = dict.fromkeys(name for row in rows for name in row)
        rows = {name: [row.get(name) for row in rows] for name in names}
    return {name: [_plain(x) for x in column] for name, column in rows.items()}


def _plain(value: Any) -> Any:
    if isinstance(value, float):
        return None if value != value else int(value) if value.is_integer() else value
    return value.item() if isinstance(value, np.generic) else value
