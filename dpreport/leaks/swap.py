"""The control for an attack whose success depends on the size of the table that it is aimed at.

The larger a table, the likelier a row has a match in it, and the less likely a description fits
just one person. So a holdout a fraction t of the original's size cannot stand in for it. Instead
the holdout takes the place of a random t of the original's people, which keeps the size, and the
loss of success is divided by t. With t = 1 that is the plain attack on the holdout. Whatever t
is, the loss has mean 0 if members and outsiders are exchangeable.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import binom

from dpreport.leaks.contest import Rate
from dpreport.leaks.tables import Tables
from dpreport.model import Bools, Floats, Ints

# A description that fits more people than this fares the same whoever is swapped.
CROWD = 64


@dataclass(frozen=True)
class Matches:
    """Try `tries[i]` matched the real rows of kind `kinds[i]`. `weights` says how often each try
    was made, and `real` gives each real row's kind."""

    tries: Ints
    kinds: Ints
    weights: Ints
    real: Ints


def swapped(tables: Tables, matches: Matches, *, alone: bool) -> tuple[Rate, Rate, float]:
    """The rate of success, the control's, and a bound on the deviation of their difference.

    A try succeeds if it matches anyone, or with `alone` if it matches exactly one person.
    """
    is_member, total = tables.is_member, int(matches.weights.sum())
    people = len(is_member)
    share = np.count_nonzero(~is_member) / np.count_nonzero(is_member)
    # Of a holdout that is the larger, a random part of the original's size is swapped in.
    swap = _Swap(min(share, 1), min(1 / share, 1), alone)
    held, holder = np.divmod(np.unique(matches.real * people + tables.people), people)

    def matched(counted: Bools) -> Floats:
        of_kind = np.bincount(held, counted[holder], matches.kinds.max(initial=0) + 1)
        found = np.bincount(matches.tries, of_kind[matches.kinds], len(matches.weights))
        return found.astype(np.float64)

    members, outsiders = matched(is_member), matched(~is_member)
    weights = matches.weights / total
    success = float(matches.weights @ swap.success(members)) / total
    chance = float(np.clip(success - weights @ swap.loss(members, outsiders), 0, 1))

    # Two tries that match j and k people, i of them the same, have a correlation of at most
    # i / √(jk) (Dembo, Kagan and Shepp, 2001). Summing by person first gives that bound.
    sizes, size = np.unique(members + outsiders, return_inverse=True)
    each = weights * (swap.deviation(sizes, 1 / (1 + share)) / np.sqrt(sizes.clip(1)))[size]
    of_kind = np.bincount(matches.kinds, each[matches.tries], held.max() + 1)
    spread = float(np.linalg.norm(np.bincount(holder, of_kind[held])))
    return Rate(success, total), Rate(chance, total), spread


@dataclass(frozen=True)
class _Swap:
    """Each member leaves with chance `leave`, and each outsider comes in with chance `enter`."""

    leave: float
    enter: float
    alone: bool

    def success(self, members: Floats) -> Floats:
        return np.asarray(members == 1 if self.alone else members > 0, np.float64)

    def loss(self, members: Floats, outsiders: Floats) -> Floats:
        """The success before the swap, less its mean after, scaled up to a swap of everyone."""
        no_member, one_member = _none_and_one(members, 1 - self.leave)
        no_outsider, one_outsider = _none_and_one(outsiders, self.enter)
        after = 1 - no_member * no_outsider
        if self.alone:
            after = one_member * no_outsider + no_member * one_outsider
        return (self.success(members) - after) / self.leave

    def deviation(self, sizes: Floats, membership: float) -> Floats:
        """Of the loss of a try that matches so many people, each a member by this chance."""
        members = np.arange(CROWD + 1.0)
        outsiders = sizes.clip(max=10_000)[:, None] - members
        chances = binom(members + outsiders, members) * membership**members
        chances *= np.where(outsiders < 0, 0, (1 - membership) ** outsiders.clip(0))
        return np.asarray(np.sqrt((chances * self.loss(members, outsiders.clip(0)) ** 2).sum(1)))


def _none_and_one(people: Floats, chance: float) -> tuple[Floats, Floats]:
    return (1 - chance) ** people, people * chance * (1 - chance) ** (people - 1).clip(0)
