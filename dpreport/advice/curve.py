"""Error against ε on either side of a recommendation."""

from dataclasses import dataclass

import numpy as np

from dpreport.advice.solver import LADDER, Candidate
from dpreport.experiments.sweep import Band, Preview, Sweep
from dpreport.metrics.histogram import HISTOGRAM_METRICS
from dpreport.model import Floats, significant

_FACTORS = np.array([0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.7, 1.4, 2, 3, 5, 10])
_TRIALS = 400


@dataclass(frozen=True)
class Curve:
    """`strain` is the candidate's at each ε of the sweep."""

    candidate: Candidate
    sweep: Sweep
    strain: Floats

    def epsilon_for(self, strain: float) -> float:
        """The ε that gives this strain. Beyond the curve, error is taken to go as 1 / ε."""
        falling = np.log(np.minimum.accumulate(self.strain) + 1e-9)
        wanted = np.log(strain)
        inside = np.clip(wanted, falling[-1], falling[0])
        # Strain may be flat, and then the first of the equal points is the one to take.
        falling -= np.arange(len(falling)) * 1e-12
        log_epsilon = np.interp(-inside, -falling, np.log(self.sweep.epsilon)) + inside - wanted
        return float(np.clip(np.exp(log_epsilon), LADDER[0], LADDER[-1]))


def trace(candidate: Candidate, recommended: float) -> Curve:
    simulator, attribute = candidate.simulator, candidate.simulator.attribute
    around = np.clip(significant(recommended * _FACTORS, 2), LADDER[0], LADDER[-1])
    grid = sorted({recommended, *around.tolist()})
    # At the recommendation these are the solver's own runs, so the chart agrees with it.
    runs = [
        candidate.errors(x, candidate.trials if x == recommended else _TRIALS, *HISTOGRAM_METRICS)
        for x in grid
    ]
    metrics = {name: Band.over([errors[name] for errors in runs]) for name in runs[0]}
    wrong = [share for x in grid if (share := simulator.wrong_rows(x)) is not None]
    if wrong:
        metrics["unchanged"] = Band.of(np.tile(1 - np.array(wrong), (3, 1)))
    histograms = (candidate.histograms(x, 100) for x in grid)
    sweep = Sweep(
        attribute=attribute.name,
        mechanism=simulator.mechanism,
        guarantee=simulator.guarantee,
        epsilon=grid,
        sensitivity=None,
        guaranteed_epsilon=grid,
        metrics=metrics,
        previews=[Preview.of(attribute.fold(cells)) for cells in histograms],
    )
    return Curve(candidate, sweep, np.array([candidate.strain(errors) for errors in runs]))
