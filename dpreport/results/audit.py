"""What an audit found."""

from dpreport.leaks import Leaks, Verdict
from dpreport.leaks.matching import Column
from dpreport.metrics.usefulness import Usefulness
from dpreport.model import Model


class Described(Model):
    name: str
    rows: int


class Example(Model):
    """A shared row beside the real one that it copies, as written, by column."""

    shared: dict[str, str]
    original: dict[str, str]


class Audit(Model):
    """Everything that an audit's page shows. It is computed from the true data.

    `drifted` names the columns in which the holdout is unlike the original. `usefulness` is None
    if only identifiers were shared, and `examples` is empty unless rows may be shown.
    """

    version: str
    date: str
    seed: int
    original: Described
    shared: Described
    holdout: Described | None
    columns: list[Column]
    drifted: list[str]
    usefulness: Usefulness | None
    leaks: Leaks
    examples: list[Example]

    @property
    def verdict(self) -> Verdict:
        """`leak` if any attack shows one. `no-evidence` never means that there is none."""
        return self.leaks.verdict
