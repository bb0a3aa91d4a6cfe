"""Tables with many rows a person, and numbers past their bounds, against pandas on every row."""

import numpy as np
import pandas as pd
import pytest

import dpreport
from dpreport.errors import InputError
from tests.statistics.tables import WARDS, planned, runs, settings, visits
from tests.statistics.test_advice import advice, build

PERSON = {"person": "who"}
OPEN = {"ward": {"categories": WARDS[:3], "fill": "East"}, "pay": {"type": "real"}}
VISITS = visits(4000)
SWING = {"North": 430, "South": -430}
KINDS = {
    "count": ({}, len),
    "people": ({"unit": "people"}, lambda x: x.who.nunique()),
    "sum": ({"statistic": "sum", "of": "pay"}, lambda x: x.pay.sum()),
    "mean": ({"statistic": "mean", "of": "pay"}, lambda x: x.pay.mean()),
    "each": (
        {"statistic": "mean", "of": "pay", "unit": "people"},
        lambda x: x.dropna().groupby("who").pay.sum().mean(),
    ),
    "share": ({"statistic": "share", "of": {"pay": [50, 1e9]}}, lambda x: (x.pay >= 50).mean()),
    "median": ({"statistic": "median", "of": "pay"}, lambda x: x.pay.median()),
    "variance": ({"statistic": "variance", "of": "pay"}, lambda x: x.pay.var()),
    "stdev": ({"statistic": "stdev", "of": "pay"}, lambda x: x.pay.std()),
}


def released(statistic, frame, epsilon=1, number=1, data=PERSON, attributes=OPEN, **options):
    made = planned({"x": statistic}, epsilon, options, data=data, attributes=attributes)
    return pd.concat(x["x"] for x in runs(*made, frame, number))


def holds(table, true):
    """The share of intervals that hold the truth. A blank claims nothing, so is left out."""
    true = np.resize(true, len(table))
    return ((table.low <= true) & (true <= table.high))[table.estimate.notna()].mean()


def export(statistic, frame, folder, data=PERSON, **options):
    config = settings({"x": statistic}, data=data, attributes=OPEN)
    options = {"release": "v1", "share": "statistics", "epsilon": 1, "out": folder / "o"} | options
    return dpreport.export(frame, config=config, **options)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def five_visits(people=2000):
    return pd.DataFrame({"who": np.repeat(np.arange(people), 5), "ward": "North", "pay": 7.0})


def test_with_next_to_no_noise_and_no_bound_written_the_figures_are_those_of_pandas():
    statistics = {name: {"by": ["ward"], **x} for name, (x, _) in KINDS.items()}
    (tables,) = runs(*planned(statistics, 1e4, data=PERSON, attributes=OPEN), VISITS)
    for name, (_, figure) in KINDS.items():
        true = [figure(VISITS[VISITS.ward == x]) for x in WARDS[:3]]
        near = {"median": 0.01, "variance": 0.01, "stdev": 0.005}.get(name, 1e-3)
        assert tables[name].estimate.tolist() == pytest.approx(true, rel=near), name


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_intervals_hold_the_whole_tables_figure(kind):
    """100 runs of 3 groups have a standard error of 1.3 points, and the limit is 3 of those off."""
    statistic, figure = KINDS[kind]
    found = released({"by": ["ward"], **statistic}, VISITS, 2, 100)
    assert found.estimate.notna().mean() > 0.9
    assert holds(found, [figure(VISITS[VISITS.ward == x]) for x in WARDS[:3]]) > 0.91


def test_five_visits_each_are_all_counted():
    found = released({}, five_visits(), number=20)
    assert (found.estimate - 10_000).abs().max() < 100
    assert found.reliable.mean() > 0.8


@pytest.mark.parametrize(
    ("statistic", "data"),
    [({}, {"max_rows_per_person": 1}), ({"max_total_per_person": 2}, {})],
    ids=["cap", "total"],
)
def test_a_written_bound_that_cuts_most_rows_is_owned_up_to(statistic, data):
    found = released(statistic, five_visits(), number=20, data=PERSON | data)
    assert holds(found, 10_000) == 1
    assert not found.reliable.any()


