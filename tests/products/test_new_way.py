"""The worked example in docs/architecture.md really is all that a way needs."""

import re

import pandas as pd

from dpreport import check, ledger
from dpreport.products.catalogue import PRODUCTS
from tests.release.project import Project
from tests.support import ROOT


def test_the_documented_way_is_planned_checked_and_exported(tmp_path, monkeypatch):
    manual, module = (ROOT / "docs/architecture.md").read_text(encoding="utf-8"), {}
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], module)
    monkeypatch.setitem(PRODUCTS, "size", module["Size"]())
    project = Project(tmp_path)
    project.configure(more='[policy]\nplan = ["size"]\nprotects = "values"\ntotal_epsilon = 1')

    project.build(None, out=project.site)
    shares = pd.read_csv(project.site / "draft/shares.csv").set_index("share")
    assert shares.loc[["size", "total"], "epsilon"].tolist() == [0.2, 0.2]
    assert "--share size --epsilon 0.1" in (project.site / "index.html").read_text("utf-8")
    assert check(project.config).total == 0.2

    # A false alarm needs noise of 20 scales: 2 in 10⁹.
    assert abs(project.export("size", epsilon=0.1)[1]["rows"][0] - 2000) < 200
    assert ledger(project.config).left == 0.8
