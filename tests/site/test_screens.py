"""Pages on a laptop, a touch phone and paper, and in Firefox."""

import io
import select
import socket

import numpy as np
import pandas as pd
import pytest
from pypdf import PdfReader

import dpreport
from tests.browser import Tab

pytestmark = pytest.mark.slow

LONG = "household_income_before_tax_and_transfers_in_euros"
TOWNS = [f"Town {i}" for i in range(45)]
ATTRIBUTES = {
    LONG: {"type": "integer", "bounds": [0, 99]},
    LONG.replace("before", "behind"): {"type": "integer", "bounds": [0, 99]},
    "town": {"categories": TOWNS},
    "school": {"categories": TOWNS[:16]},
}
EXPERIMENTS = {
    "counts": {"kind": "counts", "epsilon": [0.1, 1], "trials": 5},
    "values": {
        "kind": "values",
        "epsilon": [0.125, 0.25, 0.5, 1, 2],
        "sensitivity": 1,
        "trials": 5,
    },
    "response": {"kind": "response", "mechanisms": ["k-ary"], "epsilon": [0.5, 2], "trials": 5},
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("screens")
    table = {x: rng.choice(y.get("categories", 100), 3000) for x, y in ATTRIBUTES.items()}
    config = {"attributes": ATTRIBUTES, "experiments": EXPERIMENTS, "policy": {"max_epsilon": 99}}
    places = {"out": folder / "site", "single_file": folder / "one.html"}
    dpreport.build(pd.DataFrame(table), config=config, **places)
    return folder


@pytest.fixture
def draft(built):
    return built / "site" / "draft"


def printed(tab):
    sheets = PdfReader(io.BytesIO(tab.page.pdf(prefer_css_page_size=True))).pages
    return " ".join(sheet.extract_text() for sheet in sheets)


def test_every_page_in_every_browser(screen, built, draft):
    screen.tour([*draft.rglob("*.html"), built / "one.html"])
    screen.open(built / "one.html", "#/attributes/school.html")
    assert "Town 15" in screen.settle().text()


def test_firefox_reports_a_page_that_breaks(firefox, tmp_path):
    (tmp_path / "broken.html").write_text("<script>undeclared()</script>")
    firefox.go((tmp_path / "broken.html").as_uri())
    assert firefox.problems == ["ReferenceError: undeclared is not defined"]


def test_chromium_reports_faint_text_and_a_request_that_it_blocked(tab, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        image = f"http://127.0.0.1:{server.getsockname()[1]}/x.png"
        (tmp_path / "bad.html").write_text(f'<p style="color: #ccc">Faint</p><img src="{image}">')
        tab.go((tmp_path / "bad.html").as_uri())
        assert f"request for {image}" in tab.problems
        assert select.select([server], [], [], 0)[0] == []
    assert {"color-contrast", "image-alt"} <= {x for x, _ in tab.serious_findings()}


@pytest.mark.parametrize("name", ["school", "town"])
def test_a_histogram_names_every_category(phone, draft, name):
    phone.open(draft / "attributes" / f"{name}.html")
    chart = phone.page.locator("figure", has_text="What the recipient would count").first
    shown = chart.locator('text:not([opacity="0"])').all_text_contents()
    assert set(ATTRIBUTES[name]["categories"]) <= set(shown)


def test_a_phone_keeps_the_slider_beside_its_histogram(phone, draft):
    phone.open(draft / "attributes" / "town.html")
    slider = phone.page.get_by_role("slider").first
    chart = phone.page.locator("figure", has_text="What the recipient would count").first
    assert 0 < chart.bounding_box()["y"] - slider.bounding_box()["y"] < 200
    chart.evaluate("(x) => x.scrollIntoView({ block: 'end' })")
    box, before = slider.bounding_box(), chart.inner_html()
    assert 0 < box["y"] < 100
    phone.page.touchscreen.tap(box["x"] + 5, box["y"] + box["height"] / 2)
    phone.settle()
    assert chart.inner_html() != before


def test_a_phone_shows_each_legend_whole(phone, draft):
    phone.open(draft / "experiments" / "values.html")
    for words in (LONG, "ε 0.125 (12.4)", "ε 0.5 (49.5)", "ε 2 (198)"):
        label = phone.page.locator("figure").get_by_text(words, exact=True)
        assert label.count()
        for box in filter(None, (x.bounding_box() for x in label.all())):
            assert 0 <= box["x"] < box["x"] + box["width"] <= 390


def test_a_legend_has_the_colours_of_its_lines(tab, draft):
    figure = tab.open(draft / "experiments" / "values.html").page.locator("figure").first
    keys = figure.locator(".key li").evaluate_all(
        "(all) => all.map((x) => [x.textContent, getComputedStyle(x, '::before').backgroundColor])"
    )
    lines = figure.locator(".mark-line path").evaluate_all(
        "(all) => all.map((x) => [x.__data__.datum.title, getComputedStyle(x).stroke])"
    )
    assert len(keys) == 2
    assert sorted(keys) == sorted(lines)


@pytest.mark.parametrize(("width", "media"), [(1280, "screen"), (390, "screen"), (680, "print")])
def test_a_long_name_pushes_no_figure_off_the_budget_page(tab, draft, width, media):
    """680 px is A4 less its margins."""
    tab.page.set_viewport_size({"width": width, "height": 800})
    tab.page.emulate_media(media=media)
    tables = tab.open(draft / "budget.html").page.locator(".scroll", has_text=LONG).all()
    assert tables
    for table in tables:
        assert table.evaluate("(x) => x.querySelector('table').offsetWidth <= x.offsetWidth + 1")


def test_print_leaves_out_no_attribute(browser, tmp_path):
    names = [f"item{i:02}" for i in range(21)]
    table = pd.DataFrame({name: ["yes", "no"] * 300 for name in names})
    dpreport.build(table, config={"experiments": {"x": EXPERIMENTS["counts"]}}, out=tmp_path)
    with Tab(browser, java_script_enabled=False) as tab:
        paper = printed(tab.open(tmp_path / "index.html"))
    assert [name for name in names if name not in paper] == []


def test_the_explorers_view_starts_on_a_laptops_first_screen(tab, draft):
    tab.page.set_viewport_size({"width": 1366, "height": 660})
    tab.open(draft / "experiments" / "response.html")
    heading = tab.page.locator(".explorer-view h2:visible").bounding_box()
    assert heading["y"] + heading["height"] < 600


def test_the_explorers_cards_follow_its_column(tab, draft):
    tab.open(draft / "experiments" / "response.html").slide("step", 1)
    stored = pd.read_csv(draft / "tables/response.csv").query("epsilon == 2").set_index("attribute")

    def check(name, row):
        cards = tab.choose("column", name).page.locator(".card-figure:visible").all_inner_texts()
        assert cards[1:3] == [f"{100 * x:.2g}%" for x in (1 - row.unchanged, row.misplaced)]

    for name in ("school", "town"):
        check(name, stored.loc[name])
    whole = pd.read_csv(draft / "tables/sliders/response-overall.csv").iloc[1]
    assert whole.misplaced == pytest.approx(stored.misplaced.mean(), rel=1e-4)
    check("All columns", whole)


def test_a_late_save_leaves_the_next_pages_history_entry_alone(tab, built):
    tab.open(built / "one.html")
    # The save that a scroll puts off falls due after the address changes, and before the page does.
    state = tab.run("""(() => {
      const due = new Set();
      window.setTimeout = (task) => due.add(task) && task;
      window.clearTimeout = (task) => due.delete(task);
      dispatchEvent(new Event("scroll"));
      location.hash = "#/profile.html";
      for (const task of due) task();
      return history.state;
    })()""")
    assert state is None


def test_the_skip_link_leaves_back_and_reload_working(tab, built):
    page = tab.open(built / "one.html").page
    front = page.title()
    tab.navigate(page.get_by_role("link", name="Profile", exact=True).first.click)
    page.get_by_role("link", name="Skip to the content").press("Enter")
    assert page.evaluate("document.activeElement.id") == "main"
    page.reload()
    assert tab.settle().page.title().startswith("Profile")
    tab.navigate(page.go_back)
    assert tab.settle().page.title() == front


@pytest.mark.parametrize(
    ("file", "fragment"),
    [("one.html", "#/experiments/response.html"), ("site/draft/experiments/response.html", "")],
)
def test_back_keeps_the_place_and_the_explorers_settings(tab, built, file, fragment):
    page = tab.open(built / file, fragment).choose("view", "Distance").choose("column", "town").page
    link = page.get_by_role("link", name="summary", exact=True)
    link.scroll_into_view_if_needed()
    top, text = tab.settle().run("scrollY"), tab.text()
    tab.navigate(link.click)
    page.get_by_role("heading", name="Sign-off").wait_for()
    assert tab.run("scrollY") == 0 < top
    tab.navigate(page.go_back)
    page.wait_for_function(f"() => Math.abs(scrollY - {top}) < 2")
    assert tab.settle().text() == text
