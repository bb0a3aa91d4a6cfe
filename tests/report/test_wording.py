import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dpreport import wording
from dpreport.odds import certainty
from dpreport.report.standing import Standing
from tests.support import advise, category


@given(st.floats(1e-5, 1e4))
def test_a_guarantee_and_its_odds_are_never_understated(value):
    shown = float(wording.epsilon(value).replace(",", ""))
    assert value * (1 - 1e-9) <= shown <= value * 1.011
    odds = wording.odds(value)
    assert odds == "over 99.9%" or float(odds[:-1]) >= 100 * certainty(value) - 1e-9


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        (wording.number(32_561), "32,561"),
        (wording.number(-0.012345), "−0.0123"),
        (wording.number(math.nan), "–"),
        (wording.epsilon(0.1 + 0.2), "0.3"),
        (wording.percent(0.9999), "over 99.9%"),
        (wording.percent(1e-9), "under 0.001%"),
        (wording.sure(None), "certain"),
        (wording.listed("abcd", 3), "a, b and 2 more"),
    ],
)
def test_figures_as_a_reader_wants_them(shown, expected):
    assert shown == expected


@pytest.mark.parametrize(
    ("policy", "declared", "label"),
    [
        ({}, True, "Needs a decision"),
        ({"total_epsilon": 3}, True, "Within the policy"),
        ({"total_epsilon": 3}, False, "Within the policy, on conditions"),
        ({"total_epsilon": 0.1}, True, "Over the limit"),
        ({"total_epsilon": 3, "max_epsilon": 0.1}, True, "Outside the policy"),
        ({"counts": False, "records": False}, True, "No recommendation"),
    ],
)
def test_the_verdict_goes_by_the_total(policy, declared, label):
    report = advise(category([9000, 6000], declared=declared), policy=policy)
    assert Standing(report).verdict.label == label
