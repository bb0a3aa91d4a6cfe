"""The steward's own tables of counts, sums, means, shares and quantiles, with margins of error."""

from collections.abc import Iterator, Mapping

import pandas as pd

from dpreport.config import Config
from dpreport.privacy.calibration import GaussianMechanism, LaplaceMechanism
from dpreport.products.attack import DELTA, EPSILON, Attack
from dpreport.products.base import Product, PublishedTable, Request
from dpreport.products.plan import Plan
from dpreport.products.proposal import Proposal, Study
from dpreport.products.statistics.advice import propose
from dpreport.products.statistics.planning import plan
from dpreport.products.statistics.result import StatisticsProposal


class Statistics(Product):
    name = "statistics"
    noun = "statistics"
    gives = "Your own tables of counts, averages and the like, with margins of error"
    good_for = "questions known in advance"
    options = frozenset({"mechanism", "whole", "publish"})
    several = True
    proposal = StatisticsProposal

    def by_default(self, config: Config) -> bool:
        return bool(config.statistics)

    def to_publish(
        self, request: Request, tables: Mapping[str, pd.DataFrame]
    ) -> list[PublishedTable]:
        config = request.config
        found = (PublishedTable.of(x, config.statistics[x], tables[x]) for x in tables)
        return [x.coded(lambda name: config.attribute(name).labels) for x in found]

    def attacks(self) -> Iterator[Attack]:
        for x in (LaplaceMechanism(0.95), GaussianMechanism(0.95, DELTA)):
            yield Attack.on_a_count(x.name, self.name, x, x.loss(EPSILON))

    def plan(self, request: Request) -> Plan:
        return plan(request)

    def propose(self, study: Study) -> Proposal | None:
        return propose(study)
