from collections import Counter
from itertools import combinations

import numpy as np
import pytest

from dpreport.metrics.fidelity import Reference, fidelity, recounted, resample
from dpreport.metrics.usefulness import accuracy, guessing
from dpreport.schema.table import JointCounts


def table(sizes, rows):
    return JointCounts(sizes, *np.unique(rows, axis=0, return_counts=True))


def shares(rows, columns):
    return {key: n / len(rows) for key, n in Counter(map(tuple, rows[:, columns])).items()}


def distance(p, q):
    return sum(abs(p.get(key, 0) - q.get(key, 0)) for key in p.keys() | q.keys()) / 2


@pytest.mark.parametrize("size", [4, 5_000])
def test_distances_are_those_of_counting_rows(size):
    rng = np.random.default_rng(0)
    sizes = dict.fromkeys("abcd", size)
    real, made = rng.integers(3, size=(200, 4)), rng.integers(4, size=(90, 4))
    score = fidelity(table(sizes, real), table(dict.fromkeys("dcba", size), made[:, ::-1]))
    for order, found in enumerate([score.singles, score.pairs, score.triples], 1):
        every = [list(x) for x in combinations(range(4), order)]
        plain = [distance(shares(real, x), shares(made, x)) for x in every]
        assert found == pytest.approx(np.mean(plain), rel=1e-5)
    pair = distance(shares(real, [1, 3]), shares(made, [1, 3]))
    assert score.by_pair[1][3] == score.by_pair[3][1] == pytest.approx(pair, rel=1e-3)
    assert score.by_column[2] == pytest.approx(distance(shares(real, [2]), shares(made, [2])), 1e-3)


@pytest.mark.parametrize("size", [2, 5_000])
def test_three_copies_of_a_coin_are_far_from_independent(size):
    coins = table(dict.fromkeys("abc", size), np.array([[0, 0, 0], [1, 1, 1]]))
    score = Reference(coins).independence()
    assert (score.singles, score.pairs, score.triples) == (0, 0.5, 0.75)


@pytest.mark.parametrize("room", [0, 20, 10**6])
def test_a_reference_scores_the_same_whatever_it_remembers(room, monkeypatch):
    monkeypatch.setattr("dpreport.metrics.fidelity._REMEMBERED", room)
    rng, sizes = np.random.default_rng(0), dict.fromkeys("abcd", 4)
    real, *others = (table(sizes, rng.integers(4, size=(90, 4))) for _ in range(3))
    reference = Reference(real)
    assert [*map(reference.fidelity, others)] == [fidelity(real, x) for x in others]


def test_a_fresh_sample_is_off_by_the_mean_deviation_of_a_binomial():
    real = JointCounts({"a": 2}, np.array([[0], [1]]), np.array([5_000, 5_000]))
    rng = np.random.default_rng(1)
    found = np.mean([fidelity(real, resample(real, rng, 400)).singles for _ in range(300)])
    assert found == pytest.approx(np.sqrt(2 / np.pi * 0.25 / 400), rel=0.15)


def test_the_model_predicts_as_scikit_learns_does():
    linear_model = pytest.importorskip("sklearn.linear_model")
    rng = np.random.default_rng(2)
    x = rng.integers(4, size=(3_000, 3))
    y = np.digitize(x[:, 0] - x[:, 1] % 2 * 2 + rng.normal(size=len(x)), [0, 1.5])
    real = table({"y": 3, "a": 4, "b": 4, "c": 4}, np.column_stack([y, x]))
    hot = np.eye(4)[x].reshape(len(x), -1)
    theirs = linear_model.LogisticRegression().fit(hot, y).score(hot, y)
    assert accuracy(real, real, "y") == pytest.approx(theirs, abs=0.003)
    assert theirs > guessing(real, "y") + 0.2
    seen = rng.binomial(real.counts, 0.7)
    train, test = recounted(real, seen), recounted(real, real.counts - seen)
    assert train.rows + test.rows == 3_000
    assert accuracy(train, test, "y") == pytest.approx(theirs, abs=0.04)


def test_a_target_with_one_value_and_no_features_is_predicted():
    real = table({"y": 3}, np.array([[2]]))
    assert accuracy(real, real, "y") == 1
