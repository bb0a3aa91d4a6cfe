"""What a way learns of a table in a build, and what it then proposes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from dpreport.accounting import Cost
from dpreport.advice.model import Recommendation, Remedy, Verdict
from dpreport.advice.room import Room
from dpreport.attributes.table import Marginals, Rows
from dpreport.config import Config
from dpreport.experiments.result import ExperimentResult, Skipped
from dpreport.model import Guarantee, Model, Progress, Share, silent
from dpreport.notes import Note


@dataclass(frozen=True)
class Study:
    """`rows` is None where only a noisy snapshot may be seen."""

    config: Config
    marginals: Marginals
    rows: Rows | None
    experiments: Sequence[ExperimentResult] = ()
    recommendations: Sequence[Recommendation] = ()
    progress: Progress = silent
    # Where a way leaves the function that adds remedies to its proposal, once the plan is known.
    remedies: dict[Share, Callable[[Any, Room], "Proposal"]] = field(default_factory=dict)


class Conflict(Model):
    """A target that needs more ε than `limit`, or that no ε meets.

    It is `close` where a snapshot's noise could have put it on either side.
    """

    subject: str
    epsilon: float | None
    limit: float
    reason: Note | None = None
    close: bool = False


class Proposal(Model):
    """One way of sharing this table, at its accuracy targets. A way may add fields, with defaults.

    `cost` is None where nothing could be worked out. From a snapshot, the true counts' cost would
    likely lie within `likely`. `accuracy` is one sentence for a manager, and `flags` are those of
    the `export` command that carries it out. It is `done` where the release was built after that
    export, which the ledger then counts in its place. `blocked` says why that command would not
    do what is proposed.
    """

    share: Share
    planned: bool = False
    done: bool = False
    cost: Cost | None
    likely: tuple[Cost, Cost] | None = None
    guarantee: Guarantee = "formal"
    accuracy: Note
    conflicts: list[Conflict] = []
    unanswered: list[Skipped] = []
    flags: list[str] = []
    blocked: Note | None = None
    remedies: list[Remedy] = []

    @property
    def pending(self) -> bool:
        return self.planned and not self.done

    @property
    def verdict(self) -> Verdict:
        if any(not x.close for x in self.conflicts):
            return "conflict"
        return "not-computable" if self.cost is None else "ok"
