"""What noisy counts say of one column, and which of its cells the model tells apart."""

import math
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

import numpy as np
from scipy.ndimage import binary_propagation
from scipy.optimize import isotonic_regression

from dpreport.metrics.columns import project
from dpreport.model import Bools, Floats, Ints
from dpreport.privacy.budget import PrivacyBudget
from dpreport.privacy.filter import Measurement
from dpreport.products.synthetic.model.grid import Grid
from dpreport.products.synthetic.model.modeller import CountFilter
from dpreport.products.synthetic.model.network import draw
from dpreport.schema.domain import Domain

# In standard deviations of the noise: a count that is likely not zero.
LIKELY = 2.5
# The cells that a column keeps in the model: as a rule, and where each is well clear of the noise.
USUAL_GROUPS, MOST_GROUPS = 200, 2_000


@dataclass(frozen=True)
class Column:
    """Estimated rows in each leaf: the categories, then the extra cell if there is one.

    `cells` gives the measured cell that each leaf lies in, and `deviation` the noise in those.
    """

    domain: Domain
    counts: Floats
    cells: Ints
    deviation: float

    @classmethod
    def measured(
        cls, domain: Domain, noisy: Measurement, rows: float, empty: Bools | None = None
    ) -> "Column":
        """The estimate. `empty` cells stay so, as do blanks that noise explains."""
        deviation, counts = float(np.sqrt(noisy.variance[0])), noisy.counts
        held = counts > LIKELY * deviation
        held[: len(counts) - (domain.extra is not None)] = True if empty is None else ~empty
        estimate = np.zeros(len(counts))
        estimate[held] = project(counts[held], rows)
        return Column(domain, estimate, np.arange(len(counts)), deviation)

    @property
    def regular(self) -> int:
        return len(self.counts) - (self.domain.extra is not None)

    def groups(self, least: float, kinds: Ints, kept: bool = False) -> Ints:
        """Each leaf's cell in the model, which has leaves of one kind and aims at `least` rows."""
        pieces = self._pieces(least, kept)
        rows = np.bincount(pieces, self.counts[: self.regular])
        kind = kinds[np.unique(pieces, return_index=True)[1]]
        order = np.arange(len(rows)) if self.domain.numeric else np.lexsort((-rows, kind))
        if len(rows) > USUAL_GROUPS:
            usual = rows.sum() / USUAL_GROUPS
            least = max(least, usual if self.domain.numeric else min(usual, 2 * least))
        if len(rows) > MOST_GROUPS:
            least = max(least, rows.sum() / MOST_GROUPS)
        if kept:
            rows = np.bincount(pieces, self.counts[: self.regular] / self._leverage())
        found, group = np.empty(len(rows), np.int64), -1
        for _, alike in groupby(order.tolist(), kind.tolist().__getitem__):
            run = list(alike)
            held, left, group = 0.0, rows[run].sum(), group + 1
            for piece in run:
                if held >= least and left >= least / 2:
                    held, group = 0.0, group + 1
                found[piece], held, left = group, held + rows[piece], left - rows[piece]
        found = found[pieces]
        if self.regular == len(self.counts):
            return found
        hosts = found[kinds[: self.regular] == kinds[-1]]
        return np.append(found, hosts.max() if len(hosts) and not self.counts[-1] else group + 1)

    def single(self, groups: Ints) -> Measurement:
        """The estimate for each group, with the noise of the measured cells that it draws on."""
        held = self.counts > 0
        drawn_on = np.unique(groups[held] * len(self.cells) + self.cells[held]) // len(self.cells)
        terms = np.bincount(drawn_on, minlength=groups.max() + 1).clip(1)
        counts = np.asarray(np.bincount(groups, self.counts), np.float64)
        return Measurement(counts, terms * self.deviation**2)

    def reading(self, groups: Ints) -> tuple[Domain, Ints]:
        """The cells in which to count the table, and the group of each."""
        return self.domain, groups

    def values(self, groups: Ints, drawn: Ints, rng: np.random.Generator) -> np.ndarray:
        """A leaf within each drawn group, by the leaves' estimated rows."""
        # A group with none falls back on its regular leaves, or else on the extra one.
        weights = self.counts + np.where(np.arange(len(groups)) < self.regular, 1e-30, 1e-60)
        weights = weights / np.bincount(groups, weights)[groups]
        order = np.argsort(groups, kind="stable")
        first = np.searchsorted(groups[order], np.arange(groups.max() + 1))
        chances = np.zeros((len(first), np.bincount(groups).max()))
        chances[groups[order], np.arange(len(groups)) - first[groups[order]]] = weights[order]
        within, mixed = chances.argmax(axis=1)[drawn], (chances.max(axis=1) < 1)[drawn]
        within[mixed] = draw(chances, drawn[mixed], rng.random(mixed.sum()), rng)
        return np.asarray(order[first[drawn] + within])

    def _leverage(self) -> Floats | float:
        """How many times the usual rows a cell needs, for each leaf."""
        return 1

    def _pieces(self, least: float, kept: bool) -> Ints:
        """The runs of leaves that no group splits."""
        return self.cells[: self.regular]


