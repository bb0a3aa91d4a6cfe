"""Made-up rows that are fitted to published counts."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import dpreport
from dpreport.config import load_config
from dpreport.data.declared.table import read_declared
from dpreport.privacy.filter import Filter
from dpreport.privacy.noise import SimulatedNoise
from dpreport.products.by_products import histogram_tables
from dpreport.products.plan import CountTable, Run
from dpreport.products.publication import PublicationPlan
from dpreport.products.synthetic.model import generator
from dpreport.schema.conditions import Condition
from dpreport.schema.table import Answers
from tests.statistics import tables as wards
from tests.synthetic.tables import ATTRIBUTES, STAYS, held, people, plan, stays
from tests.synthetic.test_privacy import Recorder

REAL = people(8_000)
PLAN = plan(ATTRIBUTES, 0.3, never=[{"age": [0, 16], "status": ["Married"]}])
OWN = PLAN.synthesiser.domains
# Neither these bins nor this order of labels is the synthetic table's own.
AGES = replace(OWN["age"], edges=(0, 18, 43, 67, 99))
STATUS = replace(OWN["status"], categories=("Married", "Single", "Widowed"))


def counted(rows, domains):
    cells = [
        x.cells(rows[y].astype(float) if x.numeric else rows[y].astype(object).map(str, "ignore"))
        for y, x in domains.items()
    ]
    counts = np.zeros([x.size for x in domains.values()])
    np.add.at(counts, tuple(cells), 1)
    return counts


def after(tables, chosen, real, noise):
    """A plan's rows, in a run that has published these tables."""
    cells = held(real)
    return chosen.run(Run(cells, Answers(cells), Filter(noise, chosen.budget), published=tables))


def seeded():
    return SimulatedNoise(np.random.default_rng(0))


def fitted(tables, chosen=PLAN, real=REAL):
    return after(tables, chosen, real, seeded())


@pytest.mark.parametrize("chunk", [100_000, pytest.param(3_000, marks=pytest.mark.slow)])
def test_overlapping_tables_come_out_within_their_margins(monkeypatch, chunk):
    monkeypatch.setattr(generator, "CHUNK", chunk)
    shapes = [{"age": AGES, "status": STATUS}, {"age": AGES, "member": OWN["member"]}]
    shapes += [{"hours": OWN["hours"], "member": OWN["member"]}]
    # Counts that agree with each other, as a release's do, but with neither table.
    other = people(8_300, 1)

    def worst(tables):
        rows = tables["synthetic"]
        rows = rows if isinstance(rows, pd.DataFrame) else pd.concat(rows)
        assert not ((rows["age"] < 17) & (rows["status"] == "Married")).any()
        return max(np.abs(counted(rows, x) - counted(other, x)).max() for x in shapes)

    assert worst(fitted([CountTable(x, counted(other, x), 16) for x in shapes])) <= 8
    assert worst(fitted([])) > 80


def test_a_cell_that_the_model_leaves_empty_is_filled_unless_a_rule_forbids_it():
    domains = {"age": replace(AGES, edges=(0, 17, 95, 99)), "status": STATUS}
    counts = counted(REAL, domains)
    counts[2, 2] = counts[0, 0] = 40
    found = counted(fitted([CountTable(domains, counts, 4)])["synthetic"], domains)
    assert found[0, 0] == 0
    assert found[2, 2] == pytest.approx(40, abs=6)


def test_a_filter_and_unpublished_figures_leave_the_other_rows_to_the_model():
    domains, paid = {"status": STATUS}, Condition("pay", "real", ((1, 1e9),))
    counts = np.array([2_500, np.nan, np.nan, np.nan])
    rows = fitted([CountTable(domains, counts, 1, [paid])])["synthetic"]
    assert counted(rows[rows["pay"] >= 1], domains)[0] == pytest.approx(2_500, abs=1)
    assert len(rows) == pytest.approx(8_000, rel=0.05)


