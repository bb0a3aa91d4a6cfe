"""The rows of a Stata, SPSS or SAS file. Declared missing codes come as blanks.

A labelled cell goes by its label's words. pandas, Stata's `encode` and their like number the labels
afresh in each file, so a cell's code depends on the other rows, and its words do not.
"""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd

from dpreport import limits
from dpreport.config import Config, column_key
from dpreport.config.codebook.entries import inapplicable
from dpreport.config.codebook.labelled import (
    PLAIN_NUMBER,
    is_encoded,
    made_from_rows,
    read_package,
    value_labels,
)
from dpreport.config.fields import as_label
from dpreport.data.engines.embedded import frame_source
from dpreport.data.engines.source import Source
from dpreport.errors import InputError
from dpreport.schema.conditions import read_types
from dpreport.schema.labels import fill_label, hierarchy_of, label_key
from dpreport.schema.roles import is_left_out


def _relabelled(
    config: Config, name: str, cells: "pd.Series[Any]", labels: Mapping[Any, str]
) -> "pd.Series[Any]":
    """A column with the text that is to be read in place of each labelled code."""
    if not labels:
        return cells
    texts = {as_label(x).strip(): " ".join(y.split()) for x, y in labels.items()}
    encoded = is_encoded(labels) and bool(cells.dropna().isin(list(labels)).all())
    if (reading := _read_as(config, name)) == "category":
        texts = _as_categories(config, name, texts, encoded=encoded)
    elif not encoded:
        return cells
    elif reading:
        texts = _as_numbers(config, name, texts)
    changed = {x: text for x in labels if (text := texts[as_label(x).strip()]) != as_label(x)}
    return pd.Series([changed.get(x, x) for x in cells], dtype=object) if changed else cells


def _read_as(config: Config, name: str) -> str | None:
    """The type that the config declares for a column, or implies by the use that it makes of it."""
    if column_key(name) == column_key(config.data.person or ""):
        return "category"
    if is_left_out(config, name) and not config.filters(name):
        return None
    # A column that any filter takes for labels must keep its words.
    types = sorted(read_types(config, name), key=("category", "date", "real", "integer").index)
    binned = any(
        column_key(x) == column_key(name) for y in config.statistics.values() for x in y.bins
    )
    return config.attribute(name).declared_type or next(iter(types), "real" if binned else None)


def _as_categories(
    config: Config, name: str, labels: Mapping[str, str], *, encoded: bool
) -> dict[str, str]:
    """Words that the config has a code for are read as that code, whatever the file's is."""
    settings, missing = config.attribute(name), config.missing(name)
    declared, hierarchy = settings.labels or {}, hierarchy_of(settings)

    def key(text: str) -> str:
        text = str(float(text)) if PLAIN_NUMBER.fullmatch(text) else text
        return label_key(text, match_case=settings.match_case)

    codes_of: dict[str, list[str]] = {}
    for code, words in declared.items():
        # A code book tells two codes with the same words apart as "Other (1)" and "Other (2)".
        for text in {key(words), key(words.removesuffix(f" ({code})"))}:
            codes_of.setdefault(text, []).append(code)
    listed = [*declared, *(settings.categories or ()), *(hierarchy.paths if hierarchy else ())]
    listed += [as_label(x) for _, terms in config.filters(name) for x in terms]
    listed += filter(None, [fill_label(settings)])
    # Otherwise a missing value and an unlisted one come to the same.
    apart = settings.other or config.data.drop_incomplete or not settings.categories
    named = {key(x) for x in (*listed, *(missing if apart else ()))}
    coded = {key(x) for x in declared if PLAIN_NUMBER.fullmatch(x)}
    texts = named - coded

    # `placed` holds what the config names and the file has the words for, under whichever code.
    found, placed, uses = {}, set(), Counter(labels.values())
    for code, words in labels.items():
        if codes := codes_of.get(key(words)):
            alike = [x for x in codes if declared[x].startswith(words)] or codes
            found[code] = code if code in alike and uses[words] > 1 else alike[0]
            if len({declared[x] for x in codes}) == len(codes):
                placed.add(key(found[code]))
            # One code that has moved shows that any may have.
            encoded |= key(code) not in map(key, codes)
        elif key(words) in texts and (encoded or not PLAIN_NUMBER.fullmatch(words)):
            found[code] = words
            placed.add(key(words))
    blank = inapplicable(labels)
    for code, words in (x for x in labels.items() if x[0] not in found):
        if not encoded and (key(code) in named or code in missing or not words):
            # The config has words of its own for a code that stays put, or none.
            found[code] = code
        elif key(code) in named and key(code) not in placed and words and code not in blank:
            raise _shifting(name, f"the config goes by its code {code}, and not by that label")
        else:
            # A new label such as "1" must not pass for a declared code.
            found[code] = "" if code in blank else f"“{words}”" if key(words) in coded else words
    return found


def _as_numbers(config: Config, name: str, labels: Mapping[str, str]) -> dict[str, str]:
    """An encoded number is what its label spells. A label such as "1. Poor" pins its own code."""
    found, missing, blank = {}, config.missing(name), inapplicable(labels)
    dated = config.attribute(name).declared_type == "date"
    for code, words in labels.items():
        if code in blank:
            found[code] = ""
        elif dated or PLAIN_NUMBER.fullmatch(words) or words in missing:
            found[code] = words
        elif re.match(rf"{code}\b", words):
            found[code] = code
        else:
            raise _shifting(name, "the config takes its codes for numbers")
    return found


