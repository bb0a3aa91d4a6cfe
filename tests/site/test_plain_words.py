"""What a newcomer is told by the summary, the ledger and the terminal."""

import shlex

from typer.testing import CliRunner

from dpreport.commands.cli import app
from tests.release.project import Project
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
