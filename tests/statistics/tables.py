"""A made-up table of people, a statistic of each kind on it, and their figures by pandas."""

from datetime import date

import numpy as np
import pandas as pd

from dpreport.config import load_config
from dpreport.data.declared.table import read_declared
from dpreport.privacy.noise import SimulatedNoise
from dpreport.products.base import Request
from dpreport.products.statistics.planning import plan
from dpreport.schema.table import Answers

WARDS = ["North", "South", "East", "Empty"]
ATTRIBUTES = {
    "ward": {"categories": WARDS, "fill": "East"},
    "sex": {"categories": ["F", "M"], "fill": "F"},
    "age": {"type": "integer", "bounds": [0, 99], "bins": [0, 18, 65, 100]},
    "pay": {"type": "real", "bounds": [-10, 200]},
    "weight": {"type": "integer", "bounds": [1, 20]},
    "seen": {"type": "date", "bounds": [date(2023, 1, 1), date(2024, 12, 31)]},
}
KINDS = {
    "count": {"by": ["ward", "sex"], "margin": 10},
    "filtered": {"by": ["ward"], "where": {"age": [18, 64]}, "margin": "5%"},
    "people": {"by": ["ward"], "unit": "people"},
    "weighted": {"by": ["ward"], "weighted_by": "weight", "margin": "5%"},
    "sum": {"statistic": "sum", "of": "pay", "by": ["ward"]},
    "mean": {"statistic": "mean", "of": "pay", "by": ["ward"]},
    "weighted-mean": {"statistic": "mean", "of": "pay", "by": ["ward"], "weighted_by": "weight"},
    "share": {"statistic": "share", "of": {"age": [65, 99]}, "by": ["ward"], "margin": 0.03},
    "median": {"statistic": "median", "of": "pay", "by": ["ward"], "margin": "15%"},
    "quantile": {"statistic": "quantile", "q": 0.9, "of": "age", "by": ["ward"], "margin": 4},
}


def people(rows=3000):
    rng = np.random.default_rng(5)
    return pd.DataFrame(
        {
            "ward": rng.choice(WARDS[:3], rows, p=[0.5, 0.35, 0.15]),
            "sex": rng.choice(["F", "M"], rows),
            "age": rng.integers(0, 100, rows),
            "pay": np.where(rng.random(rows) < 0.05, np.nan, rng.lognormal(4, 0.6, rows).round(2)),
            "weight": rng.integers(1, 21, rows),
            "seen": pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 731, rows), "D"),
        }
    )


def by_pandas(name, frame):
    """The true figures of one of `KINDS`, for the wards that have rows."""
    frame = frame.assign(pay=frame.pay.clip(-10, 200))
    if name == "count":
        return pd.crosstab(frame.ward, frame.sex).loc[WARDS[:3]].to_numpy().ravel()
    figure = {
        "filtered": lambda x: x.age.between(18, 64).sum(),
        "people": len,
        "weighted": lambda x: x.weight.sum(),
        "sum": lambda x: x.pay.sum(),
        "mean": lambda x: x.pay.mean(),
        "weighted-mean": lambda x: (x.pay * x.weight).sum() / x.weight[x.pay.notna()].sum(),
        "share": lambda x: (x.age >= 65).mean(),
        "median": lambda x: x.pay.median(),
        "quantile": lambda x: x.age.quantile(0.9, interpolation="lower"),
    }[name]
    return np.array([figure(frame[frame.ward == x]) for x in WARDS[:3]])


def settings(statistics, **more):
    return {"data": {"person": False}, "attributes": ATTRIBUTES, "statistics": statistics, **more}


def planned(statistics, epsilon=1, options=None, **more):
    config = load_config(settings(statistics, **more))
    return plan(Request(config, epsilon=epsilon, options=options or {})), config


class Remembered:
    """A table that is scanned once for each query, however many runs ask it."""

    def __init__(self, table):
        self.answers = Answers(table)

    def totals(self, queries, *, capped=True):
        return list(map(self.answers.fetch(queries), queries))


def runs(made, config, frame, number=1):
    """That many seeded releases."""
    noise = SimulatedNoise(np.random.default_rng(0))
    with read_declared(config, frame) as table:
        cells = Remembered(table)
        return [made.execute(cells, noise) for _ in range(number)]
