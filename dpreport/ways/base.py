"""What a way to share must offer."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar

import pandas as pd

from dpreport.config import Config
from dpreport.mechanisms.plan import Plan
from dpreport.model import Neighbours, Share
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
        """Whether it is planned where the policy has no `plan`."""
        return False

    def can_protect(self, protects: Neighbours) -> bool:
        return protects == "values" or self.hides == "presence"

    def to_publish(
        self, request: Request, tables: Mapping[str, pd.DataFrame]
    ) -> list[PublishedTable]:
        """Those of an export's tables that the release's site should show."""
        return []

    @abstractmethod
    def plan(self, request: Request) -> Plan:
        """From the config and what is already public. Refuses what only rows could settle."""

    @abstractmethod
    def propose(self, study: Study) -> Proposal | None:
        """What it would cost to meet its targets on this table. None where it was not tried."""
