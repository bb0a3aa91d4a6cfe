"""A report's verdict and totals, as they were stored, ready for its pages."""

import shlex
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from dpreport.config import DEFAULT_CONFIG
from dpreport.model import Share, Unit
from dpreport.notes import Note
from dpreport.privacy.accountant import FAINT, WEAK, Total, spending_order
from dpreport.products.base import Product
from dpreport.products.catalogue import PRODUCTS
from dpreport.products.proposal import Proposal, Recommendation
from dpreport.results import DRAFT, Report
from dpreport.results.verdict import Code, Judgement
from dpreport.wording import against, epsilon

Tone = Literal["good", "warn", "bad", "plain"]

_TONES: dict[Code, Tone] = {"within": "good", "no-recommendation": "plain"}


@dataclass(frozen=True)
class Verdict:
    tone: Tone
    label: str
    headline: str


@dataclass(frozen=True)
class Line:
    """An attribute's recommendations, by share."""

    name: str
    advice: dict[Share, Recommendation]

    @property
    def verdict(self) -> str:
        verdicts = {row.verdict for row in self.advice.values()}
        return next(x for x in ("conflict", "not-computable", "ok") if x in verdicts)

    @property
    def cost(self) -> float:
        return sum(row.guaranteed_epsilon or 0 for row in self.advice.values())


@dataclass(frozen=True)
class Standing:
    report: Report

    @property
    def filtered(self) -> Note:
        """The reason to put beside a total that is the privacy filter's."""
        return Note("verdict.filtered")

    @cached_property
    def lines(self) -> list[Line]:
        """Conflicts first, then the dearest."""
        lines: dict[str, Line] = {}
        for row in self.report.recommendations:
            lines.setdefault(row.attribute, Line(row.attribute, {})).advice[row.share] = row
        return sorted(lines.values(), key=lambda x: (x.verdict != "conflict", -x.cost))

    @cached_property
    def answered(self) -> list[Recommendation]:
        return [x for x in self.report.recommendations if x.guaranteed_epsilon is not None]

    @property
    def shares(self) -> list[str]:
        return sorted({row.share for row in self.report.recommendations})

    @cached_property
    def planned(self) -> list[Share]:
        return [x.share for x in self.report.proposals if x.pending]

    @property
    def proposes(self) -> bool:
        return any(x.planned and (x.cost or x.done) for x in self.report.proposals)

    @property
    def recommended(self) -> Total:
        return self.report.judgement.proposed

    @property
    def spent(self) -> Total:
        return self.report.judgement.spent

    @property
    def total(self) -> Total:
        """What has been spent, and then the plan."""
        return self.report.judgement.total

    @property
    def promised(self) -> bool:
        """Whether the total may be called a guarantee."""
        broken = self.report.policy.terms.broken(self.total)
        return not self.total.unbounded and "delta" not in broken

    @property
    def secret(self) -> str:
        """What the total guards, to follow "someone 50% sure"."""
        presence = self.report.policy.protects == "presence"
        return "that a person is in the table" if presence else "of a person’s values"

    @property
    def limit(self) -> float | None:
        return self.report.policy.total_epsilon

    @property
    def over_limit(self) -> bool:
        return self.limit is not None and self.total.epsilon > self.limit

    @property
    def weak(self) -> bool:
        return self.total.epsilon > WEAK

    @property
    def unit(self) -> str:
        return "person" if self.report.person else "row"

    def having(self, key: str, value: str, *, planned: bool = False) -> list[str]:
        """The attributes with such a recommendation, worst first."""
        shares = self.planned if planned else self.shares
        return [
            line.name
            for line in self.lines
            if any(getattr(x, key) == value and x.share in shares for x in line.advice.values())
        ]

    @property
    def split(self) -> list[Share]:
        """The planned ways among which the budget was split together."""
        budget = self.report.budget
        shares = {x.share for x in budget.allocations} - set(budget.alone) if budget else set()
        return sorted(shares)

    def worst_strain(self, split: str, shares: Collection[Share]) -> float | None:
        """The largest error in a split of the budget, as a multiple of its target."""
        allocations = self.report.budget.allocations if self.report.budget else []
        strains = (x.strain for x in allocations if x.split == split and x.share in shares)
        return max(strains, default=None)

    @cached_property
    def verdict(self) -> Verdict:
        """As it was signed."""
        return self._worded(self.report.judgement)

    @cached_property
    def corrected(self) -> Verdict | None:
        """What this version finds, where that is another verdict."""
        today = self.report.judged_today()
        return None if today.verdict == self.report.judgement.verdict else self._worded(today)

    def _worded(self, judged: Judgement) -> Verdict:
        policy, code = self.report.policy, judged.verdict
        # A release of format 1 or 2 named its plan only where that was written.
        named = policy.plan or self.report.plan_from
        troubled = (x for x in self.report.proposals if x.conflicts or x.unanswered or not x.cost)
        headline = Note(
            f"verdict.{code}",
            total=against(judged.total.epsilon, self.limit, epsilon),
            limit=self.limit,
            delta=judged.total.delta,
            most_delta=policy.terms.most_delta,
            conflicts=judged.conflicts,
            columns=all(x.share in self.shares for x in troubled if x.pending),
            faint=judged.total.epsilon > FAINT,
            plan=[PRODUCTS[x.share].noun for x in self.report.proposals if x.planned and named],
        )
        tone = "bad" if judged.broken else _TONES.get(code, "warn")
        return Verdict(tone, Note(f"verdict.{code}-label"), headline)


