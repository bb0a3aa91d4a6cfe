"""A remedy's steps are followed to the letter on a config's text, which must then give `ok`."""

import tomllib

import numpy as np
import pandas as pd
import pytest

import dpreport
from dpreport.planning.editing import edited
from tests.planning.following import follow

TOWNS = ["Leeds", *(f"town {i}" for i in range(11))]
PEOPLE = [180, 150, 120, 90, *[14] * 8]
HEAD = """\
[data]
path = "towns.csv"

[policy]
max_epsilon = 3

[experiments.response]
kind = "response"
epsilon = 1
trials = 2
"""
DECLARED = f'\n[attributes.TOWN]\ncategories = {TOWNS}\nfill = "Leeds"\n'


@pytest.fixture
def folder(tmp_path):
    pd.DataFrame({"town": np.repeat(TOWNS, PEOPLE)}).to_csv(tmp_path / "towns.csv", index=False)
    return tmp_path


def build(folder, text):
    (folder / "dpreport.toml").write_text(text, "utf-8")
    return dpreport.build(folder / "dpreport.toml", out=None)


@pytest.mark.parametrize("table", ["", '\n[attributes.town]\nfill = "Leeds"\n', DECLARED])
@pytest.mark.slow
def test_each_remedy_pastes_and_works_and_leeds_stays_leeds(folder, table):
    (row,) = build(folder, HEAD + table).recommendations
    remedies = {x.kind: x for x in row.remedies if x.lines}
    # So few rows cannot pay for finding their labels, so counts are a way out only once declared.
    assert set(remedies) == ({"merge", "counts"} if table == DECLARED else {"merge"})
    for remedy in remedies.values():
        report = build(folder, follow(remedy, HEAD + table))
        assert {x.share: x.verdict for x in report.recommendations}[remedy.share] == "ok"
        (histogram,) = report.histograms
        assert histogram.counts[histogram.labels.index("Leeds")] == 180
        assert len(histogram.cell_counts) == remedy.cells


@pytest.mark.slow
def test_with_no_config_a_remedy_points_to_init(folder):
    report = dpreport.build(folder / "towns.csv", out=None)
    remedy = next(x for row in report.recommendations for x in row.remedies if x.kind == "merge")
    assert "dpreport init" in remedy.steps[0].action
    keys = tomllib.loads(remedy.steps[0].lines)["attributes"]["town"]
    dpreport.init(folder / "towns.csv", out=folder / "dpreport.toml")
    report = build(
        folder,
        edited((folder / "dpreport.toml").read_text("utf-8"), {("attributes", "town"): keys}),
    )
    assert {x.verdict for x in report.recommendations} == {"ok"}


@pytest.mark.slow
def test_an_export_gives_what_is_folded_away_its_own_label(folder):
    kept = '\n[attributes.town]\ncategories = ["Leeds", "town 0"]\nfill = "Leeds"\nother = "Rest"\n'
    pd.DataFrame({"town": [*np.repeat(TOWNS, PEOPLE), "", ""], "x": 1}).to_csv(
        folder / "towns.csv", index=False
    )
    config = folder / "dpreport.toml"
    config.write_text(HEAD.replace("= 3", "= 50\ntotal_epsilon = 100") + kept, "utf-8")
    dpreport.build(config, release="v1", out=None)
    dpreport.export(config, release="v1", share="counts", epsilon=50, out=folder / "counts.csv")
    counts = pd.read_csv(folder / "counts.csv")
    assert dict(zip(counts["value"], counts["count"], strict=True)) == {
        "Leeds": 182,
        "town 0": 150,
        "Rest": sum(PEOPLE[2:]),
    }


def test_a_merge_keeps_the_codes_of_worded_categories(folder):
    pd.DataFrame({"town": np.repeat(range(12), PEOPLE)}).to_csv(folder / "towns.csv", index=False)
    words = ", ".join(f'{code} = "{x}"' for code, x in enumerate(TOWNS))
    text = f"{HEAD}\n[attributes.town]\ncategories = {{ {words} }}\n"
    (merge,) = (x for x in build(folder, text).recommendations[0].remedies if x.kind == "merge")
    (histogram,) = build(folder, follow(merge, text)).histograms
    assert histogram.counts[histogram.labels.index("Leeds")] == 180
