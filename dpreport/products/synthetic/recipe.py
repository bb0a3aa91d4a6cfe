"""From the config's settings to a synthesiser, with a refusal for each that cannot work."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from graphlib import TopologicalSorter
from itertools import pairwise, permutations

import numpy as np

from dpreport.config import Config, column_key
from dpreport.config.attribute import as_number
from dpreport.config.formula import Expression, Operation, columns_of, parse
from dpreport.config.studies import MOST_SYNTHETIC_COLUMNS, SyntheticSettings
from dpreport.errors import InputError, suggest
from dpreport.products.synthetic.model.derived import Derived, looked_up
from dpreport.products.synthetic.model.network import Scope
from dpreport.products.synthetic.model.orders import Order
from dpreport.products.synthetic.model.rules import Rule
from dpreport.products.synthetic.model.synthesiser import Synthesiser
from dpreport.products.synthetic.model.tables import Values
from dpreport.schema.conditions import Failing, conditions
from dpreport.schema.domain import Domain
from dpreport.schema.labels import hierarchy_of

_COMPARISON = re.compile("(<=|>=|[<>≤≥])")


def has_thin_bins(config: Config, name: str) -> bool:
    """Whether the config leaves both a number's bounds and its bins to the release."""
    settings = config.attribute(name)
    numeric = settings.declared_type not in (None, "category")
    return numeric and not settings.declared_bounds and settings.bins == "auto"


def halved(domain: Domain) -> Domain:
    """Each bin cut in two, since found bounds can be twice as wide as the values, and so its bins.

    >>> halved(Domain("integer", True, None, (0, 10, 15))).edges
    (0, 5.0, 10, 15)
    """
    middles = {float(f"{(a + b) / 2:.15g}") for a, b in pairwise(domain.edges)} - {*domain.edges}
    cuts = (x for x in middles if not (domain.whole and x % 1))
    return replace(domain, edges=tuple(sorted([*domain.edges, *cuts])))


