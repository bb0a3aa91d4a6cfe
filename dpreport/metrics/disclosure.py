"""What groups of look-alike rows give away (Abdelhameed et al. 2024).

A table is a list of columns of codes, numbered from 0, and `counts` of the rows that each entry
stands for. Where one person may have several rows, `people` numbers the owner of each entry.
Nothing here holds a classes × values matrix, so the cost follows the entries.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching

from dpreport.model import Floats, Ints

_LARGEST_KEY = 2**62
# `exposure` counts classes of this size and over as one.
LARGE_CLASS = 100


def classify(columns: Iterable[Ints], entries: int) -> Ints:
    """The class of each entry, numbered from 0 with none unused."""
    key, span = np.zeros(entries, dtype=np.int64), 1
    for codes in columns:
        size = int(codes.max(initial=0)) + 1
        if span * size > _LARGEST_KEY:
            key, span = pd.factorize(key)[0], entries
        key, span = key * size + codes, span * size
    return pd.factorize(key)[0]


def class_sizes(classes: Ints, counts: Ints, people: Ints | None = None) -> Ints:
    """The size of each class: in people, or without `people` in rows."""
    if people is None:
        return np.bincount(classes, counts).astype(np.int64)
    return holders(classes, people)


def holders(classes: Ints, people: Ints) -> Ints:
    """How many people have an entry in each class."""
    return np.bincount(_members(classes, people)[1])


def _members(classes: Ints, codes: Ints) -> tuple[Ints, Ints]:
    """A number for each entry's pair of class and code, and the class of each such pair."""
    pairs = classify([classes, codes], len(classes))
    within = np.empty(pairs.max() + 1, dtype=np.int64)
    within[pairs] = classes
    return pairs, within


def exposure(classes: Ints, counts: Ints, people: Ints | None = None) -> Ints:
    """At each index, how many people have their smallest class of that size."""
    sizes = class_sizes(classes, counts, people)
    if people is None:
        return np.bincount(np.minimum(sizes, LARGE_CLASS), sizes, LARGE_CLASS + 1).astype(np.int64)
    smallest = pd.Series(sizes[classes]).groupby(people).min().to_numpy()
    return np.bincount(np.minimum(smallest, LARGE_CLASS), minlength=LARGE_CLASS + 1)


def weights(counts: Ints, people: Ints | None) -> Ints | Floats:
    """Each entry's weight. A person weighs 1, shared among their rows."""
    return counts if people is None else np.asarray(counts / np.bincount(people, counts)[people])


def diversity(classes: Ints, values: Ints, people: Ints) -> int:
    """l, where each person brings one of their values to a class: a maximum matching."""
    (member, within), (value, _) = _members(classes, people), _members(classes, values)
    holds = csr_array((np.ones(len(classes)), (member, value)))
    matched = maximum_bipartite_matching(holds, perm_type="column") >= 0
    return int(np.bincount(within, matched).min())


def anonymity(sizes: Ints) -> dict[str, float]:
    return {"classes": len(sizes), "k": int(sizes.min()), "unique": int((sizes == 1).sum())}


class Crosstab:
    """The rows in each pair of class and sensitive value that occurs, by class and then value.

    `starts` is where each class's pairs begin, `shares` each pair's share of its class, and
    `overall` each value's share of the table.
    """

    def __init__(self, classes: Ints, values: Ints, counts: Ints | Floats) -> None:
        span = int(values.max()) + 1
        pairs, where = np.unique(classes * span + values, return_inverse=True)
        self.classes: Ints = pairs // span
        self.values: Ints = pairs % span
        self.counts: Floats = np.bincount(where, counts).astype(np.float64)
        self.starts = np.flatnonzero(np.diff(self.classes, prepend=-1))
        self.sizes = self._by_class(self.counts)
        self.shares = self.counts / self.sizes[self.classes]
        self.overall = np.bincount(self.values, self.counts) / self.counts.sum()

    def _by_class(self, terms: Floats) -> Floats:
        return np.add.reduceat(terms, self.starts)

    def half_l1(self) -> Floats:
        """The distance of each class's shares from the table's. Excesses equal shortfalls."""
        return self._by_class(np.maximum(self.shares - self.overall[self.values], 0))

    def earth_movers(self) -> Floats:
        """Σ |class's CDF − table's CDF| / (values − 1), over the values in rank order.

        A class's CDF is level from one of its values to the next, and the table's rises, so each
        such stretch splits in two where they cross, and prefix sums give both parts.
        """
        held = self.overall > 0
        table = self.overall[held].cumsum()
        area = np.concatenate([[0], table.cumsum()])
        first = (held.cumsum() - 1)[self.values]
        after = np.roll(first, -1)
        after[self.starts - 1] = len(table)
        running = self.counts.cumsum()
        before = (running - self.counts)[self.starts]
        level = (running - before[self.classes]) / self.sizes[self.classes]
        cross = np.clip(np.searchsorted(table, level), first, after)
        gaps = level * (2 * cross - first - after) + area[first] + area[after] - 2 * area[cross]
        total = self._by_class(gaps) + area[first[self.starts]]
        return np.asarray(np.maximum(total, 0) / max(len(table) - 1, 1))

    def guesses(self) -> Ints:
        """Each class's commonest value. A tie goes to the one that is commoner in the table."""
        order = np.lexsort((-self.overall[self.values], -self.counts, self.classes))
        return self.values[order[self.starts]]

    def metrics(self, *, ordered: bool) -> dict[str, float]:
        """What the classes disclose. `baseline` is the accuracy of guessing the commonest value."""
        rows, distances = self.counts.sum(), self.half_l1()
        entropy = -self._by_class(self.shares * np.log(self.shares))
        baseline = self.overall.max()
        return {
            "l": np.bincount(self.classes).min(),
            "entropy_l": np.exp(entropy.min()),
            "t": (self.earth_movers() if ordered else distances).max(),
            "knowledge_gain": (self.sizes * distances).sum() / rows,
            "accuracy_gain": np.maximum.reduceat(self.counts, self.starts).sum() / rows - baseline,
            "baseline": baseline,
        }


