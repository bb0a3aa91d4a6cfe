"""Structural zeros: combinations that noisy counts show to be empty. Nothing here sees the data."""

import numpy as np

from dpreport.model import Bools, Floats

# In standard deviations of the noise: a count that is surely not zero, a sum that may be zero, and
# the rows that unrelated columns must put in some cells for their absence to mean anything.
CLEAR, NOTHING, TELLING = 3.5, 2.5, 6
# No value may lose more than this share of its rows.
MOST_LOST = 0.5


def structural_zeros(counts: Floats, variance: Floats) -> Bools:
    """The cells of a two-way table to leave empty.

    In each row and column, the cells that noise could explain are judged together. They are empty
    if they add up to about nothing, where unrelated columns would have put many rows in them.

    >>> counts = np.array([[990.0, 25, -15], [-10, 600, 410]])
    >>> structural_zeros(counts, np.full((2, 3), 400.0)).astype(int).tolist()
    [[0, 1, 1], [1, 0, 0]]
    """
    totals = [counts.sum(axis, keepdims=True).clip(0) for axis in (0, 1)]
    unrelated = totals[0] * totals[1] / max(counts.sum(), 1)
    faint, empty = counts < CLEAR * np.sqrt(variance), np.zeros(counts.shape, np.bool_)
    middling = ~faint & (counts < 2 * CLEAR * np.sqrt(variance))
    for axis in (0, 1):
        found, expected, spread = (
            (x * faint).sum(axis, keepdims=True) for x in (counts, unrelated, variance)
        )
        noise = np.sqrt(spread)
        # Where counts taper off towards the noise, they go on beneath it.
        tapering = middling.any(axis, keepdims=True) & ((~faint).sum(axis, keepdims=True) > 1)
        empty |= (
            faint & ~tapering & (found < NOTHING * noise) & (expected - found > TELLING * noise)
        )
    # A rare value is faint everywhere, and its rows have to go somewhere.
    spared = np.zeros(counts.shape, np.bool_)
    for axis, total in enumerate(totals):
        kept = (counts * ~empty).sum(axis, keepdims=True)
        spared |= kept <= (1 - MOST_LOST) * total
    return empty & ~spared
