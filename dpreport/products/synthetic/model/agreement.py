"""Made-up rows that give a release's published counts. It is post-processing, and so is free."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dpreport.config import column_key
from dpreport.model import Floats, Ints
from dpreport.products.domains import in_order
from dpreport.products.plan import CountTable
from dpreport.products.synthetic.model.generator import Generator, chunked
from dpreport.products.synthetic.model.rules import meets
from dpreport.products.synthetic.model.tables import Values, taken
from dpreport.schema.conditions import Condition
from dpreport.schema.declared import Declared
from dpreport.schema.domain import Domain

# The fewest rows that are drawn to choose from, and the most passes over them.
FEWEST, PASSES = 20_000, 60
# In standard deviations: a shortfall for which rows are made that the model does not draw.
SHORT = 1
# So many rows are tried for each of those, and the one that suits its new cell best is kept.
HOSTS = 4
# In standard deviations: a published count that found bounds must leave room for.
CLEAR = 3.5


def covering(attribute: Declared, tables: Sequence[CountTable]) -> Declared:
    """An attribute whose labels or bounds were found, with room for every group of these tables.

    The tables found their own groups. Rows that had no way into one would swell all the others.
    """
    domain, key = attribute.domain, column_key(attribute.name)
    for table in tables:
        clear = table.estimates > CLEAR * np.sqrt(table.variance)
        for at, (name, theirs) in enumerate(table.domains.items()):
            if column_key(name) != key or theirs.numeric != domain.numeric:
                continue
            if domain.numeric:
                for cell in {*np.nonzero(clear)[at].tolist()} - {theirs.regular}:
                    domain = _reaching(domain, *theirs.spans[cell])
                continue
            leaves = attribute.hierarchy.at_level(0) if attribute.hierarchy else {}
            labels = leaves.values() if theirs.generalised else theirs.categories
            spelt = {domain.key(x): x for x in (*domain.categories, *labels)}
            other = spelt.pop(domain.key(domain.categories[-1]))
            domain = in_order(replace(domain, categories=(*spelt.values(), other)))
        for x in table.where if domain.numeric and clear.any() else ():
            if column_key(x.column) == key and x.spans and not x.blank:
                domain = _reaching(domain, x.spans[0][0], x.spans[-1][1])
    return replace(attribute, domain=domain)


def _reaching(domain: Domain, start: float, end: float) -> Domain:
    """The domain with one more bin, if that is what it takes to hold a value of this range."""
    (low, high), edges = domain.bounds, domain.edges
    if start > high:
        edges = (*edges[:-1], high + domain.whole, np.ceil(start) if domain.whole else start)
    elif end <= low - domain.whole:
        # A bin of reals stops short of its end.
        edges = (np.floor(end) if domain.whole else max(start, end - (edges[1] - low)), *edges)
    return replace(domain, edges=tuple(map(float, edges)))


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

    def places(self, name: str, made: np.ndarray, own: Domain) -> Ints:
        """Each value's place on this column's axis, if it has one, or -1 where it fails `where`."""
        found = self.axis(name, made) if name in self.domains else np.zeros(len(made), np.int64)
        return (
            np.where(meets(self.where[name], made, own), found, -1) if name in self.where else found
        )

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
        wanted = np.repeat(np.arange(len(short)), HOSTS * short.astype(np.int64))
        if not len(wanted):
            return taken(pool, wanted)
        passing = held < len(short) - 1
        made = taken(pool, rng.choice(np.flatnonzero(passing | ~passing.any()), len(wanted)))
        axes = np.unravel_index(wanted, target.shape) if target.domains else ()
        places = dict.fromkeys(target.where, wanted * 0) | dict(
            zip(target.domains, axes, strict=True)
        )
        for name, cells in places.items():
            grid, before, own = generator.grids.get(name), made[name].copy(), self._own[name]
            middles = target.domains.get(name, own).midpoints
            ends = np.ravel(target.where[name].spans if name in target.where else ())
            every = grid.nearest(np.append(middles, ends)) if grid else np.arange(own.size)
            donors = np.append(every, rng.permutation(pool[name]))
            theirs, already = (target.places(name, x, own) for x in (donors, before))
            for cell in np.intersect1d(cells, theirs):
                moved = (cells == cell) & (already != cell)
                made[name][moved] = rng.choice(donors[theirs == cell], moved.sum())
            # Two columns that move together still do.
            for gap in (x for x in generator.gaps if name in (x.base, x.column)):
                if (other := gap.base if name == gap.column else gap.column) not in places:
                    shifted = made[other] + np.nan_to_num(made[name] - before)
                    made[other] = generator.grids[other].nearest(shifted)
        made = generator.finished(made)
        best = generator.unlikely(made).reshape(-1, HOSTS).argmin(axis=1)
        made = taken(made, np.arange(0, len(wanted), HOSTS) + best)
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
