"""An attack beside its control, and verdicts that allow for the number of attacks tried."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from scipy.special import betainc, betaincinv, binom, ndtri

from dpreport.auditing.tables import Tables
from dpreport.model import Bools, Floats, Ints, Model, significant

Measure = Literal["copies", "singling_out", "linkage", "inference"]
Attack = Literal[
    "exact", "near", "subset", "rare", "identifier", "combination", "value", "halves", "nearest"
]
Control = Literal["holdout", "original"]
Verdict = Literal["leak", "no-evidence", "not-measured"]
MEASURES: tuple[Measure, ...] = get_args(Measure)

# The chance that a table which leaks nothing is flagged, by all the attacks together.
FALSE_ALARMS = 0.01
# A description that fits more people than this fares the same whoever is swapped.
CROWD = 64
# The shared rows that an attack offers as examples.
EXAMPLES = 5
# The number of tries of a rate that is worked out, and not estimated.
KNOWN = 1e9


@dataclass(frozen=True)
class Rate:
    """A share of successes. Where tries depend on each other, `tries` is what they are worth."""

    share: float
    tries: float

    def limits(self, tail: float) -> tuple[float, float]:
        """The Clopper–Pearson limits. The truth lies beyond each with chance at most `tail`."""
        hits = self.share * self.tries
        misses = self.tries - hits
        low = betaincinv(hits, misses + 1, tail) if hits > 0 else 0
        high = betaincinv(hits + 1, misses, 1 - tail) if misses > 0 else 1
        return float(low), float(high)


@dataclass(frozen=True)
class Proof:
    """A significance test on a share `weight` of the tries, the best of about `searched`."""

    real: Rate
    chance: Rate
    weight: float = 1
    searched: int = 1

    @property
    def p(self) -> float:
        """The exact conditional test of two rates, on their hits or else on their misses."""
        ours, theirs = self.real, self.chance
        share = ours.tries / (ours.tries + theirs.tries)
        hits, misses = ours.share * ours.tries, (1 - theirs.share) * theirs.tries
        if ours.share <= theirs.share:
            return 1
        by_hits = betainc(hits, theirs.share * theirs.tries + 1, share)
        by_misses = betainc(misses, ours.tries - hits + 1, 1 - share)
        return float(min(by_hits, by_misses) * self.searched)

    def low(self, tail: float) -> float:
        """The least risk that it shows, as a share of all the tries."""
        if self.p >= tail:
            return 0
        return self.weight * _risk(self.real, self.chance, tail / self.searched)[1]


@dataclass(frozen=True)
class Contest:
    """How an attack fared on the original's people (`real`) and on its control (`chance`).

    `spread` is a floor under the standard deviation of the difference, where the tries share
    their targets. `examples` pairs a few shared rows with the real rows that they match.
    Where there are `proofs`, the two rates only estimate the risk, and the proofs give its lower
    limit. A `search` is for a special kind of leak, and is reported only if it finds one.
    """

    measure: Measure
    attack: Attack
    columns: list[str]
    tries: int
    real: Rate
    chance: Rate
    spread: float = 0
    control: Control = "holdout"
    examples: tuple[tuple[int, int], ...] = ()
    proofs: tuple[Proof, ...] = ()
    search: bool = False

    def risk(self, tail: float) -> tuple[float, float, float]:
        """(real − chance) / (1 − chance), with its lower and upper limits. Any may be negative."""
        value, low, high = _risk(self.real, self.chance, tail, self.spread)
        if self.proofs and (low := max(x.low(tail) for x in self.proofs)) > 0:
            return max(value, low), low, max(high, low)
        return value, low, high

    def can_tell(self, tail: float) -> bool:
        """Whether even an attack that never failed would stand out from the control."""
        return _risk(Rate(1, self.real.tries), self.chance, tail, self.spread)[1] > 0


def _risk(real: Rate, chance: Rate, tail: float, spread: float = 0) -> tuple[float, float, float]:
    """The risk, which is 1 less the ratio of the failure rates, and its confidence limits.

    Those are recovered from each rate's own limits (Donner and Zou, 2012).
    """
    a, c = real.share, chance.share
    (a_low, a_high), (c_low, c_high) = real.limits(tail), chance.limits(tail)
    margin = float(ndtri(tail)) * spread
    c_low = max(0, min(c_low, c - _other_side(margin, a_high - a)))
    c_high = min(1, max(c_high, c + _other_side(margin, a - a_low)))
    least = _least_ratio(1 - a, 1 - a_high, 1 - c, 1 - c_low)
    inverse = _least_ratio(1 - c, 1 - c_high, 1 - a, 1 - a_low)
    value = (a - c) / (1 - c) if c < 1 else 0
    return value, 1 - 1 / inverse if inverse else -math.inf, 1 - least


def _other_side(hypotenuse: float, side: float) -> float:
    return math.sqrt(max(hypotenuse**2 - side**2, 0))


def _least_ratio(top: float, top_low: float, bottom: float, bottom_high: float) -> float:
    """The lesser root R of (top − R bottom)² = (top − top_low)² + R² (bottom_high − bottom)²."""
    constant, square = top_low * (2 * top - top_low), bottom_high * (2 * bottom - bottom_high)
    root = top * bottom + math.sqrt(max((top * bottom) ** 2 - constant * square, 0))
    return constant / root if root else 0


class Finding(Model):
    """One attack. It succeeded in a share `success` of its tries, and `baseline` on its control.

    `value` is the share of the tries that the control would have failed in which it succeeded.
    The verdict is a leak exactly where `low` is above 0.
    """

    measure: Measure
    attack: Attack
    columns: list[str]
    control: Control
    tries: int
    success: float
    baseline: float
    value: float
    low: float
    high: float
    verdict: Verdict


class Leaks(Model):
    """Every attack's finding, strongest first. `examples` pairs shared rows with real ones."""

    findings: list[Finding]
    examples: list[tuple[int, int]] = []

    @property
    def verdict(self) -> Verdict:
        return self.findings[0].verdict if self.findings else "not-measured"

    def of(self, measure: Measure) -> list[Finding]:
        return [x for x in self.findings if x.measure == measure]

    def overall(self, measure: Measure) -> Finding | None:
        """The attack whose interval starts highest, or None if the measure was not measured."""
        measured = [x for x in self.of(measure) if x.verdict != "not-measured"]
        if not measured:
            return None
        best = measured[0]
        if (
            best.verdict == "leak"
            and best.attack in ("near", "subset")
            and best.control == "original"
        ):
            # The share that is plain without a holdout does not shrink with one.
            measured = [x for x in measured if x.control == "original"]
        # Exact copies are counted, and near ones only estimated. An attack on one column's values
        # says nothing of the other columns. So these stand, unless another attack shows more.
        for attack in ("exact", "combination", "near", "subset"):
            usual = next((x for x in measured if x.attack == attack), None)
            if usual and usual.verdict == best.verdict and best.low <= usual.value:
                return best if best.attack == "identifier" and best.low > 2 * usual.low else usual
        return best


