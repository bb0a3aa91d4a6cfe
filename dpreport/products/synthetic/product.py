"""The synthetic product: made-up rows, from a model that is fitted to noisy counts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dpreport import limits
from dpreport.config import Config, column_key
from dpreport.config.studies import SyntheticSettings
from dpreport.errors import InputError, suggest
from dpreport.model import Ints, round_up
from dpreport.notes import Note
from dpreport.privacy.additive import DISCRETE_GAUSSIAN
from dpreport.privacy.budget import RhoBudget
from dpreport.privacy.filter import Filter
from dpreport.privacy.loss import PrivacyLoss
from dpreport.privacy.noise import Noise
from dpreport.products.attack import DELTA, EPSILON, Attack
from dpreport.products.base import Product, Request
from dpreport.products.cap import CapPilot
from dpreport.products.discovery import Prepared, Stages
from dpreport.products.plan import ExportedColumn, Findings, Plan, Run, Tables
from dpreport.products.proposal import Conflict, Proposal, Study
from dpreport.products.remedies import LOOSEST, Offer, Remedies, WholePlan
from dpreport.products.synthetic.model.agreement import Agreement, covering
from dpreport.products.synthetic.model.generator import chunked
from dpreport.products.synthetic.model.modeller import SELECTIONS, Selection
from dpreport.products.synthetic.model.synthesiser import Synthesiser
from dpreport.products.synthetic.recipe import Recipe, halved, has_thin_bins
from dpreport.products.synthetic.result import MOST_ILLOGICAL, SyntheticResult
from dpreport.schema.declared import Declared
from dpreport.schema.table import Answers
from dpreport.wording import number

DEFAULT_DELTA = 1e-6
# Synthetic tables differ from run to run, so a looser target has this much to spare.
_SPARE = 1.15


def privacy_loss(config: Config, epsilon: float) -> PrivacyLoss:
    return PrivacyLoss.within(epsilon, config.policy.delta or DEFAULT_DELTA)


@dataclass(frozen=True)
class SyntheticPlan(Plan):
    """The plan of a synthetic table. Without `rows`, a noisy count says how many to make.

    The rows are fitted to any tables of counts that the run has published already.
    """

    attributes: Sequence[Declared]
    synthesiser: Synthesiser
    strategy: Selection
    loss: PrivacyLoss
    config: Config
    rows: int | None = None

    @classmethod
    def of(cls, request: Request) -> "SyntheticPlan":
        config, rows = request.config, request.options.get("rows")
        name, settings = _followed(config)
        if config.policy.synthetic is False:
            raise InputError("policy.synthetic is false, so no synthetic table may be shared.")
        mechanism = request.options.get("mechanism", _usual(settings))
        if mechanism not in SELECTIONS:
            raise InputError(
                f'"{mechanism}" makes no synthetic table. {suggest(mechanism, SELECTIONS)}'
            )
        if rows is not None and not (type(rows) is int and 1 <= rows <= limits.SYNTHETIC_ROWS):
            raise InputError(f"--rows must be a whole number from 1 to {limits.SYNTHETIC_ROWS:,}.")
        if not (loss := request.budget(partial(privacy_loss, config))):
            raise InputError(
                "A synthetic table needs --epsilon or --total-epsilon. The internal site says "
                "which ε meets the target."
            )
        attributes = _attributes(request, name, settings)
        for attribute in attributes:
            request.check_ceiling(attribute.name, loss.epsilon or 0)
        recipe = Recipe(config, name, settings, {x.name: x.domain for x in attributes})
        return cls(attributes, recipe.synthesiser(), SELECTIONS[mechanism], loss, config, rows)

    @property
    def cost(self) -> PrivacyLoss:
        return self.loss

    @property
    def columns(self) -> list[ExportedColumn]:
        how: dict[str, Any] = {"mechanism": self.strategy.name, "delta": self.loss.delta}
        how["correction"] = "None: count the rows as they are."
        return [
            ExportedColumn.of(x, self.loss.epsilon, cells=x.domain.labels, **how)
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
        ]
        unlinked = ["Rows stand alone: nothing links the rows of one person."]
        return notes + unlinked * (self.synthesiser.max_contribution > 1)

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
        return self.synthesiser.least_blanks(self.strategy, self.loss.as_rho)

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
        least = self.synthesiser.least_rows(self.loss.as_rho)
        return [
            f"With fewer than about {number(least)} real rows, the table is too small for this ε, "
            "and mostly noise.",
            "The error depends on the data: the internal site measures it at each ε.",
        ]

    def check(self, answers: Answers, *, allow_outliers: bool = False) -> None:
        """Hold a written cap to the test of a chosen one, by the pilot that would choose it."""
        if self.config.data.person:
            rho = self.loss.as_rho
            pilot = CapPilot(self.config, RhoBudget(rho / 20), (len(self.attributes) / rho) ** 0.5)
            pilot.check(answers.table, allow_outliers=allow_outliers)

    def run(self, run: Run) -> Tables:
        generator = self.synthesiser.fit(run.cells, run.filter, self.strategy, run.progress)
        agreement = Agreement(generator, run.published)
        rows = self.rows or min(agreement.rows, limits.SYNTHETIC_ROWS)
        frames = map(generator.frame, agreement.values(rows))
        found = {
            "measured": [*map(list, generator.measured)],
            "gaps": {x.column: x.base for x in generator.gaps},
            "steps": {name: x.step for name, x in generator.grids.items() if x.step},
            "derived": [x.column for x in generator.derived],
            "agrees_with": agreement.used,
        }
        # A long table comes in chunks, which are made on demand.
        return Findings({"synthetic": frames if chunked(rows)[1:] else next(frames)}, found)


class _Prepared(Prepared):
    """The stages before a synthetic plan. Where they choose no cap, that plan checks its own."""

    def _discovered(self, run: Run) -> list[Declared]:
        found = []
        for given, own in zip(self.attributes, super()._discovered(run), strict=True):
            domain = halved(own.domain) if has_thin_bins(self.config, own.name) else own.domain
            finer = replace(own, domain=domain)
            found.append(given if given.domain.declared else covering(finer, run.published))
        return found

    def check(self, answers: Answers, *, allow_outliers: bool = False) -> None:
        super().check(answers, allow_outliers=allow_outliers)
        if self.config.data.cap:
            self.outline.check(answers, allow_outliers=allow_outliers)


def _followed(config: Config) -> tuple[str, SyntheticSettings]:
    """The experiment that an export follows: the config's first of this kind, if any."""
    own = ((x, y) for x, y in config.experiments.items() if isinstance(y, SyntheticSettings))
    return next(own, ("synthetic", SyntheticSettings()))


