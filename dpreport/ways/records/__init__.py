"""Each real row, with its values perturbed."""

from dpreport.accounting import Cost
from dpreport.config import Config
from dpreport.errors import InputError
from dpreport.mechanisms.clustering import CLUSTERING
from dpreport.mechanisms.plan import Plan
from dpreport.notes import Note
from dpreport.ways.per_attribute import PerAttribute
from dpreport.ways.proposal import Proposal, Study
from dpreport.ways.records.clustered import Clustered
from dpreport.ways.records.perturbed import perturbed
from dpreport.ways.request import Request


class Records(PerAttribute):
    name = noun = "records"
    gives = "Every real row, with its values randomised"
    good_for = "a collector who is not trusted"
    product = "Dataset"
    hides = "values"
    rank = 2
    options = frozenset({"each", "split", "mechanism", "clusters"})
    experiments = ("values", "response")

    def price(self, epsilon: float, delta: float) -> Cost:
        return Cost(epsilon=epsilon, delta=delta, neighbours="values")

    def by_default(self, config: Config) -> bool:
        return super().by_default(config) and not config.data.where

    def propose(self, study: Study) -> Proposal | None:
        found = super().propose(study)
        if found and study.config.data.where:
            return Proposal(share=self.name, cost=None, accuracy=Note("ways.filtered"))
        return found

    def plan(self, request: Request) -> Plan:
        for key in ("drop_incomplete", "where"):
            if getattr(request.config.data, key):
                raise InputError(
                    f"data.{key} cannot be set for an export of records: the exact number of rows "
                    "would give away whose values pass it. Remove it, or share in another way."
                )
        if request.options.get("mechanism") in CLUSTERING:
            return Clustered.of(request, self.name, self.attributes(request))
        if "clusters" in request.options:
            raise InputError("--clusters goes with a clustering --mechanism.")
        return perturbed(request, self.name, self.attributes(request))
