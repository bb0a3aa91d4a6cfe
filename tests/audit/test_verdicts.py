"""Shared tables whose leak is known."""

import numpy as np
import pandas as pd
import pytest

from dpreport import InputError
from dpreport.auditing.contest import MEASURES
from dpreport.site.audit import grade, headline
from tests.audit.people import audit, fates, finding, mixed, people

ORIGINAL, HOLDOUT, FRESH = (people(600, seed) for seed in range(3))


@pytest.mark.parametrize(
    ("share", "holdout"), [(0, 600), (0.1, 600), (0.5, 150), (1, 600), (0.1, 0)]
)
@pytest.mark.slow
def test_the_share_of_copied_rows_is_found(share, holdout):
    shared = mixed(ORIGINAL, FRESH, share).sample(frac=1, random_state=0)
    found = audit(ORIGINAL, shared, HOLDOUT[:holdout] if holdout else None)
    copies = found.leaks.overall("copies")
    assert found.verdict == copies.verdict == ("leak" if share else "no-evidence")
    assert copies.value == pytest.approx(share, abs=0.005)
    assert copies.low <= share <= copies.high
    if share == 1:
        assert {found.leaks.overall(x).verdict for x in MEASURES} == {"leak"}


def test_what_anyone_could_guess_is_no_leak_and_a_fresh_sample_is_its_own_yardstick():
    found = audit(ORIGINAL, FRESH, HOLDOUT)
    guess, scores = finding(found, "nearest", "ill"), found.usefulness
    assert guess.success > 0.5
    assert guess.verdict == "no-evidence"
    assert scores.shared.pairs == pytest.approx(scores.fresh.pairs, rel=0.15)
    assert scores.prediction.target == "ill"
    assert scores.prediction.shared == pytest.approx(scores.prediction.real, abs=0.06)
    assert (grade(scores).label, found.drifted) == ("High", [])


@pytest.mark.slow
def test_distances_are_total_variation_and_lost_relations_show():
    original = pd.DataFrame({"a": ["x", "y"] * 200, "b": ["p", "q"] * 200})
    shared = pd.DataFrame({"a": ["x", "x", "x", "y"] * 50, "b": ["p", "q"] * 100})
    scores = audit(original, shared).usefulness
    # (x, p) 50%, (x, q) 25% and (y, q) 25%, against 50%, 0 and 50%.
    assert (scores.shared.by_column, scores.shared.pairs) == ([0.25, 0], 0.25)
    assert scores.shared.triples is None
    assert (
        grade(audit(original, shared.assign(a=shared["a"][::-1].values, b="q")).usefulness).label
        == "Low"
    )


@pytest.mark.parametrize("holdout", [HOLDOUT, None], ids=["holdout", "none"])
@pytest.mark.slow
def test_a_little_noise_hides_nothing(holdout):
    noise = np.random.default_rng(0).normal(size=(2, 600))
    shared = ORIGINAL.assign(
        age=ORIGINAL["age"] + noise[0] / 2, pay=ORIGINAL["pay"] + 300 * noise[1]
    )
    found = audit(ORIGINAL, shared, holdout)
    assert finding(found, "exact").verdict == "no-evidence"
    assert found.leaks.overall("copies").attack == "near"
    assert found.leaks.overall("copies").low > 0.9


def test_one_column_of_real_values_is_named():
    found = audit(ORIGINAL, FRESH.assign(pay=ORIGINAL["pay"]), HOLDOUT)
    assert [(x.attack, x.columns) for x in found.leaks.findings if x.verdict == "leak"] == [
        ("value", ["pay"])
    ]
    assert headline(found).sentence.endswith("real people’s own values of pay.")


def test_without_a_holdout_only_copies_are_measured():
    found = audit(ORIGINAL, FRESH)
    assert [x for x in MEASURES if found.leaks.overall(x)] == ["copies"]
    assert "singling out, linkage and inference could not be measured" in headline(found).sentence


@pytest.mark.slow
def test_real_identifiers_leak_and_new_ones_disguise_nothing():
    def named(table, start):
        return table.assign(email=[f"{7 * x}@example.org" for x in range(start, start + 600)])

    original = named(ORIGINAL, 0)
    kept = audit(original, named(FRESH, 300))
    assert finding(kept, "identifier").value == 0.5
    assert headline(kept).sentence.endswith("identifies real people by email.")
    assert audit(original, named(ORIGINAL, 1000)).leaks.overall("copies").value == 1


