"""The accountant against two that others wrote: Google's dp-accounting and OpenDP."""

import json
import math
from bisect import bisect_left
from pathlib import Path

import numpy as np
import pytest
from opendp import combinators
from scipy.stats import norm

from dpreport.privacy.accountant import Accountant
from dpreport.privacy.additive import Gaussian
from dpreport.privacy.loss import PrivacyLoss, delta_of, epsilon_of, rho_of, together
from dpreport.privacy.secure import _gaussian
from dpreport.wording import advantage, certainty

REFERENCE = Path(__file__).with_name("dp-accounting.jsonl")
MIXES = [json.loads(x) for x in REFERENCE.read_text().splitlines()]


def costs_of(mix):
    return [
        PrivacyLoss.concentrated(1 / (2 * scale**2), 1e-6)
        if "gaussian" in kind
        else PrivacyLoss.pure(1 / scale)
        for kind, scale, runs in mix["parts"]
        for _ in range(runs)
    ]


def ours(mix):
    total = Accountant(protects=mix["protects"], delta=mix["delta"]).total(costs_of(mix))
    assert total.delta <= mix["delta"]
    return total


def test_our_epsilon_is_never_below_the_exact_one():
    assert len(MIXES) == 300
    for mix in MIXES:
        total = ours(mix)
        # A plain sum of pure ε is all but exact, so it can lie between the two roundings.
        assert total.epsilon >= mix["high" if total.delta else "low"], mix


def test_nor_is_it_with_no_delta_in_the_policy_and_the_parts_in_one_export():
    """Each Gaussian is priced as an export prices it: by its exact ε at the mix's δ."""
    gaussian, tried = Gaussian(), 0
    for mix in (x for x in MIXES if all(kind != "discrete-gaussian" for kind, *_ in x["parts"])):
        delta = mix["delta"]
        parts = [
            gaussian.cost(
                epsilon=gaussian.guarantee(scale=scale, sensitivity=1, delta=delta), delta=delta
            )
            if kind == "gaussian"
            else PrivacyLoss.pure(1 / scale)
            for kind, scale, runs in mix["parts"]
            for _ in range(runs)
        ]
        total = Accountant(protects=mix["protects"]).total([together(parts)])
        # The reference knows the exact ε at the mix's own δ alone.
        if total.delta <= delta:
            tried += 1
            assert total.epsilon >= mix["low"], mix
    assert tried > 80


def test_two_gaussians_that_share_a_delta_can_cost_more_than_their_sum():
    """Together they are one Gaussian, whose δ at each ε is known (Balle and Wang 2018)."""
    part = Gaussian().cost(epsilon=0.01, delta=0.01)
    both, shift = together([part, part]), math.sqrt(4 * part.rho)

    def exact(epsilon):
        high, low = (norm.cdf(sign * shift / 2 - epsilon / shift) for sign in (1, -1))
        return high - math.exp(epsilon) * low

    assert exact(0.02) > both.delta >= exact(both.epsilon)


def test_one_more_pure_cost_never_adds_more_than_its_epsilon():
    accountant, small = Accountant(protects="presence", delta=1e-6), [PrivacyLoss.pure(0.01)] * 100
    before = accountant.total(small).epsilon
    assert before < 0.5
    assert accountant.total([*small, PrivacyLoss.pure(3)]).epsilon <= before + 3 + 1e-9


def test_the_most_that_fits_allows_for_the_delta_that_is_spent():
    accountant, spent = (
        Accountant(protects="presence", delta=1e-6),
        [PrivacyLoss(epsilon=1, delta=9e-7)],
    )
    most = accountant.most(lambda x: PrivacyLoss.within(x, 1e-6), 2, spent)
    assert most < 1.9
    assert 2.9999 < accountant.total([*spent, PrivacyLoss.within(most, 1e-6)]).epsilon <= 3


@pytest.mark.parametrize(
    "accountant", [Accountant(protects="presence"), Accountant(delta=1e-6), Accountant(limit=9)]
)
@pytest.mark.parametrize("neighbours", ["presence", "values"])
def test_a_policy_that_asks_for_any_promise_is_broken_by_none(accountant, neighbours):
    assert "total" in accountant.broken(accountant.total([PrivacyLoss.pure(None, neighbours)]))
    assert not Accountant().broken(Accountant().total([PrivacyLoss.pure(None, neighbours)]))


