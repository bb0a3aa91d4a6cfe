"""From a cell's text to its value. No function here lets one cell affect another."""

import datetime
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from dpreport.config.attribute import EPOCH
from dpreport.config.data import SPREADSHEET
from dpreport.config.fields import ANY, any_date, missing_numbers, number_pattern
from dpreport.data.sql.table import Table
from dpreport.model import AttributeType, Floats
from dpreport.schema.labels import Spellings, label_key, narrow

_ZONED = re.compile(
    r"[ T,](\d{1,2}):(\d\d)(?::\d\d(?:[.,]\d+)?)? ?([AP]M)? ?([-+])(\d\d):?(\d\d)?$", re.IGNORECASE
)


def days_to_utc(texts: Sequence[str]) -> Floats:
    """What to add to each date as written, so that one instant has one day in any zone.

    >>> days_to_utc(["2025-03-01T23:30:00-08:00", "2025-03-02T07:30:00Z"]).tolist()
    [1.0, 0.0]
    """
    return np.array([_shift(x) if ":" in x else 0 for x in texts], dtype=np.float64)


def _shift(text: str) -> int:
    if not (found := _ZONED.search(text)):
        return 0
    hour, minute, half, sign, hours, minutes = found.groups("")
    clock = int(hour) % 12 + 12 * (half.upper() == "PM") if half else int(hour)
    offset = int(f"{sign}1") * (60 * int(hours) + int(minutes or 0))
    return (60 * clock + int(minute) - offset) // (24 * 60)


_TIME = re.compile(
    r"[ T,]+\d{1,2}:\d\d(:\d\d([.,]\d+)?)?( ?[AaPp][Mm])?( ?(Z|UTC|[-+][\d:]{2,5}))?$"
)
_SERIAL_DAY = re.compile(r"(\d{1,6})([.,]\d*)?")
_SERIAL_1970 = 25_569
CURRENCY = "$€£¥₹"
_SPACES = " \u00a0\u202f\u2009"
_GROUPERS = {".": f",'’{_SPACES}", ",": f".'’{_SPACES}"}


def _number_pattern(mark: str) -> re.Pattern[str]:
    # Thousands come in threes, or in India in twos before the last three.
    grouper = f"[{_GROUPERS[mark]}]"
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{grouper}\d{{3}})+|[1-9]\d?(?:{grouper}\d\d)+{grouper}\d{{3}}"
    digits = rf"(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"
    before, after = f"(?:[{CURRENCY}][{_SPACES}]?)?", f"(?:[{_SPACES}]?[{CURRENCY}%])?"
    signed = f"(?:[-+−]?{before}|{before}[-−]){digits}{after}"
    return re.compile(rf"{signed}|\({before}{digits}{after}\)|{digits}-")


_NUMBER = {mark: _number_pattern(mark) for mark in ".,"}
# A number amid other text, as in "EUR 95" or "-12.5 kg". A minus may stand before either.
_AMID = re.compile(r"([-−]?)(?:\D*?[^\W\d_]\.|\D*?)([-−]?[.,]?\d(?:.*\d)?)\D*")
_PLAIN = re.compile(r"-?\d+(?:\.\d+)?", re.ASCII)
_TO_PYTHON = {
    mark: str.maketrans(f"{mark}−(", ".--", f"{_GROUPERS[mark]}{CURRENCY}%)") for mark in ".,"
}


def parse_numbers(texts: Sequence[str], mark: str) -> Floats:
    """The number in each text, or NaN if it is no finite one. A currency or % is passed over."""
    plain, dressed, table = _PLAIN.fullmatch, _NUMBER[mark].fullmatch, _TO_PYTHON[mark]
    numbers = np.array(
        [
            float(x)
            if mark == "." and plain(x)
            else (_number(x.translate(table)) if dressed(x) else np.nan)
            for x in texts
        ],
        dtype=np.float64,
    )
    # Adding zero makes −0 the same value as 0.
    return np.where(np.isfinite(numbers), numbers + 0.0, np.nan)


def _number(text: str) -> float:
    """A plain number, whose minus may come last, as in accounts."""
    return -float(text[:-1]) if text[-1] == "-" else float(text)


def without_time(text: str) -> str:
    return _TIME.sub("", text) if ":" in text else text


def parse_dates(texts: Sequence[str], date_format: str | None, *, loose: bool = False) -> Floats:
    """Days since 1970, in UTC where an offset is given. ISO 8601 is read whatever the format.

    With `loose`, so is any other text that can spell only one day.
    """
    timed = date_format and re.search("%[HIXc]", date_format)
    codes, days = pd.factorize(np.array(texts if timed else [*map(without_time, texts)], object))
    written = np.array([_day(text, date_format, loose) for text in days], dtype=np.float64)[codes]
    return written + days_to_utc(texts)


