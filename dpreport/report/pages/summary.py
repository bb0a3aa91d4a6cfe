"""The brief: one screen to decide on, and two printed pages to sign."""

from collections.abc import Mapping

from dpreport.model import SHARES
from dpreport.report.changes import changes
from dpreport.report.deployments import comparison
from dpreport.report.notes import notes_html
from dpreport.report.standing import Standing
from dpreport.report.view import Headline, Page, View
from dpreport.results import Report
from dpreport.wording import epsilon


def summary_page(
    report: Report, previous: Report | None, headlines: Mapping[str, Headline]
) -> Page:
    standing = Standing(report)
    cautions: dict[str, list[str]] = {}
    for row in report.recommendations:
        for caution in row.cautions:
            cautions.setdefault(caution, []).append(f"{row.attribute} ({row.share})")
    context = {
        "standing": standing,
        "columns": {
            share: {epsilon(x.guaranteed_epsilon) for x in standing.answered if x.share == share}
            for share in SHARES
        },
        "headlines": headlines,
        "cautions": cautions,
        "comparison": comparison(standing),
        "previous": previous,
        "changes": changes(previous, report) if previous else [],
        "notes": notes_html(report.notes) if report.notes else None,
    }
    return Page("index.html", "Summary", View("pages/summary.html", context))
