"""The page of a `synthetic` experiment, and its section on each attribute's page."""

from typing import Any

from dpreport.accounting import Cost
from dpreport.attributes.attribute import Histogram
from dpreport.config.policy import ORDERS
from dpreport.experiments.sweep import Band, Preview
from dpreport.experiments.synthetic import SyntheticResult
from dpreport.experiments.synthetic.result import Example
from dpreport.leaks import FALSE_ALARMS
from dpreport.metrics.fidelity import Fidelity
from dpreport.report.audit_verdicts import ATTACKS
from dpreport.report.charts import Chart
from dpreport.report.experiments.synthetic_charts import errors, pair_map
from dpreport.report.figures import histograms
from dpreport.report.view import View
from dpreport.results import Report

QUESTION = "How close can a table of made-up rows come to the real one?"

LABELS = {"singles": "Single columns", "pairs": "Pairs of columns", "triples": "Triples of columns"}
SUMMARIES = {
    "adaptive": "In rounds, it picks the pairs and triples of columns that its model gets most "
    "wrong, counts them with noise, and fits the model again. It follows AIM (McKenna and "
    "others, 2022).",
    "mst": "It picks one tree of strongly related pairs, and counts those with noise (McKenna, "
    "Miklau and Sheldon, 2021).",
    "independent": "It counts each column with noise, and keeps no relation between them.",
}


def page(result: SyntheticResult, report: Report) -> View:
    context: dict[str, Any] = {"result": result}
    if example := result.example:
        orders = ORDERS[: len(result.attributes)]
        found = {x.name: x for x in report.histograms}
        columns = zip(result.attributes, example.fidelity.by_column, strict=True)
        worst_first = sorted(columns, key=lambda x: -x[1])
        context |= {
            "example": example,
            "alone": report.policy.terms.total(
                [Cost.within(example.epsilon, result.delta)]
            ).epsilon,
            "attacks": ATTACKS,
            "false_alarms": FALSE_ALARMS,
            "labels": LABELS,
            "summaries": SUMMARIES,
            "curves": {x: errors(result, x) for x in orders},
            "columns": [(x, error, _beside(found[x], example)) for x, error in worst_first],
            "crowded": [x for x in result.attributes if _crowded(found[x])],
            "pairs": _pairs(example.fidelity),
            "pair_map": pair_map(example.fidelity),
        }
    return View("experiments/synthetic.html", context)


def attribute_section(result: SyntheticResult, report: Report, attribute: str) -> View | None:
    if not (result.example and result.fresh and attribute in result.attributes):
        return None
    at, score = result.attributes.index(attribute), result.example.fidelity
    histogram = next(x for x in report.histograms if x.name == attribute)
    context = {
        "result": result,
        "error": score.by_column[at],
        "fresh": result.fresh.by_column[at],
        "pairs": [
            (b if a == attribute else a, error)
            for a, b, error in _pairs(score)
            if attribute in (a, b)
        ],
        "crowded": _crowded(histogram),
        "beside": _beside(histogram, result.example),
    }
    return View("experiments/synthetic-attribute.html", context)


def _crowded(histogram: Histogram) -> bool:
    """Whether one bin holds so many of the numbers that a score by bins says little of them."""
    return histogram.type != "category" and 3 * max(histogram.counts) > 2 * sum(histogram.counts)


def _pairs(score: Fidelity) -> list[tuple[str, str, float]]:
    """The worst first."""
    names = score.names
    pairs = [(names[j], a, score.by_pair[i][j]) for i, a in enumerate(names) for j in range(i)]
    return sorted(pairs, key=lambda x: -x[2])


def _beside(histogram: Histogram, example: Example) -> Chart:
    bars = example.bars[histogram.name]
    made = Preview(band=Band(mean=bars, low=bars, high=bars), example=bars)
    return histograms(histogram, [made])
