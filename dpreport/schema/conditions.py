"""What a `where` asks of one column: an inclusive range, or labels."""

import datetime
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dpreport.config import Config, column_key
from dpreport.config.attribute import AttributeSettings, as_number
from dpreport.config.fields import Numeral, Where, as_label
from dpreport.errors import InputError, suggest
from dpreport.model import AttributeType, Bools
from dpreport.schema.domain import Domain
from dpreport.schema.labels import Spellings, hierarchy_of, label_key
from dpreport.schema.roles import is_left_out


@dataclass(frozen=True)
class Condition:
    """A test of one column. Numbers and dates pass within `spans`, and categories as `labels`.

    A missing value passes only where `blank` says so. `type` is how the column must be read.
    """

    column: str
    type: AttributeType
    spans: tuple[tuple[float, float], ...] = ()
    labels: Spellings = field(default_factory=Spellings)
    blank: bool = False

    def holds(self, values: ArrayLike) -> Bools:
        """Whether each parsed value passes, before any clamping or filling."""
        if self.type == "category":
            codes, texts = pd.factorize(np.asarray(values, dtype=object))
            return np.array([*map(self._lists, texts), self.blank], dtype=np.bool_)[codes]
        numbers = np.asarray(values, dtype=np.float64)
        passes = np.isnan(numbers) & self.blank
        for low, high in self.spans:
            passes |= (low <= numbers) & (numbers <= high)
        return passes

    def cells(self, domain: Domain) -> Bools:
        """The cells of which every declared value passes."""
        return self._cover(domain)[0]

    def _lists(self, text: str) -> bool:
        return self.labels.label(text) == ""

    def _cover(self, domain: Domain) -> tuple[Bools, Bools]:
        if domain.numeric:
            last = domain.regular - 1
            found = [self._over(*x, domain.whole, i == last) for i, x in enumerate(domain.spans)]
        else:
            members: dict[str, list[bool]] = {}
            for leaf, label in domain.generalised.items():
                members.setdefault(label, []).append(self._lists(leaf))
            passes = [members.get(x) or [self._lists(x)] for x in domain.categories]
            found = [(all(x), any(x)) for x in passes]
        found += [(self.blank, self.blank)] * (domain.size - domain.regular)
        every, some = np.array(found, dtype=np.bool_).reshape(-1, 2).T
        return every, some

    def _over(self, start: float, end: float, whole: bool, last: bool) -> tuple[bool, bool]:
        """Whether all of a bin passes, and whether any of it does."""
        if whole:
            inside = (math.floor(min(b, end)) - math.ceil(max(a, start)) + 1 for a, b in self.spans)
            passing = sum(max(x, 0) for x in inside)
            return passing > end - start, passing > 0
        # Among reals, a range that ends on an edge is taken to leave the next bin alone.
        met = [(a, b) for a, b in self.spans if (a < end or (last and a == end)) and b >= start]
        every = any(a <= start and end <= b for a, b in met)
        return every, any(a == b or b > start for a, b in met)


@dataclass(frozen=True)
class Failing(Condition):
    """The opposite of the condition that it is made `of`."""

    @classmethod
    def of(cls, passing: Condition) -> "Failing":
        return cls(passing.column, passing.type, passing.spans, passing.labels, not passing.blank)

    def holds(self, values: ArrayLike) -> Bools:
        return ~self._passing.holds(values)

    def cells(self, domain: Domain) -> Bools:
        return ~self._passing._cover(domain)[1]

    @property
    def _passing(self) -> Condition:
        return Condition(self.column, self.type, self.spans, self.labels, not self.blank)


def conditions(
    config: Config,
    where: Where | None,
    *keys: str,
    kinds: Mapping[str, AttributeType] | None = None,
) -> list[Condition]:
    """All that a row must meet. `keys` lead to `where` in the config, for a refusal to name.

    `kinds` gives the types of columns that the config leaves open. Without one, a column is read
    as its terms are written: as numbers, dates or labels.
    """
    known = {column_key(name): kind for name, kind in (kinds or {}).items()}
    found = []
    for name, terms in (where or {}).items():
        settings = config.attribute(name)
        kind = settings.declared_type or known.get(column_key(name)) or _kind(settings, terms)
        marks = config.missing(name)
        # Two numbers or dates are the ends of a range, even where one is a code for no value.
        ranged = kind != "category" and len(terms) == 2 and str not in map(type, terms)
        named = [x for x in terms if ranged or str(x).strip() not in marks]
        blank = len(named) < len(terms)
        try:
            if kind == "category":
                found.append(Condition(name, kind, labels=_labels(settings, named), blank=blank))
            else:
                found.append(Condition(name, kind, _spans(named, kind, blank), blank=blank))
        except ValueError as error:
            raise InputError(f"{config.at(*keys, name)}: {error}") from None
    return found


