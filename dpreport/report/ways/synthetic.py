"""A synthetic table's page is that of its experiment."""

from dpreport.results import Report
from dpreport.ways.proposal import Proposal


def link(proposal: Proposal, report: Report) -> str | None:
    return next(
        (f"experiments/{x.name}" for x in report.experiments if x.kind == "synthetic"), None
    )
