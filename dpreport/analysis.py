"""From counts to a report: run the experiments, then work out the advice."""

from importlib.metadata import version

from dpreport.accounting import Total
from dpreport.advice.budget import budget
from dpreport.advice.recommend import Trial, recommend
from dpreport.attributes.profile import Profile
from dpreport.attributes.table import Marginals, Rows
from dpreport.config import Config, read_text
from dpreport.config.root import DEFAULT_EXPERIMENTS
from dpreport.experiments.context import Context
from dpreport.experiments.kinds import KINDS
from dpreport.experiments.result import ExperimentResult, Skipped
from dpreport.experiments.sweep import SweepResult
from dpreport.model import Progress, Share, silent
from dpreport.notes import Note
from dpreport.results import Report

_SHARES: dict[str, Share] = {"counts": "counts", "values": "records", "response": "records"}


def analyse(
    config: Config,
    marginals: Marginals,
    rows: Rows | None,
    *,
    spent: Total | None = None,
    progress: Progress = silent,
) -> Report:
    """`rows` is None where the counts are a noisy snapshot, and `spent` is the ledger's total."""
    notes = read_text(config.notes) if config.notes else None
    results: list[ExperimentResult] = []
    trials, left_out = [], []
    for name, settings in (config.experiments or DEFAULT_EXPERIMENTS).items():
        kind = KINDS[settings.kind]
        if rows is None and kind.needs_rows:
            left_out.append(Skipped(name=name, reason=Note("advice.needs-rows")))
            continue
        progress(f"Running {name}")
        context = Context(name, config, marginals, rows, progress)
        result = kind.run(settings, context)
        if not config.experiments and _suits_nothing(result):
            continue
        results.append(result)
        if kind.simulators and isinstance(result, SweepResult):
            share = _SHARES[settings.kind]
            trials.append(Trial(share, context, result, kind.simulators(settings, context)))

    advice = []
    for attribute in marginals.attributes:
        progress(f"Finding ε for {attribute.name}")
        advice += recommend(attribute, trials)
    progress("Splitting the budget")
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
        profile=marginals.profile,
        histograms=[
            x.histogram() for x in marginals.attributes if rows is None or x.name in studied
        ],
        experiments=results,
        left_out=left_out,
        recommendations=[row for row, _ in advice],
        budget=budget(advice, config, spent or Total()),
    )


def check_settings(config: Config) -> None:
    """Raise what analysing a snapshot would raise, so that no budget is spent on a bad config."""
    analyse(config, Marginals(Profile(rows=0, columns=[]), []), None)


def _suits_nothing(result: ExperimentResult) -> bool:
    return isinstance(result, SweepResult) and not (result.sweeps or result.skipped)
