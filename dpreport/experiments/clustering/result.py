"""What the `clustering` experiment finds. It holds scores only: no centre and no cluster's size."""

from typing import Any, Literal

import pandas as pd

from dpreport.experiments.result import ExperimentResult, Skipped
from dpreport.experiments.sweep import KEY_COLUMNS, Band
from dpreport.model import Guarantee, Model
from dpreport.notes import Note

METRICS = ("sse", "linkage", "centres")


class Series(Model):
    """One mechanism at one ε. Each list has an entry per number of clusters, or just one.

    `centres` is how many were published, and `linkage_error` the standard error
    that sampling leaves in the mean linkage.
    """

    mechanism: str
    epsilon: float
    guaranteed_epsilon: float | None
    guarantee: Guarantee
    clusters: list[int | None]
    metrics: dict[str, Band]
    linkage_error: list[float]


class Method(Model):
    name: str
    summary: Note
    flaw: Note | None
    model: Literal["central", "local"]


class Choice(Model):
    """One point of the grid: a series and a position in it."""

    series: int
    point: int


class ClusteringResult(ExperimentResult):
    """`best` has the least loss among the settings with a guarantee that the policy allows.

    `baseline` is the loss of one typical record for everybody, and `ceiling` the most ε that any
    of the attributes may have. `inferred` names those whose cells were read from the data, and
    `filled` the numbers whose blanks were put in the middle of their bounds. With `by_person`,
    a record is linked when it leads to any row of the right person.
    """

    kind: Literal["clustering"] = "clustering"
    reason: Note | None = None
    attributes: list[str] = []
    skipped: list[Skipped] = []
    inferred: list[str] = []
    filled: list[str] = []
    hierarchies: list[str] = []
    rows: int = 0
    sample: int | None = None
    trials: int = 0
    baseline: float = 0
    ceiling: float = 0
    methods: list[Method] = []
    series: list[Series] = []
    best: Choice | None = None
    by_person: bool = False

    @property
    def studied(self) -> list[str]:
        return [*self.attributes, *(x.name for x in self.skipped)]

    def table(self) -> pd.DataFrame:
        """The rows of tables/<name>.csv."""
        rows: list[dict[str, Any]] = []
        for series in self.series:
            for i, clusters in enumerate(series.clusters):
                row = series.model_dump(include=set(KEY_COLUMNS))
                for name, x in series.metrics.items():
                    row |= {name: x.mean[i], f"{name}_low": x.low[i], f"{name}_high": x.high[i]}
                rows.append(row | {"clusters": clusters, "linkage_error": series.linkage_error[i]})
        bands = [metric + end for metric in METRICS for end in ("", "_low", "_high")]
        table = pd.DataFrame(rows, columns=["clusters", *KEY_COLUMNS[1:], *bands, "linkage_error"])
        return table.astype({"clusters": "Int64"})
