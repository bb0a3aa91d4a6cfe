"""The advice on statistics: the least ε at which every target holds, its split, and what else."""

import math
from dataclasses import replace
from typing import Any, Literal

from dpreport import limits
from dpreport.model import significant
from dpreport.notes import Note
from dpreport.products.proposal import Conflict, Study
from dpreport.products.statistics.bias import bias, released, unscaled
from dpreport.products.statistics.blocks import MarginalWorkload
from dpreport.products.statistics.bounding import needs_pilot
from dpreport.products.statistics.declaring import declare_all
from dpreport.products.statistics.forecast import Forecast, first_queries
from dpreport.products.statistics.planning import stated
from dpreport.products.statistics.previews import Shown, previews
from dpreport.products.statistics.remedies import Changes, StatisticsRemedies
from dpreport.products.statistics.result import StatisticResult, StatisticsProposal
from dpreport.products.statistics.selection import DomainSelection
from dpreport.products.statistics.tradeoff import tradeoff
from dpreport.studies.base import Skipped

# The slider's steps, as multiples of the advised ε.
STEPS = (1 / 8, 1 / 4, 1 / 2, 3 / 4, 1, 3 / 2, 2, 4)
# The summary gives the targets of so many.
_NAMED = 3


def propose(study: Study) -> StatisticsProposal | None:
    if not study.config.statistics:
        return None
    declare_all(study.config, lambda _: None)
    # With no attribute at all, the config is only being checked.
    if not (study.rows or study.marginals.attributes):
        return None
    study.progress("Finding ε: statistics")
    forecast = Forecast.of(study)
    statistics = forecast.statistics
    changes = [Changes(study.config, x, forecast.known) for x in statistics]
    blocks = [x for split in forecast.splits for x in split.blocks]
    foreseen = (y for x in blocks if not needs_pilot(x.statistics[0]) for y in x.queries)
    forecast.answers.fetch([*first_queries(statistics), *foreseen])
    study.remedies["statistics"] = StatisticsRemedies(forecast, changes)
    return _Advice(forecast).proposal()


