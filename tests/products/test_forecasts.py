"""Each forecast that is a formula, against the plan that it stands for, run with seeded noise.

Each mean is of 50 runs, and has a standard error of at most 3% of itself. So the limit of 12% is
four of those, and the forecast for half the ε is well outside it.
"""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from dpreport.config import load_config
from dpreport.metrics.columns import HISTOGRAM_METRICS, project
from dpreport.privacy.additive import ADDITIVE
from dpreport.privacy.noise import SimulatedNoise
from dpreport.privacy.randomized_response import ON_ROWS
from dpreport.products.base import Request
from dpreport.products.catalogue import PRODUCTS
from dpreport.studies.counts import PILOT_SHARE, CountsSimulator
from dpreport.studies.response.runs import ResponseSimulator
from dpreport.studies.values.simulator import ValuesSimulator
from tests.statistics.tables import people, planned, runs
from tests.support import numeric

RUNS, ROWS_PER_PERSON, EDGES = 50, 2, [*range(0, 81, 2)]
AGES = np.random.default_rng(0).triangular(0, 10, 80, 1000).astype(int).astype(float)
AGE = numeric(AGES, (0, 79), bins=EDGES, name="age")
CELLS = SimpleNamespace(
    histograms=lambda _: {"age": AGE.counts},
    rows=lambda _: [pd.DataFrame({"age": AGES})],
    contributions=lambda: (np.array([1]), np.array([len(AGES)])),
    capped=lambda _: CELLS,
)


def counts(name):
    delta = 1e-6 * ADDITIVE[name].uses_delta
    return CountsSimulator(
        AGE, ADDITIVE[name], ROWS_PER_PERSON, ROWS_PER_PERSON, delta, PILOT_SHARE
    )


def values(name, clamp):
    return ValuesSimulator(AGE, ADDITIVE[name], ROWS_PER_PERSON, None, clamp=clamp)


# Each has the product, the ε, and the simulator.
CASES = {
    **{f"counts-{x}": ("counts", 1, counts(x)) for x in ADDITIVE},
    "values-redrawn": ("records", 12, values("geometric", False)),
    "values-clamped": ("records", 12, values("geometric", True)),
    "response": ("records", 6, ResponseSimulator(AGE, ON_ROWS["k-ary"], 2)),
}


def histogram(tables, column):
    """The counts that a recipient estimates, by following the manifest."""
    if "counts" in tables:
        return tables["counts"]["count"].to_numpy(float).clip(0)
    ages = tables["records"]["age"]
    if column.keep is None:
        return np.histogram(ages.to_numpy(float), EDGES)[0].astype(float)
    shown = np.bincount(ages.cat.codes, minlength=len(AGE.counts))
    return project((shown - column.swap * len(ages)) / (column.keep - column.swap), len(ages))


@pytest.mark.parametrize("case", CASES)
def test_a_simulator_forecasts_the_error_of_its_plan(case):
    share, epsilon, simulator = CASES[case]
    clamped = {"values": {"kind": "values", "out_of_range": "clamp"}}
    config = {
        "data": {"person": "who", "max_rows_per_person": ROWS_PER_PERSON},
        "attributes": {"age": {"type": "integer", "bounds": [0, 79], "bins": EDGES, "fill": 0}},
        **({"experiments": clamped} if case == "values-clamped" else {}),
    }
    options, rng = {"mechanism": simulator.mechanism}, np.random.default_rng(1)
    plan = PRODUCTS[share].plan(Request(load_config(config), epsilon=epsilon, options=options))
    (column,), noise = plan.columns, SimulatedNoise(rng)
    released = np.array([histogram(plan.execute(CELLS, noise), column) for _ in range(RUNS)])
    error = HISTOGRAM_METRICS["misplaced"](AGE.counts.astype(float), released).mean()

    def forecast(at):
        return simulator.errors(at, ["misplaced"], 1000, rng)["misplaced"].mean()

    assert error == pytest.approx(forecast(epsilon), rel=0.12)
    assert error != pytest.approx(forecast(epsilon / 2), rel=0.12)


@pytest.mark.parametrize("mechanism", ["geometric", "gaussian"])
def test_the_margins_of_statistics_are_those_of_their_plan(mechanism):
    """Over 30 runs of 100 cells or more, the 95% point has a standard error of under 3%."""
    statistics = {
        "wards": {"by": ["ward", "age"], "bins": {"age": 2}, "margin": 20},
        "sexes": {"by": ["sex", "age"], "bins": {"age": 2}, "margin": 30},
        "alone": {"by": ["seen"], "unit": "people", "where": {"sex": ["F"]}, "margin": 30},
    }
    statistics["alone"]["bins"] = {"seen": "week"}
    options, frame = {"mechanism": mechanism}, people(200)
    plan, config = planned(statistics, 1, options, policy={"delta": 1e-6})
    releases = runs(plan, config, frame, 30)
    (true,) = runs(*planned(statistics, 1e4), frame)
    for name, described in plan.details["statistics"].items():
        errors = np.abs([x[name].estimate - true[name].estimate for x in releases])
        assert np.quantile(errors, 0.95) == pytest.approx(described["noise_margin"], rel=0.1)