def test_dates_that_move_together_still_do():
    chosen, real = plan(STAYS), stays(8_000)
    domains = {"start": chosen.synthesiser.domains["start"]}
    counts = counted(stays(8_000, 1), domains)
    counts[0] *= 5
    rows = fitted([CountTable(domains, counts, 4)], chosen, real)["synthetic"]
    assert (rows["end"] - rows["start"]).dt.days.between(0, 50).mean() > 0.97
    days = rows.assign(start=rows["start"].astype("int64") // 86_400)
    assert np.abs(counted(days, domains) - counts).max() <= 4


def test_it_takes_no_further_look_at_the_data_and_names_the_tables_that_it_used():
    counts = counted(REAL, {"age": AGES})
    tables = [CountTable({x: AGES}, counts, 9) for x in ("AGE", "not shared")]
    plain, agreeing = Recorder(), Recorder()
    PLAN.execute(held(REAL), plain)
    assert after(tables, PLAN, REAL, agreeing).found["agrees_with"] == [["age"]]
    assert [x[::2] for x in plain.calls] == [x[::2] for x in agreeing.calls]


def test_a_publications_rows_give_its_tables_counts(tmp_path, monkeypatch):
    """The rows are fitted to the noisy counts themselves, so no draw of noise can fail this."""
    monkeypatch.chdir(tmp_path)
    config = {
        "data": {"person": False},
        "policy": {"plan": ["statistics", "synthetic"]},
        "attributes": {x: {"type": "category"} for x in ("ward", "sex")},
        "statistics": {"wards": {"by": ["ward", "sex"]}},
    }
    done = dpreport.publish(
        wards.people(20_000)[["ward", "sex"]], config=config, release="v1", out=None
    )
    rows = pd.read_csv(done.report.published[-1].synthetic)
    table = done.tables["wards"].set_index(["ward", "sex"]).query("estimate > 500")
    assert len(table) == 6
    assert rows.groupby(["ward", "sex"]).size()[table.index].between(table.low, table.high).all()


@pytest.mark.parametrize(
    ("attributes", "data"),
    [
        ({x: ATTRIBUTES[x] for x in ("age", "status")}, {}),
        ({"age": {"type": "integer"}, "status": {"type": "category"}}, {"person": "who"}),
    ],
    ids=["declared", "found"],
)
def test_a_publications_rows_give_its_histograms(attributes, data):
    """The rows have a tenth of the budget, and the run is seeded."""
    real = REAL[["age", "status"]].astype({"age": int}).assign(who=np.arange(len(REAL)) // 2)
    policy = {"release_weights": {"counts": 9}}
    config = load_config({"data": data, "policy": policy, "attributes": attributes})
    chosen = PublicationPlan.of(config, ["counts", "synthetic"], lambda: real.columns, 3)
    with read_declared(config, real) as cells:
        run = Run(cells, Answers(cells), Filter(seeded(), chosen.budget))
        found = chosen.run(run).tables
    assert found["synthetic"].found["agrees_with"] == [["age"], ["status"]]
    shown = histogram_tables(found["counts"]["counts"], config)
    for table, own in zip(shown, run.published, strict=True):
        made = counted(found["synthetic"]["synthetic"], own.domains)
        assert made.sum() == sum(table.estimate)
        assert ((table.low <= made) & (made <= table.high)).all()
        assert made.tolist() == pytest.approx(table.estimate, abs=5)


def test_a_noisy_histogram_hardly_moves_the_total_that_a_precise_one_has():
    parts = [("ward", [600, 400], 3), ("age", [900, 700], 600)]
    counts = pd.concat(
        pd.DataFrame({"attribute": name, "value": ["a", "b"], "count": x}).assign(
            low=np.subtract(x, margin), high=np.add(x, margin)
        )
        for name, x, margin in parts
    )
    ward, age = histogram_tables(counts, load_config({}))
    assert (ward.estimate, age.estimate) == ([600, 400], [600, 400])


RARE = {"Annexe": 90, "Hospice": 80}


def published(statistic, **ward):
    """A table and rows from one seeded run. The rows have too little ε to see rare values."""
    wards = np.repeat(["North", "South", *RARE], [4_000, 4_000, *RARE.values()])
    ages = np.r_[[-20] * 150, np.arange(len(wards) - 300) % 30 + 32, [200] * 150].astype(float)
    real = pd.DataFrame({"ward": wards, "age": np.random.default_rng(0).permutation(ages)})
    config = load_config(
        {
            "policy": {"release_weights": {"statistics": 4}},
            "attributes": {"ward": {"type": "category", **ward}, "age": {"type": "integer"}},
            "statistics": {"counts": statistic},
        }
    )
    chosen = PublicationPlan.of(config, ["statistics", "synthetic"], lambda: real.columns, 1)
    with read_declared(config, real.astype({"age": int})) as cells:
        tables = chosen.execute(cells, seeded()).tables
    return tables["statistics"]["counts"], tables["synthetic"]["synthetic"]


def test_the_rows_hold_the_labels_that_only_the_table_found():
    table, rows = published({"by": ["ward"]})
    counts = table.set_index("ward")["estimate"]
    assert counts[list(RARE)].min() > 30
    made = rows["ward"].astype(object).fillna("(missing)").value_counts()
    assert made.reindex(counts.index, fill_value=0).tolist() == pytest.approx(
        counts.tolist(), abs=2
    )


def test_the_rows_hold_a_group_of_a_hierarchy_in_which_they_found_no_label(tmp_path):
    (tmp_path / "wards.csv").write_text("North;Main\nSouth;Main\nAnnexe;Away\nHospice;Away\n")
    table, rows = published(
        {"by": ["ward"], "level": {"ward": 1}}, hierarchy=tmp_path / "wards.csv"
    )
    assert rows["ward"].isin(RARE).sum() == pytest.approx(table["estimate"][1], abs=2)


def test_the_rows_reach_the_bins_that_lie_beyond_their_own_bounds():
    table, rows = published({"by": ["age"], "bins": {"age": [-50, 0, 150, 1_000_000]}})
    made = np.histogram(rows["age"].dropna().astype(int), [-50, 0, 150, 1_000])[0]
    assert made.tolist() == pytest.approx(table["estimate"][:3].tolist(), abs=2)


@pytest.mark.parametrize(
    ("where", "query"),
    [({"ward": ["Annexe"]}, "ward == 'Annexe'"), ({"age": [180, 999]}, "180 <= age <= 999")],
)
def test_the_rows_meet_a_filter_that_the_model_alone_would_not(where, query):
    table, rows = published({"where": where})
    assert len(rows.query(query)) == pytest.approx(table["estimate"][0], abs=2)


def test_rows_that_are_made_for_a_cell_avoid_what_the_model_found_to_be_empty():
    """One host in six is a child, so all four are for one row in 1,300. Ten would be a fluke."""
    chosen, domains = plan({x: ATTRIBUTES[x] for x in ("age", "status")}, 10), {"status": STATUS}
    real = REAL[["age"]].assign(status=np.where(REAL["age"] < 15, "Single", "Married"))
    real.loc[(real["age"] >= 15) & (real.index % 20 == 0), "status"] = "Widowed"
    counts = counted(real, domains) + np.array([-2_000, 0, 2_000, 0])
    rows = fitted([CountTable(domains, counts, 4)], chosen, real)["synthetic"]
    widowed = rows.loc[rows["status"] == "Widowed", "age"]
    assert len(widowed) == pytest.approx(counts[2], abs=2)
    assert (widowed < 15).sum() < 10
