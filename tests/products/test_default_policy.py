"""The default policy, the one plan, and what is offered where that plan does not fit."""

import html
import json
import math
import re
import shlex
import shutil
import tomllib

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import dpreport
from dpreport import check, ledger
from dpreport.commands import terminal
from dpreport.commands.cli import app
from dpreport.errors import InputError, PolicyError
from tests.planning.plain import misplaced_runs
from tests.products.test_verdicts import words
from tests.release.make_samples import ATTRIBUTES, EXPERIMENTS, SAMPLES
from tests.release.project import DECLARED, QUICK, RESPONSE, Project, visits
from tests.support import advise, category

COLUMN = category([9000, 6000])
STATISTIC = '[statistics.people]\nby = ["ward"]\nmargin = 10\n'
SYNTHETIC = '[experiments.rows]\nkind = "synthetic"\nepsilon = [0.3, 1]\naudit = false\n'


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path)


def plan(report):
    return [x.share for x in report.proposals if x.planned]


def run_the_commands(project):
    """Those that the summary prints."""
    page = (project.site / "index.html").read_text(encoding="utf-8")
    commands = re.findall(r"<span>dpreport ((?:publish|export) .*?)</span>", page)
    for command in map(html.unescape, commands):
        ended = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
        assert ended.exit_code == 0
    return commands


@pytest.mark.parametrize(
    ("settings", "ways", "protects"),
    [
        ({}, ["counts"], "presence"),
        ({"policy": {"counts": False}}, ["records"], "values"),
        ({"policy": {"records": {"misplaced": 0.05}}}, ["records"], "values"),
        ({"attributes": {"colour": {"counts": {"mape": 5}}}}, ["counts"], "presence"),
        ({"policy": {"plan": ["counts", "records"]}}, ["counts", "records"], "values"),
        ({"policy": {"counts": False, "protects": "presence"}}, [], "presence"),
        ({"policy": {"total_epsilon": None, "delta": None}}, ["counts"], "presence"),
    ],
)
def test_the_plan_is_what_is_asked_for_or_else_the_best_way(settings, ways, protects):
    report = advise(COLUMN, **settings)
    policy = report.policy
    assert plan(report) == ways
    assert (policy.protects, policy.delta, policy.total_epsilon) == (protects, 1e-6, 3)


@pytest.mark.slow
def test_one_statistic_is_the_whole_plan_and_every_attribute_still_has_its_split(project):
    project.configure(more=STATISTIC, experiments=QUICK + RESPONSE)
    report = project.build(None, out=project.site)
    total = report.judgement.total.epsilon
    # Geometric noise passes ±10 with a chance of 2 e^(−11 ε) / (1 + e^−ε): 5% at ε = 0.2844.
    assert (plan(report), report.judgement.verdict) == (["statistics"], "within")
    assert 0.2844 < total < 0.287
    assert check(project.config).total == 1
    split = pd.read_csv(project.site / "draft/tables/budget.csv").query("split == 'best'")
    for share in ("counts", "records"):
        own = split[split["share"] == share]
        assert set(own["attribute"]) == {"age", "ward"}
        assert 2.97 < own["epsilon"].sum() <= 3
    assert len(run_the_commands(project)) == 1
    assert ledger(project.config).epsilon == 1


def test_recommended_synthetic_rows_state_their_delta_and_are_charged_as_stated(project):
    project.configure(experiments=QUICK + SYNTHETIC)
    report = project.build(None, out=project.site)
    assert plan(report) == ["synthetic"]
    page = words(project.site / "index.html")
    assert "(called δ, delta) of up to 0.000001" in page
    assert "does not hold, is 0" not in page
    assert "first write plan = [&#34;synthetic&#34;]" in page
    project.configure(more='[policy]\nplan = ["synthetic"]', experiments=QUICK + SYNTHETIC)
    assert len(run_the_commands(project)) == 1
    spent = ledger(project.config)
    assert (spent.epsilon, spent.delta) == (1, 1e-6)
    # The public site cannot try synthetic rows, and must not plan another way on top of them.
    public = project.publish()
    assert (plan(public), public.judgement.proposed.epsilon) == (["synthetic"], 0)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"attributes": ""}, "Give each column a type"),
        ({"more": "[policy]\ntotal_epsilon = 0.9"}, "ε = 0.9 in all would fit"),
    ],
)
def test_a_command_that_would_be_refused_is_not_printed(project, settings, reason):
    project.configure(**settings)
    project.build(None, out=project.site)
    assert run_the_commands(project) == []
    assert reason in words(project.site / "index.html")