def test_for_gaussian_mixes_it_is_within_12_per_cent():
    """But for a lone discrete Gaussian narrower than its own step, which ρ describes loosely."""
    gaussian = [
        x
        for x in MIXES
        if all("gaussian" in kind for kind, *_ in x["parts"])
        and x["delta"] == 1e-6
        and 0.5 <= x["low"] <= 8
    ]
    assert len(gaussian) > 100
    further = [x["parts"] for x in gaussian if ours(x).epsilon > 1.12 * x["low"]]
    assert further == [[["discrete-gaussian", 0.759, 1]]]


@pytest.mark.parametrize("sigma", [0.05, 0.7, 4.53, 90, 3000])
@pytest.mark.parametrize("delta", [1e-4, 1e-6, 1e-12])
def test_rho_converts_as_it_does_in_opendp(sigma, delta):
    theirs = combinators.make_zCDP_to_approxDP(_gaussian(sigma)).map(1.0)
    rho, epsilon = 1 / (2 * sigma**2), theirs.epsilon(delta)
    assert epsilon_of(rho, delta) == pytest.approx(epsilon, rel=1e-6)
    assert delta_of(rho, epsilon) == pytest.approx(theirs.delta(epsilon), rel=1e-6)
    assert rho_of(epsilon, delta) == pytest.approx(rho, rel=1e-6)


@pytest.mark.parametrize("epsilon", [1e-6, 1e-3, 0.3, 1, 10, 1e4])
@pytest.mark.parametrize("delta", [1e-3, 1e-6, 1e-30])
def test_a_budget_in_rho_never_converts_back_to_more(epsilon, delta):
    rho = PrivacyLoss.within(epsilon, delta).rho
    assert 0.9999 * epsilon < epsilon_of(rho, delta) <= epsilon * (1 + 1e-7)
    assert delta_of(rho, epsilon) <= delta * (1 + 1e-7)


def test_without_a_delta_in_the_policy_epsilon_and_delta_are_added_up():
    costs = [
        PrivacyLoss(epsilon=1, delta=1e-6),
        PrivacyLoss.pure(0.25),
        PrivacyLoss.pure(0.5, "values"),
    ]
    total = Accountant().total(costs)
    assert (total.epsilon, total.central, total.local) == (3, 1.25, 0.5)
    assert total.delta == pytest.approx((1 + math.e) * 1e-6)
    presence = Accountant(protects="presence").total([*costs[:2], PrivacyLoss.within(1, 1e-6)])
    assert (presence.epsilon, presence.delta) == (2.25, 2e-6)


def test_a_change_of_values_costs_four_times_rho():
    assert Accountant(delta=1e-6).total(
        [PrivacyLoss.concentrated(0.02437 / 4, 1e-6)]
    ).epsilon == pytest.approx(1, rel=1e-3)


def test_a_delta_that_is_spent_is_not_there_for_gaussian_noise_too():
    accountant = Accountant(protects="presence", delta=1e-6)
    half = accountant.total([PrivacyLoss(epsilon=1, delta=5e-7), PrivacyLoss.within(1, 1e-6)])
    assert (half.epsilon > 2, half.delta, accountant.broken(half)) == (True, 1e-6, [])
    assert accountant.broken(
        accountant.total([PrivacyLoss(epsilon=1, delta=1e-6), PrivacyLoss.within(1, 1e-6)])
    ) == ["delta"]


def test_nothing_bounds_a_release_with_no_guarantee_or_one_that_shows_presence():
    assert Accountant().total([PrivacyLoss.pure(None), PrivacyLoss.pure(1)]).epsilon == math.inf
    assert (
        Accountant(protects="presence").total([PrivacyLoss.pure(1, "values")]).epsilon == math.inf
    )
    assert together([PrivacyLoss.pure(None), PrivacyLoss.pure(1)]).epsilon is None


