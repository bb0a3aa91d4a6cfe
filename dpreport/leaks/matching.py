"""What became of each column when a shared table was matched to the original."""

from typing import Literal

from dpreport.model import Model, Role

# Only the first two are measured. `absent` is the original's alone, and `added` the shared file's.
Fate = Literal[
    "compared", "identifier", "renumbered", "recoded", "empty", "ignored", "absent", "added"
]


class Column(Model):
    """The counts are of shared cells that hold a group, a `*`, or what no real row could hold."""

    name: str
    role: Role | None = None
    fate: Fate
    grouped: int = 0
    suppressed: int = 0
    strange: int = 0
