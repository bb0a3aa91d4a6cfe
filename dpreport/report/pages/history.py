"""Every release, what changed in it, and the ledger with its running total."""

from collections.abc import Sequence

from dpreport.accounting import Spend, Total, counted, total_of
from dpreport.report.changes import changes
from dpreport.report.standing import Standing
from dpreport.report.view import Page, View
from dpreport.results import Report
from dpreport.ways import WAYS


def history_page(releases: Sequence[Report], ledger: Sequence[Spend]) -> Page:
    terms = releases[-1].terms_with(x.share for x in ledger)
    mixed = len({(x.unit, x.person) for x in ledger}) > 1

    def total(spends: Sequence[Spend], population: str | None = None) -> Total | None:
        return None if mixed else total_of(counted(spends, population, terms), terms)

    history = [
        (
            Standing(new),
            old,
            changes(old, new) if old else [],
            total([x for x in ledger if x.release == new.release]),
        )
        for new, old in zip(releases, [None, *releases], strict=False)
    ]
    spent = total(ledger)
    context = {
        "history": history[::-1],
        "ledger": [(x, total(ledger[: i + 1], x.population)) for i, x in enumerate(ledger)],
        "spent": spent,
        "nouns": {name: way.noun for name, way in WAYS.items()},
        "broken": terms.broken(spent) if spent else [],
        "populations": any(x.population for x in ledger),
    }
    return Page("releases.html", "Releases", View("pages/releases.html", context))
