"""Every mechanism at every ε and number of clusters, and the best setting that is private."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, vstack

from dpreport.config import Config
from dpreport.config.studies import DEFAULT_COLUMNS, ClusteringSettings
from dpreport.metrics.disclosure import classify
from dpreport.model import Bools, Floats, Guarantee, Ints, Model, round_up, significant
from dpreport.notes import Note
from dpreport.privacy.loss import PrivacyLoss
from dpreport.privacy.noise import SimulatedNoise
from dpreport.schema.attribute import Attribute
from dpreport.schema.table import Joint, thin
from dpreport.studies.base import (
    KEY_COLUMNS,
    Band,
    Context,
    ExperimentResult,
    Skipped,
    band_columns,
    band_names,
    joint_guarantee,
    stacked,
    weighted_up,
)
from dpreport.studies.clustering.mechanisms import CLUSTERING, Clustering, best_centres
from dpreport.studies.clustering.space import (
    MOST_CATEGORIES,
    Assignment,
    ClusterTotals,
    NoisyRecords,
    Points,
    Space,
)

METRICS = ("sse", "linkage", "centres")


class Series(Model):
    """One mechanism at one ε. Each list has an entry per number of clusters, or just one.

    `centres` is how many were published, and `linkage_error` the standard error
    that sampling leaves in the mean linkage.
    """

    mechanism: str
    epsilon: float
    guaranteed_epsilon: float | None
    guarantee: Guarantee
    clusters: list[int | None]
    metrics: dict[str, Band]
    linkage_error: list[float]


class Method(Model):
    """A mechanism as the page describes it."""

    name: str
    summary: Note
    flaw: Note | None
    model: Literal["central", "local"]


class BestSetting(Model):
    """One point of the grid: a series and a position in it."""

    series: int
    point: int


class ClusteringResult(ExperimentResult):
    """What the `clustering` experiment finds.

    `best` has the least loss among the settings with a guarantee that the policy allows.
    `baseline` is the loss of one typical record for everybody, and `ceiling` the most ε that any
    of the attributes may have. `inferred` names those whose cells were read from the data, and
    `filled` the numbers whose blanks were put in the middle of their bounds. With `by_person`,
    a record is linked when it leads to any row of the right person.
    """

    kind: Literal["clustering"] = "clustering"
    reason: Note | None = None
    attributes: list[str] = []
    skipped: list[Skipped] = []
    inferred: list[str] = []
    filled: list[str] = []
    hierarchies: list[str] = []
    rows: int = 0
    sample: int | None = None
    trials: int = 0
    baseline: float = 0
    ceiling: float = 0
    methods: list[Method] = []
    series: list[Series] = []
    best: BestSetting | None = None
    by_person: bool = False

    @property
    def studied(self) -> list[str]:
        return [*self.attributes, *(x.name for x in self.skipped)]

    def table(self) -> pd.DataFrame:
        """The rows of tables/<name>.csv."""
        columns = ["clusters", *KEY_COLUMNS[1:], *band_names(METRICS), "linkage_error"]
        parts = (x.model_dump(exclude={"metrics"}) | band_columns(x.metrics) for x in self.series)
        return stacked(parts, columns).astype({"clusters": "Int64"})


# The most published records that are compared with every original. At least limits.CLUSTERS.
SEARCHED = 2_000
# How many originals each cheap pass tries, to rule out the records that cannot be linked.
SCREENS = (32, 512)
# Distances this close are equal but for rounding.
TIE = 1e-13


@dataclass(frozen=True)
class Originals:
    """The true table as weighted points, which published records are scored against.

    `holders` has each person's rows at each point, where one person may have several.
    """

    space: Space
    points: Points
    weights: Ints
    holders: csr_array | None = None

    def baseline(self) -> float:
        """The loss of publishing one typical record for everybody."""
        space, points = self.space, self.points
        everyone = Assignment.of(np.zeros(len(points), dtype=np.int64), self.weights)
        centre = space.snap(best_centres(space, ClusterTotals.of(space, points, everyone, 1)))
        return float(np.average(space.between(points, centre), weights=self.weights))

    def scores(self, published: NoisyRecords, rng: np.random.Generator) -> tuple[float, ...]:
        """`sse`, `linkage`, and the standard error of `linkage` if only a sample was searched."""
        pairs, records = published.stands_for, published.records
        gaps = self.space.between(self.points[pairs.point], records[pairs.group])
        rows = pairs.rows.sum()
        sse = float((gaps * pairs.rows).sum() / rows)

        searched = alive = np.arange(len(gaps))
        if len(records) > SEARCHED:
            # A record far from its own row may yet be nearest to another row of the same person.
            if self.holders is None:
                searched = alive = self._screen(records[pairs.group], gaps, rng)
            if len(alive) > SEARCHED:
                searched = rng.choice(alive, SEARCHED, replace=False)
        if not len(searched):
            return sse, 0, 0
        wanted, record = np.unique(pairs.group[searched], return_inverse=True)
        best, tied = self._nearest(records[wanted])
        if self.holders is None:
            linked = (gaps[searched] <= best[record] + TIE) / tied[record]
        else:
            chances = self._right_person(records[wanted], best, self.holders)
            linked = chances[pairs.point[searched], record]
        terms = 100 * len(alive) / rows * linked * pairs.rows[searched]
        unsearched = 1 - len(searched) / len(alive)
        return sse, float(terms.mean()), float(terms.std()) * math.sqrt(unsearched / len(terms))

    def _screen(self, records: Points, gaps: Floats, rng: np.random.Generator) -> Ints:
        """The records that are no nearer to any of a few originals than to their own."""
        alive = np.arange(len(records))
        for size in SCREENS:
            some = self.points[rng.integers(len(self.points), size=size)]
            kept: Bools = np.empty(len(alive), dtype=np.bool_)
            for part, distances in self.space.blocks(records[alive], some):
                kept[part] = gaps[alive[part]] <= distances.min(axis=1) + TIE
            alive = alive[kept]
        return alive

    def _nearest(self, records: Points) -> tuple[Floats, Floats]:
        """Each record's distance to its nearest originals, and how many rows lie that near."""
        best, tied = np.full(len(records), np.inf), np.zeros(len(records))
        for part, distances in self.space.blocks(self.points, records):
            lowest = np.minimum(best, distances.min(axis=0))
            tied[best > lowest + TIE] = 0
            best = lowest
            original, record = np.divmod(np.flatnonzero(distances <= best + TIE), len(records))
            tied += np.bincount(record, self.weights[part][original], len(records))
        return best, tied

    def _right_person(self, records: Points, best: Floats, holders: csr_array) -> csr_array:
        """Originals × records: the chance that a row nearest the record has the same owner."""
        blocks = self.space.blocks(self.points, records)
        nearest = vstack([csr_array(x <= best + TIE, dtype=np.float64) for _, x in blocks])
        suspects = holders.T @ nearest
        same = (holders @ suspects).multiply(1 / suspects.sum(axis=0))
        return csr_array(same.multiply(1 / holders.sum(axis=1)[:, None]))


