"""Secure noise cannot be seeded. Each test here raises a false alarm under 1 time in 10⁸."""

import math

import numpy as np
import pytest
from opendp import domains, measurements, metrics
from scipy import stats

from dpreport.errors import InputError
from dpreport.privacy import secure as noise
from dpreport.privacy.additive import ADDITIVE
from dpreport.privacy.budget import EpsilonBudget
from dpreport.privacy.noise import SimulatedNoise
from dpreport.privacy.partition_selection import Threshold
from dpreport.privacy.secure import SecureNoise

ALARM = 1e-9


def fits(observed, chances):
    """Whether every cell is inside its exact binomial range, at a false-alarm rate of ALARM."""
    low, high = stats.binom.interval(1 - ALARM / len(chances), np.sum(observed), chances)
    return bool(np.all((low <= observed) & (observed <= high)))


@pytest.mark.parametrize(
    ("name", "law"), [("geometric", stats.dlaplace(1 / 3)), ("laplace", stats.laplace(0, 3))]
)
def test_laplace_noise_has_its_scale_and_not_one_30_per_cent_off(name, law):
    """12,000 draws. The wrong law is 19 standard deviations out, so it is all but never missed."""
    drawn = ADDITIVE[name].perturb(np.full(12_000, 7.0), 3, SecureNoise()) - 7
    cuts = np.array([-np.inf, -2.5, 2.5, np.inf])
    observed = np.histogram(drawn, cuts)[0]
    assert fits(observed, np.diff(law.cdf(cuts)))
    assert not fits(observed, np.diff(stats.laplace(0, 3 * 0.7).cdf(cuts)))


def test_gaussian_noise_has_its_scale_and_not_one_30_per_cent_off():
    drawn = SecureNoise().gaussian(np.full(6_000, 7.0), 3) - 7
    cuts = np.array([-np.inf, -2.5, 2.5, np.inf])
    observed = np.histogram(drawn, cuts)[0]
    assert fits(observed, np.diff(stats.norm(0, 3).cdf(cuts)))
    assert not fits(observed, np.diff(stats.norm(0, 3 * 0.7).cdf(cuts)))


def test_noise_keeps_the_shape_of_its_input():
    assert SecureNoise().geometric(np.zeros((2, 3), dtype=np.int64), 1).shape == (2, 3)
    assert SecureNoise().laplace(np.zeros(0), 1).shape == (0,)


def test_noisy_max_is_the_exponential_mechanism_and_not_permute_and_flip():
    """4,000 draws; the two laws lie 12 standard deviations apart."""
    chosen = np.bincount(SecureNoise().noisy_max(np.tile([0.0, 2.0], (4000, 1)), 2))
    assert fits(chosen, np.array([1, math.e]) / (1 + math.e))
    assert not fits(chosen, np.array([0.5 / math.e, 1 - 0.5 / math.e]))


def test_coins_and_dice_are_fair():
    assert fits(np.bincount(SecureNoise().bernoulli(0.3, 200_000)), [0.7, 0.3])
    assert fits(np.bincount(SecureNoise().integers(7, 200_000)), [1 / 7] * 7)
    assert SecureNoise().bernoulli(1, 100).all()
    assert not SecureNoise().bernoulli(0, 100).any()


def test_a_chance_is_rounded_up(monkeypatch):
    monkeypatch.setattr(noise, "_words", lambda _: np.array([0, 1], dtype=np.uint64))
    assert SecureNoise().bernoulli(1e-300, 2).tolist() == [True, False]


def test_dice_have_no_modulo_bias():
    """Without redrawing, the lowest third of this range would come up 3/8 of the time."""
    high = 3 << 61
    assert fits(np.bincount(SecureNoise().integers(high, 50_000) >> 61), [1 / 3] * 3)


def test_every_order_is_equally_likely():
    orders = [SecureNoise().permutation(3) @ [9, 3, 1] for _ in range(3000)]
    assert fits(np.unique(orders, return_counts=True)[1], [1 / 6] * 6)


