"""The three tables of an audit, as numbers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from dpreport.model import Bools, Floats, Ints

# A cell of the shared table that was suppressed, and could be anything.
ANY = np.inf


@dataclass(frozen=True)
class Tables:
    """`real` and `shared` have a line for each of `names`, and a place along it for each row.

    A cell is a number, a label's code from 0, NaN where it is missing, or ANY. `real` holds the
    original's `members` rows and then the holdout's. `people` numbers the person behind each of
    them, from 0. `identifiers` are coded in the same way, real then shared, and kept apart, since
    new names must not disguise a copied row.
    """

    names: Sequence[str]
    numeric: Bools
    real: Floats
    members: int
    shared: Floats
    people: Ints
    identifiers: Mapping[str, tuple[Floats, Floats]] = field(default_factory=dict)

    @property
    def outsiders(self) -> int:
        """The holdout's rows."""
        return len(self.people) - self.members

    @cached_property
    def is_member(self) -> Bools:
        """For each person, whether the original holds them."""
        return np.bincount(self.people[: self.members], minlength=self.people.max() + 1) > 0

    @cached_property
    def spans(self) -> Floats:
        """Each column's range among the real rows, and 1 where it has none."""
        spans = np.fmax.reduce(self.real, axis=1) - np.fmin.reduce(self.real, axis=1)
        return np.where(self.numeric & (spans > 0), spans, 1)

    @cached_property
    def kinds(self) -> tuple[Ints, Ints]:
        """A number for each real row and each shared one, the same wherever rows are equal."""
        return kinds_of(self.real, self.shared)


def kinds_of(first: Iterable[Floats], second: Iterable[Floats]) -> tuple[Ints, Ints]:
    """Number the distinct rows of two tables, given by column, in the order of a 64-bit hash."""
    hashes, rows = np.zeros(1, np.uint64), 0
    for ours, theirs in zip(first, second, strict=True):
        column, rows = np.concatenate([ours, theirs]) + 0.0, len(ours)
        bits = np.where(np.isnan(column), np.nan, column).view(np.uint64)
        hashes = pd.util.hash_array(hashes ^ pd.util.hash_array(bits))
    kinds = np.unique(hashes, return_inverse=True)[1]
    return kinds[:rows], kinds[rows:]


def one_of_each(kinds: Ints) -> Ints:
    """The first row of each kind, in the order of the kinds."""
    return np.unique(kinds, return_index=True)[1]
