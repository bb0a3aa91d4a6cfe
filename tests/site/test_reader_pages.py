"""A reader at the public site, in each browser."""

from urllib.parse import urlsplit

import pytest

from dpreport.site.writing import write_single_file
from tests.browser import TOUCH, Tab, served
from tests.site.published import HOSTILE, account, export, quarters, release, spend, table, write

pytestmark = pytest.mark.slow

VIEW = """((page) => ({
  rows: [...page.querySelectorAll(".crosstab :is(tbody, tfoot) tr")]
    .map((row) => [...row.cells].map((x) => x.textContent.trim().replace(/\\s+/g, " "))),
  headings: [...page.querySelectorAll("thead .num")].map((x) => x.textContent),
  notes: [...page.querySelectorAll("[data-note]")].map((x) => x.hidden),
}))"""
ROWS, HEADINGS = (f"{VIEW}(document).{x}" for x in ("rows", "headings"))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder, (old, new) = tmp_path_factory.mktemp("reader"), quarters()
    write_single_file(
        folder / "one.html", new, [old, new], account(spend(old.release), spend(new.release))
    )
    return write(folder / "site", old, new)


def test_the_script_draws_the_first_view_as_it_was_written(tab, site):
    pages = [*site.glob("latest/statistics/*.html"), *site.glob("series/*.html")]
    assert len(pages) == 12
    parsed = f"(html) => {VIEW}(new DOMParser().parseFromString(html, 'text/html'))"
    for page in pages:
        tab.go(page.as_uri())
        written = tab.page.evaluate(parsed, page.read_text("utf-8"))
        assert written == tab.run(f"{VIEW}(document)"), page
        assert written["rows"]
        assert tab.page.locator("thead button").count()
        tab.check(axe=False)
        if page.stem == "odd":
            assert [x[0] for x in written["rows"]] == HOSTILE


def test_the_first_view_reads_with_no_script(browser, site):
    with Tab(browser, java_script_enabled=False) as tab:
        text = tab.open(site / "latest/statistics/stays.html").text()
    assert "North 01 1,300 ±9 rose 100" in " ".join(text.split())
    assert "Search" not in text


def test_each_kind_of_page_on_a_dark_phone(browser, site):
    with Tab(browser, **TOUCH, color_scheme="dark") as phone:
        for page in ("index", "latest/budget", "latest/methods", "series/born"):
            phone.open(site / f"{page}.html").check()
        phone.open(site / "latest/statistics/stays.html")
        phone.page.get_by_role("button", name="Pick figures").tap()
        phone.page.get_by_label("Add South, Male").tap()
        assert phone.page.locator(".sum").inner_text().startswith("Total of 1 picked: 400 ±9")
        phone.check()


def test_the_keyboard_leads_from_the_front_page_to_a_figure_under_a_sub_path(tab, site):
    def serve(route):
        route.fulfill(path=site / urlsplit(route.request.url).path.removeprefix("/a/b/"))

    page = tab.page
    page.route("http://site.test/a/b/**", serve)
    page.goto("http://site.test/a/b/index.html")
    tab.navigate(page.get_by_role("link", name="Count by ward and sex").press, "Enter")
    assert page.url.endswith("/stays.html")
    page.get_by_label("Search").press_sequentially("male 01")
    assert tab.run(ROWS) == [["North 01", "800 ±9 fell 100", "800 ±9 fell 100"]]
    page.get_by_role("button", name="Start again").press("Enter")
    page.get_by_role("button", name="Female").press("Enter")
    page.keyboard.press("Enter")
    assert [x[0] for x in tab.run(ROWS)] == ["East 03", "South 02", "North 01", "Total"]
    page.get_by_role("button", name="Pick figures").press("Enter")
    for name in ("North", "South"):
        page.get_by_label(f"Add {name}, Female").press("Space")
    assert page.evaluate("document.activeElement.ariaLabel") == "Add South, Female"
    assert page.locator(".sum").text_content() == "Total of 2 picked: 1,800 ±14 rose 100"
    tab.navigate(page.get_by_role("link", name="over time").press, "Enter")
    assert page.url.endswith("/a/b/series/stays.html")
    assert tab.run(ROWS)[0] == ["North 01 Female", "+100 ±13 rose", "1,300 ±9", "1,200 ±9"]
    assert page.locator(".over-time polygon").count() == 7
    assert tab.problems == []


def test_firefox_walks_the_served_site(firefox, site):
    with served(site.parent) as root:
        firefox.go(f"{root}/site/index.html")
        firefox.driver.find_element("link text", "Count by town and month").click()
        firefox.driver.find_element("name", "find").send_keys("town 59")
        address, rows = firefox.run("location.href"), firefox.run(ROWS)
        assert [x[0] for x in rows] == ["Town 59"]
        assert firefox.run("document.querySelectorAll('.intervals rect').length") == 8
        assert firefox.problems == []
        firefox.afresh().go(address)
        assert firefox.run(ROWS) == rows


@pytest.mark.parametrize(
    ("file", "fragment"),
    [("site/latest/statistics/towns.html", ""), ("one.html", "#/statistics/towns.html")],
)
def test_a_view_has_an_address_of_its_own(tab, site, file, fragment):
    page = tab.open(site.parent / file, fragment).page
    page.get_by_role("button", name="Next rows").click()
    page.get_by_role("button", name="Next columns").click()
    assert (tab.run(ROWS)[0][0], tab.run(HEADINGS)) == ("Town 50", ["M13", "M14", "Total"])
    total = tab.run(ROWS)[-1][-1]
    page.get_by_label("Across the top").select_option("town")
    page.locator('[name="in.town"]').select_option("Add them up")
    assert tab.run(ROWS)[-1] == ["Total", total]
    page.locator('[name="show"]').select_option("change")
    address, rows = page.url, tab.run(ROWS)
    assert len(rows) == 15
    tab.navigate(page.get_by_role("link", name="All tables").click)
    page.get_by_role("heading", name="Downloads").wait_for()
    tab.navigate(page.go_back)
    page.get_by_label("Search").wait_for()
    assert tab.run(ROWS) == rows
    page.goto("about:blank")
    page.goto(address)
    assert tab.run(ROWS) == rows
    page.get_by_label("Search").fill("nowhere")
    assert "No group matches" in tab.text()
    page.goto(address.partition("?")[0] + "?in.town=Gone&row=-x&sort=y&add=z.99999&columns=q")
    page.get_by_text("Rows 1 to 50 of 60").wait_for()
    assert tab.problems == []
    with page.expect_download() as started:
        page.get_by_role("link", name="Download the whole table").click()
    assert started.value.path().read_bytes() == (site / "latest/data/towns.csv").read_bytes()


def test_a_phone_keeps_labels_whole_and_marks_totals(browser, tmp_path):
    groups = {"code_module": ["America/Anchorage", "Pacific/Honolulu"], "sex": list("FMXYZ")}
    counts = table("n", groups, [9000] * 5 + [10] * 5, 10, reliable=[True] * 5 + [False] * 5)
    site = write(tmp_path / "site", release("v1", export(counts)))
    with Tab(browser, **TOUCH) as phone:
        phone.open(site / "v1/statistics/n.html")
        phone.page.get_by_label("Across the top").select_option("sex")
        lines = (
            "[...document.querySelectorAll('.labels bdi')].map((x) => x.getClientRects().length)"
        )
        assert phone.run(lines) == [1, 1, 1]
        assert ["[u]" in row[-1] for row in phone.run(ROWS)] == [False, True, False]
