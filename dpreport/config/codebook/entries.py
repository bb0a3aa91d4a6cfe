"""One column of a code book, as the keys of an `[attributes.<name>]` table."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from dpreport.config.attribute import AttributeSettings
from dpreport.config.fields import as_code
from dpreport.errors import InputError
from dpreport.model import AttributeType

Entry = dict[str, Any]

# The keys that depend on a column's type.
_VALUES = {"type", "categories", "labels", "match_case", "bounds", "bins", "date_format"}
_NOT_APPLICABLE = re.compile(r"\s*(n/a|not applicable)\s*($|[(:,;–—-])", re.IGNORECASE)
# Equal bins would put most incomes or weights in the first.
_LONG_RANGE, _NEAR_ZERO = 5_000, 100


def inapplicable(words: Mapping[str, str]) -> list[str]:
    """The codes for "not applicable". Archives save that in three ways, and all are missing."""
    return [as_code(x) for x, text in words.items() if _NOT_APPLICABLE.match(text)]


def coded(words: Mapping[str, str]) -> Entry:
    """Categories, from codes and their words. Codes with the same words stay apart."""
    missing = inapplicable(words)
    kept = {as_code(x): " ".join(y.split()) for x, y in words.items() if x.strip()}
    kept = {x: "" if y.casefold() == x.casefold() else y for x, y in kept.items()}
    kept = {x: y for x, y in kept.items() if x not in missing}
    if not kept:
        return {"missing": missing}
    uses = Counter(x.casefold() for x in (*kept, *kept.values()))
    labels = {x: y if uses[y.casefold()] == 1 else f"{y} ({x})" for x, y in kept.items() if y}
    entry = {"type": "category", "categories": list(kept), "labels": labels, "missing": missing}
    return entry | ({"match_case": True} if len({*map(str.casefold, kept)}) < len(kept) else {})


def ranged(kind: AttributeType, low: float | None, high: float | None) -> Entry:
    if low is None or high is None or low == high:
        return {"type": kind}
    long = high >= _LONG_RANGE and abs(low) * _NEAR_ZERO <= high
    return {"type": kind, "bounds": [low, high]} | ({"bins": "log"} if long else {})


def completed(name: str, written: AttributeSettings, entry: Entry) -> AttributeSettings:
    """The config's keys, and the book's wherever they are still open and do not clash."""
    own = {key: x for key, x in written if key in written.model_fields_set and x is not None}
    numeric = written.declared_bounds or written.bins != "auto"
    kinds = written.declared_type or ("real" if numeric else entry.get("type")), entry.get("type")
    overruled = set[str]()
    if kinds[0] != kinds[1] and set(kinds) != {"integer", "real"}:
        overruled |= _VALUES
    if written.declared_bounds:
        overruled |= {"bounds", "bins"}
    if written.keep_commonest or written.level:
        overruled |= {"categories"}
    entry = {key: x for key, x in entry.items() if key not in overruled}
    words, listed = entry.get("labels", {}), written.categories
    words = {x: y for x, y in words.items() if not listed or x in listed or y in listed}
    missing = [x for x in entry.get("missing", ()) if x not in (listed or ())]
    both = {
        "labels": words | (written.labels or {}) or None,
        "missing": list(dict.fromkeys([*missing, *(written.missing or ())])) or None,
    }
    try:
        return AttributeSettings.model_validate(entry | own | both)
    except ValidationError as error:
        fault = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise InputError(
            f'The code book cannot declare "{name}": {fault}. Mend it there, or declare that '
            "column in the config."
        ) from None
