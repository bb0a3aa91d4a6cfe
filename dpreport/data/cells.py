"""From a cell's text to its value. No function here lets one cell affect another."""

import datetime
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from dpreport.config.attribute import EPOCH
from dpreport.config.data import SPREADSHEET
from dpreport.config.fields import ANY, any_date, missing_numbers, number_pattern
from dpreport.data.sql.table import Table
from dpreport.model import AttributeType, Floats
from dpreport.schema.labels import Spellings, label_key, narrow

_CLOCK = re.compile(
    r"[ T,](\d{1,2}):(\d\d)(?::\d\d(?:[.,]\d+)?)? ?([AP]M)? ?(Z|UTC|([-+])(\d\d):?(\d\d)?)?$",
    re.IGNORECASE,
)
_DAY_MINUTES = 24 * 60
# The days of 1900 to 2199. Any other stands for no date, and no zone moves it.
_ZONED_DAYS = (-25_567, 84_005)
_TIME = re.compile(
    r"[ T,]+\d{1,2}:\d\d(:\d\d([.,]\d+)?)?( ?[AaPp][Mm])?( ?(Z|UTC|[-+][\d:]{2,5}))?$"
)
_SERIAL_DAY = re.compile(r"(\d{1,6})([.,]\d*)?")
_SERIAL_1970 = 25_569
CURRENCY = "$€£¥₹"
_SPACES = " \u00a0\u202f\u2009"
_GROUPERS = {".": f",'’{_SPACES}", ",": f".'’{_SPACES}"}


def local_minutes(text: str, day: float, zone: str | None = None) -> float:
    """The minutes from the start of a text's `day`, as written, to its time in a zone or in UTC.

    A time with no offset is local already. A text with no time gives NaN.

    >>> local_minutes("1970-01-01T23:30:00-08:00", 0), local_minutes("1/1/70 1:05 PM", 0)
    (1890.0, 785.0)
    >>> local_minutes("1970-01-01T03:00Z", 0, "America/New_York")
    -120.0
    """
    if not (found := _CLOCK.search(text)):
        return np.nan
    hour, minute, half, zoned, sign, hours, minutes = found.groups("")
    clock = 60 * (int(hour) % 12 + 12 * (half.upper() == "PM") if half else int(hour)) + int(minute)
    if not zoned:
        return float(clock) if clock < _DAY_MINUTES else np.nan
    clock -= int(f"{sign}1") * (60 * int(hours or 0) + int(minutes or 0))
    if zone and _ZONED_DAYS[0] <= day <= _ZONED_DAYS[1]:
        instant = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC) + datetime.timedelta(
            day, minutes=clock
        )
        offset = instant.astimezone(ZoneInfo(zone)).utcoffset() or datetime.timedelta()
        clock += offset // datetime.timedelta(minutes=1)
    return float(clock)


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


def parse_dates(
    texts: Sequence[str], date_format: str | None, *, loose: bool = False, zone: str | None = None
) -> Floats:
    """Days since 1970, in the `zone` or else UTC where an offset is given.

    ISO 8601 is read whatever the format. With `loose`, so is any text that can spell only one day.
    """
    days, minutes = _days_and_minutes(texts, date_format, loose, zone)
    return days + np.nan_to_num(minutes) // _DAY_MINUTES


def _days_and_minutes(
    texts: Sequence[str], date_format: str | None, loose: bool, zone: str | None
) -> tuple[Floats, Floats]:
    timed = date_format and re.search("%[HIXc]", date_format)
    codes, days = pd.factorize(np.array(texts if timed else [*map(without_time, texts)], object))
    written = np.array([_day(text, date_format, loose) for text in days], dtype=np.float64)[codes]
    pairs = zip(texts, written.tolist(), strict=True)
    return written, np.array([local_minutes(x, y, zone) if ":" in x else np.nan for x, y in pairs])


def _formatted_hour(text: str, date_format: str | None) -> float:
    """The hour of a time that only its format shows, as in 202401311405."""
    if date_format == SPREADSHEET and (serial := _SERIAL_DAY.fullmatch(text)):
        seconds = round(float("0." + (serial[2] or ".")[1:]) * 86_400)
        return min(seconds // 3600, 23)
    with suppress(ValueError):
        if date_format and re.search("%[HI]", date_format):
            return datetime.datetime.strptime(text, date_format).hour
    return np.nan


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
    zone: str | None = None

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
        return parse_dates(texts, self.date_format, loose=self.any_date, zone=self.zone)

    def hours(self, texts: Sequence[str]) -> Floats:
        """Each date's hour of the day, or NaN where it has no time."""
        texts = self.trim(texts)
        days, minutes = _days_and_minutes(texts, self.date_format, self.any_date, self.zone)
        hours = minutes % _DAY_MINUTES // 60
        for i in np.flatnonzero(np.isnan(hours) & ~np.isnan(days)):
            hours[i] = _formatted_hour(texts[i], self.date_format)
        return np.where(np.isnan(days), np.nan, hours)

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
        zone=data.timezone,
    )
