"""Made-up rows keep the real table's plain logic: orders, steps, parents and empty combinations.

Every run is seeded. The limits on shares are several times what runs give, or else are exact.
"""

import tomllib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import dpreport
from dpreport.config import load_config
from dpreport.data.declared.table import read_declared
from dpreport.errors import InputError
from dpreport.metrics.regression import Regression
from dpreport.privacy.noise import SimulatedNoise
from dpreport.products.synthetic.model.derived import Derived, looked_up
from dpreport.products.synthetic.model.synthesiser import Synthesiser
from dpreport.products.synthetic.model.zeros import structural_zeros
from dpreport.schema.attribute import Attribute
from tests.products.test_caps import planned, run
from tests.synthetic.tables import ATTRIBUTES, STAYS, held, made, people, plan, stays, towns

REAL = stays(8_000)
DATES = {x: STAYS[x] for x in ("start", "end", "ward")}


def noise():
    return SimulatedNoise(np.random.default_rng(0))


def days(rows):
    return (rows["end"] - rows["start"]).dt.days


def as_saved(table):
    return table.assign(**{x: pd.to_datetime(table[x], unit="D") for x in ("start", "end")})


def test_columns_that_move_together_are_found_and_keep_their_gap_and_steps():
    tables = plan(STAYS).execute(held(REAL), noise())
    rows = tables["synthetic"]
    assert tables.found["gaps"] == {"end": "start", "paid": "price"}
    assert tables.found["steps"] == {"stars": 0.5, "price": 0.01, "paid": 0.01}
    assert ["end − start", "ward"] in tables.found["measured"]
    assert (days(rows) < 0).mean() < 0.02
    assert days(rows).groupby(rows["ward"]).median().tolist() == pytest.approx(
        [3.5, 3.5, 33.5], abs=2
    )
    assert (rows["paid"] == rows["price"]).mean() == pytest.approx(0.8, abs=0.04)
    assert (rows[["price", "paid"]] == rows[["price", "paid"]].round(2)).all(axis=None)
    shares = rows["stars"].value_counts(normalize=True)
    assert shares.to_dict() == pytest.approx({x / 2: 0.1 for x in range(1, 11)}, abs=0.03)


def test_a_wide_gap_between_amounts_smears_no_spike():
    rng = np.random.default_rng(0)
    first = rng.lognormal(9, 1.3, 20_000).round()
    second = np.where(first < 2_000, 0, first * rng.normal(1, 0.08, len(first))).round()
    declared = {x: {"type": "integer", "bounds": [-50_000, 500_000]} for x in "ab"}
    tables = plan(declared, 3).execute(held(pd.DataFrame({"a": first, "b": second})), noise())
    rows = tables["synthetic"]
    assert tables.found["gaps"] == {"b": "a"}
    assert (rows["b"] == 0).mean() == pytest.approx((second == 0).mean(), abs=0.03)
    assert (rows["b"] < 0).mean() < 0.02
    assert rows.corr().loc["a", "b"] > 0.95


def test_unrelated_columns_get_no_gap_and_unrounded_ones_no_step():
    rng = np.random.default_rng(1)
    table = REAL.assign(end=rng.permutation(REAL["end"]), paid=rng.uniform(0, 500, len(REAL)))
    found = plan(STAYS).execute(held(table), noise()).found
    assert (found["gaps"], "paid" in found["steps"]) == ({}, False)


def test_a_table_that_is_read_in_chunks_gives_the_same_rows_as_one_in_memory():
    table, chosen = REAL[[*DATES]], plan(DATES)
    with read_declared(load_config({"attributes": DATES}), as_saved(table)) as cells:
        read = chosen.execute(cells, noise())["synthetic"]
    pd.testing.assert_frame_equal(read, chosen.execute(held(table), noise())["synthetic"])


