"""How far a noisy column is from the true one, and what it gives away."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import entr, rel_entr, stdtr

from dpreport.model import Floats

# The relative error, in per cent, that Rodrigues et al. (2025) call acceptable.
ACCEPTABLE_MAPE = 15


def shares(counts: Floats) -> Floats:
    """Counts as shares of their total. All zero counts as uniform."""
    total = counts.sum(axis=-1, keepdims=True)
    return np.where(total > 0, counts / np.where(total > 0, total, 1), 1 / counts.shape[-1])


def misplaced(true: Floats, noisy: Floats) -> Floats:
    """Half the L1 distance between the shares."""
    return np.asarray(np.abs(shares(true) - shares(noisy)).sum(axis=-1) / 2)


def js_distance(true: Floats, noisy: Floats) -> Floats:
    """The root of the Jensen–Shannon divergence between the shares, in nats."""
    p, q = shares(true), shares(noisy)
    middle = (p + q) / 2
    terms = (rel_entr(p, middle) + rel_entr(q, middle)) / 2
    return np.asarray(np.sqrt(np.maximum(terms.sum(axis=-1), 0)))


def mape(true: Floats, noisy: Floats) -> Floats:
    """Mean absolute percentage error, over the cells that hold a row."""
    held = true > 0
    return np.asarray(100 * (np.abs(noisy[..., held] - true[held]) / true[held]).mean(axis=-1))


def sse(true: Floats, noisy: Floats) -> Floats:
    """The sum of squared differences between the shares."""
    return np.asarray(np.square(shares(true) - shares(noisy)).sum(axis=-1))


def project(estimates: Floats, total: float) -> Floats:
    """The nearest non-negative counts that add up to `total`, which must be positive.

    Clipping at zero would instead turn the noise in every empty cell into rows.
    """
    falling = -np.sort(-estimates, axis=-1)
    shifts = (falling.cumsum(axis=-1) - total) / np.arange(1, estimates.shape[-1] + 1)
    return np.asarray(np.maximum(estimates - shifts.max(axis=-1, keepdims=True), 0))


HISTOGRAM_METRICS = {"misplaced": misplaced, "mape": mape, "js_distance": js_distance}


COMMONEST = 5


@dataclass(frozen=True)
class Moments:
    """The rows, mean and variance of each run. One with no rows has the mean of the points."""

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


# The scores that weigh what noisy values give away against their error (Alkaabi 2024).
Hybrid = Literal["hybrid-pg", "hybrid-nmi"]

# The privacy metric that each hybrid score weighs against `sse`.
HYBRIDS: dict[Hybrid, str] = {"hybrid-pg": "privacy_gain", "hybrid-nmi": "nmi"}


def _entropies(joint: Floats) -> tuple[Floats, Floats, Floats]:
    """H(X), H(Y) and H(X, Y) in nats, from counts with X and Y as the last two axes."""
    p = joint / joint.sum(axis=(-2, -1), keepdims=True)
    return entr(p.sum(-1)).sum(-1), entr(p.sum(-2)).sum(-1), entr(p).sum((-2, -1))


def nmi(joint: Floats) -> Floats:
    """2 I(X; Y) / (H(X) + H(Y)), and 0 where neither varies."""
    x, y, both = _entropies(joint)
    return np.asarray(2 * np.maximum(x + y - both, 0) / np.maximum(x + y, 1e-12))


def conditional_entropy(joint: Floats, width: float) -> Floats:
    """How wide an attacker's doubt about X stays after seeing Y, in X's units."""
    _, y, both = _entropies(joint)
    return np.asarray(np.exp(both - y) * width)


def interval_width(scale: float, span: float) -> float:
    """The width of the interval around a noisy value that holds the true one 95% of the time."""
    return min(2 * scale * math.log(20), span)


def hybrid_score(rule: Hybrid, weight: float, sse: Floats, privacy: Floats) -> Floats:
    """Error weighed against privacy. Higher is better under hybrid-pg, lower under hybrid-nmi."""
    return (1 - weight) * (1 - sse if rule == "hybrid-pg" else sse) + weight * privacy
