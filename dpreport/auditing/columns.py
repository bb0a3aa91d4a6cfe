"""Matching one column of the shared table, as it is written, to the original's."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dpreport.auditing.tables import ANY
from dpreport.data.cells import Format
from dpreport.data.inference.formats import NO_VALUE, fitted_format
from dpreport.data.profiling.profiler import ProfiledColumn
from dpreport.model import Bools, Floats, Ints
from dpreport.schema.labels import Hierarchy, whole_key

SUPPRESSED = re.compile(r"\*+")
_BETWEEN = re.compile(r"\s*(?:\bto\b|\.\.|[-–—~;,:])\s*", re.IGNORECASE)
# Each holds the one end that is written. They are tried in order.
_OPEN_ENDED = {
    "(-,]": r"(?:<=|≤|up to )(.+)|(.+) (?:or|and) (?:under|less|below|younger|before)",
    "(-,)": r"(?:<|under |below |less than |before )(.+)",
    "[,-)": r"(?:>=|≥)(.+)|(.+)(?:\+| (?:or|and) (?:over|more|above|older|after))",
    "(,-)": r"(?:>|over |above |more than |after )(.+)",
}
_NONE = (np.nan, np.nan)


@dataclass(frozen=True)
class Written:
    """One column. `codes` leads from each row to its text."""

    texts: list[str]
    codes: NDArray[np.int32]

    def rows(self, chosen: Bools) -> int:
        """How many rows hold one of the chosen texts."""
        return int(chosen[self.codes].sum())

    def at(self, row: int) -> str:
        return self.texts[int(self.codes[row])]

    def take(self, rows: Ints) -> "Written":
        used, codes = np.unique(self.codes[rows], return_inverse=True)
        return Written([self.texts[x] for x in used], codes.astype(np.int32))


def joined(parts: Sequence[Written]) -> Written:
    """One part's rows after another's."""
    merged, texts = pd.factorize(np.array([x for part in parts for x in part.texts], object))
    starts = np.cumsum([0, *(len(x.texts) for x in parts)])
    rows = [merged[start + x.codes] for start, x in zip(starts, parts, strict=False)]
    return Written(texts.tolist(), np.concatenate(rows).astype(np.int32))


@dataclass(frozen=True)
class Matched:
    """One column of the real rows (original, then holdout) and of the shared ones, as numbers.

    `real` and `shared` are coded for the attacks, with real values grouped as the shared file
    groups them. `true` is the real values ungrouped, and `taken` the shared ones as an analyst
    would take them: a group's at random from within it. For a category all four are places in
    `labels`. Four counts are of shared rows: those with a value that the real column could hold,
    with a group, with `*`, and with anything else. `unknown` marks the texts of that last kind.
    `holds` says which true values a text may stand for.
    """

    real: Floats
    shared: Floats
    true: Floats
    taken: Floats
    labels: list[str]
    understood: int
    grouped: int
    suppressed: int
    strange: int
    unknown: Bools
    holds: Callable[[int, Floats], Bools]


def match(
    column: ProfiledColumn, real: Sequence[Written], shared: Written, rng: np.random.Generator
) -> Matched:
    attribute = column.attribute
    if attribute and attribute.domain.numeric:
        return match_numbers(column.format, real, shared, rng)
    hierarchy = attribute.hierarchy if attribute else None
    return match_labels(column.format, hierarchy, real, shared, rng)


def match_labels(
    form: Format,
    hierarchy: Hierarchy | None,
    real: Sequence[Written],
    shared: Written,
    rng: np.random.Generator,
) -> Matched:
    """A column of labels, which the shared file may have respelt, masked or grouped."""
    labels = _Labels(form, hierarchy)
    own = [labels.add(x) for x in form.keys(real[0].texts)]
    holdout = [np.array([*map(labels.code, form.keys(x.texts))])[x.codes] for x in real[1:]]
    true = np.concatenate([np.array(own)[real[0].codes], *holdout])

    keys, known = form.keys(shared.texts), len(labels.codes)
    labels.close()
    codes = np.array([*map(labels.code, keys)])
    new = np.flatnonzero(codes >= known).tolist()
    starred = np.isin(np.arange(len(keys)), [x for x in new if SUPPRESSED.fullmatch(str(keys[x]))])
    groups = {x: held for x in new if not starred[x] and (held := labels.within(str(keys[x])))}
    grouped = np.isin(np.arange(len(keys)), list(groups))

    # A real label that is not shared as it is goes to the smallest group that holds it.
    regrouped = np.arange(known, dtype=np.float64)
    for at in sorted(groups, key=lambda x: -len(groups[x])):
        regrouped[groups[at]] = codes[at]
    plain = codes[codes < known].astype(np.int64)
    regrouped[plain] = plain
    if np.isnan(codes).any() and not np.isnan(true).any():
        # The original's "?" or "unknown" has become a blank.
        gone = [at for key, at in labels.codes.items() if at < known and NO_VALUE.fullmatch(key)]
        true = np.where(np.isin(true, np.setdiff1d(gone, plain)), np.nan, true)

    sizes = np.array([len(groups.get(x, ())) for x in range(len(keys))])
    members = np.array([*(x for at in sorted(groups) for x in groups[at]), 0])
    pick = (sizes.cumsum() - sizes)[shared.codes] + rng.integers(sizes[shared.codes].clip(1))
    vague = starred | (grouped & ~np.isin(codes, regrouped))
    unknown = (codes >= known) & ~grouped & ~starred

    def holds(text: int, values: Floats) -> Bools:
        if starred[text] or np.isnan(codes[text]):
            return np.ones(len(values), bool)
        return np.isin(values, groups.get(text, codes[text]))

    return Matched(
        real=np.append(regrouped, np.nan)[np.nan_to_num(true, nan=-1).astype(np.int64)],
        shared=np.where(vague, ANY, codes)[shared.codes],
        true=true,
        taken=np.where(grouped[shared.codes], members[pick], codes[shared.codes]),
        labels=list(labels.codes),
        understood=shared.rows((codes < known) | grouped),
        grouped=shared.rows(grouped),
        suppressed=shared.rows(starred),
        strange=shared.rows(unknown),
        unknown=unknown,
        holds=holds,
    )


class _Labels:
    """Codes for keys: the real tables' first, and after `close` the shared file's own."""

    def __init__(self, form: Format, hierarchy: Hierarchy | None) -> None:
        self.form, self.hierarchy = form, hierarchy
        self.codes: dict[str, int] = {}
        self._real: dict[str, int] = {}
        self._wholes: defaultdict[str, list[int]] = defaultdict(list)
        self._starts: dict[int, Mapping[str, list[int]]] = {}

    def add(self, key: str | None) -> float:
        if key is None:
            return np.nan
        if key not in self.codes and not self._real and (whole := whole_key(key)):
            self._wholes[whole].append(len(self.codes))
        return float(self.codes.setdefault(key, len(self.codes)))

    def code(self, key: str | None) -> float:
        """1.0 is the label 1, and 501 is 00501, unless the real tables tell them apart."""
        if key and key not in self.codes and len(same := self._wholes.get(whole_key(key), [])) == 1:
            return float(same[0])
        return self.add(key)

    def close(self) -> None:
        self._real = dict(self.codes)

    def within(self, key: str) -> list[int]:
        """The real labels under a hierarchy's label, a mask such as 021**, or a set {a, b}."""
        if key in self._ancestors:
            return self._ancestors[key]
        if (start := key.rstrip("*")) != key:
            return self._starting(len(start)).get(start, [])
        if re.fullmatch(r"\{.*\}|\[.*\]|.+\|.+", key):
            parts = self.form.keys([x.strip(" '\"") for x in re.split("[,;|]", key.strip("{}[]"))])
            return [self._real[x] for x in parts if x in self._real]
        return []

    @cached_property
    def _ancestors(self) -> Mapping[str, list[int]]:
        found = defaultdict(list)
        for path in self.hierarchy.paths.values() if self.hierarchy else ():
            leaf, *above = self.form.keys(path)
            for key in set(above) if leaf in self._real else ():
                found[str(key)].append(self._real[str(leaf)])
        return dict(found)

    def _starting(self, length: int) -> Mapping[str, list[int]]:
        if length not in self._starts:
            found = self._starts[length] = defaultdict(list)
            for key, code in self._real.items():
                found[key[:length]].append(code)
        return self._starts[length]


