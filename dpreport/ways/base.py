"""What a way to share must offer."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar

import pandas as pd

from dpreport.config import Config
from dpreport.errors import DpreportError
from dpreport.mechanisms.plan import Plan
from dpreport.model import Neighbours, Share
from dpreport.notes import Note
from dpreport.ways.proposal import Proposal, Study
from dpreport.ways.published import PublishedTable
from dpreport.ways.request import Request


class Way(ABC):
    """It may also have pages and CSV files: see `dpreport.report.ways`."""

    name: ClassVar[Share]
    # For a manager: what to call it, what the reader gets, and what that is good for.
    noun: ClassVar[str]
    gives: ClassVar[str]
    good_for: ClassVar[str]
    # Its `data_product_type` in OpenDP's registry.
    product: ClassVar[str] = "Summary statistics"
    # The stronger of the two promises that its usual plans make.
    hides: ClassVar[Neighbours] = "presence"
    # Where several ways fit the budget, the one with the lowest rank is recommended first.
    rank: ClassVar[int] = 0
    # The options of `export` that it takes, beside those that every way takes.
    options: ClassVar[frozenset[str]] = frozenset()
    # Whether its plans give several tables, so that `--out` is a folder or a workbook.
    several: ClassVar[bool] = False
    proposal: ClassVar[type[Proposal]] = Proposal

    def by_default(self, config: Config) -> bool:
        """Whether the config writes a target for it, which plans it where there is no `plan`."""
        return False

    def can_protect(self, protects: Neighbours) -> bool:
        return protects == "values" or self.hides == "presence"

    def to_publish(
        self, request: Request, tables: Mapping[str, pd.DataFrame]
    ) -> list[PublishedTable]:
        """Those of an export's tables that the release's site should show."""
        return []

    def rehearse(self, proposal: Proposal, config: Config, header: Sequence[str]) -> Note | None:
        """Plan the export that a proposal's flags ask for. Says why, if it is not as proposed."""
        if proposal.guarantee == "conditional":
            return Note("ways.undeclared")
        each = [x.removeprefix("--each=") for x in proposal.flags if x.startswith("--each=")]
        words = [x.removeprefix("--") for x in proposal.flags if not x.startswith("--each=")]
        options = dict(zip(words[::2], words[1::2], strict=True))
        epsilon = float(options.pop("epsilon")) if "epsilon" in options else None
        try:
            request = Request(
                config, epsilon=epsilon, options={"each": each, **options}, header=lambda: header
            )
            cost = self.plan(request).cost.epsilon
        except DpreportError as error:
            return Note("ways.refused", error=str(error).partition("\n")[0])
        proposed = proposal.cost.epsilon if proposal.cost else None
        same = math.isclose(cost or 0, proposed or 0, rel_tol=1e-4)
        return None if same else Note("ways.other-cost", cost=cost)

    @abstractmethod
    def plan(self, request: Request) -> Plan:
        """From the config and what is already public. Refuses what only rows could settle."""

    @abstractmethod
    def propose(self, study: Study) -> Proposal | None:
        """What it would cost to meet its targets on this table. None where it was not tried."""
