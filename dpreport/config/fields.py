"""The kinds of value that config keys take, and the small files that they name."""

import datetime
import os
import re
import sys
import zoneinfo
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationInfo,
)

from dpreport import limits
from dpreport.errors import InputError, suggest

Period = Literal["year", "quarter", "month", "week", "day"]
PERIODS: tuple[Period, ...] = get_args(Period)
# Bins that come round again. Each makes a category of a date, with these labels.
Cycle = Literal["hour", "weekday"]
CYCLES: dict[Cycle, list[str]] = {
    "hour": [str(x) for x in range(24)],
    "weekday": ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"],
}
# The date format that reads any text which can spell only one day.
ANY = "any"
_ORDERS = ["%Y %m %d", "%d %m %Y", "%m %d %Y"]
_ORDERS += [x.replace("%m", month) for x in _ORDERS for month in ("%b", "%B")]
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*", re.IGNORECASE)


def column_key(name: str) -> str:
    """A column's name without case or padding, by which a header matches the config."""
    return name.strip().casefold()


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    if "\0" in str(path):
        raise ValueError("holds a character that no path may")
    # Where `Path.expanduser` would raise, an unknown ~user stays as it is written.
    return folder / os.path.expanduser(path)  # noqa: PTH111


def _is_number(value: object) -> bool:
    """Finite, and not an integer too long for a float."""
    numeric = isinstance(value, int | float) and not isinstance(value, bool)
    return numeric and abs(value) <= sys.float_info.max  # type: ignore[arg-type]


def _epsilon(value: Any) -> Any:
    low, high = limits.EPSILON_RANGE
    if not (_is_number(value) and low <= value <= high):
        raise ValueError(f"must be a number from {low:f} to {high:,.0f}, not {value!r:.30}")
    return value


def _expand(grid: Any) -> Any:
    if isinstance(grid, dict):
        if set(grid) != {"from", "to", "step"} or not all(map(_is_number, grid.values())):
            raise ValueError("a range is written { from = 0.1, to = 1, step = 0.1 }")
        if grid["step"] <= 0 or grid["to"] < grid["from"]:
            raise ValueError("a range needs a step above 0, and `to` no less than `from`")
        steps = (grid["to"] - grid["from"]) / grid["step"] + 1e-9
        if steps >= limits.GRID_POINTS:
            raise ValueError(f"has over {limits.GRID_POINTS:,} points; use a larger step")
        return [round(grid["from"] + i * grid["step"], 10) for i in range(int(steps) + 1)]
    return grid if isinstance(grid, list | tuple) else [grid]


def _bins(bins: Any) -> Any:
    if bins in ("auto", "log", "sturges", *PERIODS, *CYCLES) or (
        type(bins) is int and 1 <= bins <= limits.BINS
    ):
        return bins
    if isinstance(bins, list | tuple) and 2 <= len(bins) <= limits.BINS + 1:
        return [_point(edge) for edge in bins]
    raise ValueError(
        f'must be "auto", "log", "sturges", a number of bins up to {limits.BINS:,}, a list of '
        'edges, or for dates "year", "quarter", "month", "week", "day", "weekday" or "hour"'
    )


def as_cycle(bins: object) -> Cycle | None:
    return next((x for x in CYCLES if x == bins), None)


def _time_zone(name: str) -> str:
    """A place's zone. An abbreviation such as CET has summer time in one engine and not another."""
    places = [x for x in zoneinfo.available_timezones() if "/" in x]
    if name != "UTC" and name not in places:
        hint = suggest(name, places)
        hint = f". {hint}" if hint.startswith("Did") else ""
        raise ValueError(f'must be "UTC" or a place such as "Europe/London", not "{name}"{hint}')
    return name


File = Annotated[Path, AfterValidator(_beside_config)]
TimeZone = Annotated[str, AfterValidator(_time_zone)]
Epsilon = Annotated[float, BeforeValidator(_epsilon)]
Positive = Annotated[float, Field(gt=0, le=1e18, strict=True)]
Fraction = Annotated[float, Field(ge=0, le=1, strict=True)]
Delta = Annotated[float, Field(ge=1e-30, lt=1, strict=True)]
Trials = Annotated[int, Field(ge=1, le=limits.TRIALS, strict=True)]
Names = Annotated[list[str], Field(min_length=1), AfterValidator(lambda x: list(dict.fromkeys(x)))]

