"""What copying, merging and killing leave in releases/ and at an export's destination."""

import json
import os
import shutil
import subprocess

import pandas as pd
import pytest

import dpreport
from dpreport.errors import InputError, PolicyError
from dpreport.spreadsheet import to_csv
from tests.release.project import DECLARED, Project
from tests.support import need

POLICY = '[policy]\nprotects = "presence"\ntotal_epsilon = 2\n'
TABLES = '[statistics.wards]\nby = ["ward"]\n[statistics.ages]\nby = ["age"]\n'


@pytest.fixture(autouse=True)
def _configured(project):
    project.configure(more=POLICY + TABLES)


def tables(project, out, epsilon=0.25, **options):
    options = {"release": "v1", "share": "statistics", "epsilon": epsilon} | options
    return dpreport.export(
        project.config, out=project.folder / out, mechanism="geometric", **options
    )


def spent(project):
    return sorted(x.epsilon for x in project.store.ledger())


def git(project, line):
    identity = "-c user.name=Test -c user.email=test@example.org"
    command = ["git", "-C", project.folder, *identity.split(), *line.split()]
    return subprocess.run(command, capture_output=True, text=True)


def litter(path):
    for name in ("{} (1)", "{} 2", "{}-LAPTOP", "Copy of {}"):
        copy = shutil.copytree if path.is_dir() else shutil.copy
        copy(path, path.with_name(name.format(path.stem) + path.suffix))
    path.with_name(f"._{path.name}").write_bytes(b"\0\5\x16\7\xff")


@pytest.mark.slow
def test_copies_neither_stop_spending_nor_count_twice_nor_reach_git(project):
    need(shutil.which("git"), "git is not installed")
    project.build()
    project.publish()
    tables(project, "first", publish=True)
    for path in [*project.store.folder.rglob("*.json*"), project.store.folder / "v1"]:
        litter(path)
    tables(project, "second", 0.5)
    assert spent(project) == [0.25, 0.5, 1]
    assert [(x.release, len(x.published)) for x in project.store.reports("public")] == [("v1", 1)]
    git(project, "init")
    seen = git(project, "ls-files --others --exclude-standard releases").stdout
    assert [x in seen for x in ("public.json", "internal", "table")] == [True, False, False]


def test_a_lost_line_is_named_once_and_counts_once_however_often_it_is_put_back(project):
    tables(project, "first")
    (receipt,) = (project.store.folder / "_receipts").iterdir()
    line, ledger = receipt.read_text(), project.store.folder / "ledger.jsonl"
    litter(receipt)
    ledger.write_text("")
    with pytest.raises(InputError, match=f"lost 1 line.* holds: {receipt.name}\\.$"):
        spent(project)
    receipt.unlink()
    with pytest.raises(InputError, match="lost 1 line"):
        spent(project)
    ledger.write_text(line * 2)
    tables(project, "second", 0.5)
    assert spent(project) == [0.25, 0.5]


@pytest.mark.parametrize("publish", [False, True])
def test_figures_whose_line_and_receipt_are_both_lost_stop_spending(project, publish):
    """`git stash -u`, or another branch, takes both away and leaves the files that git ignores."""
    tables(project, "first", 0.125, publish=publish)
    ledger, receipts = (project.store.folder / x for x in ("ledger.jsonl", "_receipts"))
    before = ledger.read_text()
    tables(project, "second", publish=publish)
    ledger.write_text(before)
    shutil.rmtree(receipts)
    for spend in (lambda: tables(project, "third", release="v2"), project.release):
        with pytest.raises(InputError, match='lacks the figures of release "v1"'):
            spend()
    assert spent(project) == [0.125]


def test_folders_that_link_to_one_ledger_share_its_lock_and_miss_it(project, tmp_path_factory):
    tables(project, "first")
    ledger, other = project.store.folder / "ledger.jsonl", Project(tmp_path_factory.mktemp("other"))
    other.store.folder.mkdir()
    (other.store.folder / ledger.name).symlink_to(ledger)
    with project.store.locked(), pytest.raises(RuntimeError, match="Waiting"):
        other.export("counts", epsilon=0.25, progress=interrupt)
    ledger.unlink()
    with pytest.raises(InputError, match=r"ledger\.jsonl cannot be read"):
        other.export("counts", "counts.csv", epsilon=0.25)


