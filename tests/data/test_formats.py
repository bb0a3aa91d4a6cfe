"""Missing codes, dates and damaged files in statistical packages' formats, and Table Schema."""

import datetime
import json
import re
import zipfile
from decimal import Decimal

import duckdb
import pandas as pd
import pyreadstat
import pytest

import dpreport
from dpreport.config import load_config
from dpreport.data.declared.table import read_declared
from tests.data.tables import configure, read, refusal, released
from tests.support import ROOT

WRITERS = {"dta": "write_dta", "sav": "write_sav", "xpt": "write_xport", "por": "write_por"}


def saved(folder, suffix, values, form=None):
    path, formats = folder / f"t.{suffix}", {"variable_format": {"X": form}} if form else {}
    getattr(pyreadstat, WRITERS[suffix])(pd.DataFrame({"X": values}, dtype=float), path, **formats)
    return path


def values(source, attributes=None, name="x", **data):
    """As a release reads them, with None for missing."""
    with read_declared(*configure(source, attributes, **data)) as table:
        return [None if pd.isna(x) else x for x in pd.concat(table.rows([name]))[name]]


def day(text):
    return (datetime.date.fromisoformat(text) - datetime.date(1970, 1, 1)).days


def test_a_missing_code_in_a_decimal_column(tmp_path):
    frame = pd.DataFrame({"x": [Decimal("-9.000"), Decimal("2.500"), Decimal("4.500")]})
    duckdb.from_df(frame).write_parquet(str(path := tmp_path / "t.parquet"))
    declared = {"x": {"type": "real", "bounds": [-10, 10]}}
    assert values(path, declared, missing=[-9]) == [None, 2.5, 4.5]
    assert values(path, declared, missing=[-9], drop_incomplete=True) == [2.5, 4.5]
    assert values(path, declared, missing=[-9], where={"x": [-10, 3]}) == [2.5]
    assert read(path, missing=[-9]).profile.columns[0].missing == 1


@pytest.mark.parametrize(
    ("kind", "decimal", "texts", "expected"),
    [
        ("real", ".", ["9.0000", "9e0", "09", "99.90", "9,000"], [None] * 4 + [9000]),
        ("real", ",", ["9,000", "99,9", "9.000"], [None, None, 9000]),
        ("category", ".", ["9.000", "009", "9%"], [None, "009", "9%"]),
    ],
)
def test_a_missing_code_matches_by_value(kind, decimal, texts, expected):
    frame = pd.DataFrame({"x": texts})
    assert values(frame, {"x": {"type": kind}}, missing=[9, 99.9], decimal=decimal) == expected


@pytest.mark.parametrize(
    ("suffix", "form", "epoch", "unit"),
    [
        ("dta", "%td", "1960-01-01", 1),
        ("sav", "DATE11", "1582-10-14", 86_400),
        ("xpt", "DATE9.", "1960-01-01", 1),
    ],
)
def test_a_stored_date_can_mean_missing(tmp_path, suffix, form, epoch, unit):
    stored = [(day(x) - day(epoch)) * unit for x in ("2020-01-01", "9999-09-09")]
    path, declared = saved(tmp_path, suffix, stored, form), {"x": {"type": "date"}}
    data = {"missing": ["9999-09-09"]}
    assert values(path, declared, **data) == [day("2020-01-01"), None]
    assert values(path, declared, **data, drop_incomplete=True) == [day("2020-01-01")]
    assert read(path, **data).profile.columns[0].missing == 1


