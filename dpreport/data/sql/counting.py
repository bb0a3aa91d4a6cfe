"""Counts of columns and of their combinations, in bounded memory however varied they are."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from dpreport import limits
from dpreport.data.engines.source import names
from dpreport.data.sql.table import GROUPED_AT_ONCE, Table
from dpreport.errors import InputError
from dpreport.model import Floats, Ints

# The first rows show which columns are safe to count together. A short table ends within them.
PILOT_ROWS = 50_000
SAMPLED_ROWS = 2_000
KEPT_DIGITS = 5
# The most cells of varied columns in one query. DuckDB cannot spill many more groups than this.
VARIED_CELLS = 40_000_000
# A run of digits that may stand for no value, as Python and every engine read a pattern.
MISSING_CODE = "-?(9+[6-9]|77+|88+)([.,][09]+)?"
# What programs write for no value, in lower case.
BLANK_MARKS = ("na", "n/a", "#n/a", "nan", "null", "none", "unknown", "\\n", "?", "-", ".")

# What stands in for `Table.counting` in the main pass over a long table.
Counting = Callable[[Sequence[int]], str]


@dataclass(frozen=True)
class Frequencies:
    """How many of a column's values (the entries) each number of rows holds (the rising index).

    Case and padding make no other value. `values` has all that are not missing, and `ids` those of
    them that could name someone, as none of the BLANK_MARKS can.
    """

    values: "pd.Series[int]"
    ids: "pd.Series[int]"


@dataclass(frozen=True)
class Tally:
    """A column's distinct texts and the rows that hold each.

    Past the limit on distinct values these cover the first rows alone, and it has the `frequencies`
    of all the rows. `rows` is the table's, or 0 where the tally is of a sample or of a part.
    """

    column: int
    texts: list[str]
    counts: Ints
    rows: int = 0
    frequencies: Frequencies | None = None


@dataclass
class Counted:
    """What the tallies so far show of a table, which spares a check a pass of its own over it.

    `distinct` is the number of texts in each column that was counted in full, and `varied` has the
    frequencies of each one with too many for that.
    """

    rows: int = 0
    distinct: dict[int, int] = field(default_factory=dict)
    varied: dict[int, Frequencies] = field(default_factory=dict)

    def add(self, tally: Tally) -> None:
        self.rows = tally.rows or self.rows
        if tally.frequencies:
            self.varied[tally.column] = tally.frequencies
        elif tally.rows:
            self.distinct[tally.column] = len(tally.texts)


def tallies(
    table: Table, columns: Sequence[int], counting: Counting | None = None
) -> Iterator[Tally]:
    for start in range(0, len(columns), GROUPED_AT_ONCE):
        batch = columns[start : start + GROUPED_AT_ONCE]
        yield from _batch(table, batch, counting or table.counting)


def repetitive(table: Table, columns: Sequence[int]) -> list[int]:
    """Those of these columns whose first rows hold few texts, and so are cheap to count."""
    head = table.source.fetch(f"SELECT * FROM {table.bounded} LIMIT {SAMPLED_ROWS}")
    return [i for i in columns if len(head) and 10 * head[f"c{i}"].nunique() < SAMPLED_ROWS]


def sampled_tallies(
    table: Table, columns: Sequence[int], test: Callable[[Sequence[int]], str]
) -> Iterator[Tally]:
    """Tallies of the first rows that pass a test on these columns, and the first that fail it."""
    if not columns:
        return
    rows = f"SELECT {names(columns)} FROM {table.bounded}"
    sides = ["", "NOT"]
    # Finding that no row passes takes a whole scan, which the ids at hand can spare.
    if list(columns) == [table.person] and not table.size(f"{table.ids} WHERE {test(columns)}"):
        sides = ["NOT"]
    parts = (f"({rows} WHERE {x} ({test(columns)}) LIMIT {SAMPLED_ROWS})" for x in sides)
    found = table.source.fetch(" UNION ALL ".join(parts))
    for i in columns if len(found) else ():
        held = found[f"c{i}"].value_counts()
        yield Tally(i, held.index.tolist(), np.asarray(held, dtype=np.int64))


def _batch(table: Table, columns: Sequence[int], counting: Counting) -> Iterator[Tally]:
    head = f"(SELECT {names(columns)} FROM {table.bounded} LIMIT {PILOT_ROWS}) s"
    pilot = {x.column: x for x in _split(table.source.fetch(table.counting(columns, head)))}
    if not pilot or pilot[columns[0]].rows < PILOT_ROWS:
        yield from pilot.values()
        return
    narrow = [i for i in columns if len(pilot[i].texts) < PILOT_ROWS / 2]
    counted: list[Tally] = []
    if narrow:
        # Sorted rows can hide a column's variety from the pilot. The limit then catches it.
        found = table.source.fetch(f"{counting(narrow)} LIMIT {limits.DISTINCT_VALUES + 1}")
        counted = list(_split(found)) if len(found) <= limits.DISTINCT_VALUES else []
    yield from counted
    if wide := [i for i in columns if not counted or i not in narrow]:
        rows = counted[0].rows if counted else table.size(table.bounded)
        yield from _wide(table, wide, pilot, rows)


def frequencies(
    table: Table, columns: Sequence[int], rows: str, size: int
) -> Iterator[tuple[int, Frequencies]]:
    """The frequencies of each of these columns in some `rows`, of which there are at most `size`.

    It groups hashes of 60 bits, since DuckDB cannot spill tens of millions of long texts. Of a
    thousand columns with 50 million values each, about one would have two of them counted as one.
    """
    dialect, rows = table.source.dialect, table.with_blanks(rows)
    # The marks are sought among the grouped hashes. DuckDB would make a join of so long an IN.
    mark = " OR ".join(f"v = {dialect.any_hash([dialect.literal(x)])}" for x in BLANK_MARKS)
    present = "SUM(CASE WHEN v < 0 THEN 0 ELSE 1 END) AS present"
    marked = f"SUM(CASE WHEN {mark} THEN 1 ELSE 0 END) AS marked"

    def hashed(i: int) -> str:
        value = dialect.any_hash([dialect.lower.format(f"TRIM(c{i})")])
        return f"CASE WHEN {table.is_missing(i)} THEN -1 ELSE {value} END AS c{i}"

    step = min(max(VARIED_CELLS // max(size, 1), 1), GROUPED_AT_ONCE)
    for start in range(0, len(columns), step):
        batch = columns[start : start + step]
        hashes = f"(SELECT {', '.join(map(hashed, batch))} FROM {rows}) s"
        counted = f"({table.counting(batch, hashes, '-1')}) s"
        found = table.source.fetch(f"SELECT i, n, {present}, {marked} FROM {counted} GROUP BY i, n")
        for i, part in found.groupby("i") if len(found) else ():
            each = part.set_index("n").astype(np.int64).sort_index()
            values, ids = each["present"], each["present"] - each["marked"]
            yield int(str(i)), Frequencies(values[values > 0], ids[ids > 0])


def _wide(table: Table, columns: list[int], pilot: dict[int, Tally], rows: int) -> Iterator[Tally]:
    """Tallies of varied columns, of which as many are fetched together as the limit allows."""
    batch: list[Tally] = []
    room = limits.DISTINCT_VALUES
    for i, held in frequencies(table, columns, table.bounded, rows):
        partial = replace(pilot[i], rows=rows, frequencies=held)
        if (distinct := int(held.values.sum())) > limits.DISTINCT_VALUES:
            yield partial
            continue
        if distinct > room:
            yield from _completed(table, batch)
            batch, room = [], limits.DISTINCT_VALUES
        batch.append(partial)
        room -= distinct
    if batch:
        yield from _completed(table, batch)


def _completed(table: Table, partial: Sequence[Tally]) -> Iterator[Tally]:
    """These tallies in full, but for any column with twice as many spellings as the limit."""
    most, counting = 2 * limits.DISTINCT_VALUES, table.counting([x.column for x in partial])
    if len(found := table.source.fetch(f"{counting} LIMIT {most + 1}")) <= most:
        yield from _split(found)
    elif len(partial) == 1:
        yield from partial
    else:
        for tally in partial:
            yield from _completed(table, [tally])


def _split(found: pd.DataFrame) -> Iterator[Tally]:
    for i, part in found.groupby("i") if len(found) else ():
        counts = part["n"].to_numpy(np.int64)
        yield Tally(int(str(i)), part["v"].tolist(), counts, int(counts.sum()))


def coarse_numbers(table: Table, column: int, mark: str) -> tuple[Floats, Ints, Tally]:
    """Plain numbers rounded down to KEPT_DIGITS, their counts, and a tally of all other texts.

    That tally may count blank rows. Rounding down moves no value across a bin edge that has as
    few digits. A possible code for no value, such as 999999, stays a text, so that it stays exact.
    """
    dialect, cell = table.source.dialect, f"TRIM(c{column})"
    pattern = f"^[-+]?[0-9]{{1,30}}([{mark}][0-9]{{1,30}})?([eE][-+]?[0-9]{{1,2}})?$"
    plain = f"{dialect.matches.format(cell, pattern)} AND NOT {table.is_missing(column)}"
    plain += f" AND NOT ({dialect.fullmatch(cell, MISSING_CODE)})"
    parsed = f"CASE WHEN {plain} THEN {dialect.as_number(cell, mark)} END AS x, c{column} AS v"
    numbers = f"SELECT {parsed} FROM {table.with_blanks(table.bounded)}"
    power = f"CASE WHEN x = 0 THEN 0 ELSE FLOOR(LOG10(ABS(x))) - {KEPT_DIGITS - 1} END"
    scaled = f"SELECT x, v, {power} AS e FROM ({numbers}) s"
    # The nudge keeps 0.3, whose quotient can fall a hair short, from becoming 0.29999.
    keys = (
        "SELECT e, FLOOR(x / POWER(10, e) + 1e-9) AS m, "
        f"CASE WHEN x IS NULL THEN v ELSE '' END AS v FROM ({scaled}) s"
    )
    found = _coarse(table, column, keys, "e, m, v")
    rest, found = found[found["m"].isna()], found[found["m"].notna()]
    digits, powers = (found[x].to_numpy(np.float64) for x in ("m", "e"))
    points = digits * 10 ** np.maximum(powers, 0) / 10 ** np.maximum(-powers, 0)
    others = Tally(column, rest["v"].tolist(), rest["n"].to_numpy(np.int64))
    return points, found["n"].to_numpy(np.int64), others


def day_of(column: int) -> str:
    """A cell without its time of day. Beside an offset from UTC, hours and minutes stay."""
    cell = f"c{column}"
    minutes = f"SUBSTR({cell}, 1, 16) || REGEXP_REPLACE(SUBSTR({cell}, 17), '^[0-9:.,]+', '')"
    short = f"CASE WHEN {cell} LIKE '____-__-_____:__:__%' THEN {minutes} ELSE {cell} END"
    return f"REGEXP_REPLACE({short}, ',?[ T]+[0-9]{{1,2}}:[0-9][^-+]*([-+]00(:?00)?)?$', '')"


def without_times(table: Table, column: int) -> Tally:
    """A tally of timestamps by their dates."""
    found = _coarse(table, column, f"SELECT {day_of(column)} AS v FROM {table.bounded}", "v")
    return Tally(column, found["v"].tolist(), found["n"].to_numpy(np.int64))


def _coarse(table: Table, column: int, rows: str, keys: str) -> pd.DataFrame:
    sql = f"SELECT {keys}, COUNT(*) AS n FROM ({rows}) s GROUP BY {keys}"
    found = table.source.fetch(f"{sql} LIMIT {limits.DISTINCT_VALUES + 1}")
    if len(found) > limits.DISTINCT_VALUES:
        raise too_varied(table.source.header[column])
    return found


def too_varied(name: str) -> InputError:
    return InputError(
        f'The column "{name}" is over the limit of {limits.DISTINCT_VALUES:,} distinct values. '
        'Set its role to "identifier" or "ignore", or write it as plain numbers or dates.'
    )


def combinations(
    table: Table, columns: Sequence[int], limit: int | None = None
) -> Iterator[pd.DataFrame]:
    """Distinct combinations with their rows `n`. It stops at one past the limit."""
    cells, stop = names(columns), "" if limit is None else f" LIMIT {limit + 1}"
    return table.source.run(
        f"SELECT {cells}, COUNT(*) AS n FROM {table.bounded} GROUP BY {cells}{stop}"
    )
