"""The clustering methods that Wang et al. (2024) compare."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np

from dpreport.model import Ints
from dpreport.notes import Note
from dpreport.privacy.additive import Laplace
from dpreport.privacy.noise import Noise
from dpreport.privacy.randomized_response import KAry
from dpreport.studies.clustering.base import (
    Clustering,
    ClusterTotals,
    Grouping,
    NoisyRecords,
    Publisher,
    as_cells,
)
from dpreport.studies.clustering.space import Points, Space

MOST_ROUNDS = 100
# Rounds stop once they move no more than this share of the rows.
SETTLED = 0.001


def best_centres(space: Space, tally: ClusterTotals) -> Points:
    """The point with the least squared distance to each group's rows."""
    cells = [(x @ cost).argmin(axis=1) for x, cost in zip(tally.counts, space.costs, strict=True)]
    return Points(tally.means, as_cells(cells, len(tally.sizes)))


def lloyd(space: Space, points: Points, weights: Ints, centres: Points) -> Grouping:
    """k-prototypes: move each centre to the best place for its rows, and reassign them."""
    groups = space.nearest(points, centres)
    for _ in range(MOST_ROUNDS):
        tally = ClusterTotals.of(space, points, Grouping.of(groups, weights), len(centres))
        centres = centres.updated(tally.sizes > 0, best_centres(space, tally))
        before, groups = groups, space.nearest(points, centres)
        if weights[before != groups].sum() <= SETTLED * weights.sum():
            break
    return Grouping.of(np.unique(groups, return_inverse=True)[1], weights)


class NoisyCentres(Clustering):
    """Clusters without noise, and then publishes each cluster's noisy centre.

    The noise would suit clusters that were fixed beforehand, and these are not.
    One more row changes a published size by exactly one, which no ε allows, and it can move other
    rows between clusters, and so a centre by far more than (hi − lo) / size.
    """

    flaw = Note("mechanisms.noisy-centres-flaw")

    @abstractmethod
    def group(
        self, space: Space, points: Points, weights: Ints, clusters: int, rng: np.random.Generator
    ) -> Grouping:
        """At most so many groups, none of them empty."""

    def prepare(
        self, space: Space, points: Points, weights: Ints, clusters: int, rng: np.random.Generator
    ) -> Publisher:
        grouping = self.group(space, points, weights, clusters, rng)
        groups = int(grouping.group.max()) + 1
        tally = ClusterTotals.of(space, points, grouping, groups)

        def publish(epsilon: float, noise: Noise) -> NoisyRecords:
            # One draw for each cluster: draws for each record would average away.
            scale = len(space.attributes) / epsilon
            sums = Laplace().perturb(tally.sums.ravel(), scale, noise).reshape(tally.sums.shape)
            cells = [noise.noisy_max(counts, 2 * scale) for counts in tally.counts]
            centres = Points(sums / tally.sizes[:, None], as_cells(cells, groups))
            return NoisyRecords(space.snap(centres), tally.sizes.astype(np.int64), grouping)

        return publish


class KPrototypes(NoisyCentres):
    """Plain k-prototypes, which the paper compares its method with."""

    name = "k-prototypes"
    summary = Note("mechanisms.k-prototypes")
    random_start = True

    def group(
        self, space: Space, points: Points, weights: Ints, clusters: int, rng: np.random.Generator
    ) -> Grouping:
        size = min(clusters, len(points))
        chosen = rng.choice(len(points), size, replace=False, p=weights / weights.sum())
        return lloyd(replace(space, flat=True), points, weights, points[chosen])


class Dckpdp(NoisyCentres):
    """The paper's method: k-prototypes with tree distances and an adaptive start.

    The paper gives no rule for the start. Ours takes the commonest record, and then always the one
    with the most rows × squared distance to the nearest centre so far.
    """

    name = "dckpdp"
    summary = Note("mechanisms.dckpdp")

    def group(
        self, space: Space, points: Points, weights: Ints, clusters: int, rng: np.random.Generator
    ) -> Grouping:
        chosen, gaps = [int(weights.argmax())], np.full(len(points), np.inf)
        while len(chosen) < clusters:
            gaps = np.minimum(gaps, space.between(points, points[np.array(chosen[-1:])]))
            if not gaps.any():
                break
            chosen.append(int((weights * gaps).argmax()))
        return lloyd(space, points, weights, points[np.array(chosen)])


def corner(space: Space, turn: int) -> Points:
    """The corner of the domain from which this turn's group is taken.

    Corners count up in binary, each followed by its opposite, so that no side empties first.
    A category's two ends are its first and last labels.
    """
    width, numbers = len(space.attributes), len(space.numeric)
    code = turn // 2 % 2 ** (width - 1)
    ends = np.array([[(code >> bit & 1) ^ (turn % 2) for bit in range(width)]])
    last = np.array([max(x.domain.regular - 1, 0) for x in space.categorical], dtype=np.int64)
    return Points(ends[:, :numbers].astype(np.float64), ends[:, numbers:] * last)


class Icmd(NoisyCentres):
    """Microaggregation from the corners of the domain, as we read the paper."""

    name = "icmd"
    summary = Note("mechanisms.icmd")
    flaw = Note("mechanisms.icmd-flaw")

    def group(
        self, space: Space, points: Points, weights: Ints, clusters: int, rng: np.random.Generator
    ) -> Grouping:
        rows = int(weights.sum())
        groups = min(clusters, rows)
        left, parts = weights.copy(), []
        for turn in range(groups):
            size = rows // groups + (turn < rows % groups)
            near = np.flatnonzero(left)
            distances = space.between(points[near], corner(space, turn))
            # Each point holds a row at least, so the nearest `size` of them are enough.
            last = min(size, len(near)) - 1
            close = distances <= np.partition(distances, last)[last]
            near = near[close][np.argsort(distances[close], kind="stable")]
            taken = np.diff(np.minimum(left[near].cumsum(), size), prepend=0)
            left[near] -= taken
            parts.append(np.stack([near, np.full_like(near, turn), taken])[:, taken > 0])
        return Grouping(*np.hstack(parts))


class Standard(Clustering):
    """Local noise on each record. Each of the q attributes is (ε / q)-DP, so a record is ε-DP.

    A scaled number lies in [0, 1] and gets Laplace noise of scale q / ε. A category goes through
    k-ary randomized response, which is the exponential mechanism on a cluster of one.
    """

    name = "standard"
    summary = Note("mechanisms.standard")
    model = "local"

    def prepare(
        self, space: Space, points: Points, weights: Ints, clusters: int, rng: np.random.Generator
    ) -> Publisher:
        point = np.repeat(np.arange(len(points)), weights)
        rows, ones = points[point], np.ones_like(point)

        def publish(epsilon: float, noise: Noise) -> NoisyRecords:
            each = epsilon / len(space.attributes)
            numbers = Laplace().perturb(rows.numbers.ravel(), 1 / each, noise)
            cells = [
                KAry().perturb(values, size, each, noise)
                for values, size in zip(rows.cells.T, space.sizes, strict=True)
            ]
            noisy = Points(numbers.reshape(rows.numbers.shape), as_cells(cells, len(rows)))
            return NoisyRecords(
                space.snap(noisy), ones, Grouping(point, np.arange(len(rows)), ones)
            )

        return publish
