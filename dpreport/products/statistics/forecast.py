"""What a config's statistics would cost on a table. The advice and each remedy rest on one."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dpreport import limits
from dpreport.config import column_key
from dpreport.model import significant
from dpreport.privacy.calibration import NoiseMechanism
from dpreport.privacy.loss import PrivacyLoss
from dpreport.products.proposal import Proposal, Study
from dpreport.products.statistics.declaring import declare_all
from dpreport.products.statistics.groups import OpenGroups
from dpreport.products.statistics.modelled import ModelledTable
from dpreport.products.statistics.needs import Need, Truth, need
from dpreport.products.statistics.plan import error_ratio, mechanisms
from dpreport.products.statistics.planning import promised, stated
from dpreport.products.statistics.ranges import ValueBins
from dpreport.products.statistics.selection import DomainSelection
from dpreport.products.statistics.split import Split
from dpreport.products.statistics.statistic import Statistic
from dpreport.schema.domain import Domain
from dpreport.schema.queries import PersonQuery, Query
from dpreport.schema.table import Answers

# A remedy must leave this much of its room spare, since the split will not be the best one.
_SPARE = 0.15


@dataclass(frozen=True)
class Forecast:
    """The statistics' needs, worked out only when asked. Lists run in the order of `statistics`."""

    study: Study
    answers: Answers
    selection: DomainSelection

    @classmethod
    def of(cls, study: Study) -> "Forecast":
        rows = study.config.data.max_rows_per_person or 1
        table = study.rows.cells if study.rows else ModelledTable(study.marginals, rows)
        return cls(study, answers := Answers(table), DomainSelection.of(study, answers))

    def changed(self, changes: Mapping[str, Mapping[str, Any]]) -> "Forecast":
        """The forecast on the same table, with these keys set for the statistics of these names."""
        config = self.study.config
        changed = {x: config.statistics[x].replace(**keys) for x, keys in changes.items()}
        config = config.replace(statistics=config.statistics | changed)
        return replace(self, study=replace(self.study, config=config))

    def known(self, column: str) -> Domain | None:
        """The column's cells, as an export usually finds them or as a snapshot did."""
        return self.selection.domains.get(column_key(column))

    def unseen(self, statistic: Statistic) -> list[str]:
        """Its columns of which a snapshot says nothing."""
        if self.study.rows:
            return []
        table = ModelledTable(self.study.marginals)
        return [x for x in statistic.columns if not table.attribute(x)]

    @cached_property
    def statistics(self) -> list[Statistic]:
        return declare_all(self.study.config, self.known)

    @cached_property
    def splits(self) -> list[Split]:
        allowed = mechanisms(self.study.config, self.selection.columns)
        return [Split.guessed(self.statistics, x) for x in allowed]

    @cached_property
    def needs(self) -> list[Need]:
        """What the statistics need with each noise mechanism that the policy allows."""
        return [self._need(x) for x in self.splits]

    def apart(self, statistic: Statistic) -> Need:
        """What one statistic would need by itself, with the same noise."""
        return self._need(Split.guessed([statistic], self.mechanism))

    def _need(self, split: Split) -> Need:
        self.answers.fetch(first_queries(split.statistics))
        truths = [Truth(x, self.answers, not self.unseen(x)) for x in split.statistics]
        limit = self.study.config.policy.accountant.limit or 1
        return need(split, truths, self.selection.rest, limit)

    @property
    def truths(self) -> Sequence[Truth]:
        """Each statistic as it is bounded at the advised ε, with its true figures."""
        return self.need.bounded.truths

    @property
    def need(self) -> Need:
        return self._exported[0]

    @property
    def epsilon(self) -> float | None:
        return self._exported[1]

    @property
    def mechanism(self) -> NoiseMechanism:
        return self.need.split.mechanism

    @property
    def cost(self) -> PrivacyLoss | None:
        return self.mechanism.loss(self.epsilon) if self.epsilon else None

    @property
    def alone(self) -> list[float]:
        """The budget that each would need by itself."""
        own = self.need.bounded.alone
        return own if own[1:] or own[0] == math.inf else [self.need.budget]

    @cached_property
    def limit(self) -> float:
        """The most ε allowed. Every column is promised all of it, so the lowest ceiling holds."""
        config = self.study.config
        accountant = config.policy.accountant
        most = [config.ceiling(x) for x in promised(config, self.statistics)]
        most += [accountant.most(self.mechanism.loss, accountant.limit)] if accountant.limit else []
        return float(significant(min(most), 6))

    def dearest(self, limit: float) -> dict[int, float]:
        """The statistics without which the rest would fit this ε, and the budget left to each."""
        spent = self.need.split.shares * self.need.budget * (np.array(self.alone) > 0)
        over = [i for i, x in enumerate(self.alone) if x == math.inf]
        spent[over], allowed = 0, self.mechanism.budget(limit)
        if self.epsilon and max(self.epsilon, self.need.epsilon) > limit:
            while not over or spent.sum() > allowed / 2:
                over.append(int(spent.argmax()))
                spent[over[-1]] = 0
        overhead = self.need.budget / self.need.ideal if self.need.ideal else 1
        left = max(allowed - spent.sum(), 0) / overhead * (1 - _SPARE * bool(self.statistics[1:]))
        return {i: left / len(over) for i in over}

    @property
    def outline(self) -> Proposal:
        """As much of the statistics' proposal as a verdict goes by."""
        return Proposal.outline("statistics", self.cost, conflict=bool(self.dearest(self.limit)))

    @cached_property
    def _exported(self) -> tuple[Need, float | None]:
        splits = self.splits
        if self.selection.columns:
            # An export picks its noise before it has found the groups.
            declared = OpenGroups(self.study.config).statistics()
            splits = [Split.guessed(declared, x.mechanism) for x in splits]
        return _as_exported(splits, self.needs)


def first_queries(statistics: Sequence[Statistic]) -> Iterator[Query | PersonQuery]:
    """What a forecast asks of the table before it has chosen any bound, for one scan."""
    for x in statistics:
        yield from (ValueBins(y, x.where, x.many).asked for y in x.numbers)
        yield x.sizes
        if not (x.many or any(y.source == "open" for y in x.numbers)):
            yield from x.totalled


def _as_exported(splits: Sequence[Split], needs: Sequence[Need]) -> tuple[Need, float | None]:
    """The least ε that will do with the noise that an export picks, from the config alone."""
    if not all(x.budget for x in needs):
        return needs[0], None
    for epsilon in sorted(min(stated(x.epsilon), limits.EPSILON_RANGE[1]) for x in needs):
        picked = needs[
            int(np.argmin([error_ratio(x, x.mechanism.budget(epsilon)) for x in splits]))
        ]
        if picked.epsilon <= epsilon * (1 + 1e-9):
            break
    return picked, epsilon
