"""Shared rows that are a real person's, exactly or nearly."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import chdtrc

from dpreport.auditing.contest import Attack, Contest, Leaks, Matches, Rate, swapped
from dpreport.auditing.tables import ANY, Nearest, Tables, blocks, kinds_of, one_of_each, place
from dpreport.metrics.disclosure import holders
from dpreport.model import Bools, Floats, Ints
from dpreport.schema.table import JointCounts

# A row is nearly a real one if it lies this many times closer to it than to its third nearest.
CLOSER = 4
# A holdout of fewer rows says too little of what chance would do.
FEWEST_HELD = 50
_NEIGHBOURS = 3
_EXAMPLES = 5
# The chance that a sound holdout is refused, and that it draws a warning.
_REFUSED, _WARNED = 1e-4, 1e-3
_TRIES = 2_000


def copies(tables: Tables, rng: np.random.Generator, tries: int) -> Iterator[Contest]:
    """The searches for copies: exact ones among all shared rows, and near ones among `tries`."""
    if 0 < tables.outsiders < max(FEWEST_HELD, tables.members / 20):
        # So small a holdout tells less of chance than the original does of itself.
        kept = slice(tables.members)
        tables = replace(tables, real=tables.real[:, kept], people=tables.people[kept])
    if tables.names:
        yield _exact(tables, "exact", list(tables.names), *tables.kinds)
        yield _near(tables, rng, tries)
    for name, (real, shared) in tables.identifiers.items():
        if len(written := shared[np.isfinite(shared)]):
            # Two blanks are not one name.
            own = np.where(np.isnan(real), -1 - np.arange(len(real)), real)[: len(tables.people)]
            kinds = kinds_of([own], [written])
            yield replace(_exact(tables, "identifier", [name], *kinds), examples=())


def repeats(kinds: Ints, people: Ints) -> Rate:
    """The share of rows that someone else has too. Twins come in pairs, so each is half a try."""
    return Rate(float(np.mean(holders(kinds, people)[kinds] > 1)), len(np.unique(people)) / 2)


def found_in(real: Ints, rows: Ints) -> Rate:
    """The share of `rows` that have a twin in `real`."""
    held = np.bincount(real, minlength=rows.max() + 1)[rows]
    return rate_of(rows, held > 0, held > 1)


def rate_of(kinds: Ints, hits: Bools, common: Bools) -> Rate:
    """The rate of hits. A repeated row is one try, unless it is `common` among real people too."""
    parts = kinds[hits & ~common], kinds[~hits]
    together = max(np.mean(np.bincount(x)[x]) if len(x) else 1 for x in parts)
    return Rate(float(hits.mean()), len(kinds) / float(together))


def _exact(tables: Tables, attack: Attack, columns: list[str], real: Ints, shared: Ints) -> Contest:
    original = real[: tables.members]
    examples = _examples(np.arange(len(shared)), shared, original)
    contest = partial(Contest, "copies", attack, columns, len(shared), examples=examples)
    if not tables.outsiders:
        rates = found_in(original, shared), repeats(original, tables.people)
        return contest(*rates, control="original")
    kinds, weights = np.unique(shared, return_counts=True)
    matches = Matches(np.arange(len(kinds)), kinds, weights, real)
    return contest(*swapped(tables, matches, alone=False))


def _near(tables: Tables, rng: np.random.Generator, tries: int) -> Contest:
    real, shared = tables.kinds
    rows = rng.permutation(len(shared))[:tries]
    kinds, near = neighbours(tables, tables.shared[:, rows])
    attempt = np.nonzero(near)[0]
    examples = _examples(rows[attempt], kinds[near], real[: tables.members])
    contest = partial(Contest, "copies", "near", list(tables.names), len(rows), examples=examples)
    if tables.outsiders:
        matches = Matches(attempt, kinds[near], np.ones(len(rows), np.int64), real)
        return contest(*swapped(tables, matches, alone=False))

    hits, held = np.asarray(near.any(axis=1)), holders(real, tables.people)
    found = rate_of(shared[rows], hits, held[kinds[:, 0]] > 1)
    return contest(found, near_by_chance(tables, rng, tries), control="original")


def near_by_chance(tables: Tables, rng: np.random.Generator, tries: int) -> Rate:
    """The real rows against each other, with cells suppressed as often as the shared ones are."""
    real = tables.kinds[0]
    own = rng.permutation(len(real))[:tries]
    suppressed = tables.shared[:, rng.integers(tables.shared.shape[1], size=len(own))] == ANY
    alone = np.where(holders(real, tables.people)[real[own]] == 1, real[own], -1)
    _, near = neighbours(tables, np.where(suppressed, ANY, tables.real[:, own]), alone)
    return Rate(float(near.any(axis=1).mean()), len(own) / (1 + len(own) / len(real)))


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


def _examples(rows: Ints, kinds: Ints, original: Ints) -> tuple[tuple[int, int], ...]:
    """Shared rows that match one row of the original, each with that row."""
    held = np.bincount(original, minlength=kinds.max(initial=0) + 1)[kinds]
    chosen = np.flatnonzero(held == 1)[:_EXAMPLES]
    return tuple((int(rows[x]), int(np.argmax(original == kinds[x]))) for x in chosen)


def overlap(columns: Sequence[Floats], people: Ints, members: int) -> tuple[float, float] | None:
    """If more holdout rows are in the original than chance explains: that share, and chance's."""
    original, holdout = kinds_of([x[:members] for x in columns], [x[members:] for x in columns])
    found, chance = found_in(original, holdout), repeats(original, people[:members])
    beyond = Contest("copies", "exact", [], len(holdout), found, chance).risk(_REFUSED)[1] > 0
    same = np.array_equal(np.sort(original), np.sort(holdout))
    return (found.share, chance.share) if beyond or same else None


