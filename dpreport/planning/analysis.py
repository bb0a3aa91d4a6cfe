"""From counts to a report: run the experiments, then work out the advice."""

from collections.abc import Sequence
from importlib.metadata import version

from dpreport.config import Config, read_text
from dpreport.config.root import DEFAULT_EXPERIMENTS
from dpreport.model import Progress, silent
from dpreport.notes import Note
from dpreport.planning.planner import PER_ATTRIBUTE, settle
from dpreport.privacy.loss import PrivacyLoss
from dpreport.privacy.spend import Spend
from dpreport.products.per_attribute.recommend import Trial, recommend
from dpreport.products.proposal import Study
from dpreport.results import Report
from dpreport.results.kinds import KINDS
from dpreport.schema.profile import Profile
from dpreport.schema.table import Marginals, Rows
from dpreport.studies.base import Context, ExperimentResult, Skipped, SweepResult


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
    results, trials, left_out = _experiments(config, marginals, rows, progress)
    advice = []
    for attribute in marginals.attributes:
        progress(f"Finding ε: {attribute.name}")
        advice += recommend(attribute, trials)
    recommendations = [row for row, _ in advice]
    study = Study(config, marginals, rows, results, recommendations, progress)
    studied = {name for result in results for name in result.studied}
    return Report(
        title=config.title,
        open=config.data.open,
        version=version("dpreport"),
        notes=notes,
        settings=config.resolved(),
        person=config.data.person,
        rows_per_person=config.data.max_rows_per_person,
        population=config.data.population,
        profile=marginals.profile,
        histograms=[
            x.histogram() for x in marginals.attributes if rows is None or x.name in studied
        ],
        experiments=results,
        left_out=left_out,
        **settle(study, trials, advice, spent, exported, publishing),
    )


def _experiments(
    config: Config, marginals: Marginals, rows: Rows | None, progress: Progress
) -> tuple[list[ExperimentResult], list[Trial], list[Skipped]]:
    results, trials, left_out = [], [], []
    for name, settings in (config.experiments or DEFAULT_EXPERIMENTS).items():
        kind = KINDS[settings.kind]
        if rows is None and kind.needs_rows:
            left_out.append(Skipped(name=name, reason=Note("advice.needs-rows")))
            continue
        progress(f"Running {name}")
        context = Context(name, config, marginals, rows, lambda x: progress(f"Running {x}"))
        result = kind.run(settings, context)
        if not config.experiments and _suits_nothing(result):
            continue
        results.append(result)
        if kind.simulators and isinstance(result, SweepResult):
            simulators = kind.simulators(settings, context)
            shares = (x.name for x in PER_ATTRIBUTE.values() if settings.kind in x.experiments)
            trials += [Trial(share, context, result, simulators) for share in shares]
    return results, trials, left_out


def check_settings(config: Config) -> None:
    """Raise what analysing a snapshot would raise, so that no budget is spent on a bad config."""
    analyse(config, Marginals(Profile(rows=0, columns=[]), []), None)


def _suits_nothing(result: ExperimentResult) -> bool:
    return isinstance(result, SweepResult) and not (result.sweeps or result.skipped)