def interrupt(message):
    raise RuntimeError(message)


def test_like_lines_from_before_ids_each_count_and_are_each_missed(project):
    fields = {"release": "v0", "what": "export", "share": "counts", "model": "central"}
    line = json.dumps({"format": 1, **fields, "epsilon": 0.125}) + "\n"
    project.store.folder.mkdir()
    (ledger := project.store.folder / "ledger.jsonl").write_text(line * 2)
    tables(project, "first")
    assert spent(project) == [0.125, 0.125, 0.25]
    ledger.write_text(ledger.read_text().removeprefix(line))
    with pytest.raises(InputError, match="lost 1 line"):
        spent(project)


@pytest.mark.parametrize("style", [None, pytest.param("merge", marks=pytest.mark.slow), "diff3"])
def test_two_clones_that_both_publish_merge(project, tmp_path_factory, style):
    need(shutil.which("git"), "git is not installed")

    def publish(clone, epsilon):
        tables(clone, f"out-{epsilon}", epsilon, publish=True)
        git(clone, "add releases")
        git(clone, "commit --message spend")

    git(project, "init")
    publish(project, 0.125)
    other = tmp_path_factory.mktemp("clone")
    git(project, f"clone . {other}")
    other = Project(other)
    other.configure(more=POLICY + TABLES)
    publish(project, 0.25)
    publish(other, 0.5)
    if style:  # As where a host merges with no regard to .gitattributes.
        (other.folder / ".git/info/attributes").write_text("ledger.jsonl merge=text")
    merged = git(other, f"-c merge.conflictStyle={style or 'merge'} pull --no-rebase --no-edit")
    ledger = other.store.folder / "ledger.jsonl"
    assert (merged.returncode, "=======" in ledger.read_text()) == (bool(style), bool(style))
    assert spent(other) == [0.125, 0.25, 0.5]
    tables(other, "last", 1, publish=True)
    first, *both, last = (x.epsilon for x in other.store.published("v1"))
    assert (first, sorted(both), last) == (0.125, [0.25, 0.5], 1)
    assert len(list(map(json.loads, ledger.read_text().splitlines()))) == 4


def test_published_files_with_a_bare_number_keep_their_order(project):
    for number in (2, 10):
        tables(project, f"out{number}", number / 100, publish=True)
        (made,) = project.store.folder.glob("v1/published-*-*.json")
        made.rename(made.with_name(f"published-{number}.json"))
    tables(project, "new", 0.05, publish=True)
    assert [x.epsilon for x in project.store.published("v1")] == [0.02, 0.1, 0.05]


def test_conflict_markers_in_a_release_are_named(project):
    (path := project.store.folder / "v1/public.json").parent.mkdir(parents=True)
    path.write_text("<<<<<<< HEAD\n{}\n=======\n{}\n>>>>>>> theirs\n")
    with pytest.raises(InputError, match=r"public\.json holds git's conflict markers"):
        tables(project, "out")


@pytest.mark.parametrize("made_first", [False, True])
def test_a_folder_is_whole_or_absent_at_every_step(project, monkeypatch, made_first):
    """A kill leaves the disk as it is at that moment, so this looks before each sync."""
    out, sync, seen = project.folder / "out", os.fsync, set()
    if made_first:
        out.mkdir(0o700)

    def look(descriptor):
        seen.add(tuple(sorted(x.name for x in out.glob("*"))))
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", look)
    tables(project, "out")
    assert seen == {(), ("ages.csv", "manifest.json", "wards.csv")}
    assert not made_first or os.name != "posix" or out.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("out", ["out", "out.xlsx"])