@pytest.mark.parametrize(
    "accountant", [Accountant(), Accountant(delta=1e-6), Accountant(protects="presence")]
)
@pytest.mark.parametrize("price", [PrivacyLoss.pure, lambda x: PrivacyLoss.within(x, 1e-6)])
def test_the_most_that_fits_a_total_uses_all_of_it(accountant, price):
    assert 1.9999 < accountant.total([price(accountant.most(price, 2))]).epsilon <= 2


DEFAULT = Accountant(protects="presence", delta=1e-6, limit=3)


def admitted(accountant, costs):
    return not any(accountant.broken(accountant.after(costs[:i], [x])) for i, x in enumerate(costs))


@pytest.mark.slow
def test_what_the_filter_admits_is_within_the_limit_exactly():
    """Each mix, in both orders, is refused under a limit just below its exact ε."""
    roomy = 0
    for mix in MIXES:
        accountant, costs = Accountant(protects=mix["protects"], delta=mix["delta"]), costs_of(mix)
        for order in (costs, costs[::-1]):
            assert not admitted(accountant.replace(limit=0.999 * mix["low"]), order), mix
        if all(x.kind == "concentrated" for x in costs) and 0.5 <= mix["low"] <= 8:
            roomy += admitted(accountant.replace(limit=1.13 * mix["high"]), costs)
    assert roomy > 140


def best_attack(allows):
    """The exact δ at ε = 3 of a steward who chooses each spend by the privacy loss so far.

    They make up to 24 equal Gaussian spends, and may stop at any point and spend all that
    `allows` leaves on randomized response. The loss is on a grid, worked backwards.
    """
    step, loss = PrivacyLoss.concentrated(rho_of(2.9, 1e-6) / 24, 1e-6), np.linspace(-8, 8, 3201)
    law = norm.pdf(loss, step.rho, math.sqrt(2 * step.rho)) * (loss[1] - loss[0])
    best = np.zeros_like(loss)
    for made in range(24, 0, -1):
        sizes = np.arange(0, 3, 0.005)
        refused = bisect_left(
            sizes, True, key=lambda x: not allows([step] * made, PrivacyLoss.pure(x))
        )
        pure = sizes[max(refused - 1, 0)]
        up = 1 / (1 + math.exp(-pure))
        ends = ((up, loss + pure), (1 - up, loss - pure))
        stop = sum(chance * np.maximum(1 - np.exp(3 - x), 0) for chance, x in ends)
        best = np.correlate(np.maximum(best, stop), law, "same")
    return best[len(loss) // 2]


def test_the_limit_holds_against_spends_that_are_chosen_by_the_output():
    """The total alone does not: it is the least of several bounds."""
    assert best_attack(lambda spent, x: DEFAULT.total([*spent, x]).epsilon <= 3) > 1e-6
    assert 1e-7 < best_attack(lambda spent, x: not DEFAULT.broken(DEFAULT.after(spent, [x]))) < 1e-6


@pytest.mark.parametrize("order", ["TGGG", "GGT", "GTGT", "PPG", "PPP", "G" * 7])
def test_ordinary_sequences_fit_the_default_policy(order):
    """Each at ε = 1 or less: a snapshot with a threshold, Gaussian noise, or pure noise."""
    size = 0.5 if order == "GTGT" else 1
    costs = {
        "T": PrivacyLoss(epsilon=size, delta=1e-7),
        "G": PrivacyLoss.within(1, 1e-6),
        "P": PrivacyLoss.pure(1),
    }
    assert admitted(DEFAULT, [costs[x] for x in order])


def test_one_spend_may_take_the_whole_limit():
    for cost in (
        PrivacyLoss.pure(3),
        PrivacyLoss.within(3, 1e-6),
        Gaussian().cost(epsilon=3, delta=1e-6),
    ):
        assert DEFAULT.after([], [cost]).epsilon == 3
        assert not admitted(DEFAULT, [cost, PrivacyLoss.pure(0.3)])


def test_odds():
    assert [round(certainty(x), 2) for x in (0, 1, 2, 1e4)] == [0.5, 0.73, 0.88, 1]
    assert advantage(1, 0.01) == pytest.approx((math.e - 1 + 0.02) / (math.e + 1))
