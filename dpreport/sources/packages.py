"""The rows of a Stata, SPSS or SAS file. Declared missing codes come as blanks."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dpreport import limits
from dpreport.config import Config
from dpreport.config.codebook.packages import made_from_rows, read_package, value_labels
from dpreport.config.data import Data
from dpreport.errors import InputError
from dpreport.sources.labels import read_as, relabelling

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


@dataclass(frozen=True)
class Package:
    """A file's columns as it stores them, with their value labels and display formats."""

    stored: dict[str, "pd.Series[Any]"]
    labels: dict[str, dict[Any, str]]
    formats: dict[str, str]
    clocks: _Clocks

    def cells(self, config: Config) -> pd.DataFrame:
        return pd.DataFrame({x: self._column(config, x) for x in self.stored}, copy=False)

    @property
    def labelled(self) -> frozenset[str]:
        """The columns that the file could declare as its own code book."""
        return frozenset(x for x, y in self.labels.items() if y and not made_from_rows(y))

    def _column(self, config: Config, name: str) -> "pd.Series[Any]":
        cells, shown = self.stored[name], self.formats[name]
        form = next((x for x in self.clocks if re.fullmatch(x, shown)), None)
        # A year is a fair number too, and stays one where the config takes it so.
        plain = form == _YEARS and read_as(config, name) not in (None, "date")
        if form and not plain and cells.dtype != object:
            return pd.Series(self.clocks[form](cells.to_numpy(np.float64)))
        if not (labels := self.labels.get(name)):
            return cells
        complete = bool(cells.dropna().isin(list(labels)).all())
        texts = relabelling(config, name, labels, complete=complete)
        return pd.Series([texts.get(x, x) for x in cells], dtype=object) if texts else cells


def read_rows(data: Data, path: Path) -> Package:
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
    stored = {}
    for name in list(columns):
        cells, kind = columns.pop(name), meta.readstat_variable_types[name]
        if len(cells) > most:
            raise too_large
        dtype = {"string": object, "float": np.float32}.get(kind, np.float64)
        stored[name] = pd.Series(np.array(cells, dtype=dtype), dtype=dtype)
    formats = {x: meta.original_variable_types[x] or "" for x in stored}
    labels = value_labels(path, data.encoding, meta)
    return Package(stored, labels, formats, _CLOCKS.get(path.suffix.lower(), _SPSS))
