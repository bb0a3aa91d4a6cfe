"""A labelled cell goes by its label's words, so that no row can move another."""

import gzip
from pathlib import Path

import pandas as pd
import pyreadstat
import pytest

import dpreport
from dpreport.config import load_config
from dpreport.data.declared.table import read_declared
from dpreport.errors import InputError
from tests.data.tables import cells, configure, read, released

OTHER = "(missing or other)"
FRUIT = ["Apple"] * 15 + ["Banana"] * 5 + ["Cherry"] * 10
COUNTS = {"Apple": 15, "Banana": 5, "Cherry": 10}
CODES = {"0": "Apple", "1": "Banana", "2": "Cherry"}


def encoded(path, values, order=sorted, **more):
    """Numbered afresh from 0, as pandas does."""
    labels = list(order(dict.fromkeys(values)))
    frame = pd.DataFrame({"x": [labels.index(x) for x in values], **more})
    return labelled(path, frame, dict(enumerate(map(str, labels))))


def labelled(path, frame, labels):
    write = pyreadstat.write_dta if path.suffix == ".dta" else pyreadstat.write_sav
    write(pd.DataFrame(frame), path, variable_value_labels={"x": labels})
    return path


@pytest.mark.parametrize("name", ["t.dta", "t.sav"])
@pytest.mark.parametrize("order", [sorted, list], ids=["sorted", "as-met"])
@pytest.mark.parametrize("categories", [CODES, list(COUNTS)], ids=["codes", "words"])
def test_a_new_label_moves_no_other_row(tmp_path, name, order, categories):
    path, declared = (
        encoded(tmp_path / name, ["Aardvark", *FRUIT], order),
        {"categories": categories},
    )
    assert released(path, {"x": declared})["x"] == COUNTS | {OTHER: 1}
    assert cells(read(path, {"x": declared}).attributes[0]) == COUNTS | {OTHER: 1}


def test_an_export_by_inits_config_holds_for_the_next_file(tmp_path):
    def save(values):
        pd.DataFrame({"x": pd.Categorical(values)}).to_stata(tmp_path / "t.dta", write_index=False)

    save(FRUIT)
    dpreport.init(tmp_path / "t.dta", config := tmp_path / "c.toml")
    config.write_text(config.read_text().replace("total_epsilon = 3", "total_epsilon = 2000"))
    save([*FRUIT, "Aardvark"])
    options = {"release": "v1", "share": "statistics", "epsilon": 900, "out": tmp_path / "out"}
    table = dpreport.export(config, **options).tables["breakdown"]
    found = dict(zip(table["x"], table["estimate"], strict=True))
    assert found == pytest.approx(COUNTS | {OTHER: 1}, abs=1)


def test_a_sas_catalogues_words_go_before_its_codes(tmp_path):
    for packed in (Path(__file__).parent / "samples").glob("*.gz"):
        (tmp_path / packed.stem).write_bytes(gzip.decompress(packed.read_bytes()))
    declared = {"sex": {"categories": {"1": "Female", "2": "Male"}}}
    found = released(tmp_path / "t.sas7bdat", declared)["sex"]
    assert found == {"Female": 10, "Male": 5, OTHER: 5}


@pytest.mark.parametrize(
    ("values", "declared", "expected"),
    [
        # A label is lost.
        (["Banana", "Cherry", "Cherry"], {"categories": CODES}, [0, 1, 2, 0]),
        # Labels that are numbers, and a new one that spells a declared code.
        ([0, 1, 1, 2, 2, 2], {"categories": {"0": "1 (0)", "1": "2"}}, [2, 3, 1]),
        ([5, 10, 10, 20], {"categories": [10, 20]}, [2, 1, 1]),
        ([5, 10, 10, 20], {"type": "integer", "bins": [0, 10, 20, 30]}, [1, 2, 1, 0]),
        (
            ["A", "Male", "male", "male"],
            {"categories": {"0": "Male (0)", "1": "male (1)"}},
            [1, 2, 1],
        ),
        # The code that meant missing is now another label's.
        (["A", "B", "B", "N/A"], {"categories": {"0": "B"}, "missing": [1]}, [2, 2]),
        (["A", "B", "B"], {"categories": ["Bee"], "labels": {"B": "Bee"}}, [2, 1]),
    ],
)
def test_awkward_labels(tmp_path, values, declared, expected):
    found = released(encoded(tmp_path / "t.dta", values), {"x": declared})["x"]
    assert list(found.values()) == expected


@pytest.mark.parametrize("towns", [3, 11])
def test_undeclared_labels_and_the_rows_kept_do_not_shift(tmp_path, towns):
    def kept(values):
        who = [i // 3 for i in range(len(values))]
        path = encoded(tmp_path / "t.dta", values, who=who)
        data = {"person": "who", "max_rows_per_person": 1}
        with read_declared(*configure(path, {"x": {"type": "category"}}, **data)) as table:
            return table.labels(["x"])["x"]

    values = [f"Town {x:02}" for x in range(towns)] * 9
    before = kept(values)
    assert before.total() == 3 * towns
    assert kept([*values, "Abbey"]) == {**before, "abbey": 1}


@pytest.mark.parametrize(
    "config",
    [
        {"attributes": {"x": {"categories": [0, 1, 2]}}},
        {"attributes": {"x": {"categories": {"0": "Apples"}}}},
        {"attributes": {"x": {"type": "integer", "bounds": [0, 2]}}},
        {"attributes": {"x": {"type": "category", "missing": [2]}}},
        {"statistics": {"n": {"where": {"x": [1]}}}},
    ],
)
def test_a_config_that_goes_by_codes_which_can_shift_is_refused(tmp_path, config):
    path = encoded(tmp_path / "t.dta", FRUIT)
    with pytest.raises(InputError, match='codes of "x" can shift') as caught:
        read(load_config({"data": {"path": path}, **config}))
    assert "Apple" not in str(caught.value)


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        ({"categories": [1, 2]}, [1, 2, 1]),
        ({"categories": {"1": "Men", "2": "Women"}}, [1, 2, 1]),
        ({"categories": {"1": "Female", "2": "Female"}}, [3, 1]),
        ({"type": "integer", "bounds": [1, 3]}, [1, 2, 1, 0]),
    ],
)
def test_a_questionnaires_codes_can_still_be_named_and_reworded(tmp_path, declared, expected):
    path = labelled(tmp_path / "t.sav", {"x": [1, 2, 2, 3]}, {1: "Male", 2: "Female", 3: "Other"})
    assert list(released(path, {"x": declared})["x"].values()) == expected
