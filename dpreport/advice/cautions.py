"""What an `ok` verdict does not say."""

import numpy as np

from dpreport.advice.model import SmallGroups
from dpreport.advice.solver import Candidate
from dpreport.attributes.attribute import Attribute
from dpreport.metrics.histogram import ACCEPTABLE_MAPE, HISTOGRAM_METRICS
from dpreport.model import round_up
from dpreport.notes import Note

TOLERANCE = ACCEPTABLE_MAPE / 100
_SAMPLES = 8_000
# One bin with this share of the values leaves the others little to tell.
_CROWDED = 2 / 3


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


def condition(attribute: Attribute) -> Note:
    """What a conditional guarantee rests on, and how to make it formal."""
    if attribute.domain.declared:
        return Note("risk.blanks-show")
    return Note("risk.bounds-read" if attribute.domain.numeric else "risk.categories-read")


def coarse(attribute: Attribute) -> bool:
    """Whether one crowded bin hides how most of the values differ.

    A spike, such as 92% of capital gains at 0, is no fault of the bins. A snapshot cannot tell the
    two apart, so it gets the caution alone.
    """
    if attribute.values is None or (cell := _crowded_bin(attribute)) is None:
        return False
    values = attribute.values
    inside = values.counts[attribute.domain.cells(values.points) == cell]
    return bool(inside.sum() - inside.max(initial=0) > values.counts.sum() / 2)


def _crowded_bin(attribute: Attribute) -> int | None:
    counts = attribute.counts[: attribute.domain.regular]
    if attribute.domain.numeric and counts.max() > _CROWDED * counts.sum():
        return int(counts.argmax())
    return None


def _coarseness(attribute: Attribute) -> list[Note]:
    cell, domain = _crowded_bin(attribute), attribute.domain
    if cell is None or not (attribute.values is None or coarse(attribute)):
        return []
    if domain.whole and domain.midpoints[cell] == np.ceil(domain.edges[cell]):
        return []  # The bin is one whole number, so it hides nothing.
    share = attribute.counts[cell] / attribute.counts[: domain.regular].sum()
    return [Note("risk.coarse", share=round(share, 4), label=domain.labels[cell])]


def cautions(candidate: Candidate) -> list[Note]:
    attribute = candidate.simulator.attribute
    found = [*_coarseness(attribute), *filter(None, [attribute.caveat])]
    counts = attribute.counts.astype(np.float64)
    commonest = np.arange(len(counts)) == counts.argmax()
    regular = np.arange(len(counts)) < attribute.domain.regular
    for code, cells in {"risk.guess-commonest": commonest, "risk.guess-even": regular}.items():
        guess = cells * counts.sum() / cells.sum()
        strain = max(
            HISTOGRAM_METRICS[metric](counts, guess) / limit
            if metric in HISTOGRAM_METRICS
            else np.inf
            for metric, limit in candidate.targets.items()
        )
        if strain <= 1.2:
            return [*found, Note(code)]
    return found
