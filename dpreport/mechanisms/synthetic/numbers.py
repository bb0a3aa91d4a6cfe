"""Where a column's numbers lie within its bins: spikes, long tails, and values to write."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.ndimage import binary_propagation

from dpreport.attributes.domain import Domain
from dpreport.mechanisms.synthetic.columns import LIKELY, Column
from dpreport.mechanisms.synthetic.grid import Grid
from dpreport.mechanisms.synthetic.purse import Measurement, Purse
from dpreport.metrics.histogram import project
from dpreport.model import Bools, Floats, Ints

# In standard deviations of the noise: a count that is surely not zero, and one worth looking into.
CLEAR, HEAVY = 3.5, 8
# As shares of the rows: a bin that the model splits, the parts that it aims for, and the top tail.
CROWDED, PART, TAIL = 0.25, 0.1, 0.05


@dataclass(frozen=True)
class Numbers(Column):
    """Its regular leaves are ranges, which begin at `starts`."""

    grid: Grid
    starts: Floats

    @classmethod
    def binned(cls, grid: Grid, noisy: Measurement, rows: float) -> "Numbers":
        starts, deviation = grid.levels[0], float(np.sqrt(noisy.variance[0]))
        empty = _empty_tail(noisy.counts[: len(starts)], grid.ends(starts) - starts, deviation)
        found = Column.measured(grid.domain, noisy, rows, empty)
        return cls(found.domain, found.counts, found.cells, deviation, grid, starts)

    def zoomed(self, finest: Ints, depth: int, purse: Purse, rho: float) -> "Numbers":
        """With each heavy leaf split as that level of the grid has it. With none, it is free."""
        level, deviation = self.grid.levels[depth], purse.scale(rho)
        parents = np.searchsorted(self.starts, level, side="right") - 1
        heavy = (self.counts[: self.regular] > HEAVY * deviation) & (np.bincount(parents) > 1)
        if not heavy.any():
            return self
        starts = np.union1d(self.starts, level[heavy[parents]])
        parents = np.searchsorted(self.starts, starts, side="right") - 1
        noisy, widths = np.zeros(len(starts)), self.grid.ends(starts) - starts
        looked = heavy[parents]
        noisy[looked] = purse.measure(self.grid.gathered(finest, starts)[looked], rho).counts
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
        """A number within each leaf, or NaN. A real gets two digits more than its leaf settles."""
        leaves, starts = super().values(groups, drawn, rng), self.starts
        at, ends = leaves.clip(max=self.regular - 1), self.grid.ends(starts)
        unit = np.ones(len(starts))
        if not self.domain.whole:
            unit = 10 ** (2 - np.floor(np.log10(np.maximum(ends - starts, 1e-20)) + 1e-9)).clip(0)
        first, last = np.rint(starts * unit), np.rint(ends * unit)
        first, last = first + (first / unit < starts), last - (last / unit >= ends)
        values = (first[at] + np.floor(self._places(at, rng) * (last - first + 1)[at])) / unit[at]
        # This also gives a leaf of one value that very value.
        values = np.where((starts[at] <= values) & (values < ends[at]), values, starts[at])
        return np.asarray(np.where(leaves < self.regular, values, np.nan) + 0.0)

    def _places(self, leaves: Ints, rng: np.random.Generator) -> Floats:
        """How far along each leaf to go: evenly, but by Pareto's law in a wide leaf of the tail."""
        counts, starts, ends = self.counts[: self.regular], self.starts, self.grid.ends(self.starts)
        late = counts[::-1].cumsum()[::-1] < TAIL * counts.sum()
        thinning = (late & (starts >= 1e-9) & (ends >= 3 * starts))[leaves]
        places, ratio = rng.random(len(leaves)), ends[leaves[thinning]] / starts[leaves[thinning]]
        places[thinning] = ((1 - places[thinning] * (1 - ratio**-2)) ** -0.5 - 1) / (ratio - 1)
        return places

    def _pieces(self) -> Ints:
        """Leaves by bin, but a crowded bin is cut around spikes and into even parts."""
        cells, shares = self.cells[: self.regular], self.counts[: self.regular] / self.counts.sum()
        totals = np.bincount(cells, shares)
        pieces, held = [0], shares[0]
        for before, leaf in pairwise(range(len(cells))):
            full = held >= PART or (shares[leaf] >= PART and held > 0)
            cut = cells[leaf] != cells[before] or (full and totals[cells[leaf]] > CROWDED)
            pieces.append(pieces[-1] + int(cut))
            held = shares[leaf] + (0 if cut else held)
        return np.array(pieces)


def _empty_tail(noisy: Floats, widths: Floats, deviation: float) -> Bools:
    """Cells to leave empty, where the rows take up a small part of the range.

    Noise in the rest would become a few huge values, which would swamp any mean.
    """
    clear = noisy > CLEAR * deviation
    if not clear.any() or widths[clear].sum() > widths.sum() / 4:
        return np.zeros(len(noisy), np.bool_)
    far = ~binary_propagation(clear, mask=noisy > deviation)
    return np.asarray(far & (noisy[far].sum() < LIKELY * deviation * np.sqrt(far.sum())))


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
