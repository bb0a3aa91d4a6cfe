"""What the `synthetic` experiment finds. It holds scores and folded histograms, and no row."""

from typing import Literal

import pandas as pd

from dpreport.auditing.contest import Leaks
from dpreport.config.policy import ORDERS
from dpreport.metrics.fidelity import Fidelity
from dpreport.metrics.regression import Coefficients
from dpreport.model import Guarantee, Model
from dpreport.notes import Note
from dpreport.studies.base import Band, ExperimentResult, Skipped, band_columns, band_names, stacked

# A table that breaks any one piece of the real one's logic in more of its rows is not fit to share.
MOST_ILLOGICAL = 0.02


class FidelityCurve(Model):
    """One mechanism's errors, with an entry for each ε. `illogical` is the worst breach's share."""

    mechanism: str
    epsilon: list[float]
    metrics: dict[str, Band]
    illogical: list[float] = []


class Breach(Model):
    """The `share` of made-up rows that hold, in two columns, what the real rows never do.

    `rules` would forbid most of those, as TOML for the experiment's `key`.
    """

    columns: list[str]
    share: float
    key: Literal["always", "never"]
    rules: list[str]


class HoldoutPrediction(Model):
    """Accuracy on real rows that no fit saw, of models fitted to made-up and to real rows."""

    target: str
    made: float
    real: float
    guessing: float
    tested: int


class Attacked(Model):
    """The audit's attacks on one table, whose fit saw `members` real rows and not `outsiders`."""

    members: int
    outsiders: int
    leaks: Leaks


class Example(Model):
    """One run. `bars` are its rows in each bar of each attribute's histogram, at the real total."""

    mechanism: str
    epsilon: float
    fidelity: Fidelity
    bars: dict[str, list[float]]
    measured: list[list[str]]
    breaches: list[Breach] = []

    @property
    def illogical(self) -> float:
        return max((x.share for x in self.breaches), default=0)


class Capped(Model):
    """The `rows` that the cap removes, how far that alone moves the table, and its whole `bars`."""

    rows: int
    fidelity: Fidelity
    bars: dict[str, list[float]]


class SyntheticResult(ExperimentResult):
    """What the `synthetic` experiment finds.

    `needed` is the least ε at which `targets` held, and `rows_needed` what `ceiling` would take.
    It is `raised` where the table's logic took more than the targets did.
    `example` is at that ε, or at the ceiling where that is lower. `reach` is the most ε tried,
    and even there noise drowns a table of fewer than `least_rows`.
    `independent` and `fresh` are the yardsticks. `broken` counts the real rows that the
    rules forbid, and `inferred` names the attributes whose cells were read from the data.
    """

    kind: Literal["synthetic"] = "synthetic"
    reason: Note | None = None
    attributes: list[str] = []
    skipped: list[Skipped] = []
    inferred: list[str] = []
    # Whether ε allows for an export's finding those cells. In earlier versions it could not.
    finds: bool = False
    rows: int = 0
    sample: int | None = None
    trials: int = 1
    delta: float = 0
    ceiling: float = 0
    reach: float = 0
    targets: dict[str, float] = {}
    needed: float | None = None
    raised: bool = False
    rows_needed: int | None = None
    least_rows: int = 0
    curves: list[FidelityCurve] = []
    example: Example | None = None
    independent: Fidelity | None = None
    fresh: Fidelity | None = None
    capped: Capped | None = None
    prediction: HoldoutPrediction | None = None
    coefficients: Coefficients | None = None
    attacked: Attacked | None = None
    kept: list[list[str]] = []
    rules: int = 0
    broken: int = 0

    @property
    def studied(self) -> list[str]:
        return [*self.attributes, *(x.name for x in self.skipped)]

    @property
    def guarantee(self) -> Guarantee:
        return "conditional" if self.inferred and not self.finds else "formal"

    @property
    def over_capped(self) -> bool:
        """Whether a target is out of reach, and the cap alone takes up over half of one."""
        lost = self.capped.fidelity if self.capped and self.needed is None else None
        return bool(lost) and any(getattr(lost, x) > most / 2 for x, most in self.targets.items())

    @property
    def too_small(self) -> bool:
        """Whether a target that is missed is missed for want of rows."""
        if self.over_capped:
            return False
        chance = (getattr(self.fresh, order) > most for order, most in self.targets.items())
        if self.needed is None:
            return self.rows < self.least_rows or any(chance)
        return self.rows_needed is not None

    @property
    def conflict(self) -> Note | None:
        """Why no ε within the ceiling meets the targets, if none does."""
        rows = self.rows
        if self.capped and self.over_capped:
            return Note("synthetic.capped", removed=self.capped.rows, rows=rows)
        if self.needed is None:
            return Note("synthetic.out-of-reach", rows=rows, reach=self.reach, small=self.too_small)
        if self.rows_needed:
            return Note(
                "synthetic.too-small", rows=rows, ceiling=self.ceiling, needed=self.rows_needed
            )
        if worst := self.illogical:
            return Note("synthetic.illogical", columns=worst.columns, share=worst.share)
        return None

    @property
    def illogical(self) -> Breach | None:
        """The breach of logic that stands in the way of a table that meets its targets."""
        if self.needed is None or self.rows_needed or not self.example:
            return None
        return self.example.breaches[0] if self.example.illogical > MOST_ILLOGICAL else None

    def table(self) -> pd.DataFrame:
        """The rows of tables/<name>.csv."""
        keys = ["mechanism", "epsilon", "guaranteed_epsilon", "guarantee", "delta"]
        parts = (
            {"mechanism": x.mechanism, "epsilon": x.epsilon, "guaranteed_epsilon": x.epsilon}
            | {"guarantee": self.guarantee, "delta": self.delta}
            | band_columns(x.metrics)
            for x in self.curves
        )
        return stacked(parts, [*keys, *band_names(ORDERS)])
