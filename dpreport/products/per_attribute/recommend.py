"""Each attribute's recommendation: the smallest ε at which its targets hold often enough."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from dpreport.metrics.columns import ACCEPTABLE_MAPE, HISTOGRAM_METRICS
from dpreport.model import Floats, Share, round_up, significant
from dpreport.notes import Note
from dpreport.privacy.noise import SimulatedNoise
from dpreport.products.counts.forecast import FoundCounts
from dpreport.products.counts.snapshot import estimate_counts
from dpreport.products.proposal import Recommendation, SmallGroups
from dpreport.schema.attribute import Attribute
from dpreport.studies.base import DRAWS, Band, Context, Preview, Simulator, Sweep, SweepResult
from dpreport.studies.values.experiment import Optimum, ValuesResult

# Every number of two significant digits from 0.000001 to 9,900.
LADDER = [float(f"{digits}e{power}") for power in range(-7, 3) for digits in range(10, 100)]

# The runs for a first guess.
ROUGH_TRIALS = 100
# A curve's points, as multiples of the recommended ε, and the runs at each.
_FACTORS = np.array([0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.7, 1.4, 2, 3, 5, 10])
_TRIALS = 400
# The bootstrap's snapshots, the runs on each, and the standard deviations that its interval spans.
_SNAPSHOTS, _BOOTSTRAP_TRIALS, _DEVIATIONS = 10, 300, 2.5
TOLERANCE = ACCEPTABLE_MAPE / 100
# The errors from which the margin of small groups is read.
_SAMPLES = 8_000
# One bin with this share of the values leaves the others little to tell.
_CROWDED = 2 / 3


def worst_likely(runs: Floats, confidence: float) -> float:
    """The figure that `confidence` of runs stay at or under."""
    if len(runs) >= ROUGH_TRIALS:
        return float(np.quantile(runs, confidence, method="higher"))
    # Runs are few only where cells are many, and then their error is close to normal.
    quantile = stdtrit(len(runs) - 1, confidence) * np.sqrt(1 + 1 / len(runs))
    return float(runs.mean() + quantile * runs.std(ddof=1))


@dataclass(frozen=True)
class Candidate:
    """A mechanism on an attribute, held to its accuracy targets."""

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


def _trace(candidate: Candidate, recommended: float) -> Curve:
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


def _bootstrap_interval(curve: Curve, epsilon: float) -> tuple[float, float] | None:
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
        counts = estimate_counts(noise.geometric(attribute.counts, scale), attribute.rows)
        other = candidate.on(replace(attribute, counts=counts))
        ratios.append(other.error_ratio(other.errors(epsilon, _BOOTSTRAP_TRIALS)))
    here = curve.ratios[curve.sweep.epsilon.index(epsilon)]
    moves = np.log(np.maximum(ratios, 1e-9) / max(here, 1e-9))
    spread = np.exp(abs(moves.mean()) + _DEVIATIONS * moves.std(ddof=1))
    low, high = (curve.epsilon_for(max(here, 1e-9) * x) for x in (spread, 1 / spread))
    below = bisect_left(LADDER, min(low, epsilon)) - 1
    above = bisect_right(LADDER, max(high, epsilon))
    return LADDER[max(below, 0)], LADDER[min(above, len(LADDER) - 1)]


def _small_groups(candidate: Candidate, epsilon: float) -> SmallGroups:
    """The groups too small for the noise, whose margin is measured on groups of about that size."""
    counts = candidate.simulator.attribute.counts
    runs = candidate.histograms(epsilon, candidate.trials)
    tail = (1 - candidate.confidence) / 2
    size = float(np.median(counts))
    for _ in range(3):
        distance = np.abs(np.log1p(counts) - np.log1p(size))
        nearest = np.argsort(distance, kind="stable")[: max(_SAMPLES // len(runs), 1)]
        # Each tail on its own, since clipping at zero cuts the lower one short.
        margin = np.abs(np.quantile(runs[:, nearest] - counts[nearest], [tail, 1 - tail])).max()
        size = float(np.ceil(round_up(margin / TOLERANCE, 2)))
    held = counts[counts > 0]
    small = held[held < size]
    return SmallGroups(
        size=int(size),
        tolerance=TOLERANCE,
        groups=len(small),
        of_groups=len(held),
        rows=int(small.sum()),
    )


def coarse(attribute: Attribute) -> bool:
    """Whether one crowded bin hides how most of the values differ.

    A spike, such as 92% of capital gains at 0, is no fault of the bins. A snapshot cannot tell the
    two apart, so it gets the caution alone.
    """
    if attribute.values is None or (cell := _crowded_bin(attribute)) is None:
        return False
    values = attribute.values
    inside = values.counts[attribute.domain.cells(values.points) == cell]
    return bool(inside.sum() - inside.max(initial=0) > values.counts.sum() / 2)


def _crowded_bin(attribute: Attribute) -> int | None:
    counts = attribute.counts[: attribute.domain.regular]
    if attribute.domain.numeric and counts.max() > _CROWDED * counts.sum():
        return int(counts.argmax())
    return None


def _coarseness(attribute: Attribute) -> list[Note]:
    cell, domain = _crowded_bin(attribute), attribute.domain
    if cell is None or not (attribute.values is None or coarse(attribute)):
        return []
    if domain.whole and domain.midpoints[cell] == np.ceil(domain.edges[cell]):
        return []  # The bin is one whole number, so it hides nothing.
    share = attribute.counts[cell] / attribute.counts[: domain.regular].sum()
    return [Note("risk.coarse", share=round(share, 4), label=domain.labels[cell])]


def _cautions(candidate: Candidate) -> list[Note]:
    attribute = candidate.simulator.attribute
    found = [*_coarseness(attribute), *filter(None, [attribute.caveat])]
    counts = attribute.counts.astype(np.float64)
    commonest = np.arange(len(counts)) == counts.argmax()
    regular = np.arange(len(counts)) < attribute.domain.regular
    for code, cells in {"risk.guess-commonest": commonest, "risk.guess-even": regular}.items():
        guess = cells * counts.sum() / cells.sum()
        error_ratio = max(
            HISTOGRAM_METRICS[metric](counts, guess) / limit
            if metric in HISTOGRAM_METRICS
            else np.inf
            for metric, limit in candidate.targets.items()
        )
        if error_ratio <= 1.2:
            return [*found, Note(code)]
    return found


Advice = tuple[Recommendation, Curve | None]


@dataclass(frozen=True)
class Trial:
    """An experiment that bears on one product."""

    share: Share
    context: Context
    result: SweepResult
    simulators: Sequence[Simulator]

    def covers(self, attribute: Attribute) -> bool:
        return attribute.name in self.result.studied

    def candidates(self, attribute: Attribute, targets: dict[str, float]) -> list[Candidate]:
        own = (x for x in self.simulators if x.attribute.name == attribute.name)
        return [Candidate(FoundCounts.of(x, self.context), self.context, targets) for x in own]


def recommend(attribute: Attribute, trials: Sequence[Trial]) -> list[Advice]:
    """The advice on an attribute, for each product that was tried and has a target."""
    shares = sorted({trial.share for trial in trials})
    found = (_advise(attribute, [x for x in trials if x.share == share]) for share in shares)
    return list(filter(None, found))


def candidates(
    attribute: Attribute, trials: Sequence[Trial], targets: dict[str, float]
) -> list[Candidate]:
    """The mechanisms to choose among: those that measure every target, and do better than noise."""
    tried = (x for y in trials if y.covers(attribute) for x in y.candidates(attribute, targets))
    measured = [x for x in tried if all(metric in x.simulator.metrics for metric in targets)]
    return informative(measured) or measured


def _advise(attribute: Attribute, trials: Sequence[Trial]) -> Advice | None:
    """One product's advice on an attribute, from the experiments that bear on that product."""
    if not (trials := [trial for trial in trials if trial.covers(attribute)]):
        return None
    share, config = trials[0].share, trials[0].context.config
    if not (targets := config.targets(attribute.name, share)):
        return None
    row = Recommendation(
        attribute=attribute.name,
        share=share,
        experiment=trials[0].result.name,
        rule="target",
        guarantee="none",
        verdict="not-computable",
        ceiling=config.ceiling(attribute.name),
        targets=targets,
    )
    for trial in trials:
        if optimum := _hybrid_optimum(attribute, trial):
            return _hybrid_answer(row, optimum, trial.candidates(attribute, targets)[0])
    if not (found := candidates(attribute, trials, targets)):
        if any(trial.candidates(attribute, targets) for trial in trials):
            return row.replace(reason=Note("risk.not-measured", metrics=list(targets))), None
        skipped = (x.reason for y in trials for x in y.result.skipped if x.name == attribute.name)
        return row.replace(reason=next(skipped, Note("risk.no-mechanism"))), None
    if best := cheapest(found):
        return _answer(row, *best)
    reason = Note("risk.out-of-reach", most=LADDER[-1])
    return row.at(None, reason=reason, saving=_saving(found[0])), None


