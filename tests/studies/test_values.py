import numpy as np
import pytest
from scipy.stats import entropy

from dpreport.config.studies import ValuesSettings
from dpreport.metrics.columns import hybrid_score
from dpreport.privacy.additive import ON_VALUES
from dpreport.studies.values import experiment as values
from dpreport.studies.values import simulator as simulator_module
from dpreport.studies.values.simulator import ValuesSimulator
from tests.support import category, context, numeric

RNG = np.random.default_rng(0)
COLUMNS = {
    "few rows": ("geometric", "integer", RNG.binomial(30, 0.3, 120), (0, 30)),
    "integers": ("geometric", "integer", RNG.binomial(100, 0.2, 1500), (0, 100)),
    "on the edges": ("laplace", "integer", 5 * RNG.integers(2, 12, 1500), (0, 100)),
    "reals": ("laplace", "real", np.minimum(RNG.lognormal(2, 0.8, 3000), 60), (0, 60)),
}


def plain_run(x, name, scale, edges, clamp, rng):
    """Noise on each row, and each metric from its definition."""
    low, high = edges[0], edges[-1]
    y, redraw = x.astype(float), np.ones(len(x), bool)
    while redraw.any():
        if name == "laplace":
            noise = rng.laplace(0, scale, redraw.sum())
        else:
            noise = np.subtract(*rng.geometric(1 - np.exp(-1 / scale), (2, redraw.sum())))
        y[redraw] = np.clip(x[redraw] + noise, low, high) if clamp else x[redraw] + noise
        redraw = (y < low) | (y > high)
    before, after = (np.histogram(v, edges)[0] / len(x) for v in (x, y))
    joint = np.histogram2d(x, y, 10, [[low, high]] * 2)[0]
    hx, hy, hxy = entropy(joint.sum(1)), entropy(joint.sum(0)), entropy(joint.ravel())
    sse = np.square(before - after).sum()
    return {
        "misplaced": np.abs(before - after).sum() / 2,
        "sse": sse,
        "avg_sse": sse / len(before),
        "rss": np.sqrt(sse),
        "privacy_gain": np.abs(x - y).max() / (high - low),
        "nmi": 2 * (hx + hy - hxy) / (hx + hy),
        "conditional_entropy": np.exp(hxy - hy) * (high - low) / 10,
        "variance_ratio": np.var(x - y) / np.var(x),
        "wrong": np.mean(np.digitize(x, edges[1:-1]) != np.digitize(y, edges[1:-1])),
    }


@pytest.mark.parametrize("column", COLUMNS)
@pytest.mark.parametrize(("epsilon", "clamp"), [(2, False), (2, True), (40, False)])
@pytest.mark.slow
def test_the_fast_path_agrees_with_noise_on_each_row(column, epsilon, clamp):
    """300 runs a side. Means within 1% or 4.5 standard errors: false alarms under 1e-3 in all."""
    name, kind, x, bounds = COLUMNS[column]
    attribute = numeric(x, bounds, kind)
    simulator = ValuesSimulator(attribute, ON_VALUES[name], 1, clamp=clamp)
    rng, edges = np.random.default_rng(3), np.array(attribute.domain.edges)
    runs = [plain_run(x, name, np.ptp(bounds) / epsilon, edges, clamp, rng) for _ in range(300)]
    plain = {metric: np.array([run[metric] for run in runs]) for metric in runs[0]}

    assert simulator.wrong_rows(epsilon) == pytest.approx(plain.pop("wrong").mean(), abs=0.01)
    studied, _ = simulator.study(epsilon, 300, rng)
    solved = simulator.errors(epsilon, ["misplaced", "sse"], 300, rng)
    for metric, fast in [*((m, studied[m]) for m in plain), *solved.items()]:
        slow = plain[metric]
        error = slow.std() * np.sqrt(2 / 300)
        assert fast.mean() == pytest.approx(slow.mean(), rel=0.01, abs=4.5 * error), metric
        assert fast.std() == pytest.approx(slow.std(), rel=0.35, abs=0.003 * slow.mean()), metric


@pytest.mark.parametrize(("epsilon", "clamp"), [(0.5, False), (5, True), (100, False)])
def test_a_long_table_gives_what_exact_draws_give(monkeypatch, epsilon, clamp):
    """200 runs a side. Means within 1% or 4.5 standard errors: false alarms under 1e-3 in all."""
    x = np.random.default_rng(1).binomial(100, 0.2, simulator_module._VERY_MANY_ROWS)
    simulator = ValuesSimulator(numeric(x, (0, 100)), ON_VALUES["geometric"], 1, clamp=clamp)
    fast, _ = simulator.study(epsilon, 200, np.random.default_rng(2))
    monkeypatch.setattr(simulator_module, "_VERY_MANY_ROWS", np.inf)
    exact, _ = simulator.study(epsilon, 200, np.random.default_rng(3))
    assert not np.array_equal(fast["nmi"], exact["nmi"])
    for metric in ("misplaced", "sse", "nmi", "conditional_entropy"):
        ours, theirs = fast[metric], exact[metric]
        error = theirs.std() * np.sqrt(2 / 200)
        assert ours.mean() == pytest.approx(theirs.mean(), rel=0.01, abs=4.5 * error), metric
        assert ours.std() == pytest.approx(theirs.std(), rel=0.35), metric


