"""One contract over every response mechanism.

The statistical checks are seeded. Each has a false-alarm rate under 1e-4 for a fresh seed.
"""

import itertools
import math

import numpy as np
import pytest
from scipy import stats

from dpreport.privacy.noise import SimulatedNoise
from dpreport.privacy.randomized_response import ON_ROWS, RESPONSE

TWO_STAGES = RESPONSE["rappor"].with_second_stage(p=0.5, q=0.75)
COUNTS = np.array([500, 300, 200, 0])
ALARM = 1e-5

every = pytest.mark.parametrize(
    "mechanism", [*RESPONSE.values(), TWO_STAGES], ids=[*RESPONSE, "rappor-two-stages"]
)


def noise(seed=0):
    return SimulatedNoise(np.random.default_rng(seed))


def law(mechanism, counts, cell, epsilon):
    """The chance of each possible report from a row in `cell`."""
    own, other = mechanism.rates(counts, epsilon)
    named = np.where(np.arange(len(counts)) == cell, own, other)
    if mechanism.gives_rows:
        return named
    reports = np.array(list(itertools.product([0, 1], repeat=len(counts))))
    return np.where(reports, named, 1 - named).prod(axis=1)


def tally(mechanism, reports, cells):
    return np.bincount(reports, minlength=cells) if mechanism.gives_rows else reports.sum(axis=0)


@every
@pytest.mark.parametrize("epsilon", [0.01, 0.5, 2, 9])
def test_the_guarantee_is_the_worst_ratio_in_the_table_of_probabilities(mechanism, epsilon):
    # One more person joins the table with each value in turn, even the one nobody else holds.
    joined = COUNTS + np.eye(len(COUNTS), dtype=int)
    table = np.array([law(mechanism, x, cell, epsilon) for cell, x in enumerate(joined)])
    assert table.sum(axis=1) == pytest.approx(1)
    guarantee = mechanism.guarantee(epsilon=epsilon)
    if table.min() == 0:
        assert guarantee is None
    else:
        assert guarantee == pytest.approx(np.log(table.max(axis=0) / table.min(axis=0)).max())


@every
def test_perturb_follows_the_table_and_not_one_30_percent_off(mechanism):
    counts = COUNTS * 400
    values = np.repeat(np.arange(4), counts)
    reports = mechanism.perturb(values, 4, 1.5, noise())[values == 1]
    if not mechanism.gives_rows:
        reports = reports @ 2 ** np.arange(3, -1, -1)

    def p_value(epsilon):
        chances = law(mechanism, counts, 1, epsilon)
        seen = np.bincount(reports, minlength=len(chances))
        return stats.chisquare(seen[chances > 0], chances[chances > 0] * len(reports)).pvalue

    assert p_value(1.5) > ALARM > p_value(1.5 * 1.3)


@every
@pytest.mark.parametrize("path", ["counts", "rows"])
def test_the_estimator_is_unbiased_with_its_closed_form_variance(mechanism, path):
    trials, source = (20_000 if path == "counts" else 1_500), noise()
    if path == "counts":
        reported = mechanism.reported(COUNTS, 1, trials, source.rng)
    else:
        values = np.repeat(np.arange(4), COUNTS)
        runs = (mechanism.perturb(values, 4, 1, source) for _ in range(trials))
        reported = np.array([tally(mechanism, x, 4) for x in runs])
    estimates = mechanism.estimate(reported, COUNTS.sum(), 1)
    variance = mechanism.variance(COUNTS, 1)
    # Five standard errors, of a mean and of a variance.
    assert (abs(estimates.mean(axis=0) - COUNTS) <= 5 * np.sqrt(variance / trials)).all()
    assert estimates.var(axis=0) == pytest.approx(variance, rel=5 * math.sqrt(2 / trials))


@every
@pytest.mark.parametrize("epsilon", [1e-6, 1e4])
def test_the_ends_of_the_range_stay_finite(mechanism, epsilon):
    reported = mechanism.reported(COUNTS, epsilon, 3, noise().rng)
    assert np.isfinite(mechanism.estimate(reported, 1000, epsilon)).all()
    assert np.isfinite(mechanism.variance(COUNTS, epsilon)).all()
    assert (mechanism.guarantee(epsilon=epsilon) or 0) <= epsilon


@every
def test_noise_stays_possible_where_its_chance_underflows(mechanism):
    class Recording(SimulatedNoise):
        def bernoulli(self, probability, size):
            asked.append(probability)
            return super().bernoulli(probability, size)

    asked = []
    mechanism.perturb(np.arange(4), 4, 1e4, Recording(np.random.default_rng(0)))
    assert min(asked) > 0


@every
def test_no_rows_give_no_reports(mechanism):
    assert len(mechanism.perturb(np.array([], dtype=int), 4, 1, noise())) == 0


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        # The variance for each row, in a cell that nobody holds, at ε = 1.
        ("k-ary", (4 - 2 + math.e) / (math.e - 1) ** 2),
        ("unary", 4 * math.e / (math.e - 1) ** 2),
        ("rappor", math.exp(0.5) / (math.exp(0.5) - 1) ** 2),
    ],
)
def test_variances_are_the_textbook_ones(name, expected):
    assert RESPONSE[name].variance(COUNTS, 1)[3] == pytest.approx(1000 * expected)


@pytest.mark.parametrize(("cells", "kept"), [(2, 0.75), (4, 0.5)])
def test_k_ary_at_ln_3(cells, kept):
    reports = RESPONSE["k-ary"].perturb(np.zeros(100_000, int), cells, math.log(3), noise())
    assert (reports == 0).mean() == pytest.approx(kept, abs=0.008)
    assert RESPONSE["k-ary"].correction(cells, math.log(3)).own == pytest.approx(kept)


def test_the_two_coins_keep_what_their_formulas_say():
    p = math.e / (math.e + 1)
    assert 1 - ON_ROWS["two-coin"].chance(9, 1) == pytest.approx(p**2)
    assert 1 - ON_ROWS["two-coin-text"].chance(9, 1) == pytest.approx(p + (1 - p) ** 2)


def test_rappor_costs_what_its_paper_says():
    # The paper's f = 0.5, p = 0.5 and q = 0.75 with two hashes, which cost twice what one does.
    epsilon = 2 * math.log(3)
    assert RESPONSE["rappor"].flips(epsilon) == pytest.approx((0.25, 0.25))
    assert 2 * RESPONSE["rappor"].guarantee(epsilon=epsilon) == pytest.approx(4.3944, abs=1e-4)
    assert 2 * TWO_STAGES.guarantee(epsilon=epsilon) == pytest.approx(1.0743, abs=1e-4)


def test_the_sentence_holds_the_numbers_of_the_correction():
    sentence = RESPONSE["k-ary"].correction(2, math.log(3)).sentence
    assert "subtract 0.25 × the number of rows, and divide by 0.5." in sentence
