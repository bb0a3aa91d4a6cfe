import json
import tomllib

import numpy as np
import pandas as pd
import pytest

import dpreport
from dpreport.commands.init import init
from dpreport.config import load_config
from dpreport.data.checks.preflight import preflight
from dpreport.data.declared.table import read_declared
from dpreport.data.profiling.table import read_table
from dpreport.errors import InputError
from tests.data.tables import people, read


def test_the_config_reads_as_the_bare_file_does_and_holds_no_value(save, tmp_path):
    frame = people().assign(email="MARKER", kind="MARKER", pay=987_654.5)
    frame = frame.rename(columns={"age": 'mum\'s "age"\\ {x}', "city": "a.b\x7f"})
    path = save("Title\n" + frame.to_csv(index=False, sep=";", decimal=","), "it's.csv")
    out = tmp_path / "configs" / "dpreport.toml"
    profile = init(path, out, skip=1, decimal=",")
    with read_table(load_config(out)) as table:
        found = table.marginals
    assert [(x.name, x.type, x.role) for x in found.profile.columns] == [
        (x.name, x.type, x.role) for x in profile.columns
    ]
    assert [x.domain for x in found.attributes] == [x.domain for x in read(path, skip=1).attributes]
    for value in ("MARKER", "987", "Paris", "2020", str(tmp_path)):
        assert value not in out.read_text(encoding="utf-8")


def test_it_never_overwrites_and_leaves_nothing_after_an_error(save, tmp_path):
    mine = save("mine", "dpreport.toml")
    with pytest.raises(InputError, match="exists already"):
        init(save("a\n1\n"), mine)
    assert mine.read_text() == "mine"
    with pytest.raises(InputError, match="no rows"):
        init(save("a,b\n"), tmp_path / "new.toml")
    assert not (tmp_path / "new.toml").exists()


def test_a_release_reads_the_table_as_init_did(save, tmp_path):
    init(save("day;cost\n" + "31/12/2024;2,5\n" * 9), tmp_path / "dpreport.toml")
    with read_declared(load_config(tmp_path / "dpreport.toml")) as table:
        found = table.labels(["day", "cost"])
    assert [found[x] for x in ("day", "cost")] == [{20_088: 9}, {2.5: 9}]


@pytest.mark.parametrize("booked", [False, True])
def test_one_policy_and_live_formats_whatever_the_source(save, tmp_path, booked):
    costs = [f"{2 ** (x / 10):.2f}".replace(".", ",") for x in range(120)] + ["NA"]
    table = save("day;cost\n" + "".join(f"31/12/2024;{x}\n" for x in costs))
    fields = [
        {
            "name": "day",
            "type": "date",
            "constraints": {"minimum": "2024-01-01", "maximum": "2025-01-01"},
        },
        {"name": "cost", "type": "number", "constraints": {"minimum": 0, "maximum": 4000}},
    ]
    book = save(json.dumps({"fields": fields}), "book.json") if booked else None
    init(table, tmp_path / "c.toml", codebook=book)
    config = tomllib.loads((tmp_path / "c.toml").read_text())
    assert config["policy"] == {"total_epsilon": 3, "delta": 1e-6}
    day, cost = config["attributes"].values()
    assert (config["data"]["decimal"], day["date_format"]) == (",", "%d/%m/%Y")
    assert (cost["bins"], cost["missing"], "bounds" in cost) == ("log", ["NA"], booked)


def test_a_first_row_of_words_is_not_written_down_as_a_header(save, tmp_path):
    with pytest.raises(InputError, match="start with a person's row"):
        init(save("Ann Lee,Leeds,Flu\nBo Li,York,Flu\nCy Fox,Leeds,Gout\n"), tmp_path / "c.toml")
    assert not (tmp_path / "c.toml").exists()


def written(save, **columns):
    """The config that `init` writes for these columns, as text and as tables, and the profile."""
    path = save(pd.DataFrame(columns).to_csv(index=False))
    profile = init(path, out := path.with_suffix(".toml"))
    return out.read_text(), tomllib.loads(out.read_text()), profile


def held(counts, start=0):
    """A column in which the numbers from `start` on are held by so many rows each."""
    return np.arange(start, start + len(counts)).repeat(counts)


