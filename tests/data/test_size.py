"""The paths that long tables take, tried on short ones by lowering the thresholds."""

from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

from dpreport import limits
from dpreport.data.checks import people as people_checks
from dpreport.data.engines import embedded
from dpreport.data.profiling import table as profiling
from dpreport.data.profiling.table import ProfiledTable, read_table
from dpreport.data.selection import open_table
from dpreport.data.sql import counting, sampling
from tests.data.tables import cells, configure, everything, people, read, refusal, varied


def test_a_pilot_changes_no_result(monkeypatch):
    frame = people(600).sort_values("age")
    expected = everything(frame)
    monkeypatch.setattr(counting, "PILOT_ROWS", 100)
    assert everything(frame) == expected
    monkeypatch.setattr(limits, "DISTINCT_VALUES", 600)
    assert everything(frame) == expected
    monkeypatch.setattr(counting, "VARIED_CELLS", 600)
    assert everything(frame) == expected


def test_columns_past_the_limit_keep_their_profile_and_their_bins(monkeypatch):
    expected = read(varied())
    monkeypatch.setattr(counting, "PILOT_ROWS", 200)
    monkeypatch.setattr(limits, "DISTINCT_VALUES", 2000)
    # A row that is blank in every column is no row.
    found = read(pd.concat([varied(), varied()[:0].reindex([0, 1])]))
    assert "rounded down" in found.profile.columns[1].notes[-1]
    assert found.profile.warnings == expected.profile.warnings != []
    for ours, exact in zip(found.profile.columns, expected.profile.columns, strict=True):
        assert ours.model_dump(exclude={"notes"}) == exact.model_dump(exclude={"notes"})
    assert list(map(cells, found.attributes)) == list(map(cells, expected.attributes))
    assert "2,000 distinct values" in refusal(varied(), {"ref": {"role": "sensitive"}})


def test_variety_that_the_first_rows_hide_is_still_bounded(monkeypatch):
    monkeypatch.setattr(counting, "PILOT_ROWS", 100)
    monkeypatch.setattr(limits, "DISTINCT_VALUES", 500)
    frame = pd.DataFrame({"x": [0] * 100 + [1000 + i / 1000 for i in range(900)]})
    (found,) = read(frame).attributes
    assert (found.domain.type, found.rows) == ("real", 1000)


def test_more_columns_than_one_query_groups():
    frame = pd.DataFrame({f"q{i}": ["a", "b", f"c{i}"] for i in range(100)})
    found = read(frame, open=True).attributes
    assert [x.domain.labels[-1] for x in found] == [f"c{i}" for i in range(100)]


