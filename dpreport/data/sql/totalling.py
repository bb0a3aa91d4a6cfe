"""SQL for many grouped totals from one scan. The engine reads only numbers that are plain."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Self

import pandas as pd

from dpreport.data.cells import Format
from dpreport.data.sql.table import GROUPED_AT_ONCE, Table
from dpreport.schema.queries import ClampedValue

# A key starts with one of these: the cell's own text follows, or a plain number's place.
TEXT, PLACE = "t", "p"
_TIMESTAMP = "[0-9]{4}-[0-9]{2}-[0-9]{2}[ T][0-9]{2}:[0-9]{2}(:[0-9]{2}([.][0-9]+)?)?(Z|[+]00)?"


class Totalling:
    """A builder of expressions over some `rows` of a table, which then groups by them.

    The rows already hold the parsed numbers whose names are `stored`.
    """

    def __init__(self, table: Table, rows: str, stored: Collection[str] = ()) -> None:
        self._table, self._rows, self._dialect = table, rows, table.source.dialect
        self._numbers: dict[str, str] = {}
        self._stored = stored

    @classmethod
    def at_hand(cls, table: Table, forms: Mapping[int, Format]) -> Self:
        """A builder over these columns of every person's rows, where `who` tells people apart.

        An engine that can keeps them, since a pilot reads them several times. It then keeps their
        numbers parsed and its people numbered, so `who` is for grouping and for nothing else.
        """
        source, rows, cells = table.source, table.complete, [f"s.c{i}" for i in forms]
        if (kept := table.kept) and kept.columns.issuperset(forms):
            if _ids_are_integers(table):
                return cls(table, kept.rows, kept.numbers)
            rows = kept.rows
        if kept:
            number = "CAST(DENSE_RANK() OVER (ORDER BY who) AS INTEGER)"
            people = f"(SELECT c{table.person} AS id, {number} AS who FROM {table.people}) p"
            rows = f"{table.with_blanks(rows)} JOIN {people} ON c{table.person} = id"
            cells.append("p.who")
        elif table.person is not None:
            rows, cells = table.named, [*cells, f"{table.person_key} AS who"]
        narrow = cls(table, f"(SELECT {', '.join(cells) or '1 AS t'} FROM {rows}) s")
        if not source.can_store:
            return narrow
        for column, form in forms.items():
            if form.type in ("integer", "real"):
                narrow._parsed(column, form)
        return cls(table, f"({source.store(f'SELECT * FROM {narrow.parsed}')}) s", narrow._numbers)

    def place(self, column: int, form: Format, cuts: Sequence[float]) -> str:
        """A key: how many of the rising `cuts` a plain number has reached, or any other text."""
        name = self._parsed(column, form)

        def search(first: int, last: int) -> str:
            if first == last:
                return f"'{PLACE}{first}'"
            middle = (first + last) // 2
            below, above = search(first, middle), search(middle + 1, last)
            cut = self._dialect.number(cuts[middle])
            return f"CASE WHEN {name} < {cut} THEN {below} ELSE {above} END"

        text = f"'{TEXT}' || c{column}"
        return f"CASE WHEN {name} IS NULL THEN {text} ELSE {search(0, len(cuts))} END"

    def day(self, column: int) -> str:
        """A key: the date of a timestamp in ISO 8601, or any other text."""
        cell = f"c{column}"
        timed = f"LENGTH({cell}) > 10 AND {self._dialect.fullmatch(cell, _TIMESTAMP)}"
        return f"CASE WHEN {timed} THEN SUBSTR({cell}, 1, 10) ELSE {cell} END"

    def steps(self, column: int, form: Format, value: ClampedValue) -> str:
        """A plain number's `ClampedValue.steps`. Other text gives 1, and is left to its key."""
        name = self._parsed(column, form)
        low, high, step = map(self._dialect.number, (value.low, value.high, value.step))
        steps = f"CAST(FLOOR(LEAST(GREATEST({name}, {low}), {high}) / {step} + 0.5) AS BIGINT)"
        return f"CASE WHEN {name} IS NULL THEN 1 ELSE {steps} END"

    def run(
        self, keys: Sequence[str], sets: Sequence[frozenset[int]], terms: Sequence[str]
    ) -> Iterator[pd.DataFrame]:
        """For each set `i` of keys k0, k1, …: the rows `n`, and each term's sum s0, s1, ….

        A sum comes as text, since it may not fit in 64 bits. Each batch of sets takes a scan.
        """
        for batch in _batches(sets):
            yield from self._table.source.run(self._grouped(keys, batch, terms))

    def texts(self, keys: Sequence[str]) -> list[list[str]]:
        """Each key's distinct texts. An engine that can keeps them, and any other scans once."""
        source = self._table.source
        if source.can_store:
            each = (source.store(self._grouped([x], {0: frozenset([0])}, ())) for x in keys)
            return [[k for chunk in source.run(x) for k in chunk["k0"].tolist()] for x in each]
        found: list[list[str]] = [[] for _ in keys]
        for chunk in self.run(keys, [frozenset([i]) for i in range(len(keys))], ()):
            for i in chunk["i"].unique().tolist():
                found[i] += chunk.loc[chunk["i"] == i, f"k{i}"].tolist()
        return found

    @property
    def parsed(self) -> str:
        """The rows, with the numbers that the expressions so far refer to."""
        numbers = "".join(f", {sql} AS {name}" for name, sql in self._numbers.items())
        return f"(SELECT *{numbers} FROM {self._rows}{self._dialect.fence}) s"

    def _grouped(
        self, keys: Sequence[str], sets: Mapping[int, frozenset[int]], terms: Sequence[str]
    ) -> str:
        dialect, used = self._dialect, sorted(frozenset[int]().union(*sets.values()))
        each = [f"{keys[i]} AS k{i}" for i in used]
        each += [f"{dialect.summand.format(x)} AS t{i}" for i, x in enumerate(terms)]
        keyed = f"(SELECT {', '.join(each) or '1 AS t'} FROM {self.parsed}) s"
        # No key is ever null, so the largest set whose keys are all there is the one meant.
        tests = [
            f"WHEN {' AND '.join(['1 = 1', *(f'k{k} IS NOT NULL' for k in sorted(x))])} THEN {i}"
            for i, x in sorted(sets.items(), key=lambda x: -len(x[1]))
        ]
        shown = [f"CASE {' '.join(tests)} END AS i", *(f"k{i}" for i in used), "COUNT(*) AS n"]
        shown += [
            f"CAST(COALESCE(SUM(t{i}), 0) AS {dialect.text}) AS s{i}" for i in range(len(terms))
        ]
        lists = [", ".join(f"k{k}" for k in sorted(x)) for x in sets.values()]
        # A plain grouping has no limit on its keys.
        groups = f"GROUPING SETS (({'), ('.join(lists)}))" if lists[1:] else lists[0]
        return f"SELECT {', '.join(shown)} FROM {keyed}" + f" GROUP BY {groups}" * bool(used)

    def _parsed(self, column: int, form: Format) -> str:
        """The name under which a column's plain numbers are parsed, once for all their uses."""
        name, sql = self._table.number(column, form.decimal, whole=form.type == "integer")
        if name not in self._stored:
            self._numbers[name] = sql
        return name


