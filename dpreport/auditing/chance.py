"""What chance would match, judged by the original alone.

The control is how often real people match each other. That depends on how ordinary a row is, so
each shared row is set against real rows that are about as rare as it is.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dpreport.auditing.contest import EXAMPLES, Attack, Contest, Proof, Rate
from dpreport.auditing.tables import Tables, hashed, one_of_each
from dpreport.metrics.disclosure import holders
from dpreport.model import Bools, Floats, Ints

Hashes = NDArray[np.uint64]
# For all the rows and for the rarer ones: their share of the shared table, the share of them that
# have a real twin, and the same for real rows.
Shares = list[tuple[float, float, float]]

# A clean row may match this many times as readily as a real one that seems as rare.
SLACK = 1.5
# Where the real rows are cut into strata, from the rarest. A clean file may crowd into the last.
_CUTS = np.array([4, 8, 12, 16, 20, 24, 28, 30, 31]) / 32
_STRATA = len(_CUTS) + 1
# The strata that each test takes in: the rarest quarter, half, three quarters, and all.
_WINDOWS = (2, 4, 6, _STRATA)
_NEARBY = 3
# Rarity takes the columns as unrelated. A crowd of near twins says more, and is worth these bits.
_CROWDING = 8


@dataclass(frozen=True)
class Twins:
    """Which rows are equal in some `columns`.

    For each shared row, `held` counts the real people who have it, `source` is one of their rows,
    and `kinds` is the same for equal rows. For each real row, `others` counts the other people who
    have it. `bits` is the rarity of each real row and then each shared one, and `crowd` counts the
    real people who differ from it in just one cell.
    """

    columns: list[int]
    held: Ints
    source: Ints
    kinds: Ints
    others: Ints
    bits: Floats
    crowd: Ints | int = 0

    @property
    def shares(self) -> Shares:
        ours, theirs = np.split(self.bits, [len(self.others)])
        parts = [(ours >= x, theirs >= x) for x in (-np.inf, np.quantile(ours, 0.6))]
        return [
            (float(y.mean()), float(np.mean(self.held[y] > 0)), float(np.mean(self.others[x] > 0)))
            for x, y in parts
            if y.any()
        ]


class RowMatcher:
    """The original's rows and the shared ones, ready to be matched on any of their columns.

    `whole` matches them on all, and `but_one` on all but one, whichever that is for each row.
    `without_each` has the shares that match when each column in turn is left out.
    """

    def __init__(self, tables: Tables) -> None:
        self.tables, self.columns = tables, range(len(tables.names))
        self.people = int(tables.people.max()) + 1
        # A row's hash is the sum of its cells', so a column is left out by taking its hashes off.
        self._hashes = sum(map(self.cells, self.columns), np.zeros(1, np.uint64))
        # A row counts once, so that to be repeated or copied does not make it look common.
        distinct = np.zeros(len(self._hashes), bool)
        distinct[one_of_each(self._hashes.view(np.int64))] = True
        self.surprisals = np.empty((len(self.columns), len(distinct)), np.float16)
        for at in self.columns:
            cells = np.concatenate([tables.real[at], tables.shared[at]])
            self.surprisals[at] = _surprisal(cells, distinct, numeric=tables.numeric[at])
        self._bits = self.surprisals.sum(axis=0, dtype=np.float64)
        self.information = self.surprisals[:, : tables.members].mean(axis=1, dtype=np.float64)
        self.whole, self.but_one, self.without_each = self.leave_each_out()

    def cells(self, at: int, order: Ints | None = None) -> Hashes:
        shared = self.tables.shared[at] if order is None else self.tables.shared[at, order]
        return pd.util.hash_array(hashed(self.tables.real[at], shared) + np.uint64(at + 1))

    def twins(self, without: Iterable[int] = (), order: Ints | None = None) -> Twins:
        """Match on all other columns. `order` first shuffles the shared rows' most telling one."""
        hashes, bits, columns = self._hashes.copy(), self._bits.copy(), list(self.columns)
        for at in without:
            hashes -= self.cells(at)
            bits -= self.surprisals[at]
            columns.remove(at)
        if order is not None:
            telling = max(columns, key=self.information.__getitem__)
            hashes += self.cells(telling, order) - self.cells(telling)
        real, shared = np.split(pd.factorize(hashes)[0], [self.tables.members])
        counts = (
            np.bincount(real) if self.people == len(real) else holders(real, self.tables.people)
        )
        source = np.zeros(len(counts) + 1, np.int64)
        source[real] = np.arange(len(real))
        known = shared.clip(max=len(counts))
        return Twins(
            columns, np.append(counts, 0)[known], source[known], shared, counts[real] - 1, bits
        )

    def leave_each_out(self, without: Collection[int] = ()) -> tuple[Twins, Twins, list[Shares]]:
        """`whole`, `but_one` and `without_each`, as if there were no columns `without`."""
        whole, shares = self.twins(without), []
        held, source, others = whole.held, whole.source, whole.others
        crowd = np.zeros(len(self._bits), np.int64)
        for found in (self.twins([*without, x]) for x in whole.columns):
            source = np.where(held > 0, source, found.source)
            held, others = np.maximum(held, found.held), np.maximum(others, found.others)
            crowd += np.concatenate([found.others - whole.others, found.held - whole.held])
            shares.append(found.shares)
        bits = whole.bits - self.surprisals[whole.columns].max(axis=0)
        but_one = replace(whole, held=held, source=source, others=others, bits=bits)
        return replace(whole, crowd=crowd), but_one, shares

    def strata(self, twins: Twins) -> tuple[Ints, Ints]:
        """The stratum of each real row and each shared one. The rarest rows are in the first."""
        members, bits = self.tables.members, twins.bits - _CROWDING * np.log2(1 + twins.crowd)
        cuts = np.quantile(-bits[:members], _CUTS, method="lower")
        strata = np.searchsorted(cuts, -bits, side="right")
        return strata[:members], strata[members:]


