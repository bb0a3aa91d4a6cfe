"""The package, installed away from the checkout, must build, export and audit by itself."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pyreadstat
import pytest

from tests.support import ROOT, need

pytestmark = pytest.mark.slow


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(folder):
    """Built by way of the source distribution, from a copy, so that no stale file can help."""
    source = folder / "source"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info"))
    shutil.rmtree(source / "site")
    call(sys.executable, "-m", "build", "--outdir", folder / "dist", source)
    return next((folder / "dist").glob("*.whl"))


def git_url(_):
    need((ROOT / ".git").exists() and shutil.which("git"), "this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_installed_copy_does_every_job(package, tmp_path):
    target = tmp_path / "installed"
    call(sys.executable, "-m", "pip", "install", "--no-deps", "--target", target, package(tmp_path))
    modules = [
        {path.relative_to(root) for path in (root / "dpreport").rglob("*.py")}
        for root in (ROOT, target)
    ]
    assert modules[0] <= modules[1]

    people = pd.DataFrame({"age": [30, 41, 52] * 100, "sex": [1.0, 2.0] * 150})
    people.to_csv(tmp_path / "people.csv", index=False)
    labels = {"sex": {1: "Male", 2: "Female"}}
    pyreadstat.write_sav(people, tmp_path / "people.sav", variable_value_labels=labels)
    # -S leaves out the checkout's editable install; the libraries come from this environment.
    path = os.pathsep.join([str(target), str(Path(pd.__file__).parents[1])])

    def dpreport(line):
        command = (sys.executable, "-S", target / "bin" / "dpreport", *line.split())
        return call(*command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": path})

    dpreport("init people.sav")
    assert "Read 300 rows" in dpreport("build")
    assert (tmp_path / "site" / "draft" / "attributes" / "sex.html").is_file()
    dpreport("export --release v1 --share statistics --epsilon 1 --out tables.xlsx")
    assert "Female" in pd.read_excel(tmp_path / "tables.xlsx").to_string()
    dpreport("export --release v1 --share synthetic --epsilon 1 --rows 50 --out made.csv")
    assert len(pd.read_csv(tmp_path / "made.csv", skip_blank_lines=False)) == 50
    dpreport("audit people.csv people.csv --out audit")
    assert (tmp_path / "audit" / "audit.csv").is_file()