Fit = Literal["fits", "done", "not-tried", "no-answer", "presence", "conflict", "delta", "total"]


@dataclass(frozen=True)
class Option:
    """One way. `alone` is what it would total by itself, and `fit` allows for what is spent."""

    way: Product
    proposal: Proposal | None
    alone: Total | None
    fit: Fit

    @property
    def planned(self) -> bool:
        return bool(self.proposal and self.proposal.planned)

    @property
    def done(self) -> bool:
        return self.fit == "done"

    @property
    def verdict(self) -> str:
        """As a recommendation's."""
        if self.fit in ("not-tried", "no-answer"):
            return "not-computable"
        return "ok" if self.fit in ("fits", "done") else "conflict"


@dataclass(frozen=True)
class Decision:
    report: Report

    @cached_property
    def options(self) -> list[Option]:
        """The planned ones first."""
        return sorted(self.all, key=lambda x: not (x.planned or x.done))

    @cached_property
    def pending(self) -> list[Proposal]:
        """What is still to be exported, in the order that the verdict took it in."""
        costs = [(x, x.cost) for x in self.report.proposals if x.pending and x.cost]
        return [x for x, _ in sorted(costs, key=lambda x: spending_order(x[1]))]

    def commands(self, previous: Report | None) -> list[str]:
        """One for each way in the plan that would be exported as proposed, if the plan fits."""
        release, file = self.report.release, self.report.config_file
        if release == DRAFT:
            release = f"after-{previous.release}"[:64].rstrip("._-") if previous else "v1"
        start = ["dpreport", "export", *([file] if file not in (None, str(DEFAULT_CONFIG)) else [])]
        return [
            shlex.join(
                [
                    *map(str, start),
                    *("--release", release, "--share", x.share, *x.flags),
                    *("--out", f"{release}-{x.share}{'' if PRODUCTS[x.share].several else '.csv'}"),
                ]
            )
            for x in self.pending
            if not (x.blocked or self.report.judgement.broken)
        ]

    @cached_property
    def all(self) -> list[Option]:
        proposals = {x.share: x for x in self.report.proposals}
        return [self._option(way, proposals.get(name)) for name, way in PRODUCTS.items()]

    def _option(self, way: Product, proposal: Proposal | None) -> Option:
        terms = self.report.terms_with([way.name])
        if proposal is None:
            return Option(way, None, None, "not-tried")
        if proposal.done:
            alone = terms.total([proposal.cost]) if proposal.cost else None
            return Option(way, proposal, alone, "done")
        if proposal.cost is None:
            return Option(way, proposal, None, "conflict" if proposal.conflicts else "no-answer")
        if not way.can_protect(terms.protects):
            return Option(
                way, proposal, terms.replace(protects=way.hides).total([proposal.cost]), "presence"
            )
        least = proposal.likely[0] if proposal.likely else proposal.cost
        total = terms.after(self.report.spent, [least])
        tests: dict[Fit, bool] = {
            "delta": "delta" in terms.broken(total),
            "total": "total" in terms.broken(total),
            "conflict": proposal.verdict == "conflict",
            "fits": True,
        }
        fit = next(name for name, holds in tests.items() if holds)
        return Option(way, proposal, terms.total([proposal.cost]), fit)


# Real uses of differential privacy, for scale.
#
# The facts are from OpenDP's registry of deployments (github.com/opendp/deployments-registry-data).
# An ε for one day or event says nothing of an ε for a person, so only like units are compared.


@dataclass(frozen=True)
class Mark:
    """`unit` is what the ε protects. `kind` is "other" for all but this report's own figures."""

    name: str
    epsilon: float
    unit: str
    product: str = ""
    kind: str = "other"


DEPLOYMENTS: dict[Unit, list[Mark]] = {
    "person": [
        Mark("Microsoft’s broadband coverage", 0.2, "one user", "statistics"),
        Mark("Nationwide’s test data", 5, "one customer", "synthetic rows"),
        Mark("CTDC’s trafficking cases", 12, "one victim", "synthetic rows"),
        Mark("US Census 2020 redistricting", 17.14, "one person", "statistics"),
    ],
    "row": [
        Mark("Apple’s popular emoji", 4, "one event", "randomised records"),
        Mark("LinkedIn’s hiring reports, each month", 4.8, "one hire", "statistics"),
        Mark("Israel’s 2014 birth registry", 9.98, "one birth", "synthetic rows"),
        Mark("Transluce’s MHUsage", 10, "one conversation", "synthetic rows"),
    ],
}


def comparison(standing: Standing) -> list[Mark]:
    """The deployments with a like unit, and this report's figures among them, smallest ε first."""
    total, unit = standing.total, f"one {standing.unit}"
    ours = []
    if total.epsilon and standing.promised:
        ours.append(Mark("This table’s total", total.epsilon, unit, kind="ours"))
    if standing.limit is not None:
        ours.append(Mark("The policy’s limit", standing.limit, unit, kind="limit"))
    alike = DEPLOYMENTS["person" if standing.report.person else "row"]
    return sorted([*alike, *ours], key=lambda mark: mark.epsilon)
