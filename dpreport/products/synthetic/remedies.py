"""Looser targets for synthetic rows."""

from collections.abc import Iterator
from dataclasses import dataclass

from dpreport.config import Config
from dpreport.model import round_up
from dpreport.notes import Note
from dpreport.products.proposal import Proposal
from dpreport.products.remedies import LOOSEST, Offer, Remedies, WholePlan
from dpreport.products.synthetic.recipe import privacy_loss
from dpreport.products.synthetic.result import SyntheticResult

# Synthetic tables differ from run to run, so a looser target has this much to spare.
_SPARE = 1.15


@dataclass(frozen=True)
class SyntheticRemedies(Remedies):
    config: Config
    result: SyntheticResult
    mechanism: str

    def ladders(self, plan: WholePlan) -> list[Iterator[Offer]]:
        return [self._looser()]

    def _looser(self) -> Iterator[Offer]:
        """The errors that the rows had at each ε that was tried, from the ceiling down."""
        curve = next(x for x in self.result.curves if x.mechanism == self.mechanism)
        for at, epsilon in sorted(enumerate(curve.epsilon), key=lambda x: -x[1]):
            targets = {
                order: max(float(round_up(_SPARE * curve.metrics[order].high[at], 2)), most)
                for order, most in self.result.targets.items()
            }
            if epsilon <= self.result.ceiling and max(targets.values()) <= LOOSEST:
                words = Note("budget.target", way="synthetic rows", targets=targets)
                proposal = Proposal.outline("synthetic", privacy_loss(self.config, epsilon))
                yield Offer("target", words, {("policy",): {"synthetic": targets}}, [proposal])
