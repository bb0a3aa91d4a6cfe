"""The method of Wang et al. (2024): k-prototypes with tree distances and an adaptive start."""

import numpy as np

from dpreport.mechanisms.clustering.base import Grouping
from dpreport.mechanisms.clustering.noisy_centres import NoisyCentres, lloyd
from dpreport.mechanisms.clustering.space import Points, Space
from dpreport.model import Ints
from dpreport.notes import Note


class Dckpdp(NoisyCentres):
    """The paper gives no rule for the start.

    Ours takes the commonest record, and then always the one with the most rows × squared distance
    to the nearest centre so far.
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