@dataclass(frozen=True)
class Recipe:
    """The settings of the experiment `name` for these columns, in a simulation or an export."""

    config: Config
    name: str
    settings: SyntheticSettings
    domains: Mapping[str, Domain]

    def synthesiser(self) -> Synthesiser:
        if len(self.domains) > MOST_SYNTHETIC_COLUMNS:
            raise InputError(
                f"A synthetic table takes at most {MOST_SYNTHETIC_COLUMNS} columns, and this one "
                f"would have {len(self.domains):,}. Name some in {self._at('attributes')}."
            )
        return Synthesiser(
            self.domains,
            keep=self._keep(),
            never=self._never(),
            implied=self._implied(),
            always=self._always(),
            derived=[*self._public(), *self._parents(), *self._formulas()],
            spikes=self._spikes(),
            step=self._steps(),
            thin=[at for at, name in enumerate(self.domains) if has_thin_bins(self.config, name)],
            max_contribution=self.config.data.cap or 1,
        )

    def column(self, name: str, key: str) -> str:
        """The column that a setting names."""
        if (position := self._positions.get(column_key(name))) is None:
            raise InputError(
                f'{self._at(key)}: "{name}" is not a column of the synthetic table. '
                + suggest(name, self.domains)
            )
        return list(self.domains)[position]

    def _keep(self) -> list[Scope]:
        """The marginals to keep: those listed, then the columns of each declared statistic."""
        wanted = [[self.column(x, "keep") for x in names] for names in self.settings.keep]
        wanted += [[name for _, name in x.columns] for x in self.config.statistics.values()]
        found = self._positions
        scopes = (sorted({found[x] for x in map(column_key, y) if x in found}) for y in wanted)
        return list(dict.fromkeys(tuple(x) for x in scopes if len(x) > 1))

    @property
    def _positions(self) -> dict[str, int]:
        return {column_key(name): at for at, name in enumerate(self.domains)}

    def _at(self, *keys: str) -> str:
        return self.config.at("experiments", self.name, *keys)

    def _never(self) -> list[Rule]:
        kinds, rules = {name: x.type for name, x in self.domains.items()}, []
        for count, where in enumerate(self.settings.never, 1):
            source, found = f"{self._at('never')}, rule {count}", {}
            named = {self.column(name, "never"): terms for name, terms in where.items()}
            for x in conditions(self.config, named, "experiments", self.name, "never", kinds=kinds):
                if x.type == "category":
                    # Undeclared labels have not been checked yet, and no rare one may be suggested.
                    for term in named[x.column]:
                        (alone,) = conditions(self.config, {x.column: [term]}, kinds=kinds)
                        if not (alone.blank or alone.cells(self.domains[x.column]).any()):
                            raise InputError(f'{source}: "{term}" is no category of {x.column}.')
                found[self._positions[column_key(x.column)]] = x
            rules.append(Rule(found, source))
        return rules

    def _implied(self) -> list[Rule]:
        """Rules by which no row is made up that `data.where` would have left out."""
        rules = []
        for x in conditions(self.config, self.config.data.where, "data", "where"):
            if (at := self._positions.get(column_key(x.column))) is None:
                continue
            domain, settings = list(self.domains.values())[at], self.config.attribute(x.column)
            listed = domain.numeric or settings.categories or settings.level
            if not listed or (x.type != "category") != domain.numeric:
                continue
            # A row that passes may yet be filled, or clamped, into a cell that fails.
            failing = Failing.of(x)
            if not ((x.blank and domain.fill is not None) or failing.cells(domain).all()):
                rules.append(Rule({at: failing}, self.config.at("data", "where", x.column)))
        return rules

    def _always(self) -> list[Order]:
        orders = []
        for count, text in enumerate(self.settings.always, 1):
            source, parts = f"{self._at('always')}, rule {count}", _COMPARISON.split(text)
            # A column's own name may hold one of the signs.
            splits = [
                ("".join(parts[:at]).strip(" `"), parts[at], "".join(parts[at + 1 :]).strip(" `"))
                for at in range(1, len(parts), 2)
            ]
            if not splits:
                raise InputError(
                    f'{source}: compare two columns by <, <=, > or >=, as in "end >= start".'
                )
            known = (x for x in splits if {*map(column_key, x[::2])} <= self._positions.keys())
            left, sign, right = next(known, splits[0])
            names = [self.column(x, "always") for x in (left, right)]
            kinds = [self.domains[x].type for x in names]
            if "category" in kinds:
                raise InputError(
                    f'{source}: "{names[kinds.index("category")]}" holds no numbers or dates.'
                )
            if kinds.count("date") == 1:
                raise InputError(f"{source}: this compares a date with a number.")
            low, high = names if sign[0] in "<≤" else names[::-1]
            orders.append(Order(low, high, sign in ("<", ">"), source))
        return orders

    def _public(self) -> list[Derived]:
        """The columns of each public table whose one key is a category here."""
        names, found = {column_key(x): x for x in self.domains}, []
        for table in self.config.public_tables:
            own = {
                names[x]: values
                for x, values in table.values.items()
                if x in names and self.domains[names[x]].numeric == (values.dtype.kind == "f")
            }
            key = names.get(table.keys[0], "")
            if len(table.keys) > 1 or key not in own:
                continue
            if not (self.domains[key].numeric or self.domains[key].generalised):
                keys = own.pop(key)
                found += [
                    looked_up(x, key, values, keys, self.domains) for x, values in own.items()
                ]
        return found

    def _formulas(self) -> list[Derived]:
        """Each number with a `formula` over numbers and dates here, after those that it names."""
        numbers = {column_key(name): name for name, x in self.domains.items() if x.numeric}
        texts = {x: self.config.attribute(x).formula for x in numbers.values()}
        trees = {name: parse(x) for name, x in texts.items() if x}
        needs = {name: {*map(column_key, columns_of(x))} for name, x in trees.items()}
        graph = {x: {numbers[z] for z in y} for x, y in needs.items() if y <= numbers.keys()}
        ordered = (x for x in TopologicalSorter(graph).static_order() if x in graph)
        return [Derived(x, partial(_evaluated, trees[x], numbers)) for x in ordered]

    def _parents(self) -> list[Derived]:
        """Each column whose labels are a level of another's hierarchy, if a noisy count agrees."""
        found: dict[str, Derived] = {}
        labelled = {name: x for name, x in self.domains.items() if not x.numeric}
        trees = {name: hierarchy_of(self.config.attribute(name)) for name in labelled}
        # The finest columns come first, so that a county is worked out before its region.
        for key, name in permutations(sorted(labelled, key=lambda x: -labelled[x].regular), 2):
            own, tree = labelled[name], trees[key]
            if not tree or name in found or own.regular >= labelled[key].regular:
                continue
            for level in range(self.config.attribute(key).level + 1, tree.height + 1):
                parents = {x: own.key(y) for x, y in tree.at_level(level).items()}
                if len(labels := {*parents.values()}) > 1 and labels <= {
                    *map(own.key, own.categories)
                }:
                    values = [*parents] if own.generalised else [*parents.values()]
                    guess = looked_up(name, key, values, [*parents], self.domains)
                    found[name] = replace(guess, certain=False)
                    break
        return list(found.values())

    def _steps(self) -> dict[str, float]:
        found: dict[str, float] = {}
        for name, domain in self.domains.items():
            if (step := self.config.attribute(name).step) and domain.type in ("integer", "real"):
                at, (low, high) = self.config.at("attributes", name, "step"), domain.bounds
                if math.ceil(low / step - 1e-9) > math.floor(high / step + 1e-9):
                    raise InputError(f"{at}: no multiple of it lies within the bounds.")
                # A column that is not declared as real may be read as whole numbers.
                found |= {} if domain.whole and step % 1 else {name: step}
        return found

    def _spikes(self) -> dict[str, list[float]]:
        found = {}
        for given, points in self.settings.spikes.items():
            name = self.column(given, "spikes")
            domain, found[name] = self.domains[name], [*map(as_number, points)]
            if not domain.numeric:
                raise InputError(f'{self._at("spikes")}: "{name}" holds no numbers or dates.')
            low, high = domain.bounds
            if any(not low <= x <= high or (domain.whole and x % 1) for x in found[name]):
                raise InputError(f'{self._at("spikes")}: "{name}" cannot take one of these values.')
        return found


def _evaluated(tree: Expression, names: Mapping[str, str], made: Values) -> np.ndarray:
    """A formula's value in each row, which is blank where it divides by zero."""
    if not isinstance(tree, Operation):
        return made[names[column_key(tree)]] if isinstance(tree, str) else np.array(tree)
    apply = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}[tree.sign]
    with np.errstate(all="ignore"):
        found = apply(*(_evaluated(x, names, made) for x in (tree.left, tree.right)))
        return np.where(
            np.isfinite(found), np.where(abs(found) < 1e6, found.round(9), found), np.nan
        )
