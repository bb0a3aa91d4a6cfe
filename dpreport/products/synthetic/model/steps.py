"""The step that a column's values lie on, such as a cent or half a star, from noisy counts."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from dpreport.model import Bools, Floats, Ints
from dpreport.privacy.filter import Measurement
from dpreport.products.synthetic.model.columns import CLEAR
from dpreport.schema.domain import Domain

STEPS = (1000, 100, 10, 5, 1, 0.5, 0.25, 0.1, 0.05, 0.01, 0.001, 0.0001)
# Whole numbers over a shorter range than this are counted one by one where that matters.
NARROW = 200
# Shares of ρ: for a column of reals, for one of whole numbers, and for all columns.
REAL, WHOLE, ALL = 0.01, 0.002, 0.04
# This share of the values may be off the step.
STRAY = 0.002


def candidates(domain: Domain, spikes: Sequence[float]) -> list[float]:
    """The steps worth trying, coarsest first."""
    low, high = domain.bounds
    if domain.type == "date" or (domain.whole and high - low < NARROW):
        return []
    # A finer step than a float can show would seem to fit any value.
    finest = max(2 if domain.whole else 0, 1e-12 * max(-low, high))
    held = np.array([*spikes, domain.fill or 0], np.float64)
    return [x for x in STEPS if finest <= x <= (high - low) / 2 and on_step(held, x).all()]


def shares(domains: Mapping[str, Domain]) -> dict[str, float]:
    """Each column's share of ρ."""
    wanted = {name: WHOLE if x.whole else REAL for name, x in domains.items()}
    return {name: x * min(ALL / sum(wanted.values()), 1) for name, x in wanted.items()}


def on_step(values: Floats, step: float) -> Bools:
    units = values / step
    return np.asarray(np.abs(units - np.rint(units)) <= 1e-9 + 1e-15 * np.abs(units))


def tally(steps: Sequence[float], values: Floats, rows: Ints) -> Ints:
    """The rows by the coarsest step that they lie on, then those on none. Zero tells nothing."""
    telling = np.abs(values) > 0
    values, coarsest = values[telling], np.full(telling.sum(), len(steps))
    for at in reversed(range(len(steps))):
        coarsest[on_step(values, steps[at])] = at
    return np.bincount(coarsest, rows[telling], len(steps) + 1).astype(np.int64)


def found(steps: Sequence[float], noisy: Measurement) -> float | None:
    """The coarsest step that has many rows on it, and no more off it than noise explains."""
    deviation = math.sqrt(noisy.variance[0])
    for step in steps:
        on = np.append(on_step(np.array(steps, np.float64), step), False)
        held, off = noisy.counts[on].sum(), noisy.counts[~on]
        noise = CLEAR * deviation * math.sqrt(len(off))
        unseen = off.sum() < noise + STRAY * held and off.max() < 4 * deviation + STRAY * held
        if unseen and held > 2 * noise:
            return step
    return None