def test_a_blank_on_either_side_of_a_gap_stays_its_own():
    at = np.arange(len(REAL))
    table = REAL.assign(start=REAL["start"].mask(at % 10 == 0), end=REAL["end"].mask(at % 10 > 7))
    rows = made(table, DATES, 3)
    assert rows[["start", "end"]].isna().mean().tolist() == pytest.approx([0.1, 0.2], abs=0.02)
    assert (days(rows) < 0).mean() < 0.02
    assert rows["end"][rows["start"].isna()].nunique() > 300


@pytest.mark.parametrize(
    ("table", "mechanism"),
    [
        (REAL, "adaptive"),
        (REAL[:30], "adaptive"),
        (REAL, "independent"),
        (REAL.assign(end=REAL["start"] - 40, paid=REAL["price"] + 5), "mst"),
    ],
    ids=["kept", "drowned", "unmodelled", "broken-by-every-real-row"],
)
def test_no_row_breaks_a_rule_in_always(table, mechanism):
    declared = STAYS | {"price": STAYS["price"] | {"step": 0.05}}
    rules = {
        "always": ["END > start", "paid ≤ price", "stars < price"],
        "never": [{"price": [0, 9]}],
    }
    rows = made(table, declared, options={"rows": 3_000, "mechanism": mechanism}, **rules)
    assert len(rows) == 3_000
    assert not (days(rows) <= 0).any()
    assert not rows.eval("paid > price or stars >= price or price <= 9").any()
    assert rows["end"].max() <= pd.Timestamp("2024-12-31")
    assert ((rows["price"] * 20).round(9) % 1 == 0).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"always": ["end = start"]}, "always, rule 1: compare two columns"),
        ({"always": ["end >= strat"]}, r'"strat" is not a column.*"start"'),
        ({"always": ["end >= price"]}, "rule 1: this compares a date with a number"),
        ({"always": ["ward < price"]}, '"ward" holds no numbers'),
        ({"always": ["end > end"]}, "rule 1: the rules go in a circle"),
        ({"always": ["paid < price", "price < stars", "stars < paid"]}, "rule 3: .* in a circle"),
        ({"always": ["price < stars"], "never": [{"price": [0, 5]}]}, "rule 1: no row can keep"),
    ],
)
def test_a_bad_rule_is_refused_before_any_row_is_read(settings, message):
    with pytest.raises(InputError, match=message):
        plan(STAYS, **settings)


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"type": "real", "bounds": [1, 4], "step": 5}, "no multiple of it"),
        ({"type": "integer", "bounds": [1, 4], "step": 0.5}, "must be a whole number"),
        ({"categories": ["a"], "step": 1}, "is for numbers"),
    ],
)
def test_a_bad_step_is_refused(declared, message):
    with pytest.raises(InputError, match=message):
        plan({"x": declared})


def test_many_labels_stay_with_their_parents():
    at = np.random.default_rng(0).integers(600, size=30_000)
    table = pd.DataFrame({"town": at, "region": at % 10}).astype(str)
    declared = {"town": {"categories": [*range(600)]}, "region": {"categories": [*range(10)]}}
    rows = made(table, declared, 10)
    assert (rows["town"] % 10 != rows["region"]).mean() < 0.05


def test_a_hierarchy_gives_the_parent_unless_the_rows_say_otherwise(tmp_path):
    (declared, parents), rng = towns(tmp_path), np.random.default_rng(0)
    table = pd.DataFrame({"town": rng.choice([*parents], 5_000)})
    table["region"] = table["town"].map(parents)
    table["x"] = np.where(table["region"] == "region 0", "a", "b")
    declared |= {"x": {"categories": ["a", "b"]}}
    rows = made(table, declared, 0.5).astype(object)
    assert (rows["town"].map(parents) == rows["region"]).all()
    assert ((rows["region"] == "region 0") == (rows["x"] == "a")).mean() > 0.9
    moved = table.assign(region=rng.permutation(table["region"]))
    assert plan(declared).execute(held(moved), noise()).found["derived"] == []


