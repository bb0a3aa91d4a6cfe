"""Remedies for statistics: wider margins, fewer groups and other bounds."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from itertools import groupby
from typing import Any

import numpy as np

from dpreport import limits
from dpreport.config import Config, column_key
from dpreport.errors import InputError
from dpreport.notes import Note
from dpreport.products.per_attribute.recommend import LADDER
from dpreport.products.proposal import Proposal, RemedyKind
from dpreport.products.remedies import Edit, Offer, Remedies, WholePlan
from dpreport.products.statistics.bias import bias, clamp_queries, clamped_share, released, unscaled
from dpreport.products.statistics.declaring import Known, declare
from dpreport.products.statistics.forecast import Forecast, first_queries
from dpreport.products.statistics.needs import Need, Truth
from dpreport.products.statistics.planning import stated
from dpreport.products.statistics.quantiles import Quantile
from dpreport.products.statistics.result import StatisticsProposal
from dpreport.products.statistics.statistic import Number, Statistic
from dpreport.schema.labels import format_value, hierarchy_of
from dpreport.schema.queries import Axis

# A margin is of use up to this part of the typical figure.
WIDEST = 0.25
# A target must still cover the groups that hold this share of the rows.
LEAST_COVERED = 0.5
_BOUNDS_CELLS = 100_000
_LADDER = (1, 1.5, 2, 3, 5, 7)
_MARGINS = (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8)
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
_outline = partial(Proposal.outline, "statistics")


@dataclass(frozen=True)
class Variant:
    """A statistic as it would be with these `changes` to its settings."""

    kind: RemedyKind
    description: Note
    changes: dict[str, Any]
    statistic: Statistic


@dataclass(frozen=True)
class Changes:
    """One statistic's possible changes. None holds a figure that was read from the data."""

    config: Config
    statistic: Statistic
    known: Known

    def bounds(self, used: Statistic) -> list[Variant]:
        """Round bounds for each number in turn, from far tighter than those `used` to far wider."""
        found = []
        for number in used.numbers if used.cells <= _BOUNDS_CELLS and not used.blank else ():
            column, (low, high) = number.column, number.domain.bounds
            most = max(-low, high)
            tighter = [x for x in _round_figures(most / 50, most) if x < most][::-1]
            wider = [x for x in _round_figures(most, 100 * most) if x > most][1::2]
            ranked = number is used.value and isinstance(used.estimator, Quantile)
            # A rank gains nothing from tighter bounds, and nor do totals that are scaled anyway.
            for end in wider if ranked or used.many else (*tighter, *wider):
                ends = (max(low, -end), end) if high == most else (-end, min(high, end))
                if ends[0] < ends[1]:
                    note = Note("statistics.bounds", column=column, low=ends[0], high=ends[1])
                    bounds = self._merged("bounds", column, list(ends))
                    found += self._variant("bounds", note, bounds=bounds)
        return found

    def groups(self) -> list[Variant]:
        settings, found = self.statistic.settings, []
        for column, axis in zip(settings.by, self.statistic.rows.axes, strict=True):
            found += self._coarser(axis)
            changes: dict[str, Any] = {"by": [x for x in settings.by if x != column]}
            for key in ("bins", "level"):
                if (own := getattr(settings, key)) != (rest := _without(own, column)):
                    changes[key] = rest
            note = Note("statistics.without", column=column)
            found += self._variant("groups", note, **changes)
        return found

    def margins(self, truth: Truth) -> list[list[Variant]]:
        """Ladders of wider margins: in the target's own terms, then absolute for a relative one."""
        size, held = _margin_of(truth), truth.covered & (truth.sizes > 0)
        if not held.any():
            return [[]]
        # The figure of the group that the middle row is in.
        figures, rows = np.abs(truth.values[held]), truth.sizes[held]
        typical = float(np.quantile(figures, 0.5, weights=rows, method="inverted_cdf"))
        if not (truth.target.relative or truth.of_sampling):
            return [self._margins(1.1 * size, WIDEST * typical, relative=False)]
        found = [self._margins(1.1 * size, WIDEST, relative=True)]
        if not self.statistic.is_count:
            found.append(self._margins(size * typical, WIDEST * typical, relative=False))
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

    def _variant(self, kind: RemedyKind, note: Note, /, **changes: Any) -> list[Variant]:
        """The variant with these changes, or nothing where they are not valid."""
        with suppress(InputError, ValueError):
            settings = self.statistic.settings.replace(**changes)
            statistic = declare(self.config, self.statistic.name, settings, self.known)
            return [Variant(kind, note, changes, replace(statistic, q=self.statistic.q))]
        return []


