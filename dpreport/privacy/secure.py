"""The noise that is released. Nothing here can be seeded."""

import math
import os
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from opendp import domains, measurements, measures, metrics
from opendp.mod import enable_features

from dpreport.model import Bools, Floats, Ints

enable_features("contrib")

WORDS = 1 << 64


def _vectors(kind: str) -> Any:
    return domains.vector_domain(domains.atom_domain(T=kind, nan=False))


@lru_cache(maxsize=16)
def _geometric(scale: float) -> Any:
    return measurements.make_laplace(_vectors("i64"), metrics.l1_distance(T="i64"), scale)


@lru_cache(maxsize=16)
def _laplace(scale: float) -> Any:
    return measurements.make_laplace(_vectors("f64"), metrics.l1_distance(T="f64"), scale)


def _gaussian(scale: float) -> Any:
    return measurements.make_gaussian(_vectors("f64"), metrics.l2_distance(T="f64"), scale)


@lru_cache(maxsize=16)
def _discrete_gaussian(scale: float) -> Any:
    return measurements.make_gaussian(_vectors("i64"), metrics.l2_distance(T="f64"), scale)


@lru_cache(maxsize=16)
def _noisy_max(scale: float) -> Any:
    # Under this measure OpenDP draws the exponential mechanism; under pure DP it would draw
    # permute-and-flip, which has the same ε but is not what the experiments simulate.
    measure = measures.zero_concentrated_divergence()
    return measurements.make_noisy_max(
        _vectors("f64"), metrics.linf_distance(T="f64"), measure, scale
    )


def _words(size: int) -> NDArray[np.uint64]:
    return np.frombuffer(os.urandom(8 * size), dtype=np.uint64)


def _apply(measurement: Any, values: NDArray[Any], kind: type[np.generic]) -> NDArray[Any]:
    noisy = measurement(values.astype(kind).ravel().tolist())
    return np.array(noisy, dtype=kind).reshape(values.shape)


class SecureNoise:
    """OpenDP's exact samplers, and integer arithmetic on the system's secure random bytes."""

    def geometric(self, values: Ints, scale: float) -> Ints:
        return _apply(_geometric(scale), values, np.int64)

    def laplace(self, values: Floats, scale: float) -> Floats:
        return _apply(_laplace(scale), values, np.float64)

    def gaussian(self, values: Floats, scale: float) -> Floats:
        return _apply(_gaussian(scale), values, np.float64)

    def discrete_gaussian(self, values: Ints, scale: float) -> Ints:
        return _apply(_discrete_gaussian(scale), values, np.int64)

    def bernoulli(self, probability: float, size: int) -> Bools:
        winners = math.ceil(Fraction(probability) * WORDS)
        return _words(size) < winners if winners < WORDS else np.ones(size, dtype=np.bool_)

    def integers(self, high: int, size: int) -> Ints:
        # Words past the last whole multiple of `high` would favour the low numbers.
        last = WORDS - WORDS % high - 1
        words = _words(size).copy()
        while len(unfair := np.flatnonzero(words > last)):
            words[unfair] = _words(len(unfair))
        return (words % np.uint64(high)).astype(np.int64)

    def noisy_max(self, scores: Floats, scale: float) -> Ints:
        select = _noisy_max(scale)
        rows = scores.astype(np.float64).reshape(-1, scores.shape[-1]).tolist()
        return np.array([select(row) for row in rows], dtype=np.int64).reshape(scores.shape[:-1])

    def permutation(self, size: int) -> Ints:
        return np.argsort(_words(size))
