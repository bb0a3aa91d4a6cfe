"""What the products that protect each attribute by itself, at an ε of its own, have in common."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from dpreport.config import Config
from dpreport.notes import Note
from dpreport.privacy.loss import PrivacyLoss, together
from dpreport.products.base import Product, Request
from dpreport.products.proposal import Conflict, Proposal, Recommendation, Study
from dpreport.schema.declared import Declared
from dpreport.studies.base import Skipped


class PerAttribute(Product):
    """A product with an ε for each attribute. Its name is also the config key of its targets."""

    # The kinds of experiment that its advice rests on.
    experiments: ClassVar[tuple[str, ...]]

    @abstractmethod
    def loss(self, epsilon: float, delta: float) -> PrivacyLoss:
        """The privacy loss of one attribute, at what the advice guarantees."""

    def by_default(self, config: Config) -> bool:
        tables = (config.policy, *config.attributes.values())
        return any(self.name in x.model_fields_set and getattr(x, self.name) for x in tables)

    def attributes(self, request: Request) -> list[Declared]:
        return request.attributes(lambda name: request.config.targets(name, self.name))

    def propose(self, study: Study) -> Proposal | None:
        return self.gather(study.recommendations)

    def gather(self, recommendations: Sequence[Recommendation]) -> Proposal | None:
        if not (rows := [x for x in recommendations if x.share == self.name]):
            return None
        answered = [(x, x.guaranteed_epsilon) for x in rows if x.guaranteed_epsilon is not None]
        costs = [
            together([self.loss(x, row.delta) for (row, _), x in zip(answered, end, strict=True)])
            for end in zip(*((x, *(row.likely or (x, x))) for row, x in answered), strict=True)
        ]
        return Proposal(
            share=self.name,
            cost=costs[0] if costs else None,
            likely=(costs[1], costs[2]) if any(x.likely for x in rows) else None,
            guarantee="conditional"
            if any(x.guarantee == "conditional" for x in rows)
            else "formal",
            accuracy=_accuracy([row for row, _ in answered]),
            conflicts=[
                Conflict(
                    subject=x.attribute,
                    epsilon=x.guaranteed_epsilon,
                    limit=x.ceiling,
                    reason=x.reason,
                    close=x.close,
                )
                for x in rows
                if x.verdict == "conflict" or x.close
            ],
            unanswered=[
                Skipped(name=x.attribute, reason=x.reason)
                for x in rows
                if x.verdict == "not-computable" and x.reason
            ],
            flags=[f"--each={row.attribute}={x:g}:{row.mechanism}" for row, x in answered],
        )


def _accuracy(rows: Sequence[Recommendation]) -> Note:
    if not rows:
        return Note("ways.no-answer")
    errors = [x.targets.get("misplaced") if x.rule == "target" else None for x in rows]
    wrong = [x.wrong_rows for x in rows if x.wrong_rows is not None]
    return Note(
        "ways.histograms",
        misplaced=max(filter(None, errors)) if all(errors) else None,
        wrong=max(wrong, default=None),
    )
