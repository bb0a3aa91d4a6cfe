"""The `[experiments.<name>]` table of the kind `synthetic`, which an export follows too."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from dpreport.config.fields import EpsilonGrid, Names, Point, Trials, Where
from dpreport.config.studies import Sample
from dpreport.model import Model

# The most columns that the default experiment takes on, and the most that any does.
DEFAULT_COLUMNS, MOST_COLUMNS = 30, 100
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
