"""What the table looks like, column by column (Rodrigues et al. 2025)."""

import numpy as np
import pandas as pd

from dpreport.model import AttributeType, Ints, Model, Role, significant
from dpreport.notes import Note

RANKS_SHOWN = 60
# From this many columns on, a table needs this many people for each.
_WIDE, _PEOPLE_PER_COLUMN = 5, 10


class Spread(Model):
    """How rows spread over distinct values. `entropy` is in nats, `shares` cumulative by rank."""

    distinct: int
    entropy: float | None
    commonest: int | None
    ranks: list[int] = []
    shares: list[float] = []


class ColumnProfile(Model):
    """One column's type, role and spread. An `estimated` spread is of a sample or noisy counts.

    `outside` is how many of the `written` cells, those that are not blank, fall outside what is
    declared of the column. Both are 0 where nothing is declared, and in a public report.
    """

    name: str
    type: AttributeType
    role: Role
    role_reason: Note
    rows: int
    missing: int
    spread: Spread
    estimated: bool = False
    outside: int = 0
    written: int = 0
    notes: list[Note] = []
    description: str | None = None


class Cap(Model):
    """What contribution bounding to `max_rows_per_person` did."""

    people: int
    people_capped: int
    rows_dropped: int


class Profile(Model):
    """A table's columns. `notes` say how it was read, and `warnings` bear on the guarantee."""

    rows: int
    columns: list[ColumnProfile]
    cap: Cap | None = None
    notes: list[Note] = []
    warnings: list[Note] = []

    @property
    def too_small(self) -> Note | None:
        people = self.cap.people if self.cap else self.rows
        columns = sum(x.role in ("quasi-identifier", "sensitive") for x in self.columns)
        if columns < _WIDE or people >= _PEOPLE_PER_COLUMN * columns:
            return None
        return Note("reading.too-small", people=people, capped=bool(self.cap), columns=columns)


def spread_of(counts: Ints) -> Spread:
    """The spread of values, from the number of rows that hold each."""
    return spread_from(pd.Series(counts[counts > 0]).value_counts().sort_index())


def spread_from(frequencies: "pd.Series[int]") -> Spread:
    """The same, from how many values (the entries) have each count (the rising index)."""
    if frequencies.empty:
        return Spread(distinct=0, entropy=None, commonest=None)
    sizes, values = frequencies.index.to_numpy(np.float64)[::-1], frequencies.to_numpy()[::-1]
    shares = sizes / (sizes @ values)
    ranks = np.unique(np.geomspace(1, values.sum(), RANKS_SHOWN).round().astype(np.int64))
    held = np.interp(ranks, [0, *values.cumsum()], [0, *(shares * values).cumsum()])
    return Spread(
        distinct=int(values.sum()),
        entropy=abs(float(significant((values * shares) @ np.log(shares)))),
        commonest=int(sizes[0]),
        ranks=ranks.tolist(),
        shares=significant(held, 4).tolist(),
    )
