"""From the config to a synthesiser, in the same way for a simulation and for an export."""

from collections.abc import Mapping
from dataclasses import dataclass

from dpreport.config import Config, column_key
from dpreport.config.attribute import as_number
from dpreport.config.studies import MOST_SYNTHETIC_COLUMNS, SyntheticSettings
from dpreport.errors import InputError, suggest
from dpreport.privacy.loss import PrivacyLoss
from dpreport.products.synthetic.model.network import Scope
from dpreport.products.synthetic.model.rules import Rule
from dpreport.products.synthetic.model.synthesiser import Synthesiser
from dpreport.schema.conditions import Failing, conditions
from dpreport.schema.domain import Domain

DEFAULT_DELTA = 1e-6


def privacy_loss(config: Config, epsilon: float) -> PrivacyLoss:
    return PrivacyLoss.within(epsilon, config.policy.delta or DEFAULT_DELTA)


@dataclass(frozen=True)
class Recipe:
    """The settings of the experiment called `name`, for the columns in `domains`."""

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
            keep=self.keep(),
            never=self._never(),
            implied=self._implied(),
            spikes=self._spikes(),
            max_contribution=self.config.data.max_rows_per_person,
        )

    def column(self, name: str, key: str) -> str:
        """The column that a setting names."""
        if (position := self._positions.get(column_key(name))) is None:
            raise InputError(
                f'{self._at(key)}: "{name}" is not a column of the synthetic table. '
                + suggest(name, self.domains)
            )
        return list(self.domains)[position]

    def keep(self) -> list[Scope]:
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
        for number, where in enumerate(self.settings.never, 1):
            source, found = f"{self._at('never')}, rule {number}", {}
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
