"""Types, formats, roles and cells, from one column of text."""

import datetime
import math

import numpy as np
import pandas as pd
import pytest

from dpreport.config.attribute import as_number
from tests.data.tables import cells, column, read, refusal


def points(texts, settings=None, **data):
    return column(texts, settings, open=True, **data)[1].values.points.tolist()


def test_spellings_are_one_category_unless_the_attribute_opts_out():
    texts = ["Male"] * 5 + ["male", " Male ", "Zu\u0308rich", "Zürich"]
    profile, merged = column(texts)
    assert sorted(merged.counts) == [2, 7]
    assert merged.domain.labels[0] == "Male"
    assert "match_case" in profile.notes[0]
    assert cells(column(["New York"] * 5 + ["New\u00a0York", "New  York"])[1]) == {"New York": 7}
    assert cells(column(texts[:7], {"match_case": True})[1]) == {"Male": 6, "male": 1}


def test_leading_zeros_make_codes():
    assert cells(column(["00501", "501", "501"])[1]) == {"501": 2, "00501": 1}
    assert column(["10115", "80331"] * 5, name="Postal code")[0].type == "category"


def test_diagnosis_codes_are_labels_however_few_have_a_letter():
    texts = [*map(str, range(400, 440)), "250.83"] * 5 + ["V57"]
    profile, found = column(texts)
    assert (profile.type, profile.missing, cells(found)["V57"]) == ("category", 0, 1)


@pytest.mark.parametrize(
    "text", ["2025-03-01T23:30:00-08:00", "2025-03-03 01:00+1730", "2025-03-01 11:30 PM -08"]
)
def test_one_instant_has_one_day_in_any_zone(text):
    assert points([text, "2025-03-02T07:30:00Z"]) == [as_number(datetime.date(2025, 3, 2))]


def test_na_among_labels_is_a_label(save):
    for text in ("country\nNA\n\nZA\n", "country,n\nNA,1\n,2\nZA,3\n"):
        assert cells(read(save(text)).attributes[0]) == {"NA": 1, "ZA": 1, "(missing)": 1}


def test_marks_for_no_value_leave_a_column_numeric():
    profile, _ = column(["1", "2", "NA", "n/a", "?", "NaN", "inf", "-inf", "#N/A", ""])
    assert (profile.type, profile.missing) == ("integer", 8)
    assert profile.notes == ["7 cells could not be read as a number, and counted as missing."]


def test_the_last_of_many_rows_counts_towards_the_type(save):
    text = "x\n" + "1\n5\n" * 30_000
    found = read(save(text + "2.6\n"))
    assert found.attributes[0].domain.type == "real"
    assert found.attributes[0].values.points.tolist() == [1, 2.6, 5]
    for word in ("unknown", "MARKER"):
        (profile,) = read(save(f"{text}{word}\n")).profile.columns
        assert (profile.type, profile.missing) == ("integer", 1)
        assert profile.notes == ["1 cell could not be read as a number, and counted as missing."]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["1,234", "2.5"], [2.5, 1234]),
        (["1.234", "2,5"], [2.5, 1234]),
        (["1.234", "0.234"], [0.234, 1.234]),
        (["1.234,50 €", "−3,00 €"], [-3, 1234.5]),
        (["$1,234.50", "-$3", "($4.00)"], [-4, -3, 1234.5]),
        (["1 234", "1'235", "1,00,000"], [1234, 1235, 100000]),
        (["12.5-", "\uff11\uff12"], [-12.5, 12]),
        (["1e3", "+2", ".5", "12%"], [0.5, 2, 12, 1000]),
    ],
)
def test_numbers_as_people_write_them(texts, expected):
    assert points(texts) == expected


