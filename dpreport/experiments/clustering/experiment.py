"""Every mechanism at every ε and number of clusters, and the best setting that is private."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from dpreport.accounting import Cost, Terms
from dpreport.attributes.attribute import Attribute
from dpreport.attributes.table import Joint
from dpreport.attributes.thinning import thin
from dpreport.config.studies import DEFAULT_COLUMNS, ClusteringSettings
from dpreport.experiments.clustering.result import Choice, ClusteringResult, Method, Series
from dpreport.experiments.clustering.scores import baseline, scores
from dpreport.experiments.context import Context
from dpreport.experiments.result import Skipped
from dpreport.experiments.sweep import Band
from dpreport.mechanisms.clustering import CLUSTERING, Clustering
from dpreport.mechanisms.clustering.space import MOST_CATEGORIES, Points, Space
from dpreport.mechanisms.noise import SimulatedNoise
from dpreport.metrics.disclosure import classify
from dpreport.model import Floats, Guarantee, Ints, round_up, significant
from dpreport.notes import Note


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
    study = _Study(settings, context, space, points, _full_weights(joint), holders)
    series = [x for mechanism in mechanisms for x in study.series(mechanism)]
    ceiling = min(context.config.ceiling(x.name) for x in attributes)
    blank = [x for x in space.numeric if x.counts[x.domain.regular :].any()]
    return ClusteringResult(
        name=context.name,
        attributes=[x.name for x in attributes],
        skipped=skipped,
        inferred=[x.name for x in attributes if not x.domain.declared],
        filled=[x.name for x in blank],
        hierarchies=[x.name for x in space.categorical if x.hierarchy],
        rows=study.weights.sum(),
        sample=joint.counts.sum() if joint.sampled_from else None,
        trials=settings.trials,
        baseline=float(significant(baseline(space, study.points, study.weights))),
        ceiling=ceiling,
        methods=[
            Method(name=x.name, summary=x.summary, flaw=x.flaw, model=x.model) for x in mechanisms
        ],
        series=series,
        # These are exported as records, so an unwritten `protects` is then for values.
        best=_best(series, ceiling, context.config.with_defaults(protects="values").policy.terms),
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


def _full_weights(joint: Joint) -> Ints:
    """A sample's rows stand for the whole table's, because a cluster's size sets its noise."""
    if joint.sampled_from is None:
        return joint.counts
    ends = joint.counts.cumsum() * joint.sampled_from // joint.counts.sum()
    return np.asarray(np.diff(ends, prepend=0))


@dataclass(frozen=True)
class _Study:
    settings: ClusteringSettings
    context: Context
    space: Space
    points: Points
    weights: Ints
    holders: csr_array | None

    def series(self, mechanism: Clustering) -> Iterator[Series]:
        settings = self.settings
        grid: list[int | None] = [*settings.clusters] if mechanism.clusters else [None]
        runs = np.stack([self._runs(mechanism, clusters) for clusters in grid], axis=2)
        declared = all(x.domain.declared for x in self.space.attributes)
        status: Guarantee = "formal" if declared else "conditional"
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
        self.context.progress(
            f"{self.context.name}: {mechanism.name}"
            + (f", {clusters} clusters" if clusters else "")
        )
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


def _best(series: list[Series], ceiling: float, terms: Terms) -> Choice | None:
    """A cluster's centre depends on every attribute, so each is exposed to the whole ε."""
    allowed = []
    for i, x in enumerate(series):
        if x.guaranteed_epsilon is None or x.guaranteed_epsilon > ceiling:
            continue
        total = terms.total([Cost.pure(x.guaranteed_epsilon, CLUSTERING[x.mechanism].neighbours)])
        if not terms.broken(total):
            allowed += [(loss, total.epsilon, i, j) for j, loss in enumerate(x.metrics["sse"].mean)]
    return Choice(series=min(allowed)[2], point=min(allowed)[3]) if allowed else None