class _Advice:
    """A forecast, put into the records that a release stores."""

    def __init__(self, forecast: Forecast) -> None:
        self.forecast, self.study, self.config = forecast, forecast.study, forecast.study.config
        self.statistics, self.answers = forecast.need.bounded.statistics, forecast.answers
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
        selection = self.forecast.selection
        return StatisticsProposal(
            share="statistics",
            cost=self.forecast.cost,
            alternatives=[
                x.split.mechanism.loss(stated(x.epsilon))
                for x in self.needs
                if self.epsilon and x is not self.need and x.epsilon < math.inf
            ],
            accuracy=Note(
                "statistics.accuracy",
                tables=len(results),
                figures=sum(x.cells for x in results),
                targets=[f"{x.name} within {x.worded(x.target)}" for x in results[:_NAMED]],
                confidence=self.mechanism.confidence,
                uncovered=sum(x.cells - x.covered for x in results),
                biased=[x.name for x in results if x.biased],
                cap=None,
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
            bounding=round(selection.rest - self.need.bounded.rest, 3),
            selecting=round(1 - selection.rest, 3),
            found=selection.outlook(self.config, self.answers),
            declared=self._declared(),
            limit=self.limit,
            apart=self._apart(),
            chosen=chosen,
            statistics=results,
        )

    def _result(self, i: int, shown: Shown, **more: Any) -> StatisticResult:
        statistic, truth, budget = self.statistics[i], self.truths[i], self.alone[i]
        if self.study.rows:
            more |= self._biases(i, shown)
        settings = statistic.settings
        settings = settings.replace(q=statistic.q) if settings.q else settings
        return StatisticResult(
            name=statistic.key,
            settings=settings.model_dump(mode="json"),
            by=[x.heading or x.column for x in statistic.rows.axes],
            columns=statistic.columns,
            inferred=list(statistic.inferred),
            bounds={x.column: x.domain.bounds for x in statistic.numbers if not statistic.blank},
            cells=int(shown.listed.sum()),
            covered=int(truth.covered.sum()),
            min_group=None
            if statistic.covers_all
            else int(statistic.least_group(truth.sizes.sum())),
            target=float(significant(truth.stated)),
            relative=truth.target.relative or truth.of_sampling,
            of_sampling=truth.of_sampling,
            epsilon=stated(self.mechanism.epsilon(budget)) if 0 < budget < math.inf else None,
            budget_share=round(float(self.need.split.shares[i]), 6),
            source=self._source(i),
            verdict="conflict" if i in self.conflicts else "ok" if budget else "not-computable",
            reason=self._reason(i),
            labels=list(zip(*statistic.labels(shown.cells).values(), strict=True)) or [()],
            true=shown.true,
            covers=truth.covered[shown.cells].tolist(),
            **more,
        )

    def _biases(self, i: int, shown: Shown) -> dict[str, Any]:
        truth = self.truths[i]
        statistic, judged = truth.statistic, (truth.target, truth.covered)
        if statistic.blank or not needs_pilot(statistic):
            return {}
        figures, clamped = (x(statistic, self.answers) for x in (released, unscaled))
        groups = truth.covered & ~shown.few
        return {
            "bias": bias(figures, truth.whole, *judged),
            "clamping": bias(clamped, truth.whole, *judged) if statistic.numbers else None,
            "capping": bias(figures, clamped, *judged) if statistic.many else None,
            "tradeoff": tradeoff(truth, self._noise(i), self.mechanism, groups),
        }

    def _noise(self, i: int) -> float:
        """A statistic's margin of noise at the advised ε, or on an equal share if none will do."""
        need, mechanism = self.need, self.mechanism
        left = (need.budget or mechanism.budget(self.limit)) * need.bounded.rest
        if 0 < self.alone[i] < math.inf:
            return float(need.split.margins(left * (1 - need.first_look))[i].max())
        share = mechanism.paid_in(left / len(self.statistics))
        return share.scale(self.statistics[i].sensitivity) * mechanism.unit

    def _source(self, place: int) -> Literal["alone", "reconciled", "derived"]:
        split, statistic = self.need.split, self.need.split.statistics[place]
        for block in split.blocks:
            if isinstance(block, MarginalWorkload) and statistic in block.statistics:
                lattice = block.lattice
                own = lattice.tables[block.statistics.index(statistic)]
                return "reconciled" if own in lattice.measured else "derived"
        return "reconciled" if any(place in x.places for x in split.links) else "alone"

    def _reason(self, i: int) -> Note | None:
        truth, statistic = self.truths[i], self.statistics[i]
        if self.alone[i] == math.inf:
            if statistic.blank:
                return Note("statistics.too-few")
            if not (truth.lost >= truth.target.at(truth.values))[truth.covered].any():
                return Note("statistics.out-of-reach")
            held = [x.column for x in statistic.numbers if x.source != "open"]
            limited = statistic.many and statistic.limit(1) < math.inf
            return Note("statistics.biased", columns=held, limited=limited)
        if i in self.conflicts:
            share = float(self.need.split.shares[i])
            return Note(
                "statistics.too-dear", total=self.need.epsilon, limit=self.limit, share=share
            )
        if self.alone[i]:
            return None
        if unseen := self.forecast.unseen(statistic):
            return Note("statistics.unseen", columns=unseen)
        least = statistic.least_group(truth.sizes.sum())
        return Note("statistics.no-group", least=least)

    def _apart(self) -> float | None:
        """The ε with equal shares, and each statistic measured by itself."""
        found = []
        for own in self.needs:
            dearest = max((x for x in own.bounded.alone if x < math.inf), default=0)
            found.append(own.split.mechanism.epsilon(len(self.statistics) * dearest))
        return stated(min(found)) if self.epsilon else None

    def _declared(self) -> float | None:
        """The ε that would do if the groups that an export must find were declared."""
        if not (self.epsilon and self.forecast.selection.columns):
            return None
        known = DomainSelection(self.forecast.selection.domains)
        return replace(self.forecast, selection=known).epsilon
