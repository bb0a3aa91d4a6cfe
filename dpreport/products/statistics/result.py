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
    of all groups that are, and `covered_reliable` of those that the target covers.
    """

    epsilon: float
    margin: float | None
    reliable: float
    covered_reliable: float | None
    estimate: list[float | None]
    low: list[float | None]
    high: list[float | None]
    meets: list[bool]


class StatisticResult(Model):
    """The advice on one statistic.

    `epsilon` is what it would need on its own. `target` and `margin` may be `relative`.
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
    options: list[Remedy] = []

    def worded(self, margin: float | None) -> str:
        """A margin, in the target's terms."""
        if margin is None or self.relative:
            return percent(margin, 3)
        if self.settings.statistic == "share":
            return f"±{number(100 * margin, 3)} points"
        return f"±{number(margin, 3)}"

    @property
    def biased(self) -> bool:
        """Whether its bounds, or the cap on a person's rows, move a figure by over its target."""
        return any(x.worst > 1 for x in (self.clamping, self.capping) if x)

    def uses(self, column: str) -> bool:
        return column_key(column) in map(column_key, self.columns)


class Fixed(Model):
    """The lower ε that would do with the split written in the config, and the lines for that."""

    epsilon: float
    lines: str


class StatisticsProposal(Proposal):
    """The advice on all the statistics together.

    `chosen` is the preview at the advised ε. `apart` is the ε that the targets would need with
    each table measured by itself on an equal share, and `limit` the most that the policy allows.
    """

    mechanism: str | None = None
    first_look: float = 0
    limit: float | None = None
    apart: float | None = None
    fixed: Fixed | None = None
    chosen: int = 0
    statistics: list[StatisticResult] = []
