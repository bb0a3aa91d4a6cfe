import numpy as np
import pytest
from scipy.spatial.distance import jensenshannon

from data.make_hotel import hotel
from dpreport.config import load_config
from dpreport.config.studies import CountsSettings
from dpreport.errors import InputError
from dpreport.privacy.additive import ADDITIVE
from dpreport.schema.profile import spread_of
from dpreport.studies import counts
from dpreport.studies.counts import count_errors
from tests.support import ROOT, category, context

RNG = np.random.default_rng(0)
TABLES = {
    "few": np.array([4000, 900, 60, 7, 1, 0]),
    "long tail": np.ceil(3000 / np.arange(1, 1501)).astype(int),
    "one giant": np.append(RNG.integers(0, 40, 1200), 200_000),
}


def plain_runs(table, name, scale, trials=400):
    """One run at a time, straight from the definitions."""
    rng = np.random.default_rng(1)
    runs = []
    for _ in range(trials):
        if name == "geometric":
            up, down = rng.geometric(1 - np.exp(-1 / scale), (2, len(table)))
            noise = up - down
        else:
            noise = (rng.laplace if name == "laplace" else rng.normal)(0, scale, len(table))
        noisy = np.maximum(table + noise, 0)
        held = table > 0
        misplaced = np.abs(table / table.sum() - noisy / noisy.sum()).sum() / 2
        mape = 100 * np.mean(np.abs(noisy - table)[held] / table[held])
        runs.append([misplaced, mape, jensenshannon(table, noisy)])
    return dict(zip(["misplaced", "mape", "js_distance"], np.array(runs).T, strict=True))


@pytest.mark.parametrize("name", ADDITIVE)
@pytest.mark.parametrize("shape", TABLES)
@pytest.mark.slow
def test_the_fast_path_agrees_with_plain_runs(name, shape):
    """400 plain runs. Means within 2% or 4.5 standard errors: false alarms under 1e-3 in all."""
    table, scales = TABLES[shape], np.geomspace(0.01, 500, 100)
    fast = count_errors(table, ADDITIVE[name], scales, 400, np.random.default_rng(2))
    for point in (37, 52, 88):
        for metric, runs in plain_runs(table, name, scales[point]).items():
            mean, low, high = fast[metric][:, point]
            assert mean == pytest.approx(runs.mean(), rel=0.02, abs=4.5 * runs.std() / 20)
            assert (runs < low - 1e-12).mean() < 0.12
            assert (runs > high * 1.001).mean() < 0.12
            assert high - low < 1.5 * np.ptp(np.quantile(runs, [0.05, 0.95]))


def test_mape_has_its_closed_form():
    table = TABLES["long tail"]
    fast = count_errors(table, ADDITIVE["laplace"], np.array([3.0]), 200, RNG)["mape"][0, 0]
    assert fast == pytest.approx(100 * np.mean(3 * (1 - np.exp(-table / 3) / 2) / table), rel=0.003)


def test_the_guarantee_follows_the_true_sensitivity():
    settings = CountsSettings(mechanisms=["laplace"], epsilon=[1, 2], sensitivity=[0.1, 3])
    person = {"person": "id", "max_rows_per_person": 3}
    table = counts.run(settings, context(category([50, 70]), data=person)).table()
    assert table[["epsilon", "sensitivity", "guaranteed_epsilon"]].to_numpy().tolist() == [
        [1, 0.1, 30],
        [2, 0.1, 60],
        [1, 3, 1],
        [2, 3, 2],
    ]


def test_gaussian_noise_at_the_true_sensitivity_guarantees_its_knob():
    settings = CountsSettings(mechanisms=["gaussian"], epsilon=[0.001, 0.5, 12])
    sweep = counts.run(settings, context(category([50, 70]))).sweeps[0]
    assert sweep.guaranteed_epsilon == sweep.epsilon


def test_adding_an_attribute_or_a_mechanism_changes_no_other_result():
    first, second = category([50, 70]), category([9, 8, 7], name="other")
    alone = counts.run(CountsSettings(), context(first))
    both = counts.run(CountsSettings(mechanisms=["laplace", "geometric"]), context(second, first))
    assert alone.sweeps[0] == both.sweeps[-1]


def test_an_unknown_mechanism_gets_a_suggestion():
    with pytest.raises(InputError, match=r'trial\.mechanisms.*Did you mean "laplace"'):
        counts.run(CountsSettings(mechanisms=["laplce"]), context(category([1, 2])))


@pytest.mark.slow
def test_the_hotel_table_has_the_papers_statistics():
    paper = [(16, 2.77), (155, 4.32), (3905, 6.42), (17610, 8.93), (10000, 9.18), (39359, 10.48)]
    table = hotel()
    columns = [category(table[name].value_counts(), name) for name in table]
    for column, (distinct, entropy) in zip(columns, paper, strict=True):
        spread = spread_of(column.counts)
        assert spread.distinct == pytest.approx(distinct, rel=0.02)
        assert spread.entropy == pytest.approx(entropy, abs=0.05)

    settings = load_config(ROOT / "data" / "hotel.toml").experiments["grid"]
    grid = counts.run(settings, context(*columns)).table()
    assert len(grid) == 6 * 6120
    at_scale_one = grid.query("epsilon == 1.1 and sensitivity == 1.1")["mape"]
    exact = [100 * np.mean((1 - np.exp(-x.counts) / 2) / x.counts) for x in columns]
    assert list(at_scale_one) == pytest.approx(exact, rel=0.01)
