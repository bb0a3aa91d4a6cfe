"""How often dpreport's own synthetic rows at ε = 1 are flagged."""

import numpy as np
import pandas as pd

from benchmarks.audit.tables import HOLDOUTS, RUNS, flagged, show_flagged, split
from benchmarks.synthetic.tables import DELTA, domains, values
from dpreport.privacy.budget import RhoBudget
from dpreport.privacy.filter import Filter
from dpreport.privacy.loss import PrivacyLoss
from dpreport.privacy.noise import SimulatedNoise
from dpreport.products.synthetic.model.modeller import SELECTIONS
from dpreport.products.synthetic.model.synthesiser import Held, Synthesiser

TABLES = ("adult", "acs-national2019")


def run(table, declared, seed):
    """Each run has its own split of the table, its own fit, and its own attacks."""
    rng, rho = np.random.default_rng(seed), PrivacyLoss.within(1, DELTA).as_rho
    original, holdout, _ = split(table, rng)
    cells = Held.of(original, np.ones(len(original), np.int64))
    filter = Filter(SimulatedNoise(rng), RhoBudget(rho))
    model = Synthesiser(declared).fit(cells, filter, SELECTIONS["adaptive"])
    made = pd.concat(model.frames(len(original))).astype(table.dtypes)
    return flagged(original, made, holdout, HOLDOUTS, seed)


def main():
    for name in TABLES:
        table, declared = values(name), domains(name)
        runs = [run(table, declared, seed) for seed in range(RUNS)]
        show_flagged(f"{name}: our rows", runs, HOLDOUTS, under=3)
