"""The plan of statistics: a pilot if the split needs one, then measurements and estimates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dpreport.config import Config
from dpreport.model import Floats
from dpreport.privacy.calibration import GaussianMechanism, LaplaceMechanism, NoiseMechanism
from dpreport.privacy.loss import PrivacyLoss
from dpreport.products.plan import ExportedColumn, Origin, Plan, Run
from dpreport.products.statistics import pilot
from dpreport.products.statistics.estimators import Figures, Sum, whole_figures
from dpreport.products.statistics.split import Split
from dpreport.products.statistics.statistic import Statistic
from dpreport.products.statistics.whole import whole_counts
from dpreport.schema.declared import Declared
from dpreport.wording import epsilon as worded
from dpreport.wording import number, percent, plural


def mechanisms(config: Config) -> list[NoiseMechanism]:
    policy = config.policy
    gaussian = [GaussianMechanism(policy.confidence, policy.delta)] if policy.delta else []
    return [LaplaceMechanism(policy.confidence), *gaussian]


def error_ratio(split: Split, budget: float) -> float:
    """The worst margin over its tolerance, as far as the config can tell. It picks the noise."""
    return float(
        (split.needs(split.tolerances.tolist()).max() / budget) ** (1 / split.mechanism.power)
    )


@dataclass(frozen=True)
class StatisticsPlan(Plan):
    """The plan of an export of statistics. With `whole`, counts are made whole numbers."""

    split: Split
    loss: PrivacyLoss
    attributes: Sequence[Declared] = ()
    origin: Origin = "declared"
    whole: bool = False

    @property
    def cost(self) -> PrivacyLoss:
        return self.loss

    @property
    def piloted(self) -> list[Statistic]:
        return pilot.piloted(self.split.statistics, self.split.mechanism)

    @cached_property
    def _settled(self) -> Split:
        """The split, as far as it is known with no pilot."""
        return self.split.within(self.budget.amount, {})

    def run(self, run: Run) -> dict[str, pd.DataFrame]:
        split, statistics = self.split, self.split.statistics
        run.progress("Totalling the groups")
        answers = run.answers.fetch([*split.queries, *pilot.pilot_queries(self.piloted)])
        run.progress("Adding noise")
        if self.piloted:
            stage = run.filter.stage(self.budget * pilot.SHARE)
            seen = pilot.measure(self.piloted, answers, split.mechanism, stage)
            split = split.within(run.filter.left.amount, seen)
        else:
            split = self._settled
        budget = run.filter.left.amount
        parts = split.measure(answers, run.filter)
        figures = [
            x.estimator.figures(own, margins, split.mechanism)
            for x, own, margins in zip(statistics, parts, split.margins(budget), strict=True)
        ]
        if self.whole:
            run.progress("Making the counts whole")
            figures = _whole(statistics, figures)
        each = zip(statistics, parts, figures, strict=True)
        return {x.name: self._table(x, own, found) for x, own, found in each}

    def _table(self, statistic: Statistic, parts: Floats, figures: Figures) -> pd.DataFrame:
        estimator = statistic.estimator
        whole = statistic.is_count and (
            self.whole or (isinstance(estimator, Sum) and estimator.rounded)
        )
        fits = np.abs([figures.low, figures.high]).max() < 2**63
        kind = np.int64 if whole and fits else np.float64
        # Totals keep every digit, so that they add up.
        figures = figures if isinstance(estimator, Sum) else figures.shortened()
        ends = {x: getattr(figures, x).astype(kind) for x in ("estimate", "low", "high")}
        reliable = figures.meet(statistic.target(parts.sum(axis=0)))
        return pd.DataFrame({**statistic.labels(), **ends, "reliable": reliable})

    @property
    def columns(self) -> list[ExportedColumn]:
        types = {
            part.column: part.type
            for statistic in self.split.statistics
            for query in statistic.queries
            for part in (*query.keys, *query.factors)
        }
        return [
            ExportedColumn(
                name=name,
                type=kind,
                mechanism=self.split.mechanism.name,
                guarantee="formal",
                epsilon=self.loss.epsilon,
                epsilon_from=self.origin,
                correction="None is needed. Each figure comes with its interval.",
            )
            for name, kind in types.items()
        ]

    @property
    def details(self) -> dict[str, Any]:
        described = {}
        for x, margin, share in zip(
            self.split.statistics, self._margins, self._settled.shares, strict=True
        ):
            numbers = {y.column: y for y in (*x.rows.factors, x.of) if y}
            described[x.name] = {
                **x.settings.model_dump(mode="json", exclude_none=True, exclude={"bounds"}),
                "cells": x.cells,
                "bounds": {name: [y.low, y.high] for name, y in numbers.items()},
                "steps": {name: y.step for name, y in numbers.items()},
                "noise_margin": margin,
                "budget_share": None if self.piloted else float(share),
            }
        return {
            "statistics": described,
            "mechanism": self.split.mechanism.name,
            "first_look": pilot.SHARE if self.piloted else 0,
            "whole": self.whole,
        }

    @property
    def notes(self) -> list[str]:
        return [
            "Each figure without noise lies from `low` to `high`, at the manifest's confidence. "
            "That does not cover sampling error, clamping, rounding to `steps` or the cap on a "
            "person's rows.",
            "`reliable` is true where both ends of the interval are within the target of the "
            "estimate. A mean, sum or quantile leaves out the rows that have no value for it.",
        ]

    def expected(self) -> list[str]:
        lines = []
        for x, margin in zip(self.split.statistics, self._margins, strict=True):
            start = f"{x.name}: {plural(x.cells, 'figure')}"
            if margin is not None:
                lines.append(f"{start}, each within ±{number(margin)}")
            else:
                lines.append(f"{start}, with margins that depend on the data (see the site)")
        if self.piloted:
            lines.append(
                f"A noisy first look takes {percent(pilot.SHARE)} of the budget for "
                f"ε = {worded(self.loss.epsilon)}, and decides how the rest is split"
            )
        return lines

    def achieved(self, tables: Mapping[str, pd.DataFrame]) -> list[str]:
        return [
            f"{name}: {number(x['reliable'].sum())} of {plural(len(x), 'figure')} reliable"
            for name, x in tables.items()
        ]

    @property
    def _margins(self) -> list[float | None]:
        """The margins of the counts and sums, where the split is known beforehand."""
        pairs = zip(self.split.statistics, self._settled.margins(self.budget.amount), strict=True)
        return [
            float(x.estimator.margins(margins).max())
            if isinstance(x.estimator, Sum) and not self.piloted
            else None
            for x, margins in pairs
        ]


def _whole(statistics: Sequence[Statistic], figures: Sequence[Figures]) -> list[Figures]:
    """Whole counts, in the unbiased estimates' intervals stretched to hold them."""
    counts = whole_counts(statistics, [x.estimate for x in figures])
    return [
        whole_figures(own, np.maximum(found.low, 0), found.high) if statistic.is_count else found
        for statistic, own, found in zip(statistics, counts, figures, strict=True)
    ]
