"""The pages of a release, each a template with the figures that it needs."""

from dpreport.results import Report
from dpreport.site import products, studies
from dpreport.site import statistics as published
from dpreport.site.pages.attributes import attribute_pages, attributes_page
from dpreport.site.pages.summary import budget_page, profile_page, summary_page
from dpreport.site.statement import MethodsStatement
from dpreport.site.tables import snapshot_page, tables_of
from dpreport.site.view import Page, View
from dpreport.studies.base import ExperimentResult


def pages_of(
    report: Report, previous: Report | None, statement: MethodsStatement | None
) -> list[Page]:
    """Every page of one release, the summary first."""
    headlines, own = studies.headlines(report), products.pages(report)
    onward = products.links(report, own)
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
            View("pages/experiments.html", {"headlines": headlines, "question": studies.question}),
        ),
        *(_experiment_page(result, report) for result in report.experiments),
        Page("evidence.html", "Evidence", View("pages/evidence.html")),
        profile_page(report),
        Page("methods.html", "Methods", View("pages/methods.html", {"statement": statement})),
    ]


def _experiment_page(result: ExperimentResult, report: Report) -> Page:
    context = {"result": result, "files": list(tables_of(result)), "question": studies.question}
    view = View("pages/experiment.html", context)
    body = studies.body(result, report)
    return Page(f"experiments/{result.name}.html", f"Experiment: {result.name}", view, (body,))
