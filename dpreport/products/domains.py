"""Finding the labels and the bounds that a config leaves open, inside a release's own budget.

Each person votes for one of their labels, and a label is public once its noisy votes pass a
threshold. A cheap first round finds the common labels. If it leaves many people over, they vote
again for those of their labels that were not found. A number's or a date's bounds come from a
coarse noisy histogram, and then a finer one.
"""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dpreport.config import Config
from dpreport.config.fields import PERIODS
from dpreport.errors import InputError
from dpreport.model import AttributeType, Bools, Floats
from dpreport.privacy.budget import PrivacyBudget, Sensitivity
from dpreport.privacy.calibration import NoiseMechanism
from dpreport.privacy.contribution_bounding import WHOLE, Norm
from dpreport.privacy.filter import Filter
from dpreport.privacy.magnitudes import clear_of_noise
from dpreport.privacy.partition_selection import threshold_for
from dpreport.schema.conditions import known_range
from dpreport.schema.domain import (
    AUTO_BINS,
    MISSING,
    MISSING_OR_OTHER,
    OTHER,
    Domain,
    bin_edges,
    numeric_fill,
    period_starts,
    round_outwards,
)
from dpreport.schema.labels import fill_label
from dpreport.schema.queries import Axis, PersonQuery, Query, VoteQuery
from dpreport.schema.table import Answers

# The parts of a column's budget for its two rounds, and of each round for counting its voters.
FIRST, SECOND, _VOTERS = 0.2, 0.8, 0.15
# The most that it spends of a filter which it shares.
_SHARED = 0.5
# The part of a column's budget for the coarse histogram, where nothing is to be saved.
COARSE = 0.7
# The chance, for a whole table, that any label which one person alone holds is published.
ANY_SINGLE = 0.005
# There is no second round where fewer than this share of the people have a label left over.
_LEFT_OVER = 0.005
# The first histogram of a number has these edges, and that of a date the years 1800 to 2200.
_POWERS = 2.0 ** np.arange(-20, 50)
_YEARS = -62_091, 84_006
# The second has about so many bins. It moves an end in only if it shows this share of the people
# in the first's bin there, since a tail that is spread over its bins may be lost in the noise.
_FINER, _HELD = 50, 0.9
# Automatic bins widen where half of the people are in this first part of the range.
_SKEWED = 0.05


def threshold_delta(config: Config, epsilon: float | None = None) -> float:
    """The δ for the thresholds of a spend of this ε: a tenth of the policy's, once totalled.

    Where ε is still to be settled, it is the most that a usual limit on a change of values allows.
    """
    policy = config.policy
    epsilon = min((policy.total_epsilon or math.inf) / 2, 10) if epsilon is None else epsilon
    growth = 1 + math.exp(min(epsilon, 600)) if policy.protects == "values" else 1
    return (policy.delta or 1e-6) / 10 / growth


def vote_delta(delta: float, columns: int, people: float) -> float:
    """The δ of one round's threshold, where so many `columns` share `delta`.

    It bounds the chance that a given person's own label passes. That for the whole table is at
    most δ times the `people` who vote, which sets a second limit.
    """
    return min(delta, ANY_SINGLE / (people + 1)) / 2 / columns


