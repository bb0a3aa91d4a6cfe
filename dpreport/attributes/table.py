"""What the experiments may ask of a table. They never see where it came from."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import pandas as pd

from dpreport.attributes.attribute import Attribute
from dpreport.attributes.cells import Cells
from dpreport.attributes.profile import Profile
from dpreport.model import Ints


@dataclass(frozen=True)
class Joint:
    """Distinct combinations of parsed values, sorted, and how many rows hold each.

    Numbers and dates are unclamped floats, categories are labels, and missing is NaN. Rare labels
    and extremes are in here: keep them out of results. `sampled_from` is the table's number of
    rows where these are a sample of them.

    From `Rows.held` a combination can come more than once: for each of the `people` who hold it,
    where one may have several rows, and for each of its `details`. Those have a column for each
    attribute asked for: 0 where reading dropped nothing, and else a number for the text.
    """

    values: pd.DataFrame
    counts: Ints
    sampled_from: int | None = None
    people: Ints | None = None
    details: pd.DataFrame | None = None


@dataclass(frozen=True)
class Marginals:
    """The table one column at a time: all that a noisy snapshot can offer.

    `attributes` leaves out identifiers, secrets and ignored columns. `noise` is the scale of a
    snapshot's noise on each count.
    """

    profile: Profile
    attributes: list[Attribute]
    noise: float = 0


class Rows(Protocol):
    """The table's columns together. Columns go by their attributes' names."""

    @property
    def cells(self) -> Cells:
        """The table as a plan sees it, for a simulation to run on."""

    def joint(self, names: Sequence[str], *, at_most: int) -> Joint:
        """Exact up to `at_most` combinations; past that, of a seeded sample of that many rows."""

    def held(self, names: Sequence[str], *, at_most: int, detailed: Sequence[str] = ()) -> Joint:
        """As `joint`, with whose rows they are and what reading dropped. A sample is of people."""

    def sample(self, names: Sequence[str], size: int) -> pd.DataFrame:
        """A seeded sample of rows, parsed as in `Joint`."""

    def protected(self, path: Path, names: Sequence[str], *, at_most: int) -> Joint:
        """Another tool's version of the table, with every cell as trimmed text.

        It includes the column `data.person`, if the file has it.
        """
