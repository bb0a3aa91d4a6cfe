"""A published table over one or more releases, as a cross-table with totals and changes.

The first view is made here, so that it reads with no script. templates/reader/cube.js makes every
other view from `Cube.data` by the same rules, and a test holds the two together.

Figures are in units of the table's last decimal place, so that both sides round alike.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dpreport.model import Bools, Floats, Ints
from dpreport.products.statistics.statistic import OF_ITSELF, stated_target
from dpreport.schema.domain import MISSING, MISSING_OR_OTHER, OTHER
from dpreport.site.products.statistics.figures import LOCATIONS
from dpreport.site.products.statistics.published import ShownTable

# What a release says of a cell.
UNLISTED, BLANK, UNRELIABLE, RELIABLE = range(4)
# How many rows and columns are shown at a time.
ROWS, COLUMNS = 50, 12
# Groups of whatever is left, which hold other people once the listed groups change.
_REST = (OTHER, MISSING_OR_OTHER)


class Interval(NamedTuple):
    """A figure and the two ends of its interval."""

    estimate: float
    low: float
    high: float


class Label(NamedTuple):
    text: str
    code: str = ""


class Cell(NamedTuple):
    """A cell in words. `mark` names its footnote; `trend` is rose, fell, level or unknown."""

    figure: str = ""
    margin: str = ""
    mark: str = ""
    trend: str = ""
    change: str = ""


@dataclass(frozen=True)
class CrossTable:
    """The part of a cross-table that is on show, out of `height` rows and `width` columns.

    It is `thinned` where empty groups are left out.
    """

    down: list[str]
    across: str | None
    headings: list[Label]
    rows: list[tuple[list[Label], list[Cell]]]
    total: tuple[str, list[Cell]] | None
    height: int
    width: int
    thinned: bool

    @property
    def whole(self) -> bool:
        return self.height == len(self.rows) and not self.narrowed

    @property
    def narrowed(self) -> bool:
        return self.width > COLUMNS


@dataclass(frozen=True)
class ReleaseLayer:
    """One release's figures for every cell.

    Each margin has a part, `noise`, that is independent between cells, and a part, `bias`, that
    may lean the same way in all. Their squares add up to the margin's.
    """

    release: str
    state: Ints
    estimate: Floats
    low: Floats
    high: Floats
    noise: Floats
    bias: Floats


def difference(old: Interval, new: Interval) -> Interval:
    """The change between figures with independent errors (Zou and Donner 2008, MOVER)."""
    change = new.estimate - old.estimate
    below = math.hypot(new.estimate - new.low, old.high - old.estimate)
    above = math.hypot(new.high - new.estimate, old.estimate - old.low)
    return Interval(change, change - _up(below), change + _up(above))


def added(layer: ReleaseLayer, cells: Ints, *, counts: bool) -> Interval:
    """The sum of some cells, with its interval.

    Independent noises partly cancel, so they add in quadrature, and biases add in full. Each cell
    counts from the middle of its interval, since making counts whole moves the estimates. A count
    that was raised to zero may hide a negative measurement, which its upper end still shows.
    """
    estimate, low, high, noise, bias = (
        x[cells] for x in (layer.estimate, layer.low, layer.high, layer.noise, layer.bias)
    )
    # Narrowing an interval to whole numbers takes half a unit off each end, on average.
    reach = np.maximum(np.hypot(noise, bias) - 0.5 * counts, 0)
    raised = (low == 0) & counts
    slack = np.where(raised, reach, np.minimum(reach, (high - low) / 2)) - bias
    lows = np.where(raised, np.minimum(high - reach - bias, 0), low + slack)
    pooled, total = math.sqrt(noise @ noise), float(estimate.sum())
    bottom = max(-_up(pooled - lows.sum()), low.sum())
    top = min(_up((high - slack).sum() + pooled), high.sum())
    return Interval(total, min(bottom, total), max(top, total))


def _up(value: float) -> int:
    return math.ceil(value - 1e-6)


class Cube:
    """The same table in some releases, the newest first, aligned on every cell that any lists."""

    def __init__(self, tables: Sequence[ShownTable]) -> None:
        self.shown = shown = tables[0]
        settings, self.names = shown.table.settings, shown.table.by
        self.counts = settings.statistic == "count"
        # One person can be in several groups, so counts of people have no totals.
        self.additive = settings.statistic in ("count", "sum") and settings.unit != "people"
        # A total with an unreliable part is reliable only within this part of itself.
        target = stated_target(settings)
        self.tolerance = float(target.size) if target.relative else OF_ITSELF
        self.percent = settings.statistic == "share"
        self.decimals = 0 if self.counts else max(shown.decimals(2, 1), 2 * self.percent)
        self.labels, self.index, places = _aligned(tables)
        self.layers = [self._layer(x, own) for x, own in zip(tables, places, strict=True)]
        self.rest = self._under(_REST) > 0
        newest = self.layers[0]
        # A declared column has a group for what is missing, which as a rule holds only noise.
        faint = np.abs(newest.estimate) <= 2 * newest.noise
        empty = faint if settings.statistic in ("count", "sum") else newest.state < RELIABLE
        self.idle = empty & (self._under([*_REST, MISSING]) > 0)
        # The cell for all unlisted groups together needs no column beside that of the totals.
        self.pooled = np.equal(self._under([OTHER]), len(self.names)) & self.additive
        # A mean year is not written 1,978.
        small = np.abs(newest.estimate).max(initial=0) < 10 ** (4 + self.decimals)
        self.grouped = not (settings.statistic in LOCATIONS and small)
        listed = newest.state > UNLISTED
        # Where only some combinations are listed, a total leaves out the rest.
        whole = math.prod(len(np.unique(x[listed])) for x in self.index) == listed.sum()
        self.total = "Total" if whole else "Total of those listed"
        self.across = self._across(_busiest(listed, ~self.idle, ~self.pooled))

    def _across(self, cells: Bools) -> int | None:
        """The column to lay across the top: the quantiles, or else the one with fewest labels.

        A list serves better where there is one column, or a cross-table would be mostly gaps.
        """
        sizes, by = [len(np.unique(x[cells])) for x in self.index], self.shown.table.settings.by
        if len(sizes) < 2 or math.prod(sizes) > 2 * cells.sum():
            return None
        last_first = reversed(range(len(sizes)))
        return min(last_first, key=lambda i: (sizes[i] < 2, sizes[i] * (i < len(by))))

    def _layer(self, shown: ShownTable, places: Ints) -> ReleaseLayer:
        estimate, low, high = shown.units(self.decimals)
        blank = np.isnan(estimate + low + high)
        state = np.where(blank, BLANK, np.where(shown.table.reliable, RELIABLE, UNRELIABLE))
        margin = np.nan_to_num((high - low) / 2) + 0.5 * self.counts
        if shown.table.se:
            z = NormalDist().inv_cdf((1 + shown.export.confidence) / 2)
            margin = np.nan_to_num(z * np.array(shown.table.se, float) * 10.0**self.decimals)
        elif self.counts:
            margin = np.where(low == 0, margin.max(initial=0), margin)
        # Bounding people and clamping values widen the larger figures' margins. The noise is then
        # at most the least margin. Otherwise all is noise, or a survey's sampling error.
        exact = self.counts or shown.table.settings.weighted_by
        bounded = shown.table.se and (shown.export.unit == "person" or not exact)
        noise = np.minimum(margin, margin[~blank].min(initial=math.inf)) if bounded else margin
        errors = np.round([noise, np.sqrt(margin**2 - noise**2)], 1)
        columns = np.zeros((6, self.index.shape[1]))
        columns[:, places] = np.nan_to_num([state, estimate, low, high, *errors])
        return ReleaseLayer(shown.release, columns[0].astype(np.int64), *columns[1:])

    def _under(self, labels: Sequence[str]) -> Ints:
        """In how many columns each cell has one of these labels."""
        found = np.zeros(self.index.shape[1], np.int64)
        for own, places in zip(self.labels, self.index, strict=True):
            found += np.array([x.text in labels for x in own], bool)[places]
        return found

    def figure(self, layer: ReleaseLayer, cells: Ints) -> Interval | None:
        """One cell's figure, or the sum of several. None where any is blank, or none is listed."""
        cells = cells[layer.state[cells] > UNLISTED]
        if not len(cells) or (layer.state[cells] == BLANK).any():
            return None
        if len(cells) > 1:
            return added(layer, cells, counts=self.counts)
        return Interval(*(float(x[cells[0]]) for x in (layer.estimate, layer.low, layer.high)))

    def change(self, old: ReleaseLayer, new: ReleaseLayer, cells: Ints) -> Interval | None:
        """How the cells' figure moved, if it is of the same groups in both releases."""
        was, now = self.figure(old, cells), self.figure(new, cells)
        return difference(was, now) if was and now and self._alike(old, new, cells) else None

    def _alike(self, old: ReleaseLayer, new: ReleaseLayer, cells: Ints) -> bool:
        """Whether the cells cover the same rows, though the releases may list other groups."""
        listed = [x.state > UNLISTED for x in (old, new)]
        differ = listed[0] != listed[1]
        if not (differ[cells].any() or (self.rest[cells].any() and differ.any())):
            return True
        if len(cells) == len(differ):
            return bool(self.rest.any())
        # A block of cells still does if, in each column that changed, it takes every label, or
        # only labels that both releases name.
        whole = [self._listed[x.release] for x in (old, new)]
        parts = [self._labels_of(cells[x[cells]]) for x in listed]
        sizes = [x.sum() for x in (*listed, *(y[cells] for y in listed))]
        if [math.prod(map(len, x)) for x in (*whole, *parts)] != sizes:
            return False
        return all(
            (a, b) == (all_a, all_b)
            or (a == b and (all_a == all_b or all(labels[i].text not in _REST for i in a)))
            for labels, all_a, all_b, a, b in zip(self.labels, *whole, *parts, strict=True)
        )

    @cached_property
    def _listed(self) -> dict[str, list[set[int]]]:
        return {x.release: self._labels_of(np.flatnonzero(x.state)) for x in self.layers}

    def _labels_of(self, cells: Ints) -> list[set[int]]:
        return [set(x[cells].tolist()) for x in self.index]

    def _written(self, units: float, suffix: str = "") -> str:
        places = self.decimals - 2 * self.percent
        text = f"{units / 10**places + 0.0:{',' * self.grouped}.{places}f}".replace("-", "−")
        return text + suffix * self.percent

    def _margin(self, x: Interval, suffix: str) -> str:
        """As ± its longer side, unless that would mislead, and then by its ends."""
        near, far = sorted([x.estimate - x.low, x.high - x.estimate])
        # The longer side must not reach zero unless the interval does.
        if near >= far / 2 and (x.low < 0 < x.high or far < abs(x.estimate)):
            return f"±{self._written(far)}"
        return f"{self._written(x.low)} to {self._written(x.high, suffix)}"

    def _cell(self, layer: ReleaseLayer, cells: Ints, old: ReleaseLayer | None = None) -> Cell:
        states = layer.state[cells]
        if not (found := self.figure(layer, cells)):
            return Cell(mark="x" if states.any() else "z")
        reach = max(found.high - found.estimate, found.estimate - found.low)
        close = (states > UNLISTED).sum() > 1 and reach <= self.tolerance * abs(found.estimate)
        mark = "u" * bool(UNRELIABLE in states and not close)
        cell = Cell(self._written(found.estimate, "%"), self._margin(found, "%"), mark)
        if not old:
            return cell
        if not (change := self.change(old, layer, cells)):
            return cell._replace(trend="unknown", change="not compared")
        size = self._written(abs(change.estimate), " points")
        words = f"{trend} {size}" if (trend := _trend(change)) != "level" else _LEVEL
        return cell._replace(trend=trend, change=words)

    def _changed(self, old: ReleaseLayer, new: ReleaseLayer, cells: Ints) -> Cell:
        if not (change := self.change(old, new, cells)):
            return Cell(mark="n")
        figure = "+" * (change.estimate > 0) + self._written(change.estimate, " points")
        trend = _trend(change)
        words = _LEVEL if trend == "level" else trend
        return Cell(figure, self._margin(change, ""), "", trend, words)

    def table(self, most: int = ROWS) -> CrossTable:
        """The newest release, with each figure compared with the one before."""
        new, old = self.layers[0], next(iter(self.layers[1:]), None)
        every, listed = np.arange(len(new.state)), new.state > UNLISTED
        if self.across is None:
            headings, masks, width, columns = [Label("Figure")], [np.ones_like(listed)], 1, 1
        else:
            places = np.unique(self.index[self.across][_busiest(listed, ~self.idle, ~self.pooled)])
            headings = [self.labels[self.across][x] for x in places[:COLUMNS]]
            masks = [self.index[self.across] == x for x in places[:COLUMNS]]
            width, columns = len(places), len(set(self.index[self.across][listed & ~self.pooled]))
        if self.additive and self.across is not None:
            headings, masks = [*headings, Label(self.total)], [*masks, np.ones_like(listed)]

        def line(cells: Ints) -> list[Cell]:
            return [self._cell(new, cells[x[cells]], old) for x in masks]

        down = [i for i in range(len(self.names)) if i != self.across]
        rows, height = self._rows(down, listed, most)
        return CrossTable(
            down=[self.names[i] for i in down],
            across=None if self.across is None else self.names[self.across],
            headings=headings,
            rows=[(labels, line(cells)) for labels, cells in rows],
            total=(self.total, line(every)) if self.additive and height > 1 else None,
            height=height,
            width=width,
            thinned=height < len(np.unique(_combined(self.index[down])[listed])) or width < columns,
        )

    def series(self) -> CrossTable:
        """The latest change, and then a column for each release."""
        layers, every = self.layers[:COLUMNS], np.arange(len(self.idle))
        headings = [Label(x.release) for x in layers]
        if layers[1:]:
            headings.insert(0, Label(f"Change, {layers[1].release} to {layers[0].release}"))

        def line(cells: Ints) -> list[Cell]:
            change = [self._changed(x, layers[0], cells) for x in layers[1:2]]
            return [*change, *(self._cell(x, cells) for x in layers)]

        rows, height = self._rows(range(len(self.names)), np.ones_like(self.idle), ROWS)
        return CrossTable(
            down=self.names,
            across=None,
            headings=headings,
            rows=[(labels, line(cells)) for labels, cells in rows],
            total=(self.total, line(every)) if self.additive and height > 1 else None,
            height=height,
            width=len(self.layers),
            thinned=height < len(every),
        )

    def _rows(
        self, down: Sequence[int], listed: Bools, most: int
    ) -> tuple[list[tuple[list[Label], Ints]], int]:
        """The first rows' labels and cells, and how many rows there are."""
        row = _combined(self.index[list(down)])
        rows = np.unique(row[_busiest(listed, ~self.idle)])
        found = (np.flatnonzero(row == x) for x in rows[:most])
        return [([self.labels[i][self.index[i, x[0]]] for i in down], x) for x in found], len(rows)

    @property
    def data(self) -> dict[str, Any]:
        """For the page's script. To be short, ends go as distances, and errors in tenths."""
        keys = ("names", "labels", "across", "counts", "additive", "percent", "decimals", "grouped")
        layers = [
            {
                "release": x.release,
                "state": x.state.tolist(),
                "estimate": _whole(x.estimate),
                "below": _whole(x.estimate - x.low),
                "above": _whole(x.high - x.estimate),
                "noise": _whole(np.rint(10 * x.noise)) if self.additive else [],
                "bias": _whole(np.rint(10 * x.bias)) if self.additive and x.bias.any() else [],
            }
            for x in self.layers
        ]
        return {key: getattr(self, key) for key in keys} | {
            "total": self.total,
            "tolerance": self.tolerance,
            "index": self.index.tolist(),
            "rest": np.flatnonzero(self.rest).tolist(),
            "restLabels": _REST,
            "idle": np.flatnonzero(self.idle).tolist(),
            "pooled": np.flatnonzero(self.pooled).tolist(),
            "layers": layers,
            "most": {"rows": ROWS, "columns": COLUMNS},
        }


