"""What the `disclosure` experiment finds."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
import pandas as pd

from dpreport.model import Guarantee, Model
from dpreport.notes import Note
from dpreport.studies.base import (
    KEY_COLUMNS,
    ExperimentResult,
    Figure,
    band_columns,
    band_names,
    summarise,
)

METRICS = (
    *("rows", "suppressed", "classes", "k", "unique", "l", "entropy_l", "t"),
    *("knowledge_gain", "accuracy_gain", "baseline"),
    *("hiding_failure", "lost_rules", "false_rules"),
    "people",
)
Origin = Literal["original", "cut", "levels", "binned", "mechanism", "file"]
# What reading a cell can drop.
Detail = Literal["time", "fraction", "unreadable", "spelling"]


def figures(runs: Sequence[Mapping[str, float]]) -> dict[str, Figure]:
    """Each metric over the runs in which it is defined."""
    found = {}
    for metric in METRICS:
        if values := [run[metric] for run in runs if metric in run]:
            mean, low, high = summarise(np.array(values, dtype=np.float64)).round(8) + 0.0
            found[metric] = Figure(mean=mean, low=low, high=high)
    return found


class Version(Model):
    """The table as it is, or protected in one way. A metric that is undefined is absent.

    `epsilon` is nominal, for one attribute of one row, and `guaranteed_epsilon` the total for one
    person's values. `attacked` means that guesses were learnt here and scored on the true rows.
    With the metric `people` its classes count people, and without it rows.
    """

    table: str
    origin: Origin
    mechanism: str | None = None
    epsilon: float | None = None
    guaranteed_epsilon: float | None = None
    guarantee: Guarantee = "none"
    sampled_from: int | None = None
    attacked: bool = False
    metrics: dict[str, Figure]
    sensitive: dict[str, dict[str, Figure]]


class SizeBand(Model):
    """The classes of size `least` to `most`. The last band has no top, so it shows no extreme.

    Where classes count people, `people` is those whose smallest class is here.
    """

    least: int
    most: int | None
    classes: int
    rows: int
    people: int | None = None


class Harm(Model):
    """One quasi-identifier: those left alone by it only, and by all the others."""

    attribute: str
    distinct: int
    unique_alone: int
    unique_without: int


class SweepStep(Model):
    """What an attacker gets by learning this attribute on top of those of the earlier steps."""

    attribute: str
    classes: int
    unique: int


class ShownRule(Model):
    """A sensitive rule that many people hold. Each pair is an attribute and a label."""

    conditions: list[tuple[str, str]]
    conclusion: tuple[str, str]
    rows: int
    confidence: float


class DisclosureResult(ExperimentResult):
    """What the `disclosure` experiment finds.

    `versions` starts with the original, and is empty where there is a `reason`.
    `left_out` counts the attributes that have a suitable role but were too many to take unasked.
    `inferred` names those whose cells were read from the data. `details` is what each
    quasi-identifier holds beyond its parsed values; None is from before that was looked for.
    """

    kind: Literal["disclosure"] = "disclosure"
    reason: Note | None = None
    quasi_identifiers: list[str] = []
    sensitive: list[str] = []
    left_out: int = 0
    inferred: list[str] = []
    trials: int = 0
    min_support: float = 0
    min_confidence: float = 0
    versions: list[Version] = []
    sizes: list[SizeBand] = []
    harms: list[Harm] = []
    steps: list[SweepStep] = []
    rules: list[ShownRule] = []
    details: dict[str, list[Detail]] | None = None

    @property
    def studied(self) -> list[str]:
        return [*self.quasi_identifiers, *self.sensitive]

    def table(self) -> pd.DataFrame:
        """The rows of tables/<name>.csv: one for each version and sensitive attribute."""
        rows = []
        for version in self.versions:
            for name in self.sensitive or [""]:
                keys = version.model_dump(include={"table", *KEY_COLUMNS})
                bands = band_columns(version.metrics | version.sensitive.get(name, {}))
                rows.append(keys | bands | {"sensitive": name or None})
        columns = ["table", "sensitive", *KEY_COLUMNS[1:], *band_names(METRICS)]
        return pd.DataFrame(rows, columns=columns)
