"""From counts to a report: run the experiments, gather proposals, then choose and judge a plan."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from importlib.metadata import version

from threadpoolctl import ThreadpoolController

from dpreport import parallel
from dpreport.config import Config, column_key, read_text
from dpreport.config.root import DEFAULT_EXPERIMENTS
from dpreport.errors import DpreportError
from dpreport.model import Progress, Share, silent
from dpreport.notes import Note
from dpreport.planning.compromise import Compromise
from dpreport.planning.planner import Planner
from dpreport.planning.split import split_budget
from dpreport.privacy.budget import EpsilonBudget
from dpreport.privacy.loss import PrivacyLoss
from dpreport.privacy.spend import Spend
from dpreport.products import catalogue
from dpreport.products.cap import CapPilot, with_cap
from dpreport.products.catalogue import PER_ATTRIBUTE, PRODUCTS
from dpreport.products.per_attribute.recommend import Advice, Trial, recommend
from dpreport.products.per_attribute.remedies import AttributeRemedies
from dpreport.products.proposal import Conflict, Proposal, Study
from dpreport.products.remedies import Remedies
from dpreport.results import Report
from dpreport.results.kinds import KINDS
from dpreport.schema.profile import Profile
from dpreport.schema.table import Answers, Marginals, Rows
from dpreport.studies.base import Context, ExperimentResult, Skipped, SweepResult
from dpreport.studies.counts import PILOT_SHARE

# The checks before a spend on the columns with these names. It raises their refusal.
Preflight = Callable[[frozenset[str]], object]


def analyse(
    config: Config,
    marginals: Marginals,
    rows: Rows | None,
    *,
    spent: Sequence[Sequence[PrivacyLoss]] = ((),),
    exported: Sequence[Spend] = (),
    publishing: PrivacyLoss | None = None,
    preflight: Preflight | None = None,
    progress: Progress = silent,
) -> Report:
    """The report on a table. `rows` is None where the counts are a noisy snapshot.

    The plan is what the config asks for, or else what the release has `exported`, or else the
    best. `spent` has the ledger's costs for each population that the table may be of.
    """
    notes = read_text(config.notes) if config.notes else None
    bounded, whole = _views(config, marginals, rows)
    marginals = bounded.marginals
    results, left_out, trials, advice = _run_experiments(bounded, whole, progress)
    recommendations = [row for row, _ in advice]
    study = Study(config, marginals, rows, results, recommendations, progress)
    asked, shared = catalogue.planned(config), [*dict.fromkeys(x.share for x in exported)]
    proposals = list(_proposals(study, asked, exported))
    refusals = _refusals(study, proposals, preflight) if preflight else {}
    planner = Planner(config, proposals, spent, public=rows is None, refusals=refusals)
    progress("Splitting the budget")
    plan = planner.of(asked or shared or planner.recommended())
    study = replace(study, config=catalogue.sharing(config, plan.shares))
    attributes = {name: AttributeRemedies(name, study, trials, advice) for name in PER_ATTRIBUTE}
    offers = dict.fromkeys(PRODUCTS, Remedies()) | study.remedies | attributes
    proposals = [offers[x.share].added_to(x, plan) for x in plan.assessed.proposals]
    own_remedies = [y for x in proposals if x.pending for y in x.remedies]
    compromise = Compromise(study, plan, offers).remedies() if rows else []
    studied = {name for result in results for name in result.studied}
    return Report(
        title=config.title,
        open=config.data.open,
        version=version("dpreport"),
        notes=notes,
        settings=config.resolved(),
        policy=study.config.policy,
        person=config.data.person,
        rows_per_person=bounded.rows_per_person,
        population=config.data.population,
        profile=marginals.profile,
        histograms=[
            x.histogram() for x in marginals.attributes if rows is None or x.name in studied
        ],
        experiments=results,
        left_out=left_out,
        recommendations=[
            x.replace(remedies=attributes[x.share].for_row(x, plan)) for x in recommendations
        ],
        proposals=proposals,
        plan_from="config" if asked else "ledger" if shared else "advice",
        remedies=[
            *compromise,
            *own_remedies,
            *plan.remedies(offers, recommended=not (asked or shared)),
        ],
        spent=list(plan.assessed.spent),
        publishing=publishing,
        judgement=replace(plan.assessed, publishing=publishing).judgement,
        budget=split_budget(advice, study.config, plan.assessed),
    )


def check_settings(config: Config) -> None:
    """Raise what analysing a snapshot would raise, so that no budget is spent on a bad config."""
    analyse(config, Marginals(Profile(rows=0, columns=[]), []), None)


def _views(config: Config, marginals: Marginals, rows: Rows | None) -> tuple[Context, Context]:
    """The table under the cap on each person's rows, and with all of them.

    A cap that is not written is the snapshot's, or what a pilot usually chooses at ε = 1.
    """
    cap = most = marginals.cap or config.data.cap or 1
    kept = marginals, rows
    if rows and marginals.profile.cap:
        cells = rows.cells
        sizes = cells.contributions()[0]
        if not config.data.cap:
            noise = math.sqrt(2) * len(marginals.attributes) / (1 - PILOT_SHARE)
            usual = CapPilot(config, EpsilonBudget(PILOT_SHARE), noise).usual(cells)
            # Where a pilot would see no one, the least cap that keeps the table whole stands in.
            cap = int(sizes.max()) if usual.removed is None else usual.rows
        kept, most = rows.capped(cap), max(cap, int(sizes.max()))
    whole = Context("", with_cap(config, most), marginals, rows)
    return Context("", with_cap(config, cap), *kept), whole


# A sum that BLAS splits among threads is rounded differently on each number of cores. These arrays
# are also too small to gain from threads, which would only spin.
@ThreadpoolController().wrap(limits=1, user_api="blas")  # type: ignore[untyped-decorator]
def _run_experiments(
    bounded: Context, whole: Context, progress: Progress
) -> tuple[list[ExperimentResult], list[Skipped], list[Trial], list[Advice]]:
    """Run the experiments, the long ones beside the others, and find each attribute's ε."""
    config, marginals, rows = bounded.config, bounded.marginals, bounded.rows
    experiments, process = config.experiments or DEFAULT_EXPERIMENTS, os.getpid()

    def running(step: str) -> None:
        if os.getpid() == process:
            progress(f"Running {step}")

    kinds = {name: KINDS[x.kind] for name, x in experiments.items()}
    possible = [x for x in kinds if rows is not None or not kinds[x].needs_rows]
    left_out = [
        Skipped(name=x, reason=Note("advice.needs-rows")) for x in kinds if x not in possible
    ]
    results: dict[str, ExperimentResult] = {}
    started: dict[str, Callable[[], ExperimentResult]] = {}
    trials: list[Trial] = []
    with ExitStack() as stack:
        for name in sorted(possible, key=lambda x: not kinds[x].long):
            running(name)
            # Any of a person's rows can single them out, so no cap may hide one from that study.
            view = whole if experiments[name].kind == "disclosure" else bounded
            context = replace(view, name=name, progress=running)
            found = kinds[name].run(experiments[name], context)
            if not isinstance(found, ExperimentResult):
                started[name] = stack.enter_context(parallel.beside(found))
            elif config.experiments or not _suits_nothing(found):
                results[name] = found
                trials += _trials(found, context)
        advice = parallel.each(
            partial(recommend, trials=trials),
            marginals.attributes,
            lambda x: progress(f"Finding ε: {x.name}"),
            shared=[x for trial in trials for x in (trial.context, *trial.simulators)],
        )
        for name, result in started.items():
            running(name)
            # Pydantic cannot write a model until this process has checked one of its class.
            results[name] = result().replace()
    ordered = [results[x] for x in possible if x in results]
    return ordered, left_out, trials, [x for own in advice for x in own]


