"""Which columns a model ties together, and how many cells that takes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

# Columns by their positions, rising.
Scope = tuple[int, ...]


@dataclass(frozen=True)
class Graph:
    """Columns are summed out in `order`, each from a table over it and its neighbours by then.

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
        """With these columns in one table."""
        mask = sum(1 << x for x in scope)
        neighbours = tuple(n | mask if mask >> x & 1 else n for x, n in enumerate(self.neighbours))
        if any(mask & clique == mask for clique in self.cliques):
            found = self.order, self.cliques, self.cells
        else:
            found = self._eliminate(list(neighbours))
        return Graph(self.sizes, neighbours, *found, self._weights)

    def _eliminate(self, neighbours: list[int]) -> tuple[Scope, tuple[int, ...], int]:
        """Greedily: next is the column that leaves the smallest table behind."""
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
