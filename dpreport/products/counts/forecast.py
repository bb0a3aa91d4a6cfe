"""The forecast of counts whose labels or bounds an export must first find."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from dpreport.model import RARE, Bools, Floats, Guarantee
from dpreport.privacy.magnitudes import SPARE, clear_of_noise
from dpreport.products.counts.histogram import finding_share
from dpreport.products.domains import (
    COARSE,
    SECOND,
    coarse_edges,
    span,
    threshold_delta,
    vote_delta,
)
from dpreport.schema.attribute import Values
from dpreport.studies.base import Context, Simulator
from dpreport.studies.counts import CountsSimulator

# A label is relied on where its votes pass the threshold by this many scales of the noise.
_CLEAR = 2


@dataclass(frozen=True)
class FoundCounts(CountsSimulator):
    """Counts with what finding their cells costs: a part of ε, and the cells that are missed.

    There are so many `people` to a row, and each threshold has the δ of `selection`.
    """

    people: float = 1
    selection: float = 0

    @classmethod
    def of(cls, simulator: Simulator, context: Context) -> Simulator:
        """The simulator as an export would run it."""
        attribute, marginals = simulator.attribute, context.marginals
        if attribute.domain.declared or not isinstance(simulator, CountsSimulator):
            return simulator
        people = marginals.profile.cap.people if marginals.profile.cap else attribute.rows
        columns = sum(not (x.domain.declared or x.domain.numeric) for x in marginals.attributes)
        delta = vote_delta(threshold_delta(context.config), max(columns, 1), people)
        return cls(**vars(simulator), people=people / attribute.rows, selection=delta)

    @property
    def guarantee(self) -> Guarantee:
        return "formal"

    def histograms(self, epsilon: float, trials: int, rng: np.random.Generator) -> Floats:
        counting = epsilon * (1 - finding_share(self.attribute.domain))
        return np.asarray(super().histograms(counting, trials, rng) * self._found(epsilon))

    def errors(
        self, epsilon: float, metrics: Collection[str], trials: int, rng: np.random.Generator
    ) -> dict[str, Floats]:
        """None is under the share of the rows missed, or an even column would seem to need no ε."""
        missed = self.attribute.counts[~self._found(epsilon)].sum() / self.attribute.rows
        errors = super().errors(epsilon, metrics, trials, rng)
        return {metric: np.maximum(x, missed) for metric, x in errors.items()}

    def _found(self, epsilon: float) -> Bools:
        """The cells that a run at this ε can be relied on to find."""
        domain, found = self.attribute.domain, np.ones(self.attribute.domain.size, np.bool_)
        if domain.declared:
            return found
        counts = self.attribute.counts[: domain.regular]
        finding = epsilon * (1 - self.pilot) * finding_share(domain)
        if not domain.numeric:
            height = (_CLEAR - math.log(self.selection)) / (finding * SECOND)
            found[: domain.regular] = counts * self.people >= max(height, RARE)
            return found
        values = self.attribute.values or Values(domain.midpoints, counts)
        edges = coarse_edges(domain.type)
        bins = np.searchsorted(edges[1:-1], values.points, side="right")
        people = np.bincount(bins, values.counts * self.people, len(edges) - 1)
        seen = clear_of_noise(people * finding * COARSE / SPARE, 1)
        found[: domain.regular] = False
        if seen.any():
            first, last = domain.cells(span(edges, seen))
            found[first : last + 1] = True
        return found
