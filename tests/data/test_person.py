"""Nothing is spent on a table in which a person may have several rows, until the config says."""

import tomllib
import unicodedata

import numpy as np
import pandas as pd
import pytest

import dpreport
from dpreport.errors import InputError
from tests.data.tables import read

RNG = np.random.default_rng(0)
# 100 people with one row, 50 with two and 20 with five.
WHO = np.repeat(np.arange(170), [1] * 100 + [2] * 50 + [5] * 20)
STAYS = pd.DataFrame(
    {
        "patient_nbr": 1000 + WHO * 7919,
        "ward": RNG.choice(["North", "South"], 300),
        "sex": np.where(WHO % 2, "F", "M"),
    }
)
WARD = {"ward": {"categories": ["North", "South"]}}


def spend(frame, attributes=WARD, allow=False, **data):
    config = {"data": data, "attributes": attributes}
    return dpreport.export(
        frame,
        config=config,
        release="v1",
        share="counts",
        epsilon=0.5,
        out="out.csv",
        allow_undeclared=allow,
    )


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("own", "data"),
    [({}, {}), ({"patient_nbr": {"role": "ignore"}}, {}), ({}, {"columns": ["ward"]})],
    ids=["unlisted", "ignored", "unselected"],
)
def test_a_repeating_person_stops_every_spend_and_a_build_says_so(own, data):
    said = 'has 5 rows.*person = "patient_nbr", or person = false'
    config = {"data": data, "attributes": WARD | own}
    with pytest.raises(InputError, match=said):
        spend(STAYS, WARD | own, **data)
    with pytest.raises(InputError, match=said):
        dpreport.build(STAYS, config=config, release="v1", audience="public", out=None)
    assert not dpreport.ledger(config).spends
    (warning,) = read(STAYS, WARD | own, **data).profile.warnings
    assert 'person = "patient_nbr"' in warning


@pytest.mark.parametrize("none", ["", "NA"])
def test_ids_are_noticed_after_thousands_of_rows_without_one(none):
    loyalty = [none] * 2_500 + [f"L{1000 + x}" for x in WHO]
    table = pd.DataFrame({"scheme": loyalty, "ward": "North", "empty": none})
    with pytest.raises(InputError, match=r'has 5 rows.*person = "scheme"'):
        spend(table)


def test_false_is_the_stewards_word_for_a_promise_to_each_row():
    with pytest.raises(InputError, match="looks as if it names a person"):
        spend(STAYS, person=None)
    with pytest.raises(InputError, match=r"data\.person: must name a column, or be false"):
        spend(STAYS, person=True)
    made = spend(STAYS, person=False)
    assert (made.unit, made.person) == ("row", None)
    assert not read(STAYS, person=False).profile.warnings


def test_an_export_tells_the_steward_alone_what_the_cap_leaves_out(tmp_path):
    made = spend(STAYS, allow=True, person="patient_nbr", max_rows_per_person=1)
    assert made.unit == "person"
    assert "130 of the 300 rows are left out" in made.expected[-1]
    assert "of the 300" not in made.written[1].read_text()


@pytest.mark.parametrize(
    ("name", "cells", "flagged"),
    [
        ("id_student", WHO, True),
        ("PatientID", WHO % 3, True),
        ("Patientennummer", WHO, True),
        ("customer", WHO, True),
        ("household_id", WHO, True),
        *((x, WHO % 40, True) for x in ("SERIALNO", "serial_no", "SerialNumber", "SERIAL")),
        *((x, WHO, True) for x in ("CBSERIAL", "hh_serial", "person_serial", "serno", "CASENO")),
        ("SERIALNO", [f"2019{'GQ' if x % 9 else 'HU'}{x:07}" for x in WHO], True),
        ("SERIALNO", range(300), False),
        ("product_serial_no", WHO, False),
        ("serial", WHO % 2, False),
        ("tailnum", [f"N{x}AA" for x in WHO], True),
        ("wer", [f"P{x}" for x in WHO], True),
        ("wer", [f"a{x}@example.org" for x in WHO], True),
        ("wer", 40_000_000 + WHO * 7919, True),
        ("name", [f"Ann {'x' * x}" for x in WHO], True),
        ("name", [f"Ann {'x' * x}" for x in [*range(295), *range(5)]], False),
        ("patient_id", range(300), False),
        ("patient_id", [*range(290), *["NA"] * 5, *[""] * 5], False),
        ("student", WHO % 2, False),
        ("fnlwgt", 20_000 + WHO * 7919, False),
        ("paid", WHO * 50, False),
        ("postcode", [f"N{x}" for x in WHO], False),
        ("day", [f"2024{x // 28 + 1:02}{x % 28 + 1:02}" for x in WHO], False),
        ("admission_type_id", WHO % 8, False),
        ("id_assessment", WHO, False),
        ("product_id", WHO, False),
    ],
)
def test_what_looks_like_a_repeating_person(name, cells, flagged):
    warnings = read(pd.DataFrame({name: cells, "ward": STAYS["ward"]})).profile.warnings
    assert ["person = false" in x for x in warnings] == [True] * flagged