def test_the_default_limit_refuses_a_dear_export(project):
    with pytest.raises(PolicyError, match=r"from 0 to 100, and policy\.total_epsilon is 3"):
        project.export("records", epsilon=50)
    assert ledger(project.config).spends == []


@pytest.mark.parametrize("term", ["total_epsilon = 3", "delta = 1e-6", 'protects = "presence"'])
def test_a_written_term_refuses_an_export_with_no_guarantee(project, term):
    project.configure(more=f"[policy]\n{term}")
    with pytest.raises(PolicyError):
        project.export("records", epsilon=1, mechanism="two-coin", allow_no_guarantee=True)


def test_presence_is_protected_until_records_go_out(project):
    project.export("counts", epsilon=0.25)
    report = project.build()
    assert (ledger(project.config).protects, ledger(project.config).epsilon) == ("presence", 0.5)
    project.export("records", epsilon=0.5)
    assert (ledger(project.config).protects, ledger(project.config).epsilon) == ("values", 2)
    assert project.build(out=project.site) == report
    assert "have spent a total of ε = 2 " in words(project.site / "releases.html")
    with pytest.raises(PolicyError, match=r"from 2 to 3\.2"):
        project.export("counts", epsilon=0.3)


def test_a_snapshot_of_undeclared_labels_leaves_room_for_gaussian_exports(project):
    project.configure(DECLARED.split("categories")[0] + 'type = "category"')
    project.publish()
    for _ in range(3):
        project.export("synthetic", epsilon=1, rows=10)
    # ρ = 3 × 0.02436, which is ε = 1.81 at the δ of 9 in 10⁷ that the snapshot leaves.
    spent = ledger(project.config)
    assert (round(spent.epsilon, 2), spent.delta, spent.broken) == (2.81, 1e-6, [])
    with pytest.raises(PolicyError, match="total_epsilon is 3"):
        project.export("synthetic", epsilon=1, rows=10)


def test_the_filter_refuses_what_fits_only_if_it_was_fixed_in_advance(project):
    project.export("synthetic", epsilon=1, rows=10)
    with pytest.raises(PolicyError, match="with a margin"):
        project.export("counts", epsilon=1)
    project.export("counts", epsilon=0.875)
    assert ledger(project.config).epsilon == 2.75


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("costs", "epsilon", "delta"),
    [
        ([{"epsilon": 0.5}], 1, 0),
        ([{"epsilon": 0.005}] * 100, 1, 0),
        ([{"epsilon": 0.25, "delta": 1e-6}] * 2, 1, 2e-6 * (1 + math.exp(0.25))),
    ],
    ids=["pure", "many small", "thresholds"],
)
def test_an_earlier_ledger_keeps_its_totals_and_takes_more(project, version, costs, epsilon, delta):
    line = {"format": version, "release": "v0", "what": "export", "share": "counts"}
    project.store.folder.mkdir()
    lines = (json.dumps(line | {"model": "central"} | x) + "\n" for x in costs)
    (project.store.folder / "ledger.jsonl").write_text("".join(lines))
    spent = ledger(project.config)
    assert (spent.protects, spent.limit, spent.epsilon, spent.broken) == ("values", 3, epsilon, [])
    assert spent.delta == pytest.approx(delta, abs=1e-12)
    project.export("counts", epsilon=0.25)
    assert ledger(project.config).epsilon == epsilon + 1
    project.configure(more='[policy]\nprotects = "presence"')
    assert ledger(project.config).protects == "presence"


