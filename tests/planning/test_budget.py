import pytest

from dpreport.privacy.loss import PrivacyLoss
from dpreport.site.standing import Standing
from tests.support import advise, category

COLUMNS = [category([6000, 4000], "two"), category([1000] * 9 + [5000], "ten")]


def split(name="best", *, limit=0.4, spent=(), **attributes):
    policy = {"records": False, "protects": "values", "total_epsilon": limit}
    budget = advise(*COLUMNS, policy=policy, attributes=attributes, spent=spent).budget
    return budget, {x.attribute: x for x in budget.allocations if x.split == name}


def test_the_best_split_evens_out_the_strain_and_spends_what_is_left():
    budget, parts = split(spent=[PrivacyLoss.pure(0.1, "values")])
    assert budget.available == 0.3
    assert 0.297 < 2 * sum(x.epsilon for x in parts.values()) <= 0.3
    assert parts["two"].strain == pytest.approx(parts["ten"].strain, rel=0.2)
    assert parts["ten"].epsilon > 2 * parts["two"].epsilon


def test_the_even_split_is_even():
    _, parts = split("equal")
    assert parts["two"].epsilon == parts["ten"].epsilon == pytest.approx(0.1, rel=0.01)


def test_a_weight_buys_accuracy():
    _, parts = split(two={"weight": 3})
    assert 3 * parts["two"].strain == pytest.approx(parts["ten"].strain, rel=0.2)


@pytest.mark.parametrize(("key", "held_by"), [("max_epsilon", "ceiling"), ("epsilon", "fixed")])
def test_ceilings_and_fixed_values_hold_and_the_rest_is_shared(key, held_by):
    _, parts = split(ten={key: 0.05})
    assert (parts["ten"].epsilon, parts["ten"].held_by) == (0.05, held_by)
    assert parts["two"].epsilon == pytest.approx(0.15, rel=0.01)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"spent": [PrivacyLoss.pure(0.2)]}, "spent"),
        ({"spent": [PrivacyLoss.pure(None)]}, "spent"),
        ({"ten": {"epsilon": 1}}, "fixed"),
    ],
)
def test_with_nothing_left_there_is_no_split(settings, words):
    budget, parts = split(**settings)
    assert not parts
    assert words in budget.problem


def test_the_limit_covers_what_is_already_spent():
    policy = {"plan": ["counts", "records"], "total_epsilon": 5}

    def over(spent):
        report = advise(category([900, 600]), spent=spent, policy=policy)
        return Standing(report).over_limit

    assert [over([]), over([PrivacyLoss.pure(4.9, "values")])] == [False, True]
