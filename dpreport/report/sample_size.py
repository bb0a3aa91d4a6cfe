"""How large a random sample must be, by Cochran's formula."""

import math
from dataclasses import dataclass

# Standard normal quantiles, to the three decimals that published sample sizes use.
Z = {0.95: 1.960, 0.99: 2.576}
MARGINS = (0.05, 0.03, 0.01, 0.005, 0.003)


@dataclass(frozen=True)
class Sampling:
    """The `margin` of a table's own rows, and the rows `needed` for others at each confidence."""

    margin: float
    needed: dict[float, list[int]]


def cochran(z: float, margin: float) -> int:
    """Z² p (1 − p) / e², at the share p = 1/2 that needs most."""
    return round(z**2 / 4 / margin**2)


def sampling(rows: int) -> Sampling:
    return Sampling(
        margin=min(Z[0.95] / 2 / math.sqrt(max(rows, 1)), 0.5),
        needed={margin: [cochran(z, margin) for z in Z.values()] for margin in MARGINS},
    )
