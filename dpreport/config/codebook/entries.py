"""One column of a code book, as the keys of an `[attributes.<name>]` table."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from dpreport.config.attribute import as_code
from dpreport.model import AttributeType

Entry = dict[str, Any]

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
