"""The rows of a Stata, SPSS or SAS file. Declared missing codes come as blanks."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dpreport import limits
from dpreport.config.codebook.packages import made_from_rows, read_package, value_labels
from dpreport.config.data import Data
from dpreport.errors import InputError

_DAY = 86_400
# The display formats of dates: each one's epoch, and the seconds in its unit.
_Clocks = list[tuple[str, str, float]]
_SPSS: _Clocks = [(r"([AEJS]?DATE|DATETIME|YMDHMS|MOYR|QYR|WKYR)[\d.]*", "1582-10-14", 1)]
_STATA: _Clocks = [
    (r"%-?t?d.*", "1960-01-01", _DAY),
    (r"%-?t[cC](?!HH|Hh|hh).*", "1960-01-01", 0.001),
]
_SAS: _Clocks = [
    (r"(DATETIME|DATEAMPM|MDYAMPM|(E|B|IS)8601D[TN])[\d.]*", "1960-01-01", 1),
    (
        r"(DATE|(WEEK|WORD)DAT[EX]|MONYY|(DDMMYY|MMDDYY|YYMMDD)[BCDNPS]?|(E|B|IS)8601DA)[\d.]*",
        "1960-01-01",
        _DAY,
    ),
]
_CLOCKS = {".sav": _SPSS, ".zsav": _SPSS, ".dta": _STATA, ".sas7bdat": _SAS, ".xpt": _SAS}
_CALENDAR = np.array(["0001-01-01", "9999-12-31"], "datetime64[s]")


def read_rows(data: Data, path: Path) -> tuple[pd.DataFrame, frozenset[str]]:
    """The cells, and the columns that hold labelled codes."""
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
    labels, clocks = value_labels(path, data.encoding, meta), _CLOCKS[path.suffix.lower()]
    found = {}
    for name in list(columns):
        cells, kind = columns.pop(name), meta.readstat_variable_types[name]
        if len(cells) > most:
            raise too_large
        shown = meta.original_variable_types[name] or ""
        clock = next(((x, y) for form, x, y in clocks if re.fullmatch(form, shown)), None)
        if made_from_rows(words := labels.get(name, {})):
            # Such codes shift when a row is added, and the words do not.
            found[name] = pd.Series([words.get(x, x) for x in cells], dtype=object)
        elif kind == "string":
            found[name] = pd.Series(cells, dtype=object)
        else:
            numbers = np.array(cells, dtype=np.float32 if kind == "float" else np.float64)
            found[name] = pd.Series(_times(numbers, *clock) if clock else numbers)
    coded = frozenset(x for x, y in labels.items() if y and not made_from_rows(y))
    return pd.DataFrame(found, copy=False), coded


def _times(numbers: Any, epoch: str, unit: float) -> Any:
    """Missing where they lie beyond the calendar."""
    first, last = (_CALENDAR - np.datetime64(epoch, "s")).astype(np.float64) / unit
    numbers = numbers.astype(np.float64)
    known = (first <= numbers) & (numbers <= last)
    elapsed = np.rint(np.where(known, numbers, 0) * unit * 1000).astype(np.int64) * 1000
    times = np.datetime64(epoch, "us") + elapsed.astype("timedelta64[us]")
    return np.where(known, times, np.datetime64("NaT", "us"))
