import numpy as np
import pandas as pd
import pytest

from dpreport.config import load_config
from dpreport.errors import InputError
from dpreport.studies.disclosure.experiment import DisclosureResult
from tests.studies.support import AGES, declared, people, run, study
from tests.support import ROOT, need

GROUPS = ["classes", "k", "unique", "l", "entropy_l", "t", "knowledge_gain", "accuracy_gain"]
RULES = ["hiding_failure", "lost_rules", "false_rules"]


def disclose(frame, config=None, **settings):
    return study(frame, {"kind": "disclosure", **settings}, **(config or {}))


@pytest.fixture
def config(tmp_path):
    return {"attributes": declared(tmp_path)}


@pytest.mark.slow
def test_the_example_gives_the_figures_that_were_checked_apart_from_this_code(paper):
    table = run(load_config(paper("abdelhameed")), "risk").table()
    first = table.iloc[0]
    assert (first.table, first.sensitive, first.rows) == ("original", "occupation", 45_222)
    assert (first.classes, first.k, first["unique"]) == (561, 1, 64)
    gains = first[["t", "knowledge_gain", "accuracy_gain"]].tolist()
    assert gains == pytest.approx([0.9949, 0.2492, 0.1034], abs=5e-5)
    noisy = table[table.mechanism == "k-ary"]
    assert noisy.guaranteed_epsilon.tolist() == [2, 4, 8, 16]
    assert noisy.accuracy_gain.is_monotonic_increasing
    assert noisy.accuracy_gain.max() < first.accuracy_gain


