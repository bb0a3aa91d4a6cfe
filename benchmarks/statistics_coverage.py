"""Intervals and predicted margins on the ACS tables: `python -m benchmarks.statistics_coverage`.

The statistics are the example's, with a sum and a quantile, at the ε that a build advises. True
figures come from pandas.
"""

import argparse
import contextlib
import os
import tempfile
import tomllib
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

import dpreport
from benchmarks.harness import ROOT, show
from dpreport.products.statistics.marginals import Lattice
from tests.statistics.tables import planned, runs

TRIALS = [
    ("national2019", "geometric"),
    ("national2019", "gaussian"),
    ("ma2018", "geometric"),
    ("ma2019", "gaussian"),
]
MORE = {
    "earnings": {
        "statistic": "sum",
        "of": "PINCP",
        "by": ["PUMA"],
        "margin": "10%",
    },
    "old": {"statistic": "quantile", "q": 0.9, "of": "AGEP", "by": ["SEX"], "margin": 2},
}
EXPORTS = 200


def example(path: Path) -> dict:
    config = tomllib.loads((ROOT / "data" / "acs.toml").read_text(encoding="utf-8"))
    del config["notes"]
    config["data"]["path"] = str(path)
    config["policy"] = {"plan": ["statistics"], "max_epsilon": 100, "total_epsilon": 1e6}
    config["attributes"]["PUMA"]["categories"] = sorted(pd.read_csv(path).PUMA.unique())
    config["statistics"] |= MORE
    config["statistics"]["typical-income"]["min_group"] = 500 if "-ma" in path.name else 2000
    return config


def truths(config: dict) -> dict[str, pd.Series]:
    rows = pd.read_csv(config["data"]["path"], na_values="N")
    for name in ("SEX", "OWN_RENT", "EDU"):
        labels = {int(x): y for x, y in config["attributes"][name]["labels"].items()}
        rows[name] = rows[name].map(labels)
    ages = pd.cut(
        rows.AGEP, [0, 18, 65, 100], right=False, labels=["17 or under", "18–64", "65 or over"]
    )
    working = rows[rows.AGEP.between(18, 64) & (rows.OWN_RENT != "Group quarters")]
    return {
        "people": rows.groupby(["PUMA", "SEX", ages.astype(str)]).size(),
        "areas": rows.groupby("PUMA").size(),
        "tenure": rows.groupby(["PUMA", "OWN_RENT"]).size(),
        "population": rows.PWGTP.groupby(rows.SEX).sum(),
        "earnings": rows.PINCP.groupby(rows.PUMA).sum(),
        "income": working.PINCP.groupby([working.SEX, working.OWN_RENT]).mean(),
        "poverty": (rows.POVPIP <= 99).groupby(rows.PUMA).mean(),
        "typical-income": rows[rows.AGEP.between(25, 64)].groupby("EDU").PINCP.median(),
        "old": rows.groupby("SEX").AGEP.quantile(0.9, interpolation="lower"),
    }


def stacked(releases: list, name: str, true: pd.Series) -> np.ndarray:
    """Estimates, lows, highs and `reliable`, by run, for the groups that have a true figure."""
    table = releases[0][name]
    places = table.set_index(list(table.columns[:-5])).index.get_indexer(true.index)
    assert (places >= 0).all()
    return np.array([x[name].to_numpy()[places, -5:-1] for x in releases], float).transpose(2, 0, 1)


def coverage(path: Path, mechanism: str, number: int) -> None:
    config = example(path)
    advised = next(x for x in dpreport.build(config, out=None).proposals if x.planned)
    epsilon, true = advised.cost.epsilon, truths(config)
    if mechanism == "gaussian":
        epsilon *= 2
    print(f"{path.name}, {mechanism}, ε = {epsilon:g}: % of reliable figures that are covered")
    made, settings = planned(epsilon=epsilon, options={"mechanism": mechanism}, **config)
    releases = runs(made, settings, None, number)
    for name, figures in true.items():
        _, low, high, reliable = stacked(releases, name, figures)
        covered = ((low <= figures.to_numpy()) & (figures.to_numpy() <= high))[reliable > 0]
        label = f"  {name}: {len(covered):,} figures, {reliable.mean():.0%} of those with rows"
        show(label, 100 * covered.mean(), at_least=94)
        own = settings.statistics[name]
        # A weighted figure's interval is for the population, and so is wider than this needs.
        if own.statistic == "count" and not own.weighted_by and covered.mean() > 0.97:
            print("    MISSED: at most 97")


def predictions(path: Path) -> None:
    config = example(path)
    advised = next(x for x in dpreport.build(config, out=None).proposals if x.planned)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        options = {"release": "v1", "share": "statistics", "epsilon": advised.cost.epsilon}
        # Making a count whole moves it within its interval.
        options["whole"] = False
        exports = [dpreport.export(config, out=f"{i}", **options).tables for i in range(EXPORTS)]
    print(f"{EXPORTS} real exports: % from the predicted margin to their median")
    # A weighted figure's interval has its sampling error too, which the prediction leaves out.
    for result in (x for x in advised.statistics if not x.settings.weighted_by):
        true = truths(config)[result.name]
        if result.min_group:
            covered = [x for x, y in zip(result.labels, result.covers, strict=True) if y]
            true = true.loc[[tuple(x) if x[1:] else x[0] for x in covered]]
        estimate, low, high, _ = stacked(exports, result.name, true)
        margins = np.maximum(high - estimate, estimate - low)
        widest = (margins / (np.abs(estimate) if result.relative else 1)).max(axis=1)
        first, median, last = np.quantile(widest, [0.1, 0.5, 0.9]) / result.margin
        label = f"  {result.name} (four in five lie from {first:.2f} to {last:.2f} of it)"
        show(label, 100 * abs(median - 1), under=5)


def pairs(sizes: dict[str, int]) -> None:
    """Every pair of these columns, with Gaussian noise."""
    attributes = {
        x: {"categories": list(map(str, range(n))), "fill": "0"} for x, n in sizes.items()
    }
    statistics = {f"{x}-{y}": {"by": [x, y], "margin": 50} for x, y in combinations(sizes, 2)}
    more = {"attributes": attributes, "policy": {"delta": 1e-6}}
    made, _ = planned(statistics, options={"mechanism": "gaussian"}, **more)
    print(f"{len(statistics)} pairs: a cell's error, in units of 1/√(2ρ)")
    show("  Measured apart", len(statistics) ** 0.5)
    (family,) = made.split.blocks
    lattice = Lattice(family.lattice.sizes, family.lattice.tables, family.lattice.tables)
    even = lattice.variances(np.full(len(statistics), 1 / len(statistics)))
    plain = np.average(even, weights=[lattice.cells(x) for x in lattice.tables]) ** 0.5
    show("  Reconciled after an even split, over all cells", plain)
    show("  Ours, in the worst table", (2 * family.variances.max()) ** 0.5, under=plain)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=int, nargs="?", default=1000)
    number, folder = parser.parse_args().runs, Path(os.environ["DPREPORT_REFERENCE_DATA"]).resolve()
    sizes = {"PUMA": 20, "AGE": 10, "SEX": 2, "RAC1P": 9, "EDU": 13, "MSP": 7, "HISP": 5}
    pairs(sizes)
    pairs(dict(list(sizes.items())[:5]))
    predictions(folder / "acs-national2019.csv.gz")
    for table, mechanism in TRIALS:
        coverage(folder / f"acs-{table}.csv.gz", mechanism, number)


if __name__ == "__main__":
    main()
