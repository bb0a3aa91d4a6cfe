"""What the made-up rows look like."""

import numpy as np
import pandas as pd
import pytest

from dpreport.errors import InputError
from dpreport.privacy.filter import Filter
from dpreport.privacy.noise import SimulatedNoise
from dpreport.products.synthetic.model.columns import LIKELY
from dpreport.products.synthetic.model.grid import Grid
from dpreport.products.synthetic.model.modeller import MOST_CELLS, SELECTIONS
from dpreport.schema.domain import Domain
from tests.synthetic.tables import ATTRIBUTES, held, made, people, plan

REAL = people(20_000)
LETTERS = {"categories": ["a", "b"]}


@pytest.fixture(scope="module")
def rows():
    return made(REAL, never=[{"age": [0, 16], "status": ["Married", "Widowed"]}])


def test_columns_keep_their_types_and_stay_within_what_is_declared(rows):
    types = ["Int64", "category", "float64", "Int64", "datetime64[s]", "boolean"]
    assert rows.dtypes.astype(str).to_dict() == dict(zip(ATTRIBUTES, types, strict=True))
    assert rows["age"].between(0, 99).all()
    assert rows["joined"].between("2020-01-01", "2024-12-31").all()
    assert rows["joined"].nunique() > 1_500
    assert set(rows["status"]) <= {"Single", "Married", "Widowed"}
    assert (rows["status"] == "Widowed").mean() < 0.005
    assert 0 < abs(len(rows) - len(REAL)) < 150


@pytest.mark.parametrize(
    ("labels", "kind"),
    [([1, -2, 10], "Int64"), (["00501", "501"], "category"), ([1, "2b"], "category")],
)
def test_codes_come_back_as_numbers_unless_that_would_change_one(labels, kind):
    texts = [*map(str, labels)]
    found = made(pd.DataFrame({"x": [*texts, None] * 500}), {"x": {"categories": labels}})["x"]
    assert found.dtype == kind
    assert set(map(str, found.dropna())) == set(texts)
    assert found.isna().mean() == pytest.approx(1 / (len(labels) + 1), abs=0.03)


def test_spikes_and_blanks_survive(rows):
    for name, value in [("pay", 0), ("hours", 40)]:
        share = (REAL[name] == value).mean()
        assert (rows[name] == value).sum() / len(rows) == pytest.approx(share, abs=0.015)
    assert rows["hours"].isna().mean() == pytest.approx(REAL["hours"].isna().mean(), abs=0.015)
    assert not rows.drop(columns="hours").isna().any(axis=None)
    # Whoever has no pay has no hours: the spike is a cell of the model, not only a value.
    assert (rows["hours"].isna() == (rows["pay"] == 0)).mean() > 0.97


