"""The cap on a person's rows: chosen privately, and allowed for in intervals."""

import importlib.util
import json
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

import dpreport
from dpreport.config import load_config
from dpreport.data.declared.table import read_declared
from dpreport.data.sql import table as sql
from dpreport.errors import InputError
from dpreport.privacy.filter import Filter
from dpreport.privacy.noise import SimulatedNoise
from dpreport.products.base import Request
from dpreport.products.catalogue import PRODUCTS
from dpreport.products.counts.snapshot import SnapshotPlan
from dpreport.products.plan import Run
from dpreport.release.changes import changed_settings
from dpreport.schema.table import Answers
from dpreport.site.downloads import snapshot_table
from tests.products.test_neighbours import Replay, loss
from tests.release.project import QUICK, RESPONSE, Project
from tests.support import ROOT

WARD = {"ward": {"categories": ["North", "South"]}}
PERSON = 'person = "who"'


def visits(sizes):
    """So many rows for each person. The first is in the North, and the rest in the South."""
    who = np.arange(len(sizes)).repeat(sizes)
    first = np.diff(who, prepend=-1) > 0
    return pd.DataFrame({"who": who, "ward": np.where(first, "North", "South"), "age": who % 80})


FIVE_EACH = visits([5] * 2000)


def configured(cap=None, attributes=WARD):
    data = {"person": "who", "max_rows_per_person": cap}
    return load_config({"data": data, "attributes": attributes})


def planned(share, config, epsilon=1, **options):
    if share == "snapshot":
        return SnapshotPlan.of(config)
    return PRODUCTS[share].plan(Request(config, epsilon=epsilon, options=options))


def run(plan, config, frame, noise=None):
    with read_declared(config, frame) as cells:
        return plan.execute(cells, noise or SimulatedNoise(np.random.default_rng(0)))


def check(plan, config, frame, **allowed):
    with read_declared(config, frame) as cells:
        plan.check(Answers(cells), **allowed)


@pytest.fixture
def project(tmp_path):
    made = Project(tmp_path)
    made.write(FIVE_EACH)
    made.configure(data=PERSON)
    return made


@pytest.mark.parametrize("share", ["counts", "snapshot"])
@pytest.mark.parametrize("cap", [None, 1])
def test_intervals_hold_the_counts_of_the_whole_table(share, cap):
    config = configured(cap)
    made = run(planned(share, config), config, FIVE_EACH)
    table = made["counts"] if share == "counts" else snapshot_table(made, 0.95)
    true = np.array([2000, 8000, 0])
    assert ((table["low"] <= true) & (true <= table["high"])).all()
    assert table["count"].sum() == pytest.approx(10_000, rel=0.03)


@pytest.mark.parametrize("cap", [None, 2])
def test_the_allowance_covers_what_a_long_tail_loses(cap):
    """200 runs, with every removed row in one cell. Coverage of 95% fails 1 time in 1,000."""
    sizes = 1 + np.random.default_rng(1).lognormal(0.5, 1, 20_000).astype(int)
    rows, people = np.unique(sizes, return_counts=True)

    class Table:
        def contributions(self):
            return rows, people

    pilot, held = planned("counts", configured(cap)).pilot, []
    for seed in range(200):
        noise = SimulatedNoise(np.random.default_rng(seed))
        chosen = pilot.run(Run(Table(), None, Filter(noise, pilot.budget)))
        removed = np.maximum(rows - chosen.rows, 0) @ people
        held.append(removed <= chosen.most + 3 * chosen.rows)
        assert cap or removed < 0.03 * sizes.sum()
    assert sum(held) >= 180


