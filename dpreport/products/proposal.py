"""What a product learns of a table in a build, and what it then proposes.

Every ε here is a guaranteed one, but for `Recommendation.epsilon`.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, Self

from dpreport.config import Config
from dpreport.model import Guarantee, Model, Progress, Rule, Share, silent
from dpreport.notes import Note
from dpreport.privacy.loss import PrivacyLoss
from dpreport.schema.table import Marginals, Rows
from dpreport.studies.base import ExperimentResult, Skipped, Sweep

if TYPE_CHECKING:
    from dpreport.products.remedies import Remedies

Verdict = Literal["ok", "conflict", "not-computable"]
RemedyKind = Literal[
    "bins", "level", "merge", "rows", "counts",
    "margin", "groups", "min_group", "bounds",
    "drop", "instead", "target", "columns", "limit", "compromise",
]  # fmt: skip

# An ε that is offered for pasting is one of these. A finer one would carry a trace of the true rows
# into the config, the manifest and the public ledger.
ROUND_FIGURES = (0.1, 0.2, 0.5, 1, 2, 3, 5, 10)


def round_figure(epsilon: float) -> float:
    """The least round figure that is no lower. Past 10, they go on in the same steps.

    >>> [round_figure(x) for x in (0.004, 0.804, 0.824, 3, 11, 420)]
    [0.1, 1, 1, 3, 20, 500]
    """
    scale: int = 10 ** max(math.ceil(math.log10(epsilon)) - 1, 0)
    return min(x * scale for x in ROUND_FIGURES if x * scale >= epsilon)


class Step(Model):
    """What to do with `lines` in the config's text, and the lines there that are `replaced`."""

    action: Note
    lines: str
    replaced: str = ""


class Bias(Model):
    """How far figures move: that of all groups `overall`, as a part of itself, and the `worst`
    covered group's, as a multiple of its target."""

    overall: float
    worst: float


class Remedy(Model):
    """One change that was tried: to an attribute, to statistics or to the plan.

    `lines` is the change as TOML of its own, and `steps` say how to make it in this config.
    `epsilon` is what the thing changed would then need, or `total` that of the plan. `fits` is
    whether the whole plan is then within the policy, where that could be tried.
    """

    kind: RemedyKind
    description: Note
    lines: str
    steps: list[Step] = []
    epsilon: float | None = None
    total: float | None = None
    fits: bool | None = None
    share: Share | None = None
    cells: int | None = None
    rows: int | None = None
    bias: Bias | None = None


class SmallGroups(Model):
    """The groups under `size` rows, whose counts can be off by over `tolerance` of themselves."""

    size: int
    tolerance: float
    groups: int
    of_groups: int
    rows: int


class Recommendation(Model):
    """The answer for one attribute and one product.

    `epsilon` is the nominal ε that gives `guaranteed_epsilon`. `reason` says why there is no
    answer, or why a hybrid's is a conflict, and `condition` what a conditional guarantee rests on.
    A `coarse` histogram says next to nothing, however accurate. `curve` runs through the
    recommended ε at the true sensitivity, with the targets' metrics and a preview at every point.
    """

    attribute: str
    share: Share
    experiment: str
    mechanism: str | None = None
    rule: Rule
    epsilon: float | None = None
    guaranteed_epsilon: float | None = None
    # From a snapshot: where the true counts would likely put the guaranteed ε.
    likely: tuple[float, float] | None = None
    delta: float = 0
    # Whether an export selects its labels, which takes a δ for all attributes together.
    finds_labels: bool = False
    guarantee: Guarantee
    verdict: Verdict
    ceiling: float
    targets: dict[str, float]
    reason: Note | None = None
    condition: Note | None = None
    # What declaring its labels or bounds would save.
    saving: Note | None = None
    wrong_rows: float | None = None
    cautions: list[Note] = []
    coarse: bool = False
    small_groups: SmallGroups | None = None
    remedies: list[Remedy] = []
    curve: Sweep | None = None

    def at(self, epsilon: float | None, /, **changes: object) -> Self:
        """The recommendation at this ε, which is in conflict if it is none or over the ceiling."""
        verdict = "ok" if epsilon and epsilon <= self.ceiling else "conflict"
        changes = {"likely": None, **changes}
        return self.replace(guaranteed_epsilon=epsilon, verdict=verdict, **changes)

    @property
    def close(self) -> bool:
        """Whether the snapshot's noise could have put it on either side of its ceiling."""
        return self.likely is not None and self.likely[0] <= self.ceiling < self.likely[1]

    @property
    def grade(self) -> Verdict | Literal["too-coarse", "too-close"]:
        """The verdict to show: within its ceiling, a `coarse` histogram is still of little use."""
        if self.close:
            return "too-close"
        return "too-coarse" if self.coarse and self.verdict == "ok" else self.verdict


