"""How far out a page may show a column's values."""

import math

import numpy as np

from dpreport.experiments.context import Context
from dpreport.experiments.response.column import ResponseColumn
from dpreport.model import RARE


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
