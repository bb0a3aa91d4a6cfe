"""The fast attacks against plain ones, and the statistics against enumeration."""

from itertools import product

import numpy as np
import pytest
from scipy.stats import binom

from dpreport.auditing.attacks import fitting, halves, linkage_and_inference, measure_leaks
from dpreport.auditing.contest import Contest, Matches, Rate, judge, swapped
from dpreport.auditing.tables import ANY, Nearest, Tables, blocks, place

NUMERIC = np.array([True, True, True, False, False])


def rows(count, rng):
    first = rng.integers(1000, size=count)
    others = [rng.integers(x, size=count) for x in (60, 6, 3)]
    return np.array([first, first + rng.integers(200, size=count), *others], float)


def tables(original, shared, holdout, people=None):
    real = np.hstack([original, holdout])
    people = np.arange(real.shape[1]) if people is None else people
    return Tables(list("abcde"), NUMERIC, real, original.shape[1], shared, people)


def gower(row, table, spans):
    gaps = np.minimum(np.abs(table - row[:, None]) / spans[:, None], 1)
    gaps = np.where(NUMERIC[:, None], gaps, table != row[:, None])
    return np.where(np.isnan(table) & np.isnan(row)[:, None], 0, np.nan_to_num(gaps, nan=1))


def test_the_nearest_rows_are_those_of_plain_gower_distance():
    rng = np.random.default_rng(0)
    real, queries = rows(5000, rng), rows(140, rng)
    for table in (real, queries):
        table[rng.random(table.shape) < 0.05] = np.nan
    given, nearest = tables(real, queries, real[:, :0]), Nearest(140, 3)
    for block in blocks(place(given, queries), place(given, real)):
        nearest.offer(block, block.over(range(5)))
    spans = np.nanmax(real, axis=1) - np.nanmin(real, axis=1)
    for query, found in zip(queries.T, nearest.index, strict=True):
        distances = gower(query, real, spans).sum(axis=0)
        assert len(set(found)) == 3
        assert distances[found] == pytest.approx(np.sort(distances)[:3], abs=3e-4)


def test_linkage_and_inference_score_as_plain_code_does():
    rng = np.random.default_rng(1)
    original, holdout, fresh = (
        rows(150, rng) + NUMERIC[:, None] * rng.random((5, 150)) for _ in "abc"
    )
    shared = np.hstack([original[:, :70], fresh[:, 70:]])
    given = tables(original, shared, holdout)
    spans, (first, second) = np.ptp(given.real, axis=1), halves(given)
    hits = []
    for row in given.real.T:
        gaps = gower(row, shared, spans)
        guesses = np.array([shared[x, np.delete(gaps, x, 0).sum(0).argmin()] for x in range(5)])
        right = np.abs(guesses - row) <= 0.05 * np.minimum(guesses, spans) * NUMERIC
        hits.append([gaps[first].sum(0).argmin() == gaps[second].sum(0).argmin(), *right])
    found = [(x.real.share, x.chance.share) for x in linkage_and_inference(given, rng, 150)]
    assert np.array(found) == pytest.approx(np.reshape(hits, (2, 150, 6)).mean(1).T, abs=0.007)


def test_descriptions_fit_the_rows_that_plain_comparison_finds():
    rng = np.random.default_rng(2)
    table = rng.integers(200, size=(4, 900)).astype(np.uint8)
    low = rng.integers(200, size=(300, 2))
    descriptions = np.stack(
        [rng.integers(4, size=(300, 2)), low, low + rng.integers(30, size=(300, 2))], 2
    )
    expected = set()
    for at, parts in enumerate(descriptions):
        fits = np.flatnonzero(np.all([(a <= table[x]) & (table[x] <= b) for x, a, b in parts], 0))
        expected |= {(at, x) for x in fits} if len(fits) <= 5 else set()
    assert len(expected) > 100
    assert set(zip(*fitting(descriptions, table, 5), strict=True)) == expected


def swap(members, outsiders, sets, alone):
    """Each set is a try, and lists the people whom it matches. Members are numbered first."""
    people = np.arange(members + outsiders)
    given = Tables(
        [], np.zeros(0, bool), np.zeros((0, len(people))), members, np.zeros((0, 1)), people
    )
    tries = np.repeat(np.arange(len(sets)), [len(x) for x in sets])
    matches = Matches(tries, np.concatenate(sets), np.ones(len(sets), int), people)
    return swapped(given, matches, alone=alone)


def test_with_equal_sizes_the_control_is_the_attack_on_the_holdout():
    sets = [[0], [1, 2], [3, 10], [11], [12, 13], [4, 5, 14], [6]]
    assert [x.share * 7 for x in swap(10, 10, sets, True)[:2]] == pytest.approx([3, 3])
    assert [x.share * 7 for x in swap(10, 10, sets, False)[:2]] == pytest.approx([5, 4])


