"""Code books in JSON: Frictionless Table Schema, and dictionaries of codes such as NIST's."""

import datetime
import json
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, TypeAdapter, ValidationError

from dpreport.config.attribute import as_code
from dpreport.config.codebook.entries import Entry, coded, ranged
from dpreport.config.fields import Label, Numeral
from dpreport.config.files import read_text
from dpreport.errors import InputError

_NUMBER: TypeAdapter[Any] = TypeAdapter(int | float | None, config=ConfigDict(allow_inf_nan=False))
_ISO = ("default", "any")


def _worded(given: Any) -> Any:
    return given if isinstance(given, dict) else {"value": given}


class _Value(BaseModel):
    value: Label
    label: str = ""


_Values = list[Annotated[_Value, BeforeValidator(_worded)]]


class _Constraints(BaseModel):
    enum: _Values = []
    minimum: int | float | str | None = None
    maximum: int | float | str | None = None


class _Field(BaseModel):
    name: str
    title: str | None = None
    description: str | None = None
    type: str = "string"
    format: str = "default"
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
    limits = field.constraints
    if field.type == "boolean":
        words = dict.fromkeys(map(as_code, field.trueValues), "true")
        words |= dict.fromkeys(map(as_code, field.falseValues), "false")
        return {"type": "category", "categories": list(words), "labels": words}
    if listed := field.categories or limits.enum:
        return coded({x.value: x.label for x in listed if x.value not in missing})
    if field.type in ("integer", "year", "number"):
        ends = map(_NUMBER.validate_python, (limits.minimum, limits.maximum))
        return ranged("real" if field.type == "number" else "integer", *ends)
    if field.type in ("date", "datetime"):
        form = None if field.format in _ISO else field.format
        days = [_day(x, form) for x in (limits.minimum, limits.maximum) if x is not None]
        return {"type": "date", "date_format": form} | ({"bounds": days} if days[1:] else {})
    return {}


def _day(given: object, form: str | None) -> object:
    """A limit is written as the column's dates are, or in ISO 8601."""
    with suppress(ValueError):
        return datetime.datetime.strptime(str(given), form or "").date()
    return str(given)[:10]
