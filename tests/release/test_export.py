"""Exports draw secure noise. All the checks here raise under 1 false alarm in a million runs."""

import datetime
import math

import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import dpreport
from dpreport import ledger
from dpreport.errors import InputError, PolicyError
from dpreport.metrics.columns import misplaced
from dpreport.metrics.columns import project as onto_total
from dpreport.release.ledger import Ledger
from dpreport.studies.clustering.mechanisms import publish
from tests.release.project import DECLARED, QUICK, RESPONSE, ROOMY, visits

EXACT = 1e4
FILLED = DECLARED.replace("bins = 4", "bins = 4\nfill = 40")


def test_counts_come_with_a_manifest_and_a_ledger_entry(project):
    project.configure(more=ROOMY)
    manifest, table = project.export("counts", epsilon=EXACT)
    assert list(table) == ["attribute", "value", "count", "low", "high"]
    wards = table[table["attribute"] == "ward"].set_index("value")["count"].to_dict()
    assert wards == {**visits()["ward"].value_counts(), "(missing or other)": 0}
    assert (manifest["epsilon"], manifest["unit"], manifest["guarantee"]) == (2e4, "row", "formal")
    (spend,) = project.store.ledger()
    assert (spend.what, spend.share, spend.model) == ("export", "counts", "central")
    assert (spend.epsilon, spend.attributes) == (2e4, ["age", "ward"])


def test_records_are_shuffled_whole_and_binned_values_are_intervals(project):
    project.configure(more=ROOMY)
    project.write({"age": [10] * 100 + [90] * 100, "ward": ["North"] * 100 + ["East"] * 100})
    manifest, table = project.export("records", epsilon=EXACT)
    assert table.value_counts().to_dict() == {
        ("24 or under", "North"): 100,
        ("75 or over", "East"): 100,
    }
    assert table["ward"][:100].nunique() == 2
    assert manifest["model"] == "local"


def test_only_declared_attributes_with_a_target_leave(project):
    extra = dict.fromkeys(["unused", "a", "b", "c", "d", "email"], "x")
    project.write(visits().assign(**extra))
    listed = 'categories = ["x"]'
    project.configure(
        more=f'[attributes.a]\n{listed}\nrole = "identifier"\n[attributes.b]\n{listed}\n'
        f'role = "secret"\n[attributes.c]\n{listed}\nrole = "ignore"\n[attributes.d]\n{listed}\n'
        'records = false\n[attributes.email]\ntype = "category"\n' + ROOMY
    )
    assert list(project.export("records", epsilon=1)[1]) == ["age", "ward"]
    assert set(project.export("counts", epsilon=1)[1]["attribute"]) == {"age", "ward", "d"}


def test_parquet_keeps_types_and_csv_keeps_text_as_text(project):
    project.write({"=sum": ["=1+1"], "n": [-2], "day": ["2024-02-29"], "self": [0.5]})
    project.configure(
        '[attributes."=sum"]\ncategories = ["=1+1"]\n'
        '[attributes.n]\ntype = "integer"\nbounds = [-5, 5]\nfill = 0\n'
        "[attributes.day]\nbounds = [2024-02-01, 2024-03-01]\nfill = 2024-02-01\n"
        '[attributes.self]\ntype = "real"\nbounds = [0, 1]\nbins = 2',
        ROOMY,
    )
    options = {"epsilon": EXACT, "mechanism": "geometric"}
    path = project.export("records", "out.parquet", **options)[1]
    read = duckdb.read_parquet(str(path))
    assert read.columns == ["=sum", "n", "day", "self"]
    assert read.fetchall() == [("=1+1", -2, datetime.date(2024, 2, 29), "0.5 or over")]
    assert project.export("records", **options)[1].to_dict("records") == [
        {"'=sum": "'=1+1", "n": -2, "day": "2024-02-29", "self": "0.5 or over"}
    ]
    assert project.export("counts", epsilon=1)[1].iloc[0, :2].tolist() == ["'=sum", "'=1+1"]


def test_an_attributes_own_epsilon_and_mechanism_come_first(project):
    own = FILLED.replace("fill = 40", 'fill = 40\nmechanism = "laplace"\nepsilon = { records = 2 }')
    project.write(visits(50))
    project.configure(own)
    manifest, table = project.export("records", epsilon=0.5)
    found = [(x["mechanism"], x["epsilon"]) for x in manifest["attributes"]]
    assert found == [("laplace", 2), ("k-ary", 0.5)]
    assert table["age"].between(0, 100).all()


