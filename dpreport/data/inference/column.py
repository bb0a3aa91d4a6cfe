"""One column's distinct values, parsed, with notes on what the reading changed."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dpreport.data.cells import Format, parse_numbers, without_time
from dpreport.data.sql.counting import KEPT_DIGITS, Tally, coarse_numbers, without_times
from dpreport.data.sql.table import Table
from dpreport.model import Floats, Ints
from dpreport.notes import Note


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


def read_coarsely(table: Table, column: int, form: Format) -> ParsedColumn:
    """Numbers or timestamps too varied to fetch one by one, which the engine rounds first."""
    if form.type == "date":
        found = read_column(without_times(table, column), form.by_day)
        notes = [*found.notes, Note("reading.timed")]
        return replace(found, format=form, texts=[], codes=found.codes[:0], notes=notes)
    points, counts, others = coarse_numbers(table, column, form.decimal)
    stated = table.config.attribute(table.source.header[column]).type
    if not stated and (points % 1).any():
        form = replace(form, type="real")
    found = _numbers(others, form, points, counts)
    note = Note("reading.coarse", digits=KEPT_DIGITS)
    return replace(found, texts=[], codes=found.codes[:0], notes=[*found.notes, note])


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
    """Midnight is how a plain date is stored as a timestamp."""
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
