"""The plan of a synthetic table: find what is left open, choose the cap, fit, and draw rows."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from dpreport import limits
from dpreport.config import Config, column_key
from dpreport.config.studies import SyntheticSettings
from dpreport.errors import InputError, suggest
from dpreport.privacy.budget import RhoBudget
from dpreport.privacy.calibration import GaussianMechanism
from dpreport.privacy.loss import PrivacyLoss
from dpreport.products.base import Request
from dpreport.products.cap import CapPilot, with_cap
from dpreport.products.discovery import FOUND, Discovery, named_values, open_attributes
from dpreport.products.domains import threshold_delta
from dpreport.products.plan import ExportedColumn, Findings, Plan, Run, Tables
from dpreport.products.synthetic.model.agreement import Agreement, covering
from dpreport.products.synthetic.model.generator import chunked
from dpreport.products.synthetic.model.modeller import SELECTIONS, Selection
from dpreport.products.synthetic.model.synthesiser import Synthesiser
from dpreport.products.synthetic.recipe import Recipe, halved, has_thin_bins
from dpreport.schema.declared import Declared
from dpreport.schema.domain import Domain
from dpreport.schema.table import Answers
from dpreport.wording import number

DEFAULT_DELTA = 1e-6
# The shares of ρ that are spent first: for each open attribute, for all of them, and for the pilot.
_FINDING, _ALL_FINDING, _PILOT = 0.1, 0.3, 0.05


@dataclass(frozen=True)
class Stages:
    """How a plan spends its `cost`: on `finding` labels and bounds, the `pilot`, and the `fit`."""

    cost: PrivacyLoss
    finding: RhoBudget
    pilot: RhoBudget
    fit: RhoBudget

    @classmethod
    def of(cls, config: Config, epsilon: float, domains: Iterable[Domain]) -> Self:
        open_, delta = [x for x in domains if not x.declared], 0.0
        loss = cost = PrivacyLoss.within(epsilon, config.policy.delta or DEFAULT_DELTA)
        if not all(x.numeric for x in open_):
            # Beside a threshold's δ, the noise no longer pools with other Gaussian noise.
            delta = threshold_delta(config, epsilon)
            noise = GaussianMechanism(0, delta, selection=delta)
            loss, cost = noise.noise_loss(epsilon), noise.loss(epsilon)
        finding = loss.as_rho * min(_FINDING * len(open_), _ALL_FINDING)
        pilot = 0 if config.data.cap else loss.as_rho * _PILOT
        fit = loss.as_rho - finding - pilot
        return cls(cost, RhoBudget(finding, delta), RhoBudget(pilot), RhoBudget(fit))

    @property
    def budget(self) -> RhoBudget:
        rho = self.finding.amount + self.pilot.amount + self.fit.amount
        return RhoBudget(self.cost.rho or rho, self.finding.delta)


@dataclass(frozen=True)
class SyntheticPlan(Plan):
    """The plan of a synthetic table. Without `rows`, a noisy count says how many to make.

    Until a run has found the open attributes' cells and chosen the cap, `synthesiser` is the one
    for what is known of those cells, and for one row a person. The rows are fitted to any tables of
    counts that the run has published already.
    """

    config: Config
    attributes: Sequence[Declared]
    synthesiser: Synthesiser
    strategy: Selection
    stages: Stages
    rows: int | None = None

    @classmethod
    def of(cls, request: Request) -> Self:
        config, rows = request.config, request.options.get("rows")
        if config.policy.synthetic is False:
            raise InputError("policy.synthetic is false, so no synthetic table may be shared.")
        mechanism = request.options.get("mechanism", usual_mechanism(config))
        if mechanism not in SELECTIONS:
            raise InputError(
                f'"{mechanism}" makes no synthetic table. {suggest(mechanism, SELECTIONS)}'
            )
        if rows is not None and not (type(rows) is int and 1 <= rows <= limits.SYNTHETIC_ROWS):
            raise InputError(f"--rows must be a whole number from 1 to {limits.SYNTHETIC_ROWS:,}.")
        attributes = _attributes(request)
        stages_at = partial(Stages.of, config, domains=[x.domain for x in attributes])
        if not (loss := request.budget(lambda x: stages_at(x).cost)):
            raise InputError(
                "A synthetic table needs --epsilon or --total-epsilon. The internal site says "
                "which ε meets the target."
            )
        epsilon, strategy = loss.epsilon or 0, SELECTIONS[mechanism]
        for attribute in attributes:
            request.check_ceiling(attribute.name, epsilon)
        synthesiser = _synthesiser(config, attributes)
        return cls(config, attributes, synthesiser, strategy, stages_at(epsilon), rows)

    @property
    def cost(self) -> PrivacyLoss:
        return self.stages.cost

    @property
    def budget(self) -> RhoBudget:
        return self.stages.budget

    @property
    def discovery(self) -> Discovery:
        open_, budget = [x for x in self.attributes if not x.domain.declared], self.stages.finding
        weights = {x.name: budget.amount / self.budget.amount / len(open_) for x in open_}
        named = {x.name: named_values(self.config, x) for x in open_}
        return Discovery(self.config, self.attributes, budget, weights, named)

    def _pilot(self, budget: RhoBudget) -> CapPilot:
        # About two measurements for each column share ρ.
        noise = math.sqrt(len(self.attributes) / self.stages.fit.amount)
        return CapPilot(self.config, budget, noise)

    def check(self, answers: Answers, *, allow_outliers: bool = False) -> None:
        """A written cap is held to the test of a chosen one, by the pilot that would choose it."""
        if self.config.data.person:
            budget = self.stages.fit * _PILOT if self.config.data.cap else self.stages.pilot
            self._pilot(budget).check(answers.table, allow_outliers=allow_outliers)
        if self.discovery.weights:
            # This refuses the settings that the bounds of a usual run could not keep.
            _synthesiser(self.config, self.discovery.usual(answers))

    def run(self, run: Run) -> Tables:
        config, attributes, found = self.config, self._discovered(run), dict[str, Any]()
        if settled := self.discovery.found(attributes, "budget_share"):
            found["attributes"] = settled
        if not config.data.cap:
            cap = self._pilot(self.stages.pilot).run(run)
            config, run = with_cap(config, cap.rows), run.capped(cap.rows)
            found |= cap.found
        synthesiser = _synthesiser(config, attributes) if found else self.synthesiser
        filter = run.filter.stage(self.stages.fit)
        generator = synthesiser.fit(run.cells, filter, self.strategy, run.progress)
        agreement = Agreement(generator, run.published)
        rows = self.rows or min(agreement.rows, limits.SYNTHETIC_ROWS)
        frames = map(generator.frame, agreement.values(rows))
        fitted = {
            "measured": [*map(list, generator.measured)],
            "gaps": {x.column: x.base for x in generator.gaps},
            "steps": {name: x.step for name, x in generator.grids.items() if x.step},
            "derived": [x.column for x in generator.derived],
            "agrees_with": agreement.used,
        }
        # A long table comes in chunks, which are made on demand.
        table = frames if chunked(rows)[1:] else next(frames)
        return Findings({"synthetic": table}, fitted | found)

    def _discovered(self, run: Run) -> list[Declared]:
        """The attributes, in the cells that the fit will use."""
        found = []
        for given, own in zip(self.attributes, self.discovery.run(run), strict=True):
            domain = halved(own.domain) if has_thin_bins(self.config, own.name) else own.domain
            finer = replace(own, domain=domain)
            found.append(given if given.domain.declared else covering(finer, run.published))
        return found

    @property
    def columns(self) -> list[ExportedColumn]:
        how: dict[str, Any] = {"mechanism": self.strategy.name, "delta": self.cost.delta}
        how["correction"] = "None: count the rows as they are."
        return [
            ExportedColumn.of(x, self.cost.epsilon, cells=x.domain.labels, **how)
            for x in self.attributes
        ]

    @property
    def notes(self) -> list[str]:
        notes = [
            "Every row is made up, from a model fitted to noisy counts. A row that looks like "
            "someone's is a coincidence, or a pattern that many share.",
            "Large groups and relations between two or three columns are kept best. Small groups, "
            "extremes and finer relations can be far off, and a margin of error or a test worked "
            "out as if the rows were real will be overconfident.",
            "details.found.measured lists the columns that were counted together. The file can "
            "answer questions about those. Any other relation in it only follows from them.",
            "A combination that the noisy counts showed to be empty was left empty, so a rare one "
            "may be missing. An impossible one can still appear, unless the config's synthetic "
            "experiment rules it out under `never` or `always`.",
            *self._blanks_note(),
            "The guarantee takes ε, the mechanism and its settings as given. It does not cover "
            "what choosing them from a look at the real table may tell.",
            f"The number of rows {'was chosen' if self.rows else 'is a noisy count'}.",
            *self._per_row,
        ]
        if self.config.data.cap != 1:
            notes.append("Rows stand alone: nothing links the rows of one person.")
        return notes + [FOUND] * bool(self.discovery.weights)

    @property
    def details(self) -> dict[str, Any]:
        return {
            "rows": self.rows,
            "keep": self.synthesiser.kept_names,
            "rules": len(self.synthesiser.never),
            "always": [*map(str, self.synthesiser.always)],
            "least_blanks": {name: list(x) for name, x in self._least_blanks.items()},
        }

    @property
    def _least_blanks(self) -> dict[str, tuple[int, int]]:
        return self.synthesiser.least_blanks(self.strategy, self.stages.fit.amount)

    def _blanks_note(self) -> list[str]:
        if not (ends := [x for pair in self._least_blanks.values() for x in pair]):
            return []
        low, high = number(min(ends)), number(max(ends))
        limit = low if low == high else f"{low} to {high} (by column: see the manifest)"
        return [
            f"A column with fewer blanks than about {limit} usually comes out with none, because "
            "so few cannot be told from noise."
        ]

    def expected(self) -> list[str]:
        least = self.synthesiser.least_rows(self.stages.fit.amount)
        return [
            f"With fewer than about {number(least)} real rows, the table is too small for this ε, "
            "and mostly noise.",
            "The error depends on the data: the internal site measures it at each ε.",
            *self._per_row,
        ]

    @property
    def _per_row(self) -> list[str]:
        line = "These limits on rows are for a cap of one row a person, and grow with the cap."
        return [] if self.config.data.cap else [line]


def _followed(config: Config) -> tuple[str, SyntheticSettings]:
    """The experiment that an export follows: the config's first of this kind, if any."""
    own = ((x, y) for x, y in config.experiments.items() if isinstance(y, SyntheticSettings))
    return next(own, ("synthetic", SyntheticSettings()))


def usual_mechanism(config: Config) -> str:
    """The most capable of the mechanisms that the followed experiment lists."""
    listed = _followed(config)[1].mechanisms
    return next((x for x in SELECTIONS if x in listed), listed[0])


def _attributes(request: Request) -> list[Declared]:
    """The attributes, in the order and spelling of the header, which no row bears on."""
    name, settings = _followed(request.config)
    named = {column_key(x): x for x in settings.attributes or ()}
    declared = open_attributes(request, lambda x: not named or column_key(x) in named)
    found = {column_key(x.name): x for x in declared}
    for key in named.keys() - found.keys():
        raise InputError(
            f'{request.config.at("experiments", name, "attributes")}: "{named[key]}" is not a '
            "declared attribute that may be shared. "
            + suggest(named[key], request.config.attributes)
        )
    header = [(column_key(x), x) for x in request.header()]
    ordered = [replace(found.pop(key), name=spelt) for key, spelt in header if key in found]
    return [*ordered, *found.values()]


def _synthesiser(config: Config, attributes: Iterable[Declared]) -> Synthesiser:
    return Recipe(config, *_followed(config), {x.name: x.domain for x in attributes}).synthesiser()