def _day(text: str, date_format: str | None, loose: bool) -> float:
    if date_format == SPREADSHEET:
        if serial := _SERIAL_DAY.fullmatch(text):
            return int(serial[1]) - _SERIAL_1970
    elif date_format:
        try:
            return (datetime.datetime.strptime(text, date_format).date() - EPOCH).days
        except ValueError:
            pass
    # pandas writes 20240131.0 where the column has blanks.
    day = without_time(text).removesuffix(".0")
    try:
        return (datetime.date.fromisoformat(day) - EPOCH).days
    except ValueError:
        return (found - EPOCH).days if loose and (found := any_date(day)) else np.nan


@dataclass(frozen=True)
class Format:
    """All that it takes to read one column's cells."""

    type: AttributeType
    missing: frozenset[str]
    decimal: str = "."
    date_format: str | None = None
    match_case: bool = False
    spellings: Spellings = field(default_factory=Spellings)
    thousands: str | None = None
    bare_number: bool = True
    any_date: bool = False

    @property
    def by_day(self) -> "Format":
        """The format for timestamps whose times of day the engine has cut off."""
        day = self.date_format and re.split("%[HI]", self.date_format)[0].strip(" T,")
        return replace(self, date_format=day)

    def trim(self, texts: Sequence[str]) -> list[str]:
        """The texts without padding, and blank where missing."""
        missing = self.missing
        trimmed = ["" if (text := narrow(x).strip()) in missing else text for x in texts]
        if self.type in ("integer", "real") and (self.thousands or not self.bare_number):
            trimmed = [*map(self._bare, trimmed)]
        if self.type == "date":
            marks = self._days(sorted(missing))
        else:
            marks = np.array(missing_numbers(missing, self.decimal))
        if np.isnan(marks).all():
            return trimmed
        gone = np.isin(self._values(trimmed), marks)
        return ["" if blank else x for x, blank in zip(trimmed, gone.tolist(), strict=True)]

    def _bare(self, text: str) -> str:
        text = text.replace(self.thousands or "", "")
        amid = not self.bare_number and _AMID.fullmatch(text)
        return amid[1] + amid[2] if amid else text

    def _days(self, texts: Sequence[str]) -> Floats:
        return parse_dates(texts, self.date_format, loose=self.any_date)

    def _values(self, texts: Sequence[str]) -> Floats:
        """The value of each text. Among labels, only a plainly written number has one."""
        if self.type == "date":
            return self._days(texts)
        if self.type != "category":
            return parse_numbers(texts, self.decimal)
        plain = re.compile(number_pattern(self.decimal)).fullmatch
        return np.array([float(x.replace(",", ".")) if plain(x) else np.nan for x in texts])

    def labels(self, texts: Sequence[str]) -> list[str]:
        """Trimmed, with each code or number as the config names it."""
        trimmed = self.trim(texts)
        if not self.spellings.by_key:
            return trimmed
        return [x and self.spellings.label(x, self.decimal) for x in trimmed]

    def numbers(self, texts: Sequence[str]) -> Floats:
        if self.type == "date":
            return self._days(self.trim(texts))
        numbers = parse_numbers(self.trim(texts), self.decimal)
        return np.rint(numbers) + 0.0 if self.type == "integer" else numbers

    def keys(self, texts: Sequence[str]) -> list[str | None]:
        return [label_key(x, match_case=self.match_case) or None for x in self.labels(texts)]

    def parse(self, cells: "pd.Series[str]") -> "Floats | pd.Categorical[str]":
        """A whole column, by way of its distinct texts. Categories come as their keys."""
        codes, texts = pd.factorize(np.asarray(cells, dtype=object))
        if self.type != "category":
            return self.numbers(texts.tolist())[codes]
        merged, keys = pd.factorize(np.array(self.keys(texts.tolist()), dtype=object))
        return pd.Categorical.from_codes(merged[codes], pd.Index(keys, dtype="str"))


def declared_format(table: Table, column: int) -> Format:
    """What the config says of a column, with a point and ISO 8601 where it says nothing."""
    config, name = table.config, table.source.header[column]
    data, settings = config.data, config.attribute(name)
    loose = settings.date_format == ANY
    return Format(
        settings.declared_type or ("real" if settings.declared_bounds else "category"),
        missing=frozenset(map(narrow, config.missing(name))),
        decimal=table.decimal_mark(column),
        date_format=data.date_format if loose else settings.date_format or data.date_format,
        match_case=settings.match_case,
        spellings=Spellings.of(settings),
        thousands=settings.thousands,
        bare_number=settings.bare_number,
        any_date=loose,
    )
