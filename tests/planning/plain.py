"""Fresh runs of each mechanism, written apart from the code under test."""

import numpy as np


def geometric_noise(rng, scale, shape):
    return np.subtract(*rng.geometric(1 - np.exp(-1 / scale), (2, *shape)))


def onto_simplex(estimates, total):
    """By bisection on the common shift."""
    low, high = estimates.min(axis=1) - total, estimates.max(axis=1)
    for _ in range(50):
        shift = (low + high) / 2
        too_many = np.maximum(estimates - shift[:, None], 0).sum(axis=1) > total
        low, high = np.where(too_many, shift, low), np.where(too_many, high, shift)
    return np.maximum(estimates - shift[:, None], 0)


def misplaced_runs(counts, share, epsilon, runs=2000, seed=11):
    """Geometric noise on counts, or k-ary randomized response on records."""
    rng, counts = np.random.default_rng(seed), np.asarray(counts)
    rows, k = counts.sum(), len(counts)
    if share == "counts":
        noisy = np.maximum(counts + geometric_noise(rng, 1 / epsilon, (runs, k)), 0)
    else:
        keep, other = np.array([np.exp(epsilon), 1]) / (np.exp(epsilon) + k - 1)
        law = np.where(np.eye(k), keep, other)
        reported = sum(rng.multinomial(count, law[i], runs) for i, count in enumerate(counts))
        noisy = onto_simplex((reported - rows * other) / (keep - other), rows)
    return np.abs(noisy / noisy.sum(axis=1, keepdims=True) - counts / rows).sum(axis=1) / 2