def _answer(row: Recommendation, candidate: Candidate, epsilon: float) -> Advice:
    simulator, curve = candidate.simulator, _trace(candidate, epsilon)
    wrong = simulator.wrong_rows(epsilon)
    row = row.at(
        epsilon,
        experiment=candidate.context.name,
        mechanism=simulator.mechanism,
        epsilon=float(significant(simulator.nominal(epsilon))),
        likely=_bootstrap_interval(curve, epsilon),
        delta=float(simulator.delta),
        guarantee=simulator.guarantee,
        condition=_condition(simulator.attribute) if simulator.guarantee == "conditional" else None,
        wrong_rows=None if wrong is None else float(significant(wrong, 4)),
        finds_labels=isinstance(simulator, FoundCounts) and not simulator.attribute.domain.numeric,
        saving=_saving(candidate),
        cautions=_cautions(candidate),
        coarse=coarse(simulator.attribute),
        small_groups=_small_groups(candidate, epsilon),
        curve=curve.sweep,
    )
    return row, curve


def _saving(candidate: Candidate) -> Note | None:
    """What declaring would save, where an export finds the attribute's cells."""
    attribute = candidate.simulator.attribute
    if not isinstance(candidate.simulator, FoundCounts):
        return None
    declared = replace(attribute, domain=replace(attribute.domain, declared=True))
    needed = candidate.on(declared).solve()
    return Note("risk.found", numeric=attribute.domain.numeric, declared=needed)


