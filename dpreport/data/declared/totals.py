"""Answering `Query`s from one scan. What the engine leaves as text is read here, as elsewhere."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from dpreport.data.cells import Format
from dpreport.data.sql.table import Table
from dpreport.data.sql.totalling import PLACE, Totalling
from dpreport.model import Ints
from dpreport.schema.queries import Axis, Query, Reading, cuts, reading

# The engine's work grows with the sets of keys, so sets are merged up to about this many groups.
MERGED_GROUPS = 20_000
# What a key that the config does not size is taken to hold.
_LABELS, _DAYS = 30, 3_000


@dataclass(frozen=True)
class _Key:
    """An expression to group by. A number's has the `cuts` that its places refer to."""

    sql: str
    size: int
    form: Format
    cuts: tuple[float, ...] | None = None

    def values(self, texts: Sequence[str]) -> np.ndarray:
        """The keys' parsed values. A place comes as the least value that it stands for."""
        cells = texts if self.cuts is None else [x[1:] for x in texts]
        values = np.array(self.form.parse(pd.Series(cells, dtype=object)))
        if self.cuts is not None:
            starts = (-math.inf, *self.cuts)
            for i in (i for i, x in enumerate(texts) if x.startswith(PLACE)):
                values[i] = starts[int(cells[i])]
        return values