def _shifting(name: str, fault: str) -> InputError:
    return InputError(
        f'The codes of "{name}" can shift when a row brings a new value label, but {fault}. '
        'Write the labels\' own words, as in categories = ["FIRST", "SECOND"], and so in '
        '`missing` and `where`, and rename one with labels = { FIRST = "NEW" }. '
        "Or save the column without its labels."
    )


_DAY = 86_400
_CALENDAR = np.array(["0001-01-01", "9999-12-31"], "datetime64[s]")


def _times(numbers: Any, epoch: str, unit: float) -> Any:
    """From so many units of `unit` seconds. Missing where they lie beyond the calendar."""
    first, last = (_CALENDAR - np.datetime64(epoch, "s")).astype(np.float64) / unit
    known = (first <= numbers) & (numbers <= last)
    elapsed = np.rint(np.where(known, numbers, 0) * unit * 1000).astype(np.int64) * 1000
    times = np.datetime64(epoch, "us") + elapsed.astype("timedelta64[us]")
    return np.where(known, times, np.datetime64("NaT", "us"))


def _periods(numbers: Any, per_year: int, epoch: int = 1960) -> Any:
    """The first day of each of Stata's periods. Its year has 52 weeks, the last a long one."""
    known = ((1 - epoch) * per_year <= numbers) & (numbers < (10_000 - epoch) * per_year)
    years, part = np.divmod(np.floor(np.where(known, numbers, 0)).astype(np.int64), per_year)
    months, days = (0, 7 * part) if per_year == 52 else (12 // per_year * part, 0)
    starts = (12 * (years + epoch - 1970) + months).astype("datetime64[M]")
    times = (starts.astype("datetime64[D]") + days).astype("datetime64[us]")
    return np.where(known, times, np.datetime64("NaT", "us"))


# The display formats of dates, each with the way from its numbers to times.
_Clocks = dict[str, Callable[[Any], Any]]
_DAYS = partial(_times, epoch="1960-01-01", unit=_DAY)
_YEARS = r"%-?t?y.*"
_SPSS: _Clocks = {
    r"([AEJS]?DATE|DATETIME|YMDHMS|MOYR|QYR|WKYR)[\d.]*": partial(
        _times, epoch="1582-10-14", unit=1
    )
}
_STATA: _Clocks = {
    r"%-?t?d.*": _DAYS,
    r"%-?t[cC](?!HH|Hh|hh).*": partial(_times, epoch="1960-01-01", unit=0.001),
    r"%-?t?w.*": partial(_periods, per_year=52),
    r"%-?t?m.*": partial(_periods, per_year=12),
    r"%-?t?q.*": partial(_periods, per_year=4),
    r"%-?t?h.*": partial(_periods, per_year=2),
    _YEARS: partial(_periods, per_year=1, epoch=0),
}
# Whatever part of a date a SAS format shows, the cell holds seconds or else days.
_SAS: _Clocks = {
    r"(?i)(DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|NLDATM[A-Z]*|EURDFDT"
    r"|(E|B|IS)8601(D[NTXZ]|LX))[\d.]*": partial(_times, epoch="1960-01-01", unit=1),
    r"(?i)(DATE|DAY|DOWNAME|JULDAY|JULIAN|MONNAME|MONTH|MONYY|QTRR?|YEAR|YYMON|WEEKDAY"
    r"|(WEEK|WORD)DAT[EX]|(YY)?WEEK[UVW]|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?"
    r"|NLDATE[A-Z]*|EURDF(DD|DE|DN|DWN|MN|MY|WDX|WKX)|MINGUO|NENGO|(E|B|IS)8601DA)[\d.]*": _DAYS,
}
_CLOCKS = {".dta": _STATA, ".sas7bdat": _SAS, ".xpt": _SAS}


def package_source(engine: duckdb.DuckDBPyConnection, config: Config, path: Path) -> Source:
    data, clocks = config.data, _CLOCKS.get(path.suffix.lower(), _SPSS)
    _, meta = read_package(path, data.encoding, metadataonly=True)
    most = limits.PACKAGE_CELLS // max(meta.number_columns, 1)
    too_large = InputError(
        f"{path} is over the limit of {limits.PACKAGE_CELLS:,} cells for such a file. Save it as "
        "CSV or Parquet, and name this file as its data.codebook."
    )
    if (meta.number_rows or 0) > most:
        raise too_large
    # Left to pyreadstat, one date beyond the calendar would stop the whole table.
    columns, _ = read_package(
        path, data.encoding, row_limit=most + 1, disable_datetime_conversion=True
    )
    if any(len(x) > most for x in columns.values()):
        raise too_large
    labels = value_labels(path, data.encoding, meta)
    for name, cells in columns.items():
        kind, shown = meta.readstat_variable_types[name], meta.original_variable_types[name] or ""
        dtype = {"string": object, "float": np.float32}.get(kind, np.float64)
        stored = pd.Series(np.array(cells, dtype=dtype), dtype=dtype)
        form = next((x for x in clocks if re.fullmatch(x, shown)), None)
        # A year is a fair number too, and stays one where the config takes it so.
        plain = form == _YEARS and _read_as(config, name) not in (None, "date")
        if form and not plain and kind != "string":
            columns[name] = pd.Series(clocks[form](stored.to_numpy(np.float64)))
        else:
            columns[name] = _relabelled(config, name, stored, labels.get(name, {}))
    source = frame_source(engine, pd.DataFrame(columns, copy=False), str(path), data.decimal or ".")
    # These are the columns that the file could declare as its own code book.
    labelled = frozenset(x for x, y in labels.items() if y and not made_from_rows(y))
    return replace(source, labelled=labelled)
