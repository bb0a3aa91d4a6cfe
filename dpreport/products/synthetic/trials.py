"""Fits with seeded noise, each scored against the real table."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dpreport.config.policy import ORDERS
from dpreport.limits import EPSILON_RANGE
from dpreport.metrics.fidelity import fidelity
from dpreport.model import Ints, round_up, significant
from dpreport.privacy.budget import RhoBudget
from dpreport.privacy.filter import Filter
from dpreport.privacy.noise import SimulatedNoise
from dpreport.products.synthetic.model.modeller import Selection
from dpreport.products.synthetic.model.synthesiser import Generator, Synthesiser
from dpreport.products.synthetic.recipe import privacy_loss
from dpreport.products.synthetic.result import Example, FidelityCurve
from dpreport.schema.attribute import Attribute
from dpreport.schema.domain import Domain
from dpreport.schema.table import JointCounts
from dpreport.studies.base import Band, Context


@dataclass(frozen=True)
class Held:
    """Combinations of values, each held by `counts` rows. They stay in their order.

    A column is its distinct values, and which of those each combination has.
    """

    columns: Mapping[str, tuple[Ints, np.ndarray]]
    counts: Ints

    @classmethod
    def of(cls, values: pd.DataFrame, counts: Ints) -> "Held":
        found = {x: pd.factorize(values[x], use_na_sentinel=False) for x in values}
        return cls({str(x): (codes, np.asarray(y)) for x, (codes, y) in found.items()}, counts)

    def histograms(self, domains: Mapping[str, Domain]) -> dict[str, Ints]:
        found = {}
        for name, domain in domains.items():
            codes, values = self.columns[name]
            found[name] = domain.tally(values, np.bincount(codes, self.counts, len(values)))
        return found

    def joint(self, domains: Mapping[str, Domain]) -> JointCounts:
        cells = [
            x.cells(self.columns[name][1])[self.columns[name][0]] for name, x in domains.items()
        ]
        sizes = {name: x.size for name, x in domains.items()}
        return JointCounts(sizes, np.array(cells).T, self.counts)


class Trials:
    """`held` is the table, or a sample that is weighted up to `rows`. Every run is remembered."""

    def __init__(
        self,
        context: Context,
        synthesiser: Synthesiser,
        attributes: Sequence[Attribute],
        held: Held,
        most_rows: int,
    ) -> None:
        self.context, self.synthesiser, self.attributes = context, synthesiser, attributes
        self._most_rows, self.rows = most_rows, attributes[0].rows
        ends = held.counts.cumsum() * self.rows // held.counts.sum()
        self.held = replace(held, counts=np.diff(ends, prepend=0))
        self.real = self.held.joint(synthesiser.domains)
        self.runs: dict[str, dict[float, list[Example]]] = defaultdict(lambda: defaultdict(list))

    def rng(self, *keys: object) -> np.random.Generator:
        return self.context.rng(*keys, *self.attributes)

    def run(self, strategy: Selection, epsilon: float) -> Example:
        """One more run. Each has its own stream, so adding one changes no other."""
        runs = self.runs[strategy.name][epsilon]
        generator = self.fit(self.held, strategy, epsilon, len(runs))
        made = generator.counts(min(generator.rows, self._most_rows))
        bars = {
            x.name: x.fold(made.marginal([x.name]) * self.rows / made.rows) for x in self.attributes
        }
        runs.append(
            Example(
                mechanism=strategy.name,
                epsilon=epsilon,
                fidelity=fidelity(self.real, made),
                bars={name: significant(x.round()).tolist() for name, x in bars.items()},
                measured=[list(x) for x in generator.measured],
            )
        )
        return runs[-1]

    def curve(self, mechanism: str) -> FidelityCurve:
        grid, runs = zip(*sorted(self.runs[mechanism].items()), strict=True)
        orders = ORDERS[: len(self.attributes)]
        errors = {x: [np.array([getattr(r.fidelity, x) for r in y]) for y in runs] for x in orders}
        metrics = {order: Band.over(points) for order, points in errors.items()}
        return FidelityCurve(mechanism=mechanism, epsilon=list(grid), metrics=metrics)

    def fit(self, held: Held, strategy: Selection, epsilon: float, trial: object) -> Generator:
        self.context.progress(f"{self.context.name}: {strategy.name} at ε = {epsilon:g}")
        noise = SimulatedNoise(self.rng(strategy.name, float(epsilon), trial))
        rho = privacy_loss(self.context.config, epsilon).as_rho
        return self.synthesiser.fit(held, Filter(noise, RhoBudget(rho)), strategy)


def strain(example: Example, targets: Mapping[str, float]) -> float:
    """The error as a multiple of its target, for the target that fares worst."""
    return float(max(getattr(example.fidelity, x) / most for x, most in targets.items()))


# The least ε at which a target holds, from as few fits as will show it.


# An ε is recommended once this many fresh runs all meet the target.
CONFIRMING = 2
# The search aims this far inside the target, since runs differ.
_AIM = 0.95

# The error of one more run at this ε, as a multiple of the target.
Strain = Callable[[float], float]


def crossing(strains: Mapping[float, float]) -> float:
    """Where the curve first comes within the target, going by straight lines on log axes."""
    before = None
    for epsilon, strain in sorted(strains.items()):
        if strain <= 1:
            if before is None or strain > _AIM:
                return epsilon
            part = math.log(strains[before] / _AIM) / math.log(strains[before] / max(strain, 1e-3))
            return float(before * (epsilon / before) ** part)
        before = epsilon
    return math.inf


def least_epsilon(
    strain: Strain, known: Mapping[float, float], most: float, ceiling: float = math.inf
) -> float | None:
    """None if `most` is not enough. `known` is the grid, which is extended as far as need be.

    No ε past the ceiling is given until a run at the ceiling has missed the target.
    """
    found = _least(strain, known, most)
    if (found or math.inf) > ceiling and _confirmed(strain, ceiling):
        return ceiling
    return found


def _confirmed(strain: Strain, epsilon: float) -> bool:
    return all(strain(epsilon) <= 1 for _ in range(CONFIRMING))


def _least(strain: Strain, known: Mapping[float, float], most: float) -> float | None:
    strains = dict(known)
    while strains[low := min(strains)] <= 1 and low / 5 >= 100 * EPSILON_RANGE[0]:
        lower = _tidy(low / (5 if strains[low] > 0.5 else 25))
        strains[lower] = strain(lower)
    while min(strains.values()) > 1 and (high := max(strains)) < most:
        higher = min(_tidy(high * 3.3) if strains[high] < 3 else most, most)
        strains[higher] = strain(higher)
    epsilon, top, rise = crossing(strains), max(most, *strains), 1.15
    while math.isfinite(epsilon):
        epsilon = min(_tidy(epsilon), top)
        if _confirmed(strain, epsilon):
            return epsilon
        epsilon, rise = epsilon * rise if epsilon < top else math.inf, rise**1.5
    return None


def _tidy(epsilon: float) -> float:
    return float(round_up(epsilon, 2))
