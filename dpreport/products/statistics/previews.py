"""Simulated releases at several ε, for a page's slider."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dpreport.model import RARE, Bools, Floats, Ints, significant
from dpreport.privacy.filter import Filter
from dpreport.privacy.noise import NoNoise, SimulatedNoise
from dpreport.products.statistics.bounding import needs_pilot
from dpreport.products.statistics.estimate import Estimate, estimates
from dpreport.products.statistics.estimators import Sum
from dpreport.products.statistics.needs import Need, Truth
from dpreport.products.statistics.plan import prepared
from dpreport.products.statistics.result import StatisticPreview
from dpreport.products.statistics.statistic import OF_SAMPLING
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
        cells = np.flatnonzero(self.listed)
        sizes = self.truth.sizes[cells]
        order = np.argsort(-sizes, kind="stable")[: max(np.count_nonzero(sizes), SHOWN)]
        return np.sort(cells[_spread(order, SHOWN)])

    @cached_property
    def listed(self) -> Bools:
        return self.truth.statistic.listed(self.truth.parts, 0)

    @cached_property
    def hidden(self) -> Bools:
        return self.few[self.cells]

    @cached_property
    def few(self) -> Bools:
        statistic, people = self.truth.statistic, self.truth.people
        plain = statistic.is_count and not needs_pilot(statistic)
        return (people > 0) & (people < RARE) & (self.guarded and not plain)

    @property
    def true(self) -> list[float | None]:
        summed = isinstance(self.truth.statistic.estimator, Sum)
        empty = (self.truth.sizes[self.cells] == 0) & (not summed)
        return _listed(self.truth.values[self.cells], self.hidden | empty)

    def preview(self, epsilon: float, found: Estimate) -> StatisticPreview:
        def reliable(among: Ints) -> float | None:
            met = found.of(_spread(among, SAMPLED)).reliable
            return round(float(met.mean()), 4) if len(met) else None

        shown = found.of(self.cells)
        figures = shown.published
        return StatisticPreview(
            epsilon=epsilon,
            margin=self._margin(found),
            reliable=reliable(np.flatnonzero(self.listed)) or 0,
            covered_reliable=reliable(np.flatnonzero(self.truth.covered)),
            widening=self._widening(found),
            estimate=_listed(figures.estimate, self.hidden),
            low=_listed(figures.low, self.hidden),
            high=_listed(figures.high, self.hidden),
            meets=(shown.reliable & ~self.hidden).tolist(),
        )

    def _margin(self, found: Estimate) -> float | None:
        """The widest margin among the covered groups in a typical run, or their worst bias."""
        statistic, estimator = found.statistic, found.statistic.estimator
        truth = replace(self.truth, statistic=statistic)
        # Any other margin would give a blanked figure away.
        told = needs_pilot(statistic) or not statistic.covers_all
        cells = np.flatnonzero(self.truth.covered & ~(self.few & told))
        if statistic.blank or not len(cells):
            return None
        allowed, runs = np.maximum(truth.target.at(truth.values), 1e-100), 1
        worst = float(np.max(truth.lost[cells] / allowed[cells]))
        if isinstance(estimator, Sum):
            margins = np.hypot(estimator.margins(found.noise[cells]), truth.lost[cells])
        else:
            target = truth.target.of(cells)
            rough = estimator.rough_tolerance(truth.parts[cells], target, found.mechanism)
            cells, runs = np.tile(cells[np.argsort(rough)[:_HARDEST]], _RUNS), _RUNS
            true, own = truth.parts[cells], found.noise[cells]
            noisy = true + own[:, None] * found.mechanism.trial(true)
            margins = statistic.figures(noisy, own, found.mechanism).margin
        widest = (margins / allowed[cells]).reshape(runs, -1).max(axis=1)
        ratio = min(max(float(np.median(widest)), worst), 1e18)
        margin = (
            math.hypot(1, OF_SAMPLING * ratio) - 1 if truth.of_sampling else truth.stated * ratio
        )
        return float(significant(margin, 4))

    def _widening(self, found: Estimate) -> float | None:
        """How much wider than its sampling margin the middle covered group's margin is."""
        cells = _spread(np.flatnonzero(self.truth.covered), SAMPLED)
        if not (found.statistic.sampling and len(cells)):
            return None
        sampling = found.of(cells).sampling
        whole = np.hypot(found.of(cells).figures.margin, sampling)
        ratios = whole / np.maximum(sampling, 1e-9 * whole + 1e-100)
        return float(significant(max(np.median(ratios) - 1, 0), 2))


def previews(
    need: Need, shown: Sequence[Shown], answers: Answers, epsilons: Sequence[float], seed: int
) -> list[list[StatisticPreview]]:
    """Each statistic's previews: the plan's measure stage, after pilots that go as usual.

    Every ε has the same seed, so that only the size of the noise changes.
    """
    found: list[list[StatisticPreview]] = [[] for _ in shown]
    mechanism = need.split.mechanism
    for epsilon in epsilons:
        pilots = Filter(
            NoNoise(), mechanism.paid_in(mechanism.budget(epsilon) * need.bounded.selected)
        )
        split = prepared(need.guessed, answers, pilots)
        stage = Filter(SimulatedNoise(np.random.default_rng(seed)), pilots.left)
        for own, groups, run in zip(found, shown, estimates(split, answers, stage), strict=True):
            own.append(groups.preview(epsilon, run))
    return found


def _spread(cells: Ints, most: int) -> Ints:
    return cells[np.linspace(0, len(cells) - 1, min(most, len(cells))).astype(np.int64)]


def _listed(values: Floats, hidden: Bools) -> list[float | None]:
    shown, hidden = significant(np.nan_to_num(values), 9).tolist(), hidden | np.isnan(values)
    return [None if y else x for x, y in zip(shown, hidden, strict=True)]
