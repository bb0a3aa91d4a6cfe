"""A `[statistics.<name>]` table: one table of figures to publish, and how accurate it must be."""

import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from dpreport import limits
from dpreport.config.attribute import as_number
from dpreport.config.fields import Bins, Point, Positive, Where
from dpreport.config.text import toml_key, toml_value
from dpreport.errors import suggest
from dpreport.model import Model

Kind = Literal["count", "sum", "mean", "share", "median", "quantile", "variance", "stdev"]
Fraction = Annotated[float, Field(gt=0, lt=1, strict=True)]
Most = Annotated[int, Field(ge=1, le=10**9, strict=True)]
# The keys that bound a person's contribution.
LIMITS = ("max_groups_per_person", "max_rows_per_group", "max_total_per_person")
# The columns that an exported table adds to its `by` columns.
FIGURES = ("estimate", "low", "high", "reliable", "se")


def _kind(given: Any) -> Any:
    if given not in get_args(Kind):
        raise ValueError(f'"{given}" is no statistic. {suggest(str(given), get_args(Kind))}')
    return given


def _margin(given: Any) -> Any:
    if isinstance(given, str):
        if (found := re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*%\s*", given)) and (
            0.001 <= float(found[1]) <= 100
        ):
            return f"{float(found[1]):g}%"
    elif type(given) in (int, float) and 1e-30 <= given <= 1e18:
        return float(given)
    raise ValueError('must be a number above 0 such as 15, or a percentage up to 100 such as "5%"')


def _rising(points: Any) -> Any:
    if isinstance(points, list | tuple) and any(
        a >= b for a, b in pairwise(map(as_number, points))
    ):
        raise ValueError("must rise from low to high")
    if points == "sturges":
        raise ValueError('cannot be "sturges", which depends on the number of rows')
    return points


def _listed(given: Any) -> Any:
    return [given] if isinstance(given, str) else given


class StatisticSettings(Model):
    statistic: Annotated[Kind, BeforeValidator(_kind)] = "count"
    title: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    of: str | Where | None = None
    q: Fraction | Annotated[list[Fraction], Field(min_length=1, max_length=99)] | None = None
    by: Annotated[list[str], BeforeValidator(_listed)] = []
    where: Where = {}
    bins: dict[str, Annotated[Bins, AfterValidator(_rising)]] = {}
    level: dict[str, Annotated[int, Field(ge=0, strict=True)]] = {}
    bounds: dict[str, Annotated[tuple[Point, Point], AfterValidator(_rising)]] = {}
    margin: Annotated[float | str, BeforeValidator(_margin)] | None = None
    min_group: Annotated[int, Field(ge=1, le=10**15, strict=True)] | None = None
    top: Annotated[int, Field(ge=1, le=limits.STATISTIC_CELLS, strict=True)] | None = None
    weighted_by: str | None = None
    unit: Literal["rows", "people"] = "rows"
    # Stored releases may hold this. A config may not, since it was a figure from the true rows.
    needs: Positive | None = None
    design_effect: Annotated[Positive, Field(le=1e3)] | None = None
    max_groups_per_person: Most | None = None
    max_rows_per_group: Most | None = None
    max_total_per_person: Positive | None = None

    @property
    def quantiles(self) -> list[float]:
        """Each `q` in rising order. Any other statistic than a quantile has one, the median's."""
        return sorted(set(self.q)) if isinstance(self.q, list) else [self.q or 0.5]

    @property
    def columns(self) -> list[tuple[str, str]]:
        """Each key that names a column, with that name."""
        of = [self.of] if isinstance(self.of, str) else list(self.of or ())
        weights = [self.weighted_by] if self.weighted_by else []
        named = {"by": self.by, "of": of, "where": list(self.where), "weighted_by": weights}
        return [(key, x) for key, names in named.items() for x in names]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        kind = self.statistic
        if kind == "count" and self.of is not None:
            raise ValueError('a count has no `of`. Say which statistic, as in statistic = "mean"')
        if kind == "share" and not (isinstance(self.of, dict) and self.of):
            raise ValueError('a share needs a condition, as in of = { income = [">50K"] }')
        if kind not in ("count", "share") and not isinstance(self.of, str):
            raise ValueError(f'a {kind} needs a column of numbers, as in of = "pay"')
        if (kind == "quantile") != (self.q is not None):
            raise ValueError('statistic = "quantile" and `q`, such as q = 0.9, go together')
        if self.unit == "people" and (kind not in ("count", "mean") or self.weighted_by):
            raise ValueError('unit = "people" is for a count or a mean, with no weight')
        if self.top and not self.by:
            raise ValueError("`top` keeps the largest groups, so needs `by`")
        if self.design_effect and not self.weighted_by:
            raise ValueError("`design_effect` is for a survey, so needs `weighted_by`")
        if self.max_groups_per_person and not (self.max_rows_per_group or self.unit == "people"):
            raise ValueError("`max_groups_per_person` bounds nothing without `max_rows_per_group`")
        if kind == "share" and isinstance(self.margin, float) and self.margin >= 1:
            raise ValueError("a share's margin is below 1: write 3 points as 0.03")
        if len(self.by) > limits.STATISTIC_COLUMNS:
            raise ValueError(f"`by` takes at most {limits.STATISTIC_COLUMNS} columns")
        return self


def statistic_table(name: str, settings: Mapping[str, Any]) -> str:
    """A statistic's table as lines of TOML to paste.

    >>> print(statistic_table("pay", {"bounds": {"net pay": [0.0, 5e4]}}))
    [statistics.pay]
    bounds = { "net pay" = [0, 50000] }
    """
    lines = (f"{key} = {toml_value(value)}" for key, value in settings.items())
    return "\n".join([f"[statistics.{toml_key(name)}]", *lines])
