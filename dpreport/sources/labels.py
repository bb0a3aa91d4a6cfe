"""Value labels: what each labelled code of a Stata, SPSS or SAS column is read as.

A cell goes by its label's words. pandas, Stata's `encode` and their like number the labels afresh
in each file, so a cell's code depends on the other rows, and its words do not.
"""

import datetime
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from dpreport.attributes.hierarchy import hierarchy_of
from dpreport.attributes.labels import fill_label, label_key
from dpreport.attributes.roles import is_left_out
from dpreport.config import Config, column_key
from dpreport.config.codebook.entries import inapplicable
from dpreport.config.codebook.packages import PLAIN_NUMBER, is_encoded
from dpreport.config.fields import as_label
from dpreport.errors import InputError


def relabelling(
    config: Config, name: str, labels: Mapping[Any, str], *, complete: bool
) -> dict[Any, str]:
    """The text to read in place of each code. `complete` labels cover every cell of the column."""
    texts = {as_label(x).strip(): " ".join(y.split()) for x, y in labels.items()}
    encoded, reading = is_encoded(labels) and complete, read_as(config, name)
    if reading == "category":
        found = _as_categories(config, name, texts, encoded=encoded)
    elif not encoded:
        return {}
    else:
        found = _as_numbers(config, name, texts) if reading else texts
    pairs = zip(labels, map(as_label, labels), strict=True)
    return {x: found[code.strip()] for x, code in pairs if found[code.strip()] != code}


def read_as(config: Config, name: str) -> str | None:
    """The type that the config declares for a column, or implies by the use that it makes of it."""
    settings, key, terms = config.attribute(name), column_key(name), _terms(config, name)
    if key == column_key(config.data.person or ""):
        return "category"
    if is_left_out(config, name) and not terms:
        return None
    if settings.declared_type or any(isinstance(x, str) for x in terms):
        return settings.declared_type or "category"
    summed = (x for y in config.statistics.values() for x in (y.of, y.weighted_by, *y.bins))
    numeric = any(isinstance(x, str) and column_key(x) == key for x in summed)
    if any(isinstance(x, datetime.date) for x in terms):
        return "date"
    return "real" if numeric or terms or settings.declared_bounds else None


def _terms(config: Config, name: str) -> list[Any]:
    """All that the config's conditions ask of a column."""
    wheres = [config.data.where, *(x for y in config.statistics.values() for x in (y.where, y.of))]
    asked = (x for where in wheres if isinstance(where, dict) for x in where.items())
    return [x for column, terms in asked if column_key(column) == column_key(name) for x in terms]


def _as_categories(
    config: Config, name: str, labels: Mapping[str, str], *, encoded: bool
) -> dict[str, str]:
    """Words that the config has a code for are read as that code, whatever the file's is."""
    settings, missing = config.attribute(name), config.missing(name)
    declared, hierarchy = settings.labels or {}, hierarchy_of(settings)

    def key(text: str) -> str:
        text = str(float(text)) if PLAIN_NUMBER.fullmatch(text) else text
        return label_key(text, match_case=settings.match_case)

    codes_of: dict[str, list[str]] = {}
    for code, words in declared.items():
        # A code book tells two codes with the same words apart as "Other (1)" and "Other (2)".
        for text in {key(words), key(words.removesuffix(f" ({code})"))}:
            codes_of.setdefault(text, []).append(code)
    listed = [*declared, *(settings.categories or ()), *(hierarchy.paths if hierarchy else ())]
    listed += [*map(as_label, _terms(config, name)), *filter(None, [fill_label(settings)])]
    # Otherwise a missing value and an unlisted one come to the same.
    apart = settings.other or config.data.drop_incomplete or not settings.categories
    named = {key(x) for x in (*listed, *(missing if apart else ()))}
    coded = {key(x) for x in declared if PLAIN_NUMBER.fullmatch(x)}
    texts = named - coded

    # `placed` holds what the config names and the file has the words for, under whichever code.
    found, placed, uses = {}, set(), Counter(labels.values())
    for code, words in labels.items():
        if codes := codes_of.get(key(words)):
            alike = [x for x in codes if declared[x].startswith(words)] or codes
            found[code] = code if code in alike and uses[words] > 1 else alike[0]
            if len({declared[x] for x in codes}) == len(codes):
                placed.add(key(found[code]))
            # One code that has moved shows that any may have.
            encoded |= key(code) not in map(key, codes)
        elif key(words) in texts and (encoded or not PLAIN_NUMBER.fullmatch(words)):
            found[code] = words
            placed.add(key(words))
    blank = inapplicable(labels)
    for code, words in (x for x in labels.items() if x[0] not in found):
        if not encoded and (key(code) in named or code in missing or not words):
            # The config has words of its own for a code that stays put, or none.
            found[code] = code
        elif key(code) in named and key(code) not in placed and words and code not in blank:
            raise _shifting(name, f"the config goes by its code {code}, and not by that label")
        else:
            # A new label such as "1" must not pass for a declared code.
            found[code] = "" if code in blank else f"“{words}”" if key(words) in coded else words
    return found


def _as_numbers(config: Config, name: str, labels: Mapping[str, str]) -> dict[str, str]:
    """An encoded number is what its label spells. A label such as "1. Poor" pins its own code."""
    found, missing, blank = {}, config.missing(name), inapplicable(labels)
    dated = config.attribute(name).declared_type == "date"
    for code, words in labels.items():
        if code in blank:
            found[code] = ""
        elif dated or PLAIN_NUMBER.fullmatch(words) or words in missing:
            found[code] = words
        elif re.match(rf"{code}\b", words):
            found[code] = code
        else:
            raise _shifting(name, "the config takes its codes for numbers")
    return found


def _shifting(name: str, fault: str) -> InputError:
    return InputError(
        f'The codes of "{name}" can shift when a row brings a new value label, but {fault}. '
        'Write the labels\' own words, as in categories = ["FIRST", "SECOND"], and so in '
        '`missing` and `where`, and rename one with labels = { FIRST = "NEW" }. '
        "Or save the column without its labels."
    )
