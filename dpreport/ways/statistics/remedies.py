"""Remedies for statistics: the changes in `options`, each tried on the whole plan."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

from dpreport import limits
from dpreport.advice.edits import Edit, shown
from dpreport.advice.model import Bias, Remedy
from dpreport.advice.room import Room
from dpreport.advice.solver import LADDER
from dpreport.notes import Note
from dpreport.ways.statistics.bias import bias, clamped_share, exact, unclamped
from dpreport.ways.statistics.forecast import Forecast
from dpreport.ways.statistics.needs import Truth
from dpreport.ways.statistics.options import Changes, Variant, queries_of
from dpreport.ways.statistics.planning import stated
from dpreport.ways.statistics.result import StatisticsProposal
from dpreport.ways.statistics.statistic import Statistic

# Bounds are proposed only where their bias stays within this part of the target,
BEARABLE_BIAS = 0.5
# and they change no more than this share of the values.
MOST_CLAMPED = 0.05
# A change that is not needed is shown if it saves this much.
_WORTHWHILE = 0.7
# Margins are widened together by these factors.
_WIDER = (1.2, 1.5, 2, 3, 4, 6, 10, 20, 50, 100)

# For each statistic's name, the keys to set.
_Keys = dict[str, dict[str, Any]]


def with_remedies(
    forecast: Forecast, changes: Sequence[Changes], proposal: StatisticsProposal, room: Room
) -> StatisticsProposal:
    """Statistics that are not in the plan, or are already paid for, are tried by themselves."""
    if not proposal.pending:
        room = Room(room.terms, [], {}, frozenset())
    found = _Remedies(forecast, changes, forecast.placed(room))
    forecast.answers.fetch(x for i in found.dear for y in found.variants(i) for x in queries_of(y))
    results = [
        x.replace(options=sorted(found.for_one(i), key=lambda x: not x.fits), room=found.left(i))
        for i, x in enumerate(proposal.statistics)
    ]
    return proposal.replace(statistics=results, remedies=list(found.for_all()))


@dataclass(frozen=True)
class _Remedies:
    forecast: Forecast
    changes: Sequence[Changes]
    room: Room

    @cached_property
    def most(self) -> float | None:
        """The highest ε for all statistics that the ledger and the other planned ways leave."""
        limit, price = self.forecast.limit, self.forecast.law.price
        rungs = [*(x for x in LADDER if limits.EPSILON_RANGE[0] <= x < limit), limit]
        over = bisect_left(
            rungs, True, key=lambda x: not self.room.after("statistics", price(x)).affordable
        )
        return rungs[over - 1] if over else None

    @cached_property
    def dear(self) -> dict[int, float]:
        """The statistics to change, and the budget that is left to each."""
        limit = self.forecast.limit
        return self.forecast.dearest(limit if self.room.affordable else self.most or limit)

    def left(self, i: int) -> float | None:
        if not (self.most and (budget := self.dear.get(i))):
            return None
        return float(f"{self.forecast.law.epsilon(budget):.2g}")

    def variants(self, i: int) -> list[list[Variant]]:
        """Other groups, and then each ladder of changes from the mildest up."""
        changes, truth = self.changes[i], self.forecast.truths[i]
        return [changes.groups(), *changes.margins(truth), changes.min_groups(truth)]

    def for_one(self, i: int) -> Iterator[Remedy]:
        if i in self.dear:
            groups, *ladders = self.variants(i)
            for ladder in ladders:
                yield from self._mildest(i, ladder)
            for variant in groups:
                if (fits := self._enough(variant)) or self._saves(i, variant):
                    yield self._remedy(variant, fits)
        if self.forecast.study.rows:
            yield from self._best_bounds(i)

    def for_all(self) -> Iterator[Remedy]:
        """Wider margins for the dear statistics together, or failing that for all."""
        forecast = self.forecast
        if not (self.dear and self._curable):
            return
        answered = [i for i, x in enumerate(forecast.alone) if x]
        for places in dict.fromkeys(tuple(sorted(x)) for x in (self.dear, answered)):
            ladder = self._widened(places)
            at = bisect_left(ladder, True, key=lambda x: x[1].placed(self.room).fits)
            for changes, after in ladder[at : at + 1]:
                margins = [(name, x["margin"]) for name, x in changes.items()]
                yield Remedy(
                    kind="margin",
                    description=Note("statistics.margins", margins=margins),
                    epsilon=after.epsilon,
                    total=after.placed(self.room).total.epsilon,
                    fits=True,
                    **self._shown(changes),
                )
                return

    def _widened(self, places: Sequence[int]) -> list[tuple[_Keys, Forecast]]:
        """These statistics' margins by each factor. Each stops at the widest that is of use."""
        forecast = self.forecast
        steps: list[_Keys] = [{} for _ in _WIDER]
        for i in places:
            truth = forecast.truths[i]
            ladder = self.changes[i].margins(truth)[0]
            for changes, factor in zip(steps, _WIDER if ladder else (), strict=False):
                size = round(truth.target.size * factor, 12)
                wide = (x for x in ladder if x.description.facts["size"] >= size)
                changes[truth.statistic.name] = next(wide, ladder[-1]).changes
        return [(x, forecast.changed(x)) for x, _ in groupby(steps) if x]

    def _mildest(self, i: int, ladder: list[Variant]) -> Iterator[Remedy]:
        """The first that is enough. Failing that, the first that is this statistic's fair part."""
        at = bisect_left(ladder, True, key=self._enough)
        if not (enough := at < len(ladder)):
            at = bisect_left(ladder, True, key=lambda x: self._alone(x) <= self.dear[i])
        if at < len(ladder):
            yield self._remedy(ladder[at], enough)

    def _best_bounds(self, i: int) -> Iterator[Remedy]:
        """For each number, the narrowest that can be borne, if they are an improvement."""
        truth, answers = self.forecast.truths[i], self.forecast.answers
        if not (variants := self.changes[i].bounds):
            return
        wanted = exact(truth.statistic, unclamped(truth.statistic), answers)

        def moved(statistic: Statistic) -> Bias:
            return bias(truth, exact(statistic, statistic.queries, answers), wanted)

        for column, own in groupby(variants, lambda x: x.description.facts["column"]):
            bearable = [
                x
                for x in own
                if moved(x.statistic).worst <= BEARABLE_BIAS
                and clamped_share(x.statistic, column, answers) <= MOST_CLAMPED
            ]
            if not bearable:
                continue
            best = min(
                bearable, key=lambda x: x.description.facts["high"] - x.description.facts["low"]
            )
            if (budget := self._alone(best)) == math.inf:
                continue
            # Cheaper bounds for a plan that fits already have nothing to prove.
            idle = self.room.fits and budget <= self.forecast.alone[i]
            fits = None if idle else self._enough(best)
            needed = moved(truth.statistic).worst > BEARABLE_BIAS or (fits and not self.room.fits)
            if needed or self._saves(i, best):
                yield self._remedy(best, fits).replace(bias=moved(best.statistic))

    @cached_property
    def _curable(self) -> bool:
        """Whether the rest of the plan is within the policy."""
        return bool(self.most) and self.room.after("statistics", None).fits

    def _enough(self, variant: Variant) -> bool:
        """Whether a build with this one change would be within the policy."""
        forecast, name = self.forecast, variant.statistic.name
        pairs = zip(forecast.statistics, forecast.alone, strict=True)
        dearest = max([self._alone(variant), *(x for own, x in pairs if own.name != name)])
        # A trial takes long, and cannot succeed where one statistic alone is far over the limit.
        if not (self._curable and self.most and forecast.law.epsilon(dearest) <= 3 * self.most):
            return False
        return forecast.changed({name: variant.changes}).placed(self.room).fits

    def _alone(self, variant: Variant) -> float:
        truth = Truth.of(variant.statistic, self.forecast.answers)
        return truth.alone(self.forecast.law) or math.inf

    def _saves(self, i: int, variant: Variant) -> bool:
        return self._alone(variant) < _WORTHWHILE**self.forecast.law.power * self.forecast.alone[i]

    def _remedy(self, variant: Variant, fits: bool | None) -> Remedy:
        return Remedy(
            kind=variant.kind,
            description=variant.description,
            epsilon=stated(self.forecast.law.epsilon(self._alone(variant))),
            fits=fits,
            **self._shown({variant.statistic.name: variant.changes}),
        )

    def _shown(self, changes: _Keys) -> dict[str, Any]:
        study = self.forecast.study
        edit: Edit = {("statistics", name): keys for name, keys in changes.items()}
        return shown(edit, study.config, public=study.rows is None)