@pytest.mark.parametrize("code", ["N", "(X)", "Refused", ".a"])
@pytest.mark.parametrize(("name", "values"), [("pay", 100), ("children", 4)])
def test_a_code_for_no_answer_is_missing(save, tmp_path, code, name, values):
    cells = [*(np.arange(400) % values), *[code] * 100]
    _, config, profile = written(save, **{name: cells})
    own = config["attributes"][name]
    assert (own["type"], own["missing"]) == ("integer", [code])
    assert [f'missing = ["{code}"]' in x for x in profile.columns[0].notes] == [True]
    with read_declared(load_config(tmp_path / "table.toml")) as table:
        preflight(table, [name])


@pytest.mark.parametrize("code", ["90+", "<5", "T", "under five", "MARKER"])
def test_a_code_that_may_be_an_amount_is_left_to_the_steward(save, code):
    text, config, profile = written(save, x=[*(np.arange(400) % 100), *[code] * 50, *["N"] * 50])
    assert config["attributes"]["x"]["missing"] == ["N"]
    assert f'"{code}"' in " ".join(profile.columns[0].notes)
    assert f'"{code}"' not in text
    assert "average" not in config["statistics"]


@pytest.mark.parametrize(("people", "missing"), [(4, None), (5, ["N"])])
def test_a_code_that_few_people_hold_is_not_copied(save, people, missing):
    ids = [*range(100, 500), *(np.arange(40) % people)]
    _, config, _ = written(save, patient_id=ids, pay=[*(np.arange(400) % 50), *["N"] * 40])
    assert config["attributes"]["pay"].get("missing") == missing


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("q1", held([90, 110], 1), "category"),
        ("q1", held([150, 70, 9, 2, 20, 3, 9], 1), "category"),
        ("q1", [1, 2, 99] * 30, "category"),
        ("year", [2018, 2019] * 30, "category"),
        ("ward_code", [*range(100, 2000, 100)] * 30, "category"),
        ("income_band", held([200, 90, 40, 20, 8, 2]), "category"),
        ("NOC", held([300, 60, 70, 30, 10, 4, 1]), "integer"),
        ("num_cars", held([50, 90, 20]), "integer"),
        ("rating", held([10, 20, 30, 60, 40], 1), "integer"),
        ("q1", [30, 60, 120] * 30, "integer"),
        ("q1", [*range(30)] * 40, "integer"),
        ("q1", ["1", "1.0", "2"] * 30, "integer"),
    ],
)
def test_codes_are_categories_and_amounts_stay_numbers(save, tmp_path, name, cells, kind):
    _, _, profile = written(save, **{name: cells})
    own = load_config(tmp_path / "table.toml").attribute(name)
    assert (own.type, profile.columns[0].type, own.categories) == (kind, kind, None)


@pytest.mark.parametrize("weight", ["PWGTP", "fnlwgt", "perwt", "WTMEC2YR", "sample_weight"])
def test_a_survey_weight_is_offered_and_never_averaged(save, tmp_path, weight):
    rows = np.arange(600)
    columns = {"vet": rows // 590, "q1": rows % 3, "sex": rows % 2, "WGTP": rows % 400}
    columns |= {weight: 1 + rows % 300, "birthwt": 2000 + rows % 200}
    text, config, _ = written(save, **columns)
    assert config["statistics"] == {
        "breakdown": {"by": ["sex", "q1"], "margin": 15},
        "average": {"statistic": "mean", "of": "birthwt", "by": ["sex"], "margin": "5%"},
    }
    (tmp_path / "table.toml").write_text(text.replace("# weighted_by", "weighted_by"))
    assert {x.weighted_by for x in load_config(tmp_path / "table.toml").statistics.values()} == {
        weight
    }


@pytest.mark.slow
def test_two_commands_publish_a_survey_with_no_code_book(reference_data, tmp_path):
    table = reference_data / "acs-national2019.csv.gz"
    init(table, config := tmp_path / "dpreport.toml")
    types = {x: y.type for x, y in load_config(config).attributes.items()}
    assert {types[x] for x in ("SEX", "HISP", "RAC1P", "EDU", "INDP_CAT", "DREM")} == {"category"}
    assert {types[x] for x in ("AGEP", "NOC", "NPF", "PINCP", "POVPIP")} == {"integer"}
    dpreport.publish(config, release="v1", out=tmp_path / "public")
    found = pd.read_csv(
        tmp_path / "public/v1/data/average.csv", dtype={"SEX": str}, index_col="SEX"
    )
    truth = pd.read_csv(table, dtype={"SEX": str}, na_values="N").groupby("SEX")["PINCP"].mean()
    found = found.loc[truth.index]
    # That is eight margins, which noise passes less than once in a million runs.
    assert ((found["estimate"] - truth).abs() <= 4 * (found["high"] - found["low"])).all()
