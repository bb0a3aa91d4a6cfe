"""What a column's values suggest that its config should say. Each note gives the line to set."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from dpreport.config.attribute import AttributeSettings
from dpreport.config.codebook.labelled import SENTINEL
from dpreport.config.text import toml_value
from dpreport.data.inference.column import ParsedColumn
from dpreport.data.sql.counting import MISSING_CODE
from dpreport.model import RARE, Bools
from dpreport.notes import Note
from dpreport.schema.roles import is_timely

_MOST_NAMED = 5
_MOST_COMPARED = 5_000
BOUNDING = re.compile(r"[<>≤≥]=? ?\d[\d.,]*|\d[\d.,]* ?\+")
_LEAST_SPIKE = 0.01
_MONTH = re.compile(r"(19|20)\d\d-(0[1-9]|1[0-2])")
# A spreadsheet's numbers for 1915 to 2050, and for 2010 to 2035.
_ANY_DAYS, _RECENT_DAYS = (5_480, 55_000), (40_179, 49_674)
_SHORT_FOR = {"y": "yes", "true": "yes", "n": "no", "false": "no", "m": "male", "f": "female"}


def hints(
    name: str, settings: AttributeSettings, column: ParsedColumn, enough: int
) -> Iterator[Note]:
    """No note names a value that fewer than `enough` rows hold."""
    if column.format.type == "category":
        if not settings.lists_values and 1 < len(column.labels) <= _MOST_COMPARED:
            yield from _alike(column, settings, enough)
            if not settings.type and all(map(_MONTH.fullmatch, column.labels)):
                yield Note("reading.months")
        return
    missing = settings.missing or ()
    if codes := [x for x, rows in column.unread.most_common(_MOST_NAMED) if rows >= enough]:
        yield Note(
            "reading.codes",
            noun="date" if column.format.type == "date" else "number",
            codes=[toml_value(x) for x in codes],
            setting=toml_value([*missing, *codes]),
            bounding=any(map(BOUNDING.fullmatch, codes)),
        )
    if column.format.type != "date" and len(column.points) > 2 and not settings.declared_bounds:
        apart = _spikes(column, enough)
        if (rows := int(column.counts[apart].sum())) >= _LEAST_SPIKE * column.counts.sum():
            values = [int(x) for x in column.points[apart]]
            setting = toml_value([*missing, *values])
            yield Note("reading.spike", rows=rows, values=[*map(str, values)], setting=setting)
        low, high = _ANY_DAYS if is_timely(name) else _RECENT_DAYS
        if low <= column.points[0] and column.points[-1] <= high:
            yield Note("reading.day-numbers")


def _spikes(column: ParsedColumn, enough: int) -> Bools:
    """Which of its points are common codes for no value, such as −9 or 999."""
    points, counts = column.points, column.counts
    low, high = 0, len(points)
    # The longest run of such codes at each end that stands apart from the rest.
    for i in range(1, min(_MOST_NAMED, len(points) - 2) + 1):
        if _all_sentinels(points[:i]) and points[i - 1] < 0 <= points[i]:
            even = points[i] - points[i - 1] == 1 and counts[:i].max() <= 2 * counts[i]
            low = 0 if even else i
    for i in range(1, min(_MOST_NAMED, len(points) - low - 2) + 1):
        gaps = np.diff(points[low : len(points) - i + 1])
        if _all_sentinels(points[-i:]) and gaps[-1] > 3 * np.median(gaps[:-1]):
            high = len(points) - i
    apart: Bools = counts >= enough
    apart[low:high] = False
    return apart


def sentinels(column: ParsedColumn, low: float, high: float) -> Bools:
    """Which of its points beyond these bounds are codes for no value, and no part of a long tail.

    Besides a spike at either end, that is a code which lies far beyond every ordinary value, or
    which many more rows hold than any value of about its size.
    """
    points, counts = column.points, column.counts
    beyond = (points < low) | (points > high)
    found = beyond & _spikes(column, RARE)
    shaped = re.compile(MISSING_CODE).fullmatch
    codes = [i for i in np.flatnonzero(beyond) if shaped(f"{points[i]:.15g}")]
    ordinary, held = np.delete(points, codes), np.delete(counts, codes)
    for i in codes:
        ratios = ordinary / points[i]
        # A tail ends on 88 or 97 by chance far more often than on 9999.
        far = not (ratios > (0.5 if abs(points[i]) > 100 else 0.1)).any()
        heaped = counts[i] >= RARE * held[(ratios > 0.5) & (ratios < 2)].max(initial=1)
        found[i] |= far or heaped
    return found


def _all_sentinels(points: np.ndarray) -> bool:
    return all(SENTINEL.fullmatch(f"{x:.12g}") for x in points)


def _alike(column: ParsedColumn, settings: AttributeSettings, enough: int) -> Iterator[Note]:
    groups = defaultdict(list)
    for label, rows in zip(column.labels, column.counts.tolist(), strict=True):
        groups[likeness(label, settings.match_case)].append(label if rows >= enough else None)
    found = [x for key, x in groups.items() if key and x[0] and x[1:]][:_MOST_NAMED]
    described, merges = [], dict(settings.labels or {})
    for first, *others in found:
        named = [x for x in others if x]
        merges |= dict.fromkeys(named, str(first))
        words = [toml_value(x) for x in (first, *named)]
        if len(named) < len(others):
            words.append("a rare spelling of it")
            merges[f"RARE SPELLING OF {first}"] = str(first)
        described.append(" and ".join(words))
    if found:
        yield Note("reading.alike", groups=described, setting=toml_value(merges))


def likeness(label: str, match_case: bool) -> str:
    """Less accents, closing punctuation and breaks between words. Signs stay: A+ is not A-."""
    text = unicodedata.normalize("NFKD", label if match_case else label.casefold())
    text = re.sub("[\u0300-\u036f]", "", text).rstrip(".,;:!")
    text = re.sub(r"(?<=[^\W\d_])[-_.'’ ]+(?=[^\W\d_])", "", text)
    return _SHORT_FOR.get(text, text)
