"""Every mechanism on every number at every ε, and the ε that best weighs privacy against error."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from dpreport.config.studies import ValuesSettings, only
from dpreport.metrics.columns import HYBRIDS, Hybrid, hybrid_score
from dpreport.model import RARE, Floats, Model, round_up, significant
from dpreport.notes import Note
from dpreport.privacy.additive import ON_VALUES, Additive
from dpreport.schema.attribute import Attribute, Histogram
from dpreport.studies.base import Band, Context, Preview, Simulator, Skipped, Sweep, SweepResult
from dpreport.studies.values.simulator import ValuesSimulator

Search = Literal["grid", "quadratic"]


class Optimum(Model):
    """The best nominal ε for a weight on privacy. With `at_end`, it may lie beyond the grid."""

    rule: Hybrid
    privacy_weight: float
    epsilon: float
    guaranteed_epsilon: float
    at_end: bool


def scores(sweeps: Sequence[Sweep], rule: Hybrid, weight: float) -> Floats:
    """The score at each ε, averaged over sweeps that share a grid."""
    sse, privacy = (
        np.mean([sweep.metrics[metric].mean for sweep in sweeps], axis=0)
        for metric in ("sse", HYBRIDS[rule])
    )
    return hybrid_score(rule, weight, sse, privacy)


def parabola(epsilon: Sequence[float], score: Floats) -> np.polynomial.Polynomial:
    """The least-squares fit, which needs three points."""
    return np.polynomial.Polynomial.fit(epsilon, score, 2)


def optimum(sweeps: Sequence[Sweep], rule: Hybrid, weight: float, search: Search) -> Optimum:
    """The ε with the best score. Its guarantee is that of the worst protected attribute."""
    grid = np.array(sweeps[0].epsilon)
    merit = scores(sweeps, rule, weight) * (1 if rule == "hybrid-pg" else -1)
    candidates = grid
    if search == "quadratic":
        fit = parabola(sweeps[0].epsilon, merit)
        turns = significant(np.real(fit.deriv().roots()), 3)
        candidates = np.clip([grid[0], *turns, grid[-1]], grid[0], grid[-1])
        merit = fit(candidates)
    best = float(candidates[np.argmax(merit)])
    guaranteed = max(np.interp(best, grid, sweep.guaranteed_epsilon or []) for sweep in sweeps)
    return Optimum(
        rule=rule,
        privacy_weight=weight,
        epsilon=best,
        guaranteed_epsilon=float(round_up(guaranteed)),
        at_end=best in (grid[0], grid[-1]),
    )


ALL_ATTRIBUTES = "(all)"
_WEIGHTS_COLUMNS = [
    *("attribute", "rule", "search", "privacy_weight", "epsilon"),
    *("guaranteed_epsilon", "mechanism", "sensitivity", "at_end"),
]


class Box(Model):
    """Quartiles, with whiskers at the 5th and 95th percentiles rather than at the extremes."""

    low: float
    first: float
    median: float
    third: float
    high: float


class ValuesStudy(Model):
    """What goes with one sweep: its bins, its box plots (the true one first) and its optima."""

    histogram: Histogram
    true_sensitivity: float
    boxes: list[Box]
    optima: list[Optimum]


class ValuesOverall(Model):
    """The one ε that is best for all attributes together. None means each attribute's default."""

    mechanism: str | None
    sensitivity: float | None
    optima: list[Optimum]


class ValuesResult(SweepResult):
    """A sweep for each attribute, mechanism and sensitivity, and in `studies` one for each."""

    kind: Literal["values"] = "values"
    search: Search
    out_of_range: Literal["resample", "clamp"]
    studies: list[ValuesStudy]
    overall: list[ValuesOverall]

    def weights_table(self) -> pd.DataFrame:
        """The rows of tables/<name>-weights.csv."""
        groups: list[tuple[str, str | None, float | None, list[Optimum]]] = [
            (sweep.attribute, sweep.mechanism, (sweep.sensitivity or [0])[0], study.optima)
            for sweep, study in zip(self.sweeps, self.studies, strict=True)
        ]
        groups += [(ALL_ATTRIBUTES, x.mechanism, x.sensitivity, x.optima) for x in self.overall]
        rows = [
            dict(best, attribute=name, search=self.search, mechanism=mechanism, sensitivity=size)
            for name, mechanism, size, optima in groups
            for best in optima
        ]
        return pd.DataFrame(rows, columns=_WEIGHTS_COLUMNS)


