"""The ways side by side, and the commands that carry out the plan."""

import shlex
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from dpreport.accounting import Total
from dpreport.accounting.terms import spending_order
from dpreport.config import DEFAULT_CONFIG
from dpreport.results import DRAFT, Report
from dpreport.ways import WAYS
from dpreport.ways.base import Way
from dpreport.ways.proposal import Proposal

Fit = Literal["fits", "done", "not-tried", "no-answer", "presence", "conflict", "delta", "total"]


@dataclass(frozen=True)
class Option:
    """One way. `alone` is what it would total by itself, and `fit` allows for what is spent."""

    way: Way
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
                    *("--out", f"{release}-{x.share}{'' if WAYS[x.share].several else '.csv'}"),
                ]
            )
            for x in self.pending
            if not (x.blocked or self.report.judgement.broken)
        ]

    @cached_property
    def all(self) -> list[Option]:
        proposals = {x.share: x for x in self.report.proposals}
        return [self._option(way, proposals.get(name)) for name, way in WAYS.items()]

    def _option(self, way: Way, proposal: Proposal | None) -> Option:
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
