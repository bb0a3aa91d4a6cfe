"""A budget's split among statistics, and the noisy figures that it buys."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from dpreport.model import Bools, Floats
from dpreport.privacy.calibration import GaussianMechanism, NoiseMechanism
from dpreport.privacy.filter import Filter
from dpreport.products.statistics.blocks import Block, blocks_of
from dpreport.products.statistics.overlaps import Adjustment, comparable, equations, overlap
from dpreport.products.statistics.pilot import Seen
from dpreport.products.statistics.statistic import Statistic
from dpreport.schema.queries import PersonQuery, Query
from dpreport.schema.table import Answers

# No block gets less of the budget than this, however little it seems to need.
LEAST_SHARE = 1e-4
# Beside a target that gives way, the others get this much more than they seem to need.
_HEADROOM = 1.2
# Targets that give way keep, between them, at least this part of what the others take.
_GIVING_WAY = 0.4
# A statistic with no `margin` gets at least this part of an equal share, however easy its target.
_LEAST_DEFAULT = 0.25
# Targets that cannot be met get parts of the budget that differ by at most this factor.
_DEAREST = 3
# Figures that may be zero get at most this part of what every other target leaves.
_FOR_FAINT = 0.5


@dataclass(frozen=True)
class Linked:
    """The statistics at these `places` total one thing, and must meet these `equations`."""

    places: list[int]
    equations: sparse.csr_array


def linked(statistics: Sequence[Statistic]) -> list[Linked]:
    """The overlaps that no marginal workload takes care of."""
    kinds = {tuple(i for i, x in enumerate(statistics) if comparable(x, y)) for y in statistics}
    found = [
        Linked(list(x), equations([statistics[i] for i in x], beyond_workloads=True))
        for x in sorted(kinds)
        if x[1:]
    ]
    return [x for x in found if x.equations.shape[0]]


def unrounded(statistics: Sequence[Statistic]) -> list[Statistic]:
    """The statistics, with no rounding where it would undo two tables' agreement."""
    return [
        replace(x, rounded=not any(x is not y and overlap(x, y) for y in statistics))
        for x in statistics
    ]


