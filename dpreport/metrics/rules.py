"""Association rules, and how many of them protection hides, loses or invents."""

import math
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dpreport.model import Ints

# A column's position and one of its cells.
Item = tuple[int, int]
# The cell of a value that takes part in no rule, such as a suppressed one.
NO_ITEM = -1


class Rule(NamedTuple):
    conditions: tuple[Item, ...]
    conclusion: Item


class Strength(NamedTuple):
    rows: int
    confidence: float


def _frequent(
    columns: Sequence[Ints], counts: Ints, least: int, longest: int
) -> Iterator[tuple[tuple[Item, ...], int]]:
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

    def extend(
        sets: list[tuple[Item, ...]], entries: Ints, held: Ints, start: int
    ) -> Iterator[tuple[tuple[Item, ...], int]]:
        rows = weights[entries]
        for column in range(start, len(columns)):
            span = len(common[column]) + 1
            keys = held * span + ranks[column][entries]
            tally = np.bincount(keys, rows)
            often = tally >= least
            often[::span] = False
            found = np.flatnonzero(often).tolist()
            longer = [(*sets[x // span], (column, common[column][x % span - 1])) for x in found]
            yield from zip(longer, map(int, tally[found]), strict=True)
            if longer and len(longer[0]) < longest:
                kept = often[keys]
                yield from extend(longer, entries[kept], often.cumsum()[keys[kept]] - 1, column + 1)

    return extend([()], np.arange(len(counts)), np.zeros(len(counts), dtype=np.int64), 0)


def mine(
    columns: Sequence[Ints], counts: Ints, *, support: float, confidence: float, conditions: int
) -> dict[Rule, Strength]:
    """The rules with one conclusion and up to so many conditions. Both thresholds are inclusive."""
    least = max(math.ceil(support * counts.sum() - 1e-9), 1)
    rows = dict(_frequent(columns, counts, least, conditions + 1))
    rules = {}
    for items, holding in rows.items():
        for i in range(len(items)) if len(items) > 1 else ():
            rest = items[:i] + items[i + 1 :]
            if (share := holding / rows[rest]) >= confidence:
                rules[Rule(rest, items[i])] = Strength(holding, share)
    return rules


def _share(rules: Collection[Rule], among: Collection[Rule]) -> float:
    return sum(rule in among for rule in rules) / len(rules)


def hiding_failure(
    true: Collection[Rule], found: Collection[Rule], column: int
) -> dict[str, float]:
    """Empty where the original has no rule that concludes a value of this column."""
    sensitive = [rule for rule in true if rule.conclusion[0] == column]
    return {"hiding_failure": _share(sensitive, found)} if sensitive else {}


def side_effects(
    true: Collection[Rule], found: Collection[Rule], sensitive: Collection[int]
) -> dict[str, float]:
    """A share of no rules is left out."""
    others = [rule for rule in true if rule.conclusion[0] not in sensitive]
    lost = {"lost_rules": 1 - _share(others, found)} if others else {}
    return lost | ({"false_rules": 1 - _share(found, true)} if found else {})
