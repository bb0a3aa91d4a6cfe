"""Exports of statistics as a steward makes them, and what is refused."""

import json
import re

import openpyxl
import pandas as pd
import pytest

import dpreport
from dpreport.errors import InputError, PolicyError
from tests.statistics.tables import people

HEAD = """\
[data]
path = "people.csv"
missing = ["?"]
[policy]
protects = "presence"
total_epsilon = 4
[experiments]
counts = { kind = "counts", epsilon = 1, trials = 2 }
[attributes]
ward = { categories = ["North", "South", "East", "=1+1 <b>"] }
age = { type = "integer", bounds = [0, 99] }
pay = { type = "real", bounds = [0, 200] }
[statistics.first]
"""
COUNT = 'by = ["ward"]\nmargin = 10\n'
MEAN = '[statistics.pay]\nstatistic = "mean"\nof = "pay"\n'


@pytest.fixture
def export(tmp_path):
    people().to_csv(tmp_path / "people.csv", index=False)

    def run(lines, out="out", **options):
        (tmp_path / "dpreport.toml").write_text(HEAD + lines)
        return dpreport.export(
            tmp_path / "dpreport.toml",
            release="v1",
            share="statistics",
            out=tmp_path / out,
            **options,
        )

    return run


def test_an_export_writes_each_table_and_charges_once(export, tmp_path):
    done = export(COUNT + MEAN, epsilon=1)
    written = pd.read_csv(tmp_path / "out" / "first.csv")
    assert written.ward.tolist()[3:] == ["'=1+1 <b>", "(missing or other)"]
    assert written.estimate.tolist() == done.tables["first"].estimate.tolist()
    assert re.fullmatch(
        r"estimate,low,high,reliable,se\n([\d.]{1,10},){3}(true|false),[\d.]{1,6}\n",
        (tmp_path / "out" / "pay.csv").read_text(),
    )
    assert json.loads((tmp_path / "out" / "manifest.json").read_text())["epsilon"] == 1
    assert (done.before.epsilon, done.after.epsilon) == (0, 1)


def test_absolute_margins_settle_epsilon(export):
    done = export(COUNT, whole=False)
    # ln 20 / 10.5: noise under ten and a half rounds to at most ten.
    assert done.epsilon == 0.286
    table = done.tables["first"]
    # An interval is the whole numbers within 10.47 of the noisy count: 21 of them, or seldom 20.
    assert set(table.high - table.estimate) | set(table.estimate - table.low) <= {9, 10}
    assert (table.high - table.low >= 19).all()
    assert table.reliable.all()
    assert done.expected == ["first: 5 figures, each within ±10"]
    assert done.achieved == ["first: 5 of 5 figures reliable"]


def test_a_workbook_has_a_sheet_for_each_and_no_formula(export, tmp_path):
    done = export(COUNT + MEAN, "out.xlsx", epsilon=1)
    book = openpyxl.load_workbook(tmp_path / "out.xlsx")
    assert book.sheetnames == ["first", "pay"]
    assert (book["first"]["A5"].value, book["first"]["A5"].data_type) == ("=1+1 <b>", "s")
    assert [x.value for x in book["pay"][2]] == done.tables["pay"].iloc[0].tolist()


@pytest.mark.parametrize(
    ("lines", "options", "message"),
    [
        ('by = ["wrad"]', {}, r'line 14.*no column "wrad".*Did you mean "ward"'),
        ('where = { ward = ["Nort"] }', {}, r'line 14.*"Nort".*Did you mean "North"'),
        ('statistic = "mean"\nof = "weight"', {}, r'line 15.*"weight" has no section'),
        ("needs = 0.5", {}, "line 14.*take this line out"),
        ("max_rows_per_group = 2", {}, "line 14.*needs person"),
        ('by = ["age"]\nbins = { age = [0, 65, 18] }', {}, "line 15.*(rise|order)"),
        ('statistic = "meen"\nof = "pay"', {}, r'line 14.*Did you mean "mean"'),
        ('statistic = "sum"\nof = "ward"', {}, "line 15.*column of numbers"),
        ('by = ["ward"]\nbins = { ward = 3 }', {}, "line 15.*category has no bins"),
        ('by = ["ward", "Ward"]', {}, "line 14.*twice"),
        ('by = ["sex"]', {}, "has no section.*attributes.sex"),
        (
            'by = ["ward", "age", "pay", "weight"]\n'
            "bins = { age = 100, pay = 1000, weight = [0, 5, 9] }",
            {},
            r'line 14.*cells.*Coarsen "pay"',
        ),
        (COUNT + MEAN, {"epsilon": None}, "pay would need depends on the data"),
        (COUNT, {"mechanism": "k-ary"}, "geometric or gaussian"),
        (COUNT, {"out": "out.csv"}, "must be a folder"),
        (COUNT, {"epsilon": 5}, "limit"),
    ],
)
def test_a_refusal_says_where_and_leaves_nothing(export, tmp_path, lines, options, message):
    with pytest.raises((InputError, PolicyError), match=f"(?s){message}"):
        export(lines, **{"epsilon": 1} | options)
    assert not [*tmp_path.glob("out*"), *tmp_path.rglob("ledger.jsonl")]


@pytest.mark.slow
def test_published_figures_reach_the_public_site_with_no_data(export, tmp_path):
    config, site = tmp_path / "dpreport.toml", tmp_path / "site"
    config.write_text(HEAD + COUNT + MEAN)
    people()[["ward", "age", "pay"]].to_csv(tmp_path / "people.csv", index=False)
    report = dpreport.build(config, out=site, release="v1", audience="public")
    advised = next(x for x in report.proposals if x.share == "statistics")
    assert not any(x.clamping for x in advised.statistics)
    assert export(COUNT + MEAN, publish=True).epsilon == advised.cost.epsilon
    export(COUNT + MEAN, "kept", epsilon=0.1)
    (tmp_path / "people.csv").unlink()
    dpreport.render(config, out=site, audience="public")
    shown = sorted(x.name for x in (site / "v1" / "published").rglob("*.*"))
    assert shown == ["first.csv", "pay.csv"]
    for name in shown:
        exported = pd.read_csv(tmp_path / "out" / name)
        pd.testing.assert_frame_equal(pd.read_csv(site / "v1" / "published" / name), exported)
    assert "=1+1 &lt;b&gt;" in (site / "v1" / "published.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_a_public_site_forecasts_a_table_of_many_rows_a_person(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = people()[["ward"]].assign(who=lambda x: x.index // 3)
    config = {
        "data": {"person": "who", "max_rows_per_person": 3},
        "attributes": {"ward": {"categories": ["North", "South", "East"], "description": "Bed"}},
        "statistics": {"visits": {"by": ["ward"], "margin": 50}},
    }
    common = {"config": config, "release": "v1"}
    done = dpreport.export(frame, share="statistics", out=tmp_path / "out", publish=True, **common)
    report = dpreport.build(frame, out=tmp_path / "site", audience="public", **common)
    advised = next(x for x in report.proposals if x.share == "statistics")
    assert 0.5 < advised.cost.epsilon / done.epsilon < 5
    assert "ward: Bed" in (tmp_path / "site/v1/statistics/visits.html").read_text("utf-8")
