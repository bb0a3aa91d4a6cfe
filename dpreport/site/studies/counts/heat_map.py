"""Error over a grid of ε and sensitivity, with the acceptable region outlined."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dpreport.model import Bools, round_up
from dpreport.site.charts import BAD, HEAT, Chart, Expr, Layer, Spec, chart, field, up_to
from dpreport.site.glossary import metric
from dpreport.studies.base import Sweep

# In pixels: a cell that can be pointed at, and a canvas that any browser can hold.
_CELL_WIDTH, _CELL_HEIGHT, _AXIS, _LONGEST = 7.5, 9, 70, 4000
_TIP = Expr(
    "'ε setting ' + epsilons[cell.x] + ' at sensitivity ' + sensitivities[cell.y] + "
    "' guarantees ε = ' + cell.guaranteed + '. Error: ' + "
    "format(cell[metric], scales[metric].in_full) + scales[metric].suffix + "
    "(cell[scales[metric].limit[0]] <= scales[metric].limit[1] ? '. Passes.' : '. Fails.')"
)


class Limit(NamedTuple):
    """A setting passes if this metric's mean is at most `most`."""

    metric: str
    most: float
    from_policy: bool = True


@dataclass(frozen=True)
class HeatMap:
    """A sweep's map. By metric: what is outlined, and the passing point of least guaranteed ε."""

    chart: Chart
    sweep: Sweep
    limits: Mapping[str, Limit]
    least: dict[str, int | None]


def heat_map(
    sweep: Sweep, peers: Sequence[Sweep], limits: Mapping[str, Limit], true_sensitivity: float
) -> HeatMap:
    """The map of a sweep. A control called "metric" picks the colours, on the peers' scale."""
    epsilons, sensitivities = sorted(set(sweep.epsilon)), sorted(set(sweep.sensitivity or ()))
    shape = len(sensitivities), len(epsilons)
    passing = {x: np.array(sweep.metrics[y.metric].mean) <= y.most for x, y in limits.items()}
    edges = [
        dict(zip(("x", "y", "x2", "y2"), edge, strict=True), metric=name)
        for name, passes in passing.items()
        for edge in _outline(passes.reshape(shape))
    ]
    understated = int(np.searchsorted(sensitivities, true_sensitivity))
    guaranteed = np.array(sweep.guaranteed_epsilon)
    cells = {name: band.mean for name, band in sweep.metrics.items()}
    x, y = _axis("x", "epsilons", "ε setting"), _axis("y", "sensitivities", "Sensitivity")
    outline = Layer("edges", edges).where("datum.metric == metric")
    outline = outline.mark("rule", strokeCap="square").encode(x=x, y=y, x2="x2", y2="y2")
    floor = Layer("floor", [{"y": understated}] if understated else []).encode(y=y)
    drawing = chart(
        _cells(cells | {"guaranteed": round_up(guaranteed, 3).tolist()}).encode(x=x, y=y),
        outline.style(color="black", strokeWidth=4, opacity=0.5),
        outline.style(color="white", strokeWidth=2.25),
        floor.mark("rule", color=BAD, strokeWidth=2, strokeDash=[5, 3]),
        height=min(max(220, _CELL_HEIGHT * len(sensitivities)), _LONGEST),
        metric="mape",
        epsilons=epsilons,
        sensitivities=sensitivities,
        scales={name: _scale(name, peers) | {"limit": limits[name]} for name in cells},
        cell={},
        tip=_TIP,
        across=len(epsilons),
    ).on_canvas(least_width=min(round(_CELL_WIDTH * len(epsilons)) + _AXIS, _LONGEST))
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


def _scale(name: str, peers: Sequence[Sweep]) -> Spec:
    """The whole decades that a metric's colours span, and how its figures are written."""
    about, means = metric(name), [x for peer in peers for x in peer.metrics[name].mean]
    top = max(means) or 1
    high = math.ceil(math.log10(top))
    least = min(math.floor(math.log10(max(min(means), top / 1e4))), high - 1)
    return {
        "domain": [10.0**least, 10.0**high],
        "ticks": [10.0**power for power in range(least, high + 1)],
        "format": about.axis_format,
        "in_full": ".6~p" if about.unit == "share" else ",.6~r",
        "suffix": "%" if about.unit == "percent" else "",
    }


def _axis(name: str, values: str, title: str) -> Spec:
    """An axis of positions, labelled by value, since a grid need not be evenly spaced."""
    axis = {
        "title": title,
        "grid": False,
        "values": Expr(f"sequence(0.5, length({values}), ceil(length({values}) / 6))"),
        "labelExpr": f"format({values}[floor(datum.value)], ',.3~r')",
    }
    return field(f"{name}:Q", scale=up_to(f"length({values})"), axis=axis)


def _cells(columns: Mapping[str, list[float]]) -> Layer:
    scale = {"type": "log", "scheme": HEAT, "domain": Expr("scales[metric].domain"), "clamp": True}
    legend = {
        "title": None,
        "values": Expr("scales[metric].ticks"),
        "gradientLength": 260,
        "gradientThickness": 8,
        "labelExpr": "format(datum.value, scales[metric].format) + scales[metric].suffix",
        "labelOverlap": "greedy",
        "labelSeparation": 8,
    }
    return (
        Layer("cells", columns)
        .transform({"window": [{"op": "row_number", "as": "i"}]})
        .calculate(x="(datum.i - 1) % across", y="(datum.i - 1 - datum.x) / across")
        .calculate(x2="datum.x + 1", y2="datum.y + 1", shade="datum[metric] || 1e-300")
        # Each cell overlaps the next a little, which hides the seams between them.
        .mark("rect", clip=True, x2Offset=0.75, y2Offset=-0.75, tooltip={"content": "data"})
        .encode(x2="x2", y2="y2", color=field("shade:Q", scale=scale, legend=legend))
    )
