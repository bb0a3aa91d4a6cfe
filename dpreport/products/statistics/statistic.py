"""One statistic: what the config settles of it, and the bounds that a pilot then chooses."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from dpreport import limits
from dpreport.config.statistics import StatisticSettings
from dpreport.model import RARE, Bools, Floats, Ints
from dpreport.privacy.budget import PrivacyBudget, Sensitivity
from dpreport.privacy.calibration import NoiseMechanism
from dpreport.privacy.contribution_bounding import WHOLE, Norm
from dpreport.privacy.filter import Filter
from dpreport.products.statistics.estimators import Estimator, Ratio, Sum
from dpreport.products.statistics.figures import Figures, Removed, Target
from dpreport.products.statistics.quantiles import Quantile, grid_edges
from dpreport.products.statistics.sampling import Sampling
from dpreport.products.statistics.variance import Variance
from dpreport.schema.conditions import Condition
from dpreport.schema.domain import MISSING, MISSING_OR_OTHER, OTHER, Domain
from dpreport.schema.queries import Axis, ClampedValue, PersonQuery, Query
from dpreport.schema.table import Answers

# With no `margin`: a count aims at this part of an average group, and any other at this of itself.
OF_AVERAGE, OF_ITSELF = 0.01, 0.05
# With no `margin`, a weighted count, sum, mean or share may widen its sampling margin by this part.
WIDENING = 0.1
# So what we add may be this part of that margin.
OF_SAMPLING = math.sqrt((1 + WIDENING) ** 2 - 1)
# With no `min_group`, a target covers the groups that hold this part of an average one.
COVERED = 0.1
# A cross of found labels with more cells than this lists only the combinations that it finds.
LONG = 1_000
# The rows that a table is taken to have while nothing is known of it.
NOMINAL_ROWS = 50_000
# The most steps in a number, by how many are multiplied. One row's product must fit in 64 bits.
STEPS, WEIGHT_STEPS = {1: 10**8, 2: 10**6, 4: 10**5}, {1: 10**8, 2: 10**5, 4: 10**4}


@dataclass(frozen=True)
class Number:
    """A column of numbers, held within its domain's bounds.

    Bounds that are `written` for the statistic stand. A pilot may narrow `declared` ones, and it
    finds those that are `open`, which are nominal until then. Past written bounds, values are
    expected as far as the attribute's own bounds `reach`.
    """

    column: str
    domain: Domain
    source: Literal["written", "declared", "open"]
    reach: tuple[float, float] | None = None

    def within(self, low: float, high: float) -> "Number":
        return replace(self, domain=replace(self.domain, edges=(low, high)))

    def clamped(self, steps: int) -> ClampedValue:
        return ClampedValue.within(self.column, self.domain, steps)


@dataclass(frozen=True)
class Statistic:
    """One declared table of figures, or one quantile `q` of such a table.

    `value` is its column of numbers and `condition` that of a share. `inferred` columns are not
    declared, and their groups are found privately. A count that is `rounded` is published as
    whole numbers. With `squared`, it is the sum of squares that tells a weighted one's sampling
    error.

    Where a person may have `many` rows, nothing can be measured until a pilot has chosen a `norm`.
    The pilot also finds the range of people's `totals` for a mean of those, what bounding `removed`
    and the `sampling` error. Where it saw too few people to choose, the figures are `blank`.
    """

    name: str
    settings: StatisticSettings
    axes: tuple[Axis, ...]
    where: tuple[Condition, ...]
    value: Number | None = None
    weight: Number | None = None
    condition: tuple[Condition, ...] = ()
    q: float = 0.5
    inferred: tuple[str, ...] = ()
    # The cells that a public table rules out.
    impossible: tuple[int, ...] = ()
    rounded: bool = True
    squared: bool = False
    many: bool = False
    max_rows: int | None = None
    # An upper limit to the norm, in steps, that is known from another statistic's.
    max_norm: float = math.inf
    norm: Norm | None = None
    totals: tuple[int, int] | None = None
    removed: Removed = field(default_factory=Removed)
    sampling: Sampling | None = None
    blank: bool = False

    @property
    def key(self) -> str:
        """Its name among all the statistics, where each of several quantiles has its own."""
        return f"{self.name}-q{self.q:g}" if isinstance(self.settings.q, list) else self.name

    @property
    def is_count(self) -> bool:
        return self.settings.statistic == "count"

    @property
    def counts_rows(self) -> bool:
        """Whether it is a plain count of rows, which synthetic rows can be made to agree with."""
        return self.is_count and not (self.weight or self.by_people)

    @property
    def by_people(self) -> bool:
        """Whether a person counts once in a group, however many rows they have there."""
        return self.many and self.settings.unit == "people"

    @property
    def numbers(self) -> list[Number]:
        return [x for x in (self.weight, self.value) if x]

    @property
    def never_negative(self) -> bool:
        """Whether the config rules out a value below zero, and the pilot saw none."""
        value = self.value
        ruled_out = not value or (value.source != "open" and value.domain.bounds[0] >= 0)
        return ruled_out and not self.seen_negative

    @property
    def seen_negative(self) -> bool:
        """Whether the config expects values below zero, or the pilot saw some."""
        value = self.value
        expected = bool(value and value.source != "open" and value.domain.bounds[0] < 0)
        return expected or self.removed.value.ends[0] < 0

    def scales(self, number: Number) -> bool:
        """Whether this number is held back by each person's norm, and so not by its own bounds."""
        summed = isinstance(self.estimator, Sum) or self.by_people
        return self.many and (summed or number is not self.value)

    @cached_property
    def _factors(self) -> int:
        """About how many numbers one row's term multiplies."""
        kind, weighted = self.settings.statistic, bool(self.weight)
        paired = kind in ("variance", "stdev") or (weighted and kind in ("sum", "mean"))
        return 4 if self.squared else 1 + paired

    @cached_property
    def of(self) -> ClampedValue | None:
        return self.value.clamped(STEPS[self._factors]) if self.value else None

    @cached_property
    def rows(self) -> Query:
        """Its groups, its filter and any weight."""
        weights = (self.weight.clamped(WEIGHT_STEPS[self._factors]),) if self.weight else ()
        return Query(self.axes, self.where, weights, (0, 1) if self.by_people else None)

    @cached_property
    def estimator(self) -> Estimator:
        kind, weights, of = self.settings.statistic, self.rows.factors, self.of
        if self.squared:
            values = () if of is None else (of, of) if kind == "sum" else (of.presence,)
            return Sum((*weights, *weights, *values))
        if kind == "share":
            return Ratio(self.condition, weights)
        if not (of and self.value):
            return Sum(weights, self.rounded and all(x.step == 1 for x in weights))
        if kind == "sum":
            return Sum((*weights, of))
        if kind == "mean":
            return Ratio(of, weights, (self.totals or of.ends) if self.by_people else None)
        if kind in ("variance", "stdev"):
            return Variance(of, weights, root=kind == "stdev")
        domain = self.value.domain
        grid = replace(domain, edges=grid_edges(domain, stated_target(self.settings)))
        return Quantile(self.q, Axis(of.column, grid, tuple(range(grid.regular))), weights)

    @property
    def cells(self) -> int:
        return math.prod(self.rows.shape)

    @cached_property
    def possible(self) -> Bools:
        return ~np.isin(np.arange(self.cells), self.impossible)

    @property
    def widest(self) -> int:
        """The most parts for a group. A quantile's bins are not known until its bounds are."""
        ranked = isinstance(self.estimator, Quantile) and self.value and self.value.source == "open"
        return limits.BINS if ranked else self.estimator.width

    @property
    def regular(self) -> int:
        """The groups that an average is over: those for missing values are usually empty."""
        regular = math.prod(sum(i < x.domain.regular for i in x.shown) or 1 for x in self.axes)
        return min(regular, self.cells - len(self.impossible))

    @cached_property
    def totalled(self) -> list[Query]:
        """The totals that its figures are made from. The last is the one whose norm is bounded."""
        return self.estimator.queries(self.rows)

    def by_person(self, power: int) -> list[PersonQuery]:
        return [PersonQuery(x, self.totalled[-1], power) for x in self.totalled]

    @property
    def queries(self) -> Sequence[Query | PersonQuery]:
        return self.by_person(self.norm.power) if self.norm else self.totalled

    @property
    def sizes(self) -> Query:
        """The rows behind each group's figure."""
        return replace(self.rows, factors=() if self.of is None else (self.of.presence,))

    @property
    def columns(self) -> list[str]:
        parts = (x for query in self.totalled for x in (*query.keys, *query.factors))
        return list(dict.fromkeys(x.column for x in parts))

    def labels(self, cells: Sequence[int] | Ints | None = None) -> dict[str, np.ndarray]:
        """The `by` columns of these groups, or of all."""
        index = np.arange(self.cells) if cells is None else np.asarray(cells, np.int64)
        places = np.unravel_index(index, self.rows.shape) if self.axes else ()
        return {
            x.heading or x.column: np.array(x.labels, dtype=object)[at]
            for x, at in zip(self.axes, places, strict=True)
        }

    # Contribution bounding, and measurement

    @property
    def one_row(self) -> int:
        """The most that one row adds to the totals whose norm is bounded."""
        return self.estimator.max_contribution // self.estimator.per_unit

    @property
    def step(self) -> float:
        """What one step of those totals stands for."""
        return math.prod(x.step for x in self.totalled[-1].factors)

    def limit(self, power: int) -> float:
        """The largest norm that the config's limits allow a person, which may be endless."""
        settings, estimator = self.settings, self.estimator
        groups = min(settings.max_groups_per_person or math.inf, self.cells)
        rows = min(self.max_rows or math.inf, math.inf if self.many else 1)
        total = settings.max_total_per_person or math.inf
        if self.by_people:
            return float(min(groups, rows, total) ** (1 / power))
        rows = min(rows, groups ** (1 / power) * (settings.max_rows_per_group or math.inf))
        if isinstance(estimator, Sum) and not self.squared:
            return float(max(min(rows * self.one_row, total / self.step), 1))
        rows = max(min(rows, math.inf if self.squared else total), 1)
        return float(min(rows * self.one_row, self.max_norm))

    @property
    def bounded_in_config(self) -> bool:
        """Whether the config alone limits what one person can add."""
        return self.limit(1) < math.inf and all(x.source != "open" for x in self.numbers)

    @property
    def gain(self) -> float:
        estimator = self.estimator
        return estimator.gain(self.removed) if isinstance(estimator, Sum) else 1

    @property
    def sensitivity(self) -> Sensitivity:
        """How far one person can move its parts. Before a pilot, it may be a guess."""
        unit = self.estimator.per_unit * self.gain
        if self.norm:
            groups = math.prod(self.totalled[-1].shape) ** (1 - 1 / self.norm.power)
            return Sensitivity(self.norm.most * groups * unit, self.norm.most * unit)
        l1, l2 = (x if x < math.inf else self.one_row for x in map(self.limit, (1, 2)))
        if self.by_people and not (self.max_rows or self.settings.max_groups_per_person):
            l1 = l2 = 1
        return Sensitivity(l1 * unit, l2 * unit)

    def parts(self, answers: Answers) -> Floats:
        """Its parts without noise."""
        return self._whole_parts(answers).astype(np.float64) * self._fraction

    def measure(
        self,
        answers: Answers,
        mechanism: NoiseMechanism,
        filter: Filter,
        budget: PrivacyBudget,
        *,
        overall: bool = False,
    ) -> tuple[Floats, float]:
        """Its noisy parts, or those of all groups `overall`, and the scale of the noise."""
        if self.many and not self.norm:
            raise RuntimeError(f"{self.name} has no bound on what one person adds.")
        true, moved, fraction = self._whole_parts(answers), self.sensitivity, self._fraction
        if overall:
            true, moved = true.sum(axis=0, keepdims=True), Sensitivity.in_one_cell(moved.l1)
        moved = Sensitivity(moved.l1 / fraction, moved.l2 / fraction)
        found = filter.measure((self, overall), true, mechanism, moved, budget)
        return found.counts * fraction, found.scale * fraction

    def _whole_parts(self, answers: Answers) -> Ints:
        if not self.norm:
            return self.estimator.parts([answers(x) for x in self.totalled])
        queries = self.by_person(self.norm.power)
        answers.fetch(queries)
        return self.estimator.parts([answers.by_person(x).scaled(self.norm) for x in queries])

    @property
    def _fraction(self) -> float:
        """What each unit of the whole parts stands for."""
        return self.gain / WHOLE if self.norm else 1

    # Figures and targets

    def figures(self, parts: Floats, noise: Floats, mechanism: NoiseMechanism) -> Figures:
        """Each group's figure, with an interval for all the error that a release adds."""
        if self.blank:
            return Figures(*np.full((3, len(parts)), math.nan))
        found = self.estimator.figures(parts, noise, mechanism)
        return found.widened(self.estimator.allowance(parts, self.removed))

    def sampling_margins(self, overall: Floats, parts: Floats, cells: Ints | None) -> Floats:
        """The sampling margins of these `cells`, or of unnamed groups that are like the whole."""
        if not self.sampling:
            return np.zeros(len(parts))
        return self.sampling.margins(self.estimator, overall, parts, cells)

    @property
    def aims_at_average(self) -> bool:
        return self.is_count and self.settings.margin is None and not self.weight

    @property
    def aims_at_sampling(self) -> bool:
        simple = isinstance(self.estimator, Sum | Ratio)
        return simple and self.settings.margin is None and bool(self.weight)

    @property
    def covers_all(self) -> bool:
        """Whether its target holds for every group, however small."""
        absolute = self.aims_at_average or not stated_target(self.settings).relative
        return isinstance(self.estimator, Sum) and absolute

    def target(self, overall: Floats, parts: Floats, cells: Ints | None = None) -> Target:
        """The accuracy target of groups with these parts. `overall` is the sum of all groups'."""
        if self.aims_at_sampling and self.sampling:
            margins = self.sampling_margins(overall, parts, cells)
            return Target(OF_SAMPLING * self.sampling.certain * margins)
        if not self.aims_at_average:
            return stated_target(self.settings)
        total = float(self.estimator.values(overall[None])[0])
        return Target(OF_AVERAGE * max(total, 1) / self.regular)

    def least_group(self, rows: float) -> float:
        """The smallest group that the target covers, where so many rows count in all."""
        return self.settings.min_group or max(math.ceil(COVERED * rows / self.regular), RARE)

    def listed(self, parts: Floats, noise: float | Floats) -> Bools:
        """The groups that get a row of their own, from parts with this margin of noise.

        Those are the `top` largest, or in a long cross of found labels those that clearly exist.
        """
        summed = isinstance(self.estimator, Sum)
        sizes = parts[:, 0] if summed else parts.sum(axis=1)
        if top := self.settings.top:
            named = self.possible.copy()
            for labels in self.labels().values():
                named &= ~np.isin(labels, [OTHER, MISSING, MISSING_OR_OTHER])
            largest = np.argsort(np.where(named, -sizes, math.inf), kind="stable")[:top]
            return named & np.isin(np.arange(self.cells), largest)
        if self.inferred and self.axes[1:] and self.cells > LONG:
            # Were the margin Laplace's at 95%, one table in twenty would list an empty group.
            clear = noise * math.sqrt(parts.shape[1]) * math.log(10 * self.cells) / math.log(20)
            named = np.any([x != OTHER for x in self.labels().values()], axis=0)
            return np.asarray(named & self.possible & (np.abs(sizes) > clear))
        return self.possible

    def covered(self, parts: Floats, sizes: Ints, target: Target) -> Bools:
        """The groups for which the target must hold. No interval is within a part of nothing."""
        if self.covers_all:
            return self.listed(parts, 0)
        large = (
            self.listed(parts, 0)
            & (sizes >= self.least_group(sizes.sum()))
            & (np.asarray(target.size) > 0)
        )
        # Parts are whole numbers, so this is an exact zero but for floating-point residue.
        return large & ~(self.estimator.near_zero(parts, 0.1 * self._fraction) & target.relative)

    def tolerance(
        self, overall: Floats, rows: float, smallest: float, mechanism: NoiseMechanism
    ) -> float:
        """The noise that a group of the `smallest` size can bear, if it is like the whole."""
        group = (overall * smallest / max(rows, smallest))[None]
        target = self.target(overall, group)
        return float(self.estimator.rough_tolerance(group, target, mechanism)[0])

    def settled(self, mechanism: NoiseMechanism) -> float | None:
        """The noise that it can bear, where the config alone says."""
        settings, estimator, target = self.settings, self.estimator, stated_target(self.settings)
        if self.aims_at_average:
            return None
        if self.covers_all:
            return float(estimator.tolerance(np.zeros((1, 1)), target, mechanism)[0])
        if settings.min_group is None or self.weight:
            return None
        if self.is_count:
            smallest = np.array([[settings.min_group]], np.float64)
            return float(estimator.tolerance(smallest, target, mechanism)[0])
        if isinstance(estimator, Ratio) and not target.relative:
            # A figure at one end of its range is the hardest.
            hardest = np.array([[0, settings.min_group * estimator.max_contribution]], np.float64)
            return float(estimator.tolerance(hardest, target, mechanism)[0])
        return None

    def guessed(self, mechanism: NoiseMechanism) -> float:
        """The noise that it can bear, on a table of a nominal size where the config is silent."""
        overall, smallest = self.estimator.typical() * NOMINAL_ROWS, self.least_group(NOMINAL_ROWS)
        return self.settled(mechanism) or self.tolerance(overall, NOMINAL_ROWS, smallest, mechanism)


def stated_target(settings: StatisticSettings) -> Target:
    if isinstance(settings.margin, str):
        return Target(float(settings.margin[:-1]) / 100, relative=True)
    return Target(settings.margin) if settings.margin else Target(OF_ITSELF, relative=True)
