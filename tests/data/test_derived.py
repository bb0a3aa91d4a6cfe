"""Formulas, local times, hours and weekdays, and the headings and labels of groups."""

from datetime import date

import pandas as pd
import pytest

import dpreport
from dpreport.config import load_config
from dpreport.errors import InputError
from tests.data import linked
from tests.data.tables import read, released
from tests.statistics.tables import planned, runs


def counts(frame, attributes, statistic, **data):
    made = planned({"s": statistic}, 1e4, attributes=attributes, data={"person": False, **data})
    found = runs(*made, frame)[0]["s"]
    return found.set_index(found.columns[0])["estimate"]


def dry_run(save, table, lines):
    save(table)
    config = save(f'[data]\npath = "table.csv"\nperson = false\n{lines}', "c.toml")
    return dpreport.export(config, release="v1", share="statistics", epsilon=1, dry_run=True)


def test_formulas_give_what_pandas_does():
    linked.check_formulas({}, linked.sales())


def test_hours_and_weekdays_are_local_however_an_instant_is_written():
    linked.check_times({}, linked.instants())


def test_a_result_is_never_taken_for_a_missing_code():
    frame = pd.DataFrame({"a": ["01/03/2024", "10/03/2024"], "b": ["10/03/2024", "-9"]})
    attributes = {"gap": {"formula": "a - b", "bounds": [-9, -8], "type": "integer"}}
    found = released(frame, attributes, missing=[-9], date_format="%d/%m/%Y")["gap"]
    assert list(found.values()) == [1, 0, 1]


def test_a_derived_column_keeps_the_ceiling_of_what_it_is_made_from():
    attributes = {"a": {"max_epsilon": 0.5}, "b": {"max_epsilon": 2}, "x": {"formula": "a * b"}}
    config = load_config({"attributes": attributes, "statistics": {"s": {"bins": {"b": "hour"}}}})
    assert (config.ceiling("x"), config.ceiling("b (hour)")) == (0.5, 2)


def test_weekdays_can_be_merged_as_a_remedy_would():
    at = {"bins": "weekday", "categories": ["Saturday", "Sunday"], "other": "Weekday"}
    found = released(pd.DataFrame({"at": ["2024-03-02", "2024-03-04", ""]}), {"at": at})
    assert found["at"] == {"Saturday": 1, "Sunday": 0, "Weekday": 1, "(missing)": 1}


def test_a_formula_is_whole_where_its_parts_are():
    kinds = {"a": {"type": "integer"}, "d": {"type": "date"}}
    formulas = {"2 * a - (d - e)": "integer", "a / 2": "real", "a * 0.5": "real", "a - z": "real"}
    for formula, kind in formulas.items():
        config = load_config({"attributes": {**kinds, "x": {"formula": formula}}})
        assert config.attribute("x").type == kind


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("__import__('os')", "cannot be read"),
        ("a; DROP TABLE t", "cannot be read"),
        ("a ** 2", "a column or a number is missing"),
        ("abs(a)", "out of place"),
        ("(a + 1", "not closed"),
        ("1 + 2", "names no column"),
        ("a * 1e999", "from 1e-30 to 1e15"),
        ("(" * 500 + "a", "over 100 parts"),
        ("x + 1", "not worked out yet"),
        ("net-pay", "backticks"),
        ("`a'); --` + 1", "has no column"),
        ("d * 2", '"d" is a date'),
        ("t - a", "neither plain numbers nor plain dates"),
    ],
)
def test_a_bad_formula_names_its_line(save, formula, words):
    lines = f'[attributes.x]\nformula = "{formula}"\nbounds = [0, 9]\n[attributes.d]\ntype = "date"'
    with pytest.raises(InputError, match=f"line 5: attributes.x.formula: .*{words}"):
        dry_run(save, "a,d,t\n1,2024-01-01,u\n", lines + '\n[statistics.s]\nby = ["x"]')