_LEVEL = "no clear change"


def _busiest(cells: Bools, *wishes: Bools) -> Bools:
    """The cells that meet each wish in turn, so long as that leaves any."""
    for wish in wishes:
        cells = cells & wish if (cells & wish).any() else cells
    return cells


def _trend(change: Interval) -> str:
    return "rose" if change.low > 0 else "fell" if change.high < 0 else "level"


def _whole(values: Floats) -> list[int]:
    return list(map(int, values.tolist()))


def _combined(index: Ints) -> Ints:
    """A number for each distinct column of `index`, from 0 and in their lexical order."""
    keys = np.zeros(index.shape[1], np.int64)
    for places in index:
        keys = np.unique(keys * (places.max(initial=0) + 1) + places, return_inverse=True)[1]
    return keys


def _aligned(tables: Sequence[ShownTable]) -> tuple[list[list[Label]], Ints, list[Ints]]:
    """Each column's labels, each cell's place among them, and the cell of each table's rows."""
    sizes = [len(x.table.estimate) for x in tables]
    labels, index = [], np.zeros((len(tables[0].table.by), sum(sizes)), np.int64)
    for i, name in enumerate(tables[0].table.by):
        texts = np.array([y for x in tables for y in x.table.labels[i]], object)
        index[i], distinct = pd.factorize(texts)
        codes: dict[str, str] = {}
        for shown in reversed(tables):
            codes.update(zip(shown.table.labels[i], shown.codes.get(name, ()), strict=False))
        labels.append([Label(x, codes[x] if codes.get(x, x) != x else "") for x in distinct])
    # Numbered as they first come, so that a release's own cells keep their numbers in an address.
    cells = pd.factorize(_combined(index))[0].astype(np.int64)
    firsts = np.unique(cells, return_index=True)[1]
    return labels, index[:, firsts], np.split(cells, np.cumsum(sizes)[:-1])
