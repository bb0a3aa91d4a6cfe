"""From a `[statistics.<name>]` table to a `Statistic`, or to a refusal that names its line."""

import datetime
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from dpreport import limits
from dpreport.config import Config, column_key
from dpreport.config.attribute import as_number
from dpreport.config.fields import PERIODS, Where, as_cycle
from dpreport.config.root import cycle_column
from dpreport.config.statistics import FIGURES, LIMITS, StatisticSettings
from dpreport.errors import InputError, suggest
from dpreport.model import AttributeType
from dpreport.products.statistics.split import unrounded
from dpreport.products.statistics.statistic import Number, Statistic
from dpreport.schema.conditions import Condition, conditions, known_range
from dpreport.schema.domain import (
    MISSING,
    MISSING_OR_OTHER,
    Domain,
    bin_edges,
    declared_domain,
    numeric_fill,
)
from dpreport.schema.groups import level_heading, possible_groups
from dpreport.schema.labels import fill_label, hierarchy_of, label_key
from dpreport.schema.queries import Axis, probes, reading
from dpreport.schema.roles import is_left_out

# The bounds that a number is taken to have until a pilot has found its own.
_NOMINAL = (0, 100)

# The cells of a column that the config leaves open, as the profiler or a snapshot found them.
Known = Callable[[str], Domain | None]
Value = TypeVar("Value")


def declare_all(config: Config, known: Known) -> list[Statistic]:
    """Every statistic, with one for each of several quantiles."""
    found = [declare(config, name, x, known) for name, x in config.statistics.items()]
    return unrounded([replace(x, q=q) for x in found for q in x.settings.quantiles])


def declare(config: Config, name: str, settings: StatisticSettings, known: Known) -> Statistic:
    """One statistic. A `by` column neither declared nor `known` gets one group, as `inferred`."""
    return _Declaration(config, name, settings, known).statistic()


