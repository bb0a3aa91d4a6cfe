"""A way may have a module here, named after it. Each function is optional:

def pages(proposal, report) -> list[Page]
    Its own pages. The summary links to the first.

def tables(proposal, report) -> dict[str, DataFrame]
    Its CSV files, by path within the release's folder.

def attribute_section(proposal, report, attribute: str) -> View | None
    A section, with an <h2> of its own, on that attribute's page.

def link(proposal, report) -> str | None
    The page to read next, as `Links.page` takes it, where that is none of its own.
"""

from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import pandas as pd

from dpreport.model import Share
from dpreport.results import Report
from dpreport.site.view import Page, View


def _answers(hook: str, report: Report, *arguments: str) -> Iterator[tuple[Share, Any]]:
    for proposal in report.proposals:
        name = f"{__name__}.{proposal.share}"
        if find_spec(name) and (function := getattr(import_module(name), hook, None)):
            yield proposal.share, function(proposal, report, *arguments)


def pages(report: Report) -> dict[Share, list[Page]]:
    return dict(_answers("pages", report))


def tables(report: Report) -> dict[str, pd.DataFrame]:
    return {path: x for _, found in _answers("tables", report) for path, x in found.items()}


def sections(report: Report, attribute: str) -> tuple[View, ...]:
    return tuple(x for _, x in _answers("attribute_section", report, attribute) if x)


def links(report: Report, own: dict[Share, list[Page]]) -> dict[Share, str]:
    found = {x.share: "attributes" for x in report.recommendations}
    found |= {share: x[0].path.removesuffix(".html") for share, x in own.items() if x}
    return found | {share: x for share, x in _answers("link", report) if x}
