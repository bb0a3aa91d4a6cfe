"""Two dates or amounts that move together, of which one is modelled by its gap from the other.

A model sees a number only as its bin, so it could not tell an end just after its start from one
just before. A gap has bins of its own, which are finest around zero.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import combinations

import numpy as np
import pandas as pd

from dpreport.model import Floats, Ints
from dpreport.products.synthetic.model.columns import Numbers
from dpreport.products.synthetic.model.grid import Grid
from dpreport.products.synthetic.model.modeller import CountFilter
from dpreport.products.synthetic.model.orders import Order
from dpreport.products.synthetic.model.tables import Countable, Values, chunks
from dpreport.schema.domain import AUTO_BINS, MISSING, Domain
from dpreport.schema.table import JointCounts

MOST_PAIRS = 40
# A pair moves together if this share of its rows have gaps that unrelated columns would not.
TOGETHER = 0.5
# The noise on a choice, as a share of those rows: what is aimed for, and the most that will do.
QUIET, LOUD = 0.01, 0.05
# The most of the ρ left that goes to one choice, to one gap's bins, and to each zoom into them.
CHOOSING, BINS, ZOOM = 0.02, 0.08, 0.015
# The share of rows, beyond the noise, by which a sum's distribution may stray from its column's.
UNLIKE = 0.04
_LADDER, _DRAWN = (1, 2, 3, 5, 7), 4_000


@dataclass(frozen=True)
class Pair:
    """Two columns that might move together, and the bins of the second less the first."""

    first: str
    second: str
    domain: Domain = field(compare=False)

    def tally(self, first: Floats, second: Floats, rows: Ints) -> Ints:
        return self.domain.tally(_less(second, first), rows)


@dataclass(frozen=True)
class Gap:
    """`column` less `base`, which the model holds in that column's place.

    `own` is what noisy counts say of the column itself, and `grid` has the gap's cells. Where the
    sums do not follow `own`, `quantiles` lead from them to values that do.
    """

    column: str
    base: str
    own: Numbers
    base_domain: Domain
    grid: Grid
    quantiles: tuple[Floats, Floats] | None = None

    @property
    def name(self) -> str:
        return f"{self.column} − {self.base}"

    def of(self, real: Values) -> Floats:
        """Each real row's gap, which is blank with its column, and zero where only the base is."""
        own, base = (
            self.own.domain.clamp(real[self.column]),
            self.base_domain.clamp(real[self.base]),
        )
        return _less(own, np.where(np.isnan(base), own, base))

    def added(self, made: Values, rng: np.random.Generator) -> Floats:
        """The column's values, from rows that hold the gap in its place."""
        gap, base = made[self.column], made[self.base]
        values = _less(base, -gap)
        if self.quantiles:
            values = np.where(gap == 0, values, _less(np.interp(values, *self.quantiles), 0 * gap))
        alone = np.isnan(base) & ~np.isnan(gap)
        values[alone] = _drawn(self.own, alone.sum(), rng)
        return self.own.grid.nearest(values)

    def calibrated(self, made: Values, rng: np.random.Generator) -> "Gap":
        """The gap with `quantiles`, if a sample of its sums is plainly unlike the column.

        A wide gap between amounts smears a spike, and carries small amounts below zero.
        """
        sums, own = made[self.base] + made[self.column], self.own
        sums = np.sort(sums[~np.isnan(sums)])
        if own.domain.type == "date" or len(sums) < _DRAWN / 4:
            return self
        due = np.sort(_drawn(own, len(sums), rng))
        held = own.grid.nearest(sums)
        apart = np.searchsorted(held, due, "right") - np.searchsorted(due, due, "right")
        below = np.searchsorted(held, due) - np.searchsorted(due, due)
        noise = own.deviation * math.sqrt(own.domain.size) / own.counts[: own.regular].sum()
        unlike = np.abs([apart, below]).max() / len(sums) > UNLIKE + noise
        return replace(self, quantiles=(sums, due)) if unlike else self


def candidates(domains: Mapping[str, Domain], always: Sequence[Order]) -> list[Pair]:
    """The pairs worth testing, by the config alone: those in `always`, then the most alike."""

    def likeness(pair: tuple[str, str]) -> float:
        (a, b), (c, d) = (domains[x].bounds for x in pair)
        ordered = any({x.low, x.high} == {*pair} for x in always)
        dated = domains[pair[0]].type == "date"
        return 4 * ordered + dated + (min(b, d) - max(a, c)) / (max(b, d) - min(a, c))

    # Whole numbers over a short range have a cell each, so their bins hide nothing.
    wide = [x for x, y in domains.items() if not y.whole or y.bounds[1] - y.bounds[0] > AUTO_BINS]
    alike = (x for x in combinations(wide, 2) if len({domains[y].type == "date" for y in x}) == 1)
    pairs = sorted((x for x in alike if likeness(x) > 0.05), key=likeness, reverse=True)
    return [Pair(a, b, _bins(domains[a], domains[b])) for a, b in pairs[:MOST_PAIRS]]


