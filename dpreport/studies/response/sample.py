"""A few rows, real or made up, and what each mechanism does to them at each step."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dpreport.metrics.columns import shares
from dpreport.model import RARE, Floats, Ints, Model
from dpreport.privacy.noise import SimulatedNoise
from dpreport.privacy.randomized_response import Redraw
from dpreport.schema.labels import format_value
from dpreport.studies.base import Context
from dpreport.studies.response.runs import ResponseColumn

# Two-coin copies values between rows, so many more rows are perturbed than are shown.
PERTURBED = 1_000
SHOWN = 50
# A wide table or a long slider shows fewer rows, to keep the page light.
MOST_CELLS = 200_000

RARE_VALUE = "(a rare value)"

Shown = tuple[str, float | None]


class SampleRun(Model):
    """What a mechanism hands over for each row of the sample.

    `changed` has a list for each step, with None for a row that is handed over as in `kept`.
    """

    kept: list[int]
    changed: list[list[int | None]]


class SampleColumn(Model):
    """One column of the sample. A cell is an index into `labels` and `places`.

    A place runs from 0 to 1, across the bounds or from the commonest category to the rarest.
    """

    attribute: str
    labels: list[str]
    places: list[float | None]
    original: list[int]
    protected: dict[str, SampleRun]


class Sample(Model):
    """A few rows, real or made up, before and after each mechanism."""

    real: bool
    columns: list[SampleColumn]


def shown_range(column: ResponseColumn, context: Context) -> tuple[float, float] | None:
    """The least and greatest value to show, or None where the column is too short to show any.

    Unless the data is open, each is one that five people reach. If fewer hold that very value,
    it is also rounded inwards, to about a fiftieth of the range.
    """
    points, counts = column.values.points, column.values.counts
    if context.config.data.open or column.attribute.values is None:
        return float(points[0]), float(points[-1])
    enough = RARE * context.rows_per_person
    if counts.sum() < 2 * enough:
        return None
    first, last = np.searchsorted(counts.cumsum(), [enough, counts.sum() - enough + 1])
    low, high = float(points[first]), float(points[last])
    if low == high:
        return (low, high) if counts[first] >= enough else None
    unit = 10.0 ** (math.floor(math.log10(high - low)) - 1)
    if counts[first] < enough:
        low = max(low, math.ceil(low / unit) * unit)
    if counts[last] < enough:
        high = min(high, math.floor(high / unit) * unit)
    return low, high


@dataclass(frozen=True)
class Drawn:
    """A column's sampled rows: the cell of each, and its number where that may be shown."""

    column: ResponseColumn
    cells: Ints
    numbers: Floats | None
    shown: tuple[float, float] | None = None

    def describe_cells(self, cells: Sequence[int]) -> list[Shown]:
        attribute = self.column.attribute
        domain, labels, hidden = attribute.domain, attribute.domain.labels, attribute.hidden
        if domain.numeric:
            places = [*map(self._place, domain.midpoints), None]
            return [(labels[cell], places[cell]) for cell in cells]
        ranks = np.argsort(-attribute.counts, kind="stable").argsort()
        return [
            (RARE_VALUE, 1.0)
            if hidden is not None and cell < domain.regular and hidden[cell]
            else (labels[cell], round(int(ranks[cell]) / (domain.size - 1), 3))
            for cell in cells
        ]

    def describe_rows(self, rows: Sequence[int]) -> list[Shown]:
        described = self.describe_cells(self.cells[list(rows)].tolist())
        if self.numbers is None:
            return described
        pairs = zip(self.numbers[list(rows)].tolist(), described, strict=True)
        return [blank if np.isnan(x) else self._describe_number(x) for x, blank in pairs]

    def _describe_number(self, number: float) -> Shown:
        domain = self.column.attribute.domain
        low, high = self.shown or domain.bounds
        held = min(max(number, low), high)
        below, above = ("before ", "after ") if domain.type == "date" else ("under ", "over ")
        side = below if number < low else above if number > high else ""
        return side + format_value(held, domain.type), self._place(held)

    def _place(self, number: float) -> float:
        low, high = self.column.attribute.domain.bounds
        return round(float(number - low) / (high - low), 3)


