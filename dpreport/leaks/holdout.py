"""Whether a holdout can serve as a control: other people, drawn from the same population."""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtrc

from dpreport.attributes.cells import JointCounts
from dpreport.leaks.contest import Contest
from dpreport.leaks.copies import found_in, repeats
from dpreport.leaks.tables import Tables, kinds_of, one_of_each
from dpreport.model import Floats, Ints

# The chance that a sound holdout is refused, and that it draws a warning.
_REFUSED, _WARNED = 1e-4, 1e-3


def overlap(columns: Sequence[Floats], people: Ints, members: int) -> tuple[float, float] | None:
    """If more holdout rows are in the original than chance explains: that share, and chance's."""
    original, holdout = kinds_of([x[:members] for x in columns], [x[members:] for x in columns])
    found, chance = found_in(original, holdout), repeats(original, people[:members])
    beyond = Contest("copies", "exact", [], len(holdout), found, chance).risk(_REFUSED)[1] > 0
    same = np.array_equal(np.sort(original), np.sort(holdout))
    return (found.share, chance.share) if beyond or same else None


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