def test_a_lone_manifest_neither_blocks_the_retry_nor_is_lost(project, out):
    path, manifest = tables(project, out).written
    for epsilon in (0.25, 0.5):
        for file in list(path.glob("*.csv")) if path.is_dir() else [path]:
            file.unlink()
        tables(project, out, epsilon)
    assert json.loads(manifest.read_bytes())["epsilon"] == 0.5
    (aside,) = project.folder.glob(f"{out}.manifest.*.json")
    assert json.loads(aside.read_bytes())["epsilon"] == 0.25


@pytest.mark.parametrize("out", ["o.xls", "o.ODS", "o.csv.gz", "o.json", "o.sas7bdat"])
def test_a_kind_of_file_that_is_not_written_is_refused_before_the_charge(project, out):
    with pytest.raises(InputError, match="must be a folder"):
        tables(project, out)
    assert (spent(project), (project.folder / out).exists()) == ([], False)


def test_a_folders_name_may_hold_a_dot(project):
    (project.folder / "tables.final").mkdir()
    for out in ("2026.q1", "v1.2", "tables.final"):
        tables(project, out)
        assert (project.folder / out / "wards.csv").exists()


def test_a_header_is_text_in_a_sites_csv():
    table = pd.DataFrame({"=2+2": ["-a"], "self": ["b"], "@n": [-1]})
    assert to_csv(table) == b"'=2+2,self,'@n\r\n'-a,b,-1\r\n"


@pytest.mark.slow
def test_a_header_is_text_in_the_export_and_on_the_public_site(project):
    project.write({"age": 30, "=2+2": ["North", "South"] * 50})
    declared = DECLARED.replace("attributes.ward", 'attributes."=2+2"')
    project.configure(declared, POLICY + '[statistics.wards]\nby = ["=2+2"]')
    tables(project, "out", publish=True)
    project.publish(out=project.site)
    for path in (project.folder / "out/wards.csv", project.site / "v1/published/wards.csv"):
        assert path.read_text().startswith("'=2+2,")
    for path in project.site.rglob("*.csv"):
        assert not (pd.read_csv(path, header=None, dtype=str) == "=2+2").any(axis=None)


def test_a_new_population_is_refused_until_it_is_declared_apart_from_all_others(project):
    def configure(population, *apart):
        data = f'population = "{population}"' + f"\napart_from = {list(apart)}" * bool(apart)
        project.configure(data=data, more=POLICY + TABLES)

    configure("patients")
    tables(project, "first", 2)
    configure("patient")
    for spend in (lambda: tables(project, "second", 2), project.publish):
        with pytest.raises(PolicyError, match=r'apart_from = \["patients"\]'):
            spend()
    configure("staff", "Patients")
    tables(project, "second", 1)
    configure("visitors", "patients")
    with pytest.raises(PolicyError, match=r'apart_from = \["patients", "staff"\]'):
        tables(project, "third", 1)
    configure("patients")
    with pytest.raises(PolicyError, match=r"from 2 to 3"):
        tables(project, "third", 1)
    assert spent(project) == [1, 2]


def test_a_name_from_the_ledger_cannot_come_again_in_another_case(project):
    tables(project, "first")
    for again in (lambda: tables(project, "second", release="V1"), lambda: project.build("V1")):
        with pytest.raises(InputError, match='"V1" and "v1" differ only in case'):
            again()
    assert spent(project) == [0.25]


@pytest.mark.slow
def test_a_public_site_advises_no_change_to_tables_that_it_has_published(project):
    def advice(audience):
        project.render(audience=audience, out=(site := project.folder / audience))
        pages = " ".join(x.read_text(encoding="utf-8") for x in site.rglob("*.html"))
        marks = ('class="remedy"', "#remedies", "<strong>Change <bdi>", "What would work instead?")
        return [x in pages for x in marks]

    project.configure(more=POLICY + TABLES.replace('"]', '"]\nmargin = 1'))
    project.build()
    project.publish()
    assert all(advice("public"))
    tables(project, "out", publish=True)
    assert not any(advice("public"))
    assert all(advice("internal"))
