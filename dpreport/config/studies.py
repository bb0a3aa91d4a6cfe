"""The `[experiments.<name>]` tables, one for each kind."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from dpreport import limits
from dpreport.config.fields import (
    GRID,
    PERIODS,
    Bins,
    Delta,
    EpsilonGrid,
    File,
    Fraction,
    Names,
    Point,
    SensitivityGrid,
    Trials,
    Where,
)
from dpreport.model import Model

WEIGHTS = [0, 0.01, 0.02, 0.03, 0.05, 0.08, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]


def check_points(points: int, limit: int) -> None:
    if points > limit:
        raise ValueError(f"the grid has {points:,} points, and the limit is {limit:,}; thin it out")


def only(grid: list[float] | None) -> float | None:
    """A grid's value, where it has just one."""
    return grid[0] if grid and len(grid) == 1 else None


class CountsSettings(Model):
    kind: Literal["counts"] = "counts"
    mechanisms: Names = ["geometric"]
    attributes: Names | None = None
    epsilon: EpsilonGrid = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10]
    sensitivity: SensitivityGrid | None = None
    delta: Delta = 1e-6
    trials: Trials = 200

    @model_validator(mode="after")
    def _within_limit(self) -> Self:
        check_points(len(self.epsilon) * len(self.sensitivity or [1]), limits.GRID_POINTS)
        return self


class ValuesSettings(Model):
    kind: Literal["values"] = "values"
    mechanisms: Names | None = None
    attributes: Names | None = None
    epsilon: EpsilonGrid = [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100]
    sensitivity: SensitivityGrid | None = None
    out_of_range: Literal["resample", "clamp"] = "resample"
    bins: Bins | None = None
    nmi_bins: Annotated[int, Field(ge=2, le=100)] = 10
    search: Literal["grid", "quadratic"] = "grid"
    weights: Annotated[list[Fraction], Field(min_length=1, max_length=101)] = WEIGHTS
    trials: Trials = 200

    @model_validator(mode="after")
    def _within_limit(self) -> Self:
        check_points(len(self.epsilon) * len(self.sensitivity or [1]), limits.SIMULATED_POINTS)
        if self.search == "quadratic" and len(self.epsilon) < 3:
            raise ValueError("a quadratic search needs at least three values of `epsilon`")
        if self.bins in PERIODS:
            raise ValueError(f'bins = "{self.bins}" goes on a date attribute')
        return self


class SecondStage(Model):
    """RAPPOR's instantaneous response: a 0 is reported as 1 with chance p, a 1 with chance q."""

    p: Fraction
    q: Fraction

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.p >= self.q:
            raise ValueError("`q` must be above `p`")
        return self


class ResponseSettings(Model):
    kind: Literal["response"] = "response"
    mechanisms: Names = ["k-ary"]
    attributes: Names | None = None
    epsilon: EpsilonGrid = [0.1, 0.2, 0.3, 0.5, 0.7, 1, 1.5, 2, 3, 5, 8]
    second_stage: SecondStage | None = None
    trials: Trials = 200

    @model_validator(mode="after")
    def _within_limit(self) -> Self:
        check_points(len(self.epsilon), limits.SIMULATED_POINTS)
        return self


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


# The most columns that the default experiment takes on, and the most that any does.
SYNTHETIC_COLUMNS, MOST_SYNTHETIC_COLUMNS = 30, 100
# Each run fits a model.
MOST_FITS = 1_000
MOST_RULES = 100


class SyntheticSettings(Model):
    kind: Literal["synthetic"] = "synthetic"
    mechanisms: Names = ["adaptive"]
    attributes: Names | None = None
    epsilon: EpsilonGrid = [0.1, 0.3, 1, 3]
    keep: Annotated[
        list[Annotated[Names, Field(min_length=2, max_length=10)]], Field(max_length=MOST_RULES)
    ] = []
    never: Annotated[list[Annotated[Where, Field(min_length=1)]], Field(max_length=MOST_RULES)] = []
    always: Annotated[list[str], Field(max_length=MOST_RULES)] = []
    spikes: dict[str, Annotated[list[Point], Field(max_length=100)]] = {}
    predict: str | None = None
    audit: bool = True
    trials: Trials = 1
    sample: Sample = 100_000

    @model_validator(mode="after")
    def _within_limit(self) -> Self:
        if (fits := len(self.mechanisms) * len(self.epsilon) * self.trials) > MOST_FITS:
            raise ValueError(
                f"that is {fits:,} fits, and the limit is {MOST_FITS:,}; lower `trials`, or thin "
                "out `epsilon`"
            )
        return self
