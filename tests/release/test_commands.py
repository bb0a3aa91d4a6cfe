"""Exports and the ledger, as a steward runs them."""

import json
import re
import shlex
import shutil
from functools import partial

import pytest
from typer.testing import CliRunner

from dpreport import build, check, export, ledger
from dpreport.commands import terminal
from dpreport.commands.cli import app
from dpreport.errors import InputError, PolicyError
from dpreport.site.standing import Standing
from tests.release.project import QUICK, RESPONSE, ROOMY, files, visits

EXPORT = "export --release v1 --share counts"


@pytest.fixture
def run(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    return lambda line: CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)


def test_a_dry_run_says_the_cost_the_error_and_what_is_left_and_changes_nothing(project, run):
    project.configure(more='[policy]\nprotects = "values"')
    before, printed = files(project.folder), run(f"{EXPORT} --epsilon 0.5 --dry-run").output
    assert "from ε = 0 to ε = 2. 1 would be left of 3" in printed
    assert "ward: each count is within ±6" in printed
    assert files(project.folder) == before
    assert not project.store.folder.exists()


@pytest.mark.parametrize(
    ("share", "policy", "each"),
    [("counts", 'protects = "values"', 0.5), ("records", "", 1), ("counts", "", 1)],
)
def test_a_total_epsilon_is_what_is_charged(project, share, policy, each):
    project.configure(more=f"[policy]\n{policy}")
    manifest, _ = project.export(share, total_epsilon=2)
    assert [x["epsilon"] for x in manifest["attributes"]] == [each, each]
    assert ledger(project.config).epsilon == 2


def test_the_ledger_lists_a_dear_export(project, run):
    project.configure(more='[policy]\nprotects = "values"\ntotal_epsilon = 10')
    run(f"{EXPORT} --epsilon 2 --out a.csv")
    assert "Total, for people's values: ε = 8. 2 of 10 is left." in run("ledger").output
    statement = json.loads(run("ledger --json").output)
    assert (statement["epsilon"], statement["left"], len(statement["spends"])) == (8, 2, 1)


@pytest.mark.slow
def test_check_tells_an_overspend_from_a_next_release_that_would_not_fit(project, run):
    project.configure(more="[policy]\ntotal_epsilon = 2")
    project.export("counts", total_epsilon=2)
    assert "Nothing is overspent yet" in run("check").output
    project.configure(more="[policy]\ntotal_epsilon = 1")
    assert "Nothing is overspent yet" not in run("check").output


def test_one_epsilon_for_a_whole_table_is_not_printed_as_one_for_each_column(run):
    printed = run("export --release v1 --share synthetic --epsilon 2 --dry-run").output
    assert "One ε = 2 covers age and ward." in printed


def test_an_export_refuses_a_misspelt_plan(project):
    project.configure(more='[policy]\nplan = ["count"]')
    with pytest.raises(InputError, match='Did you mean "counts"'):
        project.export("counts", epsilon=1)


def test_the_commands_in_the_brief_carry_out_the_plan_with_round_figures(project, run):
    policy = '[policy]\nplan = ["counts", "records"]\nmax_epsilon = 9\ntotal_epsilon = 20'
    project.configure(more=policy, experiments=QUICK + RESPONSE)
    report = project.build(None)
    first, second = Standing(report).commands()
    assert first == "dpreport publish --release v1"
    each = [float(x) for x in re.findall(r"--each=\w+=([\d.]+)", second)]
    needed = [x.guaranteed_epsilon for x in report.recommendations if x.share == "records"]
    assert each == [min(y for y in (0.1, 0.2, 0.5, 1, 2, 3, 5) if y >= x) for x in needed]
    for command in (first, second):
        assert run(command.removeprefix("dpreport ")).exit_code == 0
    assert ledger(project.config).epsilon == pytest.approx(1 + sum(each))
    assert Standing(report).total.epsilon == pytest.approx(1 + sum(each))


@pytest.mark.parametrize("first", ["build", "publish", "export"])
@pytest.mark.slow
def test_a_release_is_of_one_table(project, first):
    project.configure(more=ROOMY)
    steps = {
        "build": project.build,
        "publish": project.publish,
        "export": lambda: project.export("counts", epsilon=1),
    }
    steps[first]()
    spends = project.store.ledger()
    project.write(visits(1999))
    for name in steps.keys() - {first} | {"export"}:
        with pytest.raises(InputError, match="is of other data"):
            steps[name]()
    assert project.store.ledger() == spends
    project.write(visits()[::-1])
    project.export("counts", epsilon=1)
    secret = json.loads((project.store.folder / "v1/table.json").read_text())["fingerprint"]
    holders = {x for x, text in files(project.folder).items() if secret.encode() in text}
    assert holders <= {"releases/v1/table.json", "releases/v1/internal.json"}


def test_a_column_that_is_mostly_undeclared_stops_an_export_before_it_spends(project):
    project.write(visits().assign(ward=lambda x: x["ward"].str[0]))
    with pytest.raises(InputError, match='values of "ward" are not among'):
        project.export("counts", epsilon=1)
    assert project.store.ledger() == []
    project.export("counts", epsilon=1, allow_undeclared=True)
    assert len(project.store.ledger()) == 1


