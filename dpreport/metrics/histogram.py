"""How far a noisy histogram is from the true one. Cells run along the last axis."""

import numpy as np
from scipy.special import rel_entr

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


def js_terms(p: Floats, q: Floats) -> Floats:
    """Each cell's part of the Jensen–Shannon divergence, in nats."""
    middle = (p + q) / 2
    return np.asarray((rel_entr(p, middle) + rel_entr(q, middle)) / 2)


def js_distance(true: Floats, noisy: Floats) -> Floats:
    return np.asarray(np.sqrt(np.maximum(js_terms(shares(true), shares(noisy)).sum(axis=-1), 0)))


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
