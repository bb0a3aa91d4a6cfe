"""Each statistic on neighbouring tables, where one person holds 1,024 rows."""

from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

from dpreport.data.declared.table import read_declared
from dpreport.errors import PolicyError
from dpreport.privacy.filter import Filter
from tests.products.test_neighbours import Replay, loss
from tests.statistics.tables import ATTRIBUTES, KINDS, WARDS, planned, visits

OVERLAPPING = {
    "wards": {"by": ["ward", "sex"], "margin": 9},
    "ages": {"by": ["sex", "age"], "margin": 5},
    "total": {"margin": 20},
    "decades": {"by": ["age"], "bins": {"age": 10}, "margin": 9},
}
SUMS = {x: {"statistic": "sum", "of": "pay", "by": [x], "margin": 900} for x in ("ward", "sex")}
MORE = {
    "each": {"statistic": "mean", "of": "pay", "by": ["ward"], "unit": "people"},
    "weighted-sum": {"statistic": "sum", "of": "pay", "by": ["ward"], "weighted_by": "weight"},
    "quartiles": {"statistic": "quantile", "of": "pay", "q": [0.25, 0.75]},
    "written": {"by": ["ward"], "max_groups_per_person": 2, "max_rows_per_group": 2},
}
CASES = {name: {name: x} for name, x in (KINDS | MORE).items()} | {
    "overlapping": OVERLAPPING,
    "sums": SUMS,
    "all, after a pilot": KINDS,
}
QUICK = ("count", "people", "sum", "mean", "each", "written")
HIGH = {"ward": "Empty", "sex": "M", "age": 30, "pay": 1e9, "weight": 1e9}
LOW = {"ward": "North", "sex": "F", "age": 999, "pay": -1e9, "weight": 1e9}
# All in one group is the worst case for an L1 norm. Spread evenly, an L2 norm keeps the most rows.
WORST = [[HIGH] * 1024, [HIGH | {"ward": x} for x in WARDS] * 256, [LOW] * 1024]
CROWD = visits(700)
OPEN = ATTRIBUTES | {"pay": {"type": "real"}}


def replayed(statistics, mechanism, people, protects="presence", person="who"):
    """The plan, the budget of each look at the data, and a run on the crowd with each person."""
    more = {"data": {"person": person}, "policy": {"protects": protects}}
    made, config = planned(
        statistics, 20, {"mechanism": mechanism}, attributes=OPEN if person else ATTRIBUTES, **more
    )
    replays = []
    with patch.object(Filter, "measure", autospec=True, side_effect=Filter.measure) as measure:
        for rows in people:
            replays.append(Replay(*replays[:1]))
            frame = pd.concat([CROWD, pd.DataFrame(rows).assign(who=999)], ignore_index=True)
            with read_declared(config, frame) as table:
                made.execute(table, replays[-1])
    return (
        made,
        [x.args[-1].amount for x in measure.call_args_list[: len(replays[0].calls)]],
        replays,
    )


def each_look(first, second, mechanism):
    pairs = zip(first.calls, second.calls, strict=True)
    looks = ([SimpleNamespace(calls=[x]) for x in pair] for pair in pairs)
    return [loss(*x, shuffled=False)[mechanism == "gaussian"] for x in looks]


@pytest.mark.slow
@pytest.mark.parametrize("mechanism", ["geometric", "gaussian"])
@pytest.mark.parametrize(
    "case", [x if x in QUICK else pytest.param(x, marks=pytest.mark.slow) for x in CASES]
)
def test_the_worst_person_loses_each_looks_budget_and_no_more(case, mechanism):
    made, budgets, (crowd, *others) = replayed(CASES[case], mechanism, [[], *WORST])
    assert sum(budgets) == pytest.approx(made.budget.amount)
    used = np.max([each_look(crowd, x, mechanism) for x in others], axis=0) / budgets
    assert used.max() <= 1 + 1e-9
    # These people come near enough to the limit, in the histograms, the total that was removed and
    # the figures, for a fault to show.
    assert np.median(used) > 0.85
    if case in ("count", "sum", "written"):
        assert len(used) == 3 + (case == "sum") + (mechanism == "gaussian")
        assert used.min() > 0.85


@pytest.mark.parametrize(
    "mechanism", ["geometric", pytest.param("gaussian", marks=pytest.mark.slow)]
)
@pytest.mark.parametrize("case", [x for x in CASES if x not in ("each", "written")])
def test_adding_a_row_loses_the_cost_and_no_more(case, mechanism):
    made, _, replays = replayed(CASES[case], mechanism, [[], [HIGH]], person=False)
    share = loss(*replays, shuffled=False)[mechanism == "gaussian"] / made.budget.amount
    # One row is not the worst case for a sum of squares, nor for every statistic at once.
    least = {"stdev": 0.3, "all, after a pilot": 0.5}.get(
        case, 0.85 if "weighted" in case else 0.999
    )
    assert least < share <= 1 + 1e-9


@pytest.mark.slow
@pytest.mark.parametrize("mechanism", ["geometric", "gaussian"])
@pytest.mark.parametrize("case", CASES)
def test_changing_a_person_loses_no_more_than_the_cost(case, mechanism):
    made, _, replays = replayed(CASES[case], mechanism, WORST[::2], "values")
    cost, (epsilon, rho) = made.cost.for_values(), loss(*replays, shuffled=False)
    assert 0.05 < (rho / cost.rho if cost.delta else epsilon / cost.epsilon) <= 1 + 1e-9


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
