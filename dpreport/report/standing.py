"""A report's verdict and totals, as they were stored, ready for its pages."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from dpreport.accounting import Total
from dpreport.accounting.terms import FAINT, WEAK
from dpreport.advice.model import Recommendation
from dpreport.model import Share
from dpreport.notes import Note
from dpreport.results import Report
from dpreport.results.verdict import Code, Judgement
from dpreport.ways import WAYS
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
            plan=[WAYS[x.share].noun for x in self.report.proposals if x.planned and named],
        )
        tone = "bad" if judged.broken else _TONES.get(code, "warn")
        return Verdict(tone, Note(f"verdict.{code}-label"), headline)
