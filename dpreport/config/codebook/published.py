"""Code books in JSON: Frictionless Table Schema, and dictionaries of codes such as NIST's."""

import datetime
import json
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, TypeAdapter, ValidationError

from dpreport.config.codebook.entries import Entry, coded, ranged
from dpreport.config.fields import Label, Numeral, any_date, as_code, read_text
from dpreport.errors import InputError

_NUMBER: TypeAdapter[Any] = TypeAdapter(int | float | None, config=ConfigDict(allow_inf_nan=False))
_NUMBERS, _DATES = ("integer", "number", "year"), ("date", "datetime", "yearmonth")


def _worded(given: Any) -> Any:
    return given if isinstance(given, dict) else {"value": given}


class _Value(BaseModel):
    value: Label
    label: str = ""


_Values = list[Annotated[_Value, BeforeValidator(_worded)]]
_VALUES = TypeAdapter(_Values)


class _Constraints(BaseModel):
    enum: list[Any] = []
    minimum: int | float | str | None = None
    maximum: int | float | str | None = None
    exclusiveMinimum: int | float | str | None = None
    exclusiveMaximum: int | float | str | None = None


class _Field(BaseModel):
    name: str
    title: str | None = None
    description: str | None = None
    type: str = "any"
    format: str = "default"
    decimalChar: str | None = None
    groupChar: str | None = None
    bareNumber: bool = True
    categories: _Values = []
    constraints: _Constraints = _Constraints()
    missingValues: _Values | None = None
    trueValues: list[str] = ["true", "1"]
    falseValues: list[str] = ["false", "0"]


class _Schema(BaseModel):
    fields: list[_Field]
    missingValues: _Values = []
    primaryKey: str | list[str] = []


class _Column(BaseModel):
    description: str | None = None
    values: dict[str, str | int | float] = {}


def published_entries(path: Path, table: Path | None) -> dict[str, Entry]:
    try:
        book = json.loads(read_text(path))
        # Half of a surrogate pair is valid JSON, and no text.
        json.dumps(book, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno} is not valid JSON: {error.msg}.") from None
    except (RecursionError, ValueError):
        raise InputError(f"{path} is nested too deeply, or has a broken number or text.") from None
    entries, name = {}, ""
    try:
        if isinstance(book, dict) and isinstance(book.get("resources"), list):
            book = _resource(book["resources"], path, table)
        elif isinstance(book, dict) and isinstance(book.get("schema"), dict):
            book = book["schema"] if "fields" in book["schema"] else book
        if isinstance(book, dict) and isinstance(book.get("fields"), list):
            schema = _Schema.model_validate(book)
            for name, field in {x.name: x for x in schema.fields}.items():
                entries[name] = _from_schema(field, schema)
        else:
            for name, column in TypeAdapter(dict[str, _Column]).validate_python(book).items():
                entries[name] = _from_dictionary(column)
    except ValidationError as error:
        if name:
            raise InputError(f'{path}: the range of "{name}" must be given in numbers.') from None
        where = ".".join(map(str, error.errors()[0]["loc"][:3]))
        raise InputError(
            f"{path} is no code book that can be read{f' (see {where})' * bool(where)}. It must be "
            'a Table Schema, or like {"SEX": {"values": {"1": "Male"}}, "AGE": {"values": '
            '{"min": 0, "max": 99}}}.'
        ) from None
    return entries


def _resource(resources: list[Any], path: Path, table: Path | None) -> Any:
    """The schema of a data package's only table, or of the one with this file's name."""
    found = [x for x in resources if isinstance(x, dict) and isinstance(x.get("schema"), dict)]
    if len(found) > 1 and table:
        found = [x for x in found if PurePosixPath(str(x.get("path"))).name == table.name]
    if len(found) != 1:
        raise InputError(f"{path} holds no one schema for this table. Name the schema's own file.")
    return found[0]["schema"]


