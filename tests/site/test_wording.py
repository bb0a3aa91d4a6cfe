import math

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from dpreport import wording
from dpreport.config.statistics import StatisticSettings
from dpreport.site.products.statistics.figures import rows
from dpreport.site.standing import Standing
from dpreport.wording import certainty
from tests.support import advise, category


@given(st.floats(1e-5, 1e4))
def test_a_guarantee_and_its_odds_are_never_understated(value):
    shown = float(wording.epsilon(value).replace(",", ""))
    assert value * (1 - 1e-9) <= shown <= value * 1.011
    odds = wording.odds(value)
    assert odds == "over 99.9%" or float(odds[:-1]) >= 100 * certainty(value) - 1e-9


@given(
    st.integers(1, 9999),
    st.integers(-7, 2),
    st.sampled_from([-1, 1]),
    st.floats(1e-7, 0.5),
    st.sampled_from([wording.number, wording.percent, wording.epsilon]),
)
def test_a_figure_reads_on_its_own_side_of_a_limit(whole, power, side, gap, show):
    limit = float(f"{whole}e{power}")
    texts = wording.against(limit * (1 + side * gap), limit, show), wording.exact(limit, show)
    assume(not any(word in texts[0] + texts[1] for word in ("over", "under", "×")))
    figure, shown_limit = (float(x.replace(",", "").rstrip("%")) for x in texts)
    assert side * (figure - shown_limit) > 0


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        (wording.number(32_561), "32,561"),
        (wording.number(-0.012345), "−0.0123"),
        (wording.number(math.nan), "–"),
        (wording.epsilon(0.1 + 0.2), "0.3"),
        (wording.percent(0.9999), "over 99.9%"),
        (wording.percent(1e-9), "under 0.001%"),
        (wording.against(0.1502, 0.15, wording.percent), "15.02%"),
        (wording.against(0.1496, 0.15, wording.percent), "14.96%"),
        (wording.against(0.123, 0.15, wording.percent), "12%"),
        (wording.against(0.1 + 0.2, 0.3, wording.epsilon), "0.3"),
        (wording.against(2.9991, 2.9995, wording.epsilon), "2.9991"),
        (wording.against(1.004, None), "1"),
        (wording.exact(0.125, wording.percent), "12.5%"),
        (wording.exact(0.07, wording.percent), "7%"),
        (wording.apart([1.2341, 1.2349, 7]), ["1.234", "1.235", "7"]),
        (wording.interval(5.004, 5.001, 5.2), ["5", "5", "5.2"]),
        (wording.interval(4.998, 5.001, 5.2), ["4.998", "5.001", "5.2"]),
        (wording.interval(4.99, 5.001, 5.004), ["4.99", "5.001", "5.004"]),
        (wording.interval(4.4, 4.6, 4.7, lambda x, n=0: f"{x:.{n}f}"), ["4.400", "4.600", "4.700"]),
        (wording.sure(None), "certain"),
        (wording.listed("abcd", 3), "a, b and 2 more"),
    ],
)
def test_figures_as_a_reader_wants_them(shown, expected):
    assert shown == expected


@pytest.mark.parametrize(
    ("policy", "declared", "label"),
    [
        ({}, True, "Within the policy"),
        ({"total_epsilon": 3}, False, "Within the policy"),
        ({"plan": ["records"], "total_epsilon": 9}, False, "Within the policy, on conditions"),
        ({"plan": ["counts", "records"], "total_epsilon": 0.1}, True, "Over the limit"),
        ({"plan": ["records"], "max_epsilon": 0.1}, True, "Outside the policy"),
        ({"counts": False, "records": False}, True, "No recommendation"),
    ],
)
def test_the_verdict_goes_by_the_total(policy, declared, label):
    report = advise(category([9000, 6000], declared=declared), policy=policy)
    assert Standing(report).verdict.label == label


@pytest.mark.parametrize(
    ("settings", "figures", "texts"),
    [
        ({"of": {"paid": ["yes"]}}, (0.16, 0.158, 0.162), ["16%", "15.8%", "16.2%"]),
        ({"of": "hours"}, (40.41, 40.39, 40.43), ["40.41", "40.39", "40.43"]),
        ({"of": "hours"}, (40, 40, 40), ["40", "40", "40"]),
    ],
)
def test_a_statistics_narrow_interval_keeps_its_ends_apart(settings, figures, texts):
    kind = "mean" if settings["of"] == "hours" else "share"
    settings = StatisticSettings(statistic=kind, **settings)
    [row] = rows(settings, [[]], [[x] for x in figures], [True])
    assert row.figures == texts


@given(st.lists(st.text("ab ", max_size=30), unique=True))
def test_labels_that_differ_are_never_cut_alike(labels):
    short = wording.shortened(labels, 12)
    assert len(set(short)) == len(labels)
    assert all(len(x) <= 12 or x == label for x, label in zip(short, labels, strict=True))


def test_a_mean_year_has_no_comma():
    def figures(**settings):
        row = next(rows(StatisticSettings(**settings), [()], ([1978], [1976], [1980]), [True]))
        return row.figures

    assert figures(statistic="mean", of="born") == ["1978", "1976", "1980"]
    assert figures() == ["1,978", "1,976", "1,980"]