def sample(
    columns: Sequence[ResponseColumn],
    mechanisms: Sequence[Redraw],
    steps: Sequence[float],
    context: Context,
) -> Sample:
    if context.rows is not None and context.may_show_rows:
        frame = context.rows.sample([x.attribute.name for x in columns], PERTURBED)
        # A sample of a small table may be all of it, in the order of its file.
        frame = frame.iloc[context.rng("sample").permutation(len(frame))]
        drawn = [_real(x, frame[x.attribute.name], context) for x in columns]
    else:
        drawn = [_made_up(x, context.rng("made up", x.attribute)) for x in columns]
    affordable = MOST_CELLS // (len(columns) * len(steps) * max(len(mechanisms), 1))
    rows = min(SHOWN, max(affordable, 5), *(len(x.cells) for x in drawn))
    return Sample(
        real=context.may_show_rows,
        columns=[_perturbed(x, rows, mechanisms, steps, context) for x in drawn],
    )


def _real(column: ResponseColumn, values: pd.Series, context: Context) -> Drawn:
    domain = column.attribute.domain
    cells = domain.cells(values.to_numpy())
    if not domain.numeric or (shown := shown_range(column, context)) is None:
        return Drawn(column, cells, None)
    return Drawn(column, cells, domain.clamp(values.to_numpy()), shown)


def _made_up(column: ResponseColumn, rng: np.random.Generator) -> Drawn:
    """Each column is drawn by itself from its histogram, and a number from anywhere in its bin."""
    domain, counts = column.attribute.domain, column.attribute.counts
    cells = rng.choice(domain.size, PERTURBED, p=shares(counts.astype(np.float64)))
    if not domain.numeric:
        return Drawn(column, cells, None)
    edges = np.array([*domain.edges, np.nan])
    if domain.whole:
        edges = np.ceil(edges)
        edges[-2] += 1
    numbers = edges[cells] + rng.random(PERTURBED) * np.diff(edges)[cells]
    unit = 1 if domain.whole else 10 ** np.floor(np.log10(np.ptp(domain.edges) / 200))
    numbers = domain.clamp(np.floor(numbers / unit) * unit)
    return Drawn(column, domain.cells(numbers), numbers)


def _perturbed(
    drawn: Drawn, rows: int, mechanisms: Sequence[Redraw], steps: Sequence[float], context: Context
) -> SampleColumn:
    attribute = drawn.column.attribute
    index: dict[Shown, int] = {}
    original = [index.setdefault(x, len(index)) for x in drawn.describe_rows(range(rows))]
    protected = {}
    for mechanism in mechanisms:
        values, size = drawn.cells, attribute.domain.size
        describe: Callable[[Sequence[int]], list[Shown]] = drawn.describe_cells
        if mechanism.exact and drawn.numbers is not None:
            # Each distinct number goes by the first row that holds it.
            _, first, which = np.unique(drawn.numbers, return_index=True, return_inverse=True)
            values, size, describe = first[which], len(which), drawn.describe_rows
        # Every step has the same luck, so that moving the slider one way only adds changes.
        noises = (SimulatedNoise(context.rng("sample", attribute, mechanism.name)) for _ in steps)
        after = np.array(
            [mechanism.perturb(values, size, *x)[:rows] for x in zip(steps, noises, strict=True)]
        )
        seen = np.union1d(after, values[:rows])
        codes = np.array([index.setdefault(x, len(index)) for x in describe(seen.tolist())])
        changed = codes[np.searchsorted(seen, after)].astype(object)
        changed[after == values[:rows]] = None
        kept = codes[np.searchsorted(seen, values[:rows])]
        protected[mechanism.name] = SampleRun(kept=kept.tolist(), changed=changed.tolist())
    return SampleColumn(
        attribute=attribute.name,
        labels=[label for label, _ in index],
        places=[place for _, place in index],
        original=original,
        protected=protected,
    )
