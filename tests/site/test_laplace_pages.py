"""The pages of the `counts` and `values` experiments, in Chromium."""

import numpy as np
import pandas as pd
import pytest

import dpreport
from dpreport.site.studies.counts import _outline

CONFIG = {
    "policy": {"rule": "hybrid-pg", "privacy_weight": 0},
    "experiments": {
        "grid": {"kind": "counts", "epsilon": [0.1, 1, 2], "sensitivity": [0.1, 1, 9]},
        "noise": {
            "kind": "values",
            "epsilon": [0.1, 0.4, 0.7, 1],
            "sensitivity": 1,
            "search": "quadratic",
            "trials": 20,
        },
    },
    "attributes": {"mum's age": {"type": "integer", "bounds": [17, 90]}},
}


@pytest.fixture(scope="module")
def draft(tmp_path_factory):
    rng = np.random.default_rng(0)
    table = {
        "mum's age": 17 + rng.binomial(73, 0.3, 600),
        "constructor": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 99, 600), "D"),
    }
    out = tmp_path_factory.mktemp("laplace") / "site"
    dpreport.build(pd.DataFrame(table), config=CONFIG, out=out)
    return out / "draft"


def test_the_outline_surrounds_the_region():
    inside = np.array([[1, 1, 0], [1, 0, 0]], bool)
    assert set(_outline(inside)) == {
        *((0, 0, 2, 0), (1, 1, 2, 1), (0, 2, 1, 2)),
        *((0, 0, 0, 2), (1, 1, 1, 2), (2, 0, 2, 1)),
    }


def test_heat_maps_follow_the_metric_and_the_true_guarantee_is_given(tab, draft):
    tab.open(draft / "experiments" / "grid.html")
    assert "sensitivity 0.1 at ε = 1 really guarantees only ε = 10" in tab.text()
    assert "184,327" in tab.text()
    # The middle of the lowest row of cells, and of the row above it.
    canvas, tips = tab.page.locator("canvas").first, []
    for up in (70, 150):
        size = canvas.bounding_box()
        canvas.hover(position={"x": size["width"] / 2, "y": size["height"] - up})
        tips.append(tab.page.locator("#vg-tooltip-element").inner_text().split(". Error")[0])
    assert tips == [
        "ε setting 1 at sensitivity 0.1 guarantees ε = 10",
        "ε setting 1 at sensitivity 1 guarantees ε = 1",
    ]
    before = tab.drawing()[0]
    assert before.startswith("data:image")
    assert tab.choose("metric", "Jensen–Shannon distance").drawing()[0] != before
    tab.check()


def test_the_values_page_shows_each_attribute(tab, draft):
    tab.open(draft / "experiments" / "noise.html")
    assert "0.1 (7.3)" in tab.text()
    before = tab.drawing()
    assert tab.choose("sweep", "constructor").drawing() != before
    tab.check()


def test_the_weight_moves_the_curve_and_the_best_epsilon(tab, draft):
    tab.open(draft / "attributes" / "mum-s-age.html")
    before = tab.drawing()[-1]
    assert "ε = 0.1, a setting that guarantees ε = 7.3" not in tab.text()
    assert tab.slide("weight", 15).drawing()[-1] != before
    assert "ε = 0.1, a setting that guarantees ε = 7.3" in tab.text()
    tab.check()