@pytest.mark.parametrize(("outsiders", "alone"), list(product((100, 400, 900), (True, False))))
@pytest.mark.slow
def test_the_control_is_unbiased_at_any_size_and_its_spread_is_a_bound(outsiders, alone):
    """100 shuffles of who is a member. The mean is held to four standard errors."""
    rng, people = np.random.default_rng(3), 400 + outsiders
    sets = [rng.choice(people // 2, rng.integers(1, 5), replace=False) for _ in range(300)]
    gains = []
    for _ in range(100):
        order = rng.permutation(people)
        real, chance, spread = swap(400, outsiders, [order[x] for x in sets], alone)
        gains.append(real.share - chance.share)
    assert abs(np.mean(gains)) < 0.4 * np.std(gains)
    assert 0.3 * spread < np.std(gains) < 1.15 * spread


@pytest.mark.parametrize(("tries", "control"), [(30, 30), (60, 12)])
def test_intervals_cover_the_true_risk(tries, control):
    """Exactly, by summing over every outcome."""
    counts = list(product(range(tries + 1), range(control + 1)))
    rates = [(Rate(a / tries, tries), Rate(c / control, control)) for a, c in counts]
    _, low, high = np.array([Contest("linkage", "halves", [], 1, *x).risk(0.025) for x in rates]).T
    hits, lucky = np.array(counts).T
    for chance, risk in product((0.02, 0.3, 0.9), (0, 0.2, 0.9)):
        weights = binom.pmf(hits, tries, chance + risk * (1 - chance)) * binom.pmf(
            lucky, control, chance
        )
        assert weights[low > risk].sum() <= 0.025
        assert weights[high < risk].sum() <= 0.025
    assert weights[low > 0].sum() > 0


def test_the_verdict_allows_for_the_number_of_attacks():
    marginal = Contest("inference", "nearest", ["a"], 1000, Rate(0.56, 1000), Rate(0.5, 1000))
    idle = Contest("inference", "nearest", ["b"], 1000, Rate(0.5, 1000), Rate(0.5, 1000))
    assert judge([marginal]).verdict == "leak"
    assert judge([marginal, *[idle] * 20]).verdict == "no-evidence"


def test_a_feeble_attacks_narrow_interval_does_not_speak_for_its_measure():
    feeble = Contest("singling_out", "value", ["a"], 5000, Rate(0, 5000), Rate(0, 5000))
    wide = Contest("singling_out", "combination", [], 1000, Rate(0.2, 1000), Rate(0.2, 1000))
    assert judge([feeble, wide]).overall("singling_out").attack == "combination"


def test_an_attack_that_always_works_by_chance_is_not_measured():
    certain = Contest("inference", "nearest", ["a"], 1000, Rate(1, 1000), Rate(1, 1000))
    assert judge([certain]).verdict == "not-measured"


def flagged(runs, share, outsiders):
    count = 0
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        original, shared = rows(300, rng), rows(300, rng)
        shared[:, : round(300 * share)] = original[:, : round(300 * share)]
        count += (
            measure_leaks(tables(original, shared, rows(outsiders, rng)), rng, tries=150).verdict
            == "leak"
        )
    return count


def test_a_fresh_sample_is_seldom_flagged_and_a_tenth_of_copies_always():
    """At a false-alarm rate of 1%, three alarms in 20 runs have a chance of 0.001."""
    assert flagged(20, 0, 300) <= 2
    assert flagged(5, 0.1, 300) == 5


@pytest.mark.slow
@pytest.mark.parametrize("outsiders", [0, 75, 300, 900])
def test_a_fresh_sample_is_flagged_in_at_most_5_of_100_runs(outsiders):
    assert flagged(100, 0, outsiders) <= 5


@pytest.mark.parametrize("outsiders", [0, 400])
def test_one_lucky_row_written_many_times_is_one_piece_of_evidence(outsiders):
    rng = np.random.default_rng(4)
    original, shared = rows(400, rng), rows(400, rng)
    shared[:, :60] = original[:, :1]
    assert (
        measure_leaks(tables(original, shared, rows(outsiders, rng)), rng).verdict == "no-evidence"
    )


@pytest.mark.slow
def test_a_persons_many_rows_are_one_piece_of_evidence():
    """Taken as 1,500 people a side, these 50 would be flagged in most runs."""
    alarms = {"people": 0, "rows": 0}
    for seed in range(4):
        rng = np.random.default_rng(seed)
        original, holdout = (rows(50, rng).repeat(30, axis=1) for _ in "ab")
        shared = rows(300, rng)
        for unit, people in (("people", np.arange(100).repeat(30)), ("rows", None)):
            found = measure_leaks(tables(original, shared, holdout, people), rng)
            alarms[unit] += found.verdict == "leak"
    assert alarms["people"] == 0 < alarms["rows"]


@pytest.mark.parametrize("outsiders", [0, 400])
@pytest.mark.slow
def test_suppressed_cells_neither_hide_copies_nor_make_them(outsiders):
    rng = np.random.default_rng(5)
    original, fresh, holdout = rows(400, rng), rows(400, rng), rows(outsiders, rng)
    hidden = np.arange(5)[:, None] == rng.integers(5, size=400)
    for shared, verdict in ((original, "leak"), (fresh, "no-evidence")):
        found = measure_leaks(tables(original, np.where(hidden, ANY, shared), holdout), rng)
        assert found.overall("copies").verdict == verdict
