"""A figure on a page agrees with its target, its interval and its CSV file."""

import math
import re

import numpy as np
import pandas as pd
import pytest

import dpreport
from dpreport.site.rendering import environment
from dpreport.wording import percent
from tests.browser import embedded_json

EPSILONS = [round(0.01 * i, 2) for i in range(1, 121)]
GRID = {"kind": "counts", "epsilon": EPSILONS, "sensitivity": list(range(1, 52)), "trials": 20}


def build(out, counts, grid=GRID):
    config = {
        "policy": {"counts": counts},
        "attributes": {"ward": {"categories": ["A", "B", "C"]}},
        "experiments": {"grid": grid},
    }
    table = pd.DataFrame({"ward": np.repeat(["A", "B", "C"], [700, 200, 100])})
    dpreport.build(table, config=config, out=out)
    return out / "draft"


@pytest.fixture(scope="module")
def draft(tmp_path_factory):
    return build(tmp_path_factory.mktemp("figures"), {"mape": 12.5})


def words(page):
    return " ".join(re.sub(r"<[^>]*>", "", page.read_text(encoding="utf-8")).split())


@pytest.mark.parametrize(
    ("figures", "expected"),
    [
        ((47_474, 47_500, 47_500), "47,474 mostly 47,500"),
        ((5, 4, 6), "5 4 to 6"),
        ((5.001, 5, 5.002), "5"),
        ((0.1502, 0.14, 0.16, percent, 0.15), "15.02% 14% to 16%"),
        ((0.12, 0.1, 0.1504, percent, 0.15), "12% 10% to 15.04%"),
    ],
)
def test_a_figure_beside_its_range(figures, expected):
    assert environment().globals["ui"].spread(*figures).striptags() == expected


@pytest.mark.parametrize(("counts", "drawn"), [({"misplaced": 0.025}, ["2.5%"]), (False, [])])
def test_only_the_policys_target_is_called_one(tmp_path, counts, drawn):
    grid = GRID | {"epsilon": [0.1, 1], "sensitivity": [1, 2]}
    page = words(build(tmp_path, counts, grid) / "experiments/grid.html")
    assert re.findall(r"Target ([\d.]+%)", page) == drawn
    assert "at most 15% in the average run. That is the yardstick of Rodrigues" in page


def test_the_heat_map_marks_and_its_caption_gives_the_least_epsilon_that_passes(draft):
    grid, page = pd.read_csv(draft / "tables/grid.csv"), words(draft / "experiments/grid.html")
    least = (grid.epsilon / grid.sensitivity)[grid.mape <= 12.5].min()
    found = re.findall(r"least guaranteed ε that passes is ([\d.]+)", page)
    assert len(found) == 3
    assert all(least <= float(x) <= least * 1.01 for x in found)
    blocks = embedded_json((draft / "experiments/grid.html").read_text(encoding="utf-8"))
    ring = pd.DataFrame(next(x["columns"]["least"] for x in blocks if "least" in x["columns"]))
    x, y = ring.set_index("metric").loc["mape"]
    assert EPSILONS[int(x)] / (int(y) + 1) == pytest.approx(least)


def test_the_slider_says_what_its_odds_guard_and_its_figures_are_in_files(draft):
    page = words(draft / "attributes/ward.html")
    errors = pd.read_csv(draft / "tables/sliders/ward-errors.csv")
    bars = pd.read_csv(draft / "tables/sliders/ward-bars.csv")
    assert "ward-errors.csv ward-bars.csv" in page
    shown = re.findall(
        r"of a count ([\d.,]+)%\. Someone 50% sure that you took part could become "
        r"\D+([\d.]+)% sure; of your value, \D+([\d.]+)% sure",
        page,
    )
    assert len(shown) == len(errors) > 10
    for (error, *odds), row in zip(shown, errors.itertuples(), strict=True):
        assert float(error.replace(",", "")) == pytest.approx(row.mape, rel=0.05)
        for text, times in zip(odds, (1, 2), strict=True):
            assert 0 <= float(text) - 100 / (1 + math.exp(-times * row.guaranteed_epsilon)) < 1
    for _, step in bars.groupby("guaranteed_epsilon"):
        assert step.rows.tolist()[:3] == [700, 200, 100]
    assert step["mean"].tolist()[:3] == pytest.approx([700, 200, 100], abs=2)
    assert set(bars.guaranteed_epsilon) == set(errors.guaranteed_epsilon)


@pytest.mark.slow
@pytest.mark.parametrize("device", ["tab", "phone"])
def test_a_cell_on_the_heat_maps_outline_can_be_read(request, draft, device):
    tab = request.getfixturevalue(device).open(draft / "experiments/grid.html")
    left, top, width, height = tab.run(
        "(({ view }) => [view.origin()[0] + 2, view.origin()[1] + 6, view.width(), view.height()])"
        "([...dpreport.charts.values()][0])"
    )
    assert min(width / 120, height / 51) >= 7
    row = pd.read_csv(draft / "tables/grid.csv").query("sensitivity == 3").reset_index()
    first = int(row.index[row.mape <= 12.5][0])
    canvas = tab.page.locator("canvas").first
    # Just either side of the outline, where it covers the cells.
    for cell, nudge, verdict in ((first, 1.5, "Passes"), (first - 1, -1.5, "Fails")):
        place = {"x": left + first * width / 120 + nudge, "y": top + height * (1 - 2.5 / 51)}
        (canvas.tap if device == "phone" else canvas.hover)(position=place)
        tip = tab.page.locator("#vg-tooltip-element:visible")
        assert tip.inner_text().startswith(f"ε setting {EPSILONS[cell]} at sensitivity 3 ")
        assert tip.inner_text().endswith(f"Error: {row.mape[cell]:g}%. {verdict}.")
        box = tip.bounding_box()
        assert 0 <= box["x"] <= tab.page.viewport_size["width"] - box["width"]
    tab.check(axe=False)
