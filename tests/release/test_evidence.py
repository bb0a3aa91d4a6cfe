"""The attack is tested on seeded samplers, sound and broken, then run on the real ones."""

import sys
from dataclasses import replace

import numpy as np
import pytest

from dpreport.config import load_config
from dpreport.data.declared.table import read_declared
from dpreport.errors import InputError, PolicyError
from dpreport.privacy.additive import ADDITIVE
from dpreport.privacy.noise import SimulatedNoise
from dpreport.privacy.randomized_response import RESPONSE
from dpreport.privacy.secure import SecureNoise
from dpreport.products.base import Request
from dpreport.products.catalogue import PRODUCTS
from dpreport.products.synthetic.model.modeller import SELECTIONS
from dpreport.release.evidence import attacks, evidence, lower_bound, measure
from dpreport.studies.clustering.mechanisms import CLUSTERING
from tests.release.project import visits

ATTACKS = {(x.share, x.mechanism): x for x in attacks()}


class TooLittle(SimulatedNoise):
    """As if the sensitivity had been taken for a third of what it is."""

    def geometric(self, values, scale):
        return super().geometric(values, scale / 3)

    def laplace(self, values, scale):
        return super().laplace(values, scale / 3)

    def gaussian(self, values, scale):
        return super().gaussian(values, scale / 3)

    def discrete_gaussian(self, values, scale):
        return SimulatedNoise(self.rng).discrete_gaussian(values, scale / 3)

    def noisy_max(self, scores, scale):
        return super().noisy_max(scores, scale / 3)


class NeverTheClearLoser(SimulatedNoise):
    def noisy_max(self, scores, scale):
        return super().noisy_max(np.where(np.ptp(scores) > scale, 99 * scores, scores), scale)


class KeepsTheOrder(SimulatedNoise):
    def permutation(self, size):
        return np.arange(size)


class VarianceForDeviation(SimulatedNoise):
    def gaussian(self, values, scale):
        return super().gaussian(values, 1 / scale)


class OneSided(SimulatedNoise):
    def geometric(self, values, scale):
        return values + np.abs(super().geometric(0 * values, scale))


class SkipsEmptyCells(SimulatedNoise):
    def geometric(self, values, scale):
        return np.where(values == 0, 0, super().geometric(values, scale))


class OffByOne(SimulatedNoise):
    def integers(self, high, size):
        return super().integers(high - 1, size)


class RedrawsTooSeldom(SimulatedNoise):
    def bernoulli(self, probability, size):
        return super().bernoulli(0.95 * probability, size)


@pytest.mark.parametrize(
    ("broken", "share", "mechanism"),
    [
        (TooLittle, "counts", "geometric"),
        (TooLittle, "counts", "laplace"),
        (TooLittle, "counts", "threshold"),
        (TooLittle, "records", "geometric"),
        (TooLittle, "records", "laplace"),
        (TooLittle, "records", "private-lloyd"),
        (TooLittle, "records", "standard"),
        (TooLittle, "counts", "gaussian"),
        (TooLittle, "statistics", "geometric"),
        (TooLittle, "statistics", "gaussian"),
        (TooLittle, "synthetic", "gaussian"),
        (TooLittle, "synthetic", "selection"),
        (NeverTheClearLoser, "synthetic", "selection"),
        (KeepsTheOrder, "records", "shuffle"),
        (VarianceForDeviation, "counts", "gaussian"),
        (OneSided, "counts", "geometric"),
        (SkipsEmptyCells, "counts", "geometric"),
        (OffByOne, "records", "k-ary"),
        (RedrawsTooSeldom, "records", "k-ary"),
    ],
)
def test_a_broken_sampler_is_caught_and_the_sound_one_is_not(broken, share, mechanism):
    attack = ATTACKS[share, mechanism]
    assert measure(attack, broken(np.random.default_rng(1))).lower_bound > 1
    assert measure(attack, SimulatedNoise(np.random.default_rng(1))).lower_bound <= 1


def test_the_bound_holds_as_often_as_its_confidence_says():
    """At 80% confidence, 300 seeded attacks on a true ε of 1 may overshoot 60 times at most."""
    attack, noise = ATTACKS["counts", "geometric"], SimulatedNoise(np.random.default_rng(2))
    bounds = np.array([measure(attack, noise, confidence=0.8).lower_bound for _ in range(300)])
    assert (bounds > 1).sum() <= 60
    assert np.median(bounds) > 0.85