@pytest.mark.parametrize("name", ["geometric", "laplace"])
@pytest.mark.parametrize("epsilon", [1e-6, 1 / 14, 0.3, 0.7, 1, 1e4])
def test_opendp_certifies_the_scale_with_nothing_to_spare(name, epsilon):
    scale = ADDITIVE[name].scale(epsilon=epsilon, sensitivity=3)
    certified = getattr(noise, f"_{name}")(scale).map(3 if name == "geometric" else 3.0)
    assert epsilon * (1 - 1e-15) < certified <= epsilon


@pytest.mark.parametrize("epsilon", [0.01, 1, 8])
def test_opendp_gives_gaussian_counts_the_rho_that_they_are_charged(epsilon):
    law, setting = ADDITIVE["gaussian"], {"epsilon": epsilon, "delta": 1e-6}
    certified = noise._gaussian(law.scale(sensitivity=3, **setting)).map(3.0)
    assert law.cost(**setting).rho == pytest.approx(certified, rel=1e-12)


@pytest.mark.parametrize("source", [SecureNoise(), SimulatedNoise(np.random.default_rng(0))])
@pytest.mark.parametrize("scale", [0.6, 3])
def test_discrete_gaussian_noise_has_its_scale_and_not_one_30_per_cent_off(source, scale):
    """8,000 draws, as inside ±scale, above it or below it."""

    def chances(sigma):
        values = np.arange(-50, 51)
        law = np.exp(-(values**2) / (2 * sigma**2))
        tail = law[values > scale].sum() / law.sum()
        return np.array([tail, 1 - 2 * tail, tail])

    drawn = source.discrete_gaussian(np.full(8_000, 7), scale) - 7
    observed = np.array(
        [(drawn < -scale).sum(), (abs(drawn) <= scale).sum(), (drawn > scale).sum()]
    )
    assert fits(observed, chances(scale))
    assert not fits(observed, chances(0.7 * scale))


def test_a_label_of_one_person_survives_at_the_rate_that_delta_states():
    """Of these 8,000, 3.6% should. Keeping a count that equals the height would make it 9.9%."""
    threshold = Threshold(scale=1, height=3)
    kept = len(threshold.passing({str(i): 1 for i in range(8000)}, SecureNoise()))
    delta = threshold.delta
    assert delta == pytest.approx(stats.dlaplace(1).sf(2))
    assert fits(np.array([kept, 8000 - kept]), [delta, 1 - delta])


def test_the_threshold_is_the_lowest_that_delta_allows():
    height, tail = Threshold.within(EpsilonBudget(0.5, 1e-6)).height, stats.dlaplace(0.5).sf
    assert tail(height - 1) <= 1e-6 < tail(height - 2)


@pytest.mark.parametrize("delta", [1e-3, 1e-6, 1e-9])
@pytest.mark.parametrize("epsilon", [0.01, 0.5, 2])
def test_opendp_gives_a_threshold_the_budget_that_it_is_charged(epsilon, delta):
    threshold, whole = (
        Threshold.within(EpsilonBudget(epsilon, delta)),
        domains.atom_domain(T="i64"),
    )
    theirs = measurements.make_laplace_threshold(
        domains.map_domain(whole, whole),
        metrics.l01inf_distance(metrics.absolute_distance(T="i64")),
        threshold.scale,
        threshold.height,
    ).map((1, 1, 1))
    charged = threshold.budget
    # OpenDP rounds each label's chance of failing, which is next to 1.
    assert theirs == pytest.approx((charged.amount, charged.delta), rel=1e-8, abs=1e-15)


def test_even_with_no_noise_a_label_needs_five_people():
    threshold = Threshold.within(EpsilonBudget(2e4, 1e-6))
    assert [*threshold.passing({"z\0": 5, "four": 4, "a": 20}, SecureNoise())] == [
        "a",
        "z\0",
    ]
    assert threshold.passing({}, SecureNoise()) == {}


def test_a_delta_that_no_threshold_reaches_is_refused():
    with pytest.raises(InputError, match=r"public\.delta"):
        Threshold.within(EpsilonBudget(1, 1e-30))
