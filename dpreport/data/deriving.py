"""Columns that the engine works out from each row's own cells: local times, formulas and cycles.

The engine reads the cells that every engine reads alike. Any other text is parsed here, by itself,
and handed back with its value, so no row has a say in another.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dpreport.config import Config, column_key
from dpreport.config.fields import CYCLES
from dpreport.config.formula import Expression, Operand, Operation, operands, subtracted
from dpreport.config.root import DerivedColumn
from dpreport.data.cells import Format, declared_format
from dpreport.data.engines.source import Source, checked_header, select_cells
from dpreport.data.sql.counting import day_of
from dpreport.data.sql.table import Table
from dpreport.errors import InputError
from dpreport.model import Floats

# The days of 1900 to 2199 that exist, since PostgreSQL cannot try to read a date and go on.
_DAY = (
    "((19|2[01])[0-9]{2}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)"
    "|(0[13578]|1[02])-31)|((19|2[01])(0[48]|[2468][048]|[13579][26])|2000)-02-29)"
)
_MINUTES = ":[0-5][0-9](:[0-9]{2}([.,][0-9]+)?)?"
_CLOCK = f"[ T]([01][0-9]|2[0-3]){_MINUTES}"
_INSTANT = f"{_DAY}{_CLOCK} ?(Z|[-+](0[0-9]|1[0-4])(:?[0-5][0-9])?)"
# The most texts of one column that the engine is told the values of.
LISTED = 50_000
# Operands stay in this range, so that no product overflows or underflows, which stops PostgreSQL.
_TINY, _HUGE = 1e-100, 1e100
_LARGEST = 1e15


def derived(source: Source, config: Config) -> Source:
    """The source with its instants in local time, and with the config's derived columns."""
    if not (config.derived or config.data.timezone):
        return source
    read = {column_key(x) for own in config.derived.values() for x, _ in inputs(config, own)}
    table = Table(source, config.underived)
    cells = [_local(table, i, read) for i in table.columns]
    relation = select_cells(cells, f"({source.relation}) s") + source.dialect.fence
    source = replace(source, relation=source.store(relation))
    return _Deriver(Table(source, config.underived), config).source() if config.derived else source


def inputs(config: Config, own: DerivedColumn) -> Iterator[tuple[str, Operand]]:
    """The table's columns that a derived one is made from, and how each is read."""
    named = operands(own.expression, config.operand_type)
    for name, read in named:
        earlier = config.derived.get(column_key(name))
        if earlier and not (earlier.cycle or own.cycle):
            yield from inputs(config, earlier)
        else:
            yield name, "date" if own.cycle else read


def day_cell(table: Table, column: int, form: Format) -> tuple[str, Format]:
    """SQL for a date less whatever of its time cannot change its day, and how to read that."""
    cell = f"c{column}"
    if not re.fullmatch("((?!%[HI]).)*((?<=.)[ T,]%[HI]:[^Yy]*)?", form.date_format or ""):
        # The format puts the time first, or gives it no colon to be known by.
        return cell, form
    if not form.zone:
        return day_of(column), form.by_day
    zoned = table.source.dialect.matches.format(cell, ":.*[-+ZzUu]")
    return f"CASE WHEN {zoned} THEN {cell} ELSE {day_of(column)} END", form.by_day


def _reads_iso(form: Format) -> bool:
    """Whether 2024-01-02 is in January under this format."""
    return not re.match("%Y-%d", form.date_format or "")


def _local(table: Table, column: int, read: set[str]) -> str:
    """A cell, with an instant written as the time on a clock in the config's zone."""
    config, dialect, cell = table.config, table.source.dialect, f"c{column}"
    name, zone = table.source.header[column], config.data.timezone
    dated = config.operand_type(name) in (None, "date") and column != table.person
    if not (
        dated and (zone or column_key(name) in read) and _reads_iso(declared_format(table, column))
    ):
        return cell
    offset = f"REGEXP_REPLACE(SUBSTR({cell}, 17), '^[0-9:., ]+', '')"
    instant = f"SUBSTR({cell}, 1, 16) || ':00' || {offset}"
    local = dialect.local_time.format(instant, dialect.literal(zone or "UTC"))
    return (
        f"CASE WHEN {cell} NOT LIKE '____-__-_____:__%' THEN {cell} "
        f"WHEN NOT ({dialect.fullmatch(cell, _INSTANT)}) THEN {cell} "
        f"WHEN {table.is_missing(column)} THEN '' ELSE {local} END"
    )


