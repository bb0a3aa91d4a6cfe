"""What a config's statistics would cost on a table. The advice and each remedy rest on one."""

import math
from collections.abc import Mapping, Sequence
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
from dpreport.products.statistics.modelled import ModelledTable
from dpreport.products.statistics.needs import Need, Truth, alone, need
from dpreport.products.statistics.pilot import pilot_queries
from dpreport.products.statistics.plan import error_ratio, mechanisms
from dpreport.products.statistics.planning import promised, stated
from dpreport.products.statistics.split import Split
from dpreport.products.statistics.statistic import Statistic
from dpreport.schema.domain import MISSING_OR_OTHER, Domain
from dpreport.schema.table import Answers

# A remedy must leave this much of its room spare, since the split will not be the best one.
_SPARE = 0.15


@dataclass(frozen=True)
class Forecast:
    """The statistics' needs, worked out only when asked. Lists run in the order of `statistics`."""

    study: Study
    answers: Answers

    @classmethod
    def of(cls, study: Study) -> "Forecast":
        table = study.rows.cells if study.rows else ModelledTable(study.marginals)
        return cls(study, Answers(table))

    def changed(self, changes: Mapping[str, Mapping[str, Any]]) -> "Forecast":
        """The forecast on the same table, with these keys set for the statistics of these names."""
        config = self.study.config
        changed = {x: config.statistics[x].replace(**keys) for x, keys in changes.items()}
        config = config.replace(statistics=config.statistics | changed)
        return Forecast(replace(self.study, config=config), self.answers)

    def known(self, column: str) -> Domain | None:
        """The column's cells as the study found them, less any label that too few people hold."""
        for x in self.study.marginals.attributes:
            if column_key(x.name) == column_key(column):
                if x.hidden is None or not x.hidden.any():
                    return x.domain
                pairs = zip(x.domain.categories, x.hidden, strict=False)
                own = (x.domain.fill, x.domain.other)
                kept = tuple(label for label, hidden in pairs if not hidden or label in own)
                return replace(x.domain, categories=kept, extra=MISSING_OR_OTHER)
        return None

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
        return [Split.guessed(self.statistics, x) for x in mechanisms(self.study.config)]

    @cached_property
    def truths(self) -> list[Truth]:
        """Each statistic's true figures. One that rests on an unseen column covers no group."""
        self.answers.fetch(pilot_queries(self.statistics))
        found = (Truth.of(x, self.answers) for x in self.statistics)
        return [replace(x, sizes=0 * x.sizes) if self.unseen(x.statistic) else x for x in found]

    @cached_property
    def needs(self) -> list[Need]:
        """What the statistics need with each noise mechanism that the policy allows."""
        return [need(x, self.truths, self.answers) for x in self.splits]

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

    @cached_property
    def alone(self) -> list[float]:
        """The budget that each would need by itself."""
        pairs = zip(self.statistics, self.need.tolerances, strict=True)
        return [alone(x, y, self.mechanism) for x, y in pairs]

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
        return _as_exported(self.splits, self.needs)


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
