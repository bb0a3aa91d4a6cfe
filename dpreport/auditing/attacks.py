"""Attacks on a shared table, each set against a control. Pure functions of encoded tables.

If the shared table reveals nothing of who was in the original, then the original's people and
the holdout's are exchangeable. Every attack here is shaped without knowing who is which, so under
that hypothesis it does as well against either. The last three follow Giomi et al. (2023).
"""

from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpreport import parallel
from dpreport.auditing.contest import CROWD, Contest, Leaks, Matches, Rate, judge, swapped
from dpreport.auditing.copies import copies
from dpreport.auditing.identifiers import identifiers
from dpreport.auditing.tables import ANY, Nearest, Tables, blocks, kinds_of, one_of_each, place
from dpreport.model import Bools, Floats, Ints, Progress, silent

Ranks = NDArray[np.unsignedinteger[Any]]

TRIES = 1_000
# The columns in a description. Where few rows stand out on so few, twice as many are tried.
WIDTH = 4
_BATCHES = 8
# With fewer lone values than this, a column's attack would only dilute the others' verdicts.
_ENOUGH = 10
# A number is guessed if the guess is off by at most this share of itself, and of the range.
TOLERANCE = 0.05
# From this many real rows, the attacks take long enough to be worth a second core.
_MANY_ROWS = 60_000


def measure_leaks(
    tables: Tables,
    rng: np.random.Generator,
    *,
    tries: int = TRIES,
    generalised: Contest | None = None,
    progress: Progress = silent,
) -> Leaks:
    """Run every attack. One that works on a sample makes about `tries` attempts on each side.

    `generalised` is the finding that the rows are real ones in groups, which settles the copies.
    """
    [own] = rng.spawn(1)

    def with_holdout() -> list[Contest]:
        return [*singling_out(tables, own, tries), *linkage_and_inference(tables, own, tries)]

    slow = tables.outsiders > 0 and len(tables.people) >= _MANY_ROWS
    with parallel.beside(with_holdout) if slow else nullcontext(with_holdout) as others:
        progress("Looking for copies")
        contests = [*copies(tables, rng, 2 * tries, generalised)]
        contests += identifiers(tables, rng, 2 * tries)
        if tables.outsiders:
            progress("Singling people out, linking records and inferring values")
            contests += others()
    return judge(contests)


def singling_out(tables: Tables, rng: np.random.Generator, tries: int) -> Iterator[Contest]:
    """Descriptions that fit one shared row: how often do they fit exactly one real person?"""
    if len(tables.names) > 1:
        yield from by_combination(tables, rng, tries)
    for name, real, shared in zip(tables.names, tables.real, tables.shared, strict=True):
        values, counts = np.unique(shared[np.isfinite(shared)], return_counts=True)
        if len(lone := values[counts == 1]) >= _ENOUGH:
            held, kinds = kinds_of([real], [lone])
            matches = Matches(np.arange(len(lone)), kinds, np.ones(len(lone), np.int64), held)
            rates = swapped(tables, matches, alone=True)
            yield Contest("singling_out", "value", [name], len(lone), *rates)


def by_combination(tables: Tables, rng: np.random.Generator, tries: int) -> Iterator[Contest]:
    """The attack by several columns, such as "aged 71 or more, a farmer and widowed"."""
    ranked = _Ranked(tables, one_of_each(tables.kinds[1]))
    found, width = ranked.lone(rng, WIDTH, tries), WIDTH
    while len(found) < tries / 4 and width < min(len(tables.names), 4 * WIDTH):
        width *= 2
        found = max(found, ranked.lone(rng, width, tries), key=len)
    if len(found):
        attempt, rows = fitting(found, ranked.real, CROWD * int(np.bincount(tables.people).max()))
        pairs = np.unique(np.column_stack([attempt, tables.people[rows]]), axis=0)
        matches = Matches(pairs[:, 0], pairs[:, 1], np.ones(len(found), np.int64), tables.people)
        rates = swapped(tables, matches, alone=True)
        yield Contest("singling_out", "combination", list(tables.names), len(found), *rates)


