"""Simulated releases at several ε, for a page's slider."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dpreport.model import RARE, Bools, Floats, Ints, significant
from dpreport.privacy.calibration import NoiseMechanism
from dpreport.privacy.filter import Filter
from dpreport.privacy.noise import SimulatedNoise
from dpreport.products.statistics.estimators import Estimator, Sum
from dpreport.products.statistics.needs import Need, Truth
from dpreport.products.statistics.result import StatisticPreview
from dpreport.schema.table import Answers

# A page shows so many groups, and shares of reliable ones are of a sample of so many.
SHOWN, SAMPLED = 60, 2_000
# A margin that the noise itself moves is simulated in so many runs, for so many groups.
_RUNS, _HARDEST = 101, 20


@dataclass(frozen=True)
class Shown:
    """The groups that a page shows. With `guarded`, a group of just a few people is blanked."""

    truth: Truth
    guarded: bool

    @cached_property
    def cells(self) -> Ints:
        """The cells shown: those with rows first, and of too many, some of every size."""
        sizes = self.truth.sizes
        order = np.argsort(-sizes, kind="stable")[: max(np.count_nonzero(sizes), SHOWN)]
        return np.sort(_spread(order, SHOWN))

    @cached_property
    def hidden(self) -> Bools:
        return self._few[self.cells]

    @cached_property
    def _few(self) -> Bools:
        statistic, sizes = self.truth.statistic, self.truth.sizes
        few = (sizes > 0) & (sizes <= (RARE - 1) * statistic.rows_per_person)
        return few & (self.guarded and not (statistic.is_count and not statistic.rows.factors))

    @property
    def true(self) -> list[float | None]:
        empty = (self.truth.sizes[self.cells] == 0) & (not isinstance(self._estimator, Sum))
        return _listed(self.truth.values[self.cells], self.hidden | empty)

    def preview(
        self, epsilon: float, parts: Floats, noise: Floats, mechanism: NoiseMechanism
    ) -> StatisticPreview:
        truth, estimator = self.truth, self._estimator
        target = truth.statistic.target(parts.sum(axis=0))

        def reliable(among: Ints) -> float | None:
            cells = _spread(among, SAMPLED)
            met = estimator.figures(parts[cells], noise[cells], mechanism).meet(target)
            return round(float(met.mean()), 4) if len(cells) else None

        figures = estimator.figures(parts[self.cells], noise[self.cells], mechanism)
        return StatisticPreview(
            epsilon=epsilon,
            margin=self._margin(noise, mechanism),
            reliable=reliable(np.arange(len(parts))) or 0,
            covered_reliable=reliable(np.flatnonzero(truth.covered)),
            estimate=_listed(figures.estimate, self.hidden),
            low=_listed(figures.low, self.hidden),
            high=_listed(figures.high, self.hidden),
            meets=(figures.meet(target) & ~self.hidden).tolist(),
        )

    @property
    def _estimator(self) -> Estimator:
        return self.truth.statistic.estimator

    def _margin(self, noise: Floats, mechanism: NoiseMechanism) -> float | None:
        """The widest margin among the covered groups, in a typical run."""
        truth, estimator = self.truth, self._estimator
        # Any other margin would give a blanked figure away.
        told = truth.target.relative or not isinstance(estimator, Sum)
        if not len(cells := np.flatnonzero(truth.covered & ~(self._few & told))):
            return None
        runs = 1
        if isinstance(estimator, Sum):
            margins = estimator.margins(noise[cells])
        else:
            rough = estimator.rough_tolerance(truth.parts[cells], truth.target, mechanism)
            cells, runs = np.tile(cells[np.argsort(rough)[:_HARDEST]], _RUNS), _RUNS
            true, own = truth.parts[cells], noise[cells]
            margins = estimator.figures(
                true + own[:, None] * mechanism.trial(true), own, mechanism
            ).margin
        widest = (margins / truth.target.at(truth.values[cells])).reshape(runs, -1).max(axis=1)
        return float(significant(truth.target.size * np.median(widest), 4))


def previews(
    need: Need, shown: Sequence[Shown], answers: Answers, epsilons: Sequence[float], seed: int
) -> list[list[StatisticPreview]]:
    """Each statistic's previews: the plan's measure stage, after its usual pilot.

    Every ε has the same seed, so that only the size of the noise changes.
    """
    found: list[list[StatisticPreview]] = [[] for _ in shown]
    for epsilon in epsilons:
        budget = need.split.mechanism.budget(epsilon) * (1 - need.first_look)
        split = need.split_of(budget)
        stage = Filter(SimulatedNoise(np.random.default_rng(seed)), split.mechanism.paid_in(budget))
        parts = split.measure(answers, stage)
        for own, groups, noisy, noise in zip(
            found, shown, parts, split.margins(budget), strict=True
        ):
            own.append(groups.preview(epsilon, noisy, noise, split.mechanism))
    return found


def _spread(cells: Ints, most: int) -> Ints:
    return cells[np.linspace(0, len(cells) - 1, min(most, len(cells))).astype(np.int64)]


def _listed(values: Floats, hidden: Bools) -> list[float | None]:
    return [None if y else x for x, y in zip(significant(values, 9).tolist(), hidden, strict=True)]
