"""The page of a `values` experiment, and its weight slider for an attribute (Alkaabi 2024)."""

from typing import Any

import numpy as np

from dpreport.experiments.sweep import Sweep
from dpreport.experiments.values.hybrid import Optimum, parabola, scores
from dpreport.experiments.values.result import Study, ValuesResult
from dpreport.metrics.values import HYBRIDS
from dpreport.model import significant
from dpreport.report.charts import Chart
from dpreport.report.experiments import values_charts as charts
from dpreport.report.view import View
from dpreport.results import Report
from dpreport.wording import number

QUESTION = "What does noise on each person’s number do?"

RULES = [("hybrid-pg", "Privacy gain"), ("hybrid-nmi", "Shared information")]


def page(result: ValuesResult, report: Report) -> View:
    titles = _titles(result)
    panels = [
        {
            "title": title,
            "sweep": sweep,
            "study": study,
            "boxes": charts.boxes(sweep, study),
            "histograms": charts.overlaid(sweep, study),
        }
        for title, sweep, study in zip(titles, result.sweeps, result.studies, strict=True)
    ]
    columns: list[tuple[str, list[Optimum]]] = [
        (title, study.optima) for title, study in zip(titles, result.studies, strict=True)
    ]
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
        "weakest": max(panels, key=_inflation, default=None),
        "blurred": max(panels, key=_error, default=None),
        "knob": any(sweep.epsilon != sweep.guaranteed_epsilon for sweep in result.sweeps),
        "across": {
            x: charts.across(titles, result.sweeps, x) for x in (*HYBRIDS.values(), "misplaced")
        },
    }
    return View("experiments/values.html", context)


def attribute_section(result: ValuesResult, report: Report, attribute: str) -> View | None:
    """For the attribute's first sweep, which is the one that a hybrid rule goes by."""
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
    return View("experiments/values-weights.html", context)


def _score_chart(sweep: Sweep, study: Study, weights: list[float]) -> Chart:
    grid = np.array(sweep.epsilon)
    wide = bool(grid[-1] > 30 * grid[0])
    fine = significant((np.geomspace if wide else np.linspace)(grid[0], grid[-1], 25), 4)
    points, fits, bests = [], [], []
    for best in study.optima:
        key = {"rule": best.rule, "weight": weights.index(best.privacy_weight)}
        score = scores([sweep], best.rule, best.privacy_weight)
        points += [
            {**key, "epsilon": x, "guaranteed": guaranteed, "score": y}
            for x, guaranteed, y in zip(
                grid, sweep.guaranteed_epsilon or [], significant(score, 7), strict=True
            )
        ]
        if len(grid) > 2:
            fitted = significant(parabola(sweep.epsilon, score)(fine), 7)
            fits += [{**key, "epsilon": x, "score": y} for x, y in zip(fine, fitted, strict=True)]
        bests.append({**key, "epsilon": best.epsilon})
    return charts.score(wide).rows(points=points, fits=fits, bests=bests)


def _titles(result: ValuesResult) -> list[str]:
    """Each sweep's attribute, with whatever else tells it from the attribute's other sweeps."""
    titles = []
    for sweep in result.sweeps:
        siblings = [x for x in result.sweeps if x.attribute == sweep.attribute]
        parts = [sweep.attribute]
        if any(x.mechanism != sweep.mechanism for x in siblings):
            parts.append(sweep.mechanism)
        if sweep.sensitivity and any(x.sensitivity != sweep.sensitivity for x in siblings):
            parts.append(f"sensitivity {number(sweep.sensitivity[0])}")
        titles.append(", ".join(parts))
    return titles


def _inflation(panel: dict[str, Any]) -> float:
    return float(panel["sweep"].guaranteed_epsilon[0] / panel["sweep"].epsilon[0])


def _error(panel: dict[str, Any]) -> float:
    return float(panel["sweep"].metrics["misplaced"].mean[0])


def _rule(report: Report) -> str:
    return "hybrid-nmi" if report.policy.rule == "target" else report.policy.rule
