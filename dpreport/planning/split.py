"""The even and the best split, among attributes, of what the policy's limit leaves."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

import numpy as np

from dpreport.config import Config
from dpreport.model import significant
from dpreport.notes import Note
from dpreport.privacy.accountant import Accountant
from dpreport.privacy.loss import PrivacyLoss, together
from dpreport.products.catalogue import PER_ATTRIBUTE
from dpreport.products.per_attribute.recommend import Advice, Curve, worst_likely
from dpreport.products.proposal import Allocation, Budget, Recommendation
from dpreport.results.verdict import Assessment

# Levels of weighted error ratio to try, rising by 0.1% a step.
_LEVELS = np.geomspace(1e-12, 1e12, 55_000)


@dataclass(frozen=True)
class _Claim:
    """One attribute's claim on the budget of one product. The config may have `fixed` its ε."""

    row: Recommendation
    curve: Curve
    weight: float
    fixed: float | None

    def at(self, level: float) -> float:
        """The ε that brings the weighted error ratio to this level, as far as the config allows."""
        needed = _round_down(self.curve.epsilon_for(level / self.weight))
        return self.fixed or min(needed, self.row.ceiling)

    def loss(self, level: float) -> PrivacyLoss:
        return PER_ATTRIBUTE[self.row.share].loss(self.at(level), self.row.delta)

    def allocation(self, split: Literal["equal", "best"], epsilon: float) -> Allocation:
        candidate = self.curve.candidate
        errors = candidate.errors(epsilon, candidate.trials, "misplaced")
        misplaced = worst_likely(errors["misplaced"], candidate.confidence)
        return Allocation(
            attribute=self.row.attribute,
            share=self.row.share,
            split=split,
            mechanism=candidate.simulator.mechanism,
            epsilon=epsilon,
            misplaced=float(significant(misplaced, 4)),
            strain=float(significant(candidate.error_ratio(errors), 4)),
            held_by="fixed" if self.fixed else "ceiling" if epsilon >= self.row.ceiling else None,
        )


def split_budget(advice: Sequence[Advice], config: Config, plan: Assessment) -> Budget:
    """Split what the plan leaves among its products, and the limit for each other by itself."""
    accountant, spent, claims = plan.accountant, plan.spent, []
    for row, curve in sorted(advice, key=lambda x: x[0].share):
        if curve and row.guaranteed_epsilon is not None:
            settings = config.attribute(row.attribute)
            claims.append(_Claim(row, curve, settings.weight, settings.epsilon.get(row.share)))
    planned = [x for x in claims if x.row.share in (y.share for y in plan.pending)]
    others = [x.cost for x in plan.pending if x.cost and x.share not in PER_ATTRIBUTE]
    allocations, alone = _splits(planned, accountant, spent, others), {}
    for share in sorted({x.row.share for x in claims} - {x.share for x in allocations}):
        hides_values = PER_ATTRIBUTE[share].hides == "values"
        its = accountant.replace(protects="values") if hides_values else accountant
        if split := _splits([x for x in claims if x.row.share == share], its, spent, []):
            allocations += split
            alone[share] = its.left(its.total(spent))
    problem = None
    if not claims:
        problem = Note("budget.no-claims")
    elif len(allocations) < 2 * len(claims):
        fixed_only = accountant.left(accountant.total(spent)) and any(x.fixed for x in claims)
        problem = Note("budget.fixed" if fixed_only else "budget.spent")
    return Budget(
        limit=accountant.limit,
        available=accountant.left(accountant.total([*spent, *others])),
        alone=alone,
        allocations=allocations,
        problem=problem,
    )


def _splits(
    claims: Sequence[_Claim],
    accountant: Accountant,
    spent: Sequence[PrivacyLoss],
    others: Sequence[PrivacyLoss],
) -> list[Allocation]:
    """The even split and the best, beside the `others` in the plan. Empty if none fits.

    The best lowers every claim's weighted error ratio until the budget is used. Giving any free
    claim more would then raise another's ratio above the common level. The even split divides
    what the best gives each product evenly among that product's attributes.
    """
    products = [list(own) for _, own in groupby(claims, lambda x: x.row.share)]

    def affordable(level: float) -> bool:
        costs = (together([x.loss(level) for x in own]) for own in products)
        return "total" not in accountant.broken(accountant.after(spent, [*others, *costs]))

    if (index := bisect_left(_LEVELS, True, key=affordable)) == len(_LEVELS):
        return []
    level, equal = _LEVELS[index], []
    for own in products:
        free = [x.at(level) for x in own if not x.fixed]
        each = _round_down(sum(free) / len(free)) if free else 0
        equal += [x.allocation("equal", x.fixed or min(each, x.row.ceiling)) for x in own]
    return [*equal, *(x.allocation("best", x.at(level)) for x in claims)]


def _round_down(epsilon: float) -> float:
    unit = 10.0 ** (math.floor(math.log10(epsilon)) - 2)
    return float(f"{math.floor(epsilon / unit + 1e-9) * unit:.3g}")
