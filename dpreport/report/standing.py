"""Where a report stands against its policy. The verdict goes by one person's total."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from dpreport.accounting import Total
from dpreport.advice.model import Recommendation
from dpreport.model import Share
from dpreport.results import Report
from dpreport.wording import epsilon, number, plural

# Past this ε someone 50% sure can become over 95% sure, and past the next, over 99.9%.
WEAK, FAINT = 3, 7


@dataclass(frozen=True)
class Verdict:
    tone: Literal["good", "warn", "bad", "plain"]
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
        return _sum(list(self.advice.values())).epsilon


@dataclass(frozen=True)
class Standing:
    report: Report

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
    def recommended(self) -> Total:
        return _sum(self.answered)

    @property
    def spent(self) -> Total:
        return self.report.budget.spent if self.report.budget else Total()

    @cached_property
    def total(self) -> Total:
        """What has been spent, and then every recommendation."""
        return _sum(self.answered, self.spent)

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

    def having(self, key: str, value: str) -> list[str]:
        """The attributes with such a recommendation, worst first."""
        return [
            line.name
            for line in self.lines
            if any(getattr(row, key) == value for row in line.advice.values())
        ]

    def worst_strain(self, split: str, share: str | None = None) -> float | None:
        """The largest error in a split of the budget, as a multiple of its target."""
        allocations = self.report.budget.allocations if self.report.budget else []
        strains = (x.strain for x in allocations if x.split == split and share in (None, x.share))
        return max(strains, default=None)

    @cached_property
    def verdict(self) -> Verdict:
        total, conflicts = self.total.epsilon, len(self.having("verdict", "conflict"))
        cost = f"The privacy cost, ε = {epsilon(total)},"
        if self.total.unbounded:
            words = "Data has gone out with no guarantee, so nothing can be promised"
            return Verdict("bad", "No guarantee", words)
        if self.over_limit:
            words = f"{cost} is over the limit of {number(self.limit)}"
            return Verdict("bad", "Over the limit", words)
        if conflicts:
            words = f"{plural(conflicts, 'column')} cannot be both accurate and private enough"
            return Verdict("bad", "Outside the policy", words)
        if not self.answered:
            words = "This report recommends no way to share the data"
            return Verdict("plain", "No recommendation", words)
        if self.weak:
            promise = "almost no privacy" if total > FAINT else "little privacy"
            if self.limit is not None:
                words = f"The proposal is within the limit, but promises people {promise}"
                return Verdict("warn", "Within the policy", words)
            words = f"Sharing all that is proposed would promise people {promise}"
            return Verdict("warn", "Needs a decision", words)
        if self.limit is None:
            return Verdict("warn", "Needs a decision", f"{cost} has no limit set for it yet")
        words = f"{cost} is within the limit of {number(self.limit)}"
        if self.having("verdict", "not-computable"):
            return Verdict("warn", "Incomplete", f"{words}, but leaves columns out")
        if self.having("guarantee", "conditional"):
            return Verdict("warn", "Within the policy, on conditions", words)
        return Verdict("good", "Within the policy", words)


def _sum(rows: list[Recommendation], start: Total | None = None) -> Total:
    total = start or Total()
    for row in rows:
        if row.guaranteed_epsilon is not None:
            total = total.plus(row.share, row.guaranteed_epsilon, row.delta)
    return total
