"""The short cuts for people and their totals give what the plain ways give."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import dpreport
from dpreport import limits
from dpreport.config import load_config
from dpreport.data.declared.table import DeclaredTable, read_declared
from dpreport.data.engines import delimited
from dpreport.data.sql import counting
from dpreport.privacy.contribution_bounding import LEVELS, MARGIN
from dpreport.schema.queries import ClampedValue, PersonQuery, Query, VoteQuery
from tests.data.totals import ATTRIBUTES, awkward, queries

PAY = {"pay": {"statistic": "sum", "of": "pay", "by": ["ward"]}}


def opened(frame, statistics=None, **data):
    config = {"data": data, "attributes": ATTRIBUTES, "statistics": statistics or {}}
    return read_declared(load_config(config), frame)


def in_order(found):
    cells = zip(found.cells, found.levels, found.totals, strict=True)
    people = zip(found.size_levels, found.norm_levels, found.people, found.sizes, strict=True)
    return sorted(cells), sorted(people)


def test_plain_and_odd_spellings_are_one_person():
    ids = ["ipek", "IPEK", "İpek", " ipek\t", "ipek\u00a0", "i pek", "7", "7 ", "07", "", " "]
    with opened(awkward(len(ids)).assign(who=ids, ward="North"), person="who") as table:
        rows, people = table.contributions()
        assert dict(zip(rows, people, strict=True)) == {5: 1, 2: 1, 1: 2}
        assert table.table.unnamed_rows == 2


@pytest.mark.parametrize("data", [{}, {"where": {"ward": ["North"]}}, {"drop_incomplete": True}])
def test_naming_the_person_leaves_the_fingerprint_alone(data):
    frame = awkward(60)
    frame.iloc[:2], frame.loc[2, "who"] = " ", ""
    with opened(frame) as plain, opened(frame, person="who", **data) as table:
        assert table.fingerprint() == plain.fingerprint()


def test_an_engine_that_stores_nothing_gives_the_same_answers():
    with opened(awkward(150), person="who") as table:
        inner, asked = table.table, queries(table.table.config)
        live = DeclaredTable(replace(inner, source=replace(inner.source, store=str)))
        each = [PersonQuery(asked[i], asked[i], power) for i, power in [(1, 1), (4, 1), (5, 2)]]
        kept, read = ([*map(in_order, x.person_totals(each))] for x in (table, live))
        assert kept == read
        assert table.votes(VoteQuery("ward")) == live.votes(VoteQuery("ward"))


@pytest.mark.parametrize(
    ("ids", "sizes"),
    [
        (["7", "7", "-7", "8"], [1, 1, 2]),
        (["7", "07", "+7", "7.0", "7e0", "7_0", "70", "0", "-0"], [1] * 9),
        (["7", "7 ", "8"], [1, 2]),
        (["7", "7", "", ""], [2]),
        (["9" * 20, "9" * 21, "7"], [1, 1, 1]),
    ],
)
def test_ids_that_read_as_one_integer_are_still_told_apart_by_their_text(ids, sizes):
    frame = awkward(len(ids)).assign(who=ids, ward="North", pay="1")
    query = Query(factors=(ClampedValue("pay", "real", 0, 9, 1),))
    with opened(frame, PAY, person="who") as table:
        (found,) = table.person_totals([PersonQuery(query, query, 1)])
    assert sorted(np.repeat(found.sizes // found.people, found.people)) == sizes


def test_the_checks_and_the_statistics_read_the_file_once(tmp_path, monkeypatch):
    rng, size = np.random.default_rng(0), 400
    wards, pay = rng.choice(["North", "South"], size), rng.integers(0, 9, size)
    pd.DataFrame({"who": np.arange(size) // 2, "ward": wards, "pay": pay}).to_csv(
        tmp_path / "t.csv", index=False
    )
    asked, runner = [], delimited.runner

    def listening(*arguments):
        return lambda sql: asked.append(sql) or runner(*arguments)(sql)

    monkeypatch.setattr(delimited, "runner", listening)
    monkeypatch.setattr(counting, "PILOT_ROWS", 100)
    monkeypatch.chdir(tmp_path)
    config = {"data": {"path": "t.csv", "person": "who"}, "statistics": PAY}
    config["attributes"] = {"ward": {"categories": ["North", "South"]}, "pay": {"type": "real"}}
    dpreport.export(config, release="v1", share="statistics", epsilon=3, dry_run=True)
    assert sum("read_csv" in x and " LIMIT " not in x for x in asked) == 1
    assert not any("read_csv" in x and f"LIMIT {limits.DISTINCT_VALUES + 1}" in x for x in asked)


@pytest.mark.parametrize("least", [0, -9])
def test_amounts_cancel_within_a_group_and_not_across_groups(least):
    rng = np.random.default_rng(0)
    frame = awkward(200).assign(
        who=rng.integers(0, 40, 200),
        ward=rng.choice(["North", "South"], 200),
        pay=rng.integers(least, 10, 200),
    )
    sizes = frame.groupby(["who", "ward"])["pay"].sum().abs().groupby("who").sum()
    sizes = sizes[sizes > 0]
    levels = np.ceil(np.log2(sizes) * LEVELS - MARGIN).astype(int)
    with opened(frame, person="who") as table:
        ward = next(x for query in queries(table.table.config) for x in query.axes)
        assert ward.column == "ward"
        query = Query((ward,), factors=(ClampedValue("pay", "real", -9, 9, 1),))
        (found,) = table.person_totals([PersonQuery(query, query, 1)])
    assert pd.Series(found.sizes, found.norm_levels).to_dict() == dict(sizes.groupby(levels).sum())
