"""How a product offers changes to the config, which the planner tries on the whole plan."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from dpreport.model import Share
from dpreport.notes import Note
from dpreport.products.proposal import Proposal, Remedy, RemedyKind

# For the names that lead to each table of the config, the keys to set in it. None deletes one.
Edit = Mapping[tuple[str, ...], Mapping[str, Any]]

# Where more of the rows than this are in the wrong cell, the figures are not worth sharing.
LOOSEST = 0.3


@dataclass(frozen=True)
class Offer:
    """A candidate edit, with the `proposals` that it would lead to where they can be worked out.

    It is `partial` where it also changes a product whose new proposal is not among them. `figures`
    are further fields of its `Remedy`.
    """

    kind: RemedyKind
    description: Note
    edit: Edit
    proposals: Sequence[Proposal] | None
    figures: Mapping[str, Any] = field(default_factory=dict)
    partial: bool = False


class WholePlan(Protocol):
    """What a product may ask of the planner. A `changed` proposal takes its product's place."""

    @property
    def pending(self) -> list[Share]: ...

    def alone(self, share: Share) -> "WholePlan": ...

    def fits(self, *changed: Proposal) -> bool: ...

    def affordable(self, *changed: Proposal) -> bool: ...

    def tried(self, offer: Offer) -> Remedy: ...


class Remedies:
    """One product's offers of changes to the config. This base class makes none."""

    def ladders(self, plan: WholePlan) -> Iterable[Iterable[Offer]]:
        """For a plan that does not fit, each kind of change from the mildest up."""
        return ()

    def added_to(self, proposal: Proposal, plan: WholePlan) -> Proposal:
        """The proposal with the remedies that the product's own pages show."""
        return proposal