def test_epsilon_comes_from_the_snapshot_or_its_split_and_never_from_internal_results(project):
    project.configure(more="[policy]\ntotal_epsilon = 50", experiments=QUICK + RESPONSE)
    project.build()
    with pytest.raises(InputError, match="no public snapshot"):
        project.export("counts")
    report = project.publish()
    advised = [x.guaranteed_epsilon for x in report.recommendations if x.share == "counts"]
    best = [x for x in report.budget.allocations if (x.share, x.split) == ("records", "best")]
    columns = project.export("counts")[0]["attributes"]
    assert [(x["epsilon"], x["epsilon_from"]) for x in columns] == [
        (x, "snapshot") for x in advised
    ]
    columns = project.export("records", split=True)[0]["attributes"]
    assert [(x["epsilon"], x["epsilon_from"]) for x in columns] == [
        (x.epsilon, "split") for x in best
    ]


def test_a_persons_rows_are_capped_and_share_one_epsilon(project):
    project.write(visits(40).assign(who=["a"] * 37 + ["b", "b", "c"]))
    project.configure(FILLED, ROOMY, data='person = "who"\nmax_rows_per_person = 3')
    manifest, table = project.export("records", epsilon=3 * math.log(3), mechanism="geometric")
    age, ward = manifest["attributes"]
    assert (len(table), manifest["unit"]) == (6, "person")
    assert age["scale"] == pytest.approx(100 / math.log(3))
    assert ward["keep"] == pytest.approx(0.5)
    manifest, _ = project.export("counts", epsilon=1, allow_undeclared=True)
    assert manifest["attributes"][0]["scale"] == pytest.approx(3 / 0.9)


def test_gaussian_counts_take_one_delta_and_the_noise_that_was_simulated(project):
    """Balle and Wang's bound gives σ = 4.22468 at ε = 1, δ = 10⁻⁶."""
    names = [f"x{i}" for i in range(14)]
    project.write(dict.fromkeys(names, ("a", "b")))
    declared = "".join(f'[attributes.{x}]\ncategories = ["a", "b"]\n' for x in names)
    project.configure(declared, ROOMY + 'protects = "values"')
    manifest, _ = project.export("counts", epsilon=1, mechanism="gaussian")
    assert manifest["delta"] == project.store.ledger()[0].delta == 1e-6
    assert manifest["attributes"][0]["scale"] == pytest.approx(4.22468, abs=1e-5)
    assert manifest["rho"] == pytest.approx(14 / (2 * 4.22468**2), rel=1e-5)
    # For values ρ counts four times. It converts by Canonne, Kamath and Steinke's bound.
    order = np.linspace(2, 8, 601)
    bounds = order * 4 * manifest["rho"] + np.log(1e6 / order) / (order - 1) + np.log(1 - 1 / order)
    assert ledger(project.config).epsilon == pytest.approx(bounds.min(), rel=1e-5)
    assert ledger(project.config).delta == 1e-6


def test_exported_counts_have_margins(project):
    """P(|noise| > k) = 2 e^(−(k + 1) / 10) / (1 + e^(−1 / 10)): 5.2% at 29, 4.7% at 30."""
    manifest, table = project.export("counts", epsilon=0.1)
    assert {x["margin"] for x in manifest["attributes"]} == {30}
    assert set(table["high"] - table["count"]) == set(table["count"] - table["low"]) == {30}


def test_a_mechanism_that_mixes_attributes_promises_each_only_its_total(project):
    project.configure(FILLED, ROOMY)
    options = {"epsilon": 1, "mechanism": "private-lloyd", "clusters": 2}
    assert [x["epsilon"] for x in project.export("records", **options)[0]["attributes"]] == [2, 2]
    project.configure(FILLED, "[policy]\nmax_epsilon = 1.5")
    with pytest.raises(PolicyError, match="at ε = 2, over its ceiling"):
        project.export("records", **options)


def test_no_guarantee_needs_the_flag_and_is_recorded(project):
    with pytest.raises(InputError, match="--allow-no-guarantee"):
        project.export("records", epsilon=1, mechanism="two-coin")
    manifest, table = project.export(
        "records", epsilon=1, mechanism="two-coin", allow_no_guarantee=True
    )
    assert (manifest["guarantee"], manifest["epsilon"]) == ("none", None)
    assert "no differential-privacy guarantee" in manifest["promise"]
    assert project.store.ledger()[0].epsilon is None
    assert set(table["age"]) <= set(visits()["age"])


