"""Repeated runs of one mechanism on one column at one ε, and what is measured on them."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from dpreport.config.studies import ResponseSettings
from dpreport.metrics.columns import (
    HISTOGRAM_METRICS,
    Moments,
    commonest_kept,
    misplaced,
    moments,
    paired_squares,
    project,
)
from dpreport.model import Floats, Ints
from dpreport.privacy.randomized_response import RESPONSE, Redraw, Response
from dpreport.schema.attribute import Attribute, Values
from dpreport.studies.base import Context, Simulator, affordable, runnable

# Distinct values are cut this many times by rank and by width, and at each end stay single.
CUTS = 48
SINGLE = 8
NUMERIC_METRICS = ("mean_difference", "variance_difference", "euclidean")
CELL_METRICS = HISTOGRAM_METRICS | {"commonest_kept": commonest_kept}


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
    """An attribute, with its rows in the groups that a simulation moves them between."""

    attribute: Attribute

    @cached_property
    def values(self) -> Values:
        """The distinct values that rows hold. In a snapshot, bins' midpoints stand in for them."""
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


QUARTILES = np.array([0, 0.25, 0.5, 0.75, 1])


def ranks_of_quartiles(rows: Floats) -> Floats:
    """The ranks, from 1, of the least, the three quartiles and the greatest of so many rows."""
    return np.asarray(np.maximum(np.ceil(rows[..., None] * QUARTILES), 1))


@dataclass(frozen=True)
class Runs:
    """Runs of one mechanism at one ε. Each figure is drawn when it is first asked for."""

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
    def metrics(self) -> dict[str, Callable[[], Floats]]:
        """For each metric that suits the column, a function that measures it in every run."""
        found: dict[str, Callable[[], Floats]] = {x: partial(self._error, x) for x in CELL_METRICS}
        if self.column.attribute.domain.numeric:
            truth = self.column.truth
            found["mean_difference"] = lambda: abs(self.estimated.mean - truth.mean)
            found["variance_difference"] = lambda: abs(self.estimated.variance - truth.variance)
        return found

    def _error(self, metric: str) -> Floats:
        return CELL_METRICS[metric](self.column.attribute.counts.astype(np.float64), self.corrected)

    def _of_midpoints(self, cells: Floats) -> Moments:
        midpoints = self.column.attribute.domain.midpoints
        return moments(cells[:, : len(midpoints)], midpoints)


@dataclass(frozen=True)
class RowRuns(Runs):
    """Runs of a mechanism that hands over rows, so that each can be set beside what it became.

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
    def metrics(self) -> dict[str, Callable[[], Floats]]:
        found, true = super().metrics, self.column.attribute.counts.astype(np.float64)
        found["unchanged"] = self.unchanged
        found["uncorrected_misplaced"] = lambda: misplaced(true, self.reported)
        if self.column.attribute.domain.numeric:
            truth = self.column.truth
            found |= {
                "euclidean": self.euclidean,
                "uncorrected_mean_difference": lambda: abs(self.published.mean - truth.mean),
                "uncorrected_variance_difference": lambda: abs(
                    self.published.variance - truth.variance
                ),
            }
        return found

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
        if self.column.attribute.domain.numeric:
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
    """Up to `trials` runs at this nominal ε."""
    trials = affordable(trials, column.attribute.domain.size)
    if isinstance(mechanism, Redraw):
        return RowRuns(column, mechanism, epsilon, trials, rng)
    return Runs(column, mechanism, epsilon, trials, rng)


@dataclass(frozen=True)
class ResponseSimulator(Simulator):
    """Randomized response on each row of one attribute."""

    noise_mechanism: Response

    @cached_property
    def column(self) -> ResponseColumn:
        return ResponseColumn(self.attribute)

    @property
    def metrics(self) -> Collection[str]:
        return (*HISTOGRAM_METRICS, *(NUMERIC_METRICS if self.attribute.domain.numeric else ()))

    def nominal(self, epsilon: float) -> float:
        return epsilon / self.rows_per_person

    def errors(
        self, epsilon: float, metrics: Collection[str], trials: int, rng: np.random.Generator
    ) -> dict[str, Floats]:
        measures = self._runs(epsilon, trials, rng).metrics
        return {metric: measures[metric]() for metric in sorted(metrics)}

    def histograms(self, epsilon: float, trials: int, rng: np.random.Generator) -> Floats:
        return self._runs(epsilon, trials, rng).corrected

    def wrong_rows(self, epsilon: float) -> float:
        own, _ = self.noise_mechanism.rates(self.attribute.counts, self.nominal(epsilon))
        return float((1 - own) @ self.attribute.counts / self.attribute.rows)

    def _runs(self, epsilon: float, trials: int, rng: np.random.Generator) -> Runs:
        return simulate(self.column, self.noise_mechanism, self.nominal(epsilon), trials, rng)


def simulators(settings: ResponseSettings, context: Context) -> list[Simulator]:
    """A simulator for each attribute and each mechanism that gives rows and has a guarantee."""
    attributes, _ = runnable(context.attributes(settings.attributes))
    mechanisms = context.mechanisms(settings.mechanisms, RESPONSE)
    return [
        ResponseSimulator(attribute, x, context.rows_per_person)
        for attribute in attributes
        for x in mechanisms
        if x.gives_rows and x.guarantee(epsilon=1) is not None
    ]
