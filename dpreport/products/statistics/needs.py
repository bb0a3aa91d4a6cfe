"""The least budget at which a plan meets every target on one table."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from dpreport import limits
from dpreport.model import Bools, Floats, Ints
from dpreport.privacy.calibration import NoiseMechanism
from dpreport.privacy.noise import SimulatedNoise
from dpreport.products.statistics import pilot
from dpreport.products.statistics.estimators import Target
from dpreport.products.statistics.split import Split
from dpreport.products.statistics.statistic import Answers, Statistic

# First looks are simulated so many times, and the budget must do after this share of them.
LOOKS, AFTER = 20, 0.9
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

    def tolerances(self, law: NoiseMechanism) -> Floats:
        """For each cell. One that the target does not cover can bear any noise."""
        target, found = self.target, np.full(len(self.parts), math.inf)
        if self.statistic.aims_at_average:
            target = replace(target, size=target.size * (1 - _DOUBT))
        if self.covered.any():
            estimator = self.statistic.estimator
            found[self.covered] = estimator.tolerance(self.parts[self.covered], target, law)
        return found

    def alone(self, law: NoiseMechanism) -> float:
        return alone(self.statistic, self.tolerances(law), law)


def alone(statistic: Statistic, tolerances: Floats, law: NoiseMechanism) -> float:
    """The budget that it would need by itself: none if no group is covered, and maybe endless."""
    least = float(tolerances.min())
    budget = law.needs(statistic.sensitivity, least) if least else math.inf
    return budget if law.epsilon(budget) <= limits.EPSILON_RANGE[1] else math.inf


@dataclass(frozen=True)
class Need:
    """What one kind of noise takes. `split` is what a first look usually makes of `guessed`."""

    guessed: Split
    split: Split
    budget: float
    first_look: float
    # The budget with the best split, which only the true figures could give.
    ideal: float
    tolerances: Sequence[Floats]
    # The tolerances that a first look usually finds.
    seen: Mapping[str, pilot.Seen] = field(default_factory=dict)

    @property
    def epsilon(self) -> float:
        return self.split.law.epsilon(self.budget)

    def split_of(self, budget: float) -> Split:
        """The usual split of another budget than the one that is needed, less any look's part."""
        return self.guessed.within(budget, self.seen)


def need(split: Split, truths: Sequence[Truth], answers: Answers) -> Need:
    """Targets that no budget can meet are left aside."""
    law, exact = split.law, [x.tolerances(split.law) for x in truths]
    each = [alone(x.statistic, y, law) for x, y in zip(truths, exact, strict=True)]
    limited = [
        x if y < math.inf else np.full(1, math.inf) for x, y in zip(exact, each, strict=True)
    ]
    least = np.array([x.min() for x in limited])
    idle = [1e9 * law.norm(x.sensitivity) for x in split.statistics]
    best = split.tuned(np.where(np.isfinite(least), least, idle))
    ideal = float(best.needs(limited).max())
    looked_at = pilot.looked_at(split.statistics, law)
    if not ideal or not (looked_at or math.inf in each):
        return Need(split, split, float(split.needs(limited).max()), 0, ideal, exact)
    share = pilot.SHARE if looked_at else 0
    budget, usual = ideal / (1 - share), best
    # The look sharpens as the budget grows, so this climbs to a budget that is enough.
    for _ in range(_CLIMBS):
        noise = SimulatedNoise(np.random.default_rng(0))
        spent, left = budget * share, budget * (1 - share)
        looks = [pilot.look(looked_at, answers, law, spent, noise) for _ in range(LOOKS)]
        typical = {x: pilot.Seen(*np.median([y[x] for y in looks], axis=0)) for x in looks[0]}
        seen = np.array([split.aims(left, x) for x in looks])
        usual = split.within(left, typical)
        # To first order, each statistic's part of the budget follows its own tolerance.
        moved = (usual.tolerances / seen) ** law.power
        needs = (moved @ usual.shares) * (usual.needs(limited) / moved).max(axis=1)
        enough = float(np.quantile(needs, AFTER)) / (1 - share)
        if enough < 1.03 * budget:
            break
        budget = min(budget * 1.2**law.power, enough)
    return Need(split, usual, max(budget, enough), share, ideal, exact, typical)
