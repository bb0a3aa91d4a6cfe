"""Counting marginals, and which of them a model asks for."""

import numpy as np
import pytest

from dpreport.privacy.budget import RhoBudget
from dpreport.privacy.filter import Filter
from dpreport.privacy.noise import SimulatedNoise
from dpreport.products.synthetic.model.modeller import BLOCK, CountFilter, MarginalCounter, Modeller
from dpreport.schema.table import JointCounts


@pytest.mark.parametrize("rows", [0, 1, BLOCK, 2 * BLOCK + 1])
@pytest.mark.parametrize("weighted", [False, True])
def test_counting_in_blocks_misses_no_row(rows, weighted):
    rng, sizes = np.random.default_rng(0), {"a": 200, "b": 100, "c": 1}
    cells = rng.integers(0, [*sizes.values()], (rows, 3))
    weights = rng.integers(1, 10**6, rows) if weighted else np.ones(rows, np.int64)
    counter = MarginalCounter([*sizes.values()], list(cells.T), weights if weighted else None)
    for scope in [(1,), (0, 1), (0, 1, 2)]:
        plain = JointCounts(sizes, cells, weights).marginal(["abc"[x] for x in scope])
        np.testing.assert_array_equal(counter.marginal(scope), plain, strict=True)


@pytest.mark.parametrize("seed", range(3))
def test_a_long_table_prefers_a_faint_relation_to_a_wide_pair_with_none(seed):
    """Scores come from a sample of the model, whose own error grows with a marginal's cells."""
    rng, sizes = np.random.default_rng(seed), [2, 2, 100, 100]
    cells = np.indices(sizes).reshape(4, -1)
    real = MarginalCounter(sizes, list(cells), np.where(cells[0] == cells[1], 105, 95))
    counting = CountFilter(Filter(SimulatedNoise(rng), RhoBudget(1)))
    singles = [counting.measure(x, real.marginal((x,)), RhoBudget(0.1)) for x in range(4)]
    model = Modeller(real, singles, [], counting, rng)
    assert model.choose([(2, 3), (0, 1)], 1, RhoBudget(0.1), 2, 20_000) == [(0, 1)]
