"""A build replaces only its own files, and all of them or none."""

import itertools
from pathlib import Path

import pytest

from dpreport.errors import InputError
from dpreport.report.folder import replace_folder
from dpreport.report.site import check_single_file
from tests.release.project import files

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


@pytest.mark.parametrize("step", ["write_bytes", "replace"])
def test_a_failure_at_any_step_leaves_the_last_site_whole(tmp_path, monkeypatch, step):
    replace_folder(tmp_path, OLD, "public")
    before, real = files(tmp_path), getattr(Path, step)
    for failing in itertools.count():
        calls = itertools.count()

        def fragile(*arguments, calls=calls, failing=failing):
            if next(calls) == failing:
                raise OSError(28, "No space left on device")
            return real(*arguments)

        monkeypatch.setattr(Path, step, fragile)
        try:
            replace_folder(tmp_path, NEW, "public")
            break
        except InputError:
            assert files(tmp_path) == before
    assert failing >= 5
    assert (tmp_path / "index.html").read_bytes() == b"new"


def test_the_single_file_replaces_only_a_report(tmp_path):
    (tmp_path / "mine.html").write_text("<p>mine</p>")
    for path in (tmp_path / "mine.html", tmp_path):
        with pytest.raises(InputError, match="not a dpreport report"):
            check_single_file(path, "public")
