"""Error over a grid of ε and sensitivity, with the acceptable region outlined."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import altair as alt
import numpy as np

from dpreport.experiments.sweep import Sweep
from dpreport.model import Bools, round_up, significant
from dpreport.report.charts import BAD, HEAT, Chart, chart, named
from dpreport.report.glossary import metric


def heat_map(
    sweep: Sweep,
    peers: Sequence[Sweep],
    limits: Mapping[str, tuple[str, float]],
    true_sensitivity: float,
) -> Chart:
    """A control called "metric" picks the colours, whose scale is shared with the peers.

    `limits` gives, for each metric, the metric and limit that decide what is acceptable.
    """
    epsilons, sensitivities = sorted(set(sweep.epsilon)), sorted(set(sweep.sensitivity or ()))
    shape = len(sensitivities), len(epsilons)
    edges = [
        dict(zip(("x", "y", "x2", "y2"), edge, strict=True), metric=name)
        for name, (judge, limit) in limits.items()
        for edge in _outline(np.reshape(sweep.metrics[judge].mean, shape) < limit)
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
            "suffix": "%" if about.unit == "percent" else "",
        }
    understated = int(np.searchsorted(sensitivities, true_sensitivity))
    cells = {name: significant(band.mean, 3).tolist() for name, band in sweep.metrics.items()}
    return (
        _heat_map()
        .params(epsilons=epsilons, sensitivities=sensitivities, scales=scales)
        .rows(
            cells={**cells, "guaranteed": round_up(sweep.guaranteed_epsilon or [], 3).tolist()},
            edges=edges,
            floor=[{"y": understated}] if understated else [],
        )
        .on_canvas()
    )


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
        f"' guarantees ε = ' + cell.guaranteed + '. Error: ' + {show.format('cell[metric]')}"
    )
    cells = (
        alt.Chart(named("cells"))
        .transform_window(i="row_number()")
        .transform_calculate(
            x="(datum.i - 1) % across",
            y="(datum.i - 1 - datum.x) / across",
            x2="datum.x + wide",
            y2="datum.y + tall",
            shade="datum[metric] || 1e-300",
        )
        .mark_rect(clip=True, tooltip=alt.TooltipContent("data"))
        .encode(x, y, colour, x2="x2:Q", y2="y2:Q")
    )
    edges = alt.Chart(named("edges")).transform_filter("datum.metric == metric")
    edges = edges.encode(x, y, x2="x2:Q", y2="y2:Q")
    return alt.layer(
        cells,
        edges.mark_rule(color="black", strokeWidth=4, opacity=0.5, strokeCap="square"),
        edges.mark_rule(color="white", strokeWidth=2.25, strokeCap="square"),
        alt.Chart(named("floor")).mark_rule(color=BAD, strokeWidth=2, strokeDash=[5, 3]).encode(y),
        height=220,
    ).add_params(
        alt.param(name="metric", value="mape"),
        alt.param(name="epsilons", value=[]),
        alt.param(name="sensitivities", value=[]),
        alt.param(name="scales", value={}),
        alt.param(name="cell", value={}),
        alt.param(name="tip", expr=tip),
        alt.param(name="across", expr="length(epsilons)"),
        # Each cell overlaps the next a little, which hides the seams between them.
        alt.param(name="wide", expr="1 + across / 300"),
        alt.param(name="tall", expr="1 + length(sensitivities) / 200"),
    )
