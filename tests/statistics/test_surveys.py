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
