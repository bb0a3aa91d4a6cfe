"""Error over a grid of ε and sensitivity, with the acceptable region outlined."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import altair as alt
import numpy as np

from dpreport.model import Bools, round_up
from dpreport.site.charts import BAD, HEAT, Chart, chart, named
from dpreport.site.glossary import metric
from dpreport.studies.base import Sweep

# In pixels: a cell that can be pointed at, and a canvas that any browser can hold.
_CELL_WIDTH, _CELL_HEIGHT, _AXIS, _LONGEST = 7.5, 9, 70, 4000


class Limit(NamedTuple):
    """A setting passes if this metric's mean is at most `most`."""

    metric: str
    most: float
    from_policy: bool = True


@dataclass(frozen=True)
class HeatMap:
    """By metric: what is outlined, and the sweep's passing point of least guaranteed ε."""

    chart: Chart
    sweep: Sweep
    limits: Mapping[str, Limit]
    least: dict[str, int | None]


def heat_map(
    sweep: Sweep,
    peers: Sequence[Sweep],
    limits: Mapping[str, Limit],
    true_sensitivity: float,
) -> HeatMap:
    """A control called "metric" picks the colours, whose scale is shared with the peers."""
    epsilons, sensitivities = sorted(set(sweep.epsilon)), sorted(set(sweep.sensitivity or ()))
    shape = len(sensitivities), len(epsilons)
    passing = {x: np.array(sweep.metrics[y.metric].mean) <= y.most for x, y in limits.items()}
    edges = [
        dict(zip(("x", "y", "x2", "y2"), edge, strict=True), metric=name)
        for name, passes in passing.items()
        for edge in _outline(passes.reshape(shape))
    ]
    scales = {}
    for name in sweep.metrics:
        top = max(max(peer.metrics[name].mean) for peer in peers) or 1
        low = min(min(peer.metrics[name].mean) for peer in peers)
        high = math.ceil(math.log10(top))
        least = min(math.floor(math.log10(max(low, top / 1e4))), high - 1)
        about = metric(name)
        scales[name] = {
            "domain": [10.0**least, 10.0**high],
            "ticks": [10.0**power for power in range(least, high + 1)],
            "format": about.axis_format,
            "in_full": ".6~p" if about.unit == "share" else ",.6~r",
            "suffix": "%" if about.unit == "percent" else "",
            "limit": limits[name],
        }
    understated = int(np.searchsorted(sensitivities, true_sensitivity))
    cells = {name: band.mean for name, band in sweep.metrics.items()}
    guaranteed = np.array(sweep.guaranteed_epsilon)
    drawing = (
        _heat_map()
        .params(epsilons=epsilons, sensitivities=sensitivities, scales=scales)
        .rows(
            cells={**cells, "guaranteed": round_up(guaranteed, 3).tolist()},
            edges=edges,
            floor=[{"y": understated}] if understated else [],
        )
        .properties(height=min(max(220, _CELL_HEIGHT * len(sensitivities)), _LONGEST))
        .on_canvas(least_width=min(round(_CELL_WIDTH * len(epsilons)) + _AXIS, _LONGEST))
    )
    best = {
        name: int(np.where(passes, guaranteed, np.inf).argmin()) if passes.any() else None
        for name, passes in passing.items()
    }
    return HeatMap(drawing, sweep, limits, best)


def _outline(inside: Bools) -> Iterator[tuple[int, int, int, int]]:
    """The borders of the region as segments (x, y, x2, y2), each as long as it can be."""
    padded = np.pad(inside, 1)
    for y, borders in enumerate(padded[1:] != padded[:-1]):
        for start, end in np.flatnonzero(np.diff(borders)).reshape(-1, 2).tolist():
            yield start, y, end, y
    for x, borders in enumerate((padded[:, 1:] != padded[:, :-1]).T):
        for start, end in np.flatnonzero(np.diff(borders)).reshape(-1, 2).tolist():
            yield x, start, x, end


def _axis(values: str, title: str) -> dict[str, Any]:
    """Grids need not be evenly spaced, so cells go by position and are labelled by value."""
    return {
        "scale": alt.Scale(domain=alt.ExprRef(f"[0, length({values})]"), nice=False),
        "axis": alt.Axis(
            title=title,
            grid=False,
            values=alt.ExprRef(f"sequence(0.5, length({values}), ceil(length({values}) / 6))"),
            labelExpr=f"format({values}[floor(datum.value)], ',.3~r')",
        ),
    }


@chart
def _heat_map() -> Any:
    x = alt.X("x:Q", **_axis("epsilons", "ε setting"))
    y = alt.Y("y:Q", **_axis("sensitivities", "Sensitivity"))
    show = "format({}, scales[metric].format) + scales[metric].suffix"
    colour = alt.Color(
        "shade:Q",
        scale=alt.Scale(
            type="log", scheme=HEAT, domain=alt.ExprRef("scales[metric].domain"), clamp=True
        ),
        legend=alt.Legend(
            title=None,
            values=alt.ExprRef("scales[metric].ticks"),
            gradientLength=260,
            gradientThickness=8,
            labelExpr=show.format("datum.value"),
            labelOverlap="greedy",
            labelSeparation=8,
        ),
    )
    tip = (
        "'ε setting ' + epsilons[cell.x] + ' at sensitivity ' + sensitivities[cell.y] + "
        "' guarantees ε = ' + cell.guaranteed + '. Error: ' + "
        "format(cell[metric], scales[metric].in_full) + scales[metric].suffix + "
        "(cell[scales[metric].limit[0]] <= scales[metric].limit[1] ? '. Passes.' : '. Fails.')"
    )
    cells = (
        alt.Chart(named("cells"))
        .transform_window(i="row_number()")
        .transform_calculate(
            x="(datum.i - 1) % across",
            y="(datum.i - 1 - datum.x) / across",
            x2="datum.x + 1",
            y2="datum.y + 1",
            shade="datum[metric] || 1e-300",
        )
        # Each cell overlaps the next a little, which hides the seams between them.
        .mark_rect(clip=True, x2Offset=0.75, y2Offset=-0.75, tooltip=alt.TooltipContent("data"))
        .encode(x, y, colour, x2="x2:Q", y2="y2:Q")
    )
    edges = alt.Chart(named("edges")).transform_filter("datum.metric == metric")
    edges = edges.encode(x, y, x2="x2:Q", y2="y2:Q")
    return alt.layer(
        cells,
        edges.mark_rule(color="black", strokeWidth=4, opacity=0.5, strokeCap="square"),
        edges.mark_rule(color="white", strokeWidth=2.25, strokeCap="square"),
        alt.Chart(named("floor")).mark_rule(color=BAD, strokeWidth=2, strokeDash=[5, 3]).encode(y),
    ).add_params(
        alt.param(name="metric", value="mape"),
        alt.param(name="epsilons", value=[]),
        alt.param(name="sensitivities", value=[]),
        alt.param(name="scales", value={}),
        alt.param(name="cell", value={}),
        alt.param(name="tip", expr=tip),
        alt.param(name="across", expr="length(epsilons)"),
    )
