"""The planner's answers on made-up proposals, which the pages and the remedies both go by."""

import pytest

from dpreport.config import load_config
from dpreport.notes import Note
from dpreport.planning.planner import Planner
from dpreport.privacy.loss import PrivacyLoss
from dpreport.products.catalogue import PRODUCTS
from dpreport.products.proposal import Proposal
from dpreport.products.remedies import Offer
from dpreport.results.verdict import Option

pure = PrivacyLoss.pure
CONFIG = load_config({"policy": {"total_epsilon": 2}})


def counts(epsilon, **more):
    return Proposal.outline("counts", pure(epsilon)).replace(**more)


@pytest.mark.parametrize(
    ("after", "partial", "fits"),
    [
        ([counts(0.4)], False, True),
        ([counts(0.6)], False, False),
        ([counts(0.4, likely=(pure(0.3), pure(0.6)))], False, False),
        ([Proposal.outline("counts", pure(0.4), conflict=True)], False, False),
        ([counts(0.4)], True, None),
        ([counts(0.6)], True, False),
        (None, False, None),
    ],
)
def test_an_offer_is_enough_only_if_the_whole_plan_then_surely_fits(after, partial, fits):
    proposals = [Proposal.outline("statistics", pure(1)), counts(5)]
    plan = Planner(CONFIG, proposals, [[], [pure(0.5)]], False, ["statistics", "counts"])
    remedy = plan.tried(Offer("bins", Note("ways.no-answer"), {}, after, partial=partial))
    assert remedy.fits is fits
    assert remedy.total == (1.9 if fits else None)


@pytest.mark.parametrize(
    ("spent", "fit", "verdict"),
    [
        (pure(0.5), "within", "ok"),
        (pure(1.5), "over-limit", "conflict"),
        (pure(None), "no-guarantee", "conflict"),
    ],
)
def test_a_product_by_itself_gets_the_verdict_that_it_would_as_the_plan(spent, fit, verdict):
    option = Option.of(PRODUCTS["counts"], counts(1), CONFIG.policy.accountant, [spent])
    plan = Planner(CONFIG, [counts(1)], [[spent]], False, ["counts"])
    assert option.fit == plan.assessed.judgement.verdict == fit
    assert option.verdict == plan.assessed.judgement.outcome == verdict
