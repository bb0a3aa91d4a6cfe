"""Every mechanism at every ε, then the least ε that meets the policy, and a closer look at that."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from dpreport.config import Config
from dpreport.config.policy import ORDERS
from dpreport.config.studies import SYNTHETIC_COLUMNS, SyntheticSettings
from dpreport.metrics.fidelity import resample
from dpreport.model import round_up
from dpreport.notes import Note
from dpreport.products.synthetic.attacks import Holdout
from dpreport.products.synthetic.model.modeller import SELECTIONS, Selection
from dpreport.products.synthetic.recipe import Recipe, privacy_loss
from dpreport.products.synthetic.result import Attacked, HoldoutPrediction, SyntheticResult
from dpreport.products.synthetic.trials import Held, Trials, crossing, error_ratio, least_epsilon
from dpreport.schema.attribute import Attribute
from dpreport.schema.table import Joint
from dpreport.studies.base import Context, runnable

DEFAULT_TARGETS = {"pairs": 0.03}
# The search goes this far past a lower ceiling, so that a conflict can name its figure.
REACH = 30
# Undeclared categories past this many are left out unless they are named.
MOST_LABELS = 200


def run(settings: SyntheticSettings, context: Context) -> SyntheticResult:
    found = prepare(settings, context)
    return found if isinstance(found, SyntheticResult) else found()


def prepare(
    settings: SyntheticSettings, context: Context
) -> SyntheticResult | Callable[[], SyntheticResult]:
    """Reads the rows, and returns the fits as a job that needs no source. Or else says why not."""
    assert context.rows, "a whole-table study cannot run on a snapshot"
    config, strategies = context.config, context.mechanisms(settings.mechanisms, SELECTIONS)
    if config.policy.synthetic is False and not config.experiments:
        return SyntheticResult(name=context.name, reason=Note("synthetic.off"))
    named = context.attributes(settings.attributes)
    attributes, skipped = runnable(named, partial(_obstacle, settings))
    if not attributes:
        return SyntheticResult(name=context.name, reason=Note("synthetic.nothing"), skipped=skipped)
    if len(attributes) > SYNTHETIC_COLUMNS and not _asked_for(config):
        reason = Note("synthetic.wide", columns=len(attributes), most=SYNTHETIC_COLUMNS)
        return SyntheticResult(name=context.name, reason=reason)

    names = [x.name for x in attributes]
    recipe = Recipe(config, context.name, settings, {x.name: x.domain for x in attributes})
    synthesiser = recipe.synthesiser()
    predicted = recipe.column(settings.predict, "predict") if settings.predict else None
    joint = by_person = context.rows.joint(names, at_most=settings.sample)
    if (predicted or settings.audit) and context.rows_per_person > 1:
        by_person = context.rows.held(names, at_most=settings.sample)
    held = Held.of(joint.values, joint.counts)
    trials = Trials(replace(context, rows=None), synthesiser, attributes, held, settings.sample)
    return lambda: _fitted(trials, settings, strategies, joint, by_person, predicted).replace(
        skipped=skipped
    )


def _fitted(
    trials: Trials,
    settings: SyntheticSettings,
    strategies: list[Selection],
    joint: Joint,
    by_person: Joint,
    predicted: str | None,
) -> SyntheticResult:
    config, synthesiser = trials.context.config, trials.synthesiser
    names = [x.name for x in trials.attributes]
    targets, ceiling = _targets(config, len(names)), min(map(config.ceiling, names))
    best, needed = _search(trials, strategies, settings, targets, ceiling)

    shown = min(needed or ceiling, ceiling)
    example = (trials.runs[best.name].get(shown) or [trials.run(best, shown)])[-1]
    reach = max(trials.runs[best.name])
    prediction, attacked = _tested(trials, settings, by_person, best, shown, predicted)
    broken = np.zeros(len(joint.counts), np.bool_)
    for rule in synthesiser.never:
        broken |= np.all(
            [x.holds(joint.values[x.column]) for x in rule.conditions.values()], axis=0
        )
    return SyntheticResult(
        name=trials.context.name,
        attributes=names,
        inferred=[x.name for x in trials.attributes if not x.domain.declared],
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
        independent=trials.reference.independence(),
        fresh=trials.reference.fidelity(resample(trials.real, trials.rng("fresh"))),
        prediction=prediction,
        attacked=attacked,
        kept=[[names[x] for x in scope] for scope in synthesiser.keep],
        rules=len(synthesiser.never),
        broken=trials.held.counts[broken].sum(),
    )


def _asked_for(config: Config) -> bool:
    policy = config.policy
    return bool(config.experiments or policy.synthetic or "synthetic" in (policy.plan or ()))


def _obstacle(settings: SyntheticSettings, attribute: Attribute) -> Note | None:
    """Why to leave an attribute out. An export takes every declared one, so those always stay."""
    domain = attribute.domain
    if domain.declared:
        return None
    if not attribute.counts[: domain.regular].any():
        return Note("synthetic.empty")
    if not domain.numeric and domain.size > MOST_LABELS and not settings.attributes:
        return Note("synthetic.labels", most=MOST_LABELS)
    return None


def _targets(config: Config, columns: int) -> dict[str, float]:
    """The most error by order of marginal. With too few columns, it is the whole table's."""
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

    def mean_ratio(strategy: Selection, epsilon: float) -> float:
        runs = trials.runs[strategy.name][epsilon]
        return float(np.mean([error_ratio(x, targets) for x in runs]))

    def one_more(epsilon: float) -> float:
        return error_ratio(trials.run(best, epsilon), targets)

    trials.sweep(list(product(strategies, settings.epsilon, range(settings.trials))))
    grids = {x: {e: mean_ratio(x, e) for e in settings.epsilon} for x in strategies}
    best = min(grids, key=lambda x: (crossing(grids[x]), min(grids[x].values())))
    return best, least_epsilon(one_more, grids[best], max(ceiling, REACH), ceiling)


def _rows_needed(config: Config, rows: int, needed: float | None, ceiling: float) -> int | None:
    """The rows at which the ceiling would do: noise weighs the same wherever rows × √ρ does."""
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
    """A prediction and attacks, from one more fit to most of the people, not weighted up."""
    most = settings.sample
    if not (predicted or settings.audit):
        return None, None
    if not (holdout := Holdout.of(joint, trials.rng("holdout"))):
        return None, None
    generator = trials.fit(holdout.training, strategy, epsilon, "holdout")
    rows = min(generator.rows, most)
    return (
        holdout.prediction(generator, rows, predicted) if predicted else None,
        holdout.attacked(generator, rows, most, trials.rng("attacks")) if settings.audit else None,
    )
