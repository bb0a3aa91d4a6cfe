"""How often dpreport's own synthetic rows at ε = 1 are flagged."""

import numpy as np
import pandas as pd

from benchmarks.audit.tables import RUNS, flagged, thirds
from benchmarks.harness import show
from benchmarks.synthetic.tables import DELTA, TABLES, domains, values
from dpreport.privacy.budget import RhoBudget
from dpreport.privacy.filter import Filter
from dpreport.privacy.loss import PrivacyLoss
from dpreport.privacy.noise import SimulatedNoise
from dpreport.products.synthetic.model.modeller import SELECTIONS
from dpreport.products.synthetic.model.synthesiser import Held, Synthesiser


def run(table, declared, seed):
    """Each run has its own split of the table, its own fit, and its own attacks."""
    rng, rho = np.random.default_rng(seed), PrivacyLoss.within(1, DELTA).as_rho
    original, holdout, _ = thirds(table, rng)
    cells = Held.of(original, np.ones(len(original), np.int64))
    filter = Filter(SimulatedNoise(rng), RhoBudget(rho))
    model = Synthesiser(declared).fit(cells, filter, SELECTIONS["adaptive"])
    made = pd.concat(model.frames(len(original))).astype(table.dtypes)
    return flagged(original, made, holdout, rng)


def main():
    for name in TABLES:
        table, declared = values(name), domains(name)
        alarms = np.sum([run(table, declared, seed) for seed in range(RUNS)], axis=0)
        show(f"{name}: synthetic tables flagged, of {RUNS}", alarms[0], under=6)
        show("  without a holdout", alarms[1], under=6)
