"""Every page of the shipped example, in Chromium: as a site, as one file, and on paper."""

import io
import json
import shlex
import shutil

import altair as alt
import jsonschema
import pandas as pd
import pytest
from pypdf import PdfReader
from typer.testing import CliRunner

import dpreport
from dpreport import ledger
from dpreport.commands.cli import app
from tests.browser import PHONE, Tab, embedded_json
from tests.support import ADULT

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def site(adult):
    return adult[1] / "site"


@pytest.fixture(scope="module")
def single(adult):
    return adult[1] / "report.html"


def pages(site):
    found = sorted(site.rglob("*.html"))
    assert len(found) == 32
    return found


def check_page(tab, *, axe=True):
    """The general check, and that each slider in sight changes a chart."""
    tab.check(axe=axe)
    if "response" in tab.page.url:
        tab.choose("view", "Distributions")
    for before, after in tab.slider_moves():
        assert before != after, tab.page.url
    assert tab.problems == []


def test_every_page(tab, site):
    for page in pages(site):
        check_page(tab.open(page))


def test_every_page_of_the_single_file_on_a_dark_phone(browser, site, single):
    with Tab(browser, viewport=PHONE, color_scheme="dark") as tab:
        for page in pages(site):
            if page.parent != site:
                tab.open(single, f"#/{page.relative_to(site / 'draft').as_posix()}")
                assert f">{tab.page.title()}</title>" in page.read_text(encoding="utf-8")
                check_page(tab, axe=page.parent.name != "attributes" or page.stem == "age")


@pytest.mark.parametrize("screen", ["phone", "firefox"], indirect=True)
def test_the_studies_beyond_the_desktop(screen, site):
    screen.tour(site / f"draft/experiments/{x}.html" for x in ("disclosure", "clustering"))


def test_the_keyboard_leads_from_the_summary_to_an_attributes_slider(tab, site):
    tab.open(site / "index.html")
    tab.navigate(tab.page.get_by_role("link", name="race", exact=True).press, "Enter")
    assert tab.page.url.endswith("/race.html")
    tab.settle()
    drawn, words = tab.drawing(), tab.text()
    tab.page.get_by_role("slider").first.press("ArrowLeft")
    changed = [a != b for a, b in zip(drawn, tab.settle().drawing(), strict=True)]
    assert changed[:4] == [True, True, False, False]
    assert tab.text() != words
    tab.check()


def test_the_first_screen_holds_the_decision(tab, site, adult):
    tab.page.set_viewport_size({"width": 1440, "height": 900})
    tab.open(site / "index.html")
    assert "Statistics and synthetic rows can be shared" in tab.page.locator("h1").inner_text()
    assert adult[0].judgement.verdict == "within"
    assert tab.page.locator(".options li.chosen").count() == 2
    decisions = tab.page.locator(".decisions")
    assert decisions.evaluate("(x) => x.getBoundingClientRect().bottom <= innerHeight")


def test_the_summary_gives_each_attributes_epsilon(tab, site, adult):
    rows = tab.open(site / "index.html").page.locator(".needs tbody tr").all_inner_texts()
    shown = {x.split()[0]: x.split()[1:3] for x in rows}
    for row in adult[0].recommendations:
        assert float(shown[row.attribute][row.share == "records"]) == row.guaranteed_epsilon


def test_the_commands_run_as_printed_and_spend_what_the_brief_says(
    tab, site, adult, tmp_path, monkeypatch
):
    commands = tab.open(site / "index.html").page.locator(".commands").inner_text()
    shutil.copytree(ADULT.parent, tmp_path / "data", ignore=shutil.ignore_patterns("releases"))
    monkeypatch.chdir(tmp_path)
    for command in commands.strip().splitlines():
        assert CliRunner().invoke(app, shlex.split(command)[1:]).exit_code == 0
    assert ledger("data/adult.toml").epsilon == adult[0].outlook.epsilon
    done = dpreport.publish("data/adult.toml", release="v1")
    assert done.tables["people"]["estimate"].sum() == pytest.approx(32_561, rel=0.02)
    rows = pd.read_csv(done.report.published[0].synthetic)
    assert list(rows) == [x.name for x in adult[0].histograms]


def test_a_model_of_adults_income_is_within_two_points(adult):
    result = next(x for x in adult[0].experiments if x.kind == "synthetic")
    assert result.needed <= 1
    assert (
        result.prediction.made > result.prediction.real - 0.02 > result.prediction.guessing + 0.05
    )


def test_the_adult_example_splits_its_limit_among_all_attributes(adult):
    split = pd.read_csv(adult[1] / "site/draft/tables/budget.csv")
    assert split.groupby(["share", "split"])["attribute"].nunique().tolist() == [14] * 4


