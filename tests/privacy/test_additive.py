"""One contract for every additive mechanism."""

import numpy as np
import pytest
from scipy import integrate, stats

from dpreport.privacy.additive import ADDITIVE, ON_VALUES
from dpreport.privacy.noise import SimulatedNoise

every = pytest.mark.parametrize("mechanism", ADDITIVE.values(), ids=ADDITIVE)
on_values = pytest.mark.parametrize("mechanism", ON_VALUES.values(), ids=ON_VALUES)


@every
def test_the_sampler_follows_the_law_and_not_one_30_percent_off(mechanism):
    """20,000 draws against the Dvoretzky-Kiefer-Wolfowitz bound: false alarms under 1e-6."""
    draws = mechanism.perturb(np.zeros(20_000), 3, SimulatedNoise(np.random.default_rng(1)))
    points = np.linspace(-12, 12, 49)
    seen = (draws[:, None] <= points).mean(axis=0)
    bound = np.sqrt(np.log(2e6) / (2 * len(draws)))
    assert np.abs(seen - mechanism.at_most(points, 3)).max() < bound
    assert np.abs(seen - mechanism.at_most(points, 3.9)).max() > bound


@every
@pytest.mark.parametrize("scale", [0.2, 1, 40])
def test_the_quantile_inverts_the_cdf(mechanism, scale):
    chances = np.linspace(0.001, 0.999, 200)
    x = mechanism.quantile(chances, scale)
    assert (mechanism.below(x, scale) <= chances + 1e-9).all()
    assert (mechanism.at_most(x, scale) >= chances - 1e-9).all()


@every
@pytest.mark.parametrize("epsilon", [0.01, 1, 8])
def test_the_guarantee_is_what_the_law_gives(mechanism, epsilon):
    """δ is the mass by which one neighbour's outputs exceed e^ε times the other's."""
    delta = 1e-6 if mechanism.uses_delta else 0
    scale = mechanism.scale(epsilon=epsilon, sensitivity=2, delta=delta)
    assert mechanism.guarantee(scale=scale, sensitivity=2, delta=delta) == pytest.approx(epsilon)
    cuts = np.linspace(-10 * scale - 2, 2, 200_001)
    here, there = (mechanism.below(cuts - x, scale) for x in (0, 2))
    assert (here - np.exp(epsilon) * there).max() <= delta + 1e-12
    assert (here - np.exp(0.95 * epsilon) * there).max() > delta + 1e-12


def test_gaussian_delta_agrees_with_integration():
    sigma = ADDITIVE["gaussian"].scale(epsilon=0.5, sensitivity=1, delta=1e-3)

    def excess(x):
        return max(stats.norm.pdf(x, 0, sigma) - np.exp(0.5) * stats.norm.pdf(x, 1, sigma), 0)

    assert integrate.quad(excess, -60, 0, limit=200)[0] == pytest.approx(1e-3, rel=1e-4)


@pytest.mark.parametrize(("sensitivity", "guaranteed"), [(0.1, 10), (50.1, 0.01996)])
def test_a_false_sensitivity_changes_the_guarantee(sensitivity, guaranteed):
    laplace = ADDITIVE["laplace"]
    scale = laplace.scale(epsilon=1, sensitivity=sensitivity)
    assert laplace.guarantee(scale=scale, sensitivity=1) == pytest.approx(guaranteed, rel=1e-3)


@on_values
@pytest.mark.parametrize("clamp", [False, True])
def test_values_stay_within_bounds(mechanism, clamp):
    noise = SimulatedNoise(np.random.default_rng(2))
    noisy = mechanism.perturb_within(np.full(5_000, 9.0), 20, (0, 10), noise, clamp=clamp)
    assert 0 <= noisy.min() < noisy.max() <= 10
    assert ((noisy == 10).mean() > 0.4) == clamp
