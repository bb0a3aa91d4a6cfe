"""Twenty tables of counts beside two peers: `python -m benchmarks.statistics [ROWS]`.

The rows are the national ACS table's, repeated. Each peer's Python is that of `.venv-opendp` and
`.venv-tumult`, or else of the folders `opendp` and `tumult` in PEERS.
"""

import argparse
import contextlib
import json
import os
import sys
import tempfile
from itertools import combinations
from pathlib import Path

import duckdb
import numpy as np

from benchmarks.harness import ROOT, run, show
from dpreport.privacy.loss import PrivacyLoss

EPSILON, DELTA = 1, 1e-6
# What a census office would print: some totals, more pairs, and a few finer tables.
TABLES = [
    *([x] for x in ("PUMA", "AGE", "RAC1P", "EDU")),
    *(["PUMA", x] for x in ("SEX", "AGE", "RAC1P", "HISP", "OWN_RENT", "EDU")),
    *map(list, combinations(("SEX", "AGE", "MSP"), 2)),
    ["RAC1P", "HISP"],
    ["PUMA", "SEX", "AGE"],
    ["PUMA", "SEX", "EDU"],
    ["PUMA", "RAC1P", "OWN_RENT"],
    ["SEX", "AGE", "MSP"],
    ["SEX", "AGE", "EDU"],
    ["RAC1P", "HISP", "OWN_RENT"],
]
COLUMNS = list(dict.fromkeys(x for table in TABLES for x in table))


def generate(rows: int, path: Path) -> None:
    source = Path(os.environ["DPREPORT_REFERENCE_DATA"], "acs-national2019.csv.gz")
    with duckdb.connect() as engine:
        engine.execute("SET enable_progress_bar = false")
        engine.execute(
            "CREATE TABLE acs AS SELECT *, (AGEP::INT // 10 * 10)::TEXT AS AGE "
            "FROM read_csv(?, all_varchar = true)",
            [str(source)],
        )
        size = len(engine.table("acs"))
        engine.execute(
            f"COPY (SELECT {', '.join(COLUMNS)} FROM range({rows}) t(i) JOIN acs "
            f"ON acs.rowid = (hash(i) % {size})::BIGINT) TO '{path}'"
        )


class Trial:
    def __init__(self, rows: int, folder: Path) -> None:
        self.folder, self.path = folder, folder / f"{rows}.parquet"
        # In a process of its own: a child's peak memory starts from its parent's.
        script = f"from benchmarks.statistics import *; generate({rows}, Path({str(self.path)!r}))"
        run(sys.executable, "-c", script, env={"PYTHONPATH": str(ROOT)})
        self.true = [self._counts(x) for x in TABLES]
        self.labels = {x: sorted(y for (y,) in self._counts([x])) for x in COLUMNS}

    def _counts(self, by: list[str]) -> dict[tuple[str, ...], int]:
        rows = duckdb.read_parquet(str(self.path)).aggregate(f"{', '.join(by)}, count(*)")
        return {x[:-1]: x[-1] for x in rows.fetchall()}

    def run(self, tool: str, *, pure: bool = False) -> dict[str, float]:
        """Its time, its memory, and the mean square error of all cells."""
        job = {"path": str(self.path), "tables": TABLES, "labels": self.labels}
        rho = None if pure else PrivacyLoss.within(EPSILON, DELTA).rho
        job |= {"epsilon": EPSILON, "delta": DELTA, "rho": rho}
        python = str(_python(tool.removesuffix("_core")))
        env = {"PYTHONPATH": str(ROOT), "PYSPARK_PYTHON": python, "SPARK_LOCAL_IP": "127.0.0.1"}
        with contextlib.chdir(tempfile.mkdtemp(dir=self.folder)):
            Path("job.json").write_text(json.dumps(job))
            usage = run(python, "-m", "benchmarks.statistics_peers", tool, "job.json", env=env)
            answer = json.loads(Path("answer.json").read_text())
        errors = [
            row[-1] - true.get(tuple(row[:-1]), 0)
            for true, table in zip(self.true, answer.pop("tables"), strict=True)
            for row in table
        ]
        return answer | {
            "MB": usage.megabytes,
            "square": np.mean(np.square(errors)),
            "cells": len(errors),
        }

    def typical(self, tool: str, times: int, *, pure: bool = False) -> dict[str, float]:
        runs = [self.run(tool, pure=pure) for _ in range(times)]
        found = {x: float(np.median([y[x] for y in runs])) for x in runs[0]}
        found["error"] = float(np.sqrt(np.mean([x["square"] for x in runs])))
        print(
            f"  {tool}: {found['cells']:,.0f} cells, error {found['error']:.1f}, "
            f"{found['wall']:.2f} s, {found['cpu']:.2f} CPU s",
            flush=True,
        )
        return found


def _python(tool: str) -> Path:
    if tool == "ours":
        return Path(sys.executable)
    peers = os.environ.get("PEERS")
    return (Path(peers, tool) if peers else ROOT / f".venv-{tool}") / "bin" / "python"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="?", default=5_000_000)
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as folder:
        large, small = (Trial(x, Path(folder)) for x in (rows, rows // 10))
        print(f"{rows:,} rows, ε = {EPSILON}, δ = {DELTA}")
        ours, core = (large.typical(x, 3) for x in ("ours", "opendp_core"))
        tumult, opendp = (large.typical(x, 1) for x in ("tumult", "opendp"))
        best = min(x["error"] for x in (opendp, core, tumult))
        show("Error over the best peer's", ours["error"] / best, under=0.85)
        for clock in ("cpu", "wall"):
            show(f"Times as fast as Tumult, {clock}", tumult[clock] / ours[clock], at_least=10)
            show(f"Times as fast as OpenDP, {clock}", opendp[clock] / ours[clock], at_least=1)
            show("  and as OpenDP given its scale", core[clock] / ours[clock], at_least=1)
        show("Peak MB", ours["MB"], under=1000)
        print(f"{rows // 10:,} rows")
        fewer = small.typical("ours", 3)
        show("CPU time at ten times the rows, as a multiple", ours["cpu"] / fewer["cpu"], under=10)
        print(f"{rows // 10:,} rows, ε = {EPSILON} with no δ")
        ours, opendp = (small.typical(x, 3, pure=True) for x in ("ours", "opendp_core"))
        show("Error over OpenDP's", ours["error"] / opendp["error"], under=0.85)


if __name__ == "__main__":
    main()
