"""The reference tables in parts, and shared files whose leak is known."""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import ROOT, show
from dpreport.auditing.attacks import measure_leaks
from dpreport.auditing.tables import Tables

RUNS = 100
HOLDOUTS = (0, 200, 1_000)
# This copy lacks the survey weight, so many different people have the very same row.
SHIPPED = "data/adult.csv.gz"
FILES = [SHIPPED, "acs-ma2018.csv.gz", "acs-ma2019.csv.gz", "acs-national2019.csv.gz"]
# The columns that are amounts. The others are labels or codes.
AMOUNTS = [
    *("age", "capital-gain", "capital-loss", "hours-per-week"),
    *("AGEP", "DENSITY", "PINCP", "POVPIP", "PWGTP", "WGTP"),
]


def reference(name):
    if name == SHIPPED:
        return pd.read_csv(ROOT / name)
    if not (folder := os.environ.get("DPREPORT_REFERENCE_DATA")):
        sys.exit("Set DPREPORT_REFERENCE_DATA to the folder of reference tables.")
    return pd.read_csv(Path(folder, name), na_values=["N"], keep_default_na=False)


def thirds(table, rng):
    """An original, a holdout and a fresh sample."""
    order = rng.permutation(len(table))[: len(table) // 3 * 3]
    return [table.iloc[x].reset_index(drop=True) for x in np.split(order, 3)]


def mixed(original, fresh, share):
    copied = round(share * len(original))
    return pd.concat([original[:copied], fresh[copied:]], ignore_index=True)


def noisy(original, rng):
    """Each amount with Gaussian noise of 5% of its standard deviation."""
    amounts = original[[x for x in AMOUNTS if x in original]]
    return original.assign(
        **amounts + 0.05 * amounts.std().to_numpy() * rng.normal(size=amounts.shape)
    )


def encoded(original, shared, holdout):
    """Clean frames as the attacks take them, without the reading that `dpreport.audit` does."""
    rows = pd.concat([original, holdout, shared], ignore_index=True)
    numeric = np.array([pd.api.types.is_numeric_dtype(x) for _, x in rows.items()])
    columns = [
        x if n else x.factorize()[0] for (_, x), n in zip(rows.items(), numeric, strict=True)
    ]
    real, made = np.split(np.array(columns, np.float64), [len(original) + len(holdout)], axis=1)
    return Tables(list(rows), numeric, real, len(original), made, np.arange(real.shape[1]))


def split(table, rng):
    """An original of 4,000 rows, a holdout of 1,000, and the rest."""
    parts = np.split(rng.permutation(len(table)), [4_000, 5_000])
    return [table.iloc[x].reset_index(drop=True) for x in parts]


def commonness(table):
    """The log of each row's chance, were the columns unrelated."""
    return sum(np.log(x.groupby(x, dropna=False).transform("size")) for _, x in table.items())


def flagged(original, shared, holdout, sizes, seed):
    """Whether the attacks call it a leak, with a holdout of each size."""
    given = (encoded(original, shared, holdout[:x]) for x in sizes)
    return [measure_leaks(x, np.random.default_rng(seed)).verdict == "leak" for x in given]


def show_flagged(label, runs, sizes, **target):
    for size, count in zip(sizes, np.sum(runs, axis=0), strict=True):
        holdout = f"a holdout of {size:,}" if size else "no holdout"
        show(f"{label}, {holdout}: flagged of {len(runs)}", count, **target)
