"""A sample of rows, taken from counts."""

import numpy as np

from dpreport.model import Ints


def thin(counts: Ints, rows: int, rng: np.random.Generator) -> Ints:
    """The counts among `rows` rows drawn without replacement, or all of them if there are fewer."""
    if counts.sum() <= rows:
        return counts
    drawn = rng.choice(int(counts.sum()), rows, replace=False, shuffle=False)
    return np.bincount(np.searchsorted(counts.cumsum(), drawn, side="right"), minlength=len(counts))
