"""Which rows and columns a table has: `where`, `columns`, missing codes and the cap."""

import datetime
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from dpreport.config import load_config
from dpreport.data.declared.table import read_declared
from dpreport.data.profiling.table import read_table
from dpreport.errors import InputError
from dpreport.schema.conditions import conditions
from dpreport.schema.declared import declared_attributes
from tests.data.tables import (
    cells,
    configure,
    everything,
    people,
    read,
    refusal,
    released,
)

JAN, JUNE = datetime.date(2021, 1, 1), datetime.date(2021, 6, 30)


def passing(texts, terms, settings=None, **data):
    """The positions of the texts that pass, which both readers must agree on."""
    frame = pd.DataFrame({"x": texts, "n": range(len(texts))})
    attributes = {"x": settings or {}, "n": {"type": "integer", "bounds": [0, 99]}}
    with read_declared(*configure(frame, attributes, where={"x": terms}, **data)) as table:
        found = sorted(pd.concat(table.rows(["n"]))["n"])
    inner = read(frame, attributes, where={"x": terms}, columns=["n"], **data)
    assert inner.attributes[0].values.points.tolist() == found
    return found


def test_where_keeps_what_pandas_would():
    frame = people(200)
    where = {"age": [25, 64], "city": ["paris", "Zürich"], "joined": [JAN, JUNE]}
    kept = frame["age"].between(25, 64) & frame["city"].isin(["Paris", "Zürich"])
    kept &= frame["joined"].between(JAN, JUNE)
    assert everything(frame, where=where) == everything(frame[kept])
    assert read(frame, where=where).profile.notes == [
        f"Left out by data.where: {200 - kept.sum()} rows."
    ]


@pytest.mark.parametrize(
    ("texts", "terms", "settings", "data", "expected"),
    [
        (["17", "18", "99.0", "99.5", " 20 ", "$30", "x", ""], [18, 99], {}, {}, [1, 2, 4, 5]),
        (["17.6", "17.4"], [18, 99], {"type": "integer"}, {}, [0]),
        (["1,5", "1.500", "3"], [1, 2], {}, {"decimal": ","}, [0]),
        (["-9", "-9.0", "5"], [-10, 10], {"missing": [-9]}, {}, [2]),
        (["1", "2.0", "3", "4"], [1, 2, 4], {}, {}, [0, 1, 3]),
        (["1.0", "2", "3"], "Male", {"categories": {"1": "Male", "2": "Female"}}, {}, [0]),
        (["1.0", "2", "3"], ["2"], {"categories": {"1": "Male", "2": "Female"}}, {}, [1]),
        (["a", "", "N", "b'--"], ["", "b'--"], {"missing": ["N"]}, {}, [1, 2, 3]),
        (["2021-06-30T23:30:00.5-08:00", "2021-07-01 00:30+02"], [JAN, JUNE], {}, {}, [1]),
        (["30/06/2021 23:59", "01/07/2021"], [JAN, JUNE], {"date_format": "%d/%m/%Y"}, {}, [0]),
    ],
)
def test_each_cell_is_judged_as_it_is_read(texts, terms, settings, data, expected):
    assert passing(texts, terms, settings, **data) == expected


def test_the_filter_comes_before_the_cap():
    frame = pd.DataFrame({"who": np.repeat(range(30), 4), "ward": [*"abcd"] * 30})
    data = {"person": "who", "max_rows_per_person": 1, "where": {"ward": "c"}}
    found = released(frame, {"ward": {"categories": [*"abcd"]}}, **data)
    assert found["ward"]["c"] == 30


def test_a_bad_filter_names_its_line(save):
    save("sex,age\nF,3\n")
    for where, message in [
        ('sex = ["Fe"]', r'line 5: data.where.sex: "Fe" is not .* Did you mean "F"'),
        ("sex = [1, 9]", "line 5: data.where.sex: a category has no ranges"),
        ("age = [9, 1]", "line 5: data.where.age: a range runs from low to high"),
        ("agee = [1, 9]", 'line 5: data.where.agee: .* Did you mean "age"'),
        ("age = [4, 9]", "line 4: data.where: no row"),
        ("age = []", "line 5: data.where.age: must be a range"),
    ]:
        text = 'attributes.sex.categories = ["F", "M"]\n[data]\npath = "table.csv"\n[data.where]\n'
        with pytest.raises(InputError, match=message):
            everything(load_config(save(text + where, "c.toml")))


def test_a_condition_says_which_cells_it_covers(save):
    tree = save("Paris;France\nLyon;France\nRome;Italy\n", "tree.csv")
    attributes = {
        "age": {"type": "integer", "bins": [0, 15, 65, 99]},
        "pay": {"type": "real", "bins": [0, 10, 20]},
        "city": {"hierarchy": tree, "level": 1},
    }
    config = load_config({"attributes": attributes})
    domains = {x.name: x.domain for x in declared_attributes(config, "a test")}
    for name, terms, covered in [
        ("age", [0, 14], [0]),
        ("age", [0, 15], [0]),
        ("age", [15, 200], [1, 2]),
        ("pay", [0, 10], [0]),
        ("pay", [5, 20], [1]),
        ("city", ["France"], [0]),
        ("city", ["Lyon", "Rome", ""], [1, 2]),
    ]:
        (condition,) = conditions(config, {name: terms}, "never")
        assert np.flatnonzero(condition.cells(domains[name])).tolist() == covered