def was_seen(tables: Tables, leaks: Leaks, rng: np.random.Generator) -> bool:
    """Whether the shared table copies the holdout too, which would cancel out any leak.

    That takes over twice the matches that real rows have with each other. Only rows held by one
    person count, since a table of typical rows matches the common ones without having seen them.
    """
    if not (tables.outsiders and tables.names):
        return False
    real, shared = tables.kinds
    held = holders(real, tables.people)
    lone = real[tables.members :][held[real[tables.members :]] == 1]
    share = tables.outsiders / len(real)

    def beyond(rows: Ints, hits: Bools, chance: Rate) -> bool:
        found = rate_of(rows, hits, np.zeros_like(hits)).limits(_REFUSED)[0]
        return found > 2 * share * chance.limits(_REFUSED)[1]

    if beyond(shared, np.isin(shared, lone), Rate(float(np.mean(held[real] == 2)), len(real) / 2)):
        return True
    # The search for near copies is costly, and worth repeating only if its control did well.
    if not any(x.attack == "near" and x.baseline > 0.25 for x in leaks.findings):
        return False
    rows = rng.permutation(len(shared))[:_TRIES]
    kinds, near = neighbours(tables, tables.shared[:, rows])
    hits = near[:, 0] & np.isin(kinds[:, 0], lone)
    return beyond(shared[rows], hits, near_by_chance(tables, rng, _TRIES))


def drifted(real: JointCounts, tables: Tables) -> list[str]:
    """The columns in which the holdout differs from the original, by Pearson's χ² test.

    `real` has a line for each of the tables' real rows.
    """
    rows = one_of_each(tables.people)
    inside, found = rows < tables.members, []
    share = float(inside.mean())
    for name, cells in zip(real.sizes, real.cells.T, strict=True) if share < 1 else ():
        totals = np.bincount(cells[rows])
        # Cells too small for the test are taken as one, and that is left out if it still is.
        small = totals * min(share, 1 - share) < 5
        merged = np.where(small, len(totals), np.arange(len(totals)))[cells[rows]]
        totals, members = np.bincount(merged), np.bincount(merged, inside)
        kept = totals * min(share, 1 - share) >= 5
        expected = totals[kept] * share
        statistic = ((members[kept] - expected) ** 2 / (expected * (1 - share))).sum()
        if kept.sum() > 1 and chdtrc(kept.sum() - 1, statistic) < _WARNED / len(real.sizes):
            found.append(name)
    return found
