"""The four tables, in the declared cells on which every tool is scored."""

import json
import os
from pathlib import Path

import pandas as pd

from benchmarks.harness import ROOT
from dpreport.config import Config, load_config
from dpreport.schema.declared import declared_attributes
from dpreport.schema.table import JointCounts

TABLES = ("adult", "acs-ma2018", "acs-ma2019", "acs-national2019")
EPSILONS = (0.3, 1, 10)
DELTA = 1e-6

_THOUSANDS = (-9, 0, 1, 5, 10, 15, 20, 30, 40, 50, 60, 80, 100, 150, 200, 1341)
_NUMBERS = {
    "AGEP": {"type": "integer", "bounds": [0, 99]},
    "NOC": {"type": "integer", "bins": [0, 1, 2, 3, 4, 5, 19]},
    "NPF": {"type": "integer", "bins": [2, 3, 4, 5, 6, 7, 8, 20]},
    "DENSITY": {"type": "real", "bins": [16, 100, 500, 1500, 2500, 3500, 5000, 10_000, 53_000]},
    "PINCP": {"type": "integer", "bins": [1000 * x for x in _THOUSANDS]},
    "POVPIP": {"type": "integer", "bins": [0, 50, 100, 150, 200, 250, 300, 400, 501, 502]},
}
# The survey weights, and the detailed industry that INDP_CAT sums up.
_LEFT_OUT = ("PWGTP", "WGTP", "INDP")


def config(table: str) -> Config:
    if table == "adult":
        return load_config(ROOT / "data" / "adult.toml")
    folder = Path(os.environ["DPREPORT_REFERENCE_DATA"])
    path, book = folder / f"{table}.csv.gz", (folder / "acs-dictionary.json").read_text()
    rows, codes = pd.read_csv(path, dtype=str), json.loads(book)
    attributes = {
        name: _NUMBERS.get(name) or {"categories": [x for x in codes[name]["values"] if x != "N"]}
        for name in rows
        if name not in _LEFT_OUT
    }
    attributes["PUMA"] = {"categories": sorted(set(rows["PUMA"]))}
    attributes |= {name: {"role": "ignore"} for name in _LEFT_OUT}
    return load_config({"data": {"path": str(path), "missing": ["N"]}, "attributes": attributes})


def domains(table: str) -> dict:
    return {x.name: x.domain for x in declared_attributes(config(table), "a benchmark")}


def counted(rows: pd.DataFrame, sizes: dict[str, int]) -> JointCounts:
    counts = rows[list(sizes)].value_counts(sort=False)
    return JointCounts(sizes, counts.index.to_frame().to_numpy("int64"), counts.to_numpy())


def values(table: str) -> pd.DataFrame:
    rows = pd.read_csv(config(table).data.path, dtype=str, na_values=["N", "?"])
    found = domains(table)
    return rows[list(found)].astype({name: float for name, x in found.items() if x.numeric})


def cells(table: str) -> tuple[pd.DataFrame, dict[str, int]]:
    """Each row's cells, and each column's number of them."""
    rows, found = values(table), domains(table)
    coded = pd.DataFrame({name: domain.cells(rows[name]) for name, domain in found.items()})
    return coded, {name: domain.size for name, domain in found.items()}
