"""Risk is measured on what the file holds, and the page names what reading drops."""

import numpy as np
import pandas as pd
import pytest

import dpreport
from tests.studies.support import study

DISCLOSURE = {"kind": "disclosure"}


def admissions():
    rng = np.random.default_rng(4)
    minutes = pd.to_timedelta(rng.choice(90 * 24 * 60, 2000, replace=False), unit="min")
    return pd.DataFrame(
        {
            "admitted": pd.Timestamp("2024-01-01") + minutes,
            "sex": rng.choice(["F", "M"], 2000),
            "ward": rng.choice([*"ABC"], 2000),
        }
    )


def groups(frame, spelling):
    sizes = frame.assign(admitted=frame.admitted.dt.strftime(spelling)).value_counts()
    return [len(sizes), sizes.min(), (sizes == 1).sum()]


@pytest.mark.parametrize("spelling", [None, "%d/%m/%Y %I:%M %p", "%Y%m%d%H%M"])
def test_the_time_of_day_counts_and_cutting_it_is_measured(spelling):
    frame = written = admissions()
    if spelling:
        written = frame.assign(admitted=frame.admitted.dt.strftime(spelling))
    attributes = {"admitted": {"type": "date", "date_format": spelling}}
    table = study(written, DISCLOSURE, attributes=attributes).table().set_index("table")
    assert table[["classes", "k", "unique"]].T.to_dict("list") == {
        "original": [2000, 1, 2000],
        "cut to the day": groups(frame, "%F"),
        "cut to the month": groups(frame, "%Y-%m"),
    }


def test_midnight_is_no_time_of_day():
    frame = admissions().assign(admitted=lambda x: x.admitted.dt.strftime("%F 00:00:00"))
    result = study(frame, DISCLOSURE)
    assert (result.details, len(result.versions)) == ({}, 1)


def test_broadening_another_column_leaves_the_time_of_day(tmp_path):
    (tmp_path / "wards.csv").write_text("A;all\nB;all\nC;all\n")
    attributes = {"ward": {"hierarchy": tmp_path / "wards.csv"}}
    result = study(admissions(), DISCLOSURE | {"levels": [{"ward": 1}]}, attributes=attributes)
    assert result.versions[-1].metrics["unique"].mean == 2000


def test_the_page_names_each_detail(tmp_path):
    frame = pd.DataFrame(
        {
            "admitted": ["2024-01-01 09:00"] * 39 + ["2024-01-01 09:01"],
            "age": ["40.2", "old", ""] + ["40"] * 35 + ["", "40"],
            "sex": ["F"] * 10 + ["f"] + ["F"] * 29,
        }
    )
    config = {"attributes": {"age": {"type": "integer"}}, "experiments": {"risk": DISCLOSURE}}
    dpreport.build(frame, config=config, out=tmp_path)
    page = (tmp_path / "draft/experiments/risk.html").read_text("utf-8")
    for words in (
        "3 of 40 rows",
        "time of day in <bdi>admitted",
        "Cut to the day, 2 rows (5%) would stand alone",
        "fractions in <bdi>age",
        "Cells of <bdi>age</bdi> that are no number",
        "Spellings of <bdi>sex",
    ):
        assert words in page
    assert "cut to the day, 5% would" in (tmp_path / "draft/index.html").read_text("utf-8")