@dataclass(frozen=True)
class Finder:
    """Finds columns' domains. Of a column in `wanted`, only so many labels are of use.

    It spends at most half of the filter, and as little as will do. With `weights` the filter is its
    own, and each column takes all of its part. A domain holds the labels or values that are `named`
    for it. `heights` has each column's last threshold.
    """

    config: Config
    answers: Answers
    mechanism: NoiseMechanism
    filter: Filter
    wanted: Mapping[str, float] = field(default_factory=dict)
    weights: Mapping[str, float] = field(default_factory=dict)
    named: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    heights: dict[str, int] = field(default_factory=dict)

    def domains(self, columns: Sequence[str]) -> dict[str, Domain]:
        """Each column's domain. What the columns do not need stays in the filter."""
        whole = self.filter.budget * (1 if self.weights else _SHARED)
        parts = whole.split([self.weights.get(x, 1) for x in columns])
        budgets = dict(zip(columns, parts, strict=True))
        labelled = {x: y for x, y in budgets.items() if self._kind(x) == "category"}
        found = {x: self._bounds(x, y) for x, y in budgets.items() if x not in labelled}
        return found | {x: self._labels(x, own) for x, own in self._votes(labelled).items()}

    def _kind(self, column: str) -> AttributeType:
        return self.config.attribute(column).declared_type or "category"

    def _votes(self, budgets: Mapping[str, PrivacyBudget]) -> dict[str, dict[str, int]]:
        """The spellings that pass in either round, with their noisy votes."""

        def passed(query: VoteQuery, budget: PrivacyBudget, people: float) -> dict[str, int]:
            delta = vote_delta(self.filter.budget.delta, len(budgets), people)
            threshold = threshold_for(replace(budget, delta=delta))
            self.heights[query.column] = threshold.height
            return self.filter.select_counts(self.answers.votes(query), threshold)

        self.answers.fetch(map(VoteQuery, budgets))
        votes, again = {}, {}
        for column, budget in budgets.items():
            first, later = budget * FIRST, budget * SECOND
            people, _ = self._voters(VoteQuery(column), first * _VOTERS)
            votes[column] = passed(VoteQuery(column), first * (1 - _VOTERS), people)
            rest = VoteQuery(column, tuple(sorted(votes[column])))
            if self.weights:
                votes[column] |= passed(rest, later, people)
            elif len(votes[column]) < 2 * self.wanted.get(column, math.inf):
                most, blur = self._voters(rest, later * _VOTERS / 2)
                if most - 4 * blur > max(_LEFT_OVER * people, 2 * blur):
                    again[column] = rest, most
        for column, (rest, most) in again.items():
            # The columns that vote again take the parts of those that do not.
            share = budgets[column] * SECOND * len(budgets) / len(again)
            votes[column] |= passed(rest, share * (1 - _VOTERS), most)
        return votes

    def _voters(self, query: VoteQuery, budget: PrivacyBudget) -> tuple[float, float]:
        """More than the number of people who vote, and the scale of the noise on that."""
        true = np.array([sum(self.answers.votes(query).values())])
        moved, budget = Sensitivity.in_one_cell(1), replace(budget, delta=0)
        found = self.filter.measure(query, true, self.mechanism, moved, budget)
        return max(float(found.counts[0]), 0) + 6 * found.scale, found.scale

    def _labels(self, column: str, votes: Mapping[str, int]) -> Domain:
        """The labels from the commonest down, each spelt as most of the noisy votes had it."""
        settings = self.config.attribute(column)
        domain, fill = Domain.of_labels([], settings, MISSING), fill_label(settings)
        ranked = sorted(votes, key=lambda x: (-votes[x], x))
        spelt: dict[str, str] = {}
        known = (*self.named.get(column, ()), *filter(None, [fill]), settings.other or OTHER)
        for label in (*map(str.strip, ranked), *known):
            spelt.setdefault(domain.key(label), label)
        for blank in {"", MISSING, MISSING_OR_OTHER}.difference(known):
            spelt.pop(domain.key(blank), None)
        other = spelt[domain.key(settings.other or OTHER)]
        labels = (*(x for x in spelt.values() if x != other), other)
        return replace(domain, declared=True, categories=labels, other=other)

    def _bounds(self, column: str, budget: PrivacyBudget) -> Domain:
        """Bins over the range that clearly holds people, rounded outwards."""
        settings, kind = self.config.attribute(column), self._kind(column)
        fill, within = numeric_fill(column, settings, kind), known_range(self.config, column)
        domain = Domain(kind, True, MISSING if fill is None else None, fill=fill, within=within)
        *tries, finer = (COARSE, 1 - COARSE) if self.weights else (FIRST / 2, SECOND / 2, FIRST / 2)
        edges = coarse_edges(kind)
        for share in tries:
            if (people := self._people(column, domain, edges, budget * share)).any():
                break
        else:
            # Too few people are in any bin to tell where they are, so all share one.
            return replace(domain, edges=(float(edges[0]), float(edges[-1])))
        low, high = span(edges, people > 0)
        bins = "auto" if settings.bins == "sturges" else settings.bins
        near = people[np.abs(edges[1:] + edges[:-1]) / 2 <= _SKEWED * max(high, -low)].sum()
        few = kind == "date" or (domain.whole and high - low <= AUTO_BINS)
        if near > people.sum() / 2 and not few:
            # Even bins would be too thin to show the tail.
            bins = "log" if bins == "auto" else bins
        else:
            fine = _finer_edges(domain, low, high)
            seen = self._people(column, domain, fine, budget * finer)
            held = np.histogram((fine[1:] + fine[:-1]) / 2, edges, weights=seen)[0]
            first, last = (held >= _HELD * people)[people > 0][[0, -1]]
            low = span(fine, seen > 0)[0] if first else low
            high = span(fine, seen > 0)[1] if last else high
        ends = np.clip([low, high - domain.whole], *within).tolist()
        ends += [*self.named.get(column, ()), *([] if fill is None else [fill])]
        low, high = min(ends), max(ends)
        bounds = low, max(high, low + 1)
        bounds = bounds if kind == "date" else round_outwards(low, high, whole=domain.whole)
        # A run cannot refuse on its noise, so a period that makes too many bins gives way to the
        # next. `check_periods` has refused the tables on which that is usual.
        periods = PERIODS[::-1]
        *shorter, longest = periods[periods.index(bins) :] if bins in periods else (bins,)
        for each in shorter:
            with suppress(InputError):
                return _binned(domain, each, bounds)
        return _binned(domain, longest, bounds)

    def _people(self, column: str, domain: Domain, edges: Floats, budget: PrivacyBudget) -> Floats:
        """The noisy people in each bin that stands clear of the noise. Each counts once in all."""
        bins = replace(domain, edges=tuple(edges.tolist()))
        query = Query((Axis(column, bins, tuple(range(bins.regular))),))
        true = self.answers.by_person(PersonQuery(query, query, 1)).scaled(Norm(1, 1))
        moved, budget = Sensitivity.in_one_cell(WHOLE), replace(budget, delta=0)
        found = self.filter.measure(query, true, self.mechanism, moved, budget)
        return np.where(clear_of_noise(found.counts / found.scale, budget.power), found.counts, 0)


