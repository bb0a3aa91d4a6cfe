"""Answering queries of totals. What the engine leaves as text is read here, as elsewhere."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from dpreport.data.cells import Format
from dpreport.data.sql.contribution_bounding import Lookups, totals_by_level
from dpreport.data.sql.table import Table
from dpreport.data.sql.totalling import PLACE, Totalling, voting
from dpreport.model import Ints
from dpreport.schema.conditions import Condition
from dpreport.schema.queries import (
    Axis,
    ClampedValue,
    PersonQuery,
    PersonTotals,
    Query,
    Reading,
    VoteQuery,
    cuts,
    reading,
)

# The engine's work grows with the sets of keys, so sets are merged up to about this many groups.
MERGED_GROUPS = 20_000
# What a key that the config does not size is taken to hold.
_LABELS, _DAYS = 30, 3_000

FormatOf = Callable[[int], Format]


@dataclass(frozen=True)
class _Key:
    """An expression to group by.

    A number's has the `cuts` that its places refer to, and the expression that it is `uncut`.
    """

    sql: str
    size: int
    form: Format
    cuts: tuple[float, ...] | None = None
    uncut: str | None = None

    @property
    def places(self) -> list[str]:
        return [] if self.cuts is None else [f"{PLACE}{i}" for i in range(len(self.cuts) + 1)]

    def values(self, texts: Sequence[str]) -> np.ndarray:
        """The keys' parsed values. A place comes as the least value that it stands for."""
        cells = texts if self.cuts is None else [x[1:] for x in texts]
        values = np.array(self.form.parse(pd.Series(cells, dtype=object)))
        if self.cuts is not None:
            starts = (-math.inf, *self.cuts)
            for i in (i for i, x in enumerate(texts) if x.startswith(PLACE)):
                values[i] = starts[int(cells[i])]
        return values


class _Keys:
    """The keys by which the engine tells apart all that some queries do, in the rows of `sql`."""

    def __init__(
        self, table: Table, sql: Totalling, queries: Sequence[Query], format_of: FormatOf
    ) -> None:
        self.table, self.format_of, self.sql = table, format_of, sql
        self.keys: list[_Key] = []
        self.cuts: dict[Reading, set[float]] = {}
        self.labels: dict[Reading, int] = {}
        for part in (x for query in queries for x in query.keys):
            self.cuts.setdefault(reading(part), set()).update(cuts(part))
            if isinstance(part, Axis) and not part.domain.numeric:
                size = len(part.domain.generalised) or part.domain.size
                self.labels[reading(part)] = max(size, self.labels.get(reading(part), 0))

    def key(self, part: Axis | Condition | ClampedValue) -> int:
        """The place of a part's key. A clamped value's holds all but the plain numbers."""
        column, form = self._read(part)
        if isinstance(part, ClampedValue):
            key = self._number(column, form, ())
        elif form.type == "category":
            key = _Key(f"c{column}", self.labels.get(reading(part), _LABELS), form)
        elif form.type == "date":
            # Cutting off a time is safe only for ISO 8601, and where no date stands for a blank.
            plain = not (form.date_format or any(x[:4].isdigit() for x in form.missing))
            key = _Key(self.sql.day(column) if plain else f"c{column}", _DAYS, form)
        else:
            key = self._number(column, form, tuple(sorted(self.cuts[reading(part)])))
        self.keys += [key] * (key not in self.keys)
        return self.keys.index(key)

    def product(self, query: Query) -> str:
        """The product of a query's factors, as far as they are plain numbers."""
        varying = (x for x in query.factors if x != x.presence)
        return " * ".join(self.sql.steps(*self._read(x), x) for x in varying)

    def _number(self, column: int, form: Format, cuts: tuple[float, ...]) -> _Key:
        sql, uncut = (self.sql.place(column, form, x) for x in (cuts, ()))
        return _Key(sql, len(cuts) + 2, form, cuts, uncut)

    def _read(self, part: Axis | Condition | ClampedValue) -> tuple[int, Format]:
        column = self.table.source.column(part.column, "statistics")
        return column, replace(self.format_of(column), type=part.type)


def _read(part: Axis | Condition | ClampedValue, values: np.ndarray) -> Ints:
    """What a part makes of its key's values: a group or −1, a 1 or a 0, or a number of steps."""
    if isinstance(part, Axis):
        return part.groups(values)
    if isinstance(part, Condition):
        return part.holds(values).astype(np.int64)
    # The engine has already multiplied by the plain numbers.
    return np.where(values == -math.inf, 1, part.steps(values))


