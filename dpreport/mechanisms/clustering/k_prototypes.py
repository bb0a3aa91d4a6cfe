"""Plain k-prototypes, which Wang et al. (2024) compare their method with."""

from dataclasses import replace

import numpy as np

from dpreport.mechanisms.clustering.base import Grouping
from dpreport.mechanisms.clustering.noisy_centres import NoisyCentres, lloyd
from dpreport.mechanisms.clustering.space import Points, Space
from dpreport.model import Ints
from dpreport.notes import Note


class KPrototypes(NoisyCentres):
    name = "k-prototypes"
    summary = Note("mechanisms.k-prototypes")
    random_start = True

    def group(
        self, space: Space, points: Points, weights: Ints, clusters: int, rng: np.random.Generator
    ) -> Grouping:
        size = min(clusters, len(points))
        chosen = rng.choice(len(points), size, replace=False, p=weights / weights.sum())
        return lloyd(replace(space, flat=True), points, weights, points[chosen])
