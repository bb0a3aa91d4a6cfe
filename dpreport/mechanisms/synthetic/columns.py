"""What noisy counts say of one column, and which of its cells the model tells apart."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np

from dpreport.attributes.domain import Domain
from dpreport.mechanisms.synthetic.network import draw
from dpreport.mechanisms.synthetic.purse import Measurement
from dpreport.metrics.histogram import project
from dpreport.model import Bools, Floats, Ints

# In standard deviations of the noise: a count that is likely not zero.
LIKELY = 2.5
MOST_GROUPS = 200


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
        """Cells in `empty` stay so, as do blanks that noise explains: most columns have none."""
        deviation, counts = float(np.sqrt(noisy.variance[0])), noisy.counts
        held = counts > LIKELY * deviation
        held[: len(counts) - (domain.extra is not None)] = True if empty is None else ~empty
        estimate = np.zeros(len(counts))
        estimate[held] = project(counts[held], rows)
        return Column(domain, estimate, np.arange(len(counts)), deviation)

    @property
    def regular(self) -> int:
        return len(self.counts) - (self.domain.extra is not None)

    def groups(self, least: float, kinds: Ints) -> Ints:
        """Each leaf's cell in the model, which has leaves of one kind and aims at `least` rows."""
        pieces = self._pieces()
        rows = np.bincount(pieces, self.counts[: self.regular])
        kind = kinds[np.unique(pieces, return_index=True)[1]]
        order = np.arange(len(rows)) if self.domain.numeric else np.lexsort((-rows, kind))
        if len(rows) > MOST_GROUPS:
            least = max(least, rows.sum() / MOST_GROUPS)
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

    def _pieces(self) -> Ints:
        """The runs of leaves that no group splits."""
        return self.cells[: self.regular]