@pytest.mark.parametrize("mechanism", SELECTIONS)
def test_blanks_are_dropped_below_the_stated_count_and_kept_above_it(mechanism):
    declared = dict.fromkeys(["none", "few", "many"], LETTERS)
    data = {"person": "id", "max_rows_per_person": 3}
    chosen = plan(declared, 1.7, {"mechanism": mechanism}, data)
    low, high = chosen.details["least_blanks"]["few"]
    table = pd.DataFrame({x: ["a", "b"] * 1_850 for x in declared})
    table.loc[: low // 2, "few"] = table.loc[: 2 * high, "many"] = None
    cells, noises = held(table), (SimulatedNoise(np.random.default_rng(x)) for x in range(30))
    blanks = pd.DataFrame([chosen.execute(cells, x)["synthetic"].isna().sum() for x in noises])
    kept = (blanks > 0).sum()
    assert kept["none"] <= 1
    assert kept["few"] <= 7
    assert kept["many"] >= 29
    assert blanks["many"].mean() == pytest.approx(2 * high, rel=0.15)


@pytest.mark.parametrize(("rows", "end"), [(50, 0), (40_000, 1)])
def test_the_stated_counts_of_blanks_are_those_of_a_small_and_a_large_table(rows, end):
    declared = {x: ATTRIBUTES[x] for x in ("age", "status", "member")}
    chosen = plan(declared | {"member": ATTRIBUTES["member"] | {"fill": "false"}})
    noise = SimulatedNoise(np.random.default_rng(0))
    fitted = chosen.synthesiser.fit(
        held(people(rows)), Filter(noise, chosen.budget), chosen.strategy
    )
    assert {name: x[end] for name, x in chosen.details["least_blanks"].items()} == {
        x: np.ceil(LIKELY * fitted.columns[x].deviation) for x in ("age", "status")
    }


def test_a_table_that_can_hold_no_blank_has_no_note_on_them():
    assert "blanks" not in " ".join(plan({"x": LETTERS | {"fill": "b"}}).notes)


def test_a_long_tail_under_a_huge_bound_keeps_its_shape(rows):
    assert rows["pay"].mean() == pytest.approx(REAL["pay"].mean(), rel=0.15)
    for q in (0.6, 0.75, 0.9):
        assert rows["pay"].quantile(q) == pytest.approx(REAL["pay"].quantile(q), rel=0.05)


def test_a_rule_holds_to_the_value_within_a_bin(rows):
    married = rows["age"][rows["status"] != "Single"]
    assert married.min() == 17
    assert (married < 20).sum() > 200


def test_a_rule_holds_though_real_rows_break_it_and_noise_drowns_the_rest():
    never = [{"pay": [0, 20_000.5], "member": [True]}, {"hours": [""], "age": [50, 99]}]
    for table, mechanism in [(REAL[:3_000], "adaptive"), (REAL[:20], "independent")]:
        found = made(table, never=never, options={"rows": 5_000, "mechanism": mechanism})
        assert len(found) == 5_000
        assert not ((found["pay"] <= 20_000.5) & found["member"]).any()
        assert not (found["hours"].isna() & (found["age"] >= 50)).any()


def test_no_row_is_made_that_the_choice_of_rows_leaves_out():
    where = {"age": [18, 63], "status": ["Married", "Widowed"], "pay": [0.5, 1e6], "other": [1]}
    table = REAL.query("18 <= age <= 63 and status == 'Married' and pay > 0")[:3_000]
    found = made(table, data={"where": where}, options={"rows": 5_000})
    assert (found["age"].min(), found["age"].max()) == (18, 63)
    assert found["status"].isin(["Married", "Widowed"]).all()
    assert found["pay"].between(0.5, 1e6).all()
    assert found["age"].notna().all()


def test_a_row_that_is_chosen_may_still_be_filled_or_clamped():
    old = made(REAL[:2_000].assign(age=150.0), data={"where": {"age": [100, 200]}})
    assert old["age"].median() == 99
    table = pd.DataFrame({"x": ["a", None] * 1_000})
    found = made(table, {"x": LETTERS | {"fill": "b"}}, data={"where": {"x": ["a", ""]}})
    assert (found["x"] == "b").mean() == pytest.approx(0.5, abs=0.03)


def test_a_declared_spike_need_not_be_round():
    table = pd.DataFrame(
        {"fee": np.where(np.arange(4_000) % 2, 1234.56, np.linspace(0, 5e3, 4_000))}
    )
    fee = {"fee": {"type": "real", "bounds": [0, 5_000]}}
    assert (made(table, fee, spikes={"fee": [1234.56]})["fee"] == 1234.56).mean() == pytest.approx(
        0.5, abs=0.03
    )
    assert (made(table, fee)["fee"] == 1234.56).mean() < 0.1


def test_keep_saves_a_relation_that_no_pair_shows():
    x, y, w = np.random.default_rng(0).integers(2, size=(3, 4_000))
    table = pd.DataFrame({"x": x, "y": y, "z": x ^ y, "w": w}).map("ab".__getitem__)

    def agreement(**settings):
        found = made(table, dict.fromkeys(table, LETTERS), options={"mechanism": "mst"}, **settings)
        return ((found["x"] != found["y"]) == (found["z"] == "b")).mean()

    assert agreement(keep=[["x", "y", "z"]]) > 0.97
    assert agreement() < 0.55


@pytest.mark.parametrize("mechanism", SELECTIONS)
def test_one_constant_column_and_an_empty_table_work(mechanism):
    one, options = {"x": LETTERS}, {"mechanism": mechanism}
    assert (
        made(pd.DataFrame({"x": ["a"] * 2_000}), one, options=options)["x"] == "a"
    ).mean() > 0.98
    assert list(made(REAL[:0], options=options)) == list(ATTRIBUTES)


def test_five_thousand_labels_fit_in_a_bounded_model():
    rng, labels = np.random.default_rng(0), [f"town {i}" for i in range(5_000)]
    town = np.minimum(rng.zipf(1.3, 20_000), 5_000) - 1
    table = pd.DataFrame({"town": np.array(labels)[town], "x": np.where(town % 2, "a", "b")})
    chosen = plan({"town": {"categories": labels}, "x": LETTERS}, 3)
    generator = chosen.synthesiser.fit(
        held(table), Filter(SimulatedNoise(rng), chosen.budget), chosen.strategy
    )
    found = next(generator.frames(20_000))
    first = found[found["town"] == "town 0"]
    assert len(first) == pytest.approx((town == 0).sum(), rel=0.05)
    assert (first["x"] == "b").mean() > 0.97
    assert generator.network.graph.cells < 1_000


@pytest.mark.slow
def test_the_model_stays_bounded_when_everything_is_related():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(20_000, 4)) @ rng.normal(size=(4, 12))
    table = pd.DataFrame(values, columns=list("abcdefghijkl"))
    chosen = plan({x: {"type": "real", "bounds": [-5, 5], "bins": 40} for x in table}, 1_000)
    generator = chosen.synthesiser.fit(
        held(table), Filter(SimulatedNoise(rng), chosen.budget), chosen.strategy
    )
    assert MOST_CELLS / 4 < sum(x.size for x in generator.network.chances) <= MOST_CELLS


