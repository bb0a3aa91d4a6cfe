"""What a product must offer, and what an export asks of it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self

import pandas as pd
from pydantic import Field

from dpreport.config import Config, column_key
from dpreport.config.statistics import StatisticSettings
from dpreport.errors import DpreportError, InputError, PolicyError
from dpreport.limits import EPSILON_RANGE
from dpreport.model import Model, Neighbours, Share
from dpreport.notes import Note
from dpreport.privacy.loss import PrivacyLoss
from dpreport.products.attack import Attack
from dpreport.products.plan import Plan
from dpreport.products.proposal import Budget, Proposal, Recommendation, Study
from dpreport.schema.declared import Declared, declared_attributes, require_categories
from dpreport.schema.snapshot import Snapshot

_FIGURES = ("estimate", "low", "high", "reliable", "se")


class PublicReport(Protocol):
    """A release's public report. Its internal one is never consulted."""

    @property
    def snapshot(self) -> Snapshot | None: ...

    @property
    def recommendations(self) -> Sequence[Recommendation]: ...

    @property
    def budget(self) -> Budget | None: ...

    @property
    def proposals(self) -> Sequence[Proposal]: ...


@dataclass(frozen=True)
class Request:
    """What an export asks for. `options` are the product's own; `header` names the columns."""

    config: Config
    release: str = ""
    public: PublicReport | None = None
    epsilon: float | None = None
    total_epsilon: float | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    header: Callable[[], Iterable[str]] = tuple
    spent: Sequence[PrivacyLoss] = ()

    def __post_init__(self) -> None:
        check_epsilon("--epsilon", self.epsilon)
        check_epsilon("--total-epsilon", self.total_epsilon)
        if self.epsilon is not None and self.total_epsilon is not None:
            raise InputError("Give --epsilon or --total-epsilon, not both.")

    def attributes(self, wanted: Callable[[str], object] = bool) -> list[Declared]:
        """The declared attributes that are wanted, with any categories from the snapshot."""
        declared = declared_attributes(self.config, "an export", wanted, self.header)
        attributes = list(map(self.with_released_categories, declared))
        require_categories(attributes)
        return attributes

    def budget(self, loss: Callable[[float], PrivacyLoss]) -> PrivacyLoss | None:
        """The `loss` at the ε that the flags give, if they do, for a product with one ε in all."""
        if self.total_epsilon is not None:
            return loss(self.config.policy.accountant.most(loss, self.total_epsilon, self.spent))
        return None if self.epsilon is None else loss(self.epsilon)

    def check_ceiling(self, name: str, epsilon: float, *, typed: bool = True) -> None:
        """Refuse an ε over the ceiling. A typed ε overrules the default one, but no written one."""
        ceiling = self.config.written_ceiling(name) if typed else self.config.ceiling(name)
        if epsilon > ceiling:
            raise PolicyError(
                f"{name} would be exported at ε = {epsilon:g}, over its ceiling (max_epsilon) of "
                f"{ceiling:g}. Nothing was spent. Give it a lower ε, or leave it out."
            )

    def with_released_categories(self, attribute: Declared) -> Declared:
        """An open attribute with the labels that the release's snapshot found, if it has one."""
        snapshot = self.public.snapshot if self.public else None
        for noisy in snapshot.attributes if snapshot and not attribute.domain.declared else ():
            if column_key(noisy.attribute) == column_key(attribute.name):
                return attribute.with_released(noisy.labels[:-1])
        return attribute


def check_epsilon(flag: str, epsilon: object) -> None:
    low, high = EPSILON_RANGE
    if epsilon is not None and not (isinstance(epsilon, int | float) and low <= epsilon <= high):
        raise InputError(f"{flag} must be a number from {low:f} to {high:,.0f}, not {epsilon!r}.")