def run(settings: ClusteringSettings, context: Context) -> ClusteringResult:
    assert context.rows, "a whole-table study cannot run on a snapshot"
    mechanisms = context.mechanisms(settings.mechanisms, CLUSTERING)
    attributes, skipped = _choose(settings, context)
    if not attributes:
        reason = Note("risk.nothing-to-cluster")
        return ClusteringResult(name=context.name, reason=reason, skipped=skipped)
    space = Space(attributes)
    held = context.rows.held([x.name for x in attributes], at_most=settings.sample)
    joint, holders = _by_record(held)
    weights = weighted_up(joint.counts, joint.sampled_from) if joint.sampled_from else joint.counts
    originals = Originals(space, space.encode(joint.values), weights, holders)
    series = list(_series(originals, mechanisms, settings, context))
    ceiling = min(context.config.ceiling(x.name) for x in attributes)
    blank = [x for x in space.numeric if x.counts[x.domain.regular :].any()]
    return ClusteringResult(
        name=context.name,
        attributes=[x.name for x in attributes],
        skipped=skipped,
        inferred=[x.name for x in attributes if not x.domain.declared],
        filled=[x.name for x in blank],
        hierarchies=[x.name for x in space.categorical if x.hierarchy],
        rows=weights.sum(),
        sample=joint.counts.sum() if joint.sampled_from else None,
        trials=settings.trials,
        baseline=float(significant(originals.baseline())),
        ceiling=ceiling,
        methods=[
            Method(name=x.name, summary=x.summary, flaw=x.flaw, model=x.model) for x in mechanisms
        ],
        series=series,
        best=_best(series, ceiling, context.config),
        by_person=holders is not None,
    )


