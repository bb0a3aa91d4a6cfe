"""Every mechanism at every ε and number of clusters, and the best setting that is private."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, vstack

from dpreport.config.studies import DEFAULT_COLUMNS, ClusteringSettings
from dpreport.metrics.disclosure import classify
from dpreport.model import Bools, Floats, Guarantee, Ints, Model, round_up, significant
from dpreport.notes import Note
from dpreport.privacy.accountant import Accountant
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
    ClusterTotals,
    Grouping,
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
        table = stacked(parts, columns)
        return table.astype({"clusters": "Int64"})


# The most published records that are compared with every original. At least limits.CLUSTERS.
SEARCHED = 2_000
# How many originals each cheap pass tries, to rule out the records that cannot be linked.
SCREENS = (32, 512)
# Distances this close are equal but for rounding.
TIE = 1e-13


def baseline(space: Space, points: Points, weights: Ints) -> float:
    """The loss of publishing one typical record for everybody."""
    everyone = Grouping.of(np.zeros(len(points), dtype=np.int64), weights)
    centre = space.snap(best_centres(space, ClusterTotals.of(space, points, everyone, 1)))
    return float(np.average(space.between(points, centre), weights=weights))


def _nearest(
    space: Space, records: Points, originals: Points, weights: Ints
) -> tuple[Floats, Floats]:
    """Each record's distance to its nearest originals, and how many rows lie that near."""
    best, tied = np.full(len(records), np.inf), np.zeros(len(records))
    for part, distances in space.blocks(originals, records):
        lowest = np.minimum(best, distances.min(axis=0))
        tied[best > lowest + TIE] = 0
        best = lowest
        original, record = np.divmod(np.flatnonzero(distances <= best + TIE), len(records))
        tied += np.bincount(record, weights[part][original], len(records))
    return best, tied


def _right_person(
    space: Space, records: Points, best: Floats, originals: Points, holders: csr_array
) -> csr_array:
    """For each original and record: the chance that a row nearest the record has the same owner."""
    blocks = space.blocks(originals, records)
    nearest = vstack([csr_array(x <= best + TIE, dtype=np.float64) for _, x in blocks])
    suspects = holders.T @ nearest
    same = (holders @ suspects).multiply(1 / suspects.sum(axis=0))
    return csr_array(same.multiply(1 / holders.sum(axis=1)[:, None]))


def _screen(
    space: Space, records: Points, gaps: Floats, points: Points, rng: np.random.Generator
) -> Ints:
    """The records that are no nearer to any of a few originals than to their own."""
    alive = np.arange(len(records))
    for size in SCREENS:
        some = points[rng.integers(len(points), size=size)]
        kept: Bools = np.empty(len(alive), dtype=np.bool_)
        for part, distances in space.blocks(records[alive], some):
            kept[part] = gaps[alive[part]] <= distances.min(axis=1) + TIE
        alive = alive[kept]
    return alive


def scores(
    space: Space,
    points: Points,
    weights: Ints,
    published: NoisyRecords,
    rng: np.random.Generator,
    holders: csr_array | None = None,
) -> tuple[float, float, float]:
    """`sse`, `linkage`, and the standard error of `linkage` if only a sample was searched.

    `holders` has each person's rows at each point, where one person may have several.
    """
    pairs, records = published.stands_for, published.records
    gaps = space.between(points[pairs.point], records[pairs.group])
    rows = pairs.rows.sum()
    sse = float((gaps * pairs.rows).sum() / rows)

    searched = alive = np.arange(len(gaps))
    if len(records) > SEARCHED:
        # A record far from its own row may yet be nearest to another row of the same person.
        if holders is None:
            searched = alive = _screen(space, records[pairs.group], gaps, points, rng)
        if len(alive) > SEARCHED:
            searched = rng.choice(alive, SEARCHED, replace=False)
    if not len(searched):
        return sse, 0, 0
    wanted, record = np.unique(pairs.group[searched], return_inverse=True)
    best, tied = _nearest(space, records[wanted], points, weights)
    if holders is None:
        linked = (gaps[searched] <= best[record] + TIE) / tied[record]
    else:
        chances = _right_person(space, records[wanted], best, points, holders)
        linked = chances[pairs.point[searched], record]
    terms = 100 * len(alive) / rows * linked * pairs.rows[searched]
    unsearched = 1 - len(searched) / len(alive)
    return sse, float(terms.mean()), float(terms.std()) * math.sqrt(unsearched / len(terms))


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
    points = space.encode(joint.values)
    weights = weighted_up(joint.counts, joint.sampled_from) if joint.sampled_from else joint.counts
    series = list(_Study(settings, context, space, points, weights, holders).series(mechanisms))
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
        baseline=float(significant(baseline(space, points, weights))),
        ceiling=ceiling,
        methods=[
            Method(name=x.name, summary=x.summary, flaw=x.flaw, model=x.model) for x in mechanisms
        ],
        series=series,
        # These are exported as records, so an unwritten `protects` is then for values.
        best=_best(
            series, ceiling, context.config.with_defaults(protects="values").policy.accountant
        ),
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


