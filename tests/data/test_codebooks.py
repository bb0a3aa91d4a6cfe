"""Code books, and the files that carry their own."""

import gzip
import json
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import dpreport
from dpreport import limits
from dpreport.config import load_config
from dpreport.errors import InputError
from tests.data.tables import cells, everything, people, read, refusal, released

RNG = np.random.default_rng(0)
CODED = pd.DataFrame(
    {
        "sex": RNG.choice([1.0, 2.0, 9.0], 90),
        "pay": RNG.choice([-9.0, 0, 1500, 40_000], 90),
        "mood": RNG.integers(1, 8, 90).astype(float),
        "surname": RNG.choice([1.0, 2.0], 90),
    }
)
SEXES = dict(
    zip(["Male", "Female", "(missing or other)"], CODED.groupby("sex").size(), strict=True)
)
LABELS = {
    "sex": {1: "Male", 2: "Female", 9: "Refused"},
    "mood": {1: "Low", 7: "High"},
    "surname": {1: "MARKER", 2: "Other MARKER"},
}
DICTIONARY = {
    "SEX": {"description": "Sex at birth", "values": {"1": "Male", "2": "Female"}},
    "pay": {"values": {"N": "No job", "0": "None", "min": 1, "max": 90_000}},
    "mood": {"description": "Mood today"},
    "surname": {"values": LABELS["surname"]},
}
SCHEMA = {
    "missingValues": ["", "N"],
    "fields": [
        {
            "name": "sex",
            "title": "Sex at birth",
            "categories": [{"value": 1, "label": "Male"}, {"value": 2, "label": "Female"}],
        },
        {"name": "pay", "type": "integer", "constraints": {"minimum": 0, "maximum": 90_000}},
        {"name": "mood", "type": "integer", "description": "Mood today"},
    ],
}


def spss(folder):
    pyreadstat.write_sav(
        CODED,
        folder / "t.sav",
        column_labels={"sex": "Sex at birth"},
        variable_value_labels=LABELS,
        missing_ranges={"sex": [{"lo": 8, "hi": 9}], "pay": [-9]},
    )
    return folder / "t.sav"


def stata(folder):
    frame = CODED.astype(object).replace({"sex": {9.0: "a"}, "pay": {-9.0: "b"}})
    pyreadstat.write_dta(
        frame,
        folder / "t.dta",
        column_labels={"sex": "Sex at birth"},
        variable_value_labels=LABELS | {"sex": {1: "Male", 2: "Female", "a": "Refused"}},
        missing_user_values={"sex": ["a"], "pay": ["b"]},
    )
    return folder / "t.dta"


def coded_csv(save):
    return save(CODED.astype(object).replace({"pay": {-9.0: "N"}}).to_csv(index=False))


@pytest.mark.parametrize(
    ("suffix", "write"),
    [("sav", "write_sav"), ("dta", "write_dta"), ("xpt", "write_xport")],
)
def test_a_statistical_packages_file_reads_as_the_csv_does(tmp_path, clean, suffix, write):
    getattr(pyreadstat, write)(people().fillna({"city": ""}), tmp_path / f"t.{suffix}")
    assert everything(tmp_path / f"t.{suffix}") == clean


@pytest.mark.parametrize("make", [spss, stata])
def test_value_labels_are_declarations_in_a_release_too(tmp_path, make):
    path = make(tmp_path)
    assert released(path, {"sex": {}, "surname": {}}, codebook=path) == {"sex": SEXES}
    found = read(load_config(path))
    sex, pay, mood, surname = found.profile.columns
    assert (sex.description, pay.missing) == ("Sex at birth", (CODED["pay"] == -9).sum())
    assert (mood.type, surname.role) == ("integer", "identifier")
    assert (cells(found.attributes[0]), found.attributes[0].guarantee) == (SEXES, "formal")


def test_a_tables_own_labels_reach_no_release_unless_the_config_names_them(save, tmp_path):
    path = tmp_path / "t.dta"
    pd.DataFrame({"x": pd.Categorical(["Flu"] * 9 + ["MARKER"])}).to_stata(path, write_index=False)
    with pytest.raises(InputError, match="own value labels count once"):
        released(path, {"x": {"role": "sensitive"}})
    assert "data.codebook" in read(path).profile.columns[0].notes[-1]
    book = save(json.dumps({"x": {"values": {"0": "Flu"}}}), "book.json")
    assert released(path, {"x": {}}, codebook=book)["x"] == {"Flu": 9, "(missing or other)": 1}
    with pytest.raises(InputError, match="can shift"):
        released(path, {"x": {"categories": [0, 1]}})
    assert "of x look made from the rows" in dpreport.init(path, tmp_path / "c.toml").warnings[0]


