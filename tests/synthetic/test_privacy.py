"""Everything that a fit learns passes through noise that OpenDP prices within the plan's cost."""

import math
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest
from opendp import combinators, domains, measurements, measures, metrics
from opendp.mod import enable_features
from scipy.stats import beta

from dpreport.privacy.filter import Filter
from dpreport.privacy.noise import SimulatedNoise
from dpreport.products.synthetic.model.modeller import SELECTIONS
from tests.synthetic.tables import STAYS, held, people, plan, stays, towns

enable_features("contrib")

ODD = {"age": 250, "status": "Secret", "pay": 987_654_321.0, "hours": np.nan, "joined": 0}
ORDINARY = {"age": 40, "status": "Married", "pay": 0.0, "hours": 40, "joined": 19_000}
SETTINGS = {
    "keep": [["age", "member"]],
    "never": [{"age": [0, 16], "status": ["Married"]}],
    "spikes": {"pay": [12_345.5]},
}


@dataclass
class Recorder:
    """Notes each (kind, input, scale, output). Given earlier calls, it repeats their outputs."""

    earlier: list | None = None
    calls: list = field(default_factory=list)
    noise: SimulatedNoise = field(default_factory=lambda: SimulatedNoise(np.random.default_rng(0)))

    def __getattr__(self, kind):
        def call(values, scale):
            if self.earlier:
                output = self.earlier[len(self.calls)][3]
            else:
                output = getattr(self.noise, kind)(values, scale)
            self.calls.append((kind, np.copy(values), scale, output))
            return output

        return call


def priced(kind, scale, distance):
    """OpenDP's ρ for inputs this far apart."""
    if kind == "discrete_gaussian":
        space = domains.vector_domain(domains.atom_domain(T="i64")), metrics.l2_distance(T="f64")
        return measurements.make_gaussian(*space, scale).map(float(distance))
    assert kind == "noisy_max"
    scores = domains.vector_domain(domains.atom_domain(T="f64", nan=False))
    space = scores, metrics.linf_distance(T="f64"), measures.zero_concentrated_divergence()
    return measurements.make_noisy_max(*space, scale).map(float(distance))


def compared(chosen, table, person):
    """Each look, with its inputs' distance. The same noisy answers must give the same rows."""
    first = Recorder()
    rows = chosen.execute(held(table), first)["synthetic"]
    second = Recorder(first.calls)
    others = chosen.execute(held(pd.concat([table, person])), second)["synthetic"]
    looks = []
    for (kind, a, scale, _), (again, b, same, _) in zip(first.calls, second.calls, strict=True):
        assert (kind, a.shape, scale) == (again, b.shape, same)
        if kind != "integers":
            gap = np.ravel(a - b)
            looks.append((kind, scale, np.linalg.norm(gap, 2 if "gauss" in kind else np.inf)))
    pd.testing.assert_frame_equal(rows, others)
    return looks


@pytest.mark.parametrize(
    ("mechanism", "row", "reach"),
    [
        ("adaptive", ODD, 1),
        ("adaptive", ORDINARY, 3),
        ("mst", ODD, 3),
        ("independent", ORDINARY, 1),
    ],
)
def test_neighbours_differ_only_in_what_is_paid_for(mechanism, row, reach):
    data = {"person": "id", "max_rows_per_person": reach} if reach > 1 else {}
    chosen = plan(epsilon=3, options={"mechanism": mechanism}, data=data, **SETTINGS)
    person = pd.DataFrame([row | {"member": "true"}] * reach)
    looks = compared(chosen, people(3_000), person)
    kinds = {"discrete_gaussian"} | ({"noisy_max"} if mechanism != "independent" else set())
    assert {kind for kind, _, _ in looks} == kinds
    for kind in kinds:
        assert max(distance for x, _, distance in looks if x == kind) == reach
    rho = math.fsum(priced(kind, scale, reach) for kind, scale, _ in looks)
    assert 0.9 * chosen.cost.rho < rho <= chosen.cost.rho


