"""What the explorer's page holds, without a browser."""

import numpy as np

from dpreport.site.rendering import Body
from dpreport.site.studies import response
from dpreport.site.view import Links, Page
from tests.support import advise, category, numeric


def explorer(*attributes, **settings):
    trial = {"kind": "response", "trials": 2, "epsilon": 1, **settings}
    report = advise(*attributes, experiments={"trial": trial}, policy={"records": False})
    view = response.page(report.experiments[0], report)
    return view, Body(Page("trial.html", "", view), report, Links("trial.html", "", {})).html


def test_categories_alone_leave_out_the_views_of_numbers():
    _, html = explorer(category([40, 9]), mechanisms=["two-coin"])
    assert "every column here is a category" in html
    assert "No mechanism tried here guarantees" in html
    assert "Made-up rows" in html


def test_a_constant_column_has_no_standard_deviations_to_chart():
    _, html = explorer(numeric(np.full(30, 4), (0, 9)))
    assert "Euclidean distance" in html
    assert 'data-chart="means"' not in html


def test_a_long_grid_keeps_its_ends_and_says_what_it_skips(monkeypatch):
    monkeypatch.setattr(response, "MOST_LINES", 5)
    view, html = explorer(category([40, 9]), epsilon={"from": 1, "to": 9, "step": 1})
    assert view.context["nominals"] == [1, 3, 5, 7, 9]
    assert len(view.data["columns"][0]["protected"][0]["changed"]) == 5
    assert "leaves out 4 settings" in html


def test_with_no_usable_column_there_is_nothing_to_explore():
    assert "nothing to explore" in explorer(category([40]))[1]
