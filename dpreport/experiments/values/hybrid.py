"""The best ε for a given weight on privacy."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from dpreport.experiments.sweep import Sweep
from dpreport.metrics.values import HYBRIDS, Hybrid, hybrid_score
from dpreport.model import Floats, Model, round_up, significant

Search = Literal["grid", "quadratic"]


class Optimum(Model):
    """`epsilon` is the knob. `at_end` warns that the best ε may lie beyond the grid."""

    rule: Hybrid
    privacy_weight: float
    epsilon: float
    guaranteed_epsilon: float
    at_end: bool


def scores(sweeps: Sequence[Sweep], rule: Hybrid, weight: float) -> Floats:
    """The score at each ε, averaged over sweeps that share a grid."""
    sse, privacy = (
        np.mean([sweep.metrics[metric].mean for sweep in sweeps], axis=0)
        for metric in ("sse", HYBRIDS[rule])
    )
    return hybrid_score(rule, weight, sse, privacy)


def parabola(epsilon: Sequence[float], score: Floats) -> np.polynomial.Polynomial:
    """The least-squares fit, which needs three points."""
    return np.polynomial.Polynomial.fit(epsilon, score, 2)


def optimum(sweeps: Sequence[Sweep], rule: Hybrid, weight: float, search: Search) -> Optimum:
    """Over several sweeps, the guarantee is that of the worst protected attribute."""
    grid = np.array(sweeps[0].epsilon)
    merit = scores(sweeps, rule, weight) * (1 if rule == "hybrid-pg" else -1)
    candidates = grid
    if search == "quadratic":
        fit = parabola(sweeps[0].epsilon, merit)
        turns = significant(np.real(fit.deriv().roots()), 3)
        candidates = np.clip([grid[0], *turns, grid[-1]], grid[0], grid[-1])
        merit = fit(candidates)
    best = float(candidates[np.argmax(merit)])
    guaranteed = max(np.interp(best, grid, sweep.guaranteed_epsilon or []) for sweep in sweeps)
    return Optimum(
        rule=rule,
        privacy_weight=weight,
        epsilon=best,
        guaranteed_epsilon=float(round_up(guaranteed)),
        at_end=best in (grid[0], grid[-1]),
    )