def _condition(attribute: Attribute) -> Note:
    """What a conditional guarantee rests on, and how to make it formal."""
    if attribute.domain.declared:
        return Note("risk.blanks-show")
    return Note("risk.bounds-read" if attribute.domain.numeric else "risk.categories-read")


def _hybrid_optimum(attribute: Attribute, trial: Trial) -> Optimum | None:
    """The best point by the policy's hybrid rule, where this is a `values` experiment."""
    policy = trial.context.config.policy
    studies = trial.result.studies if isinstance(trial.result, ValuesResult) else []
    optima = (x for y in studies if y.histogram.name == attribute.name for x in y.optima)
    wanted = policy.rule, policy.privacy_weight
    return next((x for x in optima if (x.rule, x.privacy_weight) == wanted), None)


def _hybrid_answer(row: Recommendation, best: Optimum, candidate: Candidate) -> Advice:
    measured = {k: x for k, x in row.targets.items() if k in candidate.simulator.metrics}
    candidate = replace(candidate, targets=measured or {"misplaced": 0.05})
    row, curve = _answer(row, candidate, float(round_up(best.guaranteed_epsilon, 4)))
    notes = list(row.cautions)
    if best.at_end:
        notes.append(Note("risk.grid-end"))
    if not candidate.meets(best.guaranteed_epsilon):
        notes.append(Note("risk.hybrid-misses"))
    if row.verdict == "conflict":
        # The score chose this ε. What the target needs is another figure.
        figures = {"chosen": row.guaranteed_epsilon, "at_end": best.at_end, "ceiling": row.ceiling}
        reason = Note("risk.hybrid-conflict", **figures, needed=candidate.solve())
        row = row.replace(reason=reason)
    changes = {"epsilon": best.epsilon, "targets": candidate.targets, "cautions": notes}
    return row.replace(rule=best.rule, **changes), curve
