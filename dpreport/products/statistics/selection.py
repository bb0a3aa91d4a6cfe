"""The forecast of the groups that an export will find, where the config does not declare them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dpreport.config import Config, column_key
from dpreport.model import significant
from dpreport.privacy.calibration import NoiseMechanism
from dpreport.privacy.filter import Filter
from dpreport.privacy.noise import NoNoise
from dpreport.products.proposal import Study
from dpreport.products.statistics.groups import OpenGroups
from dpreport.products.statistics.plan import error_ratio, mechanisms
from dpreport.products.statistics.result import FoundGroups
from dpreport.products.statistics.split import Split
from dpreport.schema.domain import Domain
from dpreport.schema.queries import Axis, Query
from dpreport.schema.table import Answers

# The advice is on the groups found at this ε, and the report counts those found at these.
USUAL, _EPSILONS = 1, (0.2, 0.5, 1, 2, 5)


@dataclass(frozen=True)
class DomainSelection:
    """The `columns` that an export must find, and the `rest` of the budget that this leaves.

    `domains` are those that it usually finds, or that a snapshot has, by `column_key`.
    """

    domains: Mapping[str, Domain]
    columns: Sequence[str] = ()
    rest: float = 1

    @classmethod
    def of(cls, study: Study, answers: Answers) -> "DomainSelection":
        if not study.rows:
            return cls({column_key(x.name): x.domain for x in study.marginals.attributes})
        return cls.at(USUAL, study.config, answers)

    @classmethod
    def at(cls, epsilon: float, config: Config, answers: Answers) -> "DomainSelection":
        groups = OpenGroups(config)
        if not (columns := groups.columns(statistics := groups.statistics())):
            return cls({})

        def error(x: NoiseMechanism) -> float:
            return error_ratio(Split.guessed(statistics, x), x.budget(epsilon))

        mechanism = min(mechanisms(config, columns), key=error)
        filter = Filter(NoNoise(), mechanism.allowance(epsilon))
        found = groups.found(statistics, answers, mechanism, filter)
        domains = {column_key(name): x for name, x in found.items()}
        return cls(domains, columns, filter.left.amount / filter.budget.amount)

    def outlook(self, config: Config, answers: Answers) -> list[FoundGroups]:
        """For each column of labels, how many are found at each ε, and their share of the rows."""
        labelled = [x for x in self.columns if not self.domains[column_key(x)].numeric]
        tried = [DomainSelection.at(x, config, answers) for x in _EPSILONS] if labelled else []
        found = []
        for column in labelled:
            domains = [x.domains[column_key(column)] for x in tried]
            queries = [Query((Axis(column, x, tuple(range(x.regular))),)) for x in domains]
            counts = [*map(answers.fetch(queries), queries)]
            shares = significant([x[:-1].sum() / max(x.sum(), 1) for x in counts], 3).tolist()
            labels = [x.regular - 1 for x in domains]
            found.append(FoundGroups(column=column, epsilons=_EPSILONS, labels=labels, rows=shares))
        return found
