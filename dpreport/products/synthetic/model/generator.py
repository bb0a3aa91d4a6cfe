"""Rows from a fitted model. Nothing here sees the data."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dpreport.errors import InputError
from dpreport.model import Bools, Ints
from dpreport.products.synthetic.model.columns import Column, Numbers
from dpreport.products.synthetic.model.derived import Derived
from dpreport.products.synthetic.model.gaps import Gap
from dpreport.products.synthetic.model.grid import Grid
from dpreport.products.synthetic.model.network import Network, Scope
from dpreport.products.synthetic.model.orders import Order, enforce
from dpreport.products.synthetic.model.rules import Rule
from dpreport.products.synthetic.model.tables import Values, in_cells, taken
from dpreport.products.synthetic.model.zeros import leaning
from dpreport.schema.domain import Domain
from dpreport.schema.table import JointCounts

CHUNK, SAMPLE = 100_000, 20_000
# The tries at values in order within a row's cells, and the spare rows for those that break a rule.
REDRAWS, SPARE = 6, 2_000
# A code that reads back the same as a number: not 007, and not too long for a spreadsheet.
_WHOLE = re.compile("0|-?[1-9][0-9]{0,14}")


@dataclass(frozen=True)
class Generator:
    """A fitted model, which makes rows.

    `columns` are the model's, in which each of the `gaps` stands in for its column. `groups` lead
    from their leaves to the network's cells. `rows` is a noisy count. `measured` lists the
    marginals of several columns that were measured, and `zeros` the cells of pairs that those
    showed to be empty. `balance` is as for `Network.sample`.
    """

    domains: Mapping[str, Domain]
    grids: Mapping[str, Grid]
    columns: Mapping[str, Column]
    groups: Mapping[str, Ints]
    network: Network
    rows: int
    measured: list[tuple[str, ...]]
    zeros: Mapping[Scope, Bools]
    gaps: Sequence[Gap]
    derived: Sequence[Derived]
    rules: Sequence[Rule]
    orders: Sequence[Order]
    balance: bool
    rng: np.random.Generator

    def frames(self, rows: int) -> Iterator[pd.DataFrame]:
        """Rows in chunks that are made on demand."""
        return (self.frame(self.values(x)) for x in chunked(rows))

    def frame(self, values: Values) -> pd.DataFrame:
        """Rows with numbers and dates in their types, and the extra cell as a blank."""
        return pd.DataFrame({name: _typed(x, values[name]) for name, x in self.domains.items()})

    def counts(self, rows: int) -> JointCounts:
        """New rows, in the declared cells."""
        return in_cells(self.values(rows), self.domains)

    def values(self, rows: int) -> Values:
        """New rows, of which none breaks a rule."""
        values = self._drawn(rows)
        if (broken := self.broken(values)).any():
            spare = self._drawn(max(2 * broken.sum(), SPARE))
            if not len(sound := np.flatnonzero(~self.broken(spare))):
                raise InputError(
                    "No row could be made that keeps every rule in `never` and `always`. Check "
                    "them against each other, and against the bounds."
                )
            for name, x in taken(spare, np.resize(sound, broken.sum())).items():
                values[name][broken] = x
        return values

    def broken(self, values: Values) -> Bools:
        """The rows that break a rule."""
        found = [x.broken_by(values) for x in self.orders]
        found += [x.met_by(values, self.domains) for x in self.rules]
        return np.asarray(np.any([np.zeros(len(next(iter(values.values())))), *found], axis=0))

    def unlikely(self, values: Values) -> Ints:
        """How many structural zeros each row falls in."""
        cells, gaps = {}, {x.column for x in self.gaps}
        for at, (name, column) in enumerate(self.columns.items()):
            if name not in gaps:
                domain, groups = column.reading(self.groups[name])
                cells[at] = groups[domain.cells(values[name]) if domain.numeric else values[name]]
        found = [x[cells[a], cells[b]] for (a, b), x in self.zeros.items() if {a, b} <= {*cells}]
        return np.asarray(sum(found, 0 * next(iter(cells.values()))))

    def finished(self, values: Values) -> Values:
        """The rows with their values put in order, and derived columns worked out."""
        enforce(self.orders, values, self.grids)
        for x in self.derived:
            found, grid = x.work_out(values), self.grids.get(x.column)
            values[x.column] = grid.nearest(grid.domain.clamp(found)) if grid else found
        return values

    def calibrated(self) -> "Generator":
        """The generator with each gap checked against its column, on a sample of rows."""
        if not self.gaps:
            return self
        made, gaps = replace(self, gaps=[])._within(self.network.sample(SAMPLE, self.rng)), []
        for gap in self.gaps:
            gaps.append(gap.calibrated(made, self.rng))
            made[gap.column] = gaps[-1].added(made, self.rng)
        return replace(self, gaps=gaps)

    def _drawn(self, rows: int) -> Values:
        cells = self.network.sample(rows, self.rng, balance=self.balance)
        values = self._within(cells)
        for _ in range(REDRAWS * bool(self.orders)):
            broken = np.any([x.broken_by(values) for x in self.orders], axis=0)
            for name, x in self._within(cells[:, broken]).items():
                values[name][broken] = x
        for derived in self.derived:
            derived.match(values)
        return self.finished(values)

    def _within(self, cells: Ints) -> Values:
        """Values within the network's cells.

        A bin may straddle the point at which another column's value becomes possible, as ages 10
        to 19 do for marriage. Rows with that value then take the end of the bin that allows it.
        """
        drawn = zip(self.columns.items(), cells, strict=True)
        values = {name: x.values(self.groups[name], own, self.rng) for (name, x), own in drawn}
        for at, (name, x) in enumerate(self.columns.items()):
            if isinstance(x, Numbers):
                lean = leaning(self.zeros, at, self.groups[name][x.regular - 1] + 1, cells)
                x.arrange(values[name], cells[at], lean)
        for gap in self.gaps:
            values[gap.column] = gap.added(values, self.rng)
        return values


def chunked(rows: int) -> list[int]:
    """The rows in each chunk of a table."""
    return [min(CHUNK, rows - start) for start in range(0, rows, CHUNK)]


def _typed(domain: Domain, values: np.ndarray) -> "pd.Series":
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
