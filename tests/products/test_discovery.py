"""Counts and synthetic rows find the labels and bounds that the config leaves open."""

import numpy as np
import pandas as pd
import pytest

import dpreport
from dpreport.config import load_config
from dpreport.errors import InputError
from dpreport.privacy.partition_selection import Threshold
from tests.products.test_caps import planned, run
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
    assert loss(*runs, shuffled=False)[0] == pytest.approx(plan.discovery.cost.epsilon)


@pytest.mark.parametrize("delta", [1e-6, 0.01])
def test_under_one_table_in_a_hundred_lets_out_a_label_of_one_person(monkeypatch, delta):
    """Everyone has a label of their own, so the chance follows from the threshold's law."""
    config, used = load_config(typed("ward", policy={"delta": delta})), []
    monkeypatch.setattr(Threshold, "release", lambda self, *_: used.append(self) or [])
    plan = planned("counts", config)
    run(plan, config, pd.DataFrame({"ward": [f"w{x}" for x in range(ROWS)]}))
    alpha = np.exp(-1 / used[0].scale)
    each = alpha ** used[0].height / (1 + alpha)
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


def test_too_few_values_for_bounds_stop_the_run_before_any_noise():
    config, noise = load_config(typed("pay")), Replay()
    with pytest.raises(InputError, match=r"attributes\.pay: too few people.*`bounds`"):
        run(planned("counts", config), config, TABLE[:40], noise)
    assert not noise.calls