@pytest.mark.parametrize(
    ("settings", "options", "error", "message"),
    [
        ({}, {"epsilon": None}, InputError, "age has no ε"),
        ({}, {"split": True}, InputError, "not both"),
        ({}, {"total_epsilon": 1}, InputError, "not both"),
        ({}, {"each": ["age"]}, InputError, "NAME=0.5"),
        ({}, {"each": ["aeg=1"]}, InputError, 'Did you mean "age"'),
        ({}, {"each": ["ward=1:laplace"]}, InputError, "cannot export ward"),
        ({}, {"colour": "red"}, InputError, "no option"),
        ({"more": '[policy]\nprotects = "presence"'}, {}, PolicyError, "who took part"),
        ({"data": "where = { age = [18, 99] }"}, {}, InputError, r"data\.where"),
        ({}, {"mechanism": "k-arry"}, InputError, 'Did you mean "k-ary"'),
        ({}, {"mechanism": "rappor"}, InputError, "cannot export"),
        ({}, {"mechanism": "laplace"}, InputError, "needs a `fill`"),
        ({"attributes": FILLED}, {"mechanism": "laplace", "epsilon": 1e-4}, InputError, "clamp"),
        ({}, {"clusters": 5}, InputError, "--clusters"),
        ({}, {"mechanism": "private-lloyd"}, InputError, "needs --clusters"),
        ({}, {"mechanism": "standard"}, InputError, "needs a `fill`"),
        ({"attributes": FILLED + "epsilon = 2"}, {"mechanism": "standard"}, InputError, "same ε"),
        ({}, {"out": "out.xlsx"}, InputError, r"\.csv or \.parquet"),
        ({}, {"out": "table.csv"}, InputError, "never replaces"),
        ({}, {"out": "table.csv/out.csv"}, InputError, "cannot be written"),
        ({}, {"release": "../v1"}, InputError, "--release"),
        ({"more": 'mechanism = "unary"'}, {}, InputError, r"attributes\.ward\.mechanism"),
        (
            {"attributes": '[attributes.ward]\ntype = "category"'},
            {},
            InputError,
            "neither declared",
        ),
        ({"data": "rows = [1, 5]"}, {}, InputError, r"data\.rows"),
        ({"data": "drop_incomplete = true"}, {}, InputError, "drop_incomplete"),
        ({"more": '[attributes.nope]\ncategories = ["x"]'}, {}, InputError, 'no column "nope"'),
        ({"more": "[policy]\ntotal_epsilon = 1.5"}, {}, PolicyError, "from 0 to 2"),
        ({"more": "[policy]\nmax_epsilon = 0.5"}, {}, PolicyError, "over its ceiling"),
    ],
)
def test_a_refusal_spends_and_leaves_nothing(project, settings, options, error, message):
    project.configure(**settings)
    with pytest.raises(error, match=message):
        project.export("records", **{"epsilon": 1, **options})
    assert project.store.ledger() == []
    assert {x.name for x in project.folder.iterdir()} <= {"dpreport.toml", "table.csv", "releases"}


def test_the_manifests_correction_recovers_the_counts(project):
    """Each of four cells is checked to 6.5 standard deviations."""
    project.write(visits(20_000))
    manifest, table = project.export("records", epsilon=1)
    ward = manifest["attributes"][1]
    seen = table["ward"].value_counts()[ward["cells"]]
    estimate = (seen - ward["swap"] * len(table)) / (ward["keep"] - ward["swap"])
    true = visits(20_000)["ward"].value_counts().reindex(ward["cells"], fill_value=0)
    spread = math.sqrt(len(table)) / 2 / (ward["keep"] - ward["swap"])
    assert np.abs(estimate - true).max() < 6.5 * spread < np.abs(seen - true).max()


