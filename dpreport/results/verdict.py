"""The one place that decides where a plan stands against its policy.

The planner, `check` and the pages all read their answers from here.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from dpreport.model import Model
from dpreport.privacy.accountant import Accountant, Total, spending_order
from dpreport.privacy.loss import PrivacyLoss
from dpreport.products.base import Product
from dpreport.products.proposal import Proposal, Verdict

# The gravest first. Stored releases hold these, so none may be removed or change its meaning.
Code = Literal[
    "presence-shown",
    "no-guarantee",
    "delta",
    "over-limit",
    "conflict",
    "too-close",
    "no-recommendation",
    "weak-within",
    "weak",
    "no-limit",
    "incomplete",
    "conditional",
    "within",
]
_BROKEN = ("presence-shown", "no-guarantee", "delta", "over-limit", "conflict")


class Judgement(Model):
    """A verdict and its figures, which a release keeps as they were when it was signed.

    `total` is what was `spent` together with what is `proposed`. `published` is that with a public
    site's snapshot too, where one is still to be paid for.
    """

    verdict: Code
    spent: Total
    proposed: Total
    total: Total
    published: Total | None = None
    conflicts: int = 0

    @property
    def broken(self) -> bool:
        return self.verdict in _BROKEN

    @property
    def outcome(self) -> Verdict:
        """The verdict in the three words that an attribute's has."""
        return _outcome(self.verdict)

    def too_dear_to_publish(self, accountant: Accountant) -> bool:
        """Whether the total is within the limit until a public site's snapshot is added."""
        return bool(
            self.published and accountant.over(self.published) and not accountant.over(self.total)
        )


@dataclass(frozen=True)
class Assessment:
    """The pending proposals, on top of what is spent, as a policy's accountant finds them.

    They are `blocked` where a command that carries them out would be refused. Otherwise those
    commands may spend the `commanded` round figures in place of the proposals' costs.
    """

    accountant: Accountant
    proposals: Sequence[Proposal]
    spent: Sequence[PrivacyLoss]
    publishing: PrivacyLoss | None = None
    blocked: bool = False
    commanded: Sequence[PrivacyLoss] = ()

    @cached_property
    def pending(self) -> list[Proposal]:
        return [x for x in self.proposals if x.pending]

    @cached_property
    def costs(self) -> list[PrivacyLoss]:
        return sorted((x.cost for x in self.pending if x.cost), key=spending_order)

    @cached_property
    def total(self) -> Total:
        return self.accountant.after(self.spent, self.costs)

    @cached_property
    def findings(self) -> list[Code]:
        """Every verdict that holds, the gravest first."""
        accountant, pending, total = self.accountant, self.pending, self.total
        least, most = self._likely
        done = any(x.planned and x.done for x in self.proposals)
        tests: dict[Code, bool] = {
            "presence-shown": "protects" in accountant.broken(total),
            "no-guarantee": total.unbounded,
            "delta": "delta" in accountant.broken(total),
            "over-limit": "total" in accountant.broken(least),
            "conflict": self.blocked or any(x.breaches for x in pending),
            "too-close": "total" in accountant.broken(most) or any(x.conflicts for x in pending),
            "no-recommendation": not (self.costs or done),
            "weak-within": total.weak and accountant.limit is not None,
            # Only a release of format 1 or 2 can have no limit.
            "weak": total.weak,
            "no-limit": accountant.limit is None,
            "incomplete": any(x.unanswered or not x.cost for x in pending),
            "conditional": any(x.guarantee == "conditional" for x in pending),
            "within": True,
        }
        return [code for code, holds in tests.items() if holds]

    @property
    def fits(self) -> bool:
        """Whether the plan is surely within the policy."""
        return self.findings[0] not in (*_BROKEN, "too-close")

    @property
    def affordable(self) -> bool:
        """Whether its total surely is, whatever targets are in conflict."""
        return not (self.total.unbounded or self.accountant.broken(self._likely[1]))

    @cached_property
    def judgement(self) -> Judgement:
        return Judgement(
            verdict=self.findings[0],
            spent=self.accountant.total(self.spent),
            proposed=self.accountant.total(self.costs),
            total=self.total,
            published=self._published_after(self.costs),
            conflicts=len({y.subject for x in self.pending for y in x.breaches}),
        )

    def as_commanded(self, judged: Judgement) -> Judgement:
        """A judgement with the figures of the commands that carry the plan out, if there are any.

        The proposals cost the least that their targets need, which depends on the true rows. What
        the commands spend is the promise. Targets that the policy cannot afford keep their
        verdict, though `publish` would go ahead.
        """
        if not self.commanded:
            return judged
        accountant, verdict = self.accountant, judged.verdict
        total = accountant.after(self.spent, self.commanded)
        if verdict in ("within", "weak-within") or (total.weak and not judged.broken):
            verdict = "weak-within" if total.weak else "within"
        return judged.replace(
            verdict=verdict,
            proposed=accountant.total(self.commanded),
            total=total,
            published=self._published_after(self.commanded),
        )

    def _published_after(self, costs: Sequence[PrivacyLoss]) -> Total | None:
        if self.publishing is None:
            return None
        return self.accountant.after([*self.spent, *costs], [self.publishing])

    @cached_property
    def _likely(self) -> list[Total]:
        """The least and the most that the total could be, given a snapshot's noise."""
        ends = [x.likely or (x.cost, x.cost) for x in self.pending if x.cost]
        return [self.accountant.after(self.spent, (x[end] for x in ends)) for end in (0, 1)]


@dataclass(frozen=True)
class Option:
    """One product, judged as if it were the whole plan.

    `alone` is what it would total by itself, and `fit` allows for what is spent.
    """

    product: Product
    proposal: Proposal | None
    alone: Total | None
    fit: Code | Literal["done", "not-tried", "cannot-protect"]

    @classmethod
    def of(
        cls,
        product: Product,
        proposal: Proposal | None,
        accountant: Accountant,
        spent: Sequence[PrivacyLoss],
    ) -> "Option":
        if proposal is None:
            return cls(product, None, None, "not-tried")
        costs = [proposal.cost] if proposal.cost else []
        alone = accountant.total(costs) if costs else None
        if proposal.done:
            return cls(product, proposal, alone, "done")
        if costs and not product.can_protect(accountant.protects):
            alone = accountant.replace(protects=product.hides).total(costs)
            return cls(product, proposal, alone, "cannot-protect")
        # What has no cost is not to blame for the ledger.
        assessed = Assessment(accountant, [proposal.replace(planned=True)], spent if costs else [])
        return cls(product, proposal, alone, assessed.findings[0])

    @property
    def planned(self) -> bool:
        return bool(self.proposal and self.proposal.planned)

    @property
    def verdict(self) -> Verdict:
        return _outcome(self.fit)


def _outcome(code: str) -> Verdict:
    if code in (*_BROKEN, "cannot-protect"):
        return "conflict"
    return "not-computable" if code in ("no-recommendation", "not-tried") else "ok"