# In standard deviations of the noise: a count that is surely not zero, and one worth looking into.
CLEAR, HEAVY = 3.5, 8
# As shares of the rows: a bin that the model splits, the parts that it aims for, and the top tail.
CROWDED, PART, TAIL = 0.25, 0.1, 0.05
# A cut must explain this share of the variance. Outside `keep`, where more cells would crowd out
# other relations, it must also explain this many times the share of rows in the smallest cell.
HIDDEN, UNKEPT, MOST_CUTS = 0.002, 100, 12
# In `keep`, a cell needs this many times the usual rows for each standard deviation from the mean.
LEVERAGE = 1.5


@dataclass(frozen=True)
class Numbers(Column):
    """A column of numbers, whose regular leaves are ranges that begin at `starts`."""

    grid: Grid
    starts: Floats

    @classmethod
    def binned(cls, grid: Grid, noisy: Measurement, rows: float) -> "Numbers":
        starts, deviation = grid.levels[0], float(np.sqrt(noisy.variance[0]))
        empty = _empty_tail(noisy.counts[: len(starts)], grid.ends(starts) - starts, deviation)
        empty |= (grid.widths(starts) < (grid.step or 0) / 2) & (
            noisy.counts[: len(starts)] < CLEAR * deviation
        )
        counts = noisy.counts.copy()
        counts[: len(starts)] = _thinning(
            counts[: len(starts)], grid.ends(starts) - starts, deviation
        )
        found = Column.measured(grid.domain, replace(noisy, counts=counts), rows, empty)
        return cls(found.domain, found.counts, found.cells, deviation, grid, starts)

    def zoomed(
        self, name: str, finest: Ints, depth: int, filter: CountFilter, budget: PrivacyBudget
    ) -> "Numbers":
        """The column with each heavy leaf split as that level has it. With none, it is free."""
        level, deviation = self.grid.levels[depth], filter.scale(budget)
        parents = np.searchsorted(self.starts, level, side="right") - 1
        heavy = (self.counts[: self.regular] > HEAVY * deviation) & (np.bincount(parents) > 1)
        if not heavy.any():
            return self
        starts = np.union1d(self.starts, level[heavy[parents]])
        parents = np.searchsorted(self.starts, starts, side="right") - 1
        noisy, widths = np.zeros(len(starts)), self.grid.widths(starts)
        split = heavy[parents]
        query, true = (name, starts[split].tolist()), self.grid.gathered(finest, starts)
        noisy[split] = filter.measure(query, true[split], budget).counts
        parents = np.append(parents, np.arange(self.regular, len(self.counts)))
        counts = self.counts[parents]
        for parent in np.flatnonzero(heavy):
            own = slice(*np.searchsorted(parents, [parent, parent + 1]))
            counts[own] = _shared_out(self.counts[parent], noisy[own], widths[own], deviation)
        return replace(self, counts=counts, cells=self.cells[parents], starts=starts)

    def reading(self, groups: Ints) -> tuple[Domain, Ints]:
        firsts = np.flatnonzero(np.diff(groups[: self.regular], prepend=-1))
        cells = np.append(groups[firsts], groups[self.regular :])
        return self.grid.starting(self.starts[firsts]), cells

    def values(self, groups: Ints, drawn: Ints, rng: np.random.Generator) -> Floats:
        """A number within each leaf, or NaN. With no step, a real gets two digits more."""
        leaves, starts = super().values(groups, drawn, rng), self.starts
        at, ends = leaves.clip(max=self.regular - 1), self.grid.ends(starts)
        if self.grid.step:
            first, last = self.grid.multiples(starts)
            units = first[at] + np.floor(self._places(at, rng) * (last - first + 1)[at])
            stepped = np.where((last >= first)[at], self.grid.times(units), starts[at])
            return np.where(leaves < self.regular, self.grid.nearest(stepped), np.nan)
        unit = np.ones(len(starts))
        if not self.domain.whole:
            unit = 10 ** (2 - np.floor(np.log10(np.maximum(ends - starts, 1e-20)) + 1e-9)).clip(0)
        first, last = np.rint(starts * unit), np.rint(ends * unit)
        first, last = first + (first / unit < starts), last - (last / unit >= ends)
        values = (first[at] + np.floor(self._places(at, rng) * (last - first + 1)[at])) / unit[at]
        # This also gives a leaf of one value that very value.
        values = np.where((starts[at] <= values) & (values < ends[at]), values, starts[at])
        return np.asarray(np.where(leaves < self.regular, values, np.nan) + 0.0)

    def arrange(self, values: Floats, drawn: Ints, lean: Ints) -> None:
        """Deals out the values of each group and bin again, rising with the rows' `lean`."""
        rows = np.flatnonzero(np.isin(drawn, drawn[lean != 0]) & ~np.isnan(values))
        own, cells = values[rows], drawn[rows] * self.domain.size + self.domain.cells(values[rows])
        values[rows[np.lexsort((own, lean[rows], cells))]] = own[np.lexsort((own, cells))]

    def _places(self, leaves: Ints, rng: np.random.Generator) -> Floats:
        """How far along each leaf to go: evenly, but by Pareto's law in a wide leaf of the tail."""
        counts, starts, ends = self.counts[: self.regular], self.starts, self.grid.ends(self.starts)
        late = counts[::-1].cumsum()[::-1] < TAIL * counts.sum()
        thinning = (late & (starts >= 1e-9) & (ends >= 3 * starts))[leaves]
        places, ratio = rng.random(len(leaves)), ends[leaves[thinning]] / starts[leaves[thinning]]
        places[thinning] = ((1 - places[thinning] * (1 - ratio**-2)) ** -0.5 - 1) / (ratio - 1)
        return places

    @property
    def _centred(self) -> Floats:
        """The middle of each leaf, less the column's mean."""
        middles = (self.starts + self.grid.ends(self.starts) - self.domain.whole) / 2
        counts = self.counts[: self.regular]
        return middles - counts @ middles / max(counts.sum(), 1)

    def _leverage(self) -> Floats:
        """Noise in a cell moves a mean by its distance from that mean, so far cells are pooled."""
        counts, values = self.counts[: self.regular], self._centred
        spread = math.sqrt(counts @ values**2 / max(counts.sum(), 1)) or 1
        return np.maximum(LEVERAGE * np.abs(values) / spread, 1)

    def _pieces(self, least: float, kept: bool) -> Ints:
        """Leaves by bin, but a crowded bin is cut around spikes and into even parts.

        A value is drawn within its piece whatever else its row holds, which weakens every relation
        by about the share of the variance that lies within pieces. So those are cut further.
        """
        cells, shares = self.cells[: self.regular], self.counts[: self.regular] / self.counts.sum()
        totals = np.bincount(cells, shares)
        pieces, held = [0], shares[0]
        for before, leaf in pairwise(range(len(cells))):
            full = held >= PART or (shares[leaf] >= PART and held > 0)
            cut = cells[leaf] != cells[before] or (full and totals[cells[leaf]] > CROWDED)
            pieces.append(pieces[-1] + int(cut))
            held = shares[leaf] + (0 if cut else held)
        hidden = HIDDEN if kept else max(HIDDEN, UNKEPT * least / self.counts.sum())
        return _cut(np.array(pieces), self.counts[: self.regular], self._centred, least, hidden)


