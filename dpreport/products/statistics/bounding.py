"""The pilot that chooses each statistic's bounds, and measures what they remove.

It takes noisy histograms of a column's values, and of how much each person contributes. Each person
adds at most 1 to each. A bound is then chosen to make noise and loss together least.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np
from scipy.special import ndtri

from dpreport.model import Floats, Ints
from dpreport.privacy.budget import PrivacyBudget, Sensitivity
from dpreport.privacy.calibration import NoiseMechanism
from dpreport.privacy.contribution_bounding import WHOLE, Norm, largest_norm, scaled_to
from dpreport.privacy.filter import Filter, Measurement
from dpreport.privacy.magnitudes import Magnitudes, whole_edges
from dpreport.products.statistics.estimators import Ratio, Sum
from dpreport.products.statistics.figures import Clamped, Removed
from dpreport.products.statistics.quantiles import Quantile
from dpreport.products.statistics.ranges import Range, SignedMagnitudes, ValueBins, chosen_range
from dpreport.products.statistics.sampling import Sampling, Spreads
from dpreport.products.statistics.statistic import Statistic
from dpreport.products.statistics.variance import Variance
from dpreport.schema.queries import PersonQuery, PersonTotals, Query
from dpreport.schema.table import Answers

# The parts of the budget for the histograms of values, of people's L1 norms and of their L2 norms,
# for the totals that scaling removed, and for sampling errors. Each is spent only where needed.
VALUES, SIZES, NORMS, REMOVED, SAMPLING = 0.07, 0.07, 0.05, 0.04, 0.1
# A histogram that shows no one is taken again with so many times the budget, where nothing in the
# config could stand in for it, and while this part of the budget would still be left.
_AGAIN, _SPARED = 4, 0.35
# The part of the budget for squared weights that goes on counting each group's rows.
_ROWS = 0.3
# A target goes by a sum of squares less so many deviations of its noise, or by this part of it.
_DEVIATIONS, _LEAST = 2, 0.01
# One person's rows are counted up to this many.
_MOST_ROWS = 10**9
# Those with the largest L2 norms are in more groups, so lose this much more of their totals.
_SPREAD_OUT = 1.4
# Scaling totals back up makes good all but about this part of what was removed.
_UNRESTORED = 0.7
# What a histogram says was removed may be off by this part of itself.
_ROUGH = 0.6

Found = TypeVar("Found")


def needs_pilot(statistic: Statistic) -> bool:
    return statistic.many or bool(statistic.numbers)


def planned_share(statistics: Sequence[Statistic], mechanism: NoiseMechanism) -> float:
    """The part of the budget that the pilot takes, unless a histogram is taken again."""
    many = [x for x in statistics if x.many]
    return (
        VALUES * any(x.numbers for x in statistics)
        + SIZES * any(x.by_people and x.value for x in many)
        + (SIZES + REMOVED + NORMS * (mechanism.power == 2)) * bool(many)
        + SAMPLING * any(x.weight for x in statistics)
    )


def bounded(
    statistics: Sequence[Statistic], answers: Answers, mechanism: NoiseMechanism, filter: Filter
) -> list[Statistic]:
    """The statistics with their bounds chosen. What this does not spend is left in the filter."""
    distinct = list({x.name: x for x in statistics}.values())
    each = filter.budget * (1 - planned_share(distinct, mechanism)) / len(distinct)
    pilot = _Pilot(answers, mechanism, filter, each)
    found = pilot.with_sampling(pilot.with_norms(pilot.with_totals(pilot.with_ranges(distinct))))
    by_name = {x.name: x for x in found}
    return [replace(by_name[x.name], q=x.q) for x in statistics]


@dataclass(frozen=True)
class _Pilot:
    """The pilot's stages. `each` is about the budget that will be left for a statistic."""

    answers: Answers
    mechanism: NoiseMechanism
    filter: Filter
    each: PrivacyBudget
    # The shares for people's norms are raised by this factor.
    boost: float = 1
    _sizes: list[tuple[object, Magnitudes]] = field(default_factory=list)

    def with_ranges(self, statistics: list[Statistic]) -> list[Statistic]:
        """Choose each number's bounds. Sums of one column share theirs, so that they can agree."""
        uses = [(x, y, ValueBins(y, x.where, x.many)) for x in statistics for y in x.numbers]
        asked = _distinct([x for *_, x in uses])
        self.answers.fetch(x.asked for x in asked)
        seen = [self._values(x, self.filter.budget * VALUES / len(asked)) for x in asked]
        values = [seen[asked.index(x)] for *_, x in uses]
        ranges: list[Range | None] = []
        heaviest: dict[str, float] = {}
        for (statistic, number, _), own in zip(uses, values, strict=True):
            noise, loss = self._costs(statistic)
            # Noise goes by the largest weight, and a value's loss by the typical one.
            chosen = chosen_range(
                statistic, number, own, noise * heaviest.get(statistic.name, 1), loss
            )
            if chosen and number is statistic.weight and not statistic.many:
                heaviest[statistic.name] = max(chosen[1] / own.clamped(*chosen).typical, 1)
            ranges.append(chosen)
        found = {x.name: x for x in statistics}
        for (statistic, number, _), own, chosen in zip(uses, values, ranges, strict=True):
            if isinstance(statistic.estimator, Sum):
                sums = zip(uses, ranges, strict=True)
                kin = [y for (x, n, _), y in sums if n == number and isinstance(x.estimator, Sum)]
                chosen = _widest(kin) if chosen else None
            role = "value" if number is statistic.value else "weight"
            found[statistic.name] = _held(found[statistic.name], role, own, chosen)
        return list(found.values())

    def with_totals(self, statistics: list[Statistic]) -> list[Statistic]:
        """Choose the range of people's totals, for each mean of those."""
        means = [x for x in statistics if x.by_people and x.value and not x.blank]
        budget = self.filter.budget * SIZES / max(len(means), 1)
        return [self._with_totals(x, budget) if x in means else x for x in statistics]

    def with_norms(self, statistics: list[Statistic]) -> list[Statistic]:
        """Choose the norm to which each person's totals are scaled, and measure what that takes."""
        many = [x for x in statistics if x.many]
        self.answers.fetch(y for x in many for y in x.by_person(self._power(x)))
        budget = self.filter.budget * self.boost / max(len(many), 1)
        shared = self.filter.budget * self.boost / max(len(_distinct([*map(_sized, many)])), 1)
        return [self._with_norm(x, budget, shared) if x.many else x for x in statistics]

    def with_sampling(self, statistics: list[Statistic]) -> list[Statistic]:
        """Measure what each weighted statistic's sampling error depends on."""
        weighted = [x for x in statistics if x.weight and not x.blank]
        budget = self.filter.budget * SAMPLING / max(len(weighted), 1)
        return [
            replace(x, sampling=self._sampling(x, self.filter.stage(budget)))
            if x in weighted
            else x
            for x in statistics
        ]

    def _costs(self, statistic: Statistic) -> tuple[float, float]:
        """The error in all groups from the noise for a bound of 1, and from a loss of 1.

        Groups differ in size, so a loss falls on them about as it would on a third as many.
        """
        cells = min(statistic.cells, statistic.settings.top or statistic.cells)
        return self._deviation(self.each) * math.sqrt(cells), math.sqrt(min(3 / cells, 1))

    def _deviation(self, budget: PrivacyBudget) -> float:
        return budget.scale(Sensitivity.in_one_cell(1)) * math.sqrt(budget.variance)

    def _power(self, statistic: Statistic) -> int:
        # The squares of sums of squares could pass what an engine holds.
        return 1 if statistic.squared else self.mechanism.power

    def _noisy(self, query: object, true: Ints, most: float, budget: PrivacyBudget) -> Measurement:
        moved = Sensitivity.in_one_cell(most)
        return self.filter.measure(query, true, self.mechanism, moved, budget)

    def _insisting(
        self, look: Callable[[PrivacyBudget], Found], budget: PrivacyBudget, *, needed: bool
    ) -> Found:
        found, spare = look(budget), self.filter.left.amount - _SPARED * self.filter.budget.amount
        again = needed and not found and _AGAIN * budget.amount <= spare
        return look(budget * _AGAIN) if again else found

    def _values(self, bins: ValueBins, budget: PrivacyBudget) -> SignedMagnitudes:
        true, person = bins.counts(self.answers)

        def look(budget: PrivacyBudget) -> SignedMagnitudes:
            noisy = self._noisy(bins.asked, true, person, budget)
            return bins.estimated(noisy.counts / person, noisy.scale / person, budget.power)

        return self._insisting(look, budget, needed=bins.number.source == "open")

    def _magnitudes(
        self, query: PersonQuery, one_row: int, limit: float, budget: PrivacyBudget, power: int
    ) -> Magnitudes:
        """People's L1 or L2 norms."""
        totals, edges = self.answers.by_person(query), whole_edges(one_row * _MOST_ROWS)
        norms = largest_norm(totals.size_levels if power == 1 else totals.norm_levels, power)
        # A level's largest norm can pass a rounded edge that its people are within.
        bins = np.searchsorted(edges[1:-1] * 1.02, norms)
        true = np.bincount(bins, totals.people, len(edges) - 1).astype(np.int64)

        def look(budget: PrivacyBudget) -> Magnitudes:
            noisy = self._noisy((query, power), true, 1, budget)
            return Magnitudes.estimated(
                edges, noisy.counts, noisy.scale, budget.power, whole=True, expected=limit
            )

        return self._insisting(look, budget, needed=limit == math.inf)

    def _with_totals(self, statistic: Statistic, budget: PrivacyBudget) -> Statistic:
        """A person's total over all groups stands in for those in each, which are no larger."""
        assert statistic.of
        sums, of = Query(statistic.axes, statistic.where, (statistic.of,)), statistic.of
        one_row = max(map(abs, of.ends))
        sizes = self._magnitudes(PersonQuery(sums, sums, 1), one_row, math.inf, budget, 1)
        if not sizes:
            return replace(statistic, blank=True)
        most, rows = math.ceil(sizes.best_bound(*self._costs(statistic))), statistic.removed.value
        people, (least, greatest) = float(sizes.people.sum()), rows.ends
        typical, lost = (x * of.step / people for x in (sizes.total, sizes.excess(most)))
        # Each of a person's rows also lost its part to the column's own bounds.
        each = typical / rows.typical
        below, above = each * rows.below + lost * (least < 0), each * rows.above + lost
        held = Clamped(below, above, typical=typical, rows=people, rounding=each * rows.rounding)
        removed = Removed(value=held)
        totals = -most * (least < 0), most * (greatest > 0 or least >= 0)
        return replace(statistic, totals=totals, removed=removed)

    def _with_norm(
        self, statistic: Statistic, budget: PrivacyBudget, shared: PrivacyBudget
    ) -> Statistic:
        power, one_row = self._power(statistic), statistic.one_row
        query, limit = statistic.by_person(power)[-1], statistic.limit(power)
        # Nobody can be counted more than once in one group.
        if statistic.blank or (statistic.by_people and statistic.cells == 1):
            return replace(statistic, norm=Norm.covering(power, one_row))
        key = _sized(statistic)
        if (sizes := next((y for x, y in self._sizes if x == key), None)) is None:
            sizes = self._magnitudes(query, one_row, statistic.limit(1), shared * SIZES, 1)
            self._sizes.append((key, sizes))
        norms = sizes
        if sizes and power == 2:
            norms = self._magnitudes(query, one_row, limit, budget * NORMS, 2) or sizes
        if not sizes:
            blank = limit == math.inf
            norm = Norm.covering(power, one_row if blank else limit)
            return replace(statistic, norm=norm, blank=blank and not statistic.squared)
        # The totals that scaling removes, for each unit that it takes from the norms.
        ratio = 1 if norms is sizes else _SPREAD_OUT * max(sizes.total / norms.total, 1)
        if not norm_is_written(statistic):
            limit = min(limit, self._best_norm(statistic, norms, ratio))
        norm = Norm.covering(power, limit)
        removed, kept = statistic.removed, sizes.total - sizes.excess(norm.most)
        if expected := min(ratio * norms.excess(norm.most), sizes.total - kept):
            over = sizes.over(norm.most * ratio / _SPREAD_OUT ** (power - 1)) or sizes.over(limit)
            totals = self.answers.by_person(query)
            lost, error = self._lost(totals, norm, over, expected, budget * REMOVED)
            kept = kept if power == 1 else max(sizes.total - lost, kept)
            lump = float(over.sizes**2 @ over.people) / over.total
            removed = replace(removed, share=lost / kept, error=error / kept, lump=lump)
        if isinstance(statistic.estimator, Sum) and norm.most < statistic.limit(power):
            # The histogram's noise can hide about this many people past the bound.
            hidden = self._deviation(shared * SIZES) * statistic.by_people
            lost = max(removed.share * kept, hidden)
            removed = replace(removed, cluster=lost * self._costs(statistic)[1])
        least = kept / statistic.regular if removed.value.signed else 0
        return replace(statistic, norm=norm, removed=replace(removed, least=least))

    def _best_norm(self, statistic: Statistic, norms: Magnitudes, ratio: float) -> float:
        (noise, loss), estimator = self._costs(statistic), statistic.estimator
        if isinstance(estimator, Ratio) and statistic.of:
            # The rows that are scaled away seldom lie as far off as the bounds.
            span = estimator.per_unit * statistic.of.step
            loss *= min(2 * statistic.removed.value.deviation / span, 1)
        elif isinstance(estimator, Quantile):
            noise *= math.sqrt(estimator.width) / 2
        restored = isinstance(estimator, Sum) and not statistic.removed.value.signed
        rows = statistic.is_count and statistic.one_row == ratio == 1
        loss *= ratio * _UNRESTORED**restored
        return norms.best_bound(noise, loss, restored=restored, rows=rows)

    def _lost(
        self,
        totals: PersonTotals,
        norm: Norm,
        over: Magnitudes,
        expected: float,
        budget: PrivacyBudget,
    ) -> tuple[float, float]:
        """All that scaling removed, and its standard deviation.

        What each person lost is itself bounded and summed. That noisy sum is then weighed against
        what the histogram led us to expect.
        """
        most = max(over.best_bound(self._deviation(budget), 1), 1)
        within = scaled_to(most, largest_norm(totals.size_levels, 1))
        taken = np.minimum(WHOLE - norm.multipliers(totals.norm_levels), within)
        true = np.array([(totals.sizes * taken.astype(object)).sum()], object)
        noisy = self._noisy((totals.query, norm), true, most * WHOLE, budget)
        measured = Measurement(noisy.counts / WHOLE + over.excess(most), noisy.variance / WHOLE**2)
        prior = Measurement(np.array([expected]), np.array([(_ROUGH * expected) ** 2 + 1e-12]))
        found = measured.pooled(prior)
        return max(float(found.counts[0]), 0), math.sqrt(found.variance[0])

    def _sampling(self, statistic: Statistic, filter: Filter) -> Sampling:
        settings = statistic.settings
        plain = replace(statistic, norm=None, removed=Removed())
        excess = max(statistic.removed.value.kurtosis - 1, 0)
        spreads = Spreads(np.full(statistic.cells, excess), 0, excess)
        if settings.statistic == "mean":
            varied = replace(plain, weight=None, settings=settings.replace(statistic="variance"))
            spreads = self._spreads(
                varied, filter.stage(filter.budget / 2), signed=statistic.removed.value.signed
            )
        rows = None
        if not statistic.many:
            true = self.answers(statistic.sizes).ravel()
            moved, budget = Sensitivity.in_one_cell(1), filter.left * _ROWS
            rows = filter.measure(statistic.sizes, true, self.mechanism, moved, budget)
        # A few rows hold much of a sum of squared values, so each row is scaled as a person is.
        many = statistic.many or settings.statistic == "sum"
        squares = replace(plain, squared=True, many=many)
        squares = squares if statistic.many else replace(squares, max_rows=1)
        if statistic.norm:
            # No one's squares add up to more than the square of their norm.
            most = (statistic.norm.most * statistic.step) ** 2 / squares.step
            squares = replace(squares, max_norm=max(most, 1))
        squares, (parts, scale), (overall, blur) = self._twice(squares, filter.stage(filter.left))
        # From the steps of the squares to those of the statistic's own last query, squared.
        unit = squares.step / statistic.step**2
        errors = ndtri((1 + self.mechanism.confidence) / 2) * math.sqrt(settings.design_effect or 1)
        deviation, total = scale * self.mechanism.variance**0.5, max(overall[0, 0], blur)
        certain = math.sqrt(
            max(1 - _DEVIATIONS * blur * math.sqrt(self.mechanism.variance) / total, _LEAST)
        )
        found = parts[:, 0] * unit, deviation * unit, total * unit
        return Sampling(*found, spreads, errors, rows, certain)

    def _spreads(self, varied: Statistic, filter: Filter, *, signed: bool) -> Spreads:
        varied, (parts, scale), (overall, _) = self._twice(varied, filter)
        estimator = varied.estimator
        assert isinstance(estimator, Variance)
        assert varied.value
        own = estimator.figures(parts, np.full(len(parts), scale), self.mechanism)
        sizes = np.maximum(parts.sum(axis=1), 0)
        sizes *= sizes > 20 * scale
        apart = (estimator.means(parts) - estimator.means(overall)) ** 2
        whole = float(estimator.values(overall)[0])
        within = max(whole - sizes @ apart / max(overall.sum(), sizes.sum(), 1), whole / 20)
        blur = own.margin * self.mechanism.variance**0.5
        centre = None if signed else varied.value.domain.bounds[0] + estimator.means(overall)[0]
        return Spreads(own.estimate, blur, within or float(own.high.max()), centre)

    def _twice(
        self, statistic: Statistic, filter: Filter
    ) -> tuple[Statistic, tuple[Floats, float], tuple[Floats, float]]:
        """A statistic once bounded, and its noisy parts for each group and for all together."""
        pilot = _Pilot(self.answers, self.mechanism, filter, filter.budget / 3, boost=2)
        (statistic,) = pilot.with_norms([statistic])
        asked = self.answers, self.mechanism, filter
        if statistic.cells == 1:
            return statistic, *[statistic.measure(*asked, filter.left)] * 2  # type: ignore[return-value]
        overall = statistic.measure(*asked, filter.left / 2, overall=True)
        return statistic, statistic.measure(*asked, filter.left), overall


