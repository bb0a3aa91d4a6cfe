"""Figures against pandas, and their intervals against how often they hold the truth."""

import numpy as np
import pytest

from dpreport.errors import InputError
from tests.statistics.tables import KINDS, WARDS, by_pandas, people, planned, runs

FRAME = people()
EXACT = 1e4


@pytest.mark.parametrize("name", KINDS)
def test_with_next_to_no_noise_the_figures_are_those_of_pandas(name):
    table = runs(*planned({name: KINDS[name]}, EXACT), FRAME)[0][name]
    true = by_pandas(name, FRAME)
    assert list(table.columns) == [*KINDS[name]["by"], "estimate", "low", "high", "reliable", "se"]
    assert list(table.ward.unique()) == WARDS
    table = table[: len(true)]
    # A quantile is read off bins.
    near = 0.02 if name in ("median", "quantile") else 1e-4
    assert table.estimate.tolist() == pytest.approx(true, rel=near)
    assert table.reliable.all()


def test_an_empty_group_is_blank():
    tables = runs(*planned(KINDS, 3), FRAME)[0]
    for name in ("mean", "share", "median"):
        empty = tables[name].iloc[-1]
        assert empty[["estimate", "low", "high", "se"]].isna().all()
        assert not empty.reliable


@pytest.mark.parametrize(
    ("period", "code"),
    [("year", "Y"), ("quarter", "Q"), ("month", "M"), ("week", "W"), ("day", "D")],
)
def test_dates_are_grouped_by_the_calendar(period, code):
    made = planned({"visits": {"by": ["seen"], "bins": {"seen": period}}}, EXACT)
    periods = FRAME.seen.dt.to_period(code).value_counts().sort_index()
    found = runs(*made, FRAME)[0]["visits"]
    assert found.estimate[found.estimate > 0].tolist() == periods.tolist()


def test_groups_can_be_a_level_of_a_hierarchy(tmp_path):
    path = tmp_path / "wards.csv"
    path.write_text("North;Upper;*\nSouth;Lower;*\nEast;Lower;*\n")
    statistics = {"halves": {"by": ["ward"], "level": {"ward": 1}}}
    made = planned(statistics, EXACT, attributes={"ward": {"hierarchy": str(path)}})
    found, north = runs(*made, FRAME)[0]["halves"], (FRAME.ward == "North").sum()
    assert found.set_index("ward_level_1").estimate.to_dict() == {
        "Upper": north,
        "Lower": len(FRAME) - north,
        "(missing or other)": 0,
    }


def test_the_order_of_rows_changes_no_digit():
    made = planned({"sum": KINDS["sum"], "mean": KINDS["weighted-mean"]})
    first, second = (runs(*made, x)[0] for x in (FRAME, FRAME[::-1]))
    assert all(first[x].equals(second[x]) for x in first)


@pytest.mark.parametrize("epsilon", [1e-6, 1e4])
@pytest.mark.parametrize("mechanism", ["geometric", "gaussian"])
def test_the_ends_of_the_range_of_epsilon_give_figures_or_blanks(epsilon, mechanism):
    made = planned(KINDS, epsilon, {"mechanism": mechanism}, policy={"delta": 1e-6})
    for table in runs(*made, FRAME)[0].values():
        assert epsilon < 1 or table.estimate[:3].notna().all()
        table = table[table.estimate.notna()]
        assert np.isfinite(table[["low", "high", "se"]]).all(axis=None)
        assert table.estimate.between(table.low, table.high).all()


@pytest.mark.slow
@pytest.mark.parametrize("mechanism", ["geometric", "gaussian"])
def test_intervals_hold_the_truth_as_often_as_they_say(mechanism):
    """200 runs of 3 groups or more: an error of 0.9 points, and the limits are 3 away."""
    made = planned(KINDS, 12, {"mechanism": mechanism}, policy={"delta": 1e-6})
    releases = runs(*made, FRAME, 200)
    # A weighted figure's interval is for a population, which `test_surveys` has.
    for name in (x for x in KINDS if "weighted_by" not in KINDS[x]):
        true = by_pandas(name, FRAME)
        estimate, low, high = np.array(
            [x[name][["estimate", "low", "high"]][: len(true)] for x in releases], float
        ).transpose(2, 0, 1)
        covered = ((low <= true) & (true <= high)).mean()
        assert covered > 0.92, name
        if name not in ("median", "quantile"):
            assert covered < 0.98, name
            narrower = (estimate + 0.7 * (low - estimate) <= true) & (
                true <= estimate + 0.7 * (high - estimate)
            )
            assert narrower.mean() < 0.92, name


@pytest.mark.parametrize("kind", [{}, {"statistic": "sum", "of": "age"}], ids=["count", "sum"])
def test_a_small_weight_within_wide_bounds_keeps_its_decimals(kind):
    statistic = {"weighted_by": "w", **kind}
    attributes = {"w": {"type": "real", "bounds": [0, 1500]}, "age": {"bounds": [0, 99]}}
    made = planned({"x": statistic}, EXACT, attributes=attributes)
    found = runs(*made, FRAME.assign(w=1.4, age=50))[0]["x"]
    assert found.estimate[0] == pytest.approx(1.4 * len(FRAME) * (50 if kind else 1), rel=0.01)


def test_a_group_column_cannot_take_the_name_of_a_figure():
    with pytest.raises(InputError, match="names a column of the output"):
        planned({"x": {"by": ["Low"]}}, attributes={"low": {"categories": ["a"]}})
