"""Bounds and bin edges."""

import datetime
import math
from collections.abc import Sequence
from itertools import count

import numpy as np

from dpreport import limits
from dpreport.config.attribute import EPOCH, as_number
from dpreport.config.fields import Bins, Period
from dpreport.errors import InputError

AUTO_BINS = 20
# The edges of "log" bins within one power of ten, densest first, and the range that they span.
_LADDERS = ((1, 1.5, 2, 3, 5, 7), (1, 2, 3, 5))
_LADDER_RANGE = 1000
_MOST_DAYS: dict[Period, int] = {"day": 1, "week": 7, "month": 31, "quarter": 92, "year": 366}
_MONTHS = {"year": 12, "quarter": 3, "month": 1}


def _tidy(number: float) -> float:
    """Drop the binary residue that would put 0.3 below the edge 3 × 0.1."""
    return float(f"{number:.15g}")


def _round_edges(low: float, high: float, whole: bool) -> list[float]:
    """Multiples of the narrowest 1, 2 or 5 × 10ⁿ that cover the bounds in at most 20 bins."""
    smallest = math.floor(math.log10((high - low) / AUTO_BINS))
    widths = (
        m * 10.0**n for n in count(max(smallest, 0) if whole else smallest) for m in (1, 2, 5)
    )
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
    sign, reach = (1, high) if high >= -low else (-1, -low)
    top = math.ceil(math.log10(reach))
    for ladder in _LADDERS:
        steps = [_tidy(m * 10.0**n) for n in range(top - 4, top) for m in ladder]
        steps = [sign * x for x in steps if x >= reach / _LADDER_RANGE and not (whole and x % 1)]
        # Among whole numbers, zero is often a spike, and gets a bin to itself.
        edges = sorted(x for x in {*steps, 0.0, float(whole)} if low < x < high)
        if len(edges) < AUTO_BINS:
            break
    return edges


def period_starts(period: Period, low: float, high: float) -> list[float]:
    """The days after `low`, up to `high`, on which a period begins. Weeks begin on Monday."""
    if period in ("day", "week"):
        step = 1 if period == "day" else 7
        # Day 4 was a Monday.
        return [float(x) for x in range(int(low) + 1 + (3 - int(low)) % step, int(high) + 1, step)]
    first, last = (
        np.datetime64(int(x), "D").astype("datetime64[M]").astype(int) for x in (low, high)
    )
    months = np.arange(first + 1, last + 1)
    starts = months[months % _MONTHS[period] == 0].astype("datetime64[M]").astype("datetime64[D]")
    return [float(x) for x in starts.astype(int)]


def period_of(edges: Sequence[float]) -> Period | None:
    """The calendar period that each of these bins of dates is, if there is one."""
    low, *inner, high = edges
    likely = (x for x, days in _MOST_DAYS.items() if high - low < days * (len(inner) + 1))
    return next((x for x in likely if period_starts(x, low, high) == inner), None)


def period_name(period: Period, day: float) -> str:
    date = EPOCH + datetime.timedelta(days=day)
    if period == "week":
        return "{:04}-W{:02}".format(*date.isocalendar())
    if period == "quarter":
        return f"{date.year:04}-Q{(date.month + 2) // 3}"
    return date.isoformat()[: {"year": 4, "month": 7, "day": 10}[period]]


def bin_edges(bins: Bins, bounds: tuple[float, float], *, whole: bool, rows: int) -> list[float]:
    """Bins are closed on the left, and the last on both sides. Only Sturges' rule uses `rows`."""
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
    if isinstance(bins, str) and bins != "sturges":
        starts = period_starts(bins, low, high)
        if len(starts) >= limits.BINS:
            raise InputError(
                f'bins = "{bins}" makes {len(starts) + 1:,} bins from {period_name("day", low)} to '
                f"{period_name('day', high)}, and the limit is {limits.BINS:,}. Choose a longer "
                "period, or narrower bounds."
            )
        return [low, *starts, high]
    number = math.ceil(1 + math.log2(max(rows, 1))) if bins == "sturges" else bins
    if whole:
        number = min(number, int(high - low) + 1)
    return [_tidy(x) for x in np.linspace(low, high, number + 1)]
