"""The search for the smallest ε at which a target holds often enough."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from dpreport.metrics.columns import HISTOGRAM_METRICS, project
from dpreport.model import Floats, significant
from dpreport.privacy.noise import SimulatedNoise
from dpreport.schema.attribute import Attribute
from dpreport.studies.base import DRAWS, Band, Context, Preview, Simulator, Sweep

# Every number of two significant digits from 0.000001 to 9,900.
LADDER = [float(f"{digits}e{power}") for power in range(-7, 3) for digits in range(10, 100)]

ROUGH_TRIALS = 100
# A curve's points, as multiples of the recommended ε, and the runs at each.
_FACTORS = np.array([0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.7, 1.4, 2, 3, 5, 10])
_TRIALS = 400
_SNAPSHOTS, _BOOTSTRAP_TRIALS, _DEVIATIONS = 10, 300, 2.5


def worst_likely(runs: Floats, confidence: float) -> float:
    """The figure that `confidence` of runs stay at or under."""
    if len(runs) >= ROUGH_TRIALS:
        return float(np.quantile(runs, confidence, method="higher"))
    # Runs are few only where cells are many, and then their error is close to normal.
    quantile = stdtrit(len(runs) - 1, confidence) * np.sqrt(1 + 1 / len(runs))
    return float(runs.mean() + quantile * runs.std(ddof=1))


@dataclass(frozen=True)
class Candidate:
    """One way to share an attribute, held to its accuracy targets."""

    simulator: Simulator
    context: Context
    targets: dict[str, float]

    @property
    def confidence(self) -> float:
        return self.context.config.policy.confidence

    @property
    def trials(self) -> int:
        """Enough runs to pin the confidence down to about a tenth of what it leaves."""
        return int(np.clip(round(100 / (1 - self.confidence)), 2_000, 20_000))

    def rng(self) -> np.random.Generator:
        """The same draws at every ε, so that error falls smoothly as ε grows."""
        return self.context.rng(self.simulator.attribute, self.simulator.mechanism, "advice")

    def errors(self, epsilon: float, trials: int, *also: str) -> dict[str, Floats]:
        metrics = list(dict.fromkeys([*also, *self.targets]))
        return self.simulator.errors(epsilon, metrics, self._runs(trials), self.rng())

    def histograms(self, epsilon: float, trials: int) -> Floats:
        return self.simulator.histograms(epsilon, self._runs(trials), self.rng())

    def _runs(self, trials: int) -> int:
        """How many runs to make: fewer as the cells grow many, since runs then differ less."""
        share = min(DRAWS / self.simulator.attribute.domain.size / self.trials, 1)
        return max(round(trials * share), 4)

    def error_ratio(self, errors: dict[str, Floats]) -> float:
        """The likely worst error as a multiple of its target. At 1 or less the targets hold."""
        ratios = np.max([errors[metric] / limit for metric, limit in self.targets.items()], axis=0)
        return round(worst_likely(ratios, self.confidence), 9)

    def meets(self, epsilon: float, trials: int | None = None) -> bool:
        return self.error_ratio(self.errors(epsilon, trials or self.trials)) <= 1

    def solve(self) -> float | None:
        """The least ε on the ladder that meets the targets, if any does."""
        guess = bisect_left(LADDER, True, key=lambda epsilon: self.meets(epsilon, ROUGH_TRIALS))
        rung = _first_near(min(guess, len(LADDER) - 1), lambda i: self.meets(LADDER[i]))
        return LADDER[rung] if rung < len(LADDER) else None

    def on(self, attribute: Attribute) -> "Candidate":
        return replace(self, simulator=self.simulator.on(attribute))


def _first_near(guess: int, holds: Callable[[int], bool]) -> int:
    """The first rung that holds: stride away from the guess until the answer flips, then bisect."""
    failing, holding, stride = -1, len(LADDER), 2
    probe = guess
    while failing < probe < holding:
        if holds(probe):
            holding, probe = probe, probe - stride
        else:
            failing, probe = probe, probe + stride
        stride *= 3
    return bisect_left(range(len(LADDER)), True, failing + 1, holding, key=holds)


def informative(candidates: Iterable[Candidate]) -> list[Candidate]:
    """The candidates whose pure noise misses the targets, which on an even column it may not."""
    return [x for x in candidates if not x.meets(LADDER[0], ROUGH_TRIALS)]


def cheapest(candidates: Iterable[Candidate]) -> tuple[Candidate, float] | None:
    """The candidate that meets its targets at the least ε. The first wins a tie."""
    best: tuple[Candidate, float] | None = None
    for candidate in candidates:
        if best and not candidate.meets(best[1] * 1.5, ROUGH_TRIALS):
            continue
        epsilon = candidate.solve()
        if epsilon is not None and (best is None or epsilon < best[1]):
            best = candidate, epsilon
    return best


@dataclass(frozen=True)
class Curve:
    """Error against ε on either side of a recommendation, with the error ratio at each ε."""

    candidate: Candidate
    sweep: Sweep
    ratios: Floats

    def epsilon_for(self, ratio: float) -> float:
        """The ε that gives this error ratio. Beyond the curve, error is taken to go as 1 / ε."""
        falling = np.log(np.minimum.accumulate(self.ratios) + 1e-9)
        wanted = np.log(ratio)
        inside = np.clip(wanted, falling[-1], falling[0])
        # The ratio may be flat, and then the first of the equal points is the one to take.
        falling -= np.arange(len(falling)) * 1e-12
        log_epsilon = np.interp(-inside, -falling, np.log(self.sweep.epsilon)) + inside - wanted
        return float(np.clip(np.exp(log_epsilon), LADDER[0], LADDER[-1]))


def trace(candidate: Candidate, recommended: float) -> Curve:
    simulator, attribute = candidate.simulator, candidate.simulator.attribute
    around = np.clip(significant(recommended * _FACTORS, 2), LADDER[0], LADDER[-1])
    grid = sorted({recommended, *around.tolist()})
    # At the recommendation these are the solver's own runs, so the chart agrees with it.
    runs = [
        candidate.errors(x, candidate.trials if x == recommended else _TRIALS, *HISTOGRAM_METRICS)
        for x in grid
    ]
    metrics = {name: Band.over([errors[name] for errors in runs]) for name in runs[0]}
    wrong = [share for x in grid if (share := simulator.wrong_rows(x)) is not None]
    if wrong:
        metrics["unchanged"] = Band.of(np.tile(1 - np.array(wrong), (3, 1)))
    histograms = (candidate.histograms(x, 100) for x in grid)
    sweep = Sweep(
        attribute=attribute.name,
        mechanism=simulator.mechanism,
        guarantee=simulator.guarantee,
        epsilon=grid,
        sensitivity=None,
        guaranteed_epsilon=grid,
        metrics=metrics,
        previews=[Preview.of(attribute.fold(cells)) for cells in histograms],
    )
    return Curve(candidate, sweep, np.array([candidate.error_ratio(errors) for errors in runs]))


def bootstrap_interval(curve: Curve, epsilon: float) -> tuple[float, float] | None:
    """How far a snapshot's noise may have moved a recommended ε, by a parametric bootstrap.

    It takes more snapshots of the estimate, and sees how the error moves. Both ends go out to the
    next rung, since a recommendation is itself rounded to one.
    """
    candidate, attribute = curve.candidate, curve.candidate.simulator.attribute
    if not (scale := candidate.context.marginals.noise):
        return None
    # The word seeds the draws, so another would move every interval.
    noise = SimulatedNoise(candidate.context.rng(attribute, "doubt"))
    ratios = []
    for _ in range(_SNAPSHOTS):
        noisy = noise.geometric(attribute.counts, scale).astype(np.float64)
        counts = np.diff(np.cumsum(project(noisy, attribute.rows)).round(), prepend=0)
        other = candidate.on(replace(attribute, counts=counts.astype(np.int64)))
        ratios.append(other.error_ratio(other.errors(epsilon, _BOOTSTRAP_TRIALS)))
    here = curve.ratios[curve.sweep.epsilon.index(epsilon)]
    moves = np.log(np.maximum(ratios, 1e-9) / max(here, 1e-9))
    spread = np.exp(abs(moves.mean()) + _DEVIATIONS * moves.std(ddof=1))
    low, high = (curve.epsilon_for(max(here, 1e-9) * x) for x in (spread, 1 / spread))
    below = bisect_left(LADDER, min(low, epsilon)) - 1
    above = bisect_right(LADDER, max(high, epsilon))
    return LADDER[max(below, 0)], LADDER[min(above, len(LADDER) - 1)]
