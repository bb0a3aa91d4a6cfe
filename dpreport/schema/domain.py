"""The cells that an attribute's values fall into: its bounds, bins or categories."""

import datetime
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, pairwise

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dpreport import limits
from dpreport.config.attribute import AttributeSettings, as_date, as_number
from dpreport.config.fields import Bins, Period
from dpreport.config.periods import FREQUENCIES, MOST_DAYS, period_name
from dpreport.errors import InputError
from dpreport.model import AttributeType, Floats, Ints
from dpreport.schema.labels import Hierarchy, fill_label, format_value, label_key

ANYWHERE = (-math.inf, math.inf)
MISSING = "(missing)"
MISSING_OR_OTHER = "(missing or other)"
OTHER = "(other)"

AUTO_BINS = 20
# The edges of "log" bins within one power of ten, densest first, and the range that they span.
_LADDERS = ((1, 1.5, 2, 3, 5, 7), (1, 2, 3, 5))
_LADDER_RANGE = 1000


def _tidy(number: float) -> float:
    """Drop the binary residue that would put 0.3 below the edge 3 × 0.1."""
    return float(f"{number:.15g}")


def _round_edges(low: float, high: float, whole: bool) -> list[float]:
    """Multiples of the narrowest 1, 2 or 5 × 10ⁿ that cover the bounds in at most 20 bins."""
    smallest = math.floor(math.log10((high - low) / AUTO_BINS))
    powers = count(max(smallest, 0) if whole else smallest)
    widths = (m * 10.0**n for n in powers for m in (1, 2, 5))
    while True:
        width = next(widths)
        first, last = math.floor(_tidy(low / width)), math.ceil(_tidy(high / width))
        if last - first <= AUTO_BINS:
            return [_tidy(i * width) for i in range(first, max(last, first + 1) + 1)]


def round_outwards(low: float, high: float, *, whole: bool) -> tuple[float, float]:
    """Bounds for values that run from `low` to `high`. Equal ones are widened to a bin."""
    edges = _round_edges(low, high if high > low else low + max(1, abs(low) * 1e-9), whole)
    return edges[0], edges[-1]


def _widening_edges(low: float, high: float, whole: bool) -> list[float]:
    """Inner edges that widen away from zero. The shorter side of zero is one bin."""
    sign, farthest = (1, high) if high >= -low else (-1, -low)
    top = math.ceil(math.log10(farthest))
    for ladder in _LADDERS:
        steps = [_tidy(m * 10.0**n) for n in range(top - 4, top) for m in ladder]
        steps = [sign * x for x in steps if x >= farthest / _LADDER_RANGE and not (whole and x % 1)]
        # Among whole numbers, zero is often a spike, and gets a bin to itself.
        edges = sorted(x for x in {*steps, 0.0, float(whole)} if low < x < high)
        if len(edges) < AUTO_BINS:
            break
    return edges


def period_starts(period: Period, low: float, high: float) -> list[float]:
    """The days after `low`, up to `high`, on which a period begins. Weeks begin on Monday."""
    first, last = (
        pd.Period(ordinal=int(x), freq="D").asfreq(FREQUENCIES[period]) for x in (low, high)
    )
    return [float(x) for x in pd.period_range(first, last)[1:].asfreq("D", "S").astype("int64")]


def period_of(edges: Sequence[float]) -> Period | None:
    """The calendar period that each of these bins of dates is, if there is one."""
    low, *inner, high = edges
    likely = (x for x, days in MOST_DAYS.items() if high - low < days * (len(inner) + 1))
    return next((x for x in likely if period_starts(x, low, high) == inner), None)


def bin_edges(bins: Bins, bounds: tuple[float, float], *, whole: bool, rows: int) -> list[float]:
    """The edges of bins, which are closed on the left, and the last on both sides.

    Only Sturges' rule uses `rows`.
    """
    low, high = bounds
    if isinstance(bins, list):
        inner = [x for x in map(as_number, bins[:-1]) if low < x <= high]
        return [low, *inner, high]
    if bins == "auto":
        if whole and high - low < AUTO_BINS:
            # A cell for each whole number: the last bin would otherwise hold two of them.
            return [*np.arange(low, high + 1).tolist(), high]
        return [low, *_round_edges(low, high, whole)[1:-1], high]
    if bins == "log":
        return [low, *_widening_edges(low, high, whole), high]
    if bins == "hour" or bins == "weekday":
        raise InputError(f'bins = "{bins}" goes on a date attribute, or in a statistic.')
    if isinstance(bins, str) and bins != "sturges":
        starts = period_starts(bins, low, high)
        if len(starts) >= limits.BINS:
            raise InputError(
                f'bins = "{bins}" makes {len(starts) + 1:,} bins from {as_date(low)} to '
                f"{as_date(high)}, and the limit is {limits.BINS:,}. Choose a longer period, or "
                "narrower bounds."
            )
        return [low, *starts, high]
    number = math.ceil(1 + math.log2(max(rows, 1))) if bins == "sturges" else bins
    if whole:
        number = min(number, int(high - low) + 1)
    return [_tidy(x) for x in np.linspace(low, high, number + 1)]


