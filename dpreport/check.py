"""Which limits of the policy are broken, for CI."""

from collections.abc import Iterator
from typing import Literal

import pandas as pd

from dpreport.accounting import Total, total_of
from dpreport.build import build
from dpreport.config import DEFAULT_CONFIG, ConfigLike, load_inputs
from dpreport.model import Model, Progress, Share, silent
from dpreport.release.store import Store
from dpreport.report.standing import Standing
from dpreport.results import Report
from dpreport.wording import epsilon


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
    source: ConfigLike | pd.DataFrame = DEFAULT_CONFIG,
    *,
    config: ConfigLike | None = None,
    release: str | None = None,
    progress: Progress = silent,
) -> Check:
    """Check a stored release, which needs no data, or else the data as it is now.

    A release is held to the policy and the spending of its day, and the ledger to today's limit.
    """
    settings, _ = load_inputs(source, config)
    store = Store(settings)
    if release:
        report = store.require(release)
    else:
        report = build(source, config=config, out=None, progress=progress)
    breaches = [
        *_conflicts(report),
        *_total(Standing(report)),
        *_ledger(total_of(store.ledger()), settings.policy.total_epsilon),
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


def _total(standing: Standing) -> Iterator[Breach]:
    total, spent, limit = standing.total.epsilon, standing.spent.epsilon, standing.limit
    if limit and standing.over_limit and not standing.total.unbounded:
        more = f", on top of the {epsilon(spent)} already spent," if spent else ""
        message = (
            f"The recommendations{more} total ε = {epsilon(total)}, over the limit of {limit:g}."
        )
        yield Breach(kind="total", epsilon=total, limit=limit, message=message)


def _ledger(spent: Total, limit: float | None) -> Iterator[Breach]:
    if limit is None or spent.epsilon <= limit:
        return
    if spent.unbounded:
        message = (
            f"The ledger holds an export with no guarantee, so the limit of {limit:g} is broken."
        )
    else:
        message = f"The ledger totals ε = {epsilon(spent.epsilon)}, over the limit of {limit:g}."
    total = None if spent.unbounded else spent.epsilon
    yield Breach(kind="ledger", epsilon=total, limit=limit, message=message)
