"""No clusters: every value of every record is perturbed by itself."""

import numpy as np

from dpreport.mechanisms.additive.laplace import Laplace
from dpreport.mechanisms.clustering.base import Clustering, Grouping, Published, Publisher, as_cells
from dpreport.mechanisms.clustering.space import Points, Space
from dpreport.mechanisms.noise import Noise
from dpreport.mechanisms.response import KAry
from dpreport.model import Ints
from dpreport.notes import Note


class Standard(Clustering):
    """Each of the q attributes is (ε / q)-DP in the local model, so a record is ε-DP.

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

        def publish(epsilon: float, noise: Noise) -> Published:
            each = epsilon / len(space.attributes)
            numbers = Laplace().perturb(rows.numbers.ravel(), 1 / each, noise)
            cells = [
                KAry().perturb(values, size, each, noise)
                for values, size in zip(rows.cells.T, space.sizes, strict=True)
            ]
            noisy = Points(numbers.reshape(rows.numbers.shape), as_cells(cells, len(rows)))
            return Published(space.snap(noisy), ones, Grouping(point, np.arange(len(rows)), ones))

        return publish