def _margin_of(truth: Truth) -> float:
    """The margin that wider ones start from: a fine one, in place of the sampling margin."""
    return 0.005 if truth.of_sampling else truth.stated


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


@dataclass(frozen=True)
class StatisticsRemedies(Remedies):
    forecast: Forecast
    changes: Sequence[Changes]

    def added_to(self, proposal: Proposal, plan: WholePlan) -> Proposal:
        """Statistics that are not in the plan, or are already paid for, are tried by themselves."""
        assert isinstance(proposal, StatisticsProposal)
        plan = plan if proposal.pending else plan.alone(proposal.share)
        search, results = _Search(self.forecast, self.changes, plan), []
        variants = [y.statistic for i in search.dear for x in search.variants(i) for y in x]
        self.forecast.answers.fetch(first_queries(variants))
        for i, result in enumerate(proposal.statistics):
            options = sorted(map(plan.tried, search.for_one(i)), key=lambda x: not x.fits)
            results.append(result.replace(options=options, room=search.left(i)))
        return proposal.replace(statistics=results, remedies=[*map(plan.tried, search.for_all())])


@dataclass(frozen=True)
class _Search:
    """The search for the mildest offers, within what the rest of the plan leaves."""

    forecast: Forecast
    changes: Sequence[Changes]
    plan: WholePlan
    _needs: dict[str, Need] = field(default_factory=dict)

    @cached_property
    def most(self) -> float | None:
        """The highest ε for all statistics that the ledger and the other planned ways leave."""
        limit, loss = self.forecast.limit, self.forecast.mechanism.loss
        rungs = [*(x for x in LADDER if limits.EPSILON_RANGE[0] <= x < limit), limit]
        over = bisect_left(rungs, True, key=lambda x: not self.plan.affordable(_outline(loss(x))))
        return rungs[over - 1] if over else None

    @cached_property
    def dear(self) -> dict[int, float]:
        """The statistics to change, and the budget that is left to each."""
        limit = self.forecast.limit
        return self.forecast.dearest(limit if self.plan.affordable() else self.most or limit)

    def left(self, i: int) -> float | None:
        if not (self.most and (budget := self.dear.get(i))):
            return None
        return float(f"{self.forecast.mechanism.epsilon(budget):.2g}")

    def variants(self, i: int) -> list[list[Variant]]:
        """Other groups, and then each ladder of changes from the mildest up."""
        changes, truth = self.changes[i], self.forecast.truths[i]
        return [changes.groups(), *changes.margins(truth), changes.min_groups(truth)]

    def for_one(self, i: int) -> Iterator[Offer]:
        if i in self.dear:
            groups, *ladders = self.variants(i)
            for ladder in ladders:
                yield from self._mildest(i, ladder)
            for variant in groups:
                after = self._under(variant)
                if self.plan.fits(after) or self._saves(i, variant):
                    yield self._offer(variant, [after])
        if self.forecast.study.rows:
            yield from self._best_bounds(i)

    def for_all(self) -> Iterator[Offer]:
        """Wider margins for the dear statistics together, or failing that for all."""
        forecast = self.forecast
        if not (self.dear and self._curable):
            return
        answered = [i for i, x in enumerate(forecast.alone) if x]
        for places in dict.fromkeys(tuple(sorted(x)) for x in (self.dear, answered)):
            ladder = self._widened(places)
            at = bisect_left(ladder, True, key=lambda x: self.plan.fits(x[1].outline))
            for changes, after in ladder[at : at + 1]:
                margins = [(name, x["margin"]) for name, x in changes.items()]
                words = Note("statistics.margins", margins=margins)
                figures = {"epsilon": after.epsilon}
                yield Offer("margin", words, _edit(changes), [after.outline], figures)
                return

    def _widened(self, places: Sequence[int]) -> list[tuple[_Keys, Forecast]]:
        """These statistics' margins by each factor. Each stops at the widest that is of use."""
        forecast = self.forecast
        steps: list[_Keys] = [{} for _ in _WIDER]
        for i in places:
            truth = forecast.truths[i]
            ladder = self.changes[i].margins(truth)[0]
            for changes, factor in zip(steps, _WIDER if ladder else (), strict=False):
                size = round(_margin_of(truth) * factor, 12)
                wide = (x for x in ladder if x.description.facts["size"] >= size)
                changes[truth.statistic.name] = next(wide, ladder[-1]).changes
        return [(x, forecast.changed(x)) for x, _ in groupby(steps) if x]

    def _mildest(self, i: int, ladder: list[Variant]) -> Iterator[Offer]:
        """The first that is enough. Failing that, the first that is this statistic's fair part."""
        under = cache(lambda at: self._under(ladder[at]))
        at = bisect_left(range(len(ladder)), True, key=lambda x: self.plan.fits(under(x)))
        if at == len(ladder):
            at = bisect_left(ladder, True, key=lambda x: self._alone(x) <= self.dear[i])
        if at < len(ladder):
            yield self._offer(ladder[at], [under(at)])

    def _best_bounds(self, i: int) -> Iterator[Offer]:
        """For each number, the narrowest that can be borne, if they are an improvement."""
        truth, answers = self.forecast.truths[i], self.forecast.answers
        used, judged = truth.statistic, (truth.whole, truth.target, truth.covered)
        biased = bool(used.numbers) and bias(unscaled(used, answers), *judged).worst > BEARABLE_BIAS
        variants = self.changes[i].bounds(used) if biased or not used.many else []
        # Each is tried on every row, with any other number as the pilot would bound it.
        tried = [(x, *_with_bounds(used, x)) for x in variants]
        answers.fetch(y for _, x, n in tried for y in (*x.totalled, *clamp_queries(n, x.where)))
        bearable = [
            (number, variant)
            for variant, statistic, number in tried
            if bias(unscaled(statistic, answers), *judged).worst <= BEARABLE_BIAS
            and clamped_share(number, used.where, answers) <= MOST_CLAMPED
        ]
        for _, own in groupby(bearable, lambda x: x[0].column):
            _, best = min(own, key=lambda x: np.ptp(x[0].domain.bounds))
            if (budget := self._alone(best)) == math.inf:
                continue
            # Cheaper bounds for a plan that fits already have nothing to prove.
            fitted = self.plan.fits()
            after = None if fitted and budget <= self.forecast.alone[i] else [self._under(best)]
            cures = not fitted and self.plan.fits(*after or ())
            if biased or cures or self._saves(i, best):
                (then,) = self._apart(best).bounded.statistics
                yield self._offer(best, after, bias=bias(released(then, answers), *judged))

    @cached_property
    def _curable(self) -> bool:
        """Whether the rest of the plan is within the policy."""
        return bool(self.most) and self.plan.fits(_outline(None))

    def _under(self, variant: Variant) -> Proposal:
        """What a build with this one change would propose."""
        forecast, name = self.forecast, variant.statistic.name
        pairs = zip(forecast.statistics, forecast.alone, strict=True)
        dearest = max([self._alone(variant), *(x for own, x in pairs if own.name != name)])
        # A trial takes long, and cannot succeed where one statistic alone is far over the limit.
        if not (
            self._curable and self.most and forecast.mechanism.epsilon(dearest) <= 3 * self.most
        ):
            return _outline(None, conflict=True)
        return forecast.changed({name: variant.changes}).outline

    def _alone(self, variant: Variant) -> float:
        need = self._apart(variant)
        return need.budget if need.budget and need.bounded.alone[0] < math.inf else math.inf

    def _apart(self, variant: Variant) -> Need:
        key = repr((variant.statistic.key, variant.changes))
        if key not in self._needs:
            self._needs[key] = self.forecast.apart(variant.statistic)
        return self._needs[key]

    def _saves(self, i: int, variant: Variant) -> bool:
        return (
            self._alone(variant)
            < _WORTHWHILE**self.forecast.mechanism.power * self.forecast.alone[i]
        )

    def _offer(self, variant: Variant, after: list[Proposal] | None, **figures: Any) -> Offer:
        edit = _edit({variant.statistic.name: variant.changes})
        figures["epsilon"] = stated(self.forecast.mechanism.epsilon(self._alone(variant)))
        return Offer(variant.kind, variant.description, edit, after, figures)


def _edit(changes: _Keys) -> Edit:
    return {("statistics", name): keys for name, keys in changes.items()}


def _with_bounds(used: Statistic, variant: Variant) -> tuple[Statistic, Number]:
    """A statistic with no person scaled down and with a variant's bounds, and that number."""
    column = variant.description.facts["column"]
    role = "value" if used.value and used.value.column == column else "weight"
    number = getattr(variant.statistic, role)
    return replace(used, norm=None, **{role: number}), number
