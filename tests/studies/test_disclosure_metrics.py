"""The sparse metrics against plain code that visits every row."""

import math
from collections import Counter, defaultdict
from itertools import accumulate, combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dpreport.metrics.disclosure import (
    NO_ITEM,
    AssociationRule,
    Crosstab,
    anonymity,
    attack,
    class_sizes,
    classify,
    hiding_failure,
    mine,
    side_effects,
)


def tables(*columns):
    return st.lists(st.tuples(*columns, st.integers(1, 4)), min_size=1, max_size=25)


def unpack(entries):
    *columns, counts = np.array(entries).T
    return columns, counts, [x[:-1] for x in entries for _ in range(x[-1])]


def plain_metrics(rows, ordered):
    groups = defaultdict(list)
    for *known, secret in rows:
        groups[tuple(known)].append(secret)
    secrets = [row[-1] for row in rows]
    values = sorted(set(secrets))

    def gaps(group):
        return [group.count(x) / len(group) - secrets.count(x) / len(secrets) for x in values]

    def half_l1(group):
        return sum(map(abs, gaps(group))) / 2

    def earth_movers(group):
        return sum(map(abs, accumulate(gaps(group)))) / max(len(values) - 1, 1)

    def entropy(group):
        return -sum(n / len(group) * math.log(n / len(group)) for n in Counter(group).values())

    every = list(groups.values())
    baseline = max(Counter(secrets).values()) / len(rows)
    return {
        "classes": len(every),
        "k": min(map(len, every)),
        "unique": sum(len(x) == 1 for x in every),
        "l": min(len(set(x)) for x in every),
        "entropy_l": math.exp(min(map(entropy, every))),
        "t": max(map(earth_movers if ordered else half_l1, every)),
        "knowledge_gain": sum(len(x) * half_l1(x) for x in every) / len(rows),
        "accuracy_gain": sum(max(Counter(x).values()) for x in every) / len(rows) - baseline,
        "baseline": baseline,
    }


@given(tables(st.integers(0, 2), st.integers(0, 1), st.integers(0, 7)), st.booleans())
def test_metrics_match_a_loop_over_rows(entries, ordered):
    (*known, secret), counts, rows = unpack(entries)
    classes = classify(known, len(counts))
    found = anonymity(class_sizes(classes, counts))
    found |= Crosstab(classes, secret, counts).metrics(ordered=ordered)
    assert found == pytest.approx(plain_metrics(rows, ordered))


def test_classes_stay_apart_when_their_keys_would_overflow():
    # 2⁶⁴ combinations later, the first column would have been shifted out of an int64.
    columns = [np.array([0, 1, 0]), *[np.array([0, 0, 1])] * 70]
    assert classify(columns, 3).tolist() == [0, 1, 2]


def test_guesses_are_learnt_from_one_table_and_scored_on_another():
    seen = Crosstab(np.array([0, 0, 1]), np.array([0, 1, 1]), np.array([3, 1, 5]))
    # Class 0 is guessed as 0 and class 1 as 1. Class 2 is unseen, and gets the commonest, 1.
    classes, values = np.array([0, 0, 1, 2]), np.array([0, 1, 0, 1])
    found = attack(seen, classes, values, np.array([1, 2, 4, 3]))
    assert found == pytest.approx({"baseline": 0.5, "accuracy_gain": 0.4 - 0.5})


def plain_rules(rows, support, confidence, conditions):
    held = Counter(
        items
        for row in rows
        for size in range(1, conditions + 2)
        for items in combinations([x for x in enumerate(row) if x[1] != NO_ITEM], size)
    )
    return {
        (rest, last): (n, n / held[rest])
        for items, n in held.items()
        for last in items
        if (rest := tuple(x for x in items if x != last))
        and n / len(rows) >= support
        and n / held[rest] >= confidence
    }


@settings(max_examples=60)
@given(
    tables(*[st.integers(NO_ITEM, 2)] * 4),
    st.sampled_from([0.01, 0.1, 0.25]),
    st.sampled_from([0, 0.5, 1]),
    st.integers(1, 3),
)
def test_rules_match_counting_every_subset(entries, support, confidence, conditions):
    columns, counts, rows = unpack(entries)
    found = mine(columns, counts, support=support, confidence=confidence, conditions=conditions)
    assert found == plain_rules(rows, support, confidence, conditions)


def test_hidden_lost_and_false_rules_are_shares_of_their_own_sets():
    secret = [AssociationRule(((0, i),), (1, 0)) for i in range(4)]
    other = [AssociationRule(((1, 0),), (0, i)) for i in range(3)]
    true, found = {*secret, *other[:2]}, {secret[0], other[0], other[2]}
    assert hiding_failure(true, found, 1) == {"hiding_failure": 0.25}
    assert side_effects(true, found, [1]) == pytest.approx(
        {"lost_rules": 0.5, "false_rules": 1 / 3}
    )
    assert hiding_failure(other, found, 1) == side_effects(secret, set(), [1]) == {}
