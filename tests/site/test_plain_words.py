"""What a newcomer is told by the summary, the ledger and the terminal."""

import shlex

import pytest
from typer.testing import CliRunner

import dpreport
from dpreport.commands.cli import app
from dpreport.site.writing import write_single_file
from tests.release.project import Project, visits
from tests.site.published import account, release, spend
from tests.site.test_reader import words

WARDS = '[statistics.wards]\nby = ["ward"]\nmargin = 30\n'


def test_laplace_noise_is_not_called_gaussian_for_a_thresholds_delta(tmp_path):
    project = Project(tmp_path)
    project.configure('[attributes.ward]\ntype = "category"', WARDS)
    (planned,) = project.build(None, out=project.site).today.pending
    assert (planned.mechanism, planned.cost.kind) == ("geometric", "approximate")
    page = words(project.site / "draft/statistics.html")
    assert "The noise is Laplace, which needs no δ. Finding the groups takes δ =" in page


def test_a_printed_command_runs_from_where_the_build_did(tmp_path, monkeypatch):
    for name in ("my table", "elsewhere"):
        (tmp_path / name).mkdir()
    Project(tmp_path / "my table").configure(more=WARDS)
    monkeypatch.chdir(tmp_path / "elsewhere")
    printed = CliRunner().invoke(app, ["build", "../my table/dpreport.toml"]).output
    command = printed.partition("To publish, run: dpreport ")[2].splitlines()[0]
    assert CliRunner().invoke(app, [*shlex.split(command), "--dry-run"]).exit_code == 0
    assert "my table" not in words(tmp_path / "elsewhere/site/index.html")


@pytest.mark.parametrize(
    ("costs", "said"),
    [
        ([1, 0.25], "ε = 1.25 , against a limit of 3. That leaves 1.75 for later releases."),
        ([1, 2], "That leaves nothing for later releases."),
        ([2, 2], "ε = 4 , against a limit of 3. That is over the limit."),
    ],
)
def test_the_ledger_says_what_is_left(tmp_path, costs, said):
    ledger = account(*(spend("v1", x) for x in costs))
    write_single_file(tmp_path / "one.html", release("v1"), [], ledger)
    assert said in words(tmp_path / "one.html")


@pytest.mark.slow
def test_a_table_with_no_config_that_misses_the_defaults_is_still_a_first_look(tmp_path):
    visits(150).to_csv(tmp_path / "table.csv", index=False)
    report = dpreport.build(tmp_path / "table.csv", out=tmp_path / "site")
    assert (report.judgement.verdict, report.judgement.published) == ("over-limit", None)
    banner, _, rest = words(tmp_path / "site/index.html").partition("What can be shared?")
    assert "A first look Records would need ε =" in banner
    assert "over the default limit of 3" in banner
    assert "Next, write a config: dpreport init table.csv" in banner
    assert not any(x in rest for x in ("Signature", "Your policy", "publish this report"))