@pytest.mark.parametrize("version", [1, 2])
def test_a_release_signed_with_no_limit_keeps_its_verdict(project, version):
    shutil.copytree(SAMPLES / f"format-{version}", project.folder, dirs_exist_ok=True)
    path = project.store.folder / "v1/internal.json"
    raw = json.loads(path.read_bytes())
    report = raw["report"]
    report["policy"]["total_epsilon"] = report["budget"]["limit"] = None
    for row in report["recommendations"]:
        row["verdict"] = "ok"
    for proposal in report.get("proposals", ()):
        proposal["conflicts"] = []
    if version == 2:
        report["judgement"]["verdict"] = "weak"
    path.write_text(json.dumps(raw))
    project.configure(data='person = "patient"\nmax_rows_per_person = 2')
    (read,) = project.render()
    assert (read.policy.protects, read.policy.delta, read.policy.total_epsilon) == (
        ("values", None, None)
    )
    assert read.judgement.verdict == read.today.judgement.verdict == "weak"
    assert "Needs a decision" in words(project.site / "index.html")


def test_new_defaults_are_not_other_settings(project):
    shutil.copytree(SAMPLES / "format-2", project.folder, dirs_exist_ok=True)
    (project.folder / "notes.md").write_text("")
    settings = {
        "top": 'title = "Synthetic visits"\nnotes = "notes.md"',
        "data": 'person = "patient"\nmax_rows_per_person = 2',
        "experiments": EXPERIMENTS,
    }
    project.write(visits().assign(outcome="home", patient=range(2000)))
    # The sample's own table is not kept, so the data is what differs.
    for more, change in (("", "other data"), ('protects = "presence"', r"policy\.protects")):
        project.configure(ATTRIBUTES + more, **settings)
        with pytest.raises(InputError, match=change):
            project.build()


SMALL = {"a": [250, 150], "b": [100, 200, 60, 40], "c": [130, 80, 70, 50, 30, 20, 10, 10]}


def small_report(**settings):
    return advise(*(category(x, name) for name, x in SMALL.items()), **settings)


@pytest.mark.parametrize(
    ("policy", "kinds"),
    [
        ({}, ["target", "columns", "limit"]),
        ({"plan": ["counts", "records"], "total_epsilon": 9}, ["drop", "target", "columns"]),
    ],
)
@pytest.mark.slow
def test_each_remedy_for_the_plan_makes_it_fit_at_its_figure(policy, kinds):
    report = small_report(policy=policy)
    assert report.judgement.broken
    assert set(kinds) <= {x.kind for x in report.remedies}
    for remedy in report.remedies:
        change = tomllib.loads(remedy.lines)
        judged = small_report(**change | {"policy": policy | change["policy"]}).judgement
        assert not judged.broken, remedy.lines
        assert judged.total.epsilon == pytest.approx(remedy.total, rel=0.02), remedy.lines


def test_a_looser_target_is_met_by_fresh_runs():
    (remedy,) = (x for x in small_report().remedies if x.kind == "target")
    change = tomllib.loads(remedy.lines)
    most = change["policy"]["counts"]["misplaced"]
    for row in (x for x in small_report(**change).recommendations if x.share == "counts"):
        runs = misplaced_runs(SMALL[row.attribute], "counts", row.guaranteed_epsilon)
        assert np.mean(runs <= most + 1e-9) > 0.93


@pytest.mark.slow
def test_a_small_table_with_no_config_gets_a_way_forward(project, capsys):
    rng = np.random.default_rng(0)
    project.write({f"x{i}": rng.choice(list("abcde"), 400, p=[0.6] + [0.1] * 4) for i in range(5)})
    report = dpreport.build(project.data, out=project.site)
    terminal.show_advice(report)
    printed, page = capsys.readouterr().out, words(project.site / "index.html")
    within = [x for x in report.remedies if x.total <= 3]
    assert within
    for remedy in within:
        assert remedy.description in printed
        assert remedy.description in page
        config = tomllib.loads(remedy.lines)
        # A remedy starts with `dpreport init`, which writes the types.
        for name in (f"x{i}" for i in range(5)):
            config.setdefault("attributes", {}).setdefault(name, {})["type"] = "category"
        again = dpreport.build(pd.read_csv(project.data), config=config, out=None).judgement
        assert not again.broken, remedy.lines