@pytest.mark.parametrize(
    ("table", "words"),
    [("a;b\n1,5;2\n2,5;1\n", "decimal commas"), ("a,b\n31/12/2024,30/12/2024\n", "not ISO 8601")],
)
def test_a_formula_of_misread_columns_is_refused(save, table, words):
    lines = '[attributes.x]\nformula = "a - b"\nbounds = [0, 9]\n[statistics.s]\nby = ["x"]'
    with pytest.raises(InputError, match=words):
        dry_run(save, table, lines)


def test_hours_of_dates_with_no_time_are_refused(save):
    lines = '[statistics.s]\nby = ["d"]\nbins = { d = "hour" }\n[attributes.d]\ntype = "date"'
    with pytest.raises(InputError, match=r"line 6: .* no time of day"):
        dry_run(save, "d\n2024-01-01\n", lines)


@pytest.mark.parametrize(
    ("date_format", "text"),
    [
        ("%d/%m/%Y", "02/03/2024 1:05:09 PM"),
        ("%d/%m/%Y %H:%M:%S", "02/03/2024 13:05:09"),
        ("%d/%m/%Y", "03/03/2024 03:05 +0900"),
        ("%H:%M %d/%m/%Y", "13:05 02/03/2024"),
        ("%Y%m%d%H%M", "202403021305"),
        ("spreadsheet", "45353.55"),
    ],
)
def test_an_attribute_by_hour_and_another_by_its_weekday(date_format, text):
    attributes = {"at": {"bins": "hour"}, "day": {"formula": "at", "bins": "weekday"}}
    data = {"date_format": date_format, "timezone": linked.ZONE}
    found = released(pd.DataFrame({"at": [text]}), attributes, **data)
    assert [[x for x, n in y.items() if n] for y in found.values()] == [["13"], ["Saturday"]]


@pytest.mark.parametrize("zone", [linked.ZONE, None])
def test_a_day_begins_in_the_zone_and_has_a_plain_label(zone):
    frame, days = linked.instants(), [date(2024, 2, 28), date(2024, 3, 10)]
    # One spelling has no offset, and so is the same in any zone.
    frame = frame[frame["n"] % 6 < 5]
    local = frame["stored"].dt.tz_convert(zone or "UTC").dt.date
    attributes = {"text": {"bounds": days, "bins": "day"}}
    found = counts(frame, attributes, {"by": ["text"]}, timezone=zone)
    inside = local[local <= days[1]].astype(str).value_counts().to_dict()
    assert found[found > 0].to_dict() == {**inside, "(missing or other)": 30}
    assert list(found.index[:-1]) == list(pd.date_range(*days).astype(str))
    kept = read(frame, where={"text": [days[1], days[1]]}, timezone=zone).profile.rows
    assert kept == inside["2024-03-10"]


@pytest.mark.parametrize("zone", ["CET", "Europe/Londn", "../x"])
def test_a_zone_is_a_place(zone):
    with pytest.raises(InputError, match=r'data\.timezone: must be "UTC" or a place'):
        load_config({"data": {"timezone": zone}})


def test_a_level_of_a_hierarchy_heads_its_column(save):
    town = {"hierarchy": save("Leeds;York;North\nDover;Kent;South\n"), "level_names": ["county"]}
    frame = pd.DataFrame({"town": ["Leeds"]})
    found = [
        counts(frame, {"town": town}, {"by": ["town"], "level": {"town": x}}) for x in range(3)
    ]
    assert [(x.index.name, x.idxmax()) for x in found] == [
        ("town", "Leeds"),
        ("county", "York"),
        ("town_level_2", "North"),
    ]


def test_categories_from_a_file(save):
    config = save('[attributes.region]\ncategories = "regions.txt"\n', "c.toml")
    with pytest.raises(
        InputError, match=r"line 2: attributes\.region\.categories: .* cannot be read"
    ):
        load_config(config)
    save("\n", "regions.txt")
    with pytest.raises(InputError, match="is empty"):
        load_config(config)
    save("\ufeffSüd\r\n\r\n North, East \r\n007\r\n", "regions.txt")
    assert load_config(config).attribute("region").categories == ["Süd", "North, East", "007"]
