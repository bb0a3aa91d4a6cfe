"""The `[experiments.<name>]` tables of the two whole-table kinds."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from dpreport import limits
from dpreport.config.experiments import check_points
from dpreport.config.fields import GRID, EpsilonGrid, File, Fraction, Names, Trials
from dpreport.model import Model

# The most columns that one study groups together, and the most that it picks unasked.
MOST_COLUMNS = 50
DEFAULT_COLUMNS = 20
# Each run of a study makes a whole protected table.
MOST_RUNS = 10_000

Columns = Annotated[Names, Field(max_length=MOST_COLUMNS)]
Sample = Annotated[int, Field(ge=100, le=limits.DISTINCT_VALUES, strict=True)]
Levels = Annotated[dict[str, Annotated[int, Field(ge=0, strict=True)]], Field(min_length=1)]
ClusterGrid = Annotated[list[Annotated[int, Field(ge=1, le=limits.CLUSTERS)]], *GRID]


def _check_runs(points: int, trials: int) -> None:
    check_points(points, limits.SIMULATED_POINTS)
    if points * trials > MOST_RUNS:
        raise ValueError(
            f"{points:,} grid points × {trials:,} trials is over the limit of {MOST_RUNS:,} runs; "
            "lower `trials`"
        )


class ClusteringSettings(Model):
    kind: Literal["clustering"] = "clustering"
    mechanisms: Names = ["private-lloyd", "standard"]
    attributes: Columns | None = None
    epsilon: EpsilonGrid = [0.2, 0.5, 1, 2]
    clusters: ClusterGrid = [10, 25, 50, 100]
    trials: Trials = 10
    sample: Sample = 50_000

    @model_validator(mode="after")
    def _within_limit(self) -> Self:
        _check_runs(len(self.epsilon) * len(self.clusters), self.trials)
        return self


class DisclosureSettings(Model):
    kind: Literal["disclosure"] = "disclosure"
    attributes: Names | None = None
    quasi_identifiers: Columns | None = None
    sensitive: Annotated[list[str], Field(max_length=10)] | None = None
    levels: Annotated[list[Levels], Field(max_length=100)] = []
    mechanisms: Names | None = None
    epsilon: EpsilonGrid | None = None
    trials: Trials = 10
    protected: Annotated[list[File], Field(max_length=100)] = []
    suppressed: str = "*"
    min_support: Annotated[Fraction, Field(ge=0.001)] = 0.01
    min_confidence: Fraction = 0.5
    max_conditions: Annotated[int, Field(ge=1, le=4, strict=True)] = 2
    sample: Sample = 100_000

    @property
    def noise(self) -> tuple[list[str], list[float]]:
        """The mechanisms and each ε to try. With one key set, the other has a default."""
        if self.mechanisms is None and self.epsilon is None:
            return [], []
        return self.mechanisms or ["k-ary"], self.epsilon or [0.5, 1, 2, 4]

    @model_validator(mode="after")
    def _within_limit(self) -> Self:
        _check_runs(len(self.noise[1]), self.trials)
        return self
