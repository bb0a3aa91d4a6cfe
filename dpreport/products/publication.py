"""The plan of a publication: every planned product in one run, sized by the config alone.

There are two ways to make the releases of one limit fit together. *Added*, each has its part of
the limit's ε and δ, and each product its part of that, with whatever noise suits it. *Pooled*, all
noise is Gaussian and the parts are of ρ, so that the noise of n releases grows only as √n. A
threshold's δ cannot be pooled. The plan is whichever way gives less noise.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self, cast

from dpreport.config import Config
from dpreport.config.periods import releases_per
from dpreport.errors import DpreportError, InputError
from dpreport.model import Share, round_up
from dpreport.privacy.accountant import Accountant
from dpreport.privacy.budget import PrivacyBudget, Sensitivity
from dpreport.privacy.filter import Measurement
from dpreport.privacy.loss import PrivacyLoss, epsilon_of, rho_of, together
from dpreport.privacy.spend import Spend
from dpreport.products.base import Request
from dpreport.products.catalogue import PRODUCTS
from dpreport.products.counts.product import Histograms
from dpreport.products.plan import (
    CountTable,
    Findings,
    Plan,
    Run,
    StagedPlan,
    Tables,
    budget_for,
)
from dpreport.products.proposal import Proposal
from dpreport.products.statistics.plan import StatisticsPlan, error_ratio
from dpreport.schema.table import Answers

# The products that a public site can show, in the order that they run, so that synthetic rows can
# be fitted to the tables. Real rows are for a named recipient, so `export` alone writes those.
_SHOWN = ("statistics", "counts", "synthetic")
# Where no `per` says how many releases there will be, no more than this are planned for.
_MOST_RELEASES = 100

Header = Callable[[], Iterable[str]]


def publishable(shares: Iterable[Share]) -> list[Share]:
    return sorted({*_SHOWN} & {*shares}, key=_SHOWN.index)


@dataclass(frozen=True)
class Outcome:
    """Each product's tables, and every noisy measurement that went into them."""

    tables: Mapping[Share, Tables]
    measurements: Sequence[Measurement]

    @property
    def cap(self) -> int | None:
        """The most that one person could add to a table of counts, where a pilot chose that."""
        found = {k: x.found for k, x in self.tables.items() if isinstance(x, Findings)}
        statistics = found.get("statistics", {}).get("statistics", {}).values()
        caps = [x.get("most_per_person") for x in statistics if "bounds" not in x]
        caps.append(found.get("counts", {}).get("rows_per_person"))
        return math.ceil(most) if (most := max(filter(None, caps), default=0)) else None


