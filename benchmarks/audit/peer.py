"""Singling out, linkage and inference beside Anonymeter, on thirds of the full Adult table."""

import json
import os
import tempfile
import time
from pathlib import Path

import numpy as np

import dpreport
from benchmarks.audit.tables import encoded, mixed, reference, thirds
from benchmarks.harness import ROOT, run, show
from dpreport.auditing.attacks import TRIES, WIDTH, by_combination, halves, linkage_and_inference

PEER = os.environ.get("ANONYMETER_PYTHON", ROOT / ".venv-anonymeter/bin/python")
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "POLARS_MAX_THREADS"), "1")


def ours(original, shared, holdout):
    """Each attack's risk with a 95% interval, as Anonymeter gives it, and the CPU seconds."""
    rng, start = np.random.default_rng(0), time.process_time()
    tables = encoded(original, shared, holdout)
    contests = [*by_combination(tables, rng, TRIES), *linkage_and_inference(tables, rng, TRIES)]
    risks = {
        x.columns[0] if x.measure == "inference" else x.measure: np.clip(x.risk(0.025), 0, 1)
        for x in contests
    }
    return risks, time.process_time() - start


def theirs(original, shared, holdout, attacks):
    split = [original.columns[x].tolist() for x in halves(encoded(original, shared, holdout))]
    with tempfile.TemporaryDirectory() as folder:
        for name, table in {"original": original, "shared": shared, "holdout": holdout}.items():
            table.to_csv(Path(folder, f"{name}.csv"), index=False)
        job = {"tries": TRIES, "width": WIDTH, "halves": split, "attacks": attacks}
        Path(folder, "job.json").write_text(json.dumps(job))
        run(PEER, "-P", Path(__file__).with_name("driver.py"), folder, env=ONE_THREAD)
        return json.loads(Path(folder, "risks.json").read_text())


def main():
    original, holdout, fresh = thirds(reference("adult-full.csv.gz"), np.random.default_rng(0))
    three = ["singling_out", "linkage", "income"]
    cases = {
        "half copied": (0.5, holdout, ["singling_out", "linkage", *original]),
        "fresh": (0, holdout, three),
        "a copy": (1, holdout, three),
        "half copied, quarter holdout": (0.5, holdout[: len(holdout) // 4], three),
    }
    agreed = []
    for case, (share, control, attacks) in cases.items():
        tables = original, mixed(original, fresh, share), control
        (risks, seconds), peer = ours(*tables), theirs(*tables, attacks)
        for name, (value, low, high, _) in peer.items():
            own = risks[name]
            agreed.append(own[1] <= high and low <= own[2])
            figures = "{:.3f} [{:.3f}, {:.3f}]".format
            print(f"  {case}, {name}: {figures(*own)} against {figures(value, low, high)}")
        if len(attacks) > len(three):
            total = sum(x[-1] for x in peer.values())
            show("Anonymeter, with each of 15 columns as the secret: CPU seconds", total)
            show("  times our three attacks", total / seconds, at_least=20)
            one = sum(peer[x][-1] for x in three)
            show("  with one secret, against our three attacks on all 15", one / seconds)
            start = time.process_time()
            dpreport.audit(*tables[:2], holdout=control, out=None)
            show(
                "  times a whole audit: reading, copies, usefulness",
                total / (time.process_time() - start),
            )
    show("Risks whose 95% intervals overlap Anonymeter's", sum(agreed), at_least=len(agreed))
