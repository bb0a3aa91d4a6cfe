"""From counts to a report: run the experiments, then work out the advice."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from typing import Literal

from dpreport.config import Config, column_key, read_text
from dpreport.model import Progress, Share, silent
from dpreport.notes import Note
from dpreport.planning.experiments import run_experiments
from dpreport.planning.planner import Planner
from dpreport.privacy.accountant import Accountant
from dpreport.privacy.loss import PrivacyLoss
from dpreport.privacy.spend import Spend
from dpreport.products import catalogue
from dpreport.products.catalogue import PRODUCTS
from dpreport.products.per_attribute.product import PerAttribute
from dpreport.products.per_attribute.recommend import Trial
from dpreport.products.per_attribute.remedies import AttributeRemedies
from dpreport.products.per_attribute.split import budget
from dpreport.products.proposal import Proposal, Recommendation, Room, Study
from dpreport.results import Report
from dpreport.schema.profile import Profile
from dpreport.schema.table import Marginals, Rows


def with_remedies(
    study: Study,
    trials: Sequence[Trial],
    proposals: Sequence[Proposal],
    terms: Accountant,
    spent: Sequence[PrivacyLoss],
) -> tuple[list[Recommendation], list[Proposal]]:
    """The study's recommendations and these proposals, with what would bring them within policy."""
    pending = [x for x in proposals if x.pending]
    conflicts = frozenset(x.share for x in pending if x.verdict == "conflict")
    room = Room(terms, spent, {x.share: x.cost for x in pending}, conflicts)
    attributes = AttributeRemedies(study, trials, room, PRODUCTS)
    return (
        [x.replace(remedies=attributes.for_row(x)) for x in study.recommendations],
        [study.remedies[x.share](x, room) if x.share in study.remedies else x for x in proposals],
    )


_PER_ATTRIBUTE = [x for x in catalogue.PRODUCTS.values() if isinstance(x, PerAttribute)]


def analyse(
    config: Config,
    marginals: Marginals,
    rows: Rows | None,
    *,
    spent: Sequence[Sequence[PrivacyLoss]] = ((),),
    exported: Sequence[Spend] = (),
    publishing: PrivacyLoss | None = None,
    progress: Progress = silent,
) -> Report:
    """`rows` is None where the counts are a noisy snapshot.

    `spent` has the ledger's costs for each population that the table may be of. The report goes
    by the one that the plan would leave worst off. `exported` are this release's own exports.
    """
    notes = read_text(config.notes) if config.notes else None
    results, left_out, trials, advice = run_experiments(config, marginals, rows, progress)
    recommendations = [row for row, _ in advice]
    study = Study(config, marginals, rows, results, recommendations, progress)
    proposals = [
        x.replace(done=_done(x, recommendations, exported)) for x in _proposals(study, exported)
    ]
    progress("Splitting the budget")
    planner = Planner(config, proposals, spent, advice, results, public=rows is None)
    plan, plan_from = _plan(planner, exported)
    proposals, earlier = planner.marked(plan), planner.spent(plan)
    config = catalogue.sharing(config, plan)
    pending = {x.share: x.cost for x in proposals if x.pending}
    terms = config.policy.terms
    study = replace(study, config=config)
    recommendations, proposals = with_remedies(study, trials, proposals, terms, earlier)
    splits = {
        x.name: (x.price, terms if x.hides == "presence" else terms.replace(protects=x.hides))
        for x in _PER_ATTRIBUTE
    }
    others = [cost for share, cost in pending.items() if cost and share not in splits]
    studied = {name for result in results for name in result.studied}
    return Report(
        title=config.title,
        open=config.data.open,
        version=version("dpreport"),
        notes=notes,
        settings=config.resolved(),
        policy=config.policy,
        person=config.data.person,
        rows_per_person=config.data.max_rows_per_person,
        population=config.data.population,
        profile=marginals.profile,
        histograms=[
            x.histogram() for x in marginals.attributes if rows is None or x.name in studied
        ],
        experiments=results,
        left_out=left_out,
        recommendations=recommendations,
        proposals=proposals,
        plan_from=plan_from,
        remedies=[
            *(y for x in proposals if x.pending for y in x.remedies),
            *planner.remedies(plan, recommended=plan_from == "advice"),
        ],
        spent=list(earlier),
        publishing=publishing,
        judgement=planner.judged(plan, publishing),
        budget=budget(advice, config, splits, pending, earlier, others),
    )


def _proposals(study: Study, exported: Sequence[Spend]) -> list[Proposal]:
    """A way that is asked for or was exported has one, even where it could not be tried."""
    wanted, proposals = {*catalogue.planned(study.config), *(x.share for x in exported)}, []
    for way in catalogue.PRODUCTS.values():
        proposal = way.propose(study)
        if proposal is None and way.name in wanted:
            proposal = way.proposal(share=way.name, cost=None, accuracy=Note("ways.not-tried"))
        if proposal:
            proposals.append(proposal)
    return proposals


def _plan(
    planner: Planner, exported: Sequence[Spend]
) -> tuple[list[Share], Literal["config", "ledger", "advice"]]:
    """What the config asks for, or else what the release has shared, or else what is best."""
    if asked := catalogue.planned(planner.config):
        return asked, "config"
    if exported:
        return list(dict.fromkeys(x.share for x in exported)), "ledger"
    return planner.recommended(), "advice"


def _done(proposal: Proposal, advice: Sequence[Recommendation], exported: Sequence[Spend]) -> bool:
    """A way that protects each attribute alone must have shared all that it advises on."""
    own = [x for x in exported if x.share == proposal.share]
    shared = {column_key(name) for x in own for name in x.attributes}
    wanted = {column_key(x.attribute) for x in advice if x.share == proposal.share}
    return bool(own) and wanted <= shared


def check_settings(config: Config) -> None:
    """Raise what analysing a snapshot would raise, so that no budget is spent on a bad config."""
    analyse(config, Marginals(Profile(rows=0, columns=[]), []), None)
