"""The last stage of the advice: each way's remedies, tried on the whole plan."""

from collections.abc import Sequence

from dpreport.accounting import Cost, Terms
from dpreport.advice.model import Recommendation
from dpreport.advice.recommend import Trial
from dpreport.advice.room import Room
from dpreport.ways import WAYS
from dpreport.ways.per_attribute.remedies import AttributeRemedies
from dpreport.ways.proposal import Proposal, Study


def with_remedies(
    study: Study,
    trials: Sequence[Trial],
    proposals: Sequence[Proposal],
    terms: Terms,
    spent: Sequence[Cost],
) -> tuple[list[Recommendation], list[Proposal]]:
    """The study's recommendations and these proposals, with what would bring them within policy."""
    pending = [x for x in proposals if x.pending]
    conflicts = frozenset(x.share for x in pending if x.verdict == "conflict")
    room = Room(terms, spent, {x.share: x.cost for x in pending}, conflicts)
    attributes = AttributeRemedies(study, trials, room, WAYS)
    return (
        [x.replace(remedies=attributes.for_row(x)) for x in study.recommendations],
        [study.remedies[x.share](x, room) if x.share in study.remedies else x for x in proposals],
    )
