"""What a plan and a study may ask of a table. Neither sees where it came from."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, cast

import numpy as np
import pandas as pd

from dpreport.model import Ints
from dpreport.schema.attribute import Attribute
from dpreport.schema.domain import Domain
from dpreport.schema.profile import Profile
from dpreport.schema.queries import PersonQuery, PersonTotals, Query, VoteQuery


@dataclass(frozen=True)
class JointCounts:
    """The combinations of cells that occur, and how many rows hold each.

    `cells` has a row for each combination and a column for each of `sizes`, which gives the
    columns' names and numbers of cells.

    >>> table = JointCounts({"sex": 2, "ward": 3}, np.array([[0, 2], [1, 2]]), np.array([5, 7]))
    >>> table.marginal(["ward"]).tolist()
    [0, 0, 12]
    """

    sizes: Mapping[str, int]
    cells: Ints
    counts: Ints

    @property
    def rows(self) -> int:
        return int(self.counts.sum())

    def marginal(self, names: Sequence[str]) -> Ints:
        """The rows in every cell of these columns, empty ones too, with an axis for each."""
        shape, order = [self.sizes[x] for x in names], list(self.sizes)
        flat = np.ravel_multi_index([self.cells[:, order.index(x)] for x in names], shape)
        return np.bincount(flat, self.counts, np.prod(shape)).astype(np.int64).reshape(shape)


@dataclass(frozen=True)
class HistogramQuery:
    """The rows in each cell of one column."""

    column: str
    domain: Domain


class Totals(Protocol):
    """The part of a table that statistics, pilots and checks need."""

    def totals(self, queries: list[Query]) -> list[Ints]:
        """Each query's totals over all of every person's rows, from one pass."""

    def person_totals(self, queries: list[PersonQuery]) -> list[PersonTotals]:
        """Totals that can be bounded for each person, or each row where no person is named."""

    def votes(self, query: VoteQuery) -> Mapping[str, int]: ...

    def contributions(self) -> tuple[Ints, Ints]:
        """Each number of rows that a named person has before any cap, and how many have it."""


@dataclass(frozen=True)
class Answers:
    """A table's exact totals, remembered. `fetch` asks for many at once, which saves scans."""

    table: Totals
    _asked: list[Query | PersonQuery | VoteQuery] = field(default_factory=list)
    _found: list[Any] = field(default_factory=list)

    def fetch(self, queries: Iterable[Query | PersonQuery | VoteQuery]) -> "Answers":
        new: list[Query | PersonQuery | VoteQuery] = []
        for query in queries:
            new += [query] * (query not in new and query not in self._asked)
        if plain := [x for x in new if isinstance(x, Query)]:
            self._found.extend(self.table.totals(plain))
            self._asked.extend(plain)
        if personal := [x for x in new if isinstance(x, PersonQuery)]:
            self._found.extend(self.table.person_totals(personal))
            self._asked.extend(personal)
        for votes in (x for x in new if isinstance(x, VoteQuery)):
            self._found.append(self.table.votes(votes))
            self._asked.append(votes)
        return self

    def votes(self, query: VoteQuery) -> Mapping[str, int]:
        return cast(Mapping[str, int], self.fetch([query])._found[self._asked.index(query)])

    def __call__(self, query: Query) -> Ints:
        return cast(Ints, self.fetch([query])._found[self._asked.index(query)])

    def by_person(self, query: PersonQuery) -> PersonTotals:
        return cast(PersonTotals, self.fetch([query])._found[self._asked.index(query)])


class Cells(Totals, Protocol):
    """A table as a plan sees it. Nothing samples or rounds, and no row changes another."""

    def histograms(self, domains: Mapping[str, Domain]) -> dict[str, Ints]:
        """The rows in each cell of each of these columns, from one pass."""

    def joint(self, domains: Mapping[str, Domain]) -> JointCounts:
        """These columns together, sorted by cell."""

    def capped(self, cap: int) -> "Cells":
        """The table with at most this many rows of each person."""

    def rows(self, names: Sequence[str]) -> Iterator[pd.DataFrame]:
        """Every kept row, in chunks and in no stated order.

        Numbers and dates come as floats, categories as their `label_key`, and missing as NaN.
        """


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
    snapshot's noise on each count, and `cap` the most rows of one person that it counted.
    """

    profile: Profile
    attributes: list[Attribute]
    noise: float = 0
    cap: int | None = None


class Rows(Protocol):
    """The table's columns together. Columns go by their attributes' names."""

    @property
    def cells(self) -> Cells:
        """The table as a plan sees it, for a simulation to run on."""

    def capped(self, cap: int) -> tuple[Marginals, "Rows"]:
        """The table with at most this many rows of each person, in the same cells."""

    def joint(self, names: Sequence[str], *, at_most: int) -> Joint:
        """Exact up to `at_most` combinations; past that, of a seeded sample of that many rows."""

    def held(self, names: Sequence[str], *, at_most: int, detailed: Sequence[str] = ()) -> Joint:
        """As `joint`, with whose rows they are and what reading dropped. A sample is of people."""

    def sample(self, names: Sequence[str], size: int) -> pd.DataFrame:
        """A seeded sample of rows, parsed as in `Joint`."""

    def protected(self, path: Path, names: Sequence[str], *, at_most: int) -> Joint:
        """Another tool's version of the table, as text, with its numbers and dates written plainly.

        It includes the column `data.person`, if the file has it.
        """


# NumPy draws without replacement from fewer rows than this. Past it, replacement hardly shows.
_MOST_ROWS = 10**9


def thin(counts: Ints, rows: int, rng: np.random.Generator) -> Ints:
    """The counts among `rows` rows drawn without replacement, or all of them if there are fewer."""
    if (total := counts.sum()) <= rows:
        return counts
    if total >= _MOST_ROWS:
        return np.minimum(rng.multinomial(rows, counts / total), counts)
    return rng.multivariate_hypergeometric(counts, rows)
