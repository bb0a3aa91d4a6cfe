"""One person's total, and the best way to split what the policy leaves."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from dpreport.accounting import Total
from dpreport.advice.curve import Curve
from dpreport.advice.model import Allocation, Budget, Recommendation
from dpreport.advice.solver import worst_likely
from dpreport.config import Config
from dpreport.model import SHARES, Share, significant

# Levels of weighted strain to try, rising by 0.1% a step.
_LEVELS = np.geomspace(1e-12, 1e12, 55_000)


@dataclass(frozen=True)
class _Claim:
    """One attribute's claim on the budget for one share."""

    share: Share
    curve: Curve
    weight: float
    ceiling: float
    fixed: float | None

    def at(self, level: float) -> float:
        """The ε that brings weight × strain down to this level, as far as the config allows."""
        return self.fixed or min(
            _round_down(self.curve.epsilon_for(level / self.weight)), self.ceiling
        )


def budget(
    advice: Sequence[tuple[Recommendation, Curve | None]], config: Config, spent: Total
) -> Budget:
    recommended = Total()
    claims = []
    for row, curve in advice:
        if row.guaranteed_epsilon is not None:
            recommended = recommended.plus(row.share, row.guaranteed_epsilon, row.delta)
        if curve:
            settings = config.attribute(row.attribute)
            fixed = settings.epsilon.get(row.share)
            claims.append(_Claim(row.share, curve, settings.weight, row.ceiling, fixed))
    limit = config.policy.total_epsilon
    available = recommended.epsilon if limit is None else max(round(limit - spent.epsilon, 12), 0)
    plan = Budget(recommended=recommended, spent=spent, limit=limit, available=available)

    if not claims:
        return plan.replace(problem="No attribute has a recommendation.")
    # With no limit to trade within, each share keeps what its own recommendations add up to.
    claims.sort(key=lambda x: x.share)
    pools = [(claims, available)]
    if limit is None:
        own = {x: Total().plus(x, getattr(recommended, x)).epsilon for x in SHARES}
        pools = [([x for x in claims if x.share == share], own[share]) for share in SHARES]
    best = [epsilon for pool in pools for epsilon in _best_split(*pool)]
    if len(best) < len(claims):
        problem = (
            "The fixed values of ε leave nothing to split." if available else "The budget is spent."
        )
        return plan.replace(problem=problem)
    splits: dict[Literal["equal", "best"], list[float]] = {
        "equal": _equal_split(claims, best),
        "best": best,
    }
    allocations = [
        _allocation(claim, split, epsilon)
        for split, epsilons in splits.items()
        for claim, epsilon in zip(claims, epsilons, strict=True)
    ]
    return plan.replace(allocations=allocations)


def _round_down(epsilon: float) -> float:
    unit = 10.0 ** (math.floor(math.log10(epsilon)) - 2)
    return float(f"{math.floor(epsilon / unit + 1e-9) * unit:.3g}")


def _best_split(claims: Sequence[_Claim], available: float) -> list[float]:
    """Lower every claim's weighted strain together, until the budget is used. Empty if none fits.

    Giving any free claim more would then raise another's strain above the common level.
    """

    def affordable(level: float) -> bool:
        total = Total()
        for claim in claims:
            total = total.plus(claim.share, claim.at(level))
        return total.epsilon <= available

    index = bisect_left(_LEVELS, True, key=affordable)
    return [claim.at(_LEVELS[index]) for claim in claims] if index < len(_LEVELS) else []


def _equal_split(claims: Sequence[_Claim], best: Sequence[float]) -> list[float]:
    """What the best split gives each share, divided evenly among that share's attributes."""
    even = {}
    for share in SHARES:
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
        strain=float(significant(candidate.strain(errors), 4)),
        held_by="fixed" if claim.fixed else "ceiling" if epsilon >= claim.ceiling else None,
    )
