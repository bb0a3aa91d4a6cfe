"""Where one person may have several rows, risk counts people. Expected values come from pandas."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import dpreport
from dpreport.metrics.disclosure import diversity
from tests.studies.support import study

KNOWN = ["age", "sex", "town"]
CONFIG = {
    "data": {"person": "patient", "max_rows_per_person": 5},
    "attributes": {"illness": {"role": "sensitive"}},
}


def visits(patients=600, moves=0.0):
    """Five visits each. A visit may be in another town, and may be for another illness."""
    rng = np.random.default_rng(3)
    frame = pd.DataFrame(
        {
            "patient": [f"p{i}" for i in range(patients)],
            "age": rng.integers(18, 90, patients),
            "sex": rng.choice(["F", "M"], patients),
            "town": rng.choice([f"town {i}" for i in range(12)], patients),
        }
    )
    frame = frame.loc[frame.index.repeat(5)].reset_index(drop=True)
    frame.loc[rng.random(len(frame)) < moves, "town"] = "town 0"
    return frame.assign(illness=rng.choice([*"abcdef"], len(frame)))


def smallest_classes(frame, known):
    sizes = frame.groupby(known).patient.transform("nunique")
    return sizes.groupby(frame.patient).min()


def disclose(frame, **settings):
    return study(frame, {"kind": "disclosure", **settings}, **CONFIG)


@pytest.mark.parametrize("moves", [0, 0.2])
def test_classes_count_people(moves):
    frame = visits(moves=moves)
    result, smallest = disclose(frame), smallest_classes(frame, KNOWN)
    row = result.table().iloc[0]
    assert (row.k, row["unique"], row.l, row.entropy_l) == (1, (smallest == 1).sum(), 1, 1)
    assert (row.rows, row.people, row.classes) == (3000, 600, frame.groupby(KNOWN).ngroups)
    for band in result.sizes:
        assert band.people == smallest.between(band.least, band.most or 600).sum()
    for x in result.harms:
        others = [name for name in KNOWN if name != x.attribute]
        assert x.unique_alone == (smallest_classes(frame, [x.attribute]) == 1).sum()
        assert x.unique_without == (smallest_classes(frame, others) == 1).sum()
    assert result.steps[-1].unique == row["unique"]


def test_the_summary_and_the_page_count_people(tmp_path):
    frame = visits(100)
    alone = (smallest_classes(frame, KNOWN) == 1).sum()
    dpreport.build(
        frame, config=CONFIG | {"experiments": {"risk": {"kind": "disclosure"}}}, out=tmp_path
    )
    summary, page = (
        (tmp_path / "draft" / x).read_text("utf-8") for x in ("index.html", "experiments/risk.html")
    )
    assert f"of people ({alone}) stand alone" in summary
    assert f"{alone} of 100 people ({alone}%) stand alone" in page


def test_a_person_weighs_the_same_however_many_rows_they_have():
    frame = pd.DataFrame({"patient": [*"AAAAABC"], "sex": "F", "illness": [*"xxxxxyy"]})
    row = disclose(frame).table().iloc[0]
    assert (row.k, row.l, row.baseline) == (3, 2, pytest.approx(2 / 3))


def test_diversity_takes_one_value_from_each_person():
    rng = np.random.default_rng(0)
    for _ in range(40):
        classes, values, people = rng.integers([2, 5, 4], size=(9, 3)).T
        classes[:2] = 0, 1
        held = pd.Series(values).groupby([classes, people]).unique()
        most = [max(len(set(x)) for x in product(*held[group])) for group in (0, 1)]
        assert diversity(classes, values, people) == min(most)


def test_protected_tables_count_people_too(tmp_path):
    frame = visits(200)
    made = frame.assign(age=frame.age // 10 * 10)
    made.to_csv(tmp_path / "named.csv")
    made.drop(columns="patient").to_csv(tmp_path / "bare.csv")
    (tmp_path / "ages.csv").write_text("".join(f"{x};{x // 10}0s\n" for x in range(18, 90)))
    settings = {
        "kind": "disclosure",
        "levels": [{"age": 1}],
        "epsilon": 50,
        "trials": 1,
        "protected": [tmp_path / "named.csv", tmp_path / "bare.csv"],
    }
    age = {"type": "integer", "bins": list(range(10, 91, 10)), "hierarchy": tmp_path / "ages.csv"}
    attributes = CONFIG["attributes"] | {"age": age}
    table = study(frame, settings, data=CONFIG["data"], attributes=attributes).table()
    _, *same, bare = (row for _, row in table.iterrows())
    alone = (smallest_classes(made, KNOWN) == 1).sum()
    assert [(x.people, x.k, x["unique"]) for x in same] == [(200, 1, alone)] * 4
    assert (np.isnan(bare.people), bare.k) == (True, 5)


def test_a_sample_takes_whole_people():
    (original,) = disclose(visits(), sample=100).versions
    assert original.sampled_from == 3000
    assert 20 <= original.metrics["people"].mean == original.metrics["rows"].mean / 5 < 40


def test_a_record_is_linked_when_it_leads_to_the_right_person():
    """With next to no noise, a record leads to its look-alikes, and is right for its share."""
    frame = visits(60, moves=0.2)
    names = ["sex", "town"]
    settings = {"kind": "clustering", "mechanisms": ["standard"], "epsilon": 100, "trials": 1}
    result = study(frame, settings | {"attributes": names}, **CONFIG)
    own, alike = (frame.groupby(x).sex.transform("size") for x in ([*names, "patient"], names))
    assert result.table().linkage[0] == pytest.approx(100 * (own / alike).mean(), rel=1e-5)
