from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dpreport.config.studies import ResponseSettings
from dpreport.errors import InputError
from dpreport.privacy.randomized_response import RESPONSE
from dpreport.studies.response.experiment import ResponseResult, run
from dpreport.studies.response.runs import simulators
from tests.support import category, context, numeric

ALL = ResponseSettings(mechanisms=list(RESPONSE), epsilon=[0.5, 2, 30], trials=20)
AGES = np.random.default_rng(0).integers(18, 80, 400).astype(float)


@dataclass
class Table:
    frame: pd.DataFrame

    def sample(self, names, size):
        return self.frame[list(names)].head(size)


def private(**data):
    """Forty rows, with one huge salary and a job that only one person has."""
    pay = np.append(np.arange(39) * 10 + 1003.0, 987_654)
    job = category([20, 19, 1], name="job", declared=False)
    domain = replace(job.domain, categories=("cook", "clerk", "MARKER"))
    job = replace(job, domain=domain, hidden=np.array([False, False, True]))
    frame = pd.DataFrame({"pay": pay, "job": ["cook"] * 20 + ["clerk"] * 19 + ["MARKER"]})
    return context(numeric(pay, (0, 2e6), name="pay"), job, rows=Table(frame), data=data)


def labels(column):
    return [column.labels[x] for x in column.original]


def test_the_table_has_the_public_columns_and_the_true_guarantees():
    people = {"person": "id", "max_rows_per_person": 3}
    table = run(ALL, context(numeric(AGES, (0, 100)), data=people)).table()
    keys = ["attribute", "mechanism", "epsilon", "sensitivity", "guaranteed_epsilon", "guarantee"]
    assert list(table.columns[:6]) == keys
    for metric in ("misplaced", "unchanged", "mean_difference", "variance_difference", "euclidean"):
        assert {metric, f"{metric}_low", f"{metric}_high"} <= set(table.columns)
    coins = table.mechanism.str.startswith("two-coin")
    assert table[coins].guaranteed_epsilon.isna().all()
    assert set(table[coins].guarantee) == {"none"}
    assert (table[~coins].guaranteed_epsilon == 3 * table[~coins].epsilon).all()
    assert table[table.mechanism == "unary"].unchanged.isna().all()


def test_a_second_stage_lowers_the_guarantee_of_rappor_alone():
    staged = ResponseSettings(
        mechanisms=["k-ary", "rappor"], epsilon=2 * np.log(3), second_stage={"p": 0.5, "q": 0.75}
    )
    k_ary, rappor = run(staged, context(category([5, 5]))).sweeps
    assert k_ary.guaranteed_epsilon == pytest.approx([2.1972], abs=1e-4)
    assert rappor.guaranteed_epsilon == pytest.approx([1.0743 / 2], abs=1e-4)


def test_only_mechanisms_with_rows_and_a_guarantee_can_be_recommended():
    people = {"person": "id", "max_rows_per_person": 2}
    (simulator,) = simulators(ALL, context(category([600, 400]), data=people))
    assert simulator.mechanism == "k-ary"
    assert simulator.nominal(3) == 1.5
    assert simulator.wrong_rows(2 * np.log(3)) == pytest.approx(0.25)
    runs = simulator.histograms(3, 50, np.random.default_rng(0))
    assert runs.sum(axis=1) == pytest.approx(1000)
    assert simulator.on(category([1, 1, 1, 1])).wrong_rows(2 * np.log(3)) == pytest.approx(0.5)


def test_a_simulator_offers_its_metrics_and_caps_its_runs():
    wide, ages = simulators(ALL, context(category(np.ones(200_000)), numeric(AGES, (0, 100))))
    rng = np.random.default_rng(0)
    assert len(wide.errors(5, ["misplaced"], 2000, rng)["misplaced"]) == 4
    assert "euclidean" not in wide.metrics
    assert [len(x) for x in ages.errors(5, ages.metrics, 30, rng).values()] == [30] * 6


def test_an_unknown_mechanism_gets_a_suggestion():
    with pytest.raises(InputError, match='Did you mean "rappor"'):
        run(ResponseSettings(mechanisms=["rapor"]), context(category([5, 5])))


def test_adding_a_mechanism_or_a_column_changes_no_other_figure():
    ages = numeric(AGES, (0, 100))
    alone = run(ALL.replace(mechanisms=["unary"]), context(ages))
    assert alone.sweeps[0] in run(ALL, context(category([5, 9]), ages)).sweeps


