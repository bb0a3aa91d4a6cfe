"""Cluster without noise, then publish each cluster's noisy centre (Wang et al. 2024)."""

from abc import abstractmethod

import numpy as np

from dpreport.mechanisms.additive.laplace import Laplace
from dpreport.mechanisms.clustering.base import (
    Clustering,
    Grouping,
    Published,
    Publisher,
    Tally,
    as_cells,
)
from dpreport.mechanisms.clustering.space import Points, Space
from dpreport.mechanisms.noise import Noise
from dpreport.model import Ints
from dpreport.notes import Note

MOST_ROUNDS = 100
# Rounds stop once they move no more than this share of the rows.
SETTLED = 0.001


def best_centres(space: Space, tally: Tally) -> Points:
    """The point with the least squared distance to each group's rows."""
    cells = [(x @ cost).argmin(axis=1) for x, cost in zip(tally.counts, space.costs, strict=True)]
    return Points(tally.means, as_cells(cells, len(tally.sizes)))


def lloyd(space: Space, points: Points, weights: Ints, centres: Points) -> Grouping:
    """k-prototypes: move each centre to the best place for its rows, and reassign them."""
    groups = space.nearest(points, centres)
    for _ in range(MOST_ROUNDS):
        tally = Tally.of(space, points, Grouping.of(groups, weights), len(centres))
        centres = centres.updated(tally.sizes > 0, best_centres(space, tally))
        before, groups = groups, space.nearest(points, centres)
        if weights[before != groups].sum() <= SETTLED * weights.sum():
            break
    return Grouping.of(np.unique(groups, return_inverse=True)[1], weights)


class NoisyCentres(Clustering):
    """The noise would suit clusters that were fixed beforehand, and these are not.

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
        tally = Tally.of(space, points, grouping, groups)

        def publish(epsilon: float, noise: Noise) -> Published:
            # One draw for each cluster: draws for each record would average away.
            scale = len(space.attributes) / epsilon
            sums = Laplace().perturb(tally.sums.ravel(), scale, noise).reshape(tally.sums.shape)
            cells = [noise.noisy_max(counts, 2 * scale) for counts in tally.counts]
            centres = Points(sums / tally.sizes[:, None], as_cells(cells, groups))
            return Published(space.snap(centres), tally.sizes.astype(np.int64), grouping)

        return publish
