"""Kills, a full disk and races: no entry is lost, and no output exists without its entry."""

import ast
import errno
import itertools
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from dpreport.durable import ASIDE, PARTIAL
from dpreport.errors import InputError
from tests.release.project import Project
from tests.support import ROOT

EXPORT = ["export", "--release", "v1", "--share", "counts", "--epsilon", "0.5", "--out"]


def noisy_files(project):
    """Whole or partial."""
    found = (x for x in project.folder.rglob("*") if x.is_file() and "manifest" not in x.name)
    return [x for x in found if any(y in x.read_bytes() for y in (b'"scale"', b",count"))]


@pytest.mark.parametrize("action", ["snapshot", "export"])
@pytest.mark.slow
def test_a_disk_that_fills_at_any_write(tmp_path, monkeypatch, action):
    sync, outcomes = os.fsync, set()
    for last in itertools.count(1):
        (tmp_path / str(last)).mkdir()
        project, calls = Project(tmp_path / str(last)), itertools.count(1)
        project.export("counts", "earlier.parquet", epsilon=0.1)
        earlier, before = project.store.ledger(), noisy_files(project)

        def full(descriptor, calls=calls, last=last):
            if next(calls) >= last:
                raise OSError(errno.ENOSPC, "No space left on device")
            sync(descriptor)

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", full)
            try:
                project.publish() if action == "snapshot" else project.export("counts", epsilon=1)
                break
            except InputError as error:
                message = str(error)
        ledger = project.store.ledger()
        assert "No space left" in message
        assert ledger[:1] == earlier
        assert len(ledger) == 2 or noisy_files(project) == before
        assert not list(project.folder.rglob("*.partial"))
        assert len(project.store.reports("public")) <= len(ledger) - 1
        outcomes.add(len(ledger))
    assert outcomes == {1, 2}


def test_a_build_that_is_stopped_during_the_experiments_costs_nothing(project):
    def stop(step):
        if "experiments" in step:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        project.publish(progress=stop)
    assert (project.store.ledger(), noisy_files(project)) == ([], [])


@pytest.mark.slow
def test_a_second_build_waits_and_reuses_the_first_ones_snapshot(project):
    waiting, later = threading.Event(), []
    with ThreadPoolExecutor(1) as pool:

        def start_another(_):
            if not later:
                later.append(pool.submit(project.publish, progress=lambda _: waiting.set()))
                assert waiting.wait(60)

        assert project.publish(progress=start_another) == later[0].result()
    assert len(project.store.ledger()) == 1


def test_a_reader_is_not_upset_when_a_writer_clears_its_scratch_folder(project, monkeypatch):
    project.export("counts", epsilon=0.1)
    store, scandir = project.store, os.scandir

    def cleared_once_listed(path):
        (aside := store.folder / f"{ASIDE}0{PARTIAL}").mkdir(exist_ok=True)
        if Path(path) == aside:
            aside.rmdir()
        return scandir(path)

    monkeypatch.setattr(os, "scandir", cleared_once_listed)
    assert store.taken() == {"v1"}
    assert store.unpublished("v1") == []


@pytest.mark.slow
def test_a_write_that_the_system_cuts_short_leaves_no_export(project):
    resource = pytest.importorskip("resource")
    # Only the export, whose labels are longer than these cells, is too large to write.
    project.write({"age": [1] * 1500, "ward": ""})
    command = [sys.executable, "-B", "-m", "dpreport", *EXPORT, "out.csv", "--share", "records"]
    ended = subprocess.run(
        command,
        cwd=project.folder,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000)),
    )
    assert ended.returncode == 2
    assert "The ledger keeps the charge" in ended.stderr
    assert len(project.store.ledger()) == 1
    left = {x.name for x in project.folder.iterdir()}
    assert left == {".gitignore", "dpreport.toml", "table.csv", "releases"}


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks")
def test_in_200_kills_and_20_races_no_output_is_uncharged_and_no_charge_is_doubled(tmp_path):
    command = [sys.executable, "-m", "tests.release.kills", tmp_path, "200", "20"]
    ended = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    left = ast.literal_eval(ended.stdout)
    assert left.pop("races") == 20
    assert sum(sum(x.values()) for x in left.values()) == 200
    assert set(left["publication"]) == set(left["build"]) == {"nothing", "whole"}
    assert set(left["export"]) == set(left["snapshot"]) == {"nothing", "charged", "whole"}


@pytest.mark.slow
def test_a_disk_that_fills_leaves_a_publication_whole_or_absent(tmp_path, monkeypatch):
    sync, outcomes = os.fsync, set()
    for last in (1, 2, 3, 4, 5, 7, 9):
        (tmp_path / str(last)).mkdir()
        project, calls = Project(tmp_path / str(last)), itertools.count(1)
        project.configure(more='[statistics.w]\nby = ["ward", "age"]\nwhere = { age = [0, 90] }')

        def full(descriptor, calls=calls, last=last):
            if next(calls) >= last:
                raise OSError(errno.ENOSPC, "No space left on device")
            sync(descriptor)

        def storing(step, full=full):
            if step.startswith("Storing"):
                monkeypatch.setattr(os, "fsync", full)

        with pytest.raises(InputError, match="No space left") as refusal:
            project.release(progress=storing)
        monkeypatch.undo()
        outcomes.add(charged := len(project.store.ledger()))
        assert ("costs nothing" in str(refusal.value)) == bool(charged)
        if charged:
            project.data.unlink()
        assert list(project.release().tables) == ["w"]
        assert len(project.store.ledger()) == 1
    assert outcomes == {0, 1}
