"""The tutorial runs as written, and the docs' links lead somewhere."""

import re
import shlex
import shutil
import subprocess
import sys

import pandas as pd
import pytest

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


@pytest.mark.slow
def test_the_tutorial(tmp_path):
    shutil.copy(ROOT / "data" / "adult.csv.gz", tmp_path)
    tutorial = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
    for language, block in re.findall(r"```(\w+)\n(.*?)```", tutorial, re.DOTALL):
        if language == "toml":
            (tmp_path / "dpreport.toml").write_text(block, encoding="utf-8")
        for command in re.findall(r"^dpreport .*", block, re.MULTILINE):
            subprocess.run([sys.executable, "-m", *shlex.split(command)], cwd=tmp_path, check=True)
    assert (tmp_path / "tables" / "people.csv").read_text().startswith("race,gender,estimate,")
    assert (tmp_path / "synthetic.csv").read_text().startswith("age,race,gender,hours-per-week,")
    history = (tmp_path / "public" / "releases.html").read_text(encoding="utf-8")
    assert "Export of synthetic" in history
    assert "Within the policy" in (tmp_path / "public" / "index.html").read_text(encoding="utf-8")
    needed = pd.read_csv(tmp_path / "site/2026-q1/shares.csv", index_col="share")["epsilon"]
    assert needed["statistics"] <= 0.6
    assert needed["synthetic"] <= 0.5
