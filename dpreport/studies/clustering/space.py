"""Records of numbers and categories as points: their distances, groups and totals."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from dpreport.errors import InputError
from dpreport.model import Bools, Floats, Ints
from dpreport.schema.attribute import Attribute
from dpreport.schema.labels import label_key
from dpreport.schema.table import Joint

# Each category attribute has a table of distances between its cells.
MOST_CATEGORIES = 1_000
# The most distances that are held at once.
BLOCK = 250_000


def tree_distances(attribute: Attribute, *, flat: bool = False) -> Floats:
    """(leaves under the lowest common ancestor − 1) / (all leaves − 1), between any two cells.

    The cell for missing values is as far as can be from every other.
    """
    domain, hierarchy = attribute.domain, attribute.hierarchy
    distances = 1 - np.eye(domain.size)
    if flat or hierarchy is None:
        return distances
    keys = [label_key(x, match_case=domain.match_case) for x in domain.categories]
    # With `level` set, the categories are inner nodes, and they count as the leaves.
    used = range(1, hierarchy.height + 1) if domain.generalised else ()
    level = next((i for i in used if hierarchy.at_level(i) == domain.generalised), 0)
    paths = {
        label_key(path[level], match_case=domain.match_case): path[level + 1 :]
        for path in hierarchy.paths.values()
    }
    if domain.categories[-1] == domain.other and keys[-1] not in paths:
        keys.pop()  # Like the missing values, the others have no place in the hierarchy.
    if absent := [cell for cell, key in enumerate(keys) if key not in paths]:
        shown = [x for x in absent if attribute.hidden is None or not attribute.hidden[x]]
        value = f'the value "{domain.categories[shown[0]]}"' if shown else "a rare value"
        raise InputError(
            f'{hierarchy.path} has no line for {value} of "{attribute.name}". '
            "Add a line for every value."
        )
    for height in reversed(range(hierarchy.height - level)):
        nodes = pd.Series([path[height] for path in paths.values()], index=list(paths))
        node = pd.factorize(nodes)[0]
        own = node[nodes.index.get_indexer(pd.Index(keys))]
        span = (np.bincount(node)[own] - 1) / max(len(paths) - 1, 1)
        np.copyto(distances[: len(keys), : len(keys)], span[:, None], where=own[:, None] == own)
    np.fill_diagonal(distances, 0)
    return distances


@dataclass(frozen=True)
class Points:
    """A row per record: its numbers, scaled to run from 0 to 1, and its categories' cells."""

    numbers: Floats
    cells: Ints

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, which: Ints | Bools | slice) -> "Points":
        return Points(self.numbers[which], self.cells[which])

    def updated(self, which: Bools, other: "Points") -> "Points":
        numbers = np.where(which[:, None], other.numbers, self.numbers)
        return Points(numbers, np.where(which[:, None], other.cells, self.cells))


