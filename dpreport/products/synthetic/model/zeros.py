"""Structural zeros: combinations that noisy counts show to be empty. Nothing here sees the data."""

from collections.abc import Mapping, Sequence

import numpy as np

from dpreport.model import Bools, Floats, Ints
from dpreport.products.synthetic.model.network import Scope

# In standard deviations of the noise: a count that is surely not zero, a sum that may be zero, and
# the rows that unrelated columns must put in some cells for their absence to mean anything.
CLEAR, NOTHING, TELLING = 3.5, 2.5, 6
# No value may lose more than this share of its rows.
MOST_LOST = 0.5


def structural_zeros(
    counts: Floats, variance: Floats, thin: Sequence[bool] = (False, False)
) -> Bools:
    """The cells of a two-way table to leave empty.

    In each row and column, the cells that noise could explain are judged together. They are empty
    if they add up to about nothing, where unrelated columns would have put many rows in them.
    Bins that are too `thin` to show that alone may show it with their neighbours.

    >>> counts = np.array([[990.0, 25, -15], [-10, 600, 410]])
    >>> structural_zeros(counts, np.full((2, 3), 400.0)).astype(int).tolist()
    [[0, 1, 1], [1, 0, 0]]
    """
    totals = [counts.sum(axis, keepdims=True).clip(0) for axis in (0, 1)]
    unrelated = totals[0] * totals[1] / max(counts.sum(), 1)
    faint, empty = counts < CLEAR * np.sqrt(variance), np.zeros(counts.shape, np.bool_)
    middling = ~faint & (counts < 2 * CLEAR * np.sqrt(variance))
    for axis in (0, 1):
        sums = [(x * faint).sum(axis, keepdims=True) for x in (counts, unrelated, variance)]
        absent = _absent(*sums)
        if thin[1 - axis]:
            runs = np.append(0, np.diff(faint, axis=1 - axis).any(axis).cumsum())
            together = (np.bincount(runs, x.ravel())[runs].reshape(x.shape) for x in sums)
            absent |= _absent(*together) & (sums[0] < NOTHING * np.sqrt(sums[2]))
        # Where counts taper off towards the noise, they go on beneath it.
        tapering = middling.any(axis, keepdims=True) & ((~faint).sum(axis, keepdims=True) > 1)
        empty |= faint & ~tapering & absent
    # A rare value is faint everywhere, and its rows have to go somewhere.
    spared = np.zeros(counts.shape, np.bool_)
    for axis, total in enumerate(totals):
        kept = (counts * ~empty).sum(axis, keepdims=True)
        spared |= kept <= (1 - MOST_LOST) * total
    return empty & ~spared


def _absent(found: Floats, expected: Floats, variance: Floats) -> Bools:
    noise = np.sqrt(variance)
    return np.asarray((found < NOTHING * noise) & (expected - found > TELLING * noise))


def leaning(zeros: Mapping[Scope, Bools], column: int, bins: int, cells: Ints) -> Ints:
    """How far each row leans to the top of its bin, in a column of so many `bins`.

    That is the number of its other values that the bin below rules out, less those that the bin
    above does. Only a bin that holds values of both sorts counts, since with one sort the change
    may lie on its edge. `cells` is columns × rows.

    >>> zeros = {(0, 1): np.array([[False, True], [False, False], [True, False]])}
    >>> leaning(zeros, 0, 3, np.array([[1, 1], [0, 1]])).tolist()
    [-1, 1]
    """
    lean = np.zeros(cells.shape[1], np.int64)
    for (first, second), ruled_out in ((x, y) for x, y in zeros.items() if column in x):
        empty, other = (ruled_out, second) if first == column else (ruled_out.T, first)
        sides = np.zeros(empty.shape, np.int64)
        sides[1:bins] += empty[: bins - 1]
        sides[: bins - 1] -= empty[1:bins]
        sides[empty] = 0
        straddling = (sides.max(axis=1) > 0) & (sides.min(axis=1) < 0)
        lean += (sides * straddling[:, None])[cells[column], cells[other]]
    return lean
