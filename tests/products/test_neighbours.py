"""Every way, on two neighbouring tables: the privacy lost is no more than the plan's cost.

The second run is given the first run's noisy answers, so both take the same path. The loss is then
worked out from what each handed to the noise, by the textbook formula for each sampler.
"""

from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

from dpreport.config import load_config
from dpreport.data.declared.table import read_declared
from dpreport.errors import PolicyError
from dpreport.privacy.noise import SimulatedNoise
from dpreport.privacy.spend import check_affordable
from dpreport.products.base import Request
from dpreport.products.catalogue import PRODUCTS
from dpreport.release.manifest import Manifest

ATTRIBUTES = {
    "age": {"type": "integer", "bounds": [0, 100], "bins": 4, "fill": 40},
    "pay": {"type": "real", "bounds": [-10, 50], "bins": 3, "fill": 0},
}
# What a way needs in the config, and the options to try it with.
SETTINGS = {
    "records": {"experiments": {"values": {"kind": "values", "out_of_range": "clamp"}}},
    "statistics": {"statistics": {"ages": {"by": ["age"]}}},
}
OPTIONS = {
    "synthetic": [{}, {"mechanism": "mst"}],
    "counts": [{}, {"mechanism": "gaussian"}],
    "records": [{"mechanism": "laplace"}, {"mechanism": "private-lloyd", "clusters": 2}],
}
CASES = [(name, options) for name in PRODUCTS for options in OPTIONS.get(name, [{}])]


class Replay:
    """Records each look at the data. Given `earlier`, it answers as that one did."""

    def __init__(self, earlier=None):
        self.noise, self.calls = SimulatedNoise(np.random.default_rng(0)), []
        self.answers = iter(earlier.calls) if earlier else None

    def __getattr__(self, name):
        def draw(first, *more):
            answer = getattr(self.noise, name)(first, *more)
            if isinstance(first, np.ndarray):
                answer = next(self.answers)[3] if self.answers else answer
                self.calls.append((name, first.astype(float), more[0], answer.copy()))
            return answer.copy()

        return draw


def loss(first, second, *, shuffled):
    """The pure ε, if there is one, and the ρ."""
    epsilon = rho = 0
    for (name, a, scale, _), (_, b, *_) in zip(first.calls, second.calls, strict=True):
        moved = (np.sort(a) - np.sort(b) if shuffled else a - b) / scale
        if "gaussian" in name:
            epsilon, rho = np.inf, rho + (moved**2).sum() / 2
        elif name == "noisy_max":
            reach = np.ptp(moved, axis=-1)
            epsilon, rho = epsilon + reach.sum(), rho + (reach**2).sum() / 8
        else:
            epsilon, rho = epsilon + abs(moved).sum(), rho + abs(moved).sum() ** 2 / 2
    return epsilon, rho


def table(last, rows):
    """Sixty people, and one more who has these values in each of their rows."""
    rng = np.random.default_rng(1)
    crowd = pd.DataFrame({"who": range(60), "age": rng.integers(20, 80, 60), "pay": 7.5})
    extra = [pd.DataFrame([{"who": 99, **last}] * rows)] if last else []
    return pd.concat([crowd, *extra], ignore_index=True)


@pytest.mark.parametrize("person", [False, True], ids=["rows", "people"])
@pytest.mark.parametrize("protects", ["presence", "values"])
@pytest.mark.parametrize(("name", "options"), CASES, ids=lambda x: str(x)[:30])
def test_the_loss_between_neighbours_is_within_the_cost(name, options, protects, person):
    config = load_config(
        {
            "data": {"person": "who", "max_rows_per_person": 3} if person else {},
            "attributes": ATTRIBUTES,
            "policy": {"protects": protects},
            **SETTINGS.get(name, {}),
        }
    )
    plan = PRODUCTS[name].plan(Request(config, epsilon=1, options=options))
    local = plan.cost.neighbours == "values"
    if local and protects == "presence":
        spend = Manifest.of(plan, config, share=name, release="v1", date="").spend
        with pytest.raises(PolicyError, match="who took part"):
            check_affordable([], spend, config.policy.accountant)
        return

    runs, rows = [], 1000 if person else 1
    other = {"age": -5, "pay": -1e9} if protects == "values" else None
    for last in ({"age": 999, "pay": 1e9}, other):
        runs.append(Replay(*runs))
        with read_declared(config, table(last, rows)) as cells:
            plan.execute(cells, runs[-1])
    cost = plan.cost.for_values() if protects == "values" else plan.cost
    epsilon, rho = loss(*runs, shuffled=local)
    used = rho / cost.rho if cost.delta else epsilon / cost.epsilon
    # The lower bound shows that these neighbours are far enough apart for a fault to show.
    assert 0.05 < used <= 1 + 1e-9
    if name == "counts" and not person and (protects == "presence" or not cost.delta):
        assert used == pytest.approx(1)