@dataclass(frozen=True)
class PublicationPlan(StagedPlan[Outcome]):
    """The products' plans, and the one `loss` that covers them. It adds `epsilon` to a total.

    `earlier` are the release's tables of counts that an export has paid for already.
    """

    parts: Mapping[Share, Plan]
    loss: PrivacyLoss
    epsilon: float
    earlier: Sequence[CountTable] = ()

    @classmethod
    def of(
        cls, config: Config, shares: Sequence[Share], header: Header, epsilon: float | None = None
    ) -> Self:
        """The better of the two plans, at this ε or else at the config's."""
        sizing = _Sizing(config, shares, header, epsilon or config.policy.release_epsilon)
        plans, refusals = [], []
        for way in (sizing.added, sizing.pooled):
            try:
                plans += [cls(*found)] if (found := way()) else []
            except DpreportError as refusal:
                refusals.append(refusal)
        if not plans:
            raise refusals[0]
        accountant, most = config.policy.accountant, releases(config) or 1
        return min(plans, key=lambda x: (-fitting(accountant, [], x.loss, most), x.noise))

    @property
    def cost(self) -> PrivacyLoss:
        return self.loss

    @property
    def budget(self) -> PrivacyBudget:
        parts = self.parts.values()
        return budget_for(together([x.cost for x in parts]), [x.budget for x in parts])

    @property
    def noise(self) -> float:
        """The product of its parts' noise, each in a unit of its own."""
        return math.prod(map(_noise, self.parts.values()))

    @property
    def names(self) -> list[str]:
        """The columns that it reads."""
        return list(dict.fromkeys(y.name for x in self.parts.values() for y in x.columns))

    def meets(self, proposal: Proposal, config: Config, header: Sequence[str]) -> bool:
        """Whether it has no more noise than a proposal found that its targets can bear."""
        if not (proposal.cost and all(x.dear or x.refused for x in proposal.conflicts)):
            return False
        plan = self.parts[proposal.share]
        if isinstance(plan, Histograms):
            borne = cast(Histograms, PRODUCTS["counts"].as_proposed(proposal, config, header))
            return all(
                plan.protections[name].mean_noise <= x.mean_noise * (1 + 1e-9)
                for name, x in borne.protections.items()
            )
        cost, needs = plan.cost, [proposal.cost, *proposal.alternatives]
        alike = [x for x in needs if x.kind == cost.kind] or needs[:1]
        if cost.kind == "concentrated" == alike[0].kind:
            return any(x.as_rho <= cost.as_rho * (1 + 1e-9) for x in alike)
        return any((x.epsilon or 0) <= (cost.epsilon or 0) for x in alike)

    def check(self, answers: Answers, *, allow_outliers: bool = False) -> None:
        for part in self.parts.values():
            part.check(answers, allow_outliers=allow_outliers)

    def run(self, run: Run) -> Outcome:
        """Run the products in turn, each within its own part of the budget."""
        run.published.extend(self.earlier)
        tables = {share: x.run(run.stage(x.budget)) for share, x in self.parts.items()}
        return Outcome(tables, run.filter.measurements)

    def spend(self, config: Config, release: str, date: str) -> Spend:
        columns = [y for x in self.parts.values() for y in x.columns]
        return Spend(
            release=release,
            what="publication",
            share=next(iter(self.parts)),
            shares=list(self.parts),
            model="central",
            **self.loss.model_dump(exclude={"neighbours"}),
            unit=config.data.unit,
            person=config.data.person,
            population=config.data.population,
            mechanisms=list(dict.fromkeys(x.mechanism for x in columns)),
            attributes=self.names,
            date=date,
        )


def releases(config: Config) -> int | None:
    """How many releases share one limit, where the policy has one for each span."""
    period, per = config.data.period, config.policy.per
    return releases_per(period.every, per) if period and per else None


def fitting(
    accountant: Accountant,
    spent: Sequence[PrivacyLoss],
    loss: PrivacyLoss,
    most: int = _MOST_RELEASES,
) -> int:
    """How many more spends of this size the ledger would admit, up to the `most`."""
    return bisect_left(range(1, most + 1), True, key=lambda x: _refused(accountant, spent, loss, x))


def _refused(
    accountant: Accountant, spent: Sequence[PrivacyLoss], loss: PrivacyLoss, count: int
) -> bool:
    return bool(accountant.broken(accountant.after(spent, [loss] * count)))


def _noise(plan: Plan) -> float:
    budget = plan.budget
    if isinstance(plan, StatisticsPlan):
        return error_ratio(plan.split, budget.amount)
    each = budget / len(plan.columns)
    return math.sqrt(budget.variance) * each.scale(Sensitivity.in_one_cell(1))


_Sized = tuple[dict[Share, Plan], PrivacyLoss, float]