def attack(seen: Crosstab, classes: Ints, values: Ints, counts: Ints | Floats) -> dict[str, float]:
    """Learn a guess per class from a protected table, and score the guesses on the true rows.

    `classes` numbers the true rows as `seen` does. Where `seen` lacks a class, the guess is its
    commonest value overall. The gain is negative where noise misleads the attacker.
    """
    guesses = np.append(seen.guesses(), seen.overall.argmax())
    right = guesses[np.minimum(classes, len(guesses) - 1)] == values
    baseline = np.bincount(values, counts).max() / counts.sum()
    return {"accuracy_gain": counts[right].sum() / counts.sum() - baseline, "baseline": baseline}


# A column's position and one of its cells.
Item = tuple[int, int]
Items = tuple[Item, ...]
# The cell of a value that takes part in no rule, such as a suppressed one.
NO_ITEM = -1


class AssociationRule(NamedTuple):
    conditions: Items
    conclusion: Item


class Strength(NamedTuple):
    rows: int
    confidence: float


def _frequent(columns: Sequence[Ints], counts: Ints, least: int, longest: int) -> dict[Items, int]:
    """Every set of up to `longest` items that at least `least` rows hold, and how many do.

    Depth first over sets of columns. Only a frequent set has frequent supersets, so each step
    keeps just the entries that hold one, and no tally has more than (rows / least)² cells.
    """
    weights = counts.astype(np.float64)
    common, ranks = [], []
    for cells in columns:
        often = np.bincount(cells + 1, weights) >= least
        often[0] = False
        common.append((np.flatnonzero(often) - 1).tolist())
        ranks.append(np.where(often, often.cumsum(), 0)[cells + 1])

    frequent: dict[Items, int] = {}

    def extend(sets: list[Items], entries: Ints, held: Ints, start: int) -> None:
        rows = weights[entries]
        for column in range(start, len(columns)):
            span = len(common[column]) + 1
            keys = held * span + ranks[column][entries]
            tally = np.bincount(keys, rows)
            often = tally >= least
            often[::span] = False
            found = np.flatnonzero(often).tolist()
            longer = [(*sets[x // span], (column, common[column][x % span - 1])) for x in found]
            frequent.update(zip(longer, tally[found].astype(np.int64).tolist(), strict=True))
            if longer and len(longer[0]) < longest:
                kept = often[keys]
                extend(longer, entries[kept], often.cumsum()[keys[kept]] - 1, column + 1)

    extend([()], np.arange(len(counts)), np.zeros(len(counts), dtype=np.int64), 0)
    return frequent


def mine(
    columns: Sequence[Ints], counts: Ints, *, support: float, confidence: float, conditions: int
) -> dict[AssociationRule, Strength]:
    """The rules with one conclusion and up to so many conditions. Both thresholds are inclusive."""
    least = max(math.ceil(support * counts.sum() - 1e-9), 1)
    rows = _frequent(columns, counts, least, conditions + 1)
    rules = {}
    for items, holding in rows.items():
        for i in range(len(items)) if len(items) > 1 else ():
            rest = items[:i] + items[i + 1 :]
            if (share := holding / rows[rest]) >= confidence:
                rules[AssociationRule(rest, items[i])] = Strength(holding, share)
    return rules


def _share(rules: Collection[AssociationRule], among: Collection[AssociationRule]) -> float:
    return sum(rule in among for rule in rules) / len(rules)


def hiding_failure(
    true: Collection[AssociationRule], found: Collection[AssociationRule], column: int
) -> dict[str, float]:
    """The share still found of the true rules that conclude a value of this column, if any do."""
    sensitive = [rule for rule in true if rule.conclusion[0] == column]
    return {"hiding_failure": _share(sensitive, found)} if sensitive else {}


def side_effects(
    true: Collection[AssociationRule],
    found: Collection[AssociationRule],
    sensitive: Collection[int],
) -> dict[str, float]:
    """The shares of other rules lost, and of found rules false. A share of no rules is left out."""
    others = [rule for rule in true if rule.conclusion[0] not in sensitive]
    lost = {"lost_rules": 1 - _share(others, found)} if others else {}
    return lost | ({"false_rules": 1 - _share(found, true)} if found else {})