def _choose(
    settings: ClusteringSettings, context: Context
) -> tuple[list[Attribute], list[Skipped]]:
    chosen: list[Attribute] = []
    skipped = []
    for x in context.attributes(settings.attributes):
        reason = x.obstacle
        if not reason and settings.attributes is None:
            if not x.domain.numeric and x.domain.size > MOST_CATEGORIES:
                reason = Note("risk.too-many-categories", most=MOST_CATEGORIES)
            elif len(chosen) == DEFAULT_COLUMNS:
                reason = Note("risk.too-many-attributes", most=DEFAULT_COLUMNS)
        if reason:
            skipped.append(Skipped(name=x.name, reason=reason))
        else:
            chosen.append(x)
    return chosen, skipped


def _by_record(joint: Joint) -> tuple[Joint, csr_array | None]:
    """Each record once, and the rows of it that each person holds."""
    if joint.people is None:
        return joint, None
    codes = (pd.factorize(x, use_na_sentinel=False)[0] for _, x in joint.values.items())
    records = classify(codes, len(joint.counts))
    holders = csr_array((joint.counts, (records, joint.people)))
    values = joint.values.iloc[np.unique(records, return_index=True)[1]]
    return Joint(values, holders.sum(axis=1), joint.sampled_from), holders


def _series(
    originals: Originals,
    mechanisms: list[Clustering],
    settings: ClusteringSettings,
    context: Context,
) -> Iterator[Series]:
    """Each mechanism at each ε, from its runs at every number of clusters."""
    space, status = originals.space, joint_guarantee(originals.space.attributes)

    def runs(mechanism: Clustering, clusters: int | None) -> Floats:
        """ε × scores × trials. Each ε has its own stream, so adding one changes no other."""
        keys = (mechanism.name, clusters, *space.attributes)
        starts, rows = context.rng(*keys), originals.weights
        noises = [context.rng(*keys, epsilon) for epsilon in settings.epsilon]
        if not mechanism.clusters:
            # A record's own noise does not depend on the others, so a sample of them is unbiased.
            rows = thin(rows, settings.sample, starts)
        scores = np.empty((len(noises), 4, settings.trials))
        for trial in range(settings.trials):
            if mechanism.random_start or not trial:
                publisher = mechanism.prepare(space, originals.points, rows, clusters or 1, starts)
            for i, (epsilon, rng) in enumerate(zip(settings.epsilon, noises, strict=True)):
                published = publisher(epsilon, SimulatedNoise(rng))
                scores[i, :, trial] = *originals.scores(published, rng), len(published.records)
        return scores

    grids = {x: [*settings.clusters] if x.clusters else [None] for x in mechanisms}
    jobs = [(x, clusters) for x in mechanisms for clusters in grids[x]]
    done = context.each(
        lambda x: runs(*x), jobs, lambda x: x[0].name + (f", {x[1]} clusters" if x[1] else "")
    )
    found = dict(zip(jobs, done, strict=True))
    for mechanism in mechanisms:
        own = np.stack([found[mechanism, clusters] for clusters in grids[mechanism]], axis=2)
        for epsilon, (sse, linkage, error, centres) in zip(settings.epsilon, own, strict=True):
            promise = mechanism.guarantee(epsilon=epsilon, rows_per_person=context.rows_per_person)
            metrics = {"sse": Band.over(sse), "linkage": Band.over(linkage)}
            if mechanism.clusters:
                metrics["centres"] = Band.over(centres)
            yield Series(
                mechanism=mechanism.name,
                epsilon=epsilon,
                guaranteed_epsilon=None if promise is None else float(round_up(promise)),
                guarantee="none" if promise is None else status,
                clusters=grids[mechanism],
                metrics=metrics,
                linkage_error=significant(np.linalg.norm(error, axis=1) / settings.trials).tolist(),
            )


def _best(series: list[Series], ceiling: float, config: Config) -> BestSetting | None:
    """The least loss within policy. A centre depends on every attribute, so each bears all of ε."""
    # These are exported as records, so an unwritten `protects` is then for values.
    accountant = config.with_defaults(protects="values").policy.accountant
    allowed = []
    for i, x in enumerate(series):
        if x.guaranteed_epsilon is None or x.guaranteed_epsilon > ceiling:
            continue
        cost = PrivacyLoss.pure(x.guaranteed_epsilon, CLUSTERING[x.mechanism].neighbours)
        total = accountant.total([cost])
        if not accountant.broken(total):
            allowed += [(loss, total.epsilon, i, j) for j, loss in enumerate(x.metrics["sse"].mean)]
    return BestSetting(series=min(allowed)[2], point=min(allowed)[3]) if allowed else None