def test_a_formula_and_a_looked_up_number_are_worked_out():
    numbers = {"days": {"type": "integer", "bounds": [0, 20]}, "beds": STAYS["price"]}
    chosen = plan(DATES | numbers)
    domains, beds = chosen.synthesiser.domains, {"a": 10.0, "b": 25.0, "c": 7.5}
    derived = [
        Derived("days", lambda x: x["end"] - x["start"]),
        looked_up("beds", "ward", [*beds.values()], [*beds], domains),
    ]
    table = REAL.assign(days=REAL["end"] - REAL["start"], beds=REAL["ward"].map(beds))
    chosen = replace(chosen, synthesiser=Synthesiser(domains, derived=derived))
    rows = chosen.execute(held(table), noise())["synthetic"]
    assert (rows["days"] == days(rows).clip(0, 20)).all()
    assert (rows["beds"] == rows["ward"].astype(str).map(beds)).all()


def test_an_export_works_out_formulas_and_the_columns_of_a_public_table(tmp_path):
    as_saved(REAL)[[*DATES]].to_csv(tmp_path / "stays.csv", index=False)
    (tmp_path / "wards.csv").write_text("ward,wing,beds\na,East,10\nb,East,25\nc,West,7\n")
    dates = "bounds = [2022-01-01, 2024-12-31]"
    (config := tmp_path / "dpreport.toml").write_text(f"""
        data = {{ path = "stays.csv", person = false }}
        tables.wards = {{ path = "wards.csv", on = ["ward"], public = true }}
        [attributes]
        start = {{ {dates} }}
        end = {{ {dates} }}
        ward = {{ categories = ["a", "b", "c"] }}
        wing = {{ categories = ["East", "West"] }}
        beds = {{ type = "integer", bounds = [0, 30] }}
        days = {{ formula = "end - start", type = "integer", bounds = [0, 60] }}
    """)
    dpreport.export(config, release="v1", share="synthetic", epsilon=1, out=tmp_path / "made.csv")
    rows = pd.read_csv(tmp_path / "made.csv", parse_dates=["start", "end"])
    assert rows["days"].astype(float).equals(days(rows).clip(0, 60).astype(float))
    rows = rows[rows["ward"].isin([*"abc"])]
    assert {*zip(rows["ward"], rows["wing"], rows["beds"], strict=True)} == {
        ("a", "East", 10),
        ("b", "East", 25),
        ("c", "West", 7),
    }


def test_a_combination_that_the_counts_show_to_be_empty_is_left_empty():
    table = people(20_000).query("age < 15 or age >= 20")
    rows = made(table, {x: ATTRIBUTES[x] for x in ("age", "status", "member")})
    assert not ((rows["age"] < 15) & (rows["status"] == "Married")).any()


@pytest.mark.parametrize(
    "counts",
    [
        [[900, 110, 30, 5], [200, 500, 600, 700], [300, 200, 130, 100]],
        [[2000, 0, 20], [0, 2000, 25]],
    ],
    ids=["tapering", "rare"],
)
def test_a_faint_tail_and_a_rare_value_are_not_taken_for_empty(counts):
    counts = np.array(counts, np.float64)
    assert not structural_zeros(counts, np.full(counts.shape, 400.0))[:, 2:].any()


def report(table, declared, out=None, **settings):
    experiment = {"kind": "synthetic", "epsilon": [1], "audit": False, **settings}
    config = {
        "attributes": declared,
        "policy": {"synthetic": {"pairs": 0.9}, "max_epsilon": 1},
        "experiments": {"made": experiment},
    }
    built = dpreport.build(table, config=config, out=out)
    return built.experiments[0], next(x for x in built.proposals if x.share == "synthetic")


