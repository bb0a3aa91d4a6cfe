"""A build replaces only its own files, and all of them or none."""

import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pandas as pd
import pytest

import dpreport
from dpreport.durable import write_whole
from dpreport.errors import InputError
from dpreport.site.folder import check_destination, check_single_file, replace_folder
from dpreport.site.writing import write_single_file
from tests.release.project import files
from tests.site.published import account
from tests.support import need

OLD = {"index.html": b"old", "v1/index.html": b"old"}
NEW = {"index.html": b"new", "v2/index.html": b"new"}


def test_old_pages_go_and_what_hosting_needs_stays(tmp_path):
    replace_folder(tmp_path, OLD, "public")
    (tmp_path / ".git").mkdir()
    kept = {"CNAME": b"example.org", ".gitkeep": b"", ".git/HEAD": b"ref"}
    for name, content in kept.items():
        (tmp_path / name).write_bytes(content)
    replace_folder(tmp_path, NEW, "public")
    found = files(tmp_path)
    del found[".dpreport-site.json"]
    assert found == NEW | kept


@pytest.mark.parametrize("name", ["thesis.docx", "v1/notes.txt"])
def test_someone_elses_file_stops_the_build(tmp_path, name):
    replace_folder(tmp_path, OLD, "internal")
    (tmp_path / name).write_text("mine")
    before = files(tmp_path)
    with pytest.raises(InputError, match=f"did not write \\({name}\\)"):
        replace_folder(tmp_path, NEW, "internal")
    assert files(tmp_path) == before


def test_an_internal_site_never_replaces_a_public_one(tmp_path):
    replace_folder(tmp_path, OLD, "public")
    with pytest.raises(InputError, match="holds a public site"):
        replace_folder(tmp_path, NEW, "internal")


@pytest.mark.parametrize(
    ("owner", "step", "times"),
    [(Path, "write_bytes", 4), (Path, "replace", 5), (shutil, "copy2", 2)],
)
def test_a_failure_at_any_step_leaves_the_last_site_whole(
    tmp_path, monkeypatch, owner, step, times
):
    replace_folder(tmp_path, OLD, "public")
    before, real = files(tmp_path), getattr(owner, step)
    for failing in itertools.count():
        calls = itertools.count()

        def fragile(*arguments, calls=calls, failing=failing, **options):
            if next(calls) == failing:
                raise OSError(28, "No space left on device")
            return real(*arguments, **options)

        monkeypatch.setattr(owner, step, fragile)
        try:
            replace_folder(tmp_path, NEW, "public")
            break
        except InputError:
            assert files(tmp_path) == before
    assert failing == times
    assert (tmp_path / "index.html").read_bytes() == b"new"


def test_a_file_that_must_be_new_replaces_nothing_and_leaves_nothing(tmp_path):
    write_whole(tmp_path / "mine.toml", "first", overwrite=False)
    with pytest.raises(InputError, match="exists already"):
        write_whole(tmp_path / "mine.toml", "second", overwrite=False)
    assert files(tmp_path) == {"mine.toml": b"first"}


def test_the_single_file_replaces_only_a_report(tmp_path):
    (tmp_path / "mine.html").write_text("<p>mine</p>")
    for path in (tmp_path / "mine.html", tmp_path):
        with pytest.raises(InputError, match="not a dpreport report"):
            check_single_file(path, "public")


@pytest.mark.parametrize("audience", ["internal", "public"])
def test_a_kill_at_any_step_leaves_a_front_page_and_no_secret_unmarked(
    tmp_path, monkeypatch, audience
):
    out, real, killed = tmp_path / "site", Path.replace, []
    secret = {"index.html": b"secret", "v1/index.html": b"secret", "v1/x.csv": b"secret"}
    replace_folder(out, secret | {".gitignore": b"*"}, "internal")
    new = NEW | {"v1/index.html": b"new"} | ({".gitignore": b"*"} if audience != "public" else {})

    def watched(*arguments):
        real(*arguments)
        killed.append(shutil.copytree(out, tmp_path / f"killed-{len(killed)}"))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", watched)
        replace_folder(out, new, audience)
    assert len(killed) >= 6
    for folder in killed:
        left = {k: v for k, v in files(folder).items() if not k.startswith(".dpreport-building")}
        assert {"index.html", "v1/index.html"} <= set(left)
        if b"secret" in left.values():
            assert (left["index.html"], left[".gitignore"]) == (b"secret", b"*")
            assert b'"internal"' in left[".dpreport-site.json"]
        replace_folder(folder, new, audience)
        assert files(folder) == files(out)


@pytest.fixture
def ordinary_users_folder():
    """Root may write anywhere, so it stands down for the test."""
    user = os.geteuid()
    os.seteuid(user or 65534)
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)
    os.seteuid(user)


@pytest.mark.parametrize(
    ("check", "place", "locked"),
    [
        (check_destination, "site", "site"),
        (check_destination, "site", "site/v1"),
        (check_destination, "new/site", "."),
        (check_single_file, "report.html", "."),
        (check_single_file, "new/report.html", "."),
    ],
)
def test_a_read_only_place_is_found_beforehand(ordinary_users_folder, check, place, locked):
    folder = ordinary_users_folder
    replace_folder(folder / "site", OLD, "public")
    before = sorted(folder.rglob("*"))
    check(folder / place, "public")
    assert sorted(folder.rglob("*")) == before
    (folder / locked).chmod(0o555)
    with pytest.raises(InputError, match="cannot be written: Permission denied"):
        check(folder / place, "public")


def test_git_stages_a_public_single_file_and_no_confidential_one(tmp_path):
    need(shutil.which("git"), "git is not installed")
    config = {"experiments": {"counts": {"kind": "counts", "epsilon": 1, "trials": 5}}}
    report = dpreport.build(pd.DataFrame({"sex": ["F", "M"] * 300}), config=config, out=None)
    (tmp_path / ".gitignore").write_text("*.log")
    for name in ("mine.log", "q1.html"):
        (tmp_path / name).write_text("mine")
    for name in ("q[1].html", "q[1].html", "for board/#1 ε.html"):
        write_single_file(tmp_path / name, report, [], account())
    write_single_file(tmp_path / "public.html", report.replace(audience="public"), [], account())
    for command in ("init", "add -A", "ls-files -z"):
        git = subprocess.run(
            ["git", *command.split()], cwd=tmp_path, capture_output=True, text=True
        )
    staged = [".gitignore", "for board/.gitignore", "public.html", "q1.html", ""]
    assert git.stdout.split("\0") == staged
    assert (tmp_path / ".gitignore").read_text().count(".html") == 1
