"""What the advice says. Every ε here is a guaranteed one, but for `Recommendation.epsilon`."""

from typing import Literal

from dpreport.accounting import Total
from dpreport.experiments.sweep import Sweep
from dpreport.model import Guarantee, Model, Rule, Share

Verdict = Literal["ok", "conflict", "not-computable"]


class Remedy(Model):
    """One change that would end a conflict. `lines` is TOML, with nothing read from the data."""

    kind: Literal["bins", "level", "merge", "rows", "counts"]
    description: str
    share: Share
    epsilon: float
    cells: int
    rows: int
    lines: str


class SmallGroups(Model):
    """Who pays: under `size` rows, a group's count can be off by over `tolerance` of itself."""

    size: int
    tolerance: float
    groups: int
    of_groups: int
    rows: int


class Recommendation(Model):
    """The answer for one attribute and one way of sharing it.

    `epsilon` is the knob that gives `guaranteed_epsilon`. `reason` says why there is no answer,
    and `condition` what a conditional guarantee rests on. `curve` runs through the recommended ε
    at the true sensitivity, with the targets' metrics and a preview at every point.
    """

    attribute: str
    share: Share
    experiment: str
    mechanism: str | None = None
    rule: Rule
    epsilon: float | None = None
    guaranteed_epsilon: float | None = None
    delta: float = 0
    guarantee: Guarantee
    verdict: Verdict
    ceiling: float
    targets: dict[str, float]
    reason: str | None = None
    condition: str | None = None
    wrong_rows: float | None = None
    cautions: list[str] = []
    small_groups: SmallGroups | None = None
    remedies: list[Remedy] = []
    curve: Sweep | None = None


class Allocation(Model):
    """One attribute's part of a split. Errors are those not exceeded at the policy's confidence.

    `strain` is the error as a multiple of its target, so 1 or less meets it.
    """

    attribute: str
    share: Share
    split: Literal["equal", "best"]
    mechanism: str
    epsilon: float
    misplaced: float
    strain: float
    held_by: Literal["fixed", "ceiling"] | None = None


class Budget(Model):
    """The total for one person. `spent` is the ledger as it stood when this was built.

    `available` is what the splits share out: the limit less `spent`, or with no limit the
    recommended total. `problem` says why there is no split, where there is none.
    """

    recommended: Total
    spent: Total
    limit: float | None
    available: float
    allocations: list[Allocation] = []
    problem: str | None = None