def _distinct(things: Sequence[Found]) -> list[Found]:
    return [x for i, x in enumerate(things) if x not in things[:i]]


def _widest(ranges: Sequence[Range | None]) -> Range:
    return min(x[0] for x in ranges if x), max(x[1] for x in ranges if x)


def _held(
    statistic: Statistic, role: str, values: SignedMagnitudes, chosen: Range | None
) -> Statistic:
    """The statistic with its value or its weight held to a range, or blank for want of one."""
    if chosen is None:
        return replace(statistic, blank=True)
    clamped, number = values.clamped(*chosen), getattr(statistic, role).within(*chosen)
    statistic = replace(statistic, **{role: number})
    # Elsewhere the noise goes by the bounds, and so dwarfs any rounding.
    if statistic.scales(number):
        held = statistic.of if role == "value" else statistic.rows.factors[0]
        assert held
        exact = number.domain.whole and held.step == 1
        # A whole step allows too for the rows that round to nothing, and so go uncounted.
        clamped = replace(clamped, rounding=0 if exact else held.step)
    removed = replace(statistic.removed, **{role: clamped})  # type: ignore[arg-type]
    statistic = replace(statistic, removed=removed)
    if not (role == "value" and clamped.signed and isinstance(statistic.estimator, Sum)):
        return statistic
    weight = removed.weight.typical if removed.weight.rows else 1
    gross = clamped.rows * clamped.typical * weight / statistic.estimator.step
    return replace(statistic, removed=replace(removed, least=gross / statistic.regular))


def _sized(statistic: Statistic) -> object:
    """What people's L1 norms depend on. Statistics that are alike in this share a histogram."""
    by = statistic.totalled[-1]
    ranked = statistic.of if isinstance(statistic.estimator, Quantile) else None
    # Amounts of both signs cancel within a group, so their norms depend on the groups.
    grouped = by.per_person or any(x.low < 0 for x in by.factors)
    return by if grouped else (replace(by, axes=()), ranked)


def norm_is_written(statistic: Statistic) -> bool:
    """Whether the statistic's own keys give its norm, and not just an upper limit to it."""
    settings = statistic.settings
    if settings.max_total_per_person:
        return not statistic.squared
    rows = statistic.by_people or settings.max_rows_per_group
    return bool(rows and settings.max_groups_per_person and statistic.one_row == 1)