@dataclass
class _Answer:
    """One query's totals so far. `keys` and `rests` index the keys, for its own and its factors."""

    query: Query
    keys: list[int]
    rests: list[int]
    term: str
    person: int | None
    totals: Ints = field(init=False)
    # The last person of the last chunk, and the groups that have counted them.
    _last: tuple[object, Ints] = (None, np.empty(0, np.int64))

    def __post_init__(self) -> None:
        self.totals = np.zeros(math.prod(self.query.shape), self.query.dtype)

    @property
    def needs(self) -> frozenset[int]:
        return frozenset([*self.keys, *self.rests, *([] if self.person is None else [self.person])])

    def add(self, rows: pd.DataFrame, read: Mapping[int, tuple[Ints, np.ndarray]]) -> None:
        groups, inside = np.zeros(len(rows), np.int64), np.ones(len(rows), np.bool_)
        for part, key in zip(self.query.keys, self.keys, strict=True):
            codes, values = read[key]
            if isinstance(part, Axis):
                own = part.groups(values)[codes]
                groups, inside = groups * part.size + own, inside & (own >= 0)
            else:
                inside &= part.holds(values)[codes]
        if self.person is not None:
            self._add_people(rows[f"k{self.person}"].to_numpy()[inside], groups[inside])
            return
        sums = [*map(int, rows[self.term])] if self.query.factors else rows[self.term]
        amounts: Ints = np.array(sums, self.query.dtype)
        for clamped, key in zip(self.query.factors, self.rests, strict=True):
            codes, values = read[key]
            # The engine has already multiplied by the plain numbers.
            amounts = amounts * np.where(values == -math.inf, 1, clamped.steps(values))[codes]
        np.add.at(self.totals, groups[inside], amounts[inside])

    def _add_people(self, people: np.ndarray, groups: Ints) -> None:
        """Count people, who come in order. Only here is it known which spellings are one group."""
        if not len(people):
            return
        before, counted = self._last
        counted = counted if people[0] == before else counted[:0]
        size, codes = len(self.totals), pd.factorize(people)[0]
        pairs = np.union1d(codes * size + groups, counted)
        np.add.at(self.totals, np.setdiff1d(pairs, counted, assume_unique=True) % size, 1)
        self._last = people[-1], pairs[pairs // size == codes[-1]] % size


class _Scan:
    """One pass over the table, with the keys and terms that several queries need."""

    def __init__(
        self, table: Table, queries: Sequence[Query], format_of: Callable[[int], Format]
    ) -> None:
        self.table, self.format_of, self.sql = table, format_of, Totalling(table)
        self.keys: list[_Key] = []
        self.terms: list[str] = []
        self.cuts: dict[Reading, set[float]] = {}
        self.labels: dict[Reading, int] = {}
        for part in (x for query in queries for x in query.keys):
            self.cuts.setdefault(reading(part), set()).update(cuts(part))
            if isinstance(part, Axis) and not part.domain.numeric:
                size = len(part.domain.generalised) or part.domain.size
                self.labels[reading(part)] = max(size, self.labels.get(reading(part), 0))
        self.groupers = {x: self._index(self._grouper(x)) for x in self.cuts}
        self.answers = [self._answer(x) for x in queries]

    def run(self) -> list[Ints]:
        sets = self._sets()
        homes = [min((x for x in sets if y.needs <= x), key=self._groups) for y in self.answers]
        person = next((x.person for x in self.answers if x.person is not None), None)
        for chunk in self.sql.run([x.sql for x in self.keys], sets, self.terms, person):
            for i in np.unique(chunk["i"]).tolist():
                found, read = chunk[chunk["i"] == i], {}
                for key in sets[i] - {person}:
                    codes, texts = pd.factorize(found[f"k{key}"])
                    read[key] = codes, self.keys[key].values(texts.tolist())
                for answer in (x for x, y in zip(self.answers, homes, strict=True) if y == sets[i]):
                    answer.add(found, read)
        return [x.totals.reshape(x.query.shape) for x in self.answers]

    def _answer(self, query: Query) -> _Answer:
        term, person = "n", None
        numbers = [(self._column(reading(x)), self._format(reading(x)), x) for x in query.factors]
        if product := " * ".join(self.sql.steps(*x) for x in numbers):
            self.terms += [product] * (product not in self.terms)
            term = f"s{self.terms.index(product)}"
        if query.people and self.table.person is not None:
            form = self.format_of(self.table.person)
            person = self._index(_Key(self.table.person_key, MERGED_GROUPS + 1, form))
        rests = [self._index(_Key(self.sql.place(i, x, ()), 2, x, ())) for i, x, _ in numbers]
        return _Answer(query, [self.groupers[reading(x)] for x in query.keys], rests, term, person)

    def _grouper(self, read: Reading) -> _Key:
        column, form = self._column(read), self._format(read)
        if form.type == "category":
            return _Key(f"c{column}", self.labels.get(read, _LABELS), form)
        if form.type == "date":
            # Cutting off a time is safe only for ISO 8601, and where no date stands for a blank.
            plain = not (form.date_format or any(x[:4].isdigit() for x in form.missing))
            return _Key(self.sql.day(column) if plain else f"c{column}", _DAYS, form)
        edges = tuple(sorted(self.cuts[read]))
        return _Key(self.sql.place(column, form, edges), len(edges) + 2, form, edges)

    def _sets(self) -> list[frozenset[int]]:
        sets: list[frozenset[int]] = []
        for needs in sorted((x.needs for x in self.answers), key=self._groups, reverse=True):
            best = min(sets, key=lambda x: self._groups(x | needs) / self._groups(x), default=None)
            if best is not None and (needs <= best or self._groups(best | needs) <= MERGED_GROUPS):
                sets[sets.index(best)] = best | needs
            else:
                sets.append(needs)
        return list(dict.fromkeys(sets))

    def _groups(self, keys: frozenset[int]) -> int:
        return math.prod(self.keys[i].size for i in keys)

    def _index(self, key: _Key) -> int:
        if key not in self.keys:
            self.keys.append(key)
        return self.keys.index(key)

    def _column(self, read: Reading) -> int:
        return self.table.source.column(read[0], "statistics")

    def _format(self, read: Reading) -> Format:
        return replace(self.format_of(self._column(read)), type=read[1])


def totals(
    table: Table, queries: Sequence[Query], format_of: Callable[[int], Format], *, capped: bool
) -> list[Ints]:
    """Each query's totals, with an axis for each of its own."""
    parts = (x for query in queries for x in (*query.keys, *query.factors))
    table = table.ranked_by([table.source.column(x.column, "statistics") for x in parts])
    return _Scan(replace(table, capped=capped, cap=table.maximum or 1), queries, format_of).run()
