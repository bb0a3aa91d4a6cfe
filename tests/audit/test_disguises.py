"""Small leaks, disguised ones and misleading verdicts, each on a made-up table and on Adult."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.audit.rates import three_rarest, typical
from benchmarks.audit.tables import flagged, split
from dpreport.site.audit import audit_table, headline, summary, usefulness_of
from dpreport.spreadsheet import to_csv
from tests.audit.people import audit, fates, finding, mixed, words

pytestmark = pytest.mark.slow


def patients(rows):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "age": rng.integers(18, 90, rows),
            "sex": rng.choice(["Male", "Female"], rows),
            "race": rng.choice(["White", "Black", "Asian"], rows, p=[0.85, 0.1, 0.05]),
            "ward": rng.choice(list("ABCDEFGH"), rows),
            "days": rng.geometric(0.2, rows),
            "tests": rng.poisson(20, rows),
            "cost": rng.lognormal(7, 1, rows).round(2),
            "diagnosis": rng.choice(["Flu", "Gout", "HIV", "Asthma"], rows, p=[0.5, 0.2, 0.1, 0.2]),
        }
    )


@dataclass
class Case:
    """A table, with its column of amounts and its sensitive one. It also has age, sex and race."""

    table: pd.DataFrame
    amount: str
    secret: str

    def __post_init__(self):
        self.original, self.holdout, self.rest = split(self.table, np.random.default_rng(0))
        self.fresh = self.rest[:4000]
        # For the leaks whose size does not matter.
        self.small, self.other = self.original[:1000], self.fresh[:1000]


@pytest.fixture(scope="module", params=["patients", "adult"])
def case(request):
    if request.param == "patients":
        return Case(patients(20_000), "cost", "diagnosis")
    adult = pd.read_csv(Path(__file__).parents[2] / "data" / "adult.csv.gz")
    return Case(adult.rename(columns={"gender": "sex"}), "capital-gain", "occupation")


def share(found):
    return found.leaks.overall("copies").value


def test_five_unusual_people_are_a_leak_and_are_the_rows_shown(case, tmp_path):
    original = case.original.astype({case.amount: float})
    original.loc[:4, "age"] = [99, 100, 101, 103, 104]
    original.loc[:4, case.amount] = 912_345.67 - 50_000 * np.arange(5)
    shared = mixed(original, case.fresh, 5 / 4000)[::-1]
    found = audit(original, shared, case.holdout, show_rows=True, out=tmp_path)
    assert headline(found).sentence.startswith("Do not share this file: it copies at least 5 real")
    assert sorted(int(x.original["age"]) for x in found.examples) == [99, 100, 101, 103, 104]
    assert "too unusual to be matched by luck" in words(tmp_path / "index.html")


def test_rare_rows_are_found_with_a_cell_changed(case):
    shared = three_rarest(case.original, case.rest).reset_index(drop=True)
    shared.loc[:2, "sex"] = shared["sex"][:3].map({"Male": "Female", "Female": "Male"})
    assert flagged(case.original, shared, case.holdout, [0], 0) == [True]


def test_three_of_the_rarest_rows_are_flagged_and_clean_files_are_not(case):
    """Six splits. At the benchmark's limits, 95% and 2%, this fails with a chance of about 0.05."""
    counts = np.zeros(3, int)
    for seed in range(6):
        original, holdout, rest = split(case.table, np.random.default_rng(seed))
        files = three_rarest(original, rest), rest[:4000], typical(original, rest)
        sizes = [0], [200 * (seed % 2)], [0]
        counts += [
            flagged(original, x, holdout, y, seed)[0] for x, y in zip(files, sizes, strict=True)
        ]
    assert counts[0] >= 5
    assert counts[1] + counts[2] <= 1


def test_five_real_addresses_are_a_leak(case):
    original = case.small.assign(email=[f"person{x}@example.org" for x in range(1000)])
    made = [f"person{x + 5000 * (x % 200 > 0)}@example.org" for x in range(1000)]
    found = audit(original, case.other.assign(email=made), show_rows=True)
    assert headline(found).sentence.endswith("identifies real people by email.")
    assert [x.shared["email"] for x in found.examples] == made[::200]
    masked = [x if x in made[::200] else "nobody@example.org" for x in made]
    assert finding(audit(original, case.other.assign(email=masked)), "identifier").verdict == "leak"


