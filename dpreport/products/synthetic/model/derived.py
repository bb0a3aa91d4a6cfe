"""Columns that follow from others, and so are worked out in each made-up row."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from dpreport.privacy.filter import Measurement
from dpreport.products.synthetic.model.modeller import CountFilter
from dpreport.products.synthetic.model.tables import Countable, Values
from dpreport.schema.domain import Domain

# A guess stands if it is wrong for under this share of the rows, as noise of a fifth of that shows.
WRONG = 0.1
# The most of the ρ left that goes to one guess.
CHECKING = 0.02


@dataclass(frozen=True)
class Derived:
    """A `column` that `work_out` gives from the rest of a made-up row.

    `key` is the one column that it depends on, if it is looked up. Unless it is `certain`, the
    config only suggests it, and a noisy count must bear it out.
    """

    column: str
    work_out: Callable[[Values], np.ndarray]
    key: str | None = None
    certain: bool = True

    def match(self, made: Values) -> None:
        """Deals out again the keys of the rows where the model drew another value.

        What the model knows of a region then holds, even where noise has drowned its towns.
        """
        if self.key:
            due, drawn = self.work_out(made), made[self.column]
            wrong = np.flatnonzero(~np.isclose(due, drawn, rtol=0, equal_nan=True))
            keys = made[self.key][wrong[due[wrong].argsort(kind="stable")]]
            made[self.key][wrong[drawn[wrong].argsort(kind="stable")]] = keys


def looked_up(
    column: str, key: str, values: ArrayLike, keys: ArrayLike, domains: Mapping[str, Domain]
) -> Derived:
    """A column that has these parsed `values` beside these labels of `key`, and else is blank."""
    own, source = domains[column], domains[key]
    read = own.clamp if own.numeric else own.cells
    table = np.repeat(read(np.array([np.nan if own.numeric else None])), source.size)
    cells = source.cells(keys)
    listed = cells < source.regular
    table[cells[listed]] = read(values)[listed]
    return Derived(column, partial(_look_up, key, table), key)


def _look_up(key: str, table: np.ndarray, made: Values) -> np.ndarray:
    return np.asarray(table[made[key]])


def confirmed(
    guess: Derived,
    table: Countable,
    domains: Mapping[str, Domain],
    total: Measurement,
    filter: CountFilter,
) -> bool:
    """Whether a noisy count shows that few rows go against a guess about two categories."""
    assert guess.key
    most = WRONG * max(total.counts[0], 1)
    budget = filter.enough(most / 5, CHECKING)
    joint = table.joint({x: domains[x] for x in (guess.key, guess.column)})
    keys, held = joint.cells.T
    wrong = joint.counts[guess.work_out({guess.key: keys}) != held].sum(keepdims=True)
    noisy = filter.measure(("derived", guess.column, guess.key), wrong, budget)
    return bool(noisy.counts[0] < most and noisy.scale < 2 * most)
