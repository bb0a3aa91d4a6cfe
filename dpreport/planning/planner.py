"""The one plan: which products it holds, and what would bring it within the policy."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from dpreport.config import Config
from dpreport.model import Share
from dpreport.notes import Note
from dpreport.planning.editing import shown
from dpreport.privacy.accountant import Total
from dpreport.privacy.loss import PrivacyLoss
from dpreport.products import catalogue
from dpreport.products.catalogue import PRODUCTS
from dpreport.products.proposal import (
    ROUND_FIGURES,
    Conflict,
    Proposal,
    Remedy,
    RemedyKind,
    round_figure,
)
from dpreport.products.publication import publishable
from dpreport.products.remedies import Offer, Remedies
from dpreport.results.verdict import Assessment


@dataclass(frozen=True)
class Planner:
    """A plan to share the products in `shares`, on which changes are tried.

    `ledgers` has what was spent on each population that the table may be of. The plan is judged
    on the one that it would leave worst off. `refusals` stand whatever else is changed.
    """

    config: Config
    proposals: Sequence[Proposal]
    ledgers: Sequence[Sequence[PrivacyLoss]]
    public: bool
    shares: Sequence[Share] = ()
    refusals: Mapping[Share, Conflict] = field(default_factory=dict)

    @cached_property
    def assessed(self) -> Assessment:
        accountant = catalogue.sharing(self.config, self.shares).policy.accountant
        proposals = []
        for x in self.proposals:
            refused = [self.refusals[x.share]] if x.share in self.refusals else []
            conflicts = [*refused, *x.conflicts]
            proposals.append(x.replace(planned=x.share in self.shares, conflicts=conflicts))
        costs = [x.cost for x in proposals if x.pending and x.cost]
        worst = max(self.ledgers, key=lambda spent: accountant.gravity([*spent, *costs]))
        return Assessment(accountant, proposals, worst)

    @property
    def pending(self) -> list[Share]:
        return [x.share for x in self.assessed.pending]

    def of(self, shares: Sequence[Share]) -> "Planner":
        """The plan to share these products instead."""
        return replace(self, shares=shares)

    def alone(self, share: Share) -> "Planner":
        """The plan to share only this product under the same terms, with nothing spent."""
        config = catalogue.sharing(self.config, self.shares)
        own = [x.replace(done=False) for x in self.proposals if x.share == share]
        return replace(self, config=config, proposals=own, ledgers=[[]], shares=[share])

    def changed(self, *changed: Proposal) -> "Planner":
        """The plan with these proposals in it, each in place of its product's own."""
        new = {x.share: x for x in changed}
        proposals = [new.get(x.share, x) for x in self.proposals]
        return replace(self, proposals=proposals, shares=[*dict.fromkeys([*self.shares, *new])])

    def fits(self, *changed: Proposal) -> bool:
        return self.changed(*changed).assessed.fits

    def affordable(self, *changed: Proposal) -> bool:
        return self.changed(*changed).assessed.affordable

    def tried(self, offer: Offer) -> Remedy:
        """An offer as a remedy, which says whether the whole plan would then fit."""
        fits, total, edit = None, None, offer.edit
        if offer.proposals is not None:
            after = self.changed(*offer.proposals).assessed
            fits = None if after.fits and offer.partial else after.fits
            total = after.total.bound if fits else None
            policy = edit.get(("policy",), {})
            if fits and (most := self._release_epsilon(after, policy.get("max_epsilon"))):
                edit = {
                    **edit,
                    ("policy",): {**policy, "release_epsilon": policy.get("release_epsilon", most)},
                }
        return Remedy(
            kind=offer.kind,
            description=offer.description,
            fits=fits,
            total=total,
            **offer.figures,
            **shown(edit, self.config, public=self.public),
        )

    def _release_epsilon(self, plan: Assessment, ceiling: float | None) -> float | None:
        """What a release of this plan may spend, where the config's figure would be refused."""
        policy, accountant = self.config.policy, plan.accountant
        exported = [x.cost for x in plan.pending if x.cost and not publishable([x.share])]
        left = accountant.left(accountant.after(plan.spent, exported))
        room = min(left, ceiling or policy.max_epsilon)
        usual = policy.release_epsilon or (0 if policy.per else 1)
        if len(exported) == len(plan.costs) or usual <= room:
            return None
        # What an export needs comes from the true rows, so beside one only a round figure will do.
        figures = ROUND_FIGURES if exported else [math.floor(round(room * 1000, 6)) / 1000]
        return max((x for x in figures if x <= room), default=None)

    def recommended(self) -> list[Share]:
        """The most useful product that fits, or else the one that comes nearest, if any."""

        def merit(proposal: Proposal) -> tuple[bool, bool, bool, float]:
            # A refusal is mended with a setting, so it only decides between those that fit alike.
            judged = replace(self, shares=[proposal.share], refusals={}).assessed.judgement
            order = judged.total.epsilon if judged.broken else PRODUCTS[proposal.share].rank
            return judged.broken, not proposal.cost, proposal.share in self.refusals, order

        tried = [x for x in self._allowed if x.cost or x.conflicts]
        return [min(tried, key=merit).share] if tried else []

    def remedies(self, offers: Mapping[Share, Remedies], *, recommended: bool) -> Iterator[Remedy]:
        """The mildest change of each kind that makes the plan fit, where it does not."""
        if self.assessed.judgement.verdict not in ("over-limit", "conflict"):
            return
        yield from self._other_plans()
        plans = [(self, x) for x in self.pending]
        if recommended and "counts" not in self.shares:
            plans.append((self.of(["counts"]), "counts"))
        for plan, share in plans:
            for ladder in offers[share].ladders(plan):
                yield from plan._mildest(ladder)
        yield from self._higher_limit()

    @property
    def _allowed(self) -> list[Proposal]:
        return [x for x in self.proposals if catalogue.possible(self.config, x.share)]

    def _mildest(self, ladder: Iterable[Offer]) -> list[Remedy]:
        """The first offer under which this plan fits and shares something, naming the plan."""
        for offer in ladder:
            after = self.changed(*offer.proposals or ()).assessed
            if after.fits and after.costs:
                policy = {"plan": self.shares, **offer.edit.get(("policy",), {})}
                others = {path: x for path, x in offer.edit.items() if path != ("policy",)}
                return [self.tried(replace(offer, edit={("policy",): policy, **others}))]
        return []

    def _other_plans(self) -> Iterator[Remedy]:
        """The plan less one product, or another product in its place."""
        for share in (x.share for x in self._allowed if not x.done):
            kind: RemedyKind = "drop" if share in self.shares else "instead"
            plan = self.of([x for x in self.shares if x != share] if kind == "drop" else [share])
            words = Note(f"budget.{kind}", way=PRODUCTS[share].noun)
            yield from plan._mildest([Offer(kind, words, {}, [])])

    def _higher_limit(self) -> list[Remedy]:
        """The least round limit that fits, unless it would protect no one.

        The ceiling rises with it where that is the policy's, and so does what a release spends.
        """
        policy = self.config.policy
        needs = [y.dear and y.epsilon for x in self.assessed.pending for y in x.conflicts]
        own_ceilings = any(x.max_epsilon for x in self.config.attributes.values())
        if not all(needs) or (needs and own_ceilings):
            return []
        ceiling = max(map(round_figure, filter(None, needs)), default=0)
        raised = replace(self, proposals=[x.replace(conflicts=[]) for x in self.proposals])
        limit = policy.total_epsilon or 0
        # The filter's figure moves with the limit, so the first guess may fall short.
        while (judged := raised.assessed.judgement).verdict == "over-limit":
            limit = round_figure(max(judged.total.epsilon, 1.001 * limit))
            looser = policy.model_copy(update={"total_epsilon": limit})
            raised = replace(raised, config=self.config.model_copy(update={"policy": looser}))
        limits = {"total_epsilon": limit, "max_epsilon": ceiling}
        if not (lines := {key: x for key, x in limits.items() if x > getattr(policy, key)}):
            return []
        if judged.total.faint or Total(bound=max(lines.values())).faint:
            return []
        spends = round_figure(judged.proposed.epsilon)
        words = Note("budget.limit", total=judged.total.epsilon, limits=lines)
        room = min(raised.assessed.accountant.left(judged.spent), max(ceiling, policy.max_epsilon))
        shown_whole = len(publishable(self.pending)) == len(self.pending)
        if shown_whole and not policy.per and (policy.release_epsilon or 1) < spends <= room:
            lines = {**lines, "release_epsilon": spends}
        return raised._mildest([Offer("limit", words, {("policy",): lines}, [])])