@dataclass(frozen=True)
class _Sizing:
    """The two ways to size a release. `written` is its ε, where that is not to be worked out."""

    config: Config
    shares: Sequence[Share]
    header: Header
    written: float | None

    def added(self) -> _Sized:
        policy, count = self.config.policy, releases(self.config)
        limit = policy.total_epsilon
        most = _down(min(limit / count, policy.max_epsilon), 3) if count and limit else 1
        epsilon = self.written or most
        own = epsilon / self._steps
        count = count or max(math.floor(min((limit or math.inf) / epsilon, _MOST_RELEASES)), 1)
        # Half of δ is kept for exports. A change of values has 1 + e^ε times the δ of presence.
        growth = 1 + math.exp(min(own, 50)) if self._steps == 2 else 1
        delta = policy.delta and _down(policy.delta / (2 * count * growth * len(self.shares)), 1)
        parts = {x: self._part(x, _down(own * self._weight(x)), delta) for x in self.shares}
        for share, part in parts.items():
            # A threshold takes only some of its policy's δ, and this δ is all its own.
            if delta and part.cost.kind == "approximate" and part.cost.delta < delta / 2:
                roomier = _down(delta * delta / part.cost.delta, 3)
                tried = self._part(share, _down(own * self._weight(share)), min(roomier, 0.01))
                parts[share] = tried if tried.cost.delta <= delta else part
        accountant = Accountant(protects="presence", delta=delta)
        totals = [accountant.total([x.cost]) for x in parts.values()]
        used = round(math.fsum(x.epsilon for x in totals), 12)
        loss = PrivacyLoss(
            epsilon=max(used, min(own, float(round_up(used, 4)))),
            delta=float(round_up(math.fsum(x.delta for x in totals))),
        )
        return parts, loss, policy.accountant.total([loss]).epsilon

    def pooled(self) -> _Sized | None:
        policy, count = self.config.policy, releases(self.config)
        if not (delta := policy.delta):
            return None

        def loss(epsilon: float) -> PrivacyLoss:
            if self._steps == 1:
                return PrivacyLoss.within(epsilon, delta)
            return PrivacyLoss.concentrated(rho_of(epsilon, delta) / 4, delta)

        epsilon = self.written or 1
        if count and policy.total_epsilon and not self.written:
            accountant, top = policy.accountant, min(policy.total_epsilon, policy.max_epsilon)
            tried = [_down(top * x / 1000, 3) for x in range(1, 1001)]
            over = bisect_left(tried, True, key=lambda x: _refused(accountant, [], loss(x), count))
            epsilon = tried[max(over - 1, 0)]
        whole = loss(epsilon)
        sizes = {x: _down(epsilon_of(whole.as_rho * self._weight(x), delta)) for x in self.shares}
        if self._steps == len(self.shares) == 1:
            sizes = dict.fromkeys(sizes, epsilon)
        parts = {x: self._part(x, size, delta, gaussian=True) for x, size in sizes.items()}
        # A threshold has no ρ, and so an endless one.
        if math.fsum(x.cost.as_rho for x in parts.values()) > whole.as_rho:
            return None
        return parts, whole, epsilon

    @property
    def _steps(self) -> int:
        """A change of values is two changes of presence."""
        return 2 if self.config.policy.protects == "values" else 1

    def _weight(self, share: Share) -> float:
        """A product's part of the release. The parts add up to 1."""
        weights = {str(k): x for k, x in self.config.policy.release_weights.items()}
        return weights.get(share, 1) / math.fsum(weights.get(x, 1) for x in self.shares)

    def _part(
        self, share: Share, epsilon: float, delta: float | None, *, gaussian: bool = False
    ) -> Plan:
        """A product's plan, as if its part of the release were a whole policy."""
        terms = {"protects": "presence", "delta": delta, "total_epsilon": None}
        policy = self.config.policy.model_copy(update=terms)
        config, product = self.config.model_copy(update={"policy": policy}), PRODUCTS[share]
        options: dict[str, object] = {"whole": True} if "whole" in product.options else {}
        # Synthetic rows have Gaussian noise under any of their mechanisms.
        options |= {"mechanism": "gaussian"} if gaussian and share != "synthetic" else {}
        if epsilon < 1e-6:
            raise InputError(f"{self.config.at('policy')}: this leaves {share} next to no ε.")
        request = Request(config, total_epsilon=epsilon, options=options, header=self.header)
        return product.plan(request)


def _down(value: float, digits: int = 6) -> float:
    """A figure rounded down, less floating-point residue."""
    if value <= 0:
        return 0
    places = digits - 1 - math.floor(math.log10(value))
    return float(f"{math.floor(round(value * 10.0**places, 6))}e{-places}")
