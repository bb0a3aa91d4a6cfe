"""What the advice needs from an experiment: to try any ε, on or off the grid."""

from collections.abc import Collection
from typing import Protocol

import numpy as np

from dpreport.attributes.attribute import Attribute
from dpreport.model import Floats, Guarantee

# The most cells that one call simulates. With many cells the runs barely differ, so few will do.
DRAWS = 500_000


def affordable(trials: int, cells: int) -> int:
    return min(trials, max(DRAWS // cells, 4))


class Simulator(Protocol):
    """One attribute under a mechanism that has a guarantee. Each `epsilon` is a guaranteed one."""

    @property
    def attribute(self) -> Attribute: ...

    @property
    def mechanism(self) -> str: ...

    @property
    def guarantee(self) -> Guarantee: ...

    @property
    def delta(self) -> float: ...

    @property
    def metrics(self) -> Collection[str]:
        """The metrics that `errors` can give."""

    def knob(self, epsilon: float) -> float:
        """The setting that gives this guarantee."""

    def errors(
        self, epsilon: float, metrics: Collection[str], trials: int, rng: np.random.Generator
    ) -> dict[str, Floats]:
        """Each metric in each of up to `trials` runs."""

    def histograms(self, epsilon: float, trials: int, rng: np.random.Generator) -> Floats:
        """Runs × cells: the rows that the recipient counts, after any standard correction."""

    def wrong_rows(self, epsilon: float) -> float | None:
        """The share of rows that end up in another cell. None where no rows are handed over."""

    def on(self, attribute: Attribute) -> "Simulator":
        """The same mechanism and settings on other counts."""