def test_a_person_counts_once_in_a_group_before_anything_is_bounded():
    wards = np.tile(["North"] * 20 + ["South"], 2000)
    frame = pd.DataFrame({"who": np.repeat(np.arange(2000), 21), "ward": wards, "pay": 7})
    data = PERSON | {"max_rows_per_person": 5}
    found = released({"by": ["ward"], "unit": "people"}, frame, data=data)
    assert found.estimate.tolist() == pytest.approx([2000, 2000, 0], abs=30)


def test_rows_outside_the_filter_change_nothing():
    first = five_visits()
    later = pd.concat([first, first.assign(ward="South"), first.assign(ward="East")])
    statistic = {"where": {"ward": ["North"]}}
    data = PERSON | {"max_rows_per_person": 5}
    assert released(statistic, first, data=data).equals(released(statistic, later, data=data))


def test_values_past_a_declared_bound_widen_the_interval_and_are_a_conflict():
    frame = pd.DataFrame({"pay": np.random.default_rng(0).lognormal(10.7, 0.8, 20_000).round()})
    declared = {"pay": {"type": "integer", "bounds": [0, 100_000]}}
    assert 0.14 < (frame.pay > 100_000).mean() < 0.17
    mean = {"statistic": "mean", "of": "pay"}
    found = released(mean, frame, number=20, data={"person": False}, attributes=declared)
    assert holds(found, frame.pay.mean()) == 1
    assert not found.reliable.any()

    report = build({"x": mean}, frame, attributes=declared)
    (result,) = next(x for x in report.proposals if x.share == "statistics").statistics
    lost = frame.pay.clip(0, 100_000).mean() / frame.pay.mean() - 1
    assert result.bias.overall == pytest.approx(lost, abs=0.005)
    assert (result.verdict, report.judgement.verdict) == ("conflict", "conflict")
    (wider,) = (x for x in result.options if x.kind == "bounds")
    held = frame.pay.clip(0, wider.description.facts["high"]).mean() / frame.pay.mean() - 1
    assert wider.bias.overall == pytest.approx(held, rel=0.05)


def test_the_page_marks_the_bound_between_bias_and_noise(tmp_path):
    frame = VISITS[["who", "ward"]]
    statistics = {"x": {"by": ["ward"], "margin": "5%"}}
    only = {"counts": {"kind": "counts", "epsilon": 1, "trials": 2}}
    more = {"data": PERSON, "attributes": {"ward": OPEN["ward"]}, "experiments": only}
    curve = advice(statistics, frame, tmp_path / "site", **more).statistics[0].tradeoff
    assert curve.noise[0] < curve.noise[-1]
    assert curve.bias[0] > curve.bias[-1]
    total = np.hypot(curve.bias, curve.noise)
    assert total[curve.bounds.index(curve.chosen)] < 2.5 * total.min()
    assert "Bias and noise" in (tmp_path / "site/draft/statistics/x.html").read_text("utf-8")


def test_several_quantiles_share_one_measurement():
    statistic = {"statistic": "quantile", "of": "pay", "by": ["ward"], "q": [0.75, 0.25, 0.5]}
    found = released(statistic, VISITS, 30)
    true = VISITS.groupby("ward").pay.quantile([0.25, 0.5, 0.75]).loc[WARDS[:3]]
    assert list(zip(found.ward, found.q.astype(float), strict=True)) == list(true.index)
    assert found.estimate.tolist() == pytest.approx(true.tolist(), rel=0.05)
    alone = released(statistic | {"q": 0.5}, VISITS, 30)
    assert found[found.q == "0.5"].estimate.tolist() == alone.estimate.tolist()


def test_negative_amounts_are_summed():
    frame = VISITS.assign(pay=np.where(VISITS.ward == "South", -1, 1) * VISITS.pay - 20)
    found = released({"statistic": "sum", "of": "pay", "by": ["ward"]}, frame, 2, 30)
    true = frame.groupby("ward").pay.sum()[WARDS[:3]]
    assert holds(found, true) > 0.85
    assert found.estimate.groupby(level=0).median().tolist() == pytest.approx(true, rel=0.05)


def test_one_person_with_most_of_the_rows_is_refused_unless_allowed(tmp_path):
    frame = pd.concat([five_visits(), five_visits(1).iloc[[0] * 50_000].assign(who=-1)])
    with pytest.raises(InputError, match=r"far beyond the rest.*gives 60,000.*Nothing was spent"):
        export({}, frame, tmp_path)
    assert not list(tmp_path.rglob("ledger.jsonl"))
    done = export({}, frame, tmp_path, allow_undeclared=True)
    assert done.details["found"]["statistics"]["x"]["most_per_person"] < 1000


