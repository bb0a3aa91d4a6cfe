"""Rows from a fitted model. It holds noisy figures only."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dpreport.attributes.cells import JointCounts
from dpreport.mechanisms.synthetic.columns import Column
from dpreport.mechanisms.synthetic.network import Network
from dpreport.model import Ints

CHUNK = 100_000
# A code that reads back the same as a number: not 007, and not too long for a spreadsheet.
_WHOLE = re.compile("0|-?[1-9][0-9]{0,14}")


@dataclass(frozen=True)
class Generator:
    """`groups` lead from each column's leaves to the network's cells. `rows` is a noisy count.

    `measured` lists the marginals of several columns that were measured.
    """

    columns: Mapping[str, Column]
    groups: Mapping[str, Ints]
    network: Network
    rows: int
    measured: list[tuple[str, ...]]
    rng: np.random.Generator

    def table(self, rows: int) -> pd.DataFrame | Iterator[pd.DataFrame]:
        """Whole if it is short, and otherwise in chunks that are made as they are asked for."""
        return next(self.frames(rows)) if rows <= CHUNK else self.frames(rows)

    def frames(self, rows: int) -> Iterator[pd.DataFrame]:
        """Numbers as numbers, dates as dates, and the extra cell as a blank."""
        for start in range(0, rows, CHUNK):
            values = self.values(min(CHUNK, rows - start))
            yield pd.DataFrame({x: _typed(self.columns[x], values[x]) for x in values})

    def counts(self, rows: int) -> JointCounts:
        """Rows as `frames` makes them, in the declared cells."""
        domains = {name: x.domain for name, x in self.columns.items()}
        cells = [
            domains[name].cells(values) if domains[name].numeric else values
            for name, values in self.values(rows).items()
        ]
        sizes = {name: x.size for name, x in domains.items()}
        return JointCounts(sizes, np.array(cells, np.int64).T, np.ones(rows, np.int64))

    def values(self, rows: int) -> dict[str, np.ndarray]:
        """Numbers, or the cells of categories."""
        drawn = zip(self.columns.items(), self.network.sample(rows, self.rng), strict=True)
        return {name: x.values(self.groups[name], cells, self.rng) for (name, x), cells in drawn}


def _typed(column: Column, values: np.ndarray) -> "pd.Series":
    domain = column.domain
    if domain.type == "date":
        return pd.Series(values.astype("datetime64[D]").astype("datetime64[s]"))
    if domain.numeric:
        return pd.Series(values, dtype="Int64" if domain.whole else np.float64)
    codes = np.where(values < domain.regular, values, -1)
    keys = [x.casefold() for x in domain.categories]
    if set(keys) <= {"true", "false"}:
        truths = np.array([x == "true" for x in keys])
        return pd.Series(pd.arrays.BooleanArray(truths[codes], codes < 0))
    if all(map(_WHOLE.fullmatch, keys)):
        return pd.Series(pd.arrays.IntegerArray(np.array([*map(int, keys)])[codes], codes < 0))
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index(domain.categories, dtype="str")))
