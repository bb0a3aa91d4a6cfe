"""Fits with seeded noise, each scored against the real table."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from dpreport.attributes.attribute import Attribute
from dpreport.config.policy import ORDERS
from dpreport.experiments.context import Context
from dpreport.experiments.sweep import Band
from dpreport.experiments.synthetic.held import Held
from dpreport.experiments.synthetic.recipe import price
from dpreport.experiments.synthetic.result import Curve, Example
from dpreport.mechanisms.noise import SimulatedNoise
from dpreport.mechanisms.synthetic import Generator, Strategy, Synthesiser
from dpreport.metrics.fidelity import fidelity
from dpreport.model import significant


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

    def run(self, strategy: Strategy, epsilon: float) -> Example:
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

    def curve(self, mechanism: str) -> Curve:
        grid, runs = zip(*sorted(self.runs[mechanism].items()), strict=True)
        orders = ORDERS[: len(self.attributes)]
        errors = {x: [np.array([getattr(r.fidelity, x) for r in y]) for y in runs] for x in orders}
        metrics = {order: Band.over(points) for order, points in errors.items()}
        return Curve(mechanism=mechanism, epsilon=list(grid), metrics=metrics)

    def fit(self, held: Held, strategy: Strategy, epsilon: float, trial: object) -> Generator:
        self.context.progress(f"{self.context.name}: {strategy.name} at ε = {epsilon:g}")
        noise = SimulatedNoise(self.rng(strategy.name, float(epsilon), trial))
        rho = price(self.context.config, epsilon).as_rho
        return self.synthesiser.fit(held, noise, strategy, rho)


def strain(example: Example, targets: Mapping[str, float]) -> float:
    """The error as a multiple of its target, for the target that fares worst."""
    return float(max(getattr(example.fidelity, x) / most for x, most in targets.items()))