def _cut(pieces: Ints, counts: Floats, values: Floats, least: float, hidden: float) -> Ints:
    """Pieces cut in turn where that explains most variance, while it is over the share `hidden`.

    The mean of the `values` is 0. Each side of a cut keeps `least` rows.
    """
    rows, sums = (np.append(0, x.cumsum()) for x in (counts, counts * values))
    begins, at = np.diff(pieces, prepend=-1) > 0, np.arange(len(pieces))
    for _ in range(MOST_CUTS):
        edges, own = np.append(np.flatnonzero(begins), len(pieces)), begins.cumsum() - 1
        low, high = edges[own], edges[own + 1]
        left, right = (rows[at] - rows[low]).clip(1e-9), (rows[high] - rows[at]).clip(1e-9)
        apart = (sums[at] - sums[low]) / left - (sums[high] - sums[at]) / right
        gains = apart**2 * left * right / (left + right) * (np.minimum(left, right) >= least)
        if gains.max() <= hidden * (counts @ values**2):
            break
        begins[gains.argmax()] = True
    return np.asarray(begins.cumsum() - 1)


def _empty_tail(noisy: Floats, widths: Floats, deviation: float) -> Bools:
    """Cells to leave empty, where the rows take up a small part of the range.

    Noise in the rest would become a few huge values, which would swamp any mean.
    """
    clear = noisy > CLEAR * deviation
    if not clear.any() or widths[clear].sum() > widths.sum() / 4:
        return np.zeros(len(noisy), np.bool_)
    # Beside one cell that holds nearly every row, it takes more to show that a tail begins.
    far = ~binary_propagation(clear, mask=noisy > deviation * (1 if clear.sum() > 1 else 2))
    return np.asarray(far & (noisy[far].sum() < LIKELY * deviation * np.sqrt(far.sum())))


