"""The advice on statistics: the least ε at which every target holds, its split, and what else."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Literal

from dpreport import limits
from dpreport.config.statistics import statistic_table
from dpreport.errors import InputError
from dpreport.model import round_up, significant
from dpreport.notes import Note
from dpreport.privacy.calibration import LaplaceMechanism
from dpreport.products.proposal import Conflict, Study
from dpreport.products.statistics import pilot
from dpreport.products.statistics.bias import bias, clamp_queries, exact, unclamped
from dpreport.products.statistics.blocks import MarginalWorkload
from dpreport.products.statistics.estimators import Sum
from dpreport.products.statistics.forecast import Forecast
from dpreport.products.statistics.needs import alone
from dpreport.products.statistics.planning import stated
from dpreport.products.statistics.previews import Shown, previews
from dpreport.products.statistics.remedies import Changes, StatisticsRemedies, queries_of
from dpreport.products.statistics.result import Fixed, StatisticResult, StatisticsProposal
from dpreport.products.statistics.statistic import Statistic
from dpreport.schema.queries import Query
from dpreport.schema.table import Answers
from dpreport.studies.base import Skipped

# The slider's steps, as multiples of the advised ε.
STEPS = (1 / 8, 1 / 4, 1 / 2, 3 / 4, 1, 3 / 2, 2, 4)
# The summary gives the targets of so many.
_NAMED = 3


def propose(study: Study) -> StatisticsProposal | None:
    if not study.config.statistics:
        return None
    forecast = Forecast.of(study)
    statistics = forecast.statistics
    # With no attribute at all, the config is only being checked.
    if not (study.rows or study.marginals.attributes):
        return None
    for statistic in statistics if study.rows else ():
        for column in (x for x in statistic.inferred if not forecast.known(x)):
            raise InputError(
                f'{study.config.at("statistics", statistic.name, "by")}: "{column}" looks like an '
                "identifier, or has nothing in it. To group by it, declare its `categories`."
            )
    study.progress("Finding ε: statistics")
    changes = [Changes(study.config, x, forecast.known) for x in statistics]
    forecast.answers.fetch(_queries(forecast, changes))
    study.remedies["statistics"] = StatisticsRemedies(forecast, changes)
    return _Advice(forecast).proposal()


def _queries(forecast: Forecast, changes: Sequence[Changes]) -> Iterator[Query]:
    """All that the advice asks of the table while nothing needs a remedy, for one scan."""
    yield from pilot.pilot_queries(forecast.statistics)
    yield from (x for split in forecast.splits for x in split.queries)
    for own in changes if forecast.study.rows else ():
        yield from (*unclamped(own.statistic), *queries_of(own.bounds))
        for x in own.bounds:
            yield from clamp_queries(x.statistic, x.description.facts["column"])


class _Advice:
    """A forecast, put into the records that a release stores."""

    def __init__(self, forecast: Forecast) -> None:
        self.forecast, self.study, self.config = forecast, forecast.study, forecast.study.config
        self.statistics, self.answers = forecast.statistics, forecast.answers
        self.truths, self.alone, self.needs = forecast.truths, forecast.alone, forecast.needs
        self.need, self.epsilon, self.mechanism = (
            forecast.need,
            forecast.epsilon,
            forecast.mechanism,
        )
        self.limit = forecast.limit
        self.conflicts = forecast.dearest(self.limit)

    def proposal(self) -> StatisticsProposal:
        centre = self.epsilon or self.limit
        steps = {stated(x * centre) for x in STEPS} | {centre}
        steps |= {self.limit} if self.limit < centre else set()
        epsilons = sorted(x for x in steps if x <= limits.EPSILON_RANGE[1])
        guarded = bool(self.study.rows) and not self.config.data.open
        shown = [Shown(x, guarded) for x in self.truths]
        runs = previews(self.need, shown, self.answers, epsilons, self.config.seed)
        chosen = epsilons.index(centre)
        results = [
            self._result(i, shown[i], previews=runs[i], margin=runs[i][chosen].margin)
            for i in range(len(shown))
        ]
        inferred = self.study.rows and any(x.inferred for x in self.statistics)
        data = self.config.data
        return StatisticsProposal(
            share="statistics",
            cost=self.forecast.cost,
            alternatives=[
                x.split.mechanism.loss(stated(x.epsilon))
                for x in self.needs
                if self.epsilon and x is not self.need and x.epsilon < math.inf
            ],
            guarantee="conditional" if inferred else "formal",
            accuracy=Note(
                "statistics.accuracy",
                tables=len(results),
                figures=sum(x.cells for x in results),
                targets=[f"{x.name} within {x.worded(x.target)}" for x in results[:_NAMED]],
                confidence=self.mechanism.confidence,
                uncovered=sum(x.cells - x.covered for x in results),
                biased=[x.name for x in results if x.biased],
                # A snapshot cannot tell what the cap leaves out.
                cap=data.max_rows_per_person if data.person and not self.study.rows else None,
            ),
            conflicts=[
                Conflict(
                    subject=x.name,
                    epsilon=x.epsilon and self.epsilon,
                    limit=self.limit,
                    reason=x.reason,
                )
                for x in results
                if x.verdict == "conflict"
            ],
            unanswered=[
                Skipped(name=x.name, reason=x.reason)
                for x in results
                if x.verdict == "not-computable" and x.reason
            ],
            flags=["--epsilon", f"{self.epsilon:g}"] if self.epsilon else [],
            mechanism=self.mechanism.name,
            first_look=self.need.first_look,
            limit=self.limit,
            apart=self._apart(),
            fixed=self._fixed(),
            chosen=chosen,
            statistics=results,
        )

    def _result(self, i: int, shown: Shown, **more: Any) -> StatisticResult:
        statistic, truth, budget = self.statistics[i], self.truths[i], self.alone[i]
        if self.study.rows:
            more |= self._biases(i)
        everyone = isinstance(statistic.estimator, Sum) and not truth.target.relative
        numbers = (x for x in (*statistic.rows.factors, statistic.of) if x)
        return StatisticResult(
            name=statistic.name,
            settings=statistic.settings.model_dump(mode="json"),
            by=[x.column for x in statistic.rows.axes],
            columns=statistic.columns,
            inferred=list(statistic.inferred),
            bounds={x.column: (x.low, x.high) for x in numbers},
            cells=statistic.cells,
            covered=int(truth.covered.sum()),
            min_group=None if everyone else int(statistic.least_group(truth.sizes.sum())),
            target=float(significant(truth.target.size)),
            relative=truth.target.relative,
            epsilon=stated(self.mechanism.epsilon(budget)) if 0 < budget < math.inf else None,
            budget_share=round(float(self.need.split.shares[i]), 6),
            source=self._source(statistic),
            verdict="conflict" if i in self.conflicts else "ok" if budget else "not-computable",
            reason=self._reason(i),
            labels=list(zip(*statistic.labels(shown.cells).values(), strict=True)) or [()],
            true=shown.true,
            covers=truth.covered[shown.cells].tolist(),
            **more,
        )

    def _biases(self, i: int) -> dict[str, Any]:
        statistic, truth, found = self.statistics[i], self.truths[i], {}
        figures = exact(statistic, statistic.queries, self.answers)
        if (free := unclamped(statistic)) != statistic.queries:
            found["clamping"] = bias(truth, figures, exact(statistic, free, self.answers))
        if self.config.data.person:
            found["capping"] = bias(
                truth, figures, exact(statistic, statistic.queries, self._uncapped)
            )
        return found

    @cached_property
    def _uncapped(self) -> Answers:
        queries = (x for statistic in self.statistics for x in statistic.queries)
        return Answers(self.answers.table, capped=False).fetch(queries)

    def _source(self, statistic: Statistic) -> Literal["alone", "reconciled", "derived"]:
        split, place = self.need.split, self.statistics.index(statistic)
        for block in split.blocks:
            if isinstance(block, MarginalWorkload) and statistic in block.statistics:
                lattice = block.lattice
                own = lattice.tables[block.statistics.index(statistic)]
                return "reconciled" if own in lattice.measured else "derived"
        return "reconciled" if any(place in x.places for x in split.links) else "alone"

    def _reason(self, i: int) -> Note | None:
        if self.alone[i] == math.inf:
            return Note("statistics.out-of-reach")
        if i in self.conflicts:
            share = float(self.need.split.shares[i])
            return Note(
                "statistics.too-dear", total=self.need.epsilon, limit=self.limit, share=share
            )
        if self.alone[i]:
            return None
        if unseen := self.forecast.unseen(self.statistics[i]):
            return Note("statistics.unseen", columns=unseen)
        least = self.statistics[i].least_group(self.truths[i].sizes.sum())
        return Note("statistics.no-group", least=least)

    def _apart(self) -> float | None:
        found = []
        for own in self.needs:
            mechanism = own.split.mechanism
            each = [
                alone(x, y, mechanism) for x, y in zip(self.statistics, own.tolerances, strict=True)
            ]
            found.append(
                mechanism.epsilon(len(each) * max((x for x in each if x < math.inf), default=0))
            )
        return stated(min(found)) if self.epsilon else None

    def _fixed(self) -> Fixed | None:
        """The lines that would fix the split. A public site's figures are too rough for that."""
        ideal = min(x.split.mechanism.epsilon(x.ideal) for x in self.needs)
        if not (self.study.rows and self.epsilon and ideal < 0.85 * self.epsilon):
            return None
        pure, lines = LaplaceMechanism(self.mechanism.confidence), []
        for statistic, tolerances in zip(self.statistics, self.needs[0].tolerances, strict=True):
            if not 0 < (budget := alone(statistic, tolerances, pure)) < math.inf:
                return None
            if statistic.settings.needs or statistic.settled(pure) != tolerances.min():
                lines.append(statistic_table(statistic.name, {"needs": float(round_up(budget, 2))}))
        return Fixed(epsilon=float(round_up(ideal * 1.05, 2)), lines="\n\n".join(lines))
