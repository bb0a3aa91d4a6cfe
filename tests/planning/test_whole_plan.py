"""Each remedy marked "enough" is made in the config's text, and the next build must then pass."""

import tomllib

import numpy as np
import pandas as pd
import pytest

import dpreport
from dpreport.planning.editing import edited
from dpreport.products.proposal import Remedy
from tests.planning.following import STYLES, follow, written

WARDS, TOWNS = list("abcde"), [f"t{i}" for i in range(12)]
MEAN = {"statistic": "mean", "of": "pay", "by": ["ward"], "bounds": {"pay": [0, 400_000]}}
ATTRIBUTES = {
    "ward": {"categories": WARDS, "fill": "a"},
    "town": {"categories": TOWNS, "fill": "t0"},
    "pay": {"type": "integer", "bounds": [0, 400_000], "counts": False, "records": False},
}
# For each case: the rows, the plan, the limit, the ε of an earlier export, and the statistics.
CASES = {
    "one": (2000, ["statistics"], 1, 0, {"pay": MEAN | {"margin": "2%"}}),
    "spent": (3000, ["statistics"], 2, 1, {"pay": MEAN, "n": {"by": ["town"], "margin": 20}}),
    "beside": (3000, ["statistics", "counts"], 1.5, 0, {"pay": MEAN}),
    "two": (
        5000,
        ["statistics"],
        1,
        0,
        {"pay": MEAN | {"margin": "3%"}, "all": MEAN | {"statistic": "sum", "margin": "3%"}},
    ),
    "counts": (1000, ["counts"], 1.5, 0.5, {}),
    "records": (1200, ["records"], 5.5, 0, {}),
    "mixed": (1200, ["statistics", "records"], 7, 0.2, {"n": {"by": ["town"], "margin": "20%"}}),
    "no room to publish": (1000, ["statistics"], 0.5, 0.2, {"n": {"by": ["town"], "margin": 5}}),
}


def table(rows, seed):
    rng, towns = np.random.default_rng(seed), 1 / np.arange(1, 13) ** 1.5
    return pd.DataFrame(
        {
            "ward": rng.choice(WARDS, rows, p=[0.4, 0.25, 0.15, 0.12, 0.08]),
            "town": rng.choice(TOWNS, rows, p=towns / towns.sum()),
            "pay": rng.lognormal(10.9, 0.4, rows).astype(int),
        }
    )


def project(folder, case, style="sections", seed=0):
    """The table, and the text of a config whose plan is outside its policy."""
    rows, plan, limit, spent, statistics = case
    frame = table(rows, seed)
    frame.to_csv(folder / "t.csv", index=False)
    kinds = ["counts", *["response"] * ("records" in plan)]
    protects = "values" if "records" in plan else "presence"
    settings = {
        "data": {"path": "t.csv"},
        "policy": {"plan": plan, "protects": protects, "delta": 1e-6, "total_epsilon": limit},
        "attributes": ATTRIBUTES,
        "statistics": statistics,
        "experiments": {x: {"kind": x, "epsilon": 1, "trials": 2} for x in kinds},
    }
    text = written({key: x for key, x in settings.items() if x}, style)
    if spent:
        (folder / "dpreport.toml").write_text(text, "utf-8")
        options = {"share": "counts", "total_epsilon": spent, "out": folder / "v0.csv"}
        dpreport.export(folder / "dpreport.toml", release="v0", **options)
    return frame, text


def build(folder, text, out=None):
    (folder / "dpreport.toml").write_text(text, "utf-8")
    return dpreport.build(folder / "dpreport.toml", out=out)


def remedies(report):
    results = [x for y in report.proposals for x in getattr(y, "statistics", ())]
    holders = (report, *report.proposals, *report.recommendations)
    return [
        *(x for y in results for x in y.options),
        *(x for y in holders for x in getattr(y, "remedies", ())),
    ]


