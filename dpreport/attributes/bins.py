"""Bounds and bin edges."""

import math
from itertools import count

import numpy as np

from dpreport.config.attribute import as_number
from dpreport.config.fields import Bins

AUTO_BINS = 20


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
    number = math.ceil(1 + math.log2(max(rows, 1))) if bins == "sturges" else bins
    if whole:
        number = min(number, int(high - low) + 1)
    return [_tidy(x) for x in np.linspace(low, high, number + 1)]
