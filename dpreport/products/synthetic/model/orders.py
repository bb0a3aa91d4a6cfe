"""Rules that one column is never above another, as `always` writes them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

import numpy as np

from dpreport.config import column_key
from dpreport.errors import InputError
from dpreport.model import Bools
from dpreport.products.synthetic.model.grid import Grid
from dpreport.products.synthetic.model.rules import Rule
from dpreport.products.synthetic.model.tables import Values


@dataclass(frozen=True)
class Order:
    """`low` ≤ `high`, or < if it is `strict`, in every row that has both.

    `source` says where the config has it.
    """

    low: str
    high: str
    strict: bool = False
    source: str = ""

    def __str__(self) -> str:
        return f"{self.high} {'>' if self.strict else '>='} {self.low}"

    def broken_by(self, values: Values) -> Bools:
        low, high = values[self.low], values[self.high]
        return np.asarray(low >= high if self.strict else low > high)


def arranged(
    orders: Sequence[Order], grids: Mapping[str, Grid], rules: Sequence[Rule]
) -> list[Order]:
    """The orders from the lowest column up. Refuses the first that no row could keep."""
    found: list[Order] = []
    for count, order in enumerate(orders, 1):
        sorter = TopologicalSorter[str]()
        for x in orders[:count]:
            sorter.add(x.high, x.low)
        try:
            rank = list(sorter.static_order())
        except CycleError as error:
            raise InputError(
                f"{order.source}: the rules go in a circle, through {', '.join(error.args[1][1:])}."
            ) from None
        found = sorted(orders[:count], key=lambda x: rank.index(x.high))
        if not _possible(found, grids, rules):
            raise InputError(
                f"{order.source}: no row can keep this, given the bounds and the other rules."
            )
    return found


def enforce(orders: Sequence[Order], values: Values, grids: Mapping[str, Grid]) -> None:
    """Raises each value that is too low, and where its bound stops that, lowers the other."""
    for x in orders:
        grid, broken = grids[x.high], x.broken_by(values)
        raised = grid.above(values[x.low][broken], strict=x.strict)
        values[x.high][broken] = raised.clip(*grid.limits)
    for x in reversed(orders):
        grid, broken = grids[x.low], x.broken_by(values)
        lowered = grid.below(values[x.high][broken], strict=x.strict)
        values[x.low][broken] = lowered.clip(*grid.limits)


def _possible(orders: Sequence[Order], grids: Mapping[str, Grid], rules: Sequence[Rule]) -> bool:
    """Whether each column has a value that keeps the orders, and the rules on it alone."""
    alone = [x for rule in rules if len(rule.scope) == 1 for x in rule.conditions.values()]
    least: Values = {}
    highs = [x.high for x in orders]
    for name in dict.fromkeys([*(x.low for x in orders if x.low not in highs), *highs]):
        grid = grids[name]
        floors = [grid.above(least[x.low], strict=x.strict) for x in orders if x.high == name]
        tried = grid.above(grid.levels[0].clip(np.max([[grid.limits[0]], *floors])))
        allowed = tried <= grid.limits[1]
        for condition in (x for x in alone if column_key(x.column) == column_key(name)):
            allowed &= ~condition.holds(tried)
        if not allowed.any():
            return False
        least[name] = tried[allowed][:1]
    return True