@pytest.mark.parametrize(
    ("suffix", "form", "stored", "expected"),
    [
        ("dta", "%tm", 722, "2020-03-01"),
        ("dta", "%tmMon_CCYY", -1, "1959-12-01"),
        ("dta", "%tq", 241, "2020-04-01"),
        ("dta", "%th", 121, "2020-07-01"),
        ("dta", "%tw", 3171, "2020-12-23"),
        ("dta", "%ty", 2020, "2020-01-01"),
        *(("xpt", x, 21_915, "2020-01-01") for x in ("MMYY7.", "YEAR4.", "YYQ6.", "WEEKV9.")),
        ("xpt", "DTMONYY7.", 1_893_492_000, "2020-01-01"),
        *(("sav", x, 13_797_216_000, "2020-01-01") for x in ("MOYR8", "QYR8", "WKYR10")),
        ("por", "EDATE10", 13_797_216_000, "2020-01-01"),
    ],
)
def test_a_period_is_the_date_that_it_starts_on(tmp_path, suffix, form, stored, expected):
    path = saved(tmp_path, suffix, [stored, 1e15], form)
    assert values(path, {"x": {"type": "date"}}) == [day(expected), None]


def test_a_stata_year_is_a_date_unless_it_is_declared_a_number(tmp_path):
    path = saved(tmp_path, "dta", [2020], "%ty")
    assert read(path).profile.columns[0].type == "date"
    assert values(path, {"x": {"type": "integer"}}) == [2020]


def test_a_transport_file_with_two_tables_or_cut_short(tmp_path):
    path = saved(tmp_path, "xpt", range(100))
    whole = path.read_bytes()
    path.write_bytes(whole + whole[240:])
    assert "holds 2 tables" in refusal(path)
    path.write_bytes(whole[:-100])
    assert "cut short" in refusal(path)


@pytest.mark.parametrize(
    ("length", "cause"), [(0, "is empty"), (100, "cut short"), (-30, "cut short")]
)
def test_an_empty_or_cut_file_is_not_blamed_on_its_encoding(tmp_path, length, cause):
    path = saved(tmp_path, "sav", range(100))
    path.write_bytes(path.read_bytes()[:length])
    assert cause in refusal(path)
    assert "data.encoding" not in refusal(path)


def test_text_in_another_encoding_is(tmp_path):
    pyreadstat.write_sav(pd.DataFrame({"x": ["Zürich"]}), path := tmp_path / "t.sav")
    path.write_bytes(path.read_bytes().replace("ü".encode(), b"\xfcx"))
    assert "data.encoding" in refusal(path)


def test_a_data_package_given_as_the_table(save, tmp_path):
    package = save(json.dumps({"resources": [{"path": "t.csv"}]}, indent=1), "datapackage.json")
    with zipfile.ZipFile(tmp_path / "p.zip", "w") as archive:
        archive.write(package, package.name)
    for path in (package, tmp_path / "p.zip"):
        assert "is a data package" in refusal(path)


NUMBER = {"type": "number", "constraints": {"minimum": 0, "maximum": 9999}}
DATE = {"type": "date", "constraints": {"minimum": "2024-01-01", "maximum": "2024-12-31"}}


@pytest.mark.parametrize(
    ("field", "texts", "expected"),
    [
        (NUMBER | {"decimalChar": ",", "groupChar": "."}, ["1.200", "2,5"], [1200, 2.5]),
        (NUMBER | {"type": "integer", "groupChar": "."}, ["1.200"], [1200]),
        (NUMBER | {"groupChar": ","}, ["1,200"], [1200]),
        (NUMBER | {"groupChar": "_"}, ["1_200.5"], [1200.5]),
        (NUMBER | {"bareNumber": False}, ["EUR 95", "Rs.7", "-2.5 kg", "x"], [95, 7, -2.5, None]),
        (NUMBER | {"missingValues": [{"value": "-9", "label": "No"}]}, ["-9.000", "1"], [None, 1]),
        (DATE | {"format": "fmt:%d/%m/%Y"}, ["03/04/2024"], [day("2024-04-03")]),
        (
            DATE | {"format": "any"},
            ["26 January 2024", "Jan 26, 2024 3:00 PM", "2024/01/26", "2024-01-26"],
            [day("2024-01-26")] * 4,
        ),
        (DATE | {"type": "datetime"}, ["2024-01-26T15:00:00.300-05:00"], [day("2024-01-26")]),
        (
            {"type": "yearmonth", "constraints": {"minimum": "2024-01", "maximum": "2024-12"}},
            ["2024-03"],
            [day("2024-03-01")],
        ),
        (
            {"type": "boolean", "trueValues": ["y", "Y"]},
            ["Y", "FALSE", "0"],
            ["true", "false", "false"],
        ),
    ],
)
def test_a_schemas_field_is_read_as_its_spec_says(save, tmp_path, field, texts, expected):
    table = save(pd.DataFrame({"x": texts, "y": "a"}).to_csv(index=False))
    book = save(json.dumps({"fields": [{"name": "x", **field}]}), "book.json")
    assert values(table, codebook=book) == expected
    assert read(table, codebook=book).profile.columns[0].missing == expected.count(None)
    dpreport.init(table, tmp_path / "c.toml", codebook=book)
    assert values(load_config(tmp_path / "c.toml")) == expected


