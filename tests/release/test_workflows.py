import re
import shutil
import subprocess

import pytest
import yaml

from dpreport.release.workflow import WORKFLOW, workflow
from tests.support import ROOT, need


def test_the_users_workflow_never_reads_the_data(tmp_path):
    assert re.findall(r"run: (dpreport .*)", WORKFLOW) == ["dpreport render --audience public"]
    (tmp_path / ".git").mkdir()
    steps = yaml.safe_load(workflow(tmp_path / "a: b/c.toml"))["jobs"]["build"]["steps"]
    assert {"run": "dpreport render 'a: b/c.toml' --audience public"} in steps


@pytest.mark.slow
def test_actionlint_passes_both_workflows_and_fails_a_broken_one(tmp_path):
    need(shutil.which("actionlint"), "actionlint is not installed")
    users, broken = tmp_path / "users.yml", tmp_path / "broken.yml"
    users.write_text(WORKFLOW, encoding="utf-8")
    broken.write_text(WORKFLOW.replace("needs: build", "needs: bild"), encoding="utf-8")
    ours = ROOT / ".github" / "workflows" / "pages.yml"
    assert subprocess.run(["actionlint", ours, users]).returncode == 0
    assert subprocess.run(["actionlint", broken]).returncode == 1
