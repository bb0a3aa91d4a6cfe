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
    "pay": {"type": "real", "bounds": [-10, 600]},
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
    "weighted-mean": {
        "statistic": "mean",
        "of": "pay",
        "by": ["ward"],
        "weighted_by": "weight",
        "margin": "5%",
    },
    "share": {"statistic": "share", "of": {"age": [65, 99]}, "by": ["ward"], "margin": 0.03},
    "median": {"statistic": "median", "of": "pay", "by": ["ward"], "margin": "15%"},
    "stdev": {"statistic": "stdev", "of": "age", "by": ["ward"], "margin": "10%"},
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


def visits(patients):
    """A skewed number of visits each. Those who come most pay more, and favour one ward."""
    rng = np.random.default_rng(7)
    each = np.ceil(rng.lognormal(0.7, 0.8, patients)).astype(int)
    frame, often = people(each.sum()), np.repeat(each, each) > 8
    ward = frame.ward.mask(often & (rng.random(len(frame)) < 0.3), "South")
    pay = (frame.pay * np.where(often, 1.3, 1)).round(2)
    return frame.assign(who=np.repeat(np.arange(patients), each), ward=ward, pay=pay)


def population(regions, size):
    """Regions that are sampled at rates ten times apart, with the better paid sampled less."""
    rng = np.random.default_rng(3)
    region = rng.integers(len(regions), size=size)
    pay = rng.lognormal(3.7 + region / 30, 0.5).round(2)
    weight = np.geomspace(15, 150, len(regions))[region] * np.where(pay > 70, 1.5, 1)
    return pd.DataFrame({"region": np.array(regions)[region], "pay": pay, "w": weight.round(2)})


def sampled(everyone, seed):
    return everyone[np.random.default_rng(seed).random(len(everyone)) < 1 / everyone.w]


def by_pandas(name, frame):
    """The true figures of one of `KINDS`, for the wards that have rows."""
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
        "stdev": lambda x: x.age.std(),
        "median": lambda x: x.pay.median(),
        "quantile": lambda x: x.age.quantile(0.9, interpolation="lower"),
    }[name]
    return np.array([figure(frame[frame.ward == x]) for x in WARDS[:3]])


def settings(statistics, **more):
    return {"data": {"person": False}, "attributes": ATTRIBUTES, "statistics": statistics, **more}


def planned(statistics, epsilon=1, options=None, **more):
    """A plan and its config. Its counts are the unbiased estimates, unless `whole` is asked for."""
    config = load_config(settings(statistics, **more))
    return plan(
        Request(config, epsilon=epsilon, options={"whole": False} | (options or {}))
    ), config


def runs(made, config, frame, number=1, seed=0):
    """That many seeded releases. The table is scanned once for each query, however many ask it."""
    noise = SimulatedNoise(np.random.default_rng(seed))
    with read_declared(config, frame) as table:
        answers = Answers(table)
        return [made.execute(table, noise, answers=answers) for _ in range(number)]
