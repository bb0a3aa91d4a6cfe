"""Which limits of the policy are broken, for CI."""

from collections.abc import Iterator
from typing import Literal

import pandas as pd

from dpreport.commands.build import build
from dpreport.config import DEFAULT_CONFIG, ConfigLike, load_inputs
from dpreport.config.periods import worst_span
from dpreport.model import Model, Progress, Share, silent
from dpreport.notes import Note
from dpreport.privacy.accountant import MOST_DELTA, Total
from dpreport.release.store import Store, settled
from dpreport.results import Report
from dpreport.results.verdict import Assessment
from dpreport.site.standing import Standing
from dpreport.wording import against, epsilon, exact


class BrokenLimit(Model):
    """One broken limit.

    `epsilon` is what is needed or spent, and None where no finite ε will do. In a breach of kind
    `delta`, `limit` is the limit on `delta`.
    """

    kind: Literal["conflict", "total", "ledger", "delta", "protects"]
    attribute: str | None = None
    share: Share | None = None
    epsilon: float | None
    delta: float | None = None
    limit: float
    message: str


class Check(Model):
    """What `check` found.

    `unchecked` names what no ε could be computed for. `warnings` break no limit as yet.
    `total` is what is `spent` with what is `proposed`, and `published` is that with a public
    site's snapshot too, where one is still to be paid for. An unbounded figure is None.
    `shortfall` says what `publish` would spend, where only the targets are beyond the policy.
    """

    ok: bool
    release: str
    breaches: list[BrokenLimit]
    unchecked: list[str]
    warnings: list[str]
    spent: float | None
    proposed: float | None
    total: float | None
    published: float | None
    shortfall: str | None = None


def check(
    source: ConfigLike | pd.DataFrame = DEFAULT_CONFIG,
    *,
    config: ConfigLike | None = None,
    release: str | None = None,
    progress: Progress = silent,
) -> Check:
    """Hold the plan and the ledger to the policy.

    Args:
        source: A config, a data file, or a DataFrame.
        config: The settings for a DataFrame.
        release: A stored release to check, with no data, against the policy and the spending of
            its day. Left out, the data is checked as it is now. Each population in the
            ledger is always held to today's policy.
        progress: Called with a few words as each step begins.

    >>> table = pd.DataFrame({"ward": ["North", "South"] * 500})
    >>> config = {"policy": {"total_epsilon": 0.01}, "experiments": {"counts": {"kind": "counts"}}}
    >>> [x.kind for x in check(table, config=config).breaches]
    ['total']
    """
    settings = settled(load_inputs(source, config)[0])
    store, accountant = Store(settings), settings.policy.accountant
    if release:
        report = store.require(release)
    else:
        report = build(source, config=config, out=None, progress=progress)
    plan = report.today
    spent = worst_span(store.accounts(), None, accountant)
    ledger = Assessment(accountant, [], [x.cost for x in spent])
    # Where the ledger alone breaks a term, so does the ledger with the plan: say it once.
    totals = {x.kind: x for x in (*_of_plan(plan, report), *_of_ledger(ledger))}
    breaches, judged = [*_conflicts(plan), *totals.values()], plan.as_commanded(plan.judgement)
    warnings = [*report.profile.warnings, *_warnings(plan), *_of_outlook(report)]
    warnings += filter(None, [store.unconfirmed()])
    # Beside a broken limit, which may be its cause, a refusal is only a warning.
    refusals = {why: share for share, why in report.blocks.items()}
    warnings += refusals if breaches else ()
    breaches = breaches or [
        BrokenLimit(kind="conflict", share=share, epsilon=None, limit=0, message=why)
        for why, share in refusals.items()
    ]
    return Check(
        ok=not breaches,
        release=report.release,
        breaches=breaches,
        unchecked=list(_unchecked(plan)),
        warnings=warnings,
        spent=judged.spent.bound,
        proposed=judged.proposed.bound,
        total=judged.total.bound,
        published=judged.published and judged.published.bound,
        shortfall=report.shortfall and f"{Standing(report).verdict.headline}.",
    )


