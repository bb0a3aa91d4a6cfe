"""What each product and each study adds to a site.

A module in `PRODUCTS` is given its product's proposal, and one in `STUDIES` an experiment's result.
A study must have a `QUESTION` and a `page`. The rest is optional:

    page(result, report) -> View
        The body of experiments/<name>.html. The site writes the <h1> above it, and below it the
        attributes skipped and the CSV links, so open with the answer and use <h2> from there.
    headline(result, report) -> Headline | None
        A figure and a sentence on the summary.
    pages(proposal, report) -> list[Page]
        A product's own pages. The summary links to the first.
    tables(proposal, report) -> dict[str, DataFrame]
        Its CSV files, by path within the release's folder.
    attribute_section(proposal or result, report, attribute) -> View | None
        A section, with an <h2> of its own, on that attribute's page.
"""

from typing import Any

from dpreport.results import Report
from dpreport.site.products import statistics, synthetic
from dpreport.site.studies import clustering, counts, disclosure, response, values

PRODUCTS = {"statistics": statistics}
STUDIES = {
    "clustering": clustering,
    "counts": counts,
    "disclosure": disclosure,
    "response": response,
    "synthetic": synthetic,
    "values": values,
}


def gather(hook: str, report: Report, *arguments: str) -> list[tuple[str, Any]]:
    """What each module's `hook` gives, if anything, beside its product's or experiment's name."""
    parts = [
        *((x.share, x, PRODUCTS.get(x.share)) for x in report.proposals),
        *((x.name, x, STUDIES[x.kind]) for x in report.experiments),
    ]
    return [
        (name, answer)
        for name, part, module in parts
        if hasattr(module, hook) and (answer := getattr(module, hook)(part, report, *arguments))
    ]
