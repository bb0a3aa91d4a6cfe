"""The `[experiments.<name>]` tables of the three one-attribute kinds."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from dpreport import limits
from dpreport.config.fields import (
    PERIODS,
    Bins,
    Delta,
    EpsilonGrid,
    Fraction,
    Names,
    SensitivityGrid,
    Trials,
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
