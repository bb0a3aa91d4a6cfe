"""What the `values` experiment finds."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

from dpreport.metrics.columns import HYBRIDS, Hybrid, hybrid_score
from dpreport.model import Floats, Model, round_up, significant
from dpreport.schema.attribute import Histogram
from dpreport.studies.base import Sweep, SweepResult

Search = Literal["grid", "quadratic"]


class Optimum(Model):
    """The best nominal ε for a weight on privacy. With `at_end`, it may lie beyond the grid."""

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
    """The ε with the best score. Its guarantee is that of the worst protected attribute."""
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


ALL_ATTRIBUTES = "(all)"
_WEIGHTS_COLUMNS = [
    *("attribute", "rule", "search", "privacy_weight", "epsilon"),
    *("guaranteed_epsilon", "mechanism", "sensitivity", "at_end"),
]


class Box(Model):
    """Quartiles, with whiskers at the 5th and 95th percentiles rather than at the extremes."""

    low: float
    first: float
    median: float
    third: float
    high: float


class ValuesStudy(Model):
    """What goes with one sweep: its bins, its box plots (the true one first) and its optima."""

    histogram: Histogram
    true_sensitivity: float
    boxes: list[Box]
    optima: list[Optimum]


class ValuesOverall(Model):
    """The one ε that is best for all attributes together. None means each attribute's default."""

    mechanism: str | None
    sensitivity: float | None
    optima: list[Optimum]


class ValuesResult(SweepResult):
    """A sweep for each attribute, mechanism and sensitivity, and in `studies` one for each."""

    kind: Literal["values"] = "values"
    search: Search
    out_of_range: Literal["resample", "clamp"]
    studies: list[ValuesStudy]
    overall: list[ValuesOverall]

    def weights_table(self) -> pd.DataFrame:
        """The rows of tables/<name>-weights.csv."""
        groups: list[tuple[str, str | None, float | None, list[Optimum]]] = [
            (sweep.attribute, sweep.mechanism, (sweep.sensitivity or [0])[0], study.optima)
            for sweep, study in zip(self.sweeps, self.studies, strict=True)
        ]
        groups += [(ALL_ATTRIBUTES, x.mechanism, x.sensitivity, x.optima) for x in self.overall]
        rows = [
            dict(best, attribute=name, search=self.search, mechanism=mechanism, sensitivity=size)
            for name, mechanism, size, optima in groups
            for best in optima
        ]
        return pd.DataFrame(rows, columns=_WEIGHTS_COLUMNS)
