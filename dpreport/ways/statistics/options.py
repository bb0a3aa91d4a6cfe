"""Changes that would make a statistic cheaper or less biased, each tried on the data."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any, Literal

import numpy as np

from dpreport.attributes.hierarchy import hierarchy_of
from dpreport.attributes.labels import format_value
from dpreport.attributes.totals import Axis, Query
from dpreport.config import Config, column_key
from dpreport.config.statistics import statistic_table
from dpreport.errors import InputError
from dpreport.model import Floats, round_up
from dpreport.notes import Note
from dpreport.ways.statistics.answers import Answers
from dpreport.ways.statistics.bias import bias, exact
from dpreport.ways.statistics.declaring import Known, declare
from dpreport.ways.statistics.estimators import Quantile
from dpreport.ways.statistics.laws import Law
from dpreport.ways.statistics.look import look_queries
from dpreport.ways.statistics.needs import Truth
from dpreport.ways.statistics.planning import stated
from dpreport.ways.statistics.result import Option
from dpreport.ways.statistics.statistic import Statistic

# Bounds are proposed only where their bias stays within this part of the target.
BEARABLE_BIAS = 0.5
# A change that is not needed is shown if it saves this much.
_WORTHWHILE = 0.7
_BOUNDS_CELLS = 100_000
_LADDER = (1, 1.5, 2, 3, 5, 7)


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

    def margins(self, truth: Truth, factor: float) -> list[Variant]:
        """About `factor` times as wide, and wider. A relative one may also become absolute."""
        target, found = truth.target, []
        for size in (float(round_up(target.size * factor * x, 2)) for x in (1, 1.3, 2, 4)):
            if not target.relative or size <= 0.5:
                margin = f"{100 * size:g}%" if target.relative else size
                note = Note("statistics.margin", size=size, relative=target.relative)
                found += self._variant("margin", note, margin=margin)
        if target.relative and not self.statistic.is_count:
            typical = float(np.median(np.abs(truth.values[truth.covered])))
            for size in _round_figures(typical * target.size, typical * target.size * 10 * factor):
                note = Note("statistics.margin", size=size, relative=False)
                found += self._variant("margin", note, margin=size)
        return found

    def min_groups(self, truth: Truth) -> list[Variant]:
        least, most = self.statistic.least_group(truth.sizes.sum()), float(truth.sizes.max())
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
    return look_queries([x.statistic for x in variants])


@dataclass(frozen=True)
class Trials:
    """`room` is the budget that is left for the statistic, or None where it fits as it is."""

    truth: Truth
    answers: Answers
    law: Law
    budget: float
    room: float | None

    def best_bounds(
        self, variants: list[Variant], unclamped: Floats, present: float
    ) -> Iterator[Option]:
        """For each number, the cheapest whose bias can be borne, if they are an improvement."""
        for _, own in groupby(variants, lambda x: x.description.facts["column"]):
            tried = []
            for variant in own:
                figures = exact(variant.statistic, variant.statistic.queries, self.answers)
                if (moved := bias(self.truth, figures, unclamped)).worst <= BEARABLE_BIAS:
                    ends = variant.description.facts
                    tried.append((ends["high"] - ends["low"], variant, moved))
            if tried:
                _, variant, moved = min(tried, key=lambda x: x[0])
                budget = self._budget(variant)
                if budget < math.inf and (present > BEARABLE_BIAS or self._saves(budget)):
                    yield self._option(variant, budget).replace(bias=moved)

    def each(self, variants: list[Variant]) -> list[Option]:
        tried = ((x, self._budget(x)) for x in variants)
        return [self._option(x, budget) for x, budget in tried if self._saves(budget)]

    def first(self, variants: list[Variant]) -> list[Option]:
        """The mildest that fits."""
        tried = ((x, self._budget(x)) for x in variants)
        return list(islice((self._option(*x) for x in tried if self._fits(x[1])), 1))

    def _budget(self, variant: Variant) -> float:
        return Truth.of(variant.statistic, self.answers).alone(self.law) or math.inf

    def _fits(self, budget: float) -> bool:
        return budget <= (self.budget if self.room is None else self.room) and budget < math.inf

    def _saves(self, budget: float) -> bool:
        cheaper = budget < _WORTHWHILE**self.law.power * self.budget
        return cheaper or (self.room is not None and self._fits(budget))

    def _option(self, variant: Variant, budget: float) -> Option:
        return Option(
            kind=variant.kind,
            description=variant.description,
            lines=statistic_table(variant.statistic.name, variant.changes),
            epsilon=stated(self.law.epsilon(budget)),
            fits=self._fits(budget),
        )


def _round_figures(low: float, high: float) -> list[float]:
    if not 0 < low <= high < 1e18:
        return []
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    figures = (float(f"{x}e{power}") for power in powers for x in _LADDER)
    return [x for x in figures if low <= x <= high]


def _same(one: str, other: str) -> bool:
    return column_key(one) == column_key(other)


def _without(table: dict[str, Any], column: str) -> dict[str, Any]:
    return {name: x for name, x in table.items() if not _same(name, column)}
