"""The local mechanisms that protect one attribute of each row."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from dpreport.model import Floats
from dpreport.privacy.additive import Additive
from dpreport.privacy.loss import PrivacyLoss
from dpreport.privacy.noise import Noise
from dpreport.privacy.randomized_response import Redraw
from dpreport.products.per_attribute.plan import Protection
from dpreport.schema.domain import Domain
from dpreport.schema.table import Cells
from dpreport.wording import number, percent

_PROJECT = (
    "For the accuracy that the report states, then take the same amount off every estimate, "
    "stopping at zero, until they add up to the number of rows."
)


@dataclass(frozen=True)
class LocalProtection(Protection):
    """Noise on each row's value. It hides the value, and not who took part."""

    @property
    def cost(self) -> PrivacyLoss:
        return PrivacyLoss.pure(self.epsilon, "values")

    @abstractmethod
    def perturb(self, values: NDArray[Any], noise: Noise) -> NDArray[Any]:
        """The noisy column, from what `encode` gives for the whole of it."""

    def encode(self, values: ArrayLike) -> NDArray[Any]:
        """Parsed values, each by itself, in the form that `perturb` takes."""
        return self.domain.cells(values).astype(np.min_scalar_type(self.domain.size))

    def decode(self, values: NDArray[Any]) -> "pd.Series[Any]":
        labels = pd.Index(self.domain.labels)
        return pd.Series(pd.Categorical.from_codes(values.astype(np.int32), labels))


@dataclass(frozen=True)
class NoisyValues(LocalProtection):
    """Noise added to each value, which can move from bound to bound. The domain has a fill."""

    mechanism: Additive
    clamp: bool = False

    @property
    def scale(self) -> float:
        low, high = self.domain.bounds
        sensitivity = self.rows_per_person * (high - low)
        return self.mechanism.scale(epsilon=self.epsilon, sensitivity=sensitivity)

    def expected(self) -> str:
        low, high = self.domain.bounds
        moved = min(self.mechanism.margin(self.scale, 0.5), high - low)
        return f"a typical value moves by {number(moved)}, of a range of {number(high - low)}"

    def encode(self, values: ArrayLike) -> Floats:
        return self.domain.clamp(values)

    def perturb(self, values: NDArray[Any], noise: Noise) -> Floats:
        bounds = self.domain.bounds
        return self.mechanism.perturb_within(values, self.scale, bounds, noise, clamp=self.clamp)

    def decode(self, values: NDArray[Any]) -> "pd.Series[Any]":
        return as_column(values, self.domain, whole=self.mechanism.whole)

    def describe(self) -> dict[str, Any]:
        fate = "moved to the nearer bound" if self.clamp else "drawn again"
        return {
            "mechanism": self.mechanism.name,
            "scale": self.scale,
            "correction": (
                f"Noise of scale {self.scale:.6g} was added to each value, and a result outside "
                f"the bounds was {fate}. That pulls means towards the middle of the bounds and "
                "weakens correlations. No simple correction undoes it: fit a model of this noise."
            ),
        }


@dataclass(frozen=True)
class RandomizedResponse(LocalProtection):
    """Randomized response on each row by itself, at its part of the person's ε."""

    mechanism: Redraw

    @property
    def nominal(self) -> float:
        return self.epsilon / self.rows_per_person

    @property
    def cost(self) -> PrivacyLoss:
        promised = self.mechanism.guarantee(epsilon=self.nominal) is not None
        return PrivacyLoss.pure(self.epsilon if promised else None, "values")

    def expected(self) -> str:
        if correction := self.mechanism.correction(self.domain.size, self.nominal):
            return f"{percent(1 - correction.own)} of the rows show a wrong value"
        return "some rows show another row's value"

    @property
    def _keeps_numbers(self) -> bool:
        return self.mechanism.exact and self.domain.numeric

    def encode(self, values: ArrayLike) -> NDArray[Any]:
        return self.domain.clamp(values) if self._keeps_numbers else super().encode(values)

    def perturb(self, values: NDArray[Any], noise: Noise) -> NDArray[Any]:
        if self.mechanism.exact:
            return values[
                self.mechanism.perturb(np.arange(len(values)), len(values), self.nominal, noise)
            ]
        cells = self.mechanism.perturb(
            values.astype(np.int64), self.domain.size, self.nominal, noise
        )
        return cells.astype(values.dtype)

    def decode(self, values: NDArray[Any]) -> "pd.Series[Any]":
        if self._keeps_numbers:
            return as_column(values, self.domain, whole=self.domain.whole)
        return super().decode(values)

    def describe(self) -> dict[str, Any]:
        correction = self.mechanism.correction(self.domain.size, self.nominal)
        return {
            "mechanism": self.mechanism.name,
            "cells": None if self._keeps_numbers else self.domain.labels,
            "keep": correction and correction.own,
            "swap": correction and correction.other,
            "correction": f"{correction.sentence} {_PROJECT}"
            if correction
            else "One column's counts are unbiased as they stand. Links between columns weaken.",
        }


def read_columns(
    table: Cells, encoders: Mapping[str, Callable[[Any], NDArray[Any]]]
) -> dict[str, NDArray[Any]]:
    """Whole columns, encoded a chunk at a time so that a category costs about a byte a row."""
    chunks = {name: [encode([])] for name, encode in encoders.items()}
    for rows in table.rows(list(encoders)):
        for name, encode in encoders.items():
            chunks[name].append(encode(rows[name]))
    return {name: np.concatenate(chunks.pop(name)) for name in encoders}


def as_column(numbers: Floats, domain: Domain, *, whole: bool) -> "pd.Series[Any]":
    """Numbers as a column of their type. Rounding a date down keeps it in its bin."""
    if domain.type == "date":
        return pd.Series(np.floor(numbers).astype("datetime64[D]"))
    return pd.Series(numbers.round()).astype("Int64") if whole else pd.Series(numbers)
