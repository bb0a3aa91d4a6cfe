"""What travels with an export. It is built from the config and the plan, never from rows."""

from importlib.metadata import version
from typing import Any, Literal, Self

from pydantic import ConfigDict

from dpreport.config import Config
from dpreport.config.periods import period_of
from dpreport.model import Model, Share, Unit
from dpreport.privacy.accountant import MOST_DELTA
from dpreport.privacy.loss import PrivacyLoss
from dpreport.privacy.spend import Spend
from dpreport.products.plan import ExportedColumn, Plan
from dpreport.release.formats import FORMAT

_CHOSEN = "The bound on each person's rows was chosen with noise, within this ε: see details.found."


class Manifest(Model):
    """The description of an export. `epsilon` and `delta` cover all the attributes together.

    `share` is what the file holds. `model` is `central` where the promise hides who took part,
    and `local` where it hides only values. `promise` says so in words.
    """

    # Stored manifests may hold fields that are no longer written.
    model_config = ConfigDict(extra="ignore")

    format: int = FORMAT
    version: str
    title: str
    release: str
    date: str
    share: Share
    model: Literal["central", "local"]
    guarantee: Literal["formal", "none"]
    epsilon: float | None
    delta: float
    rho: float | None = None
    unit: Unit
    person: str | None = None
    population: str | None = None
    rows_per_person: int | None = None
    confidence: float | None = None
    promise: str
    attributes: list[ExportedColumn]
    details: dict[str, Any] = {}
    notes: list[str]

    @classmethod
    def of(cls, plan: Plan, config: Config, *, share: Share, release: str, date: str) -> Self:
        cost, data, columns = plan.cost, config.data, plan.columns
        cap = data.cap or plan.cap
        notes = [
            *plan.notes,
            "Values outside the bounds were moved to the nearer bound. Blank and unlisted values "
            "went to the attribute's fill, or else to its last cell.",
            "In a CSV file, an apostrophe comes before any =, +, - or @ that starts a text or "
            "follows a semicolon.",
            (f"Each person was held to at most {cap:,} of their rows." if cap else _CHOSEN)
            if data.person
            else "The promise is for one row. Someone with k rows is promised k times the ε.",
        ]
        if (period := period_of(config)) and data.period:
            notes.append(f"It is of the rows whose {data.period.of} lies in {period.name}.")
        if any(x.epsilon_from == "declared" for x in columns):
            notes.append("If a declared ε was chosen by looking at the data, that is not covered.")
        void = cost.delta > max(config.policy.accountant.most_delta, MOST_DELTA)
        return cls(
            version=version("dpreport"),
            title=config.title,
            release=release,
            date=date,
            share=share,
            model="central" if cost.neighbours == "presence" else "local",
            guarantee="none" if cost.epsilon is None or void else "formal",
            epsilon=cost.epsilon,
            delta=cost.delta,
            rho=cost.rho,
            unit=data.unit,
            person=data.person,
            population=data.population,
            rows_per_person=cap,
            confidence=config.policy.confidence,
            promise=promise(cost, data.unit) + (" A δ that large is no guarantee." if void else ""),
            attributes=columns,
            details=plan.details,
            notes=notes,
        )

    @property
    def spend(self) -> Spend:
        return Spend(
            **self.model_dump(include=set(Spend.model_fields) - {"attributes"}),
            what="export",
            mechanisms=list(dict.fromkeys(x.mechanism for x in self.attributes)),
            attributes=[x.name for x in self.attributes],
        )


def promise(cost: PrivacyLoss, unit: Unit) -> str:
    if cost.epsilon is None:
        return (
            "This file has no differential-privacy guarantee, and can give away what a person's "
            "rows hold. Treat it as personal data."
        )
    if cost.neighbours == "presence":
        return (
            f"Adding or removing one {unit} changes the chance of any outcome by a factor of at "
            f"most e^{cost.epsilon:.9g}{f', apart from δ = {cost.delta:g}' if cost.delta else ''}."
        )
    return (
        f"Changing one {unit}'s values changes the chance of any outcome by a factor of at most "
        f"e^{cost.epsilon:.9g}. The number of rows is exact, so this does not hide who took part."
    )