@pytest.mark.parametrize("mark", [",", "."])
def test_a_mark_that_could_mean_either_needs_the_setting(mark):
    texts = [f"1{mark}234", f"2{mark}500"]
    assert "data.decimal" in refusal(pd.DataFrame({"x": texts}))
    assert points(texts, decimal=mark) == [1.234, 2.5]
    assert points(texts, decimal={",": ".", ".": ","}[mark]) == [1234, 2500]
    told = read(pd.DataFrame({"x": texts, "y": [f"0{mark}5"] * 2}), open=True)
    assert told.attributes[0].values.points.tolist() == [1.234, 2.5]


def test_mixed_marks_and_mixed_units_are_never_one_scale():
    assert "mixes decimal" in refusal(pd.DataFrame({"x": ["1,5", "2.5"]}))
    assert column(["$5", "€5"])[0].type == "category"


@pytest.mark.parametrize(
    "texts",
    [
        ["2024-04-03", "2024-04-12T23:30:00-05:00"],
        ["03/04/2024", "13/04/2024"],
        ["4/3/2024 9:05 AM", "4/13/2024 0:00"],
        ["3.4.2024", "13.4.2024"],
        ["2024/04/03", "2024/04/13"],
        ["3 April 2024", "13 April 2024"],
        ["Apr 3, 2024", "Apr 13, 2024"],
    ],
)
def test_dates_as_people_write_them(texts):
    assert points(texts) == [as_number(datetime.date(2024, 4, day)) for day in (3, 13)]


@pytest.mark.parametrize("texts", [["03/04/2024"], ["13/04/24"], ["13/04/2024", "04/13/2024"]])
def test_dates_that_could_mean_either_need_the_setting(texts):
    assert "data.date_format" in refusal(pd.DataFrame({"x": texts}))


def test_a_date_format_settles_the_order():
    april, march = (as_number(datetime.date(2024, *x)) for x in ((4, 3), (3, 4)))
    assert points(["03/04/2024"], date_format="%d/%m/%Y") == [april]
    assert points(["03/04/2024"], {"date_format": "%m/%d/%Y"}, date_format="%d/%m/%Y") == [march]
    assert points(["20240403"], {"date_format": "%Y%m%d"}) == [april]


def test_a_date_at_the_calendars_end_has_a_label():
    assert column(["0001-01-01", "9999-12-31"], open=True)[1].domain.labels[-1].endswith("12-31")


def test_a_column_with_nothing_to_measure_says_why():
    constant = column(["7"] * 20)[1]
    assert constant.obstacle or constant.counts.max() == 20
    assert "same cell" in column(["a"] * 20)[1].obstacle
    profile, blank = column([""] * 20)
    assert (profile.spread.entropy, blank.obstacle) == (None, "The column is empty.")
    assert "Declare `bounds`" in column(["987654"])[1].obstacle


RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("name", "values", "role"),
    [
        ("ID", range(1, 301), "identifier"),
        ("ID", range(3), "identifier"),
        ("row", range(1, 301), "identifier"),
        ("ref", RNG.integers(10**9, 10**10, 300), "identifier"),
        ("ref", [f"r{i}" for i in range(300)], "identifier"),
        ("ref", [f"r{i}" for i in range(20)], "quasi-identifier"),
        ("fnlwgt", RNG.integers(10_000, 1_500_000, 300), "quasi-identifier"),
        ("height", RNG.normal(170, 9, 300), "quasi-identifier"),
        ("SEX", [1, 2] * 150, "quasi-identifier"),
        ("ward_id", [1, 2, 3] * 100, "quasi-identifier"),
        ("patientId", [1, 2, 3] * 100, "identifier"),
        ("E-mail address", ["a", "b"], "identifier"),
        ("Last Name", ["a", "b"], "identifier"),
        ("phone_bill", [10, 20], "quasi-identifier"),
        ("username", ["a", "b"], "secret"),
        ("card_number", ["a", "b"], "secret"),
        ("Expiry date", ["03/04/2024"], "secret"),
        ("CVV", [123, 456], "secret"),
    ],
)
def test_roles(name, values, role):
    profile, attribute = column([str(x) for x in values], name=name)
    assert profile.role == role
    assert (attribute is None) == (role != "quasi-identifier")