class _Scan(_Keys):
    """One pass over the table that answers several queries."""

    def totals(self, queries: Sequence[Query]) -> list[Ints]:
        needs = [frozenset(map(self.key, (*x.keys, *x.factors))) for x in queries]
        terms = [x for x in dict.fromkeys(map(self.product, queries)) if x]
        sets = self._sets(needs)
        homes = [min((x for x in sets if y <= x), key=self._groups) for y in needs]
        found: list[Ints] = [np.zeros(math.prod(x.shape), x.dtype) for x in queries]
        for chunk in self.sql.run([x.sql for x in self.keys], sets, terms):
            for i in np.unique(chunk["i"]).tolist():
                rows, read = chunk[chunk["i"] == i], {}
                for key in sets[i]:
                    codes, texts = pd.factorize(rows[f"k{key}"])
                    read[key] = codes, self.keys[key].values(texts.tolist())
                for query, totals, home in zip(queries, found, homes, strict=True):
                    if home == sets[i]:
                        product = self.product(query)
                        term = f"s{terms.index(product)}" if product else "n"
                        self._add(query, totals, _whole(rows[term], query), read)
        return [x.reshape(y.shape) for x, y in zip(found, queries, strict=True)]

    def _add(
        self, query: Query, totals: Ints, amounts: Ints, read: Mapping[int, tuple[Ints, np.ndarray]]
    ) -> None:
        groups = np.zeros(len(amounts), np.int64)
        for part in (*query.keys, *query.factors):
            codes, values = read[self.key(part)]
            own = _read(part, values)[codes]
            if isinstance(part, Axis):
                groups, own = groups * part.size + np.maximum(own, 0), np.sign(own + 1)
            amounts = amounts * own
        np.add.at(totals, groups, amounts)

    def _sets(self, needs: Sequence[frozenset[int]]) -> list[frozenset[int]]:
        sets: list[frozenset[int]] = []
        for own in sorted(needs, key=self._groups, reverse=True):
            best = min(sets, key=lambda x: self._groups(x | own) / self._groups(x), default=None)
            if best is not None and (own <= best or self._groups(best | own) <= MERGED_GROUPS):
                sets[sets.index(best)] = best | own
            else:
                sets.append(own)
        return list(dict.fromkeys(sets))

    def _groups(self, keys: frozenset[int]) -> int:
        return math.prod(self.keys[i].size for i in keys)


