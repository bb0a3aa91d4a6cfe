"""The tutorial runs as written, and the docs' links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from dpreport.commands.cli import app
from tests.support import ROOT

PAGES = [ROOT / "README.md", ROOT / "data" / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda x: x.relative_to(ROOT).as_posix())
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    for path, anchor in links:
        target = page.parent / (path or page.name)
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), anchor


def follow(text):
    """Save each config and run each command, in the current folder."""
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "toml":
            Path("dpreport.toml").write_text(block, encoding="utf-8")
        for command in re.findall(r"^dpreport (.*)", block, re.MULTILINE):
            ended = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
            assert ended.exit_code == 0, ended.output


@pytest.mark.slow
def test_the_readmes_first_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    shutil.copy(ROOT / "data" / "adult.csv.gz", "data")
    follow((ROOT / "README.md").read_text(encoding="utf-8").partition("A survey file")[0])
    hours = pd.read_csv("tables/hours.csv", index_col=["gender", "income"])
    truth = pd.read_csv("data/adult.csv.gz").groupby(["gender", "income"])["hours-per-week"].mean()
    # Over ten times the margin that was asked for.
    assert ((hours["estimate"] / truth).dropna() - 1).abs().lt(0.25).sum() == 4


@pytest.mark.slow
def test_the_tutorial(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "data" / "adult.csv.gz", tmp_path)
    follow((ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8"))
    assert (tmp_path / "tables" / "people.csv").read_text().startswith("race,gender,estimate,")
    assert (tmp_path / "synthetic.csv").read_text().startswith("age,race,gender,hours-per-week,")
    history = (tmp_path / "public" / "releases.html").read_text(encoding="utf-8")
    assert "Export of synthetic rows" in history
    assert "Within the policy" in (tmp_path / "public" / "index.html").read_text(encoding="utf-8")
    needed = pd.read_csv(tmp_path / "site/2026-q1/shares.csv", index_col="share")["epsilon"]
    assert needed["statistics"] <= 0.6
    assert needed["synthetic"] <= 0.5
