"""What an audit found."""

from typing import Literal

from dpreport.auditing.contest import Leaks, Verdict
from dpreport.metrics.usefulness import Usefulness
from dpreport.model import Model, Role

# The first three are examined. `absent` is the original's alone, and `added` the shared file's.
# `empty` is blank in the shared file, and `unused` in the original too.
Fate = Literal[
    "compared",
    "identifier",
    "renumbered",
    "recoded",
    "empty",
    "unused",
    "ignored",
    "absent",
    "added",
]
_UNEXAMINED = ("added", "recoded", "ignored")
# An audit is incomplete if this share of the cells went unexamined, or with the blank ones that.
MOST_UNEXAMINED, MOST_LOST = 1 / 4, 1 / 2


class ColumnMatch(Model):
    """A column's fate, and its `title` in the shared file if that is a new one.

    The counts are of its shared cells with a group, with `*`, with what no real row could hold,
    and with a new code for a real value.
    """

    name: str
    role: Role | None = None
    fate: Fate
    title: str | None = None
    grouped: int = 0
    suppressed: int = 0
    strange: int = 0
    recoded: int = 0


class Group(Model):
    """The `rows` that have these `values`, all of which have one `value` of another `column`."""

    values: dict[str, str]
    rows: int
    people: int
    column: str
    value: str


class Grouping(Model):
    """Real rows in groups by `columns`, of which the smallest has `k` people.

    `unique` is the share of rows that are like no other in all the table's columns. `homogeneous`
    is the share whose group has one value of a sensitive column, and `by_column` has it for each.
    `given_away` and `described` start with what is least likely to be guessed otherwise.
    """

    columns: list[str]
    groups: int
    k: int
    unique: float
    homogeneous: float
    homogeneous_groups: int
    by_column: dict[str, float]
    given_away: list[str]
    described: list[Group]


class Described(Model):
    name: str
    rows: int


class CopiedRow(Model):
    """A shared row beside the real one that it copies, as written, by column."""

    shared: dict[str, str]
    original: dict[str, str]


class Audit(Model):
    """Everything that an audit's page shows. It is computed from the true data.

    With `holdout_seen`, the shared table copies the holdout, which then counts as original.
    `drifted` names the columns in which the holdout is unlike the original. `usefulness` is None
    if only identifiers were shared, and `examples` is empty unless rows may be shown.
    `grouping` is there if the shared rows are real ones whose values were put in groups.
    """

    version: str
    date: str
    seed: int
    original: Described
    shared: Described
    holdout: Described | None
    holdout_seen: bool
    columns: list[ColumnMatch]
    drifted: list[str]
    usefulness: Usefulness | None
    leaks: Leaks
    examples: list[CopiedRow]
    grouping: Grouping | None = None

    @property
    def verdict(self) -> Verdict | Literal["incomplete"]:
        """`leak` if any attack shows one. `no-evidence` never means that there is none."""
        if self.leaks.verdict != "leak" and self.incomplete:
            return "incomplete"
        return self.leaks.verdict

    @property
    def incomplete(self) -> bool:
        """Whether too little of the shared table could be examined."""
        lost = self.unexamined_share + len(self.blank) / len(self._in_file)
        return self.unexamined_share >= MOST_UNEXAMINED or lost >= MOST_LOST

    @property
    def controlled(self) -> bool:
        """Whether there was a holdout that could serve as a control."""
        return self.holdout is not None and not self.holdout_seen

    @property
    def unexamined(self) -> list[str]:
        """The shared table's columns that hold values which no attack looked at."""
        return [x.name for x in self._in_file if self._unexamined(x) >= MOST_UNEXAMINED]

    @property
    def unexamined_share(self) -> float:
        """The share of the shared table's cells that hold such values."""
        return sum(map(self._unexamined, self._in_file)) / len(self._in_file)

    @property
    def blank(self) -> list[str]:
        """The columns that have values in the original and none in the shared table."""
        return [x.name for x in self.columns if x.fate == "empty"]

    @property
    def _in_file(self) -> list[ColumnMatch]:
        return [x for x in self.columns if x.fate not in ("absent", "unused")]

    def _unexamined(self, column: ColumnMatch) -> float:
        if column.fate == "compared":
            return column.strange / self.shared.rows
        return float(column.fate in _UNEXAMINED)
