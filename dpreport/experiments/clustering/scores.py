"""Information loss and record linkage of one published table."""

import math

import numpy as np
from scipy.sparse import csr_array, vstack

from dpreport.mechanisms.clustering.base import Grouping, Published, Tally
from dpreport.mechanisms.clustering.noisy_centres import best_centres
from dpreport.mechanisms.clustering.space import Points, Space
from dpreport.model import Bools, Floats, Ints

# The most published records that are compared with every original. At least limits.CLUSTERS.
SEARCHED = 2_000
# How many originals each cheap pass tries, to rule out the records that cannot be linked.
SCREENS = (32, 512)
# Distances this close are equal but for rounding.
TIE = 1e-13


def baseline(space: Space, points: Points, weights: Ints) -> float:
    """The loss of publishing one typical record for everybody."""
    everyone = Grouping.of(np.zeros(len(points), dtype=np.int64), weights)
    centre = space.snap(best_centres(space, Tally.of(space, points, everyone, 1)))
    return float(np.average(space.between(points, centre), weights=weights))


def _nearest(
    space: Space, records: Points, originals: Points, weights: Ints
) -> tuple[Floats, Floats]:
    """Each record's distance to its nearest originals, and how many rows lie that near."""
    best, tied = np.full(len(records), np.inf), np.zeros(len(records))
    for part, distances in space.blocks(originals, records):
        lowest = np.minimum(best, distances.min(axis=0))
        tied[best > lowest + TIE] = 0
        best = lowest
        original, record = np.divmod(np.flatnonzero(distances <= best + TIE), len(records))
        tied += np.bincount(record, weights[part][original], len(records))
    return best, tied


def _right_person(
    space: Space, records: Points, best: Floats, originals: Points, holders: csr_array
) -> csr_array:
    """For each original and record: the chance that a row nearest the record has the same owner."""
    blocks = space.blocks(originals, records)
    nearest = vstack([csr_array(x <= best + TIE, dtype=np.float64) for _, x in blocks])
    suspects = holders.T @ nearest
    same = (holders @ suspects).multiply(1 / suspects.sum(axis=0))
    return csr_array(same.multiply(1 / holders.sum(axis=1)[:, None]))


def _screen(
    space: Space, records: Points, gaps: Floats, points: Points, rng: np.random.Generator
) -> Ints:
    """The records that are no nearer to any of a few originals than to their own."""
    alive = np.arange(len(records))
    for size in SCREENS:
        some = points[rng.integers(len(points), size=size)]
        kept: Bools = np.empty(len(alive), dtype=np.bool_)
        for part, distances in space.blocks(records[alive], some):
            kept[part] = gaps[alive[part]] <= distances.min(axis=1) + TIE
        alive = alive[kept]
    return alive


def scores(
    space: Space,
    points: Points,
    weights: Ints,
    published: Published,
    rng: np.random.Generator,
    holders: csr_array | None = None,
) -> tuple[float, float, float]:
    """`sse`, `linkage`, and the standard error of `linkage` if only a sample was searched.

    `holders` has each person's rows at each point, where one person may have several.
    """
    pairs, records = published.stands_for, published.records
    gaps = space.between(points[pairs.point], records[pairs.group])
    rows = pairs.rows.sum()
    sse = float((gaps * pairs.rows).sum() / rows)

    searched = alive = np.arange(len(gaps))
    if len(records) > SEARCHED:
        # A record far from its own row may yet be nearest to another row of the same person.
        if holders is None:
            searched = alive = _screen(space, records[pairs.group], gaps, points, rng)
        if len(alive) > SEARCHED:
            searched = rng.choice(alive, SEARCHED, replace=False)
    if not len(searched):
        return sse, 0, 0
    wanted, record = np.unique(pairs.group[searched], return_inverse=True)
    best, tied = _nearest(space, records[wanted], points, weights)
    if holders is None:
        linked = (gaps[searched] <= best[record] + TIE) / tied[record]
    else:
        chances = _right_person(space, records[wanted], best, points, holders)
        linked = chances[pairs.point[searched], record]
    terms = 100 * len(alive) / rows * linked * pairs.rows[searched]
    unsearched = 1 - len(searched) / len(alive)
    return sse, float(terms.mean()), float(terms.std()) * math.sqrt(unsearched / len(terms))
