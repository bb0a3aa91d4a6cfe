"""The whole plan against its policy, on which a remedy is tried."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from dpreport.accounting import Cost, Terms, Total
from dpreport.model import Share


@dataclass(frozen=True)
class Room:
    """What the ledger has `spent`, and the `costs` of the planned ways that are still to come.

    `conflicts` are those ways that have a target over its ceiling.
    """

    terms: Terms
    spent: Sequence[Cost]
    costs: Mapping[Share, Cost | None]
    conflicts: frozenset[Share]

    def after(self, share: Share, cost: Cost | None, *, conflict: bool = False) -> "Room":
        """The plan with this way at another cost."""
        conflicts = self.conflicts | {share} if conflict else self.conflicts - {share}
        return replace(self, costs={**self.costs, share: cost}, conflicts=conflicts)

    @property
    def total(self) -> Total:
        return self.terms.after(self.spent, filter(None, self.costs.values()))

    @property
    def affordable(self) -> bool:
        return not (self.total.unbounded or self.terms.broken(self.total))

    @property
    def fits(self) -> bool:
        """Whether the report's verdict on this plan would be within the policy."""
        return self.affordable and not self.conflicts