def read_types(config: Config, name: str) -> list[AttributeType]:
    """The type that a release reads a column as, for each use that the config makes of it.

    Its filters come first, and then the statistics that take it for a number or a date.
    """
    settings, key = config.attribute(name), column_key(name)
    asked = (conditions(config, {keys[-1]: x}, *keys[:-1]) for keys, x in config.filters(name))
    found = [condition.type for (condition,) in asked]
    for statistic in config.statistics.values():
        for column, edges in statistic.bins.items():
            if column_key(column) == key and isinstance(edges, list):
                found.append("date" if isinstance(edges[0], datetime.date) else "real")
        summed = (x for x in (statistic.of, statistic.weighted_by) if isinstance(x, str))
        found.extend("real" for x in summed if column_key(x) == key)
    declared = settings.lists_values or settings.declared_type == "category"
    if not found and declared and not is_left_out(config, name):
        found.append("real")
    return [settings.declared_type or x for x in found]


def known_range(config: Config, name: str) -> tuple[float, float]:
    """The range that `data.where` holds a column's values to, which may be endless."""
    for condition in conditions(config, config.data.where, "data", "where"):
        if column_key(condition.column) == column_key(name) and condition.spans:
            return condition.spans[0][0], condition.spans[-1][1]
    return -math.inf, math.inf


def _kind(settings: AttributeSettings, terms: list[Any]) -> AttributeType:
    if settings.date_format or all(isinstance(x, datetime.date) for x in terms):
        return "date"
    return "real" if settings.declared_bounds or all(map(_is_number, terms)) else "category"


def _is_number(term: Any) -> bool:
    return isinstance(as_label(term), Numeral)


def _spans(terms: list[Any], kind: AttributeType, blank: bool) -> tuple[tuple[float, float], ...]:
    points = [_point(x, kind) for x in terms]
    quoted = kind != "date" and any(isinstance(x, str) for x in terms)
    if len(points) != 2 or quoted or blank:
        return tuple((x, x) for x in sorted(set(points)))
    if points[0] > points[1]:
        raise ValueError("a range runs from low to high.")
    return ((points[0], points[1]),)


def _point(term: Any, kind: AttributeType) -> float:
    try:
        if kind == "date":
            return as_number(datetime.date.fromisoformat(str(term)))
        if math.isfinite(number := float(str(term))):
            return number
    except ValueError:
        pass
    wanted = "a date such as 2024-01-31" if kind == "date" else "a number"
    raise ValueError(f'"{term}" is not {wanted}, which this column holds.')


def _labels(settings: AttributeSettings, terms: list[Any]) -> Spellings:
    """Spellings that lead from each label that passes to the empty text."""
    case, spellings, hierarchy = settings.match_case, Spellings.of(settings), hierarchy_of(settings)
    key = partial(label_key, match_case=case)
    lines = list(hierarchy.paths.values()) if hierarchy else []
    listed = settings.declared_categories or ([x[0] for x in lines] if settings.level else [])
    if len(terms) == 2 and all(map(_is_number, terms)) and abs(terms[1] - terms[0]) != 1:
        first, second = map(as_label, terms)
        raise ValueError(
            f'a category has no ranges. List each label in quotes, as in ["{first}", "{second}"].'
        )
    by_key: dict[str, str] = {}
    by_value = {}
    for term in map(as_label, terms):
        label = spellings.label(term)
        leaves = [x[0] for x in lines if key(label) in map(key, x[1:])]
        if key(label) in map(key, listed) or not (listed or leaves):
            leaves = [label]
        if not leaves:
            choices = dict.fromkeys([*listed, *(settings.labels or ()), *sum(lines, ())])
            raise ValueError(f'"{term}" is not one of its categories. {suggest(term, choices)}')
        by_key |= dict.fromkeys(map(key, leaves), "")
        if isinstance(term, Numeral) and not listed:
            by_value[Decimal(term)] = ""
    return Spellings(by_key, by_value, case)
