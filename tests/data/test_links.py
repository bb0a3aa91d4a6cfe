"""`[tables]`: joins agree with pandas, keep people's rows apart, and refuse bad keys."""

import json
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dpreport
from dpreport.config import load_config
from dpreport.errors import InputError
from dpreport.products.statistics.declaring import declare_all
from dpreport.schema.groups import possible_groups
from tests.data import linked
from tests.data.tables import read

TOWNS = "town,county,size\nLeeds,York,8\nHull,York,3\nDover,Kent,1\n"
PATIENTS = "who,sex\n" + "".join(f"p{i},{'FM'[i % 2]}\n" for i in range(60))
VISITS = "who,town\n" + "".join(
    f"P{i % 62},{('Leeds', ' hull', 'Bath')[i % 3]}\n" for i in range(180)
)
CONFIG = """\
[data]
path = "visits.csv"
person = "who"

[tables.towns]
path = "towns.csv"
on = ["town"]
public = true

[tables.patients]
path = "patients.csv"
on = ["who"]

[attributes.sex]
categories = ["F", "M"]

[statistics.visits]
by = ["county", "sex"]
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(config=CONFIG, **changed):
        for name, text in {
            "towns": TOWNS,
            "patients": PATIENTS,
            "visits": VISITS,
            **changed,
        }.items():
            Path(f"{name}.csv").write_text(text)
        Path("c.toml").write_text(config)
        return "c.toml"

    return write


def export(config, **options):
    return dpreport.export(
        config, release="v1", share="statistics", epsilon=1, out="out", **options
    )


def test_a_join_is_pandas_left_merge_in_the_tables_order(project):
    found = linked.cells(project())
    visits, towns, patients = (
        pd.read_csv(f"{x}.csv", dtype=str) for x in ("visits", "towns", "patients")
    )
    keyed = visits.assign(
        who=visits["who"].str.lower(), town=visits["town"].str.strip().str.title()
    )
    merged = keyed.merge(towns, how="left").merge(patients, how="left").fillna("")
    assert found.values.tolist() == merged.assign(**visits).values.tolist()


def test_the_profile_counts_the_rows_with_no_match(project):
    notes = read(load_config(project())).profile.notes
    assert [(x.facts["table"], x.facts["rows"], x.facts["of"]) for x in notes] == [
        ("towns", 60, 180),
        ("patients", 4, 180),
    ]


def test_unchecked_no_row_is_multiplied_or_depends_on_another_person(project):
    before = linked.cells(project())
    more = {"patients": PATIENTS + "P7 ,F\np7,M\n,M\n", "visits": VISITS + "p7,Hull\n,Hull\n"}
    after = linked.cells(project(**more))
    others = before["who"] != "P7"
    assert len(after) == len(before) + 2
    assert after[:180][others].equals(before[others])
    assert set(after["sex"][after["who"].isin(["P7", "p7", ""])]) == {""}
    assert len(linked.cells(project(towns=TOWNS + "Leeds,Kent,1\n"))) == len(before)


NUMBERED = {"visits": "who,town\np1,7\np2,12\n", "towns": "town,county\n007,York\n12,Kent\n"}


@pytest.mark.parametrize(
    ("changes", "line", "words"),
    [
        ({"config": CONFIG.replace("public = true", "")}, 7, "must be joined on the person"),
        ({"config": CONFIG.replace('person = "who"', "")}, 12, "Set data.person"),
        ({"config": CONFIG.replace('["who"]', '["who"]\npublic = true')}, 13, "is about people"),
        ({"config": CONFIG.replace('["town"]', '["twon"]')}, 7, 'Did you mean "town"'),
        ({"config": CONFIG.replace('path = "patients.csv"', 'table = "p"')}, 11, "give `path`"),
        ({"config": CONFIG.replace("patients.csv", "gone.csv")}, 10, "no such file"),
        ({"towns": TOWNS + "LEEDS,Kent,1\n"}, 7, "several rows of towns.csv, first at line 5"),
        ({"patients": PATIENTS + "p7,M\n"}, 12, "several rows of patients.csv"),
        (NUMBERED, 7, "1 row would match towns.csv .* 7, 007 and 7.0 differ"),
        ({"patients": "who,sex,size\np1,F,2\n"}, 10, 'rename = { size = "patients_size" }'),
        ({"patients": "who,sex\nq1,F\n"}, 12, "no row matches"),
        (
            {"patients": "who,sex\np1,F,x\n"},
            10,
            "patients.csv, line 2 .* tables.patients.separator",
        ),
        ({"towns": "town,county\n"}, 5, "has none"),
    ],
)
def test_bad_input_names_the_line_and_spends_nothing(project, changes, line, words):
    with pytest.raises(InputError, match=rf"^c.toml, line {line}: tables\..*{words}") as caught:
        export(project(**changes))
    assert "p7" not in str(caught.value)
    assert not list(Path().rglob("ledger.jsonl"))


def test_rename_joins_a_key_of_another_name_and_parts_two_columns(project):
    config = CONFIG.replace('["who"]', '["who"]\nrename = { id = "who", size = "height" }')
    found = linked.cells(project(config, patients="id,sex,size\np0,F,170\n"))
    assert found.loc[0, ["size", "height"]].tolist() == ["8", "170"]


def test_a_misread_cell_is_found_in_its_own_file(project):
    config = (
        CONFIG + '[statistics.m]\nstatistic = "mean"\nof = "kg"\n[attributes.kg]\nbounds = [0, 99]'
    )
    with pytest.raises(InputError, match=r"patients\.csv, line 3"):
        export(project(config, patients="who,sex,kg\np9,F,60\np5,F,heavy\n"))


def test_the_fingerprint_covers_rows_that_match_nothing_and_no_formula(project):
    changes = [{}, {"towns": TOWNS + "Ely,Cambs,1\n"}, {"patients": PATIENTS + "p99,F\n"}]
    first, *others = [linked.fingerprint(project(**x)) for x in changes]
    assert len({first, *others}) == 3
    assert linked.fingerprint(project(CONFIG + '[attributes.x]\nformula = "size * 2"')) == first


def test_an_export_shows_public_labels_hides_paths_and_has_git_ignore_private_files(project):
    result = export(project())
    assert list(result.tables["visits"]["county"].unique()) == [
        "Kent",
        "York",
        "(missing or other)",
    ]
    assert any("60 of the 180 rows found no match" in x for x in result.expected)
    rules = Path(".gitignore").read_text().split()
    assert [f"/{x}.csv" in rules for x in ("visits", "patients", "towns")] == [True, True, False]
    assert ".csv" not in json.dumps(load_config("c.toml").resolved())
    assert not any("no match" in x.read_text() for x in Path("out").iterdir())


def test_a_public_table_declares_labels_and_bounds_unless_the_config_does(project):
    config = load_config(project(CONFIG + '[attributes.county]\ncategories = ["York"]'))
    assert config.attribute("county").categories == ["York"]
    assert (config.attribute("size").type, config.attribute("size").bounds) == ("integer", (1, 8))
    assert config.attribute("town").categories == ["Dover", "Hull", "Leeds"]
    assert config.attribute("who").categories is None


def test_a_public_key_that_is_typed_as_a_category_takes_its_labels_from_its_table(project):
    config = load_config(project(CONFIG + '[attributes.size]\ntype = "category"'))
    assert (config.attribute("size").type, config.attribute("size").bounds) == ("category", None)
    assert {"1", "8"} <= set(config.attribute("size").categories)


def test_only_a_public_tables_combinations_are_groups(project):
    more = '[tables.counties]\npath = "counties.csv"\non = "county"\npublic = true\n'
    statistics = (
        '[statistics.a]\nby = ["county", "sex", "town"]\n[statistics.b]\nby = ["town", "side"]'
    )
    config = load_config(project(CONFIG + more + statistics, counties="county,side\nYork,North\n"))

    def groups(statistic):
        possible = np.flatnonzero(possible_groups(config, statistic.rows.axes))
        return set(zip(*statistic.labels(possible).values(), strict=True))

    unlinked, towns, sides = declare_all(config, lambda _: None)
    assert len(groups(unlinked)) == unlinked.cells
    pairs = {("York", "Leeds"), ("York", "Hull"), ("Kent", "Dover")}
    pairs |= {("(missing or other)", x) for x in ("(other)", "(missing)")}
    assert {(x, z) for x, _, z in groups(towns)} == pairs
    assert len(groups(towns)) == 3 * len(pairs)
    assert {x for x, side in groups(sides) if side == "North"} == {"Leeds", "Hull"}


def test_init_proposes_the_joins_in_any_order(project):
    rng = np.random.default_rng(0)
    visits = pd.DataFrame(
        {"id": range(300), "patient_id": np.arange(300) % 60, "ward": [*"abc"] * 100}
    )
    patients = pd.DataFrame({"id": range(60), "sex": [*"FM"] * 30, "noted": "x"})
    frames = {"patients": patients, "visits": visits.assign(noted=rng.choice([*"yz"], 300))}
    frames["rooms"] = pd.DataFrame({"ward": [*"abcd"], "floor": ["one", "two", "two", "MARKER"]})
    project(**{x: y.to_csv(index=False) for x, y in frames.items()})
    dpreport.init(["rooms.csv", "patients.csv", "visits.csv"])
    text = Path("dpreport.toml").read_text()
    config = tomllib.loads(text)
    assert config["data"] == {"path": "visits.csv", "person": "patient_id"}
    rename = {"id": "patient_id", "noted": "patients_noted"}
    assert config["tables"] == {
        "rooms": {"path": "rooms.csv", "on": ["ward"]},
        "patients": {"path": "patients.csv", "on": ["patient_id"], "rename": rename},
    }
    # Only the steward can know that a table is public.
    with pytest.raises(InputError, match="public = true"):
        linked.cells("dpreport.toml")
    Path("dpreport.toml").write_text(text.replace("# public = true", "public = true"))
    assert config["attributes"]["sex"] == {"type": "category", "role": "quasi-identifier"}
    assert "MARKER" not in text
    assert "/patients.csv" in Path(".gitignore").read_text()
    assert set(linked.cells("dpreport.toml")["sex"]) == {"F", "M"}


def test_init_never_calls_a_table_of_single_peoples_rows_public(project):
    visits = "patient_id,bill\n" + "".join(f"{i % 60},b{i}\n" for i in range(120))
    project(visits=visits, bills="bill,reason\n" + "".join(f"b{i},flu\n" for i in range(120)))
    profile = dpreport.init(["visits.csv", "bills.csv"])
    assert "tables" not in tomllib.loads(Path("dpreport.toml").read_text())
    assert "join is commented out" in profile.warnings[0]
    assert "/bills.csv" in Path(".gitignore").read_text()


def test_init_refuses_a_file_that_fits_nowhere_or_that_holds_the_person(project):
    tests = "encounter_id,value\n" + "".join(f"{i % 120},{i % 7}\n" for i in range(360))
    stays = "encounter_id,patient_id\n" + "".join(f"{i},{i % 60}\n" for i in range(120))
    project(tests=tests, stays=stays)
    with pytest.raises(InputError, match=r"towns\.csv cannot be joined to tests\.csv"):
        dpreport.init(["tests.csv", "towns.csv"])
    with pytest.raises(InputError, match='"patient_id" seems to name the person'):
        dpreport.init(["tests.csv", "stays.csv"])


@pytest.mark.slow
def test_the_reference_tables_agree_with_pandas(reference_data, tmp_path):
    tables = linked.reference(reference_data)
    for name, frame in tables.items():
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
    linked.check_reference(tables, {}, lambda x: {"path": tmp_path / f"{x}.csv"})


def test_a_dry_run_counts_only_the_figures_that_can_be_published(project):
    config = project(CONFIG + '[statistics.towns]\nby = ["county", "town"]\n')
    done = dpreport.export(config, release="v1", share="statistics", epsilon=3, dry_run=True)
    # Three towns, and in no county the other towns and the missing ones.
    assert any(x.startswith("towns: 5 figures") for x in done.expected)