def _from_dictionary(column: _Column) -> Entry:
    words = {as_code(x): str(y) for x, y in column.values.items()}
    numbers = sorted((x for x in words if isinstance(x, Numeral)), key=float)
    others = [x for x in words if x not in {*numbers}]
    if {"min", "max"} <= words.keys():
        low, high = (_NUMBER.validate_python(column.values[x]) for x in ("min", "max"))
        if low <= high:
            points = [low, high, *map(_NUMBER.validate_python, numbers)]
            low, high = min(points), max(points)
        entry = ranged("real" if low % 1 or high % 1 else "integer", low, high)
        entry["missing"] = [x for x in others if x not in ("min", "max")]
    elif words.keys() & {"min", "max"}:
        entry = {}
    else:
        entry = coded({x: words[x] for x in (*numbers, *others)})
    return entry | {"description": column.description}


def _from_schema(field: _Field, schema: _Schema) -> Entry:
    marks = schema.missingValues if field.missingValues is None else field.missingValues
    missing = [as_code(str(x.value)) for x in marks if x.value]
    entry = _values(field, missing)
    entry["missing"] = [*missing, *entry.get("missing", ())]
    if schema.primaryKey in (field.name, [field.name]):
        entry = {"role": "identifier"}
    return entry | {"description": field.title or field.description}


def _values(field: _Field, missing: list[str]) -> Entry:
    if field.type == "boolean":
        words = dict.fromkeys(map(as_code, field.trueValues), "true")
        words |= dict.fromkeys(map(as_code, field.falseValues), "false")
        return {"type": "category", "categories": list(words), "labels": words}
    if field.type not in (*_NUMBERS, *_DATES, "string", "any", "time", "duration"):
        return {}
    allowed = [x.value for x in _VALUES.validate_python(field.constraints.enum)]
    words = {x.value: x.label for x in field.categories}
    # An `enum` may narrow the categories.
    listed = [x for x in words if not allowed or x in allowed] or allowed
    if listed:
        return coded({x: words.get(x, "") for x in listed if x not in missing}) | _marks(field)
    if field.type in _NUMBERS:
        low, high = _ends(field, partial(_number, field), 0 if field.type == "number" else 1)
        entry = ranged("real" if field.type == "number" else "integer", low, high)
        return entry | _marks(field)
    if field.type in _DATES:
        return _dates(field)
    return {"type": "category"} if field.type == "string" else {}


def _marks(field: _Field) -> Entry:
    """How a field's numbers are written. Points, commas, spaces and apostrophes need no word."""
    group = field.groupChar or ""
    marks = {
        "decimal": field.decimalChar or {".": ",", ",": "."}.get(group),
        "thousands": group if group.strip(".,'’ \u00a0\u202f") else None,
        "bare_number": None if field.bareNumber else False,
    }
    return {key: x for key, x in marks.items() if x is not None}


def _ends(field: _Field, read: Callable[[Any], Any], step: Any) -> tuple[Any, Any]:
    """The least and the greatest value allowed. An exclusive limit lies a `step` beyond it."""
    limits = field.constraints
    lows = ((limits.minimum, 0), (limits.exclusiveMinimum, 1))
    highs = ((limits.maximum, 0), (limits.exclusiveMaximum, -1))
    low, high = ([read(x) + y * step for x, y in z if x is not None] for z in (lows, highs))
    return max(low, default=None), min(high, default=None)


def _number(field: _Field, given: Any) -> Any:
    """A limit is a number, or text written as the column's numbers are."""
    if isinstance(given, str):
        given = given.replace(field.groupChar or "", "").replace(field.decimalChar or ".", ".")
    return _NUMBER.validate_python(given)


def _dates(field: _Field) -> Entry:
    given = "%Y-%m" if field.type == "yearmonth" else field.format.removeprefix("fmt:")
    form = None if given == "default" else given
    step = datetime.timedelta(days=field.type != "datetime")
    try:
        low, high = _ends(field, partial(_day, form), step)
    except (ValueError, OverflowError):
        raise InputError(
            f'The code book cannot declare "{field.name}": its range must be given in dates, '
            "such as 2024-01-31. Mend it there."
        ) from None
    if field.type == "yearmonth" and low and low.day > 1:
        low = (low + 31 * step).replace(day=1)
    bounds = {"bounds": [low, high]} if low and high and low != high else {}
    return {"type": "date", "date_format": form} | bounds


def _day(form: str | None, given: object) -> datetime.date:
    """A limit is written as the column's dates are, or in ISO 8601."""
    with suppress(ValueError, re.error):
        return datetime.datetime.strptime(str(given), form or "").date()
    return any_date(str(given)) or datetime.date.fromisoformat(str(given)[:10])
