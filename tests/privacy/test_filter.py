"""A filter cannot be overdrawn, and keeps what it measured."""

from fractions import Fraction
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dpreport.privacy.additive import DISCRETE_GAUSSIAN, GEOMETRIC
from dpreport.privacy.budget import EpsilonBudget, PrivacyBudget, RhoBudget, Sensitivity
from dpreport.privacy.filter import Filter
from dpreport.privacy.loss import PrivacyLoss, together
from dpreport.privacy.noise import SimulatedNoise
from dpreport.privacy.partition_selection import Threshold

ONE, COUNTS = Sensitivity(1, 1), np.array([10, 20])
SPENDS = {
    "measure": lambda filter, x: filter.measure("rows", COUNTS, GEOMETRIC, ONE, x),
    "select": lambda filter, x: filter.select(np.zeros(2), 1, x),
    "partitions": lambda filter, x: filter.select_counts(
        {"a": 99}, Threshold.within(EpsilonBudget(x.amount, 1e-6))
    ),
    "local": lambda filter, x: filter.randomness(x).bernoulli(0.5, 1),
    "stage": lambda filter, x: filter.stage(x).randomness(x).bernoulli(0.5, 1),
}


def watched(budget):
    noise = Mock(wraps=SimulatedNoise(np.random.default_rng(0)))
    return Filter(noise, budget), noise


@pytest.mark.parametrize("budget", [EpsilonBudget(1, 1e-5), RhoBudget(0.3, 1e-5)], ids=str)
@pytest.mark.parametrize("spend", SPENDS)
def test_overdrawing_raises_before_any_noise_is_drawn(spend, budget):
    filter, noise = watched(budget)
    SPENDS[spend](filter, EpsilonBudget(0.6))
    left = filter.left
    with pytest.raises(RuntimeError, match="overdraw"):
        SPENDS[spend](filter, EpsilonBudget(0.6))
    assert (len(noise.mock_calls), filter.left) == (1, left)


def test_gaussian_measurements_and_selections_draw_on_one_rho():
    filter, _ = watched(RhoBudget(1))
    filter.measure("rows", COUNTS, DISCRETE_GAUSSIAN, ONE, RhoBudget(0.6))
    with pytest.raises(RuntimeError):
        filter.select(np.zeros(2), 1, RhoBudget(0.6))


@pytest.mark.parametrize("amount", [-0.1, np.nan, np.inf, 1 + 1e-8])
def test_an_amount_that_is_not_within_the_budget_is_refused(amount):
    with pytest.raises(RuntimeError):
        watched(EpsilonBudget(1))[0].stage(EpsilonBudget(amount))


def test_a_loss_that_is_stated_in_parts_is_held_to_their_rho():
    """Two halves of ε = 1 come to ρ = 1/4, and all of it at once would come to 1/2."""
    filter, noise = watched(PrivacyBudget.of(together([PrivacyLoss.pure(0.5)] * 2)))
    with pytest.raises(RuntimeError):
        SPENDS["measure"](filter, EpsilonBudget(1))
    for _ in range(2):
        SPENDS["measure"](filter, EpsilonBudget(0.5))
    assert len(noise.mock_calls) == 2


def test_a_stage_is_held_to_its_own_part_and_a_threshold_to_the_delta():
    filter, noise = watched(EpsilonBudget(1, 1e-9))
    with pytest.raises(RuntimeError):
        SPENDS["measure"](filter.stage(EpsilonBudget(0.1)), EpsilonBudget(0.2))
    with pytest.raises(RuntimeError):
        SPENDS["partitions"](filter, EpsilonBudget(0.2))
    assert not noise.mock_calls


@pytest.mark.parametrize("budget", [EpsilonBudget(0.1), RhoBudget(0.1)], ids=str)
def test_no_pure_epsilon_pays_for_gaussian_noise(budget):
    filter, noise = watched(EpsilonBudget(1))
    with pytest.raises(TypeError):
        filter.measure("rows", COUNTS, DISCRETE_GAUSSIAN, ONE, budget)
    assert not noise.mock_calls


@given(st.floats(1e-6, 1e4), st.lists(st.floats(1e-4, 1), min_size=1, max_size=30))
def test_rounding_in_a_split_neither_fails_nor_spends_more_than_the_whole(epsilon, weights):
    filter, _ = watched(EpsilonBudget(epsilon))
    for weight in weights:
        SPENDS["measure"](filter, filter.budget * (weight / sum(weights)))
    spent = sum(1 / Fraction(x.scale) for x in filter.measurements)
    assert epsilon * (1 - 1e-12) < spent <= epsilon


def test_selection_has_the_scale_of_the_exponential_mechanism():
    filter, noise = watched(RhoBudget(1))
    filter.select(np.zeros(2), 3, EpsilonBudget(0.5))
    filter.select(np.zeros(2), 3, RhoBudget(0.5**2 / 8))
    assert [x.args[1] for x in noise.noisy_max.call_args_list] == pytest.approx([12, 12])


def test_a_later_stage_reads_what_an_earlier_one_measured():
    filter, _ = watched(EpsilonBudget(1))
    noisy = SPENDS["measure"](filter.stage(filter.budget / 4), filter.budget / 4)
    (record,) = filter.stage(filter.left).measurements
    assert record is noisy
    assert (record.query, record.mechanism, record.scale) == ("rows", GEOMETRIC, 4)
