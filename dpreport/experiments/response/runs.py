"""Repeated runs of one mechanism on one column at one ε, and what is measured on them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dpreport.experiments.response.column import Groups, ResponseColumn
from dpreport.experiments.simulator import affordable
from dpreport.mechanisms.response import Redraw, Response
from dpreport.metrics.histogram import HISTOGRAM_METRICS, misplaced, project
from dpreport.metrics.response import Moments, commonest_kept, moments, paired_squares
from dpreport.model import Floats, Ints

QUARTILES = np.array([0, 0.25, 0.5, 0.75, 1])


def ranks_of_quartiles(rows: Floats) -> Floats:
    """Counted from 1: the least, the three quartiles and the greatest of so many rows."""
    return np.asarray(np.maximum(np.ceil(rows[..., None] * QUARTILES), 1))


@dataclass(frozen=True)
class Runs:
    """Each figure is drawn when it is first asked for, and has an entry for each run."""

    column: ResponseColumn
    mechanism: Response
    epsilon: float
    trials: int
    rng: np.random.Generator

    @cached_property
    def reported(self) -> Floats:
        """The reports that name each cell."""
        counts = self.column.attribute.counts
        return self.mechanism.reported(counts, self.epsilon, self.trials, self.rng)

    @cached_property
    def corrected(self) -> Floats:
        """The rows in each cell, as the recipient estimates them."""
        rows = self.column.attribute.rows
        return project(self.mechanism.estimate(self.reported, rows, self.epsilon), rows)

    @cached_property
    def estimated(self) -> Moments:
        """The mean and variance that the recipient arrives at."""
        return self._of_midpoints(self.corrected)

    @property
    def metrics(self) -> list[str]:
        numbers = ["mean_difference", "variance_difference"]
        return [*HISTOGRAM_METRICS, "commonest_kept", *(numbers if self._numeric else [])]

    def measure(self, metric: str) -> Floats:
        if metric in HISTOGRAM_METRICS:
            return HISTOGRAM_METRICS[metric](self._true, self.corrected)
        return np.asarray(getattr(self, metric)())

    def commonest_kept(self) -> Floats:
        return commonest_kept(self._true, self.corrected)

    def mean_difference(self) -> Floats:
        return np.abs(self.estimated.mean - self.column.truth.mean)

    def variance_difference(self) -> Floats:
        return np.abs(self.estimated.variance - self.column.truth.variance)

    @property
    def _numeric(self) -> bool:
        return self.column.attribute.domain.numeric

    @property
    def _true(self) -> Floats:
        return self.column.attribute.counts.astype(np.float64)

    def _of_midpoints(self, cells: Floats) -> Moments:
        midpoints = self.column.attribute.domain.midpoints
        return moments(cells[:, : len(midpoints)], midpoints)


@dataclass(frozen=True)
class RowRuns(Runs):
    """Where rows are handed over, a row can also be set beside what it became.

    A range stands for its midpoint, and a row that is blank before or after has no distance.
    """

    mechanism: Redraw

    @cached_property
    def reported(self) -> Floats:
        if self._groups is self.column.by_cell:
            return self._after
        cells = np.zeros((self.trials, self.column.attribute.domain.size))
        np.add.at(cells.T, self._groups.cells, self._after.T)
        return cells

    @cached_property
    def published(self) -> Moments:
        """The mean and variance of the rows as they stand."""
        return self._as_published(self._after)

    @cached_property
    def estimated(self) -> Moments:
        return self.published if self.mechanism.exact else self._of_midpoints(self.corrected)

    @property
    def metrics(self) -> list[str]:
        numbers = ["euclidean", "uncorrected_mean_difference", "uncorrected_variance_difference"]
        rows = ["unchanged", "uncorrected_misplaced", *(numbers if self._numeric else [])]
        return [*super().metrics, *rows]

    def unchanged(self) -> Floats:
        same = self.rng.binomial(self._left, np.minimum(self._pool * self._groups.alike, 1))
        return np.asarray(1 - (self._left - same).sum(axis=1) / self.column.attribute.rows)

    def euclidean(self) -> Floats:
        groups, left = self._groups, self._left.astype(np.float64)
        drawn = self._as_published(self._drawn_by_numbers.astype(np.float64))
        squares = paired_squares(groups.moments(left), drawn, self.rng.normal(size=self.trials))
        if not self.mechanism.exact:
            # Even a row that keeps its range moves to the middle of it.
            shift = np.square(groups.points - self.column.attribute.domain.midpoints)
            squares += (groups.counts - left)[:, : len(shift)] @ (groups.within + shift)
        return np.sqrt(squares)

    def uncorrected_misplaced(self) -> Floats:
        return misplaced(self._true, self.reported)

    def uncorrected_mean_difference(self) -> Floats:
        return np.abs(self.published.mean - self.column.truth.mean)

    def uncorrected_variance_difference(self) -> Floats:
        return np.abs(self.published.variance - self.column.truth.variance)

    def quartiles(self) -> Floats:
        """Runs × 5: the least, the quartiles and the greatest of the rows as they stand."""
        groups = self._groups
        after = self._after[:, : len(groups.points)]
        ends = after.cumsum(axis=1)
        ranks = ranks_of_quartiles(ends[:, -1])
        found = np.minimum((ends[:, None] < ranks[..., None]).sum(axis=-1), after.shape[1] - 1)
        if not self.mechanism.exact:
            return np.asarray(self.column.attribute.domain.midpoints[found])
        # A group holds several values: go as far into its true rows as the rank is into its new.
        beyond = np.take_along_axis(ends, found, axis=1) - ranks
        stretch = groups.counts[found] / np.maximum(np.take_along_axis(after, found, axis=1), 1)
        true_ranks = groups.counts.cumsum()[found] - np.maximum(beyond, 0) * stretch
        values = self.column.values
        return np.asarray(values.points[np.searchsorted(values.counts.cumsum(), true_ranks)])

    @cached_property
    def _groups(self) -> Groups:
        return self.column.by_value if self.mechanism.exact else self.column.by_cell

    @cached_property
    def _pool(self) -> Floats:
        return self.mechanism.pool(self._groups.counts)

    @cached_property
    def _left(self) -> Ints:
        """The rows of each group that draw again."""
        counts = self._groups.counts
        chance = self.mechanism.chance(self.column.attribute.domain.size, self.epsilon)
        return self.rng.binomial(counts, chance, (self.trials, len(counts)))

    @cached_property
    def _drawn_by_numbers(self) -> Ints:
        rows = self._left[:, : len(self._groups.points)].sum(axis=1)
        return self.rng.multinomial(rows, self._pool)

    @cached_property
    def _after(self) -> Floats:
        others = self._left[:, len(self._groups.points) :].sum(axis=1)
        drawn = self.rng.multinomial(others, self._pool)
        if self._numeric:
            drawn += self._drawn_by_numbers
        return np.asarray(self._groups.counts - self._left + drawn, dtype=np.float64)

    def _as_published(self, counts: Floats) -> Moments:
        return self._groups.moments(counts) if self.mechanism.exact else self._of_midpoints(counts)


def simulate(
    column: ResponseColumn,
    mechanism: Response,
    epsilon: float,
    trials: int,
    rng: np.random.Generator,
) -> Runs:
    """Up to `trials` runs at this setting of the knob."""
    trials = affordable(trials, column.attribute.domain.size)
    if isinstance(mechanism, Redraw):
        return RowRuns(column, mechanism, epsilon, trials, rng)
    return Runs(column, mechanism, epsilon, trials, rng)
