"""Grouped totals that a plan may ask of a table. Each is a whole number in every group."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from dpreport.config import column_key
from dpreport.model import AttributeType, Ints
from dpreport.privacy.contribution_bounding import Norm
from dpreport.schema.conditions import Condition
from dpreport.schema.domain import Domain

# A column, and the type that it is read as.
Reading = tuple[str, AttributeType]
_UNLISTED = "\0unlisted"


@dataclass(frozen=True)
class Axis:
    """One column's groups: the cells of its domain that are `shown`."""

    column: str
    domain: Domain
    shown: tuple[int, ...]
    # Its column's name in the output, if that is another.
    heading: str | None = None

    @property
    def size(self) -> int:
        return len(self.shown)

    @property
    def type(self) -> AttributeType:
        return self.domain.type

    @cached_property
    def labels(self) -> list[str]:
        labels = self.domain.labels
        return [labels[i] for i in self.shown]

    def groups(self, values: ArrayLike) -> Ints:
        """The group of each parsed value, or −1 for none."""
        places = np.full(self.domain.regular + 1, -1)
        places[list(self.shown)] = np.arange(self.size)
        return places[self.domain.cells(values)]


@dataclass(frozen=True)
class ClampedValue:
    """A column's numbers as whole multiples of `step`, whose sum is exact in any order.

    >>> ClampedValue("pay", "real", 0, 10, 0.5).steps([1.3, 99, np.nan]).tolist()
    [3, 20, 0]
    """

    column: str
    type: AttributeType
    low: float
    high: float
    step: float
    fill: float | None = None

    @classmethod
    def within(cls, column: str, domain: Domain, steps: int) -> "ClampedValue":
        """A domain's value, whose step is the least power of ten that needs no more `steps`."""
        low, high = domain.bounds
        power = math.ceil(math.log10(max(-low, high) / steps))
        step = 10.0 ** (max(power, 0) if domain.whole else power)
        fill = None if domain.fill is None else float(domain.fill)
        return cls(column, domain.type, low, high, step, fill)

    @property
    def presence(self) -> "ClampedValue":
        """The clamped value that is 1 wherever this one has a value."""
        return ClampedValue(self.column, self.type, 1, 1, 1, None if self.fill is None else 1)

    @property
    def ends(self) -> tuple[int, int]:
        low, high = self.steps([self.low, self.high]).tolist()
        return low, high

    def steps(self, values: ArrayLike) -> Ints:
        """Each value in steps. A missing one counts as the fill, or else as nothing."""
        numbers = np.asarray(values, dtype=np.float64)
        if self.fill is not None:
            numbers = np.where(np.isnan(numbers), self.fill, numbers)
        steps = np.floor(np.clip(numbers, self.low, self.high) / self.step + 0.5)
        return np.asarray(np.nan_to_num(steps), dtype=np.int64)


@dataclass(frozen=True)
class Query:
    """A total for each group: the sum of the product of `factors` over the rows that meet `where`.

    With no factor that is the number of rows. With `per_person`, each person's total in a group is
    first held between those two numbers of steps, so (0, 1) counts people.
    """

    axes: tuple[Axis, ...] = ()
    where: tuple[Condition, ...] = ()
    factors: tuple[ClampedValue, ...] = ()
    per_person: tuple[int, int] | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(x.size for x in self.axes)

    @property
    def dtype(self) -> type:
        """The type of its totals. A sum can pass 64 bits, so is held in Python's own integers."""
        return np.int64 if all(x == x.presence for x in self.factors) else object

    @property
    def keys(self) -> list[Axis | Condition]:
        """All that decides which group a row is in, if any."""
        return [*self.axes, *self.where]


@dataclass(frozen=True)
class PersonQuery:
    """A query's totals, kept apart by the level of each person's norm (see `Norm`).

    The norm is that of the person's totals in `by`, which has the same axes and no more conditions.
    """

    query: Query
    by: Query
    power: int


@dataclass(frozen=True)
class PersonTotals:
    """The answer to a `PersonQuery`: the `totals` in some flat `cells`, from people at `levels`.

    `people` is how many are at each pair of `size_levels` (of the L1 norm) and `norm_levels`, and
    `sizes` is the sum of their L1 norms.
    """

    query: Query
    cells: Ints
    levels: Ints
    totals: Ints
    size_levels: Ints
    norm_levels: Ints
    people: Ints
    sizes: Ints

    def scaled(self, norm: Norm | None) -> Ints:
        """Each group's total in 1 / `WHOLE` of a step, or with no norm in steps and unbounded."""
        found: Ints = np.zeros(math.prod(self.query.shape), self.query.dtype)
        multipliers = norm.multipliers(self.levels).astype(found.dtype) if norm else 1
        np.add.at(found, self.cells, self.totals * multipliers)
        return found.reshape(self.query.shape)


@dataclass(frozen=True)
class VoteQuery:
    """How many people vote for each trimmed spelling in a column, less those it is `without`.

    A person's vote goes to one of their own spellings, by a hash that no other person affects.
    """

    column: str
    without: tuple[str, ...] = ()


def reading(part: Axis | Condition | ClampedValue) -> Reading:
    return column_key(part.column), part.type


def cuts(key: Axis | Condition) -> list[float]:
    """The points at which a key cuts a column of numbers. It treats alike all between two."""
    if isinstance(key, Axis):
        return key.domain.cuts
    return [x for low, high in key.spans for x in (low, math.nextafter(high, math.inf))]


def probes(keys: Sequence[Axis | Condition]) -> np.ndarray:
    """A value of each kind that these keys, which read one column alike, can tell apart."""
    if keys[0].type != "category":
        starts = np.array([-math.inf, *(x for key in keys for x in cuts(key)), math.nan])
        return np.unique(starts if keys[0].type == "real" else np.ceil(starts))
    labels: list[str | None] = [None, _UNLISTED]
    for key in keys:
        listed = key.labels.by_key if isinstance(key, Condition) else key.domain.generalised
        labels += listed or (key.domain.categories if isinstance(key, Axis) else ())
    return np.array(labels, dtype=object)


def groups_of(keys: Sequence[Axis | Condition], values: np.ndarray) -> Ints:
    """Where these keys put each value of their one column: in a group, or at −1 for none."""
    groups, inside = np.zeros(len(values), np.int64), np.ones(len(values), np.bool_)
    for key in keys:
        if isinstance(key, Axis):
            own = key.groups(values)
            groups, inside = groups * key.size + own, inside & (own >= 0)
        else:
            inside &= key.holds(values)
    return np.where(inside, groups, -1)
