"""Errors that no noise causes: rounding, selection, and people whom no pilot can see."""

import datetime

import numpy as np
import pandas as pd
import pytest

import dpreport
from dpreport import limits
from dpreport.data.declared.table import read_declared
from dpreport.errors import InputError
from dpreport.products.statistics.figures import Figures
from dpreport.products.statistics.whole import whole_counts
from dpreport.schema.table import Answers
from tests.statistics.tables import planned, runs


@pytest.fixture(scope="module")
def sales():
    rng, rows = np.random.default_rng(0), 20_000
    return pd.DataFrame(
        {
            "who": rng.integers(rows // 2, size=rows),
            "price": rng.choice([2.5, 4, 12, 14], rows),
            "w": rng.uniform(50, 150, rows).round(1),
        }
    )


@pytest.mark.parametrize(
    ("most", "weight", "written"),
    [
        (1e9, None, False),
        (1e12, None, False),
        (1e7, "w", False),
        (1e9, None, True),
        (1e7, "w", True),
    ],
)
def test_bounds_far_too_wide_do_not_round_a_sum_away(sales, most, weight, written):
    attributes = {"price": {"type": "real", "bounds": [0, most]}, "w": {"type": "real"}}
    statistic = {"statistic": "sum", "of": "price", "weighted_by": weight}
    statistic["bounds"] = {"price": [0, most]} if written else {}
    made = planned({"x": statistic}, 3, attributes=attributes, data={"person": "who"})
    found = pd.concat(x["x"] for x in runs(*made, sales, 10))
    true = (sales.price * (sales.w if weight else 1)).sum()
    assert ((found.low <= true) & (true <= found.high)).sum() >= 8
    assert (abs(found.estimate / true - 1)[found.reliable] < 0.01).all()
    assert found.reliable.all() != written


@pytest.mark.parametrize("mechanism", ["geometric", "gaussian"])
def test_the_top_of_many_equal_groups_is_covered(mechanism):
    """300 figures: a standard error of 1.3 points at 95%. Plain intervals hold under a third."""
    labels = [f"S{i}" for i in range(400)]
    frame = pd.DataFrame({"shop": np.repeat(labels, 100)})
    statistics, attributes = {"x": {"by": ["shop"], "top": 10}}, {"shop": {"categories": labels}}
    made = planned(statistics, 0.2, {"mechanism": mechanism}, attributes=attributes)
    found = pd.concat(x["x"].head(10) for x in runs(*made, frame, 30))
    assert ((found.low <= 100) & (found.high >= 100)).mean() > 0.89


def test_a_clear_top_keeps_its_plain_margins():
    frame = pd.DataFrame({"shop": np.repeat([*"abcd"], [900, 600, 20, 20])})
    attributes = {"shop": {"categories": [*"abcd"]}}
    top, every = (
        runs(*planned({"x": {"by": ["shop"], "top": x}}, attributes=attributes), frame)[0]["x"]
        for x in (2, None)
    )
    assert top.se[:2].tolist() == every.se[:2].tolist()


def test_no_attributes_page_is_made_from_part_of_a_cross(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame({"x": np.repeat([*"aabb"], 500), "y": np.repeat([*"cdcd"], 500)})
    attributes = {"x": {"type": "category"}, "y": {"type": "category"}}
    statistics = {"top": {"by": ["x", "y"], "top": 3}, "plain": {"by": ["y"]}}
    config = {"data": {"person": False}, "attributes": attributes, "statistics": statistics}
    snapshot = dpreport.publish(frame, config=config, release="v1", out=None).report.snapshot
    assert [x.attribute for x in snapshot.attributes] == ["y"]


@pytest.mark.parametrize("ward", [{"categories": ["General", "Dialysis"]}, {"type": "category"}])
def test_counts_are_refused_where_a_few_people_hold_much_of_one(ward, tmp_path, monkeypatch):
    """Those people hold 1% of all rows, and a fifth of the rows for dialysis."""
    monkeypatch.chdir(tmp_path)
    usual = pd.DataFrame({"who": range(20_000), "ward": ["General"] * 19_200 + ["Dialysis"] * 800})
    heavy = pd.DataFrame({"who": np.repeat([-1, -2], 100), "ward": "Dialysis"})
    config = {"data": {"person": "who"}, "attributes": {"ward": ward}}
    asked = {"config": config, "release": "v1", "share": "counts", "epsilon": 1, "dry_run": True}
    assert dpreport.export(usual, **asked).epsilon == pytest.approx(1)
    with pytest.raises(InputError, match=r"Dialysis would be about 80\d, .* has 1,000"):
        dpreport.export(pd.concat([usual, heavy]), **asked)


def test_noise_far_below_zero_does_not_narrow_an_empty_groups_interval():
    frame, labels = pd.DataFrame({"shop": ["S0"] * 500}), [f"S{i}" for i in range(200)]
    attributes = {"shop": {"categories": labels}}
    made = planned({"x": {"by": ["shop"]}}, 0.1, {"whole": True}, attributes=attributes)
    (found,) = runs(*made, frame)
    assert found["x"].high.min() == 29  # Laplace noise of scale 10 passes 29.96 one time in twenty.


@pytest.fixture(scope="module")
def delays():
    """Most are a few minutes early. The late ones are spread thinly, from 1 minute to 500."""
    rng = np.random.default_rng(0)
    late = np.exp(rng.uniform(0, 6.2, 1700)).round()
    return pd.DataFrame({"delay": np.append(late, rng.integers(-7, 0, 2300)).astype(int)})


def mean_delay(epsilon):
    statistics = {"x": {"statistic": "mean", "of": "delay"}}
    return planned(statistics, epsilon, attributes={"delay": {"type": "integer"}})


@pytest.mark.parametrize("sign", [1, -1])
def test_values_that_are_spread_thinly_on_one_side_of_zero_are_seen(delays, sign):
    """100 runs: a standard error of 2 points. No one bin of late values stands clear of noise."""
    found = pd.concat(x["x"] for x in runs(*mean_delay(0.5), delays * sign, 100))
    true = sign * delays.delay.mean()
    assert ((found.low <= true) & (true <= found.high)).mean() > 0.88


@pytest.mark.parametrize("epsilon", [0.2, 0.25, 0.3, 0.35, 0.4])
def test_no_epsilon_passes_the_check_and_then_often_misses_those_values(delays, epsilon):
    made, config = mean_delay(epsilon)
    found, true = pd.concat(x["x"] for x in runs(made, config, delays, 60)), delays.delay.mean()
    missed = ((found.low > true) | (true > found.high)).mean() > 0.15
    with read_declared(config, delays) as table:
        try:
            made.check(Answers(table))
        except InputError:
            assert epsilon < 0.4
        else:
            assert not missed


def test_the_check_of_counts_has_no_limit_on_a_columns_spellings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(limits, "SPELLINGS", 10)
    seen = pd.date_range("2024-01-01", periods=6000, freq="h").strftime("%d/%m/%Y %H:%M")
    frame = pd.DataFrame({"who": (np.arange(6000) // 2).clip(max=2998), "seen": seen})
    days = [datetime.date(2024, 1, 1), datetime.date(2024, 12, 31)]
    attributes = {"seen": {"type": "date", "date_format": "%d/%m/%Y %H:%M", "bounds": days}}
    config = {"data": {"person": "who", "max_rows_per_person": 2}, "attributes": attributes}
    asked = {"config": config, "release": "v1", "share": "counts", "epsilon": 1, "dry_run": True}
    assert dpreport.export(frame, **asked).epsilon == pytest.approx(1)


def test_a_short_tables_empty_cells_do_not_wipe_out_one_that_is_clear_of_zero():
    (statistic,) = planned({"x": {"by": ["ward"]}})[0].split.statistics
    noisy = np.array([5000, 170, -120, -90.0])
    (found,) = whole_counts([statistic], [Figures(noisy, noisy - 140, noisy + 140)]).values()
    assert found.tolist() == [5000, 170, 0, 0]