@pytest.mark.parametrize(("stray", "reach"), [(True, 1), (False, 3)])
def test_steps_gaps_and_derived_columns_are_paid_for_too(tmp_path, stray, reach):
    declared, parents = towns(tmp_path, 10)
    table = stays(6_000).assign(town=np.resize([*parents], 6_000))
    table["region"] = table["town"].map(parents)
    odd = {"end": 0.0, "stars": 1.2345678, "paid": np.nan, "region": "region 3"}
    person = pd.concat([table[:1].assign(**odd if stray else {})] * reach)
    data = {"person": "id", "max_rows_per_person": reach} if reach > 1 else {}
    chosen = plan(STAYS | declared, 2 * reach, data=data, always=["paid <= price"])
    found = chosen.execute(held(table), Recorder()).found
    assert (len(found["gaps"]), len(found["steps"]), found["derived"]) == (2, 3, ["region"])
    looks = compared(chosen, table, person)
    assert max(distance for _, _, distance in looks) == reach
    rho = math.fsum(priced(kind, scale, reach) for kind, scale, _ in looks)
    assert 0.9 * chosen.cost.rho < rho <= chosen.cost.rho


def test_that_check_catches_a_choice_made_without_noise(monkeypatch):
    def peek(self, scores, sensitivity, budget):
        return int(abs(scores).sum() * 16) % len(scores)

    monkeypatch.setattr(Filter, "select", peek)
    with pytest.raises((AssertionError, ValueError, IndexError)):
        compared(plan(epsilon=3), people(1_000), pd.DataFrame([ODD]))


@pytest.mark.parametrize("epsilon", [0.01, 1, 30])
def test_opendp_agrees_with_the_stated_epsilon(epsilon):
    cost = plan(epsilon=epsilon).cost
    space = domains.atom_domain(T="f64", nan=False), metrics.absolute_distance(T="f64")
    gaussian = measurements.make_gaussian(*space, (2 * cost.rho) ** -0.5)
    theirs = combinators.make_zCDP_to_approxDP(gaussian).map(1.0).epsilon(cost.delta)
    assert (cost.epsilon, cost.delta) == (epsilon, 1e-6)
    assert theirs == pytest.approx(epsilon, rel=1e-4)


def shown_epsilon(epsilon, runs):
    """What an attack proves of ε at 99.9% confidence, from runs with and without one person.

    The attacker knows everyone else, and sees the whole fitted model: its number of rows, and the
    rows that it expects with the person's unique values.
    """
    attributes = {name: {"categories": ["a", "b"]} for name in "xyz"}
    chosen, rng = plan(attributes, epsilon), np.random.default_rng(0)
    others = [*["aaa"] * 300, *["bba"] * 300, *["aab"] * 300, *["bbb"] * 300]
    scores = []
    for rows in (others, [*others, "abb"]):
        table = held(pd.DataFrame(map(list, rows), columns=list("xyz")))
        fits = (
            chosen.synthesiser.fit(
                table, Filter(SimulatedNoise(rng), chosen.budget), SELECTIONS["adaptive"]
            )
            for _ in range(runs)
        )
        scores.append([x.rows + x.counts(2_400).marginal(["x", "y"])[0, 1] / 2 for x in fits])
    limits = np.quantile(scores, [0.5, 0.8, 0.95])
    absent, present = (np.array(scores)[:, :, None] > limits).sum(axis=1)
    risk = 0.001 / 6
    least = np.nan_to_num(beta.ppf(risk, present, runs - present + 1))
    most = np.nan_to_num(beta.ppf(1 - risk, absent + 1, runs - absent), nan=1)
    return np.log(np.max((least - chosen.cost.delta) / most).clip(1))


@pytest.mark.slow
def test_a_planted_person_is_hidden_as_well_as_epsilon_says():
    assert shown_epsilon(1, 1_000) <= 1


@pytest.mark.slow
def test_that_attack_finds_the_person_when_there_is_little_noise():
    assert shown_epsilon(1_000, 100) > 1
