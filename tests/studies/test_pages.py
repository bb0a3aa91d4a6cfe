"""Both pages in real Chromium."""

import numpy as np
import pandas as pd
import pytest

import dpreport
from dpreport.studies.clustering.mechanisms import CLUSTERING
from tests.browser import PHONE
from tests.studies.support import declared, people

AWKWARD = "</script><b>{{7*7}}"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("studies")
    frame = people(1500).rename(columns={"sex": AWKWARD}).assign(town="Ely")
    frame.loc[0, "town"] = "MARKER"
    frame.assign(age="*").to_csv(folder / "made.csv", index=False)
    attributes = declared(folder)
    attributes[AWKWARD] = attributes.pop("sex")
    clustering = {"kind": "clustering", "epsilon": [0.1, 3], "clusters": [2, 8], "trials": 2}
    disclosure = {"kind": "disclosure", "mechanisms": ["k-ary", "two-coin"], "trials": 2}
    experiments = {
        "groups": clustering | {"mechanisms": list(CLUSTERING)},
        "unsafe": clustering | {"mechanisms": ["dckpdp"], "sample": 100},
        "local": clustering | {"mechanisms": ["standard"], "epsilon": 1},
        "risk": disclosure | {"levels": [{"age": 1}], "protected": [folder / "made.csv"]},
        "sampled": disclosure | {"sample": 100, "sensitive": []},
    }
    config = {"attributes": attributes, "experiments": experiments}
    config["policy"] = {"protects": "values", "total_epsilon": 100}
    dpreport.build(frame, config=config, out=folder / "site")
    return folder / "site" / "draft"


def test_the_clustering_page_answers_and_follows_its_slider(tab, site):
    tab.open(site / "experiments/groups.html")
    assert "With a privacy guarantee, " in tab.text()
    assert "best setting, private-lloyd with up to 8 clusters at ε = 3" in tab.text()
    assert "dckpdp, k-prototypes and icmd carry no formal guarantee" in tab.text()
    assert AWKWARD in tab.text()
    before = tab.drawing()
    after = tab.slide("step", 0).drawing()
    assert [a != b for a, b in zip(before, after, strict=True)] == [True, True, False]
    tab.check()


def test_the_disclosure_page_answers_on_a_phone(tab, site):
    tab.page.set_viewport_size(PHONE)
    tab.open(site / "experiments/risk.html")
    unique = pd.read_csv(site / "tables/risk.csv")["unique"][0]
    assert f"{unique:.0f} of 1,500 rows" in tab.page.locator(".lead").inner_text()
    assert AWKWARD in tab.text()
    assert len(tab.drawing()) == 1
    for fold in tab.page.locator("main summary").all():
        fold.click()
    assert len(tab.drawing()) == 4
    tab.check()


@pytest.mark.parametrize(
    ("page", "words"),
    [
        ("experiments/unsafe", "none can be recommended"),
        ("experiments/unsafe", "sample of 100 of its 1,500 rows"),
        ("experiments/local", "No setting that the policy allows is worth publishing"),
        ("experiments/groups", "Each attribute is promised only the whole ε = 3,"),
        ("experiments/sampled", "sample of 100 of its 1,500"),
        ("experiments/risk", "Broadened 1:</strong> <bdi>age at level 1"),
        ("index", "stand alone before any protection"),
    ],
)
def test_pages_say_what_their_figures_rest_on(site, page, words):
    assert words in (site / f"{page}.html").read_text(encoding="utf-8")


def test_a_rare_label_is_in_no_file(site):
    assert not [x for x in site.rglob("*.*") if b"MARKER" in x.read_bytes()]


@pytest.mark.slow
def test_a_bare_build_measures_what_needs_no_sensitive_attribute(tmp_path):
    people(200).to_csv(tmp_path / "their.csv", index=False)
    dpreport.build(tmp_path / "their.csv", out=tmp_path / "site")
    (row,) = pd.read_csv(tmp_path / "site/draft/tables/disclosure.csv").itertuples()
    assert row.unique == (people(200).value_counts() == 1).sum()
    assert np.isnan(row.t)
