"""Clustering against kmodes, k, l and t against pycanon, and the memory of Wang's example.

Each side is timed from a DataFrame of Adult's complete rows to its answer.

- Clustering: Wang's eight attributes, one start, no noise. Both minimise the squared distance of
  numbers scaled to [0, 1] plus 1 for each category that differs, and `cost` scores both from their
  labels alone. Our time includes finding the distinct rows. Random starts are averaged over seeds.
- k, l and t: the times include coding the columns and grouping the rows. The answers must agree.
"""

import math
import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from kmodes.kprototypes import KPrototypes
from pycanon import anonymity as pycanon

from benchmarks.harness import ROOT, dpreport, seconds, show
from dpreport.config import load_config
from dpreport.data.profiling.table import read_table
from dpreport.metrics.disclosure import Crosstab, anonymity, class_sizes, classify
from dpreport.model import Ints
from dpreport.schema.attribute import Attribute
from dpreport.studies.clustering.mechanisms import Dckpdp, NoisyCentres
from dpreport.studies.clustering.mechanisms import KPrototypes as RandomStart
from dpreport.studies.clustering.space import Space
from tests.papers import paper_config

NUMBERS = ["age", "hours-per-week", "education-num"]
CATEGORIES = ["native-country", "education", "marital-status", "gender", "occupation"]
CLUSTERS = 10
SEEDS = range(3)
KNOWN, SENSITIVE = ["age", "gender", "race"], "occupation"


def scaled(rows: pd.DataFrame) -> pd.DataFrame:
    numbers = rows[NUMBERS]
    return (numbers - numbers.min()) / (numbers.max() - numbers.min())


def cost(rows: pd.DataFrame, labels: Ints) -> float:
    """The mean squared distance from a row to its cluster's means and commonest categories."""
    if len(set(labels)) != CLUSTERS:
        raise SystemExit(f"Got {len(set(labels))} clusters, not {CLUSTERS}.")
    numbers = scaled(rows)
    squares = np.square(numbers - numbers.groupby(labels).transform("mean")).to_numpy().sum()
    matches = sum(pd.crosstab(labels, rows[x].to_numpy()).max(axis=1).sum() for x in CATEGORIES)
    return float((squares - matches) / len(rows) + len(CATEGORIES))


def kmodes_labels(rows: pd.DataFrame, seed: int) -> Ints:
    # Codes and not text, which would slow it down.
    table = np.column_stack([scaled(rows), *(pd.factorize(rows[x])[0] for x in CATEGORIES)])
    model = KPrototypes(CLUSTERS, gamma=1, n_init=1, random_state=seed)
    model.fit(table, categorical=list(range(len(NUMBERS), table.shape[1])))
    return np.asarray(model.labels_)


def our_labels(
    method: NoisyCentres, attributes: list[Attribute], rows: pd.DataFrame, seed: int
) -> Ints:
    space = Space(attributes, flat=True)
    distinct = rows.groupby(NUMBERS + CATEGORIES).ngroup().to_numpy()
    _, first, weights = np.unique(distinct, return_index=True, return_counts=True)
    points = space.encode(rows.iloc[first])
    grouping = method.group(space, points, weights, CLUSTERS, np.random.default_rng(seed))
    return grouping.group[distinct]


def over_seeds(rows: pd.DataFrame, fit: Callable[[pd.DataFrame, int], Ints]) -> tuple[float, float]:
    """The mean seconds and the mean cost."""
    start = time.perf_counter()
    found = [fit(rows, seed) for seed in SEEDS]
    return (time.perf_counter() - start) / len(SEEDS), np.mean([cost(rows, x) for x in found])


def clustering(rows: pd.DataFrame) -> None:
    rows = rows[NUMBERS + CATEGORIES]
    with read_table(load_config({}), rows) as table:
        attributes = list(table.marginals.attributes)
    print(f"{CLUSTERS} clusters of {len(rows):,} rows and {len(attributes)} attributes")
    peer_time, peer_cost = over_seeds(rows, kmodes_labels)
    show("  kmodes' KPrototypes, one start (s)", peer_time)
    show("  kmodes' cost per row", peer_cost)
    for method in (Dckpdp(), RandomStart()):
        own_time, own_cost = over_seeds(rows, partial(our_labels, method, attributes))
        show(f"  {method.name} (s)", own_time)
        show(f"  kmodes ÷ {method.name}, time", peer_time / own_time, at_least=20)
        show(f"  {method.name} ÷ kmodes, cost", own_cost / peer_cost, under=1.05)


def our_klt(rows: pd.DataFrame) -> list[float]:
    *known, secret = (pd.factorize(rows[x], sort=True)[0] for x in [*KNOWN, SENSITIVE])
    classes, counts = classify(known, len(rows)), np.ones(len(rows), dtype=np.int64)
    found = Crosstab(classes, secret, counts).metrics(ordered=False)
    return [anonymity(class_sizes(classes, counts))["k"], found["l"], found["t"]]


def pycanon_klt(rows: pd.DataFrame) -> list[float]:
    return [
        pycanon.k_anonymity(rows, KNOWN),
        pycanon.l_diversity(rows, KNOWN, [SENSITIVE]),
        pycanon.t_closeness(rows, KNOWN, [SENSITIVE]),
    ]


def disclosure(rows: pd.DataFrame) -> None:
    rows = rows[[*KNOWN, SENSITIVE]].astype(dict.fromkeys([*KNOWN[1:], SENSITIVE], object))
    print(f"k, l and t of {SENSITIVE} by {', '.join(KNOWN)}")
    ours, theirs = our_klt(rows), pycanon_klt(rows)
    if not all(map(math.isclose, ours, theirs)):
        raise SystemExit(f"k, l and t are {ours}, but pycanon gives {theirs}.")
    own, peer = seconds(lambda: our_klt(rows)), seconds(lambda: pycanon_klt(rows))
    show("  pycanon (s)", peer)
    show("  dpreport (s)", own)
    show("  pycanon ÷ dpreport", peer / own, at_least=10)


def wang() -> None:
    print("Wang's example")
    if not (folder := os.environ.get("DPREPORT_REFERENCE_DATA")):
        print("  Skipped: DPREPORT_REFERENCE_DATA does not name the folder of reference tables.")
        return
    with tempfile.TemporaryDirectory() as work:
        usage = dpreport("build", paper_config("wang", folder, work), "--out", Path(work, "site"))
    show("  dpreport build (s)", usage.seconds)
    show("  peak memory (MB)", usage.megabytes, under=1000)


def main() -> None:
    # First, because a child's peak memory starts from its parent's.
    wang()
    rows = pd.read_csv(ROOT / "data" / "adult.csv.gz", na_values="?", skipinitialspace=True)
    rows = rows.dropna().reset_index(drop=True)
    clustering(rows)
    disclosure(rows)


if __name__ == "__main__":
    main()
