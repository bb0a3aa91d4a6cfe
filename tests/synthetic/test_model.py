"""The graphical model, against working on the whole joint table."""

from functools import reduce

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from dpreport.privacy.filter import Measurement
from dpreport.products.synthetic.model.fitting import fit, reconciled
from dpreport.products.synthetic.model.network import IMPOSSIBLE, Elimination, Graph

SIZES = (3, 2, 4, 1, 3, 2)
SINGLES = [(x,) for x in range(len(SIZES))]
LOOPS = [(0, 1), (1, 2), (2, 4), (0, 4), (1, 4, 5), (2, 3)]


def graph(scopes):
    return reduce(Graph.joined, scopes, Graph.empty(SIZES))


def widened(array, scope):
    return array.reshape([size if x in scope else 1 for x, size in enumerate(SIZES)])


def marginal(joint, scope):
    return joint.sum(tuple(x for x in range(len(SIZES)) if x not in scope))


def joint_of(network):
    joint = np.ones(SIZES)
    for table, chances in zip(network.graph.tables, network.chances, strict=True):
        shaped = chances.reshape([SIZES[x] for x in table]).transpose(np.argsort(table))
        joint = joint * widened(shaped, table)
    return joint


def measured(joint, scopes, deviations, rng):
    found = {}
    for scope, deviation in zip(scopes, deviations, strict=True):
        noisy = rng.normal(marginal(joint, scope), deviation)
        found[scope] = Measurement(noisy, np.full(noisy.shape, deviation**2.0))
    return found


@pytest.mark.parametrize("scopes", [SINGLES[:2], LOOPS[:2], LOOPS, [*LOOPS, (0, 1), (0, 2, 5)]])
def test_elimination_gives_the_marginals_of_the_joint_table(scopes):
    rng = np.random.default_rng(0)
    potentials = [rng.normal(0, 3, [SIZES[x] for x in scope]) for scope in scopes]
    potentials[0][0] = IMPOSSIBLE
    logs = sum(map(widened, potentials, scopes), np.zeros(SIZES))
    model = Elimination(graph(scopes), scopes)
    log_total, flat, network = model.solve(model.flatten(potentials))
    assert log_total == pytest.approx(logsumexp(logs))
    assert joint_of(network) == pytest.approx(softmax(logs), abs=1e-12)
    for scope, found in zip(scopes, model.split(flat, len(scopes)), strict=True):
        assert found == pytest.approx(marginal(softmax(logs), scope), abs=1e-12)


def test_rows_follow_the_law_more_closely_than_independent_draws():
    rng = np.random.default_rng(1)
    potentials = [rng.normal(0, 1, [SIZES[x] for x in scope]) for scope in LOOPS]
    potentials[0][0, 1] = IMPOSSIBLE
    model = Elimination(graph(LOOPS), LOOPS)
    network = model.solve(model.flatten(potentials))[2]
    law, rows = joint_of(network).ravel(), 20_000
    drawn = np.bincount(np.ravel_multi_index(network.sample(rows, rng), SIZES), minlength=law.size)
    assert not drawn[law == 0].any()
    independent = np.abs(rng.multinomial(rows, law) - rows * law).sum()
    assert np.abs(drawn - rows * law).sum() < independent / 3


def test_reconciling_is_least_squares():
    rng, scopes = np.random.default_rng(2), [*SINGLES, *LOOPS]
    found = measured(rng.exponential(10, SIZES), scopes, rng.uniform(1, 9, len(scopes)), rng)
    units = np.eye(np.prod(SIZES)).reshape(-1, *SIZES)
    queries = {x: np.array([marginal(unit, x).ravel() for unit in units]).T for x in scopes}
    weights = np.concatenate([x.variance.ravel() ** -0.5 for x in found.values()])
    answers = np.concatenate([x.counts.ravel() for x in found.values()])
    best = np.linalg.lstsq(np.vstack([*queries.values()]) * weights[:, None], answers * weights)[0]
    for scope, counts in reconciled(found).items():
        assert counts.ravel() == pytest.approx(queries[scope] @ best)


def test_with_little_pull_the_fit_is_as_close_as_any_table_can_be():
    rng, scopes = np.random.default_rng(3), [*SINGLES, *LOOPS]
    truth = softmax(rng.normal(0, 3, SIZES)) * 2_000
    found = measured(truth, scopes, [20] * len(scopes), rng)

    def loss(table):
        gaps = [marginal(table.reshape(SIZES), x) - found[x].counts for x in scopes]
        slope = sum(map(widened, gaps, scopes), np.zeros(SIZES))
        return sum(np.square(x).sum() for x in gaps) / 2, slope.ravel()

    best = minimize(loss, np.ones(truth.size), jac=True, bounds=[(0, None)] * truth.size)
    fitted = fit(graph(scopes), found, steps=500, pull=0.01)
    ours = joint_of(fitted.network) * fitted.rows
    assert loss(ours)[0] < 1.03 * best.fun < 0.8 * loss(truth)[0]
