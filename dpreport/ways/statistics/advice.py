"""The advice on statistics: the least ε at which every target holds, its split, and what else."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from dpreport import limits
from dpreport.attributes.domain import MISSING_OR_OTHER, Domain
from dpreport.config import column_key
from dpreport.config.statistics import statistic_table
from dpreport.errors import InputError
from dpreport.experiments.result import Skipped
from dpreport.model import round_up, significant
from dpreport.notes import Note
from dpreport.ways.proposal import Conflict, Study
from dpreport.ways.statistics import look
from dpreport.ways.statistics.answers import Answers
from dpreport.ways.statistics.bias import bias, exact, unclamped
from dpreport.ways.statistics.blocks import Family
from dpreport.ways.statistics.declaring import declare_all
from dpreport.ways.statistics.estimators import Total
from dpreport.ways.statistics.laws import Laplace, Law
from dpreport.ways.statistics.modelled import ModelledTable
from dpreport.ways.statistics.needs import Need, Truth, alone, need
from dpreport.ways.statistics.options import Changes, Trials, Variant, queries_of
from dpreport.ways.statistics.plan import laws, strain
from dpreport.ways.statistics.planning import promised, stated
from dpreport.ways.statistics.previews import Shown, previews
from dpreport.ways.statistics.result import Fixed, Option, StatisticResult, StatisticsProposal
from dpreport.ways.statistics.split import Split
from dpreport.ways.statistics.statistic import Statistic

# The slider's steps, as multiples of the advised ε.
STEPS = (1 / 8, 1 / 4, 1 / 2, 3 / 4, 1, 3 / 2, 2, 4)
# A remedy must leave this much of its room spare, since the split will not be the best one.
_SPARE = 0.15
# The summary gives the targets of so many.
_NAMED = 3


def propose(study: Study) -> StatisticsProposal | None:
    statistics = declare_all(study.config, _Known(study))
    # With no attribute at all, the config is only being checked.
    if not statistics or not (study.rows or study.marginals.attributes):
        return None
    for statistic in statistics if study.rows else ():
        for column in (x for x in statistic.inferred if not _Known(study)(x)):
            raise InputError(
                f'{study.config.at("statistics", statistic.name, "by")}: "{column}" looks like an '
                "identifier, or has nothing in it. To group by it, declare its `categories`."
            )
    study.progress("Finding ε: statistics")
    return _Advice(study, statistics).proposal()


@dataclass(frozen=True)
class _Known:
    study: Study

    def __call__(self, column: str) -> Domain | None:
        """Less any label that too few people hold."""
        for x in self.study.marginals.attributes:
            if column_key(x.name) == column_key(column):
                if x.hidden is None or not x.hidden.any():
                    return x.domain
                pairs = zip(x.domain.categories, x.hidden, strict=False)
                own = (x.domain.fill, x.domain.other)
                kept = tuple(label for label, hidden in pairs if not hidden or label in own)
                return replace(x.domain, categories=kept, extra=MISSING_OR_OTHER)
        return None


class _Advice:
    def __init__(self, study: Study, statistics: Sequence[Statistic]) -> None:
        self.study, self.config, self.statistics = study, study.config, statistics
        self.changes = [Changes(study.config, x, _Known(study)) for x in statistics]
        self.bounds = [x.bounds() if study.rows else [] for x in self.changes]
        splits = [Split.guessed(statistics, x) for x in laws(study.config)]
        self.answers = Answers(study.rows.cells if study.rows else ModelledTable(study.marginals))
        queries = [*look.look_queries(statistics), *(x for y in splits for x in y.queries)]
        if study.rows:
            queries += [x for y in statistics for x in unclamped(y)]
            queries += [x for y in self.bounds for x in queries_of(y)]
        self.answers.fetch(queries)
        self.truths = [self._truth(x) for x in statistics]
        self.needs = [need(x, self.truths, self.answers) for x in splits]
        self.need, self.epsilon = _as_exported(splits, self.needs)
        self.law: Law = self.need.split.law
        pairs = zip(statistics, self.need.tolerances, strict=True)
        self.alone = [alone(x, y, self.law) for x, y in pairs]

    def proposal(self) -> StatisticsProposal:
        centre = self.epsilon or self.limit
        steps = {stated(x * centre) for x in STEPS} | {centre}
        steps |= {self.limit} if self.limit < centre else set()
        epsilons = sorted(x for x in steps if x <= limits.EPSILON_RANGE[1])
        guarded = bool(self.study.rows) and not self.config.data.open
        shown = [Shown(x, guarded) for x in self.truths]
        runs = previews(self.need, shown, self.answers, epsilons, self.config.seed)
        chosen, remedies = epsilons.index(centre), self._remedies()
        results = [
            self._result(
                i, shown[i], remedies.get(i, []), previews=runs[i], margin=runs[i][chosen].margin
            )
            for i in range(len(shown))
        ]
        inferred = self.study.rows and any(x.inferred for x in self.statistics)
        data = self.config.data
        return StatisticsProposal(
            share="statistics",
            cost=self.law.price(self.epsilon) if self.epsilon else None,
            guarantee="conditional" if inferred else "formal",
            accuracy=Note(
                "statistics.accuracy",
                tables=len(results),
                figures=sum(x.cells for x in results),
                targets=[f"{x.name} within {x.worded(x.target)}" for x in results[:_NAMED]],
                confidence=self.law.confidence,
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
            mechanism=self.law.name,
            first_look=self.need.first_look,
            limit=self.limit,
            apart=self._apart(),
            fixed=self._fixed(),
            chosen=chosen,
            statistics=results,
        )

    def _truth(self, statistic: Statistic) -> Truth:
        """One that rests on a column of which the snapshot says nothing covers no group."""
        truth = Truth.of(statistic, self.answers)
        return replace(truth, sizes=0 * truth.sizes) if self._unseen(statistic) else truth

    def _unseen(self, statistic: Statistic) -> list[str]:
        if self.study.rows:
            return []
        return [
            x for x in statistic.columns if not ModelledTable(self.study.marginals).attribute(x)
        ]

    @cached_property
    def limit(self) -> float:
        """Every column is promised the whole ε, so the lowest ceiling holds for all of it."""
        config, terms = self.config, self.config.policy.terms
        most = [config.ceiling(x) for x in promised(config, self.statistics)]
        most += [terms.most(self.law.price, terms.limit)] if terms.limit else []
        return float(significant(min(most), 6))

    @cached_property
    def rooms(self) -> dict[int, float]:
        """The dearest statistics, without which the rest would fit, and the budget left to each."""
        spent = self.need.split.shares * self.need.budget * (np.array(self.alone) > 0)
        over = [i for i, x in enumerate(self.alone) if x == math.inf]
        spent[over], allowed = 0, self.law.budget(self.limit)
        if self.need.epsilon > self.limit:
            while not over or spent.sum() > allowed / 2:
                over.append(int(spent.argmax()))
                spent[over[-1]] = 0
        overhead = self.need.budget / self.need.ideal if self.need.ideal else 1
        left = max(allowed - spent.sum(), 0) / overhead * (1 - _SPARE * bool(self.statistics[1:]))
        return {i: left / len(over) for i in over}

    def _remedies(self) -> dict[int, list[Option]]:
        variants: dict[int, list[list[Variant]]] = {}
        for i, room in self.rooms.items():
            changes, truth = self.changes[i], self.truths[i]
            reachable = room and self.alone[i] < math.inf
            factor = max((self.alone[i] / room) ** (1 / self.law.power), 1.1) if reachable else 2
            margins, larger = changes.margins(truth, factor), changes.min_groups(truth)
            variants[i] = [changes.groups(), margins, larger]
        self.answers.fetch(x for own in variants.values() for y in own for x in queries_of(y))
        return {
            i: [*trials.first(margins), *trials.first(larger), *trials.each(groups)]
            for i, (groups, margins, larger) in variants.items()
            for trials in [self._trials(i)]
        }

    def _trials(self, i: int) -> Trials:
        return Trials(self.truths[i], self.answers, self.law, self.alone[i], self.rooms.get(i))

    def _result(self, i: int, shown: Shown, options: list[Option], **more: Any) -> StatisticResult:
        statistic, truth, budget = self.statistics[i], self.truths[i], self.alone[i]
        if self.study.rows:
            more |= self._biases(i, options)
        everyone = isinstance(statistic.estimator, Total) and not truth.target.relative
        numbers = (x for x in (*statistic.rows.factors, statistic.of) if x)
        room = self.rooms.get(i)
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
            epsilon=stated(self.law.epsilon(budget)) if 0 < budget < math.inf else None,
            budget_share=round(float(self.need.split.shares[i]), 6),
            source=self._source(statistic),
            verdict="conflict" if i in self.rooms else "ok" if budget else "not-computable",
            reason=self._reason(i),
            room=float(significant(self.law.epsilon(room), 2)) if room else None,
            labels=list(zip(*statistic.labels(shown.cells).values(), strict=True)) or [()],
            true=shown.true,
            covers=truth.covered[shown.cells].tolist(),
            options=sorted(options, key=lambda x: not x.fits),
            **more,
        )

    def _biases(self, i: int, options: list[Option]) -> dict[str, Any]:
        """Also adds any better bounds to the options."""
        statistic, truth, found = self.statistics[i], self.truths[i], {}
        figures = exact(statistic, statistic.queries, self.answers)
        if (free := unclamped(statistic)) != statistic.queries:
            wanted = exact(statistic, free, self.answers)
            found["clamping"] = moved = bias(truth, figures, wanted)
            options += self._trials(i).best_bounds(self.bounds[i], wanted, moved.worst)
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
            if isinstance(block, Family) and statistic in block.statistics:
                lattice = block.lattice
                own = lattice.tables[block.statistics.index(statistic)]
                return "reconciled" if own in lattice.measured else "derived"
        return "reconciled" if any(place in x.places for x in split.links) else "alone"

    def _reason(self, i: int) -> Note | None:
        if self.alone[i] == math.inf:
            return Note("statistics.out-of-reach")
        if i in self.rooms:
            share = float(self.need.split.shares[i])
            return Note(
                "statistics.too-dear", total=self.need.epsilon, limit=self.limit, share=share
            )
        if self.alone[i]:
            return None
        if unseen := self._unseen(self.statistics[i]):
            return Note("statistics.unseen", columns=unseen)
        least = self.statistics[i].least_group(self.truths[i].sizes.sum())
        return Note("statistics.no-group", least=least)

    def _apart(self) -> float | None:
        found = []
        for own in self.needs:
            law = own.split.law
            each = [alone(x, y, law) for x, y in zip(self.statistics, own.tolerances, strict=True)]
            found.append(law.epsilon(len(each) * max((x for x in each if x < math.inf), default=0)))
        return stated(min(found)) if self.epsilon else None

    def _fixed(self) -> Fixed | None:
        """A public site's figures are too rough to be worth writing down."""
        ideal = min(x.split.law.epsilon(x.ideal) for x in self.needs)
        if not (self.study.rows and self.epsilon and ideal < 0.85 * self.epsilon):
            return None
        pure, lines = Laplace(self.law.confidence), []
        for statistic, tolerances in zip(self.statistics, self.needs[0].tolerances, strict=True):
            if not 0 < (budget := alone(statistic, tolerances, pure)) < math.inf:
                return None
            if statistic.settings.needs or statistic.settled(pure) != tolerances.min():
                lines.append(statistic_table(statistic.name, {"needs": float(round_up(budget, 2))}))
        return Fixed(epsilon=float(round_up(ideal * 1.05, 2)), lines="\n\n".join(lines))


def _as_exported(splits: Sequence[Split], needs: Sequence[Need]) -> tuple[Need, float | None]:
    """An export picks its noise from the config alone. The least ε at which its pick will do."""
    if not all(x.budget for x in needs):
        return needs[0], None
    for epsilon in sorted(min(stated(x.epsilon), limits.EPSILON_RANGE[1]) for x in needs):
        picked = needs[int(np.argmin([strain(x, x.law.budget(epsilon)) for x in splits]))]
        if picked.epsilon <= epsilon * (1 + 1e-9):
            break
    return picked, epsilon
