"""Microaggregation from the corners of the domain, as we read Wang et al. (2024)."""

import numpy as np

from dpreport.mechanisms.clustering.base import Grouping
from dpreport.mechanisms.clustering.noisy_centres import NoisyCentres
from dpreport.mechanisms.clustering.space import Points, Space
from dpreport.model import Ints
from dpreport.notes import Note


def corner(space: Space, turn: int) -> Points:
    """Corners count up in binary, each followed by its opposite, so that no side empties first.

    A category's two ends are its first and last labels.
    """
    width, numbers = len(space.attributes), len(space.numeric)
    code = turn // 2 % 2 ** (width - 1)
    ends = np.array([[(code >> bit & 1) ^ (turn % 2) for bit in range(width)]])
    last = np.array([max(x.domain.regular - 1, 0) for x in space.categorical], dtype=np.int64)
    return Points(ends[:, :numbers].astype(np.float64), ends[:, numbers:] * last)


class Icmd(NoisyCentres):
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
