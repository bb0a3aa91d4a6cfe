"""The page of a `counts` experiment (Rodrigues et al. 2025)."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dpreport.metrics.columns import ACCEPTABLE_MAPE, HISTOGRAM_METRICS
from dpreport.model import Bools, round_up
from dpreport.results import Report
from dpreport.site.charts import (
    BAD,
    HEAT,
    NOISY,
    Chart,
    Expr,
    Layer,
    Spec,
    chart,
    field,
    logarithmic,
    quantity,
    tooltip,
    up_to,
)
from dpreport.site.figures import beside, error_curve, sampling, value_ranks
from dpreport.site.glossary import metric
from dpreport.site.view import View
from dpreport.studies.base import Band, Sweep
from dpreport.studies.counts import CountsResult

QUESTION = "How accurate is a published histogram at each ε?"

_CURVE_POINTS = 25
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

    def passes(self, sweep: Sweep) -> Bools:
        return np.array(sweep.metrics[self.metric].mean) <= self.most


class _CountsPanel:
    """What the page shows of one sweep. `curve` is a thinned copy, in order of guaranteed ε."""

    def __init__(self, sweep: Sweep, result: CountsResult, report: Report) -> None:
        name, rows = sweep.attribute, report.recommendations
        several = len({x.mechanism for x in result.sweeps}) > 1
        self.title = f"{name}, {sweep.mechanism}" if several else name
        self.entropy = next(x.spread.entropy or 0 for x in report.profile.columns if x.name == name)
        self.cells = next(len(x.cell_counts) for x in report.histograms if x.name == name)
        advice = next((x for x in rows if (x.attribute, x.share) == (name, "counts")), None)
        self.targets = targets = advice.targets if advice else {}
        ours = advice and (advice.experiment, advice.mechanism) == (result.name, sweep.mechanism)
        self.advice = advice if ours else None
        self.needed = self.advice.guaranteed_epsilon if self.advice else None
        self.curve = curve = _by_guarantee(sweep)
        needed = dict.fromkeys(targets, self.needed)
        self.curves = {
            x: error_curve(curve, x, targets.get(x), needed.get(x), None) for x in sweep.metrics
        }
        is_grid = len(set(sweep.sensitivity or ())) > 1
        self.heat = HeatMap(sweep, result, targets) if is_grid else None


def page(result: CountsResult, report: Report) -> View:
    panels = [_CountsPanel(sweep, result, report) for sweep in result.sweeps]
    names = list(dict.fromkeys(sweep.attribute for sweep in result.sweeps))
    context: dict[str, Any] = {"result": result, "panels": panels}
    if panels:
        first = result.sweeps[0]
        guaranteed, steps = first.guaranteed_epsilon or [], panels[0].curve.epsilon
        sensitivities = np.array(first.sensitivity)
        # The least sensitivity comes first, and ε = 1 makes the plainest example of it.
        worst = int(np.argmin(np.abs(np.log(first.epsilon))))
        alike = [x for x in panels if x.curve.mechanism == first.mechanism]
        context |= {
            "metrics": [(name, metric(name).label) for name in HISTOGRAM_METRICS],
            "opening": next(iter(panels[0].targets), "mape" if panels[0].heat else "misplaced"),
            "targeted": [x for x in HISTOGRAM_METRICS if any(x in y.targets for y in panels)],
            "answered": sorted((x for x in panels if x.needed), key=lambda x: x.needed or 0),
            "points": len(first.epsilon),
            "understated": sensitivities.min() < result.true_sensitivity,
            "overstated": sensitivities.max() > result.true_sensitivity,
            "example": (sensitivities[worst], first.epsilon[worst], guaranteed[worst]),
            "steps": steps,
            "start": int(np.argmin(np.abs(np.log(steps)))),
            "entropy": {x: _entropy_against_error(alike, x) for x in HISTOGRAM_METRICS},
            "ranks": value_ranks([x for x in report.profile.columns if x.name in names]),
            "sampling": sampling(report.profile.rows),
            "names": names,
        }
    return View("studies/counts.html", context)


def _limit(name: str, targets: dict[str, float]) -> Limit:
    """What a map of this metric outlines: its own target, or else the nearest thing to one."""
    if name in targets:
        return Limit(name, targets[name])
    if targets and name != "mape":
        return Limit(*next(iter(targets.items())))
    return Limit("mape", ACCEPTABLE_MAPE, from_policy=False)


def _by_guarantee(sweep: Sweep) -> Sweep:
    """The grid as one thinned curve, since error depends on the guaranteed ε alone."""
    guaranteed, points = np.unique(sweep.guaranteed_epsilon or [], return_index=True)
    if len(points) > _CURVE_POINTS:
        wanted = np.geomspace(guaranteed[0], guaranteed[-1], _CURVE_POINTS)
        kept = np.unique(np.searchsorted(guaranteed[:-1], wanted))
        guaranteed, points = guaranteed[kept], points[kept]
    metrics = {
        name: Band.of(np.array([band.mean, band.low, band.high])[:, points])
        for name, band in sweep.metrics.items()
    }
    grid = guaranteed.tolist()
    changes = {"epsilon": grid, "guaranteed_epsilon": grid, "sensitivity": None, "metrics": metrics}
    return sweep.replace(**changes)


def _entropy_against_error(panels: list[_CountsPanel], name: str) -> Chart:
    """A dot for each attribute, at the ε that a control called "step" picks."""
    about = metric(name)
    rows = [
        {"step": step, "text": panel.curve.attribute, "entropy": panel.entropy, "error": error}
        for panel in panels
        for step, error in enumerate(panel.curve.metrics[name].mean)
    ]
    # One scale for every ε would span so many decades that the dots lay flat.
    domains = []
    for errors in zip(*(panel.curve.metrics[name].mean for panel in panels), strict=True):
        top = 1.5 * max(errors) or 1
        domains.append([max(min(errors) / 1.5, top * 1e-4), top])
    form, domain = about.axis_format, Expr("errors[step]")
    points = Layer("points", rows).where("datum.step == step")
    points = points.encode(
        x=quantity("entropy", "Entropy (nats): more varied to the right", tickCount=6),
        y=logarithmic("error", about.axis_title, form, "y", domain=domain, clamp=True),
        tooltip=tooltip(text="Attribute", entropy=("Entropy", ".2f"), error=("Error", form)),
    )
    names = beside(points, "scale('x', datum.entropy) > width * 0.75", 7)
    # Past a few attributes the names would cover each other, so only the worst is named.
    if len(panels) > 8:
        names = names.transform({"joinaggregate": [{"op": "max", "field": "error", "as": "worst"}]})
        names = names.where("datum.error == datum.worst && datum.worst > 0")
    dots = points.mark("circle", color=NOISY, size=70, opacity=1)
    return chart(dots, names.style(fontSize=11, limit=110), height=320, step=0, errors=domains)


class HeatMap:
    """Error over a grid of ε and sensitivity, with the acceptable region outlined.

    By metric, `limits` is what is outlined, and `least` the passing point of least guaranteed ε.
    """

    def __init__(self, sweep: Sweep, result: CountsResult, targets: dict[str, float]) -> None:
        self.sweep, self.limits = sweep, {x: _limit(x, targets) for x in sweep.metrics}
        guaranteed = np.array(sweep.guaranteed_epsilon)
        self.least = {
            name: int(np.where(passes, guaranteed, np.inf).argmin()) if passes.any() else None
            for name, limit in self.limits.items()
            for passes in [limit.passes(sweep)]
        }
        self.chart = _heat_chart(sweep, result, self.limits, self.least)


def _heat_chart(
    sweep: Sweep, result: CountsResult, limits: Mapping[str, Limit], least: Mapping[str, int | None]
) -> Chart:
    """The map of a sweep. A control called "metric" picks the colours, on every sweep's scale."""
    epsilons, sensitivities = sorted(set(sweep.epsilon)), sorted(set(sweep.sensitivity or ()))
    shape = len(sensitivities), len(epsilons)
    edges = [
        dict(zip(("x", "y", "x2", "y2"), edge, strict=True), metric=name)
        for name, limit in limits.items()
        for edge in _outline(limit.passes(sweep).reshape(shape))
    ]
    understated = int(np.searchsorted(sensitivities, result.true_sensitivity))
    guaranteed = np.array(sweep.guaranteed_epsilon)
    cells = {name: band.mean for name, band in sweep.metrics.items()}
    x, y = _axis("x", "epsilons", "ε setting"), _axis("y", "sensitivities", "Sensitivity")
    outline = Layer("edges", edges).where("datum.metric == metric")
    outline = outline.mark("rule", strokeCap="square").encode(x=x, y=y, x2="x2", y2="y2")
    floor = Layer("floor", [{"y": understated}] if understated else []).encode(y=y)
    places = [
        {"metric": name, "x": at % len(epsilons) + 0.5, "y": at // len(epsilons) + 0.5}
        for name, at in least.items()
        if at is not None
    ]
    ring = Layer("least", places).where("datum.metric == metric").encode(x=x, y=y)
    ring = ring.mark("point", size=170, opacity=1)
    return chart(
        _cells(cells | {"guaranteed": round_up(guaranteed, 3).tolist()}).encode(x=x, y=y),
        outline.style(color="black", strokeWidth=4, opacity=0.5),
        outline.style(color="white", strokeWidth=2.25),
        floor.mark("rule", color=BAD, strokeWidth=2, strokeDash=[5, 3]),
        ring.style(color="black", strokeWidth=5),
        ring.style(color="white", strokeWidth=2.5),
        height=min(max(220, _CELL_HEIGHT * len(sensitivities)), _LONGEST),
        metric="mape",
        epsilons=epsilons,
        sensitivities=sensitivities,
        scales={name: _scale(name, result.sweeps) | {"limit": limits[name]} for name in cells},
        cell={},
        tip=_TIP,
        across=len(epsilons),
    ).on_canvas(least_width=min(round(_CELL_WIDTH * len(epsilons)) + _AXIS, _LONGEST))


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