def _trials(result: ExperimentResult, context: Context) -> Iterator[Trial]:
    """A trial for each product that this experiment bears on."""
    if (make := KINDS[result.kind].simulators) and isinstance(result, SweepResult):
        settings = (context.config.experiments or DEFAULT_EXPERIMENTS)[context.name]
        simulators = make(settings, context)
        for share in (name for name, x in PER_ATTRIBUTE.items() if result.kind in x.experiments):
            yield Trial(share, context, result, simulators)


def _suits_nothing(result: ExperimentResult) -> bool:
    return isinstance(result, SweepResult) and not (result.sweeps or result.skipped)


def _proposals(
    study: Study, asked: Sequence[Share], exported: Sequence[Spend]
) -> Iterator[Proposal]:
    """The products' proposals. One that is asked for or was exported has one even if untried.

    It is done once it was exported with every attribute that it advises on.
    """
    for share, product in PRODUCTS.items():
        exports, proposal = [x for x in exported if x.share == share], product.propose(study)
        if proposal is None and (exports or share in asked):
            proposal = product.proposal(share=share, cost=None, accuracy=Note("ways.not-tried"))
        shared = {column_key(name) for x in exports for name in x.attributes}
        advised = {column_key(x.attribute) for x in study.recommendations if x.share == share}
        if proposal:
            yield proposal.replace(done=bool(exports) and advised <= shared)


def _refusals(
    study: Study, proposals: Sequence[Proposal], preflight: Preflight
) -> dict[Share, Conflict]:
    """A conflict for each product whose export the checks before a spend would refuse."""
    header = [x.name for x in study.marginals.profile.columns]
    answers = Answers(study.rows.cells) if study.rows else None
    found = {}
    for proposal in (x for x in proposals if (x.cost or x.conflicts) and not x.done):
        # Until the config settles an export, any attribute may be in it.
        plan, names = None, [x.name for x in study.marginals.attributes]
        with suppress(DpreportError):
            plan = PRODUCTS[proposal.share].as_proposed(proposal, study.config, header)
            names = [x.name for x in plan.columns]
        try:
            preflight(frozenset(names))
            # The forecast of statistics has conflicts of its own for what their check refuses.
            exportable = proposal.guarantee == "formal" and proposal.share != "statistics"
            if plan and answers and exportable:
                plan.check(answers)
        except DpreportError as error:
            reason = Note("ways.refused", error=str(error))
            found[proposal.share] = Conflict(
                subject="The table", epsilon=None, limit=0, reason=reason, refused=True
            )
    return found
