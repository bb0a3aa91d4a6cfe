"""The explorer in a real browser, on a private table with hostile names and labels."""

import numpy as np
import pandas as pd
import pytest

from dpreport import build
from dpreport.wording import number, percent
from tests.browser import PHONE, Tab, embedded_json

pytestmark = pytest.mark.slow

LABELS = ["</script>", "<!--<script>", "{{7*7}}", "constructor", "__proto__", "<b>x</b>"]
VIEWS = ["Data", "Means", "Distributions", "Distance", "Row privacy", "Column privacy"]
STEPS = [0.2, 1, 4, 40]
PAGE = "draft/experiments/trial.html"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    rng, rows = np.random.default_rng(0), 600
    frame = pd.DataFrame(
        {
            "bmi.v2": rng.normal(27, 4, rows).round(1),
            "pay [€]": [*rng.integers(10, 90, rows - 1) * 100, 987_654],
            "constructor": [*rng.choice(LABELS, rows - 1), "MARKER"],
            'a"b </script>': pd.Timestamp("2024-01-01")
            + pd.to_timedelta(rng.integers(0, 300, rows), "D"),
            "العمر": np.where(rng.random(rows) < 0.1, np.nan, rng.integers(18, 80, rows)),
        }
    )
    trial = {"kind": "response", "mechanisms": ["two-coin", "k-ary", "unary"], "epsilon": STEPS}
    config = {"data": {"show_rows": True}, "experiments": {"trial": {**trial, "trials": 40}}}
    folder = tmp_path_factory.mktemp("explorer")
    report = build(frame, config=config, out=folder / "site", single_file=folder / "one.html")
    return folder, report.experiments[0]


@pytest.fixture
def result(built):
    return built[1]


@pytest.fixture
def explorer(tab, built):
    return tab.open(built[0] / "site" / PAGE)


def shown(opened, selector):
    return [x.strip() for x in opened.page.locator(f"{selector}:visible").all_inner_texts()]


def metric(result, name, mechanism, attribute):
    sweep = next(x for x in result.sweeps if (x.mechanism, x.attribute) == (mechanism, attribute))
    return sweep.metrics[name]


def test_the_slider_moves_the_guarantee_and_the_scores(explorer, result):
    unchanged = result.overall[1].metrics["unchanged"].mean
    for step, knob in enumerate(STEPS):
        explorer.slide("step", step)
        assert shown(explorer, ".promise strong") == [f"{knob:g}"]
        assert shown(explorer, ".card-figure")[1] == percent(1 - unchanged[step])


def test_two_coin_says_that_it_guarantees_nothing(explorer):
    assert "guarantees nothing" not in explorer.text()
    explorer.choose("mechanism", "two-coin")
    assert shown(explorer, ".promise strong") == ["none"]
    assert "guarantees nothing" in explorer.text()


@pytest.mark.parametrize(
    ("view", "name", "place", "show"),
    [
        ("Means", "mean_difference", 2, number),
        ("Distributions", "misplaced", 1, percent),
        ("Distance", "euclidean", 0, number),
        ("Column privacy", "unchanged", -1, percent),
    ],
)
def test_each_view_follows_the_controls(explorer, result, view, name, place, show):
    explorer.choose("view", view).choose("column", "pay [€]")
    band, drawings = metric(result, name, "k-ary", "pay [€]"), set()
    for step in (0, 2):
        drawings.add(explorer.slide("step", step).drawing()[0])
        expected = f"{show(band.mean[step])}\n{show(band.low[step])} to {show(band.high[step])}"
        assert shown(explorer, ".explorer-view td")[place] == expected
    assert len(drawings) == 2


def test_the_preview_sorts_pages_and_marks_changes(explorer, result):
    page = explorer.choose("mechanism", "two-coin").page
    changed = np.array([x.protected["two-coin"].changed[1] for x in result.sample.columns])
    assert page.locator(".sample mark").count() == np.not_equal(changed[:, :10], None).sum()
    page.get_by_role("button", name="Next").click()
    assert shown(explorer, ".sample tbody th") == [str(x) for x in range(11, 21)]

    explorer.slide("step", 3).choose("column", "bmi.v2")
    assert page.locator(".sample mark").count() == 0
    for direction in (1, -1):
        page.locator(".sample").get_by_role("button", name="bmi.v2").press("Enter")
        values = [float(x.split()[-1]) for x in shown(explorer, ".sample td")]
        assert len(values) == 10
        assert values == sorted(values)[::direction]


def test_picking_a_row_shows_its_cells(explorer, result):
    explorer.page.get_by_role("button", name="Look at row 7").press("Enter")
    drawings = set()
    for row in (6, 20):
        drawings.add(explorer.settle().drawing()[0])
        cells = []
        for column in result.sample.columns:
            run = column.protected["k-ary"]
            new = run.changed[1][row]
            after = column.labels[run.kept[row] if new is None else new]
            cells += [column.labels[column.original[row]], after, "No" if new is None else "Yes"]
        assert shown(explorer, '[data-part="row"] td') == cells
        assert f"{cells.count('Yes')} of 5 cells changed" in explorer.text()
        explorer.choose("row", "21")
    assert len(drawings) == 2


def test_the_keyboard_moves_the_slider_and_the_views(explorer):
    explorer.page.get_by_role("slider").press("ArrowRight")
    assert shown(explorer, ".promise strong") == ["4"]
    explorer.page.get_by_role("radio", name="Data").press("ArrowRight")
    assert shown(explorer, ".explorer-view h2") == ["Do the averages survive?"]


def test_a_mechanism_without_rows_says_so(explorer):
    explorer.choose("mechanism", "unary")
    for view in VIEWS:
        text = explorer.choose("view", view).text()
        assert ("hands over no rows" in text) == (view not in ("Means", "Distributions"))
    explorer.check(axe=False)


@pytest.mark.parametrize("where", ["site", "single file on a dark phone"])
def test_every_view_passes_the_page_check(browser, built, where):
    options = {} if where == "site" else {"viewport": PHONE, "color_scheme": "dark"}
    with Tab(browser, **options) as opened:
        if where == "site":
            opened.open(built[0] / "site" / PAGE)
        else:
            opened.open(built[0] / "one.html", "#/experiments/trial.html")
        for view in VIEWS:
            opened.choose("view", view).check(axe=False)
        assert all(label in opened.choose("view", "Distributions").text() for label in LABELS)
        # Showing all six views at once lets one pass of axe cover them.
        opened.page.evaluate("document.querySelectorAll('[data-panel]').forEach(x => x.hidden = 0)")
        assert opened.serious_findings() == []


def test_the_page_holds_strict_json_and_nothing_rare(built):
    html = (built[0] / "site" / PAGE).read_text(encoding="utf-8")
    assert embedded_json(html)
    assert not any(secret in html for secret in ("MARKER", "987654", "987,654"))
