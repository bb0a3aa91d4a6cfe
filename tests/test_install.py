"""The package, installed away from the checkout, must build a site by itself."""

import os
import shutil
import subprocess
import sys
import sysconfig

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
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "site")
    )
    call(sys.executable, "-m", "build", "--outdir", folder / "dist", source)
    return next((folder / "dist").glob("*.whl"))


def git_url(_):
    need((ROOT / ".git").exists() and shutil.which("git"), "this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_installed_copy_builds_a_site(package, tmp_path):
    target = tmp_path / "installed"
    call(sys.executable, "-m", "pip", "install", "--no-deps", "--target", target, package(tmp_path))
    modules = [
        {path.relative_to(root) for path in (root / "dpreport").rglob("*.py")}
        for root in (ROOT, target)
    ]
    assert modules[0] <= modules[1]

    (tmp_path / "people.csv").write_text("age,sex\n" + "30,F\n41,M\n52,F\n" * 50)
    # -S leaves out the checkout's editable install; the libraries come from this environment.
    path = os.pathsep.join([str(target), sysconfig.get_path("purelib")])
    command = (sys.executable, "-S", target / "bin" / "dpreport", "build", "people.csv")
    printed = call(*command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": path})
    assert "Read 150 rows" in printed
    assert (tmp_path / "site" / "draft" / "attributes" / "age.html").is_file()
