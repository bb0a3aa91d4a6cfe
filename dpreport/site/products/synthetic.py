"""Synthetic rows: their experiment's page, and a section on each attribute's page."""

from typing import Any

from dpreport.auditing.contest import FALSE_ALARMS
from dpreport.config.policy import ORDERS
from dpreport.metrics.fidelity import Fidelity
from dpreport.privacy.loss import PrivacyLoss
from dpreport.products.synthetic.result import MOST_ILLOGICAL, Example, SyntheticResult
from dpreport.results import Report
from dpreport.schema.attribute import Histogram
from dpreport.site import charts
from dpreport.site.audit import ATTACKS
from dpreport.site.charts import Chart, Layer, chart, field, tooltip
from dpreport.site.figures import Level, band_rows, banded, epsilon_marks, histograms, levels
from dpreport.site.view import View
from dpreport.studies.base import Band, Preview
from dpreport.wording import epsilon, exact, number, percent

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
# In pixels: a cell of the map of pairs, and the room for its names.
_CELL, _NAMES = 22, 150


def page(result: SyntheticResult, report: Report) -> View:
    context: dict[str, Any] = {"result": result}
    if example := result.example:
        orders = ORDERS[: len(result.attributes)]
        found = {x.name: x for x in report.histograms}
        columns = zip(result.attributes, example.fidelity.by_column, strict=True)
        worst_first = sorted(columns, key=lambda x: -x[1])
        context |= {
            "example": example,
            "alone": report.policy.accountant.total(
                [PrivacyLoss.within(example.epsilon, result.delta)]
            ).epsilon,
            "attacks": ATTACKS,
            "false_alarms": FALSE_ALARMS,
            "labels": LABELS,
            "most_illogical": MOST_ILLOGICAL,
            "proposed": _proposed(example),
            "summaries": SUMMARIES,
            "curves": {x: _errors(result, x) for x in orders},
            "columns": [(x, error, _beside(found[x], result, example)) for x, error in worst_first],
            "crowded": [x for x in result.attributes if _crowded(found[x])],
            "pairs": _pairs(example.fidelity),
            "pair_map": _pair_map(example.fidelity),
        }
    return View("products/synthetic/page.html", context)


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
        "beside": _beside(histogram, result, result.example),
    }
    return View("products/synthetic/attribute.html", context)


def figures(report: Report) -> dict[str, str]:
    """What to compare between two releases."""
    if not ((result := first(report)) and (example := result.example)):
        return {}
    found = {
        "columns": number(len(result.attributes)),
        "mechanism": example.mechanism,
        "relations kept": "; ".join(" × ".join(x) for x in result.kept) or "none",
        "rules": number(result.rules),
    }
    for order in result.targets:
        error = percent(getattr(example.fidelity, order))
        found[f"{order} off by"] = f"{error} at ε = {epsilon(example.epsilon)}"
    if prediction := result.prediction:
        found[f"right about {prediction.target}"] = percent(prediction.made)
    if result.attacked:
        found["attacks"] = result.attacked.leaks.verdict.replace("-", " ")
    return found


def first(report: Report) -> SyntheticResult | None:
    """The experiment that the advice on synthetic rows rests on."""
    return next((x for x in report.experiments if isinstance(x, SyntheticResult)), None)


def _proposed(example: Example) -> str:
    """The lines of the config that would forbid what the made-up rows get wrong."""
    lines = []
    for key in ("always", "never"):
        if rules := [rule for x in example.breaches if x.key == key for rule in x.rules]:
            lines += [f"{key} = [", *(f"  {x}," for x in rules), "]"]
    return "\n".join(lines)


def _errors(result: SyntheticResult, order: str) -> Chart:
    """One kind of error against ε, with the yardsticks, the target and the recommendation."""
    rows = [
        {"mechanism": x.mechanism, "colour": colour, **row}
        for x, colour in zip(result.curves, charts.SERIES, strict=False)
        for row in band_rows(x.metrics[order], epsilon=x.epsilon)
    ]
    lines = [Level(getattr(result.fresh, order), "Fresh sample", side="left")]
    if unrelated := getattr(result.independent, order):
        lines.append(Level(unrelated, "Unrelated columns"))
    if target := result.targets.get(order):
        lines.append(Level(target, f"Target {exact(target, percent)}", charts.TARGET))
    points = Layer("points", rows).encode(
        x=charts.epsilon_axis(),
        y=charts.quantity("mean", "Error", ".3~p", charts.up_to()),
        color=field("colour:N", scale=None),
        detail="mechanism:N",
    )
    tip = tooltip(mechanism="Method", epsilon=("ε", ".3~r"), mean=("Error", ".2~p"))
    rule, text = epsilon_marks(result.needed, None, shown=False)
    top = 1.1 * max(*(x["high"] for x in rows), *(x.y for x in lines)) or 1
    return chart(rule, *banded(points, tip), *levels(lines), text.style(dy=-6), height=260, top=top)


def _pair_map(score: Fidelity) -> Chart:
    width = len(score.names)
    rows = [{"a": i, "b": j, "error": score.by_pair[i][j]} for i in range(width) for j in range(i)]
    axis = {"domain": False, "labelPadding": 5}
    legend = {"title": None, "format": ".2~p", "gradientLength": 200, "gradientThickness": 8}
    cells = Layer("cells", rows).calculate(pair="labels[datum.b] + ' and ' + labels[datum.a]")
    cells = cells.mark("rect").encode(
        x=charts.labelled("b", 0.06, labelAngle=-90, **axis),
        y=charts.labelled("a", 0.06, **axis),
        color=field("error:Q", scale={"scheme": charts.HEAT, "zero": True}, legend=legend),
        tooltip=tooltip(pair="Columns", error=("Error", ".2~p")),
    )
    drawing = chart(cells, height=max(_CELL * (width - 1), 80), labels=score.names)
    return drawing.at_least(14 * width + _NAMES)


def _crowded(histogram: Histogram) -> bool:
    """Whether one bin holds so many of the numbers that a score by bins says little of them."""
    return histogram.type != "category" and 3 * max(histogram.counts) > 2 * sum(histogram.counts)


def _pairs(score: Fidelity) -> list[tuple[str, str, float]]:
    """Each pair of columns with its error, the worst first."""
    names = score.names
    pairs = [(names[j], a, score.by_pair[i][j]) for i, a in enumerate(names) for j in range(i)]
    return sorted(pairs, key=lambda x: -x[2])


def _beside(histogram: Histogram, result: SyntheticResult, example: Example) -> Chart:
    if result.capped:
        histogram = histogram.replace(counts=[*map(round, result.capped.bars[histogram.name])])
    bars = example.bars[histogram.name]
    made = Preview(band=Band(mean=bars, low=bars, high=bars), example=bars)
    return histograms(histogram, [made])
