"""Contribution bounding: the most rows that one person may put into any figure."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dpreport.data.engines.source import Source, names
from dpreport.model import Ints
from dpreport.notes import Note
from dpreport.schema.profile import Cap


@dataclass(frozen=True)
class Contributions:
    """How many `people` have each number of `rows`, before those past the `maximum` are dropped."""

    rows: Ints
    people: Ints
    maximum: int

    @property
    def total(self) -> int:
        return int(self.rows @ self.people)

    @property
    def cap(self) -> Cap:
        excess = np.maximum(self.rows - self.maximum, 0)
        return Cap(
            people=int(self.people.sum()),
            people_capped=int(self.people[excess > 0].sum()),
            rows_dropped=int(excess @ self.people),
        )

    @property
    def loss(self) -> list[Note]:
        """A note of the rows that bounding leaves out of every figure, if it leaves out any."""
        lost = self.cap.rows_dropped
        return [Note("reading.cap-loss", cap=self.maximum, rows=lost, of=self.total)] * bool(lost)


@dataclass(frozen=True)
class ContributionBounder:
    """SQL that holds each person to a `maximum` of the `rows`. `person` says whose a row is."""

    source: Source
    rows: str
    person: str
    maximum: int

    def sample(self, ranking: Sequence[int], ties: Sequence[int]) -> str:
        """Each person's rows, sampled by their text in `ranking` alone, and never by their order.

        The hash takes in the person and numbers a row's copies. Without the first, everyone would
        keep the same value of a yes/no column; without the second, the rarer of their own.
        """
        dialect = self.source.dialect
        own = dialect.hash([self.person, *(f"c{i}" for i in ranking)])
        hashed = f"(SELECT *, {self.person} AS who, {own} AS h FROM {self.rows}) s"
        # Rows that differ can share a hash, and an engine breaks a tie by who else is in the table.
        copy = f"ROW_NUMBER() OVER (PARTITION BY who, h ORDER BY {names([*ranking, *ties]) or 'h'})"
        copies = f"(SELECT *, {copy} AS j FROM {hashed}) s"
        again = dialect.hash([f"CAST({x} AS {dialect.text})" for x in "hj"])
        luck = f"CASE WHEN j = 1 THEN h ELSE {again} END, h"
        order = f"ROW_NUMBER() OVER (PARTITION BY who ORDER BY {luck})"
        ranked = f"(SELECT *, {order} AS k FROM {copies}) s"
        cells = names(range(len(self.source.header)))
        return f"SELECT {cells} FROM {ranked} WHERE k <= {self.maximum}"

    def contributions(self) -> Contributions:
        each = f"SELECT COUNT(*) AS n FROM {self.rows} GROUP BY {self.person}"
        found = self.source.fetch(f"SELECT n, COUNT(*) AS people FROM ({each}) s GROUP BY n")
        rows, people = found.to_numpy(np.int64).reshape(-1, 2).T
        return Contributions(rows, people, self.maximum)
