"""Runs in Anonymeter's own environment: `driver.py FOLDER` reads job.json and writes risks.json."""

import json
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from anonymeter.evaluators import InferenceEvaluator, LinkabilityEvaluator, SinglingOutEvaluator

folder = Path(sys.argv[1])
job = json.loads((folder / "job.json").read_text())
ori, syn, control = (pd.read_csv(folder / f"{x}.csv") for x in ("original", "shared", "holdout"))
given = {"ori": ori, "syn": syn, "control": control, "n_attacks": job["tries"]}
warnings.simplefilter("ignore")
np.random.seed(0)  # noqa: NPY002 (Anonymeter samples its targets from the global generator)

# Its compiler's start is not timed.
LinkabilityEvaluator(**given | {"n_attacks": 2}, aux_cols=job["halves"]).evaluate(n_jobs=1)


def attack(name):
    if name == "singling_out":
        return SinglingOutEvaluator(**given, n_cols=job["width"], seed=0).evaluate("multivariate")
    if name == "linkage":
        return LinkabilityEvaluator(**given, aux_cols=job["halves"]).evaluate(n_jobs=1)
    known, numeric = [x for x in ori if x != name], pd.api.types.is_numeric_dtype(ori[name])
    return InferenceEvaluator(**given, aux_cols=known, secret=name, regression=numeric).evaluate(1)


found = {}
for name in job["attacks"]:
    start = time.process_time()
    risk = attack(name).risk()
    found[name] = [risk.value, *risk.ci, time.process_time() - start]
(folder / "risks.json").write_text(json.dumps(found))
