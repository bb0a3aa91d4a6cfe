"""A synthetic table's page is that of its experiment."""

from dpreport.products.proposal import Proposal
from dpreport.products.synthetic.result import SyntheticResult
from dpreport.results import Report
from dpreport.wording import epsilon, number, percent


def link(proposal: Proposal, report: Report) -> str | None:
    result = _first(report)
    return f"experiments/{result.name}" if result else None


def figures(report: Report) -> dict[str, str]:
    """What to compare between two releases."""
    if not ((result := _first(report)) and (example := result.example)):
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


def _first(report: Report) -> SyntheticResult | None:
    return next((x for x in report.experiments if isinstance(x, SyntheticResult)), None)
