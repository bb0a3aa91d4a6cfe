"""Every mechanism on every column at every step, and the scores of the whole table."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import Literal

import numpy as np
import pandas as pd

from dpreport.config.studies import ResponseSettings
from dpreport.metrics.columns import COMMONEST, t_test
from dpreport.model import Floats, Model, round_up, significant
from dpreport.notes import Note
from dpreport.privacy.randomized_response import RESPONSE, Redraw, Response
from dpreport.studies.base import (
    Band,
    Context,
    Preview,
    Sweep,
    SweepResult,
    band_columns,
    runnable,
    stacked,
    summarise,
)
from dpreport.studies.response.runs import (
    ResponseColumn,
    RowRuns,
    Runs,
    ranks_of_quartiles,
    simulate,
)
from dpreport.studies.response.sample import Sample, sample, shown_range

QUARTILE_NAMES = ("minimum", "lower_quartile", "median", "upper_quartile", "maximum")
# Enough for a date or a large amount to keep its last whole digit.
STATISTIC_DIGITS = 10
# The whole table's scores need every column's runs at once, so they keep no more than this.
TABLE_RUNS = 200


class Original(Model):
    """A column before protection. Only numbers and dates have `statistics`.

    With `trimmed`, the least and the greatest leave out values that too few people reach.
    `commonest` is how many cells `commonest_kept` is out of.
    """

    attribute: str
    commonest: int
    statistics: dict[str, float] = {}
    trimmed: bool = False


class Protected(Model):
    """A column after one mechanism, beyond what its sweep holds.

    `bars` is the histogram of the rows as they stand, at each step, where a correction would
    change it. Each of `statistics` has an entry for each step.
    """

    attribute: str
    mechanism: str
    bars: list[Band] = []
    statistics: dict[str, Band] = {}


class ResponseOverall(Model):
    """The whole table under one mechanism. Each metric is the mean over its columns."""

    mechanism: str
    summary: Note
    gives_rows: bool
    corrected: bool
    guaranteed_epsilon: list[float] | None
    metrics: dict[str, Band]


class MechanismComparison(Model):
    """The p-values of Dobrota's t-tests at each step. A `first` of None is the original table."""

    first: str | None
    second: str
    means: Band
    variances: Band


class ResponseResult(SweepResult):
    """What the `response` experiment finds. A sweep's previews are the corrected histograms."""

    kind: Literal["response"] = "response"
    originals: list[Original] = []
    protected: list[Protected] = []
    overall: list[ResponseOverall] = []
    comparisons: list[MechanismComparison] = []
    sample: Sample | None = None

    def overall_table(self) -> pd.DataFrame:
        """The whole table's scores, by mechanism and step."""
        return self._by_step(
            {"mechanism": x.mechanism, "guaranteed_epsilon": x.guaranteed_epsilon}
            | band_columns(x.metrics)
            for x in self.overall
        )

    def statistics_table(self) -> pd.DataFrame:
        """Each column of numbers after the noise, by mechanism and step."""
        return self._by_step(
            {"attribute": x.attribute, "mechanism": x.mechanism} | band_columns(x.statistics)
            for x in self.protected
            if x.statistics
        )

    def _by_step(self, parts: Iterable[Mapping[str, object]]) -> pd.DataFrame:
        return stacked(({"epsilon": self.sweeps[0].epsilon, **x} for x in parts), ["epsilon"])


class _WholeTable:
    """One mechanism's runs over the columns so far. Each array is steps × runs."""

    def __init__(self, mechanism: Response, settings: ResponseSettings, context: Context) -> None:
        self.mechanism, self.settings, self.context = mechanism, settings, context
        per_row = [x for y in settings.epsilon if (x := mechanism.guarantee(epsilon=y)) is not None]
        self.guaranteed = round_up(np.multiply(per_row, context.rows_per_person)).tolist() or None
        self.totals: dict[str, Floats] = {}
        self.columns: Counter[str] = Counter()
        self.moments: list[tuple[Floats, Floats]] = []

    def add(self, column: ResponseColumn) -> tuple[Sweep, Protected]:
        """Run every step on one more column, and return that column's own results."""
        mechanism, settings, attribute = self.mechanism, self.settings, column.attribute
        shown = shown_range(column, self.context) if attribute.domain.numeric else None
        metrics: dict[str, list[Floats]] = defaultdict(list)
        statistics: dict[str, list[Floats]] = defaultdict(list)
        previews, bars = [], []
        for epsilon in settings.epsilon:
            rng = self.context.rng(attribute, mechanism.name, epsilon)
            runs = simulate(column, mechanism, epsilon, settings.trials, rng)
            for metric, measure in runs.metrics.items():
                metrics[metric].append(measure())
            previews.append(Preview.of(attribute.fold(runs.corrected)))
            if mechanism.gives_rows and mechanism.correction(attribute.domain.size, epsilon):
                bars.append(Band.of(summarise(attribute.fold(runs.reported)).round(1), 5))
            if attribute.domain.numeric:
                for name, values in _statistics(runs, shown).items():
                    statistics[name].append(values)

        for metric, steps in metrics.items():
            self.totals[metric] = self.totals.get(metric, 0) + self._aligned(steps)
            self.columns[metric] += 1
        if statistics:
            means, deviations = statistics["corrected_mean"], statistics["corrected_deviation"]
            self.moments.append((self._aligned(means), self._aligned(deviations) ** 2))

        sweep = Sweep(
            attribute=attribute.name,
            mechanism=mechanism.name,
            guarantee=attribute.guarantee if self.guaranteed else "none",
            epsilon=settings.epsilon,
            sensitivity=None,
            guaranteed_epsilon=self.guaranteed,
            metrics={metric: Band.over(steps) for metric, steps in metrics.items()},
            previews=previews,
        )
        bands = {name: Band.over(steps, STATISTIC_DIGITS) for name, steps in statistics.items()}
        return sweep, Protected(
            attribute=attribute.name, mechanism=mechanism.name, bars=bars, statistics=bands
        )

    def _aligned(self, steps: list[Floats]) -> Floats:
        # A column with very many cells has fewer runs than the others, so its runs are repeated.
        return np.array([np.resize(x, min(self.settings.trials, TABLE_RUNS)) for x in steps])

    def overall(self) -> ResponseOverall:
        return ResponseOverall(
            mechanism=self.mechanism.name,
            summary=self.mechanism.summary,
            gives_rows=self.mechanism.gives_rows,
            corrected=self.mechanism.correction(2, 1) is not None,
            guaranteed_epsilon=self.guaranteed,
            metrics={x: Band.over(total / self.columns[x]) for x, total in self.totals.items()},
        )


