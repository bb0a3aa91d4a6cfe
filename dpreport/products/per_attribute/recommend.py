"""A recommendation for each attribute and each way of sharing it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dpreport.config.studies import CountsSettings
from dpreport.metrics.columns import ACCEPTABLE_MAPE, HISTOGRAM_METRICS
from dpreport.model import Share, round_up, significant
from dpreport.notes import Note
from dpreport.products.per_attribute.solver import (
    LADDER,
    Candidate,
    Curve,
    bootstrap_interval,
    cheapest,
    informative,
    trace,
)
from dpreport.products.proposal import Recommendation, SmallGroups
from dpreport.schema.attribute import Attribute
from dpreport.studies import counts
from dpreport.studies.base import Context, Simulator, SweepResult
from dpreport.studies.values.result import Optimum, ValuesResult

TOLERANCE = ACCEPTABLE_MAPE / 100
_SAMPLES = 8_000
# One bin with this share of the values leaves the others little to tell.
_CROWDED = 2 / 3


def small_groups(candidate: Candidate, epsilon: float) -> SmallGroups:
    """The noise's margin, measured on the groups whose size is nearest to the answer."""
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


def condition(attribute: Attribute) -> Note:
    """What a conditional guarantee rests on, and how to make it formal."""
    if attribute.domain.declared:
        return Note("risk.blanks-show")
    return Note("risk.bounds-read" if attribute.domain.numeric else "risk.categories-read")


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


def cautions(candidate: Candidate) -> list[Note]:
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
    """An experiment that bears on one way of sharing."""

    share: Share
    context: Context
    result: SweepResult
    simulators: Sequence[Simulator]

    def covers(self, attribute: Attribute) -> bool:
        swept = (sweep.attribute for sweep in self.result.sweeps)
        return attribute.name in (*swept, *(x.name for x in self.result.skipped))

    def candidates(self, attribute: Attribute, targets: dict[str, float]) -> list[Candidate]:
        own = (x for x in self.simulators if x.attribute.name == attribute.name)
        return [Candidate(simulator, self.context, targets) for simulator in own]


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
    if hybrid := _by_hybrid_rule(row, attribute, trials):
        return hybrid
    if not (found := candidates(attribute, trials, targets)):
        tried = any(trial.candidates(attribute, targets) for trial in trials)
        return row.replace(reason=_why_not(attribute, trials, targets if tried else {})), None
    if best := cheapest(found):
        return _answer(row, *best)
    return row.at(None, reason=Note("risk.out-of-reach", most=LADDER[-1])), None


def _why_not(attribute: Attribute, trials: Sequence[Trial], targets: dict[str, float]) -> Note:
    if targets:
        return Note("risk.not-measured", metrics=list(targets))
    skipped = (
        x.reason for trial in trials for x in trial.result.skipped if x.name == attribute.name
    )
    return next(skipped, Note("risk.no-mechanism"))


def _answer(
    row: Recommendation, candidate: Candidate, epsilon: float
) -> tuple[Recommendation, Curve]:
    simulator = candidate.simulator
    curve = trace(candidate, epsilon)
    wrong = simulator.wrong_rows(epsilon)
    row = row.at(
        epsilon,
        experiment=candidate.context.name,
        mechanism=simulator.mechanism,
        epsilon=float(significant(simulator.nominal(epsilon))),
        likely=bootstrap_interval(curve, epsilon),
        delta=float(simulator.delta),
        guarantee=simulator.guarantee,
        condition=condition(simulator.attribute) if simulator.guarantee == "conditional" else None,
        wrong_rows=None if wrong is None else float(significant(wrong, 4)),
        cautions=cautions(candidate),
        coarse=coarse(simulator.attribute),
        small_groups=small_groups(candidate, epsilon),
        curve=curve.sweep,
    )
    return row, curve


def _by_hybrid_rule(
    row: Recommendation, attribute: Attribute, trials: Sequence[Trial]
) -> Advice | None:
    """The answer by the policy's hybrid rule, from the first `values` sweep of the attribute."""
    policy = trials[0].context.config.policy
    for trial in trials:
        if not isinstance(trial.result, ValuesResult):
            continue
        optima: list[Optimum] = [
            best
            for study in trial.result.studies
            for best in study.optima
            if study.histogram.name == attribute.name
            and (best.rule, best.privacy_weight) == (policy.rule, policy.privacy_weight)
        ]
        if optima:
            return _hybrid_answer(row, optima[0], trial.candidates(attribute, row.targets)[0])
    return None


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
        reason = Note(
            "risk.hybrid-conflict",
            chosen=row.guaranteed_epsilon,
            at_end=best.at_end,
            ceiling=row.ceiling,
            needed=candidate.solve(),
        )
        row = row.replace(reason=reason)
    changes = {"epsilon": best.epsilon, "targets": candidate.targets, "cautions": notes}
    return row.replace(rule=best.rule, **changes), curve


def counts_instead(
    attribute: Attribute, trials: Sequence[Trial], own: Sequence[Recommendation]
) -> Recommendation | None:
    """The advice on its counts, if they are within policy. Where `own` has none, they are tried."""
    row = next((x for x in own if x.share == "counts"), None)
    if row is None:
        context = replace(trials[0].context, name="counts-instead")
        settings = CountsSettings(attributes=[attribute.name], epsilon=[1])
        result, simulators = counts.run(settings, context), counts.simulators(settings, context)
        advice = _advise(attribute, [Trial("counts", context, result, simulators)])
        row = advice[0] if advice else None
    return row if row and row.verdict == "ok" else None
