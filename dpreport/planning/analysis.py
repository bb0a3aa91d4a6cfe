"""From counts to a report: run the experiments, then work out the advice."""

from collections.abc import Sequence
from importlib.metadata import version

from dpreport.config import Config, read_text
from dpreport.model import Progress, silent
from dpreport.planning.experiments import run_experiments
from dpreport.planning.planner import settle
from dpreport.privacy.loss import PrivacyLoss
from dpreport.privacy.spend import Spend
from dpreport.products.proposal import Study
from dpreport.results import Report
from dpreport.schema.profile import Profile
from dpreport.schema.table import Marginals, Rows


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


def check_settings(config: Config) -> None:
    """Raise what analysing a snapshot would raise, so that no budget is spent on a bad config."""
    analyse(config, Marginals(Profile(rows=0, columns=[]), []), None)
