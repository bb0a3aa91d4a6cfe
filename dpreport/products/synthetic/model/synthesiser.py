"""From a table's counts to a generator of rows, for a fixed ρ."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from dpreport.model import Ints, Progress, round_up, silent
from dpreport.privacy.budget import PrivacyBudget, RhoBudget, Sensitivity
from dpreport.privacy.filter import Filter, Measurement
from dpreport.products.synthetic.model import gaps, orders, steps
from dpreport.products.synthetic.model.columns import LIKELY, Column, Numbers
from dpreport.products.synthetic.model.derived import Derived, confirmed
from dpreport.products.synthetic.model.generator import Generator
from dpreport.products.synthetic.model.grid import Grid
from dpreport.products.synthetic.model.modeller import (
    CountFilter,
    MarginalCounter,
    Modeller,
    Selection,
    room,
    shared,
)
from dpreport.products.synthetic.model.network import Scope
from dpreport.products.synthetic.model.rules import ROOM, Rule, Rules, check
from dpreport.products.synthetic.model.tables import Countable, Held, chunks
from dpreport.schema.domain import Domain
from dpreport.schema.table import HistogramQuery

__all__ = ["Generator", "Held", "Synthesiser"]

# Shares of ρ: for counting the rows, for each zoom into a column's bins, and for all of those.
COUNTING, ZOOM, ALL_ZOOMS = 0.01, 0.008, 0.1
# The share of what single columns leave that goes to the marginals in `keep`.
KEEPING = 0.3
# A number in `keep` is measured as if it had this many times its cells.
KEPT_NUMBER = 12
# Rows for each column, in units of the noise, below which little of any relation survives.
FAINT = 30
# With less noise than this from all of ρ, the luck of the draw is a large part of the error.
QUIET = 6


class Synthesiser:
    """Fits a generator to a table. It holds what is settled before a row is read.

    `keep` and `never` go by positions in `domains`, as do the rules that are `implied` by the
    choice of rows, and the numbers whose bins are `thin`. `spikes` are values that get a cell of
    their own, `step` has the steps that are declared, and `max_contribution` is the most rows that
    one person has.
    """

    def __init__(
        self,
        domains: Mapping[str, Domain],
        *,
        keep: Sequence[Scope] = (),
        never: Sequence[Rule] = (),
        implied: Sequence[Rule] = (),
        always: Sequence[orders.Order] = (),
        derived: Sequence[Derived] = (),
        spikes: Mapping[str, Sequence[float]] = {},
        step: Mapping[str, float] = {},
        thin: Collection[int] = (),
        max_contribution: int = 1,
    ) -> None:
        self.domains, self.keep, self.never = domains, keep, never
        self.max_contribution, self._thin = max_contribution, thin
        self._rules = rules = [*implied, *never]
        self.grids: dict[str, Grid] = {}
        for at, (name, domain) in enumerate(domains.items()):
            if domain.numeric:
                spans = [x for rule in rules if at in rule.scope for x in rule.conditions[at].spans]
                spans += [(x, x) for x in spikes.get(name, ())]
                self.grids[name] = replace(Grid.of(domain, spans), step=step.get(name))
        starts = [self.grids[x].levels[0] if x in self.grids else None for x in domains]
        check(rules, list(domains.values()), starts)
        self.always, self.derived = orders.arranged(always, self.grids, rules), derived
        worked_out = {x.column for x in derived}
        free = {name: x.domain for name, x in self.grids.items() if name not in worked_out}
        self._pairs = gaps.candidates(free, self.always)
        likely = {
            x: steps.candidates(y, spikes.get(x, ())) for x, y in free.items() if x not in step
        }
        self._steps = {name: x for name, x in likely.items() if x}
        self._stepping = steps.shares({name: domains[name] for name in self._steps})

    @property
    def kept_names(self) -> list[list[str]]:
        """The columns of each marginal in `keep`."""
        names = list(self.domains)
        return [[names[x] for x in scope] for scope in self.keep]

    def least_rows(self, rho: float) -> int:
        """With fewer rows than about this, little of any relation outweighs the noise."""
        noise = self.max_contribution / math.sqrt(2 * rho)
        return math.ceil(round_up(FAINT * len(self.domains) * noise, 1))

    def least_blanks(self, strategy: Selection, rho: float) -> dict[str, tuple[int, int]]:
        """For each column that can hold blanks, the noisy count below which they are dropped.

        It is a range, since a larger table may give less of ρ to single columns.
        """
        left, limits = RhoBudget((1 - COUNTING - sum(self._stepping.values())) * rho), []
        moved = Sensitivity.in_one_cell(self.max_contribution)
        for signal in (1e-9, 1e9):
            alone = not strategy.marginals(signal, len(self.domains))
            _, parts = self._split(left, 1 if alone else strategy.singles(signal))
            limits.append([math.ceil(LIKELY * x.scale(moved)) for x in parts])
        return {
            name: (low, high)
            for (name, domain), low, high in zip(self.domains.items(), *limits, strict=True)
            if domain.extra is not None
        }

    def fit(
        self, cells: Countable, filter: Filter, strategy: Selection, progress: Progress = silent
    ) -> Generator:
        """Spend the filter's ρ on a pilot count, on each column, and then on chosen marginals."""
        counting, budget = CountFilter(filter, self.max_contribution), filter.left
        rng, width = filter.generator(), len(self.domains)
        progress("Counting each column")
        finest = {name: grid.finest for name, grid in self.grids.items()}
        exact = cells.histograms({**self.domains, **finest})
        rows = next(iter(exact.values())).sum(keepdims=True)
        total = counting.measure("rows", rows, budget * COUNTING)
        signal = max(total.counts[0], 1) / width / counting.scale(budget)
        marginals = strategy.marginals(signal, width)
        stepped, apart = self._survey(cells, self._pairs if marginals else [])
        grids = dict(self.grids)
        for name, counts in stepped.items():
            noisy = counting.measure(("steps", name), counts, budget * self._stepping[name])
            grids[name] = replace(grids[name], step=steps.found(self._steps[name], noisy))
        share = strategy.singles(signal) if marginals else 1
        columns = self._columns(exact, grids, total, counting, share)

        derived = [
            x
            for x in self.derived
            if x.certain or (marginals and confirmed(x, cells, self.domains, total, counting))
        ]
        numbers = {name: x for name, x in columns.items() if isinstance(x, Numbers)}
        ruled = {list(columns)[x] for rule in self.never for x in rule.scope}
        found = gaps.found(apart, numbers, ruled, self.always, counting, rng)
        columns |= gaps.measured(found, cells, counting)
        # What rules say of a column is not true of its gap. The generator sees to those.
        at = {name: position for position, name in enumerate(columns)}
        bases = {at[x.column]: at[x.base] for x in found}
        rules = Rules(
            [x for x in self._rules if bases.keys().isdisjoint(x.scope)],
            [x.domain for x in columns.values()],
            [x.starts if isinstance(x, Numbers) else None for x in columns.values()],
        )
        keep = [tuple(sorted({*x, *(bases.get(y, y) for y in x)})) for x in self.keep]
        least = (
            strategy.pooling(signal) * counting.scale(counting.left / marginals) if marginals else 1
        )
        groups = self._groups(columns, rules, least)
        progress("Counting the columns together")
        sizes = [int(x.max()) + 1 for x in groups.values()]
        real = _joint(cells, columns, groups, found) if marginals else MarginalCounter(sizes, [])
        singles = [columns[name].single(groups[name]) for name in columns]
        forbidden = rules.forbidden(list(groups.values()))
        cap = room(signal, counting.scale(budget))
        model = Modeller(real, singles, forbidden, counting, rng, cap, self._thin)
        if marginals:
            progress("Fitting a model to noisy counts")
            if keep:
                model.keep(keep, counting.left * KEEPING)
            strategy.grow(model, marginals)
        names = [*({x.column: x.name for x in found}.get(y, y) for y in columns)]
        return Generator(
            self.domains,
            grids,
            columns,
            groups,
            model.fit.network,
            rows=round(model.fit.rows),
            measured=[tuple(names[x] for x in scope) for scope in model.measured if len(scope) > 1],
            zeros=model.zeros,
            gaps=found,
            derived=derived,
            rules=self._rules,
            orders=self.always,
            balance=counting.scale(budget) < QUIET,
            rng=rng,
        ).calibrated()

    def _survey(
        self, cells: Countable, pairs: Sequence[gaps.Pair]
    ) -> tuple[dict[str, Ints], dict[gaps.Pair, Ints]]:
        """From one pass: exact counts of the steps that numbers lie on, and of pairs' gaps."""
        stepped = {name: np.zeros(len(x) + 1, np.int64) for name, x in self._steps.items()}
        apart = {x: np.zeros(x.domain.size, np.int64) for x in pairs}
        names = list(dict.fromkeys([*stepped, *(y for x in pairs for y in (x.first, x.second))]))
        for values, rows in chunks(cells, names) if names else ():
            for name, counts in stepped.items():
                counts += steps.tally(self._steps[name], values[name], rows)
            clamped = {name: self.domains[name].clamp(x) for name, x in values.items()}
            for pair, counts in apart.items():
                counts += pair.tally(clamped[pair.first], clamped[pair.second], rows)
        return stepped, apart

    def _split(
        self, budget: PrivacyBudget, share: float
    ) -> tuple[PrivacyBudget, list[PrivacyBudget]]:
        """The ρ for each zoom into bins, and each column's part of this share of the rest."""
        zooms = sum(len(x.levels) - 1 for x in self.grids.values())
        zoom = budget * min(ZOOM, ALL_ZOOMS / max(zooms, 1))
        # A column with thousands of labels would otherwise starve the rest.
        sizes = [min(x.size, 100) for x in self.domains.values()]
        # Noise in the tail of a number would blur every relation that `keep` asks for.
        for at in {x for scope in self.keep for x in scope}:
            sizes[at] *= KEPT_NUMBER if list(self.domains.values())[at].numeric else 1
        return zoom, shared((budget - zoom * zooms) * share, sizes)

    def _columns(
        self,
        exact: Mapping[str, Ints],
        grids: Mapping[str, Grid],
        total: Measurement,
        filter: CountFilter,
        share: float,
    ) -> dict[str, Column]:
        """Measures each column in its cells, and then zooms into the bins that hold many rows."""
        zoom, parts = self._split(filter.left, share)
        counts, cells = dict(exact), dict(self.domains)
        for name, grid in self.grids.items():
            counts[name] = grid.coarsest(exact[name])
            cells[name] = grid.starting(grid.levels[0])
        noisy = {
            name: filter.measure(HistogramQuery(name, cells[name]), counts[name], part)
            for name, part in zip(self.domains, parts, strict=True)
        }
        for x in noisy.values():
            summed = Measurement(x.counts.sum(keepdims=True), x.variance.sum(keepdims=True))
            total = total.pooled(summed)
        rows, columns = max(float(total.counts[0]), 1), dict[str, Column]()
        for name, domain in self.domains.items():
            if name not in self.grids:
                columns[name] = Column.measured(domain, noisy[name], rows)
                continue
            numbers = Numbers.binned(grids[name], noisy[name], rows)
            for depth in range(1, len(numbers.grid.levels)):
                numbers = numbers.zoomed(name, exact[name], depth, filter, zoom)
            columns[name] = numbers
        return columns

    def _groups(self, columns: Mapping[str, Column], rules: Rules, least: float) -> dict[str, Ints]:
        """The model's cells. Those under `least` rows are pooled, and more if rules need room."""
        ruled = {x for rule in self._rules for x in rule.scope}
        kept = {x for scope in self.keep for x in scope}
        rows, pooling = max(x.counts.sum() for x in columns.values()), least
        while True:
            groups = {
                name: column.groups(pooling if at in ruled else least, rules.kinds(at), at in kept)
                for at, (name, column) in enumerate(columns.items())
            }
            if rules.graph(list(groups.values())).cells <= ROOM or pooling > rows:
                return groups
            pooling = max(2 * pooling, math.sqrt(rows))


def _joint(
    cells: Countable,
    columns: Mapping[str, Column],
    groups: Mapping[str, Ints],
    found: Sequence[gaps.Gap],
) -> MarginalCounter:
    """The table in the model's cells."""
    readings = {name: x.reading(groups[name]) for name, x in columns.items()}
    joint = gaps.joint(found, cells, {name: domain for name, (domain, _) in readings.items()})
    pairs = zip(readings.values(), joint.cells.T, strict=True)
    read = [group_of.astype(np.int16)[own] for (_, group_of), own in pairs]
    return MarginalCounter([int(x.max()) + 1 for x in groups.values()], read, joint.counts)