@pytest.mark.parametrize("extra", [1, 7, 150])
@pytest.mark.parametrize("share", ["counts", "snapshot", "synthetic"])
def test_a_person_loses_no_more_than_the_cost_with_the_pilot_in_it(share, extra):
    """The worst case has all of their rows in one cell, and at least as many as the cap."""
    config, runs = configured(), []
    plan = planned(share, config)
    person = pd.DataFrame({"who": -1, "ward": ["South"] * extra, "age": 0})
    for frame in (pd.concat([FIVE_EACH, person]), FIVE_EACH):
        runs.append(Replay(*runs))
        run(plan, config, frame, runs[-1])
    assert abs(runs[0].calls[0][1] - runs[1].calls[0][1]).sum() == 1
    epsilon, rho = loss(*runs, shuffled=False)
    used = rho / plan.cost.rho if plan.cost.delta else epsilon / plan.cost.epsilon
    assert (0.9 if extra > 5 else 0.05) < used <= 1 + 1e-9


@pytest.mark.parametrize("share", ["counts", "synthetic"])
def test_the_manifest_gives_the_cap_that_was_chosen_or_written(project, share):
    manifest, table = project.export(share, epsilon=1)
    assert manifest["rows_per_person"] is None
    assert manifest["details"]["found"]["rows_per_person"] in (5, 6, 8)
    assert any("chosen with noise" in x for x in manifest["notes"])
    rows = len(table) if share == "synthetic" else table["count"].sum() / 2
    assert rows == pytest.approx(10_000, rel=0.05)
    project.configure(data=f"{PERSON}\nmax_rows_per_person = 2")
    assert project.export(share, epsilon=0.2)[0]["rows_per_person"] == 2


@pytest.mark.parametrize("share", ["counts", "snapshot", "synthetic"])
def test_too_few_people_to_choose_a_cap_are_refused_whatever_is_allowed(share):
    with pytest.raises(InputError, match=r"50 people are too few.*Nothing was spent"):
        check(planned(share, configured()), configured(), visits([5] * 50), allow_outliers=True)


@pytest.mark.parametrize("cap", [None, 1])
@pytest.mark.parametrize("share", ["counts", "snapshot", "synthetic"])
def test_people_whom_the_pilot_cannot_see_are_refused_unless_allowed(share, cap):
    config, table = configured(cap), visits([1] * 2000 + [3000])
    with pytest.raises(InputError, match=r"2,999 of the 5,000 rows.*Nothing was spent"):
        check(planned(share, config), config, table)
    check(planned(share, config), config, table, allow_outliers=True)


@pytest.mark.parametrize(
    ("declared", "usual", "rare", "label"),
    [
        (WARD["ward"], "North", "South", "South"),
        (WARD["ward"], "North", None, r"\(missing or other\)"),
        ({"type": "integer", "bounds": [0, 9]}, 1, 7, "7"),
    ],
)
def test_a_count_that_few_people_hold_is_refused_after_one_sample(declared, usual, rare, label):
    """The whole table's counts need no sample of each person's rows, which sorts them all."""
    table = visits([1] * 10_000 + [150]).assign(ward=[usual] * 10_000 + [rare] * 150)
    config = configured(attributes={"ward": declared})
    with (
        patch.object(sql, "capped_rows", side_effect=sql.capped_rows) as sampled,
        pytest.raises(InputError, match=f"count for {label} would .* whole table has 150"),
    ):
        check(planned("counts", config), config, table)
    assert [x.args[3] for x in sampled.call_args_list] == [1]


@pytest.mark.parametrize("ward", [WARD["ward"], {"type": "category"}])
def test_a_snapshot_is_refused_for_a_count_that_few_people_hold(ward):
    table = visits([1] * 10_000 + [150]).assign(ward=["North"] * 10_000 + ["South"] * 150)
    config = configured(attributes={"ward": ward})
    with pytest.raises(InputError, match="whole table has 150"):
        check(SnapshotPlan.of(config), config, table)
    check(SnapshotPlan.of(config), config, table.assign(ward="North"))