@pytest.mark.parametrize("name", ON_VALUES)
@pytest.mark.parametrize("clamp", [False, True])
def test_no_outcome_is_likelier_than_the_guarantee_allows(name, clamp):
    attribute = numeric(np.arange(11), (0, 10))
    simulator = ValuesSimulator(attribute, ON_VALUES[name], 1, clamp=clamp)
    chances = simulator.noisy(1.5).transitions(np.arange(0.5, 10))
    worst = np.log(chances.max(axis=0) / chances.min(axis=0)).max()
    assert 1.4 < worst <= 1.5 + 1e-9


def test_sensitivity_one_on_age_guarantees_far_less_than_the_knob():
    settings = ValuesSettings(mechanisms=["laplace"], epsilon=[0.1, 1], sensitivity=1)
    sweep = values.run(settings, context(numeric([20, 30, 40], (17, 90)))).sweeps[0]
    assert sweep.guaranteed_epsilon == [7.3, 73]
    assert sweep.metrics["interval_width"].mean == pytest.approx([59.9146, 5.99146])


def test_by_default_the_knob_is_the_guarantee_for_the_whole_person():
    person = {"person": "id", "max_rows_per_person": 2}
    column = numeric([0, 3, 9], (-2, 50))
    sweep = values.run(ValuesSettings(epsilon=1), context(column, data=person)).sweeps[0]
    assert (sweep.mechanism, sweep.sensitivity, sweep.guaranteed_epsilon) == (
        "geometric",
        [104],
        [1],
    )


def test_blanks_stay_blank_and_make_the_guarantee_conditional():
    column = numeric([1, 2, 3, np.nan, np.nan], (0, 9))
    sweep = values.run(ValuesSettings(epsilon=1), context(column)).sweeps[0]
    assert sweep.guarantee == "conditional"
    assert sweep.previews[0].band.low[-1] == sweep.previews[0].band.high[-1] == 2


def test_what_cannot_run_is_skipped_with_its_reason():
    columns = category([3, 4]), numeric([5, 5], (0, 9)), numeric([0.5, 1], (0, 9), "real", name="r")
    settings = ValuesSettings(mechanisms=["geometric"], attributes=["colour", "size", "r"])
    result = values.run(settings, context(*columns))
    assert not result.sweeps
    for skipped, words in zip(
        result.skipped, ["only to numbers", "same value", "whole"], strict=True
    ):
        assert words in skipped.reason


def test_box_plots_match_the_rows():
    x = COLUMNS["integers"][2]
    study = values.run(ValuesSettings(epsilon=[1, 5000]), context(numeric(x, (0, 100)))).studies[0]
    true, wide, tight = study.boxes
    expected = np.quantile(x, [0.05, 0.25, 0.5, 0.75, 0.95], method="inverted_cdf")
    assert list(dict(true).values()) == list(expected)
    assert tight == true
    assert wide.high - wide.low > 70


def test_the_hybrid_scores():
    sse, privacy = np.array(0.1), np.array(0.6)
    assert hybrid_score("hybrid-pg", 0.25, sse, privacy) == pytest.approx(0.825)
    assert hybrid_score("hybrid-nmi", 0.25, sse, privacy) == pytest.approx(0.225)


@pytest.mark.parametrize("search", ["grid", "quadratic"])
def test_more_weight_on_privacy_never_raises_the_best_epsilon(search):
    columns = [
        numeric(COLUMNS["integers"][2] + shift, (0, 100), name=f"{shift}") for shift in (0, 9)
    ]
    weights = [0, 0.5, 0.8, 0.9, 1]
    settings = ValuesSettings(epsilon=[2, 4, 6, 8, 10], search=search, weights=weights, trials=50)
    table = values.run(settings, context(*columns)).weights_table()
    assert set(table.attribute) == {"0", "9", "(all)"}
    for _, rows in table.query("rule == 'hybrid-nmi'").groupby("attribute"):
        assert rows.epsilon.is_monotonic_decreasing
        assert list(rows.epsilon.iloc[[-1]]) == [2]
        assert rows.at_end.iloc[-1]


def test_no_whisker_reaches_the_rows_of_fewer_than_five_people():
    column = numeric([1] * 40 + [2] * 40 + [90] * 12, (0, 100))
    person = {"person": "id", "max_rows_per_person": 3}
    study = values.run(ValuesSettings(epsilon=1), context(column, data=person)).studies[0]
    assert study.boxes[0].high == 2
