"""SQL for many grouped totals from one scan. The engine reads only numbers that are plain."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from dpreport.attributes.totals import Factor
from dpreport.sources.table import Table

# A key starts with one of these: the cell's own text follows, or a plain number's place.
TEXT, PLACE = "t", "p"
_TIMESTAMP = "[0-9]{4}-[0-9]{2}-[0-9]{2}[ T][0-9]{2}:[0-9]{2}(:[0-9]{2}([.][0-9]+)?)?(Z|[+]00)?"


@dataclass(frozen=True)
class Number:
    """A column of numbers. One with no fraction to round is `whole`."""

    column: int
    mark: str
    whole: bool

    @property
    def name(self) -> str:
        return f"x{self.column}{'w' if self.whole else ''}"


class Totalling:
    """Builds expressions over a table's columns, and then groups by them."""

    def __init__(self, table: Table) -> None:
        self._table, self._dialect = table, table.source.dialect
        self._numbers: dict[Number, None] = {}

    def place(self, number: Number, cuts: Sequence[float]) -> str:
        """A key: how many of the rising `cuts` a plain number has reached, or any other text."""
        name = self._parsed(number)

        def search(first: int, last: int) -> str:
            if first == last:
                return f"'{PLACE}{first}'"
            middle = (first + last) // 2
            below, above = search(first, middle), search(middle + 1, last)
            return f"CASE WHEN {name} < {self._double(cuts[middle])} THEN {below} ELSE {above} END"

        text = f"'{TEXT}' || c{number.column}"
        return f"CASE WHEN {name} IS NULL THEN {text} ELSE {search(0, len(cuts))} END"

    def day(self, column: int) -> str:
        """A key: the date of a timestamp in ISO 8601, or any other text."""
        cell = f"c{column}"
        return f"CASE WHEN {self._is(cell, _TIMESTAMP)} THEN SUBSTR({cell}, 1, 10) ELSE {cell} END"

    def steps(self, number: Number, factor: Factor) -> str:
        """As `Factor.steps` for a plain number. Any other text gives 1, and is left to its key."""
        name = self._parsed(number)
        low, high, step = map(self._double, (factor.low, factor.high, factor.step))
        steps = f"CAST(FLOOR(LEAST(GREATEST({name}, {low}), {high}) / {step} + 0.5) AS BIGINT)"
        return f"CASE WHEN {name} IS NULL THEN 1 ELSE {steps} END"

    def run(
        self,
        rows: str,
        keys: Sequence[str],
        sets: Sequence[frozenset[int]],
        terms: Sequence[str],
        order: int | None = None,
    ) -> Iterator[pd.DataFrame]:
        """For each set `i` of keys k0, k1, …: the rows `n`, and each term's sum s0, s1, …."""
        numbers = "".join(f", {self._number(x)} AS {x.name}" for x in self._numbers)
        parsed = f"(SELECT *{numbers} FROM {rows}{self._dialect.fence}) s"
        each = [f"{x} AS k{i}" for i, x in enumerate(keys)]
        each += [f"{x} AS t{i}" for i, x in enumerate(terms)]
        keyed = f"(SELECT {', '.join(each) or '1 AS t'} FROM {parsed}) s"
        # No key is ever null, so the largest set whose keys are all there is the one meant.
        tests = [
            f"WHEN {' AND '.join(['1 = 1', *(f'k{k} IS NOT NULL' for k in sorted(x))])} THEN {i}"
            for i, x in sorted(enumerate(sets), key=lambda x: -len(x[1]))
        ]
        shown = [f"CASE {' '.join(tests)} END AS i", *(f"k{i}" for i in range(len(keys)))]
        shown += ["COUNT(*) AS n"]
        shown += [f"CAST(COALESCE(SUM(t{i}), 0) AS BIGINT) AS s{i}" for i in range(len(terms))]
        groups = ", ".join(f"({', '.join(f'k{k}' for k in sorted(x))})" for x in sets)
        return self._table.source.run(
            f"SELECT {', '.join(shown)} FROM {keyed}"
            + (f" GROUP BY GROUPING SETS ({groups})" if keys else "")
            + ("" if order is None else f" ORDER BY k{order}")
        )

    def _parsed(self, number: Number) -> str:
        self._numbers[number] = None
        return number.name

    def _number(self, number: Number) -> str:
        """Every engine and Python round such a text to the same double. Any other gives null."""
        cell, fraction = f"c{number.column}", "0" if number.whole else "[0-9]"
        plain = self._is(cell, f"-?[0-9]{{1,15}}([{number.mark}]{fraction}{{1,30}})?")
        text = cell if number.mark == "." else f"REPLACE({cell}, ',', '.')"
        return (
            f"CASE WHEN {plain} AND NOT {self._table.is_missing(number.column)} "
            f"THEN CAST({text} AS {self._dialect.double}) END"
        )

    def _is(self, cell: str, pattern: str) -> str:
        """The "#" is there because Java's $ also matches before a last line break."""
        return self._dialect.matches.format(f"({cell} || '#')", f"^{pattern}#$")

    def _double(self, value: float) -> str:
        return f"CAST('{float(value)!r}' AS {self._dialect.double})"
