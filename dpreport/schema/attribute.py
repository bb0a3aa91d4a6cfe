"""An attribute's counts: in full for the experiments, and folded for the pages."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dpreport.config.fields import Bins
from dpreport.model import AttributeType, Bools, Floats, Guarantee, Ints, Model, Role
from dpreport.notes import Note
from dpreport.schema.domain import Domain, bin_edges
from dpreport.schema.labels import Hierarchy

MOST_BARS = 50


class Histogram(Model):
    """What a page may show of an attribute: no rare label, and a long tail as one bar."""

    name: str
    type: AttributeType
    role: Role
    declared: bool
    bounds: tuple[float, float] | None
    labels: list[str]
    counts: list[int]
    cell_counts: list[int]


@dataclass(frozen=True)
class Values:
    """A numeric column's distinct values, clamped and rising, and the rows that hold each."""

    points: Floats
    counts: Ints


@dataclass(frozen=True)
class Attribute:
    """All that a one-attribute experiment needs. It holds rare labels, so it is never stored.

    `counts` is rows per cell of the domain. `hidden` marks the categories whose labels no page may
    show. Counts that come from a noisy snapshot have no `values`; they have a `caveat` where the
    advice covers less than the whole attribute, and are `unusable` where noise drowns them.
    """

    name: str
    role: Role
    domain: Domain
    counts: Ints
    values: Values | None = None
    hidden: Bools | None = None
    hierarchy: Hierarchy | None = None
    caveat: Note | None = None
    unusable: str | None = None

    @property
    def rows(self) -> int:
        return int(self.counts.sum())

    @property
    def guarantee(self) -> Guarantee:
        """The status of a sound mechanism's guarantee on this domain."""
        return "formal" if self.domain.declared else "conditional"

    @property
    def obstacle(self) -> str | None:
        """Why no experiment can run, if none can."""
        if self.unusable:
            return self.unusable
        if not self.counts[: self.domain.regular].any():
            if not self.domain.declared:
                return Note("reading.empty")
            return Note("reading.none-readable" if self.domain.numeric else "reading.none-listed")
        return Note("reading.one-cell") if self.domain.size < 2 else None

    @cached_property
    def _named_cells(self) -> Ints:
        """The cells that get a bar of their own: bins in order, categories commonest first."""
        regular = self.domain.regular
        cells = np.arange(regular)
        if not self.domain.numeric:
            cells = np.argsort(-self.counts[:regular], kind="stable")
            cells = (cells if self.hidden is None else cells[~self.hidden[cells]])[:MOST_BARS]
        return np.concatenate([cells, np.arange(regular, self.domain.size)])

    def fold(self, cells: Floats) -> Floats:
        """From figures per cell (the last axis) to figures per bar of `histogram`."""
        bars = cells[..., self._named_cells]
        if len(self._named_cells) == self.domain.size:
            return bars
        rest = cells.sum(axis=-1, keepdims=True) - bars.sum(axis=-1, keepdims=True)
        return np.concatenate([bars, np.maximum(rest, 0)], axis=-1)

    def histogram(self) -> Histogram:
        names = self.domain.labels
        labels = [names[cell] for cell in self._named_cells]
        if rest := self.domain.size - len(labels):
            labels.append(f"({rest:,} rarer {'value' if rest == 1 else 'values'})")
        return Histogram(
            name=self.name,
            type=self.domain.type,
            role=self.role,
            declared=self.domain.declared,
            bounds=self.domain.bounds if self.domain.numeric else None,
            labels=labels,
            counts=self.fold(self.counts.astype(np.float64)).astype(np.int64).tolist(),
            cell_counts=self.counts.tolist(),
        )

    def rebinned(self, bins: Bins) -> "Attribute":
        """The same numbers in other bins. Without `values`, each old bin moves whole."""
        old = self.domain
        edges = bin_edges(bins, old.bounds, whole=old.whole, rows=self.rows)
        domain = replace(old, edges=tuple(edges))
        values = self.values or Values(old.midpoints, self.counts[: old.regular])
        counts = domain.tally(values.points, values.counts)
        counts[domain.regular :] = self.counts[old.regular :]
        return replace(self, domain=domain, counts=counts)