@pytest.mark.parametrize("fetched", [100_000, 50])
def test_joint_counts_match_pandas(fetched, monkeypatch):
    monkeypatch.setattr(profiling, "FETCHED", fetched)
    frame = people(500).assign(age=lambda x: x["age"] // 20)
    messy = frame.assign(city=frame["city"].mask(frame.index % 9 == 0, frame["city"].str.upper()))
    with read_table(*configure(messy)) as table:
        found = table.joint(["city", "age"], at_most=16 + 4)
    expected = frame.groupby(["city", "age"], dropna=False).size()
    assert found.sampled_from is None
    assert found.counts.tolist() == expected.tolist()
    pd.testing.assert_frame_equal(
        found.values, expected.index.to_frame(index=False), check_dtype=False
    )


@pytest.mark.parametrize("fetched", [100_000, 50])
@pytest.mark.parametrize("copies", [0, 10_000])
def test_a_sample_is_fair_even_to_a_row_with_many_copies(fetched, copies, monkeypatch):
    # 2,000 of 20,000 rows: a share's error is under 0.011, so 0.055 is missed once in a million.
    monkeypatch.setattr(profiling, "FETCHED", fetched)
    frame = pd.DataFrame({"x": np.append(np.zeros(copies), np.arange(copies, 20_000) + 0.5)})
    with read_table(*configure(frame)) as table:
        found = table.joint(["x"], at_most=2000)
        assert table.sample(["x"], 7).equals(table.sample(["x"], 7))
    assert (found.counts.sum(), found.sampled_from) == (2000, 20_000)
    assert found.counts[found.values["x"] < 10_000].sum() / 2000 == pytest.approx(0.5, abs=0.055)


def test_a_long_csv_gives_the_same_sample_from_the_pass_that_counts_it(monkeypatch, tmp_path):
    monkeypatch.setattr(sampling, "_MOST_ASIDE", 1)
    monkeypatch.setattr(counting, "PILOT_ROWS", 100)
    monkeypatch.setattr(profiling, "FETCHED", 50)
    at = np.arange(20_000)
    words = np.array(["", "a|b", 'say "x", twice', "back\\slash", " é"])
    frame = pd.DataFrame({"x": at % 9_973 + 0.5, "y": words[at % 5], "z": at % 7})
    frame.loc[::100, "y"] = "two\nlines"
    # Some rows have a copy.
    pd.concat([frame, frame[:500]]).to_csv(path := tmp_path / "table.csv", index=False)
    found, passes = [], []
    for sample in (0, 100):
        with open_table(*configure(path, multiline=True)) as table:
            run = Mock(wraps=table.source.run)
            # Storing would go round `run`, and hide its query.
            source = replace(table.source, run=run, store=str)
            ProfiledTable(replace(table, source=source), sample).joint(["x", "y"], at_most=100)
            passes.append(sum("CHR(13)" in x.args[0] for x in run.call_args_list))
            profiled = ProfiledTable(table, sample)
            drawn = profiled.joint(["x", "y", "z"], at_most=100)
            found.append((profiled.marginals.profile, drawn.values.to_csv(), list(drawn.counts)))
    assert passes == [0, 2]
    assert found[0] == found[1]


def test_a_long_column_of_ids_is_counted_once(monkeypatch):
    monkeypatch.setattr(counting, "PILOT_ROWS", 100)
    monkeypatch.setattr(limits, "DISTINCT_VALUES", 500)
    ids = [f"P{i}" for i in range(1000)]
    counted = Mock(wraps=people_checks.frequencies)
    monkeypatch.setattr(people_checks, "frequencies", counted)
    assert not read(pd.DataFrame({"patient_id": ids, "x": 1})).profile.warnings
    assert counted.call_args.args[1] == []
    [warning] = read(pd.DataFrame({"patient_id": [*ids, " p7"], "x": 1})).profile.warnings
    assert (warning.code, warning.facts["times"]) == ("reading.person-unnamed", 2)
    assert counted.call_args.args[1] == []


@pytest.mark.parametrize("limit", [500, 5_000], ids=["long", "short"])
@pytest.mark.parametrize("last", ["NA", " Unknown", "\\N", "", "P999"])
def test_a_mark_for_no_id_gives_its_row_no_person_of_its_own(last, limit, monkeypatch):
    monkeypatch.setattr(counting, "PILOT_ROWS", 100)
    monkeypatch.setattr(limits, "DISTINCT_VALUES", limit)
    frame = pd.DataFrame({"patient_id": [*(f"P{i}" for i in range(999)), last]})
    # Only this says whose the last row is.
    frame["email"] = [f"a{i % 999}@example.org" for i in range(1000)]
    named = [x.facts["name"] for x in read(frame).profile.warnings]
    assert named == ([] if last == "P999" else ["email"])


def test_an_ignored_column_may_have_any_number_of_spellings(monkeypatch):
    monkeypatch.setattr(counting, "PILOT_ROWS", 100)
    monkeypatch.setattr(limits, "DISTINCT_VALUES", 300)
    padded = [f"w{i}{' ' * j}" for j in range(4) for i in range(200)]
    frame = pd.DataFrame({"word": padded, "x": np.arange(800) % 80})
    found = read(frame, {"word": {"role": "ignore"}})
    assert [x.spread.distinct for x in found.profile.columns] == [200, 80]
    assert found.attributes[0].values.counts.tolist() == [10] * 80


def test_spellings_past_the_limit_are_refused(monkeypatch):
    monkeypatch.setattr(counting, "PILOT_ROWS", 100)
    monkeypatch.setattr(limits, "DISTINCT_VALUES", 300)
    padded = [f"w{i}{' ' * j}" for j in range(4) for i in range(200)]
    assert '"word" is over the limit' in refusal(pd.DataFrame({"word": padded}))


@pytest.mark.slow
@pytest.mark.parametrize(("columns", "passes"), [(3, 1), (41, 2)])
def test_studies_of_a_narrow_table_share_one_sampling_pass(columns, passes, monkeypatch):
    monkeypatch.setattr(profiling, "FETCHED", 50)
    hashed, runner = [], embedded.runner

    def watched(*arguments):
        def run(sql):
            hashed.append("WHERE MD5" in sql)
            return runner(*arguments)(sql)

        return run

    monkeypatch.setattr(embedded, "runner", watched)
    frame = pd.DataFrame({f"x{i}": np.arange(12_000) + i + 0.5 for i in range(columns)})
    with read_table(*configure(frame)) as table:
        first, second = (table.joint(["x0", x], at_most=100).values for x in ("x1", "x2"))
    assert sum(hashed) == passes
    assert len(first) == 100
    assert (first["x1"] + 1).tolist() == second["x2"].tolist()


def test_another_tools_table_comes_as_trimmed_text(save):
    path = save("AGE;city\n[20, 30[; *\n[20, 30[;*\n007;\n", "protected.csv")
    with read_table(*configure(people())) as table:
        found = table.protected(path, ["age", "city"], at_most=10)
    assert found.values.fillna("").to_numpy().tolist() == [["7.0", ""], ["[20, 30[", "*"]]
    assert found.counts.tolist() == [1, 2]
