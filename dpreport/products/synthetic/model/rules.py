"""Combinations that cannot occur."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from dpreport.errors import InputError
from dpreport.model import Bools, Floats, Ints
from dpreport.products.synthetic.model.modeller import USUAL_CELLS
from dpreport.products.synthetic.model.network import IMPOSSIBLE, Elimination, Graph, Scope
from dpreport.products.synthetic.model.tables import Values
from dpreport.schema.conditions import Condition
from dpreport.schema.domain import Domain

# Rules may take this much of the model.
ROOM = USUAL_CELLS // 3


@dataclass(frozen=True)
class Rule:
    """No row meets all these conditions, which go by their columns' positions.

    `source` says where the config has it.
    """

    conditions: Mapping[int, Condition]
    source: str

    @property
    def scope(self) -> Scope:
        return tuple(sorted(self.conditions))

    def broken_by(self, rows: Values) -> Bools:
        """Which real rows meet every condition."""
        return np.asarray(np.all([x.holds(rows[x.column]) for x in self.conditions.values()], 0))

    def met_by(self, made: Values, domains: Mapping[str, Domain]) -> Bools:
        """The same for made-up rows."""
        names = list(domains)
        met = [meets(x, made[names[at]], domains[names[at]]) for at, x in self.conditions.items()]
        return np.asarray(np.all(met, axis=0))


def meets(condition: Condition, made: np.ndarray, domain: Domain) -> Bools:
    """Whether each made-up value of a column passes."""
    return condition.holds(made) if domain.numeric else condition.cells(domain)[made]


class Rules:
    """Rules over columns' leaves. A number's leaves begin at its `starts`, and none is cut."""

    def __init__(
        self, rules: Sequence[Rule], domains: Sequence[Domain], starts: Sequence[Floats | None]
    ) -> None:
        self._rules = rules
        self._met = [
            {at: _met(x, domains[at], starts[at]) for at, x in rule.conditions.items()}
            for rule in rules
        ]
        self._leaves = [
            x.size if own is None else len(own) + x.size - x.regular
            for x, own in zip(domains, starts, strict=True)
        ]

    def kinds(self, column: int) -> Ints:
        """The same number for leaves that every rule treats alike."""
        if not (met := [x[column] for x in self._met if column in x]):
            return np.zeros(self._leaves[column], np.int64)
        return np.unique(met, axis=1, return_inverse=True)[1].ravel()

    def graph(self, groups: Sequence[Ints]) -> Graph:
        empty = Graph.empty([int(x.max()) + 1 for x in groups])
        return reduce(Graph.joined, (x.scope for x in self._rules), empty)

    def forbidden(self, groups: Sequence[Ints]) -> list[tuple[Scope, Bools]]:
        """Each rule over groups of leaves, of which each must be of one kind."""
        found = []
        for rule, met in zip(self._rules, self._met, strict=True):
            sides = [np.bincount(groups[x], met[x]) > 0 for x in rule.scope]
            found.append((rule.scope, reduce(np.logical_and.outer, sides)))
        return found


def check(
    rules: Sequence[Rule], domains: Sequence[Domain], starts: Sequence[Floats | None]
) -> None:
    """Refuses the first rule that takes the model past its room, or leaves no row possible."""
    for count, rule in enumerate(rules, 1):
        so_far = Rules(rules[:count], domains, starts)
        groups = [so_far.kinds(at) for at in range(len(domains))]
        # At their fewest, a number's groups are its runs of one kind, and blanks have their own.
        runs = [
            np.cumsum(np.diff(kinds, prepend=kinds[0]) != 0) if x.numeric else kinds
            for kinds, x in zip(groups, domains, strict=True)
        ]
        if so_far.graph([np.append(x, x.max() + 1) for x in runs]).cells > ROOM:
            raise InputError(
                f"{rule.source}: the rules tie too many columns together for the model to hold. "
                "Name fewer columns in each."
            )
        forbidden = so_far.forbidden(groups)
        # A row of blanks is no way out, unless the rules themselves speak of blanks there.
        for at, domain in enumerate(domains):
            if domain.extra and not any(at in x.scope and x.conditions[at].blank for x in rules):
                held = np.bincount(groups[at][:-1], minlength=groups[at].max() + 1)
                forbidden.append(((at,), held == 0))
        model = Elimination(so_far.graph(groups), [scope for scope, _ in forbidden])
        potentials = model.flatten([np.where(x, IMPOSSIBLE, 0.0) for _, x in forbidden])
        if model.solve(potentials)[0] < IMPOSSIBLE / 2:
            raise InputError(
                f"{rule.source}: {'with the rules before it, ' * (count > 1)}this forbids every "
                "row. A rule names a combination that cannot occur."
            )


def _met(condition: Condition, domain: Domain, starts: Floats | None) -> Bools:
    if starts is None:
        return condition.cells(domain)
    return condition.holds(np.append(starts, [np.nan] * (domain.size - domain.regular)))
