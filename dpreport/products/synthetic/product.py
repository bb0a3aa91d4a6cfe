"""The synthetic product: made-up rows, from a model that is fitted to noisy counts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dpreport.config import Config
from dpreport.model import Ints, round_up
from dpreport.notes import Note
from dpreport.privacy.additive import DISCRETE_GAUSSIAN
from dpreport.privacy.budget import RhoBudget
from dpreport.privacy.filter import Filter
from dpreport.privacy.loss import PrivacyLoss
from dpreport.privacy.noise import Noise
from dpreport.products.attack import DELTA, EPSILON, Attack
from dpreport.products.base import Product, Request
from dpreport.products.plan import Plan
from dpreport.products.proposal import Conflict, Proposal, Study
from dpreport.products.remedies import LOOSEST, Offer, Remedies, WholePlan
from dpreport.products.synthetic.plan import Stages, SyntheticPlan, usual_mechanism
from dpreport.products.synthetic.result import MOST_ILLOGICAL, SyntheticResult
from dpreport.schema.domain import Domain

# Synthetic tables differ from run to run, so a looser target has this much to spare.
_SPARE = 1.15


def _marginal_selected(which: int, runs: int, noise: Noise) -> Ints:
    """Choices at ρ = ε² / 8. The exponential mechanism leaks most about an unlikely one."""
    budget, scores = RhoBudget(EPSILON**2 / 8), np.array([which, 3.0 - which])
    return np.array([Filter(noise, budget).select(scores, 1, budget) for _ in range(runs)])


class Synthetic(Product):
    name = "synthetic"
    noun = "synthetic rows"
    gives = "Made-up rows that follow the real table’s patterns"
    good_for = "questions that are not known in advance"
    product = "Synthetic data"
    options = frozenset({"mechanism", "rows"})

    def by_default(self, config: Config) -> bool:
        return bool(config.policy.synthetic)

    def plan(self, request: Request) -> Plan:
        return SyntheticPlan.of(request)

    def attacks(self) -> Iterator[Attack]:
        loss = PrivacyLoss.within(EPSILON, DELTA)
        yield Attack.on_a_count("gaussian", self.name, DISCRETE_GAUSSIAN, loss)
        inputs = "Two marginals’ scores, and the same with one raised and one lowered by a person"
        yield Attack("selection", self.name, inputs, _marginal_selected)

    def propose(self, study: Study) -> Proposal | None:
        """The proposal from the first experiment of its kind, which an export follows."""
        config = study.config
        result = next((x for x in study.experiments if isinstance(x, SyntheticResult)), None)
        wanted = config.policy.synthetic or self.name in (config.policy.plan or ())
        if config.policy.synthetic is False or not (result or wanted):
            return None
        if not (result and result.example):
            missing = Note("synthetic.not-run" if study.rows else "advice.needs-rows")
            why = result.reason if result else None
            return Proposal(share=self.name, cost=None, accuracy=why or missing)
        example, needed, reason = result.example, result.needed, result.conflict
        conflict = Conflict(
            subject="The whole table", epsilon=needed, limit=result.ceiling, reason=reason
        )
        domains = [x.domain for x in study.marginals.attributes if x.name in result.attributes]
        study.remedies[self.name] = SyntheticRemedies(config, domains, result, example.mechanism)
        flags = ["--epsilon", f"{needed:g}"] if needed else []
        if needed and example.mechanism != usual_mechanism(config):
            flags += ["--mechanism", example.mechanism]
        return Proposal(
            share=self.name,
            cost=Stages.of(config, needed, domains).cost if needed else None,
            guarantee=result.guarantee,
            accuracy=Note("synthetic.accuracy", targets=result.targets),
            conflicts=[conflict] if reason else [],
            flags=flags,
        )


@dataclass(frozen=True)
class SyntheticRemedies(Remedies):
    """Looser targets for synthetic rows."""

    config: Config
    domains: Sequence[Domain]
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
            logical = not curve.illogical or curve.illogical[at] <= MOST_ILLOGICAL
            if logical and epsilon <= self.result.ceiling and max(targets.values()) <= LOOSEST:
                words = Note("budget.target", way="synthetic rows", targets=targets)
                cost = Stages.of(self.config, epsilon, self.domains).cost
                proposal = Proposal.outline("synthetic", cost)
                yield Offer("target", words, {("policy",): {"synthetic": targets}}, [proposal])
