"""How far a snapshot's noise may have moved a recommended ε."""

from bisect import bisect_left, bisect_right
from dataclasses import replace

import numpy as np

from dpreport.advice.curve import Curve
from dpreport.advice.solver import LADDER
from dpreport.mechanisms.noise import SimulatedNoise
from dpreport.metrics.histogram import project

_SNAPSHOTS, _TRIALS, _DEVIATIONS = 10, 300, 2.5


def likely_range(curve: Curve, epsilon: float) -> tuple[float, float] | None:
    """A parametric bootstrap: take more snapshots of the estimate, and see how the error moves.

    Both ends go out to the next rung, since a recommendation is itself rounded to one.
    """
    candidate, attribute = curve.candidate, curve.candidate.simulator.attribute
    if not (scale := candidate.context.marginals.noise):
        return None
    noise = SimulatedNoise(candidate.context.rng(attribute, "doubt"))
    strains = []
    for _ in range(_SNAPSHOTS):
        noisy = noise.geometric(attribute.counts, scale).astype(np.float64)
        counts = np.diff(np.cumsum(project(noisy, attribute.rows)).round(), prepend=0)
        other = candidate.on(replace(attribute, counts=counts.astype(np.int64)))
        strains.append(other.strain(other.errors(epsilon, _TRIALS)))
    here = curve.strain[curve.sweep.epsilon.index(epsilon)]
    moves = np.log(np.maximum(strains, 1e-9) / max(here, 1e-9))
    reach = np.exp(abs(moves.mean()) + _DEVIATIONS * moves.std(ddof=1))
    low, high = (curve.epsilon_for(max(here, 1e-9) * x) for x in (reach, 1 / reach))
    below = bisect_left(LADDER, min(low, epsilon)) - 1
    above = bisect_right(LADDER, max(high, epsilon))
    return LADDER[max(below, 0)], LADDER[min(above, len(LADDER) - 1)]
