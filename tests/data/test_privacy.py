"""What the internal site folds away, the cap on a person's rows, and the declared reader."""

import datetime
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from dpreport.config.attribute import as_number
from dpreport.data.declared.table import read_declared
from dpreport.data.profiling.table import read_table
from dpreport.errors import InputError
from dpreport.schema.domain import Domain
from dpreport.schema.profile import Cap
from tests.data.tables import column, configure, everything, people, read, released


def test_a_label_of_under_five_rows_is_hidden_unless_open_or_declared():
    texts = ["common"] * 5 + ["MARKER"] * 4
    profile, private = column(texts)
    assert "MARKER" not in private.histogram().model_dump_json() + profile.model_dump_json()
    assert "common" in private.histogram().labels
    assert "MARKER" in column(texts, open=True)[1].histogram().labels
    assert "MARKER" in column(texts, {"categories": ["MARKER"]})[1].histogram().labels


def test_bounds_leave_out_the_four_most_extreme_rows_at_each_end():
    texts = [str(x) for x in [*range(10, 21), *[-987_654] * 4, *[987_654] * 4]]
    private = column(texts)[1]
    assert private.domain.bounds == (10, 20)
    assert (private.values.points.max(), private.rows) == (20, 19)
    assert column([*texts, "987654"])[1].domain.bounds[1] >= 987_654
    assert column(texts, open=True)[1].domain.bounds[1] >= 987_654


@pytest.mark.parametrize("cap", [None, 1, 10])
def test_with_a_person_set_five_means_people(cap):
    crowd = [(f"p{i}", "common", 10 + i % 11) for i in range(60)]
    four = [(f"q{i}", x, 987_654 + j) for i in range(4) for j, x in enumerate(["four", "FOUR"] * 2)]
    five = [(f"r{i}", "five", -500) for i in range(5)]
    frame = pd.DataFrame(crowd + four * 50 + five, columns=["who", "label", "pay"])
    label, pay = read(frame, person="who", max_rows_per_person=cap).attributes
    assert label.histogram().labels == ["common", "five", "(1 rarer value)"]
    assert pay.domain.bounds == (-500, 50)


def visits():
    return people(200).assign(who=np.random.default_rng(1).integers(0, 70, 200))


def test_the_cap_keeps_the_same_rows_in_any_order_and_says_what_it_drops():
    def kept(frame):
        with read_table(*configure(frame, person="who")) as table:
            marginals, rows = table.capped(3)
            joint = rows.joint([x.name for x in marginals.attributes], at_most=1000)
            assert marginals.profile.rows == len(frame)
            assert {x.rows for x in marginals.attributes} == {joint.counts.sum()}
            return marginals.profile.cap, joint.counts.sum(), joint.values.to_csv()

    frame, sizes = visits(), visits()["who"].value_counts()
    assert (found := kept(frame)) == kept(frame[::-1])
    dropped = (sizes - 3).clip(lower=0)
    cap = Cap(people=len(sizes), people_capped=(dropped > 0).sum(), rows_dropped=dropped.sum())
    assert found[:2] == (cap, sizes.clip(upper=3).sum())


def test_a_row_that_names_nobody_is_left_out_and_spellings_are_one_person():
    frame = pd.DataFrame({"who": ["P1", "\u00a0 p1\t", "", "?", "P2"], "x": [*"abcde"]})
    profile = read(frame, person="who", missing=["?"]).profile
    assert (profile.rows, profile.cap.people) == (3, 2)
    assert "missing in 2 rows" in profile.warnings[0]


def test_a_repeated_identifier_warns_until_person_is_set():
    frame = visits().rename(columns={"who": "patient_id"})
    assert "data.person" in read(frame).profile.warnings[0]
    assert not read(frame, person="patient_id").profile.warnings
    assert not read(frame.drop_duplicates("patient_id")).profile.warnings


def counts(frame, attributes, **data):
    with read_declared(*configure(frame, attributes, **data)) as table:
        return table.labels(list(attributes))


def test_removing_a_person_moves_declared_counts_by_their_capped_rows_alone():
    frame, settings = visits(), {"age": {"type": "integer", "bounds": [0, 100]}}
    before = counts(frame, settings, person="who", max_rows_per_person=2)["age"]
    for who, rows in frame["who"].value_counts().iloc[[0, 1, -1]].items():
        after = counts(frame[frame["who"] != who], settings, person="who", max_rows_per_person=2)
        assert (before - after["age"]).total() + (after["age"] - before).total() == min(rows, 2)