def test_made_up_numbers_that_are_real_by_luck_are_no_leak(case):
    ours, theirs = (np.random.default_rng(x).permutation(20_000)[:1000] for x in (1, 2))
    found = audit(case.small.assign(patient_id=ours), case.other.assign(patient_id=theirs))
    assert finding(found, "identifier").success > 0.03
    assert found.verdict == "no-evidence"


def test_a_file_of_ten_real_rows_is_a_leak(case):
    assert flagged(case.original, case.original[:10], case.holdout, [0, 1000], 0) == [True, True]


def test_a_holdout_hides_nothing_that_is_plain_without_it(case):
    shared = mixed(case.original, case.fresh, 100 / 4000)
    alone, helped = (audit(case.original, shared, x) for x in (None, case.holdout[:200]))
    assert alone.verdict == "leak"
    assert finding(alone, "exact") == finding(helped, "exact")
    assert share(helped) == pytest.approx(0.025, abs=0.01)


@pytest.mark.parametrize(("copied", "shuffled"), [(1, ["age"]), (0.5, ["age", "sex", "race"])])
def test_shuffled_columns_do_not_change_the_share(case, copied, shuffled):
    rng, shared = np.random.default_rng(0), mixed(case.small, case.other, copied)
    found = audit(case.small, shared.assign(**{x: rng.permutation(shared[x]) for x in shuffled}))
    assert share(found) == pytest.approx(copied, abs=0.04)
    assert "rows are real people’s, apart from age" in headline(found).sentence


def test_a_different_cell_changed_in_each_row_hides_nothing(case):
    changed = np.random.default_rng(0).integers(case.small.shape[1], size=(1000, 1))
    shared = case.small.mask(changed == np.arange(case.small.shape[1]), case.other)
    assert share(audit(case.small, shared)) == 1


def test_new_labels_names_and_units_are_seen_through(case):
    rng = np.random.default_rng(0)
    flags = {f"has {x}": rng.random(1000) < 0.4 for x in range(16)}
    original = case.small.assign(**flags)
    shared = original.astype(dict.fromkeys(flags, int)).replace({"White": "Caucasian"})
    shared[case.amount] = (shared[case.amount] * 100).round()
    names = {x: f"v{at}" for at, x in enumerate(["age", "sex", case.secret, "has 1", "has 2"])}
    found = audit(original, shared.rename(columns=names).sample(frac=1, random_state=0))
    assert headline(found).sentence == "Do not share this file: all of its rows are real people’s."
    assert {x.name: x.title for x in found.columns if x.title} == names
    assert (finding(found, "exact").success, found.usefulness.shared.pairs) == (1, 0)


def test_a_clean_file_under_new_names_and_labels_is_examined_and_passes(case):
    shared = case.other.replace({"White": "Caucasian"}).rename(columns={"age": "a", "sex": "b"})
    found = audit(case.small, shared)
    assert (found.verdict, found.unexamined) == ("no-evidence", [])
    assert usefulness_of(found).label == "High"


def test_real_patient_numbers_are_told_from_row_numbers(case):
    original = case.small.assign(patient_id=range(1, 1001))
    real = audit(original, original[["patient_id", case.secret]].sample(frac=1, random_state=0))
    assert (finding(real, "identifier").value, fates(real)["patient_id"]) == (1, "identifier")
    assert headline(real).sentence.endswith("identifies real people by patient_id.")
    # Both are sorted alike, so rows with the same number mostly agree.
    ours, theirs = (
        x.sort_values("age").assign(patient_id=range(1, 1001)) for x in (case.small, case.other)
    )
    made = audit(ours, theirs)
    assert (made.verdict, fates(made)["patient_id"]) == ("no-evidence", "renumbered")


def test_our_own_csv_scores_as_its_rows_do(case, tmp_path):
    signs = {"Male": "+ve", "Female": "-ve"}
    original, shared = (
        x.replace(signs).rename(columns={"age": "=age"}) for x in (case.small, case.other)
    )
    (tmp_path / "ours.csv").write_bytes(to_csv(shared))
    written, plain = (audit(original, x) for x in (tmp_path / "ours.csv", shared))
    assert (written.usefulness.shared, written.columns) == (plain.usefulness.shared, plain.columns)