def test_the_config_overrides_a_role_but_not_the_persons():
    assert column(["a"], {"role": "sensitive"}, name="name")[1].role == "sensitive"
    assert column(["a"], {"role": "sensitive"}, person="x")[0].role == "identifier"


def test_the_profile_gives_entropy_in_nats():
    spread = column(["a", "a", "b", "c", ""])[0].spread
    assert (spread.distinct, spread.commonest) == (3, 2)
    assert spread.entropy == pytest.approx(1.5 * math.log(2), rel=1e-5)


def test_declared_cells_exist_whatever_the_data():
    listed = column(["a", "A", "B", "z", ""], {"categories": ["A", "B", "C"]})[1]
    assert cells(listed) == {"A": 2, "B": 1, "C": 0, "(missing or other)": 2}
    bounded = column(["-5", "1", "9"], {"type": "integer", "bounds": [0, 2]})[1]
    assert cells(bounded) == {"0 or under": 1, "1": 1, "2 or over": 1, "(missing)": 0}
    assert bounded.values.points.tolist() == [0, 1, 2]


def test_keep_commonest_and_fill():
    texts = [*"aaabbc", ""]
    kept = column(texts, {"keep_commonest": 2})[1]
    assert cells(kept) == {"a": 3, "b": 2, "(missing or other)": 2}
    assert cells(column(texts, {"fill": "B"})[1]) == {"a": 3, "b": 3, "c": 1}
    assert cells(column(texts, {"keep_commonest": 1, "fill": "rest"})[1]) == {
        "a": 3,
        "rest": 1,
        "(other)": 3,
    }
    filled = column(["1", "2", ""], {"fill": 0}, open=True)[1]
    assert cells(filled) == {"0": 1, "1": 1, "2": 1}


def test_a_hierarchy_generalises_and_must_hold_every_category(save):
    tree = save("Paris;France;*\nLyon;France;*\nRome;Italy;*\n", "tree.csv")
    settings = {"hierarchy": tree, "level": 1}
    found = column(["paris", "Lyon", "Rome"], settings)[1]
    assert cells(found) == {"France": 2, "Italy": 1, "(missing or other)": 0}
    message = refusal(save("x\nParis\nMARKER\n"), {"x": settings})
    assert "tree.csv lacks 1 value" in message
    assert "line 3" in message
    assert "MARKER" not in message


def test_drop_incomplete_goes_by_the_listed_marks_and_skips_ignored_columns(save):
    path = save("a,b,c\n1,x,\n2, ? ,z\n,y,z\n4,it's,z\n5,y,z\n")
    found = read(path, {"c": {"role": "ignore"}}, missing=["?", "it's"], drop_incomplete=True)
    assert found.profile.rows == 2
    assert found.profile.notes == ["Left out for a missing cell: 3 rows."]


def test_the_papers_tables_get_sensible_types_and_roles(reference_data):
    credit = read(reference_data / "credit.csv").profile.columns
    assert [x.name for x in credit if x.role != "quasi-identifier"] == ["ID"]
    assert {x.type for x in credit} == {"integer"}
    adult = read(reference_data / "adult.csv", missing=["?"], drop_incomplete=True).profile
    assert adult.rows == 30_162
    assert {x.role for x in adult.columns} == {"quasi-identifier"}


def test_a_listed_category_that_no_cell_is_spelt_as_is_named():
    profile, found = column(["1", "0.5", "TRUE"], {"categories": ["1.0", "0.5", True]})
    assert 'The category "1.0" has no rows' in profile.notes[1]
    assert found.counts.tolist() == [0, 1, 1, 1]


def test_an_empty_category_that_is_like_no_cell_is_not_named():
    profile, _ = column(["JFK", "SJU"], {"categories": ["369", "JFK"]})
    assert profile.notes == ["1 cell held none of the listed categories."]