def _conflicts(plan: Assessment) -> Iterator[BrokenLimit]:
    for proposal in plan.pending:
        for x in proposal.breaches:
            why = x.reason or f"It needs ε = {x.epsilon:g}, over its ceiling of {x.limit:g}."
            yield BrokenLimit(
                kind="conflict",
                attribute=x.subject,
                share=proposal.share,
                epsilon=x.epsilon,
                limit=x.limit,
                message=f"{x.subject} ({proposal.share}): {why}",
            )


def _of_plan(plan: Assessment, report: Report) -> Iterator[BrokenLimit]:
    total, spent, limit = plan.total, plan.judgement.spent.epsilon, plan.accountant.limit or 0
    if "delta" in plan.findings:
        yield _delta("With the plan, the total", plan)
    if "over-limit" in plan.findings and not total.unbounded:
        more = f", on top of the {epsilon(spent)} already spent," if spent else ""
        words = f"Meeting the targets{more} would total" if report.outlook else None
        message = f"{words or f'The plan{more} totals'} {_over(total, limit)}"
        yield BrokenLimit(kind="total", epsilon=total.epsilon, limit=limit, message=message)


def _of_ledger(ledger: Assessment) -> Iterator[BrokenLimit]:
    spent, limit = ledger.total, ledger.accountant.limit or 0
    if "delta" in ledger.findings:
        yield _delta("The ledger's", ledger)
    if "presence-shown" in ledger.findings:
        message = (
            "The ledger holds an export of real rows, which shows who took part, and "
            'policy.protects is "presence".'
        )
        yield BrokenLimit(kind="protects", epsilon=None, limit=limit, message=message)
    elif "over-limit" in ledger.findings:
        message = (
            f"The ledger holds an export with no guarantee, so the limit of {limit:g} is broken."
            if spent.unbounded
            else f"The ledger totals {_over(spent, limit)}"
        )
        yield BrokenLimit(kind="ledger", epsilon=spent.bound, limit=limit, message=message)


def _delta(whose: str, assessed: Assessment) -> BrokenLimit:
    total, most = assessed.total, assessed.accountant.most_delta
    message = (
        f"{whose} δ, the chance that the promise fails, is {against(total.delta, most, epsilon)}, "
        f"over the limit of {exact(most)}. That is no guarantee."
    )
    return BrokenLimit(
        kind="delta", epsilon=total.bound, delta=total.delta, limit=most, message=message
    )


def _over(total: Total, limit: float) -> str:
    over = f"ε = {against(total.epsilon, limit, epsilon)}, over the limit of {exact(limit)}."
    return f"{over} {Note('verdict.filtered')}" if total.filtered else over


def _unchecked(plan: Assessment) -> Iterator[str]:
    for proposal in plan.pending:
        yield from (f"{x.name} ({proposal.share}): {x.reason}" for x in proposal.unanswered)
        if not (proposal.cost or proposal.unanswered or proposal.conflicts):
            yield f"{proposal.share}: {proposal.accuracy}"


def _of_outlook(report: Report) -> Iterator[str]:
    outlook = report.outlook
    if outlook and outlook.enough is False and not (outlook.done or report.shortfall):
        yield f"{outlook.size} {outlook.advice}"


def _warnings(plan: Assessment) -> Iterator[str]:
    judged, accountant = plan.judgement, plan.accountant
    if MOST_DELTA < (delta := judged.total.delta) <= accountant.most_delta:
        yield (
            f"policy.delta lets the promise fail with a chance of {exact(delta)}, which also makes "
            f"ε look small. Keep it under {exact(MOST_DELTA)}, and far under 1 ÷ the rows."
        )
    if judged.verdict == "too-close":
        yield "The snapshot's noise makes this too close to call. The internal release can tell."
    if judged.too_dear_to_publish(accountant) and judged.published and accountant.limit:
        over = _over(judged.published, accountant.limit)
        yield f"Publishing the report as well would make the total {over}"