class PublishedTable(Model):
    """A table as it was exported. `labels` has a list for each column of `by`.

    A figure that is None is blank. `se` is empty in a table from before standard errors. `codes`
    has each row's code, for the columns of `by` whose labels stand for codes.
    """

    name: str
    settings: StatisticSettings
    by: list[str]
    labels: list[list[str]]
    estimate: list[int | None] | list[float | None]
    low: list[int | None] | list[float | None]
    high: list[int | None] | list[float | None]
    reliable: list[bool]
    se: list[float | None] = []
    codes: dict[str, list[str]] = {}

    @classmethod
    def of(cls, name: str, settings: StatisticSettings, table: pd.DataFrame) -> Self:
        """The record of an exported table, whose `by` columns are those before `estimate`."""
        columns = list(map(str, table.columns))
        by, rest = columns[: (at := columns.index("estimate"))], columns[at:]
        figures: dict[str, Any] = {
            x: table[x].astype(object).where(table[x].notna(), None).tolist()
            for x in _FIGURES
            if x in rest
        }
        codes = {x: table[f"{x}_code"].tolist() for x in by if f"{x}_code" in rest}
        labels = [table[x].tolist() for x in by]
        return cls(name=name, settings=settings, by=by, labels=labels, codes=codes, **figures)

    def coded(self, labels_of: Callable[[str], Mapping[str, Any] | None]) -> Self:
        """With each row's code, in the columns whose labels stand for codes. Some share a label."""
        found = {}
        for name, labels in zip(self.by, self.labels, strict=True):
            own: dict[str, list[str]] = {}
            for code, label in (labels_of(name) or {}).items():
                own.setdefault(str(label), []).append(code)
            if not own.keys().isdisjoint(labels):
                found[name] = [" ".join(own.get(x, ())) for x in labels]
        return self.model_copy(update={"codes": found | self.codes})

    @property
    def table(self) -> pd.DataFrame:
        """The `by` columns, the figures with NaN for a blank, and then any codes."""
        figures = {
            name: [math.nan if x is None else x for x in own]
            for name in _FIGURES
            if (own := getattr(self, name)) or name != "se"
        }
        codes = {f"{name}_code": x for name, x in self.codes.items()}
        return pd.DataFrame(dict(zip(self.by, self.labels, strict=True)) | figures | codes)


class Published(Model):
    """One run's figures, for the public site. It holds nothing that the run did not release.

    `synthetic` is the stored CSV file of its synthetic rows, which the store fills in on loading.
    """

    date: str
    epsilon: float | None
    delta: float
    confidence: float
    unit: str
    rows_per_person: int | None
    promise: str
    tables: list[PublishedTable]
    # A digest of the settings that say how its rows were chosen and read.
    reading: str | None = None
    synthetic: Path | None = Field(None, exclude=True)


class Product(ABC):
    """One thing that can be shared. For its pages and CSV files, see `dpreport.site.features`."""

    name: ClassVar[Share]
    # For a manager: what to call it, what the reader gets, and what that is good for.
    noun: ClassVar[str]
    gives: ClassVar[str]
    good_for: ClassVar[str]
    # Its `data_product_type` in OpenDP's registry.
    product: ClassVar[str] = "Summary statistics"
    # The stronger of the two promises that its usual plans make.
    hides: ClassVar[Neighbours] = "presence"
    # Where several products fit the budget, the one with the lowest rank is recommended first.
    rank: ClassVar[int] = 0
    # The options of `export` that it takes, beside those that every product takes.
    options: ClassVar[frozenset[str]] = frozenset()
    # Whether its plans give several tables, so that `--out` is a folder or a workbook.
    several: ClassVar[bool] = False
    proposal: ClassVar[type[Proposal]] = Proposal

    def by_default(self, config: Config) -> bool:
        """Whether the config writes a target for it, which plans it where there is no `plan`."""
        return False

    def can_protect(self, protects: Neighbours) -> bool:
        return protects == "values" or self.hides == "presence"

    def to_publish(
        self, request: Request, tables: Mapping[str, pd.DataFrame]
    ) -> list[PublishedTable]:
        """Those of an export's tables that a release's site can show."""
        return []

    def attacks(self) -> Iterator[Attack]:
        """Attacks on every sampler that its plans hand the data to, through the same code."""
        yield from ()

    def as_proposed(self, proposal: Proposal, config: Config, header: Sequence[str]) -> Plan:
        """The plan of the export that a proposal's flags ask for."""
        each = [x.removeprefix("--each=") for x in proposal.flags if x.startswith("--each=")]
        words = [x.removeprefix("--") for x in proposal.flags if not x.startswith("--each=")]
        flags = dict(zip(words[::2], words[1::2], strict=True))
        epsilon = float(flags.pop("epsilon")) if "epsilon" in flags else None
        options = {"each": each, **flags}
        return self.plan(Request(config, epsilon=epsilon, options=options, header=lambda: header))

    def rehearse(self, proposal: Proposal, config: Config, header: Sequence[str]) -> Note | None:
        """Why the config would not let a proposal be exported at its cost, if it would not."""
        if proposal.guarantee == "conditional":
            return Note("ways.undeclared")
        try:
            cost = self.as_proposed(proposal, config, header).cost.epsilon
        except DpreportError as error:
            return Note("ways.refused", error=str(error).partition("\n")[0])
        proposed = proposal.cost.epsilon if proposal.cost else None
        same = math.isclose(cost or 0, proposed or 0, rel_tol=1e-4)
        return None if same else Note("ways.other-cost", cost=cost)

    @abstractmethod
    def plan(self, request: Request) -> Plan:
        """The plan, from the config and what is public. Refuses what only rows could settle."""

    @abstractmethod
    def propose(self, study: Study) -> Proposal | None:
        """What it would cost to meet its targets on this table. None where it was not tried."""
