"""Where a plan stands against its policy. The verdict goes by one person's total."""

from collections.abc import Sequence
from typing import Literal

from dpreport.model import Model
from dpreport.privacy.accountant import WEAK, Accountant, Total, spending_order
from dpreport.privacy.loss import PrivacyLoss
from dpreport.products.proposal import Proposal

# Stored releases hold these, so none may be removed or change its meaning.
Code = Literal[
    "presence-shown",
    "no-guarantee",
    "delta",
    "over-limit",
    "conflict",
    "too-close",
    "no-recommendation",
    "weak-within",
    "weak",
    "no-limit",
    "incomplete",
    "conditional",
    "within",
]


class Judgement(Model):
    """A verdict and its figures, which a release keeps as they were when it was signed.

    `total` is what was `spent` together with what is `proposed`. `published` is that with a public
    site's snapshot too, where one is still to be paid for.
    """

    verdict: Code
    spent: Total
    proposed: Total
    total: Total
    published: Total | None = None
    conflicts: int = 0

    @property
    def broken(self) -> bool:
        return self.verdict in ("presence-shown", "no-guarantee", "delta", "over-limit", "conflict")


def judge(
    terms: Accountant,
    proposals: Sequence[Proposal],
    spent: Sequence[PrivacyLoss],
    publishing: PrivacyLoss | None,
) -> Judgement:
    planned = [x for x in proposals if x.pending]
    costs = sorted((x.cost for x in planned if x.cost), key=spending_order)
    total = terms.after(spent, costs)
    ends = [x.likely or (x.cost, x.cost) for x in planned if x.cost]
    least, most = (terms.after(spent, (x[end] for x in ends)) for end in (0, 1))
    conflicts = {y.subject for x in planned for y in x.conflicts if not y.close}
    tests: dict[Code, bool] = {
        "presence-shown": "protects" in terms.broken(total),
        "no-guarantee": total.unbounded,
        "delta": "delta" in terms.broken(total),
        "over-limit": "total" in terms.broken(least),
        "conflict": bool(conflicts),
        "too-close": "total" in terms.broken(most) or any(x.conflicts for x in planned),
        "no-recommendation": not (costs or any(x.planned and x.done for x in proposals)),
        "weak-within": total.epsilon > WEAK and terms.limit is not None,
        # Only a release of format 1 or 2 can have no limit.
        "weak": total.epsilon > WEAK,
        "no-limit": terms.limit is None,
        "incomplete": any(x.unanswered or not x.cost for x in planned),
        "conditional": any(x.guarantee == "conditional" for x in planned),
        "within": True,
    }
    return Judgement(
        verdict=next(code for code, holds in tests.items() if holds),
        spent=terms.total(spent),
        proposed=terms.total(costs),
        total=total,
        published=terms.after([*spent, *costs], [publishing]) if publishing else None,
        conflicts=len(conflicts),
    )
