"""The pages of a release, each a template with the figures that it needs."""

from dpreport.experiments.result import ExperimentResult
from dpreport.report import experiments, published, ways
from dpreport.report.pages.attributes import attribute_pages, attributes_page
from dpreport.report.pages.budget import budget_page
from dpreport.report.pages.profile import profile_page
from dpreport.report.pages.summary import summary_page
from dpreport.report.snapshot import snapshot_page
from dpreport.report.statement import Statement
from dpreport.report.tables import tables_of
from dpreport.report.view import Page, View
from dpreport.results import Report


def pages_of(report: Report, previous: Report | None, statement: Statement | None) -> list[Page]:
    """The summary comes first."""
    headlines, own = experiments.headlines(report), ways.pages(report)
    onward = ways.links(report, own)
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
            View(
                "pages/experiments.html", {"headlines": headlines, "question": experiments.question}
            ),
        ),
        *(_experiment_page(result, report) for result in report.experiments),
        Page("evidence.html", "Evidence", View("pages/evidence.html")),
        profile_page(report),
        Page("methods.html", "Methods", View("pages/methods.html", {"statement": statement})),
    ]


def _experiment_page(result: ExperimentResult, report: Report) -> Page:
    context = {"result": result, "files": list(tables_of(result)), "question": experiments.question}
    view = View("pages/experiment.html", context)
    body = experiments.body(result, report)
    return Page(f"experiments/{result.name}.html", f"Experiment: {result.name}", view, (body,))
