"""What the table looks like, column by column (Rodrigues et al. 2025)."""

import numpy as np

from dpreport.model import AttributeType, Ints, Model, Role, significant
from dpreport.notes import Note

RANKS_SHOWN = 60
# From this many columns on, a table needs this many people for each.
_WIDE, _PEOPLE_PER_COLUMN = 5, 10


class Spread(Model):
    """How rows spread over distinct values. `shares` is cumulative, at each of `ranks`."""

    distinct: int
    entropy: float | None
    commonest: int | None
    ranks: list[int] = []
    shares: list[float] = []


class ColumnProfile(Model):
    """`estimated` marks a spread taken from a sample or from noisy counts.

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
    """What `max_rows_per_person` did."""

    people: int
    people_capped: int
    rows_dropped: int


class Profile(Model):
    """`notes` say how the table was read; `warnings` bear on the guarantee."""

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
    """From the number of rows that hold each value. Entropy is in nats."""
    held = np.sort(counts[counts > 0])[::-1]
    if not len(held):
        return Spread(distinct=0, entropy=None, commonest=None)
    shares = held / held.sum()
    ranks = np.unique(np.geomspace(1, len(held), RANKS_SHOWN).round().astype(np.int64))
    return Spread(
        distinct=len(held),
        entropy=abs(float(significant(shares @ np.log(shares)))),
        commonest=int(held[0]),
        ranks=ranks.tolist(),
        shares=significant(shares.cumsum()[ranks - 1], 4).tolist(),
    )
