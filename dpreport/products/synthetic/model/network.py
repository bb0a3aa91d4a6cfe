"""A graphical model: its marginals, by variable elimination, and rows drawn from it."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from dpreport.model import Floats, Ints

# Columns by their positions, rising.
Scope = tuple[int, ...]

# The log-potential of what cannot occur. Its exponential is exactly 0, and differences stay finite.
IMPOSSIBLE = -1e6
_GOLDEN = (math.sqrt(5) - 1) / 2
# Rows are balanced once this many columns are drawn, if that takes no more products than this.
_ALIKE, _MOST_BALANCING = 4, 5e8
# Added to the rows that a cell still expects, so that its last few are not forced.
_FEW = 2


@dataclass(frozen=True)
class Graph:
    """Which columns the model ties together, and an order in which to sum them out.

    Each is summed out from a table over it and its neighbours by then.
    Those tables are the cliques of a junction tree. Sets of columns are held as bits, because
    every marginal that might be measured is first tried for size.

    >>> chain = Graph.empty([2, 3, 4]).joined((0, 1)).joined((1, 2))
    >>> chain.tables, chain.cells
    ([(0, 1), (2, 1), (1,)], 21)
    """

    sizes: tuple[int, ...]
    neighbours: tuple[int, ...]
    order: tuple[int, ...]
    cliques: tuple[int, ...]
    cells: int
    _weights: dict[int, int] = field(repr=False, compare=False)

    @classmethod
    def empty(cls, sizes: Sequence[int]) -> "Graph":
        order = tuple(range(len(sizes)))
        alone = tuple(1 << x for x in order)
        return cls(tuple(sizes), alone, order, alone, sum(sizes), {})

    @cached_property
    def tables(self) -> list[Scope]:
        """Each clique's columns, in the order that they are summed out."""
        return [tuple(x for x in self.order if clique >> x & 1) for clique in self.cliques]

    def beside(self, column: int) -> list[int]:
        """The others that were joined with this one."""
        return list(_members(self.neighbours[column] ^ 1 << column))

    def joined(self, scope: Scope) -> "Graph":
        """The graph with these columns in one table."""
        mask = sum(1 << x for x in scope)
        neighbours = tuple(n | mask if mask >> x & 1 else n for x, n in enumerate(self.neighbours))
        if any(mask & clique == mask for clique in self.cliques):
            found = self.order, self.cliques, self.cells
        else:
            found = self._eliminate(list(neighbours))
        return Graph(self.sizes, neighbours, *found, self._weights)

    def _eliminate(self, neighbours: list[int]) -> tuple[Scope, tuple[int, ...], int]:
        """A greedy order of elimination, in which each column leaves the smallest table behind."""
        weight, sizes = self._weight, self.sizes
        left = {x: weight(mask) // sizes[x] for x, mask in enumerate(neighbours)}
        order, cliques, cells = [], [], 0
        while left:
            column = min(left, key=left.__getitem__)
            cells += left.pop(column) * sizes[column]
            clique, gone = neighbours[column], 1 << column
            order.append(column)
            cliques.append(clique)
            for x in _members(clique ^ gone):
                neighbours[x] = (neighbours[x] | clique) ^ gone
                left[x] = weight(neighbours[x]) // sizes[x]
        return tuple(order), tuple(cliques), cells

    def _weight(self, mask: int) -> int:
        if not (cells := self._weights.get(mask)):
            low = mask & -mask
            rest = self._weight(mask ^ low) if mask != low else 1
            cells = self._weights[mask] = rest * self.sizes[low.bit_length() - 1]
        return cells


def _members(mask: int) -> Iterator[int]:
    while mask:
        low = mask & -mask
        yield low.bit_length() - 1
        mask ^= low


@dataclass(frozen=True)
class Network:
    """A Bayesian network: for each table, the chances of its first column given the later ones."""

    graph: Graph
    chances: list[Floats]

    def sample(self, rows: int, rng: np.random.Generator, *, balance: bool = False) -> Ints:
        """Columns × rows. Rows that are alike so far share out the next column's cells evenly.

        A short, wide table has few rows that are alike. `balance` then evens out every pair.
        """
        sizes, done = self.graph.sizes, list[int]()
        balance = balance and rows * max(sum(sizes), 200) ** 2 <= _MOST_BALANCING
        # Rows that are wholly alike are lined up in a random order.
        cells, likeness = np.empty((len(sizes), rows), np.int64), rng.random(rows)
        for (column, *given), chances in zip(
            self.graph.tables[::-1], self.chances[::-1], strict=True
        ):
            case = np.zeros(rows, np.int64)
            for x in given:
                case = case * sizes[x] + cells[x]
            table = chances.reshape(sizes[column], -1).T
            if balance and len(done) >= _ALIKE:
                held = np.hstack([np.eye(sizes[x], dtype=np.float32)[cells[x]] for x in done])
                cells[column] = _balanced(table[case], held, rng)
            else:
                cells[column] = draw(table, case, likeness, rng)
            done.append(column)
            likeness = (cells[column] + likeness) / sizes[column]
        return cells


def draw(chances: Floats, case: Ints, likeness: Floats, rng: np.random.Generator) -> Ints:
    """For each row, a cell by its case's row of `chances`.

    Rows are lined up by case and likeness, and take turns along a golden-ratio sequence with a
    random start. Each draw has the right chances, and every run of rows nearly its exact shares.
    """
    ends = chances.cumsum(axis=1, dtype=np.float64)
    ends = ends / ends[:, -1:] + np.arange(len(ends))[:, None]
    order = np.argsort(case + likeness / 2)
    turns = np.arange(len(case)) * _GOLDEN + rng.random()
    turns = (turns - np.floor(turns)) * (1 - 1e-9)
    cells = np.empty_like(case)
    cells[order] = np.searchsorted(ends.ravel(), case[order] + turns, side="right")
    return np.asarray(cells - case * chances.shape[1])


def _balanced(chances: Floats, held: np.ndarray, rng: np.random.Generator) -> Ints:
    """For each row, a cell by its `chances`, in about the expected numbers beside each column.

    `held` has a 1 for each cell that a row holds in the columns drawn. As in drawing without
    replacement, rows go in ever smaller batches, which lean against the excess of those before.
    """
    cells, waiting = np.empty(len(chances), np.int64), rng.permutation(len(chances))
    left = held.T @ chances.astype(np.float32)
    excess = np.zeros_like(left)
    while len(waiting):
        batch, waiting = np.split(waiting, [max(len(waiting) // 16, 4)])
        own, expected = held[batch], chances[batch]
        # Every column sees the excess of the cell as a whole, which must count only once.
        whole = excess.sum(axis=0) / (left.sum(axis=0) + _FEW)
        # Related columns also see much the same excess, so each has half a say.
        lean = own @ ((excess - whole * left) / (left + _FEW)) / 2 + whole
        ends = (expected * np.exp(-lean.clip(-3, 3))).cumsum(axis=1)
        cells[batch] = (ends <= rng.random((len(batch), 1)) * ends[:, -1:]).sum(axis=1)
        left -= (due := own.T @ expected.astype(np.float32))
        excess += own.T @ (cells[batch, None] == np.arange(len(whole))) - due
    return cells


class Elimination:
    """The distribution ∝ exp(Σ potentials), for one potential on each of `scopes`.

    Potentials and marginals are flat, with the scopes end to end. Each has its axes in the
    graph's order, so that nothing is transposed while a fit runs.
    """

    def __init__(self, graph: Graph, scopes: Sequence[Scope]) -> None:
        self.graph, self.scopes = graph, scopes
        rank = {column: at for at, column in enumerate(graph.order)}
        self._axes = [sorted(range(len(x)), key=lambda i: rank[x[i]]) for x in scopes]
        # Slots hold the scopes, then what each table leaves when its column is summed out.
        slots = [tuple(sorted(x, key=rank.__getitem__)) for x in scopes]
        slots += [table[1:] for table in graph.tables]
        self._shapes = [[graph.sizes[x] for x in slot] for slot in slots[: len(scopes)]]
        ends = np.cumsum([0, *map(math.prod, self._shapes)]).tolist()
        self._spans = [slice(*ends[i : i + 2]) for i in range(len(scopes))]
        self._tables = [
            _Table(table, {i: x for i, x in enumerate(slots) if x[:1] == table[:1]}, graph.sizes)
            for table in graph.tables
        ]

    def flatten(self, arrays: Sequence[Floats]) -> Floats:
        """One flat array, from an array for each of the first few scopes."""
        pairs = zip(arrays, self._axes, strict=False)
        return np.concatenate([x.transpose(axes).ravel() for x, axes in pairs])

    def split(self, flat: Floats, scopes: int) -> list[Floats]:
        parts = zip(self._spans[:scopes], self._shapes, self._axes, strict=False)
        return [flat[at].reshape(shape).transpose(np.argsort(axes)) for at, shape, axes in parts]

    def solve(self, potentials: Floats) -> tuple[float, Floats, Network]:
        """The log of the normalising constant, the scopes' marginals, and the distribution."""
        slots = [potentials[x] for x in self._spans]
        chances, log_total = [], 0.0
        for table in self._tables:
            logs = table.spread(slots).reshape(table.first, -1)
            peak = logs.max(axis=0)
            odds = logs - peak
            total = np.exp(odds, out=odds).sum(axis=0)
            odds /= total
            chances.append(odds)
            slots.append(np.log(total) + peak)
            if table.alone:
                log_total += float(slots[-1][0])
        for at in reversed(range(len(chances))):
            table = self._tables[at]
            table.gather(chances[at] * (1 if table.alone else slots[len(self.scopes) + at]), slots)
        return log_total, np.concatenate(slots[: len(self.scopes)]), Network(self.graph, chances)


class _Table:
    """Adds smaller tables up into one over `columns`, or sums one down to them.

    Those that lack the same column share a part without it, so that the whole table is passed
    over a few times, and not once for each.
    """

    def __init__(self, columns: Scope, slots: Mapping[int, Scope], sizes: Sequence[int]) -> None:
        shape = [sizes[x] for x in columns]
        self.first, self.alone, self.cells = shape[0], len(shape) == 1, math.prod(shape)
        self.own = [i for i, x in slots.items() if x == columns]
        self.parts: list[tuple[_Table, int, Floats, int]] = []
        rest = {i: x for i, x in slots.items() if x != columns}
        while rest:
            lacking = Counter(c for x in rest.values() for c in columns if c not in x)
            column = max(lacking, key=lambda c: (lacking[c], sizes[c]))
            at = columns.index(column)
            inner = {i: rest.pop(i) for i, x in list(rest.items()) if column not in x}
            part = _Table(columns[:at] + columns[at + 1 :], inner, sizes)
            ones = np.ones(sizes[column])
            self.parts.append((part, math.prod(shape[:at]), ones, math.prod(shape[at + 1 :])))

    def spread(self, slots: Sequence[Floats]) -> Floats:
        total = None
        for i in self.own:
            total = slots[i] if total is None else total + slots[i]
        for part, before, ones, after in self.parts:
            wide = part.spread(slots).reshape(before, 1, after).repeat(len(ones), axis=1).ravel()
            if total is not None:
                wide += total
            total = wide
        return np.zeros(self.cells) if total is None else total

    def gather(self, table: Floats, slots: list[Floats]) -> None:
        for i in self.own:
            slots[i] = table.ravel()
        # A product with ones is several times as fast as `sum` along a short axis.
        for part, before, ones, after in self.parts:
            if after == 1:
                part.gather(table.reshape(before, -1) @ ones, slots)
            else:
                part.gather(ones @ table.reshape(before, -1, after), slots)
