"""Reading for snapshots and exports: shaped by the config alone, each cell parsed by itself."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np
import pandas as pd

from dpreport.config import Config, column_key
from dpreport.data.cells import Format, declared_format
from dpreport.data.declared.totals import person_totals, totals, votes
from dpreport.data.engines.opening import open_engine
from dpreport.data.selection import open_table
from dpreport.data.sql.counting import combinations
from dpreport.data.sql.table import Table
from dpreport.errors import InputError
from dpreport.model import Ints
from dpreport.schema.domain import Domain
from dpreport.schema.queries import PersonQuery, PersonTotals, Query, VoteQuery
from dpreport.schema.table import JointCounts

# A column stops remembering new texts once it has this many.
REMEMBERED = 100_000


class Coder:
    """The cell of each text of one column. Most texts recur, and are parsed only once."""

    def __init__(self, form: Format, domain: Domain) -> None:
        self._form, self._domain = form, domain
        self._texts, self._cells = pd.Index([], dtype=object), np.empty(0, np.int64)

    def cells(self, column: "pd.Series[str]") -> Ints:
        codes, texts = pd.factorize(np.asarray(column, dtype=object))
        distinct = pd.Index(texts, dtype=object)
        at = self._texts.get_indexer(distinct)
        new, cells = at < 0, np.empty(len(texts), np.int64)
        cells[~new] = self._cells[at[~new]]
        if new.any():
            cells[new] = self._domain.cells(self._form.parse(pd.Series(texts[new], dtype=object)))
            if len(self._texts) < REMEMBERED:
                self._texts = pd.Index(np.append(self._texts, texts[new]), dtype=object)
                self._cells = np.append(self._cells, cells[new])
        return np.asarray(cells[codes])


def combined(
    sizes: Mapping[str, int], chunks: Iterable[tuple[Sequence[Ints], Ints]]
) -> JointCounts:
    """Adds up chunks, which each give every column's cells and the rows that hold them.

    A combination is held as the digits of as few 64-bit words as it takes, and sorts as they do.
    """
    bases, words = list(sizes.values()), _words(list(sizes.values()))
    parts = [(np.empty((len(words), 0), np.int64), np.empty(0, np.int64))]
    for cells, rows in chunks:
        packed = np.zeros((len(words), len(rows)), np.int64)
        for word, columns in zip(packed, words, strict=True):
            for at in columns:
                word *= bases[at]
                word += cells[at]
        parts.append((packed, rows))
        # Merging whenever the rest outgrow the first keeps both time and memory in bounds.
        if sum(len(rows) for _, rows in parts[1:]) > len(parts[0][1]):
            parts = [_merged(parts)]
    packed, rows = _merged(parts)
    found = np.empty((len(bases), len(rows)), np.int64)
    for word, columns in zip(packed, words, strict=True):
        for at in reversed(columns):
            np.divmod(word, bases[at], out=(word, found[at]))
    return JointCounts(sizes, found.T, rows)


def _words(bases: Sequence[int]) -> list[list[int]]:
    """The columns that share each word."""
    words: list[list[int]] = [[]]
    for at, base in enumerate(bases):
        if base * math.prod(bases[x] for x in words[-1]) >= 2**63:
            words.append([])
        words[-1].append(at)
    return words


def _merged(parts: Sequence[tuple[Ints, Ints]]) -> tuple[Ints, Ints]:
    packed, rows = (np.concatenate(x, axis=-1) for x in zip(*parts, strict=True))
    order = np.lexsort(packed[::-1])
    starts = np.flatnonzero(np.diff(packed[:, order], prepend=-1).any(axis=0))
    return packed[:, order[starts]], np.add.reduceat(rows[order], starts)


@dataclass(frozen=True)
class DeclaredTable:
    """A table as `Cells`. Only a simulation has `_inferred`, the formats that the profiler found.

    Each call keeps a person's rows by the columns that it names, and by no other.
    """

    table: Table
    _inferred: Mapping[int, Format] = field(default_factory=dict)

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

    def contributions(self) -> tuple[Ints, Ints]:
        found = self.table.contributions
        assert found, "only a table with a person has contributions"
        return found.rows, found.people

    def capped(self, cap: int) -> "DeclaredTable":
        return replace(self, table=replace(self.table, capped=True, cap=cap))

    def joint(self, domains: Mapping[str, Domain]) -> JointCounts:
        columns = self._columns(list(domains))
        coders = [(f"c{i}", Coder(self._format(i), domains[x])) for x, i in columns.items()]
        positions = list(columns.values())
        chunks = (
            ([coder.cells(chunk[x]) for x, coder in coders], chunk["n"].to_numpy(np.int64))
            for chunk in combinations(self.table.ranked_by(positions), positions)
        )
        return combined({x: domain.size for x, domain in domains.items()}, chunks)

    def totals(self, queries: list[Query]) -> list[Ints]:
        return totals(self.table, queries, self._format)

    def person_totals(self, queries: list[PersonQuery]) -> list[PersonTotals]:
        return person_totals(self.table, queries, self._format)

    def votes(self, query: VoteQuery) -> dict[str, int]:
        return votes(self.table, query)

    def rows(self, names: Sequence[str]) -> Iterator[pd.DataFrame]:
        columns = self._columns(names)
        positions = list(columns.values())
        for chunk in self.table.ranked_by(positions).stream(positions):
            yield pd.DataFrame(
                {x: self._format(i).parse(chunk[f"c{i}"]) for x, i in columns.items()}
            )

    def fingerprint(self) -> str:
        return self.table.fingerprint()

    def _counted(self, names: Sequence[str]) -> Iterator[tuple[str, np.ndarray, Ints]]:
        """Parsed values with their rows, a part of a column at a time."""
        named = {i: name for name, i in self._columns(names).items()}
        for chunk in self.table.ranked_by(list(named)).counts(list(named)):
            for i in np.unique(chunk["i"]).tolist():
                found = chunk[chunk["i"] == i]
                values = np.asarray(self._format(i).parse(found["v"]))
                yield named[i], values, found["n"].to_numpy(np.int64)

    def _columns(self, names: Sequence[str]) -> dict[str, int]:
        return {name: self.table.source.column(name, f"attributes.{name}") for name in names}

    def _format(self, column: int) -> Format:
        return self._inferred.get(column) or declared_format(self.table, column)


def read_header(config: Config, frame: pd.DataFrame | None = None) -> list[str]:
    """The columns' names, joined and derived ones too, with no pass over the rows."""
    with open_engine(config, local=frame is not None) as engine:
        tables = [engine.open(config, frame), *map(engine.linked, config.tables)]
    found: dict[str, str] = {}
    for name in chain(*(x.header for x in tables), (x.name for x in config.derived.values())):
        found.setdefault(column_key(name), name)
    return list(found.values())


@contextmanager
def read_declared(config: Config, frame: pd.DataFrame | None = None) -> Iterator[DeclaredTable]:
    if config.data.rows:
        raise InputError(
            "data.rows cannot shape a snapshot or an export: adding one person would move others "
            "into or out of the range. Remove it, or save those rows as a file of their own."
        )
    with open_table(config, frame) as table:
        yield DeclaredTable(table)