def test_dark_mode_follows_the_system(tab, site):
    def brightness(scheme):
        tab.page.emulate_media(color_scheme=scheme)
        colour = tab.page.evaluate("getComputedStyle(document.body).color")
        return sum(json.loads(f"[{colour[4:-1]}]")) / 3

    tab.open(site / "index.html")
    assert brightness("light") < 80 < 180 < brightness("dark")


def test_the_single_file_is_small_and_needs_nothing_beside_it(tab, site, single, tmp_path):
    assert single.stat().st_size < 5_000_000
    alone = tmp_path / "mailed.html"
    alone.write_bytes(single.read_bytes())
    tab.open(alone)
    with tab.page.expect_download() as started:
        tab.page.get_by_role("link", name="recommendations.csv").click()
    assert started.value.path().read_bytes() == (site / "draft/recommendations.csv").read_bytes()
    tab.navigate(tab.page.get_by_role("link", name="age", exact=True).click)
    tab.page.get_by_role("heading", name="age", exact=True).wait_for()
    check_page(tab.settle(), axe=False)
    tab.navigate(tab.page.go_back)
    tab.page.get_by_role("heading", name="Sign-off").wait_for()


@pytest.mark.parametrize("file", ["site/index.html", "report.html"])
def test_the_brief_prints_on_two_a4_pages_without_javascript(browser, adult, file):
    with Tab(browser, java_script_enabled=False) as tab:
        tab.open(adult[1] / file)
        sheets = PdfReader(io.BytesIO(tab.page.pdf(prefer_css_page_size=True))).pages
        tab.page.emulate_media(media="print")
        assert tab.page.locator("svg.bar:visible").count() == 6
        assert tab.page.locator(".chart").count() == 0
    assert [[round(x) for x in sheet.mediabox[2:]] for sheet in sheets] == [[595, 842]] * 2
    first, second = (" ".join(sheet.extract_text().split()) for sheet in sheets)
    assert all(x in first for x in ("Statistics", "Synthetic rows", "Counts", "Records"))
    assert "What needs deciding?" in first
    assert "Signature" in first + second


def test_printing_draws_the_charts_that_were_never_scrolled_to(tab, site):
    drawn, shown = tab.page.locator(".chart[data-drawn]"), tab.page.locator(".chart:visible")
    tab.page.goto((site / "draft/experiments/counts.html").as_uri())
    drawn.first.wait_for()
    assert drawn.count() < shown.count()
    sheets = PdfReader(io.BytesIO(tab.page.pdf())).pages
    printed = "".join(sheet.extract_text() for sheet in sheets)
    assert printed.count("(larger is less private)") == 14


def test_the_map_of_pairs_has_a_table_and_prints_in_ink_from_dark_mode(tab, site):
    tab.page.emulate_media(color_scheme="dark")
    tab.page.goto((site / "draft/experiments/synthetic.html").as_uri())
    assert tab.page.locator("details:has-text('Every pair') tbody tr").count() == 14 * 13 / 2
    figure = tab.page.locator("figure", has_text="Each square is a pair")
    figure.scroll_into_view_if_needed()
    figure.locator("[data-drawn]").wait_for()
    ink = "(x) => getComputedStyle(x.querySelector('.role-axis-label text')).fill"
    fills = [figure.evaluate(ink)]
    tab.page.emulate_media(media="print")
    fills.append(figure.evaluate(ink))
    assert fills == ["rgb(163, 174, 187)", "rgb(85, 96, 110)"]


def test_every_chart_is_valid_vega_lite(site):
    """The build does not check them. Charts of one kind share their marks and encodings."""
    blocks = (x for page in pages(site) for x in embedded_json(page.read_text(encoding="utf-8")))
    found = (x["spec"] for x in blocks if "spec" in x)
    specs = {json.dumps(x["layer"]): x for x in found}
    assert len(specs) > 20
    validator = jsonschema.Draft7Validator(alt.load_schema())
    for spec in specs.values():
        validator.validate(spec)


def test_the_csv_files_have_the_documented_columns(site):
    def columns(name):
        return ",".join(pd.read_csv(site / "draft" / f"{name}.csv"))

    keys = "mechanism,epsilon,sensitivity,guaranteed_epsilon,guarantee,"
    assert columns("recommendations").startswith(
        "attribute,share,experiment,mechanism,rule,epsilon,guaranteed_epsilon,guarantee,verdict"
    )
    assert columns("tables/profile") == "attribute,type,role,rows,missing,distinct,entropy"
    assert columns("tables/budget") == "attribute,share,split,epsilon,misplaced"
    assert columns("tables/values-weights").startswith(
        "attribute,rule,search,privacy_weight,epsilon,"
    )
    for name in ("counts", "values", "response"):
        assert columns(f"tables/{name}").startswith(f"attribute,{keys}")
        assert ",misplaced,misplaced_low,misplaced_high" in columns(f"tables/{name}")
    assert columns("tables/clustering").startswith(f"clusters,{keys}")
    assert columns("tables/disclosure").startswith("table,sensitive,")