def test_init_warns_of_a_bound_that_is_one_persons_value(save, tmp_path):
    ranges = {x: {"values": {"min": 0, "max": 987_654}} for x in "xy"}
    table, book = save("x,y\n" + "0,0\n" * 9 + "987654,5\n"), save(json.dumps(ranges), "book.json")
    (warning,) = dpreport.init(table, tmp_path / "c.toml", codebook=book).warnings
    assert "of x look made from the rows" in warning


def test_a_sas_table_takes_its_labels_from_the_catalogue_beside_it(tmp_path):
    """pyreadstat writes neither file, so ReadStat wrote these from made-up rows."""
    for packed in (Path(__file__).parent / "samples").glob("*.gz"):
        (tmp_path / packed.stem).write_bytes(gzip.decompress(packed.read_bytes()))
    path = tmp_path / "t.sas7bdat"
    assert released(path, {"sex": {}, "city": {"categories": ["Zürich"]}}, codebook=path) == {
        "sex": {"Male": 5, "Female": 10, "(missing or other)": 5},
        "city": {"Zürich": 5, "(missing or other)": 15},
    }


def test_a_labelled_column_leaves_only_if_the_config_names_it(tmp_path):
    path = spss(tmp_path)
    mood = {"mood": {"type": "integer", "bounds": [1, 7]}}
    assert list(released(path, mood, codebook=path)) == ["mood"]
    assert released(path, {}, columns=["sex"], codebook=path) == {"sex": SEXES}
    with pytest.raises(InputError, match=r"\[attributes.sex\]\n# Naming it is enough"):
        dpreport.export(path, release="v1", share="counts", epsilon=1, dry_run=True)


@pytest.mark.parametrize("make", [spss, stata])
def test_init_writes_a_files_own_labels_down(tmp_path, make):
    profile = dpreport.init(make(tmp_path), tmp_path / "c.toml")
    assert released(load_config(tmp_path / "c.toml"), None) == {"sex": SEXES}
    assert "MARKER" not in (tmp_path / "c.toml").read_text()
    assert "range of pay and mood." in profile.notes[-1]


@pytest.mark.parametrize(
    ("codes", "declared"),
    [
        ([0, 1], True),
        ([1, 2, 8], True),
        ([10, 20, 30, 40, 50], True),
        ([0, 5, 10], False),
        ([98, 99], False),
        ([-9, -8, 0], False),
    ],
)
def test_labels_on_a_few_of_a_measurements_values_make_no_categories(tmp_path, codes, declared):
    labels = {"x": {x: f"word {x}" for x in codes}}
    pyreadstat.write_dta(
        pd.DataFrame({"x": codes}), tmp_path / "t.dta", variable_value_labels=labels
    )
    assert load_config(tmp_path / "t.dta").attribute("x").lists_values == declared


@pytest.mark.parametrize("ordered", [True, False])
def test_labels_that_were_made_from_the_rows_reach_no_config(tmp_path, ordered):
    words = [f"MARKER {x:02}" for x in (range(90) if ordered else RNG.permutation(90))]
    labels = {"sex": LABELS["sex"], "wer": dict(enumerate(words, 1))}
    frame = CODED[["sex"]].assign(wer=range(1, 91))
    pyreadstat.write_dta(frame, tmp_path / "t.dta", variable_value_labels=labels)
    assert dpreport.init(tmp_path / "t.dta", tmp_path / "c.toml").columns[1].role == "identifier"
    assert "MARKER" not in (tmp_path / "c.toml").read_text()
    frame.to_csv(tmp_path / "t.csv", index=False)
    dpreport.init(tmp_path / "t.csv", tmp_path / "d.toml", codebook=tmp_path / "t.dta")
    assert "MARKER" not in (tmp_path / "d.toml").read_text()


def test_an_encoded_column_is_the_text_that_it_was_made_from(tmp_path):
    towns = np.repeat([f"Town {x}" for x in "ABCDEFGHIJKL"], [1, *[9] * 11])
    pd.DataFrame({"town": pd.Categorical(towns)}).to_stata(tmp_path / "t.dta", write_index=False)
    (town,) = read(tmp_path / "t.dta").attributes
    assert not town.domain.declared
    assert town.histogram().labels[-2:] == ["Town L", "(1 rarer value)"]


