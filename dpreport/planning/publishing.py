"""A report's part in publishing: the outlook before a release, and the public report after it."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from dpreport.config import Config
from dpreport.config.periods import overall, period_of
from dpreport.errors import DpreportError
from dpreport.model import Share
from dpreport.notes import Note
from dpreport.planning.analysis import analyse
from dpreport.privacy.loss import PrivacyLoss
from dpreport.privacy.spend import Spend
from dpreport.products import catalogue
from dpreport.products.base import PublishedTable
from dpreport.products.by_products import one_column_counts
from dpreport.products.catalogue import PRODUCTS
from dpreport.products.counts.snapshot import estimate_marginals
from dpreport.products.proposal import ROUND_FIGURES, Proposal
from dpreport.products.publication import Outcome, PublicationPlan, fitting, publishable, releases
from dpreport.results import ROUNDED, Report
from dpreport.results.outlook import Outlook
from dpreport.schema.profile import Profile
from dpreport.schema.snapshot import Snapshot
from dpreport.schema.table import Marginals

# The checks that `publish` makes of its plan, or with None, those of any export. It raises their
# refusal.
Rehearsal = Callable[[PublicationPlan | None], None]
_UNMET = ("over-limit", "conflict")


def outlook_of(
    plan: PublicationPlan,
    config: Config,
    release: str,
    spent: Sequence[Sequence[PrivacyLoss]],
    ledger: Sequence[Spend],
) -> Outlook:
    """What the config and the ledger say of a plan. `spent` has each total that it would add to."""
    accountant, per, period = config.policy.accountant, config.policy.per, period_of(config)
    most = [count] if (count := releases(config)) else []
    return Outlook(
        release=release,
        shares=list(plan.parts),
        epsilon=plan.epsilon,
        gaussian=plan.loss.kind == "concentrated",
        every=period.every if period else None,
        span=period.overlapping(per)[-1].name if period and per else None,
        releases=count,
        fitting=min(fitting(accountant, x, plan.loss, *most) for x in spent),
        overall=overall(ledger, config.data.population, accountant) if per else None,
    )


def with_outlook(
    report: Report,
    config: Config,
    release: str,
    spent: Sequence[Sequence[PrivacyLoss]],
    ledger: Sequence[Spend],
    rehearse: Rehearsal,
    done: str | None,
) -> Report:
    """An internal report, with what carrying out its plan would do, and a verdict to match."""
    planned = {x.share: x for x in report.proposals if x.planned}
    config = catalogue.sharing(config, planned)
    header, shares = [x.name for x in report.profile.columns], publishable(planned)
    outlook, costs = None, []
    if shares and (done or any(planned[x].pending for x in shares)):
        outlook = Outlook(release=release, shares=shares)
        try:
            # Statistics that were exported are shown for nothing, and leave the ε to the rest.
            unpaid = [x for x in shares if done or x != "statistics" or planned[x].pending]
            plan = PublicationPlan.of(config, unpaid, lambda: header)
            outlook = outlook_of(plan, config, release, spent, ledger)
            with suppress(DpreportError):
                outlook = _advised(outlook, plan, config, planned, header, spent)
            if not done:
                rehearse(plan)
                costs = [plan.loss]
        except DpreportError as error:
            outlook = outlook.replace(blocked=_refusal(error, config, shares))
        outlook = outlook.replace(asked=report.plan_from == "config", done=done)

    if not report.judgement.broken:
        proposals = []
        for x in report.proposals:
            exported = x.pending and x.cost and x.share not in shares
            found = _exported(x, config, header, spent, costs, rehearse) if exported else None
            costs += [found] if isinstance(found, PrivacyLoss) else []
            proposals.append(x.replace(blocked=found) if isinstance(found, Note) else x)
        whole = not (any(x.blocked for x in proposals) or (outlook and outlook.blocked))
        report = report.replace(proposals=proposals, commanded=costs if whole else [])
    elif outlook and outlook.enough is False and report.judgement.verdict in _UNMET:
        # `publish` does not look at the targets, so its figure is the one to sign.
        whole = all(x.share in shares and not x.refusal for x in report.today.pending)
        report = report.replace(commanded=costs if whole else [])
    if outlook and outlook.epsilon:
        # A published release has its public site for nothing.
        report = report.replace(publishing=None)
    report = report.replace(outlook=outlook)
    return report.replace(judgement=report.today.judgement)


def _refusal(error: DpreportError, config: Config, shares: Sequence[Share]) -> Note:
    """Why `publish` would refuse. Where no column has a type, the error would list them all."""
    named = [*config.attributes, *(config.data.columns or ())]
    if {*shares} - {"statistics"} and not any(config.attribute(x).declared_type for x in named):
        return Note("ways.undeclared")
    return Note("publishing.refused", error=str(error))


def _exported(
    proposal: Proposal,
    config: Config,
    header: Sequence[str],
    spent: Sequence[Sequence[PrivacyLoss]],
    before: Sequence[PrivacyLoss],
    rehearse: Rehearsal,
) -> PrivacyLoss | Note:
    """What a proposal's export would cost at round figures, or why it would be refused."""
    product, accountant = PRODUCTS[proposal.share], config.policy.accountant
    if blocked := product.rehearse(proposal, config, header):
        return blocked
    try:
        rehearse(None)
    except DpreportError as error:
        return Note("ways.refused", error=str(error))

    def fits(cost: PrivacyLoss) -> bool:
        return not any(accountant.broken(accountant.after(x, [*before, cost])) for x in spent)

    with suppress(DpreportError):
        rounded = proposal.replace(flags=proposal.round_flags)
        if fits(cost := product.as_proposed(rounded, config, header).cost):
            return cost
    return Note(ROUNDED if proposal.cost and fits(proposal.cost) else "publishing.no-room")


