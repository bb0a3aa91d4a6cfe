"""Joining `[tables]` to the main table, many to one, and reading what the public ones declare.

The joins keep the guarantee per person whatever the rows hold, with no help from any check:

- A key that repeats in a joined table matches nothing, so each row stays one row.
- A private table's key takes in the person, matched just as contribution bounding tells people
  apart. So a row's match, and whether its key repeats, depend on that person's rows alone.
- The person comes from the main table, so no join changes whose a row is.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dpreport import limits
from dpreport.config import Config, column_key
from dpreport.config.codebook.entries import Entry, ranged
from dpreport.config.tables import Fetched, PublicTable
from dpreport.config.text import toml_value
from dpreport.data.cells import Format, declared_format
from dpreport.data.engines.opening import open_engine
from dpreport.data.engines.source import Source, checked_header, names
from dpreport.data.sql.table import Table
from dpreport.errors import InputError
from dpreport.model import AttributeType
from dpreport.schema.conditions import read_types
from dpreport.schema.domain import OTHER
from dpreport.schema.labels import fill_label, format_value
from dpreport.schema.roles import is_code


@dataclass(frozen=True)
class Link:
    """SQL to join a `table` to some `rows`, by the columns `on`."""

    rows: Table
    table: Table
    on: Sequence[str]

    @classmethod
    def of(cls, rows: Source, table: Source, on: Sequence[str], config: Config) -> "Link":
        # What a public table declares has no say in what matches it.
        plain = config.underived.replace(tables={})
        return cls(Table(rows, plain), Table(table, plain), on)

    @property
    def added(self) -> list[int]:
        """The columns that the table brings."""
        keys = set(map(column_key, self.on))
        return [i for i, x in enumerate(self.table.source.header) if column_key(x) not in keys]

    def keys(self, side: Table) -> list[str]:
        """One side's keys. A missing one is null, and so matches nothing."""
        columns = (side.source.column(x, "on") for x in self.on)
        return [f"CASE WHEN NOT {side.is_missing(i)} THEN {side.key(i)} END" for i in columns]

    def grouped(self, side: Table, cells: Sequence[int] = ()) -> str:
        """A row for each of a side's whole keys k0, k1, …, with its rows `n` and least cells."""
        keys = [f"k{i}" for i in range(len(self.on))]
        keyed = ", ".join(f"{x} AS {y}" for x, y in zip(self.keys(side), keys, strict=True))
        shown = [*keys, "COUNT(*) AS n", *(f"MIN(c{i}) AS v{i}" for i in cells)]
        return (
            f"SELECT {', '.join(shown)} FROM (SELECT *, {keyed} FROM ({side.source.relation}) s) s "
            f"WHERE {' AND '.join(f'{x} IS NOT NULL' for x in keys)} GROUP BY {', '.join(keys)}"
        )

    def joined(self) -> Source:
        rows, table, added = self.rows.source, self.table.source, self.added
        single = table.store(f"{self.grouped(self.table, added)} HAVING COUNT(*) = 1")
        match = " AND ".join(f"{x} = t.k{i}" for i, x in enumerate(self.keys(self.rows)))
        cells = [f"c{i}" for i in self.rows.columns] + [f"COALESCE(t.v{i}, '')" for i in added]
        typed = (at for at, i in enumerate(added, len(rows.header)) if i in table.typed)
        return replace(
            rows,
            header=[*rows.header, *(table.header[i] for i in added)],
            relation=rows.extended(cells, f"{rows.numbered} LEFT JOIN ({single}) t ON {match}"),
            typed=rows.typed.union(typed),
        )


def joined(main: Source, linked: Sequence[Source], config: Config) -> Source:
    """The main table with each of `[tables]` joined in turn. A row with no match keeps blanks."""
    config.check_private_joins()
    rows = main
    for (name, own), table in zip(config.tables.items(), linked, strict=True):
        _check_public(config, name, table)
        if config.data.person:
            main.column(config.data.person, config.at("data", "person"))
        for column, side in ((x, y) for x in own.on for y in (table, rows)):
            side.column(column, config.at("tables", name, "on"))
        link = Link.of(rows, table, own.on, config)
        if twice := [x for i in link.added if rows.find(x := table.header[i]) is not None]:
            renamed = toml_value(own.rename | {x: f"{name}_{x}" for x in twice})
            raise InputError(
                f'{config.at("tables", name)}: "{twice[0]}" is a column of {table.name} and of a '
                "table before it. If they must match, add it to `on`. If not, set "
                f"rename = {renamed}."
            )
        checked_header([*rows.header, *(table.header[i] for i in link.added)], "The joined table")
        rows = link.joined()
    return rows


