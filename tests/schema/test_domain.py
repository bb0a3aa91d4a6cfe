import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dpreport.config.attribute import AttributeSettings
from dpreport.errors import InputError
from dpreport.metrics.columns import project
from dpreport.model import round_up
from dpreport.schema.attribute import Attribute
from dpreport.schema.domain import bin_edges, declared_domain, round_outwards
from tests.support import category


def domain(kind, **settings):
    """With values known to lie in its bounds, so that the end bins are closed."""
    told = AttributeSettings(**settings)
    return declared_domain("a", told, kind, within=told.declared_bounds)


@pytest.mark.parametrize(
    ("kind", "settings", "first", "last", "bins"),
    [
        ("integer", {"bounds": (0, 110)}, "0–9", "100–110", 11),
        ("integer", {"bounds": (17, 90)}, "17–19", "85–90", 15),
        ("integer", {"bounds": (0, 1)}, "0", "1", 2),
        ("integer", {"bounds": (-2, 50), "bins": 2}, "-2 to 23", "24–50", 2),
        ("real", {"bounds": (5, 105)}, "5–10", "100–105", 20),
        ("real", {"bounds": (0, 0.7)}, "0–0.05", "0.65–0.7", 14),
        ("real", {"bins": [0, 1, 10]}, "0–1", "1–10", 2),
        (
            "date",
            {"bounds": (datetime.date(2024, 1, 1), "2024-01-31"), "bins": 2},
            "2024-01-01 to 2024-01-15",
            "2024-01-16 to 2024-01-31",
            2,
        ),
    ],
)
def test_bins_and_their_labels(kind, settings, first, last, bins):
    labels = domain(kind, **settings).labels
    assert (labels[0], labels[-2], labels[-1], len(labels) - 1) == (first, last, "(missing)", bins)


def test_bins_are_closed_on_the_left_and_the_last_on_both_sides():
    cells = domain("real", bounds=(0, 0.4), bins=4).cells([-9, 0, 0.1, 0.3, 0.4, 9, np.nan])
    assert list(cells) == [0, 0, 1, 3, 3, 3, 4]


def test_sturges():
    assert len(bin_edges("sturges", (17, 90), whole=True, rows=30_162)) == 17


@given(st.floats(-1e9, 1e9), st.floats(0, 1e9), st.booleans())
def test_rounded_bounds_hold_the_data_in_at_most_20_bins(low, width, whole):
    low, high = (round(x) if whole else round(x, 4) for x in (low, low + width))
    bounds = round_outwards(low, high, whole=whole)
    assert bounds[0] <= low <= high <= bounds[1]
    edges = bin_edges("auto", bounds, whole=whole, rows=1)
    assert 2 <= len(edges) <= 21
    assert edges == sorted(edges)


def test_declared_categories_have_a_cell_for_everything_else():
    declared = domain("category", categories=["A", "B", "C"])
    assert list(declared.tally(["a", " A ", "B", "Z", None], [1] * 5)) == [2, 1, 0, 2]


def test_a_fill_takes_the_place_of_the_extra_cell():
    assert list(domain("category", categories=[1, 2], fill=2).tally(["1", "9"], [1, 5])) == [1, 5]
    assert list(domain("integer", bounds=(0, 1), fill=0).tally([1, np.nan], [1, 5])) == [5, 1]


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        ("category", {"categories": ["a", "A"]}, "match_case"),
        ("category", {"categories": ["a"], "fill": "b"}, "one of its categories"),
        ("integer", {"bounds": (0, 1), "fill": 2}, "within its bounds"),
        ("integer", {"bounds": (0, 1), "fill": "1"}, "unquoted"),
    ],
)
def test_a_bad_declaration(kind, settings, message):
    with pytest.raises(InputError, match=message):
        domain(kind, **settings)


def test_hidden_labels_and_long_tails_fold_into_one_bar():
    plain = category([3, 90, 1, 40])
    hidden = Attribute("a", plain.role, plain.domain, plain.counts, hidden=plain.counts < 5)
    histogram = hidden.histogram()
    assert (histogram.labels, histogram.counts) == (["c1", "c3", "(2 rarer values)"], [90, 40, 4])
    tail = category(np.arange(1000)).histogram()
    assert (len(tail.labels), sum(tail.counts)) == (51, 499_500)


@given(st.lists(st.floats(-1e3, 1e3), min_size=1, max_size=12), st.floats(0.1, 1e4))
def test_projection_shifts_every_surviving_cell_alike(estimates, total):
    estimates = np.array(estimates)
    projected = project(estimates, total)
    assert projected.sum() == pytest.approx(total)
    shifts = (estimates - projected)[projected > 0]
    assert np.ptp(shifts) < 1e-6
    assert (estimates[projected == 0] <= shifts[0] + 1e-6).all()


def test_a_guarantee_is_rounded_up():
    assert list(round_up([0.1 + 0.2, 1 / 3, 7.3, 0.0101], 2)) == [0.3, 0.34, 7.3, 0.011]


def test_a_label_cuts_only_an_edge_whose_digits_never_end():
    assert domain("real", bounds=(0, 10_000), bins=3).labels[1] == "3333.3–6666.7"
    assert domain("real", bins=[0, 12345.67, 50_000]).labels[0] == "0–12345.67"
