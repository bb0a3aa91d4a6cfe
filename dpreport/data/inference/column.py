"""One column's distinct values, parsed, with notes on how they read and what to set."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dpreport.config.attribute import AttributeSettings
from dpreport.config.codebook.labelled import SENTINEL
from dpreport.config.text import toml_value
from dpreport.data.cells import Format, parse_numbers, without_time
from dpreport.data.sql.counting import (
    KEPT_DIGITS,
    MISSING_CODE,
    Tally,
    coarse_numbers,
    without_times,
)
from dpreport.data.sql.table import Table
from dpreport.model import RARE, Bools, Floats, Ints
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


@dataclass(frozen=True)
class ParsedColumn:
    """A column's distinct values: `points` for numbers, rising, or `labels`, commonest first.

    `counts` is the rows that hold each of those. `codes` leads from each of `texts`, as they are
    in the table, to its value, and is −1 for a missing one. `missing` takes in the `unread`
    texts, and `rounded` counts the cells that lost a fraction.
    """

    format: Format
    points: Floats
    labels: list[str]
    counts: Ints
    missing: int
    texts: list[str]
    codes: Ints
    notes: list[Note]
    unread: Counter[str] = field(default_factory=Counter)
    rounded: int = 0

    @property
    def unreadable(self) -> int:
        return self.unread.total()

    def spellings(self, values: ArrayLike) -> list[str]:
        """The texts that stand for the values at these positions."""
        return [self.texts[i] for i in np.flatnonzero(np.isin(self.codes, values))]


def read_column(tally: Tally, form: Format) -> ParsedColumn:
    if form.type == "category":
        return _categories(tally, form)
    return _numbers(tally, form, np.empty(0), np.empty(0, dtype=np.int64))


def read_coarsely(table: Table, tally: Tally, form: Format) -> ParsedColumn:
    """Numbers or timestamps too varied to fetch one by one, which the engine rounds first."""
    if form.type == "date":
        found = read_column(without_times(table, tally.column), form.by_day)
        note = Note("reading.timed")
    else:
        points, counts, others = coarse_numbers(table, tally.column, form.decimal)
        stated = table.config.attribute(table.source.header[tally.column]).type
        if not stated and (points % 1).any():
            form = replace(form, type="real")
        found = _numbers(others, form, points, counts)
        note = Note("reading.coarse", digits=KEPT_DIGITS)
    missing, notes = tally.rows - int(found.counts.sum()), [*found.notes, note]
    return replace(
        found, format=form, missing=missing, texts=[], codes=found.codes[:0], notes=notes
    )


def _numbers(tally: Tally, form: Format, more_points: Floats, more_counts: Ints) -> ParsedColumn:
    rounded = 0
    if form.type == "integer":
        rounded, more_points = int(more_counts[more_points % 1 != 0].sum()), np.rint(more_points)
    numbers = form.numbers(tally.texts)
    known = ~np.isnan(numbers)
    points, inverse = np.unique(np.append(numbers[known], more_points), return_inverse=True)
    counts = np.bincount(inverse, np.append(tally.counts[known], more_counts)).astype(np.int64)
    codes = np.full(len(numbers), -1)
    codes[known] = inverse[: known.sum()]

    notes = []
    gaps = np.flatnonzero(~known)
    unread = Counter[str]()
    for i, text in zip(gaps, form.trim([tally.texts[i] for i in gaps]), strict=True):
        unread[text] += int(tally.counts[i])
    del unread[""]
    if unreadable := unread.total():
        noun = "date" if form.type == "date" else "number"
        notes.append(Note("reading.unreadable", cells=unreadable, noun=noun))
    if form.type == "date" and any(map(_timed, tally.texts)):
        notes.append(Note("reading.timed"))
    if form.type == "integer":
        marked = [i for i, x in enumerate(tally.texts) if form.decimal in x and known[i]]
        exact = parse_numbers([tally.texts[i].strip() for i in marked], form.decimal)
        if rounded := rounded + int(tally.counts[marked][np.nan_to_num(exact) % 1 != 0].sum()):
            notes.append(Note("reading.rounded", cells=rounded))
    missing = int(tally.counts[gaps].sum())
    return ParsedColumn(
        form, points, [], counts, missing, tally.texts, codes, notes, unread, rounded
    )


def _timed(text: str) -> bool:
    """Whether it has a time of day. Midnight is how a plain date is stored as a timestamp."""
    return ":" in text and bool(text[len(without_time(text)) :].strip(" T0:.+Z"))


def _categories(tally: Tally, form: Format) -> ParsedColumn:
    # Commonest first and then by text, so that no engine's own order shows through.
    order = np.array(sorted(range(len(tally.texts)), key=tally.texts.__getitem__))
    order = order[np.argsort(-tally.counts[order], kind="stable")]
    texts, rows = [tally.texts[i] for i in order], tally.counts[order]
    codes, keys = pd.factorize(np.array(form.keys(texts), dtype=object), sort=True)
    known = np.flatnonzero(codes >= 0)
    counts = np.bincount(codes[known], rows[known], len(keys)).astype(np.int64)
    first = known[np.unique(codes[known], return_index=True)[1]]
    rank = np.argsort(-counts, kind="stable")
    labels = form.labels([texts[i] for i in first[rank]])
    codes = np.append(np.argsort(rank), -1)[codes]

    notes = []
    if len(known) > len(keys):
        spelt = np.array(form.labels(texts), dtype=object)[known]
        if respelt := int(rows[known][spelt != np.array(labels, dtype=object)[codes[known]]].sum()):
            notes.append(Note("reading.respelt", cells=respelt, match_case=form.match_case))
    missing = int(rows.sum() - counts.sum())
    return ParsedColumn(form, np.empty(0), labels, counts[rank], missing, texts, codes, notes)


def hints(
    name: str, settings: AttributeSettings, column: ParsedColumn, enough: int
) -> Iterator[Note]:
    """Notes of settings that the values suggest. None names a value in under `enough` rows."""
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
    """A label less accents, closing marks and breaks between words. Signs stay: A+ is not A-."""
    text = unicodedata.normalize("NFKD", label if match_case else label.casefold())
    text = re.sub("[\u0300-\u036f]", "", text).rstrip(".,;:!")
    text = re.sub(r"(?<=[^\W\d_])[-_.'’ ]+(?=[^\W\d_])", "", text)
    return _SHORT_FOR.get(text, text)
