"""Counts and synthetic rows find the labels and bounds that the config leaves open."""

import numpy as np
import pandas as pd
import pytest

import dpreport
from dpreport.config import load_config
from dpreport.errors import InputError
from dpreport.privacy.loss import epsilon_of
from dpreport.privacy.partition_selection import Threshold
from tests.products.test_caps import check, planned, run
from tests.products.test_neighbours import Replay, loss

RNG, ROWS = np.random.default_rng(0), 8000
TABLE = pd.DataFrame(
    {
        "ward": ["NORTH", "", "Solitary", "(other)", *[" North", "St Ann's"] * (ROWS // 2 - 2)],
        "born": RNG.integers(1950, 2000, ROWS),
        "pay": RNG.lognormal(6, 1.5, ROWS).round(2),
        "change": RNG.normal(-40, 3, ROWS),
        "day": (pd.Timestamp("2024-03-01") + pd.to_timedelta(RNG.integers(0, 90, ROWS), "D")).date,
    }
)
TYPES = {"ward": "category", "born": "integer", "pay": "real", "change": "real", "day": "date"}


def typed(*names, **more):
    return {"attributes": {x: {"type": TYPES[x]} for x in names or TYPES}, **more}


@pytest.mark.parametrize(("share", "epsilon"), [("counts", 0.5), ("synthetic", 2.5)])
def test_a_config_of_types_alone_exports_with_a_formal_guarantee(
    share, epsilon, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    options = {"release": "v1", "share": share, "epsilon": epsilon, "out": "out.csv"}
    made = dpreport.export(TABLE, config=typed(), **options)
    assert (made.guarantee, made.epsilon, made.after.epsilon) == ("formal", 2.5, 2.5)
    assert {(x.cells, x.bounds) for x in made.attributes} == {(None, None)}
    found = made.details["found"]["attributes"]
    assert found["ward"]["cells"] == ["North", "St Ann's", "(other)", "(missing)"]
    assert "Solitary" not in "".join(x.read_text() for x in made.written)


def test_found_bounds_fit_the_values_and_no_outlier_stretches_them():
    config, table = load_config(typed()), TABLE.copy()
    table.loc[0, ["born", "pay", "change"]] = 1, 1e9, 1e6
    tables = run(planned("counts", config), config, table)
    found = tables.found["attributes"]
    for name in ("born", "pay", "change", "day"):
        low, high = (pd.Timestamp(x) if name == "day" else x for x in found[name]["bounds"])
        values = pd.to_datetime(TABLE[name]) if name == "day" else TABLE[name]
        assert values.between(low, high).mean() > 0.98
        assert high - low < 2 * (values.max() - values.min())
    counts = tables["counts"].set_index(["attribute", "value"])["count"]
    assert counts["pay"].max() < ROWS / 4
    assert counts["ward"].tolist() == pytest.approx([3999, 3998, 2, 1], abs=12)


@pytest.mark.parametrize("share", ["counts", "synthetic"])
def test_finding_bounds_loses_no_more_than_its_part(share):
    config, runs = load_config(typed("born", "day")), []
    plan = planned(share, config)
    for table in (TABLE, TABLE[1:]):
        runs.append(Replay(*runs))
        run(plan, config, table, runs[-1])
    assert loss(*runs, shuffled=False)[1] <= plan.cost.rho * (1 + 1e-9)
    for replay in runs:
        replay.calls = replay.calls[:4]
    budget = plan.discovery.budget
    assert loss(*runs, shuffled=False)[budget.power - 1] == pytest.approx(budget.amount)


@pytest.mark.parametrize("delta", [1e-6, 0.01])
def test_under_one_table_in_a_hundred_lets_out_a_label_of_one_person(monkeypatch, delta):
    """Everyone has a label of their own, so the chance follows from the threshold's law."""
    config, used = load_config(typed("ward", policy={"delta": delta})), []
    monkeypatch.setattr(Threshold, "passing", lambda self, *_: used.append(self) or {})
    plan = planned("counts", config)
    run(plan, config, pd.DataFrame({"ward": [f"w{x}" for x in range(ROWS)]}))
    each = sum(np.exp(-x.height / x.scale) / (1 + np.exp(-1 / x.scale)) for x in used)
    assert len(used) == 2
    assert each <= plan.cost.delta
    assert ROWS * each < 0.01


@pytest.mark.parametrize(
    ("kind", "value", "bounds"),
    [
        ("integer", 0, [0, 1]),
        ("integer", -3, [-3, -2]),
        ("real", 1e18, None),
        ("date", "9999-12-31", None),
    ],
)
def test_a_constant_or_a_value_past_every_bin_is_still_counted(kind, value, bounds):
    config = load_config({"attributes": {"x": {"type": kind}}})
    tables = run(planned("counts", config, 3), config, pd.DataFrame({"x": [value] * 500}))
    assert tables["counts"]["count"].max() == pytest.approx(500, abs=5)
    assert not bounds or tables.found["attributes"]["x"]["bounds"] == bounds


@pytest.mark.parametrize("share", ["counts", "synthetic"])
def test_too_few_values_for_bounds_are_refused_whatever_is_allowed(share):
    config = load_config(typed("pay"))
    with pytest.raises(InputError, match=r"attributes\.pay: too few people.*`bounds`"):
        check(planned(share, config), config, TABLE[:40], allow_outliers=True)


@pytest.mark.parametrize("share", ["counts", "synthetic", "statistics"])
def test_too_many_days_are_refused_by_the_check_and_never_by_a_run(share):
    settings = {"attributes": {"day": {"type": "date", "bins": "day"}}}
    config = load_config(settings | {"statistics": {"days": {"by": ["day"]}}})
    table = pd.DataFrame({"day": ["1960-06-01", "2024-06-01"] * 2000})
    plan = planned(share, config)
    with pytest.raises(InputError, match=r'day\.bins: bins = "day" makes.*Nothing was spent'):
        check(plan, config, table, allow_outliers=True)
    if share == "counts":
        assert run(plan, config, table)["counts"]["count"].max() == pytest.approx(2000, abs=20)


def test_rules_and_spikes_may_name_what_is_not_declared():
    rules = [{"ward": ["north"], "born": [1950, 1969]}, {"ward": ["Annexe"], "born": [1970, 1999]}]
    experiment = {"kind": "synthetic", "never": rules, "spikes": {"born": [1900]}}
    config = load_config(typed("ward", "born", experiments={"made": experiment}))
    check(plan := planned("synthetic", config, 2), config, TABLE)
    tables = run(plan, config, TABLE)
    made = tables["synthetic"]
    made = made if isinstance(made, pd.DataFrame) else pd.concat(made)
    early = made.loc[made["born"].astype(float).between(1950, 1969), "ward"]
    assert "North" not in set(early)
    assert (early == "St Ann's").sum() > 500
    assert "Annexe" in tables.found["attributes"]["ward"]["cells"]


@pytest.mark.parametrize("share", ["counts", "synthetic", "statistics"])
def test_the_thresholds_fit_a_policy_that_protects_values(share):
    more = {"policy": {"protects": "values", "total_epsilon": 6}}
    config = load_config(typed("ward", statistics={"wards": {"by": ["ward"]}}, **more))
    assert 0 < planned(share, config, 3).cost.for_values().delta <= 2.1e-7


def test_labels_and_bounds_for_synthetic_rows_lose_no_more_than_the_plan_allows():
    """The person's labels are held by others too, and they vote in both rounds."""
    config, runs = load_config(typed("ward", "born", data={"person": "who"})), []
    crowd = TABLE.assign(who=TABLE.index)
    person = pd.DataFrame({"who": -1, "ward": ["Solitary"] * 50, "born": 1960})
    plan = planned("synthetic", config)
    for table in (pd.concat([crowd, person]), crowd):
        runs.append(Replay(*runs))
        run(plan, config, table, runs[-1])
    assert 0.9 < loss(*runs, shuffled=False)[1] / plan.budget.amount <= 1 + 1e-9
    assert epsilon_of(plan.budget.amount, plan.cost.delta - plan.budget.delta) <= plan.cost.epsilon


def test_a_tail_too_thin_for_the_finer_bins_stays_within_the_bounds():
    config = load_config(typed("born"))
    values = np.r_[np.arange(7700) % 10 + 20, np.arange(300) % 96 + 32]
    tables = run(planned("counts", config, 0.5), config, pd.DataFrame({"born": values}))
    assert tables.found["attributes"]["born"]["bounds"] == [20, 130]