class _Ranked:
    """Each cell as its value's rank, with ANY and then missing after the `tops`."""

    def __init__(self, tables: Tables, rows: Ints) -> None:
        columns, medians, tops = [], [], []
        for real, shared in zip(tables.real, tables.shared, strict=True):
            both = np.concatenate([real, shared[rows], [ANY]])
            ranks = np.unique(both, return_inverse=True)[1]
            known = ranks[len(real) :][np.isfinite(both[len(real) :])]
            columns.append(ranks[:-1].astype(np.min_scalar_type(ranks.max())))
            medians.append(np.median(known) if len(known) else 0)
            tops.append(ranks[-1] - 1)
        self.real, self.shared = np.split(np.array(columns), [len(tables.people)], axis=1)
        self.numeric, self.medians, self.tops = tables.numeric, np.array(medians), np.array(tops)

    def lone(self, rng: np.random.Generator, width: int, wanted: int) -> Ints:
        """Distinct descriptions, drawn at random from those that fit one shared row."""
        found = self._draw(rng, width, 0)
        for _ in range(_BATCHES):
            drawn = self._draw(rng, width, min(4 * wanted, 4 * self.shared.shape[1]))
            found = np.concatenate([found, drawn[fitting(drawn, self.shared, 1)[0]]])
            found = np.unique(found, axis=0)
            if len(found) >= wanted:
                break
        return rng.permutation(found)[:wanted]

    def _draw(self, rng: np.random.Generator, width: int, count: int) -> Ints:
        """Random descriptions: a number is "this or further from the median", a label itself."""
        columns = np.sort(rng.random((count, len(self.tops))).argsort(axis=1)[:, :width], axis=1)
        ranks = self.shared[columns, rng.integers(self.shared.shape[1], size=(count, 1))]
        tops = self.tops[columns]
        ordered, upper = self.numeric[columns] & (ranks <= tops), ranks > self.medians[columns]
        low, high = np.where(ordered & ~upper, 0, ranks), np.where(ordered & upper, tops, ranks)
        return np.asarray(np.stack([columns, low, high], axis=2)[(ranks != tops + 1).all(axis=1)])


def fitting(descriptions: Ints, table: Ranks, most: int) -> tuple[Ints, Ints]:
    """Pairs of a description and a row that it fits, for those that fit at most `most` rows.

    A description is a list of (column, lowest rank, highest rank). Most are ruled out by the
    first few rows, so the rest of the table is read for few of them.
    """
    columns, low, high = descriptions.transpose(2, 1, 0)
    low, span = low.astype(table.dtype), (high - low).astype(table.dtype)
    counts = np.zeros(len(descriptions), np.int64)
    pairs, start = [np.empty((2, 0), np.int64)], 0
    while start < table.shape[1] and len(alive := np.flatnonzero(counts <= most)):
        chunk = table[:, start : start + max(64, min(start, 2**19 // len(alive)))]
        fits = np.ones((len(alive), chunk.shape[1]), bool)
        for column, least, width in zip(columns, low, span, strict=True):
            # A rank below the lowest wraps round, so one comparison tests both ends.
            cells = chunk[column[alive]]
            cells -= least[alive, None]
            fits &= cells <= width[alive, None]
        which, rows = np.divmod(np.flatnonzero(fits), chunk.shape[1])
        counts += np.bincount(alive[which], minlength=len(counts))
        pairs.append(np.stack([alive[which], start + rows])[:, counts[alive[which]] <= most])
        start += chunk.shape[1]
    which, rows = np.concatenate(pairs, axis=1)
    return which[counts[which] <= most], rows[counts[which] <= most]


def linkage_and_inference(
    tables: Tables, rng: np.random.Generator, tries: int
) -> Iterator[Contest]:
    """Attacks that start from what is known of a real person, and look up the nearest shared row.

    Linkage holds a person's columns in two halves, and succeeds if both lead to one shared row.
    Inference knows all columns but one, and reads that one from the nearest shared row.
    One pass serves them all: leaving a column out only takes its gaps from the total.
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