def judge(contests: Sequence[Contest]) -> Leaks:
    """The attacks' verdicts.

    Those with each kind of control share half of FALSE_ALARMS equally (Bonferroni), so a holdout
    takes nothing from those that need none. An attack that was set against both is reported once.
    """
    tried = Counter(x.control for x in contests)
    judged = []
    for contest in contests:
        tail = FALSE_ALARMS / 2 / tried[contest.control]
        found = _finding(contest, tail)
        if found.verdict == "leak" or not contest.search:
            rank = found.verdict == "leak", contest.can_tell(tail), contest.risk(tail)[1]
            judged.append((rank, found, contest.examples))

    def preference(found: Finding) -> tuple[bool, bool, bool]:
        """A leak that needs no holdout is the surest, and of the rest the holdout's says more."""
        leak = found.verdict == "leak"
        return leak, found.verdict != "not-measured", leak == (found.control == "original")

    judged.sort(key=lambda x: (preference(x[1]), x[0]))
    once = {(x[1].attack, *x[1].columns): x for x in judged}
    ranked = sorted(once.values(), key=lambda x: x[0], reverse=True)
    shown = [x for x in ranked if x[2] and x[1].verdict == ranked[0][1].verdict]
    rows = sorted(
        (x for x in shown if x[1].attack != "identifier"), key=lambda x: x[1].attack != "rare"
    )
    named = [x for x in shown if x[1].attack == "identifier"]
    examples = [*dict.fromkeys(pair for x in rows for pair in x[2])][:EXAMPLES]
    examples += [pair for x in named[:1] for pair in x[2] if pair not in examples]
    return Leaks(findings=[x[1] for x in ranked], examples=examples)


def _finding(contest: Contest, tail: float) -> Finding:
    figures = [contest.real.share, contest.chance.share, *contest.risk(tail)]
    success, baseline, value, low, high = significant(np.clip(figures, 0, 1).round(12)).tolist()
    quiet: Verdict = "no-evidence" if contest.can_tell(tail) else "not-measured"
    return Finding(
        measure=contest.measure,
        attack=contest.attack,
        columns=contest.columns,
        control=contest.control,
        tries=contest.tries,
        success=success,
        baseline=baseline,
        value=value,
        low=low,
        high=high,
        verdict="leak" if low > 0 else quiet,
    )


@dataclass(frozen=True)
class Matches:
    """The real rows that an attack's tries matched: try `tries[i]`, those of kind `kinds[i]`.

    `weights` says how often each try was made, and `real` gives each real row's kind.
    """

    tries: Ints
    kinds: Ints
    weights: Ints
    real: Ints


def swapped(tables: Tables, matches: Matches, *, alone: bool) -> tuple[Rate, Rate, float]:
    """The rate of success, the control's, and a bound on the deviation of their difference.

    A try succeeds if it matches anyone, or with `alone` if it matches exactly one person.

    The larger a table, the likelier a row has a match in it, and the less likely a description fits
    just one person. So a holdout a fraction t of the original's size cannot stand in for it.
    Instead the holdout takes the place of a random t of the original's people, which keeps the
    size, and the loss of success is divided by t. With t = 1 that is the plain attack on the
    holdout. Whatever t is, the loss has mean 0 if members and outsiders are exchangeable.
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
        """The loss's standard deviation, where a try matches so many people of this membership."""
        members = np.arange(CROWD + 1.0)
        outsiders = sizes.clip(max=10_000)[:, None] - members
        chances = binom(members + outsiders, members) * membership**members
        chances *= np.where(outsiders < 0, 0, (1 - membership) ** outsiders.clip(0))
        return np.asarray(np.sqrt((chances * self.loss(members, outsiders.clip(0)) ** 2).sum(1)))


def _none_and_one(people: Floats, chance: float) -> tuple[Floats, Floats]:
    return (1 - chance) ** people, people * chance * (1 - chance) ** (people - 1).clip(0)
