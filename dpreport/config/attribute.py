"""An `[attributes.<name>]` table: what is declared about one column."""

import datetime
from itertools import pairwise
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from dpreport.config.data import DateFormat
from dpreport.config.fields import Bins, Epsilon, File, Point, Positive
from dpreport.config.policy import CountsTargets, RecordsTargets
from dpreport.model import SHARES, AttributeType, Model, Role, Share

EPOCH = datetime.date(1970, 1, 1)


def _label(given: Any) -> Any:
    if isinstance(given, float):
        raise ValueError(
            'write each in quotes, as its cells are spelt: "0.5". A whole number in a workbook, '
            'a database or a DataFrame has no ".0"'
        )
    return str(given).lower() if isinstance(given, int) else given


Label = Annotated[str, BeforeValidator(_label)]


def as_number(point: float | datetime.date) -> float:
    """Dates are held as days since 1970."""
    return float((point - EPOCH).days if isinstance(point, datetime.date) else point)


def _per_share(epsilon: Any) -> Any:
    return epsilon if isinstance(epsilon, dict) else dict.fromkeys(SHARES, epsilon)


class AttributeSettings(Model):
    role: Role | None = None
    type: AttributeType | None = None
    bounds: tuple[Point, Point] | None = None
    bins: Bins = "auto"
    categories: Annotated[list[Label], Field(min_length=1)] | None = None
    keep_commonest: Annotated[int, Field(ge=1, strict=True)] | None = None
    match_case: bool = False
    fill: float | datetime.date | str | None = None
    other: Annotated[str, Field(pattern=r"\S")] | None = None
    date_format: DateFormat | None = None
    hierarchy: File | None = None
    level: Annotated[int, Field(ge=0, strict=True)] = 0

    counts: CountsTargets | None = None
    records: RecordsTargets | None = None
    max_epsilon: Epsilon | None = None
    weight: Positive = 1
    epsilon: Annotated[dict[Share, Epsilon], BeforeValidator(_per_share)] = {}
    mechanism: str | None = None

    @property
    def declared_type(self) -> AttributeType | None:
        """The type, as stated or as the other keys imply it."""
        if self.type:
            return self.type
        if self.categories or self.level or self.keep_commonest:
            return "category"
        return "date" if any(isinstance(x, datetime.date) for x in self._points) else None

    @property
    def declared_bounds(self) -> tuple[float, float] | None:
        """The bounds as numbers. A list of edges declares them too."""
        points = self.bounds or (self.bins if isinstance(self.bins, list) else None)
        return (as_number(points[0]), as_number(points[-1])) if points else None

    @property
    def _points(self) -> list[float | datetime.date]:
        return [*(self.bounds or ()), *(self.bins if isinstance(self.bins, list) else ())]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        kind = self.declared_type
        if kind == "category" and (self.bounds or self.bins != "auto"):
            raise ValueError("a category has no `bounds` or `bins`")
        if kind != "category" and (self.categories or self.level or self.keep_commonest):
            raise ValueError("`categories`, `keep_commonest` and `level` are for a category")
        if self.other and not (self.categories or self.level or self.keep_commonest):
            raise ValueError("`other` needs `categories`, `keep_commonest` or a `level`")
        if self.level and not self.hierarchy:
            raise ValueError("`level` needs a `hierarchy`")
        if self.keep_commonest and (self.categories or self.level):
            raise ValueError("`keep_commonest` is for categories that are not declared")
        if any(isinstance(x, datetime.date) != (kind == "date") for x in self._points):
            raise ValueError("`bounds` and edges must be dates for a date, and numbers otherwise")
        for points in (self.bounds, self.bins):
            numbers = map(as_number, points) if isinstance(points, tuple | list) else ()
            if any(a >= b for a, b in pairwise(numbers)):
                raise ValueError("`bounds` and edges must rise from low to high")
        if bounds := self.declared_bounds:
            if kind == "integer" and any(x % 1 for x in bounds):
                raise ValueError("an integer's `bounds` must be whole numbers")
            if isinstance(self.bins, list) and not (
                as_number(self.bins[0]) <= bounds[0] and bounds[1] <= as_number(self.bins[-1])
            ):
                raise ValueError("the edges in `bins` must cover `bounds`")
        return self