def test_a_file_that_went_largely_unexamined_is_incomplete(case, tmp_path):
    hashed = {x: [f"#{x}{at}" for at in range(1000)] for x in case.other.columns[::2]}
    found = audit(case.small, case.other.assign(**hashed), case.holdout[:200], out=tmp_path)
    assert (found.verdict, usefulness_of(found).label) == ("incomplete", "Not measured")
    assert summary(found)[0].startswith("Hold this file back: 50% of it could not be examined")
    assert summary(found)[0] in words(tmp_path / "index.html")
    assert "no-evidence" not in set(audit_table(found).query("columns == ''")["verdict"])


def test_five_blank_columns_of_eight_are_not_useful(case):
    original, shared = case.small.iloc[:, :8], case.other.iloc[:, :8]
    found = audit(original, shared.assign(**dict.fromkeys(shared.columns[3:])))
    assert (found.verdict, usefulness_of(found).label) == ("incomplete", "Low")


def in_groups(table, k, secret):
    """Within each sex, runs of k rows or more by age, whose ranges touch and overlap."""
    table = table.sort_values(["sex", "age"], kind="stable")
    place, size = table.groupby("sex").cumcount(), table.groupby("sex")["age"].transform("size")
    ages = table.groupby([table["sex"], np.minimum(place // k, size // k - 1)])["age"]
    ranges = ages.transform("min").astype(str) + "-" + ages.transform("max").astype(str)
    return table.assign(age=ranges)[["age", "sex", secret]]


@pytest.mark.parametrize("k", [10, 20])
def test_a_generalised_table_gets_one_answer(case, k, tmp_path):
    original = case.original.copy()
    men = original.index[original["sex"] == "Male"]
    original.loc[men[:64], ["age", case.secret]] = 95, "HIV"
    shared = in_groups(original[original["age"] < 95], k, case.secret)
    shared = pd.concat([shared, original.loc[men[:64], shared.columns].assign(age="95+")])
    groups = shared.groupby(["age", "sex"])[case.secret]
    smallest, alike = groups.size().min(), (groups.transform("nunique") == 1).mean()

    alone, helped = (audit(original, shared, x, out=tmp_path) for x in (None, case.holdout))
    assert (alone.verdict, helped.verdict, headline(alone)) == ("leak", "leak", headline(helped))
    said = f"each row is a real person’s, the smallest group has {smallest} people, and 1 group"
    assert said in headline(alone).sentence
    assert f"All 64 rows with age 95+, sex Male have {case.secret} HIV." in summary(alone)
    assert f"age 95+, sex Male{case.secret}: HIV64" in words(tmp_path / "index.html")
    overall = audit_table(alone).query("columns == ''").set_index("measure")["value"]
    assert overall[["k", "homogeneous"]].tolist() == pytest.approx([smallest, alike])


@pytest.mark.parametrize("way", ["decades", "means", "wide"])
def test_groups_are_recognised_however_they_are_written(case, way):
    table = case.original[["age", "sex", case.secret]]
    decades = table["age"].clip(20, 60) // 10 * 10
    ages = {
        "decades": decades,
        "means": table["age"].groupby(decades).transform("mean").round(1),
        "wide": [f"{x - 15}-{x + 25}" for x in decades],
    }[way]
    shared = table.assign(age=ages)
    if way == "wide":
        shared.loc[decades == 60, "age"] = "45+"
    found = audit(case.original, shared).grouping
    assert (found.columns, found.k) == (["age", "sex"], shared.value_counts(["age", "sex"]).min())


def test_other_people_in_groups_are_not_taken_for_the_originals(case):
    found = audit(case.original, in_groups(case.fresh, 20, case.secret)[::-1])
    assert (found.grouping, found.verdict == "leak") == (None, False)


def test_typical_rows_are_not_called_copies_without_a_holdout(case, tmp_path):
    columns = ["age", "sex", "race", case.secret, case.table.columns[3]]
    commonest = case.rest[columns].value_counts().index.to_frame(index=False)[:1000]
    found = audit(case.original[columns], commonest, out=tmp_path)
    assert finding(found, "exact").success > 0.6
    assert found.verdict == "no-evidence"
    assert "were copied" not in words(tmp_path / "index.html")
