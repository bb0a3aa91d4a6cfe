"""The cells that an attribute's values fall into."""

import datetime
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dpreport.attributes.bins import bin_edges, period_name, period_of
from dpreport.attributes.hierarchy import Hierarchy
from dpreport.attributes.labels import fill_label, format_value, label_key
from dpreport.config.attribute import AttributeSettings, as_number
from dpreport.errors import InputError
from dpreport.model import AttributeType, Floats, Ints

ANYWHERE = (-math.inf, math.inf)
MISSING = "(missing)"
MISSING_OR_OTHER = "(missing or other)"
OTHER = "(other)"


@dataclass(frozen=True)
class Domain:
    """Bins or categories, then the extra cell if there is one.

    `declared` means that nothing here was read from the data. `extra` is the label of the last
    cell, which holds missing and unlisted values; with a `fill` they go there instead. Where
    one of the categories is the `other`, it takes the unlisted values.
    """

    type: AttributeType
    declared: bool
    extra: str | None
    edges: tuple[float, ...] = ()
    categories: tuple[str, ...] = ()
    fill: float | str | None = None
    other: str | None = None
    match_case: bool = False
    # A value's key → the category that stands for it at the chosen level of a hierarchy.
    generalised: Mapping[str, str] = field(default_factory=dict)
    # The range that values are known to lie in. An end bin takes any beyond it, and says so.
    within: tuple[float, float] = ANYWHERE

    @property
    def numeric(self) -> bool:
        """Dates count as numbers: they are days since 1970."""
        return self.type != "category"

    @property
    def whole(self) -> bool:
        return self.type in ("integer", "date")

    @property
    def bounds(self) -> tuple[float, float]:
        return self.edges[0], self.edges[-1]

    @property
    def regular(self) -> int:
        """The number of bins or categories."""
        return len(self.edges) - 1 if self.numeric else len(self.categories)

    @property
    def size(self) -> int:
        return self.regular + (self.extra is not None)

    @property
    def labels(self) -> list[str]:
        names = self._bin_labels() if self.numeric else list(self.categories)
        return names + ([self.extra] if self.extra else [])

    @property
    def midpoints(self) -> Floats:
        """The number that stands for each bin."""
        return np.array([(low + high) / 2 for low, high in self.spans])

    @property
    def spans(self) -> list[tuple[float, float]]:
        """Each bin's ends. For whole numbers and dates, both are in it."""
        if not self.whole:
            return list(pairwise(self.edges))
        starts = [*map(math.ceil, self.edges[:-1]), self.edges[-1] + 1]
        return [(start, max(start, after - 1)) for start, after in pairwise(starts)]

    def _bin_labels(self) -> list[str]:
        """Each is true of every value under it, clamped ones too."""
        dated = self.type == "date"
        period = period_of(self.edges) if dated else None
        ends = [
            (period_name(period, low),) * 2 if period else self._ends(low, high)
            for low, high in self.spans
        ]
        labels = [(" to " if dated or x[0][0] == "-" else "–").join(dict.fromkeys(x)) for x in ends]
        below, above = self.within[0] < self.edges[0], self.within[1] > self.edges[-1]
        if below and above and len(labels) == 1:
            return ["any date" if dated else "any value"]
        if below:
            words = "{} or before" if dated else "{} or under" if self.whole else "under {}"
            # A lone bin is closed on the right.
            labels[0] = (words if dated or ends[1:] else "{} or under").format(ends[0][1])
        if above:
            labels[-1] = f"{ends[-1][0]} or {'after' if dated else 'over'}"
        return labels

    def _ends(self, low: float, high: float) -> tuple[str, str]:
        if not self.whole and high > low:
            # An edge whose digits never end, such as a third, is cut to suit the bin's width.
            places = 4 - math.floor(math.log10(high - low))
            low, high = (x if float(f"{x:.10g}") == x else round(x, places) for x in (low, high))
        return format_value(low, self.type), format_value(high, self.type)

    def clamp(self, values: ArrayLike) -> Floats:
        """Numbers held within the bounds. NaN is missing, and stays so unless there is a fill."""
        numbers = np.asarray(values, dtype=np.float64)
        if self.fill is not None:
            numbers = np.where(np.isnan(numbers), float(self.fill), numbers)
        return np.clip(numbers, *self.bounds)

    def cells(self, values: ArrayLike) -> Ints:
        """The cell of each parsed value. No value's cell depends on any other value."""
        if self.numeric:
            numbers = self.clamp(values)
            bins = np.searchsorted(self.edges[1:-1], numbers, side="right")
            return np.where(np.isnan(numbers), self.regular, bins)
        index = {self._key(label): cell for cell, label in enumerate(self.categories)}
        blank = self.regular if self.fill is None else index[self._key(str(self.fill))]
        other = blank if self.other is None else index[self._key(self.other)]
        if self.generalised:
            index = {leaf: index[self._key(label)] for leaf, label in self.generalised.items()}
        codes, labels = pd.factorize(np.asarray(values, dtype=object))
        found = [index.get(self._key(label), other) for label in labels]
        return np.array([*found, blank], dtype=np.int64)[codes]

    def tally(self, values: ArrayLike, weights: ArrayLike) -> Ints:
        """Rows per cell, from distinct values and how many rows hold each."""
        rows = np.asarray(weights, dtype=np.float64)
        return np.bincount(self.cells(values), rows, minlength=self.size).astype(np.int64)

    def with_other(self, label: str) -> "Domain":
        """With a category for unlisted values, so that they never pass for the `fill`."""
        own = next((x for x in self.categories if self._key(x) == self._key(label)), None)
        categories = self.categories if own else (*self.categories, label)
        extra = MISSING if self.extra else None
        return replace(self, categories=categories, other=own or label, extra=extra)

    def _key(self, label: str) -> str:
        return label_key(label, match_case=self.match_case)


