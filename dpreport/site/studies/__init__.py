"""A module for each kind of experiment, named after it. Each offers:

    QUESTION
        What the experiment asks, in plain words.

    def page(result, report) -> View
        The body of experiments/<name>.html. The site writes the <h1> above it, and below it the
        attributes skipped and the CSV links, so open with the answer and use <h2> from there.

and may offer:

    def attribute_section(result, report, attribute: str) -> View | None
        A section, with an <h2> of its own, on that attribute's page.

    def headline(result, report) -> Headline | None
        A figure and a sentence on the summary.
"""

from importlib import import_module
from types import ModuleType

from dpreport.results import Report
from dpreport.site.view import Headline, View
from dpreport.studies.base import ExperimentResult


def _module(result: ExperimentResult) -> ModuleType:
    return import_module(f"{__name__}.{result.kind}")


def question(result: ExperimentResult) -> str:
    return str(_module(result).QUESTION)


def body(result: ExperimentResult, report: Report) -> View:
    view: View = _module(result).page(result, report)
    return view


def sections(report: Report, attribute: str) -> tuple[View, ...]:
    found = (
        hook(result, report, attribute)
        for result in report.experiments
        if (hook := getattr(_module(result), "attribute_section", None))
    )
    return tuple(filter(None, found))


def headlines(report: Report) -> dict[str, Headline]:
    """By the name of the experiment."""
    return {
        result.name: line
        for result in report.experiments
        if (hook := getattr(_module(result), "headline", None)) and (line := hook(result, report))
    }
