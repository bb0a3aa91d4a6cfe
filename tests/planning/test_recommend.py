import math

import numpy as np
import pytest

from tests.planning.plain import geometric_noise, misplaced_runs
from tests.support import advise, category, numeric

COUNTS = [5000, 3000, 1500, 400, 100]
ONLY_COUNTS = {"records": False}


def rows_of(report):
    return {(row.attribute, row.share): row for row in report.recommendations}


def test_the_guarantee_is_the_same_whatever_the_knob_means():
    def row(**settings):
        experiments = {"grid": {"kind": "counts", "epsilon": 1, **settings}}
        return advise(category(COUNTS), experiments=experiments).recommendations[0]

    true, false = row(), row(sensitivity=0.1)
    assert true.epsilon == true.guaranteed_epsilon == false.guaranteed_epsilon
    assert false.epsilon == pytest.approx(false.guaranteed_epsilon / 10)


def test_several_rows_per_person_raise_what_is_needed():
    one = rows_of(advise(category(COUNTS)))
    three = rows_of(advise(category(COUNTS), data={"person": "id", "max_rows_per_person": 3}))
    for key, row in three.items():
        # Counts pay for their pilot too.
        times = 3 / 0.9 if row.share == "counts" else 3
        assert row.guaranteed_epsilon == pytest.approx(
            times * one[key].guaranteed_epsilon, rel=0.12
        )
    records = three["colour", "records"]
    assert records.epsilon == pytest.approx(records.guaranteed_epsilon / 3)


def test_noise_on_values_is_recommended_at_an_epsilon_that_works():
    """2,000 runs with noise on each row give each rate to ±0.5%."""
    rng = np.random.default_rng(5)
    x = rng.binomial(40, 0.4, 900)
    attribute = numeric(x, (0, 40), bins=4)
    experiments = {"v": {"kind": "values", "out_of_range": "clamp", "epsilon": 1}}
    (row,) = advise(attribute, experiments=experiments).recommendations

    def met(epsilon):
        noisy = np.clip(x + geometric_noise(rng, 40 / epsilon, (2000, len(x))), 0, 39) // 10
        counts = (noisy[..., None] == np.arange(4)).sum(axis=1)
        return np.mean(np.abs(counts - attribute.counts).sum(axis=1) / 2 / len(x) <= 0.05)

    assert (row.mechanism, row.verdict) == ("geometric", "conflict")
    assert met(row.guaranteed_epsilon) >= 0.92
    assert met(0.8 * row.guaranteed_epsilon) < 0.95


def test_very_many_cells_get_an_epsilon_that_works():
    counts = np.random.default_rng(6).poisson(30, 8000)
    (row,) = advise(category(counts), policy=ONLY_COUNTS).recommendations
    assert np.mean(misplaced_runs(counts, "counts", row.guaranteed_epsilon, 300) <= 0.01) >= 0.92
    assert np.mean(misplaced_runs(counts, "counts", 0.8 * row.epsilon, 300) <= 0.01) < 0.95


@pytest.mark.parametrize("mechanism", ["two-coin", "two-coin-text", "unary", "rappor"])
def test_no_guarantee_or_no_rows_means_no_recommendation(mechanism):
    experiments = {"r": {"kind": "response", "mechanisms": [mechanism], "epsilon": 1}}
    (row,) = advise(category(COUNTS), experiments=experiments).recommendations
    assert (row.verdict, row.guaranteed_epsilon, row.mechanism) == ("not-computable", None, None)


def test_a_stricter_target_or_a_second_one_needs_more():
    def needed(**policy):
        return advise(category(COUNTS), policy=ONLY_COUNTS | policy).recommendations[0].epsilon

    base = needed()
    assert needed(confidence=0.99) > base
    assert needed(counts={"misplaced": 0.01, "mape": 1}) > base


def test_an_attribute_may_set_its_own_ceiling_and_targets():
    attributes = {"COLOUR": {"max_epsilon": 0.001, "records": False}}
    (row,) = advise(category(COUNTS), attributes=attributes).recommendations
    assert (row.share, row.verdict, row.ceiling) == ("counts", "conflict", 0.001)


@pytest.mark.parametrize(("counts", "words"), [([9], "same cell"), ([0, 0], "No row")])
def test_nothing_to_measure_is_not_computable(counts, words):
    for row in advise(category(counts)).recommendations:
        assert row.verdict == "not-computable"
        assert words in row.reason


def test_undeclared_counts_pay_for_finding_and_undeclared_records_are_conditional():
    report, declared = advise(category(COUNTS, declared=False)), advise(category(COUNTS))
    (counts, records), cheaper = report.recommendations, declared.recommendations[0]
    assert (counts.guarantee, counts.condition) == ("formal", None)
    assert counts.guaranteed_epsilon > 1.8 * cheaper.guaranteed_epsilon
    saving = counts.saving.facts["declared"]
    assert saving == pytest.approx(cheaper.guaranteed_epsilon, rel=0.1)
    cost = next(x.cost for x in report.proposals if x.share == "counts")
    assert (cost.kind, cost.delta) == ("approximate", pytest.approx(1e-7))
    assert records.guarantee == "conditional"
    assert "Declare its categories" in records.condition


def test_a_target_that_no_epsilon_meets_is_a_conflict():
    on_edges = numeric([0, 10, 10, 10, 30] * 40, (0, 40), bins=4)
    experiments = {"v": {"kind": "values", "mechanisms": ["laplace"], "epsilon": 1}}
    (row,) = advise(on_edges, experiments=experiments).recommendations
    assert (row.verdict, row.guaranteed_epsilon) == ("conflict", None)
    assert "No ε up to" in row.reason


def test_the_hybrid_rule_is_judged_by_the_guarantee():
    ages = numeric(np.random.default_rng(7).integers(20, 60, 2000), (17, 90))
    experiment = {"kind": "values", "epsilon": [0.1, 0.5, 1], "sensitivity": 1}
    policy = {"rule": "hybrid-nmi", "privacy_weight": 0.77}
    (row,) = advise(ages, experiments={"v": experiment}, policy=policy).recommendations
    assert (row.rule, row.epsilon, row.guaranteed_epsilon) == ("hybrid-nmi", 0.1, 7.3)
    assert row.verdict == "conflict"
    assert "end of the grid" in row.cautions[0]


def test_who_pays_follows_the_noise():
    (row,) = advise(category(COUNTS), policy=ONLY_COUNTS).recommendations
    assert row.small_groups.size == pytest.approx(math.log(20) / row.epsilon / 0.15, rel=0.1)
    small = [count for count in COUNTS if count < row.small_groups.size]
    assert (row.small_groups.groups, row.small_groups.rows) == (len(small), sum(small))
    assert small


def test_noise_that_merely_looks_like_an_even_column_is_not_recommended():
    even = numeric(np.arange(20_000) % 100, (0, 99), bins=5)
    row = rows_of(advise(even))["size", "records"]
    assert (row.mechanism, row.guaranteed_epsilon > 0.1) == ("k-ary", True)
    (alone,) = advise(even, experiments={"x": {"kind": "values", "epsilon": 1}}).recommendations
    assert (alone.guaranteed_epsilon, "says little" in alone.cautions[0]) == (1e-6, True)