def _surprisal(cells: Floats, counted: Bools, *, numeric: bool) -> Floats:
    """−log₂ of the chance of each cell's value. A number is the rarer, the further from others."""
    values, codes = np.unique(cells, return_inverse=True)
    counts = np.bincount(codes, counted).astype(np.float64)
    if numeric and (finite := np.isfinite(values)).sum() > 1:
        points, places = values[finite], np.arange(finite.sum())
        low, high = (places - _NEARBY).clip(0), (places + _NEARBY).clip(max=places[-1])
        gaps = (points[high] - points[low]) / (high - low)
        counts[finite] = counts[finite] - 1 + np.diff(points).min() / gaps
    return np.asarray(-np.log2(counts.clip(1e-12) / counted.sum())[codes])


def rate_of(kinds: Ints, hits: Bools, common: Bools) -> Rate:
    """The rate of hits. A repeated row is one try, unless it is `common` among real people too."""
    parts = kinds[hits & ~common], kinds[~hits]
    together = max(np.mean(np.bincount(x)[x]) if len(x) else 1 for x in parts)
    return Rate(float(hits.mean()), len(kinds) / float(together))


def _tally(strata: Ints, chosen: Bools | None = None) -> Floats:
    return np.bincount(strata, chosen, _STRATA).astype(np.float64)


def standardised(strata: Ints, hits: Bools, like: Ints) -> Rate:
    """The rate of hits if the rows fell into strata as `like` do, with Kish's effective size."""
    sizes, weights = _tally(strata).clip(1), _tally(like) / len(like)
    share = min(float(weights @ (_tally(strata, hits) / sizes)), 1)
    return Rate(share, float(1 / (weights**2 / sizes).sum()))


def with_slack(rate: Rate, worth: float) -> Rate:
    """The most that a clean file would match. Each try of the control is worth `worth`."""
    return Rate(1 - (1 - rate.share) ** SLACK, rate.tries * worth)


def _most_by_chance(strata: Ints, held: Ints) -> float:
    """The most shared rows that a file made without the original could match, however typical.

    The people who hold a row are then a mixture of Poisson counts, so the numbers of rows that are
    held by none, one and two obey f₁² ≤ 2 f₀ f₂ (Chao, 1984). Copying adds to f₁.
    """
    none, one, two = (_tally(strata, held == x) for x in range(3))
    return float(np.sum(held > 1) + np.minimum(one, np.sqrt(2 * none * two)).sum()) / len(held)


def against_original(
    rows: RowMatcher, attack: Attack, twins: Twins, floor: Bools | None = None, searched: int = 1
) -> Contest:
    """The shared rows that have a real twin, against the real rows that have one.

    `floor` marks the hits of another control, and `searched` counts the ways of matching tried.
    """
    (ours, theirs), hits, common = rows.strata(twins), twins.held > 0, twins.held > 1
    # Twins come in pairs, and a person's rows go together.
    lucky, worth = twins.others > 0, rows.people / len(ours) / 2
    proofs = []
    for kept in (theirs < x for x in _WINDOWS):
        if kept.any():
            chance = with_slack(standardised(ours, lucky, theirs[kept]), worth)
            most = [chance.share, _most_by_chance(theirs[kept], twins.held[kept])]
            most += [] if floor is None else [1 - (1 - float(floor[kept].mean())) ** SLACK]
            found = rate_of(twins.kinds[kept], hits[kept], common[kept])
            ceiling = Rate(max(most), chance.tries)
            proofs.append(Proof(found, ceiling, float(kept.mean()), searched * len(_WINDOWS)))
    usual, lone = standardised(ours, lucky, theirs), np.flatnonzero(twins.held == 1)
    rarest = lone[np.argsort(-twins.bits[len(ours) + lone], kind="stable")[:EXAMPLES]]
    return Contest(
        "copies",
        attack,
        [rows.tables.names[x] for x in twins.columns],
        len(hits),
        rate_of(twins.kinds, hits, common),
        Rate(usual.share, usual.tries * worth),
        control="original",
        examples=tuple((int(x), int(twins.source[x])) for x in rarest),
        proofs=tuple(proofs),
    )
