"""Made-up rows that give a release's published counts. It is post-processing, and so is free."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dpreport.config import column_key
from dpreport.model import Floats, Ints
from dpreport.products.plan import CountTable
from dpreport.products.synthetic.model.generator import Generator, chunked
from dpreport.products.synthetic.model.rules import meets
from dpreport.products.synthetic.model.tables import Values, taken
from dpreport.schema.conditions import Condition
from dpreport.schema.domain import Domain

# The fewest rows that are drawn to choose from, and the most passes over them.
FEWEST, PASSES = 20_000, 60
# In standard deviations: a shortfall for which rows are made that the model does not draw.
SHORT = 1


@dataclass(frozen=True)
class _Target:
    """A table in the made-up columns' terms. Its last cell takes the rows that fail `where`.

    `labels` lead from a category's own cells to the table's. A cell with no figure has no weight.
    """

    domains: Mapping[str, Domain]
    labels: Mapping[str, Ints]
    where: Mapping[str, Condition]
    counts: Floats
    weights: Floats

    @classmethod
    def of(cls, table: CountTable, own: Mapping[str, Domain]) -> "_Target | None":
        """None if the made-up rows cannot say which of its cells they are in."""
        names = {column_key(x): x for x in own}
        asked = [(x, y.numeric) for x, y in table.domains.items()]
        asked += [(x.column, x.type != "category") for x in table.where]
        for name, numeric in asked:
            if column_key(name) not in names or own[names[column_key(name)]].numeric != numeric:
                return None
        domains, labels = {names[column_key(x)]: y for x, y in table.domains.items()}, {}
        for name in (x for x in domains if not own[x].numeric):
            if (cells := _translated(own[name], domains[name])) is None:
                return None
            labels[name] = cells
        estimates = np.reshape(table.estimates, [x.size for x in domains.values()])
        weights = np.where(
            np.isnan(estimates + table.variance), 0, 1 / np.fmax(table.variance, 0.25)
        )
        where = {names[column_key(x.column)]: x for x in table.where}
        counts = np.append(np.nan_to_num(estimates), 0)
        return cls(domains, labels, where, counts, np.append(weights, 0))

    @property
    def shape(self) -> list[int]:
        return [x.size for x in self.domains.values()]

    def axis(self, name: str, made: np.ndarray) -> Ints:
        return self.labels[name][made] if name in self.labels else self.domains[name].cells(made)

    def cells(self, made: Values, own: Mapping[str, Domain]) -> Ints:
        cells = np.zeros(len(next(iter(made.values()))), np.int64)
        for name, domain in self.domains.items():
            # A table whose column has a `fill` has no cell for a blank.
            cells = cells * domain.size + self.axis(name, made[name]).clip(max=domain.size - 1)
        for name, condition in self.where.items():
            cells[~meets(condition, made[name], own[name])] = len(self.counts) - 1
        return cells


class Agreement:
    """Draws more rows than are wanted, and keeps those that come closest to the tables.

    `rows` is the number of rows that the tables imply, and `used` lists each table's columns.
    """

    def __init__(self, generator: Generator, tables: Sequence[CountTable]) -> None:
        self._generator, self._own = generator, generator.domains
        targets = (_Target.of(x, self._own) for x in tables)
        self._targets = [x for x in targets if x and x.weights.any()]
        self.used = [list(x.domains) for x in self._targets]
        self.rows = self._total() if self._targets else generator.rows

    def values(self, rows: int) -> Iterator[Values]:
        """Rows in chunks. With other than `self.rows` of them, the counts are in proportion."""
        generator = self._generator
        due = [replace(x, counts=np.zeros(len(x.counts))) for x in self._targets]
        for size in chunked(rows):
            made = generator.values(size)
            if due:
                # What rounding left over from one chunk is owed by the next.
                for owed, whole in zip(due, self._targets, strict=True):
                    owed.counts[:] += whole.counts * size / self.rows
                made = self._fitted(made, size, due)
                for x in due:
                    x.counts[:] -= np.bincount(x.cells(made, self._own), minlength=len(x.counts))
            yield made

    def _total(self) -> int:
        """The tables' totals by their precision, with the model's rows for cells with no figure."""
        sample, totals, variances = self._generator.values(FEWEST), [], []
        for x in self._targets:
            rest = (x.weights[x.cells(sample, self._own)] == 0).mean() * self._generator.rows
            totals.append(x.counts[x.weights > 0].sum() + rest)
            variances.append((1 / x.weights[x.weights > 0]).sum() + (rest / 10) ** 2)
        return max(round(np.average(totals, weights=1 / np.array(variances))), 1)

    def _fitted(self, made: Values, size: int, due: Sequence[_Target]) -> Values:
        pool = _stacked(made, self._generator.values(max(2 * size, FEWEST)))
        pool = _stacked(pool, *(self._grafted(pool, x) for x in due))
        starts = np.cumsum([0, *(len(x.counts) for x in due)])
        cells = np.array(
            [x.cells(pool, self._own) + at for x, at in zip(due, starts, strict=False)]
        )
        counts, weights = (
            np.concatenate(x) for x in zip(*((x.counts, x.weights) for x in due), strict=True)
        )
        return taken(pool, _exchanged(cells.T, size, counts, weights, self._generator.rng))

    def _grafted(self, pool: Values, target: _Target) -> Values:
        """Rows moved into the cells that have too few to choose from. No rule is broken for it."""
        generator, rng = self._generator, self._generator.rng
        held = target.cells(pool, self._own)
        short = target.counts - np.bincount(held, minlength=len(target.counts)) / 2
        short = np.where(short * np.sqrt(target.weights) > SHORT, np.ceil(2 * short), 0)
        wanted = np.repeat(np.arange(len(short)), short.astype(np.int64))
        hosts = np.flatnonzero(held < len(short) - 1)
        if not (len(wanted) and len(hosts) and target.domains):
            return taken(pool, wanted[:0])
        made = taken(pool, rng.choice(hosts, len(wanted)))
        for name, cells in zip(target.domains, np.unravel_index(wanted, target.shape), strict=True):
            grid, before = generator.grids.get(name), made[name].copy()
            every = (
                grid.nearest(target.domains[name].midpoints)
                if grid
                else np.arange(self._own[name].size)
            )
            donors = np.append(every, rng.permutation(pool[name]))
            theirs = target.axis(name, donors)
            for cell in np.intersect1d(cells, theirs):
                moved = (cells == cell) & (target.axis(name, before) != cell)
                made[name][moved] = rng.choice(donors[theirs == cell], moved.sum())
            # Two columns that move together still do.
            for gap in (x for x in generator.gaps if name in (x.base, x.column)):
                if (other := gap.base if name == gap.column else gap.column) not in target.domains:
                    shifted = made[other] + np.nan_to_num(made[name] - before)
                    made[other] = generator.grids[other].nearest(shifted)
        made = generator.finished(made)
        return taken(made, ~generator.broken(made))


def _exchanged(
    cells: Ints, size: int, counts: Floats, weights: Floats, rng: np.random.Generator
) -> Ints:
    """`size` rows: the first, each exchanged for another wherever that lowers the squared error.

    Partners are drawn at random, so the model still settles all that the tables leave open.
    """
    chosen, spare = np.arange(size), np.arange(size, len(cells))
    excess = np.bincount(cells[:size].ravel(), minlength=len(counts)) - counts
    weight, idle = weights.tolist(), 0
    for _ in range(PASSES):
        offers, places = rng.permutation(len(spare)), rng.integers(size, size=len(spare))
        new, old = cells[spare[offers]], cells[chosen[places]]
        change = (weights * (1 + 2 * excess))[new] + (weights * (1 - 2 * excess))[old]
        hopeful = np.flatnonzero((change * (new != old)).sum(axis=1) < -1e-9)
        over, moved = excess.tolist(), set()
        tried = (x[hopeful].tolist() for x in (offers, places, new, old))
        for offer, place, gains, losses in zip(*tried, strict=True):
            moves = [(a, b) for a, b in zip(gains, losses, strict=True) if a != b]
            rise = sum(
                weight[a] * (1 + 2 * over[a]) + weight[b] * (1 - 2 * over[b]) for a, b in moves
            )
            if rise < -1e-9 and place not in moved:
                moved.add(place)
                chosen[place], spare[offer] = spare[offer], chosen[place]
                for a, b in moves:
                    over[a], over[b] = over[a] + 1, over[b] - 1
        excess, idle = np.array(over), 0 if moved else idle + 1
        if idle == 3:
            break
    return chosen


def _stacked(*parts: Values) -> Values:
    return {name: np.concatenate([x[name] for x in parts]) for name in parts[0]}


def _translated(own: Domain, theirs: Domain) -> Ints | None:
    """Their cell for each of ours, or None if they tell apart labels that ours has merged."""
    labels = np.array([*(own.generalised or own.categories), None], object)
    found = np.full(own.size, theirs.cells(np.array(["\0"], object))[0])
    ours, cells = own.cells(labels), theirs.cells(labels)
    found[ours[::-1]] = cells[::-1]
    return found if (found[ours] == cells)[:-1].all() else None
