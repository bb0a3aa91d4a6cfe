"""The one plan: which ways it holds, and what would bring it within the policy."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from dpreport.config import Config
from dpreport.model import Share, round_up, significant
from dpreport.notes import Note
from dpreport.privacy.loss import PrivacyLoss
from dpreport.products import catalogue
from dpreport.products.per_attribute.product import PerAttribute
from dpreport.products.per_attribute.recommend import Advice
from dpreport.products.proposal import Proposal, Recommendation, Remedy
from dpreport.products.remedies import Edit, shown
from dpreport.products.synthetic.recipe import privacy_loss
from dpreport.products.synthetic.result import SyntheticResult
from dpreport.results.verdict import Judgement, judge
from dpreport.studies.base import ExperimentResult

# A target is loosened by the least of these factors that will do.
_LOOSER = (1.25, 1.5, 2, 2.5, 3, 4, 5, 7, 10, 15, 20, 30)
# Where more of the rows than this are in the wrong cell, the figures are not worth sharing.
_LOOSEST = 0.3
# Synthetic tables differ from run to run, so a looser target for one has this much to spare.
_SPARE = 1.15


@dataclass(frozen=True)
class Planner:
    """Tries plans against the policy. `ledgers` has what was spent on each possible population."""

    config: Config
    proposals: Sequence[Proposal]
    ledgers: Sequence[Sequence[PrivacyLoss]]
    advice: Sequence[Advice]
    experiments: Sequence[ExperimentResult]
    public: bool = False

    def marked(self, plan: Collection[Share]) -> list[Proposal]:
        return [x.replace(planned=x.share in plan) for x in self.proposals]

    def spent(self, plan: Collection[Share]) -> Sequence[PrivacyLoss]:
        """The costs of the population that this plan would leave worst off."""
        terms = catalogue.sharing(self.config, plan).policy.terms
        costs = [x.cost for x in self.marked(plan) if x.pending and x.cost]
        return max(self.ledgers, key=lambda spent: terms.gravity([*spent, *costs]))

    def judged(self, plan: Collection[Share], publishing: PrivacyLoss | None = None) -> Judgement:
        terms = catalogue.sharing(self.config, plan).policy.terms
        return judge(terms, self.marked(plan), self.spent(plan), publishing)

    def recommended(self) -> list[Share]:
        """The most useful way that fits, or else the one that comes nearest, if any was tried."""

        def merit(proposal: Proposal) -> tuple[bool, bool, float]:
            judged, rank = self.judged([proposal.share]), catalogue.PRODUCTS[proposal.share].rank
            return judged.broken, not proposal.cost, judged.total.epsilon if judged.broken else rank

        tried = [x for x in self.proposals if (x.cost or x.conflicts) and self._allowed(x.share)]
        return [min(tried, key=merit).share] if tried else []

    def remedies(self, plan: Sequence[Share], *, recommended: bool) -> list[Remedy]:
        """Changes that were each tried on the whole plan, and make it fit."""
        if self.judged(plan).verdict not in ("over-limit", "conflict"):
            return []
        found = [*self._other_plans(plan)]
        for share in (x.share for x in self.marked(plan) if x.pending):
            found += [*self._looser(plan, share), *self._fewer_columns(plan, share)]
        if recommended and "counts" not in plan:
            found += [*self._looser(["counts"], "counts")]
            found += self._fewer_columns(["counts"], "counts")
        return [*found, *self._higher_limit(plan)]

    def _remedy(
        self,
        kind: Any,
        total: float,
        policy: dict[str, Any],
        more: Edit | None = None,
        **facts: Any,
    ) -> Remedy:
        edit = shown({("policy",): policy, **(more or {})}, self.config, public=self.public)
        description = Note(f"budget.{kind}", total=total, **facts)
        return Remedy(kind=kind, description=description, total=total, fits=True, **edit)

    def _allowed(self, share: Share) -> bool:
        return catalogue.PRODUCTS[share].can_protect(
            catalogue.sharing(self.config, [share]).policy.protects
        )

    def _total(self, plan: Collection[Share], changed: Proposal | None = None) -> float | None:
        """The plan's total with one proposal changed, or None where it still does not fit."""
        proposals = [changed if changed and x.share == changed.share else x for x in self.proposals]
        judged = replace(self, proposals=proposals).judged(plan)
        fits = judged.proposed.epsilon and not judged.broken and judged.verdict != "too-close"
        return judged.total.epsilon if fits else None

    def _other_plans(self, plan: Sequence[Share]) -> Iterator[Remedy]:
        """The plan less one way, or another way in its place."""
        for proposal in (x for x in self.proposals if not x.done and self._allowed(x.share)):
            share = proposal.share
            other = [x for x in plan if x != share] if share in plan else [share]
            if total := self._total(other):
                kind: Any = "drop" if share in plan else "instead"
                yield self._remedy(kind, total, {"plan": other}, way=catalogue.PRODUCTS[share].noun)

    def _looser(self, plan: Sequence[Share], share: Share) -> Iterator[Remedy]:
        way = catalogue.PRODUCTS[share]
        tries = self._looser_each(plan, way) if isinstance(way, PerAttribute) else iter(())
        for targets, proposal in self._looser_table() if share == "synthetic" else tries:
            if total := self._total(plan, proposal):
                policy = {"plan": plan, share: targets}
                yield self._remedy("target", total, policy, way=way.noun, targets=targets)
                return

    def _looser_each(
        self, plan: Sequence[Share], way: PerAttribute
    ) -> Iterator[tuple[dict[str, float], Proposal | None]]:
        """Ever looser targets for each attribute. The curves rule out those that cannot fit."""
        own = [(row, curve) for row, curve in self.advice if row.share == way.name]

        def proposal(targets: dict[str, float], factor: float | None = None) -> Proposal | None:
            rows = []
            for row, curve in own:
                written = getattr(self.config.attribute(row.attribute), way.name)
                if curve and row.rule == "target" and not written:
                    candidate = replace(curve.candidate, targets=targets)
                    row = _at(row, curve.epsilon_for(factor) if factor else candidate.solve())
                rows.append(row)
            return way.gather(rows)

        for factor in _LOOSER if own else ():
            asked = getattr(self.config.policy, way.name) or {}
            targets = {metric: float(significant(x * factor, 2)) for metric, x in asked.items()}
            if targets.get("misplaced", 0) <= _LOOSEST and self._total(
                plan, proposal(targets, factor)
            ):
                yield targets, proposal(targets)

    def _looser_table(self) -> Iterator[tuple[dict[str, float], Proposal | None]]:
        """The errors that synthetic rows had at each ε that was tried, from the ceiling down."""
        result = next((x for x in self.experiments if isinstance(x, SyntheticResult)), None)
        if not (result and result.example):
            return
        curve = next(x for x in result.curves if x.mechanism == result.example.mechanism)
        for at, epsilon in sorted(enumerate(curve.epsilon), key=lambda x: -x[1]):
            targets = {
                order: max(float(round_up(_SPARE * curve.metrics[order].high[at], 2)), most)
                for order, most in result.targets.items()
            }
            if epsilon <= result.ceiling and max(targets.values()) <= _LOOSEST:
                cost, accuracy = privacy_loss(self.config, epsilon), Note("ways.no-answer")
                yield targets, Proposal(share="synthetic", cost=cost, accuracy=accuracy)

    def _fewer_columns(self, plan: Sequence[Share], share: Share) -> Iterator[Remedy]:
        """Leave out the attributes in conflict, and then the dearest, until the rest fit."""
        if not isinstance(way := catalogue.PRODUCTS[share], PerAttribute):
            return
        rows = [row for row, _ in self.advice if row.share == share]
        rows.sort(key=lambda x: (x.verdict != "ok", x.guaranteed_epsilon or 0))
        for count in range(len(rows) - 1, 0, -1):
            if total := self._total(plan, way.gather(rows[:count])):
                tables: Edit = {("attributes", x.attribute): {share: False} for x in rows[count:]}
                kept = [x.attribute for x in rows[:count]]
                facts: dict[str, Any] = {"way": way.noun, "kept": kept, "dropped": len(tables)}
                yield self._remedy("columns", total, {"plan": plan}, tables, **facts)
                return

    def _higher_limit(self, plan: Sequence[Share]) -> Iterator[Remedy]:
        """The least round limit that fits, and the ceiling with it where that is the policy's."""
        policy = self.config.policy
        needs = [y.epsilon for x in self.marked(plan) if x.pending for y in x.conflicts]
        own_ceilings = any(x.max_epsilon for x in self.config.attributes.values())
        if not all(needs) or (needs and own_ceilings):
            return
        ceiling = float(round_up(max(filter(None, needs), default=0), 2))
        raised = replace(self, proposals=[x.replace(conflicts=[]) for x in self.proposals])
        limit = policy.total_epsilon or 0
        # The filter's figure moves with the limit, so the first guess may fall short.
        while (judged := raised.judged(plan)).verdict == "over-limit":
            limit = float(round_up(max(judged.total.epsilon, 1.001 * limit), 2))
            looser = policy.model_copy(update={"total_epsilon": limit})
            raised = replace(raised, config=self.config.model_copy(update={"policy": looser}))
        limits = {"total_epsilon": limit, "max_epsilon": ceiling}
        lines = {key: x for key, x in limits.items() if x > getattr(policy, key)}
        if lines and (total := raised._total(plan)):
            yield self._remedy("limit", total, {"plan": plan, **lines}, limits=lines)


def _at(row: Recommendation, epsilon: float | None) -> Recommendation:
    """A recommendation at another ε, as far as its cost and its verdict go."""
    verdict = "ok" if epsilon and epsilon <= row.ceiling else "conflict"
    return row.replace(guaranteed_epsilon=epsilon, likely=None, verdict=verdict)
