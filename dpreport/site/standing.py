"""A report's verdict and totals, as they were stored, ready for its pages."""

import json
import shlex
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from dpreport.config import DEFAULT_CONFIG
from dpreport.model import Share, Unit
from dpreport.notes import Note
from dpreport.privacy.accountant import spending_order
from dpreport.products.catalogue import PRODUCTS
from dpreport.products.proposal import Proposal, Recommendation, Remedy
from dpreport.products.publication import publishable
from dpreport.results import DRAFT, Report
from dpreport.results.verdict import Judgement, Option
from dpreport.wording import against, epsilon

Tone = Literal["good", "warn", "bad", "plain"]

# By wording. Any other is bad where the policy is broken, and otherwise a warning.
_TONES: dict[str, Tone] = {
    "within": "good",
    "carried-out": "good",
    "no-recommendation": "plain",
    "first-look": "plain",
    "first-look-over": "warn",
}


@dataclass(frozen=True)
class Banner:
    """A verdict in words, with its colour."""

    tone: Tone
    label: str
    headline: str


@dataclass(frozen=True)
class Line:
    """An attribute's recommendations, by share."""

    name: str
    advice: dict[Share, Recommendation]


class Standing:
    """One report, as its pages and the terminal read it.

    `total` is what has been `spent`, and then the plan. `secret` is what that guards, to follow
    "someone 50% sure". `filtered` is the reason to put beside a total that is the privacy filter's.
    """

    filtered = Note("verdict.filtered")

    def __init__(self, report: Report) -> None:
        self.report = report
        self.judged = report.today.as_commanded(report.judgement)
        self.spent, self.total = self.judged.spent, self.judged.total
        self.limit = report.policy.total_epsilon
        self.promised = report.policy.accountant.promises(self.total)
        self.over_limit = report.policy.accountant.over(self.total)
        self.unit: Unit = "person" if report.person else "row"
        presence = report.policy.protects == "presence"
        self.secret = "that a person is in the table" if presence else "of a person’s values"
        self.answered = [x for x in report.recommendations if x.guaranteed_epsilon is not None]
        self.shares = sorted({x.share for x in report.recommendations})
        self.planned = [x.share for x in report.proposals if x.pending]
        self.proposes = any(x.planned and (x.cost or x.done) for x in report.proposals)
        self.stopped = report.judgement.broken and not report.commanded
        # Whether the total is only what the targets need, which no command would spend.
        self.hypothetical = bool(
            self.stopped
            and self.judged.verdict == "over-limit"
            and report.outlook
            and not report.policy.accountant.over(self.spent)
        )
        # A public site advises no change to the plan, once it shows the figures that came of it.
        self.amendable = not (report.audience == "public" and report.published)

    @cached_property
    def lines(self) -> list[Line]:
        """A line for each attribute: conflicts first, then the dearest."""
        conflicts = {x.attribute for x in self.report.recommendations if x.verdict == "conflict"}
        lines: dict[str, Line] = {}
        cost: dict[str, float] = defaultdict(float)
        for row in self.report.recommendations:
            cost[row.attribute] += row.guaranteed_epsilon or 0
            lines.setdefault(row.attribute, Line(row.attribute, {})).advice[row.share] = row
        return sorted(lines.values(), key=lambda x: (x.name not in conflicts, -cost[x.name]))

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

    def worst_error_ratio(self, split: str, shares: Collection[Share]) -> float | None:
        """The largest error in a split of the budget, as a multiple of its target."""
        allocations = self.report.budget.allocations if self.report.budget else []
        ratios = (x.strain for x in allocations if x.split == split and x.share in shares)
        return max(ratios, default=None)

    @cached_property
    def options(self) -> list[Option]:
        """Every product, the planned ones first."""
        return sorted(self.report.options, key=lambda x: not (x.planned or x.fit == "done"))

    @cached_property
    def pending(self) -> list[Proposal]:
        """What is still to be exported, in the order that the verdict took it in."""
        costs = [(x, x.cost) for x in self.report.proposals if x.pending and x.cost]
        return [x for x, _ in sorted(costs, key=lambda x: spending_order(x[1]))]

    def commands(self, previous: Report | None = None) -> list[str]:
        """The commands that carry out a plan: `publish`, then an export of any records.

        They reach the public ledger, so no figure in them is finer than a round one.
        """
        report, outlook, commands = self.report, self.report.outlook, []
        release, file = report.release, report.config_file
        if release == DRAFT:
            after = f"after-{previous.release}"[:64].rstrip("._-") if previous else "v1"
            release = outlook.release if outlook else after
        config = [file] if file and file != str(DEFAULT_CONFIG) else []
        if outlook and not (outlook.blocked or outlook.done):
            commands.append(["publish", *config, "--release", release])
        for x in (x for x in self.pending if not (x.blocked or publishable([x.share]))):
            flags = ["--share", x.share, *x.round_flags, "--out", f"{release}-{x.share}.csv"]
            commands.append(["export", *config, "--release", release, *flags])
        return [] if self.stopped else [shlex.join(["dpreport", *x]) for x in commands]

    @property
    def plan_line(self) -> str:
        """The line of `[policy]` that asks for this plan."""
        return f"plan = {json.dumps(self.planned)}"

    @property
    def compromise(self) -> Remedy | None:
        """The changes under which publishing meets every target."""
        found = (x for x in self.report.remedies if x.kind == "compromise" and self.amendable)
        return next(found, None)

    @cached_property
    def refusals(self) -> list[Note]:
        """Why the plan's commands would be refused: for the table's faults, or else for any."""
        own = [x.refusal for x in self.report.proposals if x.pending and x.refusal]
        found = dict.fromkeys(own or self.report.blocks.values())
        return [x for x in found if not (self.first_step and x.code == "ways.undeclared")]

    @cached_property
    def verdict(self) -> Banner:
        """The verdict as it was signed."""
        banner = self._worded(self.judged)
        if shortfall := self.report.shortfall:
            banner = Banner("warn", Note("verdict.unmet-label"), shortfall)
        if self.period:
            banner = replace(banner, headline=f"{self.period}: {banner.headline}")
        return banner

    @property
    def period(self) -> str | None:
        """The period whose rows these pages are of."""
        report = self.report
        name = report.outlook.release if report.outlook else report.release
        return name if report.settings["data"].get("period") and name != DRAFT else None

    @property
    def first_step(self) -> str | None:
        """The command that writes a config, for a table that was built with none."""
        file = self.report.data_file
        return file and shlex.join(["dpreport", "init", file])

    @cached_property
    def first_look(self) -> bool:
        """Whether a plan that fits is refused only for what a config has yet to say."""
        judged, pending = self.report.judgement, self.report.today.pending
        fits = all(x.cost and all(y.refused for y in x.conflicts) for x in pending)
        return bool(self.first_step and judged.verdict == "conflict" and fits)

    @cached_property
    def corrected(self) -> Banner | None:
        """What this version finds, where that is another verdict."""
        today = self.report.today.judgement
        return None if today.verdict == self.report.judgement.verdict else self._worded(today)

    def _wording(self, judged: Judgement) -> str:
        """The key in templates/notes/verdict.toml that words this verdict for this report."""
        report, outlook = self.report, self.report.outlook
        match judged.verdict:
            case "conflict" if self.first_look:
                return "first-look"
            case "conflict" if not judged.conflicts or any(x.refusal for x in report.today.pending):
                return "refused"
            case "over-limit" if self.first_step and not self.spent.epsilon:
                return "first-look-over"
            case "over-limit" if self.hypothetical:
                return "needed"
            case "within" if (report.published or (outlook and outlook.done)) and not self.planned:
                return "carried-out"
            case "within" if report.commanded and outlook and outlook.enough is False:
                return "short"
        return judged.verdict

    def _worded(self, judged: Judgement) -> Banner:
        policy, words = self.report.policy, self._wording(judged)
        # A release of format 1 or 2 named its plan only where that was written.
        named = policy.plan or self.report.plan_from
        troubled = (x for x in self.report.proposals if x.conflicts or x.unanswered or not x.cost)
        headline = Note(
            f"verdict.{words}",
            total=against(judged.total.epsilon, self.limit, epsilon),
            limit=self.limit,
            delta=judged.total.delta,
            most_delta=policy.accountant.most_delta,
            conflicts=judged.conflicts,
            columns=all(x.share in self.shares for x in troubled if x.pending),
            unit=self.unit,
            faint=judged.total.faint,
            plan=[PRODUCTS[x.share].noun for x in self.report.proposals if x.planned and named],
        )
        tone = _TONES.get(words, "bad" if judged.broken else "warn")
        return Banner(tone, Note(f"verdict.{words}-label"), headline)