# One number, a list, or { from, to, step }; always held as a rising list.
GRID = (Field(min_length=1), BeforeValidator(_expand), AfterValidator(lambda x: sorted(set(x))))
EpsilonGrid = Annotated[list[Epsilon], *GRID]
SensitivityGrid = Annotated[list[Annotated[Positive, Field(ge=1e-9)]], *GRID]


def _point(value: Any) -> Any:
    if isinstance(value, str):
        try:
            value = datetime.date.fromisoformat(value)
        except ValueError:
            raise ValueError(f'"{value}" is not a number or a date such as 2024-01-31') from None
    if type(value) is not datetime.date and not (_is_number(value) and abs(value) <= 1e15):
        raise ValueError(f"must be a number within ±1e15 or a date, not {value!r:.30}")
    if _is_number(value) and 0 < abs(value) < 1e-30:
        raise ValueError(f"must be 0 or at least 1e-30 from it, not {value!r}")
    return value


Point = Annotated[float | datetime.date, BeforeValidator(_point)]
Bins = Annotated[
    Literal["auto", "log", "sturges"] | Period | Cycle | int | list[Point], BeforeValidator(_bins)
]


class Numeral(str):
    """A label that was written as a number. It matches by value, so 1 matches 1.0."""


def as_label(given: Any) -> str:
    if isinstance(given, str):
        return given
    if isinstance(given, bool | datetime.date):
        return str(given).lower()
    if not _is_number(given):
        raise ValueError(f"must be text in quotes or a number, not {given!r:.30}")
    return Numeral(int(given) if given % 1 == 0 else given)


def as_code(key: Any) -> str:
    """A key of a table is always text. One that is a number in its plainest form is that number."""
    plain = isinstance(key, str) and re.fullmatch(r"-?(0|[1-9]\d*)(\.\d*[1-9])?", key, re.ASCII)
    return Numeral(key) if plain else as_label(key)


def _terms(given: Any) -> list[Any]:
    terms = list(given) if isinstance(given, list | tuple) else [given]
    plain = (type(x) in (str, bool, datetime.date) or _is_number(x) for x in terms)
    if not (terms and all(plain)):
        raise ValueError('must be a range such as [18, 64], or labels such as ["A", "B"]')
    return terms


Label = Annotated[str, PlainValidator(as_label), PlainSerializer(str)]
Code = Annotated[str, PlainValidator(as_code), PlainSerializer(str)]
# For each column an inclusive range, or labels. schema/conditions.py gives them a meaning.
Where = dict[str, Annotated[list[Any], BeforeValidator(_terms)]]


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


def lines_of_file(given: Any, info: ValidationInfo) -> Any:
    """The filled lines of a file, where a text names one in place of a list."""
    if not isinstance(given, str | Path):
        return given
    try:
        text = read_text(path := _beside_config(Path(given), info))
    except InputError as error:
        raise ValueError(f"{error} Name a file with a label on each line, or give a list") from None
    if not (lines := [x.strip() for x in text.split("\n") if x.strip()]):
        raise ValueError(f"{path} is empty. Write a label on each line")
    return list(dict.fromkeys(lines))


def number_pattern(mark: str, *, padded: bool = False) -> str:
    """A number that every engine reads alike. Unless `padded`, 009 is a code and not 9.

    The other mark can set off no thousands before one or two zeros, so it is a decimal one there.
    """
    whole = "[0-9]{1,15}" if padded else "(0|[1-9][0-9]{0,14})"
    return f"[-+]?{whole}([{mark}][0-9]{{1,30}}([eE][-+]?[0-9]{{1,2}})?|[.,]00?)?"


def missing_numbers(marks: Iterable[str], mark: str) -> list[float]:
    """The values of those marks that are numbers.

    >>> missing_numbers(["", "NA", "-9", "99,9", "009"], ",")
    [-9.0, 99.9]
    """
    plain = re.compile(number_pattern(f".{mark}"))
    return sorted(float(x.replace(",", ".")) for x in marks if plain.fullmatch(x))


def any_date(text: str) -> datetime.date | None:
    """The day that a text spells in any usual order of its parts, unless it could spell two.

    >>> any_date("Friday, January 26th, 2024"), any_date("03/04/2024")
    (datetime.date(2024, 1, 26), None)
    """
    parts = re.findall(r"(\d+)(?:st|nd|rd|th)?|([^\W\d]+)", _WEEKDAY.sub("", text))
    days = set()
    for order in _ORDERS:
        with suppress(ValueError):
            days.add(datetime.datetime.strptime(" ".join(map("".join, parts)), order).date())
    return days.pop() if len(days) == 1 else None
