"""The sampling error of a weighted statistic, from noisy sums of squares."""

from dataclasses import dataclass

import numpy as np

from dpreport.model import Floats, Ints
from dpreport.privacy.filter import Measurement
from dpreport.products.statistics.estimators import Estimator

# Before its own measurement is seen, a group may differ from the whole table by about this part.
_ALIKE = 0.7
# A count of rows is taken to be at least so many deviations of its noise.
_CLEAR = 3


@dataclass(frozen=True, eq=False)
class Spreads:
    """Each group's noisy `variances`, with their `blur`, and that `within` groups overall.

    Amounts such as pay vary more in a group whose mean is further out than the `centre`, which is
    None for values of both signs.
    """

    variances: Floats
    blur: float | Floats
    within: float
    centre: float | None = None

    def of(self, cells: Ints | None, means: Floats) -> Floats:
        """The standard deviations of these groups, or with none of groups like the whole table."""
        further = np.clip(np.abs(means / self.centre), 1, 2) if self.centre else np.ones(len(means))
        expected = self.within * further**2
        if cells is not None:
            blur = np.broadcast_to(self.blur, self.variances.shape)[cells]
            expected = shrunk(self.variances[cells], blur, expected)
        return np.sqrt(expected)


@dataclass(frozen=True, eq=False)
class Sampling:
    """What a weighted statistic's sampling margins are worked out from.

    `squares` are each group's noisy sum of squared terms, with noise of this `deviation`, and
    `total` is that of all groups. A margin is so many standard `errors`, which allows for the
    confidence and the design effect. `rows` are the groups' noisy numbers of rows. Noise may
    have inflated a margin, so only this part of it is `certain`.
    """

    squares: Floats
    deviation: float
    total: float
    spreads: Spreads
    errors: float
    rows: Measurement | None
    certain: float

    def margins(
        self, estimator: Estimator, overall: Floats, parts: Floats, cells: Ints | None
    ) -> Floats:
        """The margins of these `cells`, or with none of groups that are like the whole table."""
        share = estimator.sizes(parts) / max(float(estimator.sizes(overall[None])[0]), 1)
        squares = self.total * np.minimum(share, 1)
        if cells is not None:
            least = self._least(estimator.sizes(parts), cells)
            expected = np.maximum(squares, least)
            squares = np.maximum(shrunk(self.squares[cells], self.deviation, expected), least)
        spreads = self.spreads.of(cells, estimator.values(parts))
        return self.errors * estimator.sampling_error(parts, squares, spreads)

    def _least(self, sums: Floats, cells: Ints) -> Floats:
        """The sums of squares if each group's terms were all alike.

        A count of rows is far less noisy than a sum of squared weights, so it is what shows that
        a group was thinly sampled.
        """
        if self.rows is None:
            return np.zeros(len(cells))
        clear = _CLEAR * np.sqrt(self.rows.variance[cells])
        return np.asarray(sums**2 / np.maximum(np.maximum(self.rows.counts[cells], clear), 1))


def shrunk(noisy: Floats, deviation: float | Floats, expected: float | Floats) -> Floats:
    """Positive figures, each drawn towards what was expected as far as its noise calls for."""
    unlike = np.maximum((_ALIKE * expected) ** 2, (noisy - expected) ** 2 - (2 * deviation) ** 2)
    found = expected + unlike / (unlike + deviation**2 + 1e-300) * (noisy - expected)
    return np.asarray(np.maximum(found, np.minimum(expected, deviation) / 2))
