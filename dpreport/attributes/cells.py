"""All that a plan may ask of a table: exact figures, in cells that were settled beforehand."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd

from dpreport.attributes.domain import Domain
from dpreport.attributes.totals import Query
from dpreport.model import Ints


@dataclass(frozen=True)
class JointCounts:
    """The combinations of cells that occur, and how many rows hold each.

    `cells` has a row for each combination and a column for each of `sizes`, which gives the
    columns' names and numbers of cells.

    >>> table = JointCounts({"sex": 2, "ward": 3}, np.array([[0, 2], [1, 2]]), np.array([5, 7]))
    >>> table.marginal(["ward"]).tolist()
    [0, 0, 12]
    """

    sizes: Mapping[str, int]
    cells: Ints
    counts: Ints

    @property
    def rows(self) -> int:
        return int(self.counts.sum())

    def marginal(self, names: Sequence[str]) -> Ints:
        """The rows in every cell of these columns, empty ones too, with an axis for each."""
        shape, order = [self.sizes[x] for x in names], list(self.sizes)
        flat = np.ravel_multi_index([self.cells[:, order.index(x)] for x in names], shape)
        return np.bincount(flat, self.counts, np.prod(shape)).astype(np.int64).reshape(shape)


class Cells(Protocol):
    """Nothing here samples or rounds, and no row changes how another is read."""

    def histograms(self, domains: Mapping[str, Domain]) -> dict[str, Ints]:
        """The rows in each cell of each of these columns, from one pass."""

    def joint(self, domains: Mapping[str, Domain]) -> JointCounts:
        """These columns together, sorted by cell."""

    def totals(self, queries: list[Query], *, capped: bool = True) -> list[Ints]:
        """Each query's totals, from one pass. Only a study of bias leaves out the cap."""

    def rows(self, names: Sequence[str]) -> Iterator[pd.DataFrame]:
        """Every kept row, in chunks and in no stated order.

        Numbers and dates come as floats, categories as their `label_key`, and missing as NaN.
        """
