"""The sampling error of a weighted statistic, from noisy sums of squares."""

from dataclasses import dataclass

import numpy as np

from dpreport.model import Floats, Ints
from dpreport.products.statistics.estimators import Estimator

# Before its own measurement is seen, a group may differ from the whole table by about this part.
_ALIKE = 0.7


@dataclass(frozen=True, eq=False)
class Sampling:
    """What a weighted statistic's sampling margins are worked out from.

    `squares` are each group's noisy sum of squared terms, with noise of this `deviation`, and
    `total` is that of all groups. `spreads` are as `Estimator.sampling_error` takes them. A margin
    is so many standard `errors`, which allows for the confidence and the design effect.
    """

    squares: Floats
    deviation: float
    total: float
    spreads: Floats
    errors: float

    def margins(
        self, estimator: Estimator, overall: Floats, parts: Floats, cells: Ints | None
    ) -> Floats:
        """The margins of these `cells`, or with none of groups that are like the whole table."""
        share = estimator.sizes(parts) / max(float(estimator.sizes(overall[None])[0]), 1)
        squares, spreads = self.total * np.minimum(share, 1), np.median(self.spreads, keepdims=True)
        if cells is not None:
            squares = shrunk(self.squares[cells], self.deviation, squares)
            spreads = self.spreads[cells]
        return self.errors * estimator.sampling_error(parts, squares, spreads)


def shrunk(noisy: Floats, deviation: float | Floats, expected: float | Floats) -> Floats:
    """Positive figures, each drawn towards what was expected as far as its noise calls for."""
    unlike = np.maximum((_ALIKE * expected) ** 2, (noisy - expected) ** 2 - (2 * deviation) ** 2)
    found = expected + unlike / (unlike + deviation**2 + 1e-300) * (noisy - expected)
    return np.asarray(np.maximum(found, np.minimum(expected, deviation) / 2))
