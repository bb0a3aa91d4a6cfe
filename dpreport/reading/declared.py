"""Reading for snapshots and exports: shaped by the config alone, each cell parsed by itself."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from dpreport.attributes.cells import JointCounts
from dpreport.attributes.domain import Domain
from dpreport.attributes.totals import Query
from dpreport.config import Config
from dpreport.errors import InputError
from dpreport.model import Ints
from dpreport.notes import Note
from dpreport.reading.cells import Format, declared_format
from dpreport.reading.combining import Coder, combined
from dpreport.reading.people import cap_loss
from dpreport.reading.preflight import preflight
from dpreport.reading.selection import checked_table
from dpreport.reading.totals import totals
from dpreport.sources import open_source
from dpreport.sources.sampling import combinations
from dpreport.sources.table import Table


@dataclass(frozen=True)
class DeclaredTable:
    """A table as `Cells`. Only a simulation has `_inferred`, the formats that a survey found.

    Each call keeps a person's rows by the columns that it names, and by no other.
    """

    _table: Table
    _inferred: Mapping[int, Format] = field(default_factory=dict)

    def preflight(self, names: Sequence[str], *, allow_undeclared: bool = False) -> list[Note]:
        """Run the checks before a spend on these columns. Returns what the steward should know."""
        preflight(self._table, names, allow_undeclared=allow_undeclared)
        return list(cap_loss(self._table))

    def histograms(self, domains: Mapping[str, Domain]) -> dict[str, Ints]:
        found = {name: np.zeros(domain.size, np.int64) for name, domain in domains.items()}
        for name, values, rows in self._counted(list(domains)):
            found[name] += domains[name].tally(values, rows)
        return found

    def labels(self, names: Sequence[str]) -> dict[str, Counter[str | None]]:
        """The rows that hold each `label_key`, where categories are not declared."""
        found: dict[str, Counter[str | None]] = {name: Counter() for name in names}
        for name, keys, rows in self._counted(names):
            for key, number in zip(keys, rows.tolist(), strict=True):
                found[name][None if pd.isna(key) else key] += number
        return found

    def joint(self, domains: Mapping[str, Domain]) -> JointCounts:
        columns = self._columns(list(domains))
        coders = [(f"c{i}", Coder(self._format(i), domains[x])) for x, i in columns.items()]
        positions = list(columns.values())
        chunks = (
            ([coder.cells(chunk[x]) for x, coder in coders], chunk["n"].to_numpy(np.int64))
            for chunk in combinations(self._table.ranked_by(positions), positions)
        )
        return combined({x: domain.size for x, domain in domains.items()}, chunks)

    def totals(self, queries: list[Query], *, capped: bool = True) -> list[Ints]:
        return totals(self._table, queries, self._format, capped=capped)

    def rows(self, names: Sequence[str]) -> Iterator[pd.DataFrame]:
        columns = self._columns(names)
        positions = list(columns.values())
        for chunk in self._table.ranked_by(positions).stream(positions):
            yield self._parsed(chunk, columns)

    def fingerprint(self) -> str:
        return self._table.fingerprint()

    def _counted(self, names: Sequence[str]) -> Iterator[tuple[str, np.ndarray, Ints]]:
        """Parsed values with their rows, a part of a column at a time."""
        named = {i: name for name, i in self._columns(names).items()}
        for chunk in self._table.ranked_by(list(named)).counts(list(named)):
            for i in np.unique(chunk["i"]).tolist():
                found = chunk[chunk["i"] == i]
                values = np.asarray(self._format(i).parse(found["v"]))
                yield named[i], values, found["n"].to_numpy(np.int64)

    def _parsed(self, chunk: pd.DataFrame, columns: Mapping[str, int]) -> pd.DataFrame:
        return pd.DataFrame({x: self._format(i).parse(chunk[f"c{i}"]) for x, i in columns.items()})

    def _columns(self, names: Sequence[str]) -> dict[str, int]:
        return {name: self._table.source.column(name, f"attributes.{name}") for name in names}

    def _format(self, column: int) -> Format:
        return self._inferred.get(column) or declared_format(self._table, column)


def read_header(config: Config, frame: pd.DataFrame | None = None) -> list[str]:
    with open_source(config.data, frame) as source:
        return list(source.header)


@contextmanager
def read_declared(config: Config, frame: pd.DataFrame | None = None) -> Iterator[DeclaredTable]:
    if config.data.rows:
        raise InputError(
            "data.rows cannot shape a snapshot or an export: adding one person would move others "
            "into or out of the range. Remove it, or save those rows as a file of their own."
        )
    with open_source(config.data, frame) as source:
        yield DeclaredTable(checked_table(source, config))
