"""A default or unreachable target leaves the other tables their part of the budget."""

import numpy as np
import pandas as pd
import pytest

from tests.statistics.tables import KINDS, people, planned, runs
from tests.statistics.test_advice import advice

WARDS, CODES = list("abcde"), [f"c{i}" for i in range(3000)]
ATTRIBUTES = {
    "ward": {"categories": WARDS, "fill": "a"},
    "code": {"categories": CODES, "fill": "c0"},
}


def wards(rows, ward, code):
    """The wards' table from seeded releases at ε = 1, beside one of 3,000 codes."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"ward": rng.choice(WARDS, rows), "code": rng.choice(CODES, rows)})
    both = {"wards": {"by": ["ward"], **ward}, "codes": {"by": ["code"], **code}}
    made, config = planned(both, 1, {"mechanism": "geometric"}, attributes=ATTRIBUTES)
    return made, pd.concat(x["wards"] for x in runs(made, config, frame, 5))


@pytest.mark.parametrize("rows", [5_000, 100_000])
def test_with_no_margins_five_wards_are_not_starved_by_three_thousand_codes(rows):
    _, table = wards(rows, {}, {})
    # Alone they are within ln 20 = 3, so a tenth of the budget gives 30. The target is 1% of one.
    assert (table.high - table.estimate).max() <= min(30, 0.01 * rows / 5)


def test_a_written_margin_is_met_beside_one_that_is_out_of_reach():
    # ±10 takes ε = ln 20 / 10.5 = 0.29, and exact counts take ln 20 / 0.5 = 6.
    made, table = wards(5_000, {"margin": 10}, {"margin": 0.1})
    assert (table.high - table.estimate).max() <= 10
    assert made.details["statistics"]["wards"]["noise_margin"] == pytest.approx(
        (table.high - table.low).max() / 2, abs=1
    )


@pytest.mark.slow
def test_the_advice_leaves_aside_a_margin_that_no_epsilon_meets():
    both = {"count": KINDS["count"], "sum": KINDS["sum"] | {"margin": 1e-9}}
    found = advice(both)
    assert [x.verdict for x in found.statistics] == ["ok", "conflict"]
    assert found.cost.epsilon < 2 * np.log(20) / 10.5


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["sum", "mean"])
def test_a_group_of_zeros_does_not_raise_the_advice(kind):
    frame = people(12_000)
    zeros = frame.assign(pay=np.where(frame.ward == "East", 0, frame.pay))
    both = {"count": {"by": ["ward"], "margin": 6}, "pay": KINDS[kind] | {"margin": "20%"}}
    usual, found = advice(both, frame), advice(both, zeros)
    assert found.verdict == "ok"
    assert found.cost.epsilon <= 1.15 * usual.cost.epsilon
    releases = runs(*planned(both, found.cost.epsilon), zeros, 20)
    assert np.mean([x["count"].reliable.all() for x in releases]) >= 0.8
