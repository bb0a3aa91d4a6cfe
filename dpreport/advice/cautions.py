"""What an `ok` verdict does not say."""

import numpy as np

from dpreport.advice.model import SmallGroups
from dpreport.advice.solver import Candidate
from dpreport.attributes.attribute import Attribute
from dpreport.metrics.histogram import ACCEPTABLE_MAPE, HISTOGRAM_METRICS
from dpreport.model import round_up

TOLERANCE = ACCEPTABLE_MAPE / 100
_SAMPLES = 8_000


def small_groups(candidate: Candidate, epsilon: float) -> SmallGroups:
    """The noise's margin, measured on the groups whose size is nearest to the answer."""
    counts = candidate.simulator.attribute.counts
    runs = candidate.histograms(epsilon, candidate.trials)
    tail = (1 - candidate.confidence) / 2
    size = float(np.median(counts))
    for _ in range(3):
        distance = np.abs(np.log1p(counts) - np.log1p(size))
        nearest = np.argsort(distance, kind="stable")[: max(_SAMPLES // len(runs), 1)]
        # Each tail on its own, since clipping at zero cuts the lower one short.
        margin = np.abs(np.quantile(runs[:, nearest] - counts[nearest], [tail, 1 - tail])).max()
        size = float(np.ceil(round_up(margin / TOLERANCE, 2)))
    held = counts[counts > 0]
    small = held[held < size]
    return SmallGroups(
        size=int(size),
        tolerance=TOLERANCE,
        groups=len(small),
        of_groups=len(held),
        rows=int(small.sum()),
    )


def condition(attribute: Attribute) -> str:
    """What a conditional guarantee rests on, and how to make it formal."""
    if attribute.domain.declared:
        return "Noise leaves a blank blank, which shows who has one. Declare a fill value."
    if attribute.domain.numeric:
        return "Its bounds were read from the data. Declare its type and bounds in the config."
    return "Its categories were read from the data. Declare its categories in the config."


def cautions(candidate: Candidate) -> list[str]:
    attribute = candidate.simulator.attribute
    found = [attribute.caveat] if attribute.caveat else []
    counts = attribute.counts.astype(np.float64)
    commonest = np.arange(len(counts)) == counts.argmax()
    regular = np.arange(len(counts)) < attribute.domain.regular
    guesses = {
        "putting every row in the commonest group": commonest,
        "spreading the rows evenly over the groups": regular,
    }
    for words, cells in guesses.items():
        guess = cells * counts.sum() / cells.sum()
        strain = max(
            HISTOGRAM_METRICS[metric](counts, guess) / limit
            if metric in HISTOGRAM_METRICS
            else np.inf
            for metric, limit in candidate.targets.items()
        )
        if strain <= 1.2:
            return [*found, f"The target says little here: simply {words} would do about as well."]
    return found
