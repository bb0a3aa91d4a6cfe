"""The plan of statistics: select the groups, run the pilots, then measure and estimate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from dpreport.config import Config
from dpreport.errors import InputError
from dpreport.model import Floats
from dpreport.privacy.budget import PrivacyBudget
from dpreport.privacy.calibration import GaussianMechanism, LaplaceMechanism, NoiseMechanism
from dpreport.privacy.filter import Filter
from dpreport.privacy.loss import PrivacyLoss
from dpreport.privacy.magnitudes import SPARE
from dpreport.privacy.noise import NoNoise
from dpreport.products.domains import check_periods, threshold_delta
from dpreport.products.plan import ExportedColumn, Findings, Origin, Plan, Run
from dpreport.products.statistics import pilot
from dpreport.products.statistics.bias import check_bias
from dpreport.products.statistics.bounding import bounded, needs_pilot, planned_share
from dpreport.products.statistics.estimate import Estimate, estimates
from dpreport.products.statistics.estimators import Sum
from dpreport.products.statistics.groups import OpenGroups
from dpreport.products.statistics.split import Split
from dpreport.products.statistics.statistic import Statistic
from dpreport.products.statistics.whole import whole_counts
from dpreport.schema.declared import Declared
from dpreport.schema.table import Answers
from dpreport.wording import epsilon as worded
from dpreport.wording import number, percent, plural


def mechanisms(config: Config, undeclared: Sequence[str] = ()) -> list[NoiseMechanism]:
    """The kinds of noise that the policy allows, where these columns' groups must be found."""
    confidence, delta = config.policy.confidence, config.policy.delta or 0
    labelled = [x for x in undeclared if config.attribute(x).declared_type in (None, "category")]
    if labelled and not delta:
        raise InputError(
            f"Finding the labels of {', '.join(labelled)} privately needs a δ. Set policy.delta, "
            "or declare their `categories`."
        )
    # A loss with thresholds cannot be pooled with others, so it takes only a part of the δ.
    selection = threshold_delta(config) * bool(labelled)
    gaussian = [GaussianMechanism(confidence, selection or delta, selection=selection)]
    return [LaplaceMechanism(confidence, selection=selection), *gaussian * bool(delta)]


def nominal_budget(split: Split) -> float:
    """The budget that meets every target, as far as the config can tell."""
    rest = 1 - planned_share(split.statistics, split.mechanism)
    return float(split.needs(split.tolerances.tolist()).max()) / rest


def error_ratio(split: Split, budget: float) -> float:
    """The worst margin over its tolerance, as far as the config can tell. It picks the noise."""
    return float((nominal_budget(split) / budget) ** (1 / split.mechanism.power))


def prepared(guessed: Split, answers: Answers, filter: Filter) -> Split:
    """The pilot stages: each statistic's bounds, and then the split of all that is left."""
    mechanism = guessed.mechanism
    split = guessed.bounded(bounded(guessed.statistics, answers, mechanism, filter))
    piloted = pilot.piloted(split.statistics, mechanism)
    answers.fetch([*split.queries, *pilot.pilot_queries(piloted)])
    seen = {}
    if piloted:
        seen = pilot.measure(piloted, answers, mechanism, filter.stage(filter.left * pilot.SHARE))
    return split.within(filter.left.amount, seen)