@dataclass(frozen=True)
class Split:
    """A split that gives every statistic the same error ratio, and so the least worst one.

    Lists run in the order of `statistics`. Margins are at a budget of 1 unless one is given.
    """

    statistics: Sequence[Statistic]
    mechanism: NoiseMechanism
    blocks: Sequence[Block]
    links: Sequence[Linked]
    tolerances: Floats

    @classmethod
    def guessed(cls, statistics: Sequence[Statistic], mechanism: NoiseMechanism) -> "Split":
        """The split from the config alone."""
        tolerances = np.array([x.guessed(mechanism) for x in statistics])
        first = cls(
            statistics, mechanism, blocks_of(statistics, mechanism), linked(statistics), tolerances
        )
        return first.tuned(tolerances)

    def bounded(self, statistics: Sequence[Statistic]) -> "Split":
        """The split for the same statistics, once a pilot has chosen their bounds."""
        if statistics == self.statistics:
            return self
        blocks = [
            replace(x, statistics=[statistics[i] for i in self._places(x)]) for x in self.blocks
        ]
        found = replace(self, statistics=statistics, blocks=blocks, links=linked(statistics))
        return found.tuned(np.array([x.guessed(self.mechanism) for x in statistics]))

    def tuned(self, tolerances: Floats) -> "Split":
        blocks = [x.tuned(tolerances[self._places(x)]) for x in self.blocks]
        return replace(self, blocks=blocks, tolerances=tolerances)

    def within(self, budget: float, seen: Mapping[str, Seen]) -> "Split":
        """This split from the config, adapted to a budget and to what the pilot has `seen`."""
        found = self.aims(budget, seen)
        return self if np.array_equal(found, self.tolerances) else self.tuned(found)

    def aims(self, budget: float, seen: Mapping[str, Seen]) -> Floats:
        """The tolerances to aim at, so that no target starves the others.

        Written margins are served first, then default ones, then those that seem unattainable
        even with the whole budget, and last the groups whose figures may be zero.
        """
        statistics = self.statistics
        piloted = np.array([x.key in seen for x in statistics])
        if not statistics[1:] or not all(piloted | self._settled):
            # Tolerances that were guessed say nothing of what the budget can meet.
            return self.tolerances
        pairs = zip(statistics, self.tolerances, strict=True)
        clear, faint = np.array([seen.get(x.key, (own, own)) for x, own in pairs]).T
        needs = self._alone(clear)
        beyond = needs > budget
        default = piloted & [x.settings.margin is None for x in statistics]
        budget *= self.sharing
        given = np.where(beyond, np.minimum(needs, max(budget, _DEAREST * needs.min())), needs)
        given = np.maximum(given, default * _LEAST_DEFAULT * min(given.sum(), budget) / len(given))
        for later, earlier in ((default & ~beyond, ~default & ~beyond), (beyond, ~beyond)):
            if later.any() and (taken := given[earlier].sum()):
                left = max(budget / _HEADROOM - taken, _GIVING_WAY * taken)
                given[later] *= min(left / given[later].sum(), 1)
        if (more := self._alone(faint) - needs).any():
            given += more * np.clip(_FOR_FAINT * (budget - given.sum()) / more.sum(), 0, 1)
        return np.asarray(clear * (needs / given) ** (1 / self.mechanism.power))

    def _alone(self, tolerances: Floats) -> Floats:
        """The budget that each statistic would need by itself."""
        pairs = zip(self.statistics, tolerances.tolist(), strict=True)
        return np.array([self.mechanism.needs(x.sensitivity, own) for x, own in pairs])

    @cached_property
    def _settled(self) -> Bools:
        return np.array([x.settled(self.mechanism) is not None for x in self.statistics])

    @cached_property
    def sharing(self) -> float:
        """How much further a budget goes because overlapping tables share measurements."""
        together = self.needs(self.tolerances.tolist()).max()
        return float(self._alone(self.tolerances).sum() / together)

    @property
    def queries(self) -> list[Query | PersonQuery]:
        return [x for block in self.blocks for x in block.queries]

    @cached_property
    def block_shares(self) -> Floats:
        needs = np.array([max(x.margins / self.tolerances[self._places(x)]) for x in self.blocks])
        shares = (needs / needs.max()) ** self.mechanism.power
        shares = np.maximum(shares / shares.sum(), LEAST_SHARE)
        return np.asarray(shares / shares.sum())

    @property
    def shares(self) -> Floats:
        """The part of the budget that each statistic's target is responsible for."""
        pairs = zip(self.blocks, self.block_shares, strict=True)
        return np.array(self._in_order([block.dual_weights * share for block, share in pairs]))

    def margins(self, budget: float = 1) -> list[Floats]:
        """The margin of each cell's noise."""
        return [x / budget ** (1 / self.mechanism.power) for x in self._margins]

    def needs(self, tolerances: Sequence[float | Floats]) -> Floats:
        """The whole budget at which each statistic's noise comes within these."""
        with np.errstate(divide="ignore"):
            worst = [np.max(x / y) for x, y in zip(self._margins, tolerances, strict=True)]
        return np.asarray(np.array(worst) ** self.mechanism.power)

    def measure(self, answers: Answers, filter: Filter) -> list[Floats]:
        """The measure stage: each statistic's noisy parts, reconciled, for all that is left."""
        pairs = zip(self.blocks, filter.left.split(self.block_shares.tolist()), strict=True)
        parts = self._in_order([x.measure(answers, filter.stage(budget)) for x, budget in pairs])
        for link, adjustment in zip(self.links, self._adjustments, strict=True):
            cells = adjustment.applied(np.concatenate([parts[i][:, 0] for i in link.places]))
            for i, own in zip(link.places, self._apart(link, cells), strict=True):
                parts[i] = own[:, None]
        return [x * y.possible[:, None] for x, y in zip(parts, self.statistics, strict=True)]

    @cached_property
    def _margins(self) -> list[Floats]:
        scales = self.block_shares ** (-1 / self.mechanism.power)
        pairs = list(zip(self.blocks, scales, strict=True))
        plain = self._in_order([x.margins * y for x, y in pairs])
        variances = self._in_order([x.variances * y**2 for x, y in pairs])
        margins = [np.full(x.cells, y) for x, y in zip(self.statistics, plain, strict=True)]
        # An adjusted cell's noise lies between one draw and a normal one. Take the longer tail.
        mechanism = self.mechanism
        tail = max(
            mechanism.unit / mechanism.variance**0.5,
            GaussianMechanism(mechanism.confidence, 0).unit,
        )
        for link, adjustment in zip(self.links, self._adjustments, strict=True):
            removed = self._apart(link, adjustment.variance_removed)
            for i, less in zip(link.places, removed, strict=True):
                margins[i] = np.minimum(margins[i], tail * np.sqrt(np.abs(variances[i] - less)))
        return margins

    @cached_property
    def _adjustments(self) -> list[Adjustment]:
        return [Adjustment(x.equations, partial(self._covariance, x)) for x in self.links]

    def _covariance(self, link: Linked, cells: Floats) -> Floats:
        arrays = dict(zip(link.places, self._apart(link, cells), strict=True))
        for block, share in zip(self.blocks, self.block_shares, strict=True):
            if (places := self._places(block))[0] in arrays:
                found = block.covariance_times([arrays[i] for i in places])
                scaled = (x / share ** (2 / self.mechanism.power) for x in found)
                arrays |= zip(places, scaled, strict=True)
        return np.concatenate([arrays[i] for i in link.places])

    def _apart(self, link: Linked, cells: Floats) -> list[Floats]:
        return np.split(cells, np.cumsum([self.statistics[i].cells for i in link.places[:-1]]))

    def _places(self, block: Block) -> list[int]:
        keys = [x.key for x in self.statistics]
        return [keys.index(x.key) for x in block.statistics]

    def _in_order(self, by_block: Sequence[Sequence[Floats] | Floats]) -> list[Floats]:
        places = [i for block in self.blocks for i in self._places(block)]
        found = dict(zip(places, (x for own in by_block for x in own), strict=True))
        return [found[i] for i in range(len(places))]
