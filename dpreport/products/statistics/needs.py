"""The least budget at which a plan meets every target on one table."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from dpreport import limits
from dpreport.model import Bools, Floats, Ints
from dpreport.privacy.calibration import NoiseMechanism
from dpreport.privacy.filter import Filter
from dpreport.privacy.noise import NoNoise, SimulatedNoise
from dpreport.products.statistics import pilot
from dpreport.products.statistics.bias import released, unclamped, unscaled
from dpreport.products.statistics.bounding import bounded, needs_pilot
from dpreport.products.statistics.figures import Target
from dpreport.products.statistics.split import Split
from dpreport.products.statistics.statistic import WIDENING, Statistic
from dpreport.schema.table import Answers

# Pilots are simulated so many times, and the budget must do after this share of them.
PILOTS, AFTER = 20, 0.9
_CLIMBS = 8
# A release judges a count's default target from its noisy total, which may be this much lower.
_LOWER_TOTAL = 0.02
# Bounds depend on ε, and are tried at these. A run's own bounds vary, so it needs so many more.
_EPSILONS, _SPARE_RUNGS = np.geomspace(0.01, limits.EPSILON_RANGE[1], 121).tolist(), 2


@dataclass(frozen=True)
class Truth:
    """A bounded statistic without noise, beside the figures of the whole, unclamped table."""

    statistic: Statistic
    answers: Answers
    # Whether anything is known of its columns. If not, its target covers no group.
    seen: bool = True

    @cached_property
    def parts(self) -> Floats:
        return self.statistic.parts(self.answers)

    @cached_property
    def sizes(self) -> Ints:
        """The rows behind each group, or the people where each counts once."""
        return self.answers(self.statistic.sizes).ravel() * self.seen

    @cached_property
    def people(self) -> Ints:
        query = replace(self.statistic.sizes, per_person=(0, 1))
        return self.answers(query).ravel() if self.statistic.many else self.sizes

    @cached_property
    def whole(self) -> Floats:
        """Each group's figure on the whole table, and then that of all groups together."""
        return unscaled(unclamped(self.statistic, self.answers), self.answers)

    @property
    def values(self) -> Floats:
        return self.whole[:-1]

    @cached_property
    def target(self) -> Target:
        overall, cells = self.parts.sum(axis=0), np.arange(len(self.parts))
        return self.statistic.target(overall, self.parts, cells)

    @property
    def of_sampling(self) -> bool:
        return isinstance(self.target.size, np.ndarray)

    @property
    def stated(self) -> float:
        """The target as one figure. For the sampling margin, that is how much it may widen."""
        return WIDENING if self.of_sampling else float(self.target.size)

    @cached_property
    def covered(self) -> Bools:
        return self.statistic.covered(self.parts, self.sizes, self.target)

    @cached_property
    def lost(self) -> Floats:
        """Each group's error apart from noise: its bias, or the room that its interval leaves."""
        statistic = self.statistic
        if not needs_pilot(statistic):
            return np.zeros(statistic.cells)
        bias = np.abs(released(statistic, self.answers) - self.whole)[:-1]
        allowance = statistic.estimator.allowance(self.parts, statistic.removed)
        return np.asarray(np.max([bias, *allowance], axis=0))

    def tolerances(self, mechanism: NoiseMechanism) -> Floats:
        """The noise that each cell can bear: any, where the target does not cover it."""
        statistic, covered = self.statistic, self.covered
        target, found = self.target.of(covered), np.full(len(self.parts), math.inf)
        if statistic.aims_at_average:
            target = replace(target, size=target.size * (1 - _LOWER_TOTAL))
        if statistic.blank:
            found[covered] = 0
        elif covered.any():
            allowed = np.maximum(target.at(self.values[covered]), 1e-100)
            left = np.sqrt(1 - np.minimum(self.lost[covered] / allowed, 1) ** 2)
            bearable = statistic.estimator.tolerance(self.parts[covered], target, mechanism)
            found[covered] = np.where(left > 0, bearable, 0) * left
        return found

    def alone(self, tolerances: Floats, mechanism: NoiseMechanism) -> float:
        """The budget that it would need by itself: none if no group is covered, or endless."""
        least = float(tolerances.min())
        budget = mechanism.needs(self.statistic.sensitivity, least) if least else math.inf
        return budget if mechanism.epsilon(budget) <= limits.EPSILON_RANGE[1] else math.inf


@dataclass(frozen=True)
class Bounded:
    """The statistics as their pilot usually bounds them, which leaves the `rest` of a budget.

    Finding their groups comes first, and leaves the part that is `selected`.
    """

    mechanism: NoiseMechanism
    truths: Sequence[Truth]
    selected: float = 1
    rest: float = 1

    def at(self, epsilon: float) -> "Bounded":
        """These statistics as they are declared, after a pilot for this ε."""
        mechanism, answers = self.mechanism, self.truths[0].answers
        filter = Filter(NoNoise(), mechanism.paid_in(mechanism.budget(epsilon) * self.selected))
        found = bounded(self.statistics, answers, mechanism, filter)
        wholes = (unclamped(x, answers) for x in found)
        answers.fetch(y for x in (*found, *wholes) for y in x.queries)
        truths = [replace(x, statistic=y) for x, y in zip(self.truths, found, strict=True)]
        return replace(self, truths=truths, rest=filter.left.amount / mechanism.budget(epsilon))

    @property
    def statistics(self) -> list[Statistic]:
        return [x.statistic for x in self.truths]

    @cached_property
    def tolerances(self) -> list[Floats]:
        return [x.tolerances(self.mechanism) for x in self.truths]

    @cached_property
    def alone(self) -> list[float]:
        """The budget that each would need by itself, with its pilot."""
        pairs = zip(self.truths, self.tolerances, strict=True)
        return [x.alone(y, self.mechanism) / self.rest for x, y in pairs]

    @property
    def choices(self) -> list[object]:
        return [(x.totalled, x.blank, x.removed.value.lumps) for x in self.statistics]


