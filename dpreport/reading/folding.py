"""Which labels and extremes belong to too few people for the internal site to show."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from dpreport.model import RARE, Bools, Ints
from dpreport.reading.column import Column
from dpreport.sources.table import Table

# The values in doubt whose holders are looked up. Any beyond are taken to be rare.
LOOKED_UP = 2_000


@dataclass(frozen=True)
class Folding:
    table: Table
    position: int
    column: Column

    @property
    def _enough_rows(self) -> int:
        """So many rows cannot belong to fewer than RARE people."""
        return (RARE - 1) * self.table.config.data.max_rows_per_person + 1

    def rare_labels(self) -> Bools:
        counts = self.column.counts
        rare = counts < self._enough_rows
        for value, people in self._holders(np.flatnonzero(rare & (counts >= RARE))).items():
            rare[value] = len(people) < RARE
        return rare

    def inner_range(self) -> tuple[float, float] | None:
        """The range once the four most extreme people at each end are left out, if any is left."""
        order = np.arange(len(self.column.points))
        low, high = self._first_safe(order), self._first_safe(order[::-1])
        if low is None or high is None or low > high:
            return None
        return float(self.column.points[low]), float(self.column.points[high])

    def _first_safe(self, order: Ints) -> int | None:
        certain = int(np.searchsorted(self.column.counts[order].cumsum(), self._enough_rows))
        holders, seen = self._holders(order[:certain]), set()
        for value in order[: min(certain, LOOKED_UP)].tolist():
            seen |= holders[value]
            if len(seen) >= RARE:
                return int(value)
        return int(order[certain]) if certain < len(order) else None

    def _holders(self, values: Ints) -> defaultdict[int, set[int]]:
        holders: defaultdict[int, set[int]] = defaultdict(set)
        if self._enough_rows == RARE:
            return holders
        spellings = np.flatnonzero(np.isin(self.column.codes, values[:LOOKED_UP]))
        value_of = {self.column.texts[i]: int(self.column.codes[i]) for i in spellings}
        if value_of:
            found = self.table.holders(self.position, list(value_of))
            for text, person in zip(found["v"], found["p"], strict=True):
                holders[value_of[text]].add(person)
        return holders
