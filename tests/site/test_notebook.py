"""What Jupyter shows, and the notebook in docs/."""

import json

import pandas as pd
import pytest

import dpreport
from tests.support import ROOT

NAME = '"></iframe><img src=x onerror=alert(1)> href=""'
NOTEBOOK = ROOT / "docs" / "notebook.ipynb"


@pytest.fixture(scope="module")
def report():
    config = {"title": NAME, "experiments": {"x": {"kind": "counts", "epsilon": 1, "trials": 5}}}
    return dpreport.build(pd.DataFrame({NAME: ["yes", "no"] * 300}), config=config, out=None)


def test_what_is_confidential_says_so_outside_the_frame(report):
    for shown, marked in [
        (report, True),
        (report.recommendations[0], True),
        (report.replace(audience="public"), False),
        (report.replace(open=True), False),
    ]:
        bundle = shown._repr_mimebundle_()
        assert ("Confidential" in bundle["text/html"].split("<iframe")[0]) == marked
        assert ("Confidential" in bundle["text/plain"]) == marked
        assert "<img" not in bundle["text/html"]


@pytest.mark.slow
def test_the_outputs_draw_offline_with_names_as_typed(tab, report, tmp_path):
    row = report.recommendations[0]
    unanswered = row.replace(curve=None, guaranteed_epsilon=None, verdict="not-computable")
    outputs = (x._repr_mimebundle_()["text/html"] for x in (report, row, unanswered))
    (tmp_path / "cells.html").write_text('<meta charset="utf-8">' + "".join(outputs), "utf-8")
    tab.go((tmp_path / "cells.html").as_uri())
    summary, advice, empty = (tab.page.frame_locator("iframe").nth(i) for i in range(3))
    assert NAME in summary.locator("main").inner_text()
    assert summary.locator("a[href]").count() == 0
    tab.page.locator("iframe").nth(1).scroll_into_view_if_needed()
    advice.locator(".chart svg").get_by_text(f"Needs ε {row.guaranteed_epsilon:g}").wait_for()
    assert advice.locator("h1").inner_text().startswith(NAME)
    assert "No answer" in empty.locator("h1").inner_text()
    assert tab.problems == []


def test_the_notebook_is_stored_without_outputs():
    cells = json.loads(NOTEBOOK.read_text(encoding="utf-8"))["cells"]
    assert {(*x["outputs"], x["execution_count"]) for x in cells if "outputs" in x} == {(None,)}


@pytest.mark.slow
def test_the_notebook_runs(monkeypatch, tmp_path):
    import nbclient
    import nbformat

    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    nbclient.execute(notebook, cwd=NOTEBOOK.parent)
    shape, summary, advice, table = (x.outputs[-1].data for x in notebook.cells if "outputs" in x)
    assert shape["text/plain"] == "(32561, 3)"
    assert "Within the policy" in summary["text/html"]
    assert "Histogram error at each ε" in advice["text/html"]
    assert "misplaced_high" in table["text/html"]
    assert len(summary["text/plain"] + advice["text/plain"]) < 400
