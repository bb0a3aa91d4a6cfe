"""A stand-in for the table on a public site: the snapshot's histograms, taken as independent."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd

from dpreport.config import column_key
from dpreport.model import Floats, Ints
from dpreport.schema.attribute import Attribute
from dpreport.schema.conditions import Condition
from dpreport.schema.labels import format_value
from dpreport.schema.queries import Axis, ClampedValue, Query, groups_of, probes
from dpreport.schema.table import Marginals

# A bin's rows are spread evenly over this many points.
_POINTS = 200


@dataclass(frozen=True)
class ModelledTable:
    marginals: Marginals

    def attribute(self, name: str) -> Attribute | None:
        same = (x for x in self.marginals.attributes if column_key(x.name) == column_key(name))
        return next((x for x in same if x.rows and not x.unusable), None)

    def totals(self, queries: list[Query], *, capped: bool = True) -> list[Ints]:
        return [np.asarray(np.rint(self._expected(x))).astype(x.dtype) for x in queries]

    def _expected(self, query: Query) -> Floats:
        parts: list[Axis | Condition | ClampedValue] = [*query.keys, *query.factors]
        columns = dict.fromkeys(column_key(x.column) for x in parts)
        means = [self._mean([x for x in parts if column_key(x.column) == y]) for y in columns]
        whole = reduce(np.multiply.outer, means, np.array(float(self.marginals.profile.rows)))
        return np.reshape(whole, query.shape)

    def _mean(self, parts: Sequence[Axis | Condition | ClampedValue]) -> Floats:
        """What one column contributes for an average row, in each of its groups."""
        if attribute := self.attribute(parts[0].column):
            values, shares = _distribution(attribute)
        else:
            keys = [x for x in parts[:1] if not isinstance(x, ClampedValue)]
            values = probes(keys) if keys else np.ones(1)
            shares = np.full(len(values), 1 / len(values))
        groups, size = np.zeros(len(values), np.int64), 1
        for part in parts:
            read = _as_labels(values) if part.type == "category" else _as_numbers(values)
            if isinstance(part, ClampedValue):
                shares = shares * part.steps(read)
                continue
            own, width = groups_of([part], read), part.size if isinstance(part, Axis) else 1
            groups, size, shares = (
                groups * width + np.maximum(own, 0),
                size * width,
                shares * (own >= 0),
            )
        return np.asarray(np.bincount(groups, shares, size), np.float64)


def _distribution(attribute: Attribute) -> tuple[np.ndarray, Floats]:
    domain = attribute.domain
    if domain.numeric:
        along = (np.arange(_POINTS) + 0.5) / _POINTS
        points = [low + along * (high - low + domain.whole) for low, high in domain.spans]
        values = np.append(np.floor(points) if domain.whole else points, np.nan)
    else:
        values = np.array([*(domain.generalised or domain.categories), None], dtype=object)
    cells = domain.cells(values)
    counts = np.append(attribute.counts, 0)
    return values, counts[cells] / np.bincount(cells)[cells] / attribute.rows


def _as_labels(values: np.ndarray) -> np.ndarray:
    if values.dtype == object:
        return values
    return np.array([format_value(x, "real") if np.isfinite(x) else None for x in values], object)


def _as_numbers(values: np.ndarray) -> Floats:
    if values.dtype != object:
        return values
    return np.asarray(pd.to_numeric(pd.Series(values), errors="coerce"), np.float64)
