"""A stand-in for the table on a public site: the snapshot's histograms, taken as independent."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd

from dpreport.config import column_key
from dpreport.model import Floats, Ints
from dpreport.privacy.contribution_bounding import LEVELS
from dpreport.schema.attribute import Attribute
from dpreport.schema.conditions import Condition
from dpreport.schema.labels import format_value
from dpreport.schema.queries import (
    Axis,
    ClampedValue,
    PersonQuery,
    PersonTotals,
    Query,
    VoteQuery,
    groups_of,
    probes,
)
from dpreport.schema.table import Marginals

# A bin's rows are spread evenly over this many points.
_POINTS = 200


@dataclass(frozen=True)
class ModelledTable:
    """Each person is taken to have as many `rows` as the snapshot allows them, all in one group."""

    marginals: Marginals
    rows: int = 1

    def attribute(self, name: str) -> Attribute | None:
        same = (x for x in self.marginals.attributes if column_key(x.name) == column_key(name))
        return next((x for x in same if x.rows and not x.unusable), None)

    def totals(self, queries: list[Query]) -> list[Ints]:
        whole = np.frompyfunc(round, 1, 1)
        return [np.asarray(whole(self._expected(x)), x.dtype) for x in queries]

    def person_totals(self, queries: list[PersonQuery]) -> list[PersonTotals]:
        return list(map(self._by_person, queries))

    def votes(self, query: VoteQuery) -> dict[str, int]:
        """A snapshot's labels are public, so a forecast from one has none to find."""
        return {}

    def contributions(self) -> tuple[Ints, Ints]:
        return np.array([self.rows]), np.array([self.marginals.profile.rows // self.rows])

    def _by_person(self, asked: PersonQuery) -> PersonTotals:
        """The snapshot shows nothing of how people differ, so all are at one level."""
        by = asked.by
        totals, rows = self.totals([asked.query, Query(where=by.where)])
        each = np.abs(self._expected(by)).sum() / max(int(rows), 1) * self.rows
        level = np.array([math.ceil(LEVELS * math.log2(1 if by.per_person else max(each, 1)))])
        people = np.array([int(rows) // (1 if by.per_person else self.rows)])
        cells, sizes = np.arange(totals.size), np.array([int(each * people[0])], object)
        levels = np.repeat(level, totals.size)
        return PersonTotals(asked.query, cells, levels, totals.ravel(), level, level, people, sizes)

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
