"""Reading for snapshots and exports: shaped by the config alone, each cell parsed by itself."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dpreport.attributes.domain import Domain, declared_domain
from dpreport.attributes.hierarchy import load_hierarchy
from dpreport.attributes.labels import label_key
from dpreport.config import Config
from dpreport.errors import InputError
from dpreport.reading.cells import Format
from dpreport.sources import open_source
from dpreport.sources.table import Table, checked_table

HELD_VALUES = 200_000


def declared_format(table: Table, column: int) -> Format:
    """What the config says of a column, with a point and ISO 8601 where it says nothing."""
    data, settings = table.config.data, table.config.attribute(table.source.header[column])
    typed = column in table.source.typed
    return Format(
        settings.declared_type or ("real" if settings.declared_bounds else "category"),
        missing=frozenset(x.strip() for x in data.missing),
        decimal="." if typed else data.decimal or ".",
        date_format=settings.date_format or data.date_format,
        match_case=settings.match_case,
    )


@dataclass(frozen=True)
class DeclaredTable:
    """Numbers and dates come as floats, categories as their `label_key`, and missing as NaN."""

    _table: Table

    def counts(self, names: Sequence[str]) -> "dict[str, pd.Series[int]]":
        """Exact rows per value, sorted by value.

        So that memory stays bounded, a category that the config does not list counts as missing,
        and a long run of numbers is merged into one value for each declared bin. Neither changes
        the cell that a row falls in.
        """
        columns = self._columns(names)
        formats = {i: declared_format(self._table, i) for i in columns.values()}
        domains = {i: self._domain(name, formats[i]) for name, i in columns.items()}
        parts = {i: [_summed(pd.Series([], dtype="str"), [], formats[i], None)] for i in formats}
        for chunk in self._table.counts(list(formats)):
            for i in np.unique(chunk["i"]).tolist():
                found = chunk[chunk["i"] == i]
                parts[i].append(_summed(found["v"], found["n"].tolist(), formats[i], domains[i]))
                if (domain := domains[i]) and sum(map(len, parts[i])) > HELD_VALUES:
                    parts[i] = [_by_bin(_merged(parts[i]), domain)]
        return {name: _merged(parts[i]) for name, i in columns.items()}

    def rows(self, names: Sequence[str]) -> Iterator[pd.DataFrame]:
        """Every kept row, in chunks and in no stated order."""
        columns = self._columns(names)
        formats = {i: declared_format(self._table, i) for i in columns.values()}
        for chunk in self._table.stream(list(formats)):
            yield pd.DataFrame({x: formats[i].parse(chunk[f"c{i}"]) for x, i in columns.items()})

    def _columns(self, names: Sequence[str]) -> dict[str, int]:
        return {name: self._table.source.column(name, f"attributes.{name}") for name in names}

    def _domain(self, name: str, form: Format) -> Domain | None:
        settings = self._table.config.attribute(name)
        path = settings.hierarchy if settings.level else None
        hierarchy = load_hierarchy(path, match_case=settings.match_case) if path else None
        return declared_domain(name, settings, form.type, hierarchy)


def _summed(
    texts: "pd.Series[str]", rows: list[int], form: Format, domain: Domain | None
) -> "pd.Series[int]":
    values = pd.Index(np.asarray(form.parse(texts)))
    if domain and not domain.numeric:
        listed = [label_key(x, match_case=domain.match_case) for x in domain.categories]
        values = values.where(values.isin(list(domain.generalised) or listed))
    index = values.astype("str" if form.type == "category" else np.float64)
    return _merged([pd.Series(rows, index, dtype=np.int64)])


def _merged(parts: "list[pd.Series[int]]") -> "pd.Series[int]":
    return pd.concat(parts).groupby(level=0, dropna=False).sum()


def _by_bin(counts: "pd.Series[int]", domain: Domain) -> "pd.Series[int]":
    """The least value in each bin stands for the rest."""
    if not domain.numeric:
        return counts
    values = counts.index.to_numpy(np.float64)
    cells = np.where(np.isnan(values), -1, domain.cells(values))
    least = pd.Series(values).groupby(cells).transform("min")
    return _merged([counts.set_axis(pd.Index(least))])


@contextmanager
def read_declared(config: Config, frame: pd.DataFrame | None = None) -> Iterator[DeclaredTable]:
    if config.data.rows:
        raise InputError(
            "data.rows cannot shape a snapshot or an export: adding one person would move others "
            "into or out of the range. Remove it, or save those rows as a file of their own."
        )
    # With an encoding, a file is decoded in the same way whatever its size.
    data = config.data.model_copy(update={"encoding": config.data.encoding or "utf-8"})
    with open_source(data, frame) as source:
        yield DeclaredTable(checked_table(source, config))
