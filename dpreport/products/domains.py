"""Finding the labels and the bounds that a config leaves open, inside a release's own budget.

Each person votes for one of their labels, and a label is public once its noisy votes pass a
threshold. A cheap first round finds the common labels. If it leaves many people over, they vote
again for those of their labels that were not found. A number's or a date's bounds come from a
coarse noisy histogram, and then a finer one.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from dpreport.config import Config
from dpreport.model import Floats
from dpreport.privacy.budget import PrivacyBudget, Sensitivity
from dpreport.privacy.calibration import NoiseMechanism
from dpreport.privacy.contribution_bounding import WHOLE, Norm
from dpreport.privacy.filter import Filter
from dpreport.privacy.magnitudes import clear_of_noise
from dpreport.privacy.partition_selection import threshold_for
from dpreport.schema.conditions import known_range
from dpreport.schema.domain import MISSING, OTHER, Domain, bin_edges, numeric_fill, period_starts
from dpreport.schema.labels import fill_label
from dpreport.schema.queries import Axis, PersonQuery, Query, VoteQuery
from dpreport.schema.table import Answers

# The parts of the budget for the two rounds of all the columns, and of each round for its voters.
FIRST, SECOND, _VOTERS = 0.1, 0.4, 0.15
# The chance, for a whole table, that any label which one person alone holds is published.
ANY_SINGLE = 0.005
# There is no second round where fewer than this share of the people have a label left over.
_LEFT_OVER = 0.005
# The first histogram of a number has these edges, and that of a date the years 1800 to 2200.
_POWERS = 2.0 ** np.arange(-20, 54)
_YEARS = -62_091, 84_006
# The second has about so many bins.
_FINER = 50


@dataclass(frozen=True)
class Finder:
    """Finds columns' domains. Of a column in `wanted`, only so many labels are of use."""

    config: Config
    answers: Answers
    mechanism: NoiseMechanism
    filter: Filter
    wanted: Mapping[str, float] = field(default_factory=dict)

    def domains(self, columns: Sequence[str]) -> dict[str, Domain]:
        """Each column's domain. What the columns do not need stays in the filter."""
        whole, labelled = self.filter.budget, [x for x in columns if self._kind(x) == "category"]
        first, later = (whole * share / len(columns) for share in (FIRST, SECOND))
        delta, chance = (x / 2 / max(len(labelled), 1) for x in (whole.delta, ANY_SINGLE))
        self.answers.fetch(VoteQuery(x) for x in labelled)
        found = {x: self._bounds(x, first, later) for x in columns if x not in labelled}
        votes, again = {}, {}
        for column in labelled:
            people, _ = self._voters(VoteQuery(column), first * _VOTERS)
            votes[column] = self._passed(VoteQuery(column), first, delta, chance, people)
            if len(votes[column]) < 2 * self.wanted.get(column, math.inf):
                rest = VoteQuery(column, tuple(sorted(votes[column])))
                most, blur = self._voters(rest, later * _VOTERS / 2)
                if most - 4 * blur > max(_LEFT_OVER * people, 2 * blur):
                    again[column] = rest, most
        share = whole * SECOND * len(labelled) / len(columns) / max(len(again), 1)
        for column, (rest, most) in again.items():
            votes[column] |= self._passed(rest, share, delta, chance, most)
        return found | {x: self._labels(x, own) for x, own in votes.items()}

    def _kind(self, column: str) -> str:
        return self.config.attribute(column).declared_type or "category"

    def _voters(self, query: VoteQuery, budget: PrivacyBudget) -> tuple[float, float]:
        """More than the number of people who vote, and the scale of the noise on that."""
        true = np.array([sum(self.answers.votes(query).values())])
        moved, budget = Sensitivity.in_one_cell(1), replace(budget, delta=0)
        found = self.filter.measure(query, true, self.mechanism, moved, budget)
        return max(float(found.counts[0]), 0) + 6 * found.scale, found.scale

    def _passed(
        self, query: VoteQuery, budget: PrivacyBudget, delta: float, chance: float, people: float
    ) -> dict[str, int]:
        """The spellings that pass. The more `people` could each hold one alone, the fewer do."""
        budget = replace(budget * (1 - _VOTERS), delta=min(delta, chance / (people + 1)))
        return self.filter.select_counts(self.answers.votes(query), threshold_for(budget))

    def _labels(self, column: str, votes: Mapping[str, int]) -> Domain:
        """The labels from the commonest down, each spelt as most of the noisy votes had it."""
        settings = self.config.attribute(column)
        domain, fill = Domain.of_labels([], settings, MISSING), fill_label(settings)
        ranked = sorted(votes, key=lambda x: (-votes[x], x))
        spelt: dict[str, str] = {}
        for label in (*ranked, *filter(None, [fill]), settings.other or OTHER):
            spelt.setdefault(domain.key(label), label)
        for blank in ("", MISSING):
            spelt.pop(domain.key(blank), None)
        other = spelt[domain.key(settings.other or OTHER)]
        labels = (*(x for x in spelt.values() if x != other), other)
        return replace(domain, declared=True, categories=labels, other=other)

    def _bounds(self, column: str, first: PrivacyBudget, later: PrivacyBudget) -> Domain:
        settings = self.config.attribute(column)
        kind = settings.declared_type or "real"
        fill, within = numeric_fill(column, settings, kind), known_range(self.config, column)
        domain = Domain(kind, True, MISSING if fill is None else None, fill=fill, within=within)
        powers = _POWERS[_POWERS >= 1] if domain.whole else _POWERS
        edges: Floats = np.array([*-powers[::-1], 0, *powers])
        if kind == "date":
            edges = np.array(period_starts("year", *_YEARS))
        ends = self._span(column, domain, edges, first / 2)
        ends = ends or self._span(column, domain, edges, later / 2)
        if not ends:
            # Too few people are in any bin to tell where they are, so all share one.
            return replace(domain, edges=(float(edges[0]), float(edges[-1])))
        if kind == "date":
            edges = np.array([ends[0], *period_starts("month", ends[0], ends[1] - 1), ends[1]])
        else:
            step = 10.0 ** math.floor(math.log10((ends[1] - ends[0]) / _FINER * 3))
            step = max(step, 1) if domain.whole else step
            edges = step * np.arange(ends[0] // step, -(-ends[1] // step) + 1, dtype=np.float64)
        low, high = self._span(column, domain, edges, first / 2) or ends
        bounds = float(f"{low:.12g}"), float(f"{high - domain.whole:.12g}")
        bins = "auto" if settings.bins == "sturges" else settings.bins
        return replace(domain, edges=tuple(bin_edges(bins, bounds, whole=domain.whole, rows=0)))

    def _span(
        self, column: str, domain: Domain, edges: Floats, budget: PrivacyBudget
    ) -> tuple[float, float] | None:
        """From the start of the first bin that clearly holds people, to the end of the last."""
        bins = replace(domain, edges=tuple(edges.tolist()))
        query = Query((Axis(column, bins, tuple(range(bins.regular))),))
        true = self.answers.by_person(PersonQuery(query, query, 1)).scaled(Norm(1, 1))
        moved, budget = Sensitivity.in_one_cell(WHOLE), replace(budget, delta=0)
        found = self.filter.measure(query, true, self.mechanism, moved, budget)
        seen = np.flatnonzero(clear_of_noise(found.counts / found.scale, budget.power))
        return (float(edges[seen[0]]), float(edges[seen[-1] + 1])) if len(seen) else None
