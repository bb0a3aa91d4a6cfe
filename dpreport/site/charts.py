"""Altair charts, each kind built once on named data and then given its rows.

    @chart
    def curve(title: str) -> alt.Chart:              # built once for each `title`
        step = alt.param(name="step", value=0)       # a control called "step" sets this
        return (
            alt.Chart(named("points"), height=220)
            .mark_line(color=NOISY)
            .encode(epsilon_axis(), alt.Y("mean:Q", axis=alt.Axis(title=title)))
            .transform_filter("datum.step == step")
            .add_params(step)
        )

    curve("Error").rows(points={"epsilon": [...], "mean": [...], "step": [...]})

Field names are fixed, and users' names are only ever values. Users' text may go in an axis, legend
or chart title, never in an encoding's title. A single or layered chart fills its container; for
small multiples put several figures in `<div class="grid">`, which reflows on a phone.

The colours are CSS variables, so they follow dark mode and print. They cannot be interpolated: a
continuous scale takes `HEAT`. The rest of the theme is in templates/static/charts.js.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, wraps
from itertools import cycle
from typing import Any, ParamSpec

import altair as alt
import numpy as np
import pandas as pd
from altair.utils.schemapi import debug_mode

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
HEAT: Any = "viridis"

Rows = pd.DataFrame | Mapping[str, Any] | Sequence[Mapping[str, Any]]
P = ParamSpec("P")


@dataclass(frozen=True)
class Chart:
    """A Vega-Lite specification with its rows, for `ui.figure` or `ui.chart`."""

    spec: Mapping[str, Any]
    columns: Mapping[str, Mapping[str, list[Any]]] = field(default_factory=dict)
    renderer: str = "svg"
    key: Sequence[tuple[str, str]] = ()
    least_width: int = 0

    def rows(self, **datasets: Rows) -> "Chart":
        """Attach each named dataset: a DataFrame, a dict of columns or a list of rows."""
        columns = {name: _columns(rows) for name, rows in datasets.items()}
        return replace(self, columns={**self.columns, **columns})

    def params(self, **values: Any) -> "Chart":
        """Other starting values for the chart's parameters: domains, titles, a target."""
        params = [
            {**x, "value": values[x["name"]]} if x["name"] in values else x
            for x in self.spec["params"]
        ]
        return self.properties(params=params)

    def properties(self, **properties: Any) -> "Chart":
        """Other top-level properties, such as `height` or `title`."""
        return replace(self, spec={**self.spec, **properties})

    def on_canvas(self, least_width: int = 0) -> "Chart":
        """For thousands of marks, as in a heat map. On a narrower screen it scrolls sideways."""
        return replace(self, renderer="canvas", least_width=least_width)

    def keyed(self, names: Iterable[str], kinds: Iterable[str] = ()) -> "Chart":
        """With a legend in the page, which wraps where one in the chart would be cut off.

        The kinds are those of `ui.figure`, and by default the colours of `SERIES` in turn.
        """
        kinds = kinds or cycle(f"series-{i + 1}" for i in range(len(SERIES)))
        return replace(self, key=list(zip(kinds, names, strict=False)))


def chart(build: Callable[P, Any]) -> Callable[P, Chart]:
    """Turn a function that makes an Altair chart into a cached one. Its arguments must hash."""

    @wraps(build)
    def built(*args: P.args, **kwargs: P.kwargs) -> Chart:
        # Altair would check every part against its schema, which takes longer than the rest.
        with debug_mode(False):
            spec = build(*args, **kwargs).to_dict(validate=False)
        # Altair's default theme fixes a size, which would override the page's.
        spec.get("config", {}).pop("view", None)
        return Chart({key: x for key, x in spec.items() if key != "$schema" and x != {}})

    cached: Any = lru_cache(maxsize=256)(built)
    return cached  # type: ignore[no-any-return]


def named(name: str) -> alt.NamedData:
    return alt.NamedData(name=name)


def epsilon_axis(field: str = "epsilon", title: str = "ε (larger is less private)") -> alt.X:
    """ε along a log axis, labelled at 1, 2 and 5 where there is room."""
    return alt.X(f"{field}:Q", title="ε", scale=log_scale(), axis=log_axis(title))


def log_scale(**options: Any) -> alt.Scale:
    return alt.Scale(type="log", nice=False, **options)


def log_axis(title: Any, form: str = ",~r", scale: str = "x") -> alt.Axis:
    """The axis of a log scale, without the thicket of minor lines."""
    round_figure = "test(/^[125]e/, format(datum.value, '.0e'))"
    decade = "test(/^1e/, format(datum.value, '.0e'))"
    # Where 2 and 5 do not all fit, dropping only some would make the scale look uneven.
    decades = f"log(domain('{scale}')[1] / domain('{scale}')[0]) / LN10"
    roomy = f"abs(span(range('{scale}'))) > {100 if scale == 'x' else 60} * {decades}"
    return alt.Axis(
        title=title,
        labelExpr=f"({roomy} ? {round_figure} : {decade}) ? format(datum.value, '{form}') : ''",
        labelOverlap="greedy",
        labelSeparation=6,
        grid=True,
        gridOpacity=alt.ExprRef(f"{decade} ? 1 : 0"),
    )


def _columns(rows: Rows) -> dict[str, list[Any]]:
    """Columns are a third the size of rows in JSON. NaN is not JSON, so it becomes null."""
    if isinstance(rows, Sequence):
        names = dict.fromkeys(name for row in rows for name in row)
        rows = {name: [row.get(name) for row in rows] for name in names}
    return {str(name): [_plain(x) for x in column] for name, column in rows.items()}


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        return None if value != value else int(value) if value.is_integer() else value
    return value
