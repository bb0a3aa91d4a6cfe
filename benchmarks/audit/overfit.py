"""Whether the audit flags the output of two synthesisers that are known to overfit."""

import os
import tempfile
from pathlib import Path

import numpy as np

import dpreport
from benchmarks.audit.tables import AMOUNTS, SHIPPED, reference, split
from benchmarks.harness import ROOT, run, show
from dpreport.site.audit import headline

PEER = os.environ.get("IMBLEARN_PYTHON", ROOT / ".venv-imblearn/bin/python")


def main():
    for name in (SHIPPED, "acs-national2019.csv.gz"):
        original, holdout, _ = split(reference(name), np.random.default_rng(0))
        # Neither synthesiser takes blanks.
        original, holdout = original.fillna(-1), holdout.fillna(-1)
        with tempfile.TemporaryDirectory() as folder:
            original.to_csv(real := Path(folder, "original.csv"), index=False)
            run(PEER, "-P", Path(__file__).with_name("synthesisers.py"), folder, *AMOUNTS)
            for maker in ("smote", "cart"):
                made = Path(folder, f"{maker}.csv")
                for control, told in ((holdout, "with"), (None, "without")):
                    found = dpreport.audit(real, made, holdout=control, out=None)
                    label, target = (
                        f"{name}: {maker} flagged {told} a holdout",
                        {"with": 1}.get(told),
                    )
                    show(label, found.verdict == "leak", at_least=target)
                    print(f"  {headline(found).sentence}")
