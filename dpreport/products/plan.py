"""A release that is settled before any row is read."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import pandas as pd

from dpreport.model import AttributeType, Model, Progress, silent
from dpreport.privacy.loss import PrivacyLoss
from dpreport.privacy.noise import Noise
from dpreport.schema.declared import Declared
from dpreport.schema.labels import format_value
from dpreport.schema.table import Cells

Origin = Literal["declared", "snapshot", "split"]
# By name. A long table may come in chunks, which are made from noisy figures alone.
Tables = Mapping[str, pd.DataFrame | Iterable[pd.DataFrame]]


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
        if domain.type == "date":
            fields["bounds"] = [format_value(x, "date") for x in domain.bounds]
        elif domain.numeric:
            fields["bounds"] = domain.bounds
        return cls(
            name=attribute.name,
            type=domain.type,
            guarantee="none" if epsilon is None else "formal",
            epsilon=epsilon,
            epsilon_from=origin,
            **fields,
        )


class Plan(ABC):
    """A simulation is a `run` with seeded noise, and a release is the same with secure noise."""

    # Every column that it reads.
    attributes: Sequence[Declared]

    @property
    @abstractmethod
    def cost(self) -> PrivacyLoss:
        """For one person, or for one row where the config names no person."""

    @property
    @abstractmethod
    def columns(self) -> list[ExportedColumn]:
        """The manifest's entry for each attribute."""

    @abstractmethod
    def expected(self) -> list[str]:
        """The error to expect, a line at a time, as far as it is known without the data."""

    @abstractmethod
    def run(self, cells: Cells, noise: Noise, progress: Progress = silent) -> Tables:
        """It has finished with `cells` by the time it returns."""

    def achieved(self, tables: Mapping[str, pd.DataFrame]) -> list[str]:
        """How a run turned out, a line at a time, from its noisy tables alone."""
        return []

    @property
    def notes(self) -> list[str]:
        """What else the manifest should tell the recipient."""
        return []

    @property
    def details(self) -> dict[str, Any]:
        """Figures for the manifest that belong to no one attribute. Never from the rows."""
        return {}
