"""The results that the one-attribute experiments share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from dpreport.experiments.result import ExperimentResult, Skipped
from dpreport.model import Floats, Guarantee, Model, significant

KEY_COLUMNS = [
    "attribute",
    "mechanism",
    "epsilon",
    "sensitivity",
    "guaranteed_epsilon",
    "guarantee",
]


def summarise(runs: Floats) -> Floats:
    """The mean, 5th and 95th percentile over the first axis."""
    return np.concatenate([runs.mean(axis=0)[None], np.quantile(runs, [0.05, 0.95], axis=0)])


class Band(Model):
    """A mean over runs with its 5th and 95th percentiles, for each point or each bar."""

    mean: list[float]
    low: list[float]
    high: list[float]

    @classmethod
    def of(cls, summary: Floats, digits: int = 6) -> "Band":
        """From three rows, as `summarise` gives them."""
        mean, low, high = significant(summary, digits).tolist()
        return cls(mean=mean, low=low, high=high)

    @classmethod
    def over(cls, points: Sequence[Floats]) -> "Band":
        """From the runs at each point."""
        return cls.of(np.stack([summarise(runs) for runs in points], axis=1))


def band_columns(bands: Mapping[str, Band]) -> dict[str, list[float]]:
    """Three columns of a CSV file for each band."""
    return {
        name + suffix: column
        for name, band in bands.items()
        for suffix, column in (("", band.mean), ("_low", band.low), ("_high", band.high))
    }


class Preview(Model):
    """The rows per bar that the recipient ends up with: over all runs, and in one of them."""

    band: Band
    example: list[float]

    @classmethod
    def of(cls, bars: Floats) -> "Preview":
        bars = bars.round(1)
        return cls(band=Band.of(summarise(bars), 5), example=significant(bars[0]).tolist())


class Sweep(Model):
    """One attribute under one mechanism, over a grid. Every list has an entry per point.

    `epsilon` is the knob. `guaranteed_epsilon` is None where the guarantee is "none", and
    `sensitivity` where the mechanism has no such setting. `previews` may be empty.
    """

    attribute: str
    mechanism: str
    guarantee: Guarantee
    epsilon: list[float]
    sensitivity: list[float] | None
    guaranteed_epsilon: list[float] | None
    metrics: dict[str, Band]
    previews: list[Preview] = []

    def table(self) -> pd.DataFrame:
        columns: dict[str, Any] = {key: getattr(self, key) for key in KEY_COLUMNS}
        return pd.DataFrame(columns | band_columns(self.metrics))


class SweepResult(ExperimentResult):
    """An experiment that takes one attribute at a time."""

    trials: int
    sweeps: list[Sweep]
    skipped: list[Skipped] = []

    @property
    def studied(self) -> list[str]:
        return [*(x.attribute for x in self.sweeps), *(x.name for x in self.skipped)]

    def table(self) -> pd.DataFrame:
        """The rows of tables/<name>.csv."""
        if not self.sweeps:
            return pd.DataFrame(columns=KEY_COLUMNS)
        return pd.concat([sweep.table() for sweep in self.sweeps], ignore_index=True)
