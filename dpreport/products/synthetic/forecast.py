"""The `synthetic` experiment: fits with seeded noise, each scored against the whole table."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from dpreport.config import Config
from dpreport.config.policy import ORDERS
from dpreport.config.studies import SYNTHETIC_COLUMNS, SyntheticSettings
from dpreport.metrics.fidelity import Reference, recounted, resample
from dpreport.metrics.regression import Regression
from dpreport.model import Floats, round_up, significant
from dpreport.notes import Note
from dpreport.privacy.filter import Filter
from dpreport.privacy.noise import SimulatedNoise
from dpreport.products.synthetic.attacks import Holdout
from dpreport.products.synthetic.logic import Logic
from dpreport.products.synthetic.model.generator import Generator
from dpreport.products.synthetic.model.modeller import SELECTIONS, Selection
from dpreport.products.synthetic.model.orders import Order
from dpreport.products.synthetic.model.rules import Rule
from dpreport.products.synthetic.model.tables import Countable, Held, Values, chunks, in_cells
from dpreport.products.synthetic.plan import Stages
from dpreport.products.synthetic.recipe import Recipe
from dpreport.products.synthetic.result import (
    MOST_ILLOGICAL,
    Attacked,
    Capped,
    Example,
    FidelityCurve,
    HoldoutPrediction,
    SyntheticResult,
)
from dpreport.products.synthetic.search import CONFIRMING, crossing, least_epsilon
from dpreport.schema.attribute import Attribute
from dpreport.schema.domain import OTHER, Domain
from dpreport.schema.table import Cells, JointCounts, Rows, thin
from dpreport.studies.base import Band, Context, runnable, weighted_up

DEFAULT_TARGETS = {"pairs": 0.03}
# The search goes this far past a lower ceiling, so that a conflict can name its figure.
SEARCH_LIMIT = 30
# Undeclared categories past this many are left out unless they are named.
MOST_LABELS = 200
# The most breaches of logic that a run keeps.
MOST_BREACHES = 8
# An uncapped table is sampled at this many times the rows that a fit is, so as to add little error.
_FULLER = 10
# With so many distinct rows, even the first fit is worth a worker.
_MANY_COMBINATIONS = 50_000


def run(
    settings: SyntheticSettings, context: Context
) -> SyntheticResult | Callable[[], SyntheticResult]:
    """Reads the rows, and returns the fits as a job that needs no source. Or else says why not."""
    config, strategies = context.config, context.mechanisms(settings.mechanisms, SELECTIONS)
    if config.policy.synthetic is False and not config.experiments:
        return SyntheticResult(name=context.name, reason=Note("synthetic.off"))
    named = [_pooled(x, config) for x in context.attributes(settings.attributes)]
    attributes, skipped = runnable(named, partial(_obstacle, settings))
    if not attributes:
        return SyntheticResult(name=context.name, reason=Note("synthetic.nothing"), skipped=skipped)
    if len(attributes) > SYNTHETIC_COLUMNS and not _asked_for(config):
        reason = Note("synthetic.wide", columns=len(attributes), most=SYNTHETIC_COLUMNS)
        return SyntheticResult(name=context.name, reason=reason)
    trials = Trials(context, settings, attributes)
    return lambda: trials.result(strategies).replace(skipped=skipped)


def _asked_for(config: Config) -> bool:
    policy = config.policy
    return bool(config.experiments or policy.synthetic or "synthetic" in (policy.plan or ()))


def _pooled(attribute: Attribute, config: Config) -> Attribute:
    """An attribute in at most `MOST_LABELS` cells, if an export would find its labels."""
    domain, settings = attribute.domain, config.attribute(attribute.name)
    if domain.declared or settings.declared_type != "category" or domain.size <= MOST_LABELS:
        return attribute
    order = np.argsort(-attribute.counts[: domain.regular], kind="stable")
    order = order if attribute.hidden is None else order[~attribute.hidden[order]]
    cells = np.union1d(order[: MOST_LABELS - 3], domain.cells(np.array([None])))
    kept = [domain.categories[x] for x in cells if x < domain.regular]
    fewer = replace(domain, categories=tuple(kept)).with_other(domain.other or OTHER)
    labels = np.array([*domain.categories, None][: domain.size], dtype=object)
    hidden = np.array(fewer.categories) == fewer.other
    counts = fewer.tally(labels, attribute.counts)
    return replace(attribute, domain=fewer, counts=counts, hidden=hidden)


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


class Trials:
    """The fits made so far on one table. A long table is sampled, and the sample weighted up.

    A fit sees the rows that the cap on each person keeps, and is scored against the `real` table
    with all of them.
    """

    def __init__(
        self, context: Context, settings: SyntheticSettings, attributes: Sequence[Attribute]
    ) -> None:
        assert context.rows, "a whole-table study cannot run on a snapshot"
        self.context, self.config = replace(context, rows=None), context.config
        cap, kept = context.marginals.profile.cap, attributes[0].rows
        self.removed = cap.rows_dropped if cap else 0
        self.settings, self.attributes, self.rows = settings, attributes, kept + self.removed
        self.names = [x.name for x in attributes]
        recipe = Recipe(self.config, context.name, settings, {x.name: x.domain for x in attributes})
        self.synthesiser = recipe.synthesiser()
        self.predicted = recipe.column(settings.predict, "predict") if settings.predict else None
        self.joint = context.rows.joint(self.names, at_most=settings.sample)
        self.held = Held.of(self.joint.values, weighted_up(self.joint.counts, kept))
        self.capped = self.held.joint(domains := self.synthesiser.domains)
        self.real, read, whole = self.capped, replace(self.capped, counts=self.joint.counts), None
        if self.removed:
            cells = context.rows.cells
            whole = cells.capped(int(cells.contributions()[0].max()))
            read = self._uncapped(whole, domains)
            self.real = replace(read, counts=weighted_up(read.counts, self.rows))
        self.reference = Reference(self.real)
        self.logic = Logic(attributes, self.held, self.joint.counts, read)
        self.broken = self._broken(whole or self.held)
        self.holdout = self._holdout(context.rows, whole)
        self.regression = (
            self._regression(self.predicted, recipe, whole) if self.predicted else None
        )
        self.regressions: dict[float, list[tuple[Floats, Floats]]] = defaultdict(list)
        self.targets = _targets(self.config, len(attributes))
        self.ceiling = min(map(self.config.ceiling, self.names))
        self.runs: dict[str, dict[float, list[Example]]] = defaultdict(lambda: defaultdict(list))

    def result(self, strategies: Sequence[Selection]) -> SyntheticResult:
        """Fit every mechanism at every ε, find the least ε that will do, and test a table there."""
        # This counts the real table's marginals, once for all the workers.
        independent = self.reference.independence()
        best, needed = self._search(strategies)
        logical = self._logical(best, needed) if needed and needed <= self.ceiling else None
        needed = logical or needed
        shown, highest = min(needed or self.ceiling, self.ceiling), max(self.runs[best.name])
        runs = self.runs[best.name].get(shown) or [self._run(best, shown)]
        example = max(runs[::-1][:CONFIRMING], key=lambda x: x.illogical)
        tables = max(self.settings.trials, CONFIRMING) if self.regression else 0
        while len(self.regressions[shown]) < tables:
            self._run(best, shown)
        prediction, attacked = self._tested(best, shown)
        synthesiser, joint = self.synthesiser, self.joint
        return SyntheticResult(
            name=self.context.name,
            attributes=self.names,
            inferred=[x.name for x in self.attributes if not x.domain.declared],
            rows=self.rows,
            sample=joint.counts.sum() if joint.sampled_from else None,
            trials=self.settings.trials,
            finds=True,
            delta=self._stages(shown).cost.delta,
            ceiling=self.ceiling,
            reach=highest,
            least_rows=synthesiser.least_rows(self._rho(highest)),
            targets=self.targets,
            needed=needed,
            raised=logical is not None,
            rows_needed=self._rows_needed(needed),
            curves=[self._curve(x.name) for x in strategies],
            example=example,
            independent=independent,
            fresh=self.reference.fidelity(resample(self.real, self._rng("fresh"))),
            capped=Capped(
                rows=self.removed,
                fidelity=self.reference.fidelity(self.capped),
                bars=self._bars(self.real),
            )
            if self.removed
            else None,
            prediction=prediction,
            coefficients=self.regression.compared(self.regressions[shown])
            if self.regression
            else None,
            attacked=attacked,
            kept=synthesiser.kept_names,
            rules=len(synthesiser.never) + len(synthesiser.always),
            broken=self.broken,
        )

    def _search(self, strategies: Sequence[Selection]) -> tuple[Selection, float | None]:
        """The mechanism that does best on the grid, and the least ε that it needs."""

        def mean_ratio(strategy: Selection, epsilon: float) -> float:
            return float(np.mean([*map(self._error_ratio, self.runs[strategy.name][epsilon])]))

        def one_more(epsilon: float) -> float:
            return self._error_ratio(self._run(best, epsilon))

        self._sweep(list(product(strategies, self.settings.epsilon, range(self.settings.trials))))
        grids = {x: {e: mean_ratio(x, e) for e in self.settings.epsilon} for x in strategies}
        best = min(grids, key=lambda x: (crossing(grids[x]), min(grids[x].values())))
        most = max(self.ceiling, SEARCH_LIMIT)
        return best, least_epsilon(one_more, grids[best], most, self.ceiling)

    def _logical(self, strategy: Selection, needed: float) -> float | None:
        """A larger ε within the ceiling, if the rows take one to keep the table's logic too."""

        def one_more(epsilon: float) -> float:
            return self._strict_ratio(self._run(strategy, epsilon))

        runs = self.runs[strategy.name].items()
        known = {
            e: max(map(self._strict_ratio, x[-CONFIRMING:]))
            for e, x in runs
            if needed <= e <= self.ceiling
        }
        found = least_epsilon(one_more, known, self.ceiling) if known[needed] > 1 else None
        return found if found and found > needed else None

    def _uncapped(self, whole: Cells, domains: Mapping[str, Domain]) -> JointCounts:
        """The table with all of each person's rows, or a large sample of it."""
        found = whole.joint(domains)
        return recounted(
            found, thin(found.counts, _FULLER * self.settings.sample, self._rng("uncapped"))
        )

    def _broken(self, table: Countable) -> int:
        """The real rows that break any rule."""
        rules: list[Rule | Order] = [*self.synthesiser.never, *self.synthesiser.always]
        read = chunks(table, self.names) if rules else ()
        return sum(int(rows @ np.any([x.broken_by(own) for x in rules], 0)) for own, rows in read)

    def _holdout(self, rows: Rows, whole: Cells | None) -> Holdout | None:
        """The split of the people that a prediction and the attacks are tested on."""
        most, person, rng = self.settings.sample, self.config.data.person, self._rng("holdout")
        if not (self.predicted or self.settings.audit):
            return None
        if self.predicted and whole and person:
            share = min(1, most / (self.rows - self.removed), _FULLER * most / self.rows)
            return Holdout.under_cap(rows.cells, whole, person, self.names, share, rng)
        linked = self.context.rows_per_person > 1
        return Holdout.of(rows.held(self.names, at_most=most) if linked else self.joint, rng)

    def _regression(self, target: str, recipe: Recipe, whole: Cells | None) -> Regression:
        """Of the target on the columns that `keep` puts with it, or else on all the others."""
        groups = ({recipe.column(x, "keep") for x in names} for names in self.settings.keep)
        kept = {x for names in groups if target in names for x in names}
        others = [x for x in self.attributes if x.name != target and x.name in (kept or self.names)]
        ((values, counts),) = chunks(self.held, self.names)
        real = {
            name: (x.clamp if x.numeric else x.cells)(values[name])
            for name, x in self.synthesiser.domains.items()
        }
        if whole:
            # Its numbers are read to the finest cell that a model could tell apart.
            fine = {x.name: x.domain for x in self.attributes if x.name in (kept or self.names)}
            fine |= {name: x.finest for name, x in self.synthesiser.grids.items() if name in fine}
            found = self._uncapped(whole, fine)
            counts = found.counts
            for (name, x), cells in zip(fine.items(), found.cells.T, strict=True):
                real[name] = np.append(x.midpoints, np.nan)[cells] if x.numeric else cells
        return Regression(self.attributes[self.names.index(target)], others, real, counts)

    def _tested(
        self, strategy: Selection, epsilon: float
    ) -> tuple[HoldoutPrediction | None, Attacked | None]:
        """A prediction and attacks, from one more fit to most of the people, not weighted up."""
        target, audit, most = self.predicted, self.settings.audit, self.settings.sample
        if (holdout := self.holdout) is None:
            return None, None
        generator = self.fit(holdout.training, strategy, epsilon, "holdout")
        rows = min(generator.rows, most)
        return (
            holdout.prediction(generator, rows, target) if target else None,
            holdout.attacked(generator, rows, most, self._rng("attacks")) if audit else None,
        )

    def _rows_needed(self, needed: float | None) -> int | None:
        """The rows at which the ceiling would do: noise weighs the same wherever rows × √ρ does."""
        if needed is None or needed <= self.ceiling:
            return None
        growth = math.sqrt(self._rho(needed) / self._rho(self.ceiling))
        return math.ceil(float(round_up(self.rows * growth, 2)))

    def _error_ratio(self, example: Example) -> float:
        """The error as a multiple of its target, for the target that fares worst."""
        return float(max(getattr(example.fidelity, x) / most for x, most in self.targets.items()))

    def _strict_ratio(self, example: Example) -> float:
        """The same, with the table's logic as one more target."""
        return max(self._error_ratio(example), example.illogical / MOST_ILLOGICAL)

    def _rho(self, epsilon: float) -> float:
        return self._stages(epsilon).fit.amount

    def _stages(self, epsilon: float) -> Stages:
        return Stages.of(self.config, epsilon, (x.domain for x in self.attributes))

    def _rng(self, *keys: object) -> np.random.Generator:
        return self.context.rng(*keys, *self.attributes)

    def _run(self, strategy: Selection, epsilon: float) -> Example:
        """One more run at this ε, whose rows the regression is fitted to as well."""
        self._sweep([(strategy, epsilon, len(self.runs[strategy.name][epsilon]))], self.regression)
        return self.runs[strategy.name][epsilon][-1]

    def _sweep(
        self, points: Sequence[tuple[Selection, float, int]], regression: Regression | None = None
    ) -> None:
        """Makes each numbered run. Each has its own stream, so adding one changes no other."""

        def job(point: tuple[Selection, float, int]) -> tuple[Example, list[tuple[Floats, Floats]]]:
            generator = self.fit(self.held, *point)
            values = generator.values(min(generator.rows, self.settings.sample))
            fits = [regression.fitted(values)] if regression else []
            return self._example(*point[:2], generator, values), fits

        slow = len(self.held.counts) >= _MANY_COMBINATIONS
        for example, fits in self.context.each(
            job, points, lambda x: f"{x[0].name} at ε = {x[1]:g}", slow=slow
        ):
            self.runs[example.mechanism][example.epsilon].append(example)
            self.regressions[example.epsilon] += fits

    def _example(
        self, strategy: Selection, epsilon: float, generator: Generator, values: Values
    ) -> Example:
        made = in_cells(values, generator.domains)
        return Example(
            mechanism=strategy.name,
            epsilon=epsilon,
            fidelity=self.reference.fidelity(made),
            bars=self._bars(made),
            measured=[list(x) for x in generator.measured],
            breaches=self.logic.breaches(values, made)[:MOST_BREACHES],
        )

    def _bars(self, table: JointCounts) -> dict[str, list[float]]:
        bars = (x.fold(table.marginal([x.name]) * self.rows / table.rows) for x in self.attributes)
        return {
            name: significant(x.round()).tolist() for name, x in zip(self.names, bars, strict=True)
        }

    def _curve(self, mechanism: str) -> FidelityCurve:
        grid, runs = zip(*sorted(self.runs[mechanism].items()), strict=True)
        orders = ORDERS[: len(self.attributes)]
        errors = {x: [np.array([getattr(r.fidelity, x) for r in y]) for y in runs] for x in orders}
        metrics = {order: Band.over(points) for order, points in errors.items()}
        worst = [max(x.illogical for x in own) for own in runs]
        return FidelityCurve(
            mechanism=mechanism, epsilon=list(grid), metrics=metrics, illogical=worst
        )

    def fit(self, held: Held, strategy: Selection, epsilon: float, trial: object) -> Generator:
        noise = SimulatedNoise(self._rng(strategy.name, float(epsilon), trial))
        return self.synthesiser.fit(held, Filter(noise, self._stages(epsilon).fit), strategy)