class Allocation(Model):
    """One attribute's part of a split. Errors are those not exceeded at the policy's confidence.

    `strain` is the error ratio: the error as a multiple of its target, so 1 or less meets it.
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
    """The splits of the limit among attributes.

    `available` is what the plan's splits share out: the limit less what is spent and the rest of
    the plan. `alone` has the products that are split by themselves, in place of the plan, each with
    what is then left of the limit. `problem` says why a split is lacking, where one is.
    """

    limit: float | None
    available: float
    alone: dict[Share, float] = {}
    allocations: list[Allocation] = []
    problem: Note | None = None


@dataclass(frozen=True)
class Study:
    """What a build knows of the table. `rows` is None where only a noisy snapshot may be seen."""

    config: Config
    marginals: Marginals
    rows: Rows | None
    experiments: Sequence[ExperimentResult] = ()
    recommendations: Sequence[Recommendation] = ()
    progress: Progress = silent
    # A product that proposes leaves its remedies here, to be tried once the plan is known.
    remedies: dict[Share, "Remedies"] = field(default_factory=dict)


class Conflict(Model):
    """A target that needs more ε than `limit` or that no ε meets, or a `refused` export.

    It is `close` where a snapshot's noise could have put it on either side.
    """

    subject: str
    epsilon: float | None
    limit: float
    reason: Note | None = None
    close: bool = False
    refused: bool = False

    @property
    def dear(self) -> bool:
        """Whether more ε would end it."""
        return self.epsilon is not None and self.epsilon > self.limit


class Proposal(Model):
    """A product's offer for this table at its accuracy targets. It may add fields, with defaults.

    `cost` is None where nothing could be worked out. From a snapshot, the true counts' cost would
    likely lie within `likely`. `accuracy` is one sentence for a manager, and `flags` are those of
    the `export` command that carries it out. It is `done` where the release was built after that
    export, which the ledger then counts in its place. `blocked` says why that command would not
    do what is proposed. `alternatives` are what the targets would cost with other kinds of noise.
    """

    share: Share
    planned: bool = False
    done: bool = False
    cost: PrivacyLoss | None
    likely: tuple[PrivacyLoss, PrivacyLoss] | None = None
    alternatives: list[PrivacyLoss] = []
    guarantee: Guarantee = "formal"
    accuracy: Note
    conflicts: list[Conflict] = []
    unanswered: list[Skipped] = []
    flags: list[str] = []
    blocked: Note | None = None
    remedies: list[Remedy] = []

    @staticmethod
    def outline(share: Share, cost: PrivacyLoss | None, *, conflict: bool = False) -> "Proposal":
        """As much of a proposal as a verdict goes by, for trying a change. It is never shown."""
        conflicts = [Conflict(subject=share, epsilon=None, limit=0)] if conflict else []
        accuracy = Note("ways.no-answer")
        return Proposal(share=share, cost=cost, accuracy=accuracy, conflicts=conflicts)

    @property
    def round_flags(self) -> list[str]:
        """The flags, with each ε raised to a round figure."""
        figure = re.compile(r"(?:^|(?<==))[\d.e+-]+(?=(:[^=]*)?$)")
        return [figure.sub(lambda x: f"{round_figure(float(x[0])):g}", x) for x in self.flags]

    @property
    def pending(self) -> bool:
        return self.planned and not self.done

    @property
    def refusal(self) -> Note | None:
        """Why the checks before a spend would refuse its export, if they would."""
        return next((x.reason for x in self.conflicts if x.refused), None)

    @property
    def breaches(self) -> list[Conflict]:
        """The conflicts that a snapshot's noise does not put in doubt."""
        return [x for x in self.conflicts if not x.close]

    @property
    def verdict(self) -> Verdict:
        return "conflict" if self.breaches else "not-computable" if self.cost is None else "ok"
