"""The experiment, its page, its proposal and the export, as a user meets them."""

import json
from functools import partial

import duckdb
import numpy as np
import pandas as pd
import pytest

import dpreport
from dpreport.config import load_config
from dpreport.config.studies import SyntheticSettings
from dpreport.errors import InputError, PolicyError
from dpreport.products.base import Request
from dpreport.products.synthetic.forecast import run
from dpreport.products.synthetic.model import generator
from dpreport.products.synthetic.product import Synthetic, SyntheticRemedies
from dpreport.products.synthetic.search import least_epsilon
from dpreport.site.history import changes
from tests.support import category, context
from tests.synthetic.tables import people

CONFIG = """
[data]
path = "people.csv"
person = "id"
max_rows_per_person = 1

[attributes.member]
categories = [true, false]
[attributes.status]
categories = ["Single", "Married", "Widowed"]
[attributes.AGE]
type = "integer"
bounds = [0, 99]

[policy]
synthetic = { pairs = 0.04 }
protects = "presence"

[experiments.made]
kind = "synthetic"
mechanisms = ["independent", "mst", "adaptive"]
epsilon = [0.1, 1]
predict = "status"
never = [{ age = [0, 16], status = ["Married"] }]
"""


def project(folder, rows=5_000, config=CONFIG):
    table = people(rows)[["age", "status", "member"]].astype({"age": int})
    table.loc[0, "status"] = "MARKER"
    table.insert(0, "id", [f"PERSON{i}" for i in range(rows)])
    table.to_csv(folder / "people.csv", index=False)
    (folder / "dpreport.toml").write_text(config)
    return folder / "dpreport.toml"


def export(config, out, **options):
    options = {"epsilon": 1, "out": config.parent / out} | options
    return dpreport.export(config, release="v1", share="synthetic", **options)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("synthetic")
    return dpreport.build(project(folder), out=folder / "site"), folder / "site" / "draft"


def proposal(report):
    return next(x for x in report.proposals if x.share == "synthetic")


def test_the_recommended_epsilon_meets_the_target_and_a_much_smaller_one_does_not(built):
    report, site = built
    offer, table = proposal(report), pd.read_csv(site / "tables" / "made.csv")
    assert (offer.verdict, offer.planned, offer.cost.delta) == ("ok", True, 1e-6)
    assert (table["guaranteed_epsilon"] == table["epsilon"]).all()
    assert set(table["guarantee"]) == {"formal"}
    mechanism = offer.flags[3] if offer.flags[2:] else "adaptive"
    chosen = table[table["mechanism"] == mechanism].set_index("epsilon")["pairs"]
    assert chosen[offer.cost.epsilon] <= 0.04 < chosen[0.1]
    assert table.query("mechanism == 'independent'")["pairs"].min() > 0.08
    assert (table["singles"] <= table["pairs"]).all()
    assert (table["pairs"] <= table["triples"]).all()


def test_the_pages_give_the_answer_and_no_rare_label(built):
    report, site = built
    page = (site / "experiments" / "made.html").read_text(encoding="utf-8")
    assert f"At ε = {proposal(report).cost.epsilon:g}, a table of made-up rows meets" in page
    assert "Rows of one person are not linked" in page
    assert "Trained on made-up rows" in page
    assert "in a synthetic table" in (site / "attributes" / "age.html").read_text(encoding="utf-8")
    for path in site.rglob("*.*"):
        assert b"MARKER" not in path.read_bytes()
    assert (
        type(report).model_validate_json(report.model_dump_json()).experiments == report.experiments
    )


@pytest.mark.slow
def test_the_page_draws(built, screen):
    screen.tour([built[1] / "experiments" / "made.html"])


@pytest.mark.parametrize(("rows", "counted"), [(60, "60 rows"), (1, "1 row")])
def test_a_small_table_is_called_too_small(tmp_path, rows, counted):
    report = dpreport.build(project(tmp_path, rows=rows), out=None)
    assert proposal(report).verdict == "conflict"
    assert f"{counted}, the table is too small" in proposal(report).conflicts[0].reason


def test_a_looser_target_is_priced_as_its_export_would_be(built):
    """Finding labels takes a threshold, which leaves no ρ to pool with other Gaussian noise."""
    config = load_config({"attributes": {"ward": {"type": "category"}}})
    request = partial(Request, config)
    domains = [x.domain for x in Synthetic().plan(request(epsilon=1)).attributes]
    remedies = SyntheticRemedies(config, domains, built[0].experiments[0], "adaptive")
    cost = next(remedies.ladders(None)[0]).proposals[0].cost
    assert (cost, cost.rho) == (Synthetic().plan(request(epsilon=cost.epsilon)).cost, None)


def test_a_policy_against_it_spares_the_default_experiment():
    table = pd.DataFrame({"ward": np.repeat(["North", "South"], 20)})
    report = dpreport.build(table, config={"policy": {"synthetic": False}}, out=None)
    result = next(x for x in report.experiments if x.kind == "synthetic")
    assert ("synthetic = false" in result.reason, result.curves) == (True, [])