@pytest.mark.parametrize(
    ("suffix", "write", "form", "day"),
    [
        ("sav", "write_sav", "EDATE10", 13_797_216_000),
        ("dta", "write_dta", "%tdDD/NN/CCYY", 21_915),
        ("dta", "write_dta", "%tc", 1_893_492_000_000),
        ("xpt", "write_xport", "YYMMDD10.", 21_915),
        ("xpt", "write_xport", "DATETIME20.", 1_893_492_000),
    ],
)
def test_a_date_beyond_the_calendar_stops_no_release(tmp_path, suffix, write, form, day):
    frame, path = pd.DataFrame({"x": [day, 1e30, day]}), tmp_path / f"t.{suffix}"
    getattr(pyreadstat, write)(frame, path, variable_format={"x": form})
    found = released(path, {"x": {"bounds": ["2019-12-31", "2020-01-02"]}})
    assert list(found["x"].values()) == [0, 2, 0, 1]


def test_an_old_stata_file_keeps_its_encoding_and_its_short_floats(tmp_path):
    frame = pd.DataFrame({"city": ["Zürich"], "x": np.float32(0.7)})
    frame.to_stata(tmp_path / "t.dta", write_index=False, version=114)
    attributes = {"city": {"categories": ["Zürich"]}, "x": {"type": "real", "bins": [0, 0.7, 1]}}
    found = released(tmp_path / "t.dta", attributes)
    assert [list(x.values()) for x in found.values()] == [[1, 0], [0, 1, 0]]


@pytest.mark.parametrize(("suffix", "write"), [("sav", "write_sav"), ("xpt", "write_xport")])
def test_a_file_over_the_limit_or_cut_short(tmp_path, monkeypatch, suffix, write):
    getattr(pyreadstat, write)(CODED, path := tmp_path / f"t.{suffix}")
    monkeypatch.setattr(limits, "PACKAGE_CELLS", CODED.size - 1)
    assert "over the limit" in refusal(path)
    path.write_bytes(path.read_bytes()[:300])
    assert "cannot be read" in refusal(path)


@pytest.mark.parametrize("book", [DICTIONARY, SCHEMA, {"resources": [{"schema": SCHEMA}]}])
def test_a_code_book_declares_a_coded_csv_and_init_writes_that_down(save, tmp_path, book):
    table, path = coded_csv(save), save(json.dumps(book), "book.json")
    found = released(table, {"sex": {}, "pay": {}}, codebook=path)
    assert found["sex"] == SEXES
    held = CODED.groupby("pay").size().tolist()
    assert [x for x in found["pay"].values() if x] == [*held[1:], held[0]]
    assert read(table, codebook=path).profile.columns[2].description == "Mood today"
    dpreport.init(table, tmp_path / "c.toml", codebook=path)
    path.unlink()
    assert released(load_config(tmp_path / "c.toml"), None) == found


def test_the_rows_have_no_say_in_what_init_declares(save, tmp_path):
    book, configs = save(json.dumps(DICTIONARY), "book.json"), []
    others = "sex,pay,mood,surname\n" + "".join(f"{x},{x},2,1\n" for x in range(100, 190))
    for name, text in {"a.toml": CODED.to_csv(index=False), "b.toml": others}.items():
        dpreport.init(save(text), tmp_path / name, codebook=book)
        configs.append(tomllib.loads((tmp_path / name).read_text()))
    assert configs[0] == configs[1]
    assert configs[0]["statistics"]["average"]["of"] == "pay"


def test_the_config_overrules_the_code_book(save):
    table, path = coded_csv(save), save(json.dumps(DICTIONARY), "book.json")
    attributes = {"sex": {"categories": [2]}, "pay": {"bins": [0, 1000, 5000]}}
    found = released(table, attributes, codebook=path)
    assert list(found["sex"]) == ["Female", "(missing or other)"]
    assert list(found["pay"]) == ["999 or under", "1000 or over", "(missing)"]
    numeric = read(table, {"sex": {"type": "integer"}}, codebook=path, open=True).attributes[0]
    assert cells(numeric)["9"] == SEXES["(missing or other)"]


