"""What the `values` experiment finds."""

from typing import Literal

import pandas as pd

from dpreport.attributes.attribute import Histogram
from dpreport.experiments.sweep import SweepResult
from dpreport.experiments.values.hybrid import Optimum, Search
from dpreport.model import Model

ALL_ATTRIBUTES = "(all)"
_WEIGHTS_COLUMNS = [
    *("attribute", "rule", "search", "privacy_weight", "epsilon"),
    *("guaranteed_epsilon", "mechanism", "sensitivity", "at_end"),
]


class Box(Model):
    """Quartiles, with whiskers at the 5th and 95th percentiles rather than at the extremes."""

    low: float
    first: float
    median: float
    third: float
    high: float


class Study(Model):
    """What goes with one sweep: its bins, its box plots (the true one first) and its optima."""

    histogram: Histogram
    true_sensitivity: float
    boxes: list[Box]
    optima: list[Optimum]


class Overall(Model):
    """The one ε that is best for all attributes together. None means each attribute's default."""

    mechanism: str | None
    sensitivity: float | None
    optima: list[Optimum]


class ValuesResult(SweepResult):
    """A sweep for each attribute, mechanism and sensitivity, and in `studies` one for each."""

    kind: Literal["values"] = "values"
    search: Search
    out_of_range: Literal["resample", "clamp"]
    studies: list[Study]
    overall: list[Overall]

    def weights_table(self) -> pd.DataFrame:
        """The rows of tables/<name>-weights.csv."""
        groups: list[tuple[str, str | None, float | None, list[Optimum]]] = [
            (sweep.attribute, sweep.mechanism, (sweep.sensitivity or [0])[0], study.optima)
            for sweep, study in zip(self.sweeps, self.studies, strict=True)
        ]
        groups += [(ALL_ATTRIBUTES, x.mechanism, x.sensitivity, x.optima) for x in self.overall]
        rows = [
            dict(best, attribute=name, search=self.search, mechanism=mechanism, sensitivity=size)
            for name, mechanism, size, optima in groups
            for best in optima
        ]
        return pd.DataFrame(rows, columns=_WEIGHTS_COLUMNS)