def test_too_few_people_to_find_a_bound_are_refused_or_blank(tmp_path):
    frame = five_visits(20)
    with pytest.raises(InputError, match="too few people"):
        export({}, frame, tmp_path)
    found = released({"statistic": "mean", "of": "pay"}, frame, number=5)
    assert found.estimate.isna().all()
    assert not found.reliable.any()


@pytest.mark.parametrize("value", ["0", "-3", '"five"', "inf"])
@pytest.mark.parametrize("key", ["max_rows_per_group", "max_total_per_person"])
def test_a_bound_that_is_no_positive_number_gets_its_line(key, value, tmp_path):
    config = tmp_path / "dpreport.toml"
    config.write_text(f'[data]\npath = "t.csv"\nperson = "who"\n[statistics.x]\n{key} = {value}\n')
    with pytest.raises(InputError, match=f"line 5.*{key}"):
        dpreport.export(config, release="v1", share="statistics", epsilon=1, dry_run=True)


def test_tables_that_overlap_still_agree():
    statistics = {"wards": {"by": ["ward"]}, "all": {}, "north": {"where": {"ward": ["North"]}}}
    (tables,) = runs(*planned(statistics, data=PERSON, attributes=OPEN), VISITS)
    wards, total, north = (x.estimate for x in tables.values())
    assert (wards.sum(), wards[0]) == pytest.approx((total[0], north[0]))


def test_amounts_that_cancel_overall_are_still_seen_in_each_group():
    even = five_visits(5000).assign(ward="North")
    swings = [{"who": -i, "ward": x, "pay": y} for i in range(1, 401) for x, y in SWING.items()]
    frame, total = pd.concat([even, pd.DataFrame(swings)]), {"statistic": "sum", "of": "pay"}
    made = planned(
        {"all": total, "wards": total | {"by": ["ward"]}}, 3, data=PERSON, attributes=OPEN
    )
    found = pd.concat(x["wards"] for x in runs(*made, frame, 10))
    assert holds(found, frame.groupby("ward").pay.sum().reindex(WARDS[:3], fill_value=0)) > 0.85


def test_a_count_of_people_allows_for_a_few_who_share_the_same_two_groups():
    """Ten people are too few for the pilot to see, and each of their groups loses five."""
    who = np.arange(3000)
    frame = pd.DataFrame({"who": who, "ward": np.array(WARDS[:3])[who % 3], "pay": 1.0})
    frame = pd.concat([frame, frame[frame.ward == WARDS[0]][:10].assign(ward=WARDS[1])])
    table = released({"by": ["ward"], "unit": "people"}, frame, number=60)
    assert holds(table, [1000, 1010, 1000]) > 0.92


def test_a_few_values_between_a_written_bound_and_the_attributes_are_allowed_for():
    """About thirty values lie past 260, which is too few for the pilot to see."""
    pay = np.random.default_rng(0).lognormal(3.5, 0.8, 6000).clip(0, 1000)
    frame = pd.DataFrame({"ward": "East", "pay": pay})
    attributes = OPEN | {"pay": {"type": "real", "bounds": [0, 1000]}}
    statistic = {"statistic": "mean", "of": "pay", "bounds": {"pay": [0, 260]}}
    found = released(statistic, frame, number=40, data={"person": False}, attributes=attributes)
    assert holds(found, pay.mean()) > 0.9


@pytest.mark.parametrize(
    ("terms", "rows"), [([-9], 300), (["-9"], 300), ([-9, 1, 3], 500), ([-9, 3], 200)]
)
def test_a_filter_selects_missing_values_by_their_code_quoted_or_not(terms, rows):
    frame = pd.DataFrame({"pay": [-9, -9, -9, 1, 3, 5] * 100})
    attributes = {"pay": {"type": "integer", "bounds": [0, 9], "missing": [-9]}}
    more = {"data": {"person": False}, "attributes": attributes}
    found = released({"where": {"pay": terms}}, frame, 1000, **more)
    assert found.estimate.tolist() == [rows]
