"""Remedies for statistics: the changes in `options`, each tried on the whole plan."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any, Literal

import numpy as np

from dpreport import limits
from dpreport.config import Config, column_key
from dpreport.errors import InputError
from dpreport.notes import Note
from dpreport.products.per_attribute.solver import LADDER
from dpreport.products.proposal import Bias, Remedy, Room
from dpreport.products.remedies import Edit, shown
from dpreport.products.statistics.bias import bias, clamped_share, exact, unclamped
from dpreport.products.statistics.declaring import Known, declare
from dpreport.products.statistics.estimators import Quantile
from dpreport.products.statistics.forecast import Forecast
from dpreport.products.statistics.needs import Truth
from dpreport.products.statistics.pilot import pilot_queries
from dpreport.products.statistics.planning import stated
from dpreport.products.statistics.result import StatisticsProposal
from dpreport.products.statistics.statistic import Statistic
from dpreport.schema.labels import format_value, hierarchy_of
from dpreport.schema.queries import Axis, Query

# A margin is of use up to this part of the typical figure.
WIDEST = 0.25
# A target must still cover the groups that hold this share of the rows.
LEAST_COVERED = 0.5
_BOUNDS_CELLS = 100_000
_LADDER = (1, 1.5, 2, 3, 5, 7)
_MARGINS = (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8)


@dataclass(frozen=True)
class Variant:
    kind: Literal["margin", "groups", "min_group", "bounds"]
    description: Note
    changes: dict[str, Any]
    statistic: Statistic


@dataclass(frozen=True)
class Changes:
    """One statistic's possible changes. None holds a figure that was read from the data."""

    config: Config
    statistic: Statistic
    known: Known

    @cached_property
    def bounds(self) -> list[Variant]:
        """Round bounds for each number in turn, from far tighter to wider."""
        statistic, found = self.statistic, []
        ranked = isinstance(statistic.estimator, Quantile)
        for factor in (*statistic.rows.factors, *([] if ranked else [statistic.of])):
            if factor is None or statistic.cells > _BOUNDS_CELLS:
                continue
            reach, side = max((factor.high, 1), (-factor.low, -1))
            tighter = [x for x in _round_figures(reach / 50, reach) if x < reach][::-1]
            wider = [x for x in _round_figures(reach, 10 * reach) if x > reach][1::2]
            for end in (*tighter, *wider):
                ends = (max(factor.low, -end), end) if side > 0 else (-end, min(factor.high, end))
                if ends[0] < ends[1]:
                    note = Note(
                        "statistics.bounds", column=factor.column, low=ends[0], high=ends[1]
                    )
                    bounds = self._merged("bounds", factor.column, list(ends))
                    found += self._variant("bounds", note, bounds=bounds)
        return found

    def groups(self) -> list[Variant]:
        settings, found = self.statistic.settings, []
        for axis in self.statistic.rows.axes:
            found += self._coarser(axis)
            changes: dict[str, Any] = {"by": [x for x in settings.by if not _same(x, axis.column)]}
            for key in ("bins", "level"):
                if (own := getattr(settings, key)) != (rest := _without(own, axis.column)):
                    changes[key] = rest
            note = Note("statistics.without", column=axis.column)
            found += self._variant("groups", note, **changes)
        return found

    def margins(self, truth: Truth) -> list[list[Variant]]:
        """Ladders of wider margins: in the target's own terms, then absolute for a relative one."""
        target, held = truth.target, truth.covered & (truth.sizes > 0)
        if not held.any():
            return [[]]
        # The figure of the group that the middle row is in.
        figures, rows = np.abs(truth.values[held]), truth.sizes[held]
        typical = float(np.quantile(figures, 0.5, weights=rows, method="inverted_cdf"))
        if not target.relative:
            return [self._margins(1.1 * target.size, WIDEST * typical, relative=False)]
        found = [self._margins(1.1 * target.size, WIDEST, relative=True)]
        if not self.statistic.is_count:
            found.append(self._margins(target.size * typical, WIDEST * typical, relative=False))
        return found

    def _margins(self, low: float, high: float, *, relative: bool) -> list[Variant]:
        found = []
        for size in _round_figures(low, high, _MARGINS):
            if relative or size.is_integer() or not self.statistic.is_count:
                note = Note("statistics.margin", size=size, relative=relative)
                found += self._variant(
                    "margin", note, margin=f"{100 * size:g}%" if relative else size
                )
        return found

    def min_groups(self, truth: Truth) -> list[Variant]:
        if not (rows := truth.sizes.sum()):
            return []
        least, weights = self.statistic.least_group(rows), truth.sizes
        most = float(
            np.quantile(weights, 1 - LEAST_COVERED, weights=weights, method="inverted_cdf")
        )
        sizes = [int(x) for x in _round_figures(1.5 * least, most) if f"{x:.0e}"[0] in "125"]
        return [
            variant
            for size in sizes
            for variant in self._variant(
                "min_group", Note("statistics.larger", size=size), min_group=size
            )
        ]

    def _coarser(self, axis: Axis) -> list[Variant]:
        settings, domain, column = self.statistic.settings, axis.domain, axis.column
        if domain.numeric and domain.declared and domain.regular > 2:
            edges = [*domain.edges[:-1][:: 2 if domain.regular < 8 else 4], domain.edges[-1]]
            bins = [format_value(x, "date") for x in edges] if domain.type == "date" else edges
            note = Note("statistics.bins", column=column, bins=len(edges) - 1)
            return self._variant("groups", note, bins=self._merged("bins", column, bins))
        if domain.numeric or not (hierarchy := hierarchy_of(self.config.attribute(column))):
            return []
        own = (x for name, x in settings.level.items() if _same(name, column))
        level = 1 + next(own, self.config.attribute(column).level)
        if level >= hierarchy.height:
            return []
        note = Note("statistics.level", column=column, level=level)
        return self._variant("groups", note, level=self._merged("level", column, level))

    def _merged(self, key: str, column: str, value: object) -> dict[str, Any]:
        own = self.statistic.settings.model_dump(mode="json")[key]
        return {**_without(own, column), column: value}

    def _variant(self, kind: Any, note: Note, /, **changes: Any) -> list[Variant]:
        """None where the change is not a valid one."""
        with suppress(InputError, ValueError):
            settings = self.statistic.settings.replace(**changes)
            statistic = declare(self.config, self.statistic.name, settings, self.known)
            return [Variant(kind, note, changes, statistic)]
        return []


def queries_of(variants: list[Variant]) -> list[Query]:
    return pilot_queries([x.statistic for x in variants])


def _round_figures(low: float, high: float, ladder: Sequence[float] = _LADDER) -> list[float]:
    if not 0 < low <= high < 1e18:
        return []
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    figures = (float(f"{x}e{power}") for power in powers for x in ladder)
    return [x for x in figures if low <= x <= high]


def _same(one: str, other: str) -> bool:
    return column_key(one) == column_key(other)


def _without(table: dict[str, Any], column: str) -> dict[str, Any]:
    return {name: x for name, x in table.items() if not _same(name, column)}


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
        limit, price = self.forecast.limit, self.forecast.law.loss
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