class _PersonScan(_Keys):
    """Totals by each person's norm, which the engine can work out only once it knows the groups.

    So the keys' texts are fetched and read first, and what they mean is sent back to the engine.
    """

    def totals(self, queries: Sequence[PersonQuery]) -> list[PersonTotals]:
        for part in (x for each in queries for x in _parts(each)):
            self.key(part)
        # Every place is known, so only the texts that are no plain number need to be sought.
        sought = list(dict.fromkeys(x.uncut or x.sql for x in self.keys))
        held = dict(zip(sought, self.sql.texts(sought), strict=True))
        self._texts = [sorted({*held[x.uncut or x.sql], *x.places}) for x in self.keys]
        self._values = [x.values(y) for x, y in zip(self.keys, self._texts, strict=True)]
        found: dict[int, PersonTotals] = {}
        for first, each in enumerate(queries):
            if first not in found:
                kin = [i for i, x in enumerate(queries) if replace(x, query=each.query) == each]
                found |= zip(
                    kin, self._answered(each, [queries[i].query for i in kin]), strict=True
                )
        return [found[i] for i in range(len(queries))]

    def _answered(self, like: PersonQuery, queries: Sequence[Query]) -> Iterator[PersonTotals]:
        """The answers to queries that share one norm."""
        source, by, people = self.table.source, like.by, self.table.person is not None
        distinct = [by, *(x for x in queries if x != by)]
        rows = self._rows(by, by.axes, distinct)
        terms = [(f"t{i}", x.per_person) for i, x in enumerate(distinct)]
        signed = people and any(min(x.low, x.fill or 0) < 0 for x in by.factors)
        if signed and like.power == 1:
            signed = not source.fetch(f"SELECT t0 FROM {rows} WHERE t0 < 0 LIMIT 1").empty
        # A person's sum over all groups depends only on those axes that leave some rows out.
        coarse = self._rows(by, [x for x in by.axes if (self._numbers(x) < 0).any()], [by])
        sql = totals_by_level(source, rows, coarse, terms, like.power, people=people, signed=signed)
        found = source.fetch(sql).reindex(columns=["g", "l", "n", *(f"s{x[1:]}" for x, _ in terms)])
        g, levels, n = (found[x].to_numpy(np.int64) for x in "gln")
        cells, sizes = g >= 0, np.array([*map(int, found["s0"][g < 0])], object)
        for query in queries:
            totals = _whole(found[f"s{distinct.index(query)}"][cells], query)
            summary = (-1 - g[~cells], levels[~cells], n[~cells], sizes)
            yield PersonTotals(query, g[cells], levels[cells], totals, *summary)

    def _rows(self, by: Query, axes: Sequence[Axis], queries: Sequence[Query]) -> str:
        """The rows with their person, their group `g` on these axes and each query's term."""
        lookups = Lookups(self.table.source.dialect)

        def number(part: Axis | Condition | ClampedValue) -> str:
            key = self.key(part)
            return lookups.number(self.keys[key].sql, self._texts[key], self._numbers(part))

        group, tests = "0", [f"{number(x)} = 1" for x in by.where]
        for axis in axes:
            own = number(axis)
            group, tests = f"({group} * {axis.size} + {own})", [*tests, f"{own} >= 0"]
        columns = ["who"] * (self.table.person is not None)
        columns.append(f"CASE WHEN {' AND '.join(['1 = 1', *tests])} THEN {group} ELSE -1 END AS g")
        for i, query in enumerate(queries):
            rest: list[Condition | ClampedValue] = [*query.factors]
            rest += [x for x in query.where if x not in by.where]
            factors = [number(x) for x in rest if (self._numbers(x) != 1).any()]
            columns.append(f"{' * '.join([self.product(query) or '1', *factors])} AS t{i}")
        return f"(SELECT {', '.join(columns)} FROM {self.sql.parsed}{lookups}) s"

    def _numbers(self, part: Axis | Condition | ClampedValue) -> Ints:
        """What a part makes of each text of its key."""
        return _read(part, self._values[self.key(part)])


def _parts(each: PersonQuery) -> list[Axis | Condition | ClampedValue]:
    return [x for query in (each.query, each.by) for x in (*query.keys, *query.factors)]


def _whole(sums: "pd.Series[Any]", query: Query) -> Ints:
    """Sums come as text, since they may not fit in 64 bits."""
    return np.array(sums if sums.dtype.kind == "i" else [*map(int, sums)], query.dtype)


def totals(table: Table, queries: Sequence[Query], format_of: FormatOf) -> list[Ints]:
    """Each query's totals, with an axis for each of its own."""
    plain = [x for x in queries if not x.per_person]
    personal = [PersonQuery(x, x, 1) for x in queries if x.per_person]
    rows = Totalling(table, replace(table, capped=False).bounded)
    if table.person is not None and table.config.statistics:
        columns = [x.column for y in queries for x in (*y.keys, *y.factors)]
        rows = _at_hand(table, columns, format_of)
    sums = iter(_Scan(table, rows, plain, format_of).totals(plain))
    held = iter(person_totals(table, personal, format_of))
    return [next(held).scaled(None) if x.per_person else next(sums) for x in queries]


def person_totals(
    table: Table, queries: Sequence[PersonQuery], format_of: FormatOf
) -> list[PersonTotals]:
    """Each query's totals by level."""
    if not queries:
        return []
    rows = _at_hand(table, [x.column for each in queries for x in _parts(each)], format_of)
    asked = [x for each in queries for x in (each.query, each.by)]
    return _PersonScan(table, rows, asked, format_of).totals(queries)


def votes(table: Table, query: VoteQuery) -> dict[str, int]:
    """The votes for each spelling that is not missing."""
    column = table.source.column(query.column, "statistics")
    chunks = table.source.run(voting(table, column, query.without))
    return {text: n for x in chunks for text, n in zip(x["v"], x["n"].tolist(), strict=True)}


def _at_hand(table: Table, columns: Sequence[str], format_of: FormatOf) -> Totalling:
    """The rows with these columns and those of the statistics, so that one copy serves them all."""
    named = [*columns, *(x for own in table.config.statistics.values() for _, x in own.columns)]
    used = set(map(table.source.find, named))
    return Totalling.at_hand(table, {i: format_of(i) for i in table.columns if i in used})
