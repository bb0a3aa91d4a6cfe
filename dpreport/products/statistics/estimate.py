"""From a statistic's noisy parts to the table that is published. This is post-processing."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from dpreport.model import Floats, Ints, significant
from dpreport.privacy.calibration import NoiseMechanism
from dpreport.privacy.filter import Filter
from dpreport.products.plan import CountTable
from dpreport.products.statistics.estimators import Sum
from dpreport.products.statistics.figures import Figures, Target
from dpreport.products.statistics.split import Split
from dpreport.products.statistics.statistic import Statistic
from dpreport.schema.domain import OTHER
from dpreport.schema.table import Answers

# Groups within so many margins of each other might have changed places.
_RIVALS = 2


@dataclass(frozen=True)
class Estimate:
    """Some groups' noisy `parts`, and the margin of the `noise` in each.

    `cells` are their places in the statistic, or None for a group that pools several. `overall` is
    the sum of all groups' parts, and `budget` what all the statistics were measured with.
    """

    statistic: Statistic
    mechanism: NoiseMechanism
    parts: Floats
    noise: Floats
    cells: Ints | None
    overall: Floats
    budget: float

    def of(self, cells: Ints) -> "Estimate":
        return replace(self, parts=self.parts[cells], noise=self.noise[cells], cells=cells)

    def pooled(self, cells: Ints) -> "Estimate":
        """These groups as one."""
        parts, noise = self.parts[cells].sum(axis=0), np.linalg.norm(self.noise[cells])
        return replace(self, parts=parts[None], noise=np.array([noise]), cells=None)

    @cached_property
    def target(self) -> Target:
        return self.statistic.target(self.overall, self.parts, self.cells)

    @cached_property
    def figures(self) -> Figures:
        """The figures, with intervals for the error that the release adds."""
        return self.statistic.figures(self.parts, self.noise, self.mechanism)

    @property
    def reliable(self) -> np.ndarray:
        return self.figures.meet(self.target)

    @property
    def sampling(self) -> Floats:
        return self.statistic.sampling_margins(self.overall, self.parts, self.cells)

    @cached_property
    def published(self) -> Figures:
        """The figures with any sampling error, and blank where they say next to nothing.

        That is where the group cannot be told from an empty one, or half of all values would do.
        """
        estimator, figures = self.statistic.estimator, self.figures.widened((self.sampling,) * 2)
        if isinstance(estimator, Sum):
            return figures
        empty = self.parts.sum(axis=1) <= self.noise * math.sqrt(estimator.width)
        vague = empty | (figures.high - figures.low >= estimator.span / 2)
        return figures.without(vague & ~self.reliable)

    def table(self, counts: Floats | None = None) -> pd.DataFrame:
        """A row for each listed group, and one for the rest. `counts` replace the estimates."""
        statistic = self.statistic
        listed = statistic.listed(self.parts, self.noise)
        own, rest = np.flatnonzero(listed), np.flatnonzero(~listed & statistic.possible)
        if statistic.settings.top:
            own = own[np.argsort(-self.parts[own].sum(axis=1), kind="stable")]
        chosen = replace(self, noise=self.noise * self._for_selection(own, rest)).of(own)
        tables = [chosen._rows(statistic.labels(own), None if counts is None else counts[own])]
        # A person may be in several of the other groups, so their counts of people do not add up.
        if len(rest) and not statistic.by_people:
            labels = {x: np.array([OTHER], object) for x in statistic.labels([])}
            total = None if counts is None else counts[rest].sum(keepdims=True)
            tables.append(self.pooled(rest)._rows(labels, total))
        return pd.concat(tables, ignore_index=True)

    def _for_selection(self, listed: Ints, rest: Ints) -> Floats:
        """How much wider each group's margin must be, since luck may be what got it listed.

        Where k of m groups of about its size are listed, it may miss only k / m times as often
        (Benjamini and Yekutieli 2005).
        """
        sizes, near = self.parts.sum(axis=1), _RIVALS * self.noise * math.sqrt(self.parts.shape[1])

        def beside(groups: Ints) -> Ints:
            known = np.sort(sizes[groups])
            below, within = (
                known.searchsorted(sizes - near),
                known.searchsorted(sizes + near, "right"),
            )
            return np.asarray(within - below)

        miss = 1 - self.mechanism.confidence
        rarer = miss / (1 + beside(rest) / np.maximum(beside(listed), 1))
        if self.mechanism.power == 1:
            return np.asarray(np.log(rarer) / np.log(miss))
        return np.asarray(ndtri(rarer / 2) / ndtri(miss / 2))

    def _rows(self, labels: dict[str, np.ndarray], counts: Floats | None) -> pd.DataFrame:
        statistic, estimator, figures = self.statistic, self.statistic.estimator, self.published
        errors = (figures.high - figures.low) / 2 / ndtri((1 + self.mechanism.confidence) / 2)
        if counts is not None:
            # The interval stays that of the unbiased estimate, stretched to hold the count.
            # Noise far below zero is no proof of an empty group.
            high = np.maximum(figures.high, figures.high - figures.estimate)
            least = 0 if statistic.never_negative else -math.inf
            figures = Figures(counts, np.clip(figures.low, least, counts), np.maximum(high, counts))
        kind: type = np.float64
        whole = counts is not None and statistic.is_count
        rounded = whole or (isinstance(estimator, Sum) and estimator.rounded)
        if rounded and np.abs([figures.low, figures.high]).max(initial=0) < 2**63:
            figures, kind = figures.whole(), np.int64
        # Totals keep every digit, so that they add up.
        figures = figures if isinstance(estimator, Sum) else figures.shortened()
        ends = {x: getattr(figures, x).astype(kind) for x in ("estimate", "low", "high")}
        q = {"q": f"{statistic.q:g}"} if isinstance(statistic.settings.q, list) else {}
        errors = np.where(np.isnan(errors), errors, significant(np.nan_to_num(errors), 3))
        return pd.DataFrame({**labels, **q, **ends, "reliable": self.reliable, "se": errors})

    def count_tables(self, counts: Floats | None) -> Iterator[CountTable]:
        """Its figures, if they are plain counts of rows, for synthetic rows to be fitted to."""
        statistic, axes = self.statistic, self.statistic.axes
        if statistic.counts_rows and not statistic.blank:
            estimates, variance = (np.full([x.domain.size for x in axes], np.nan) for _ in range(2))
            at, shape = np.ix_(*(x.shown for x in axes)), statistic.rows.shape
            estimates[at] = (self.figures.estimate if counts is None else counts).reshape(shape)
            variance[at] = (self.figures.margin.reshape(shape) / 2) ** 2
            yield CountTable(
                {x.column: x.domain for x in axes}, estimates, variance, statistic.where
            )

    def found(self, columns: Sequence[str]) -> dict[str, Any]:
        """What the pilots settled, and the groups of these columns. It is all from noisy data."""
        statistic = self.statistic
        found: dict[str, Any] = {}
        if columns:
            found["groups"] = {x.column: x.size for x in statistic.axes if x.column in columns}
        if statistic.blank:
            return found
        if numbers := [x for x in (*statistic.rows.factors, statistic.of) if x]:
            found["bounds"] = {x.column: [x.low, x.high] for x in numbers}
            found["steps"] = {x.column: x.step for x in numbers}
        if norm := statistic.norm:
            share = statistic.removed.share / (1 + statistic.removed.share)
            most, share = significant([norm.most * statistic.step, share], 3).tolist()
            found |= {"norm": f"L{norm.power}", "most_per_person": most, "removed": share}
        return found


def estimates(split: Split, answers: Answers, filter: Filter) -> list[Estimate]:
    """The measure stage, for all that is left."""
    budget = filter.left.amount
    each = zip(split.statistics, split.measure(answers, filter), split.margins(budget), strict=True)
    return [
        Estimate(x, split.mechanism, parts, noise, np.arange(x.cells), parts.sum(axis=0), budget)
        for x, parts, noise in each
    ]