def declared_domain(
    name: str,
    settings: AttributeSettings,
    kind: AttributeType,
    hierarchy: Hierarchy | None = None,
    rows: int = 0,
    within: tuple[float, float] = ANYWHERE,
) -> Domain | None:
    """The domain that the config gives, or None where it leaves bounds or categories open."""
    if kind == "category":
        return _declared_categories(name, settings, hierarchy)
    if not (bounds := settings.declared_bounds):
        return None
    fill = numeric_fill(name, settings, kind)
    if fill is not None and not bounds[0] <= fill <= bounds[1]:
        raise InputError(f"attributes.{name}.fill must lie within its bounds.")
    edges = bin_edges(settings.bins, bounds, whole=kind != "real", rows=rows)
    extra = MISSING if fill is None else None
    return Domain(kind, True, extra, tuple(edges), fill=fill, within=within)


def numeric_fill(name: str, settings: AttributeSettings, kind: AttributeType) -> float | None:
    fill = settings.fill
    if fill is None:
        return None
    if isinstance(fill, str) or isinstance(fill, datetime.date) != (kind == "date"):
        raise InputError(f"attributes.{name}.fill must be an unquoted {kind} value.")
    if kind == "integer" and as_number(fill) % 1:
        raise InputError(f"attributes.{name}.fill must be a whole number.")
    return as_number(fill)


def _declared_categories(
    name: str, settings: AttributeSettings, hierarchy: Hierarchy | None
) -> Domain | None:
    generalised = hierarchy.at_level(settings.level) if hierarchy and settings.level else {}
    categories = tuple(dict.fromkeys(generalised.values()) or settings.declared_categories)
    if not categories:
        return None
    keys = {label_key(label, match_case=settings.match_case) for label in categories}
    if len(keys) < len(categories) or "" in keys:
        raise InputError(
            f"attributes.{name}.categories holds a blank or a repeat. "
            "Where case tells two apart, set match_case = true."
        )
    label = fill_label(settings)
    if label is not None and label_key(label, match_case=settings.match_case) not in keys:
        raise InputError(f"attributes.{name}.fill must be one of its categories.")
    domain = Domain(
        "category",
        declared=True,
        extra=MISSING_OR_OTHER if label is None else None,
        categories=categories,
        fill=label,
        match_case=settings.match_case,
        generalised=generalised,
    )
    return domain.with_other(settings.other) if settings.other else domain