def test_delta_is_not_counted_as_a_leak():
    rng = np.random.default_rng(3)
    one, other = np.zeros(9000), (rng.random(9000) < 0.05).astype(float)
    assert lower_bound(one, other) > 3
    assert lower_bound(one, other, delta=0.05) == 0


def test_sensitivity_1_on_age_leaks_far_more_than_its_epsilon():
    """Ages 17 and 90 at "ε = 0.1", which is really 7.3. False alarms: under 1 in 10⁹."""
    mechanism = ADDITIVE["geometric"]
    scale = mechanism.scale(epsilon=0.1, sensitivity=1)
    young, old = (
        mechanism.perturb_within(np.full(3000, age), scale, (17, 90), SecureNoise(), clamp=False)
        for age in (17.0, 90.0)
    )
    assert 2 < lower_bound(young, old, confidence=1 - 1e-9) <= 7.3


@pytest.mark.slow
def test_real_samplers_keep_their_promise_and_those_with_none_are_caught():
    """Each attack has a false-alarm rate of 1 in 10⁹."""
    for attack in ATTACKS.values():
        found = measure(attack, SecureNoise(), confidence=1 - 1e-9)
        if found.guaranteed_epsilon is None:
            assert found.lower_bound > 1
        else:
            assert found.lower_bound <= found.guaranteed_epsilon


class Watched:
    """Notes each sampler that is drawn from and, where it is handed data, the code that does so."""

    def __init__(self):
        self.noise, self.draws = SimulatedNoise(np.random.default_rng(0)), set()

    def __getattr__(self, name):
        def draw(first, *more):
            caller = sys._getframe(1).f_code.co_qualname
            self.draws.add((name, caller if isinstance(first, np.ndarray) else None))
            return getattr(self.noise, name)(first, *more)

        return draw


def attacked(chosen):
    noise = Watched()
    for attack in chosen:
        attack.outputs(1, 5, noise)
    return noise.draws


def test_every_secure_sampler_is_attacked():
    promised = (x for x in ATTACKS.values() if x.guaranteed)
    offered = {x for x in vars(SecureNoise) if not x.startswith("_")}
    assert {name for name, _ in attacked(promised)} == offered


@pytest.mark.parametrize("share", PRODUCTS)
def test_every_draw_that_a_way_makes_on_the_data_is_attacked_through_the_same_code(share):
    """Each way is asked for every mechanism that there is a name for, and runs those it takes."""
    number = {"type": "integer", "bounds": [0, 100], "bins": 2, "fill": 0}
    config = load_config(
        {
            "attributes": dict.fromkeys(["age", "a", "b"], number),
            "statistics": {"ages": {"by": ["age"]}},
            "policy": {"protects": "values", "delta": 1e-6},
        }
    )
    noise, table = Watched(), visits(200).assign(a=lambda x: x.age, b=lambda x: x.age)
    with read_declared(config, table) as cells:
        for name in {*ADDITIVE, *RESPONSE, *CLUSTERING, *SELECTIONS}:
            clusters = {"clusters": 2} if name in CLUSTERING and CLUSTERING[name].clusters else {}
            request = Request(config, epsilon=1, options={"mechanism": name, **clusters})
            try:
                plan = PRODUCTS[share].plan(request)
            except InputError:
                continue
            if plan.cost.epsilon is not None:
                plan.execute(cells, noise)
    on_data = {x for x in noise.draws if x[1]}
    assert on_data
    assert on_data <= attacked(x for x in ATTACKS.values() if x.share == share and x.guaranteed)


def test_a_successful_attack_stops_the_release(monkeypatch):
    monkeypatch.setattr(
        "dpreport.release.evidence.SecureNoise", lambda: TooLittle(np.random.default_rng(4))
    )
    with pytest.raises(PolicyError, match="geometric sampler measured"):
        evidence.__wrapped__()


def test_more_samples_bring_the_bound_close_to_the_truth():
    attack = replace(ATTACKS["records", "laplace"], samples=300_000)
    assert 0.85 < measure(attack, SimulatedNoise(np.random.default_rng(5))).lower_bound <= 1
