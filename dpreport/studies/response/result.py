"""What the `response` experiment found: every step of the explorer's slider."""

from collections.abc import Iterable, Mapping
from typing import Literal

import pandas as pd

from dpreport.model import Model
from dpreport.notes import Note
from dpreport.studies.base import Band, SweepResult, band_columns, stacked


class Original(Model):
    """A column before protection. Only numbers and dates have `statistics`.

    With `trimmed`, the least and the greatest leave out values that too few people reach.
    `commonest` is how many cells `commonest_kept` is out of.
    """

    attribute: str
    commonest: int
    statistics: dict[str, float] = {}
    trimmed: bool = False


class Protected(Model):
    """A column after one mechanism, beyond what its sweep holds.

    `bars` is the histogram of the rows as they stand, at each step, where a correction would
    change it. Each of `statistics` has an entry for each step.
    """

    attribute: str
    mechanism: str
    bars: list[Band] = []
    statistics: dict[str, Band] = {}


class ResponseOverall(Model):
    """The whole table under one mechanism. Each metric is the mean over its columns."""

    mechanism: str
    summary: Note
    gives_rows: bool
    corrected: bool
    guaranteed_epsilon: list[float] | None
    metrics: dict[str, Band]


class MechanismComparison(Model):
    """The p-values of Dobrota's t-tests at each step. A `first` of None is the original table."""

    first: str | None
    second: str
    means: Band
    variances: Band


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


class ResponseResult(SweepResult):
    """What the `response` experiment finds. A sweep's previews are the corrected histograms."""

    kind: Literal["response"] = "response"
    originals: list[Original] = []
    protected: list[Protected] = []
    overall: list[ResponseOverall] = []
    comparisons: list[MechanismComparison] = []
    sample: Sample | None = None

    def overall_table(self) -> pd.DataFrame:
        """The whole table's scores, by mechanism and step."""
        return self._by_step(
            {"mechanism": x.mechanism, "guaranteed_epsilon": x.guaranteed_epsilon}
            | band_columns(x.metrics)
            for x in self.overall
        )

    def statistics_table(self) -> pd.DataFrame:
        """Each column of numbers after the noise, by mechanism and step."""
        return self._by_step(
            {"attribute": x.attribute, "mechanism": x.mechanism} | band_columns(x.statistics)
            for x in self.protected
            if x.statistics
        )

    def _by_step(self, parts: Iterable[Mapping[str, object]]) -> pd.DataFrame:
        return stacked(({"epsilon": self.sweeps[0].epsilon, **x} for x in parts), ["epsilon"])
