"""Columns and labels under new names, recognised by what they hold.

Two clues serve: how the values are spread, and the `anchors`, which are shared rows that match one
real row in the columns that were understood as they stand.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import product

import numpy as np
from scipy.optimize import linear_sum_assignment

from dpreport.auditing.columns import Matched, Written, match
from dpreport.auditing.tables import kinds_of
from dpreport.data.profiling.profiler import ProfiledColumn
from dpreport.model import RARE, Floats, Ints

# Real rows, and the shared rows that match them.
Anchors = tuple[Ints, Ints]

_TRUTHS = dict.fromkeys(["true", "t", "yes", "y", "1", "1.0"], 1)
_TRUTHS |= dict.fromkeys(["false", "f", "no", "n", "0", "0.0"], 0)
# A column with more texts than this is judged by a sample of its rows, and is not recoded.
_MOST_LABELS, _SAMPLE = 1_000, 1_000
# How far two columns' shares may lie apart, besides sampling error, if they are to be one column.
_ALIKE = 0.1
_COMMONEST = 20
_UNFIT = 1e6


def find_anchors(columns: Iterable[Matched], members: int) -> Anchors:
    plain = [x for x in columns if x.understood and x.strange <= len(x.shared) / 100]
    if not plain:
        return np.empty(0, np.int64), np.empty(0, np.int64)
    real, shared = kinds_of((x.real[:members] for x in plain), (x.shared for x in plain))
    size = max(real.max(), shared.max()) + 1
    source = np.zeros(size, np.int64)
    source[real] = np.arange(members)
    rows = np.flatnonzero(np.bincount(real, minlength=size)[shared] == 1)
    return source[shared[rows]], rows


def restored(
    column: ProfiledColumn, real: Written, shared: Written, matched: Matched, anchors: Anchors
) -> Written:
    """The shared column with each recoded value spelt as the original spells it."""
    if not column.attribute:
        return shared
    texts = _relabelled(real, shared, matched, anchors) or _rescaled(column, real, shared, matched)
    return (
        replace(shared, texts=[texts.get(i, x) for i, x in enumerate(shared.texts)])
        if texts
        else shared
    )


def _relabelled(
    real: Written, shared: Written, matched: Matched, anchors: Anchors
) -> dict[int, str]:
    """Pair the labels that only the shared column has with those that only the real one has."""
    if not matched.strange or max(len(real.texts), len(shared.texts)) > _MOST_LABELS:
        return {}
    values, first, cells, ours = np.unique(
        np.nan_to_num(matched.real[: len(real.codes)], nan=-np.inf),
        return_index=True,
        return_inverse=True,
        return_counts=True,
    )
    theirs = np.bincount(shared.codes, minlength=len(shared.texts))
    used = np.nan_to_num(matched.shared[~matched.unknown[shared.codes]], nan=-np.inf)
    old, new = np.flatnonzero(~np.isin(values, used)), np.flatnonzero(matched.unknown)
    if sorted(ours[old]) != sorted(theirs[new]) or theirs[new].max() < RARE:
        # Any two samples differ in their rarest labels, and to pair those would invent matches.
        old, new = old[ours[old] >= RARE], new[theirs[new] >= RARE]
    if not len(old) or len(old) > max(len(new), 1.2 * len(new) - 1):
        # Fewer labels than before are groups of them.
        return {}

    p, q = theirs[new, None] / len(shared.codes), ours[old] / len(real.codes)
    error = np.sqrt((p + q) / 2 * (1 / len(shared.codes) + 1 / len(real.codes)))
    votes = np.zeros((len(theirs), len(ours)))
    np.add.at(votes, (shared.codes[anchors[1]], cells[anchors[0]]), 1)
    votes = votes[np.ix_(new, old)] / (votes[new].sum(axis=1, keepdims=True) + 2)
    spelt = [real.at(x) for x in first[old]]
    pairs = product([shared.texts[x] for x in new], spelt)
    likeness = np.reshape([_likeness(*x) for x in pairs], votes.shape)
    cost = np.sqrt(np.abs(p - q) / error) - 10 * votes - likeness
    fits = (np.abs(p - q) <= 0.2 * np.maximum(p, q) + 3 * error) | (likeness > 1)
    chosen = zip(*linear_sum_assignment(np.where(fits, cost, _UNFIT)), strict=True)
    return {int(new[i]): spelt[j] for i, j in chosen if fits[i, j]}


def _likeness(one: str, other: str) -> float:
    """Much for two ways to write one truth value, and a little for the same first letter."""
    one, other = one.strip().casefold(), other.strip().casefold()
    return 5 if _TRUTHS.get(one, -1) == _TRUTHS.get(other) else float(one[:1] == other[:1])


def _rescaled(
    column: ProfiledColumn, real: Written, shared: Written, matched: Matched
) -> dict[int, str]:
    """The very same numbers in another unit, or dates all moved by the same number of days."""
    form = column.format
    if form.type == "category" or len(real.texts) != len(shared.texts):
        return {}
    if len(real.codes) != len(shared.codes) or np.isin(matched.shared, matched.real).all():
        return {}
    form = replace(form, type="real") if form.type == "integer" else form
    ours, theirs = (form.numbers(x.texts) for x in (real, shared))
    old, new = (np.argsort(x)[: np.isfinite(x).sum()] for x in (ours, theirs))
    counts = np.bincount(real.codes)[old], np.bincount(shared.codes)[new]
    if len(old) < 2 or not np.array_equal(*counts) or not np.ptp(ours[old]) * np.ptp(theirs[new]):
        return {}
    one, other = ((x - x[0]) / np.ptp(x) for x in (ours[old], theirs[new]))
    # Two samples of one law lie about 1 / √n apart, but any two even runs are alike.
    even = np.ptp(counts[0]) == 0 and np.allclose(np.diff(one), one[1])
    if even or np.abs(one - other).max() > 0.01 / np.sqrt(len(old)):
        return {}
    return {int(i): real.texts[j] for i, j in zip(new, old, strict=True)}


def pair_by_content(
    columns: Mapping[str, ProfiledColumn],
    real: Mapping[str, Written],
    shared: Mapping[str, Written],
    anchors: Anchors,
    rng: np.random.Generator,
) -> dict[str, str]:
    """For each of the original's `columns` that `shared` has under another name, that name."""
    ours, theirs = list(columns), list(shared)
    costs = [_cost(columns[x], real[x], shared[y], anchors, rng) for x, y in product(ours, theirs)]
    cost = np.reshape(costs, (len(ours), len(theirs)))
    chosen = zip(*linear_sum_assignment(cost), strict=True)
    return {ours[i]: theirs[j] for i, j in chosen if cost[i, j] < _UNFIT}


