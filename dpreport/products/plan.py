"""Plans, whose privacy loss is settled before any row is read, and their runs."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Literal, TypeVar

import pandas as pd

from dpreport.model import AttributeType, Floats, Model, Progress, silent
from dpreport.privacy.budget import PrivacyBudget, RhoBudget
from dpreport.privacy.filter import Filter
from dpreport.privacy.loss import PrivacyLoss
from dpreport.privacy.noise import Noise
from dpreport.schema.conditions import Condition
from dpreport.schema.declared import Declared
from dpreport.schema.domain import Domain
from dpreport.schema.labels import format_value
from dpreport.schema.table import Answers, Cells, JointCounts

Origin = Literal["declared", "snapshot", "split"]
# By name. A long table may come in chunks, which are made from noisy figures alone.
Tables = Mapping[str, pd.DataFrame | Iterable[pd.DataFrame]]


class Findings(dict[str, pd.DataFrame | Iterable[pd.DataFrame]]):
    """A run's tables, with what its noisy stages `found` on the way to them."""

    def __init__(self, tables: Tables, found: Mapping[str, Any]) -> None:
        super().__init__(tables)
        self.found = dict(found)


class ExportedColumn(Model):
    """How one attribute is protected. `epsilon` is the guarantee for one person, if there is one.

    A mechanism that mixes attributes promises each of them only its total. `scale` is that of
    added noise, which stays within `margin` at the manifest's confidence. Under randomized
    response a row shows its true cell with chance `keep`, and each other with chance `swap`.
    """

    name: str
    type: AttributeType
    mechanism: str
    guarantee: Literal["formal", "none"]
    epsilon: float | None
    delta: float = 0
    epsilon_from: Origin
    scale: float | None = None
    margin: float | None = None
    keep: float | None = None
    swap: float | None = None
    bounds: tuple[float, float] | tuple[str, str] | None = None
    cells: list[str] | None = None
    correction: str

    @classmethod
    def of(
        cls, attribute: Declared, epsilon: float | None, origin: Origin = "declared", **fields: Any
    ) -> "ExportedColumn":
        domain = attribute.domain
        fields |= {"bounds": shown_bounds(domain)} if domain.declared else {"cells": None}
        return cls(
            name=attribute.name,
            type=domain.type,
            guarantee="none" if epsilon is None else "formal",
            epsilon=epsilon,
            epsilon_from=origin,
            **fields,
        )


def shown_bounds(domain: Domain) -> list[Any] | None:
    """A domain's bounds as a manifest gives them."""
    if domain.type == "date":
        return [format_value(x, "date") for x in domain.bounds]
    return list(domain.bounds) if domain.numeric else None


@dataclass(frozen=True)
class CountTable:
    """A published table of counts of the rows that pass `where`.

    `estimates` has an axis for each of `domains`, over all its cells, and NaN where no figure is
    published. `variance` is that of each figure, or of all alike.
    """

    domains: Mapping[str, Domain]
    estimates: Floats
    variance: Floats | float
    where: Sequence[Condition] = ()


@dataclass(frozen=True)
class Run:
    """What a plan runs on: the table, the privacy filter, and somewhere to report progress.

    Exact totals (`answers`) are fetched once, however many products ask for them.
    A product adds its noisy tables of counts to `published`, for later ones to agree with.
    """

    cells: Cells
    answers: Answers
    filter: Filter
    progress: Progress = silent
    published: list[CountTable] = field(default_factory=list)

    def joint(self, domains: Mapping[str, Domain]) -> JointCounts:
        return self.cells.joint(domains)

    def capped(self, cap: int) -> "Run":
        """The run on at most this many rows of each person."""
        return replace(self, cells=self.cells.capped(cap))

    def stage(self, budget: PrivacyBudget) -> "Run":
        """The run for one stage or one product, held to this part of the budget."""
        return replace(self, filter=self.filter.stage(budget))


Output = TypeVar("Output")


class StagedPlan(ABC, Generic[Output]):
    """A computation whose stages (pilot, select, measure) all draw on one budget.

    A stage may choose its queries from the noisy answers of earlier ones. Estimation sees only
    those answers, and is free.
    """

    @property
    @abstractmethod
    def cost(self) -> PrivacyLoss:
        """The privacy loss for one person, or for one row where the config names no person."""

    @property
    def budget(self) -> PrivacyBudget:
        return PrivacyBudget.of(self.cost)

    @abstractmethod
    def run(self, run: Run) -> Output:
        """Carry out the stages. It has finished with the table by the time it returns."""

    def check(self, answers: Answers, *, allow_outliers: bool = False) -> None:
        """Refuse a table that a usual run would get wrong. A command calls this before it spends.

        It sees true rows and speaks to the steward alone, so no guarantee may rest on it.
        `allow_outliers` overrules only the refusals about people far beyond the rest.
        """

    def execute(
        self,
        cells: Cells,
        noise: Noise,
        progress: Progress = silent,
        answers: Answers | None = None,
    ) -> Output:
        """Run within the stated loss: with seeded noise to simulate, or secure noise to release."""
        answers = answers or Answers(cells)
        return self.run(Run(cells, answers, Filter(noise, self.budget), progress))


def budget_for(cost: PrivacyLoss, parts: Sequence[PrivacyBudget]) -> PrivacyBudget:
    """The budget that pays for these parts, whose loss together is `cost`."""
    if cost.kind != "approximate" or all(x.power == 1 for x in parts):
        return PrivacyBudget.of(cost)
    # A loss with a threshold's δ states no ρ, which Gaussian noise must be paid in.
    return RhoBudget(sum(map(RhoBudget(0).amount_for, parts)), sum(x.delta for x in parts))


class Plan(StagedPlan[Tables]):
    """The plan of an export: it gives tables, and describes them for the manifest."""

    # Every column that it reads.
    attributes: Sequence[Declared]

    @property
    @abstractmethod
    def columns(self) -> list[ExportedColumn]:
        """The manifest's entry for each attribute."""

    @abstractmethod
    def expected(self) -> list[str]:
        """The error to expect, a line at a time, as far as it is known without the data."""

    def achieved(self, tables: Mapping[str, pd.DataFrame]) -> list[str]:
        """How a run turned out, a line at a time, from its noisy tables alone."""
        return []

    def found(self, tables: Tables) -> dict[str, Any]:
        """What a run chose with noise, for the manifest. `tables` is what the run returned."""
        return tables.found if isinstance(tables, Findings) else {}

    @property
    def cap(self) -> int | None:
        """The cap on each person's rows that it keeps to, if it sets one and runs no pilot."""
        return None

    @property
    def notes(self) -> list[str]:
        """What else the manifest should tell the recipient."""
        return []

    @property
    def details(self) -> dict[str, Any]:
        """Figures for the manifest that belong to no one attribute. Never from the rows."""
        return {}