def _thinning(noisy: Floats, widths: Floats, deviation: float) -> Floats:
    """The counts, with a density that never rises in a long run of faint cells at the top.

    Noise there would otherwise add rows where it is positive, and take none away elsewhere.
    """
    clear, counts = np.flatnonzero(noisy > CLEAR * deviation), noisy.copy()
    tail = np.flatnonzero((np.arange(len(noisy)) > clear.max(initial=-1)) & (widths > 0))
    if len(clear) and len(tail) > 2:
        density = isotonic_regression(
            noisy[tail] / widths[tail], weights=widths[tail], increasing=False
        )
        counts[tail] = density.x * widths[tail]
    return counts


def _shared_out(total: float, noisy: Floats, widths: Floats, deviation: float) -> Floats:
    """A leaf's rows among its parts: as measured where that is clear, and evenly elsewhere."""
    clear = noisy > CLEAR * deviation
    if clear.any() and widths[clear].sum() <= widths.sum() / 4:
        slivers = ~clear & (widths < max(widths[clear].sum(), widths.sum() / 1e6) / 100)
        held = ~(_empty_tail(noisy, widths, deviation) | slivers)
        counts = np.zeros(len(noisy))
        counts[held] = project(noisy[held], total)
        return counts
    counts = np.where(clear, noisy, 0)
    if not clear.all():
        rest = total - counts.sum()
        rest = max((rest + noisy[~clear].sum()) / 2 if clear.any() else rest, 0)
        counts[~clear] = rest * (widths[~clear] / widths[~clear].sum())
    return np.asarray(counts * (total / counts.sum()))