@pytest.mark.parametrize("name", ["counts", "statistics", "synthetic"])
@pytest.mark.parametrize("copies", [1, 50], ids=["one match", "a key that repeats"])
def test_the_loss_across_joins_is_within_the_cost(name, copies, tmp_path):
    """One person leaves both private tables. No check is made, so their key may repeat."""
    pd.DataFrame({"grade": [7.5, 1e9], "pay": [7.5, 50]}).to_csv(tmp_path / "pay.csv", index=False)
    tables = {
        "ages": {"path": tmp_path / "ages.csv", "on": ["who"]},
        "pay": {"path": tmp_path / "pay.csv", "on": ["grade"], "public": True},
    }
    data = {"person": "who", "max_rows_per_person": 3}
    settings = {"data": data, "tables": tables, "attributes": ATTRIBUTES, **SETTINGS.get(name, {})}
    config = load_config(settings)
    plan, runs = PRODUCTS[name].plan(Request(config, epsilon=1)), []
    for last in ({"age": 999, "pay": 1e9}, None):
        runs.append(Replay(*runs))
        table(last, copies)[["who", "age"]].to_csv(tmp_path / "ages.csv", index=False)
        visits = table(last, 1000)[["who", "pay"]].rename(columns={"pay": "grade"})
        with read_declared(config, visits) as cells:
            plan.execute(cells, runs[-1])
    epsilon, rho = loss(*runs, shuffled=False)
    assert (
        0.05 < (rho / plan.cost.rho if plan.cost.delta else epsilon / plan.cost.epsilon) <= 1 + 1e-9
    )


@pytest.mark.parametrize("rows", [1, 3])
def test_randomized_response_loses_no_more_than_its_cost(rows):
    """A cell is redrawn from all k with chance p, so a report's odds are (1 − p + p/k) : p/k."""
    data = {"person": "who", "max_rows_per_person": rows}
    config = load_config({"data": data, "attributes": ATTRIBUTES})
    plan = PRODUCTS["records"].plan(Request(config, epsilon=1, options={"mechanism": "k-ary"}))
    noise = Mock(wraps=SimulatedNoise(np.random.default_rng(0)))
    with read_declared(config, table({"age": 999, "pay": 1e9}, 1000)) as cells:
        (made,) = plan.execute(cells, noise).values()
    draws = zip(noise.bernoulli.call_args_list, noise.integers.call_args_list, strict=True)
    lost = sum(np.log1p((1 - p) * k / p) for ((p, _), _), ((k, _), _) in draws)
    assert len(made) == 60 + rows
    assert rows * lost == pytest.approx(plan.cost.epsilon)


def test_redrawing_a_value_that_leaves_its_bounds_loses_no_more_than_its_cost():
    """The law is Laplace's, cut to the bounds. This takes its worst ratio on a fine grid."""
    config = load_config({"attributes": {"pay": ATTRIBUTES["pay"]}})
    plan = PRODUCTS["records"].plan(Request(config, epsilon=1, options={"mechanism": "laplace"}))
    noise = Mock(wraps=SimulatedNoise(np.random.default_rng(0)))
    with read_declared(config, table(None, 0)) as cells:
        plan.execute(cells, noise)
    (scale,) = {call.args[1] for call in noise.laplace.call_args_list}
    grid = np.linspace(-10, 50, 601)
    density = np.exp(-abs(grid[:, None] - grid) / scale)
    logs = np.log(density / density.sum(axis=1, keepdims=True))
    assert noise.laplace.call_count > 1
    assert np.ptp(logs, axis=0).max() == pytest.approx(plan.cost.epsilon)
