"""The tutorial runs as written, the docs' links lead somewhere, and they miss no key or flag."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest
from typer.main import get_command
from typer.testing import CliRunner

import dpreport
from dpreport.commands.cli import app
from dpreport.config import Config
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


@pytest.fixture(scope="module")
def manual():
    return "\n".join(x.read_text(encoding="utf-8") for x in PAGES)


def test_the_paths_of_modules_and_tests_exist(manual):
    paths = re.findall(r"`((?:dpreport|tests|benchmarks)/[\w/.-]*)`", manual)
    # The architecture page's worked example names files for its reader to write.
    assert [x for x in paths if not (ROOT / x).exists() and "/size" not in x] == []


def test_every_config_key_is_documented(manual):
    schema = Config.model_json_schema()
    keys = {key for x in (schema, *schema["$defs"].values()) for key in x.get("properties", ())}
    assert sorted(x for x in keys if not re.search(rf"[`.\[]{x}\b", manual)) == []


def test_every_command_and_flag_is_documented(manual):
    table = (ROOT / "docs" / "config.md").read_text(encoding="utf-8")
    for name, command in get_command(app).commands.items():
        assert f"| `dpreport {name} " in table
        for flag in (x for option in command.params for x in option.opts if x.startswith("--")):
            # The flags of `init` are documented as the config keys that they write.
            assert flag in manual or (name == "init" and flag[2:].replace("-", "_") in manual)


def follow(text):
    """Save each config and run each command, in the current folder."""
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "toml":
            Path("dpreport.toml").write_text(block, encoding="utf-8")
        for command in re.findall(r"^dpreport (.*)", block, re.MULTILINE):
            ended = CliRunner().invoke(
                app, shlex.split(command, comments=True), catch_exceptions=False
            )
            assert ended.exit_code == 0, ended.output


@pytest.mark.slow
def test_the_readmes_first_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    shutil.copy(ROOT / "data" / "adult.csv.gz", "data")
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    first, _, second = readme.partition("## Audit")[0].partition("## Choose ε")
    pd.read_csv("data/adult.csv.gz")[["age", "gender", "race"]].to_csv("stays.csv", index=False)
    follow(first)
    assert Path("public/v1/index.html").exists()
    shutil.rmtree("releases")
    follow(second)
    needed = pd.read_csv("site/draft/shares.csv", index_col="share")["epsilon"]
    assert f"needs ε = {needed['statistics']:g}," in readme
    hours = pd.read_csv("tables/hours.csv", index_col=["gender", "income"])
    truth = pd.read_csv("data/adult.csv.gz").groupby(["gender", "income"])["hours-per-week"].mean()
    # Over ten times the margin that was asked for.
    assert ((hours["estimate"] / truth).dropna() - 1).abs().lt(0.25).sum() == 4


@pytest.mark.slow
def test_the_tutorial(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    visits = runpy.run_path(ROOT / "data" / "make_clinic.py")["clinic"]()["visits"]
    visits.to_csv("clinic-visits.csv", index=False)
    follow((ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8"))
    assert "publish --release 2025-Q4" in Path("site/index.html").read_text(encoding="utf-8")
    assert [x.release for x in dpreport.ledger().spends] == ["2025-Q3", "2025-Q4"]
    assert Path("public/2025-Q3/index.html").exists()
    patients = dpreport.publish(release="2025-Q4").tables["patients"].set_index("department")
    last = visits[visits["visit_date"] >= "2025-10-01"]
    truth = last.groupby("department")["patient_id"].nunique()
    # Far wider than the margin, and far narrower than the figures for all eight quarters.
    assert (patients["estimate"] - truth).dropna().abs().lt(0.3 * truth + 150).sum() == 7
