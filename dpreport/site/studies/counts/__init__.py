"""The page of a `counts` experiment (Rodrigues et al. 2025)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dpreport.metrics.columns import ACCEPTABLE_MAPE, HISTOGRAM_METRICS
from dpreport.products.proposal import Recommendation
from dpreport.results import Report
from dpreport.site.charts import NOISY, Chart, Expr, Layer, chart, logarithmic, quantity, tooltip
from dpreport.site.figures import beside, error_curve, sampling, value_ranks
from dpreport.site.glossary import metric
from dpreport.site.studies.counts.heat_map import HeatMap, Limit, heat_map
from dpreport.site.view import View
from dpreport.studies.base import Band, Sweep
from dpreport.studies.counts import CountsResult

QUESTION = "How accurate is a published histogram at each ε?"

_CURVE_POINTS = 25


@dataclass(frozen=True)
class _Panel:
    """What the page shows of one sweep. `curve` is a thinned copy, in order of guaranteed ε."""

    title: str
    curve: Sweep
    entropy: float
    cells: int
    advice: Recommendation | None
    curves: dict[str, Chart]
    heat: HeatMap | None
    targets: dict[str, float]


def page(result: CountsResult, report: Report) -> View:
    panels = [_panel(sweep, result, report) for sweep in result.sweeps]
    names = list(dict.fromkeys(sweep.attribute for sweep in result.sweeps))
    context: dict[str, Any] = {"result": result, "panels": panels}
    if panels:
        first = result.sweeps[0]
        guaranteed, steps = first.guaranteed_epsilon or [], panels[0].curve.epsilon
        sensitivities = np.array(first.sensitivity)
        # The least sensitivity comes first, and ε = 1 makes the plainest example of it.
        worst = int(np.argmin(np.abs(np.log(first.epsilon))))
        answered = [x for x in panels if x.advice and x.advice.guaranteed_epsilon]
        alike = [x for x in panels if x.curve.mechanism == first.mechanism]
        context |= {
            "metrics": [(name, metric(name).label) for name in HISTOGRAM_METRICS],
            "opening": next(iter(panels[0].targets), "mape" if panels[0].heat else "misplaced"),
            "targeted": [x for x in HISTOGRAM_METRICS if any(x in y.targets for y in panels)],
            "answered": sorted(
                answered, key=lambda x: (x.advice and x.advice.guaranteed_epsilon) or 0
            ),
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


def _panel(sweep: Sweep, result: CountsResult, report: Report) -> _Panel:
    name = sweep.attribute
    advice = next(
        (x for x in report.recommendations if (x.attribute, x.share) == (name, "counts")), None
    )
    targets = advice.targets if advice else {}
    if advice and (advice.experiment, advice.mechanism) != (result.name, sweep.mechanism):
        advice = None
    needed = dict.fromkeys(targets, advice.guaranteed_epsilon if advice else None)
    limits = {x: _limit(x, targets) for x in sweep.metrics}
    curve = _by_guarantee(sweep)
    several = len({x.mechanism for x in result.sweeps}) > 1
    is_grid = len(set(sweep.sensitivity or ())) > 1
    return _Panel(
        title=f"{name}, {sweep.mechanism}" if several else name,
        curve=curve,
        entropy=next(x.spread.entropy or 0 for x in report.profile.columns if x.name == name),
        cells=next(len(x.cell_counts) for x in report.histograms if x.name == name),
        advice=advice,
        curves={x: error_curve(curve, x, targets.get(x), needed.get(x), None) for x in limits},
        heat=heat_map(sweep, result.sweeps, limits, result.true_sensitivity) if is_grid else None,
        targets=targets,
    )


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


def _entropy_against_error(panels: list[_Panel], name: str) -> Chart:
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
