"""SQL that tells a missing cell. `Format.trim` does the same for the texts that are fetched."""

import datetime
from contextlib import suppress

from dpreport.config import Config
from dpreport.config.missing import missing_numbers, number_pattern
from dpreport.sources.source import Source


def decimal_mark(source: Source, config: Config, column: int) -> str:
    """A stored number has a point, whatever the config says of text."""
    own = config.attribute(source.header[column]).decimal
    return "." if column in source.typed else own or config.data.decimal or "."


def is_missing(source: Source, config: Config, column: int) -> str:
    name, dialect, cell = source.header[column], source.dialect, f"TRIM(c{column})"
    settings, marks = config.attribute(name), config.missing(name)
    tests = [f"{cell} IN ({', '.join(map(dialect.literal, sorted(marks)))})"]
    mark = decimal_mark(source, config, column)
    if numbers := missing_numbers(marks, mark):
        padded = settings.declared_type != "category" and settings.lists_values
        plain = dialect.fullmatch(cell, number_pattern(mark, padded=padded))
        values = ", ".join(map(dialect.number, numbers))
        value = f"CAST(REPLACE({cell}, ',', '.') AS {dialect.double})"
        tests.append(f"CASE WHEN {plain} THEN {value} IN ({values}) ELSE FALSE END")
    if days := _days(marks, settings.date_format or config.data.date_format):
        day = f"REGEXP_REPLACE({cell}, ',?[ T]+[0-9]{{1,2}}:[0-9].*$', '')"
        tests.append(f"{day} IN ({', '.join(map(dialect.literal, days))})")
    return f"({' OR '.join(tests)})"


def _days(marks: frozenset[str], date_format: str | None) -> list[str]:
    """The marks that are dates, in both of the ways that the column may write one."""
    forms = ["%Y-%m-%d", (date_format or "%Y-%m-%d").split("%H")[0].split("%I")[0].strip(" T,")]
    found = set()
    for mark, form in ((x, y) for x in marks for y in forms):
        with suppress(ValueError):
            day = datetime.datetime.strptime(mark, form).date()
            found |= {mark, day.isoformat(), day.strftime(forms[1])}
    return sorted(found)
