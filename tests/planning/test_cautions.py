"""What a verdict must not claim."""

import numpy as np
import pandas as pd
import pytest

import dpreport
from tests.support import advise, numeric

COUNTS = {"counts": {"kind": "counts", "epsilon": 1, "trials": 2}}
EDGES = list(range(0, 1_000_001, 100_000))
PAY = np.random.default_rng(1).lognormal(10.7, 0.9, 3000).round().clip(0, 1e6)


def grade(rows, bins):
    (row,) = advise(numeric(rows, (0, 1e6), bins=bins), experiments=COUNTS).recommendations
    return row.grade


def test_one_bin_that_hides_most_values_is_too_coarse(tmp_path):
    config = {"attributes": {"pay": {"type": "integer", "bins": EDGES}}, "experiments": COUNTS}
    dpreport.build(pd.DataFrame({"pay": PAY}), config=config, out=tmp_path)
    page = next((tmp_path / "draft/attributes").glob("pay*.html")).read_text("utf-8")
    assert f"holds {np.mean(PAY < 100_000):.0%} of the values" in page
    assert "Too coarse" in page
    assert "Within ceiling" not in page


def test_bins_that_follow_the_values_and_a_spike_are_not():
    assert grade(PAY, [0, 20_000, 50_000, 100_000, 1e6]) == "ok"
    assert grade(np.where(np.arange(3000) % 10, 0, PAY), EDGES) == "ok"


@pytest.mark.slow
def test_no_remedy_hides_most_values_in_one_bin():
    pay = PAY
    experiments = {"response": {"kind": "response", "epsilon": 1, "trials": 2}}
    (row,) = advise(numeric(pay, (0, 1e6), bins=100), experiments=experiments).recommendations
    assert row.verdict == "conflict"
    assert [x.kind for x in row.remedies] == ["rows", "counts"]


@pytest.mark.slow
def test_a_hybrids_choice_is_not_passed_off_as_what_the_target_needs(tmp_path):
    frame = pd.DataFrame({"age": np.random.default_rng(7).binomial(80, 0.4, 300)})
    experiments = {"v": {"kind": "values", "epsilon": [1, 2, 5], "trials": 3}}
    (target,) = dpreport.build(frame, config={"experiments": experiments}, out=None).recommendations
    config = {"experiments": experiments, "policy": {"rule": "hybrid-pg", "privacy_weight": 0.01}}
    dpreport.build(frame, config=config, out=tmp_path)
    page = next((tmp_path / "draft/attributes").glob("age*.html")).read_text("utf-8")
    assert "the target needs" not in page
    assert "chose ε = 5, which is only where its grid ends" in page
    assert f"target alone would take ε = {target.guaranteed_epsilon:g}." in page
