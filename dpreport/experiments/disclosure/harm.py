"""How large the classes are, and which quasi-identifiers make them small."""

from itertools import accumulate

import numpy as np

from dpreport.experiments.disclosure.result import Harm, SizeBand, Step
from dpreport.metrics.disclosure import LARGE_CLASS, class_sizes, classify, exposure
from dpreport.model import Ints

BAND_STARTS = (1, 2, 3, 5, 10, 20, 50, LARGE_CLASS)
STEPS = 6


def size_bands(columns: list[Ints], counts: Ints, people: Ints | None) -> list[SizeBand]:
    classes = classify(columns, len(counts))
    bands = np.searchsorted(BAND_STARTS, class_sizes(classes, counts, people), side="right") - 1
    exposed = np.add.reduceat(exposure(classes, counts, people), BAND_STARTS)
    tops = [start - 1 for start in BAND_STARTS[1:]]
    return [
        SizeBand(
            least=least,
            most=most,
            classes=(bands == i).sum(),
            rows=counts[bands[classes] == i].sum(),
            people=None if people is None else exposed[i],
        )
        for i, (least, most) in enumerate(zip(BAND_STARTS, [*tops, None], strict=True))
    ]


def _join(a: Ints, b: Ints) -> Ints:
    return classify([a, b], len(a))


def _unique(classes: Ints, counts: Ints, people: Ints | None) -> int:
    return int(exposure(classes, counts, people)[1])


def harms(columns: dict[str, Ints], counts: Ints, people: Ints | None) -> list[Harm]:
    """The worst first: the one without which the fewest people stand alone."""
    codes, nothing = list(columns.values()), np.zeros_like(counts)
    before = accumulate(codes, _join, initial=nothing)
    after = list(accumulate(codes[:0:-1], _join, initial=nothing))[::-1]
    found = [
        Harm(
            attribute=name,
            distinct=np.count_nonzero(np.bincount(own)),
            unique_alone=_unique(own, counts, people),
            unique_without=_unique(_join(earlier, later), counts, people),
        )
        for (name, own), earlier, later in zip(columns.items(), before, after, strict=False)
    ]
    return sorted(found, key=lambda x: (x.unique_without, -x.distinct))


def steps(columns: dict[str, Ints], counts: Ints, people: Ints | None) -> list[Step]:
    """Greedily, the attributes that split the table into the most classes."""
    left, known, found = dict(columns), np.zeros_like(counts), list[Step]()
    while left and len(found) < STEPS:
        joined = ((name, _join(known, codes)) for name, codes in left.items())
        name, classes = max(joined, key=lambda x: x[1].max())
        if found and classes.max() == known.max():
            break
        known = classes
        unique = _unique(known, counts, people)
        found.append(Step(attribute=name, classes=known.max() + 1, unique=unique))
        del left[name]
    return found
