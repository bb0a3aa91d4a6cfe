"""Every mechanism at every ε, then the least ε that meets the policy, and a closer look at that."""

import math

import numpy as np

from dpreport.config import Config
from dpreport.config.policy import ORDERS
from dpreport.config.studies import SYNTHETIC_COLUMNS, SyntheticSettings
from dpreport.metrics.fidelity import fidelity, independence, resample
from dpreport.model import round_up
from dpreport.notes import Note
from dpreport.products.synthetic.attacks import Holdout
from dpreport.products.synthetic.model.modeller import SELECTIONS, Selection
from dpreport.products.synthetic.recipe import Recipe, privacy_loss
from dpreport.products.synthetic.result import Attacked, HoldoutPrediction, SyntheticResult
from dpreport.products.synthetic.trials import Held, Trials, crossing, least_epsilon, strain
from dpreport.schema.attribute import Attribute
from dpreport.schema.table import Joint
from dpreport.studies.base import Context, Skipped

DEFAULT_TARGETS = {"pairs": 0.03}
# The search goes this far past a lower ceiling, so that a conflict can name its figure.
REACH = 30
# Undeclared categories past this many are left out unless they are named.
MOST_LABELS = 200


def run(settings: SyntheticSettings, context: Context) -> SyntheticResult:
    assert context.rows, "a whole-table study cannot run on a snapshot"
    config, strategies = context.config, context.mechanisms(settings.mechanisms, SELECTIONS)
    if config.policy.synthetic is False and not config.experiments:
        return SyntheticResult(name=context.name, reason=Note("synthetic.off"))
    attributes, skipped = _choose(settings, context)
    if not attributes:
        return SyntheticResult(name=context.name, reason=Note("synthetic.nothing"), skipped=skipped)
    if len(attributes) > SYNTHETIC_COLUMNS and not _asked_for(config):
        reason = Note("synthetic.wide", columns=len(attributes), most=SYNTHETIC_COLUMNS)
        return SyntheticResult(name=context.name, reason=reason)

    names = [x.name for x in attributes]
    recipe = Recipe(config, context.name, settings, {x.name: x.domain for x in attributes})
    synthesiser = recipe.synthesiser()
    predicted = recipe.column(settings.predict, "predict") if settings.predict else None
    joint = context.rows.joint(names, at_most=settings.sample)
    held = Held.of(joint.values, joint.counts)
    trials = Trials(context, synthesiser, attributes, held, settings.sample)
    targets, ceiling = _targets(config, len(names)), min(map(config.ceiling, names))
    best, needed = _search(trials, strategies, settings, targets, ceiling)

    shown = min(needed or ceiling, ceiling)
    example = (trials.runs[best.name].get(shown) or [trials.run(best, shown)])[-1]
    reach = max(trials.runs[best.name])
    prediction, attacked = _tested(trials, settings, joint, best, shown, predicted)
    broken = np.zeros(len(joint.counts), np.bool_)
    for rule in synthesiser.never:
        broken |= np.all(
            [x.holds(joint.values[x.column]) for x in rule.conditions.values()], axis=0
        )
    return SyntheticResult(
        name=context.name,
        attributes=names,
        skipped=skipped,
        inferred=[x.name for x in attributes if not x.domain.declared],
        rows=trials.rows,
        sample=joint.counts.sum() if joint.sampled_from else None,
        trials=settings.trials,
        delta=privacy_loss(config, shown).delta,
        ceiling=ceiling,
        reach=reach,
        least_rows=synthesiser.least_rows(privacy_loss(config, reach).as_rho),
        targets=targets,
        needed=needed,
        rows_needed=_rows_needed(config, trials.rows, needed, ceiling),
        curves=[trials.curve(x.name) for x in strategies],
        example=example,
        independent=independence(trials.real),
        fresh=fidelity(trials.real, resample(trials.real, trials.rng("fresh"))),
        prediction=prediction,
        attacked=attacked,
        kept=[[names[x] for x in scope] for scope in synthesiser.keep],
        rules=len(synthesiser.never),
        broken=trials.held.counts[broken].sum(),
    )


def _asked_for(config: Config) -> bool:
    policy = config.policy
    return bool(config.experiments or policy.synthetic or "synthetic" in (policy.plan or ()))


def _choose(settings: SyntheticSettings, context: Context) -> tuple[list[Attribute], list[Skipped]]:
    """An export takes every declared attribute, so those are never left out here."""
    chosen, skipped = [], []
    for x in context.attributes(settings.attributes):
        if x.domain.declared:
            chosen.append(x)
        elif not x.counts[: x.domain.regular].any():
            skipped.append(Skipped(name=x.name, reason=Note("synthetic.empty")))
        elif not x.domain.numeric and x.domain.size > MOST_LABELS and not settings.attributes:
            skipped.append(Skipped(name=x.name, reason=Note("synthetic.labels", most=MOST_LABELS)))
        else:
            chosen.append(x)
    return chosen, skipped


def _targets(config: Config, columns: int) -> dict[str, float]:
    """With too few columns for a target's marginals, it holds for the whole table."""
    targets: dict[str, float] = {}
    for order, most in (config.policy.synthetic or DEFAULT_TARGETS).items():
        order = ORDERS[min(ORDERS.index(order), columns - 1)]
        targets[order] = min(most, targets.get(order, 1))
    return targets


def _search(
    trials: Trials,
    strategies: list[Selection],
    settings: SyntheticSettings,
    targets: dict[str, float],
    ceiling: float,
) -> tuple[Selection, float | None]:
    """The mechanism that does best on the grid, and the least ε that it needs."""

    def mean_strain(strategy: Selection, epsilon: float) -> float:
        runs = (trials.run(strategy, epsilon) for _ in range(settings.trials))
        return float(np.mean([strain(x, targets) for x in runs]))

    grids = {x: {e: mean_strain(x, e) for e in settings.epsilon} for x in strategies}
    best = min(grids, key=lambda x: (crossing(grids[x]), min(grids[x].values())))
    return best, least_epsilon(
        lambda e: strain(trials.run(best, e), targets), grids[best], max(ceiling, REACH), ceiling
    )


def _rows_needed(config: Config, rows: int, needed: float | None, ceiling: float) -> int | None:
    """Noise weighs the same wherever rows × √ρ is the same."""
    if needed is None or needed <= ceiling:
        return None
    ratio = privacy_loss(config, needed).as_rho / privacy_loss(config, ceiling).as_rho
    return math.ceil(float(round_up(rows * math.sqrt(ratio), 2)))


def _tested(
    trials: Trials,
    settings: SyntheticSettings,
    joint: Joint,
    strategy: Selection,
    epsilon: float,
    predicted: str | None,
) -> tuple[HoldoutPrediction | None, Attacked | None]:
    """Both come from one more fit, to most of the people. A sample is not weighted up for it."""
    context, most = trials.context, settings.sample
    if not (predicted or settings.audit):
        return None, None
    if context.rows and context.rows_per_person > 1:
        joint = context.rows.held([x.name for x in trials.attributes], at_most=most)
    if not (holdout := Holdout.of(joint, trials.rng("holdout"))):
        return None, None
    generator = trials.fit(holdout.training, strategy, epsilon, "holdout")
    rows = min(generator.rows, most)
    return (
        holdout.prediction(generator, rows, predicted) if predicted else None,
        holdout.attacked(generator, rows, most, trials.rng("attacks")) if settings.audit else None,
    )
