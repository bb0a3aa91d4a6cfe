"""From counts to a report: run the experiments, then work out the advice."""

from importlib.metadata import version
from types import ModuleType

from dpreport.accounting import Total
from dpreport.advice.budget import budget
from dpreport.advice.recommend import Trial, recommend
from dpreport.attributes.profile import Profile
from dpreport.attributes.table import Marginals, Rows
from dpreport.config import Config, read_text
from dpreport.config.root import DEFAULT_EXPERIMENTS
from dpreport.experiments import clustering, counts, disclosure, response, values
from dpreport.experiments.context import Context
from dpreport.experiments.sweep import Skipped, SweepResult
from dpreport.model import Progress, Share, silent
from dpreport.results import ExperimentResult, Report

# Each kind has `run(settings, context)`. Those that bear on a share have `simulators` too.
KINDS: dict[str, tuple[ModuleType, Share | None]] = {
    "counts": (counts, "counts"),
    "values": (values, "records"),
    "response": (response, "records"),
    "clustering": (clustering, None),
    "disclosure": (disclosure, None),
}

_NEEDS_ROWS = {
    "values": "It needs each exact value, and a public report may see only noisy counts.",
    "clustering": "It needs whole rows, and a public report may see only noisy counts.",
    "disclosure": "It needs whole rows, and a public report may see only noisy counts.",
}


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
        if rows is None and settings.kind in _NEEDS_ROWS:
            left_out.append(Skipped(name=name, reason=_NEEDS_ROWS[settings.kind]))
            continue
        progress(f"Running {name}")
        kind, share = KINDS[settings.kind]
        context = Context(name, config, marginals, rows, progress)
        result = kind.run(settings, context)
        if not config.experiments and _suits_nothing(result):
            continue
        results.append(result)
        if share:
            trials.append(Trial(share, context, result, kind.simulators(settings, context)))

    advice = []
    for attribute in marginals.attributes:
        progress(f"Finding ε for {attribute.name}")
        advice += recommend(attribute, trials)
    progress("Splitting the budget")
    studied = {name for result in results for name in _studied(result)}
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


def _studied(result: ExperimentResult) -> list[str]:
    """The attributes that an experiment took up. No value of any other is stored or shown."""
    if isinstance(result, disclosure.DisclosureResult):
        return [*result.quasi_identifiers, *result.sensitive]
    skipped = [x.name for x in result.skipped]
    if isinstance(result, clustering.ClusteringResult):
        return [*result.attributes, *skipped]
    return [*(x.attribute for x in result.sweeps), *skipped]
