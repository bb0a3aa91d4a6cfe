"""A small table with every kind of column, and ways to run a synthesiser on it."""

import numpy as np
import pandas as pd

from dpreport.config import load_config
from dpreport.privacy.noise import SimulatedNoise
from dpreport.products import catalogue
from dpreport.products.base import Request
from dpreport.products.synthetic.model.tables import Held

ATTRIBUTES = {
    "age": {"type": "integer", "bounds": [0, 99]},
    "status": {"categories": ["Single", "Married", "Widowed"]},
    "pay": {"type": "real", "bounds": [0, 1e9]},
    "hours": {"type": "integer", "bounds": [1, 99]},
    "joined": {"type": "date", "bounds": ["2020-01-01", "2024-12-31"]},
    "member": {"categories": [True, False]},
}


def people(rows, seed=0):
    """As `Cells` would parse them. Nobody is widowed, and nobody under 17 is married."""
    rng = np.random.default_rng(seed)
    age = rng.integers(0, 90, rows).astype(float)
    paid = (age >= 17) & (rng.random(rows) < 0.7)
    return pd.DataFrame(
        {
            "age": age,
            "status": np.where((age >= 17) & (rng.random(rows) < 0.6), "Married", "Single"),
            "pay": np.where(paid, rng.lognormal(10, 0.6, rows).round(2), 0),
            "hours": np.where(
                paid, np.where(rng.random(rows) < 0.6, 40, rng.integers(5, 70, rows)), np.nan
            ),
            "joined": rng.integers(18_262, 20_089, rows).astype(float),
            "member": np.where(rng.random(rows) < np.where(paid, 0.8, 0.1), "true", "false"),
        }
    )


DAYS = {"type": "date", "bounds": ["2022-01-01", "2024-12-31"]}
STAYS = {
    "start": DAYS,
    "end": DAYS,
    "ward": {"categories": ["a", "b", "c"]},
    "stars": {"type": "real", "bounds": [0.5, 5]},
    "price": {"type": "real", "bounds": [0, 500]},
    "paid": {"type": "real", "bounds": [0, 500]},
}


def stays(rows, seed=0):
    """A stay lasts up to a week, and a month more in ward c. Most people pay the whole price."""
    rng = np.random.default_rng(seed)
    start, ward = rng.integers(18_993, 20_040, rows).astype(float), rng.choice([*"abc"], rows)
    price = rng.uniform(20, 480, rows).round(2)
    return pd.DataFrame(
        {
            "start": start,
            "end": start + rng.integers(0, 8, rows) + 30 * (ward == "c"),
            "ward": ward,
            "stars": rng.integers(1, 11, rows) / 2,
            "price": price,
            "paid": np.where(rng.random(rows) < 0.8, price, (price - 10).round(2)),
        }
    )


def towns(folder, count=60):
    """Declarations of towns and of the regions that their hierarchy puts them in."""
    parents = {f"town {x}": f"region {x % 5}" for x in range(count)}
    (folder / "towns.csv").write_text("".join(f"{x};{y};*\n" for x, y in parents.items()))
    town = {"categories": [*parents], "hierarchy": str(folder / "towns.csv")}
    return {"town": town, "region": {"categories": sorted({*parents.values()})}}, parents


def plan(declared=ATTRIBUTES, epsilon=1, options=(), data=(), **settings):
    experiments = {"made": {"kind": "synthetic", **settings}}
    config = load_config({"data": dict(data), "attributes": declared, "experiments": experiments})
    return catalogue.product("synthetic").plan(
        Request(config, epsilon=epsilon, options=dict(options))
    )


def held(table):
    return Held.of(table, np.ones(len(table), np.int64))


def made(table, *arguments, seed=0, **settings):
    noise = SimulatedNoise(np.random.default_rng(seed))
    return plan(*arguments, **settings).execute(held(table), noise)["synthetic"]