def _cost(
    column: ProfiledColumn,
    real: Written,
    shared: Written,
    anchors: Anchors,
    rng: np.random.Generator,
) -> float:
    """How unlike two columns are, or _UNFIT if they cannot be one."""
    if not column.attribute:
        common = [x for x in set(real.texts).intersection(shared.texts) if x.strip()]
        share = len(common) / len(shared.texts)
        # Any column of whole numbers holds some people's numbers.
        named = sum(not x.strip().isdigit() for x in common) >= 2
        return (
            1 - share if named or (share > 0.9 and len(common) > len(shared.codes) / 4) else _UNFIT
        )

    whole = max(len(real.texts), len(shared.texts)) <= _MOST_LABELS
    ours, theirs = (
        x if whole else x.take(rng.permutation(len(x.codes))[:_SAMPLE]) for x in (real, shared)
    )
    found, penalty = match(column, [ours], theirs, rng), 0.0
    if whole and found.strange > found.understood:
        # Under new labels as well as a new name, only the very same counts are a sure sign.
        if sorted(np.bincount(real.codes)) != sorted(np.bincount(shared.codes)):
            return _UNFIT
        shared, penalty = restored(column, real, shared, found, anchors), _ALIKE
        found = match(column, [real], shared, rng)
    if found.understood <= found.strange:
        return _UNFIT
    distance = _distance(found.real, found.shared, ordered=column.attribute.domain.numeric)
    if distance > _ALIKE + 2 * np.sqrt(1 / len(ours.codes) + 1 / len(theirs.codes)):
        return _UNFIT
    if not len(anchors[0]):
        return distance + penalty
    found = match(column, [real.take(anchors[0][:_SAMPLE])], shared.take(anchors[1][:_SAMPLE]), rng)
    differ = (found.real != found.shared) & ~(np.isnan(found.real) & np.isnan(found.shared))
    return distance + penalty + float(differ.sum()) / (len(differ) + _COMMONEST)


def _distance(one: Floats, other: Floats, *, ordered: bool) -> float:
    """Kolmogorov's distance between numbers. Between labels, total variation on the commonest."""
    codes = np.unique(np.concatenate([one, other]), return_inverse=True)[1]
    size = codes.max() + 1
    ours, theirs = (np.bincount(x, minlength=size) / len(x) for x in np.split(codes, [len(one)]))
    if ordered:
        return float(np.abs(np.cumsum(ours - theirs)).max())
    gaps = (ours - theirs)[np.argsort(-ours - theirs)[:_COMMONEST]]
    return float(np.abs(gaps).sum() + abs(gaps.sum())) / 2
