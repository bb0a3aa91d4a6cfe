"""Records as stored text, each with the number of its format."""

import json
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from pydantic import ValidationError

from dpreport.errors import InputError
from dpreport.model import Model

FORMAT = 3

Record = TypeVar("Record", bound=Model)
Fields = dict[str, Any]
# Migrations, by the last format that each is for. A record that only gained fields needs none.
Steps = Mapping[int, Callable[[Fields], Fields]]


def encode(record: Model) -> str:
    """One line of strict JSON."""
    fields = {"format": FORMAT, **record.model_dump(mode="json")}
    return json.dumps(fields, ensure_ascii=False, allow_nan=False, separators=(",", ":")) + "\n"


def decode(text: str, kind: type[Record], where: str, steps: Steps | None = None) -> Record:
    """The record in this text. An older one is migrated in memory, and never on the disk."""
    damaged = InputError(f"{where} is damaged. Restore it from version control or a backup.")
    newer = InputError(f"{where} was written by a newer dpreport. Upgrade dpreport to read it.")
    try:
        fields = json.loads(text)
        if type(version := fields.pop("format")) is not int or version < 1:
            raise damaged
        if version > FORMAT:
            raise newer
        for start, step in sorted((steps or {}).items()):
            fields = step(fields) if version <= start else fields
        return kind.model_validate(fields)
    except ValidationError as error:
        only_unknown = all(x["type"] == "extra_forbidden" for x in error.errors())
        raise (newer if only_unknown else damaged) from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise damaged from None