@pytest.mark.parametrize(
    ("seed", "name", "style"),
    [
        pytest.param(i, name, style, marks=[] if name == "counts" else pytest.mark.slow)
        for i, (name, style) in enumerate(zip(CASES, [*STYLES, *STYLES][1:], strict=False))
    ],
)
def test_every_remedy_marked_enough_is(tmp_path, seed, name, style):
    _, text = project(tmp_path, CASES[name], style, seed)
    report = build(tmp_path, text)
    assert report.judgement.verdict in ("over-limit", "conflict")
    enough = {x.lines: x for x in remedies(report) if x.fits}.values()
    assert any("total_epsilon" not in x.lines for x in enough)
    for remedy in enough:
        after = build(tmp_path, changed := follow(remedy, text))
        assert after.judgement.verdict in ("within", "weak-within"), remedy
        assert after.judgement.total.epsilon <= tomllib.loads(changed)["policy"]["total_epsilon"]


@pytest.mark.slow
@pytest.mark.parametrize(("limit", "margin"), [(0.02, 40_000), (0.15, 900)])
def test_no_remedy_makes_the_figures_useless(tmp_path, limit, margin):
    case = (600, ["statistics"], limit, 0, {"pay": MEAN | {"margin": margin}})
    frame, text = project(tmp_path, case)
    (result,) = next(x for x in build(tmp_path, text).proposals if x.planned).statistics
    assert result.options
    sizes = frame.ward.value_counts()
    for keys in (tomllib.loads(x.lines)["statistics"]["pay"] for x in result.options):
        assert keys.get("margin", 0) <= frame.groupby("ward").pay.mean().max() / 4
        assert frame.pay.between(*keys.get("bounds", MEAN["bounds"])["pay"]).mean() >= 0.95
        assert sizes[sizes >= keys.get("min_group", 0)].sum() >= len(frame) / 2


@pytest.mark.parametrize("style", STYLES)
def test_an_edit_changes_its_keys_and_nothing_else(style):
    before = {
        "title": "x",
        "statistics": {"pay": MEAN, "n": {"margin": 3}},
        "policy": {"delta": 0.1},
    }
    text = written(before, style)
    keys = {"margin": "5%", "bounds": {"net pay": [0, 9]}, "by": []}
    edit = {("statistics", "PAY"): keys, ("statistics", "new"): {"q": 0.5}, ("data",): {"a": False}}
    statistics = {"pay": MEAN | keys, "n": {"margin": 3}, "new": {"q": 0.5}}
    after = edited(text, edit)
    assert tomllib.loads(after) == before | {"statistics": statistics, "data": {"a": False}}
    assert after.count("# About") == text.count("# About")
    without = tomllib.loads(edited(text, {("statistics",): {"pay": None}}))
    assert without == before | {"statistics": {"n": {"margin": 3}}}


@pytest.mark.slow
def test_a_public_site_quotes_nothing_of_the_config(tmp_path):
    count = {"n": {"by": ["ward"], "margin": 2}}
    _, text = project(tmp_path, (2000, ["statistics"], 1.5, 0, count))
    (tmp_path / "dpreport.toml").write_text(text.replace("n = 2", "n = 2  # Ask Ann"), "utf-8")
    public = dpreport.build(tmp_path / "dpreport.toml", release="v1", audience="public", out=None)
    assert remedies(public)
    assert "Ask Ann" not in public.model_dump_json()


def test_a_statistics_remedy_as_format_2_stored_it_still_opens():
    stored = {
        "kind": "bounds",
        "description": {"code": "statistics.bounds", "column": "pay", "low": 0, "high": 50},
        "lines": "[statistics.pay]\nbounds = { pay = [0, 50] }",
        "epsilon": 0.4,
        "fits": True,
        "bias": {"overall": -0.01, "worst": 0.2},
    }
    assert Remedy.model_validate(stored).description == "Hold pay from 0 to 50"
