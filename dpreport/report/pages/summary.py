"""The brief: one screen to decide on, and two printed pages to sign."""

from collections.abc import Mapping

from dpreport.model import Share
from dpreport.report.changes import changes
from dpreport.report.decision import Decision
from dpreport.report.deployments import comparison
from dpreport.report.notes import notes_html
from dpreport.report.standing import Standing
from dpreport.report.view import Headline, Page, View
from dpreport.results import Report
from dpreport.wording import epsilon


def summary_page(
    report: Report,
    previous: Report | None,
    headlines: Mapping[str, Headline],
    onward: Mapping[Share, str],
) -> Page:
    standing, decision = Standing(report), Decision(report)
    shown = set(standing.planned)
    cautions: dict[str, list[str]] = {}
    for row in (x for x in report.recommendations if x.share in shown):
        for caution in row.cautions:
            cautions.setdefault(caution, []).append(f"{row.attribute} ({row.share})")
    context = {
        "standing": standing,
        "decision": decision,
        "onward": onward,
        "in_play": [x for x in standing.answered if x.share in shown],
        "by_attribute": bool(shown & set(standing.shares)),
        "sums": {
            share: sum(x.guaranteed_epsilon or 0 for x in standing.answered if x.share == share)
            for share in standing.shares
        },
        "columns": {
            share: {epsilon(x.guaranteed_epsilon) for x in standing.answered if x.share == share}
            for share in standing.shares
        },
        "headlines": headlines,
        "cautions": cautions,
        "comparison": comparison(standing),
        "previous": previous,
        "changes": changes(previous, report) if previous else [],
        "notes": notes_html(report.notes) if report.notes else None,
    }
    return Page("index.html", "Summary", View("pages/summary.html", context))