def run(settings: ValuesSettings, context: Context) -> ValuesResult:
    weights = sorted({*settings.weights, *_policy_weight(context)})

    def optima(sweeps: list[Sweep]) -> list[Optimum]:
        return [optimum(sweeps, rule, w, settings.search) for rule in HYBRIDS for w in weights]

    def studied(simulator: ValuesSimulator) -> tuple[Sweep, ValuesStudy]:
        sweep = _sweep(simulator, settings, context)
        return sweep, ValuesStudy(
            histogram=simulator.attribute.histogram(),
            true_sensitivity=simulator.true_sensitivity,
            boxes=_boxes(simulator, settings.epsilon),
            optima=optima([sweep]),
        )

    plan, skipped = _plan(settings, context)
    if settings.bins is not None:
        plan = [x.on(x.attribute.rebinned(settings.bins)) for x in plan]
    sensitivities: list[float | None] = [*(settings.sensitivity or ())] or [None]
    plan = [replace(x, sensitivity=y) for x in plan for y in sensitivities]
    found = context.each(studied, plan, lambda x: x.attribute.name)
    together: dict[tuple[str | None, float | None], list[Sweep]] = {}
    for simulator, (sweep, _) in zip(plan, found, strict=True):
        mechanism = sweep.mechanism if settings.mechanisms else None
        together.setdefault((mechanism, simulator.sensitivity), []).append(sweep)
    return ValuesResult(
        name=context.name,
        trials=settings.trials,
        sweeps=[sweep for sweep, _ in found],
        skipped=skipped,
        search=settings.search,
        out_of_range=settings.out_of_range,
        studies=[study for _, study in found],
        overall=[
            ValuesOverall(mechanism=mechanism, sensitivity=sensitivity, optima=optima(group))
            for (mechanism, sensitivity), group in together.items()
        ],
    )


def simulators(settings: ValuesSettings, context: Context) -> list[Simulator]:
    """The advice's simulators. They keep each attribute's own cells, which its target is about."""
    return [*_plan(settings, context)[0]]


def _policy_weight(context: Context) -> list[float]:
    policy = context.config.policy
    return [] if policy.rule == "target" else [policy.privacy_weight]


def _plan(
    settings: ValuesSettings, context: Context
) -> tuple[list[ValuesSimulator], list[Skipped]]:
    plan, skipped = [], []
    named = context.mechanisms(settings.mechanisms or [], ON_VALUES)
    for attribute in context.attributes(settings.attributes):
        if not (attribute.domain.numeric or settings.attributes):
            continue
        for mechanism in named or [ON_VALUES["geometric" if attribute.domain.whole else "laplace"]]:
            if reason := _obstacle(attribute, mechanism):
                skipped.append(Skipped(name=attribute.name, reason=reason))
                continue
            plan.append(
                ValuesSimulator(
                    attribute,
                    mechanism,
                    context.rows_per_person,
                    sensitivity=only(settings.sensitivity),
                    clamp=settings.out_of_range == "clamp",
                    nmi_bins=settings.nmi_bins,
                )
            )
    return plan, list(dict.fromkeys(skipped))


def _obstacle(attribute: Attribute, mechanism: Additive) -> str | None:
    if attribute.obstacle:
        return attribute.obstacle
    if attribute.values is None:
        return Note("risk.not-a-number")
    if len(attribute.values.points) < 2:
        return Note("risk.one-value")
    if mechanism.whole and not attribute.domain.whole:
        return Note("risk.not-whole", mechanism=mechanism.name)
    return None


def _sweep(simulator: ValuesSimulator, settings: ValuesSettings, context: Context) -> Sweep:
    attribute = simulator.attribute
    guaranteed = [simulator.guaranteed(nominal) for nominal in settings.epsilon]
    rng = context.rng(attribute, simulator.mechanism, simulator.sensitivity)
    runs = [simulator.study(epsilon, settings.trials, rng) for epsilon in guaranteed]
    return Sweep(
        attribute=attribute.name,
        mechanism=simulator.mechanism,
        guarantee=simulator.guarantee,
        epsilon=settings.epsilon,
        sensitivity=[simulator.sensitivity or simulator.true_sensitivity] * len(runs),
        guaranteed_epsilon=round_up(guaranteed).tolist(),
        metrics={name: Band.over([metrics[name] for metrics, _ in runs]) for name in runs[0][0]},
        previews=[Preview.of(attribute.fold(histograms)) for _, histograms in runs],
    )


def _boxes(simulator: ValuesSimulator, nominals: list[float]) -> list[Box]:
    """Box plots, read off a grid of 200 steps, so that no whisker is one person's exact value."""
    domain, values = simulator.attribute.domain, simulator.values
    grid = np.linspace(*domain.bounds, 201)
    grid = np.unique(grid.round()) if domain.whole else grid
    cuts = (grid[1:] + grid[:-1]) / 2
    rows = values.counts.sum()
    tail = min(((RARE - 1) * simulator.rows_per_person + 0.5) / rows, 0.5)
    chances = np.clip([0.05, 0.25, 0.5, 0.75, 0.95], tail, 1 - tail)

    def box(below: Floats) -> Box:
        at = significant(grid[np.searchsorted(values.counts @ below / rows, chances)], 10)
        return Box(**dict(zip(Box.model_fields, at.tolist(), strict=True)))

    noisy = (simulator.noisy(simulator.guaranteed(nominal)).below(cuts) for nominal in nominals)
    return [box((values.points[:, None] < cuts).astype(np.float64)), *map(box, noisy)]