def match_numbers(
    form: Format, real: Sequence[Written], shared: Written, rng: np.random.Generator
) -> Matched:
    """A column of numbers or dates, which the shared file may have put in intervals."""
    known = form.numbers(real[0].texts)
    holdout = [fitted_format(form, x.texts, known).numbers(x.texts)[x.codes] for x in real[1:]]
    true = np.concatenate([known[real[0].codes], *holdout])

    form = fitted_format(form, shared.texts, known)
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

    unknown = odd & ~grouped & ~starred

    def holds(text: int, values: Floats) -> Bools:
        if np.isnan(low[text]):
            return np.ones(len(values), bool)
        return np.asarray((low[text] <= values) & (values <= high[text]))

    # A whole number stands for the unit above it, so that each in an interval is as likely.
    whole = form.type != "real"
    drawn = (end - start + whole * grouped)[shared.codes] * rng.random(len(shared.codes))
    return Matched(
        real=_regrouped(true, np.column_stack([low, high, middle])[grouped], low[plain]),
        shared=np.where(starred, ANY, middle)[shared.codes],
        true=true,
        taken=start[shared.codes] + (np.floor(drawn) if whole else drawn),
        labels=[],
        understood=shared.rows(plain | grouped),
        grouped=shared.rows(grouped),
        suppressed=shared.rows(starred),
        strange=shared.rows(unknown),
        unknown=unknown,
        holds=holds,
    )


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
    """Each real value as the middle of its interval, unless the file also has it as it is.

    Intervals that overlap leave all alone. A value where two only touch goes to the higher.
    """
    low, high, middle = np.unique(intervals, axis=0).T
    if not len(low) or (low[1:] < high[:-1]).any():
        return true
    at = np.searchsorted(low, true, side="right") - 1
    return np.where((at >= 0) & (true <= high[at]) & ~np.isin(true, plain), middle[at], true)