@dataclass(frozen=True)
class StatisticsPlan(Plan):
    """The plan of an export of statistics. With `whole`, counts are whole and not negative."""

    split: Split
    loss: PrivacyLoss
    groups: OpenGroups
    attributes: Sequence[Declared] = ()
    origin: Origin = "declared"
    whole: bool = False

    @property
    def cost(self) -> PrivacyLoss:
        return self.loss

    @property
    def piloted(self) -> list[Statistic]:
        return pilot.piloted(self.split.statistics, self.split.mechanism)

    @property
    def _foreseen(self) -> bool:
        """Whether the config alone settles the split, and so the margins."""
        statistics = self.split.statistics
        looked = any(map(needs_pilot, statistics)) or self.groups.columns(statistics)
        return not (self.piloted or looked)

    @cached_property
    def _settled(self) -> Split:
        """The split, as far as it is known with no pilot."""
        return self.split.within(self.budget.amount, {})

    @property
    def budget(self) -> PrivacyBudget:
        mechanism = self.split.mechanism
        return (
            mechanism.allowance(self.loss.epsilon or 0) if mechanism.selection else super().budget
        )

    def check(self, answers: Answers, *, allow_outliers: bool = False) -> None:
        """Refuse where a usual run would be blank, or far outside its own intervals.

        Where a little more noise would hide many values, an unlucky run is judged too.
        """
        statistics, groups = self.split.statistics, self.groups
        if groups.columns(statistics):
            filter = Filter(NoNoise(), self.budget)
            usual = groups.found(statistics, answers, self.split.mechanism, filter)
            check_periods(groups.config, usual)
            groups.statistics(usual)
        if not any(map(needs_pilot, statistics)):
            return
        judged = self._estimates(answers, Filter(NoNoise(), self.budget))
        if not allow_outliers and any(x.statistic.removed.barely_seen for x in judged):
            unlucky = Filter(NoNoise(), self.budget / SPARE**self.budget.power)
            judged += self._estimates(answers, unlucky)
        for x in judged:
            if x.statistic.blank or not allow_outliers:
                check_bias(x.statistic, x.figures, x.target, answers)

    def run(self, run: Run) -> Findings:
        run.progress("Totalling the groups")
        found = self._estimates(run.answers, run.filter)
        counts: dict[int, Floats] = {}
        if self.whole:
            run.progress("Making the counts whole")
            counts = whole_counts([x.statistic for x in found], [x.figures for x in found])
        tables: dict[str, list[pd.DataFrame]] = {}
        for i, x in enumerate(found):
            run.published.extend(x.count_tables(counts.get(i)))
            tables.setdefault(x.statistic.name, []).append(x.table(counts.get(i)))
        chosen = {x.statistic.name: x.found(self.groups.columns([x.statistic])) for x in found}
        details: dict[str, Any] = {"statistics": {name: x for name, x in chosen.items() if x}}
        details["pilots_share"] = round(1 - found[0].budget / self.budget.amount, 3)
        stacked = {name: _stacked(x) for name, x in tables.items()}
        return Findings(stacked, {} if self._foreseen else details)

    def _estimates(self, answers: Answers, filter: Filter) -> list[Estimate]:
        """The stages in order: select the groups, run the pilots, and measure."""
        guessed, mechanism = self.split, self.split.mechanism
        if self.groups.columns(guessed.statistics):
            found = self.groups.found(guessed.statistics, answers, mechanism, filter)
            guessed = Split.guessed(self.groups.statistics(found), mechanism)
            filter = filter.stage(filter.left)
        return estimates(prepared(guessed, answers, filter), answers, filter)

    @property
    def columns(self) -> list[ExportedColumn]:
        types = {
            part.column: part.type
            for statistic in self.split.statistics
            for query in statistic.totalled
            for part in (*query.keys, *query.factors)
        }
        return [
            ExportedColumn(
                name=name,
                type=kind,
                mechanism=self.split.mechanism.name,
                guarantee="formal",
                epsilon=self.loss.epsilon,
                delta=self.loss.delta,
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
            declared = {y.column for y in x.numbers if y.source != "open"}
            numbers = {y.column: y for y in (*x.rows.factors, x.of) if y and y.column in declared}
            described[x.name] = {
                **x.settings.model_dump(mode="json", exclude_none=True, exclude={"bounds"}),
                "cells": None if self.groups.columns([x]) else x.cells,
                "bounds": {name: [y.low, y.high] for name, y in numbers.items()},
                "steps": {name: y.step for name, y in numbers.items()},
                "noise_margin": margin,
                "budget_share": float(share) if self._foreseen else None,
            }
        return {
            "statistics": described,
            "mechanism": self.split.mechanism.name,
            "first_look": pilot.SHARE if self.piloted else 0,
            "bounding": round(planned_share(self.split.statistics, self.split.mechanism), 6),
            "whole": self.whole,
        }

    @property
    def notes(self) -> list[str]:
        return [
            "Each figure for the whole table lies from `low` to `high`, at the manifest's "
            "confidence. That allows for the noise, and for what clamping values and bounding each "
            "person's contribution removed. For a weighted figure it covers sampling error too.",
            "`reliable` is true where all the error that was added is within the target. A figure "
            "that is made from a column of numbers leaves out the rows that have no value there.",
        ]

    def expected(self) -> list[str]:
        lines = []
        for x, margin in zip(self.split.statistics, self._margins, strict=True):
            found = set(x.inferred) & set(self.groups.columns([x]))
            figures = min(int(x.possible.sum()), (x.settings.top or x.cells) + 1)
            start = f"{x.key}: {'groups found privately' if found else plural(figures, 'figure')}"
            if margin is not None:
                lines.append(f"{start}, each within ±{number(margin)}")
            else:
                lines.append(f"{start}, with margins that depend on the data (see the site)")
        if share := planned_share(self.split.statistics, self.split.mechanism):
            lines.append(f"Choosing bounds and measuring what they remove takes {percent(share)}")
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
            if isinstance(x.estimator, Sum) and self._foreseen
            else None
            for x, margins in pairs
        ]


def _stacked(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """One table from those of a statistic's quantiles, with each group's rows together."""
    return (
        tables[0]
        if len(tables) == 1
        else pd.concat(tables).sort_index(kind="stable", ignore_index=True)
    )
