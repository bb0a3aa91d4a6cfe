"""Every remedy is applied as a user would apply it, and must then give `ok`."""

import tomllib

import numpy as np
import pandas as pd
import pytest

import dpreport

EXPERIMENTS = {x: {"kind": x, "epsilon": 1, "trials": 5} for x in ("counts", "values", "response")}


def advice(frame, config):
    report = dpreport.build(frame, config={"experiments": EXPERIMENTS} | config, out=None)
    return report.recommendations


def apply_each(frame, config):
    """The kinds of remedy offered for each conflict."""
    offered = {}
    for row in advice(frame, config):
        if row.verdict != "conflict":
            continue
        name = row.attribute
        offered[name, row.share] = {remedy.kind for remedy in row.remedies}
        for remedy in row.remedies:
            assert remedy.cells >= 2
            assert remedy.epsilon <= row.ceiling
            pasted = tomllib.loads(remedy.lines).get("attributes", {}).get(name, {})
            settings = config.get("attributes", {}).get(name, {}) | pasted
            rows = frame[[name]]
            if remedy.kind == "rows":
                rows = rows.sort_values(name).iloc[
                    np.arange(remedy.rows) * len(rows) // remedy.rows
                ]
            after = {x.share: x for x in advice(rows, config | {"attributes": {name: settings}})}
            assert after[remedy.share].verdict == "ok", (name, remedy)
            assert ("records" in after) == (remedy.kind != "counts")
    return offered


@pytest.mark.slow
def test_on_pima_every_conflict_has_a_remedy_that_works(reference_data):
    offered = apply_each(pd.read_csv(reference_data / "pima.csv"), {})
    records = [kinds for (_, share), kinds in offered.items() if share == "records"]
    assert len(records) >= 6
    assert all("bins" in kinds for kinds in records)
    # Counts pay to find their bounds, and fewer bins do not always save enough for that.
    assert all(offered.values())


@pytest.fixture
def towns():
    weights = 1 / np.arange(1, 25)
    labels = [f"town {i}" for i in range(24)]
    drawn = np.random.default_rng(1).choice(labels, 1200, p=weights / weights.sum())
    return pd.DataFrame({'the "town"': drawn}), labels


@pytest.mark.slow
def test_categories_found_in_the_data_are_merged_without_being_named(towns):
    frame, _ = towns
    # So few rows cannot pay for finding these labels, so counts are no way out either.
    assert apply_each(frame, {}) == {
        ('the "town"', share): {"merge", "rows"} for share in ("counts", "records")
    }
    assert not any("town 0" in x.lines for row in advice(frame, {}) for x in row.remedies)


@pytest.mark.slow
def test_declared_categories_can_climb_their_hierarchy(towns, tmp_path):
    frame, labels = towns
    hierarchy = tmp_path / "towns.csv"
    hierarchy.write_text(
        "".join(f"{x};county {i // 2};region {i // 8};*\n" for i, x in enumerate(labels))
    )
    config = {"attributes": {'the "town"': {"categories": labels, "hierarchy": hierarchy}}}
    assert apply_each(frame, config) == {
        ('the "town"', "records"): {"level", "merge", "rows", "counts"}
    }


@pytest.mark.parametrize("bins", ["auto", list(range(0, 101, 5))])
@pytest.mark.slow
def test_numbers_get_fewer_bins(bins):
    frame = pd.DataFrame({"score": np.random.default_rng(2).binomial(100, 0.5, 900) * 7 % 101})
    config = {"attributes": {"score": {"type": "integer", "bounds": [0, 100], "bins": bins}}}
    assert "bins" in apply_each(frame, config)["score", "records"]


def test_counts_are_offered_even_where_no_experiment_tried_them(towns):
    frame, labels = towns
    config = {"experiments": {"response": EXPERIMENTS["response"]}}
    config["attributes"] = {'the "town"': {"categories": labels}}
    (row,) = advice(frame, config)
    pasted = tomllib.loads(row.remedies[-1].lines)
    pasted["experiments"] |= config["experiments"]
    pasted["attributes"]['the "town"']["categories"] = labels
    assert [(x.share, x.verdict) for x in advice(frame, pasted)] == [("counts", "ok")]
