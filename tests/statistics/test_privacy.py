"""Each statistic on neighbouring tables, where one person holds 1,000 rows."""

import pandas as pd
import pytest

from dpreport.data.declared.table import read_declared
from dpreport.errors import PolicyError
from tests.products.test_neighbours import Replay, loss
from tests.statistics.tables import KINDS, people, planned

OVERLAPPING = {
    "wards": {"by": ["ward", "sex"], "margin": 9},
    "ages": {"by": ["sex", "age"], "margin": 5},
    "total": {"margin": 20},
    "decades": {"by": ["age"], "bins": {"age": 10}, "margin": 9},
}
SUMS = {x: {"statistic": "sum", "of": "pay", "by": [x], "margin": 900} for x in ("ward", "sex")}
CASES = {name: {name: x} for name, x in KINDS.items()} | {
    "overlapping": OVERLAPPING,
    "sums": SUMS,
    "all, after a pilot": KINDS,
}
HIGH = {"ward": "Empty", "sex": "M", "age": 30, "pay": 1e9, "weight": 1e9}
LOW = {"ward": "North", "sex": "F", "age": 999, "pay": -1e9, "weight": 1e9}
CROWD = people(200).assign(who=range(200))


def used(statistics, mechanism, protects, first, second):
    """The loss between the crowd with each of these people, as a part of the cost."""
    made, config = planned(
        statistics,
        options={"mechanism": mechanism},
        data={"person": "who", "max_rows_per_person": 3},
        policy={"protects": protects, "delta": 1e-6},
    )
    replays = []
    for rows in (first, second):
        replays.append(Replay(*replays))
        frame = pd.concat([CROWD, pd.DataFrame(rows).assign(who=999)], ignore_index=True)
        with read_declared(config, frame) as table:
            made.execute(table, replays[-1])
    cost = made.cost.for_values() if protects == "values" else made.cost
    epsilon, rho = loss(*replays, shuffled=False)
    return rho / cost.rho if cost.delta else epsilon / cost.epsilon


@pytest.mark.parametrize(
    "mechanism", ["geometric", pytest.param("gaussian", marks=pytest.mark.slow)]
)
@pytest.mark.parametrize("case", CASES)
def test_adding_a_person_loses_the_cost_and_no_more(case, mechanism):
    share = used(CASES[case], mechanism, "presence", [HIGH] * 1000, [])
    # One who stays in one ward is counted once there, of the three times that are allowed for.
    least = {"people": 0.33, "all, after a pilot": 0.5}.get(case, 0.999)
    assert least < share <= 1 + 1e-9


@pytest.mark.parametrize("mechanism", ["geometric", "gaussian"])
def test_a_person_in_every_group_is_counted_in_only_so_many(mechanism):
    spread = [HIGH | {"ward": x} for x in ("North", "South", "East", "Empty")]
    assert used(CASES["people"], mechanism, "presence", spread, []) == pytest.approx(1)


@pytest.mark.slow
@pytest.mark.parametrize("mechanism", ["geometric", "gaussian"])
@pytest.mark.parametrize("case", CASES)
def test_changing_a_person_loses_no_more_than_the_cost(case, mechanism):
    assert 0.05 < used(CASES[case], mechanism, "values", [HIGH] * 1000, [LOW] * 1000) <= 1 + 1e-9


@pytest.mark.parametrize(
    "more",
    [
        {"policy": {"max_epsilon": 0.5}},
        {"data": {"where": {"hiv": ["y"]}}, "attributes": {"hiv": {"max_epsilon": 0.1}}},
    ],
)
def test_a_ceiling_holds_for_a_count_that_names_no_column(more):
    with pytest.raises(PolicyError, match="over its ceiling"):
        planned({"rows": {"margin": 5}}, **more)
