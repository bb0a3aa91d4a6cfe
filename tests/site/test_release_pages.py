"""A site of several releases, for each audience, in Chromium."""

import io

import pytest
from pypdf import PdfReader

from tests.browser import DESKTOP, PHONE
from tests.release.project import DECLARED, QUICK, RESPONSE, Project

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("releases"))
    policy = '[policy]\nplan = ["counts", "records"]\ntotal_epsilon = 20\n'
    project.configure(more=policy, experiments=QUICK + RESPONSE)
    project.build("v9")
    project.publish("v9")
    project.export("counts", release="v9", epsilon=0.25)
    project.configure(
        DECLARED.replace("bins = 4", "bins = 20"),
        policy + "max_epsilon = 2",
        experiments=QUICK + RESPONSE,
    )
    project.build("v10", out=project.folder / "internal")
    project.publish("v10", out=project.folder / "public")
    return project


@pytest.mark.parametrize("audience", ["internal", "public"])
def test_every_page_on_a_phone(tab, project, audience):
    tab.page.set_viewport_size(PHONE)
    site = project.folder / audience
    pages = [*site.glob("*.html"), *(site / "latest").rglob("*.html")]
    assert {"index", "releases", "budget", "age", "counts"} <= {x.stem for x in pages}
    for page in pages:
        tab.open(page).check()
        assert tab.run("document.querySelectorAll('main h1').length") == 1


def test_only_the_internal_site_is_marked_confidential(project):
    for audience in ("internal", "public"):
        site = project.folder / audience
        assert (site / ".gitignore").exists() == (audience == "internal")
        for page in site.rglob("*.html"):
            html = page.read_text(encoding="utf-8")
            marks = ["Confidential: do not publish" in html, 'content="noindex' in html]
            assert marks == [audience == "internal"] * 2


def test_the_switcher_leads_to_each_release_and_the_history(tab, project):
    def switch(to):
        tab.page.locator(".switcher summary").click()
        tab.navigate(tab.page.locator(".switcher").get_by_role("link", name=to).click)
        return " ".join(tab.text().split())

    tab.open(project.folder / "public/index.html")
    assert "What has changed since v9?" in tab.text()
    assert "This is an earlier release" in switch("v9")
    history = switch("History and ledger")
    # Two snapshots at 1, and two attributes' counts at 0.25, all weighing double.
    assert "a total of ε = 5, against a limit of 20" in history
    assert "Policy: max_epsilon 3 2" in history
    assert "age: bins 4 20" in history


@pytest.mark.parametrize("audience", ["internal", "public"])
def test_a_brief_with_conflicts_and_changes_still_prints_on_two_pages(tab, project, audience):
    tab.open(project.folder / audience / "index.html")
    assert "Settle the conflict" in tab.text()
    assert len(PdfReader(io.BytesIO(tab.page.pdf(prefer_css_page_size=True))).pages) <= 2


@pytest.mark.parametrize("viewport", [PHONE, DESKTOP], ids=["phone", "desktop"])
def test_a_remedy_fills_its_cell_and_a_badge_has_its_own_line(tab, project, viewport):
    tab.page.set_viewport_size(viewport)
    tab.open(project.folder / "internal/index.html")
    description = tab.page.locator(".remedy th > bdi").first
    assert description.evaluate("x => getComputedStyle(x).maxWidth") == "none"
    assert description.locator("..").bounding_box()["width"] > PHONE["width"] / 2
    prices = tab.page.locator(".price:has(.note)").all()
    assert prices
    for price in prices:
        note, badge = (price.locator(x).bounding_box() for x in (".note", ".badge"))
        assert note["y"] + note["height"] <= badge["y"]
