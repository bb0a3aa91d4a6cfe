"""The thesis's two case studies, from the example configs as they are."""

import pandas as pd
import pytest

from dpreport import build
from tests.support import ROOT

pytestmark = pytest.mark.slow

PUBLISHED = pd.read_csv(ROOT / "tests" / "reference" / "dobrota-case-studies.csv")


@pytest.mark.parametrize(("dataset", "columns"), [("pima", 8), ("credit", 17)])
def test_the_published_figures(paper, tmp_path, dataset, columns):
    report = build(paper(f"dobrota-{dataset}"), out=tmp_path)
    table = pd.read_csv(tmp_path / "draft" / "tables" / "explorer.csv")
    by_epsilon = table[table.mechanism == "two-coin"].groupby("epsilon")
    assert set(by_epsilon.euclidean.count()) == {columns}

    published = PUBLISHED[PUBLISHED.dataset == dataset].set_index("epsilon")
    ours = by_epsilon[["unchanged", "euclidean"]].mean().loc[published.index]
    assert (ours.unchanged - published.unchanged).abs().max() < 0.03
    assert (ours.euclidean / published.euclidean - 1).abs().max() < 0.06

    assert not {x.mechanism for x in report.recommendations} & {"two-coin", "two-coin-text"}
    assert (tmp_path / "draft" / "experiments" / "explorer.html").stat().st_size < 3e6
