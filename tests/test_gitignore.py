"""`git add -A` stages nothing that holds the true rows or their counts."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

import dpreport
from tests.support import need

ROWS = "ward\n" + "North\nSouth\n" * 30
CONFIG = """\
data = {{ path = "data/t.csv", open = {} }}
attributes.ward.categories = ["North", "South"]
experiments.counts = {{ kind = "counts", epsilon = 1 }}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    need(shutil.which("git"), "git is not installed")
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()


def git(*words):
    command = ["git", "-c", f"core.excludesFile={os.devnull}", *words]
    return subprocess.run(command, check=True, capture_output=True).stdout.decode()


def staged():
    git("init")
    git("add", "-A")
    return {x for x in git("ls-files", "-z").split("\0")[:-1] if not x.endswith(".gitignore")}


@pytest.mark.parametrize(
    ("name", "other"),
    [
        ("data[1].csv", "data1.csv"),
        ("#x", "data/#x"),
        ("!a b.csv ", "!a b.csv"),
        ("*.csv", "a.csv"),
        ("data/é\\.csv", "data/é.csv"),
    ],
)
def test_init_ignores_that_very_file_and_keeps_the_users_rules(name, other):
    Path(".gitignore").write_bytes(mine := b"# caf\xe9\r\n*.log")
    for path in (name, other, "run.log"):
        Path(path).write_text(ROWS)
    dpreport.init(name)
    dpreport.init(name, "again.toml")
    assert staged() == {other, "dpreport.toml", "again.toml"}
    assert Path(".gitignore").read_bytes().startswith(mine)
    assert Path(name).with_name(".gitignore").read_bytes().count(b"Confidential") == 1


def test_a_table_elsewhere_in_the_repository_is_ignored_and_one_outside_left_alone(monkeypatch):
    Path("project/configs").mkdir(parents=True)
    for path in ("data/t.csv", "project/t.csv"):
        Path(path).write_text(ROWS)
    git("init", "project")
    monkeypatch.chdir("project/configs")
    dpreport.init("../t.csv")
    dpreport.init("../../data/t.csv", "far.toml")
    monkeypatch.chdir("..")
    assert staged() == {"configs/dpreport.toml", "configs/far.toml"}
    assert not Path("../data/.gitignore").exists()


@pytest.mark.parametrize("public", [False, True])
def test_an_export_ignores_a_hand_written_configs_table_unless_it_is_open(public):
    Path("data/t.csv").write_text(ROWS)
    Path("dpreport.toml").write_text(CONFIG.format(str(public).lower()))
    dpreport.export(release="v1", share="counts", epsilon=0.5, out="out.csv")
    assert ("data/t.csv" in staged()) == public


def test_a_build_leaves_only_the_config_to_commit():
    Path("data/t.csv").write_text(ROWS)
    Path("dpreport.toml").write_text(CONFIG.format("false"))
    dpreport.build(single_file="my report.html")
    assert staged() == {"dpreport.toml"}
