"""Variances and standard deviations."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from dpreport.model import Floats, Ints
from dpreport.privacy.calibration import NoiseMechanism
from dpreport.products.statistics.estimators import Estimator, effective_rows, largest_product
from dpreport.products.statistics.figures import UNEVEN, Figures, Margins, Removed, Target
from dpreport.schema.queries import ClampedValue, Query

# What each part adds to the mean of u, and to that of u².
_FIRST, _SECOND = np.array([1, 0.5, 0]), np.array([1, 0, 0])
# A tolerance keeps this part of itself, since a run's own noise moves its margin.
_SPARE = 0.85


@dataclass(frozen=True)
class Variance(Estimator):
    """A variance, or with `root` a standard deviation. With no weights it divides by n − 1.

    A value that lies a part u of the way between the bounds adds u², 2u(1 − u) and (1 − u)² to its
    group's parts. These always come to 1, so all three cost what the sum of squares alone would.
    """

    of: ClampedValue
    weights: tuple[ClampedValue, ...]
    root: bool = False

    @property
    def width(self) -> int:
        return 3

    @property
    def per_unit(self) -> int:
        return (self.of.ends[1] - self.of.ends[0]) ** 2

    @property
    def max_contribution(self) -> int:
        return self.per_unit * largest_product(self.weights)

    @property
    def span(self) -> float:
        return float(self._shown(np.array(self._square / 4)))

    @property
    def _square(self) -> float:
        """The square of the distance between the bounds."""
        return self.per_unit * self.of.step**2

    def queries(self, rows: Query) -> list[Query]:
        terms = ((self.of, self.of), (self.of,), (self.of.presence,))
        return [replace(rows, factors=(*self.weights, *x)) for x in terms]

    def parts(self, totals: Sequence[Ints]) -> Ints:
        (squares, sums, sizes), (low, high) = _exactly(totals), self.of.ends
        lower = squares - 2 * low * sums + low**2 * sizes
        upper = squares - 2 * high * sums + high**2 * sizes
        return np.column_stack([lower, self.per_unit * sizes - lower - upper, upper])

    def values(self, parts: Floats) -> Floats:
        return self._shown(self._variances(parts))

    def means(self, parts: Floats) -> Floats:
        """How far each group's mean lies above the lower bound."""
        return np.asarray(self._moments(parts)[1] * math.sqrt(self._square))

    def exact(self, totals: Sequence[Ints]) -> Floats:
        squares, sums, sizes = _exactly(totals)
        divisor = np.maximum(sizes * (sizes - (not self.weights)), 1)
        return self._shown(((squares * sizes - sums**2) / divisor * self.of.step**2).astype(float))

    def figures(self, parts: Floats, noise: Floats, mechanism: NoiseMechanism) -> Figures:
        """By the delta method, with room for a size that the noise has raised."""
        total, first, second = self._moments(parts)
        of_mean = _FIRST - first[:, None]
        slopes = _SECOND - second[:, None] - 2 * first[:, None] * of_mean
        normal = ndtri((1 + mechanism.confidence) / 2) * mechanism.variance**0.5
        noise = noise * max(normal / mechanism.unit, 1)
        step = noise / np.maximum(total - math.sqrt(3) * noise, 1e-6 * noise + 1e-300)
        margin = step * np.linalg.norm(slopes, axis=1) + step**2 * (of_mean**2).sum(axis=1)
        value, widest = self._variances(parts), self._square * self._bessel(parts)
        low, high = (np.clip(value + x * margin * widest, 0, widest / 4) for x in (-1, 1))
        return Figures(*map(self._shown, (value, np.minimum(low, value), np.maximum(high, value))))

    def allowance(self, parts: Floats, removed: Removed) -> Margins:
        """The rows that were scaled away may all lie at the mean, or two deviations from it."""
        value, more = self._variances(parts), removed.part_of(self.sizes(parts))
        low = value / (1 + more)
        rows = np.maximum(removed.rows(self.sizes(parts), self.weights), 1)
        lumps = 2 * removed.value.lumps[1] / np.sqrt(rows)
        high = value + 3 * (value - low) + np.hypot(UNEVEN * removed.value.variance, lumps)
        return self._shown(value) - self._shown(low), self._shown(high) - self._shown(value)

    def sampling_error(self, parts: Floats, squares: Floats, spread: Floats) -> Floats:
        relative = spread / np.sqrt(effective_rows(self.sizes(parts), squares))
        return np.asarray(self.values(parts) * relative / (1 + self.root))

    def tolerance(self, parts: Floats, target: Target, mechanism: NoiseMechanism) -> Floats:
        found = floor = np.abs(parts.sum(axis=1)) / 2**32
        for halving in range(-4, 8):
            tried = found * 2 ** (0.5**halving)
            found = np.where(self.figures(parts, tried, mechanism).meet(target), tried, found)
        return np.where(found > floor, _SPARE * found, 0)

    def rough_tolerance(self, parts: Floats, target: Target, mechanism: NoiseMechanism) -> Floats:
        least = np.abs(parts).sum(axis=1) / 1e5 + 1e-9
        return np.asarray(np.maximum(self.tolerance(parts.clip(0), target, mechanism), least))

    def typical(self) -> Floats:
        return np.array(
            [x * self.max_contribution / 4 ** len(self.weights) for x in (0.1, 0.3, 0.6)]
        )

    def _moments(self, parts: Floats) -> tuple[Floats, Floats, Floats]:
        """The sum of the parts, and the means of u and of u²."""
        total = parts.sum(axis=1)
        first, second = (np.clip(parts @ x / np.maximum(total, 1), 0, 1) for x in (_FIRST, _SECOND))
        return total, first, second

    def _variances(self, parts: Floats) -> Floats:
        _, first, second = self._moments(parts)
        return np.asarray(np.clip(second - first**2, 0, 1 / 4) * self._square * self._bessel(parts))

    def _bessel(self, parts: Floats) -> Floats:
        rows = np.maximum(self.sizes(parts), 2)
        return np.ones(len(parts)) if self.weights else np.asarray(rows / (rows - 1))

    def _shown(self, variances: Floats) -> Floats:
        return np.asarray(np.sqrt(variances)) if self.root else variances


def _exactly(totals: Sequence[Ints]) -> list[Ints]:
    """The totals as Python's own integers, whose products cannot overflow."""
    return [np.ravel(x).astype(object) for x in totals]
