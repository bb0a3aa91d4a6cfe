"""The mechanisms that publish whole records: those of Wang et al. (2024), and a private one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar, Literal

import numpy as np

from dpreport.model import Ints, Neighbours
from dpreport.notes import Note
from dpreport.privacy.additive import Laplace
from dpreport.privacy.noise import Noise
from dpreport.privacy.randomized_response import KAry
from dpreport.schema.attribute import Attribute
from dpreport.schema.table import Joint
from dpreport.studies.clustering.private_lloyd import private_lloyd
from dpreport.studies.clustering.space import (
    Assignment,
    ClusterTotals,
    NoisyRecords,
    Points,
    Space,
    as_cells,
)

MOST_ROUNDS = 100
# Rounds stop once they move no more than this share of the rows.
SETTLED = 0.001

# From the nominal ε, which covers all of one row's attributes, and a source of noise.
Publisher = Callable[[float, Noise], NoisyRecords]


class Clustering(ABC):
    """A mechanism that publishes whole records.

    `summary` says what it does and `flaw` why it promises nothing, both for a lay reader.
    """

    name: ClassVar[str]
    summary: ClassVar[Note]
    flaw: ClassVar[Note | None] = None
    model: ClassVar[Literal["central", "local"]] = "central"
    # Whether `prepare` uses its generator, and so must be run again for each trial.
    random_start: ClassVar[bool] = False

    @property
    def neighbours(self) -> Neighbours:
        """What its ε hides: taking part, or the values alone."""
        return "presence" if self.model == "central" else "values"

    @property
    def clusters(self) -> bool:
        """Whether it makes clusters, and so takes a number of them."""
        return self.model == "central"

    def guarantee(self, *, epsilon: float, rows_per_person: int = 1) -> float | None:
        """What one person is promised over all the attributes. None is no promise."""
        return None if self.flaw else epsilon * rows_per_person

    @abstractmethod
    def prepare(
        self, space: Space, points: Points, weights: Ints, clusters: int, rng: np.random.Generator
    ) -> Publisher:
        """Do the work that is the same at every ε. `weights` are the rows that hold each point."""


def best_centres(space: Space, tally: ClusterTotals) -> Points:
    """The point with the least squared distance to each group's rows."""
    cells = [(x @ cost).argmin(axis=1) for x, cost in zip(tally.counts, space.costs, strict=True)]
    return Points(tally.means, as_cells(cells, len(tally.sizes)))


def lloyd(space: Space, points: Points, weights: Ints, centres: Points) -> Assignment:
    """k-prototypes: move each centre to the best place for its rows, and reassign them."""
    groups = space.nearest(points, centres)
    for _ in range(MOST_ROUNDS):
        tally = ClusterTotals.of(space, points, Assignment.of(groups, weights), len(centres))
        centres = centres.updated(tally.sizes > 0, best_centres(space, tally))
        before, groups = groups, space.nearest(points, centres)
        if weights[before != groups].sum() <= SETTLED * weights.sum():
            break
    return Assignment.of(np.unique(groups, return_inverse=True)[1], weights)


class NoisyCentres(Clustering):
    """Clusters without noise, and then publishes each cluster's noisy centre.

    The noise would suit clusters that were fixed beforehand, and these are not.
    One more row changes a published size by exactly one, which no ε allows, and it can move other
    rows between clusters, and so a centre by far more than (hi − lo) / size.
    """

    flaw = Note("mechanisms.noisy-centres-flaw")

    @abstractmethod
    def group(
        self, space: Space, points: Points, weights: Ints, clusters: int, rng: np.random.Generator
    ) -> Assignment:
        """At most so many groups, none of them empty."""

    def prepare(
        self, space: Space, points: Points, weights: Ints, clusters: int, rng: np.random.Generator
    ) -> Publisher:
        assignment = self.group(space, points, weights, clusters, rng)
        groups = int(assignment.group.max()) + 1
        tally = ClusterTotals.of(space, points, assignment, groups)

        def publish(epsilon: float, noise: Noise) -> NoisyRecords:
            # One draw for each cluster: draws for each record would average away.
            scale = Laplace().scale(epsilon=epsilon, sensitivity=len(space.attributes))
            sums = Laplace().perturb(tally.sums.ravel(), scale, noise).reshape(tally.sums.shape)
            cells = [noise.noisy_max(counts, 2 * scale) for counts in tally.counts]
            centres = Points(sums / tally.sizes[:, None], as_cells(cells, groups))
            return NoisyRecords(space.snap(centres), tally.sizes.astype(np.int64), assignment)

        return publish


class KPrototypes(NoisyCentres):
    """Plain k-prototypes, which the paper compares its method with."""

    name = "k-prototypes"
    summary = Note("mechanisms.k-prototypes")
    random_start = True

    def group(
        self, space: Space, points: Points, weights: Ints, clusters: int, rng: np.random.Generator
    ) -> Assignment:
        size = min(clusters, len(points))
        chosen = rng.choice(len(points), size, replace=False, p=weights / weights.sum())
        return lloyd(Space(space.attributes, flat=True), points, weights, points[chosen])


