"""The pages of a release, each a template with the figures that it needs."""

from dpreport.results import Report
from dpreport.site import features
from dpreport.site.pages.attributes import attribute_pages, attributes_page
from dpreport.site.pages.summary import budget_page, profile_page, summary_page
from dpreport.site.products.statistics import published
from dpreport.site.statement import MethodsStatement
from dpreport.site.tables import snapshot_page, tables_of
from dpreport.site.view import Page, View
from dpreport.studies.base import ExperimentResult


def pages_of(
    report: Report, previous: Report | None, statement: MethodsStatement | None
) -> list[Page]:
    """Every page of one release, the summary first."""
    headlines, own = (dict(features.gather(x, report)) for x in ("headline", "pages"))
    onward = features.onward(report, own)
    return [
        summary_page(report, previous, headlines, onward),
        *(page for pages in own.values() for page in pages),
        *published.pages(report),
        *([snapshot_page(report, report.snapshot)] if report.snapshot else []),
        attributes_page(report),
        *attribute_pages(report),
        budget_page(report, onward),
        Page(
            "experiments.html",
            "Experiments",
            View("pages/experiments.html", {"headlines": headlines, "question": _question}),
        ),
        *(_experiment_page(result, report) for result in report.experiments),
        Page("evidence.html", "Evidence", View("pages/evidence.html")),
        profile_page(report),
        Page("methods.html", "Methods", View("pages/methods.html", {"statement": statement})),
    ]


def _experiment_page(result: ExperimentResult, report: Report) -> Page:
    context = {"result": result, "files": list(tables_of(result)), "question": _question}
    view = View("pages/experiment.html", context)
    body = features.STUDIES[result.kind].page(result, report)
    return Page(f"experiments/{result.name}.html", f"Experiment: {result.name}", view, (body,))


def _question(result: ExperimentResult) -> str:
    return str(features.STUDIES[result.kind].QUESTION)
