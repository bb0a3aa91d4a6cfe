"""The fast paths against a plain simulation that perturbs every row.

With 400 slow runs and 2,000 quick ones, means must agree within five standard errors: under 1e-3
false alarms over all the figures here, for a fresh seed. Spreads must agree within a quarter.
"""

import numpy as np
import pytest
from scipy import stats

from dpreport.metrics.columns import HISTOGRAM_METRICS, commonest_kept, misplaced, project, t_test
from dpreport.privacy.noise import SimulatedNoise
from dpreport.privacy.randomized_response import ON_ROWS, RESPONSE
from dpreport.studies.response.runs import ResponseColumn, simulate
from tests.support import category, numeric

SLOW, QUICK = 400, 2_000
QUARTILES = [0, 0.25, 0.5, 0.75, 1]


def columns():
    rng = np.random.default_rng(1)
    skewed = rng.lognormal(3, 0.8, 700).round(2)
    skewed[:150], skewed[150:220] = 0, np.nan
    ages = rng.binomial(90, 0.4, 500).astype(float)
    return {
        "labels": (category([300, 120, 40, 30, 8, 2, 0]), None),
        "skewed with blanks": (numeric(skewed, (0, 400), "real"), skewed),
        "whole numbers": (numeric(ages, (0, 100)), ages),
    }


def one_run(attribute, numbers, mechanism, epsilon, noise):
    domain, true = attribute.domain, attribute.counts.astype(float)
    cells = np.repeat(np.arange(domain.size), attribute.counts)
    if numbers is not None:
        cells = domain.cells(numbers)
    exact = numbers is not None and getattr(mechanism, "exact", False)
    if exact:
        after = numbers[mechanism.perturb(np.arange(len(cells)), len(cells), epsilon, noise)]
        reports = domain.cells(after)
        same = (after == numbers) | (np.isnan(after) & np.isnan(numbers))
    else:
        reports = mechanism.perturb(cells, domain.size, epsilon, noise)
    if mechanism.gives_rows:
        reported = np.bincount(reports, minlength=domain.size).astype(float)
    else:
        reported = reports.sum(axis=0)
    corrected = project(mechanism.estimate(reported, len(cells), epsilon), len(cells))
    found = {name: metric(true, corrected) for name, metric in HISTOGRAM_METRICS.items()}
    found["commonest_kept"] = commonest_kept(true, corrected)
    if mechanism.gives_rows:
        found["unchanged"] = np.mean(same if exact else reports == cells)
        found["uncorrected_misplaced"] = misplaced(true, reported)
    if numbers is None:
        return found

    weights = corrected[: domain.regular]
    mean = np.average(domain.midpoints, weights=weights)
    variance = np.average((domain.midpoints - mean) ** 2, weights=weights)
    if mechanism.gives_rows:
        if exact:
            mean, variance = np.nanmean(after), np.nanvar(after)
        else:
            after = np.append(domain.midpoints, np.nan)[reports]
        found["euclidean"] = np.sqrt(np.nansum((numbers - after) ** 2))
        found["uncorrected_mean_difference"] = abs(np.nanmean(after) - np.nanmean(numbers))
        found["uncorrected_variance_difference"] = abs(np.nanvar(after) - np.nanvar(numbers))
        found["quartiles"] = np.quantile(after[~np.isnan(after)], QUARTILES, method="inverted_cdf")
    found["mean_difference"] = abs(mean - np.nanmean(numbers))
    found["variance_difference"] = abs(variance - np.nanvar(numbers))
    return found


def agree(quick, slow):
    error = np.sqrt(quick.var(axis=0) / len(quick) + slow.var(axis=0) / len(slow))
    return (abs(quick.mean(axis=0) - slow.mean(axis=0)) <= 5 * error + 1e-9).all()


