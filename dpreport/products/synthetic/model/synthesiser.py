"""From a table's counts to a generator of rows, for a fixed ρ."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd

from dpreport.model import Ints, Progress, round_up, silent
from dpreport.privacy.budget import PrivacyBudget, RhoBudget, Sensitivity
from dpreport.privacy.filter import Filter, Measurement
from dpreport.products.synthetic.model.columns import LIKELY, Column, Grid, Numbers
from dpreport.products.synthetic.model.modeller import (
    CountFilter,
    MarginalCounter,
    Modeller,
    Selection,
    shared,
)
from dpreport.products.synthetic.model.network import Network, Scope
from dpreport.products.synthetic.model.rules import ROOM, Rule, Rules, check
from dpreport.schema.domain import Domain
from dpreport.schema.table import HistogramQuery, JointCounts

CHUNK = 100_000
# A code that reads back the same as a number: not 007, and not too long for a spreadsheet.
_WHOLE = re.compile("0|-?[1-9][0-9]{0,14}")


@dataclass(frozen=True)
class Generator:
    """A fitted model, which makes rows.

    `groups` lead from each column's leaves to the network's cells. `rows` is a noisy count.
    `measured` lists the marginals of several columns that were measured.
    """

    columns: Mapping[str, Column]
    groups: Mapping[str, Ints]
    network: Network
    rows: int
    measured: list[tuple[str, ...]]
    rng: np.random.Generator

    @property
    def domains(self) -> dict[str, Domain]:
        return {name: x.domain for name, x in self.columns.items()}

    def table(self, rows: int) -> pd.DataFrame | Iterator[pd.DataFrame]:
        """A table: whole if it is short, and otherwise in chunks that are made on demand."""
        return next(self.frames(rows)) if rows <= CHUNK else self.frames(rows)

    def frames(self, rows: int) -> Iterator[pd.DataFrame]:
        """Rows in chunks, with numbers and dates in their types and the extra cell as a blank."""
        for start in range(0, rows, CHUNK):
            values = self.values(min(CHUNK, rows - start))
            yield pd.DataFrame({name: _typed(x, values[name]) for name, x in self.domains.items()})

    def counts(self, rows: int) -> JointCounts:
        """Rows as `frames` makes them, in the declared cells."""
        made, domains = self.values(rows), self.domains
        cells = [x.cells(made[name]) if x.numeric else made[name] for name, x in domains.items()]
        sizes = {name: x.size for name, x in domains.items()}
        return JointCounts(sizes, np.array(cells, np.int64).T, np.ones(rows, np.int64))

    def values(self, rows: int) -> dict[str, np.ndarray]:
        """New rows by column: numbers, or the cells of categories."""
        drawn = zip(self.columns.items(), self.network.sample(rows, self.rng), strict=True)
        return {name: x.values(self.groups[name], cells, self.rng) for (name, x), cells in drawn}


def _typed(domain: Domain, values: np.ndarray) -> "pd.Series":
    if domain.type == "date":
        return pd.Series(values.astype("datetime64[D]").astype("datetime64[s]"))
    if domain.numeric:
        return pd.Series(values, dtype="Int64" if domain.whole else np.float64)
    codes = np.where(values < domain.regular, values, -1)
    keys = [x.casefold() for x in domain.categories]
    if set(keys) <= {"true", "false"}:
        truths = np.array([x == "true" for x in keys])
        return pd.Series(pd.arrays.BooleanArray(truths[codes], codes < 0))
    if all(map(_WHOLE.fullmatch, keys)):
        return pd.Series(pd.arrays.IntegerArray(np.array([*map(int, keys)])[codes], codes < 0))
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index(domain.categories, dtype="str")))


# Shares of ρ: for counting the rows, for each zoom into a column's bins, and for all of those.
COUNTING, ZOOM, ALL_ZOOMS = 0.01, 0.008, 0.1
# The share of what single columns leave that goes to the marginals in `keep`.
KEEPING = 0.3
# Rows for each column, in units of the noise, below which little of any relation survives.
FAINT = 30


class Countable(Protocol):
    """The part of `Cells` that a fit needs. It asks once for each."""

    def histograms(self, domains: Mapping[str, Domain]) -> dict[str, Ints]: ...

    def joint(self, domains: Mapping[str, Domain]) -> JointCounts: ...


@dataclass(frozen=True)
class Held:
    """A `Countable` in memory: combinations of values, in order, each held by `counts` rows.

    A column is its distinct values, and which of those each combination has.
    """

    columns: Mapping[str, tuple[Ints, np.ndarray]]
    counts: Ints

    @classmethod
    def of(cls, values: pd.DataFrame, counts: Ints) -> "Held":
        found = {x: pd.factorize(values[x], use_na_sentinel=False) for x in values}
        return cls({str(x): (codes, np.asarray(y)) for x, (codes, y) in found.items()}, counts)

    def histograms(self, domains: Mapping[str, Domain]) -> dict[str, Ints]:
        found = {}
        for name, domain in domains.items():
            codes, values = self.columns[name]
            found[name] = domain.tally(values, np.bincount(codes, self.counts, len(values)))
        return found

    def joint(self, domains: Mapping[str, Domain]) -> JointCounts:
        cells = [
            x.cells(self.columns[name][1])[self.columns[name][0]] for name, x in domains.items()
        ]
        sizes = {name: x.size for name, x in domains.items()}
        return JointCounts(sizes, np.array(cells).T, self.counts)


class Synthesiser:
    """Fits a generator to a table. It holds what is settled before a row is read.

    `keep` and `never` go by positions in `domains`, as do the rules that are `implied` by the
    choice of rows. `spikes` are values that get a cell of their own, and `max_contribution` is the
    most rows that one person has.
    """

    def __init__(
        self,
        domains: Mapping[str, Domain],
        *,
        keep: Sequence[Scope] = (),
        never: Sequence[Rule] = (),
        implied: Sequence[Rule] = (),
        spikes: Mapping[str, Sequence[float]] = {},
        max_contribution: int = 1,
    ) -> None:
        self.domains, self.keep, self.never = domains, keep, never
        self.max_contribution = max_contribution
        self._rules = rules = [*implied, *never]
        self.grids: dict[str, Grid] = {}
        for at, (name, domain) in enumerate(domains.items()):
            if domain.numeric:
                spans = [x for rule in rules if at in rule.scope for x in rule.conditions[at].spans]
                spans += [(x, x) for x in spikes.get(name, ())]
                self.grids[name] = Grid.of(domain, spans)
        starts = [self.grids[x].levels[0] if x in self.grids else None for x in domains]
        check(rules, list(domains.values()), starts)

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
        left, limits = RhoBudget((1 - COUNTING) * rho), []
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
        share = strategy.singles(signal) if marginals else 1
        columns = self._columns(exact, total, counting, share)

        starts = [x.starts if isinstance(x, Numbers) else None for x in columns.values()]
        rules = Rules(self._rules, list(self.domains.values()), starts)
        least = (
            strategy.pooling(signal) * counting.scale(counting.left / marginals) if marginals else 1
        )
        groups = self._groups(columns, rules, least)
        progress("Counting the columns together")
        sizes = [int(x.max()) + 1 for x in groups.values()]
        real = self._joint(cells, columns, groups) if marginals else MarginalCounter(sizes, [])
        singles = [columns[name].single(groups[name]) for name in columns]
        model = Modeller(real, singles, rules.forbidden(list(groups.values())), counting, rng)
        if marginals:
            progress("Fitting a model to noisy counts")
            if self.keep:
                model.keep(self.keep, counting.left * KEEPING)
            strategy.grow(model, marginals)
        names = list(columns)
        measured = [tuple(names[x] for x in scope) for scope in model.measured if len(scope) > 1]
        return Generator(columns, groups, model.fit.network, round(model.fit.rows), measured, rng)

    def _split(
        self, budget: PrivacyBudget, share: float
    ) -> tuple[PrivacyBudget, list[PrivacyBudget]]:
        """The ρ for each zoom into bins, and each column's part of this share of the rest."""
        zooms = sum(len(x.levels) - 1 for x in self.grids.values())
        zoom = budget * min(ZOOM, ALL_ZOOMS / max(zooms, 1))
        # A column with thousands of labels would otherwise starve the rest.
        sizes = [min(x.size, 100) for x in self.domains.values()]
        return zoom, shared((budget - zoom * zooms) * share, sizes)

    def _columns(
        self, exact: Mapping[str, Ints], total: Measurement, filter: CountFilter, share: float
    ) -> dict[str, Column]:
        """Measures each column in its cells, and then zooms into the bins that hold many rows."""
        zoom, parts = self._split(filter.left, share)
        counts, cells = dict(exact), dict(self.domains)
        for name, grid in self.grids.items():
            blanks = exact[name][len(grid.levels[-1]) :]
            counts[name] = np.append(grid.gathered(exact[name], grid.levels[0]), blanks)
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
            numbers = Numbers.binned(self.grids[name], noisy[name], rows)
            for depth in range(1, len(numbers.grid.levels)):
                numbers = numbers.zoomed(name, exact[name], depth, filter, zoom)
            columns[name] = numbers
        return columns

    def _groups(self, columns: Mapping[str, Column], rules: Rules, least: float) -> dict[str, Ints]:
        """The model's cells. Those under `least` rows are pooled, and more if rules need room."""
        ruled = {x for rule in self._rules for x in rule.scope}
        rows, pooling = max(x.counts.sum() for x in columns.values()), least
        while True:
            groups = {
                name: column.groups(pooling if at in ruled else least, rules.kinds(at))
                for at, (name, column) in enumerate(columns.items())
            }
            if rules.graph(list(groups.values())).cells <= ROOM or pooling > rows:
                return groups
            pooling = max(2 * pooling, math.sqrt(rows))

    def _joint(
        self, cells: Countable, columns: Mapping[str, Column], groups: Mapping[str, Ints]
    ) -> MarginalCounter:
        """The table in the model's cells."""
        readings = {name: x.reading(groups[name]) for name, x in columns.items()}
        joint = cells.joint({name: domain for name, (domain, _) in readings.items()})
        pairs = zip(readings.values(), joint.cells.T, strict=True)
        found = [group_of.astype(np.int16)[read] for (_, group_of), read in pairs]
        return MarginalCounter([int(x.max()) + 1 for x in groups.values()], found, joint.counts)