def _usual(settings: SyntheticSettings) -> str:
    """The most capable of the mechanisms that are listed."""
    return next((x for x in SELECTIONS if x in settings.mechanisms), settings.mechanisms[0])


def _attributes(request: Request, name: str, settings: SyntheticSettings) -> list[Declared]:
    """The attributes, in the order and spelling of the header, which no row bears on."""
    named = {column_key(x): x for x in settings.attributes or ()}
    declared = request.attributes(lambda x: not named or column_key(x) in named)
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


def _marginal_selected(which: int, runs: int, noise: Noise) -> Ints:
    """Choices at ρ = ε² / 8. The exponential mechanism leaks most about an unlikely one."""
    budget, scores = RhoBudget(EPSILON**2 / 8), np.array([which, 3.0 - which])
    return np.array([Filter(noise, budget).select(scores, 1, budget) for _ in range(runs)])


class Synthetic(Product):
    name = "synthetic"
    noun = "synthetic rows"
    gives = "Made-up rows that follow the real table’s patterns"
    good_for = "questions that are not known in advance"
    product = "Synthetic data"
    options = frozenset({"mechanism", "rows"})

    def by_default(self, config: Config) -> bool:
        return bool(config.policy.synthetic)

    def plan(self, request: Request) -> Plan:
        return _Prepared.of(request, SyntheticPlan.of)

    def attacks(self) -> Iterator[Attack]:
        loss = PrivacyLoss.within(EPSILON, DELTA)
        yield Attack.on_a_count("gaussian", self.name, DISCRETE_GAUSSIAN, loss)
        inputs = "Two marginals’ scores, and the same with one raised and one lowered by a person"
        yield Attack("selection", self.name, inputs, _marginal_selected)

    def propose(self, study: Study) -> Proposal | None:
        """The proposal from the first experiment of its kind, which an export follows."""
        config = study.config
        result = next((x for x in study.experiments if isinstance(x, SyntheticResult)), None)
        wanted = config.policy.synthetic or self.name in (config.policy.plan or ())
        if config.policy.synthetic is False or not (result or wanted):
            return None
        if not (result and result.example):
            missing = Note("synthetic.not-run" if study.rows else "advice.needs-rows")
            why = result.reason if result else None
            return Proposal(share=self.name, cost=None, accuracy=why or missing)
        example, needed, reason = result.example, result.needed, result.conflict
        study.remedies[self.name] = SyntheticRemedies(config, result, example.mechanism)
        conflict = Conflict(
            subject="The whole table", epsilon=needed, limit=result.ceiling, reason=reason
        )
        domains = [x.domain for x in study.marginals.attributes if x.name in result.attributes]
        flags = ["--epsilon", f"{needed:g}"] if needed else []
        if needed and example.mechanism != _usual(_followed(config)[1]):
            flags += ["--mechanism", example.mechanism]
        return Proposal(
            share=self.name,
            cost=Stages.of(config, privacy_loss(config, needed), domains).cost if needed else None,
            guarantee=result.guarantee,
            accuracy=Note("synthetic.accuracy", targets=result.targets),
            conflicts=[conflict] if reason else [],
            flags=flags,
        )


@dataclass(frozen=True)
class SyntheticRemedies(Remedies):
    """Looser targets for synthetic rows."""

    config: Config
    result: SyntheticResult
    mechanism: str

    def ladders(self, plan: WholePlan) -> list[Iterator[Offer]]:
        return [self._looser()]

    def _looser(self) -> Iterator[Offer]:
        """The errors that the rows had at each ε that was tried, from the ceiling down."""
        curve = next(x for x in self.result.curves if x.mechanism == self.mechanism)
        for at, epsilon in sorted(enumerate(curve.epsilon), key=lambda x: -x[1]):
            targets = {
                order: max(float(round_up(_SPARE * curve.metrics[order].high[at], 2)), most)
                for order, most in self.result.targets.items()
            }
            logical = not curve.illogical or curve.illogical[at] <= MOST_ILLOGICAL
            if logical and epsilon <= self.result.ceiling and max(targets.values()) <= LOOSEST:
                words = Note("budget.target", way="synthetic rows", targets=targets)
                proposal = Proposal.outline("synthetic", privacy_loss(self.config, epsilon))
                yield Offer("target", words, {("policy",): {"synthetic": targets}}, [proposal])
