"""The kinds of value that config keys take."""

import datetime
import math
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo

from dpreport import limits


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    return folder / path.expanduser()


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _epsilon(value: Any) -> Any:
    low, high = limits.EPSILON_RANGE
    if not (_is_number(value) and low <= value <= high):
        raise ValueError(f"must be a number from {low:f} to {high:,.0f}, not {value!r}")
    return value


def _expand(grid: Any) -> Any:
    if isinstance(grid, dict):
        if set(grid) != {"from", "to", "step"} or not all(map(_is_number, grid.values())):
            raise ValueError("a range is written { from = 0.1, to = 1, step = 0.1 }")
        if grid["step"] <= 0 or grid["to"] < grid["from"]:
            raise ValueError("a range needs a step above 0, and `to` no less than `from`")
        steps = (grid["to"] - grid["from"]) / grid["step"] + 1e-9
        if steps >= limits.GRID_POINTS:
            raise ValueError(f"has over {limits.GRID_POINTS:,} points; use a larger step")
        return [round(grid["from"] + i * grid["step"], 10) for i in range(int(steps) + 1)]
    return grid if isinstance(grid, list | tuple) else [grid]


def _bins(bins: Any) -> Any:
    if bins in ("auto", "sturges") or (type(bins) is int and 1 <= bins <= limits.BINS):
        return bins
    if isinstance(bins, list | tuple) and 2 <= len(bins) <= limits.BINS + 1:
        return [_point(edge) for edge in bins]
    raise ValueError(
        f'must be "auto", "sturges", a number of bins up to {limits.BINS:,}, or a list of edges'
    )


File = Annotated[Path, AfterValidator(_beside_config)]
Epsilon = Annotated[float, BeforeValidator(_epsilon)]
Positive = Annotated[float, Field(gt=0, le=1e18, strict=True)]
Fraction = Annotated[float, Field(ge=0, le=1, strict=True)]
Delta = Annotated[float, Field(ge=1e-30, lt=1, strict=True)]
Trials = Annotated[int, Field(ge=1, le=limits.TRIALS, strict=True)]
Names = Annotated[list[str], Field(min_length=1), AfterValidator(lambda x: list(dict.fromkeys(x)))]

# One number, a list, or { from, to, step }; always held as a rising list.
GRID = (Field(min_length=1), BeforeValidator(_expand), AfterValidator(lambda x: sorted(set(x))))
EpsilonGrid = Annotated[list[Epsilon], *GRID]
SensitivityGrid = Annotated[list[Annotated[Positive, Field(ge=1e-9)]], *GRID]


def _point(value: Any) -> Any:
    if isinstance(value, str):
        try:
            value = datetime.date.fromisoformat(value)
        except ValueError:
            raise ValueError(f'"{value}" is not a number or a date such as 2024-01-31') from None
    if type(value) is not datetime.date and not (_is_number(value) and abs(value) <= 1e15):
        raise ValueError(f"must be a number within ±1e15 or a date, not {value!r}")
    return value


Point = Annotated[float | datetime.date, BeforeValidator(_point)]
Bins = Annotated[Literal["auto", "sturges"] | int | list[Point], BeforeValidator(_bins)]
