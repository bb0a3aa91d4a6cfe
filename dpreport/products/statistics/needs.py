"""The least budget at which a plan meets every target on one table."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from dpreport import limits
from dpreport.model import Bools, Floats, Ints
from dpreport.privacy.calibration import NoiseMechanism
from dpreport.privacy.filter import Filter
from dpreport.privacy.noise import SimulatedNoise
from dpreport.products.statistics import pilot
from dpreport.products.statistics.estimators import Target
from dpreport.products.statistics.split import Split
from dpreport.products.statistics.statistic import Statistic
from dpreport.schema.table import Answers

# Pilots are simulated so many times, and the budget must do after this share of them.
PILOTS, AFTER = 20, 0.9
_CLIMBS = 8
# A release judges a count's default target from its noisy total, which may be this much lower.
_DOUBT = 0.02


@dataclass(frozen=True)
class Truth:
    """A statistic's exact parts, and the rows behind each group."""

    statistic: Statistic
    parts: Floats
    sizes: Ints

    @classmethod
    def of(cls, statistic: Statistic, answers: Answers) -> "Truth":
        parts = statistic.parts(answers).astype(np.float64)
        return cls(statistic, parts, answers(statistic.sizes).ravel())

    @cached_property
    def target(self) -> Target:
        return self.statistic.target(self.parts.sum(axis=0))

    @cached_property
    def covered(self) -> Bools:
        return self.statistic.covered(self.parts, self.sizes)

    @cached_property
    def values(self) -> Floats:
        return self.statistic.estimator.values(self.parts)

    def tolerances(self, mechanism: NoiseMechanism) -> Floats:
        """The noise that each cell can bear: any, where the target does not cover it."""
        target, found = self.target, np.full(len(self.parts), math.inf)
        if self.statistic.aims_at_average:
            target = replace(target, size=target.size * (1 - _DOUBT))
        if self.covered.any():
            estimator = self.statistic.estimator
            found[self.covered] = estimator.tolerance(self.parts[self.covered], target, mechanism)
        return found

    def alone(self, mechanism: NoiseMechanism) -> float:
        return alone(self.statistic, self.tolerances(mechanism), mechanism)


def alone(statistic: Statistic, tolerances: Floats, mechanism: NoiseMechanism) -> float:
    """The budget that it would need by itself: none if no group is covered, and maybe endless."""
    least = float(tolerances.min())
    budget = mechanism.needs(statistic.sensitivity, least) if least else math.inf
    return budget if mechanism.epsilon(budget) <= limits.EPSILON_RANGE[1] else math.inf


@dataclass(frozen=True)
class Need:
    """What one kind of noise takes. `split` is what the pilot usually makes of `guessed`."""

    guessed: Split
    split: Split
    budget: float
    first_look: float
    # The budget with the best split, which only the true figures could give.
    ideal: float
    tolerances: Sequence[Floats]
    # The tolerances that the pilot usually finds.
    seen: Mapping[str, pilot.Seen] = field(default_factory=dict)

    @property
    def epsilon(self) -> float:
        return self.split.mechanism.epsilon(self.budget)

    def split_of(self, budget: float) -> Split:
        """The usual split of another budget than the one that is needed, less any pilot's part."""
        return self.guessed.within(budget, self.seen)


def need(split: Split, truths: Sequence[Truth], answers: Answers) -> Need:
    """The least budget that meets the targets, leaving aside those that none can meet."""
    mechanism, exact = split.mechanism, [x.tolerances(split.mechanism) for x in truths]
    each = [alone(x.statistic, y, mechanism) for x, y in zip(truths, exact, strict=True)]
    limited = [
        x if y < math.inf else np.full(1, math.inf) for x, y in zip(exact, each, strict=True)
    ]
    least = np.array([x.min() for x in limited])
    idle = [1e9 * mechanism.scale(x.sensitivity) for x in split.statistics]
    best = split.tuned(np.where(np.isfinite(least), least, idle))
    ideal = float(best.needs(limited).max())
    piloted = pilot.piloted(split.statistics, mechanism)
    if not ideal or not (piloted or math.inf in each):
        return Need(split, split, float(split.needs(limited).max()), 0, ideal, exact)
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
    return Need(split, usual, max(budget, enough), share, ideal, exact, typical)
