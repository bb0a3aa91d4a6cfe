"""Fits with seeded noise, each scored against the real table, and the search for the least ε."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dpreport.config.policy import ORDERS
from dpreport.limits import EPSILON_RANGE
from dpreport.metrics.fidelity import Reference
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
from dpreport.studies.base import Band, Context, weighted_up

# An ε is recommended once this many fresh runs all meet the target.
CONFIRMING = 2
# The search aims this far inside the target, since runs differ.
_AIM = 0.95

# The error of one more run at this ε, as a multiple of the target.
ErrorRatio = Callable[[float], float]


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
    """The runs made so far on one table. `held` is that table, or a sample to be weighted up."""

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
        self.held = replace(held, counts=weighted_up(held.counts, self.rows))
        self.real = self.held.joint(synthesiser.domains)
        self.reference = Reference(self.real)
        self.runs: dict[str, dict[float, list[Example]]] = defaultdict(lambda: defaultdict(list))

    def rng(self, *keys: object) -> np.random.Generator:
        return self.context.rng(*keys, *self.attributes)

    def run(self, strategy: Selection, epsilon: float) -> Example:
        """One more run at this ε."""
        self.sweep([(strategy, epsilon, len(self.runs[strategy.name][epsilon]))])
        return self.runs[strategy.name][epsilon][-1]

    def sweep(self, points: Sequence[tuple[Selection, float, int]]) -> None:
        """Makes each numbered run. Each has its own stream, so adding one changes no other."""
        for example in self.context.each(
            lambda x: self._example(*x), points, lambda x: f"{x[0].name} at ε = {x[1]:g}"
        ):
            self.runs[example.mechanism][example.epsilon].append(example)

    def _example(self, strategy: Selection, epsilon: float, trial: int) -> Example:
        generator = self.fit(self.held, strategy, epsilon, trial)
        made = generator.counts(min(generator.rows, self._most_rows))
        bars = {
            x.name: x.fold(made.marginal([x.name]) * self.rows / made.rows) for x in self.attributes
        }
        return Example(
            mechanism=strategy.name,
            epsilon=epsilon,
            fidelity=self.reference.fidelity(made),
            bars={name: significant(x.round()).tolist() for name, x in bars.items()},
            measured=[list(x) for x in generator.measured],
        )

    def curve(self, mechanism: str) -> FidelityCurve:
        grid, runs = zip(*sorted(self.runs[mechanism].items()), strict=True)
        orders = ORDERS[: len(self.attributes)]
        errors = {x: [np.array([getattr(r.fidelity, x) for r in y]) for y in runs] for x in orders}
        metrics = {order: Band.over(points) for order, points in errors.items()}
        return FidelityCurve(mechanism=mechanism, epsilon=list(grid), metrics=metrics)

    def fit(self, held: Held, strategy: Selection, epsilon: float, trial: object) -> Generator:
        noise = SimulatedNoise(self.rng(strategy.name, float(epsilon), trial))
        rho = privacy_loss(self.context.config, epsilon).as_rho
        return self.synthesiser.fit(held, Filter(noise, RhoBudget(rho)), strategy)


def error_ratio(example: Example, targets: Mapping[str, float]) -> float:
    """The error as a multiple of its target, for the target that fares worst."""
    return float(max(getattr(example.fidelity, x) / most for x, most in targets.items()))


def crossing(ratios: Mapping[float, float]) -> float:
    """Where the curve first comes within the target, going by straight lines on log axes."""
    before = None
    for epsilon, ratio in sorted(ratios.items()):
        if ratio <= 1:
            if before is None or ratio > _AIM:
                return epsilon
            part = math.log(ratios[before] / _AIM) / math.log(ratios[before] / max(ratio, 1e-3))
            return float(before * (epsilon / before) ** part)
        before = epsilon
    return math.inf


def least_epsilon(
    ratio: ErrorRatio, known: Mapping[float, float], most: float, ceiling: float = math.inf
) -> float | None:
    """The least ε at which the target holds, from as few fits as will show it.

    It is None if `most` is not enough. `known` is the grid, which is extended as far as need be.
    No ε past the ceiling is given until a run at the ceiling has missed the target.
    """
    found = _least(ratio, known, most)
    if (found or math.inf) > ceiling and _confirmed(ratio, ceiling):
        return ceiling
    return found


def _confirmed(ratio: ErrorRatio, epsilon: float) -> bool:
    return all(ratio(epsilon) <= 1 for _ in range(CONFIRMING))


def _least(ratio: ErrorRatio, known: Mapping[float, float], most: float) -> float | None:
    ratios = dict(known)
    while ratios[low := min(ratios)] <= 1 and low / 5 >= 100 * EPSILON_RANGE[0]:
        lower = _tidy(low / (5 if ratios[low] > 0.5 else 25))
        ratios[lower] = ratio(lower)
    while min(ratios.values()) > 1 and (high := max(ratios)) < most:
        higher = min(_tidy(high * 3.3) if ratios[high] < 3 else most, most)
        ratios[higher] = ratio(higher)
    epsilon, top, rise = crossing(ratios), max(most, *ratios), 1.15
    while math.isfinite(epsilon):
        epsilon = min(_tidy(epsilon), top)
        if _confirmed(ratio, epsilon):
            return epsilon
        epsilon, rise = epsilon * rise if epsilon < top else math.inf, rise**1.5
    return None


def _tidy(epsilon: float) -> float:
    return float(round_up(epsilon, 2))
