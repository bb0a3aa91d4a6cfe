import json
import shutil
import subprocess

import pytest

import dpreport
from dpreport.commands.build import build
from dpreport.errors import InputError
from tests.release.project import DECLARED, files, visits
from tests.support import need


def test_a_release_is_stored_whole_with_its_evidence(project):
    report = project.build()
    stored = json.loads((project.store.folder / "v1/internal.json").read_bytes())
    assert stored["format"] == 3
    assert "path" not in stored["report"]["settings"]["data"]
    assert project.store.require("v1") == report
    assert report.date
    assert report.fingerprint
    assert {x.mechanism for x in report.evidence} >= {"geometric", "k-ary", "two-coin"}
    assert project.store.ledger() == []


def test_a_draft_is_reproducible_and_stores_nothing(project):
    report = project.build(None)
    assert (report.release, report.date, report.evidence) == ("draft", None, None)
    assert project.build(None) == report
    assert not project.store.folder.exists()


def test_the_same_input_again_does_nothing_new(project):
    first, before = project.build(), files(project.store.folder)
    project.write(visits()[::-1])
    assert project.build() == first
    assert files(project.store.folder) == before


def test_a_release_never_changes(project):
    notes = project.folder / "notes.md"
    notes.write_text("First words.")
    project.configure(top='notes = "notes.md"')
    project.build()
    before = files(project.store.folder)

    notes.write_text("Second thoughts.")
    with pytest.raises(InputError, match="other notes"):
        project.build()
    project.write(visits(1999))
    with pytest.raises(InputError, match="other data"):
        project.build()
    project.configure(DECLARED.replace("bins = 4", "bins = 5"))
    with pytest.raises(InputError, match=r"other settings \(attributes\.age\.bins\)"):
        project.build()
    assert files(project.store.folder) == before


def test_releases_keep_the_order_they_were_made_in_and_render_without_data(project):
    project.build("v9")
    project.build("v10")
    project.build("a", out=project.site)
    built = files(project.site)
    project.data.unlink()
    shutil.rmtree(project.site)

    assert [x.release for x in project.render()] == ["v9", "v10", "a"]
    assert files(project.site) == built
    assert [x["version"] for x in json.loads(built["versions.json"])] == ["a", "v10", "v9"]
    assert built["latest/recommendations.csv"] == built["a/recommendations.csv"]
    assert not any(x.is_symlink() for x in project.site.rglob("*"))


@pytest.mark.parametrize(
    "name",
    [
        "",
        "../up",
        "a/b",
        "latest",
        "Draft",
        "CON",
        "index.html",
        "ledger.jsonl",
        "versions.json",
        "CNAME",
        "_static",
    ],
)
def test_a_name_that_cannot_be_a_folder_of_its_own_is_refused(project, name):
    with pytest.raises(InputError, match="--release"):
        project.build(name)
    assert not project.store.folder.exists()


def test_names_must_differ_on_a_disk_that_ignores_case(project):
    project.build("v1")
    with pytest.raises(InputError, match="differ only in case"):
        project.build("V1")
    with pytest.raises(InputError, match=r'no release "v11"\. Did you mean "v1"'):
        project.store.require("v11")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format":3', '"format":4', "newer dpreport"),
        ('"report":{', '"report":{"novelty":1,', "newer dpreport"),
        ('"report":{', '"report":', "damaged"),
        ('"profile":', '"outline":', "damaged"),
    ],
)
def test_a_file_that_cannot_be_read_is_named(project, old, new, message):
    project.build()
    path = project.store.folder / "v1/internal.json"
    path.write_text(path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
    with pytest.raises(InputError, match=f"internal.json .*{message}"):
        project.render()


def test_an_internal_file_under_a_public_name_is_not_published(project):
    project.build()
    (project.store.folder / "v1/internal.json").rename(project.store.folder / "v1/public.json")
    with pytest.raises(InputError, match="holds the internal release"):
        project.render(audience="public")


def test_render_says_when_there_is_nothing_to_render(project):
    project.build()
    with pytest.raises(InputError, match="no public release"):
        project.render(audience="public")


def test_no_page_is_written_among_the_stored_releases(project):
    for option in ("out", "single_file"):
        with pytest.raises(InputError, match="is for stored releases"):
            project.build(**{option: project.store.folder / "v1"})


def test_git_sees_only_what_is_safe_to_commit(project):
    need(shutil.which("git"), "git is not installed")
    project.store.folder.mkdir()
    (project.store.folder / ".gitignore").write_text("mine.txt")
    project.build()
    project.publish()
    git = ["git", "-C", project.folder]
    subprocess.run([*git, "init", "-q"], check=True)
    seen = subprocess.check_output([*git, "ls-files", "-o", "--exclude-standard", "releases"])
    (receipt,) = (project.store.folder / "_receipts").iterdir()
    assert seen.split() == [
        b"releases/.gitattributes",
        b"releases/.gitignore",
        f"releases/_receipts/{receipt.name}".encode(),
        b"releases/ledger.jsonl",
        b"releases/v1/public.json",
    ]
    assert "mine.txt\n" in (project.store.folder / ".gitignore").read_text()


def test_a_dataframe_gives_the_same_release_as_its_file(project):
    assert project.build() == build(visits(), config=project.config, release="v1", out=None)
    with pytest.raises(InputError, match="goes with a DataFrame"):
        build(project.data, config=project.config)


def test_a_release_of_open_data_turns_confidential_with_its_config(project):
    project.configure(data="open = true")
    assert not project.build(out=project.site).confidential
    project.configure()
    project.render()
    assert "Confidential" in (project.site / "v1/index.html").read_text(encoding="utf-8")
    assert (project.site / ".gitignore").exists()


def test_an_internal_report_never_lands_where_a_public_one_is(project):
    sent = project.folder / "sent.html"
    project.publish(out=project.site, single_file=sent)
    for place in (
        {"single_file": sent},
        {"single_file": project.site / "report.html"},
        {"out": project.site / "internal"},
    ):
        with pytest.raises(InputError, match="by mistake"):
            project.build(None, **place)


def test_a_dataframe_can_be_exported_and_checked(project):
    project.data.unlink()
    out, options = project.folder / "out.csv", {"config": project.config}
    dpreport.export(visits(), release="v1", share="records", epsilon=1, out=out, **options)
    assert len(out.read_text(encoding="utf-8").splitlines()) == 2001
    assert dpreport.check(visits(), **options).ok


@pytest.mark.slow
@pytest.mark.parametrize("audience", ["internal", "public"])
def test_a_single_file_gives_the_total_of_the_day_that_it_was_written(project, audience):
    project.build(audience=audience)
    project.export("counts", total_epsilon=0.75, release="private-request")
    project.render(audience=audience, single_file=(file := project.folder / "one.html"))
    page, total = file.read_text("utf-8"), {"internal": 0.75, "public": 1.75}[audience]
    assert f'<a href="#/releases.html">The ledger’s total</a> is now ε = {total}.' in page
    ledger = page.partition('<template data-path="releases.html"')[2].partition("</template>")[0]
    assert f"ε = {total}</strong>, against a limit of 3" in ledger
    assert ("private-request" in page, "index.html" in ledger) == (audience == "internal", False)