@pytest.mark.parametrize("secret", ["job", "pay"])
def test_k_l_and_t_agree_with_pycanon(secret):
    try:
        from pycanon import anonymity
    except ImportError:
        need(False, "pycanon is not installed")
    frame = people(600).assign(pay=lambda x: x.age // 3 + np.arange(600) % 7)
    known = ["sex", "ill"]
    row = disclose(frame, quasi_identifiers=known, sensitive=[secret]).table().iloc[0]
    frame = frame.astype({"job": object})
    assert row.k == anonymity.k_anonymity(frame, known)
    assert row.l == anonymity.l_diversity(frame, known, [secret])
    assert row.t == pytest.approx(anonymity.t_closeness(frame, known, [secret]), abs=1e-7)


def test_defaults_follow_the_roles(config):
    frame = people().assign(email=[f"p{i}@example.org" for i in range(400)])
    result = disclose(frame, config)
    assert (result.quasi_identifiers, result.sensitive) == (["age", "sex", "job"], ["ill"])
    assert DisclosureResult.model_validate_json(result.model_dump_json()) == result

    def alone(columns):
        return (frame.groupby(columns).size() == 1).sum()

    assert result.sizes[0].rows == result.steps[-1].unique == alone(["age", "sex", "job"])
    assert sum(x.rows for x in result.sizes) == 400
    assert result.harms[0].attribute == result.steps[0].attribute == "age"
    for x in result.harms:
        assert x.unique_alone == alone([x.attribute])
        assert x.unique_without == alone([y for y in result.quasi_identifiers if y != x.attribute])


def test_a_blank_is_a_value_of_its_own():
    row = disclose(pd.DataFrame({"sex": ["F", "F", None], "site": "A"})).table().iloc[0]
    assert (row.classes, row.k, row["unique"]) == (2, 1, 1)


@pytest.mark.parametrize(
    "columns",
    [{"a": [1], "b": ["x"]}, {"a": ["x", "y", "x"]}, {"a": [None, None], "b": [1.5, 2.5]}],
)
def test_tiny_tables_give_finite_figures(columns):
    frame = pd.DataFrame(columns)
    table = disclose(frame, mechanisms=["k-ary", "two-coin"], epsilon=1, trials=2).table()
    assert (table.rows == len(frame)).all()
    assert table.k.between(1, len(frame)).all()


def test_no_quasi_identifier_is_a_reason_and_not_an_error():
    result = disclose(people()[["ill"]], {"attributes": {"ill": {"role": "sensitive"}}})
    assert "quasi-identifier" in result.reason
    assert result.table().empty


def test_a_wide_table_is_cut_short_with_stated_roles_first():
    frame = pd.DataFrame({f"c{i}": ["x", "y"] * 5 for i in range(25)})
    result = disclose(frame, {"attributes": {"c24": {"role": "quasi-identifier"}}})
    assert (len(result.quasi_identifiers), result.left_out) == (20, 5)
    assert "c24" in result.quasi_identifiers


def test_a_large_table_is_sampled_and_marked(config):
    result = disclose(people(2000), config, sample=100, epsilon=1, trials=2)
    assert {(x.sampled_from, x.metrics["rows"].mean) for x in result.versions} == {(2000, 100)}


def test_a_level_equals_the_same_table_generalised_by_another_tool(config, tmp_path):
    frame = people()
    made = frame.assign(age=(frame.age // 10).astype(str) + "0s", job="*")
    made.sample(frac=1, random_state=0).to_csv(tmp_path / "made.csv", index=False)
    result = disclose(
        frame, config, levels=[{"Age": 1, "job": 2}], protected=[tmp_path / "made.csv"]
    )
    table = result.table().set_index("table")
    assert list(table.index) == ["original", "age at level 1, job at level 2", "made.csv"]
    level, file = (table.iloc[i][GROUPS + RULES].tolist() for i in (1, 2))
    assert level == pytest.approx(file)
    assert table.k.iloc[1] == made.groupby(["age", "sex"]).size().min()
    assert table.hiding_failure.iloc[1] < table.hiding_failure.iloc[0] == 1
    assert str(tmp_path) not in result.model_dump_json()


def test_a_respelt_copy_protects_nothing_and_a_shuffled_secret_tells_nothing(config, tmp_path):
    frame = people()
    frame.assign(age=frame.age + 0.0, job=frame.job.str.upper()).to_csv(tmp_path / "copy.csv")
    frame.assign(ill=np.roll(frame.ill, 1)).to_csv(tmp_path / "mixed.csv")
    table = disclose(
        frame, config, protected=[tmp_path / "copy.csv", tmp_path / "mixed.csv"]
    ).table()
    original, copy, mixed = (row for _, row in table.iterrows())
    assert copy[GROUPS + RULES].tolist() == pytest.approx(original[GROUPS + RULES].tolist())
    assert mixed.accuracy_gain < 0.05 < 0.25 < original.accuracy_gain


@pytest.mark.parametrize(
    ("column", "respelt", "saved"),
    [
        ("pay", None, {"sep": ";", "decimal": ","}),
        ("born", lambda x: x.dt.strftime("%d/%m/%Y"), {}),
        ("born", lambda x: x.dt.strftime("%Y-%m-%d 00:00:00"), {}),
        ("area", lambda x: x.astype(float), {}),
        ("age", lambda x: x.fillna(-9), {}),
    ],
)
def test_a_copy_saved_another_way_is_scored_as_the_plain_copy(tmp_path, column, respelt, saved):
    frame = people().assign(
        pay=lambda x: x.age // 4 + 0.5,
        born=lambda x: pd.Timestamp("1990-01-05") + pd.to_timedelta(x.age // 4 * 9, "D"),
        area=lambda x: "00" + (x.age // 8).astype(str),
        age=lambda x: x.age.where(x.job != "nurse"),
    )
    frame.to_csv(tmp_path / "plain.csv", index=False)
    other = frame.assign(**{column: respelt(frame[column])}) if respelt else frame
    other.to_csv(tmp_path / "other.csv", index=False, **saved)
    result = disclose(
        frame,
        {"attributes": {"age": {"missing": [-9]}}},
        quasi_identifiers=[column],
        sensitive=["ill"],
        protected=[tmp_path / "plain.csv", tmp_path / "other.csv"],
    )
    original, plain, found = result.versions
    assert found.attacked
    assert (found.metrics, found.sensitive) == (plain.metrics, plain.sensitive)
    assert found.sensitive["ill"]["accuracy_gain"] == original.sensitive["ill"]["accuracy_gain"]


def test_fully_suppressed_rows_are_counted_apart(config, tmp_path):
    lines = ["age,sex,job,ill", *["20s,F,*,yes", "20s,F,*,no"] * 2, "*,*,*,yes"]
    (tmp_path / "made.csv").write_text("\n".join(lines))
    row = disclose(people(), config, protected=[tmp_path / "made.csv"]).table().iloc[1]
    assert (row.rows, row.suppressed, row.k, row.l) == (4, 1, 4, 2)
    settings = {"quasi_identifiers": ["age"], "levels": [{"age": 2}]}
    row = disclose(people(), config, **settings).table().iloc[1]
    assert (row.rows, row.suppressed, np.isnan(row.k)) == (0, 400, True)


def test_the_guarantee_adds_up_over_columns_and_a_persons_rows(config):
    frame = people().assign(who=np.arange(400) // 3)
    config["data"] = {"person": "who", "max_rows_per_person": 3}
    settings = {"mechanisms": ["k-ary", "two-coin"], "epsilon": 0.5, "trials": 2}
    *_, k_ary, two_coin = disclose(frame, config, **settings).versions
    assert (k_ary.epsilon, k_ary.guaranteed_epsilon, k_ary.guarantee) == (0.5, 6, "formal")
    assert (two_coin.guaranteed_epsilon, two_coin.guarantee) == (None, "none")
    del config["attributes"]["sex"]
    result = disclose(frame, config, **settings)
    assert (result.versions[-2].guarantee, result.inferred) == ("conditional", ["sex"])


def test_noise_runs_from_no_gain_to_the_binned_tables(config):
    table = disclose(people(), config, epsilon=[0.01, 50], trials=3).table()
    _, binned, heavy, light = (row for _, row in table.iterrows())
    assert light[GROUPS + RULES].tolist() == pytest.approx(binned[GROUPS + RULES].tolist())
    assert heavy.accuracy_gain < 0.02 < 0.2 < binned.accuracy_gain


def test_no_rule_shows_a_rare_label_or_a_few_people():
    frame = people(60)
    frame.loc[:2, ["job", "ill"]] = ["MARKER", "yes"]
    settings = {"sensitive": ["ill"], "epsilon": 1, "trials": 2, "min_support": 0.001}
    result = disclose(frame, **settings)
    assert min(x.rows for x in result.rules) >= 5
    assert "MARKER" not in result.model_dump_json()
    settings |= {"quasi_identifiers": ["job"]}
    assert "MARKER" in disclose(frame, {"data": {"open": True}}, **settings).model_dump_json()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"quasi_identifiers": ["agee"]}, 'Did you mean "age"'),
        ({"quasi_identifiers": ["age"], "sensitive": ["AGE"]}, "in both"),
        ({"levels": [{"ill": 1}]}, "not one of its quasi-identifiers"),
        ({"levels": [{"sex": 1}]}, "attributes.sex.hierarchy"),
        ({"levels": [{"age": 3}]}, "no level 3"),
        ({"mechanisms": ["rappor"]}, "does not suit"),
        ({"epsilon": [1, 2], "trials": 9000}, "lower `trials`"),
        ({"protected": ["absent.csv"]}, "absent.csv"),
    ],
)
def test_bad_settings_are_named(config, settings, message):
    with pytest.raises(InputError, match=message):
        disclose(people(), config, **settings)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (AGES + "60;;*\n", "line 41 has a gap"),
        (AGES + "60;*\n", "line 41 has a gap"),
        (AGES + "20;30s;*\n", 'line 41: "20" is under two parents'),
        (AGES + "60;50s;old\n", 'line 41: "50s" is under two parents'),
        (AGES.replace("21;20s;*\n", ""), 'no line for the value "21" of "age"'),
    ],
)
def test_a_broken_hierarchy_is_a_clear_error(config, tmp_path, text, message):
    (tmp_path / "ages.csv").write_text(text)
    with pytest.raises(InputError, match=rf"ages\.csv.*{message}"):
        disclose(people(), config, levels=[{"age": 1}])


def test_the_shipped_hierarchies_cover_adult():
    paths = sorted((ROOT / "data" / "hierarchies").glob("*.csv"))
    frame = pd.read_csv(ROOT / "data" / "adult.csv.gz", dtype=str, na_values="?")
    assert {x.stem for x in paths} == {x for x in frame if not frame[x][0].isdigit()} | {"age"}
    for path in paths:
        leaves = [line.split(";")[0] for line in path.read_text().splitlines()]
        assert set(leaves) >= set(frame[path.stem].dropna())


def test_attributes_narrows_the_columns_that_are_taken_by_role(tmp_path):
    settings = {"kind": "disclosure", "attributes": ["age", "ill"]}
    result = study(people(), settings, attributes=declared(tmp_path))
    assert (result.quasi_identifiers, result.sensitive) == (["age"], ["ill"])
