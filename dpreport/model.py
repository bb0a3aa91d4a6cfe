"""The vocabulary that every layer shares."""

from collections.abc import Callable
from functools import singledispatch
from os import PathLike
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel, ConfigDict

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

Location = str | PathLike[str]

AttributeType = Literal["integer", "real", "date", "category"]
Role = Literal["identifier", "secret", "quasi-identifier", "sensitive", "ignore"]
# The name of a way to share a table (see `dpreport.products.catalogue`).
Share = str
# Tables that differ by one person more or fewer, or by one person's values.
Neighbours = Literal["presence", "values"]
Guarantee = Literal["formal", "conditional", "none"]
Audience = Literal["internal", "public"]
Unit = Literal["person", "row"]
Rule = Literal["target", "hybrid-pg", "hybrid-nmi"]

# A label or an extreme held by fewer people than this is folded away, unless declared or open.
RARE = 5

# Told what long work has just begun, in a few words.
Progress = Callable[[str], None]


def silent(_: str) -> None:
    """The progress callback that shows nothing."""


class Model(BaseModel):
    """An immutable record that round-trips through strict JSON.

    Releases are stored as these, so a field added later needs a default.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def replace(self, **changes: Any) -> Self:
        """A copy with these changes, checked as a new one would be."""
        kept = {name: getattr(self, name) for name in self.model_fields_set}
        changed = self.model_validate(kept | changes)
        object.__setattr__(changed, "__pydantic_private__", self.__pydantic_private__)
        return changed

    def _repr_mimebundle_(self, **_: object) -> dict[str, str] | None:
        return displayed(self)


@singledispatch
def displayed(_: Model) -> dict[str, str] | None:
    """What Jupyter shows, by media type. The layer that draws registers the models that it can."""
    return None


def significant(values: ArrayLike, digits: int = 6) -> Floats:
    """Round simulated figures, so that stored results and pages carry no idle digits."""
    array = np.asarray(values, dtype=np.float64)
    exponent = digits - 1 - np.floor(np.log10(np.where(array == 0, 1, np.abs(array))))
    # Powers of ten are exact up to 22, and anything smaller than that is zero for our purposes.
    up, down = 10 ** np.clip(exponent, 0, 22), 10 ** np.maximum(-exponent, 0)
    rounded: Floats = np.round(array * up / down) * down / up
    return rounded


def round_up(values: ArrayLike, digits: int = 6) -> Floats:
    """Round a guaranteed ε, which may be overstated but never understated."""
    array = np.asarray(values, dtype=np.float64)
    unit = 10 ** (np.floor(np.log10(np.where(array == 0, 1, array))) - digits + 1)
    # The slack forgives floating-point residue, so that 0.1 + 0.2 stays 0.3.
    return significant(np.ceil(array / unit * (1 - 1e-10)) * unit, digits)
