"""Contribution bounding by scaling each person's vector of group totals to a norm.

People are sorted into *levels* by their norm, and everyone at a level is scaled alike, as if their
norm were the largest that the level allows. So totals by level serve every bound. A scaled total is
a whole number of 1 / `WHOLE` of a step, rounded towards zero, and the norm holds exactly.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from dpreport.model import Floats, Ints

# A person's level is ⌈LEVELS log₂(norm) − MARGIN⌉. The margin keeps a power of two clear of the
# rounding in an engine's logarithm, and `largest_norm` allows for both.
LEVELS, MARGIN = 16, 1e-6
# The multiplier of a person who is within the bound.
WHOLE = 1 << 20


def largest_norm(levels: ArrayLike, power: int) -> Floats:
    """The largest L1 or L2 norm that whole numbers can have at each level.

    >>> largest_norm([0, 16, 38, 160], 1).tolist()
    [1.0, 2.0, 5.0, 1024.0]
    """
    powers = np.floor(2 ** (power * (np.asarray(levels) + 2 * MARGIN) / LEVELS))
    return np.asarray(powers ** (1 / power))


@dataclass(frozen=True)
class Norm:
    """A bound on the L1 (`power` 1) or L2 (`power` 2) norm of each person's group totals."""

    power: int
    most: float

    @classmethod
    def covering(cls, power: int, most: float) -> Self:
        """The least bound that leaves everyone whole whose norm is no more than this."""
        level = max(np.ceil(LEVELS * np.log2(most) - MARGIN), 0)
        return cls(power, float(largest_norm(level, power)))

    def multipliers(self, levels: Ints) -> Ints:
        """What the totals of the people at these levels are multiplied by, out of `WHOLE`."""
        return scaled_to(self.most, largest_norm(levels, self.power))


def scaled_to(most: float, norms: Floats) -> Ints:
    """The multipliers, out of `WHOLE`, that bring these norms within a bound."""
    return np.asarray(np.floor(WHOLE * np.minimum(most / norms, 1)), np.int64)