@dataclass(frozen=True)
class _Study:
    """The table as weighted points, on which each setting is tried."""

    settings: ClusteringSettings
    context: Context
    space: Space
    points: Points
    weights: Ints
    holders: csr_array | None

    def series(self, mechanisms: Sequence[Clustering]) -> Iterator[Series]:
        grids = {x: [*self.settings.clusters] if x.clusters else [None] for x in mechanisms}
        points = [(x, clusters) for x in mechanisms for clusters in grids[x]]
        found = self.context.each(
            lambda x: self._runs(*x),
            points,
            lambda x: x[0].name + (f", {x[1]} clusters" if x[1] else ""),
        )
        runs = dict(zip(points, found, strict=True))
        for x in mechanisms:
            yield from self._series(x, grids[x], np.stack([runs[x, y] for y in grids[x]], axis=2))

    def _series(
        self, mechanism: Clustering, grid: Sequence[int | None], runs: Floats
    ) -> Iterator[Series]:
        settings, status = self.settings, joint_guarantee(self.space.attributes)
        for epsilon, (sse, linkage, error, centres) in zip(settings.epsilon, runs, strict=True):
            promise = mechanism.guarantee(
                epsilon=epsilon, rows_per_person=self.context.rows_per_person
            )
            metrics = {"sse": Band.over(list(sse)), "linkage": Band.over(list(linkage))}
            if mechanism.clusters:
                metrics["centres"] = Band.over(list(centres))
            yield Series(
                mechanism=mechanism.name,
                epsilon=epsilon,
                guaranteed_epsilon=None if promise is None else float(round_up(promise)),
                guarantee="none" if promise is None else status,
                clusters=grid,
                metrics=metrics,
                linkage_error=significant(np.linalg.norm(error, axis=1) / settings.trials).tolist(),
            )

    def _runs(self, mechanism: Clustering, clusters: int | None) -> Floats:
        """ε × scores × trials. Each ε has its own stream, so adding one changes no other."""
        settings, space, points = self.settings, self.space, self.points
        keys = (mechanism.name, clusters, *space.attributes)
        starts = self.context.rng(*keys)
        noises = [self.context.rng(*keys, epsilon) for epsilon in settings.epsilon]
        # A record's own noise does not depend on the others, so a sample of them is unbiased.
        rows = self.weights if mechanism.clusters else thin(self.weights, settings.sample, starts)
        runs = np.empty((len(noises), 4, settings.trials))
        for trial in range(settings.trials):
            if mechanism.random_start or not trial:
                publisher = mechanism.prepare(space, points, rows, clusters or 1, starts)
            for i, (epsilon, rng) in enumerate(zip(settings.epsilon, noises, strict=True)):
                published = publisher(epsilon, SimulatedNoise(rng))
                found = scores(space, points, self.weights, published, rng, self.holders)
                runs[i, :, trial] = *found, len(published.records)
        return runs


def _best(series: list[Series], ceiling: float, accountant: Accountant) -> BestSetting | None:
    """The least loss within policy. A centre depends on every attribute, so each bears all of ε."""
    allowed = []
    for i, x in enumerate(series):
        if x.guaranteed_epsilon is None or x.guaranteed_epsilon > ceiling:
            continue
        total = accountant.total(
            [PrivacyLoss.pure(x.guaranteed_epsilon, CLUSTERING[x.mechanism].neighbours)]
        )
        if not accountant.broken(total):
            allowed += [(loss, total.epsilon, i, j) for j, loss in enumerate(x.metrics["sse"].mean)]
    return BestSetting(series=min(allowed)[2], point=min(allowed)[3]) if allowed else None
