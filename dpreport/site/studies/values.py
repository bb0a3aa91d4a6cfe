"""The page of a `values` experiment, and its weight slider for an attribute (Alkaabi 2024)."""

import numpy as np

from dpreport.metrics.columns import HYBRIDS
from dpreport.model import significant
from dpreport.results import Report
from dpreport.site import charts
from dpreport.site.charts import MUTED, NOISY, RAMP, Chart, Layer, chart, field, quantity, tooltip
from dpreport.site.figures import band_rows, banded
from dpreport.site.glossary import metric
from dpreport.site.view import View
from dpreport.studies.base import Sweep
from dpreport.studies.values.experiment import ValuesResult, ValuesStudy, parabola, scores
from dpreport.wording import epsilon, number

QUESTION = "What does noise on each person’s number do?"

RULES = [("hybrid-pg", "Privacy gain"), ("hybrid-nmi", "Shared information")]
_DAY = 86_400_000
_MOST_BOXES = 20
_EPSILONS = tooltip(epsilon=("ε setting", ""), guaranteed=("Guaranteed ε", ""))


class _ValuesPanel:
    """What the page shows of one sweep. Its title tells it from the attribute's other sweeps."""

    def __init__(self, sweep: Sweep, study: ValuesStudy, sweeps: list[Sweep]) -> None:
        siblings, parts = [x for x in sweeps if x.attribute == sweep.attribute], [sweep.attribute]
        if any(x.mechanism != sweep.mechanism for x in siblings):
            parts.append(sweep.mechanism)
        if sweep.sensitivity and any(x.sensitivity != sweep.sensitivity for x in siblings):
            parts.append(f"sensitivity {number(sweep.sensitivity[0])}")
        self.title, self.sweep, self.study = ", ".join(parts), sweep, study

    @property
    def boxes(self) -> Chart:
        """A box plot of the values before noise, and at each ε."""
        settings, dates = self._settings(_MOST_BOXES), self.study.histogram.type == "date"
        rows = [
            {"label": label, "before": point < 0}
            | {key: x * _DAY if dates else x for key, x in self.study.boxes[point + 1]}
            for point, label in {-1: "Before noise", **settings}.items()
        ]
        kind, scale = ("T", {"type": "utc"}) if dates else ("Q", {"zero": False})
        low, first, median = (
            field(f"{name}:{kind}", scale=scale, axis={"title": "Value", "tickCount": 5})
            for name in ("low", "first", "median")
        )
        colour = charts.Expr(f"datum.before ? '{MUTED}' : '{NOISY}'")
        y = field("label:N", sort=None, axis={"title": None, "ticks": False})
        box = Layer("boxes", rows).encode(y=y)
        return chart(
            box.mark("rule", color=colour, strokeWidth=1.5).encode(x=low, x2="high"),
            box.mark("bar", color=colour, stroke=colour, size=14).encode(x=first, x2="third"),
            box.mark("tick", color=charts.PAPER, size=14, thickness=2, opacity=1).encode(x=median),
            height=24 * len(rows),
        )

    @property
    def histograms(self) -> Chart:
        """The true histogram, under the mean noisy one at a few values of ε."""
        histogram, settings = self.study.histogram, self._settings(len(RAMP))
        noisy = [
            {"line": line, "bar": bar, "rows": round(rows)}
            for line, point in enumerate(settings)
            for bar, rows in enumerate(self.sweep.previews[point].band.mean)
        ]
        x = charts.labelled("bar", labelAngle=0, labelOverlap="greedy", labelSeparation=10)
        y, colour = quantity("rows", "Rows"), field("line:O", scale={"range": RAMP}, legend=None)
        truth = Layer("truth", {"bar": range(len(histogram.counts)), "rows": histogram.counts})
        return chart(
            truth.mark("bar", color=charts.TRUE).encode(x=x, y=y),
            Layer("noisy", noisy).mark("line", interpolate="step").encode(x=x, y=y, color=colour),
            height=230,
            labels=histogram.labels,
        ).keyed(settings.values(), (f"ramp-{i + 1}" for i in range(len(RAMP))))

    def _settings(self, most: int) -> dict[int, str]:
        """Points spread evenly over the grid, both ends included, each with its ε in words."""
        nominal, guaranteed = self.sweep.epsilon, _guaranteed(self.sweep)
        return {
            i: f"ε {number(nominal[i])}"
            + ("" if nominal[i] == guaranteed[i] else f" ({epsilon(guaranteed[i])})")
            for i in np.linspace(0, len(nominal) - 1, most).round().astype(int).tolist()
        }


