"""Groups that the config does not declare, and `top`."""

import math

import numpy as np
import opendp.prelude as dp
import pandas as pd
import pytest
from scipy.stats import binom

from dpreport.data.declared.table import read_declared
from dpreport.privacy import partition_selection
from dpreport.privacy.budget import EpsilonBudget, RhoBudget
from dpreport.privacy.noise import SimulatedNoise
from dpreport.privacy.partition_selection import threshold_for
from tests.products.test_neighbours import Replay, loss
from tests.statistics.tables import people, planned, runs
from tests.statistics.test_advice import advice

TYPES = {"page": {"type": "category"}}
PAGES = {"Home": 3000, "About Us": 900, "Shop": 400}
FRAME = pd.DataFrame({"page": [x for x, n in PAGES.items() for _ in range(n)]})


def released(statistic, frame, epsilon=1, number=1, options=None, **more):
    made = planned({"x": statistic}, epsilon, options, **{"attributes": TYPES} | more)
    return [x["x"] for x in runs(*made, frame, number)]


@pytest.mark.parametrize("mechanism", ["geometric", "gaussian"])
def test_common_labels_keep_their_spelling_and_the_rest_are_other(mechanism):
    odd = ["HOME", " shop", *(f"rare {i}" for i in range(300)), *[""] * 200]
    frame = pd.concat([pd.DataFrame({"page": odd}), FRAME])
    (found,) = released({"by": ["page"]}, frame, 2, options={"mechanism": mechanism})
    expected = {"About Us": 900, "Home": 3001, "Shop": 401, "(other)": 300, "(missing)": 200}
    assert found.page.tolist() == list(expected)
    assert found.estimate.tolist() == pytest.approx(list(expected.values()), abs=20)


def test_a_person_has_one_vote_however_many_rows_they_have():
    frame = pd.concat([FRAME.assign(who=FRAME.index), pd.DataFrame({"page": ["Mine"] * 900})])
    (found,) = released({"by": ["page"]}, frame.fillna(-1), 1e3, data={"person": "who"})
    assert set(found.page) == {*PAGES, "(other)", "(missing)"}


def published_alone(budget, trials=10_000):
    threshold, noise = threshold_for(budget), SimulatedNoise(np.random.default_rng(0))
    return len(threshold.passing({str(i): 1 for i in range(trials)}, noise))


@pytest.mark.parametrize("budget", [EpsilonBudget(0.3, 0.002), RhoBudget(0.01, 0.002)], ids=str)
def test_a_label_of_one_person_passes_no_more_often_than_delta_allows(budget, monkeypatch):
    """Of 10,000 such labels, a sound threshold passes more than the limit once in a million."""
    limit = binom.ppf(1 - 1e-6, 10_000, budget.delta)
    assert 0 < published_alone(budget) <= limit
    sound = partition_selection.bisect_left
    monkeypatch.setattr(
        partition_selection, "bisect_left", lambda *x, key: sound(*x, key=key) * 2 // 3
    )
    assert published_alone(budget) > limit


@pytest.mark.parametrize("rho", [1e-3, 0.02, 2])
def test_the_gaussian_threshold_is_within_opendps_map(rho):
    dp.enable_features("contrib")
    ours = threshold_for(RhoBudget(rho, 1e-7))
    space = dp.map_domain(dp.atom_domain(T=str), dp.atom_domain(T="i64"))
    metric = dp.l02inf_distance(dp.absolute_distance(T="i64"))
    theirs = dp.m.make_gaussian_threshold(space, metric, ours.scale, ours.height + 1)
    their_rho, their_delta = theirs.map((1, 1, 1))
    assert their_rho <= rho
    assert their_delta <= ours.delta <= 1e-7


@pytest.mark.parametrize("labels", [1_000, 1_000_000])
def test_the_more_single_labels_there_could_be_the_higher_the_threshold(labels, monkeypatch):
    asked = []
    monkeypatch.setattr(
        "dpreport.products.domains.threshold_for", lambda x: asked.append(x) or threshold_for(x)
    )
    monkeypatch.setattr("dpreport.data.declared.table.votes", lambda *_: {"all": labels})
    released({"by": ["page"]}, FRAME[:9], policy={"delta": 1e-4})
    assert 0 < labels * sum(x.delta for x in asked) < 0.01


