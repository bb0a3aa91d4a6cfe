"""The whole command on two tables of 100,000 rows and of a million, with and without a holdout."""

import resource
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.audit.tables import mixed, reference
from benchmarks.harness import dpreport, show


def grown(adult, rows, rng):
    """Adult's rows drawn again and again, each with a new age and weight."""
    drawn = adult.iloc[rng.integers(len(adult), size=rows)].reset_index(drop=True)
    ages = (drawn["age"] + rng.integers(-3, 4, rows)).clip(17, 90)
    return drawn.assign(age=ages, fnlwgt=rng.integers(10_000, 1_500_000, rows))


def measured(*arguments):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    megabytes = dpreport("audit", *arguments).megabytes
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, megabytes


def main():
    adult, rng, found = reference("adult.csv"), np.random.default_rng(0), {}
    for rows in (100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, f"{x}.csv") for x in ("original", "shared", "holdout")]
            original = grown(adult, rows, rng)
            original.to_csv(paths[0], index=False)
            mixed(original, grown(adult, rows, rng), 0.1).to_csv(paths[1], index=False)
            grown(adult, rows // 4, rng).to_csv(paths[2], index=False)
            del original
            for case, more in (("no holdout", []), ("a quarter holdout", ["--holdout", paths[2]])):
                found[case, rows] = measured(*paths[:2], *more, "--out", Path(folder, "site"))
                show(f"{rows:,} rows each, {case}: CPU seconds", found[case, rows][0])
    for (case, rows), (seconds, megabytes) in found.items():
        if rows == 1_000_000:
            show(
                f"Growth at ten times the rows, {case}", seconds / found[case, 100_000][0], under=12
            )
            show("  peak memory, MB", megabytes, under=2_000)