@pytest.mark.parametrize(
    ("kind", "edges"),
    [
        ("real", (-1e15, 0, 1e15)),
        ("real", (0.1, 0.2, 0.3)),
        ("real", (1e15 - 1, 1e15)),
        ("real", (0, 1e-12)),
        ("integer", (-3, -2, -1, -1)),
        ("integer", (0, 3.3, 6.7, 10)),
    ],
)
def test_each_level_of_a_grid_splits_the_last_and_no_bin(kind, edges):
    domain = Domain(kind, True, None, edges)
    grid = Grid.of(domain)
    assert domain.cells(grid.levels[0]).tolist() == list(range(domain.regular))
    for coarse, fine in zip(grid.levels, grid.levels[1:], strict=False):
        assert set(coarse) < set(fine)
    assert grid.finest.cells(grid.levels[-1]).tolist() == list(range(len(grid.levels[-1])))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"never": [{"age": [0, 99]}]}, "never, rule 1: this forbids every row"),
        (
            {"never": [{"member": [True]}, {"age": [5, 6]}, {"member": [False]}]},
            "never, rule 3: with the rules before it, this forbids every row",
        ),
        ({"never": [{"status": ["Maried"]}]}, r'never\.status: "Maried" is not one.*"Married"'),
        ({"never": [{"aeg": [0, 1]}]}, r'never: "aeg" is not a column.*"age"'),
        ({"keep": [["age", "wage"]]}, 'keep: "wage" is not a column'),
        ({"spikes": {"age": [200]}}, "cannot take one of these values"),
        ({"spikes": {"status": [1]}}, "holds no numbers"),
        ({"attributes": ["age", "id"]}, '"id" is not a declared attribute'),
        ({"options": {"rows": 0}}, "--rows must be"),
        ({"options": {"mechanism": "aim"}}, '"aim" makes no synthetic table'),
        ({"epsilon": None}, "needs --epsilon"),
    ],
)
def test_bad_settings_are_refused_before_any_row_is_read(settings, message):
    with pytest.raises(InputError, match=message):
        plan(**settings)
