"""k-ary randomized response: keep with chance e^ε / (e^ε + k − 1), else name another cell."""

import math

import numpy as np

from dpreport.mechanisms.noise import Noise
from dpreport.mechanisms.response.base import Correction, Redraw
from dpreport.model import Floats, Ints
from dpreport.notes import Note


class KAry(Redraw):
    """A report is e^ε times likelier from its own cell than from any other, so it is ε-DP.

    The same law is drawn here as a redraw from all k cells, with chance k / (e^ε + k − 1).
    Rounding that chance up can only bring the cells' odds closer together.
    """

    name = "k-ary"
    summary = Note("mechanisms.k-ary")

    def chance(self, cells: int, epsilon: float) -> float:
        odds = math.exp(-epsilon)
        return cells * odds / (1 + (cells - 1) * odds)

    def pool(self, counts: Ints) -> Floats:
        return np.full(len(counts), 1 / len(counts))

    def draw(self, values: Ints, cells: int, noise: Noise) -> Ints:
        return noise.integers(cells, len(values))

    def correction(self, cells: int, epsilon: float) -> Correction:
        own = 1 / (1 + (cells - 1) * math.exp(-epsilon))
        return Correction(own=own, other=own * math.exp(-epsilon))
