"""Statistics of a column that is held as counts. Values run along the last axis."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from dpreport.model import Floats

COMMONEST = 5


@dataclass(frozen=True)
class Moments:
    """For each run. Where a run has no rows, its mean is that of the points."""

    rows: Floats
    mean: Floats
    variance: Floats


def moments(counts: Floats, points: Floats, within: Floats | float = 0) -> Moments:
    """`within` is the variance inside the group of values that each point stands for."""
    rows = counts.sum(axis=-1)
    weights = counts / np.where(rows > 0, rows, 1)[..., None]
    # Working from a central point keeps the digits of large values that lie close together.
    centre = points.mean()
    mean = weights @ (points - centre)
    spread = np.square(points - centre - mean[..., None]) + within
    return Moments(rows, centre + mean, (weights * spread).sum(axis=-1))


def paired_squares(x: Moments, y: Moments, normal: Floats) -> Floats:
    """Σ (x − y)² where each y is paired with an x at random, given a standard normal draw.

    Over random pairings of n values the correlation has mean 0 and variance 1 / (n − 1).
    """
    correlation = np.clip(normal / np.sqrt(np.maximum(y.rows - 1, 1)), -1, 1)
    covariance = correlation * np.sqrt(x.variance) * np.sqrt(y.variance)
    square = x.variance + y.variance - 2 * covariance + np.square(x.mean - y.mean)
    return np.asarray(y.rows * np.maximum(square, 0))


def commonest_kept(true: Floats, noisy: Floats) -> Floats:
    """How many of the five commonest cells are still among the five commonest.

    A column with fewer cells in use has that many. Any cell that ties for last place will do.
    """
    places = min(COMMONEST, int(np.count_nonzero(true)))
    last = np.partition(true, -places)[-places]
    top = np.argpartition(-noisy, places - 1, axis=-1)[..., :places]
    found = np.where(np.take_along_axis(noisy, top, axis=-1) > 0, true[top], 0)
    ties = np.minimum((found == last).sum(axis=-1), places - (true > last).sum())
    return np.asarray((found > last).sum(axis=-1) + ties, dtype=np.float64)


def t_test(a: Floats, b: Floats) -> Floats:
    """The two-sided p-value of Student's t-test, for two samples of one size."""
    size = a.shape[-1]
    gap = np.abs(a.mean(axis=-1) - b.mean(axis=-1))
    error = np.sqrt((a.var(axis=-1, ddof=1) + b.var(axis=-1, ddof=1)) / size)
    t = np.where(error > 0, gap / np.where(error > 0, error, 1), np.where(gap > 0, np.inf, 0))
    return np.asarray(2 * stdtr(2 * size - 2, -t))