@dataclass(frozen=True)
class _Term:
    """A number in SQL, null where it is missing. It needs so many `layers` of named terms."""

    sql: str
    layers: int = 0


class _Deriver:
    """A builder of one query that adds the derived columns to a table."""

    def __init__(self, table: Table, config: Config) -> None:
        self.table, self.config, self.dialect = table, config, table.source.dialect
        self.joins: list[str] = []
        self.layers: defaultdict[int, list[str]] = defaultdict(list)
        self.results: dict[str, _Term] = {}
        self.read: dict[tuple[int, str], _Term] = {}

    def source(self) -> Source:
        source = self.table.source
        header, typed = list(source.header), set(source.typed)
        cells = [f"c{i}" for i in self.table.columns]
        for key, own in self.config.derived.items():
            self._check(own)
            cell = self._cycle(own) if own.cycle else self._formula(own)
            if (at := source.find(key)) is None:
                at = len(header)
                header.append(own.name)
            cells[at : at + 1] = [cell]
            typed.add(at)
        rows = source.numbered + "".join(self.joins)
        for _, terms in sorted(self.layers.items()):
            rows = f"(SELECT *, {', '.join(terms)} FROM {rows}{self.dialect.fence}) s"
        header = checked_header(header, "With its derived columns, the table")
        return replace(
            source, header=header, relation=source.extended(cells, rows), typed=frozenset(typed)
        )

    def _check(self, own: DerivedColumn) -> None:
        config, source, where = self.config, self.table.source, self.config.at(*own.keys)
        if column_key(own.name) == column_key(config.data.person or ""):
            raise InputError(f"{where}: the person must be a column of the table, as it is there.")
        if own.expression != own.name and source.find(own.name) is not None:
            raise InputError(
                f'{where}: {source.name} has a column "{own.name}". Choose another name.'
            )
        if own.cycle and not isinstance(own.expression, str):
            raise InputError(f'{where}: with bins = "{own.cycle}", it must be the name of a date.')
        for name, read in inputs(config, own):
            kind = config.operand_type(name)
            if read == "date" and kind not in (None, "date"):
                raise InputError(f'{where}: this takes a date, and "{name}" is not one.')
            if read != "date" and kind in ("date", "category"):
                raise InputError(
                    f'{where}: "{name}" is a {kind}. A formula takes numbers, and one date less '
                    "another, which gives days."
                )
            if source.find(name) is None:
                hint = " Put a name with spaces or signs between backticks." * (not own.cycle)
                raise InputError(source.lacks(name, where) + hint)

    def _formula(self, own: DerivedColumn) -> str:
        value = self._named(self._term(own.expression))
        rounded = f"ABS({value.sql}) < {self.dialect.number(_LARGEST)}"
        result = self._named(replace(value, sql=f"CASE WHEN {rounded} THEN {value.sql} END"))
        self.results[column_key(own.name)] = result
        return self.dialect.cell(result.sql, floating=True)

    def _cycle(self, own: DerivedColumn) -> str:
        name = str(own.expression)
        if own.cycle == "hour":
            return self.dialect.cell(self._operand(name, "hour").sql, floating=True)
        # 1970 began on a Thursday.
        weekday = f"(CAST({self._operand(name, 'date').sql} AS BIGINT) % 7 + 10) % 7"
        cases = " ".join(f"WHEN {i} THEN '{x}'" for i, x in enumerate(CYCLES["weekday"]))
        return f"CASE {weekday} {cases} ELSE '' END"

    def _term(self, expression: Expression) -> _Term:
        if isinstance(expression, str):
            return self.results.get(column_key(expression)) or self._operand(expression, "number")
        if not isinstance(expression, Operation):
            return _Term(self.dialect.number(expression))
        sides = (expression.left, expression.right)
        if (read := subtracted(expression, self.config.operand_type)) != "number":
            ways = ("date",) if read == "date" else ("number unless date", "date unless number")
            gaps = (" - ".join(self._operand(str(x), way).sql for x in sides) for way in ways)
            return _Term(f"COALESCE({', '.join(gaps)}, NULL)", 1)
        left, right = map(self._term, sides)
        if expression.sign in "+-":
            return _Term(
                f"({left.sql} {expression.sign} {right.sql})", max(left.layers, right.layers)
            )
        other = right.sql if expression.sign == "*" else f"NULLIF({right.sql}, 0)"
        raw = self._named(
            _Term(f"{left.sql} {expression.sign} {other}", max(left.layers, right.layers))
        )
        zero, tiny, huge = map(self.dialect.number, (0, _TINY, _HUGE))
        size = f"ABS({raw.sql})"
        held = f"CASE WHEN {size} < {tiny} THEN {zero} WHEN {size} < {huge} THEN {raw.sql} END"
        return replace(raw, sql=held)

    def _named(self, term: _Term) -> _Term:
        """A name for a term, which is then worked out once however often it is used."""
        name = f"d{sum(map(len, self.layers.values()))}"
        self.layers[term.layers].append(f"{term.sql} AS {name}")
        return _Term(name, term.layers + 1)

    def _operand(self, name: str, way: str) -> _Term:
        """A column as a number, days or an hour. An untyped one passes over the other kind."""
        table, dialect = self.table, self.dialect
        column = table.source.column(name, "formula")
        if (column, way) in self.read:
            return self.read[column, way]
        cell, form = f"c{column}", replace(declared_format(table, column), type="date")
        whole = table.config.operand_type(name) == "integer"
        number = table.is_plain(column, form.decimal, whole=whole)
        clock = _CLOCK if way == "hour" else f"({_CLOCK})?"
        date = f"{dialect.fullmatch(cell, _DAY + clock)} AND NOT {table.is_missing(column)}"
        date = date if _reads_iso(form) else "1 = 0"
        skipped = {"number unless date": date, "date unless number": number}.get(way, "1 = 0")
        if way.startswith("number"):
            form = replace(form, type="integer" if whole else "real")
            plain, value = number, dialect.as_number(cell, form.decimal)
            rest = self._listed(column, cell, f"NOT ({plain}) AND NOT ({skipped})", form.numbers)
        elif way == "hour":
            plain, value = date, f"SUBSTR({cell}, 12, 2)"
            rest = self._other_hours(column, form, f"NOT ({plain})")
        else:
            plain, value = date, dialect.days.format(f"SUBSTR({cell}, 1, 10)")
            day, form = day_cell(table, column, form)
            rest = self._listed(column, day, f"NOT ({plain}) AND NOT ({skipped})", form.numbers)
        sql = f"CASE WHEN {plain} THEN CAST({value} AS {dialect.double}) ELSE {rest} END"
        return self.read.setdefault((column, way), self._named(_Term(sql)))

    def _other_hours(self, column: int, form: Format, rows: str) -> str:
        """The hours of dates in another format. Minutes are dropped first, to leave few texts."""
        cell, dialect = f"c{column}", self.dialect
        if day_cell(self.table, column, form)[0] == cell:
            return self._listed(column, cell, rows, form.hours)
        local = dialect.fullmatch(cell, f"[^:]*[ T,][0-9]{{1,2}}{_MINUTES}( ?[AaPp][Mm])?")
        half = f"REGEXP_REPLACE({cell}, '^[^:]*[0-9:.,]+', '')"
        hour = (
            f"CASE WHEN {local} THEN SPLIT_PART({cell}, ':', 1) || ':00' || {half} ELSE {cell} END"
        )

        def hours(texts: Sequence[str]) -> Floats:
            return np.fmax(form.hours(texts), form.by_day.hours(texts))

        return self._listed(column, hour, rows, hours)

    def _listed(
        self, column: int, key: str, rows: str, parse: Callable[[Sequence[str]], Floats]
    ) -> str:
        """SQL for what `parse` makes of a `key`, in the rows that pass a test."""
        source, values = self.table.source, dict[str, float]()
        for chunk in source.run(
            f"SELECT DISTINCT {key} AS v FROM ({source.relation}) s WHERE {rows}"
        ):
            texts = chunk["v"].tolist()
            pairs = zip(texts, parse(texts).tolist(), strict=True)
            values |= {x: y if abs(y) >= _TINY else 0 for x, y in pairs if abs(y) < _HUGE}
            if len(values) > LISTED:
                raise InputError(
                    f'The column "{source.header[column]}" has over {LISTED:,} different cells '
                    "that are neither plain numbers nor ISO 8601 dates, too many to derive another "
                    "from. Save numbers as 1234.5, and dates as 2024-12-31T23:59."
                )
        if not values:
            return "NULL"
        literal, number, i = self.dialect.literal, self.dialect.number, len(self.joins)
        listed = ", ".join(f"({literal(x)}, {number(y)})" for x, y in values.items())
        self.joins.append(f" LEFT JOIN (VALUES {listed}) AS m{i}(k{i}, v{i}) ON k{i} = {key}")
        return f"v{i}"
