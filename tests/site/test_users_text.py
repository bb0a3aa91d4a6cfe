"""Users' names, labels and notes stay text, in pages, charts and CSV files."""

import numpy as np
import pandas as pd
import pytest

import dpreport
from dpreport.site.rendering import notes_html
from dpreport.site.view import slugs

pytestmark = pytest.mark.slow

NUMBERS = ["bmi.v2", "pay [€]", "mum's age", "q1:score", 'a"b', "العمر"]
CATEGORIES = ["a b", "a-b", "../x", "index", "CON", "=1+1", "__proto__"]
LABELS = ["</script>", "<!--<script>", "{{7*7}}", "constructor", "__proto__", "=1+1"]
QUICK = {"epsilon": [0.5, 2], "trials": 5}
CONFIG = {
    "title": "</title><script>alert(1)</script>",
    "data": {"show_rows": True},
    "policy": {"max_epsilon": 100},
    "experiments": {x: {"kind": x, **QUICK} for x in ("counts", "values", "response")},
}


def table():
    rng = np.random.default_rng(0)
    numbers = {name: rng.integers(0, 30, 300) for name in NUMBERS}
    return pd.DataFrame(numbers | {name: rng.choice(LABELS, 300) for name in CATEGORIES})


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("text")
    options = {"out": folder / "site", "single_file": folder / "report.html"}
    return dpreport.build(table(), config=CONFIG, **options), folder


def test_each_name_gets_a_page_of_its_own_inside_the_site(built):
    pages = list((built[1] / "site/draft/attributes").iterdir())
    assert len({x.name.casefold() for x in pages}) == len(NUMBERS + CATEGORIES)
    assert not {x.stem for x in pages} & {"index", "con"}
    assert {x.name for x in built[1].iterdir()} == {"site", "report.html", ".gitignore"}


def test_every_page_draws_and_shows_the_text_as_typed(tab, built):
    site = built[1] / "site"
    names = {stem: name for name, stem in slugs(NUMBERS + CATEGORIES).items()}
    for page in sorted(site.rglob("*.html")):
        tab.open(page).check(axe=False)
        assert tab.page.title().endswith(CONFIG["title"])
        if page.parent.name == "attributes":
            assert tab.run("document.querySelector('h1').innerText") == names[page.stem]


def test_labels_reach_the_charts_of_the_single_file_as_typed(tab, built):
    tab.open(built[1] / "report.html", "#/attributes/a-b.html").check(axe=False)
    shown = tab.page.locator(".chart text").all_text_contents()
    assert set(LABELS) <= {x.removesuffix("\u200b") for x in shown}
    tab.open(built[1] / "report.html", "#/experiments/response.html")
    for view in ("Means", "Distributions", "Distance", "Row privacy", "Column privacy", "Data"):
        tab.choose("view", view).check(axe=False)
    assert "</script>" in tab.text()


def test_no_cell_of_a_csv_file_is_a_formula(built):
    files = list(built[1].rglob("*.csv"))
    cells = {x for file in files for x in pd.read_csv(file, dtype=str).stack().dropna()}
    assert "'=1+1" in cells
    assert not [x for x in cells if x.startswith("=")]


def test_a_plain_name_gives_the_same_figures():
    def advice(name):
        report = dpreport.build(table()[["bmi.v2"]].set_axis([name], axis=1), out=None)
        return [x.guaranteed_epsilon for x in report.recommendations]

    assert advice('mum\'s "pay" [€]') == advice("plain")


def test_notes_can_run_nothing_and_fetch_nothing():
    html = notes_html(
        "# Title\n\n**bold** <script>alert(1)</script> [a](javascript:alert(1)) {{7*7}}\n\n"
        '![a chart](https://example.org/x.png) <img src="x" onerror="alert(1)">'
    )
    assert "<h3>Title</h3>" in html
    assert "<strong>bold</strong>" in html
    assert "{{7*7}}" in html
    assert 'href="https://example.org/x.png"' in html
    assert not [x for x in ("<script", "<img", "javascript:", "onerror") if x in html]
