"""The ways side by side, the plan to recommend, and the commands that carry it out."""

import shlex
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from dpreport.accounting import Terms, Total
from dpreport.accounting.terms import WEAK
from dpreport.config import DEFAULT_CONFIG
from dpreport.config.writing import toml_value
from dpreport.results import DRAFT, Report
from dpreport.ways import WAYS
from dpreport.ways.base import Way
from dpreport.ways.proposal import Proposal

Fit = Literal[
    "fits", "done", "not-tried", "no-answer", "presence", "conflict", "delta", "total", "weak"
]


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
        """As a recommendation's. A weak promise breaks no rule of the policy."""
        if self.fit in ("not-tried", "no-answer"):
            return "not-computable"
        return "ok" if self.fit in ("fits", "done", "weak") else "conflict"


@dataclass(frozen=True)
class Decision:
    report: Report

    @cached_property
    def options(self) -> list[Option]:
        """The recommended ones first."""
        return sorted(self.all, key=lambda x: x not in self.chosen)

    @cached_property
    def chosen(self) -> list[Option]:
        """The policy's own plan, or else as many ways as fit together, the most useful first."""
        if self.report.policy.plan is not None:
            return [x for x in self.all if x.planned and (x.alone or x.done)]
        chosen = [x for x in self.all if x.done]
        for option in sorted(self.all, key=lambda x: x.way.rank):
            if option.fit == "fits" and not self._terms.broken(self._total([*chosen, option])):
                chosen.append(option)
        return chosen

    @property
    def total(self) -> Total:
        """What is spent, and then what is chosen."""
        return self._total(self.chosen)

    @property
    def differs(self) -> bool:
        """Whether the verdict is on other ways than the chosen ones."""
        return any(x.alone and not x.done and x.planned != (x in self.chosen) for x in self.all)

    @property
    def lines(self) -> list[str]:
        """For the config's [policy] table."""
        policy = self.report.policy
        settings = {
            "plan": policy.plan or [x.way.name for x in self.chosen],
            "protects": policy.protects,
            "delta": policy.delta,
            "total_epsilon": policy.total_epsilon if policy.plan else self._terms.limit,
        }
        return [f"{key} = {toml_value(x)}" for key, x in settings.items() if x is not None]

    def commands(self, previous: Report | None) -> list[str]:
        release, file = self.report.release, self.report.config_file
        if release == DRAFT:
            release = f"after-{previous.release}"[:64].rstrip("._-") if previous else "v1"
        start = ["dpreport", "export", *([file] if file not in (None, str(DEFAULT_CONFIG)) else [])]
        return [
            shlex.join(
                [
                    *map(str, start),
                    *("--release", release, "--share", x.way.name),
                    *(x.proposal.flags if x.proposal else ()),
                    *("--out", f"{release}-{x.way.name}{'' if x.way.several else '.csv'}"),
                ]
            )
            for x in self.chosen
            if not x.done
        ]

    @property
    def _terms(self) -> Terms:
        """With no limit set, a plan is recommended only while its promise is worth something."""
        terms = self.report.policy.terms
        return terms.replace(limit=terms.limit or WEAK)

    def _total(self, options: list[Option]) -> Total:
        costs = (x.proposal.cost for x in options if x.proposal and x.proposal.cost and not x.done)
        return self._terms.total([*self.report.spent, *costs])

    @cached_property
    def all(self) -> list[Option]:
        proposals = {x.share: x for x in self.report.proposals}
        return [self._option(way, proposals.get(name)) for name, way in WAYS.items()]

    def _option(self, way: Way, proposal: Proposal | None) -> Option:
        terms = self.report.policy.terms
        if proposal is None:
            return Option(way, None, None, "not-tried")
        if proposal.done:
            alone = terms.total([proposal.cost]) if proposal.cost else None
            return Option(way, proposal, alone, "done")
        if proposal.cost is None:
            return Option(way, proposal, None, "conflict" if proposal.conflicts else "no-answer")
        if not way.can_protect(terms.protects):
            return Option(way, proposal, Terms().total([proposal.cost]), "presence")
        least = proposal.likely[0] if proposal.likely else proposal.cost
        total = terms.total([*self.report.spent, least])
        tests: dict[Fit, bool] = {
            "delta": "delta" in terms.broken(total),
            "total": "total" in terms.broken(total),
            "conflict": proposal.verdict == "conflict",
            "weak": terms.limit is None and total.epsilon > WEAK,
            "fits": True,
        }
        fit = next(name for name, holds in tests.items() if holds)
        return Option(way, proposal, terms.total([proposal.cost]), fit)
