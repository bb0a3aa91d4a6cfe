"""Checks that a holdout can serve as a control: apart from the original, like it, and unseen."""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtrc

from dpreport.auditing.chance import rate_of
from dpreport.auditing.contest import Contest, Leaks, Rate
from dpreport.auditing.copies import near_by_chance, neighbours
from dpreport.auditing.tables import Tables, kinds_of, one_of_each
from dpreport.metrics.disclosure import holders
from dpreport.model import Bools, Floats, Ints
from dpreport.schema.table import JointCounts

# The chance that a sound holdout is refused, and that it draws a warning.
_REFUSED, _WARNED = 1e-4, 1e-3
_TRIES = 2_000


def repeats(kinds: Ints, people: Ints) -> Rate:
    """The share of rows that someone else has too. Twins come in pairs, so each is half a try."""
    return Rate(float(np.mean(holders(kinds, people)[kinds] > 1)), len(np.unique(people)) / 2)


def found_in(real: Ints, rows: Ints) -> Rate:
    """The share of `rows` that have a twin in `real`."""
    held = np.bincount(real, minlength=rows.max() + 1)[rows]
    return rate_of(rows, held > 0, held > 1)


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
    # The search for near copies is costly, and worth repeating only if it often succeeded.
    if not any(x.attack == "near" and max(x.baseline, x.low) > 0.25 for x in leaks.findings):
        return False
    rows = rng.permutation(len(shared))[:_TRIES]
    kinds, near = neighbours(tables, tables.shared[:, rows])
    hits = near[:, 0] & np.isin(kinds[:, 0], lone)
    lucky = near_by_chance(tables, rng, _TRIES)[1]
    return beyond(shared[rows], hits, Rate(float(lucky.mean()), len(lucky) / 2))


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
