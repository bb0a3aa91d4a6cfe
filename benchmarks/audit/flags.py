"""Which shared tables are flagged, and how far off the estimated share of leaked rows is."""

import numpy as np

import dpreport
from benchmarks.audit.tables import FILES, mixed, noisy, reference, thirds
from benchmarks.harness import show


def known_leaks(name, table):
    """Through `dpreport.audit`, once with a holdout and once without."""
    rng = np.random.default_rng(0)
    original, holdout, fresh = thirds(table, rng)
    cases = {
        "copy": (original, 1),
        "shuffled": (original.sample(frac=1, random_state=0).iloc[:, ::-1], 1),
        "noisy": (noisy(original, rng), None),
        **{f"{x:.0%}": (mixed(original, fresh, x), x) for x in (0, 0.1, 0.5)},
    }
    right, errors = 0, []
    for control, told in ((holdout, "with"), (None, "without")):
        for shared, share in cases.values():
            found = dpreport.audit(original, shared, holdout=control, out=None)
            right += (found.verdict == "leak") == (share != 0)
            estimate = found.leaks.overall("copies").value
            if share is None:
                show(f"{name}: noisy copies found {told} a holdout, %", 100 * estimate)
            else:
                errors.append(abs(estimate - share))
    show(f"{name}: right verdicts on known leaks and a fresh sample", right, at_least=12)
    show(f"{name}: worst error in the share of leaked rows, points", 100 * max(errors), under=3)


def main():
    for name in FILES:
        known_leaks(name, reference(name))
