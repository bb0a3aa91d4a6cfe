"""Optimised unary encoding (Wang, Blocki, Li and Jha 2017)."""

import math

from dpreport.mechanisms.response.base import Bits
from dpreport.notes import Note


class Unary(Bits):
    """The true bit is 1 with chance 1/2, and the others with q = 1 / (e^ε + 1).

    Two inputs differ in two bits, so the worst ratio is (1/2)(1 − q) / ((1/2) q) = e^ε.
    """

    name = "unary"
    summary = Note("mechanisms.unary")

    def flips(self, epsilon: float) -> tuple[float, float]:
        odds = math.exp(-epsilon)
        return 0.5, odds / (1 + odds)