def test_a_users_own_manifest_is_never_replaced(project):
    mine = project.folder / "z.csv.manifest.json"
    mine.write_text("mine")
    with pytest.raises(InputError, match="the manifest would replace it"):
        project.export("counts", "z.csv", epsilon=1)
    assert (mine.read_text(), project.store.ledger()) == ("mine", [])


@pytest.mark.parametrize(("out", "message"), [(None, "needs --out"), ("x" * 300 + ".csv", "long")])
def test_nowhere_to_write_is_a_clear_error(project, monkeypatch, out, message):
    monkeypatch.chdir(project.folder)
    with pytest.raises(InputError, match=message):
        export(project.config, release="v1", share="counts", epsilon=1, out=out)
    assert project.store.ledger() == []


@pytest.mark.parametrize(
    ("where", "spends", "said"),
    [
        ("dpreport.release.destination.write_table", 1, "The ledger keeps the charge"),
        ("dpreport.privacy.secure._apply", 0, "Nothing was spent"),
    ],
)
def test_ctrl_c_says_whether_the_charge_stands(project, run, monkeypatch, where, spends, said):
    def interrupted(*_):
        try:
            raise KeyboardInterrupt
        except KeyboardInterrupt as error:
            raise RuntimeError("Query interrupted") from error

    monkeypatch.setattr(where, interrupted)
    ended = run(f"{EXPORT} --epsilon 1 --out a.csv")
    assert (ended.exit_code, len(project.store.ledger())) == (130, spends)
    assert said in ended.output
    assert not list(project.folder.glob("*a.csv*"))


def test_a_site_that_cannot_be_written_does_not_hide_the_charge(project, monkeypatch):
    def read_only(*_):
        raise OSError(30, "Read-only file system")

    monkeypatch.setattr("dpreport.site.folder._write", read_only)
    with pytest.raises(InputError, match="the ledger keeps the charge for its snapshot"):
        project.publish(out=project.site)
    monkeypatch.undo()
    project.publish(out=project.site)
    assert len(project.store.ledger()) == 1


def test_building_a_data_file_says_that_the_config_beside_it_was_not_used(project, run):
    project.write(visits(60)[["ward"]])
    shutil.copy(project.data, project.folder / "other.csv")
    assert "run: dpreport build dpreport.toml" in run("build table.csv").output
    assert "dpreport.toml" not in run("build other.csv").output


def test_a_log_gets_a_line_for_each_stage(monkeypatch, capsys):
    clock = iter(range(0, 1000, 3))
    monkeypatch.setattr("rich.console.monotonic", lambda: next(clock))
    with terminal.progress() as progress:
        for step in ("Reading", "Finding ε: age", "Finding ε: ward", "Writing"):
            progress(step)
    assert capsys.readouterr().err.splitlines() == ["Reading …", "Finding ε …", "Writing …"]


@pytest.mark.parametrize("protects", ["presence", "values"])
def test_what_is_shown_as_left_can_be_spent_after_gaussian_noise(project, run, protects):
    project.configure(more=f'[policy]\nprotects = "{protects}"\n[statistics.w]\nby = ["ward"]')
    first = "--share statistics --mechanism gaussian --total-epsilon 1.9 --out first"
    printed = run(f"export --release v1 {first}").output
    statement = ledger(project.config)
    assert 0 < statement.left <= 3 - statement.epsilon
    assert f"{statement.left:g} is left of 3" in printed
    # Two attributes share it, and for people's values each weighs double.
    each = statement.left / (2 if protects == "presence" else 4)
    with pytest.raises(PolicyError):
        project.export("counts", epsilon=1.001 * each)
    project.export("counts", epsilon=each)


@pytest.mark.parametrize("mechanism", ["geometric", "gaussian"])
def test_a_refusal_names_an_epsilon_that_fits(project, mechanism):
    project.configure(more='[statistics.wards]\nby = ["ward"]')
    spend = partial(export, project.config, release="v1", share="statistics")
    spend(epsilon=1.9, mechanism="gaussian", out=project.folder / "first")
    with pytest.raises(PolicyError) as refusal:
        spend(epsilon=2.9, mechanism=mechanism, dry_run=True)
    fits = float(re.search(r"ε = ([\d.]+) in all would fit", str(refusal.value))[1])
    with pytest.raises(PolicyError):
        spend(epsilon=fits + 0.011, mechanism=mechanism, dry_run=True)
    assert spend(epsilon=fits, mechanism=mechanism, out=project.folder / "second").written


@pytest.mark.parametrize("command", [build, check, export])
def test_config_is_documented_for_a_dataframe_alone(project, command):
    assert "config: The settings for a DataFrame" in command.__doc__
    options = {"release": "v1", "share": "counts"} if command is export else {}
    with pytest.raises(InputError, match="goes with a DataFrame"):
        command(project.data, config={}, **options)


def test_repeated_options_reach_the_library(project, run):
    printed = run(f"{EXPORT} --each age=0.5 --each ward=0.25 --dry-run").output
    assert "It costs ε = 0.75 in all." in printed
    book = {"fields": [{"name": "ward", "constraints": {"enum": ["North", "South", "East"]}}]}
    (project.folder / "book.json").write_text(json.dumps(book))
    run("init table.csv --out new.toml --codebook book.json --confirmed ward --skip 0")
    assert 'categories = ["North", "South", "East"]' in (project.folder / "new.toml").read_text()
