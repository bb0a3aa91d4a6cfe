"""Rows that were copied, and then had some columns shuffled, replaced or recoded."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from dpreport.auditing.chance import RowMatcher, Shares, against_original, with_slack
from dpreport.auditing.contest import Contest, Proof, Rate
from dpreport.model import Ints

# A set of columns that is left out.
Without = frozenset[int]

# The search's starting sets for each pairing of rows, the columns that pair them, and its steps.
_SEEDS, _KEYS, _STEPS = 6, 3, 6
# The tail chance at which sets are scored, and the share of copies that a wider set must keep.
_TAIL, _KEPT = 1e-3, 0.98


def subset_copies(
    rows: RowMatcher, tried: Ints, nearest: Ints, rng: np.random.Generator
) -> Contest:
    """The set of columns on which most rows are copies, found by local search.

    It starts from each column left out, and from the columns in which likely pairs of rows
    agree. `nearest` is the real row nearest to each shared one in `tried`.
    """
    tries, width = len(rows.whole.held), len(rows.columns)
    none = Rate(0, tries)
    nothing = Contest("copies", "subset", [], tries, none, none, control="original", search=True)
    if width < 3:
        return nothing
    order, scores = rng.permutation(tries), dict[Without, float]()

    def gain(shares: Shares, shuffled: Shares | None = None) -> float:
        """Roughly the least share of copies that these matches show."""
        gains = []
        for at, (weight, found, chance) in enumerate(shares):
            most = Rate(max(chance, shuffled[at][1] if shuffled else 0), weight * rows.people)
            gains.append(Proof(Rate(found, weight * tries), with_slack(most, 1 / 2), weight))
        return max(x.low(_TAIL) for x in gains)

    def offer(without: Without, shares: Shares | None = None) -> None:
        if without in scores or width - len(without) < max(2, width / 3):
            return
        shares = shares or rows.twins(without).shares
        scores[without] = gain(shares)
        if scores[without] >= max(scores.values()) > 0:
            # One column of real values matches by itself, wherever the others agree by luck.
            scores[without] = gain(shares, rows.twins(without, order).shares)

    but_one = rows.but_one
    whole = scores[frozenset()] = gain(rows.whole.shares)
    for at, share in enumerate(rows.without_each):
        offer(frozenset([at]), share)
    for seed in _seeds(rows, tried, nearest):
        offer(seed)
    best = max(scores, key=scores.__getitem__)
    for _ in range(_STEPS if best else 0):
        for at in rows.columns:
            offer(best ^ {at})
        if best == (best := max(scores, key=scores.__getitem__)):
            break

    twins = but_one
    if best and scores[best] >= gain(but_one.shares):
        best = _widened(rows, best)
        twins, floor = rows.leave_each_out(best)[0], rows.twins(best, order).held > 0
    elif gain(but_one.shares) > whole:
        kept = np.argsort(rows.information)[:-1]
        floor = np.any([rows.twins([x], order).held > 0 for x in kept], axis=0)
    else:
        return nothing
    return replace(against_original(rows, "subset", twins, floor, len(scores)), search=True)


def _widened(rows: RowMatcher, without: Without) -> Without:
    """Put back each column that costs next to no copies, so that those left out were changed."""

    def copied(without: Without) -> float:
        _, found, chance = rows.twins(without).shares[0]
        return (found - chance) / (1 - chance) if chance < 1 else 0

    least = _KEPT * copied(without)
    for at in sorted(without):
        if len(without) > 1 and copied(without - {at}) >= least:
            without -= {at}
    return without


def _seeds(rows: RowMatcher, tried: Ints, nearest: Ints) -> Iterator[Without]:
    """The commonest ways in which a shared row differs from its nearest real one, and from the
    one that has its value of a telling column."""
    real, shared = rows.tables.real, rows.tables.shared[:, tried]
    pairs = [(shared, nearest)]
    for at in np.argsort(-rows.information)[:_KEYS]:
        lone = pd.Series(real[at]).drop_duplicates(keep=False)
        places = pd.Index(lone).get_indexer(pd.Index(shared[at]))
        pairs.append((shared[:, places >= 0], lone.index.to_numpy()[places[places >= 0]]))
    for theirs, sources in pairs:
        ours = real[:, sources]
        same = ((theirs == ours) | (np.isnan(theirs) & np.isnan(ours))).T
        telling = same[same @ rows.information > np.log2(rows.people)]
        ways = Counter(frozenset(np.flatnonzero(~x).tolist()) for x in telling)
        yield from (way for way, count in ways.most_common(_SEEDS) if count > 2)
