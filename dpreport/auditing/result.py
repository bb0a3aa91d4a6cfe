"""What an audit found."""

from typing import Literal

from dpreport.auditing.contest import Leaks, Verdict
from dpreport.metrics.usefulness import Usefulness
from dpreport.model import Model, Role

# Only the first two are measured. `absent` is the original's alone, and `added` the shared file's.
Fate = Literal[
    "compared", "identifier", "renumbered", "recoded", "empty", "ignored", "absent", "added"
]


class ColumnMatch(Model):
    """A column's fate, and its shared cells with a group, a `*`, or what no real row could."""

    name: str
    role: Role | None = None
    fate: Fate
    grouped: int = 0
    suppressed: int = 0
    strange: int = 0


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

    @property
    def verdict(self) -> Verdict:
        """`leak` if any attack shows one. `no-evidence` never means that there is none."""
        return self.leaks.verdict

    @property
    def controlled(self) -> bool:
        """Whether there was a holdout that could serve as a control."""
        return self.holdout is not None and not self.holdout_seen

    @property
    def unexamined(self) -> list[str]:
        """The shared table's columns that hold values which no attack looked at."""
        fates = ("added", "recoded", "renumbered", "ignored")
        return [x.name for x in self.columns if x.fate in fates]
