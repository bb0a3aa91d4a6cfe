"""Changes to a statistic that a person would accept, which make it cheaper or less biased."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from dpreport.attributes.hierarchy import hierarchy_of
from dpreport.attributes.labels import format_value
from dpreport.attributes.totals import Axis, Query
from dpreport.config import Config, column_key
from dpreport.errors import InputError
from dpreport.notes import Note
from dpreport.ways.statistics.declaring import Known, declare
from dpreport.ways.statistics.estimators import Quantile
from dpreport.ways.statistics.look import look_queries
from dpreport.ways.statistics.needs import Truth
from dpreport.ways.statistics.statistic import Statistic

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
    return look_queries([x.statistic for x in variants])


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