def _advised(
    outlook: Outlook,
    plan: PublicationPlan,
    config: Config,
    proposals: dict[Share, Proposal],
    header: Sequence[str],
    spent: Sequence[Sequence[PrivacyLoss]],
) -> Outlook:
    """The outlook, with whether its ε meets the targets and which affordable one would."""
    shares = list(plan.parts)
    judged = [proposals[x] for x in shares if proposals[x].cost or proposals[x].conflicts]
    if not judged:
        return outlook

    def enough(tried: PublicationPlan) -> bool:
        return all(tried.meets(x, config, header) for x in judged)

    if enough(plan):
        return outlook.replace(enough=True)
    with suppress(DpreportError):
        for epsilon in (x for x in ROUND_FIGURES if x > plan.epsilon):
            tried = PublicationPlan.of(config, shares, lambda: header, epsilon)
            if not all(fitting(config.policy.accountant, x, tried.loss, 1) for x in spent):
                break
            if enough(tried):
                return outlook.replace(enough=False, needs=epsilon)
    return outlook.replace(enough=False)


def public_report(
    config: Config,
    own: Sequence[Spend],
    spent: Sequence[Sequence[PrivacyLoss]],
    tables: Sequence[PublishedTable] = (),
    outcome: Outcome | None = None,
) -> Report:
    """The public report of the release that these spends made. It sees only their noisy results.

    It forecasts no statistic, so that nothing simulated stands beside a published figure.
    """
    # The advice on an attribute rests on how much one person can add to its counts.
    cap = config.data.cap or (outcome.cap if outcome else None)
    measurements = outcome.measurements if outcome else ()
    counted = one_column_counts(config, tables, measurements) if cap else []
    marginals, snapshot = Marginals(Profile(rows=0, columns=[]), []), None
    if counted:
        total = config.policy.accountant.replace(protects="presence").total(x.cost for x in own)
        noisy = [x for _, x in counted]
        snapshot = Snapshot(epsilon=total.epsilon, delta=total.delta, attributes=noisy, cap=cap)
        marginals = estimate_marginals([x for x, _ in counted], snapshot)
    exported = [y for x in own for y in x.exports]
    policy = config.policy.model_copy(update={"plan": [*dict.fromkeys(x.share for x in exported)]})
    data = config.data.model_copy(update={"open": False})
    shown = config.model_copy(update={"statistics": {}, "policy": policy, "data": data})
    names = [x.name for x, _ in counted]
    exported = [x.replace(attributes=[*x.attributes, *names]) for x in exported]
    report = analyse(shown, marginals, None, spent=spent, exported=exported)
    shared = Note("publishing.shared")
    return report.replace(
        release=own[-1].release,
        audience="public",
        date=own[-1].date,
        settings=config.resolved(),
        policy=report.policy.model_copy(update={"plan": config.policy.plan}),
        proposals=[x.replace(accuracy=shared) if x.done else x for x in report.proposals],
        snapshot=snapshot,
    )
