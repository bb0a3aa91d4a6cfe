"""An attribute as a few hundred groups of rows at most, so that no simulation visits a row."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dpreport.attributes.attribute import Attribute, Values
from dpreport.metrics.response import Moments, moments
from dpreport.model import Floats, Ints

# Distinct values are cut this many times by rank and by width, and at each end stay single.
CUTS = 48
SINGLE = 8


@dataclass(frozen=True)
class Groups:
    """Rows in groups, each inside one cell. Numbers come first, rising, then the missing.

    `alike` is the chance that two of a group's rows hold the same value. Only the groups of
    numbers have a mean in `points` and a variance in `within`.
    """

    counts: Ints
    cells: Ints
    alike: Floats
    points: Floats
    within: Floats

    def moments(self, counts: Floats) -> Moments:
        return moments(counts[..., : len(self.points)], self.points, self.within)


@dataclass(frozen=True)
class ResponseColumn:
    attribute: Attribute

    @cached_property
    def values(self) -> Values:
        """A snapshot has no values, and each bin's midpoint stands in for them."""
        domain, counts = self.attribute.domain, self.attribute.counts
        values = self.attribute.values or Values(domain.midpoints, counts[: domain.regular])
        held = values.counts > 0
        return Values(values.points[held], values.counts[held])

    @cached_property
    def truth(self) -> Moments:
        return moments(self.values.counts.astype(np.float64), self.values.points)

    @cached_property
    def by_cell(self) -> Groups:
        """A group for each cell, empty ones too."""
        domain, counts = self.attribute.domain, self.attribute.counts
        points = within = np.empty(0)
        if domain.numeric:
            points, within = self._describe(domain.cells(self.values.points), domain.midpoints)
        return Groups(counts, np.arange(domain.size), np.ones(domain.size), points, within)

    @cached_property
    def by_value(self) -> Groups:
        """A group for each distinct value, or for a narrow run of them where there are many."""
        domain = self.attribute.domain
        if not domain.numeric:
            return self.by_cell
        points, counts = self.values.points, self.values.counts.astype(np.float64)
        cells = domain.cells(points)
        starts = np.ones(len(points), dtype=np.bool_)
        if len(points) > 2 * (CUTS + SINGLE):
            ranks = counts.cumsum() * CUTS // counts.sum()
            widths = np.floor((points - points[0]) / (points[-1] - points[0]) * CUTS)
            starts[1:] = np.diff(cells + ranks + widths) > 0
            starts[1:] |= counts[:-1] * CUTS > counts.sum()
            starts[: SINGLE + 1] = starts[-SINGLE:] = True
        group = starts.cumsum() - 1
        rows = np.bincount(group, counts)
        blank = self.attribute.counts[domain.regular :]
        return Groups(
            np.concatenate([rows.astype(np.int64), blank]),
            np.concatenate([cells[starts], np.arange(domain.regular, domain.size)]),
            np.concatenate([np.bincount(group, counts**2) / rows**2, np.ones(len(blank))]),
            *self._describe(group, points[starts]),
        )

    def _describe(self, group: Ints, near: Floats) -> tuple[Floats, Floats]:
        """Each group's mean and variance. An empty group takes its point in `near`."""
        points, counts, size = self.values.points, self.values.counts, len(near)
        rows = np.maximum(np.bincount(group, counts, size), 1)
        means = near + np.bincount(group, counts * (points - near[group]), size) / rows
        return means, np.bincount(group, counts * np.square(points - means[group]), size) / rows
