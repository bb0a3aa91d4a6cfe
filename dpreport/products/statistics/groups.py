"""The groups of statistics whose `by` columns are not declared."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from dpreport import limits
from dpreport.config import Config, column_key
from dpreport.privacy.calibration import NoiseMechanism
from dpreport.privacy.filter import Filter
from dpreport.products.domains import Finder, in_order
from dpreport.products.statistics.declaring import declare_all
from dpreport.products.statistics.statistic import Statistic
from dpreport.schema.domain import Domain
from dpreport.schema.table import Answers


@dataclass(frozen=True)
class OpenGroups:
    """A config's statistics, with the domains that are `public` already, by `column_key`."""

    config: Config
    public: Mapping[str, Domain] = field(default_factory=dict)

    def statistics(self, found: Mapping[str, Domain] | None = None) -> list[Statistic]:
        """The statistics. A column that is still open has a single group."""
        known = {**self.public, **{column_key(name): x for name, x in (found or {}).items()}}
        return declare_all(self.config, lambda x: known.get(column_key(x)))

    def columns(self, statistics: Sequence[Statistic]) -> list[str]:
        """The columns whose groups a release must find."""
        names = dict.fromkeys(x for statistic in statistics for x in statistic.inferred)
        return [x for x in names if column_key(x) not in self.public]

    def found(
        self,
        statistics: Sequence[Statistic],
        answers: Answers,
        mechanism: NoiseMechanism,
        filter: Filter,
    ) -> dict[str, Domain]:
        """The select stage: each open column's domain, with its labels in order."""
        columns = self.columns(statistics)
        wanted = {
            name: max(_labels_wanted(x) for x in statistics if name in x.inferred)
            for name in columns
        }
        found = Finder(self.config, answers, mechanism, filter, wanted).domains(columns)
        for statistic in statistics:
            found |= _within_limit(statistic, found)
        return {name: in_order(x) for name, x in found.items()}


def _labels_wanted(statistic: Statistic) -> float:
    return statistic.settings.top or math.inf if len(statistic.axes) == 1 else math.inf


def _within_limit(statistic: Statistic, found: Mapping[str, Domain]) -> dict[str, Domain]:
    """Its found domains, less their rarest labels where it would have too many cells."""
    own = {x: found[x] for x in statistic.inferred if x in found}
    most = min(limits.STATISTIC_CELLS, limits.STATISTIC_PARTS // statistic.widest) / statistic.cells
    while own and math.prod(x.size for x in own.values()) > most:
        name = max(own, key=lambda x: len(own[x].categories))
        labels, fixed = own[name].categories, (own[name].fill, own[name].other)
        kept = tuple(x for i, x in enumerate(labels, 2) if i < 0.9 * len(labels) or x in fixed)
        if kept == labels:
            break
        own[name] = replace(own[name], categories=kept)
    return own
