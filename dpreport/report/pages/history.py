"""Every release, what changed in it, and the ledger with its running total."""

from collections.abc import Sequence
from itertools import accumulate

from dpreport.accounting import Spend, Total
from dpreport.report.changes import changes
from dpreport.report.standing import Standing
from dpreport.report.view import Page, View
from dpreport.results import Report


def history_page(releases: Sequence[Report], ledger: Sequence[Spend]) -> Page:
    totals = list(
        accumulate(
            ledger, lambda total, x: total.plus(x.share, x.epsilon, x.delta), initial=Total()
        )
    )
    history = [
        (Standing(new), old, changes(old, new) if old else [])
        for new, old in zip(releases, [None, *releases], strict=False)
    ]
    context = {
        "history": history[::-1],
        "ledger": list(zip(ledger, totals[1:], strict=True)),
        "spent": totals[-1],
    }
    return Page("releases.html", "Releases", View("pages/releases.html", context))
