"""What a build finds of the statistics, as a release stores it."""

from typing import Literal

from dpreport.config import column_key
from dpreport.config.statistics import StatisticSettings
from dpreport.model import Model
from dpreport.notes import Note
from dpreport.products.proposal import Bias, Proposal, Remedy, Verdict
from dpreport.wording import number, percent


class StatisticPreview(Model):
    """One simulated release of the groups that are shown, at a total of `epsilon`.

    `margin` is that of the worst covered group, in the target's terms. `reliable` is the share
    of all groups that are, and `covered_reliable` of those that the target covers. `widening` is
    the part by which the release widens a typical group's sampling margin.
    """

    epsilon: float
    margin: float | None
    reliable: float
    covered_reliable: float | None
    widening: float | None = None
    estimate: list[float | None]
    low: list[float | None]
    high: list[float | None]
    meets: list[bool]


class Tradeoff(Model):
    """The root mean square `bias` and `noise` of the covered figures, at each of some `bounds`.

    They bound a `column`'s values, or with none each person's contribution: a total of `counted`
    things, in the norm of this `power`. A pilot has `chosen` the one in use, unless it is `fixed`.
    """

    column: str | None = None
    counted: str = ""
    power: int = 1
    chosen: float
    fixed: bool
    bounds: list[float]
    bias: list[float]
    noise: list[float]


class StatisticResult(Model):
    """The advice on one statistic.

    `epsilon` is what it would need on its own. `target` and `margin` may be `relative`, to the
    figure or with `of_sampling` to its sampling margin. `bias` is that of `clamping` and of
    `capping` each person's contribution together, against the whole table.
    `labels` and `true` are of the groups that are shown; a group of too few people has no figures.
    `room` is the ε that the policy leaves for it, where it needs more, and `options` are remedies.
    """

    name: str
    settings: StatisticSettings
    by: list[str]
    columns: list[str]
    inferred: list[str]
    bounds: dict[str, tuple[float, float]]
    cells: int
    covered: int
    min_group: int | None
    target: float
    relative: bool
    of_sampling: bool = False
    margin: float | None
    epsilon: float | None
    budget_share: float
    source: Literal["alone", "reconciled", "derived"]
    verdict: Verdict
    reason: Note | None = None
    room: float | None = None
    labels: list[list[str]]
    true: list[float | None]
    covers: list[bool]
    previews: list[StatisticPreview]
    clamping: Bias | None = None
    capping: Bias | None = None
    bias: Bias | None = None
    tradeoff: Tradeoff | None = None
    options: list[Remedy] = []

    def worded(self, margin: float | None) -> str:
        """A margin, in the target's terms."""
        if margin is not None and self.of_sampling:
            return f"sampling + {percent(margin, 2)}"
        if margin is None or self.relative:
            return percent(margin, 3)
        if self.settings.statistic == "share":
            return f"±{number(100 * margin, 3)} points"
        return f"±{number(margin, 3)}"

    @property
    def biased(self) -> bool:
        """Whether clamping and contribution bounding move a figure by over its target."""
        causes = [self.bias] if self.bias else [self.clamping, self.capping]
        return any(x.worst > 1 for x in causes if x)

    def uses(self, column: str) -> bool:
        return column_key(column) in map(column_key, self.columns)


class FoundGroups(Model):
    """The number of `labels` that an export usually finds at each ε, and their share of `rows`."""

    column: str
    epsilons: list[float]
    labels: list[int]
    rows: list[float]


class Fixed(Model):
    """In stored releases only: lines that once fixed the split, and the ε that would then do."""

    epsilon: float
    lines: str


class StatisticsProposal(Proposal):
    """The advice on all the statistics together.

    `chosen` is the preview at the advised ε. `apart` is the ε that the targets would need with
    each table measured by itself on an equal share, and `limit` the most that the policy allows.
    """

    mechanism: str | None = None
    first_look: float = 0
    # The part of the budget that goes on choosing bounds and measuring what they remove.
    bounding: float = 0
    # The part that goes on finding groups, what it finds, and the ε with those declared instead.
    selecting: float = 0
    found: list[FoundGroups] = []
    declared: float | None = None
    limit: float | None = None
    apart: float | None = None
    fixed: Fixed | None = None
    chosen: int = 0
    statistics: list[StatisticResult] = []