def coarse_edges(kind: AttributeType) -> Floats:
    """The edges of the first histogram: years, or powers of two either way from zero."""
    if kind == "date":
        return np.array(period_starts("year", *_YEARS))
    powers = _POWERS[_POWERS >= 1] if kind == "integer" else _POWERS
    return np.array([*-powers[::-1], 0, *powers])


def span(edges: Floats, seen: Bools) -> tuple[float, float]:
    """From the start of the first bin that was seen, to the end of the last."""
    first, last = np.flatnonzero(seen)[[0, -1]]
    return float(f"{edges[first]:.12g}"), float(f"{edges[last + 1]:.12g}")


def _finer_edges(domain: Domain, low: float, high: float) -> Floats:
    if domain.type == "date":
        return np.array([low, *period_starts("month", low, high - 1), high])
    step = 10.0 ** math.floor(math.log10((high - low) / _FINER * 3))
    step = max(step, 1) if domain.whole else step
    return np.asarray(step * np.arange(low // step, -(-high // step) + 1, dtype=np.float64))


def _binned(domain: Domain, bins: Any, bounds: tuple[float, float]) -> Domain:
    return replace(domain, edges=tuple(bin_edges(bins, bounds, whole=domain.whole, rows=0)))


def unseen(domain: Domain) -> bool:
    """Whether too few people were seen to find these bounds."""
    return domain.numeric and domain.edges == tuple(coarse_edges(domain.type)[[0, -1]])


def check_periods(config: Config, usual: Mapping[str, Domain]) -> None:
    """Refuse a period that makes too many bins of the dates that a run usually finds."""
    for name, domain in usual.items():
        if (bins := config.attribute(name).bins) in PERIODS and not unseen(domain):
            try:
                _binned(domain, bins, domain.bounds)
            except InputError as error:
                at = config.at("attributes", name, "bins")
                raise InputError(f"{at}: {error} Nothing was spent.") from None


def in_order(domain: Domain) -> Domain:
    """A found domain with its labels sorted, and the one for all others last."""
    if domain.numeric:
        return domain
    *labels, other = domain.categories
    return replace(domain, categories=(*sorted(labels, key=_natural), other))


def _natural(label: str) -> list[str]:
    """A sort key that puts "[9-10)" before "[10-20)"."""
    return [x.zfill(30) if x.isdigit() else x for x in re.split(r"([0-9]+)", label.casefold())]
