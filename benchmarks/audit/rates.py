"""How often three copies of the rarest rows are flagged, and how often a clean file is."""

import numpy as np
import pandas as pd

from benchmarks.audit.tables import (
    HOLDOUTS,
    RUNS,
    SHIPPED,
    commonness,
    flagged,
    reference,
    show_flagged,
    split,
)

TABLES = [SHIPPED, "acs-national2019.csv.gz"]


def fresh(original, rest):
    return rest[: len(original)]


def typical(original, rest):
    """The most ordinary of the other people."""
    return rest.loc[commonness(rest).nlargest(len(original)).index]


def three_rarest(original, rest):
    rarest = original.loc[commonness(original).nsmallest(3).index]
    return pd.concat([rarest, rest[: len(original) - 3]])


def hundred_copies(original, rest):
    return pd.concat([original[:100], rest[: len(original) - 100]])


def measure(name, make, sizes, **target):
    """Each run splits the table anew."""
    table, runs = reference(name), []
    for seed in range(RUNS):
        original, holdout, rest = split(table, np.random.default_rng(seed))
        runs.append(flagged(original, make(original, rest), holdout, sizes, seed))
    show_flagged(f"{name}: {make.__name__}", runs, sizes, **target)


def main():
    for name in TABLES:
        measure(name, three_rarest, HOLDOUTS[:2], at_least=95)
        measure(name, hundred_copies, [0])
        measure(name, fresh, HOLDOUTS, under=3)
        measure(name, typical, [0], under=3)
    # This copy has the survey weight, and a few people who seem to have been recorded twice.
    measure("adult.csv", three_rarest, [0], at_least=95)
    measure("adult.csv", fresh, [0], under=3)
