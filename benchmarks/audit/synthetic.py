"""How often dpreport's own synthetic rows at ε = 1 are flagged."""

import numpy as np
import pandas as pd

from benchmarks.audit.tables import encoded, thirds
from benchmarks.harness import show
from benchmarks.synthetic.tables import DELTA, TABLES, config, domains
from dpreport.accounting import Cost
from dpreport.experiments.synthetic.held import Held
from dpreport.leaks import measure_leaks
from dpreport.mechanisms.noise import SimulatedNoise
from dpreport.mechanisms.synthetic import STRATEGIES, Synthesiser

# Each fit has its own split of the table. Each run draws its own rows from it, and its own attacks.
FITS, DRAWS = 10, 10


def typed(rows, declared):
    return pd.DataFrame(
        {x: rows[x].astype(float if y.numeric else "str") for x, y in declared.items()}
    )


def main():
    rho = Cost.within(1, DELTA).as_rho
    for name in TABLES:
        declared, alarms = domains(name), 0
        table = typed(
            pd.read_csv(config(name).data.path, dtype=str, na_values=["N", "?"]), declared
        )
        for seed in range(FITS):
            rng = np.random.default_rng(seed)
            original, holdout, _ = thirds(table, rng)
            cells = Held.of(original, np.ones(len(original), np.int64))
            model = Synthesiser(declared).fit(
                cells, SimulatedNoise(rng), STRATEGIES["adaptive"], rho
            )
            for _ in range(DRAWS):
                made = typed(pd.concat(model.frames(len(original))), declared)
                alarms += measure_leaks(encoded(original, made, holdout), rng).verdict == "leak"
        show(f"{name}: flagged, of {FITS * DRAWS} runs from {FITS} fits", alarms, under=6)
