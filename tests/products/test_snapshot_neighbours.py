"""A snapshot of undeclared labels, on two neighbouring tables, loses no more than it is charged.

The threshold is made to pass the same labels on both. Its loss is that of geometric noise on the
labels that both hold, and its δ the chance that a label which only one holds passes.
"""

import math

import pandas as pd
import pytest

from dpreport.config import load_config
from dpreport.data.declared.table import read_declared
from dpreport.privacy.partition_selection import Threshold
from dpreport.products.base import Request
from dpreport.products.catalogue import PRODUCTS
from dpreport.products.counts.snapshot import SnapshotPlan
from tests.products.test_neighbours import Replay, loss

CROWD = ["common"] * 500 + ["rare"] * 2 + [None]


def counts(config):
    return PRODUCTS["counts"].plan(Request(config, epsilon=1))


@pytest.mark.parametrize("planned", [SnapshotPlan.of, counts], ids=["snapshot", "counts"])
@pytest.mark.parametrize(("rows", "fill"), [(None, {}), (3, {"fill": "unknown"})])
@pytest.mark.parametrize("label", ["common", "rare", "own", None])
def test_the_loss_between_neighbours_is_within_the_charge(monkeypatch, label, rows, fill, planned):
    data = {"person": "who", "max_rows_per_person": rows}
    config = load_config({"data": data, "attributes": {"ward": {"type": "category", **fill}}})
    plan, runs, asked = planned(config), [], []

    def passing(threshold, counts, noise):
        asked.append((threshold, dict(counts)))
        return {"common": 500} if "common" in counts else {}

    monkeypatch.setattr(Threshold, "passing", passing)
    for extra in (4, 0):
        who, ward = [*range(len(CROWD)), *[999] * extra], CROWD + [label] * extra
        runs.append(Replay(*runs))
        with read_declared(config, pd.DataFrame({"who": who, "ward": ward})) as table:
            plan.execute(table, runs[-1])

    lost, unused, chance = loss(*runs, shuffled=False)[0], 0, 0
    for (threshold, more), (same, fewer) in zip(asked[:2], asked[2:], strict=True):
        assert threshold == same
        lost += sum(more[x] - fewer[x] for x in fewer) / threshold.scale
        # A label that no one else holds is paid for in δ. A blank, or one that passed, has no vote.
        unused += 0 if label in fewer else 1 / threshold.scale
        alpha, own = math.exp(-1 / threshold.scale), more.keys() - fewer.keys()
        chance += sum(alpha ** (threshold.height + 1 - more[x]) for x in own) / (1 + alpha)
    # Someone who has no label is not counted among the voters either.
    unused += (label is None) * 0.15 / 0.85 / asked[0][0].scale
    assert lost + unused == pytest.approx(plan.cost.epsilon)
    assert chance <= plan.cost.delta
