"""The two-coin mechanism behind the figures of Dobrota (2021)."""

from dpreport.mechanisms.noise import Noise
from dpreport.mechanisms.response.base import Redraw
from dpreport.model import Floats, Ints
from dpreport.notes import Note
from dpreport.odds import certainty


class TwoCoin(Redraw):
    """With p = e^ε / (e^ε + 1), keep with chance p², else copy the value of a random row.

    There is no guarantee at any ε. A value that one person alone holds can appear if they hold
    it and never if they do not, so the ratio of the two chances is infinite.
    """

    name = "two-coin"
    summary = Note("mechanisms.two-coin")
    exact = True

    def guarantee(self, *, epsilon: float) -> None:
        return None

    def chance(self, cells: int, epsilon: float) -> float:
        return 1 - certainty(epsilon) ** 2

    def pool(self, counts: Ints) -> Floats:
        return counts / float(counts.sum())

    def draw(self, values: Ints, cells: int, noise: Noise) -> Ints:
        return values[noise.integers(len(values), len(values))]

    def correction(self, cells: int, epsilon: float) -> None:
        return None
