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
from dpreport.products.counts.snapshot import SnapshotPlan
from tests.products.test_neighbours import Replay, loss

CROWD = ["common"] * 50 + ["rare"] * 2 + [None]


@pytest.mark.parametrize(("rows", "fill"), [(1, {}), (3, {"fill": "unknown"})])
@pytest.mark.parametrize(("label", "used"), [("common", 1), ("rare", 1), ("own", 0.5), (None, 0.5)])
def test_the_loss_between_neighbours_is_within_the_charge(monkeypatch, label, used, rows, fill):
    data = {"person": "who", "max_rows_per_person": rows}
    config = load_config({"data": data, "attributes": {"ward": {"type": "category", **fill}}})
    plan, runs, asked = SnapshotPlan.of(config), [], []

    def release(_, counts, noise):
        asked.append(dict(counts))
        return ["common"]

    monkeypatch.setattr(Threshold, "release", release)
    taken = []
    for extra in (100, 0):
        who, ward = [*range(len(CROWD)), *[999] * extra], CROWD + [label] * extra
        runs.append(Replay(*runs))
        with read_declared(config, pd.DataFrame({"who": who, "ward": ward})) as table:
            taken.append(plan.execute(table, runs[-1]))
    assert taken[0] == taken[1]
    assert [x.calls[0][1].sum() for x in runs] == [len(CROWD) + rows, len(CROWD)]

    (more, fewer), scale = asked, plan.threshold.scale
    selecting = sum(more[x] - fewer[x] for x in fewer) / scale
    assert selecting + loss(*runs, shuffled=False)[0] == pytest.approx(used * plan.epsilon)
    alpha = math.exp(-1 / scale)
    passing = [alpha ** (plan.threshold.height + 1 - more[x]) for x in more.keys() - fewer.keys()]
    assert sum(passing) / (1 + alpha) <= plan.delta