@pytest.mark.slow
def test_rows_numbered_afresh_are_no_leak():
    original, holdout = ORIGINAL.assign(id=range(600)), HOLDOUT.assign(id=range(600, 1200))
    found = audit(original, FRESH.assign(id=range(600)), holdout)
    assert (found.verdict, fates(found)["id"]) == ("no-evidence", "renumbered")


@pytest.mark.slow
def test_rows_past_a_persons_cap_are_searched_too():
    original = ORIGINAL.assign(who=np.arange(600) // 3)
    found = audit(original, ORIGINAL, config={"data": {"person": "who"}})
    assert (found.original.rows, finding(found, "exact").success) == (600, 1)


@pytest.mark.slow
def test_a_holdout_that_overlaps_is_refused():
    with pytest.raises(InputError, match="holdout overlaps the original: 20% of its rows"):
        audit(ORIGINAL, FRESH, mixed(ORIGINAL, HOLDOUT, 0.2))
    few = ORIGINAL[["town", "ill"]]
    with pytest.raises(InputError, match="overlaps"):
        audit(few, FRESH, few[::-1])
    # Among so few kinds of row, every one has a twin by chance.
    assert audit(few, FRESH, HOLDOUT).verdict != "leak"
    original, holdout = ORIGINAL.assign(who=range(600)), HOLDOUT.assign(who=range(590, 1190))
    with pytest.raises(InputError, match="10 of the same people"):
        audit(original, FRESH, holdout, config={"data": {"person": "who"}})


@pytest.mark.parametrize("noise", [0, pytest.param(200, marks=pytest.mark.slow)])
def test_a_holdout_that_the_maker_saw_does_not_cancel_the_leak(noise):
    shared = pd.concat([ORIGINAL, HOLDOUT[:150]])
    shared["pay"] += np.random.default_rng(0).normal(0, noise, 750)
    found = audit(ORIGINAL, shared, HOLDOUT[:150], show_rows=True)
    assert (found.holdout_seen, found.verdict) == (True, "leak")
    assert found.leaks.overall("copies").value > 0.95
    assert (
        [x.shared["town"] for x in found.examples]
        == [x.original["town"] for x in found.examples]
        != []
    )


@pytest.mark.slow
def test_typical_rows_are_no_leak_with_a_holdout_or_without():
    """Each is common in the population, so they match more often than real rows do."""
    rng = np.random.default_rng(0)
    original, holdout, shared = (
        pd.DataFrame(rng.geometric(x, (1500, 5))).add_prefix("q") for x in (0.3, 0.3, 0.55)
    )
    found = audit(original, shared, holdout)
    assert (found.holdout_seen, found.verdict) == (False, "no-evidence")
    assert audit(original, shared).verdict == "no-evidence"


@pytest.mark.slow
def test_a_holdout_from_another_population_draws_a_warning():
    assert audit(ORIGINAL, FRESH, HOLDOUT.assign(age=HOLDOUT["age"] + 15)).drifted == ["age"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["adult.csv", "acs-ma2019.csv.gz"])
def test_the_reference_tables(reference_data, name):
    table = pd.read_csv(reference_data / name, dtype=str).sample(6000, random_state=0)
    original, holdout, fresh = table[:2000], table[2000:4000], table[4000:]
    for share in (0, 0.1, 0.5, 1):
        found = audit(original, mixed(original, fresh, share), holdout)
        assert found.verdict == ("leak" if share else "no-evidence")
        assert found.leaks.overall("copies").value == pytest.approx(share, abs=0.03)


def test_a_generalised_tables_groups_are_counted_in_people():
    """One person's twenty stays make the largest group, behind 500 groups of five people."""
    wards = np.repeat(np.arange(501), [5] * 500 + [20])
    who = np.minimum(np.arange(len(wards)), 2500)
    ill = np.where(who == 2500, "HIV", np.where(who % 2, "flu", "cold"))
    original = pd.DataFrame({"pay": 10 * wards + who % 5, "ill": ill, "who": who})
    shared = pd.DataFrame({"pay": [f"{10 * x}-{10 * x + 9}" for x in wards], "ill": ill})
    config = {"data": {"person": "who"}}
    found = audit(original, shared, config=config).grouping
    assert (found.groups, found.k, found.homogeneous_groups, found.described) == (501, 1, 1, [])
    (group,) = audit(original, shared, config=config, show_rows=True).grouping.described
    assert (group.rows, group.people, group.value) == (20, 1, "HIV")
