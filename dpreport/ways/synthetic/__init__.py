"""A table of made-up rows, from a model that is fitted to noisy counts."""

from dpreport.config import Config
from dpreport.experiments.synthetic import SyntheticResult
from dpreport.experiments.synthetic.recipe import price
from dpreport.mechanisms.plan import Plan
from dpreport.notes import Note
from dpreport.ways.base import Way
from dpreport.ways.proposal import Conflict, Proposal, Study
from dpreport.ways.request import Request
from dpreport.ways.synthetic.plan import SyntheticPlan, followed, usual


class Synthetic(Way):
    name = "synthetic"
    noun = "synthetic rows"
    gives = "Made-up rows that follow the real table’s patterns"
    good_for = "questions that are not known in advance"
    product = "Synthetic data"
    options = frozenset({"mechanism", "rows"})

    def by_default(self, config: Config) -> bool:
        return bool(config.policy.synthetic)

    def plan(self, request: Request) -> Plan:
        return SyntheticPlan.of(request)

    def propose(self, study: Study) -> Proposal | None:
        """From the first experiment of its kind, whose settings an export follows."""
        config = study.config
        result = next((x for x in study.experiments if isinstance(x, SyntheticResult)), None)
        wanted = config.policy.synthetic or self.name in (config.policy.plan or ())
        if config.policy.synthetic is False or not (result or wanted):
            return None
        if not (result and result.example):
            missing = Note("synthetic.not-run" if study.rows else "advice.needs-rows")
            return Proposal(
                share=self.name, cost=None, accuracy=(result and result.reason) or missing
            )
        example, needed, reason = result.example, result.needed, result.conflict
        conflict = Conflict(
            subject="The whole table", epsilon=needed, limit=result.ceiling, reason=reason
        )
        flags = ["--epsilon", f"{needed:g}"] if needed else []
        if needed and example.mechanism != usual(followed(config)[1]):
            flags += ["--mechanism", example.mechanism]
        return Proposal(
            share=self.name,
            cost=price(config, needed) if needed else None,
            guarantee=result.guarantee,
            accuracy=Note("synthetic.accuracy", targets=result.targets),
            conflicts=[conflict] if reason else [],
            flags=flags,
        )