def test_the_commands_check_before_they_spend(project):
    project.write(visits([1] * 2000 + [3000]))
    for dry_run in (True, False):
        with pytest.raises(InputError, match="2,999 of the 5,000 rows"):
            project.export("counts", epsilon=1, dry_run=dry_run)
    with pytest.raises(InputError, match="2,999 of the 5,000 rows"):
        project.build("v1", audience="public")
    assert not project.store.ledger()
    assert project.export("counts", epsilon=1, allow_undeclared=True)[1]["count"].max() < 2100


def test_a_small_cell_has_room_for_its_own_share_of_the_removed_rows():
    table = FIVE_EACH.assign(ward=np.where(FIVE_EACH["who"] < 100, "North", "South"))
    made = run(planned("counts", configured(4)), configured(4), table)["counts"]
    assert made["count"].tolist() == pytest.approx([500, 9500, 0], rel=0.05, abs=25)
    assert 500 < made["high"][0] < 700


def test_under_a_written_cap_too_few_people_leave_an_interval_without_a_top():
    config = configured(1)
    assert run(planned("counts", config), config, visits([5] * 20))["counts"]["high"].isna().all()


def test_records_ask_for_a_cap_unless_each_person_has_one_row(project):
    for dry_run in (True, False):
        with pytest.raises(InputError, match=r"line 4.*2,000 people.*data\.max_rows_per_person"):
            project.export("records", epsilon=1, dry_run=dry_run, allow_undeclared=True)
    assert not project.store.ledger()
    project.write(visits([1] * 30))
    manifest, table = project.export("records", epsilon=1)
    assert (manifest["rows_per_person"], len(table)) == (1, 30)


def test_a_build_studies_every_row_and_forecasts_under_the_usual_cap(project):
    project.write(visits([5] * 2000 + [40]).assign(age=[*[30] * 10_039, 99]))
    more = '[experiments.risk]\nkind = "disclosure"\n' + RESPONSE
    project.configure(data=PERSON, experiments=QUICK + more)
    report = project.build(None)
    assert (report.profile.rows, report.rows_per_person) == (10_040, 5)
    assert (report.profile.cap.rows_dropped, sum(report.histograms[0].counts)) == (35, 10_005)
    counts, risk, _ = report.experiments
    assert counts.true_sensitivity == 5
    assert [risk.versions[0].metrics[x].mean for x in ("rows", "unique")] == [10_040, 1]
    assert "max_rows_per_person" in report.proposals[-1].refusal


def test_a_release_that_stored_the_old_default_is_unchanged(project):
    report = project.build(None)
    stored = json.loads(json.dumps(report.settings))
    stored["data"]["max_rows_per_person"] = 1
    written = report.replace(settings=stored)
    assert "data.max_rows_per_person" in changed_settings(written, load_config(project.config))
    old = written.replace(plan_from=None)
    assert not list(changed_settings(old, load_config(project.config)))
    project.configure(data=f"{PERSON}\nmax_rows_per_person = 2")
    assert list(changed_settings(old, load_config(project.config))) == ["data.max_rows_per_person"]


@pytest.mark.slow
def test_the_clinic_example_builds(tmp_path):
    spec = importlib.util.spec_from_file_location("make_clinic", ROOT / "data" / "make_clinic.py")
    spec.loader.exec_module(script := importlib.util.module_from_spec(spec))
    tables = script.clinic()
    for name, table in tables.items():
        table.to_csv(tmp_path / f"clinic-{name}.csv", index=False)
    (config := tmp_path / "clinic.toml").write_text(
        (ROOT / "data" / "clinic.toml").read_text() + QUICK
    )
    report = dpreport.build(config, out=None)
    # A draft is of the latest quarter.
    last = tables["visits"].query("visit_date >= '2025-10-01'")
    assert report.profile.rows == len(last)
    assert report.profile.cap.people == last["patient_id"].nunique()
    assert set(tables["visits"]["patient_id"]) == set(tables["patients"]["patient_id"])
