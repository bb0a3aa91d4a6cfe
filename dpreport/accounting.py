"""What a person is promised in all, and what that means in odds."""

import math
from collections.abc import Iterable
from typing import Literal

from dpreport.model import Model, Share, Unit


class Spend(Model):
    """One line of the ledger. `epsilon` is one `unit`'s guarantee over all its attributes."""

    release: str
    what: Literal["snapshot", "export"]
    share: Share
    model: Literal["central", "local"]
    epsilon: float | None
    delta: float = 0
    unit: Unit = "row"
    mechanisms: list[str] = []
    attributes: list[str] = []
    date: str = ""

    def for_person_with(self, rows: int) -> "Spend":
        """By group privacy, k rows are promised k ε, and k e^((k − 1) ε) δ."""
        if self.unit == "person" or self.epsilon is None:
            return self
        delta = min(rows * math.exp(min((rows - 1) * self.epsilon, 600)) * self.delta, 1)
        changes = {"unit": "person", "epsilon": rows * self.epsilon, "delta": delta}
        return self.replace(**changes)


class Total(Model):
    """The two promises, kept apart, and the one figure that covers both."""

    counts: float = 0
    records: float = 0
    delta: float = 0
    unbounded: bool = False

    @property
    def epsilon(self) -> float:
        """Changing a value is a removal and an addition, so counts weigh double."""
        return math.inf if self.unbounded else round(self.records + 2 * self.counts, 12)

    def plus(self, share: Share, epsilon: float | None, delta: float = 0) -> "Total":
        """This total after one more release. An ε of None is a release with no guarantee."""
        if epsilon is None:
            return self.replace(unbounded=True)
        if share == "counts":
            delta *= 1 + math.exp(min(epsilon, 700))
        total = round(getattr(self, share) + epsilon, 12)
        return self.replace(**{share: total, "delta": min(1.0, self.delta + delta)})


def total_of(spends: Iterable[Spend]) -> Total:
    total = Total()
    for spend in spends:
        total = total.plus(spend.share, spend.epsilon, spend.delta)
    return total
