"""An attack on a sampler that a product exports with. `dpreport.release.evidence` runs it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from dpreport.model import Floats, Share
from dpreport.privacy.budget import PrivacyBudget, Sensitivity
from dpreport.privacy.filter import Filter, Sampler
from dpreport.privacy.loss import PrivacyLoss
from dpreport.privacy.noise import Noise

EPSILON = 1.0
# Gaussian noise is set for this δ. A release's own is far too small for so few runs to test.
DELTA = 0.02
# Runs on each input. OpenDP's exact samplers are slow, and these keep it all to a second or so.
MANY, SOME, FEW = 100_000, 1_500, 120

# From which of the two inputs (0 or 1) and a number of runs, to a telling number for each run.
Outputs = Callable[[int, int, Noise], NDArray[Any]]


@dataclass(frozen=True)
class Attack:
    """Two neighbouring `inputs`, and the `outputs` that may tell them apart."""

    mechanism: str
    share: Share
    inputs: str
    outputs: Outputs
    samples: int = SOME
    guaranteed: float | None = EPSILON
    delta: float = 0

    @classmethod
    def on_a_count(cls, name: str, share: Share, sampler: Sampler, loss: PrivacyLoss) -> Self:
        """The attack on a count that a filter measures. Each cell is a run of its own."""

        def outputs(which: int, runs: int, noise: Noise) -> Floats:
            budget, counts = PrivacyBudget.of(loss), np.full(runs, which)
            filter = Filter(noise, budget)
            return filter.measure(name, counts, sampler, Sensitivity(1, 1), budget).counts

        inputs = "An empty cell, and the same cell with one person in it"
        inputs += f", at δ = {loss.delta}" if loss.delta else ""
        return cls(name, share, inputs, outputs, delta=loss.delta)