def _cells(table, name, column):
    """The histogram that a recipient ends up with, by the manifest alone."""
    if "count" in table:
        return np.maximum(table.loc[table["attribute"] == name, "count"].to_numpy(float), 0)
    if column["cells"] is None:
        return np.histogram(table[name], np.linspace(*column["bounds"], 11))[0].astype(float)
    seen = table[name].value_counts().reindex(column["cells"], fill_value=0).to_numpy(float)
    estimate = (seen - column["swap"] * len(table)) / (column["keep"] - column["swap"])
    return onto_total(estimate, len(table))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "mechanism", "epsilon"),
    [
        ("counts", "geometric", 0.2),
        ("counts", "laplace", 0.2),
        ("response", "k-ary", 2),
        ("values", "geometric", 8),
        ("values", "laplace", 8),
    ],
)
def test_measured_errors_match_the_report(project, kind, mechanism, epsilon):
    """Of 160 exported columns, about 90% must have an error inside the report's 5–95% band.

    The band comes from 10,000 seeded runs; allowing it to hold as little as 87%, the five cases
    together raise under 1 false alarm in 10⁷. Errors 40% larger or smaller must fail.
    """
    rng = np.random.default_rng(2)
    values = rng.choice(100, 400, p=(weights := 0.97 ** np.arange(100)) / weights.sum())
    names = [f"x{i}" for i in range(160)]
    declared = 'type = "integer"\nbounds = [0, 100]\nbins = 10\nfill = 0\n'
    project.write(dict.fromkeys(names, values))
    project.configure(
        "".join(f"[attributes.{x}]\n{declared}" for x in names),
        ROOMY,
        experiments=f'[experiments.trial]\nkind = "{kind}"\nmechanisms = ["{mechanism}"]\n'
        f'attributes = ["x0"]\nepsilon = {epsilon}\ntrials = 10000',
    )
    band = project.build(None).experiments[0].sweeps[0].metrics["misplaced"]
    share = "counts" if kind == "counts" else "records"
    manifest, table = project.export(share, epsilon=epsilon, mechanism=mechanism)
    true = np.bincount(values // 10).astype(float)
    errors = pd.Series(misplaced(true, _cells(table, x["name"], x)) for x in manifest["attributes"])

    def matches(errors):
        inside = errors.between(band.low[0] - 1e-6, band.high[0] + 1e-6).sum()
        spread = (band.high[0] - band.low[0]) / 3.29 / math.sqrt(len(errors))
        near = abs(errors.mean() - band.mean[0]) < 7.5 * spread
        return near and inside >= stats.binom.ppf(1e-8, len(errors), 0.87)

    assert matches(errors)
    assert not matches(errors * 1.4)
    assert not matches(errors * 0.6)


def test_private_lloyd_exports_centres_and_is_charged_as_counts(project):
    project.write({"age": [10] * 300 + [90] * 100, "ward": ["North"] * 300 + [""] * 100})
    project.configure(FILLED, ROOMY)
    manifest, table = project.export(
        "records", epsilon=EXACT, mechanism="private-lloyd", clusters=60
    )
    assert table.value_counts().to_dict() == {(10, "North"): 300, (90, "(missing or other)"): 100}
    assert (manifest["share"], manifest["model"], manifest["epsilon"]) == (
        "records",
        "central",
        2e4,
    )
    assert (manifest["model"], project.store.ledger()[0].cost.neighbours) == (
        "central",
        "presence",
    )


def test_a_clustering_gets_the_epsilon_of_one_whole_row(project, monkeypatch):
    knobs = []

    def spy(*arguments, **options):
        knobs.append(options["epsilon"])
        return publish(*arguments, **options)

    monkeypatch.setattr("dpreport.products.records.plan.publish", spy)
    (project.folder / "wards.csv").write_text("North;Up\nSouth;Down\nEast;Down\n")
    project.write(visits(30).assign(who=range(30), ward="South"))
    level = FILLED.split("categories")[0] + 'hierarchy = "wards.csv"\nlevel = 1'
    project.configure(level, ROOMY, data='person = "who"\nmax_rows_per_person = 4')
    manifest, table = project.export("records", epsilon=EXACT, mechanism="standard")
    assert knobs == [2 * EXACT / 4]
    assert (manifest["epsilon"], manifest["model"]) == (2 * EXACT, "local")
    assert table["ward"].tolist() == ["Down"] * 30


@pytest.mark.parametrize("mechanism", ["dckpdp", "k-prototypes", "icmd"])
def test_the_papers_clusterings_need_the_flag(project, mechanism):
    project.configure(FILLED)
    options = {"epsilon": 1, "mechanism": mechanism, "clusters": 3}
    with pytest.raises(InputError, match=f"{mechanism} guarantees nothing"):
        project.export("records", **options)
    manifest, table = project.export("records", allow_no_guarantee=True, **options)
    assert (manifest["epsilon"], project.store.ledger()[0].epsilon) == (None, None)
    assert len(table) == 2000
    assert len(table.drop_duplicates()) <= 3


@pytest.mark.parametrize(
    "options", [{}, {"mechanism": "laplace"}, {"mechanism": "private-lloyd", "clusters": 2}]
)
def test_an_empty_table_is_refused_and_one_row_is_exported(project, options):
    project.write(visits(0))
    project.configure(FILLED, ROOMY)
    with pytest.raises(InputError, match="has no rows"):
        project.export("records", epsilon=1, **options)
    project.write(visits(1))
    assert list(project.export("records", epsilon=1, **options)[1]) == ["age", "ward"]


def test_no_label_that_noise_chose_is_on_the_disk_before_the_charge(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    add, before = Ledger.add, []

    def watched(*arguments):
        before.extend(x.read_text() for x in tmp_path.rglob("*") if x.is_file())
        add(*arguments)

    monkeypatch.setattr(Ledger, "add", watched)
    rows, config = (
        pd.DataFrame({"ill": ["Gout"] * 900}),
        {"attributes": {"ill": {"type": "category"}}},
    )
    dpreport.export(rows, config=config, release="v1", share="counts", epsilon=1, out="c.csv")
    assert any('"mechanism"' in x for x in before)
    assert not any("Gout" in x for x in before)
    assert "Gout" in (tmp_path / "c.csv.manifest.json").read_text()
