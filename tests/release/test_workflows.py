import re
import shutil
import subprocess

import pytest

from tests.support import ROOT, need


def users_workflow():
    guide = (ROOT / "docs" / "publishing.md").read_text(encoding="utf-8")
    (workflow,) = re.findall(r"```yaml\n(.*?)```", guide, re.DOTALL)
    return workflow


def test_the_users_workflow_never_reads_the_data():
    commands = re.findall(r"run: (dpreport .*)", users_workflow())
    assert commands == ["dpreport render --audience public"]


@pytest.mark.slow
def test_actionlint_passes_both_workflows_and_fails_a_broken_one(tmp_path):
    need(shutil.which("actionlint"), "actionlint is not installed")
    users, broken = tmp_path / "users.yml", tmp_path / "broken.yml"
    users.write_text(users_workflow(), encoding="utf-8")
    broken.write_text(users_workflow().replace("needs: build", "needs: bild"), encoding="utf-8")
    ours = ROOT / ".github" / "workflows" / "pages.yml"
    assert subprocess.run(["actionlint", ours, users]).returncode == 0
    assert subprocess.run(["actionlint", broken]).returncode == 1
