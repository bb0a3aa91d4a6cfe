"""A sample of rows, taken from counts."""

import numpy as np

from dpreport.model import Ints

# NumPy draws without replacement from fewer rows than this. Past it, replacement hardly shows.
_MOST_ROWS = 10**9


def thin(counts: Ints, rows: int, rng: np.random.Generator) -> Ints:
    """The counts among `rows` rows drawn without replacement, or all of them if there are fewer."""
    if (total := counts.sum()) <= rows:
        return counts
    if total >= _MOST_ROWS:
        return np.minimum(rng.multinomial(rows, counts / total), counts)
    return rng.multivariate_hypergeometric(counts, rows)
