"""Codes, spikes, skew and look-alikes: read sensibly, with the line to set."""

import datetime
import re
import tomllib

import numpy as np
import pandas as pd
import pytest

import dpreport
from tests.data.tables import cells, column, everything, people, read

AGES = [str(x) for x in range(18, 91)] * 3
FULL_WIDTH = {x: x + 0xFEE0 for x in range(0x21, 0x7F)}


def advised(profile, code):
    """The settings that a note gives, as a user would paste them."""
    (note,) = [x for x in profile.notes if x.code == f"reading.{code}"]
    return tomllib.loads("\n".join(re.findall(r'\w+ = (?:\[.*?\]|\{.*?\}|".*?")', note)))


@pytest.mark.parametrize("code", ["N", "90+", "<5"])
def test_numbers_with_a_recurring_code_stay_numbers(code):
    texts = [*AGES, *[code] * 55, "MARKER"]
    profile, _ = column(texts)
    assert (profile.type, profile.missing) == ("integer", 56)
    assert advised(profile, "codes")["missing"] == [code]
    assert "MARKER" not in profile.model_dump_json()
    assert not column(texts[:-1], {"missing": [code]})[0].notes


def test_a_few_numbers_and_a_code_are_labels():
    assert column(["1", "2", "3", "4+"] * 9)[0].type == "category"


@pytest.mark.parametrize("codes", [[-1], [-9], [999], [-9, -8, 998, 999]])
def test_a_spike_apart_from_the_rest_is_asked_about(codes):
    texts = [*AGES, *map(str, codes * 24)]
    settings = advised(column(texts)[0], "spike")
    assert settings == {"missing": codes}
    profile, found = column(texts, settings, open=True)
    assert (found.values.points[[0, -1]].tolist(), profile.notes) == ([18, 90], [])


@pytest.mark.parametrize("values", [range(100), range(-3, 4), range(1, 10), range(-1, 30)])
def test_an_ordinary_end_is_no_spike(values):
    assert not column([*map(str, values)] * 9)[0].notes


def test_bins_follow_a_skewed_column():
    pay = np.random.default_rng(0).lognormal(10.5, 1.1, 3000).round()
    assert (pay < 100_000).mean() > 0.8
    texts = [f"{x:.0f}" for x in pay]
    found = column(texts)[1]
    assert found.counts.max() < 0.25 * len(pay)
    inner = np.histogram(pay, [-np.inf, *found.domain.edges[1:-1], np.inf])[0]
    assert found.counts.tolist() == inner.tolist()
    declared = {"type": "integer", "bounds": [0, 2_000_000]}
    profile, equal = column(texts, declared)
    assert np.ptp(np.diff(equal.domain.edges)) == 0
    assert column(texts, declared | advised(profile, "skewed"))[1].counts.max() < 0.25 * len(pay)


def test_the_acs_incomes_are_numbers_in_bins_that_follow_them(reference_data):
    found = read(reference_data / "acs-ma2019.csv.gz", columns=["PINCP"])
    (income,) = found.attributes
    assert (income.domain.type, cells(income)["(missing)"]) == ("integer", 1120)
    assert income.counts.max() < 0.25 * found.profile.rows


def test_a_column_mostly_outside_its_declaration_warns():
    frame = pd.DataFrame({"sex": ["M", "F", "Male", ""], "n": ["1", "2", "x", "70"]})
    frame = pd.concat([frame] * 6)
    found = read(
        frame, {"sex": {"categories": ["Male", "Female"]}, "n": {"bounds": [0, 9]}}
    ).profile
    assert [(x.outside, x.written) for x in found.columns] == [(12, 18), (12, 24)]
    misspelt, unread, unlisted = found.warnings
    assert unread.startswith('The column "n" has 6 cells that cannot be read as a number')
    assert misspelt.startswith('The column "sex" has 12 cells spelt almost as a listed')
    assert unlisted.facts["name"] == "sex"


def test_dates_as_numbers_and_months():
    days = [datetime.date(2024, month, 1) for month in (1, 2, 3)]
    expected = [(x - datetime.date(1970, 1, 1)).days for x in days]
    for texts, code in [
        ([f"{x:%Y%m%d}" for x in days], None),
        (["45292", "45323", "45352"], "day-numbers"),
        ([f"{x:%Y-%m}" for x in days], "months"),
    ]:
        settings = advised(column(texts)[0], code) if code else {}
        found = column(texts, settings, open=True)[1]
        assert (found.domain.type, found.values.points.tolist()) == ("date", expected)


def test_labels_that_look_alike_are_noted_and_can_be_merged():
    texts = ["yes"] * 9 + ["Y"] * 5 + ["No"] * 8 + ["n"] * 6
    assert cells(column(texts, advised(column(texts)[0], "alike"))[1]) == {"yes": 14, "No": 14}
    (note,) = column(["Leeds"] * 9 + ["Leeds.", "York"])[0].notes
    assert '"Leeds" and a rare spelling' in note
    assert "Leeds." not in note
    assert not column(["A+", "A-", "1.5", "15", "<=50K", ">50K"] * 5)[0].notes


def test_full_width_text_and_excels_first_line_change_nothing(save, clean):
    frame = people()
    assert everything(save("sep=;\n" + frame.to_csv(index=False, sep=";"))) == clean
    wide = frame.map(lambda x: str(x).translate(FULL_WIDTH), na_action="ignore")
    assert everything(save(wide.to_csv(index=False))) == clean


def test_a_dropped_time_of_day_is_named():
    assert "times of day" in column(["2024-01-01 09:30", "2024-01-02"])[0].notes[0]
    assert not column(["2024-01-01 00:00:00", "2024-01-02"])[0].notes


@pytest.mark.parametrize(
    ("form", "repeats", "role"),
    [
        ("p{}@example.org", 9, "identifier"),
        ("+4477009001{:02}", 9, "identifier"),
        ("(555) 010-01{:02}", 9, "identifier"),
        ("07700 9001{:02}", 9, "identifier"),
        ("078-05-11{:02}", 9, "identifier"),
        ("192.0.2.{}", 9, "identifier"),
        ("AB-10{:02}", 2, "identifier"),
        ("AB-10{:02}", 9, "quasi-identifier"),
        ("25-005{:02}", 9, "quasi-identifier"),
        ("1 234 567 8{:02}", 9, "quasi-identifier"),
    ],
)
def test_an_identifier_is_known_by_what_it_holds(form, repeats, role):
    texts = [form.format(i) for i in range(60) for _ in range(1 + i % repeats)]
    assert column(texts, name="kontakt")[0].role == role


def test_a_table_with_few_people_for_its_columns_is_called_too_small(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).integers(2, size=(200, 80))).add_prefix("q")
    assert "200 rows for 80 columns" in read(frame).profile.too_small
    assert read(frame.iloc[:, :20]).profile.too_small is None
    visits = frame.iloc[:, :6].assign(who=np.arange(200) // 5)
    config = {
        "data": {"person": "who", "max_rows_per_person": 5},
        "experiments": {"counts": {"kind": "counts", "attributes": ["q0"]}},
    }
    dpreport.build(visits, config=config, out=tmp_path / "site")
    page = (tmp_path / "site/draft/index.html").read_text(encoding="utf-8")
    assert "too small.</strong> With 40 people for 6 columns" in page