@pytest.mark.parametrize("mechanism", RESPONSE.values(), ids=RESPONSE)
@pytest.mark.parametrize("name", columns())
@pytest.mark.slow
def test_every_metric_agrees_with_perturbing_each_row(name, mechanism):
    attribute, numbers = columns()[name]
    rng = np.random.default_rng(2)
    plain = [one_run(attribute, numbers, mechanism, 1.5, SimulatedNoise(rng)) for _ in range(SLOW)]
    slow = {key: np.array([x[key] for x in plain]) for key in plain[0]}
    runs = simulate(ResponseColumn(attribute), mechanism, 1.5, QUICK, rng)

    if (quartiles := slow.pop("quartiles", None)) is not None:
        # Inside a group of values a quartile is interpolated, so it gets a hundredth more room.
        allowed = 5 * quartiles.std(axis=0) / np.sqrt(SLOW) + np.nanstd(numbers) / 100
        assert (abs(runs.quartiles().mean(axis=0) - quartiles.mean(axis=0)) <= allowed).all()
    assert set(runs.metrics) == set(slow)
    for metric, expected in slow.items():
        found = runs.metrics[metric]()
        assert agree(found, expected), metric
        if metric != "commonest_kept":
            assert found.std() == pytest.approx(expected.std(), rel=0.25), metric

    wrong = simulate(ResponseColumn(attribute), mechanism, 1.5 * 1.3, QUICK, rng)
    assert not all(agree(wrong.metrics[metric](), x) for metric, x in slow.items())


def test_two_coin_meets_its_closed_forms():
    numbers = np.random.default_rng(3).poisson(900, 50_000).astype(float)
    attribute = numeric(numbers, (0, 2000))
    runs = simulate(
        ResponseColumn(attribute), ON_ROWS["two-coin"], 1, 200, np.random.default_rng(4)
    )
    keep = (np.e / (np.e + 1)) ** 2
    alike = np.square(attribute.values.counts / len(numbers)).sum()
    assert runs.unchanged().mean() == pytest.approx(keep + (1 - keep) * alike, abs=1e-3)
    distance = np.sqrt(2 * len(numbers) * (1 - keep) * numbers.var())
    assert runs.euclidean().mean() == pytest.approx(distance, rel=2e-3)


def test_with_no_noise_the_quartiles_are_the_columns_own():
    numbers = np.random.default_rng(5).normal(size=9_001)
    column = ResponseColumn(numeric(numbers, (-9, 9), "real"))
    runs = simulate(column, ON_ROWS["two-coin"], 100, 2, np.random.default_rng(6))
    assert runs.quartiles()[0] == pytest.approx(np.quantile(numbers, QUARTILES))
    assert runs.euclidean()[0] == 0


def test_the_work_does_not_grow_with_the_distinct_values():
    numbers = np.random.default_rng(7).lognormal(size=200_000)
    groups = ResponseColumn(numeric(numbers, (0, 200), "real")).by_value
    assert len(groups.counts) < 200
    found = groups.moments(groups.counts.astype(float))
    assert (found.rows, found.mean, found.variance) == pytest.approx(
        (len(numbers), numbers.mean(), numbers.var())
    )


@pytest.mark.parametrize(
    ("true", "noisy", "kept"),
    [
        ([9, 8, 7, 6, 5, 1, 0], [5, 6, 7, 8, 9, 1, 0], 5),
        ([9, 8, 7, 6, 5, 1, 0], [9, 8, 7, 1, 2, 6, 5], 3),
        ([9, 5, 5, 5, 5, 5, 5], [9, 0, 0, 5, 5, 5, 5], 5),
        ([9, 5, 5, 5, 5, 5, 5], [0, 0, 5, 5, 5, 5, 5], 4),
        ([9, 8, 7], [24, 0, 0], 1),
    ],
)
def test_commonest_kept(true, noisy, kept):
    assert commonest_kept(np.array(true, float), np.array(noisy, float)) == kept


def test_the_t_test_is_students():
    a, b = np.random.default_rng(8).normal(size=(2, 5, 8))
    assert t_test(a, b) == pytest.approx(stats.ttest_ind(a, b, axis=-1).pvalue)
    assert t_test(np.ones(3), np.ones(3)) == 1