def test_people_of_their_own_may_share_a_household_and_a_phone():
    frame = STAYS.assign(patient_nbr=range(300), household_id=WHO, phone=WHO)
    assert not read(frame).profile.warnings


def test_an_id_vouches_for_no_row_that_lacks_one():
    # Guests have no number, and give an address each time that they come.
    guests = [f"a{i % 50}@example.org" for i in range(100)]
    frame = pd.DataFrame({"customer_id": [*map(str, range(200)), *[""] * 100]})
    frame = frame.assign(email=[""] * 200 + guests, ward=STAYS["ward"])
    with pytest.raises(InputError, match='person = "email"'):
        spend(frame)


@pytest.mark.parametrize("twins", [("José", unicodedata.normalize("NFD", "JOSÉ")), ("12", "１２")])  # noqa: RUF001
def test_one_id_in_two_unicode_forms_stops_a_spend(twins):
    with pytest.raises(InputError, match="one Unicode form"):
        spend(pd.DataFrame({"who": twins, "ward": "North"}), person="who")
    frame = pd.DataFrame({"who": [twins[1], "Zoë", "\u00a0a", "A"], "ward": "North"})
    assert spend(frame, person="who", max_rows_per_person=1).written


def test_first_and_last_are_identifiers_where_they_hold_names():
    names = RNG.choice(["Ann", "Bo", "Émile", "O'Neil", "Mary Jo", "Li"], (2, 300))
    frame = pd.DataFrame(
        {"first": names[0], "Last": names[1], "middle": WHO, "given": STAYS["sex"]}
    )
    found = read(frame).profile
    assert [x.role == "identifier" for x in found.columns] == [True, True, False, False]
    assert not found.warnings


def test_people_cannot_be_counted_until_the_config_says_who_they_are(save):
    save(STAYS[["ward"]].to_csv(index=False))
    text = '[data]\npath = "table.csv"\n{}\n[statistics.n]\nunit = "people"\nmargin = 9'
    options = {"release": "v1", "share": "statistics", "epsilon": 1, "dry_run": True}
    with pytest.raises(InputError, match=r"line 5: statistics\.n\.unit: counting people needs"):
        dpreport.export(save(text.format(""), "c.toml"), **options)
    with pytest.raises(InputError, match="line 5"):
        dpreport.build("c.toml", out=None)
    assert dpreport.export(save(text.format("person = false"), "c.toml"), **options).unit == "row"


def test_init_names_the_person_and_writes_live_statistics(save, tmp_path):
    frame = STAYS.astype(object).assign(days=RNG.integers(1, 14, 300))
    frame.loc[:1, "patient_nbr"] = "NA"
    profile = dpreport.init(save(frame.to_csv(index=False)))
    text = (tmp_path / "dpreport.toml").read_text()
    config = tomllib.loads(text)
    assert config["data"]["person"] == "patient_nbr"
    assert config["attributes"]["patient_nbr"] == {"missing": ["NA"], "role": "identifier"}
    assert config["data"]["drop_unnamed"]
    assert config["statistics"]["average"]["of"] == "days"
    assert "is missing in 2 rows" in profile.warnings[0]
    assert "max_rows_per_person" not in text


def test_init_never_proposes_the_mean_of_an_id(save, tmp_path):
    frame = STAYS[["ward"]].assign(id_assessment=WHO, ward_no=WHO, days=WHO % 5)
    dpreport.init(save(frame.to_csv(index=False)))
    assert (tmp_path / "dpreport.toml").read_text().count('\nof = "days"') == 1


@pytest.mark.slow
def test_the_reference_tables(reference_data):
    people = {
        "stays.csv.gz": "patient_nbr",
        "oulad-students.csv.gz": "id_student",
        "oulad-submissions.csv.gz": "id_student",
        "flights.csv.gz": "tailnum",
    }
    others = ["adult-full.csv.gz", "credit.csv", "acs-national2019.csv.gz", "oulad-assessments.csv"]
    for name in (*people, *others):
        config = {"data": {"path": reference_data / name}, "statistics": {"n": {"margin": 9}}}
        options = {"release": "v1", "share": "statistics", "dry_run": True}
        if name in people:
            with pytest.raises(InputError, match=f'person = "{people[name]}"'):
                dpreport.export(config, **options)
        else:
            assert dpreport.export(config, **options).unit == "row"