def test_a_tables_score_is_the_mean_over_its_columns():
    result = run(ALL, context(numeric(AGES, (0, 100)), category([300, 100])))
    ages, colours = (x.metrics for x in result.sweeps if x.mechanism == "two-coin")
    (overall,) = (x.metrics for x in result.overall if x.mechanism == "two-coin")
    both = np.mean([ages["unchanged"].mean, colours["unchanged"].mean], axis=0)
    assert overall["unchanged"].mean == pytest.approx(both, rel=1e-5)
    assert overall["euclidean"].mean == ages["euclidean"].mean


def test_the_t_tests_miss_a_mean_that_is_plainly_wrong():
    columns = [numeric(AGES * k, (0, 1000 * k), name=f"x{k}") for k in (1, 10, 100, 1000)]
    result = run(ALL, context(*columns))
    test = next(x for x in result.comparisons if (x.first, x.second) == (None, "k-ary"))
    assert len(result.comparisons) == 15
    assert result.sweeps[0].metrics["mean_difference"].mean[0] > AGES.std()
    assert test.means.low[0] > 0.05


def test_a_snapshot_gets_midpoints_and_made_up_rows():
    ages = replace(numeric(AGES, (0, 100)), values=None)
    result = run(ALL, context(ages, data={"show_rows": True}))
    midpoints = np.repeat(ages.domain.midpoints, ages.counts)
    assert result.originals[0].statistics["mean"] == pytest.approx(midpoints.mean())
    assert not result.sample.real
    assert all(15 <= int(x) < 80 for x in labels(result.sample.columns[0]))


def test_rows_are_made_up_unless_the_config_allows_real_ones():
    trial = private()
    sample = run(ALL, replace(trial, rows=object())).sample
    assert not sample.real
    assert set(labels(sample.columns[1])) <= {"cook", "clerk", "(a rare value)"}


@pytest.mark.parametrize("show_rows", [False, True])
def test_no_rare_label_or_extreme_is_stored(show_rows):
    stored = run(ALL, private(show_rows=show_rows)).model_dump_json()
    assert "MARKER" not in stored
    assert "987654" not in stored


def test_real_rows_stay_whole_with_their_extremes_held_back():
    result = run(ALL, private(show_rows=True))
    rows = set(zip(*map(labels, result.sample.columns), strict=True))
    assert result.sample.real
    assert {("1103", "cook"), ("1303", "clerk"), ("over 1350", "(a rare value)")} <= rows
    assert ("under 1050", "cook") in rows
    assert result.originals[0].trimmed
    assert result.originals[0].statistics["maximum"] == 1350


def test_extremes_are_counted_in_people():
    result = run(ALL, private(show_rows=True, person="id", max_rows_per_person=5))
    assert "maximum" not in result.originals[0].statistics
    assert set(labels(result.sample.columns[0])) == {"99999 or under", "900000–999999"}


def test_open_data_shows_its_extremes():
    result = run(ALL, private(open=True))
    assert result.originals[0].statistics["maximum"] == 987_654
    assert "987654" in labels(result.sample.columns[0])


def test_less_noise_only_takes_changes_away_from_the_sample():
    (column,) = run(ALL, context(numeric(AGES, (0, 100)))).sample.columns
    assert set(column.protected) == {"k-ary", "two-coin", "two-coin-text"}
    for handed_over in column.protected.values():
        steps = handed_over.changed
        much, some, none = ({x for x in enumerate(step) if x[1] is not None} for step in steps)
        assert much > some > none == set()


def test_a_column_that_cannot_run_is_skipped_with_its_reason():
    result = run(ALL, context(category([7])))
    assert not result.sweeps
    assert "same cell" in result.skipped[0].reason


@settings(max_examples=15)
@given(
    st.lists(st.sampled_from([0, 1, 7, 1e5, np.nan]), min_size=1, max_size=12),
    st.sampled_from(["integer", "real", "date"]),
    st.booleans(),
)
@pytest.mark.slow
def test_any_small_column_gives_strict_json(rows, kind, is_open):
    extreme = ResponseSettings(mechanisms=list(RESPONSE), epsilon=[1e-6, 1e4], trials=2)
    columns = [numeric(rows, (0, 1e5), kind, name=name) for name in "ab"]
    table = Table(pd.DataFrame({"a": rows, "b": rows}))
    result = run(extreme, context(*columns, rows=table, data={"open": is_open, "show_rows": True}))
    assert ResponseResult.model_validate_json(result.model_dump_json()) == result