@dataclass(frozen=True)
class Need:
    """What one kind of noise takes. `split` is what the pilots usually make of `guessed`."""

    guessed: Split
    split: Split
    bounded: Bounded
    budget: float
    first_look: float
    # The budget with the best split, which only the true figures could give.
    ideal: float

    @property
    def epsilon(self) -> float:
        return self.split.mechanism.epsilon(self.budget)


def need(guessed: Split, truths: Sequence[Truth], selected: float, limit: float) -> Need:
    """The least budget that meets the targets, leaving aside those that none can meet."""
    found, least = Bounded(guessed.mechanism, truths, selected, selected), 0.0
    if any(map(needs_pilot, guessed.statistics)):
        found, least = _bounded_for_targets(guessed, found, limit)
    split, budget, share, ideal = _need(guessed.bounded(found.statistics), found)
    budget, ideal = (max(x / found.rest, least) if x else 0 for x in (budget, ideal))
    return Need(guessed, split, found, budget, share, ideal)


def _bounded_for_targets(guessed: Split, declared: Bounded, limit: float) -> tuple[Bounded, float]:
    """The bounds at the least ε whose own bounds let it meet the targets, and a least budget.

    A higher ε buys wider bounds, which remove less.
    """
    mechanism, top = guessed.mechanism, len(_EPSILONS) - 1
    at = cache(lambda rung: declared.at(_EPSILONS[rung]))
    possible = [i for i, x in enumerate(at(top).alone) if 0 < x < math.inf]
    if not possible:
        return declared.at(limit), 0
    piloted = bool(pilot.piloted(guessed.statistics, mechanism))
    spared = guessed.sharing * (1 - pilot.SHARE * piloted)

    def enough(rung: int) -> bool:
        wanted = sum(at(rung).alone[i] for i in possible) / spared
        return wanted <= mechanism.budget(_EPSILONS[rung])

    rung = bisect_left(range(top), True, key=enough)
    below, spare = max(rung - 1, 0), min(rung + _SPARE_RUNGS, top)
    if not any(x.many for x in declared.statistics) and at(below).choices == at(rung).choices:
        # A target that follows the sampling margin is tighter at any lower ε.
        following = any(x.aims_at_sampling for x in declared.statistics)
        return at(rung), mechanism.budget(_EPSILONS[rung]) * following
    return at(rung), mechanism.budget(_EPSILONS[spare])


def _need(split: Split, bounded: Bounded) -> tuple[Split, float, float, float]:
    """For bounded statistics: the usual split, its budget, its pilot's share, and the ideal."""
    mechanism, answers = split.mechanism, bounded.truths[0].answers
    pairs = zip(bounded.tolerances, bounded.alone, strict=True)
    limited = [x if y < math.inf else np.full(1, math.inf) for x, y in pairs]
    least = np.array([x.min() for x in limited])
    idle = [1e9 * mechanism.scale(x.sensitivity) for x in split.statistics]
    best = split.tuned(np.where(np.isfinite(least), least, idle))
    ideal = float(best.needs(limited).max())
    piloted = pilot.piloted(split.statistics, mechanism)
    if not ideal or not (piloted or math.inf in bounded.alone):
        return split, float(split.needs(limited).max()), 0, ideal
    share = pilot.SHARE if piloted else 0
    budget, usual = ideal / (1 - share), best
    # The pilot sharpens as the budget grows, so this climbs to a budget that is enough.
    for _ in range(_CLIMBS):
        noise = SimulatedNoise(np.random.default_rng(0))
        spent, left = mechanism.paid_in(budget * share), budget * (1 - share)
        pilots = [
            pilot.measure(piloted, answers, mechanism, Filter(noise, spent)) for _ in range(PILOTS)
        ]
        typical = {x: pilot.Seen(*np.median([y[x] for y in pilots], axis=0)) for x in pilots[0]}
        seen = np.array([split.aims(left, x) for x in pilots])
        usual = split.within(left, typical)
        # To first order, each statistic's part of the budget follows its own tolerance.
        moved = (usual.tolerances / seen) ** mechanism.power
        needs = (moved @ usual.shares) * (usual.needs(limited) / moved).max(axis=1)
        enough = float(np.quantile(needs, AFTER)) / (1 - share)
        if enough < 1.03 * budget:
            break
        budget = min(budget * 1.2**mechanism.power, enough)
    return usual, max(budget, enough), share, ideal
