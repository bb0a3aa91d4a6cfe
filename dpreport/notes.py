"""Sentences that a release stores as a code and its figures. The words are in templates/notes/."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any, Self

from jinja2 import Environment, StrictUndefined, Template, TemplateError
from pydantic_core import CoreSchema, core_schema, to_jsonable_python

from dpreport.wording import FILTERS

# Plain text: a page escapes a note as it does any other string.
_JINJA = Environment(undefined=StrictUndefined)
_JINJA.filters |= FILTERS
_JINJA.globals |= FILTERS
_VERBATIM = "general.verbatim"


class Note(str):
    """A string that remembers how it was made, so that a later version can word it better.

    `Note("advice.out-of-reach", most=9900)` fills in the key `out-of-reach` of
    templates/notes/advice.toml. Stored releases refer to those keys and to the names of their
    facts, so reword a note freely, but never remove one or make it need another fact.
    """

    code: str
    facts: dict[str, Any]

    def __new__(cls, code: str, /, **facts: Any) -> Self:
        facts = to_jsonable_python(facts, fallback=lambda x: x.tolist())
        note = super().__new__(cls, " ".join(_template(code).render(facts).split()))
        note.code, note.facts = code, facts
        return note

    def __getnewargs_ex__(self) -> tuple[tuple[str], dict[str, Any]]:
        return (self.code,), self.facts

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> CoreSchema:
        stored = core_schema.plain_serializer_function_ser_schema(_written, when_used="json")
        return core_schema.no_info_plain_validator_function(_read, serialization=stored)


def _written(note: Note) -> str | dict[str, Any]:
    return str(note) if note.code == _VERBATIM else {"code": note.code, **note.facts}


def _read(stored: Any) -> Note:
    if isinstance(stored, Note):
        return stored
    if isinstance(stored, str):
        # Format 1 stored whole sentences.
        return Note(_VERBATIM, text=stored)
    try:
        facts = dict(stored)
        return Note(facts.pop("code"), **facts)
    except (TypeError, LookupError, OSError, TemplateError):
        raise ValueError("is no note that this version can word") from None


@cache
def _template(code: str) -> Template:
    area, _, key = code.partition(".")
    return _JINJA.from_string(_wordings(area)[key])


@cache
def _wordings(area: str) -> dict[str, str]:
    found = {x.name: x for x in files("dpreport.templates").joinpath("notes").iterdir()}
    return tomllib.loads(found[f"{area}.toml"].read_text(encoding="utf-8"))
