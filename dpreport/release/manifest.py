"""What travels with an export. It is built from the config and the request, never from rows."""

from typing import Literal

from dpreport.accounting import Spend
from dpreport.model import AttributeType, Model, Share, Unit
from dpreport.release.files import FORMAT

Origin = Literal["declared", "snapshot", "split"]


class ExportedColumn(Model):
    """How one attribute was protected. `epsilon` is the guarantee for one person, if there is one.

    `scale` is that of added noise. Under randomized response a row shows its true cell with
    chance `keep`, and each other cell with chance `swap`.
    """

    name: str
    type: AttributeType
    mechanism: str
    guarantee: Literal["formal", "none"]
    epsilon: float | None
    delta: float = 0
    epsilon_from: Origin
    scale: float | None = None
    keep: float | None = None
    swap: float | None = None
    bounds: tuple[float, float] | tuple[str, str] | None = None
    cells: list[str] | None = None
    correction: str


class Manifest(Model):
    """`epsilon` and `delta` cover all the attributes together; `promise` says so in words.

    `share` is what the file holds. Records made from noisy totals are `charged_as` counts.
    """

    format: int = FORMAT
    version: str
    title: str
    release: str
    date: str
    share: Share
    charged_as: Share
    model: Literal["central", "local"]
    guarantee: Literal["formal", "none"]
    epsilon: float | None
    delta: float
    unit: Unit
    rows_per_person: int
    promise: str
    attributes: list[ExportedColumn]
    notes: list[str]

    @property
    def spend(self) -> Spend:
        return Spend(
            release=self.release,
            what="export",
            share=self.charged_as,
            model=self.model,
            epsilon=self.epsilon,
            delta=self.delta,
            unit=self.unit,
            mechanisms=list(dict.fromkeys(x.mechanism for x in self.attributes)),
            attributes=[x.name for x in self.attributes],
            date=self.date,
        )


def promise(share: Share, epsilon: float | None, unit: Unit) -> str:
    if epsilon is None:
        return (
            "This file has no differential-privacy guarantee, and can give away what a person's "
            "rows hold. Treat it as personal data."
        )
    if share == "counts":
        return (
            f"Adding or removing one {unit} changes the chance of any outcome by a factor of at "
            f"most e^{epsilon:g}, apart from δ."
        )
    return (
        f"Changing one {unit}'s values changes the chance of any outcome by a factor of at most "
        f"e^{epsilon:g}. The number of rows is exact, so this does not hide who took part."
    )
