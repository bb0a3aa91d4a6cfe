"""Matching a column of numbers or dates, which the shared file may have put in intervals."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from dpreport.auditing.attacks.tables import ANY
from dpreport.auditing.matching.written import SUPPRESSED, Matched, Written
from dpreport.data.cells import Format, parse_dates
from dpreport.data.inference.formats import DATE_FORMATS
from dpreport.model import Floats

_BETWEEN = re.compile(r"\s*(?:\bto\b|\.\.|[-–—~;,:])\s*", re.IGNORECASE)
# Each holds the one end that is written. They are tried in order.
_OPEN_ENDED = {
    "(-,]": r"(?:<=|≤|up to )(.+)|(.+) (?:or|and) (?:under|less|below|younger|before)",
    "(-,)": r"(?:<|under |below |less than |before )(.+)",
    "[,-)": r"(?:>=|≥)(.+)|(.+)(?:\+| (?:or|and) (?:over|more|above|older|after))",
    "(,-)": r"(?:>|over |above |more than |after )(.+)",
}
_NONE = (np.nan, np.nan)


def match_numbers(
    form: Format, real: Sequence[Written], shared: Written, rng: np.random.Generator
) -> Matched:
    known = form.numbers(real[0].texts)
    holdout = [_fitted(form, x, known).numbers(x.texts)[x.codes] for x in real[1:]]
    true = np.concatenate([known[real[0].codes], *holdout])

    form = _fitted(form, shared, known)
    texts, low = form.trim(shared.texts), form.numbers(shared.texts)
    high, plain = low.copy(), ~np.isnan(low)
    # What the original itself writes, such as "90+", is missing on both sides.
    blanks = {"", *form.trim([real[0].texts[i] for i in np.flatnonzero(np.isnan(known))])}
    odd = np.array([x not in blanks for x in texts]) & ~plain
    starred = np.zeros(len(texts), bool)
    for at in np.flatnonzero(odd):
        starred[at] = bool(SUPPRESSED.fullmatch(texts[at]))
        low[at], high[at] = read_interval(texts[at], form)
    grouped = odd & (low <= high)
    least, most = np.nan_to_num([np.fmin.reduce(true), np.fmax.reduce(true)])
    start = np.where(np.isinf(low), np.minimum(least, high), np.where(plain | grouped, low, np.nan))
    end = np.where(np.isinf(high), np.maximum(most, low), high)
    middle = (start + end) / 2

    # A whole number stands for the unit above it, so that each in an interval is as likely.
    whole = form.type != "real"
    drawn = (end - start + whole * grouped)[shared.codes] * rng.random(len(shared.codes))
    counts = shared.counts
    return Matched(
        real=_regrouped(true, np.column_stack([low, high, middle])[grouped], low[plain]),
        shared=np.where(starred, ANY, middle)[shared.codes],
        true=true,
        taken=start[shared.codes] + (np.floor(drawn) if whole else drawn),
        labels=[],
        understood=int(counts[plain | grouped].sum()),
        grouped=int(counts[grouped].sum()),
        suppressed=int(counts[starred].sum()),
        strange=int(counts[odd & ~grouped & ~starred].sum()),
    )


def _fitted(form: Format, column: Written, known: Floats) -> Format:
    """The decimal mark or date format that puts the most cells within the original's range."""
    some = column.texts[:: len(column.texts) // 200 + 1]
    forms = [replace(form, decimal=x) for x in ".,"]
    if form.type == "date":
        unusual = [x for x, day in zip(some, parse_dates(some, None), strict=True) if np.isnan(day)]
        likely = [x for x in DATE_FORMATS if not np.isnan(parse_dates(unusual[:12], x)).all()]
        forms = [replace(form, date_format=x) for x in likely]
    least, most = np.fmin.reduce(known), np.fmax.reduce(known)

    def score(candidate: Format) -> tuple[int, ...]:
        """Where day and month could be either way round, the reading that finds real dates wins."""
        values = candidate.numbers(some)
        found = ((least <= values) & (values <= most), ~np.isnan(values), np.isin(values, known))
        return tuple(int(x.sum()) for x in found)

    return max([form, *(x for x in forms if x != form)], key=score)


def read_interval(text: str, form: Format) -> tuple[float, float]:
    """The least and greatest value that a text stands for. NaN if it is no interval.

    >>> whole = Format("integer", frozenset())
    >>> [read_interval(x, whole) for x in ("20-29", "[20, 30[", "2*", "90+")]
    [(20.0, 29.0), (20.0, 29.0), (20.0, 29.0), (90.0, inf)]
    """
    exact = replace(form, type="real") if form.type == "integer" else form

    def value(part: str) -> float:
        if re.fullmatch(r"[-+]?(inf|∞)", part := part.strip(), re.IGNORECASE):
            return -np.inf if part[0] == "-" else np.inf
        return float(exact.numbers([part])[0])

    low, high, opening, closing = _ends(text, value, dated=form.type == "date")
    if opening in "(]":
        low = float(np.nextafter(low, np.inf)) if np.isfinite(low) else low
    if closing in ")[":
        high = float(np.nextafter(high, -np.inf)) if np.isfinite(high) else high
    return (low, high) if form.type == "real" else (float(np.ceil(low)), float(np.floor(high)))


def _ends(
    text: str, value: Callable[[str], float], *, dated: bool
) -> tuple[float, float, str, str]:
    """Both ends as written, and the bracket at each."""
    if len(text) > 100:
        return *_NONE, "[", "]"
    if dated and re.fullmatch(r"(1[7-9]|2[01])\d\d(-(0[1-9]|1[0-2]|Q[1-4]))?", text):
        period = pd.Period(text)
        first, last = (period.asfreq("D", x).ordinal for x in ("start", "end"))
        return float(first), float(last), "[", "]"
    if not dated and re.fullmatch(r"\d+\*+", text):
        return float(text.replace("*", "0")), float(text.replace("*", "9")), "[", "]"
    for shape, pattern in _OPEN_ENDED.items():
        if found := re.fullmatch(pattern, text, re.IGNORECASE):
            end = value(found[found.lastindex or 0])
            low, high = (-np.inf, end) if shape[1] == "-" else (end, np.inf)
            return low, high, shape[0], shape[-1]
    opening, closing = "[", "]"
    if text[0] in "[(]" and text[-1] in "])[":
        opening, text, closing = text[0], text[1:-1], text[-1]
    # A comma may be within a number and a hyphen within a date, so a spaced mark is tried first.
    for mark in sorted(_BETWEEN.finditer(text), key=lambda x: (-len(x[0]), x[0] == ",")):
        low, high = value(text[: mark.start()]), value(text[mark.end() :])
        if low <= high:
            return low, high, opening, closing
    return *_NONE, opening, closing


def _regrouped(true: Floats, intervals: Floats, plain: Floats) -> Floats:
    """Each real value as the middle of its interval, unless intervals overlap or it is also shared
    as it is. Where two intervals only touch, the value between them goes to the higher."""
    low, high, middle = np.unique(intervals, axis=0).T
    if not len(low) or (low[1:] < high[:-1]).any():
        return true
    at = np.searchsorted(low, true, side="right") - 1
    return np.where((at >= 0) & (true <= high[at]) & ~np.isin(true, plain), middle[at], true)
