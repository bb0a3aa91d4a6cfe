"""Runs mbi on each case that mbi.csv lacks, one at a time, and adds each result as it comes.

Several of these may run at once: each passes over the cases that another has begun.
"""

import argparse
import csv
import fcntl
import json
import os
import signal
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import ROOT
from benchmarks.synthetic.tables import DELTA, EPSILONS, TABLES, cells, counted
from dpreport.metrics.fidelity import fidelity

RESULTS = Path(__file__).with_name("mbi.csv")
KEY = ["mechanism", "table", "epsilon"]
COLUMNS = [*KEY, "cap", "seconds", "megabytes", "outcome", "singles", "pairs", "triples"]
ONE_THREAD = {
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "NPROC": "1",
}
# AIM compiles a program in every round, so these let more of its runs finish within the cap.
QUICK_COMPILING = (
    " --xla_backend_optimization_level=1 --xla_llvm_disable_expensive_passes=true"
    " --xla_cpu_use_fusion_emitters=false"
)


def run(options: argparse.Namespace, mechanism: str, table: str, epsilon: float) -> dict:
    """A run that reaches the cap, or fails, has no errors."""
    rows, sizes = cells(table)
    cap = round(60 * options.minutes)
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "real.npy"), rows.to_numpy())
        # mbi is spared each empty cell for missing values. With one in every column, its MST
        # would merge cells in them all, lose the number of rows, and choose pairs blindly.
        held = {x: size - int(rows[x].max() < size - 1) for x, size in sizes.items()}
        case = {"sizes": held, "epsilon": epsilon, "delta": DELTA, "cap": cap}
        Path(folder, "case.json").write_text(json.dumps(case))
        driver = Path(__file__).with_name("driver.py")
        command = [options.python, "-u", driver, options.checkout, mechanism, folder]
        environment = os.environ | ONE_THREAD
        environment["XLA_FLAGS"] += QUICK_COMPILING if mechanism == "aim" else ""
        process = subprocess.Popen(command, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        code = process.returncode = os.waitstatus_to_exitcode(status)
        used = usage.ru_utime + usage.ru_stime
        result = {"cap": cap, "seconds": round(used, 1), "megabytes": usage.ru_maxrss // 1000}
        if code:
            return result | {"outcome": "capped" if code == -signal.SIGXCPU else "failed"}
        made = np.load(Path(folder, "made.npz"))
        theirs = counted(pd.DataFrame(made["rows"], columns=list(sizes)), sizes)
        errors = fidelity(counted(rows, sizes), theirs).model_dump(
            include={"singles", "pairs", "triples"}
        )
        return result | {"seconds": round(float(made["time"]), 1), "outcome": "finished"} | errors


def stored() -> dict[tuple, dict]:
    """The last result for each case."""
    return {tuple(x[key] for key in KEY): x for x in pd.read_csv(RESULTS).to_dict("records")}


def run_if_due(options: argparse.Namespace, case: tuple[str, str, float]) -> None:
    with Path(tempfile.gettempdir(), "dpreport-{}-{}-{:g}.lock".format(*case)).open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return
        old = stored().get(case)
        if old and (old["outcome"] == "finished" or old["cap"] >= 60 * options.minutes):
            return
        row = dict(zip(KEY, case, strict=True)) | run(options, *case)
        print(row, flush=True)
        with RESULTS.open("a", newline="") as file:
            csv.DictWriter(file, COLUMNS, lineterminator="\n").writerow(row)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", help="a clone of mbi: its package leaves out MST and AIM")
    parser.add_argument("--python", default=ROOT / ".venv-mbi" / "bin" / "python")
    parser.add_argument("--minutes", type=float, default=30, help="of CPU time, for each run")
    parser.add_argument("--mechanisms", nargs="+", default=["mst", "aim"])
    parser.add_argument("--tables", nargs="+", default=TABLES)
    parser.add_argument("--epsilons", nargs="+", type=float, default=EPSILONS)
    options = parser.parse_args()
    for mechanism in options.mechanisms:
        # AIM takes more rounds at a larger ε, so this order puts the cheapest first.
        for case in [(mechanism, x, e) for e in options.epsilons for x in options.tables]:
            run_if_due(options, case)


if __name__ == "__main__":
    main()
