"""Which labels and extremes belong to too few people for the internal site to show."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from dpreport.model import RARE, Bools, Ints
from dpreport.reading.column import ParsedColumn
from dpreport.sources.table import Table

# The values in doubt whose holders are looked up. Any beyond are taken to be rare.
LOOKED_UP = 2_000


@dataclass(frozen=True)
class Folding:
    table: Table
    position: int
    column: ParsedColumn

    @property
    def enough_rows(self) -> int:
        """So many rows cannot belong to fewer than RARE people."""
        return (RARE - 1) * self.table.config.data.max_rows_per_person + 1

    def rare_labels(self) -> Bools:
        counts = self.column.counts
        rare = counts < self.enough_rows
        doubtful = np.flatnonzero(rare & (counts >= RARE))[:LOOKED_UP]
        for value, people in self._holders(doubtful).items():
            rare[value] = len(people) < RARE
        return rare

    def inner_range(self) -> tuple[float, float] | None:
        """The range once the four most extreme people at each end are left out, if any is left."""
        rising = np.arange(len(self.column.points))
        ends = [(order, self._in_doubt(order)) for order in (rising, rising[::-1])]
        holders = self._holders(np.concatenate([order[:n][:LOOKED_UP] for order, n in ends]))
        low, high = (_first_safe(order, doubtful, holders) for order, doubtful in ends)
        if low is None or high is None or low > high:
            return None
        return float(self.column.points[low]), float(self.column.points[high])

    def _in_doubt(self, order: Ints) -> int:
        """How many values come before the one that brings enough rows."""
        return int(np.searchsorted(self.column.counts[order].cumsum(), self.enough_rows))

    def _holders(self, values: Ints) -> defaultdict[int, set[int]]:
        holders: defaultdict[int, set[int]] = defaultdict(set)
        if self.enough_rows == RARE:
            return holders
        spellings = np.flatnonzero(np.isin(self.column.codes, values))
        value_of = {self.column.texts[i]: int(self.column.codes[i]) for i in spellings}
        if value_of:
            found = self.table.holders(self.position, list(value_of))
            for text, person in zip(found["v"], found["p"], strict=True):
                holders[value_of[text]].add(person)
        return holders


def _first_safe(order: Ints, doubtful: int, holders: defaultdict[int, set[int]]) -> int | None:
    seen: set[int] = set()
    for value in order[:doubtful].tolist():
        seen |= holders[value]
        if len(seen) >= RARE:
            return int(value)
    return int(order[doubtful]) if doubtful < len(order) else None
