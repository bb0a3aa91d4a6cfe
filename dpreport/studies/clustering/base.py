"""What a mechanism that publishes whole records must offer."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from dpreport.model import Floats, Ints, Neighbours
from dpreport.notes import Note
from dpreport.privacy.noise import Noise
from dpreport.studies.clustering.space import Points, Space


@dataclass(frozen=True)
class Grouping:
    """Rows assigned to groups: `rows[i]` of those that hold `point[i]` belong to `group[i]`."""

    point: Ints
    group: Ints
    rows: Ints

    @classmethod
    def of(cls, groups: Ints, weights: Ints) -> "Grouping":
        """Where all the rows that hold a point stay together."""
        return cls(np.arange(len(groups)), groups, weights)


@dataclass(frozen=True)
class ClusterTotals:
    """For each group: its rows, the sums of their numbers, and how many hold each category."""

    sizes: Floats
    sums: Floats
    counts: list[Floats]

    @classmethod
    def of(cls, space: Space, points: Points, grouping: Grouping, groups: int) -> "ClusterTotals":
        members, group, rows = points[grouping.point], grouping.group, grouping.rows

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
    """Side by side. A table may have no numbers, or no categories."""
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
    stands_for: Grouping


# From the nominal ε, which covers all of one row's attributes, and a source of noise.
Publisher = Callable[[float, Noise], NoisyRecords]


class Clustering(ABC):
    """A mechanism that publishes whole records.

    `summary` says what it does and `flaw` why it promises nothing, both for a lay reader.
    """

    name: ClassVar[str]
    summary: ClassVar[Note]
    flaw: ClassVar[Note | None] = None
    model: ClassVar[Literal["central", "local"]] = "central"
    # Whether `prepare` uses its generator, and so must be run again for each trial.
    random_start: ClassVar[bool] = False

    @property
    def neighbours(self) -> Neighbours:
        """What its ε hides: taking part, or the values alone."""
        return "presence" if self.model == "central" else "values"

    @property
    def clusters(self) -> bool:
        return self.model == "central"

    def guarantee(self, *, epsilon: float, rows_per_person: int = 1) -> float | None:
        """What one person is promised over all the attributes. None is no promise."""
        return None if self.flaw else epsilon * rows_per_person

    @abstractmethod
    def prepare(
        self, space: Space, points: Points, weights: Ints, clusters: int, rng: np.random.Generator
    ) -> Publisher:
        """Do the work that is the same at every ε. `weights` are the rows that hold each point."""
