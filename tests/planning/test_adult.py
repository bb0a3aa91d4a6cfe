"""The advice on the shipped example, against fresh runs."""

import numpy as np
import pytest

from dpreport import build
from dpreport.config import load_config
from dpreport.config.policy import Policy
from tests.planning.plain import misplaced_runs
from tests.support import ADULT

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def report():
    """Counts and records, under a limit a little below what their targets need."""
    config = load_config(ADULT)
    kept = {x: config.experiments[x] for x in ("counts", "values", "response")}
    policy = Policy(plan=["counts", "records"], total_epsilon=18)
    return build(config.replace(policy=policy, statistics={}, experiments=kept), out=None)


def counts_of(report, name):
    return next(x.cell_counts for x in report.histograms if x.name == name)


def test_each_recommendation_is_enough_and_a_fifth_less_is_not(report):
    """2,000 runs give each rate to ±0.5%, so either limit is over five deviations away."""
    assert len(report.recommendations) == 28
    for row in report.recommendations:
        assert row.mechanism == {"counts": "geometric", "records": "k-ary"}[row.share]
        counts, target = counts_of(report, row.attribute), row.targets["misplaced"]
        met, met_with_less = (
            np.mean(misplaced_runs(counts, row.share, factor * row.guaranteed_epsilon) <= target)
            for factor in (1, 0.8)
        )
        assert met >= 0.92, row.attribute
        assert met_with_less < 0.95, row.attribute


def test_every_attribute_is_ok_yet_the_total_is_large(report):
    assert {(row.verdict, row.guarantee) for row in report.recommendations} == {("ok", "formal")}
    total = report.judgement.proposed
    assert total.local > 5 * report.policy.max_epsilon
    assert total.epsilon == pytest.approx(total.local + 2 * total.central)


def test_the_cautions(report):
    records = {row.attribute: row for row in report.recommendations if row.share == "records"}
    assert records["race"].wrong_rows == pytest.approx(0.72, abs=0.05)
    assert "commonest group" in records["capital-gain"].cautions[0]
    assert not records["age"].cautions
    countries = records["native-country"].small_groups
    assert countries.groups >= 40
    assert countries.of_groups == 42


def test_the_best_split_of_counts_at_least_halves_the_worst_error(report):
    worst = {}
    for split in ("equal", "best"):
        parts = [x for x in report.budget.allocations if x.split == split]
        cost = sum(x.epsilon * (2 if x.share == "counts" else 1) for x in parts)
        assert 0.98 * report.budget.available < cost <= report.budget.available + 1e-9
        counts = sum(x.epsilon for x in parts if x.share == "counts")
        assert counts <= report.judgement.proposed.central + 1e-9
        worst[split] = max(
            np.quantile(misplaced_runs(counts_of(report, x.attribute), "counts", x.epsilon), 0.95)
            for x in parts
            if x.share == "counts"
        )
    assert worst["best"] <= worst["equal"] / 2