def test_a_wide_table_says_how_to_ask():
    wide = context(*(category([5, 5], f"c{i}") for i in range(31)), rows=object())
    assert (
        "write synthetic = { pairs = 0.03 } under [policy]" in run(SyntheticSettings(), wide).reason
    )


@pytest.mark.parametrize(
    ("scale", "least"), [(0.00001, 0.0001), (0.002, 0.002), (0.5, 0.5), (20, 20)]
)
def test_the_search_finds_the_crossing_on_or_off_the_grid(scale, least):
    def error_ratio(epsilon):
        return (scale / epsilon) ** 0.5

    found = least_epsilon(error_ratio, {x: error_ratio(x) for x in (0.1, 1)}, 30)
    assert least <= found <= (1.25 * least if scale == least else 0.001)
    assert least_epsilon(lambda _: 1.1, {1: 1.1}, 30) is None


def test_a_ceiling_that_meets_the_target_is_no_conflict():
    def error_ratio(epsilon):
        return (2.9 / epsilon) ** 0.5

    known = {x: error_ratio(x) for x in (1, 10)}
    assert least_epsilon(error_ratio, known, 30) > 3
    assert least_epsilon(error_ratio, known, 30, ceiling=3) == 3
    assert least_epsilon(error_ratio, known, 30, ceiling=2.8) > 3


def test_a_comparison_of_releases_covers_the_synthetic_table(built, tmp_path):
    config = CONFIG.replace('"independent", "mst", "adaptive"', '"mst"').replace("0.04", "0.2")
    config += 'keep = [["age", "member"]]'
    later = dpreport.build(project(tmp_path, 2_000, config), out=None)
    found = {x.subject: x for x in changes(built[0], later)}
    assert found["Synthetic rows"].after == f"ε = {proposal(later).cost.epsilon:g}, planned"
    assert found["Synthetic rows: relations kept"].after == "age × member"
    assert found["Synthetic rows: pairs off by"].after.endswith(f"{proposal(later).cost.epsilon:g}")
    assert "Synthetic rows: rules" not in found


def test_a_wrong_declaration_is_caught_under_a_header_in_another_case(tmp_path):
    wrong = CONFIG.replace("bounds = [0, 99]", "bounds = [200, 299]")
    with pytest.raises(InputError, match='values of "age" are outside its bounds'):
        export(project(tmp_path, 50, wrong), "made.csv")


def test_an_export_writes_the_headers_columns_and_charges_the_ledger(tmp_path):
    config = project(tmp_path)
    export(config, "made.csv")
    text = (tmp_path / "made.csv").read_text()
    assert text.startswith("age,status,member\n")
    assert "MARKER" not in text
    rows = pd.read_csv(tmp_path / "made.csv")
    assert abs(len(rows) - 5_000) < 500
    assert not ((rows["age"] < 17) & (rows["status"] == "Married")).any()
    manifest = json.loads((tmp_path / "made.csv.manifest.json").read_text())
    assert (manifest["epsilon"], manifest["delta"], manifest["unit"]) == (1, 1e-6, "person")
    assert manifest["rho"] == pytest.approx(0.02436, abs=1e-5)
    assert {x["mechanism"] for x in manifest["attributes"]} == {"adaptive"}
    limits, notes = manifest["details"]["least_blanks"], " ".join(manifest["notes"])
    assert f"fewer blanks than about {limits['age'][0]} to {limits['member'][1]} " in notes
    assert "`never`" in notes
    assert export(config, "more.csv", dry_run=True).before.epsilon == 1


def test_rows_stream_to_parquet_with_their_types(tmp_path, monkeypatch):
    monkeypatch.setattr(generator, "CHUNK", 1_000)
    done = export(project(tmp_path), "made.parquet", rows=2_500, mechanism="mst")
    rows = duckdb.read_parquet(str(tmp_path / "made.parquet"))
    assert not done.tables
    assert (len(rows), [*map(str, rows.types)]) == (2_500, ["BIGINT", "VARCHAR", "BOOLEAN"])


def test_refusals_name_the_line_and_spend_nothing(tmp_path):
    line = CONFIG.splitlines().index(rule := CONFIG.splitlines()[-1]) + 1
    for bad in ("never = [{ age = [0, 99] }]", 'never = [{ status = ["Wed"] }]'):
        with pytest.raises(InputError, match=f"dpreport.toml, line {line}: experiments.made.never"):
            export(project(tmp_path, 50, CONFIG.replace(rule, bad)), "made.csv")
    capped = CONFIG.replace("[policy]", "[policy]\nmax_epsilon = 0.5")
    with pytest.raises(PolicyError, match="ceiling"):
        export(project(tmp_path, 50, capped), "made.csv")
    assert export(project(tmp_path, 50), "made.csv", dry_run=True).before.epsilon == 0


def test_an_unknown_label_of_an_undeclared_column_is_refused():
    table = pd.DataFrame({"ward": np.repeat(["North", "South"], 20)})
    config = {"experiments": {"made": {"kind": "synthetic", "never": [{"ward": ["East"]}]}}}
    with pytest.raises(InputError, match='"East" is no category of ward'):
        dpreport.build(table, config=config, out=None)
