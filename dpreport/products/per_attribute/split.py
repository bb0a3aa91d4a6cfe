"""One person's total, and the best way to split what the policy leaves."""

import math
from bisect import bisect_left
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from dpreport.config import Config
from dpreport.model import Share, significant
from dpreport.notes import Note
from dpreport.privacy.accountant import Accountant
from dpreport.privacy.loss import PrivacyLoss, together
from dpreport.products.per_attribute.solver import Curve, worst_likely
from dpreport.products.proposal import Allocation, Budget, Recommendation

# Levels of weighted error ratio to try, rising by 0.1% a step.
_LEVELS = np.geomspace(1e-12, 1e12, 55_000)

# An attribute's privacy loss, from its `epsilon` and `delta`.
Loss = Callable[..., PrivacyLoss]


@dataclass(frozen=True)
class _Claim:
    """One attribute's claim on the budget for one share."""

    share: Share
    curve: Curve
    loss: Callable[[float], PrivacyLoss]
    weight: float
    ceiling: float
    fixed: float | None
    needed: float

    def at(self, level: float) -> float:
        """The ε that brings the weighted error ratio to this level, as far as the config allows."""
        return self.fixed or min(
            _round_down(self.curve.epsilon_for(level / self.weight)), self.ceiling
        )


def budget(
    advice: Sequence[tuple[Recommendation, Curve | None]],
    config: Config,
    products: Mapping[Share, tuple[Loss, Accountant]],
    planned: Collection[Share],
    spent: Sequence[PrivacyLoss],
    others: Sequence[PrivacyLoss],
) -> Budget:
    """Split what the plan leaves among its ways, and the limit for each other way by itself.

    `ways` are all that have a split, with the terms that hold where each is shared. `others` are
    the costs of the rest of the plan.
    """
    accountant, claims = config.policy.accountant, []
    for row, curve in advice:
        if curve and row.guaranteed_epsilon is not None:
            settings = config.attribute(row.attribute)
            loss = partial(products[row.share][0], delta=row.delta)
            fixed, needed = settings.epsilon.get(row.share), row.guaranteed_epsilon
            claims.append(
                _Claim(row.share, curve, loss, settings.weight, row.ceiling, fixed, needed)
            )
    claims.sort(key=lambda x: x.share)
    own = [x for x in claims if x.share in planned]
    allocations, alone = _splits(own, accountant, spent, others), {}
    for share in sorted({x.share for x in claims} - {x.share for x in allocations}):
        its = products[share][1]
        if split := _splits([x for x in claims if x.share == share], its, spent, []):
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
    """The even split and the best. Empty if none fits."""
    if not (best := _best_split(claims, accountant, spent, others)):
        return []
    splits: dict[Literal["equal", "best"], list[float]] = {
        "equal": _equal_split(claims, best),
        "best": best,
    }
    return [
        _allocation(claim, split, epsilon)
        for split, epsilons in splits.items()
        for claim, epsilon in zip(claims, epsilons, strict=True)
    ]


def _costs(claims: Sequence[_Claim], epsilons: Sequence[float]) -> dict[Share, PrivacyLoss]:
    """The privacy loss of each product's export."""
    parts: dict[Share, list[PrivacyLoss]] = {}
    for claim, epsilon in zip(claims, epsilons, strict=True):
        parts.setdefault(claim.share, []).append(claim.loss(epsilon))
    return {share: together(costs) for share, costs in parts.items()}


def _round_down(epsilon: float) -> float:
    unit = 10.0 ** (math.floor(math.log10(epsilon)) - 2)
    return float(f"{math.floor(epsilon / unit + 1e-9) * unit:.3g}")


def _best_split(
    claims: Sequence[_Claim],
    accountant: Accountant,
    spent: Sequence[PrivacyLoss],
    others: Sequence[PrivacyLoss],
) -> list[float]:
    """Lower every claim's weighted error ratio until the budget is used. Empty if none fits.

    Giving any free claim more would then raise another's ratio above the common level.
    """

    def affordable(level: float) -> bool:
        costs = _costs(claims, [claim.at(level) for claim in claims])
        return "total" not in accountant.broken(accountant.after(spent, [*others, *costs.values()]))

    index = bisect_left(_LEVELS, True, key=affordable)
    return [claim.at(_LEVELS[index]) for claim in claims] if index < len(_LEVELS) else []


def _equal_split(claims: Sequence[_Claim], best: Sequence[float]) -> list[float]:
    """What the best split gives each share, divided evenly among that share's attributes."""
    even = {}
    for share in {claim.share for claim in claims}:
        free = [x for c, x in zip(claims, best, strict=True) if c.share == share and not c.fixed]
        even[share] = _round_down(sum(free) / len(free)) if free else 0
    return [claim.fixed or min(even[claim.share], claim.ceiling) for claim in claims]


def _allocation(claim: _Claim, split: Literal["equal", "best"], epsilon: float) -> Allocation:
    candidate = claim.curve.candidate
    errors = candidate.errors(epsilon, candidate.trials, "misplaced")
    return Allocation(
        attribute=candidate.simulator.attribute.name,
        share=claim.share,
        split=split,
        mechanism=candidate.simulator.mechanism,
        epsilon=epsilon,
        misplaced=float(significant(worst_likely(errors["misplaced"], candidate.confidence), 4)),
        strain=float(significant(candidate.error_ratio(errors), 4)),
        held_by="fixed" if claim.fixed else "ceiling" if epsilon >= claim.ceiling else None,
    )
