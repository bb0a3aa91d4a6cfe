"""What leaves is what the steward declared: no label from the rows, and no column unasked."""

import json

import pandas as pd
import pytest

import dpreport
from dpreport.errors import InputError
from tests.data.tables import read

ILLS = ["Asthma"] * 20 + ["Flu"] * 20 + ["Huntington"]
TABLE = pd.DataFrame({"ill": ILLS, "pay": [0] * 40 + [987_654], "sex": ["F", "M"] * 20 + ["F"]})
SEX = {"name": "sex", "constraints": {"enum": ["F", "M", "X"]}}
FIELDS = {
    "ill": {"name": "ill", "constraints": {"enum": ["Flu", "Huntington", "Asthma"]}},
    "pay": {"name": "pay", "type": "integer", "constraints": {"minimum": 0, "maximum": 987_654}},
}
BOOKS = ["schema", "dictionary", "stata"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def described(kind, save, table=TABLE):
    """The `[data]` of a table whose code book was made from it."""
    if kind == "stata":
        table.astype({"ill": "category", "sex": "category"}).to_stata("t.dta", write_index=False)
        return {"path": "t.dta", "codebook": "t.dta"}
    book = {"fields": [*FIELDS.values(), SEX]}
    if kind == "dictionary":
        book = {x: {"values": {y: y for y in table[x]}} for x in ("ill", "sex")}
    return {
        "path": save(table.to_csv(index=False)),
        "codebook": save(json.dumps(book), "book.json"),
    }


def spend(data, attributes, **more):
    config = {"data": data, "attributes": attributes, **more}
    share, out = ("statistics", "out") if more else ("counts", "out.csv")
    return dpreport.export(config, release="v1", share=share, epsilon=0.5, out=out)


@pytest.mark.parametrize("kind", BOOKS)
def test_one_persons_label_stops_every_spend_until_it_is_confirmed(save, kind):
    data, said = described(kind, save), r'made from the rows.*confirmed = \["ill"\]'
    config = {"data": data, "attributes": {"ill": {}}}
    with pytest.raises(InputError, match=said):
        spend(data, {"ill": {}})
    with pytest.raises(InputError, match=said):
        spend(data | {"where": {"sex": ["M"]}}, {}, statistics={"n": {"by": ["ill"]}})
    with pytest.raises(InputError, match=said):
        dpreport.build(config, release="v1", audience="public", out=None)
    assert not dpreport.ledger(config).spends
    (warning,) = read(data["path"], codebook=data["codebook"]).profile.warnings
    assert ("for ill" in warning, "Huntington" in warning) == (True, False)
    assert "Huntington" in str(spend(data | {"confirmed": ["ILL"]}, {"ill": {}}).tables)


@pytest.mark.parametrize(
    "attributes",
    [
        {"ill": {"categories": ["Asthma", "Flu", "Huntington", "Mumps"]}},
        {"pay": {"bounds": [0, 1e5]}},
        {"sex": {}},
    ],
)
def test_what_the_steward_wrote_and_other_columns_may_leave(save, attributes):
    assert spend(described("schema", save), attributes).guarantee == "formal"


def test_a_bound_that_is_one_persons_value_stops_a_spend(save):
    with pytest.raises(InputError, match="for pay look made from the rows"):
        spend(described("schema", save), {"pay": {}})


def test_rare_is_counted_in_people(save):
    table = pd.concat([TABLE, *[TABLE[-1:]] * 9]).rename_axis("who").reset_index()
    with pytest.raises(InputError, match="for ill look made from the rows"):
        spend(described("schema", save, table) | {"person": "who"}, {"ill": {}})


def test_a_book_that_was_written_for_more_people_is_trusted(save):
    data = described("schema", save, TABLE.assign(ill=[1] * 40 + [2], area=1))
    areas = {x: f"Area {x}" for x in range(1, 20)}
    book = {"ill": {"values": {1: "Flu", 2: "Gout"}}, "area": {"values": areas}}
    save(json.dumps(book), "book.json")
    assert spend(data, {"ill": {}}).guarantee == "formal"


@pytest.mark.parametrize("kind", BOOKS)
def test_init_copies_them_only_once_they_are_confirmed(save, tmp_path, kind):
    data = described(kind, save)
    book = None if kind == "stata" else data["codebook"]
    (warning,) = dpreport.init(data["path"], codebook=book).warnings
    assert "--confirmed ill" in warning
    text = (tmp_path / "dpreport.toml").read_text()
    assert not [x for x in ("Huntington", "Asthma", "987") if x in text]
    made = dpreport.export(release="v1", share="statistics", epsilon=1, out="out")
    assert [x.name for x in made.attributes] == ["sex"]
    dpreport.init(data["path"], "sure.toml", codebook=book, confirmed=["ill"])
    assert "Huntington" in (tmp_path / "sure.toml").read_text()


@pytest.mark.parametrize(
    ("key", "statistic"),
    [
        ("of", {"statistic": "share", "of": {"x": [1]}}),
        ("of", {"statistic": "mean", "of": "x", "bounds": {"x": [0, 9]}}),
        ("where", {"where": {"x": [1]}}),
        ("by", {"by": ["x"], "bins": {"x": [0, 5, 9]}}),
        ("weighted_by", {"weighted_by": "x", "bounds": {"x": [0, 9]}}),
    ],
)
def test_a_column_with_no_section_never_leaves(save, key, statistic):
    data = {"path": save(TABLE.assign(x=1).to_csv(index=False))}
    with pytest.raises(InputError, match=f'statistics.n.{key}: "x" has no section'):
        spend(data, {}, statistics={"n": statistic})
    for role in ("identifier", "secret", "ignore"):
        with pytest.raises(InputError, match="nothing may be published"):
            spend(data, {"x": {"role": role}}, statistics={"n": statistic})
    assert spend(data, {"x": {"role": "quasi-identifier"}}, statistics={"n": statistic}).written


@pytest.mark.parametrize(
    "rule", [{"keep": [["sex", "pay"]]}, {"never": [{"pay": [0]}]}, {"attributes": ["sex", "pay"]}]
)
@pytest.mark.parametrize("own", [{}, {"pay": {"role": "secret", "bounds": [0, 9]}}])
def test_nor_does_it_shape_a_synthetic_table(rule, own):
    config = {
        "attributes": {"sex": {"categories": ["F", "M"]}, **own},
        "experiments": {"made": {"kind": "synthetic", **rule}},
    }
    with pytest.raises(InputError, match='"pay" is not a'):
        dpreport.export(
            TABLE, config=config, release="v1", share="synthetic", epsilon=1, out="o.csv"
        )