def _ids_are_integers(table: Table) -> bool:
    """Whether each row's id is an integer as it would be printed, and so needs no numbering."""
    cell = f"c{table.person}"
    other = f"CAST(TRY_CAST({cell} AS BIGINT) AS VARCHAR) IS DISTINCT FROM {cell}"
    first = table.source.store(f"SELECT 1 AS t FROM {table.ids} WHERE {other} LIMIT 1")
    return not (table.unnamed_rows or table.size(f"({first}) s"))


def voting(table: Table, column: int, without: Sequence[str]) -> str:
    """SQL for the votes `n` for each trimmed text `v`, where each person has one vote."""
    dialect, text = table.source.dialect, f"TRIM(c{column})"
    tests = [f"NOT {table.is_missing(column)}"]
    tests += [f"{text} NOT IN ({dialect.literals(without)})"] if without else []
    passing = f"WHERE {' AND '.join(tests)}"
    if table.person is None:
        held = f"(SELECT {text} AS v FROM {table.complete} {passing}) s"
    else:
        held = f"(SELECT {table.person_key} AS who, {text} AS v FROM {table.named} {passing}) s"
        # The least of a person's texts, once each has its hash in front.
        luck = dialect.md5.format("who || '|' || v")
        held = f"(SELECT SUBSTR(MIN({luck} || v), 33) AS v FROM {held} GROUP BY who) s"
    return f"SELECT v, COUNT(*) AS n FROM {held} GROUP BY v"


def _batches(sets: Sequence[frozenset[int]]) -> list[dict[int, frozenset[int]]]:
    """The sets by their numbers, with no more keys together than an engine takes at once."""
    batches: list[dict[int, frozenset[int]]] = []
    for i, keys in enumerate(sets):
        roomy = (x for x in batches if len(keys.union(*x.values())) <= GROUPED_AT_ONCE)
        if (batch := next(roomy, None)) is None:
            batches.append(batch := {})
        batch[i] = keys
    return batches
