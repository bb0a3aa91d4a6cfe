"""An `[attributes.<name>]` table: what is declared about one column."""

import datetime
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, WrapValidator, model_validator

from dpreport.config.data import DateFormat
from dpreport.config.fields import (
    ANY,
    PERIODS,
    Bins,
    Code,
    Epsilon,
    File,
    Label,
    Names,
    Point,
    Positive,
    as_code,
    as_cycle,
    lines_of_file,
)
from dpreport.config.formula import parse
from dpreport.config.policy import ERROR_METRICS, CountsTargets, RecordsTargets, TargetKey
from dpreport.model import AttributeType, Model, Role

EPOCH = datetime.date(1970, 1, 1)


def as_number(point: float | datetime.date) -> float:
    """A bound or an edge as a number. Dates are held as days since 1970."""
    return float((point - EPOCH).days if isinstance(point, datetime.date) else point)


def as_date(days: float) -> datetime.date:
    return EPOCH + datetime.timedelta(days=days)


def _per_share(epsilon: Any) -> Any:
    return epsilon if isinstance(epsilon, dict) else dict.fromkeys(ERROR_METRICS, epsilon)


def _or_any(given: Any, checked: Callable[[Any], str]) -> str:
    return ANY if given == ANY else checked(given)


def _parses(formula: str) -> str:
    parse(formula)
    return formula


class AttributeSettings(Model):
    description: str | None = None
    formula: Annotated[str, AfterValidator(_parses)] | None = None
    role: Role | None = None
    type: AttributeType | None = None
    bounds: tuple[Point, Point] | None = None
    bins: Bins = "auto"
    categories: (
        Annotated[list[Label], Field(min_length=1), BeforeValidator(lines_of_file)] | None
    ) = None
    labels: dict[Code, Annotated[str, Field(pattern=r"\S")]] | None = None
    missing: list[Label] | None = None
    keep_commonest: Annotated[int, Field(ge=1, strict=True)] | None = None
    match_case: bool = False
    step: Annotated[Positive, Field(ge=1e-9)] | None = None
    fill: float | datetime.date | str | None = None
    other: Annotated[str, Field(pattern=r"\S")] | None = None
    date_format: Annotated[DateFormat, WrapValidator(_or_any)] | None = None
    decimal: Literal[".", ","] | None = None
    thousands: Annotated[str, Field(pattern=r"^[^\d.,+-]+$")] | None = None
    bare_number: bool = True
    hierarchy: File | None = None
    level: Annotated[int, Field(ge=0, strict=True)] = 0
    level_names: Names | None = None

    counts: CountsTargets | None = None
    records: RecordsTargets | None = None
    max_epsilon: Epsilon | None = None
    weight: Positive = 1
    epsilon: Annotated[dict[TargetKey, Epsilon], BeforeValidator(_per_share)] = {}
    mechanism: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _worded_categories(cls, given: Any) -> Any:
        """`categories = { 1 = "Male" }` lists the codes and gives their `labels` at once."""
        if isinstance(given, Mapping) and isinstance(words := given.get("categories"), Mapping):
            more = given.get("labels", {})
            labels = {**more, **words} if isinstance(more, Mapping) else more
            return {**given, "categories": [*map(as_code, words)], "labels": labels}
        return given

    @property
    def declared_categories(self) -> list[str]:
        """The categories as a reader sees them. Codes with the same words are one category."""
        words = self.labels or {}
        named = [str(words.get(x, x)) for x in self.categories or ()]
        return list(dict.fromkeys(named)) if words else named

    @property
    def lists_values(self) -> bool:
        return bool(self.declared_bounds or self.categories or self.level or self.keep_commonest)

    @property
    def declared_type(self) -> AttributeType | None:
        """The type, as stated or as the other keys imply it."""
        if self.type or as_cycle(self.bins):
            return self.type or "date"
        if self.categories or self.labels or self.level or self.keep_commonest:
            return "category"
        dated = self.bins in PERIODS or any(isinstance(x, datetime.date) for x in self._points)
        return "date" if dated else None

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
        listed = self.categories and not as_cycle(self.bins)
        if kind != "category" and (listed or self.level or self.keep_commonest):
            raise ValueError("`categories`, `keep_commonest` and `level` are for a category")
        if self.other and not (self.categories or self.level or self.keep_commonest):
            raise ValueError("`other` needs `categories`, `keep_commonest` or a `level`")
        if self.step and kind in ("category", "date"):
            raise ValueError("`step` is for numbers")
        if self.step and kind == "integer" and self.step % 1:
            raise ValueError("an integer's `step` must be a whole number")
        if self.labels and kind != "category":
            raise ValueError("`labels` are for a category")
        labels = self.labels or {}
        for words in labels.values():
            if labels.get(words, words) != words:
                raise ValueError(f'"{words}" is both a code and the words for another code')
        if (self.bins in PERIODS or as_cycle(self.bins)) and kind != "date":
            raise ValueError(f'bins = "{self.bins}" is for a date')
        if self.bins == "log" and kind == "date":
            raise ValueError('bins = "log" is for numbers; try "month" or "year"')
        if (self.level or self.level_names) and not self.hierarchy:
            raise ValueError(f"`{'level' if self.level else 'level_names'}` needs a `hierarchy`")
        if self.formula and kind == "date" and not as_cycle(self.bins):
            raise ValueError("a `formula` gives a number, not a date")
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