@pytest.mark.parametrize("mechanism", ["geometric", "gaussian"])
def test_selection_loses_no_more_than_the_plan_allows(mechanism):
    """The person's labels are held by others too, so δ plays no part."""
    rare = [f"rare {i}" for i in range(600)]
    crowd = pd.concat([FRAME, pd.DataFrame({"page": rare})], ignore_index=True)
    crowd = crowd.assign(who=crowd.index, age=crowd.index % 60)
    extra = pd.DataFrame({"page": ["Home", "rare 1", "rare 2", "Shop"] * 64, "who": -1, "age": 3})
    statistic = {"x": {"by": ["page", "age"]}}
    more = {"data": {"person": "who"}, "attributes": TYPES | {"age": {"type": "integer"}}}
    made, config = planned(statistic, 3, {"mechanism": mechanism}, **more)
    replays = []
    for frame in (crowd, pd.concat([crowd, extra])):
        replays.append(Replay(*replays))
        with read_declared(config, frame) as table:
            made.execute(table, replays[-1])
    epsilon, rho = loss(*replays, shuffled=False)
    assert 0.7 < (epsilon if mechanism == "geometric" else rho) / made.budget.amount <= 1 + 1e-9
    assert (made.cost.epsilon, made.cost.kind) == (3, "approximate")
    assert made.cost.delta == pytest.approx(1e-7 if mechanism == "geometric" else 2e-7)


def test_bins_are_found_for_numbers_and_dates():
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2024-03-01") + pd.to_timedelta(rng.integers(0, 184, 20_000), "D")
    frame = pd.DataFrame({"born": rng.integers(1940, 2000, 20_000), "seen": days})
    types = {"born": {"type": "integer"}, "seen": {"type": "date", "bins": "month"}}
    made = planned({x: {"by": [x]} for x in types}, 2, attributes=types)
    (tables,) = runs(*made, frame)
    months = frame.seen.dt.month.value_counts().sort_index()
    assert tables["seen"].estimate[:-1].tolist() == pytest.approx(months.tolist(), abs=40)
    assert tables["seen"].seen[1] == "2024-04"
    assert tables["born"].born[0].startswith("194")
    assert 5 < len(tables["born"]) < 70


def test_top_lists_the_largest_groups_in_order_and_pools_the_rest():
    (found,) = released({"by": ["page"], "top": 2}, FRAME)
    assert found.page.tolist() == ["Home", "About Us", "(other)"]
    assert found.estimate.tolist() == pytest.approx([3000, 900, 400], abs=30)


def test_a_long_cross_lists_only_the_combinations_that_exist():
    frame = pd.DataFrame({"page": np.repeat(np.arange(40), 300)}).astype(str)
    frame, types = frame.assign(town="t" + frame.page), TYPES | {"town": TYPES["page"]}
    (found,) = released({"by": ["page", "town"]}, frame, 5, attributes=types)
    assert (found.town[:-1] == "t" + found.page[:-1]).all()
    assert len(found) == 41
    assert found.iloc[-1].tolist()[:2] == ["(other)", "(other)"]
    assert abs(found.estimate.iloc[-1]) < 3 * math.sqrt(42 * 42)


def test_the_report_forecasts_the_groups_and_what_declaring_would_save(tmp_path):
    frame = pd.concat([FRAME, pd.DataFrame({"page": ["Help"] * 25 + ["Secret"] * 4})])
    only = {"counts": {"kind": "counts", "epsilon": 1, "trials": 2}}
    more = {"attributes": TYPES, "experiments": only}
    proposal = advice({"x": {"by": ["page"], "margin": 5}}, frame, tmp_path, **more)
    (found,) = proposal.found
    assert (found.labels[2], found.labels[-1]) == (3, 4)
    assert found.rows[2] == round(4300 / 4329, 3)
    assert proposal.guarantee == "formal"
    assert proposal.declared == pytest.approx(math.log(20) / 5.5, rel=0.01)
    assert proposal.cost.epsilon == pytest.approx(
        proposal.declared / (1 - proposal.selecting), rel=0.01
    )
    assert "Secret" not in (tmp_path / "draft/statistics/x.html").read_text("utf-8")


@pytest.mark.parametrize("whole", [False, True])
def test_a_public_table_rules_out_groups_and_the_tables_still_add_up(whole, tmp_path):
    towns = pd.DataFrame({"town": list("abcdef"), "county": list("XXYYZZ")})
    towns.to_csv(tmp_path / "towns.csv", index=False)
    joined = {"towns": {"path": str(tmp_path / "towns.csv"), "on": ["town"], "public": True}}
    statistics = {"towns": {"by": ["county", "town"]}, "counties": {"by": ["county"]}}
    made = planned(
        statistics, 1, {"whole": whole}, attributes={x: {} for x in towns}, tables=joined
    )
    (found,) = runs(*made, pd.DataFrame({"town": list("abcdef") * 200}))
    named = found["towns"][found["towns"].county.isin(towns.county)]
    assert named[["town", "county"]].to_numpy().tolist() == towns.to_numpy().tolist()
    totals = found["towns"].groupby("county", sort=False).estimate.sum()
    assert totals.tolist() == pytest.approx(found["counties"].estimate.tolist(), abs=1e-6)


def test_groups_that_the_configs_filter_rules_out_are_not_listed():
    made = planned({"x": {"by": ["ward"]}}, data={"where": {"ward": ["North", "South"]}})
    assert runs(*made, people(50))[0]["x"].ward.tolist() == ["North", "South"]