def test_any_format_guesses_at_no_day(save):
    book = save(json.dumps({"fields": [{"name": "x", **DATE, "format": "any"}]}), "book.json")
    table = save("x\n03/04/2024\n5 May 2024\n")
    assert "data.date_format" in refusal(table, codebook=book)
    found = values(table, codebook=book, date_format="%d/%m/%Y")
    assert found == [day("2024-04-03"), day("2024-05-05")]


@pytest.mark.parametrize(
    ("field", "low", "high", "expected"),
    [
        ({"type": "integer"}, 0, 10, (1, 9)),
        ({"type": "year"}, "1999", "2010", (2000, 2009)),
        ({"type": "number", "decimalChar": ",", "groupChar": "."}, "0,5", "1.000", (0.5, 1000)),
        ({"type": "date", "format": "any"}, "31 Dec 2023", "2025-01-01", (19_723, 20_088)),
        ({"type": "yearmonth"}, "2023-12", "2025-01", (19_723, 20_088)),
    ],
)
def test_exclusive_limits(save, field, low, high, expected):
    field = field | {
        "name": "x",
        "constraints": {"exclusiveMinimum": low, "exclusiveMaximum": high},
    }
    book = save(json.dumps({"path": "t.csv", "schema": {"fields": [field]}}), "book.json")
    assert load_config({"data": {"codebook": book}}).attribute("x").declared_bounds == expected


def test_an_enum_narrows_the_categories(save):
    words = [{"value": 1, "label": "One"}, {"value": 2, "label": "Two"}]
    fields = [
        {"name": "x", "type": "integer", "categories": words, "constraints": {"enum": [2]}},
        {"name": "y", "type": "array", "constraints": {"enum": [[1, 2]]}},
    ]
    book = save(json.dumps({"fields": fields}), "book.json")
    found = released(save("x\n1\n2\n"), {"x": {}}, codebook=book)
    assert found == {"x": {"Two": 1, "(missing or other)": 1}}


def test_init_takes_a_schema_with_types_and_no_ranges(save, tmp_path):
    fields = [{"name": "x", "type": "string"}, {"name": "y", "type": "number"}]
    book = save(json.dumps({"fields": fields}), "book.json")
    dpreport.init(save("x,y\n" + "1,2\n3,4\n" * 5), tmp_path / "c.toml", codebook=book)
    config = load_config(tmp_path / "c.toml")
    assert [config.attribute(x).type for x in "xy"] == ["category", "real"]


def test_no_file_installs_this_package_by_a_name_that_pypi_may_give_to_another():
    by_name = re.compile(
        rb"dpreport\[[^\]]*\](?! ?@)|(pipx?|uv)( pip| tool)? (install|add) +\W?dpreport\b(?!\[| ?@)"
    )
    folders = ("dpreport", "templates", "docs", "data", "benchmarks", ".github", ".ci")
    files = [*ROOT.glob("*"), *(x for folder in folders for x in (ROOT / folder).rglob("*"))]
    texts = [x for x in files if x.is_file() and x.suffix not in (".pyc", ".gz")]
    assert ROOT / "docs" / "data.md" in texts
    assert [x.name for x in texts if by_name.search(x.read_bytes())] == []
