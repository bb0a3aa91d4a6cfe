"""Attacks on a shared table, each set against a control. Pure functions of encoded tables.

If the shared table reveals nothing of who was in the original, then the original's people and
the holdout's are exchangeable. Every attack here is shaped without knowing who is which, so under
that hypothesis it does as well against either. The last three follow Giomi et al. (2023).
"""

import numpy as np

from dpreport.auditing.attacks.contest import Contest, Leaks, judge
from dpreport.auditing.attacks.copies import copies
from dpreport.auditing.attacks.singling_out import singling_out
from dpreport.auditing.attacks.tables import Tables
from dpreport.auditing.attacks.targets import linkage_and_inference
from dpreport.model import Progress, silent

TRIES = 1_000


def measure_leaks(
    tables: Tables, rng: np.random.Generator, *, tries: int = TRIES, progress: Progress = silent
) -> Leaks:
    """Run every attack. One that works on a sample makes about `tries` attempts on each side."""
    progress("Looking for copies")
    contests: list[Contest] = [*copies(tables, rng, 2 * tries)]
    if tables.outsiders:
        progress("Singling people out")
        contests += singling_out(tables, rng, tries)
        progress("Linking records and inferring values")
        contests += linkage_and_inference(tables, rng, tries)
    return judge(contests)