def run(settings: ResponseSettings, context: Context) -> ResponseResult:
    mechanisms = context.mechanisms(settings.mechanisms, RESPONSE)
    if stage := settings.second_stage:
        mechanisms = [x.with_second_stage(p=stage.p, q=stage.q) for x in mechanisms]
    attributes, skipped = runnable(context.attributes(settings.attributes))
    result = ResponseResult(name=context.name, trials=settings.trials, sweeps=[], skipped=skipped)
    if not attributes:
        return result

    columns = [ResponseColumn(x) for x in attributes]
    tables = [_WholeTable(x, settings, context) for x in mechanisms]
    sweeps = []
    # In turn, so that each column's runs are added to the whole table's and then dropped.
    for column in columns:
        context.progress(f"{context.name}: {column.attribute.name}")
        sweeps += [x.add(column) for x in tables]
    on_rows = [x for x in mechanisms if isinstance(x, Redraw)]
    return result.replace(
        sweeps=[sweep for sweep, _ in sweeps],
        protected=[protected for _, protected in sweeps],
        originals=[_original(x, context) for x in columns],
        overall=[x.overall() for x in tables],
        comparisons=_comparisons(columns, tables),
        sample=sample(columns, on_rows, settings.epsilon, context),
    )


def _statistics(runs: Runs, shown: tuple[float, float] | None) -> dict[str, Floats]:
    found = {
        "corrected_mean": runs.estimated.mean,
        "corrected_deviation": np.sqrt(runs.estimated.variance),
    }
    if isinstance(runs, RowRuns):
        found |= {"mean": runs.published.mean, "deviation": np.sqrt(runs.published.variance)}
        if shown:
            quartiles = runs.quartiles()
            # Midpoints tell no more than the histogram does, but exact values are someone's own.
            quartiles = quartiles.clip(*shown) if runs.mechanism.exact else quartiles
            found |= dict(zip(QUARTILE_NAMES, quartiles.T, strict=True))
    return found


def _original(column: ResponseColumn, context: Context) -> Original:
    attribute = column.attribute
    commonest = min(COMMONEST, int(np.count_nonzero(attribute.counts)))
    if not attribute.domain.numeric:
        return Original(attribute=attribute.name, commonest=commonest)
    truth, values = column.truth, column.values
    statistics = {"rows": truth.rows, "mean": truth.mean, "deviation": np.sqrt(truth.variance)}
    if shown := shown_range(column, context):
        ranks = np.searchsorted(values.counts.cumsum(), ranks_of_quartiles(truth.rows))
        statistics |= dict(zip(QUARTILE_NAMES, values.points[ranks].clip(*shown), strict=True))
    return Original(
        attribute=attribute.name,
        commonest=commonest,
        statistics={
            name: float(significant(x, STATISTIC_DIGITS)) for name, x in statistics.items()
        },
        trimmed=attribute.values is not None and not context.config.data.open,
    )


def _comparisons(
    columns: Sequence[ResponseColumn], tables: Sequence[_WholeTable]
) -> list[MechanismComparison]:
    """Dobrota's t-tests, which take a table's column means as a sample, and then its variances."""
    truths = [x.truth for x in columns if x.attribute.domain.numeric]
    if len(truths) < 2:
        return []
    samples: dict[str | None, Floats] = {
        None: np.array([[x.mean for x in truths], [x.variance for x in truths]])[:, None, None]
    }
    samples |= {x.mechanism.name: np.stack(x.moments, axis=-1) for x in tables}
    comparisons = []
    for first, second in combinations(samples, 2):
        means, variances = map(Band.over, t_test(samples[first], samples[second]))
        comparisons.append(
            MechanismComparison(first=first, second=str(second), means=means, variances=variances)
        )
    return comparisons
