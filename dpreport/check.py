"""Which limits of the policy are broken, for CI."""

from collections.abc import Iterator
from typing import Literal

from dpreport.accounting import Total, total_of
from dpreport.build import build
from dpreport.config import DEFAULT_CONFIG, ConfigLike, load_config
from dpreport.model import Model, Progress, Share, silent
from dpreport.release.store import Store
from dpreport.results import Report


class Breach(Model):
    """`epsilon` is what is needed or spent, and None where no finite ε will do."""

    kind: Literal["conflict", "total", "ledger"]
    attribute: str | None = None
    share: Share | None = None
    epsilon: float | None
    limit: float
    message: str


class Check(Model):
    """`unchecked` names the shares for which no ε could be computed."""

    ok: bool
    release: str
    breaches: list[Breach]
    unchecked: list[str]


def check(
    config: ConfigLike = DEFAULT_CONFIG, *, release: str | None = None, progress: Progress = silent
) -> Check:
    """Check a stored release, which needs no data, or else the data as it is now."""
    config = load_config(config)
    store = Store(config)
    report = store.require(release) if release else build(config, out=None, progress=progress)
    breaches = [
        *_conflicts(report),
        *_total(report),
        *_ledger(total_of(store.ledger()), config.policy.total_epsilon),
    ]
    unchecked = [
        f"{row.attribute} ({row.share}): {row.reason}"
        for row in report.recommendations
        if row.verdict == "not-computable"
    ]
    return Check(ok=not breaches, release=report.release, breaches=breaches, unchecked=unchecked)


def _conflicts(report: Report) -> Iterator[Breach]:
    for row in report.recommendations:
        if row.verdict == "conflict":
            needed = row.guaranteed_epsilon
            why = row.reason or f"It needs ε = {needed:g}, over its ceiling of {row.ceiling:g}."
            yield Breach(
                kind="conflict",
                attribute=row.attribute,
                share=row.share,
                epsilon=needed,
                limit=row.ceiling,
                message=f"{row.attribute} ({row.share}): {why}",
            )


def _total(report: Report) -> Iterator[Breach]:
    budget = report.budget
    if budget and budget.limit and budget.over_limit and not budget.spent.unbounded:
        total = round(budget.recommended.epsilon + budget.spent.epsilon, 12)
        spent = (
            f", with the {budget.spent.epsilon:g} already spent," if budget.spent.epsilon else ""
        )
        message = (
            f"The recommendations{spent} total ε = {total:g}, over the limit of {budget.limit:g}."
        )
        yield Breach(kind="total", epsilon=total, limit=budget.limit, message=message)


def _ledger(spent: Total, limit: float | None) -> Iterator[Breach]:
    if limit is None or spent.epsilon <= limit:
        return
    if spent.unbounded:
        message = (
            f"The ledger holds an export with no guarantee, so the limit of {limit:g} is broken."
        )
    else:
        message = f"The ledger totals ε = {spent.epsilon:g}, over the limit of {limit:g}."
    epsilon = None if spent.unbounded else spent.epsilon
    yield Breach(kind="ledger", epsilon=epsilon, limit=limit, message=message)
