"""The two-coin mechanism as the text of Dobrota (2021) describes it."""

from dpreport.mechanisms.response.two_coin import TwoCoin
from dpreport.notes import Note
from dpreport.odds import certainty


class TwoCoinText(TwoCoin):
    """Keep with chance p + (1 − p)². It draws from the same pool, so it has no guarantee either."""

    name = "two-coin-text"
    summary = Note("mechanisms.two-coin-text")

    def chance(self, cells: int, epsilon: float) -> float:
        p = certainty(epsilon)
        return (1 - p) * p