@pytest.mark.parametrize(
    ("settings", "texts", "expected"),
    [
        ({"type": "date"}, ["03/04/2024", "13/04/2024", "1970-01-03"], [np.nan, np.nan, 2]),
        (
            {"type": "date", "date_format": "%m/%d/%Y"},
            ["03/04/2024", "13/04/2024"],
            [as_number(datetime.date(2024, 3, 4)), np.nan],
        ),
        ({"type": "real"}, ["1.234", "2,5", "inf", "x" * 20_000], [1.234, *[np.nan] * 3]),
        ({"type": "integer"}, ["2.6", " 007", "?"], [3, 7, np.nan]),
    ],
)
def test_a_declared_cell_is_read_by_itself(settings, texts, expected):
    with read_declared(*configure(pd.DataFrame({"x": texts}), {"X": settings})) as table:
        np.testing.assert_array_equal(pd.concat(table.rows(["X"]))["X"], expected)


def test_declared_categories_come_as_keys_and_never_as_spelt():
    frame = pd.DataFrame({"a": [" YES", "Yes", "MARKER", ""], "b": ["Rare", "rare", "x", "x"]})
    found = counts(frame, {"a": {"categories": ["yes", "no"]}, "b": {"type": "category"}})
    assert found["a"] == {"yes": 2, "marker": 1, None: 1}
    assert found["b"] == {"rare": 2, "x": 2}


THIRDS = Domain("real", declared=True, extra="(missing)", edges=(0, 1 / 3, 10))
LETTERS = Domain("category", declared=True, extra="(other)", categories=("a", "b"))


def test_declared_cells_are_exact_alone_and_together():
    rng = np.random.default_rng(0)
    x, y = np.append(rng.normal(5, 4, 3000), [np.nan] * 7), rng.choice([*"abc"], 3007)
    plain = Counter(
        (2 if np.isnan(a) else int(a >= 1 / 3), "abc".index(b)) for a, b in zip(x, y, strict=True)
    )
    expected = np.array([[plain[i, j] for j in range(3)] for i in range(3)])
    settings = {"x": {"type": "real"}, "y": {"type": "category"}}
    with read_declared(*configure(pd.DataFrame({"x": x, "y": y}), settings)) as table:
        assert table.histograms({"x": THIRDS})["x"].tolist() == expected.sum(axis=1).tolist()
        joint = table.joint({"x": THIRDS, "y": LETTERS})
    assert joint.marginal(["y", "x"]).tolist() == expected.T.tolist()


def test_an_empty_table_is_no_error_for_a_release(save):
    with read_declared(*configure(save("x,y\n"), {"x": {"type": "category"}})) as table:
        assert not table.labels(["x"])["x"]
        assert table.joint({"x": LETTERS}).marginal(["x"]).tolist() == [0, 0, 0]


def test_a_range_of_rows_is_for_the_internal_site_only():
    assert everything(people(), rows=[11, 40]) == everything(people()[10:40])
    with pytest.raises(InputError, match=r"data\.rows"):
        counts(people(), {}, rows=[11, 40])


def test_a_value_that_each_person_has_to_themselves_is_an_identifier():
    frame = visits().assign(ref=lambda x: 10**7 + 7919 * x["who"])
    roles = {
        x.name: x.role for x in read(frame, person="who", max_rows_per_person=3).profile.columns
    }
    assert (roles["ref"], roles["city"]) == ("identifier", "quasi-identifier")


def test_rows_that_hash_alike_are_kept_whoever_else_is_in_the_table():
    rows = [(f"p{i}", *x) for i in range(400) for x in (("a|b", "c"), ("a", "b|c"))]
    frame = pd.DataFrame(rows, columns=["who", "x", "y"])
    attributes = {"x": {"categories": ["a|b", "a"]}, "y": {"categories": ["c", "b|c"]}}
    whole, *less = (
        released(frame[frame["who"] != x], attributes, person="who", max_rows_per_person=1)["x"]
        for x in ("", "p0", "p7")
    )
    assert [sum(abs(whole[x] - other[x]) for x in whole) for other in less] == [1, 1]