class Space:
    """A metric space of records, from domains and hierarchies alone. `flat` ignores the latter."""

    def __init__(self, attributes: Sequence[Attribute], *, flat: bool = False) -> None:
        self.attributes, self.flat = attributes, flat
        self.numeric = [x for x in attributes if x.domain.numeric]
        self.categorical = [x for x in attributes if not x.domain.numeric]
        self.sizes = [x.domain.size for x in self.categorical]
        self._low, high = np.array([x.domain.bounds for x in self.numeric]).reshape(-1, 2).T
        self._range = np.where(high > self._low, high - self._low, 1)
        for x in self.categorical:
            if x.domain.size > MOST_CATEGORIES:
                raise InputError(
                    f'"{x.name}" has over {MOST_CATEGORIES:,} categories, too many to cluster. '
                    f"Leave it out, or set attributes.{x.name}.keep_commonest."
                )

    @cached_property
    def costs(self) -> list[Floats]:
        """Each category attribute's squared distances."""
        return [np.square(tree_distances(x, flat=self.flat)) for x in self.categorical]

    def encode(self, values: pd.DataFrame) -> Points:
        """A point for each row. A missing number with no `fill` stands midway in its bounds."""
        numbers = np.empty((len(values), len(self.numeric)))
        cells = np.empty((len(values), len(self.categorical)), dtype=np.int64)
        for i, x in enumerate(self.numeric):
            numbers[:, i] = x.domain.clamp(values[x.name])
        for i, x in enumerate(self.categorical):
            cells[:, i] = x.domain.cells(values[x.name])
        return Points(np.nan_to_num((numbers - self._low) / self._range, nan=0.5), cells)

    def _unscaled(self, numbers: Floats) -> Floats:
        values = self._low + numbers.clip(0, 1) * self._range
        whole = np.array([x.domain.whole for x in self.numeric], dtype=np.bool_)
        return np.asarray(np.where(whole, values.round(), values))

    def snap(self, points: Points) -> Points:
        """The points as published: within the bounds, and whole where the attribute is."""
        return Points((self._unscaled(points.numbers) - self._low) / self._range, points.cells)

    def decode(self, points: Points, counts: Ints) -> Joint:
        """The points as records, merged where equal and sorted, so their order says nothing."""
        both = np.hstack([self._unscaled(points.numbers), points.cells])
        distinct, where = np.unique(both, axis=0, return_inverse=True)
        names = [x.name for x in self.numeric + self.categorical]
        frame = pd.DataFrame(distinct, columns=names)
        for x in self.categorical:
            labels = np.array([*x.domain.categories, np.nan], dtype=object)
            frame[x.name] = labels[frame[x.name].to_numpy(np.int64)]
        merged = np.bincount(where, counts, len(distinct)).astype(np.int64)
        return Joint(frame[[x.name for x in self.attributes]], merged)

    def between(self, a: Points, b: Points) -> Floats:
        """The squared distance of each pair. Either side may be a single point."""
        total: Floats = np.square(a.numbers - b.numbers).sum(axis=1)
        for i, cost in enumerate(self.costs):
            total += cost[a.cells[:, i], b.cells[:, i]]
        return total

    def blocks(self, points: Points, centres: Points) -> Iterator[tuple[slice, Floats]]:
        """Squared distances from a slice of the points to every centre, never all at once.

        ‖x − c‖² = ‖x‖² − 2 x·c + ‖c‖², and a category picks a row of its table, so one sparse
        product gives them all. A point's distances do not depend on the other points.
        """
        numbers, count = points.numbers, len(points)
        lookups = [cost[:, centres.cells[:, i]] for i, cost in enumerate(self.costs)]
        norms = np.square(centres.numbers).sum(axis=1)
        table = np.vstack([-2 * centres.numbers.T, np.ones(len(centres)), norms, *lookups])
        dense = numbers.shape[1] + 2
        starts = np.cumsum([dense, *self.sizes])[:-1]
        columns = np.hstack([np.tile(np.arange(dense), (count, 1)), points.cells + starts])
        ones = np.ones((count, 1 + len(lookups)))
        terms = np.hstack([numbers, np.square(numbers).sum(axis=1, keepdims=True), ones])
        step = max(BLOCK // len(centres), 1)
        for first in range(0, count, step):
            part = slice(first, first + step)
            rows, width = terms[part].shape
            entries = terms[part].ravel(), columns[part].ravel(), np.arange(rows + 1) * width
            yield part, csr_array(entries, shape=(rows, len(table))) @ table

    def nearest(self, points: Points, centres: Points) -> Ints:
        found = np.empty(len(points), dtype=np.int64)
        for part, distances in self.blocks(points, centres):
            found[part] = distances.argmin(axis=1)
        return found


@dataclass(frozen=True)
class Assignment:
    """Rows assigned to groups: `rows[i]` of those that hold `point[i]` belong to `group[i]`."""

    point: Ints
    group: Ints
    rows: Ints

    @classmethod
    def of(cls, groups: Ints, weights: Ints) -> "Assignment":
        """The assignment in which all the rows that hold a point stay together."""
        return cls(np.arange(len(groups)), groups, weights)


@dataclass(frozen=True)
class ClusterTotals:
    """For each group: its rows, the sums of their numbers, and how many hold each category."""

    sizes: Floats
    sums: Floats
    counts: list[Floats]

    @classmethod
    def of(
        cls, space: Space, points: Points, assignment: Assignment, groups: int
    ) -> "ClusterTotals":
        members, group, rows = points[assignment.point], assignment.group, assignment.rows

        def total(keys: Ints, terms: Floats | Ints, size: int = 1) -> Floats:
            return np.bincount(keys, terms, groups * size).astype(np.float64)

        sums = [total(group, rows * x) for x in members.numbers.T]
        counts = [
            total(group * size + cells, rows, size).reshape(groups, size)
            for size, cells in zip(space.sizes, members.cells.T, strict=True)
        ]
        return cls(total(group, rows), columns(sums, groups), counts)

    @property
    def means(self) -> Floats:
        return self.sums / np.maximum(self.sizes, 1)[:, None]


def columns(each: list[Floats] | list[Ints], rows: int) -> Floats:
    """Columns side by side. There may be none, since a table may lack numbers or categories."""
    return np.array(each, dtype=np.float64).reshape(len(each), rows).T


def as_cells(each: list[Ints], rows: int) -> Ints:
    return columns(each, rows).astype(np.int64)


@dataclass(frozen=True)
class NoisyRecords:
    """The records, and how many copies of each go out.

    `stands_for` ties them to the true rows, so that a simulation can be scored. It is never
    part of a release.
    """

    records: Points
    copies: Ints
    stands_for: Assignment