def found(
    exact: Mapping[Pair, Ints],
    columns: Mapping[str, Numbers],
    ruled: Collection[str],
    always: Sequence[Order],
    filter: CountFilter,
    rng: np.random.Generator,
) -> list[Gap]:
    """The pairs that move together, each base before its gaps. No `ruled` column is replaced.

    The exponential mechanism picks pairs in turn, until it picks none. A pair's score is its rows
    beyond what unrelated columns would put in each bin, which a row moves by at most 1.
    """
    held = {name: float(x.counts[: x.regular].sum()) for name, x in columns.items()}
    names = dict.fromkeys(y for x in exact for y in (x.first, x.second))
    samples = {name: _drawn(columns[name], _DRAWN, rng) for name in names}
    rows, scores = {x: max(min(held[x.first], held[x.second]), 1) for x in exact}, {}
    for pair, counts in exact.items():
        chance = pair.tally(
            samples[pair.first], rng.permutation(samples[pair.second]), np.ones(_DRAWN, np.int64)
        )
        beyond = counts - np.rint(chance * rows[pair] / _DRAWN)
        scores[pair] = beyond[:-1].clip(0).sum() - round(TOGETHER * rows[pair])
    gaps: list[Gap] = []
    while scores:
        taken = {*ruled, *(y for x in gaps for y in (x.column, x.base))}
        loudest = filter.scale(filter.left * CHOOSING) / LOUD
        left = [x for x in scores if rows[x] > loudest and not {x.first, x.second} <= taken]
        if not left:
            break
        budget = filter.enough(QUIET * min(rows[x] for x in left), CHOOSING)
        if (at := filter.select(np.array([*map(scores.get, left), 0.0]), budget)) == len(left):
            break
        base, column = left[at].first, left[at].second
        if column in taken or (base not in taken and held[column] > 1.02 * held[base]):
            base, column = column, base
        grid = _grid(base, column, columns, always)
        gaps.append(Gap(column, base, columns[column], columns[base].domain, grid))
    return gaps


def measured(gaps: Sequence[Gap], table: Countable, filter: CountFilter) -> dict[str, Numbers]:
    """What noisy counts say of each gap, by the column that it stands in for."""
    exact = {x.column: np.zeros(x.grid.finest.size, np.int64) for x in gaps}
    names = list(dict.fromkeys(y for x in gaps for y in (x.base, x.column)))
    for values, rows in chunks(table, names) if gaps else ():
        for gap in gaps:
            exact[gap.column] += gap.grid.finest.tally(gap.of(values), rows)
    columns = {}
    for gap in gaps:
        grid, finest, few = gap.grid, exact[gap.column], min(3 / len(gaps), 1)
        noisy = filter.measure(gap.name, grid.coarsest(finest), filter.left * BINS * few)
        numbers = Numbers.binned(grid, noisy, gap.own.counts.sum())
        for depth in range(1, len(grid.levels)):
            numbers = numbers.zoomed(gap.name, finest, depth, filter, filter.left * ZOOM * few)
        columns[gap.column] = numbers
    return columns


def joint(gaps: Sequence[Gap], table: Countable, domains: Mapping[str, Domain]) -> JointCounts:
    """The table in these cells, with each gap in its column's place."""
    if not gaps:
        return table.joint(domains)
    parts = [(np.empty((0, len(domains)), np.int32), np.empty(0, np.int64))]
    for values, rows in chunks(table, list(domains)):
        values |= {x.column: x.of(values) for x in gaps}
        cells = [x.cells(values[name]) for name, x in domains.items()]
        held = pd.Series(rows).groupby(cells, sort=False).sum()
        parts.append((held.index.to_frame().to_numpy(np.int32), held.to_numpy()))
    sizes = {name: x.size for name, x in domains.items()}
    return JointCounts(sizes, *map(np.concatenate, zip(*parts, strict=True)))


def _less(first: Floats, second: Floats) -> Floats:
    """The difference, without the binary residue that would leave 0.3 − 0.1 short of 0.2."""
    return np.asarray(np.where(abs(gap := first - second) < 1e6, gap.round(9), gap) + 0.0)


def _drawn(column: Numbers, rows: int, rng: np.random.Generator) -> Floats:
    """Values of a column by itself, none of them blank."""
    blank = (np.arange(len(column.counts)) >= column.regular).astype(np.int64)
    return column.values(blank, np.zeros(rows, np.int64), rng)


def _bins(base: Domain, own: Domain, least: float = -math.inf, most: float = math.inf) -> Domain:
    """Bins for a gap, which widen on each side of zero."""
    low, high = own.bounds[0] - base.bounds[1], own.bounds[1] - base.bounds[0]
    if max(low, least) < min(high, most):
        low, high = max(low, least), min(high, most)
    whole, top = base.whole and own.whole, math.ceil(math.log10(max(-low, high)))
    powers = range(0 if whole and top < 6 else top - 5, top)
    sizes = [float(f"{x}e{power}") for power in powers for x in _LADDER]
    edges = {0.0, 1.0 if whole else 10.0 ** (top - 9), *sizes, *(-x for x in sizes)}
    inner = sorted(x for x in edges if low < x < high)
    return Domain("integer" if whole else "real", True, MISSING, (low, *inner, high))


def _grid(base: str, column: str, columns: Mapping[str, Numbers], always: Sequence[Order]) -> Grid:
    """A gap's cells, on the side of zero that `always` allows, and on both columns' steps."""
    first, second = columns[base].grid, columns[column].grid
    sides = {(x.low, x.high) for x in always}
    least = 0 if (base, column) in sides else -math.inf
    most = 0 if (column, base) in sides else math.inf
    domain = _bins(first.domain, second.domain, least, most)
    grid = Grid.of(replace(domain, extra=second.domain.extra), [(0, 0)])
    if not (first.unit and second.unit):
        return grid
    one, other = Fraction(str(first.unit)), Fraction(str(second.unit))
    return replace(grid, step=float(one / (one / other).numerator))
