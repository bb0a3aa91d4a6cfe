"""Records as stored text, each with the number of its format, and the migrations between formats.

A migration takes plain JSON to plain JSON. What an old record means beside today's config is no
migration: see `store.settled` and `changes.changed_settings`.
"""

import json
from collections.abc import Callable, Mapping
from typing import TypeVar

from pydantic import ValidationError

from dpreport.errors import InputError
from dpreport.model import Model
from dpreport.release import format_1
from dpreport.release.format_1 import Fields

FORMAT = 3

Record = TypeVar("Record", bound=Model)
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


def _without_retired_fields(stored: Fields) -> Fields:
    """Take out the fields that another now holds. A release that lacks them is left as it is."""
    report = stored["report"]
    # The judgement has these totals.
    for key in ("recommended", "spent"):
        (report.get("budget") or {}).pop(key, None)
    for policy in (report["policy"], report["settings"]["policy"]):
        if rows := policy.pop("rows_before_person", None):
            policy["units_before"] = policy.get("units_before", {}) | {"row": rows}
    return stored


# Each step is for the releases of its format or an earlier one.
RELEASE_STEPS = {1: format_1.upgrade, 3: _without_retired_fields}