def test_codes_with_the_same_words_stay_apart(save, tmp_path):
    words = {"1": "Other", "2": "other", "3": "1", "A": "a", "B": "", "N": "N/A (a child)"}
    book = save(json.dumps({"x": {"values": words}}), "book.json")
    dpreport.init(save("x\n1\n3\nN\n"), tmp_path / "c.toml", codebook=book)
    assert released(load_config(tmp_path / "c.toml"), None)["x"] == {
        "Other (1)": 1,
        "other (2)": 0,
        "1 (3)": 1,
        "A": 0,
        "B": 0,
        "(missing or other)": 1,
    }


def test_a_schemas_dates_booleans_and_keys(save, tmp_path):
    ends = {"minimum": "01/01/2024", "maximum": "2024-01-02"}
    fields = [
        {"name": "k", "type": "integer", "constraints": {"minimum": 0, "maximum": 9}},
        {"name": "d", "type": "date", "format": "%d/%m/%Y", "constraints": ends},
        {"name": "b", "type": "boolean", "trueValues": ["Y"], "falseValues": ["N"]},
        {"name": "e", "constraints": {"enum": ["a", "A", "01"]}},
    ]
    book = save(json.dumps({"fields": fields, "primaryKey": "k"}), "book.json")
    dpreport.init(save("k,d,b,e\n1,02/01/2024,Y,A\n"), tmp_path / "c.toml", codebook=book)
    found = released(load_config(tmp_path / "c.toml"), None)
    assert {x: list(y.values()) for x, y in found.items()} == {
        "d": [0, 1, 0],
        "b": [1, 0, 0],
        "e": [0, 1, 0, 0],
    }


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("b.json", "{", "line 1 is not valid JSON"),
        ("b.json", "[" * 5000, "nested too deeply"),
        ("b.json", '{"x": {"values": {"1": "\\ud800"}}}', "broken"),
        ("b.json", "[1]", "no code book"),
        ("b.json", '{"x": 3}', r"no code book.*\(see x\)"),
        ("b.json", '{"x": {"values": {"min": "low", "max": NaN}}}', 'range of "x"'),
        ("b.json", '{"x": {"values": {"min": 5, "max": 1e99}}}', 'cannot declare "x"'),
        ("b.json", '{"x": {"values": {"min": 5, "max": %s}}}' % ("9" * 400), 'declare "x"'),
        ("b.json", '{"x": {"values": {"min": 5, "max": 1}}}', 'cannot declare "x"'),
        ("b.json", '{"y": {"values": {"1": "Yes"}}}', "no column of"),
        ("b.json", '{"resources": []}', "no one schema"),
        ("b.sav", "MARKER", r"cannot be read as a \.sav"),
    ],
    ids=lambda x: x[:30],
)
def test_a_bad_code_book(save, tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        dpreport.init(save("x\n1\n"), tmp_path / "c.toml", codebook=save(text, name))


def test_without_the_extra_the_message_names_it(save, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(InputError, match=r'pip install "\.\[survey\]"'):
        read(save("", "t.dta"))


@pytest.mark.slow
def test_a_release_holds_to_its_labels_and_then_needs_no_file(save, tmp_path):
    book, site = save(json.dumps(DICTIONARY), "book.json"), tmp_path / "site"
    coded_csv(save)
    config = save(
        'data = { path = "table.csv", codebook = "book.json" }\n'
        'attributes.sex.missing = [9]\nexperiments.counts.kind = "counts"',
        "c.toml",
    )
    dpreport.build(config, release="v1", out=None)
    dpreport.build(config, release="v1", audience="public", out=None)
    book.write_text(book.read_text().replace("Female", "Woman"))
    with pytest.raises(InputError, match="other notes, labels"):
        dpreport.build(config, release="v1", out=None)
    book.unlink()
    dpreport.render(config, audience="public", out=site)
    assert dpreport.ledger(config).spends
    assert dpreport.check(config, release="v1").release == "v1"
    pages = "".join(x.read_text() for x in site.rglob("*.html"))
    assert ("Sex at birth" in pages, "Female" in pages, "MARKER" in pages) == (True, True, False)


def test_a_statistic_takes_its_groups_from_a_named_code_book(tmp_path):
    spss(tmp_path)
    (tmp_path / "c.toml").write_text(
        'data = { path = "t.sav", codebook = "t.sav" }\nstatistics.n.by = ["sex"]'
        "\npolicy.total_epsilon = 1000"
    )
    options = {"release": "v1", "share": "statistics", "epsilon": 1000, "out": tmp_path / "out"}
    table = dpreport.export(tmp_path / "c.toml", **options).tables["n"]
    assert dict(zip(table["sex"], table["estimate"], strict=True)) == SEXES
