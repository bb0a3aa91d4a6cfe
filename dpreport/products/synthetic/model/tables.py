"""The real table, as a fit reads it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd

from dpreport.model import Ints
from dpreport.schema.domain import Domain
from dpreport.schema.table import Cells, JointCounts

# Rows by column. Made-up ones hold numbers as themselves, and labels as their cells.
Values: TypeAlias = dict[str, np.ndarray]


@dataclass(frozen=True)
class Held:
    """A table in memory: combinations of values, in order, each held by `counts` rows.

    A column is its distinct values, and which of those each combination has.
    """

    columns: Mapping[str, tuple[Ints, np.ndarray]]
    counts: Ints

    @classmethod
    def of(cls, values: pd.DataFrame, counts: Ints) -> "Held":
        found = {x: pd.factorize(values[x], use_na_sentinel=False) for x in values}
        return cls({str(x): (codes, np.asarray(y)) for x, (codes, y) in found.items()}, counts)

    def histograms(self, domains: Mapping[str, Domain]) -> dict[str, Ints]:
        found = {}
        for name, domain in domains.items():
            codes, values = self.columns[name]
            found[name] = domain.tally(values, np.bincount(codes, self.counts, len(values)))
        return found

    def joint(self, domains: Mapping[str, Domain]) -> JointCounts:
        cells = [
            x.cells(self.columns[name][1])[self.columns[name][0]] for name, x in domains.items()
        ]
        sizes = {name: x.size for name, x in domains.items()}
        return JointCounts(sizes, np.array(cells).T, self.counts)


Countable: TypeAlias = Cells | Held


def chunks(table: Countable, names: Sequence[str]) -> Iterator[tuple[Values, Ints]]:
    """Parsed values of these columns, and the rows that each line of them stands for."""
    if isinstance(table, Held):
        yield {x: table.columns[x][1][table.columns[x][0]] for x in names}, table.counts
        return
    for frame in table.rows(names):
        yield {x: np.asarray(frame[x]) for x in names}, np.ones(len(frame), np.int64)


def in_cells(values: Values, domains: Mapping[str, Domain]) -> JointCounts:
    """Made-up rows in the cells of their columns."""
    cells = np.array([x.cells(values[y]) if x.numeric else values[y] for y, x in domains.items()])
    sizes = {name: x.size for name, x in domains.items()}
    return JointCounts(sizes, cells.T, np.ones(cells.shape[1], np.int64))


def taken(values: Values, rows: np.ndarray) -> Values:
    return {name: x[rows] for name, x in values.items()}
