"""Weighted statistics on samples from a known population."""

import numpy as np
import pandas as pd
import pytest

from tests.statistics.tables import planned, population, runs, sampled
from tests.statistics.test_advice import advice

REGIONS = list("abcdefghijkl")
ATTRIBUTES = {
    "region": {"categories": REGIONS, "fill": "a"},
    "pay": {"type": "real"},
    "w": {"type": "real"},
}
KINDS = {
    "count": ({}, len),
    "sum": ({"statistic": "sum", "of": "pay"}, lambda x: x.pay.sum()),
    "mean": ({"statistic": "mean", "of": "pay"}, lambda x: x.pay.mean()),
    "share": ({"statistic": "share", "of": {"pay": [60, 1e9]}}, lambda x: (x.pay >= 60).mean()),
}


def weighted(kind, **more):
    return {"by": ["region"], "weighted_by": "w", **KINDS[kind][0], **more}


@pytest.fixture(scope="module")
def everyone():
    return population(REGIONS, 300_000)


@pytest.mark.slow
def test_intervals_hold_the_populations_figures(everyone):
    """40 samples of 12 regions: a standard error of 1 point, and the limits are 3 or more off."""
    made = planned({x: weighted(x) for x in KINDS}, 30, attributes=ATTRIBUTES)
    found = [runs(*made, sampled(everyone, seed), seed=seed)[0] for seed in range(40)]
    for name, (_, figure) in KINDS.items():
        true = np.tile([figure(x) for _, x in everyone.groupby("region")], len(found))
        table = pd.concat(x[name] for x in found)
        assert 0.92 < ((table.low <= true) & (true <= table.high)).mean() < 0.985, name


def test_the_margin_is_that_of_the_squared_weights_times_the_design_effect(everyone):
    sample = sampled(everyone, 0)
    both = {"plain": weighted("count"), "clustered": weighted("count", design_effect=4)}
    (tables,) = runs(*planned(both, 1e4, attributes=ATTRIBUTES), sample)
    errors = np.sqrt((sample.w**2).groupby(sample.region).sum())
    assert tables["plain"].se.tolist() == pytest.approx(errors.tolist(), rel=0.01)
    assert tables["clustered"].se.tolist() == pytest.approx((2 * errors).tolist(), rel=0.01)


def test_the_default_target_widens_the_sampling_margin_by_a_tenth(everyone):
    (found,) = advice(
        {"x": weighted("count")}, sampled(everyone, 0), attributes=ATTRIBUTES
    ).statistics
    assert (found.of_sampling, found.target) == (True, 0.1)
    assert 0.04 < found.margin <= 0.1
    widenings = [x.widening for x in found.previews]
    assert widenings[0] > 0.1 > widenings[-1]


def test_sampling_errors_take_a_tenth_of_the_budget(everyone):
    made, config = planned({"x": weighted("count", bounds={"w": [0, 300]})}, attributes=ATTRIBUTES)
    (found,) = runs(made, config, sampled(everyone, 0))
    assert made.found(found)["pilots_share"] == 0.17  # The range of the weights takes 7%.


def test_a_thinly_sampled_region_has_the_margin_of_its_few_rows(everyone):
    """At this ε the squared weights are all noise, but 150 rows are not."""
    sample = sampled(everyone, 0)
    found = runs(*planned({"x": weighted("count")}, 1.5, attributes=ATTRIBUTES), sample, 30)
    true = np.sqrt((sample.w[sample.region == "l"] ** 2).sum())
    assert np.quantile([x["x"].se.iloc[-1] for x in found], 0.2) > 0.9 * true


def test_a_weighted_means_bounds_allow_for_the_noise_of_the_largest_weight(everyone):
    sample = sampled(everyone, 0)
    both = {"plain": weighted("mean") | {"weighted_by": None}, "weighted": weighted("mean")}
    made, config = planned(both, 4, attributes=ATTRIBUTES)
    found = [made.found(x)["statistics"] for x in runs(made, config, sample, 9)]
    plain, own = (np.median([x[name]["bounds"]["pay"][1] for x in found]) for name in both)
    assert own < plain


def test_a_sampling_margin_that_is_mostly_noise_makes_nothing_reliable():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"who": rng.integers(1500, size=3000), "region": rng.choice(["a", "b"], 3000)}
    )
    frame = frame.assign(pay=rng.lognormal(3, 0.8, 3000).round(2), w=rng.uniform(50, 150, 3000))
    attributes = ATTRIBUTES | {"region": {"categories": ["a", "b"]}}
    made = planned({"x": weighted("sum")}, attributes=attributes, data={"person": "who"})
    found = pd.DataFrame(x["x"].iloc[0] for x in runs(*made, frame, 20))
    true = np.sqrt(((frame.pay * frame.w)[frame.region == "a"] ** 2).sum())
    assert found.se.max() < 5 * true
    assert not found.reliable[found.se > 1.5 * true].any()