def page(result: ValuesResult, report: Report) -> View:
    pairs = zip(result.sweeps, result.studies, strict=True)
    panels = [_ValuesPanel(sweep, study, result.sweeps) for sweep, study in pairs]
    columns = [(x.title, x.study.optima) for x in panels]
    if len(result.sweeps) > len(result.overall):
        for x in result.overall:
            parts = [x.mechanism, x.sensitivity and f"sensitivity {number(x.sensitivity)}"]
            details = [str(part) for part in parts if part and len(result.overall) > 1]
            columns.append((", ".join(["All together", *details]), x.optima))
    context = {
        "result": result,
        "panels": panels,
        "rules": RULES,
        "rule": _rule(report),
        "columns": columns,
        "weakest": max(panels, key=lambda x: _inflation(x.sweep), default=None),
        "blurred": max(panels, key=lambda x: x.sweep.metrics["misplaced"].mean[0], default=None),
        "nominal": any(sweep.epsilon != sweep.guaranteed_epsilon for sweep in result.sweeps),
        "across": {x: _across(panels, x) for x in (*HYBRIDS.values(), "misplaced")},
    }
    return View("studies/values.html", context)


def attribute_section(result: ValuesResult, report: Report, attribute: str) -> View | None:
    """The weight slider for the attribute's first sweep, which a hybrid rule goes by."""
    pairs = zip(result.sweeps, result.studies, strict=True)
    sweep, study = next((x for x in pairs if x[0].attribute == attribute), (None, None))
    if sweep is None or study is None or len(sweep.epsilon) < 2:
        return None
    weights = sorted({best.privacy_weight for best in study.optima})
    context = {
        "result": result,
        "sweep": sweep,
        "optima": [(weights.index(best.privacy_weight), best) for best in study.optima],
        "weights": weights,
        "start": int(np.argmin(np.abs(np.array(weights) - report.policy.privacy_weight))),
        "rules": RULES,
        "rule": _rule(report),
        "chart": _score_chart(sweep, study, weights),
    }
    return View("studies/values-weights.html", context)


def _across(panels: list[_ValuesPanel], name: str) -> Chart:
    """One metric against the nominal ε, with a line for each sweep."""
    about = metric(name)
    rows = [
        {"title": panel.title, **row}
        for panel in panels
        for x in [panel.sweep]
        for row in band_rows(x.metrics[name], epsilon=x.epsilon, guaranteed=_guaranteed(x))
    ]
    points = Layer("points", rows).encode(
        x=charts.epsilon_axis("ε setting"),
        y=quantity("mean", about.label, about.axis_format),
        color=field("title:N", sort=None, legend=None),
    )
    tip = tooltip(title="Attribute") + _EPSILONS + tooltip(mean=("Mean", about.axis_format))
    return chart(*banded(points, tip), height=240).keyed(x.title for x in panels)


def _score_chart(sweep: Sweep, study: ValuesStudy, weights: list[float]) -> Chart:
    """The score at each ε, its parabola and the best ε, for the controls "rule" and "weight"."""
    grid = np.array(sweep.epsilon)
    wide = bool(grid[-1] > 30 * grid[0])
    fine = significant((np.geomspace if wide else np.linspace)(grid[0], grid[-1], 25), 4)
    points, fits, bests = [], [], []
    for best in study.optima:
        key = {"rule": best.rule, "weight": weights.index(best.privacy_weight)}
        score = scores([sweep], best.rule, best.privacy_weight)
        points += [
            {**key, "epsilon": x, "guaranteed": most, "score": y}
            for x, most, y in zip(grid, _guaranteed(sweep), significant(score, 7), strict=True)
        ]
        if len(grid) > 2:
            fitted = significant(parabola(sweep.epsilon, score)(fine), 7)
            fits += [{**key, "epsilon": x, "score": y} for x, y in zip(fine, fitted, strict=True)]
        bests.append({**key, "epsilon": best.epsilon})
    x = charts.epsilon_axis("ε setting")
    if not wide:
        x |= {"scale": {"zero": False, "nice": False}, "axis": {"title": x["axis"]["title"]}}
    y = quantity("score", "Score", scale={"zero": False}, minExtent=45)
    scored, curve, rule = (
        Layer(name, rows).where("datum.rule == rule && datum.weight == weight").encode(x=x)
        for name, rows in {"points": points, "fits": fits, "bests": bests}.items()
    )
    tip = _EPSILONS + tooltip(score=("Score", ".4~r"))
    return chart(
        curve.mark("line", color=MUTED, strokeDash=charts.DASHED, strokeWidth=1.5).encode(y=y),
        rule.mark("rule", color=charts.CHOSEN, strokeWidth=2.5),
        scored.mark("line", color=NOISY, point=True).encode(y=y, tooltip=tip),
        height=240,
        rule="hybrid-nmi",
        weight=0,
    )


def _guaranteed(sweep: Sweep) -> list[float]:
    return sweep.guaranteed_epsilon or []


def _inflation(sweep: Sweep) -> float:
    return _guaranteed(sweep)[0] / sweep.epsilon[0]


def _rule(report: Report) -> str:
    return "hybrid-nmi" if report.policy.rule == "target" else report.policy.rule
