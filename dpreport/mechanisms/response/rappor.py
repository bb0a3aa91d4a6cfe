"""Basic RAPPOR, with a bit for each cell (Erlingsson, Pihur and Korolova 2014)."""

import math
from dataclasses import dataclass

from dpreport.mechanisms.response.base import Bits
from dpreport.notes import Note


@dataclass(frozen=True)
class Rappor(Bits):
    """Each bit is replaced by a fair coin with chance f = 2 / (1 + e^(ε/2)).

    Two inputs differ in two bits, so that costs 2 ln((1 − f/2) / (f/2)) = ε however often it is
    reported. The second stage then reports a 0 as 1 with chance `p`, and a 1 with chance `q`.
    """

    name = "rappor"
    summary = Note("mechanisms.rappor")

    p: float = 0
    q: float = 1

    def with_second_stage(self, *, p: float, q: float) -> "Rappor":
        return Rappor(p, q)

    def flips(self, epsilon: float) -> tuple[float, float]:
        odds = math.exp(-epsilon / 2)
        moved = odds / (1 + odds) * (self.q - self.p)
        return 1 - self.q + moved, self.p + moved

    def guarantee(self, *, epsilon: float) -> float:
        """For one report. Reports repeated through the second stage add up to at most the knob."""
        lost, gained = self.flips(epsilon)
        if (self.p, self.q) == (0, 1) or not (lost and gained):
            return epsilon
        return math.log1p(-lost) - math.log(lost) + math.log1p(-gained) - math.log(gained)