def _check_public(config: Config, name: str, table: Source) -> None:
    own, person = config.tables[name], config.data.person
    if own.public and person and table.find(person) is not None:
        raise InputError(
            f'{config.at("tables", name, "public")}: {table.name} has the column "{person}", so it '
            "is about people, and a release would show its labels. Remove `public`, and put "
            f'"{person}" in `on`.'
        )


def public_tables(config: Config, fetched: Fetched) -> list[PublicTable]:
    """Each public table's declarations and rows, read with no look at a private one."""
    public = {x: y for x, y in config.tables.items() if y.public}
    if (key := repr((config.data.url, config.data.person, public))) not in fetched.tables:
        fetched.tables[key] = list(_fetch(config, list(public)))
    plain, found = config.underived.replace(tables={}), []
    for own, (source, cells) in zip(public.values(), fetched.tables[key], strict=True):
        table, keys = Table(source, plain), tuple(map(column_key, own.on))
        entries, values = {}, {}
        for i, name in enumerate(source.header):
            texts, is_key = cells[f"c{i}"], column_key(name) in keys
            form = _format(table, i, texts.unique().tolist(), is_key=is_key)
            entries[column_key(name)] = _entry(table, name, form, texts, is_key=is_key)
            if column_key(name) not in config.derived:
                values[column_key(name)] = np.asarray(form.parse(texts))
        found.append(PublicTable(keys, entries, values))
    return found


def _fetch(config: Config, public: Sequence[str]) -> Iterator[tuple[Source, pd.DataFrame]]:
    """Each public table's cells, with those of the later ones that its own columns lead to."""
    with open_engine(config, local=any(config.tables[x].path for x in public)) as engine:
        sources = {x: engine.linked(x) for x in public}
        for name, source in sources.items():
            _check_public(config, name, source)
            for column in config.tables[name].on:
                source.column(column, config.at("tables", name, "on"))
        for at, (name, source) in enumerate(sources.items()):
            keys = set(map(column_key, config.tables[name].on))
            for later in public[at + 1 :]:
                on, own = config.tables[later].on, set(map(column_key, source.header)) - keys
                if own.issuperset(map(column_key, on)):
                    source = Link.of(source, sources[later], on, config).joined()
            columns, most = range(len(source.header)), limits.DISTINCT_VALUES
            cells = source.fetch(
                f"SELECT {names(columns)} FROM ({source.relation}) s LIMIT {most + 1}"
            )
            if not 0 < len(cells) <= most:
                raise InputError(
                    f"{config.at('tables', name)}: a public table needs from 1 to {most:,} rows, "
                    f"and {source.name} has {'more' if len(cells) else 'none'}."
                )
            yield source, cells


def _format(table: Table, column: int, texts: Sequence[str], *, is_key: bool) -> Format:
    """A public column's format. Its cells may settle its type, since they are about no one."""
    name, given = table.source.header[column], declared_format(table, column)
    if kind := table.config.operand_type(name) or next(iter(read_types(table.config, name)), None):
        return replace(given, type=kind)
    written = [x for x in given.trim(texts) if x]
    coded = is_key or is_code(name) or any(x[0] == "0" and x[1:2].isdigit() for x in written)
    tried: tuple[AttributeType, ...] = ("date",) if coded else ("real", "date")
    for form in (replace(given, type=x) for x in tried if written):
        if not np.isnan(numbers := form.numbers(written)).any():
            whole = form.type == "real" and not (numbers % 1).any()
            return replace(form, type="integer") if whole else form
    return given


def _entry(
    table: Table, name: str, form: Format, cells: "pd.Series[str]", *, is_key: bool
) -> Entry:
    """What a public column declares. The main table may hold keys that the public one lacks."""
    texts = sorted(cells.unique().tolist(), key=_numbers_first)
    settings = table.config.attribute(name)
    if form.type == "category":
        texts = form.trim([*texts, fill_label(settings) or ""])
        first: dict[str | None, str] = {}
        for key, text in zip(form.keys(texts), texts, strict=True):
            first.setdefault(key, text)
        labels = [x for key, x in first.items() if key]
        entry = {"type": "category", "categories": labels, "other": OTHER if is_key else None}
        return entry if labels else {}
    numbers = form.numbers(texts)
    if is_key or settings.fill is not None or np.isnan(numbers).all():
        return {"type": form.type}
    low, high = float(np.nanmin(numbers)), float(np.nanmax(numbers))
    if form.type == "date" and low < high:
        return {"type": "date", "bounds": [format_value(x, "date") for x in (low, high)]}
    return ranged(form.type, low, high)


def _numbers_first(text: str) -> tuple[float, str]:
    """An order of labels in which 9 comes before 10, and that is the same on every engine."""
    return (float(text) if text.isascii() and text.isdigit() else np.inf), text
