"""Lloyd's algorithm for mixed records, with noise in every round.

It is ε-differentially private for a row added or removed:

1. Rows are read only by `noisy_tally`. It is given each row's cluster, which depends on that row
   and on the centres alone. The first round has a single cluster, whatever the data.
2. So one row changes one cluster's statistics: its size by 1, one count of each category
   attribute by 1, and the sum of each number by at most STEPS, since numbers are centred and
   rounded to whole steps. All are integers, so no floating-point error adds to that.
3. Those are 1 + q statistics. Each gets geometric noise of scale sensitivity × (1 + q) / ε_round,
   so a round is ε_round-DP. Every cluster and every cell of the domain gets noise, empty or not.
4. The rounds' shares of ε add up to 1, and adaptive composition adds their costs.
5. The centres, their number and the published sizes are computed from noisy tallies and from a
   generator that never sees the data, which is post-processing.

A person with m rows is promised m ε. The domains and hierarchies must not come from the data.
"""

import math

import numpy as np

from dpreport.model import Bools, Floats, Ints
from dpreport.privacy.additive import GEOMETRIC
from dpreport.privacy.budget import ROUNDED_UP
from dpreport.privacy.noise import Noise
from dpreport.studies.clustering.space import (
    Assignment,
    ClusterTotals,
    NoisyRecords,
    Points,
    Space,
    as_cells,
)

# The first round only measures the whole table, and the last one is what gets published.
ROUND_SHARES = (0.125, 0.25, 0.25, 0.375)
STEPS = 1024
# A cluster is dropped if its noisy size is under this many noise scales: its centre would be noise.
TRUSTED = 4
# The spread of the starting centres about the noisy mean, as a share of each number's range.
SCATTER = 0.15


def noise_scale(space: Space, epsilon: float) -> float:
    """A count's noise scale in a round that spends `epsilon`, which is itself a rounded share."""
    return GEOMETRIC.scale(epsilon=epsilon, sensitivity=1 + len(space.attributes)) * ROUNDED_UP


def noisy_tally(
    space: Space, points: Points, assignment: Assignment, groups: int, scale: float, noise: Noise
) -> ClusterTotals:
    """Each group's totals with noise. The sums are centred on the middle of each number's range."""

    def perturb(values: Floats, sensitivity: int = 1) -> Floats:
        noisy = GEOMETRIC.perturb(values.ravel(), scale * sensitivity, noise)
        return noisy.reshape(values.shape)

    steps = ((2 * points.numbers - 1) * STEPS).round().clip(-STEPS, STEPS)
    true = ClusterTotals.of(space, Points(steps, points.cells), assignment, groups)
    sums = perturb(true.sums, STEPS) / (2 * STEPS)
    return ClusterTotals(perturb(true.sizes), sums, [perturb(counts) for counts in true.counts])


def _centres(tally: ClusterTotals) -> Points:
    cells = [counts.argmax(axis=1) for counts in tally.counts]
    return Points((0.5 + tally.means).clip(0, 1), as_cells(cells, len(tally.sizes)))


def _start(table: ClusterTotals, count: int, scale: float, rng: np.random.Generator) -> Points:
    """Centres drawn from the whole table's noisy histograms."""
    cells = []
    for (counts,) in table.counts:
        # The largest noise among n cells is about scale × ln n. Less than that is likely nothing.
        likely = np.maximum(counts - scale * math.log(len(counts)), 0) + 1e-9
        cells.append(rng.choice(len(counts), count, p=likely / likely.sum()))
    numbers = rng.normal(_centres(table).numbers, SCATTER, (count, table.sums.shape[1]))
    return Points(numbers.clip(0, 1), as_cells(cells, count))


def _trusted(sizes: Floats, scale: float) -> Bools:
    return np.asarray(sizes >= min(max(TRUSTED * scale, 1), sizes.max()))


def _copies(sizes: Floats, rows: float) -> Ints:
    """Whole numbers in proportion to the sizes that add up to the noisy number of rows."""
    ends = np.maximum(sizes, 1).cumsum()
    return np.asarray(np.diff((ends / ends[-1] * rows).round(), prepend=0), dtype=np.int64)


def private_lloyd(
    space: Space,
    points: Points,
    weights: Ints,
    clusters: int,
    seed: int,
    epsilon: float,
    noise: Noise,
) -> NoisyRecords:
    """At most so many noisy centres. `seed` picks where they start."""
    starts = np.random.default_rng(seed)
    first, *later = (noise_scale(space, epsilon * share) for share in ROUND_SHARES)
    everyone = Assignment.of(np.zeros(len(points), dtype=np.int64), weights)
    table = noisy_tally(space, points, everyone, 1, first, noise)
    rows = max(table.sizes[0], 1)
    affordable = max(int(rows / (TRUSTED * max(later))), 1)
    centres = _start(table, min(clusters, affordable), first, starts)
    for scale in later:
        assignment = Assignment.of(space.nearest(points, centres), weights)
        tally = noisy_tally(space, points, assignment, len(centres), scale, noise)
        kept = _trusted(tally.sizes, scale)
        centres = _centres(tally)[kept]
    records = space.snap(centres)

    # For scoring alone: a row whose cluster was dropped goes to the nearest record.
    groups, lost = (kept.cumsum() - 1)[assignment.group], ~kept[assignment.group]
    groups[lost] = space.nearest(points[lost], records)
    return NoisyRecords(records, _copies(tally.sizes[kept], rows), Assignment.of(groups, weights))