@dataclass
class _Declaration:
    config: Config
    name: str
    settings: StatisticSettings
    known: Known
    inferred: list[str] = field(default_factory=list)

    def statistic(self) -> Statistic:
        settings, of, weight = self.settings, self.settings.of, self.settings.weighted_by
        self._check_names()
        where = self._conditions(settings.where, "where")
        chosen = conditions(self.config, self.config.data.where, "data", "where")
        found = Statistic(
            self.name,
            settings,
            tuple(self._axis(x, (*chosen, *where)) for x in settings.by),
            where,
            value=self._number(of, "of", where) if isinstance(of, str) else None,
            weight=self._number(weight, "weighted_by") if weight else None,
            condition=self._conditions(of, "of") if isinstance(of, dict) else (),
            q=settings.quantiles[0],
            inferred=tuple(self.inferred),
            many=bool(self.config.data.person),
            max_rows=self.config.data.max_rows_per_person,
        )
        if found.of and settings.statistic != "sum" and found.of.ends[0] == found.of.ends[1]:
            raise self._refuse("of", "its bounds are too close together for their size.")
        self._check_size(found.axes, found.widest)
        impossible = np.flatnonzero(~possible_groups(self.config, found.axes))
        return replace(found, impossible=tuple(impossible.tolist()))

    def _refuse(self, key: str, message: str, *inner: str) -> InputError:
        return InputError(f"{self.config.at('statistics', self.name, key, *inner)}: {message}")

    def _check_names(self) -> None:
        settings = self.settings
        for key, column in settings.columns:
            if is_left_out(self.config, column):
                raise self._refuse(
                    key,
                    f'"{column}" is an identifier, a secret or ignored, so nothing may be '
                    'published from it. If it may, give it role = "quasi-identifier".',
                )
        if settings.unit == "people" and not self.config.data.person_stated:
            raise self._refuse(
                "unit",
                'counting people needs person = "COLUMN" under [data], or person = false if each '
                "row is a person of its own.",
            )
        if settings.needs:
            raise self._refuse("needs", "take this line out. A pilot now splits the budget.")
        for key in (x for x in LIMITS if getattr(settings, x) and not self.config.data.person):
            raise self._refuse(key, 'this needs person = "COLUMN" under [data].')
        by = [column_key(x) for x in settings.by]
        for column in settings.by:
            if by.count(column_key(column)) > 1:
                raise self._refuse("by", f'"{column}" is there twice.')
            if self._spelt(column) in (*FIGURES, *["q"] * isinstance(settings.q, list)):
                raise self._refuse("by", f'"{column}" names a column of the output. Rename it.')
        numbers = [x for x in (settings.of, settings.weighted_by) if isinstance(x, str)]
        for key, allowed in (("bins", settings.by), ("level", settings.by), ("bounds", numbers)):
            for column in getattr(settings, key):
                if column_key(column) not in map(column_key, allowed):
                    among = "`of` or `weighted_by`" if key == "bounds" else "in `by`"
                    hint = suggest(column, allowed) if allowed else ""
                    raise self._refuse(key, f'"{column}" is not {among}. {hint}'.strip())

    def _conditions(self, where: Where, key: str) -> tuple[Condition, ...]:
        found = conditions(self.config, where, "statistics", self.name, key)
        named = (replace(x, column=self._spelt(x.column)) for x in found)
        return tuple(sorted(named, key=reading))

    def _spelt(self, column: str) -> str:
        """The column's name as the attribute's own table spells it."""
        same = (x for x in self.config.attributes if column_key(x) == column_key(column))
        return next(same, column)

    def _axis(self, column: str, where: tuple[Condition, ...]) -> Axis:
        column = self._spelt(column)
        level = _own(self.settings.level, column)
        heading = level_heading(self.config, column, level)
        if cycle := as_cycle(_own(self.settings.bins, column)):
            column = cycle_column(column, cycle)
        domain = self._binned(column).by_day() if level is None else self._at_level(column, level)
        axis = Axis(column, domain, tuple(range(domain.size)), heading)
        for condition in (x for x in where if reading(x) == reading(axis)):
            # A group that the filter leaves no room for is not one of the table's.
            axis = replace(axis, domain=_narrowed(domain, condition))
            values = probes([axis, condition])
            cells = np.unique(axis.domain.cells(values[condition.holds(values)]))
            axis = replace(axis, shown=tuple(x for x in cells.tolist() if x < axis.domain.size))
        if not axis.shown:
            raise self._refuse("where", "it leaves none of this column's groups.", column)
        return axis

    def _binned(self, column: str) -> Domain:
        attribute, bins = self.config.attribute(column), _own(self.settings.bins, column)
        edges = bins if isinstance(bins, list) else []
        dated = bins in PERIODS or any(isinstance(x, datetime.date) for x in edges)
        bounds = attribute.declared_bounds
        if not bounds and edges:
            bounds = as_number(edges[0]), as_number(edges[-1])
        kind = attribute.declared_type or (("date" if dated else "real") if bounds else None)
        domain = None
        if kind == "category":
            domain = declared_domain(column, attribute, kind, hierarchy_of(attribute))
        elif kind and bounds:
            domain = self._numbers(column, kind, bounds)
        if domain is None:
            self.inferred.append(column)
            if (domain := self.known(column)) is None:
                return Domain("category", False, MISSING_OR_OTHER)
        if bins is not None and not domain.numeric:
            raise self._refuse("bins", "a category has no bins. Try `level`.", column)
        if dated != (domain.type == "date") and (dated or edges):
            raise self._refuse("bins", "dates and periods are for a date, and only so.", column)
        if not domain.numeric or (bins is None and column in self.inferred):
            return domain
        bins = attribute.bins if bins is None else bins
        if bins == "sturges":
            raise self._refuse("by", f'"{column}" has bins = "sturges". Give it `bins` here.')
        low, high = domain.bounds
        if edges and as_number(edges[-1]) < high:
            bins = [*edges, high]
        cut = bin_edges(bins, (low, high), whole=domain.whole, rows=0)
        return replace(domain, edges=tuple(cut))

    def _numbers(self, column: str, kind: AttributeType, bounds: tuple[float, float]) -> Domain:
        fill = numeric_fill(column, self.config.attribute(column), kind)
        extra, within = MISSING if fill is None else None, known_range(self.config, column)
        return Domain(kind, True, extra, bounds, fill=fill, within=within)

    def _at_level(self, column: str, level: int) -> Domain:
        attribute = self.config.attribute(column)
        if _own(self.settings.bins, column) is not None:
            raise self._refuse("level", "give it `bins` or `level`, not both.", column)
        if not (hierarchy := hierarchy_of(attribute)):
            raise self._refuse("level", "its attribute needs a `hierarchy`.", column)
        if level > hierarchy.height:
            raise self._refuse("level", f"its levels run from 0 to {hierarchy.height}.", column)
        generalised, case = hierarchy.at_level(level), attribute.match_case
        own = label_key(fill_label(attribute) or "", match_case=case)
        lines = hierarchy.paths.values()
        above = (x for x in lines if own in (label_key(y, match_case=case) for y in x[: level + 1]))
        fill = next((x[level] for x in above), None)
        return Domain(
            "category",
            declared=True,
            extra=MISSING_OR_OTHER if fill is None else None,
            categories=tuple(dict.fromkeys(generalised.values())),
            fill=fill,
            match_case=case,
            generalised=generalised,
        )

    def _number(self, column: str, key: str, where: tuple[Condition, ...] = ()) -> Number:
        """A column whose numbers are added up or ranked."""
        column = self._spelt(column)
        attribute, own = self.config.attribute(column), _own(self.settings.bounds, column)
        kind = attribute.declared_type or "real"
        if kind not in ("integer", "real") or any(isinstance(x, datetime.date) for x in own or ()):
            raise self._refuse(key, f'this takes a column of numbers, and "{column}" is not one.')
        if not (bounds := (as_number(own[0]), as_number(own[1])) if own else None):
            bounds = attribute.declared_bounds
        if not bounds:
            return Number(column, self._numbers(column, kind, _NOMINAL), "open")
        if kind == "integer" and any(x % 1 for x in bounds):
            raise self._refuse("bounds", "an integer's bounds must be whole numbers.", column)
        if key == "weighted_by" and bounds[0] < 0:
            raise self._refuse(key, "a weight's bounds must not be below 0.")
        domain = self._numbers(column, kind, bounds)
        for condition in (x for x in where if reading(x) == (column_key(column), kind)):
            narrowed = _narrowed(domain, condition)
            domain = narrowed if narrowed.bounds[0] < narrowed.bounds[1] else domain
        if own:
            return Number(column, domain, "written", attribute.declared_bounds)
        return Number(column, domain, "declared")

    def _check_size(self, axes: tuple[Axis, ...], width: int) -> None:
        cells = math.prod(x.size for x in axes)
        most = min(limits.STATISTIC_CELLS, limits.STATISTIC_PARTS // width)
        if cells > most:
            finest = max(axes, key=lambda x: x.size)
            remedy = "fewer `bins`" if finest.domain.numeric else "a higher `level`, or a `where`"
            raise self._refuse(
                "by",
                f"this makes {cells:,} cells, and the limit for this statistic is {most:,}. "
                f'Coarsen "{finest.column}", which has {finest.size:,} groups: give it {remedy}, '
                "or take it out.",
            )


def _own(table: Mapping[str, Value], column: str) -> Value | None:
    return next((x for name, x in table.items() if column_key(name) == column_key(column)), None)


def _narrowed(domain: Domain, condition: Condition) -> Domain:
    """The bins that a range leaves, with labels that end where it does."""
    if not condition.spans or condition.blank:
        return domain
    start, end = condition.spans[0][0], condition.spans[-1][1]
    if domain.whole:
        start, end = math.ceil(start), math.floor(end)
    low, high = np.clip([start, end], *domain.bounds).tolist()
    inner = [x for x in domain.edges[1:-1] if low < x < high + domain.whole]
    within = max(start, domain.within[0]), min(end, domain.within[1])
    return replace(domain, edges=(low, *inner, high), within=within)
