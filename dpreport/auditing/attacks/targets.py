"""Attacks that start from what is known of a real person, and look up the nearest shared row."""

from collections.abc import Iterator

import numpy as np

from dpreport.auditing.attacks.contest import Contest, Rate
from dpreport.auditing.attacks.tables import Nearest, Tables, blocks, one_of_each, place
from dpreport.model import Bools, Floats, Ints

# A number is guessed if the guess is off by at most this share of itself, and of the range.
TOLERANCE = 0.05


def linkage_and_inference(
    tables: Tables, rng: np.random.Generator, tries: int
) -> Iterator[Contest]:
    """One pass serves them all: leaving a column out only takes its gaps from the total.

    Linkage holds a person's columns in two halves, and succeeds if both lead to one shared row.
    Inference knows all columns but one, and reads that one from the nearest shared row.
    """
    columns = range(len(tables.names))
    if len(columns) < 2:
        return
    members, outsiders = _targets(tables, rng, tries)
    known = tables.real[:, np.concatenate([members, outsiders])]
    order = rng.permutation(tables.shared.shape[1])
    first, second = halves(tables)
    by_first, by_second, *without = (Nearest(known.shape[1]) for _ in range(2 + len(columns)))
    for block in blocks(place(tables, known), place(tables, tables.shared)[:, order]):
        one, other = block.over(first), block.over(second)
        total = one + other
        by_first.offer(block, one)
        by_second.offer(block, other)
        for at in columns:
            gaps = block.column(at)
            without[at].offer(block, np.subtract(total, gaps, out=gaps))

    def rates(hits: Bools) -> list[Rate]:
        return [Rate(float(x.mean()), len(x)) for x in np.split(hits, [len(members)])]

    real, chance = rates(by_first.index[:, 0] == by_second.index[:, 0])
    yield Contest("linkage", "halves", [tables.names[x] for x in first], len(members), real, chance)
    for at, name in enumerate(tables.names):
        guesses = tables.shared[at, order[without[at].index[:, 0]]]
        real, chance = rates(_right(guesses, known[at], tables.spans[at] * tables.numeric[at]))
        yield Contest("inference", "nearest", [name], len(members), real, chance)


def halves(tables: Tables) -> tuple[list[int], list[int]]:
    """The columns dealt out by their number of values, so that each half says about as much."""
    order = np.argsort([-len(np.unique(x)) for x in tables.shared], kind="stable")
    first = np.isin(np.arange(len(order)) % 4, (0, 3))
    return sorted(order[first].tolist()), sorted(order[~first].tolist())


def _targets(tables: Tables, rng: np.random.Generator, tries: int) -> tuple[Ints, Ints]:
    """Members and outsiders at random, with one row for each so that the tries are independent."""
    order = rng.permutation(len(tables.people))
    rows = rng.permutation(order[one_of_each(tables.people[order])])
    return rows[rows < tables.members][:tries], rows[rows >= tables.members][:tries]


def _right(guesses: Floats, truths: Floats, span: float) -> Bools:
    close = np.abs(guesses - truths) <= TOLERANCE * np.minimum(np.abs(guesses), span)
    return np.asarray(close | (np.isnan(guesses) & np.isnan(truths)))