@dataclass(frozen=True)
class Domain:
    """An attribute's cells: its bins or categories, then the extra cell if there is one.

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
    # Without this, a value beyond the bounds goes to the extra cell, and not to an end bin.
    clamps: bool = True

    @classmethod
    def of_labels(
        cls, labels: Iterable[str], settings: AttributeSettings, extra: str | None
    ) -> "Domain":
        """Categories that are not declared. With a `fill` it has no need of the `extra` cell."""
        fill, case = fill_label(settings), settings.match_case
        extra = extra if fill is None else None
        return cls("category", False, extra, categories=(*labels,), fill=fill, match_case=case)

    @property
    def numeric(self) -> bool:
        """Whether it has bins. Dates count as numbers: they are days since 1970."""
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
        """A label for each bin that is true of every value in it, clamped ones too."""
        dated = self.type == "date"
        period = period_of(self.edges) if dated else None
        ends = [
            (period_name(period, as_date(low)),) * 2 if period else self._ends(low, high)
            for low, high in self.spans
        ]
        labels = [(" to " if dated or x[0][0] == "-" else "–").join(dict.fromkeys(x)) for x in ends]
        below, above = self.within[0] < self.edges[0], self.within[1] > self.edges[-1]
        below, above = below and self.clamps, above and self.clamps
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
            apart = np.isnan(numbers) if self.clamps else numbers != np.asarray(values, np.float64)
            return np.where(apart, self.regular, bins)
        index = {self.key(label): cell for cell, label in enumerate(self.categories)}
        blank = self.regular if self.fill is None else index[self.key(str(self.fill))]
        other = blank if self.other is None else index[self.key(self.other)]
        if self.generalised:
            index = {leaf: index[self.key(label)] for leaf, label in self.generalised.items()}
        codes, labels = pd.factorize(np.asarray(values, dtype=object))
        found = [index.get(self.key(label), other) for label in labels]
        return np.array([*found, blank], dtype=np.int64)[codes]

    def tally(self, values: ArrayLike, weights: ArrayLike) -> Ints:
        """Rows per cell, from distinct values and how many rows hold each."""
        rows = np.asarray(weights, dtype=np.float64)
        return np.bincount(self.cells(values), rows, minlength=self.size).astype(np.int64)

    @property
    def cuts(self) -> list[float]:
        """The points at which a number's cell changes."""
        ends = () if self.clamps else (self.edges[0], math.nextafter(self.edges[-1], math.inf))
        return sorted([*self.edges[1:-1], *ends])

    def by_day(self) -> "Domain":
        """Bins of one day each under plain dates, which are true of no value beyond the bounds."""
        if self.fill is not None or self.type != "date" or period_of(self.edges) != "day":
            return self
        return replace(self, clamps=False, extra=MISSING_OR_OTHER)

    def with_other(self, label: str) -> "Domain":
        """A copy with a category for unlisted values, so that they never pass for the `fill`."""
        own = next((x for x in self.categories if self.key(x) == self.key(label)), None)
        categories = self.categories if own else (*self.categories, label)
        extra = MISSING if self.extra else None
        return replace(self, categories=categories, other=own or label, extra=extra)

    def key(self, label: str) -> str:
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
    domain = Domain.of_labels(categories, settings, MISSING_OR_OTHER)
    keys = set(map(domain.key, categories))
    if len(keys) < len(categories) or "" in keys:
        raise InputError(
            f"attributes.{name}.categories holds a blank or a repeat. "
            "Where case tells two apart, set match_case = true."
        )
    if domain.fill is not None and domain.key(str(domain.fill)) not in keys:
        raise InputError(f"attributes.{name}.fill must be one of its categories.")
    domain = replace(domain, declared=True, generalised=generalised)
    return domain.with_other(settings.other) if settings.other else domain