@pytest.mark.slow
def test_rows_that_break_the_logic_are_not_ok_until_the_proposed_rules_are_written(tmp_path):
    table = as_saved(REAL[:1_000])[[*DATES]]
    table["stars"] = REAL["stars"].where(table["ward"] == "a")
    declared = DATES | {"stars": STAYS["stars"]}
    result, offer = report(table, declared, tmp_path, mechanisms=["independent"])
    assert offer.verdict == "conflict"
    assert "hold what they never do together" in offer.conflicts[0].reason
    page = (tmp_path / "draft/experiments/made.html").read_text(encoding="utf-8")
    assert "too many of the made-up rows are impossible" in page
    assert "end &gt;= start" in page
    rules = {"always": [], "never": []}
    for x in result.example.breaches:
        rules[x.key] += [tomllib.loads(f"x = {rule}")["x"] for rule in x.rules]
    assert rules["always"] == ["end >= start"]
    result, offer = report(table, declared, mechanisms=["independent"], **rules)
    assert (offer.verdict, result.broken, result.example.breaches) == ("ok", 0, [])


@pytest.mark.slow
def test_the_advice_rises_to_an_epsilon_that_keeps_the_logic_and_compares_coefficients():
    result, offer = report(as_saved(REAL), STAYS, predict="paid", keep=[["paid", "stars", "price"]])
    assert (offer.verdict, result.raised) == ("ok", True)
    assert result.example.illogical <= 0.02
    terms = {x.column: x for x in result.coefficients.terms}
    assert terms.keys() == {"stars", "price"}
    assert (terms["price"].real, terms["price"].made) == pytest.approx((1, 1), abs=0.05)


@pytest.mark.parametrize("target", ["age", "member"])
def test_an_ordinary_interval_from_fresh_rows_holds_as_often_as_it_should(target):
    """Of 200 intervals or more, 90% to 99% hold in all but 1 of 200 trials."""
    domains = plan({x: ATTRIBUTES[x] for x in ("age", "status", "member")}).synthesiser.domains
    table, rng = people(5_000), np.random.default_rng(0)
    real = {x: (y.clamp if y.numeric else y.cells)(table[x]) for x, y in domains.items()}
    found = {
        x: Attribute(x, "sensitive", y, y.tally(table[x], np.ones(5_000)))
        for x, y in domains.items()
    }
    model = Regression(found.pop(target), [*found.values()], real, np.ones(5_000, np.int64))
    samples = [rng.integers(5_000, size=1_000) for _ in range(150)]
    fits = [model.fitted({x: y[at] for x, y in real.items()}) for at in samples]
    assert 0.9 < model.compared(fits).coverage < 0.99
    assert model.compared([(0.5 * x, y) for x, y in fits]).coverage < 0.6


def census(rows, adult):
    """Ages up to 89. Only those who have come of age have a marital status."""
    rng = np.random.default_rng(0)
    age = rng.integers(0, 90, rows)
    status = np.where(age < adult, "N", rng.choice([*"abcdef"], rows))
    return pd.DataFrame({"age": age, "status": status, "sex": rng.choice([*"fm"], rows)})


STATUSES = {"status": {"categories": [*"Nabcdef"]}, "sex": {"categories": [*"fm"]}}


@pytest.mark.parametrize("adult", [13, 18])
def test_a_bin_that_straddles_an_age_of_majority_puts_its_children_first(adult):
    """Ages drawn evenly within the bin from 10 to 19 would put over 600 rows on the wrong side."""
    declared = STATUSES | {"age": {"type": "integer", "bounds": [0, 130]}}
    rows = made(census(20_000, adult).astype({"age": float}), declared)
    assert ((rows["age"] < adult) != (rows["status"] == "N")).sum() < 100


def test_loose_bounds_that_were_found_give_no_child_a_status():
    """The bounds are found as 0 to 130. At this ε, no one bin shows that children have none."""
    config = load_config({"attributes": STATUSES | {"age": {"type": "integer"}}})
    tables = run(planned("synthetic", config, 0.12), config, census(20_000, 15))
    assert tables.found["attributes"]["age"]["bounds"] == [0, 130]
    rows = tables["synthetic"]
    assert (rows["age"] < 15).sum() > 3_000
    assert not ((rows["age"] < 15) & (rows["status"] != "N")).any()