def test_columns_leaves_the_rest_out_whatever_is_declared():
    attributes = {"age": {"type": "integer", "bounds": [0, 99]}, "city": {"categories": ["Paris"]}}
    assert [x.name for x in read(people(), attributes, columns=["AGE"]).attributes] == ["age"]
    assert list(released(people(), attributes, columns=["age"])) == ["age"]
    with pytest.raises(InputError, match=r"\[attributes.pay\]"):
        released(people(), attributes, columns=["age", "pay"])
    assert 'Did you mean "city"' in refusal(people(), columns=["cty"])


def test_a_missing_code_belongs_to_its_own_column():
    frame = pd.DataFrame({"a": ["N", "Y", "Y"], "b": ["N", "Y", "-9.0"]})
    attributes = {"a": {"categories": ["N", "Y"]}, "b": {"type": "category", "missing": ["N", -9]}}
    a, b = read(frame, attributes).attributes
    assert (cells(a)["N"], cells(b)) == (1, {"Y": 1, "(missing)": 2})
    assert released(frame, attributes, drop_incomplete=True)["a"]["Y"] == 1


def visits(seed):
    """The same 200 people and visits for every seed, but for the columns that are left out."""
    same, other = np.random.default_rng(0), np.random.default_rng(seed)
    shown = {"who": np.repeat(range(200), 5), "ward": same.choice([*"abc"], 1000)}
    hidden = {x: other.choice(["", "p", "q"], 1000) for x in ("password", "memo", "email")}
    return pd.DataFrame(shown | hidden | {"ref": [f"r{x}" for x in other.random(1000)]})


@pytest.mark.parametrize("drop_incomplete", [False, True])
def test_what_is_left_out_has_no_say_in_which_rows_are_kept(drop_incomplete):
    attributes = {"ward": {"categories": [*"abc"]}, "memo": {"role": "ignore"}}
    data = {"person": "who", "max_rows_per_person": 2, "drop_incomplete": drop_incomplete}
    first, second = (released(visits(x), attributes, **data) for x in (1, 2))
    assert first == second
    assert sum(first["ward"].values()) == 400
    for seed in (1, 2):
        with read_table(*configure(visits(seed), attributes, **data)) as table:
            assert cells(table.capped(2)[0].attributes[0]) == first["ward"]


def test_the_cap_favours_no_value():
    frame = pd.DataFrame({"who": np.repeat(range(2000), 5), "x": [*"aaaab"] * 2000})
    found = released(frame, {"x": {"categories": [*"ab"]}}, person="who", max_rows_per_person=1)[
        "x"
    ]
    # Binomial(2000, 0.2) has a standard deviation of 18.
    assert abs(found["b"] - 400) < 72


def test_a_sheets_last_value_does_not_decide_whether_its_blanks_count(tmp_path):
    found = []
    for last in ([], ["a"]):
        path = tmp_path / f"{len(last)}.xlsx"
        pd.DataFrame({"x": ["a"] * 5 + [None] * 50 + last}).to_excel(path, index=False)
        found.append(Counter(released(path, {"x": {"categories": ["a"]}})["x"]))
    assert (found[1] - found[0], found[0] - found[1]) == ({"a": 1}, {})


@pytest.mark.parametrize("odd", ["\ud800", "a\0b", 10**5000, b"\xff", ["a"]], ids=range(5))
def test_no_cell_of_a_dataframe_stops_a_release_or_respells_another(odd):
    frame = pd.DataFrame({"x": pd.Series([odd, "a", "a"], dtype=object)})
    assert released(frame, {"x": {"categories": ["a"]}})["x"] == {"a": 2, "(missing or other)": 1}


def test_a_label_declared_as_a_number_matches_by_value(save):
    frame = pd.DataFrame({"x": [1, 2, 2, None], "zip": ["00501", "501", "501.0", "0.50"]})
    attributes = {"x": {"categories": [1, 2]}, "zip": {"categories": ["00501", 0.5]}}
    for source in (frame, save(frame.to_csv(index=False))):
        found = released(source, attributes)
        assert found["x"] == {"1": 1, "2": 2, "(missing or other)": 1}
        assert found["zip"] == {"00501": 1, "0.5": 1, "(missing or other)": 2}
        assert [cells(x) for x in read(source, attributes).attributes] == list(found.values())


def test_a_bins_label_is_true_of_every_row_under_it():
    frame = pd.DataFrame({"age": [7, 18, 24, 30, 70, 104]})
    attributes = {"age": {"type": "integer", "bins": [18, 25, 65, 99]}}
    for data, expected in [
        ({}, {"24 or under": 3, "25–64": 1, "65 or over": 2, "(missing)": 0}),
        ({"where": {"age": [18, 99]}}, {"18–24": 2, "25–64": 1, "65–99": 1, "(missing)": 0}),
    ]:
        assert released(frame, attributes, **data)["age"] == expected
        assert cells(read(frame, attributes, **data).attributes[0]) == expected


@pytest.mark.parametrize(
    ("period", "name"),
    [
        ("year", lambda x: f"{x:%Y}"),
        ("quarter", lambda x: f"{x:%Y}-Q{pd.Timestamp(x).quarter}"),
        ("month", lambda x: f"{x:%Y-%m}"),
        ("week", lambda x: f"{x:%G-W%V}"),
        ("day", str),
    ],
)
def test_dates_bin_by_the_calendar(period, name):
    frame, span = people(200)[["joined"]], [datetime.date(2019, 12, 15), datetime.date(2022, 7, 1)]
    expected = Counter(map(name, frame["joined"]))
    found = released(frame, {"joined": {"bounds": span, "bins": period}}, where={"joined": span})
    assert +Counter(found["joined"]) == expected
    (inferred,) = read(frame, {"joined": {"bins": period}}, open=True).attributes
    assert +Counter(cells(inferred)) == expected
