"""From a cell's text to its value. No function here lets one cell affect another."""

import datetime
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dpreport.attributes.labels import label_key
from dpreport.config.attribute import EPOCH
from dpreport.model import AttributeType, Floats

_TIME = re.compile(
    r"[ T,]+\d{1,2}:\d\d(:\d\d([.,]\d+)?)?( ?[AaPp][Mm])?( ?(Z|UTC|[-+][\d:]{2,5}))?$"
)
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
_PLAIN = re.compile(r"-?\d+(?:\.\d+)?", re.ASCII)
_TO_PYTHON = {
    mark: str.maketrans(f"{mark}−(", ".--", f"{_GROUPERS[mark]}{CURRENCY}%)") for mark in ".,"
}


def parse_numbers(texts: Sequence[str], mark: str) -> Floats:
    """NaN where a text is no finite number. A currency or per cent sign is passed over."""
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
    """Accounts write the minus last."""
    return -float(text[:-1]) if text[-1] == "-" else float(text)


def without_time(text: str) -> str:
    return _TIME.sub("", text) if ":" in text else text


def parse_dates(texts: Sequence[str], date_format: str | None) -> Floats:
    """Days since 1970, by the date as written. ISO 8601 is read whatever the format."""
    timed = date_format and re.search("%[HIXc]", date_format)
    codes, days = pd.factorize(np.array(texts if timed else [*map(without_time, texts)], object))
    return np.array([_day(text, date_format) for text in days], dtype=np.float64)[codes]


def _day(text: str, date_format: str | None) -> float:
    if date_format:
        try:
            return (datetime.datetime.strptime(text, date_format).date() - EPOCH).days
        except ValueError:
            pass
    try:
        return (datetime.date.fromisoformat(without_time(text)) - EPOCH).days
    except ValueError:
        return np.nan


@dataclass(frozen=True)
class Format:
    """All that it takes to read one column's cells."""

    type: AttributeType
    missing: frozenset[str]
    decimal: str = "."
    date_format: str | None = None
    match_case: bool = False

    def trim(self, texts: Sequence[str]) -> list[str]:
        """Without padding, and blank where missing."""
        missing = self.missing
        return ["" if (text := x.strip()) in missing else text for x in texts]

    def numbers(self, texts: Sequence[str]) -> Floats:
        if self.type == "date":
            return parse_dates(self.trim(texts), self.date_format)
        numbers = parse_numbers(self.trim(texts), self.decimal)
        return np.rint(numbers) + 0.0 if self.type == "integer" else numbers

    def keys(self, texts: Sequence[str]) -> list[str | None]:
        return [label_key(x, match_case=self.match_case) or None for x in self.trim(texts)]

    def parse(self, cells: "pd.Series[str]") -> "Floats | pd.Categorical[str]":
        """A whole column, by way of its distinct texts. Categories come as their keys."""
        codes, texts = pd.factorize(np.asarray(cells, dtype=object))
        if self.type != "category":
            return self.numbers(texts.tolist())[codes]
        merged, keys = pd.factorize(np.array(self.keys(texts.tolist()), dtype=object))
        return pd.Categorical.from_codes(merged[codes], pd.Index(keys, dtype="str"))
