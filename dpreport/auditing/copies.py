"""Shared rows that are a real person's: exactly, nearly, or in some of their columns.

Every search is first made as if there were no holdout, so that a holdout can only add evidence.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dpreport.auditing.chance import RowMatcher, against_original, rate_of, standardised, with_slack
from dpreport.auditing.contest import EXAMPLES, Contest, Matches, Proof, Rate, swapped
from dpreport.auditing.rare import rare_copies
from dpreport.auditing.subsets import subset_copies
from dpreport.auditing.tables import ANY, Nearest, Tables, blocks, one_of_each, place
from dpreport.metrics.disclosure import holders
from dpreport.model import Bools, Floats, Ints

# A row is nearly a real one if it lies this many times closer to it than to its third nearest.
CLOSER = 4
# A holdout of fewer rows says too little of what chance would do.
FEWEST_HELD = 50
_NEIGHBOURS = 3


def copies(
    tables: Tables, rng: np.random.Generator, tries: int, generalised: Contest | None = None
) -> Iterator[Contest]:
    """The searches for copies: near ones among `tries` shared rows, and the others among all."""
    if not tables.names:
        return
    rows = RowMatcher(tables.without_holdout())
    exact = against_original(rows, "exact", rows.whole)
    if generalised:
        yield replace(generalised, examples=exact.examples)
        return
    tried = rng.permutation(tables.shared.shape[1])[:tries]
    near, nearest = _near(rows, tried, exact, rng, tries)
    yield from (exact, near, rare_copies(rows), subset_copies(rows, tried, nearest, rng))
    if tables.outsiders < max(FEWEST_HELD, tables.members / 20):
        return
    real, shared = tables.kinds
    kinds, weights = np.unique(shared, return_counts=True)
    yield _against_holdout(tables, exact, Matches(np.arange(len(kinds)), kinds, weights, real))
    kinds, close = neighbours(tables, tables.shared[:, tried])
    matches = Matches(np.nonzero(close)[0], kinds[close], np.ones(len(tried), np.int64), real)
    yield _against_holdout(tables, near, matches)


def _against_holdout(tables: Tables, contest: Contest, matches: Matches) -> Contest:
    real, chance, spread = swapped(tables, matches, alone=False)
    return replace(contest, real=real, chance=chance, spread=spread, control="holdout", proofs=())


def _near(
    rows: RowMatcher, tried: Ints, exact: Contest, rng: np.random.Generator, tries: int
) -> tuple[Contest, Ints]:
    """The search for near copies, and the real row that is nearest to each that was tried.

    Typical rows have many exact twins, which `exact` allows for. So only the rest are tested here.
    """
    tables, whole = rows.tables, rows.whole
    real, shared = tables.kinds
    kinds, near = neighbours(tables, tables.shared[:, tried])
    nearest = np.argsort(real)[np.searchsorted(np.sort(real), kinds[:, 0])]
    hits, common = np.asarray(near.any(axis=1)), whole.others[nearest] > 0
    own, lucky = near_by_chance(tables, rng, tries)
    worth = 1 / (1 + len(own) / len(real))

    proofs = exact.proofs
    new, lone = whole.held[tried] == 0, whole.others[own] == 0
    if new.any() and lone.any():
        ours, theirs = rows.strata(whole)
        weighted = standardised(ours[own][lone], lucky[lone], theirs[tried][new])
        plain = Rate(float(lucky[lone].mean()), int(lone.sum()))
        chance = with_slack(max(plain, weighted, key=lambda x: x.share), worth)
        found = rate_of(shared[tried][new], hits[new], common[new])
        proofs += (Proof(found, chance, float(new.mean())),)
    chosen = np.flatnonzero(hits & ~common)[:EXAMPLES]
    return replace(
        exact,
        attack="near",
        tries=len(tried),
        real=rate_of(shared[tried], hits, common),
        chance=Rate(float(lucky.mean()), len(own) * worth),
        examples=tuple((int(tried[x]), int(nearest[x])) for x in chosen),
        proofs=proofs,
    ), nearest


def near_by_chance(tables: Tables, rng: np.random.Generator, tries: int) -> tuple[Ints, Bools]:
    """Some real rows, and which are near another, with cells suppressed as the shared ones are."""
    real = tables.kinds[0]
    own = rng.permutation(len(real))[:tries]
    suppressed = tables.shared[:, rng.integers(tables.shared.shape[1], size=len(own))] == ANY
    alone = np.where(holders(real, tables.people)[real[own]] == 1, real[own], -1)
    _, near = neighbours(tables, np.where(suppressed, ANY, tables.real[:, own]), alone)
    return own, np.asarray(near.any(axis=1))


def neighbours(tables: Tables, rows: Floats, but: Ints | None = None) -> tuple[Ints, Bools]:
    """The kinds of real row nearest to each row, `but` for one, and which of them are near."""
    real = tables.kinds[0]
    distinct = one_of_each(real)
    nearest = Nearest(rows.shape[1], _NEIGHBOURS + (but is not None))
    for block in blocks(place(tables, rows, free=True), place(tables, tables.real)[:, distinct]):
        nearest.offer(block, block.over(range(len(rows))))
    kinds, distance = real[distinct][nearest.index], nearest.distance
    if but is not None:
        distance = np.where(kinds == but[:, None], np.inf, distance)
    third = np.sort(distance, axis=1)[:, [_NEIGHBOURS - 1]]
    return kinds, np.where(np.isinf(third), distance == 0, distance * CLOSER < third)
