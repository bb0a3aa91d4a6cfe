"""The norm of a scaled person, and the bounds that a noisy histogram leads to."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dpreport.privacy.contribution_bounding import LEVELS, MARGIN, WHOLE, Norm
from dpreport.privacy.magnitudes import Magnitudes, whole_edges

EDGES = whole_edges(1e9)


@given(
    st.lists(st.integers(-(10**12), 10**12).filter(bool), min_size=1, max_size=6),
    st.sampled_from([1, 2]),
    st.floats(1, 1e13),
)
def test_a_scaled_person_is_within_the_norm_and_one_within_it_is_left_whole(totals, power, most):
    size, norm = sum(abs(x) ** power for x in totals), Norm.covering(power, most)
    level = math.ceil(math.log(size) * LEVELS / power / math.log(2) - MARGIN)
    (multiplier,) = norm.multipliers(np.array([level])).tolist()
    assert size * Fraction(multiplier, WHOLE) ** power <= Fraction(norm.most * (1 + 1e-12)) ** power
    assert multiplier == WHOLE or size > most**power


def estimated(sizes, scale, seed=0, power=1, **more):
    rng = np.random.default_rng(seed)
    true = np.bincount(np.searchsorted(EDGES[1:-1], sizes), minlength=len(EDGES) - 1)
    noise = (rng.laplace if power == 1 else rng.normal)(0, scale, len(true))
    return Magnitudes.estimated(EDGES, true + noise, scale, power, whole=True, **more)


@pytest.mark.parametrize("power", [1, 2])
def test_noise_alone_shows_no_one(power):
    """The rate should be about 1 in 2,500, at which three in 300 come once in 4,000 seeds."""
    assert sum(bool(estimated([], 10, seed, power)) for seed in range(300)) < 3


def test_people_who_are_all_alike_get_their_own_size_as_the_bound():
    bounds = [estimated([5] * 5000, 14, seed).best_bound(15, 0.2) for seed in range(50)]
    assert np.median(bounds) == 5
    assert max(bounds) <= 11


def test_the_bound_is_near_the_best_one_for_a_long_tail():
    sizes = np.ceil(np.random.default_rng(0).lognormal(1, 1, 50_000))

    def error(bound):
        return math.hypot(15 * bound, 0.2 * np.maximum(sizes - bound, 0).sum())

    best = min(map(error, range(1, 500)))
    found = [error(estimated(sizes, 14, seed).best_bound(15, 0.2)) for seed in range(30)]
    assert np.mean(found) < 1.2 * best


def test_no_tail_is_assumed_past_a_bound_that_the_counts_bear_out():
    sizes = [3] * 900 + [4] * 200
    assert estimated(sizes, 14).excess(4) > 0
    assert estimated(sizes, 14, expected=4).excess(4) == 0
    assert estimated(sizes + [6] * 300, 14, expected=4).excess(4) == pytest.approx(600, rel=0.3)