class Dckpdp(NoisyCentres):
    """The paper's method: k-prototypes with tree distances and an adaptive start.

    The paper gives no rule for the start. Ours takes the commonest record, and then always the one
    with the most rows × squared distance to the nearest centre so far.
    """

    name = "dckpdp"
    summary = Note("mechanisms.dckpdp")

    def group(
        self, space: Space, points: Points, weights: Ints, clusters: int, rng: np.random.Generator
    ) -> Assignment:
        chosen, gaps = [int(weights.argmax())], np.full(len(points), np.inf)
        while len(chosen) < clusters:
            gaps = np.minimum(gaps, space.between(points, points[np.array(chosen[-1:])]))
            if not gaps.any():
                break
            chosen.append(int((weights * gaps).argmax()))
        return lloyd(space, points, weights, points[np.array(chosen)])


def corner(space: Space, turn: int) -> Points:
    """The corner of the domain from which this turn's group is taken.

    Corners count up in binary, each followed by its opposite, so that no side empties first.
    A category's two ends are its first and last labels.
    """
    width, numbers = len(space.attributes), len(space.numeric)
    code = turn // 2 % 2 ** (width - 1)
    ends = np.array([[(code >> bit & 1) ^ (turn % 2) for bit in range(width)]])
    last = np.array([max(x.domain.regular - 1, 0) for x in space.categorical], dtype=np.int64)
    return Points(ends[:, :numbers].astype(np.float64), ends[:, numbers:] * last)


class Icmd(NoisyCentres):
    """Microaggregation from the corners of the domain, as we read the paper."""

    name = "icmd"
    summary = Note("mechanisms.icmd")
    flaw = Note("mechanisms.icmd-flaw")

    def group(
        self, space: Space, points: Points, weights: Ints, clusters: int, rng: np.random.Generator
    ) -> Assignment:
        rows = int(weights.sum())
        groups = min(clusters, rows)
        left, parts = weights.copy(), []
        for turn in range(groups):
            size = rows // groups + (turn < rows % groups)
            near = np.flatnonzero(left)
            distances = space.between(points[near], corner(space, turn))
            # Each point holds a row at least, so the nearest `size` of them are enough.
            last = min(size, len(near)) - 1
            close = distances <= np.partition(distances, last)[last]
            near = near[close][np.argsort(distances[close], kind="stable")]
            taken = np.diff(np.minimum(left[near].cumsum(), size), prepend=0)
            left[near] -= taken
            parts.append(np.stack([near, np.full_like(near, turn), taken])[:, taken > 0])
        return Assignment(*np.hstack(parts))


class Standard(Clustering):
    """Local noise on each record. Each of the q attributes is (ε / q)-DP, so a record is ε-DP.

    A scaled number lies in [0, 1] and gets Laplace noise of scale q / ε. A category goes through
    k-ary randomized response, which is the exponential mechanism on a cluster of one.
    """

    name = "standard"
    summary = Note("mechanisms.standard")
    model = "local"

    def prepare(
        self, space: Space, points: Points, weights: Ints, clusters: int, rng: np.random.Generator
    ) -> Publisher:
        point = np.repeat(np.arange(len(points)), weights)
        rows, ones = points[point], np.ones_like(point)
        each_alone = Assignment(point, np.arange(len(rows)), ones)

        def publish(epsilon: float, noise: Noise) -> NoisyRecords:
            each = epsilon / len(space.attributes)
            scale = Laplace().scale(epsilon=each, sensitivity=1)
            numbers = Laplace().perturb(rows.numbers.ravel(), scale, noise)
            cells = [
                KAry().perturb(values, size, each, noise)
                for values, size in zip(rows.cells.T, space.sizes, strict=True)
            ]
            noisy = Points(numbers.reshape(rows.numbers.shape), as_cells(cells, len(rows)))
            return NoisyRecords(space.snap(noisy), ones, each_alone)

        return publish


class PrivateLloyd(Clustering):
    """Lloyd's algorithm with noise in every round. Its module has the proof."""

    name = "private-lloyd"
    summary = Note("mechanisms.private-lloyd")
    random_start = True

    def prepare(
        self, space: Space, points: Points, weights: Ints, clusters: int, rng: np.random.Generator
    ) -> Publisher:
        return partial(private_lloyd, space, points, weights, clusters, int(rng.integers(2**63)))


CLUSTERING: dict[str, Clustering] = {
    x.name: x for x in (PrivateLloyd(), Standard(), Dckpdp(), KPrototypes(), Icmd())
}


def publish(
    joint: Joint,
    attributes: Sequence[Attribute],
    mechanism: str,
    *,
    epsilon: float,
    clusters: int,
    noise: Noise,
    rng: np.random.Generator,
) -> Joint:
    """The distinct records to publish, and how many copies of each.

    `epsilon` is nominal, for one row over all the attributes. Only their domains and hierarchies
    are used. `rng` picks starting centres, so its seed must not depend on the data.
    """
    if joint.sampled_from is not None:
        raise ValueError("a release needs every row: a sample would publish other sizes")
    space, method = Space(attributes), CLUSTERING[mechanism]
    points = space.encode(joint.values)
    if method.flaw and not len(points):
        # These start from the rows. A private method must not treat an empty table specially.
        return space.decode(points, joint.counts)
    published = method.prepare(space, points, joint.counts, clusters, rng)(epsilon, noise)
    held = published.copies > 0
    return space.decode(published.records[held], published.copies[held])
