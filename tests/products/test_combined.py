"""Several products in one run: one budget, and one count of the table."""

from unittest.mock import Mock

import numpy as np
import pytest

from dpreport.config import load_config
from dpreport.data.declared.table import read_declared
from dpreport.privacy.filter import Filter
from dpreport.privacy.loss import together as summed
from dpreport.privacy.noise import SimulatedNoise
from dpreport.products.base import Request
from dpreport.products.catalogue import PRODUCTS
from dpreport.products.counts.snapshot import SnapshotPlan
from dpreport.products.plan import Run
from dpreport.products.proposal import Proposal
from dpreport.products.publication import PublicationPlan
from dpreport.schema.table import Answers
from tests.products.test_neighbours import ATTRIBUTES, Replay, loss, table

SETTINGS = {"attributes": ATTRIBUTES, "statistics": {"ages": {"by": ["age"]}}}
CONFIG = load_config(SETTINGS)
FURTHEST = {"age": 999, "pay": 1e9}


def planned(name, epsilon=1):
    return PRODUCTS[name].plan(Request(CONFIG, epsilon=epsilon))


def together(*plans):
    """A publication of these plans, which states the sum of their costs."""
    cost = summed([x.cost for x in plans])
    return PublicationPlan({f"part {at}": x for at, x in enumerate(plans)}, cost, cost.epsilon)


def executed(plan, config=CONFIG, frame=None):
    """The outputs, and what was asked of the table."""
    with read_declared(config, table(None, 0) if frame is None else frame) as cells:
        cells = Mock(wraps=cells)
        outcome = plan.execute(cells, SimulatedNoise(np.random.default_rng(0)))
    return list(outcome.tables.values()), cells


def test_the_same_totals_are_fetched_once():
    _, cells = executed(together(planned("statistics"), planned("statistics", 2)))
    assert cells.totals.call_count == 1


@pytest.mark.parametrize("names", [["counts", "statistics"], ["synthetic", "counts", "statistics"]])
def test_the_loss_between_neighbours_is_within_the_combined_cost(names):
    plan, runs = together(*(planned(x, 0.6) for x in names)), []
    for last in (FURTHEST, None):
        runs.append(Replay(*runs))
        with read_declared(CONFIG, table(last, 1)) as cells:
            plan.execute(cells, runs[-1])
    epsilon, rho = loss(*runs, shuffled=False)
    assert plan.budget.amount == pytest.approx(plan.cost.rho if plan.cost.delta else 1.8)
    assert 0.95 < (rho / plan.cost.rho if plan.cost.delta else epsilon / plan.cost.epsilon) <= 1


def test_partition_selection_shares_a_run_with_gaussian_noise():
    config = load_config(SETTINGS | {"attributes": ATTRIBUTES | {"ward": {"type": "category"}}})
    plan = together(planned("synthetic"), SnapshotPlan.of(config))
    frame = table(None, 0).loc[[*range(60)] * 9].assign(ward="north")
    (_, snapshot), _ = executed(plan, config, frame)
    assert snapshot.attributes[-1].labels[0] == "north"
    assert (plan.cost.epsilon, plan.cost.delta) == pytest.approx((2, 1e-6 + snapshot.delta))


@pytest.mark.parametrize("name", PRODUCTS)
def test_every_product_pays_its_budget_to_the_filter(name):
    plan = planned(name)
    filter = Filter(SimulatedNoise(np.random.default_rng(0)), plan.budget)
    with read_declared(CONFIG, table(None, 0)) as cells:
        plan.run(Run(cells, Answers(cells), filter))
    # A fit keeps the part for any zoom or marginal that it finds no use for.
    most = 0.9 if name == "synthetic" else 1e-12
    assert filter.left.amount <= most * plan.budget.amount


@pytest.mark.parametrize("cap", [1, None])
def test_gaussian_counts_meet_a_target_by_their_scale_whether_or_not_the_cap_is_written(cap):
    """For each row of the cap, their mean noise is 47, which is geometric noise's at ε = 0.024."""
    names = [f"c{x}" for x in range(30)]
    data = {"person": "who", "max_rows_per_person": cap}
    config = load_config({"data": data, "attributes": {x: {"categories": [1, 2]} for x in names}})
    plan = PublicationPlan.of(config, ["counts"], lambda: names)

    def meets(epsilon):
        flags = [f"--each={x}={epsilon}:geometric" for x in names]
        return plan.meets(Proposal.outline("counts", plan.cost).replace(flags=flags), config, names)

    assert {x.mechanism for x in plan.parts["counts"].columns} == {"gaussian"}
    assert (meets(0.02), meets(0.03)) == (True, False)
